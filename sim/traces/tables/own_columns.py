"""A user's table under our names and in our units."""

from typing import Any

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.columns import FEATURE
from sim.model.trace import Ledger
from sim.scenario.table_file import Column, TableFile, plain
from sim.scenario.units import KINDS, factor
from sim.traces.tables.table_reader import TableReader, quantities

SERIAL_DAYS = (40_000, 50_000)
"""Spreadsheets' numbers for the dates from 2009 to 2036."""
DAY = 86_400
UNKNOWN = (-1, 2**32 - 2, 2**32 - 1)
"""How logs write an amount or a time that they do not know. The last two are Slurm's."""
NO_LIMIT = ("unlimited", "infinite", "partition_limit")
STAND_INS = {"start_s": ("submit_s", "duration_s"), "end_s": ("duration_s",)}
"""`start_s` and `end_s` are read only if they are mapped, or if a column that they stand in for is absent."""


class InMemory(TableFile):
    """A table that a reader has made of the file at `path`."""

    frame: Any


def read_columns(
    source: TableFile,
    kinds: dict[str, str],
    needed: tuple[str, ...],
    ledger: Ledger,
    features: tuple[str, ...] = (),
    rounding: float = 0.0,
) -> pd.DataFrame:
    """Amounts that are less than `rounding` below 0, in the file's own unit, are left for the caller to mend."""
    columns = {ours: source.columns.get(ours, Column()) for ours in kinds}
    if left_out := [ours for ours in needed if not columns[ours]]:
        raise ContinuumError(f"{source.path}: the column {left_out[0]} is needed, and cannot be left out.")
    theirs = {ours: column.name or ours for ours, column in columns.items() if column}
    mapped = {name for ours, name in theirs.items() if name != ours}
    # A column that is mapped elsewhere no longer stands for our optional column of its name.
    theirs = {
        ours: name for ours, name in theirs.items() if ours not in mapped or ours in (*needed, *source.mapped)
    }
    # A feature may go by our name for a column, such as input_gb.
    listed = [theirs.get(name, name) for name in features]
    times = [column.times for column in source.mapped.values() if column.times]
    wanted = dict.fromkeys((*theirs.values(), *listed), "text") | dict.fromkeys(times, "number")
    wanted |= {name: "number" for ours, name in theirs.items() if kinds[ours] not in ("text", "rank")}
    needed_names = [theirs[ours] for ours in (*needed, *source.columns) if ours in theirs] + listed + times
    frame = source.frame if isinstance(source, InMemory) else None
    reader = TableReader(source.path, wanted, needed_names, (), source.decimal, source.day_first, frame)
    for ours in STAND_INS.keys() & theirs.keys() - source.columns.keys() - {*features}:
        if ours in reader.cells and all(theirs.get(name) in reader.cells for name in STAND_INS[ours]):
            reader.ignore(ours)
    if "work" in reader.cells and "work" not in source.columns and theirs.get("profile") not in reader.cells:
        reader.ignore("work")  # without profiles, a column of that name means something else
    rows = {
        ours: _column(reader, ours, name, kinds[ours], columns[ours] or Column(), rounding)
        for ours, name in theirs.items()
        if name in reader.cells and kinds[ours] != "rank"
    }
    if theirs.get("priority") in reader.cells:
        rows["priority"] = _priority(reader, theirs["priority"], "priority" in source.columns, ledger)
    if "instances" in rows:
        counts = rows["instances"].dropna()
        wrong = (counts % 1 != 0) | ~counts.between(1, limits.INSTANCES)
        reader.refuse(theirs["instances"], wrong, f"is not a whole number from 1 to {limits.INSTANCES:,}.")
    rows |= {
        FEATURE + name: rows[name]
        if name in rows and kinds[name] not in ("text", "rank")
        else reader.feature(theirs.get(name, name))
        for name in features
    }
    if reader.unused:
        ledger.unused[source.path.name] = reader.unused
    return pd.DataFrame(rows)


def _priority(reader: TableReader, name: str, mapped: bool, ledger: Ledger) -> pd.Series:
    """Priorities are numbers of either sign. An unmapped column of words, as many files have, is ignored."""
    values = reader.feature(name)
    if values.dtype == float:
        return values
    reader.refuse(
        name, (values != "") & mapped, "is not a number. Give a higher number to a higher priority."
    )
    ledger.notes.append(f"The column {name} holds words, not numbers, so every job has priority 0.")
    return pd.Series(0.0, values.index)


