"""The folder `reproduce/` of some results: the scenario, the user's code, and the versions of all libraries."""

import platform
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Self

from sim.errors import ContinuumError
from sim.scenario.document import Document, open_scenario
from sim.storage import NAME, atomic, code_version
from sim.study.reproduction.portable import CODE, Portable, as_yaml, existing
from sim.study.store import read_json, to_json

FORMAT = 1
FOLDER, RECORD, SCENARIO = "reproduce", "recipe.json", "scenario.yaml"


@cache
def installed() -> dict[str, str]:
    """Names and versions alone: where a library came from may be a private address."""
    texts = [each.read_text("METADATA") or each.read_text("PKG-INFO") or "" for each in distributions()]
    found = {_field(text, "Name"): _field(text, "Version") for text in reversed(texts)}
    libraries = {name: found[name] for name in sorted(filter(None, found), key=str.lower)}
    return {"python": platform.python_version(), **libraries, NAME: code_version()}


def _field(metadata: str, name: str) -> str:
    """Parsing all the other fields too would take a thirtieth of a short run's time."""
    return found[1].strip() if (found := re.search(f"^{name}:(.*)", metadata, re.MULTILINE)) else ""


@dataclass(frozen=True)
class Recipe:
    record: dict[str, Any]
    """The `command` with its `options`, the `versions`, and what `Portable` says of the scenario."""
    files: dict[str, bytes]

    @classmethod
    def of(cls, document: Document, results: Path, command: str, **options: Any) -> Self:
        """Made before the runs, since a plugin may be edited while they go on."""
        home = results / FOLDER
        if any(home.glob("[!.]*")) and not (home / RECORD).exists():
            raise ContinuumError(
                f"{home} holds files that may be replaced. Move it away, or choose another folder."
            )
        portable = Portable(document, home)
        pins = [f"{name}=={it}\n" for name, it in installed().items() if name not in ("python", NAME)]
        files = {SCENARIO: as_yaml(portable.values).encode(), "requirements.txt": "".join(pins).encode()}
        record = {"format": FORMAT, "command": command, "options": options, "versions": installed()}
        record |= {key: sorted(set(getattr(portable, key))) for key in ("data", "modules", "unstored")}
        return cls(record | {"files": [*files, *portable.files]}, files | portable.files)

    @classmethod
    def load(cls, results: Path) -> Self:
        home = results / FOLDER
        if not (home / RECORD).exists():
            raise ContinuumError(
                f"{results} has no {FOLDER}/{RECORD}, as results of earlier releases do not. "
                "Run its scenario again to get one."
            )
        keys = ("command", "options", "versions", "data", "modules", "unstored", "files")
        record = read_json(home / RECORD, *keys, newest=FORMAT)
        return cls(record, {name: (home / name).read_bytes() for name in _inside(home, record["files"])})

    def write(self, results: Path) -> None:
        """Of what lies there, only the files of an earlier recipe are removed."""
        home, earlier = results / FOLDER, []
        with suppress(ContinuumError):  # there is none, or it is damaged
            earlier = read_json(home / RECORD, "files", newest=FORMAT)["files"]
        for name, content in {RECORD: to_json(self.record).encode(), **self.files}.items():
            if not (home / name).is_file() or (home / name).read_bytes() != content:
                with atomic(home / name) as draft:
                    draft.write_bytes(content)
        for name in set(_inside(home, earlier)) - self.files.keys():
            (home / name).unlink(missing_ok=True)

    @contextmanager
    def opened(self, results: Path, data: Path | None, used: Iterable[str]) -> Iterator[Document]:
        """The scenario, with its data found. Within this, modules of its names are the stored ones.

        `data` is a folder to look in first, and `used` are the paths that the stored runs read.
        """
        if unstored := self.record["unstored"]:
            raise ContinuumError(
                f"{results} was made from Python, with objects that no scenario file can hold: "
                f"{', '.join(unstored)}. Run that script again, or name them as in file.py:Class."
            )
        home, used = (results / FOLDER).resolve(), list(used)
        found = {path: str(_find(path, home, data, used)) for path in self.record["data"]}
        document = open_scenario(home / SCENARIO)
        with _modules_from(home / CODE, self.record["modules"]):
            yield Document(_replaced(document.values, found), document.origins, home)


def _inside(home: Path, names: Iterable[str]) -> list[str]:
    """A record may come from someone else, so the paths in it lead nowhere but into its folder."""
    return [name for name in names if (home / name).resolve().is_relative_to(home.resolve())]


def _find(path: str, home: Path, data: Path | None, used: list[str]) -> Path:
    parts = [part for part in Path(path).parts if part != ".." and not part.startswith(("$", "~"))]
    given = [str(data.joinpath(*parts[n:]).absolute()) for n in range(len(parts))] if data else []
    earlier = [it for it in used if list(Path(it).parts[-len(parts) :]) == parts]
    for place in (*given, path, *earlier):
        if found := existing(home, place):
            return found
    raise ContinuumError(
        f"The scenario needs the data {path}, which is not there. Name its folder with --data."
    )


def _replaced(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value


@contextmanager
def _modules_from(folder: Path, names: list[str]) -> Iterator[None]:
    def taken_out() -> dict[str, Any]:
        return {it: sys.modules.pop(it) for it in list(sys.modules) if it.partition(".")[0] in names}

    ours = taken_out()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        taken_out()
        sys.modules.update(ours)
