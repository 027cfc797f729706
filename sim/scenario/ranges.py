"""The values that a tuned key may take."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sim.errors import suggest
from sim.scenario.units import KINDS, factor, quantity

_KEYS = ("from", "to", "step", "log")


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def value(self, index: float) -> Any:
        return self.values[int(index)]

    def examples(self) -> list[Any]:
        return list(self.values)


@dataclass(frozen=True)
class Interval:
    """Both ends are included. The figures are in `unit`."""

    low: float
    high: float
    step: float | None
    log: bool
    unit: str

    @property
    def steps(self) -> int:
        return round((self.high - self.low) / self.step) if self.step else 0

    def value(self, drawn: float) -> float | str:
        """The value as a scenario would give it. With a `step` on a linear scale, `drawn` counts steps."""
        if not self.step:  # few enough digits to type
            digits = 3 - math.floor(math.log10(min(abs(drawn) or math.inf, self.high - self.low)))
            drawn = min(max(round(drawn, digits), self.low), self.high)
        elif not self.log:
            drawn = self.high if drawn == self.steps else self.low + drawn * self.step
        number = float(f"{drawn:.15g}")
        number = int(number) if self.step and number.is_integer() else number
        return f"{number:.15g} {self.unit}" if self.unit else number

    def examples(self) -> list[Any]:
        """The ends and, without a step, a value that a key of whole numbers refuses."""
        if self.step:
            return [self.value(end) for end in ((self.low, self.high) if self.log else (0, self.steps))]
        return [self.value(end) for end in (self.low, self.high, self.low + (self.high - self.low) / math.pi)]


def parse_range(given: Any) -> Choices | Interval:
    given = given.tolist() if hasattr(given, "tolist") else given  # NumPy's, from Python
    if isinstance(given, list | tuple | range) and given:
        return Choices(tuple(given))
    for key in given if isinstance(given, Mapping) else ():
        if key not in _KEYS:
            raise ValueError(f"there is no key '{key}'. {suggest(key, _KEYS)}")
    if not isinstance(given, Mapping) or not {"from", "to"} <= given.keys():
        raise ValueError("give a list of choices, or a range as {from, to}, perhaps with `step` or `log`.")
    (low, high, *step), unit = _in_one_unit([given[key] for key in _KEYS[:3] if key in given])
    log = given.get("log", False)
    if not isinstance(log, bool):
        raise ValueError(f"'log' is true or false, not {log!r}.")
    if not 0 < high - low < math.inf:
        raise ValueError("'from' must lie below 'to'.")
    if step and not (high - low) / 2**53 < step[0] <= (high - low) * (1 + 1e-9):
        raise ValueError("'step' must lead from 'from' to 'to'.")
    if log and low <= 0:
        raise ValueError("with `log`, 'from' must lie above 0.")
    if log and step and (step != [1] or low % 1 or high % 1):
        raise ValueError("with `log`, 'step' can only be 1, between whole numbers.")
    if step and (fault := misses_end(low, high, step[0], unit)):
        raise ValueError(fault)
    return Interval(low, high, step[0] if step else None, log, unit)


def misses_end(start: float, end: float, step: float, unit: str = "") -> str | None:
    """What to tell the user if whole steps from `start` never land on `end`. Rounding errors do not count."""
    steps = (end - start) / step
    if math.isclose(steps, round(steps), rel_tol=1e-9):
        return None
    short, past = (f"{start + n * step:.12g} {unit}".strip() for n in (math.floor(steps), math.ceil(steps)))
    return (
        f"a range includes both its ends, but these steps pass over 'to'. Set 'to' to {short} or {past}, "
        "change 'step', or list the values."
    )


def _in_one_unit(given: list[Any]) -> tuple[list[float], str]:
    """The values in the first unit that one of them names. Shares and cores become plain numbers, for plugins."""
    units = [re.sub(r"^[-+\d.\s]*([eE][-+]?\d+)?\s*", "", it).strip() for it in given if isinstance(it, str)]
    for kind in ("count", *KINDS):
        with suppress(ValueError):
            unit = "" if kind == "count" else next(filter(None, units), "")
            if kind == "duration" and re.search(r"\d", unit):  # as in `3m 20s` or `1:30:00`
                unit = "s"
            size = factor(kind, unit) if unit else 1
            return [float(f"{quantity(kind, each) / size:.15g}") for each in given], unit
    raise ValueError(f"{' and '.join(map(repr, given))} are not numbers, or quantities of one kind.")
