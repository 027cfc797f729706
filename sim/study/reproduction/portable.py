"""A scenario made to stand alone in a results folder: the user's code beside it, and its data by relative paths."""

import inspect
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml

from sim.errors import ContinuumError
from sim.plugins.own_code import file_of, is_own, sources
from sim.scenario import yaml_file
from sim.scenario.document import Document

CODE = "plugins"
"""The folder of the user's code. Plugin files from further folders go to `plugins-2` and so on."""
_PATH_KEYS = ("path", "usage", "graphml", "coordinates", "model")
_PROSE = ("name", "description")


class Portable:
    """Data is never copied: a trace may be large, private or not the user's to pass on."""

    def __init__(self, document: Document, home: Path) -> None:
        """`home` is the folder in which the scenario will lie."""
        self._folder, self._home = document.folder, home.resolve()
        self._places: dict[Path, str] = {}
        self.files: dict[str, bytes] = {}
        """The user's source files, by their paths in `home`."""
        self.modules: list[str] = []
        """The names by which those files are imported."""
        self.data: list[str] = []
        """The scenario's paths to data."""
        self.unstored: list[str] = []
        """The keys whose values exist only in Python."""
        given = {key: value for key, value in document.values.items() if key != "extends"}  # it is filled in
        self.values = {key: it if key in _PROSE else self._plain(it, key) for key, it in given.items()}

    def _plain(self, value: Any, key: str) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
        if isinstance(value, Mapping):
            return {name: self._plain(item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self._plain(item, key) for item in value]
        if isinstance(value, str | Path):
            named = isinstance(value, Path) or key.rpartition(".")[2] in _PATH_KEYS
            return self._file(text := str(value)) or self._data(text, named) or self._module(text)
        return value if isinstance(value, int | float | None) else self._object(value, key)

    def _file(self, text: str) -> str | None:
        """Copies the code that a text such as `file.py:Class` names."""
        place, _, attribute = text.rpartition(":")
        if not (place.endswith(".py") and (file := existing(self._folder, place)) and file.is_file()):
            return None
        folder = self._places.setdefault(
            file.parent, f"{CODE}-{len(self._places) + 1}" if self._places else CODE
        )
        self._copy(file.stem.replace(".", "_"), file, folder, but=file)
        self.files[f"{folder}/{file.name}"] = file.read_bytes()
        return f"{folder}/{file.name}:{attribute}"

    def _module(self, text: str) -> str:
        """Copies the user's module that a text such as `package.module:Class` names, and the packages above it."""
        named = re.fullmatch(r"([\w.]+)[.:]\w+", text)
        for name in accumulate(named[1].split("."), "{}.{}".format) if named else ():
            if name != "__main__" and (file := file_of(sys.modules.get(name))) and is_own(file):
                self._places.setdefault(file.parents[name.count(".") + (file.stem == "__init__")], CODE)
                self._copy(name, file, CODE)
        return text

    def _copy(self, module: str, file: Path, folder: str, but: Path | None = None) -> None:
        """The module, and the user's own modules that it imports."""
        own = {name: it for name, it in sources(module, file).files.items() if it != but and is_own(it)}
        for name, path in own.items():
            ending = "/__init__.py" if path.stem == "__init__" else ".py"
            self.files[f"{folder}/{name.replace('.', '/')}{ending}"] = path.read_bytes()
            self.modules.append(name.partition(".")[0])

    def _data(self, text: str, named: bool) -> str | None:
        """`named` says that the text is a path even if it does not look like one."""
        if not (named or re.search(r"\w\.\w|\w/|/\w", text)) or not (path := existing(self._folder, text)):
            return None
        shared = Path(os.environ.get("CONTINUUM_DATA") or self._home).resolve()
        if text.startswith(("$", "~")):
            self.data.append(text)
        elif path.is_relative_to(shared) and shared != self._home:
            self.data.append(f"$CONTINUUM_DATA/{path.relative_to(shared).as_posix()}")
        else:
            self.data.append(Path(os.path.relpath(path, self._home)).as_posix())
        return self.data[-1]

    def _object(self, value: Any, key: str) -> str:
        """A class or function of a module goes by its name. Of anything else, only the source can be kept."""
        maker = value if inspect.isclass(value) or inspect.isfunction(value) else type(value)
        module, name = sys.modules.get(maker.__module__), maker.__name__
        if getattr(module, name, None) is value and file_of(module) and maker.__module__ != "__main__":
            return self._module(f"{maker.__module__}:{name}")
        self.unstored.append(key)
        with suppress(OSError, TypeError):
            if name.isidentifier() and is_own(inspect.getsourcefile(maker)):
                self.files[f"{CODE}/{name}.txt"] = inspect.getsource(maker).encode()
        return f"<{name}, from Python>"


def existing(folder: Path, text: str) -> Path | None:
    """What a scenario in `folder` means by this path, if that exists."""
    with suppress(OSError, ValueError):  # as for a text that is too long to be a path
        path = (folder / os.path.expanduser(os.path.expandvars(text))).resolve()  # noqa: PTH111 (Path's raises)
        return path if path.exists() else None
    return None


class _Dumper(yaml.SafeDumper):
    """Quotes just the texts that `yaml_file` would read as something else. PyYAML's own rules are YAML 1.1's."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, dict | list):
            self.alias_key = None
            return self.represent_dict(data) if isinstance(data, dict) else self.represent_list(data)
        words = {None: "null", True: "true", False: "false"}
        text = words[data] if data is None or isinstance(data, bool) else str(data)
        quoted = isinstance(data, str) and not _reads_as_text(data)
        return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"' if quoted else None)


def _reads_as_text(text: str) -> bool:
    with suppress(ContinuumError):
        return bool(yaml_file.parse(text, "")[0] == text)
    return False


def as_yaml(values: dict[str, Any]) -> str:
    return str(yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120))
