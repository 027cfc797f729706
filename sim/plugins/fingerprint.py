"""What tells two plugins apart: their source files, their parameters, and the libraries that they use.

A user's code may read anything else besides. So only results of built-in code are used again unasked.
"""

import hashlib
import io
import pickle
import sys
import time
import uuid
from contextlib import suppress
from functools import cache, reduce
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from sim.hashing import hashes
from sim.model.plugin import Plugin
from sim.plugins.loading import CHECKSUMS
from sim.plugins.own_code import Sources, file_of, is_own, sources
from sim.storage import digest, file_digest, is_built_in

CORE = ("numpy", "pandas", "scipy", "numba", "simpy", "networkx")
"""The libraries on which every run depends."""
DISTRIBUTIONS = {
    "sklearn": ("scikit-learn",),
    "chronos": ("chronos-forecasting", "transformers", "torch"),
    "sim.envs": ("gymnasium", "stable-baselines3", "sb3-contrib", "torch"),
}
"""What stands behind a package, where that is not a distribution of its name."""
_STARTED_S, _PROCESS = time.time(), uuid.uuid4().hex
_UNKNOWN: dict[int, object] = {}
"""What can be told apart only by its id. Keeping it keeps that id from being used again."""


class Fingerprint(NamedTuple):
    digest: str
    built_in: bool
    """Whether no code of the user's, and no plugin of another package, is part of it."""
    libraries: dict[str, str]
    own_modules: list[str]


def fingerprint(thing: object) -> Fingerprint:
    describer = _Describer(file := io.BytesIO())
    try:
        describer.dump(thing)
    except Exception:  # it holds a connection, say, or itself
        file, describer.built_in = io.BytesIO(_unknown(thing).encode()), False
    libraries = versions(*sorted(describer.libraries))
    whole = digest(hashlib.sha256(file.getvalue()).hexdigest(), libraries)
    return Fingerprint(whole, describer.built_in, libraries, sorted(describer.own_modules))


@cache
def versions(*packages: str) -> dict[str, str]:
    """Of those that are installed."""
    found = {}
    for name in (name for package in packages for name in DISTRIBUTIONS.get(package, (package,))):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def source_digest(function: object) -> str:
    """Of where a function is written, which is the same in any process."""
    file, code = (
        file_of(sys.modules.get(name := getattr(function, "__module__", ""))),
        getattr(function, "__code__", None),
    )
    files = sources(name, file).files.values() if file and not is_built_in(file) else ()
    return digest(
        list(map(file_digest, files)), getattr(function, "__qualname__", ""), code and code.co_firstlineno
    )


class _Describer(pickle.Pickler):
    """Pickles values as they are, and code as the hash of its source files."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 4)
        self.fast = True  # so that equal values are pickled alike, whether or not they are one object
        self.built_in, self.libraries, self.own_modules = True, set[str](), set[str]()

    def persistent_id(self, thing: Any) -> str | None:
        if isinstance(thing, set | frozenset):
            return repr(sorted(map(repr, thing)))
        if isinstance(thing, Path):
            return repr(hashes(thing) or thing.name)
        return self._code(thing) if isinstance(thing, type | FunctionType | ModuleType) else None

    def _code(self, thing: Any) -> str:
        name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or "__main__"
        path = [] if isinstance(thing, ModuleType) else thing.__qualname__.split(".")
        module, top = sys.modules.get(name), name.partition(".")[0]
        file, plugin = file_of(module), isinstance(thing, type) and issubclass(thing, Plugin)
        named = reduce(lambda outer, part: getattr(outer, part, None), path, module) is thing
        if file and is_built_in(file):  # its source counts in `code_version`
            self.libraries |= _built_in_libraries(name, file)
        elif not (plugin or top == "__main__" or is_own(file) or module is None):
            self.libraries |= {top} - sys.stdlib_module_names
        else:
            self.built_in, found = False, self._own_sources(thing, name, file)
            if not (named and found.files) or any(map(_edited_since_import, found.files.values())):
                return _unknown(thing)
            return digest(sorted(map(file_digest, found.files.values())), path)
        return f"{name} {path}" if named or "<" not in "".join(path) else _unknown(thing)

    def _own_sources(self, thing: Any, name: str, file: Path | None) -> Sources:
        found = sources(name, file) if file else Sources()
        self.libraries |= found.libraries
        self.own_modules |= {other for other, path in found.files.items() if is_own(path)}
        # A notebook's code is in no source file, so its own modules are found among its names.
        for member in () if file and name != "__main__" else (thing, *vars(thing).values()):
            for value in getattr(member, "__globals__", {}).values():
                other = (
                    value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
                )
                if isinstance(other, str) and (path := file_of(sys.modules.get(other))) and is_own(path):
                    self.own_modules |= sources(other, path).files.keys()
        return found


@cache
def _built_in_libraries(name: str, file: Path) -> set[str]:
    if name.startswith("sim."):
        return {"sim.envs"} if name.startswith("sim.envs") else set()
    return sources(name, file).libraries - {"sim", "predictors", "schedulers"}


def _edited_since_import(file: Path) -> bool:
    """If it may have been, the code that runs is not the file's."""
    return file.stat().st_mtime > _STARTED_S and CHECKSUMS.get(file) != file_digest(file)


def _unknown(thing: object) -> str:
    _UNKNOWN[id(thing)] = thing
    return f"{_PROCESS} {id(thing)}"
