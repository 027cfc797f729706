"""The points of a sweep."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sim import limits
from sim.errors import ContinuumError
from sim.scenario.document import Document
from sim.scenario.ranges import misses_end
from sim.scenario.schema import Scenario
from sim.scenario.tune import cannot_vary

Point = dict[str, Any]


def expand(document: Document) -> list[tuple[Point, Scenario]]:
    """Every combination of the swept keys, with the scenario that it makes."""
    base = document.validate()
    axes: list[list[Point]] = []
    runs = len(base.seeds) * len(base.windows) * max(len(base.policies), 1)
    for key, given in base.sweep.items():
        if runs <= limits.RUNS:
            axes.append(_axis(key, given, document.where("sweep", key), _keys(itertools.chain(*axes))))
            runs *= len(axes[-1])
    if runs > limits.RUNS:
        raise ContinuumError(
            f"{document.where('sweep')}: {runs:,} runs or more are over the limit of {limits.RUNS:,}."
        )
    if not axes:
        return [({}, base)]
    points = []
    for parts in itertools.product(*axes):
        varied = document
        for key, part in zip(base.sweep, parts, strict=True):
            varied = varied.set(part, document.origins.get(("sweep", key), "sweep"))
        scenario = _with_checked_policies(varied, document, base).validate()
        points.append(
            ({key: value for part in parts for key, value in _labels(part, base).items()}, scenario)
        )
    return points


def _labels(part: Point, base: Scenario) -> Point:
    """Results show a named point by its name, and any other by its keys."""
    named = base.sweep.get("points")
    names = [name for name, keys in named.items() if keys is part] if isinstance(named, dict) else []
    return {"points": str(names[0])} if names else part


def _with_checked_policies(varied: Document, document: Document, base: Scenario) -> Document:
    """Checking a plugin is slow, so a policy that a point leaves alone is taken as the `base` has it."""
    written = document.values.get("policies") or {}
    policies = {
        name: base.policies.get(name, policy) if policy is written.get(name) else policy
        for name, policy in (varied.values.get("policies") or {}).items()
    }
    return replace(varied, values=varied.values | {"policies": policies, "metrics": None, "tune": None})


def _keys(points: Iterable[Point]) -> set[str]:
    return {dotted for point in points for dotted in point}


def _axis(key: str, given: Any, where: str, earlier: set[str]) -> list[Point]:
    values = given
    if isinstance(given, dict):
        values = list(given.values()) if key == "points" else _range(given, where)
    values = values.tolist() if hasattr(values, "tolist") else values  # NumPy's, from Python
    if not isinstance(values, list | tuple | range) or not values:
        raise ContinuumError(f"{where}: give a list of values, or a range as {{from, to, step}}.")
    points: list[Any] = list(values) if key == "points" else [{key: value} for value in values]
    if not all(isinstance(point, dict) for point in points):
        raise ContinuumError(f"{where}: each point is a set of dotted keys and their values.")
    if len(set(map(repr, points))) < len(points):
        raise ContinuumError(f"{where}: a value is repeated, and its runs would count twice.")
    for dotted in sorted(_keys(points)):
        if fault := cannot_vary(dotted, earlier, "swept"):
            raise ContinuumError(f"{where}: {fault}")
    return points


def _range(given: dict[str, Any], where: str) -> list[float]:
    """From `from` to `to`, both included."""
    numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in given.values())
    if set(given) != {"from", "to", "step"} or not numbers:
        raise ContinuumError(f"{where}: a range is {{from, to, step}}, each a plain number.")
    steps = (given["to"] - given["from"]) / given["step"] if given["step"] else -1
    if not 0 <= steps < limits.RUNS:
        raise ContinuumError(
            f"{where}: 'step' must lead from 'from' to 'to' within the limit of {limits.RUNS:,} runs."
        )
    if fault := misses_end(given["from"], given["to"], given["step"]):
        raise ContinuumError(f"{where}: {fault}")
    return [round(given["from"] + index * given["step"], 12) for index in range(round(steps) + 1)]
