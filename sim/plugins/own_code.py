"""Users' own modules, as opposed to installed ones: what they import, and importing them from their source."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import accumulate
from pathlib import Path
from types import CodeType, ModuleType

_STDLIB = tuple(Path(sysconfig.get_path(part)) for part in ("stdlib", "platstdlib"))


@cache
def is_own(name: str, file: str | None) -> bool:
    """Whether the module of this name and file is neither installed nor the simulator's."""
    top = name.partition(".")[0]
    if top == "__main__":  # an installed program may run a user's code under that name
        return True
    if not file and top != name and top in sys.modules:  # a part that its package makes up
        return is_own(top, file_of(sys.modules[top]))
    if not file or file in ("frozen", "built-in"):
        return top != "sim" and top not in sys.stdlib_module_names
    path = Path(file)
    standard = any(map(path.is_relative_to, _STDLIB))
    return top != "sim" and not standard and not {"site-packages", "dist-packages"} & set(path.parts)


def file_of(module: ModuleType) -> str | None:
    """For a package without an `__init__.py`, its folder."""
    return vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)


class _Fresh(SourceFileLoader):
    """Python trusts a .pyc file after an edit that keeps the source's size and falls in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and type(spec.loader) is SourceFileLoader and is_own(name, spec.origin):
            spec.loader = _Fresh(name, str(spec.origin))
        return spec


@contextmanager
def from_source() -> Iterator[None]:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Fresh)
    try:
        yield
    finally:
        sys.meta_path.remove(_Fresh)


def import_own(name: str, names: Sequence[str], package: str | None, also: Sequence[str]) -> list[ModuleType]:
    """Do `from name import names` now, if it is an own module or in one of the packages `also`."""
    try:
        whole = importlib.util.resolve_name(name, package)
        top = whole.partition(".")[0]
        if top not in also and not _is_found_own(top):
            return []
        with from_source():
            __import__(whole, fromlist=names)
    except Exception:  # the plugin meets this itself, if it comes to that import
        return []
    return _loaded(whole, names)


def _is_found_own(top: str) -> bool:
    if top in sys.modules:
        return is_own(top, file_of(sys.modules[top]))
    spec = importlib.util.find_spec(top)
    return spec is not None and is_own(
        top, spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    )


def _loaded(name: str, names: Sequence[str]) -> list[ModuleType]:
    """The modules that `from name import names` has run."""
    parents = accumulate(name.split("."), "{}.{}".format)
    return [
        sys.modules[each] for each in (*parents, *(f"{name}.{part}" for part in names)) if each in sys.modules
    ]


def imports_of(module: ModuleType) -> list[ModuleType]:
    """The own modules that a module's source has imported, inside its functions too."""
    file, found = Path(file_of(module) or ""), []
    with suppress(
        OSError, SyntaxError, ValueError, ImportError
    ):  # it has no source, or no longer a valid one
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                found += [other for alias in node.names for other in _loaded(alias.name, ())]
            elif isinstance(node, ast.ImportFrom):
                name = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
                found += _loaded(name, [alias.name for alias in node.names])
    return [other for other in found if is_own(other.__name__, file_of(other))]
