"""A scenario as the user wrote it: found, overridden, and validated with errors that say where."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sim import limits
from sim.errors import ContinuumError, suggest
from sim.plugins.loading import forget_files
from sim.scenario import yaml_file
from sim.scenario.schema import Scenario
from sim.scenario.yaml_file import Keys


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("scenarios"))).glob("*.yaml"))}


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    origins: dict[Keys, str]
    """Where each key was given, such as `study.yaml, line 7`."""
    folder: Path

    def set(self, settings: Mapping[str, Any], origin: str) -> "Document":
        """A copy with each dotted key set."""
        values, origins = self.values, dict(self.origins)
        for dotted, value in settings.items():
            try:
                values, keys = _with(values, _path(dotted, values), value)
            except LookupError as error:
                raise ContinuumError(f"{origin}: {dotted}: {error.args[0]}") from error
            origins = {known: place for known, place in origins.items() if known[: len(keys)] != keys}
            origins |= {keys[:n]: origin for n in range(1, len(keys) + 1) if keys[:n] not in origins}
        return replace(self, values=values, origins=origins)

    def validate(self) -> Scenario:
        given = {key: value for key, value in self.values.items() if value is not None}
        try:
            return Scenario.model_validate(given, context={"folder": self.folder})
        except ValidationError as error:
            details = error.errors()
            # A list whose only item is wrong is also reported as too short.
            causes = [detail for detail in details if detail["type"] != "too_short"] or details
            raise ContinuumError("\n".join(map(self._explain, causes[:5]))) from error

    def where(self, *keys: str | int) -> str:
        known = next(keys[:n] for n in range(len(keys), -1, -1) if keys[:n] in self.origins)
        return ": ".join(filter(None, [self.origins[known], ".".join(map(str, keys))]))

    def _explain(self, error: ErrorDetails) -> str:
        keys, context = self._written(error["loc"]), error.get("ctx", {})
        match error["type"]:
            case "scenario":
                keys, message = (*keys, *context["keys"]), context["text"]
            case "missing":
                message = "this key is needed."
            case "union_tag_not_found" if not isinstance(error["input"], Mapping):
                message = f"expected keys and values, but got {error['input']!r:.60}."
            case "union_tag_not_found":
                keys, message = (*keys, "source"), "this key is needed."
            case "literal_error" | "union_tag_invalid":
                given = context.get("tag", error["input"])
                keys += ("source",) * ("tag" in context)
                valid = re.findall("'([^']*)'", context.get("expected") or context["expected_tags"])
                message = f"'{given}' is not valid here. {suggest(given, valid)}"
            case "value_error":
                message = str(context["error"])
            case "model_type" | "dict_type" | "model_attributes_type":
                message = f"expected keys and values, but got {error['input']!r:.60}."
            case "tuple_type":
                message = f"expected a list, but got {error['input']!r:.60}."
            case _:
                message = f"{error['msg'].replace('Input should', 'should')}, but is {error['input']!r:.60}."
        return f"{self.where(*keys)}: {message}{self._if_misspelt(keys)}"

    def _if_misspelt(self, keys: Keys) -> str:
        """A misspelt name in `--set` makes a new workload, pool or policy, which then lacks its other keys."""
        section = self.values.get(str(keys[0])) if keys[1:] else None
        if isinstance(section, Mapping) and self.origins.get(keys[:2]) == "--set":
            others = [str(name) for name in section if self.origins.get((keys[0], name)) != "--set"]
            if meant := get_close_matches(str(keys[1]), others, 1):
                return f" '{keys[1]}' is new. Did you mean '{meant[0]}'?"
        return ""

    def _written(self, location: Keys) -> Keys:
        """Pydantic's location, less the source names and list indices that the user never wrote."""
        if location[:1] in (("workloads",), ("recordings",), ("signals",), ("movers",)):
            location = (*location[:2], *location[3:])
        keys: Keys = ()
        node: Any = self.values
        for key in location:
            if isinstance(key, int) and not isinstance(node, list | tuple):
                continue
            keys = (*keys, key)
            node = dict(enumerate(node)) if isinstance(node, list | tuple) else node
            node = node.get(key) if isinstance(node, dict) else None
        return keys


ScenarioLike = str | Path | Mapping[str, Any] | Document


