"""Array types, and the decorator for compiled kernels."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sim.storage import is_built_in

Floats = NDArray[np.float64]
"""An array of numbers."""
Ints = NDArray[np.int64]
"""An array of integers, such as the numbers of devices."""
Mask = NDArray[np.bool_]
"""An array of booleans."""

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A", bound=NDArray[Any])


def kernel(function: F) -> F:
    """Compile a numeric loop with Numba. Yours is compiled anew by each process, so no edit can go unnoticed."""
    from numba import njit

    if not is_built_in(function.__code__.co_filename):
        return cast(F, njit(function))
    # Numba watches only the function's own file, but it names the cached code after the function.
    function.__qualname__ += (
        "_" + hashlib.sha256(repr(_compiled_in(function.__globals__, [])).encode()).hexdigest()[:8]
    )
    # A call from one kernel to another, or a test for division by 0, makes Numba count the references to each array.
    # With neither, an inner loop is up to three times as fast. A division by 0 then gives what it does in NumPy.
    compiled = partial(njit, forceinline=True, error_model="numpy")
    try:
        return cast(F, compiled(cache=True)(function))
    except RuntimeError:  # Numba found no folder that it may write to, so each process compiles for itself
        return cast(F, compiled()(function))


def _compiled_in(names: dict[str, Any], seen: list[str]) -> list[object]:
    """The numbers that a module's kernels can read, and the source of the kernels in other files that they can call."""
    from numba.extending import is_jitted

    seen.append(names["__name__"])
    found: list[object] = [(name, value) for name, value in names.items() if type(value) in (int, float)]
    for value in list(names.values()):
        own_module = type(value) is ModuleType and is_built_in(getattr(value, "__file__", None) or "")
        for member in list(vars(value).values()) if own_module else [value]:
            if is_jitted(member) and (scope := member.py_func.__globals__)["__name__"] not in seen:
                file = Path(member.py_func.__code__.co_filename)
                found += [file.is_file() and file.read_bytes(), _compiled_in(scope, seen)]
    return found


def read_only(array: A) -> A:
    """A view that follows `array` but cannot change it."""
    view = array.view()
    view.flags.writeable = False
    return view


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for each pair, joined."""
    before = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - before, lengths) + np.arange(lengths.sum()), np.int64)


def part_of(count: int, share: float) -> int:
    """How many of `count` things lie before a split at `share`. 0.7 of 90 is 63, and one is always left."""
    return max(min(int(count * share + 1e-9), count - 1), 0)
