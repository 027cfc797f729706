"""The JSON Schema and the reference page, both generated from the models that validate a scenario."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sim.scenario.pools import Interference
from sim.scenario.schema import Scenario
from sim.scenario.section import Section
from sim.scenario.sources import AnyWorkload, SideTable, source_sections
from sim.scenario.table_file import Column
from sim.scenario.workflows import Workflow

_SHORT = {Column: "string", SideTable: "string", Workflow: "string", Interference: "number"}
"""The sections that one plain value may stand for."""


def schema() -> dict[str, Any]:
    """A JSON Schema of scenario files, for editors."""
    whole = Scenario.model_json_schema()
    # A plugin's reader takes any keys, so it must not stand in for a source that checks its own.
    whole["$defs"]["PluginTrace"]["properties"]["source"]["not"] = {
        "enum": list(source_sections(AnyWorkload))
    }
    models = {"": Scenario} | {model.__name__: model for model in _sections(Scenario)}
    for name, section in {"": whole, **whole["$defs"]}.items():
        keys = section["properties"]
        for attribute, meaning in _meanings(models[name]).items():
            key = models[name].model_fields[attribute].alias or attribute
            keys[key] = dict(sorted({**keys[key], "description": meaning}.items()))
        for key, value in keys.items():
            value.pop("title", None)
            # One item may stand for a list of one, and a stage's `after` may be just names.
            short = [value["items"]] if "items" in value and key != "links" else []
            short += [{"type": ["string", "array"]}] * (key == "after")
            if short:
                keys[key] = {"description": value.pop("description", ""), "anyOf": [value, *short]}
        if plain := [{"type": kind} for base, kind in _SHORT.items() if issubclass(models[name], base)]:
            whole["$defs"][name] = {"anyOf": [section, *plain]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole}


def page() -> str:
    lines = [
        "# Scenario reference",
        "",
        "Generated from the source by `make docs`. [Scenarios](scenarios.md) explains units and errors.",
        "Defaults are in seconds, cores, GB, watts and arrivals a second.",
    ]
    for section in dict.fromkeys(_sections(Scenario)):
        parents = [base for base in section.__bases__ if base is not Section and issubclass(base, Section)]
        lines += ["", f"## {section.__name__}", ""]
        if text := inspect.cleandoc(vars(section).get("__doc__") or ""):
            lines += [text, ""]
        if parents:
            lines += [f"Also takes the keys of {' and '.join(map(_link, parents))}.", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            _row(key, section.model_fields[key], _meanings(section).get(key, ""))
            for key in inspect.get_annotations(section)
            if key in section.model_fields
        ]
    return "\n".join(lines) + "\n"


@cache
def _meanings(section: type[Section]) -> dict[str, str]:
    """The docstring under each key. Pydantic could read these, but would then do so whenever a command starts."""
    bases = [base for base in section.__bases__ if issubclass(base, Section)]
    found = {key: text for base in reversed(bases) for key, text in _meanings(base).items()}
    found = {key: text for key, text in found.items() if key not in inspect.get_annotations(section)}
    (written,) = ast.parse(inspect.getsource(section)).body
    for pair in pairwise(ast.iter_child_nodes(written)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                found[key] = inspect.cleandoc(text)
    return {key: text for key, text in found.items() if key in section.model_fields}


def _inside(annotation: Any) -> list[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _inside(inner)]


def _sections(section: type[Section]) -> Iterator[type[Section]]:
    yield from (
        base for base in reversed(section.__mro__) if issubclass(base, Section) and base is not Section
    )
    for field in section.model_fields.values():
        for inner in _inside(field.annotation):
            yield from _sections(inner)


def _link(section: type) -> str:
    return f"[{section.__name__}](#{section.__name__.lower()})"


def _row(key: str, field: FieldInfo, meaning: str) -> str:
    default = field.default
    if field.is_required():
        shown = "needed"
    elif default in (None, "", (), {}) or isinstance(default, BaseModel):
        shown = ""
    else:
        values = default if isinstance(default, tuple) else (default,)
        shown = f"`{', '.join(map(_as_typed, values))}`"
    choices = [f"`{choice}`" for choice in get_args(field.annotation) if isinstance(choice, str)]
    links = ", ".join(map(_link, _inside(field.annotation)))
    parts = (
        " ".join(meaning.split()),
        choices and f"{' or '.join(choices)}.",
        links and f"See {links}.",
    )
    return f"| `{key}` | {shown} | {' '.join(part for part in parts if isinstance(part, str) and part)} |"


def _as_typed(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else str(value).lower().removesuffix(".0")
