"""Cells that carry their unit, such as `512 MiB`, `500m`, `3m 20s` or `1-02:03:04`, in seconds, GB or cores."""

import math
import re
from collections.abc import Callable
from functools import partial

import pandas as pd

EXAMPLES = {"duration": "90, 3m 20s or 1-02:03:04", "size": "4, 4G or 512 MiB", "count": "0.5, 500m or 50%"}
_SECONDS = {
    **dict.fromkeys(("us", "µs", "μs", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86_400.0),
    **dict.fromkeys(("w", "week"), 604_800.0),
}
_GB = {"b": 2.0**-30, "byte": 2.0**-30} | {
    prefix + ending: 1024.0**power
    for power, prefix in enumerate("kmgtp", start=-2)
    for ending in ("", "b", "i", "ib")
}
_CORES = {
    "m": 1e-3,
    "millicore": 1e-3,
    "%": 1e-2,
    **dict.fromkeys(("core", "cpu", "vcpu", "gpu", "card"), 1.0),
}
_PART = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-zµμ%]+)[\s,]*")
_CLOCK = re.compile(
    r"(?:([0-9]+)(?:-|\.(?=\d+:\d+:)|\s*d(?:ays?)?,?\s*))?([0-9]+):([0-5]?[0-9])(?::([0-5]?[0-9]))?(\.[0-9]+)?"
)


def seconds(cells: pd.Series, short_clock: str | None = None) -> pd.Series:
    """NaN where unreadable. `03:04` is so too, unless `short_clock` is "minutes"."""
    return _each(cells, partial(_duration, minutes_first=short_clock == "minutes"))


def gigabytes(cells: pd.Series) -> pd.Series:
    """Every prefix is a power of 1,024, as in a scenario."""
    return _each(cells, partial(_amount, units=_GB))


def cores(cells: pd.Series) -> pd.Series:
    """Or cards. 100% is one."""
    return _each(cells, partial(_amount, units=_CORES))


def _each(cells: pd.Series, read: Callable[[str], float]) -> pd.Series:
    which, distinct = pd.factorize(cells.fillna(""))
    return (
        pd.Series([read(cell.lower()) for cell in distinct.tolist()], dtype=float)
        .take(which)
        .set_axis(cells.index)
    )


def _amount(cell: str, units: dict[str, float]) -> float:
    part = _PART.fullmatch(cell)
    return float(part[1]) * _unit(part[2], units) if part else math.nan


def _unit(name: str, units: dict[str, float]) -> float:
    return units.get(name) or units.get(name.removesuffix("s"), math.nan)


def _duration(cell: str, minutes_first: bool) -> float:
    if clock := _CLOCK.fullmatch(cell):
        days, first, second, third, fraction = clock.groups()
        if third or (days and not fraction):
            hours, minutes, whole = first, second, third or 0
        elif fraction or minutes_first:
            hours, minutes, whole = 0, first, second
        else:
            return math.nan
        return (
            ((float(days or 0) * 24 + float(hours)) * 60 + float(minutes)) * 60
            + float(whole)
            + float(fraction or 0)
        )
    if iso := re.fullmatch(r"p([0-9.]+[dw])?(?:t(.+))?", cell):  # its M is months before the T
        cell = "".join(iso.groups(""))
    parts = _PART.findall(cell)
    if not parts or _PART.sub("", cell):
        return math.nan
    return sum(float(amount) * _unit(unit, _SECONDS) for amount, unit in parts)
