"""What the checks of all three kinds share."""

import inspect
import tempfile
from difflib import get_close_matches
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from sim.errors import ContinuumError
from sim.model.plugin import Model
from sim.plugins.saving import load_model, save_model
from sim.plugins.spec import PluginSpec

UNSEEDED = (
    "Draw random numbers from a seeded generator of its own, and keep no state in the class or a module."
)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ContinuumError(otherwise)


def alike(first: Any, second: Any) -> bool:
    """Up to the rounding that 32-bit networks show between batch sizes."""
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-3, 1e-5, equal_nan=True)


def saved_and_loaded(spec: PluginSpec, model: Model) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model.npz"))
        return load_model(Path(folder, "model.npz"), into=spec.build())


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code names, in its inner functions too."""
    return {*code.co_names}.union(*(names_in(it) for it in code.co_consts if isinstance(it, CodeType)))


def spelling(spec: PluginSpec) -> None:
    """A method whose name is nearly that of one it could override, and that nothing calls, was meant to."""
    lineage = type(spec.build()).__mro__
    ours = {name for cls in lineage if cls.__module__.startswith("sim.") for name in vars(cls)}
    own = {
        name: it
        for cls in lineage
        if not cls.__module__.startswith("sim.")
        for name, it in vars(cls).items()
        if inspect.isfunction(it)
    }
    used = {name for method in own.values() for name in names_in(method.__code__)}
    for name in sorted(own.keys() - ours - used):
        if meant := get_close_matches(name, [hook for hook in ours - own.keys() if hook[0] != "_"], 1, 0.8):
            raise ContinuumError(f"nothing calls its method '{name}'. Did you mean '{meant[0]}'?")