def _column(
    reader: TableReader, ours: str, name: str, kind: str, column: Column, rounding: float
) -> pd.Series:
    if kind == "signed":
        return reader.column(name, "number")
    if kind == "text":
        values = reader.column(name, kind)
        # Normalising makes an é typed on a Mac the same user. ASCII skips that slow step.
        return values if values.str.fullmatch("[ -~]*").all() else values.str.normalize("NFC")
    values, stated = amounts(reader, ours, name, kind)
    if kind != "time":
        reader.refuse(name, values < -rounding, "is negative. Leave the cell empty if the value is unknown.")
    if column.unit:
        values = values * factor(kind.replace("time", "duration"), column.unit)
    elif kind == "time" and SERIAL_DAYS[0] < values.min() < values.max() < SERIAL_DAYS[1]:
        why = "may be a spreadsheet's date, counted in days. Set the column's `unit` to d or s."
        reader.refuse(name, values.notna(), why)
    elif kind == "size" and len(stated) and plain(name) != plain(ours):
        # Among sizes, a bare number is bytes to Kubernetes and MB to Slurm.
        reader.refuse(name, values > 0, "has no unit, while other rows have one. Set the column's `unit`.")
    values = values.fillna(stated) if len(stated) else values
    if column.times:
        values = values * amounts(reader, ours, column.times, "count")[0].where(lambda count: count >= 0)
    reader.refuse(name, values.abs() > limits.SECONDS, "is too large. Give the column's `unit`.")
    return values


def amounts(reader: TableReader, ours: str, name: str, kind: str) -> tuple[pd.Series, pd.Series]:
    """The bare numbers, and in our units the cells that state theirs, such as dates. A placeholder is NaN."""
    worded = _worded(reader, name, kind)
    values = reader.column(
        name, kind, reader.cells.index.to_series().isin(worded.index) if len(worded) else None
    )
    if ours != "time_s":  # a series may well have a sample at -1
        values = values.mask(_placeholders(values, ours, kind))
    if name in reader.in_seconds:
        return values * np.nan, values
    return values, _quantities(reader, ours, name, kind, worded) if len(worded) else values[:0]


def _placeholders(values: pd.Series, ours: str, kind: str) -> pd.Series:
    if kind != "time":
        return values.isin((*UNKNOWN, 0) if ours == "duration_request" else UNKNOWN)
    # Among Unix times, 0 in any time zone is never.
    if values[~values.isin(UNKNOWN) & (values > DAY)].min() > 5e8:
        return values.isin(UNKNOWN) | (values < DAY)
    return values.isin(UNKNOWN[1:] if (values < -1).any() else UNKNOWN)  # time 0 may lie within the trace


def _worded(reader: TableReader, name: str, kind: str) -> pd.Series:
    """The cells that carry their own unit. In a column of times, dates and times of day are not among them."""
    cells = reader.with_units(name)
    if kind == "time" and len(cells):
        cells = cells[~cells.str.contains(r"^[^-]*:|[-/].*[-/]")]
        return cells[quantities("duration", cells).notna()]
    return cells


def _quantities(reader: TableReader, ours: str, name: str, kind: str, cells: pd.Series) -> pd.Series:
    measure = kind.replace("time", "duration")
    # Slurm writes 03:04 for minutes and seconds, and a spreadsheet for hours and minutes.
    if measure == "duration" and not cells.str.contains(r"\d:\d\d:\d").any():
        why = "may be hours and minutes, or minutes and seconds. Write it like 0:03:04."
        reader.refuse(name, cells.str.fullmatch(r"\d+:\d\d"), why)
    values, example = quantities(measure, cells), KINDS[measure].example
    unlimited = cells.str.lower().isin(NO_LIMIT) & (ours == "duration_request")
    per_core = cells.str.fullmatch(r"[\d.]+[KMGT][nc]") & (kind == "size")
    reader.refuse(
        name, per_core, "is per node or per core, as Slurm writes it. Read it with `source: sacct`."
    )
    reader.refuse(name, values.isna() & ~unlimited, f"is not a plain number or a {kind}, such as {example}.")
    if ours == "cpu":  # a monitor's 100% may be one core, or all that the job or the device has
        why = "is a percentage, but of what? Remove the sign, and set the column's `unit`, such as '0.01 cores'."
        reader.refuse(name, cells.str.contains("%"), why)
    return values
