"""The units in which a column of bare numbers could be, judged by their size and by the other columns."""

from typing import NamedTuple

import pandas as pd

from sim.scenario.table_file import plain
from sim.scenario.units import factor
from sim.starter.table.words import CLOCK, KINDS, meanings
from sim.traces.tables.own_columns import SERIAL_DAYS

HOUR, DAY, YEAR = 3600.0, 86_400.0, 365 * 86_400.0
_TIMES = ("s", "ms", "us", "min", "h", "d")
UNITS = {
    "time": _TIMES,
    "duration": _TIMES,
    "size": ("GB", "MB", "KB", "B"),
    "count": ("cores", "millicores", "percent"),
}


class Readings(NamedTuple):
    units: list[str]
    """Those that are plausible."""
    usual: str | None = None
    """The one to take if it is among them."""
    sure: bool = False
    """Whether the unit that is taken is beyond doubt."""


def scaled(numbers: pd.Series, ours: str, unit: str) -> pd.Series:
    return numbers * factor(KINDS[ours].replace("time", "duration"), unit)


def unix_unit(numbers: pd.Series) -> str | None:
    """The unit in which all these times lie between 1989 and 2103, and within 15 years."""
    for unit in ("s", "ms", "us", "ns"):
        first, last = scaled(numbers.agg(["min", "max"]), "submit_s", unit)
        if 6e8 < first <= last < min(4.2e9, first + 15 * YEAR):
            return unit
    return None


def readings(ours: str, name: str, bare: pd.DataFrame, read: pd.DataFrame, units: dict[str, str]) -> Readings:
    """`bare` has each column's bare numbers. `read` has the columns whose `units` are settled, in our units."""
    numbers = bare[ours][bare[ours] > 0]  # 0 is the same in any unit
    if KINDS[ours] == "time":
        return _clock(ours, numbers, bare, read, units)
    if ours == "duration_s":
        return _run_time(numbers, read, units)
    if ours == "duration_request":
        return _time_limit(name, numbers, read, units)
    if ours in ("cpu_request", "gpu_request"):
        return _count(ours, name, numbers, bare)
    request = read.get(f"{ours.partition('_')[0]}_request") if ours != "gpu_memory_peak" else None
    if request is not None and len(ratio := (numbers / request[request > 0]).dropna()):
        return _use(ours, name, ratio)
    return _size(ours, name, numbers, read) if KINDS[ours] == "size" else _count(ours, name, numbers, bare)


def _use(ours: str, name: str, ratio: pd.Series) -> Readings:
    """A job's use is near its request. `ratio` is the bare number over the request, which is in our unit."""
    units = UNITS[KINDS[ours]]
    near = [unit for unit in units if 0.005 < scaled(ratio, ours, unit).median() <= 3]
    in_our_unit = plain(name) == plain(ours) or (ratio.median() >= 0.1 and ratio.max() <= 3)
    return Readings(near, units[0], sure=units[0] in near) if in_our_unit else Readings(near)


def _agrees(duration: pd.Series, lasted: pd.Series) -> bool:
    return bool(0.25 < (duration[duration > 0] / lasted[lasted > 0]).median() < 4)


def _lasted(times: pd.DataFrame) -> pd.Series | None:
    lasted = times["end_s"] - times["start_s"] if "start_s" in times and "end_s" in times else None
    return lasted if lasted is not None and (lasted > 0).any() else None


def _seconds_are_usual(units: dict[str, str]) -> bool:
    """Seconds are the custom of job tables, but not of one that has some of its times in another unit."""
    return all(units.get(ours, "s") in ("s", "d") for ours in CLOCK) and (units.get("duration_s", "s") == "s")


