"""A user's table under our names and in our units."""

from contextlib import suppress
from typing import Any

import pandas as pd

from sim import limits
from sim.model.columns import FEATURE
from sim.model.trace import Ledger
from sim.scenario.table_file import TableFile, plain
from sim.scenario.units import KINDS, factor
from sim.traces.tables.synonyms import stem_and_unit
from sim.traces.tables.table_reader import TableReader, quantities

SERIAL_DAYS = (40_000, 50_000)
"""Spreadsheets' numbers for the dates from 2009 to 2036."""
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
    theirs = {ours: (source.columns[ours].name if ours in source.columns else None) or ours for ours in kinds}
    mapped = {name for ours, name in theirs.items() if name != ours}
    # A column that is mapped elsewhere no longer stands for our optional column of its name.
    theirs = {ours: name for ours, name in theirs.items() if ours not in mapped & {name} or ours in needed}
    # A feature may go by our name for a column, such as input_gb.
    listed = [theirs.get(name, name) for name in features]
    wanted = dict.fromkeys((*theirs.values(), *listed), "text")
    wanted |= {name: "number" for ours, name in theirs.items() if kinds[ours] not in ("text", "rank")}
    needed_names = [theirs[ours] for ours in (*needed, *source.columns) if ours in theirs] + listed
    frame = source.frame if isinstance(source, InMemory) else None
    reader = TableReader(source.path, wanted, needed_names, (), source.decimal, source.day_first, frame)
    for ours in STAND_INS.keys() & theirs.keys() - source.columns.keys() - {*features}:
        if ours in reader.cells and all(theirs.get(name) in reader.cells for name in STAND_INS[ours]):
            reader.ignore(ours)
    units = {ours: column.unit for ours, column in source.columns.items()}
    rows = {
        ours: _column(reader, ours, name, kinds[ours], units.get(ours), rounding)
        for ours, name in theirs.items()
        if name in reader.cells and kinds[ours] != "rank"
    }
    for ours in (ours for ours in rows if not units.get(ours)):
        _note_ignored_unit(reader, theirs[ours], kinds[ours].replace("time", "duration"), ledger)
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


def _note_ignored_unit(reader: TableReader, name: str, kind: str, ledger: Ledger) -> None:
    """A column such as `runtime_hours` without a `unit` is read in seconds, which is most likely a mistake."""
    unit = stem_and_unit(name)[1]
    if not unit or kind not in KINDS or unit == KINDS[kind].base:
        return
    if name not in reader.in_seconds and not len(reader.with_units(name)):
        with suppress(ValueError):  # the `min` of `memory_min` is no unit
            if factor(kind, unit) != 1:
                ledger.notes.append(
                    f"The column {name} is read in {KINDS[kind].base.replace('core', 'whole cores or cards')}, "
                    f"though its name says {unit}. Set its `unit`."
                )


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
    reader: TableReader, ours: str, name: str, kind: str, unit: str | None, rounding: float
) -> pd.Series:
    if kind == "signed":
        return reader.column(name, "number")
    worded = pd.Series(dtype="str") if kind == "text" else _worded(reader, name, kind)
    values = reader.column(
        name, kind, reader.cells.index.to_series().isin(worded.index) if len(worded) else None
    )
    if kind == "text":
        # Normalising makes an é typed on a Mac the same user. ASCII skips that slow step.
        return values if values.str.fullmatch("[ -~]*").all() else values.str.normalize("NFC")
    if kind != "time":
        reader.refuse(name, values < -rounding, "is negative. Leave the cell empty if the value is unknown.")
    elif not unit and SERIAL_DAYS[0] < values.min() < values.max() < SERIAL_DAYS[1]:
        why = "may be a spreadsheet's date, counted in days. Set the column's `unit` to d or s."
        reader.refuse(name, values.notna(), why)
    if unit and name not in reader.in_seconds:
        values = values * factor(kind.replace("time", "duration"), unit)
    if len(worded):
        # Among sizes, a bare number is bytes to Kubernetes and MB to Slurm.
        if kind == "size" and not unit and plain(name) != plain(ours):
            reader.refuse(
                name, values > 0, "has no unit, while other rows have one. Set the column's `unit`."
            )
        values = values.fillna(_quantities(reader, ours, name, kind, worded))
    reader.refuse(name, values.abs() > limits.SECONDS, "is too large. Give the column's `unit`.")
    return values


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