def _path(dotted: str, values: dict[str, Any]) -> list[str]:
    path = dotted.split(".")
    if len(path) > limits.YAML_DEPTH:
        raise LookupError(f"this is deeper than the limit of {limits.YAML_DEPTH} levels.")
    if path[0] == "extends":
        raise LookupError("this can be given only in the scenario itself.")
    # The keys of these sections are dotted themselves, so a new one takes all the parts.
    for section in (["sweep"], ["tune", "ranges"], ["tune", "constraints"]):
        if path[: len(section)] == section and (rest := path[len(section) :]):
            known: Any = values
            for key in section:
                known = known[key] if isinstance(known.get(key), Mapping) else {}
            if rest[1:] and rest[-1] in ("at_most", "at_least"):
                return [*section, ".".join(rest[:-1]), rest[-1]]
            if not any(".".join(rest).startswith(f"{key}.") for key in known):
                return [*section, ".".join(rest)]
    return path


def _with(node: Any, path: list[str], value: Any) -> tuple[Any, Keys]:
    """A copy of `node` with `value` at `path`, and the keys that lead there."""
    if not path:
        return value, ()
    if isinstance(node, list | tuple):
        if not path[0].isdecimal() or int(path[0]) >= len(node):
            raise LookupError(f"this is a list, so '{path[0]}' must be a position from 0 to {len(node) - 1}.")
        index = int(path[0])
        child, keys = _with(node[index], path[1:], value)
        return [*node[:index], child, *node[index + 1 :]], (index, *keys)
    if not isinstance(node, Mapping):
        node = {} if node is None else {"name": node}  # a bare plugin name gains parameters
    # Names may hold dots themselves, so an existing key takes as many parts as it needs.
    length = next((n for n in range(len(path), 0, -1) if ".".join(path[:n]) in node), 1)
    key = ".".join(path[:length])
    child = node.get(key)
    if key == "usage" and "source" in node and isinstance(child, str | Path):
        child = {"path": child}  # a bare path gains keys
    child, keys = _with(child, path[length:], value)
    return {**node, key: child}, (key, *keys)


def _read(name: str | Path) -> Document:
    path = Path(os.path.expanduser(name))  # noqa: PTH111, as Path.expanduser raises for an unknown ~user
    folder = path.resolve().parent
    if not path.is_file():
        if str(name) not in bundled():
            hint = "" if path.suffix else f" {suggest(name, bundled())}"
            raise ContinuumError(f"There is no scenario file or bundled scenario '{name}'.{hint}")
        path, folder = bundled()[str(name)], Path.cwd()  # for the paths that --set gives it
    if path.stat().st_size > limits.YAML_BYTES:
        raise ContinuumError(f"{name} is over the limit of {limits.YAML_BYTES:,} bytes for a scenario.")
    try:
        values, lines = yaml_file.parse(path.read_text(encoding="utf-8-sig"), str(name))
    except UnicodeDecodeError as error:
        raise ContinuumError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(values, dict):
        hint = "" if path.suffix in (".yaml", ".yml") else " For a trace, `continuum init` writes one."
        raise ContinuumError(
            f"{name}: a scenario is a set of keys, such as 'pools', 'workloads' and 'policies'.{hint}"
        )
    origins = {keys: f"{name}, line {line}" for keys, line in lines.items()}
    return Document(
        values | {"name": path.stem if values.get("name") is None else values["name"]},
        origins | {(): str(name)},
        folder,
    )


def open_scenario(scenario: ScenarioLike, settings: Mapping[str, Any] | None = None) -> Document:
    """From a file, a bundled scenario's name or a dict."""
    forget_files()
    if isinstance(scenario, Document):
        document = scenario
    elif isinstance(scenario, Mapping):
        document = Document(dict(scenario), {(): "scenario"}, Path.cwd())
    else:
        document = _read(scenario)
    if (parent := document.values.get("extends")) is not None:
        if str(parent) not in bundled():
            hint = suggest(parent, bundled())
            if str(parent).endswith((".yaml", ".yml")):
                hint = "A file cannot be extended: add these keys to it, or to a copy."
            raise ContinuumError(
                f"{document.where('extends')}: there is no bundled scenario '{parent}'. {hint}"
            )
        base = open_scenario(bundled()[parent])
        # A baseline, a sweep and a tuning belong to the policies that they name.
        own = {
            "description",
            *document.values,
            *(("baseline", "sweep", "tune") if "policies" in document.values else ()),
        }
        values = {key: value for key, value in base.values.items() if key not in own}
        origins = {keys: place for keys, place in base.origins.items() if keys and keys[0] not in own}
        document = Document(values | document.values, origins | document.origins, document.folder)
    return document.set(settings or {}, "--set")
