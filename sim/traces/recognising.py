"""Which format a trace is in, and what the columns of an unknown table hold."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.errors import ContinuumError
from sim.plugins.loading import find_reader, registered
from sim.scenario.sources import TASK_COLUMNS
from sim.scenario.table_file import Column, plain
from sim.traces.tables.delimited import header_of
from sim.traces.tables.own_columns import SERIAL_DAYS
from sim.traces.tables.synonyms import guessed
from sim.traces.tables.table_reader import TableReader

LIKELY_UNITS = {
    "time": ((1e14, "us"), (1e11, "ms"), (0, "s")),
    "duration": ((0, "s"),),
    "size": ((1e8, "B"), (5e5, "KB"), (400, "MB"), (0, "GB")),
    "cpu": ((250, "millicores"), (0, "cores")),
}
"""For bare numbers, the first unit whose threshold the median reaches."""


class Guess(NamedTuple):
    column: Column
    unit_assumed: bool = False
    """Neither the column's name nor its cells give the unit."""


def source_of(path: Path) -> str:
    """The first registered reader that recognises it, else `table`."""
    for name in sorted(registered("reader")):
        with suppress(Exception):  # a file that a reader chokes on is not in its format
            if (recognises := find_reader(name).recognises) and recognises(path):
                return name
    if path.is_dir():
        raise ContinuumError(f"The folder {path} is in no format that we know. Name one of its files.")
    return "table"


def guess_columns(path: Path) -> dict[str, Guess]:
    """The mapping that a table seems to need. Columns that have our own names need none."""
    columns = guessed(header_of(path, lambda names: len(guessed(names))))
    if "duration_s" in columns:
        spare = ("end_s", *["start_s"] * ("submit_s" in columns))
        columns = {ours: column for ours, column in columns.items() if ours not in spare}
    names = {
        ours: str(column.name) for ours, column in columns.items() if plain(column.name or "") != plain(ours)
    }
    if not names:
        return {}
    reader = TableReader(path, dict.fromkeys(names.values(), "text"))
    guesses = {ours: _guess(ours, columns[ours], reader.labels(name)) for ours, name in names.items()}
    return {ours: guess for ours, guess in guesses.items() if guess}


def _guess(ours: str, column: Column, cells: pd.Series) -> Guess | None:
    cells = cells[cells != ""]
    bare = cells[cells.str.fullmatch(r"[-+]?\d[\d.,' ]*(?:[eE][-+]?\d+)?")]
    if ours == "job" and not cells.is_unique and "job" not in plain(str(column.name)).replace("jobname", ""):
        return None  # rows of one name would be replayed as one gang
    if cells.empty or (ours == "priority" and len(bare) < len(cells)):
        return None
    kind = "cpu" if ours.startswith("cpu") else TASK_COLUMNS[ours]
    numbers = pd.to_numeric(bare.str.replace(",", "."), errors="coerce").abs()
    median = numbers.median()
    if column.unit or kind not in LIKELY_UNITS or len(bare) * 2 < len(cells) or pd.isna(median):
        return Guess(column)
    unit = next(unit for least, unit in LIKELY_UNITS[kind] if median >= least)
    if kind == "time" and numbers.between(*SERIAL_DAYS).all():  # a spreadsheet's dates
        unit = "d"
    return Guess(Column(name=column.name, unit=unit), unit_assumed=True)
