"""A scenario's stored settings in words, each figure with a unit that suits its size."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from sim.report.words import Keys, spelled
from sim.scenario.schema import Scenario

UNITS: dict[str, dict[str, float]] = {
    "duration": {"d": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3},
    "size": {"GB": 1, "MB": 2**-10, "KB": 2**-20},
    "bandwidth": {"Gbit/s": 1e9, "Mbit/s": 1e6, "kbit/s": 1e3},
    "rate": {"/ s": 1, "/ h": 1 / 3600, "/ d": 1 / 86_400},
    "power": {"W": 1},
    "carbon": {"g/kWh": 1},
    "price": {"/ kWh": 1},
}
"""For each kind of quantity in `sim.scenario.units`, the largest first."""
NOT_RECORDED = (
    "The defaults of plugins are missing: the release that wrote these results did not record them."
)


def section(values: dict[str, Any], *keys: str) -> str:
    """The part of a scenario at these keys. What is not set is named last, so that the rest is easy to find."""
    unset = [key for key, value in values.items() if value in (None, [], {})]
    given = {key: _filled(value) for key, value in values.items() if key not in unset}
    given = dict(sorted(given.items(), key=lambda item: (item[0] != "source", item[0] != "path")))
    return spelled(given, _figure, keys) + f". Not set: {spelled(unset)}" * bool(unset)


def setting(key: str, value: Any) -> str:
    return spelled(value, _figure, (key,))


def plugin(given: dict[str, Any]) -> str:
    own = {key: value for key, value in given.items() if key != "name"}
    return str(given["name"]) + f" ({spelled(own, _figure, ('plugin',))})" * bool(own)


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item) for key, item in value.items() if item not in (None, [], {})} or "default"
    return list(map(_filled, value)) if isinstance(value, list) else value


def _figure(value: float, keys: Keys) -> str:
    """In the largest unit in which it is short to write, or else in which it is at least 1."""
    if not (units := _units(keys)):
        return _short(value)
    fitting = [unit for unit, size in units.items() if abs(value) >= size * (1 - 1e-9)] or list(units)[-1:]
    exact = [unit for unit in fitting if len(_short(value / units[unit]).partition(".")[2]) <= 2]
    unit = (exact or fitting)[0] if value else min(units, key=lambda unit: units[unit] != 1)
    return f"{_short(value / units[unit])} {unit}"


def _short(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1e6 else f"{value:.6g}"


@cache
def _units(keys: Keys) -> dict[str, float] | None:
    """Found in the scenario's schema, where a quantity's validator is told its kind."""
    hints: list[Any] = [Scenario]
    for key in keys:
        hints = [part for hint in hints for inner in _at(hint, key) for part in _parts(inner)]
    kinds = (kind for hint in hints for kind in getattr(getattr(hint, "func", None), "args", ()))
    return next((UNITS[kind] for kind in kinds if kind in UNITS), None)


def _at(hint: Any, key: str) -> list[Any]:
    if isinstance(hint, type) and issubclass(hint, BaseModel) and (field := hint.model_fields.get(key)):
        return [field.annotation, *field.metadata]
    return [get_args(hint)[1]] if get_origin(hint) is dict else []


def _parts(hint: Any) -> Iterator[Any]:
    """A type, with the members of its unions and lists, and their validators."""
    yield hint
    for inner in get_args(hint) if get_origin(hint) is not dict else ():
        yield from _parts(inner)
