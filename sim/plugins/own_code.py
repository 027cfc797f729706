"""Users' own modules, as opposed to built-in and installed ones: their source files, and importing them from those."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from types import CodeType, ModuleType

import cloudpickle

from sim.storage import is_built_in

_STDLIB = tuple(Path(sysconfig.get_path(part)) for part in ("stdlib", "platstdlib"))


@cache
def is_own(file: str | Path | None) -> bool:
    """Whether a module's file is neither built in nor installed."""
    if not file or file in ("frozen", "built-in"):
        return False
    installed = any(map(Path(file).is_relative_to, _STDLIB)) or {"site-packages", "dist-packages"} & {
        *Path(file).parts
    }
    return not (installed or is_built_in(file))


def file_of(module: ModuleType | None) -> Path | None:
    file = module and vars(module).get("__file__")
    return Path(file) if file and Path(file).is_file() else None


@dataclass
class Sources:
    """What a module's source imports, directly or through other modules. Finding out runs none of them."""

    files: dict[str, Path] = field(default_factory=dict)
    """By module: its own, those of its package, and the user's own modules."""
    late: set[str] = field(default_factory=set)
    """Those of them that are imported inside a function."""
    libraries: set[str] = field(default_factory=set)
    """The other packages."""


def sources(name: str, file: Path) -> Sources:
    found, todo = Sources({name: file}), [(name, file)]
    root = file.parents[min(name.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]
    roots = [it for it in (root, *(Path(entry).absolute() for entry in sys.path)) if is_own(it / "module.py")]
    for module, path in todo:
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        for imported, late in _imports(path.read_bytes(), package):
            top = imported.partition(".")[0]
            other = _find(imported, [root] if top == name.partition(".")[0] else roots)
            if other is None or top == "sim" or (is_built_in(other) and not is_built_in(file)):
                found.libraries.add(top)
            elif imported not in found.files:
                todo.append((imported, found.files.setdefault(imported, other)))
            found.late |= {imported} & found.files.keys() if late else set()
    found.libraries -= {*sys.stdlib_module_names, *(each.partition(".")[0] for each in found.files)}
    return found


def _find(name: str, roots: Sequence[Path]) -> Path | None:
    places = (root.joinpath(*name.split(".")) for root in roots)
    return next(
        (it for place in places for it in (place / "__init__.py", place.with_suffix(".py")) if it.is_file()),
        None,
    )


@lru_cache(1024)
def _imports(source: bytes, package: str) -> list[tuple[str, bool]]:
    """Each name that may be an imported module, and whether that happens inside a function."""
    found = []
    with suppress(SyntaxError, ValueError, ImportError):  # importing it will say what is wrong
        nodes = list(ast.walk(ast.parse(source)))
        late = {inner for node in nodes if isinstance(node, ast.FunctionDef) for inner in ast.walk(node)}
        for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{name}" for name in names]
            found += [
                (it, node in late) for name in names for it in accumulate(name.split("."), "{}.{}".format)
            ]
    return found


class _Fresh(SourceFileLoader):
    """Python trusts a .pyc file after an edit that keeps the source's size and falls in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and type(spec.loader) is SourceFileLoader and is_own(spec.origin):
            spec.loader = _Fresh(name, str(spec.origin))
        return spec


@contextmanager
def from_source() -> Iterator[None]:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Fresh)
    try:
        yield
    finally:
        sys.meta_path.remove(_Fresh)


def send_by_value(module: ModuleType) -> None:
    """Let a worker get this module as it is here, with whatever was set at run time, and not from a file of its own."""
    if module.__name__ != "__main__" and sys.modules.get(module.__name__) is module:
        cloudpickle.register_pickle_by_value(module)
