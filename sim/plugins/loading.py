"""Finding a plugin's class: by registered name, as `file.py:Class`, or as `package.module:Class`."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import FunctionType, ModuleType

from sim.errors import ContinuumError, suggest
from sim.guard import describe
from sim.model.plugin import Plugin
from sim.model.reader import Reader
from sim.plugins.own_code import file_of, from_source, is_own, send_by_value, sources
from sim.prediction.forecaster import Forecaster
from sim.prediction.predictor import Predictor
from sim.scheduling.scheduler import Scheduler
from sim.storage import digest, file_digest

KINDS: dict[str, type[Plugin]] = {"scheduler": Scheduler, "predictor": Predictor, "forecaster": Forecaster}
EXTRAS = dict.fromkeys(("torch", "optuna", "pymoo", "chronos"), "neural")


_LOADED: dict[Path, ModuleType] = {}
"""The plugin files that this command has run."""
CHECKSUMS: dict[Path, str] = {}
"""Of those files and the own modules behind them, as they were when they were run."""


_entry_points = cache(entry_points)  # each search reads a file of every installed package


@cache
def registered(kind: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in _entry_points().select(group=f"continuum.{kind}s")}


def find_class(kind: str, name: str, folder: Path | None = None) -> type[Plugin]:
    found = find_object(registered(kind)[name].value if name in registered(kind) else name, folder, kind)
    if not (isinstance(found, type) and issubclass(found, KINDS[kind])):
        raise ContinuumError(
            f"'{name}' is not a {kind}: it must be a subclass of sim.{KINDS[kind].__name__}."
        )
    return found


def find_reader(name: str, folder: Path | None = None) -> Reader:
    entries = registered("reader")
    found = find_object(entries[name].value if name in entries else name, folder, "reader")
    if not (isinstance(found, Reader) or callable(found)):
        raise ContinuumError(f"'{name}' is not a reader: it must be a function, or a sim.Reader.")
    return found if isinstance(found, Reader) else Reader(found)


def find_object(name: str, folder: Path | None, kind: str) -> object:
    place, _, attribute = name.rpartition(":")
    what = "function" if kind == "reader" else "class"
    if not place:
        hint = (
            f"Name its {what} too, as in file.py:{'read' if kind == 'reader' else 'Class'}."
            if name.endswith(".py")
            else suggest(name, registered(kind))
        )
        raise ContinuumError(f"there is no {kind} '{name}'. {hint}")
    try:
        with from_source():
            if place.endswith(".py"):
                module = _import_file(((folder or Path.cwd()) / Path(place).expanduser()).resolve())
            else:
                module = importlib.import_module(place)
    except ContinuumError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get(str(error.name))):
            raise ContinuumError(missing_extra(f"this {kind}", extra)) from error
        raise ContinuumError(f"'{place}' cannot be imported: {describe(error)}") from error
    if not hasattr(module, attribute):
        wanted = FunctionType | Reader if kind == "reader" else type
        others = [key for key, value in vars(module).items() if isinstance(value, wanted)]
        raise ContinuumError(f"'{place}' has no {what} '{attribute}'. {suggest(attribute, others)}")
    return getattr(module, attribute)


def missing_extra(what: str, extra: str) -> str:
    return (
        f"{what} needs the extra '{extra}'. In your clone of continuum-sim, run: pip install \".[{extra}]\""
    )


def forget_files() -> None:
    """A plugin file may read anything when it is run, so each command runs it again."""
    _LOADED.clear()


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ContinuumError(f"there is no file {path}.")
    found = sources(name := f"continuum_plugin_{digest(str(path))}", path)
    checksums = {file: file_digest(file) for file in found.files.values()}
    if path in _LOADED and checksums.items() <= CHECKSUMS.items():
        return _LOADED[path]
    _forget_outdated({other: file for other, file in found.files.items() if other != name}, checksums)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # it may import its neighbours
    try:
        importlib.invalidate_caches()
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        for late in sorted(found.late):  # now, while the folder is on the path
            with suppress(Exception):  # the plugin meets the error itself, if it comes to that import
                importlib.import_module(late)
    finally:
        sys.path.remove(str(path.parent))
    for other in found.files.keys() & sys.modules.keys():
        send_by_value(sys.modules[other])
    CHECKSUMS.update(checksums)
    _LOADED[path] = module
    return module


def _forget_outdated(neighbours: dict[str, Path], checksums: dict[Path, str]) -> None:
    """If one has been edited, or another plugin's `helper.py` stands in for this one's, all are imported anew."""
    loaded = {name: file for name in neighbours if is_own(file := file_of(sys.modules.get(name)))}
    edited = any(CHECKSUMS.get(file, checksums[file]) != checksums[file] for file in neighbours.values())
    if edited or any(file and not file.samefile(neighbours[name]) for name, file in loaded.items()):
        packages = {name.partition(".")[0] for name in loaded}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