def _run_time(numbers: pd.Series, read: pd.DataFrame, units: dict[str, str]) -> Readings:
    if (lasted := _lasted(read)) is not None:
        return Readings(
            [unit for unit in _TIMES if _agrees(scaled(numbers, "duration_s", unit), lasted)], sure=True
        )
    median = numbers.median()
    plausible = [unit for unit in _TIMES if 0.01 < median * factor("duration", unit) < 100 * DAY]
    # Long run times may well be milliseconds, and short ones with decimals hours.
    ordinary = median <= 10 * HOUR and (median >= 30 or (numbers % 1 == 0).all())
    # Among many jobs, minutes would seem to leave the cluster idle, and milliseconds to outlast the trace.
    span = read["submit_s"].max() - read["submit_s"].min() if "submit_s" in read else 0
    if span and len(numbers) >= 20:
        ordinary &= numbers.sum() > span / 10 and median < span
    return Readings(plausible, "s" if ordinary and _seconds_are_usual(units) else None)


def _clock(
    ours: str, numbers: pd.Series, bare: pd.DataFrame, read: pd.DataFrame, units: dict[str, str]
) -> Readings:
    if numbers.between(*SERIAL_DAYS).all():
        return Readings(["d", "s"], "d" if (numbers % 1 > 0).any() else None)
    plausible = [unit for unit in _TIMES if numbers.max() * factor("duration", unit) < 10 * YEAR]
    lasted = _lasted(bare)
    if others := [units[other] for other in CLOCK if other in units]:
        return Readings([unit for unit in plausible if unit == others[0]], sure=True)
    if "duration_s" not in read:  # the run times come from this clock
        found = _run_time(lasted[lasted > 0], read, units) if lasted is not None else Readings(plausible)
        return found._replace(units=[unit for unit in found.units if unit in plausible])
    if lasted is not None:
        agreeing = [unit for unit in plausible if _agrees(read["duration_s"], scaled(lasted, ours, unit))]
        return Readings(agreeing, sure=True)
    # Were the clock in milliseconds, the jobs would seem to lie far apart.
    busy = read["duration_s"].sum() > 0.02 * (bare[ours].max() - bare[ours].min())
    return Readings(plausible, "s" if busy and _seconds_are_usual(units) else None)


def _time_limit(name: str, numbers: pd.Series, read: pd.DataFrame, units: dict[str, str]) -> Readings:
    """Most jobs end within their limit. Slurm's `timelimit` is in minutes, whatever the run time is in."""
    ran = read["duration_s"] if "duration_s" in read else read["end_s"] - read["start_s"]
    limits = {unit: scaled(numbers, "duration_s", unit) for unit in _TIMES}
    kept = [
        unit
        for unit, limit in limits.items()
        if not (ran / limit).median() > 1.25 and limit.median() < 30 * DAY
    ]
    return Readings(kept, None if "limit" in meanings(name) else units.get("duration_s", "s"))


def _count(ours: str, name: str, numbers: pd.Series, bare: pd.DataFrame) -> Readings:
    """Thousandths and percentages are large, or round. But a supercomputer's cores are so too."""
    many, few = (100, 50) if ours.startswith("cpu") else (50, 10)
    median = numbers.median()
    counted = "count" in meanings(name) or (ours == "cpu_request" and "nodes" in bare)
    parts = not counted and (median >= many or (median >= few and (numbers % 5 == 0).all()))
    return Readings(list(UNITS["count"]) if parts else ["cores"], sure=True)


def _size(ours: str, name: str, numbers: pd.Series, read: pd.DataFrame) -> Readings:
    """The usual job has from 8 MB to 256 GB a core, and at least 32 MB. A GPU counts as 2 cores."""
    asked = read.reindex(index=numbers.index, columns=["cpu_request", "gpu_request"])
    cores = asked["cpu_request"].where(asked["cpu_request"] > 0)
    most = 256 * pd.concat([cores.fillna(4), 2 * asked["gpu_request"]], axis=1).max(axis=1).clip(lower=1)

    def plausible(gb: pd.Series) -> bool:
        enough = gb.median() >= 0.03 and gb.quantile(0.05) > 1e-3 and not (gb / cores).median() < 1 / 128
        return bool(enough and (gb / most).median() <= 1 and (gb / most).max() <= 16)

    own = plain(name) == plain(ours)
    units = [unit for unit in UNITS["size"] if plausible(scaled(numbers, ours, unit))]
    return Readings(["GB"], sure=True) if own and "GB" in units else Readings(units)
