"""Tables of signals, movers' positions and sites' coordinates. Their times stay as the file has them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats
from sim.model.signal import Signal
from sim.model.trace import Ledger
from sim.scenario.surroundings import (
    MOVER_COLUMNS,
    PLACE_COLUMNS,
    SIGNAL_COLUMNS,
    MoverTable,
    SignalTable,
    Timed,
)
from sim.scenario.table_file import Column, TableFile, plain
from sim.traces.tables.delimited import header_of
from sim.traces.tables.own_columns import read_columns

Table = TypeVar("Table", bound=TableFile)
USUAL_NAMES = {
    "time_s": r"(utc|gmt)?(date|time|datetime|timestamp|ts)[(\[]?(utc|gmt)?[)\]]?",
    "value": r"(?=.*(carbon|co[2₂])).*intensity.*",
    "latitude": "lat",
    "longitude": "lon|lng|long",
    "mover": "(mover|user|vehicle|device)?id|user|vehicle",
}
"""Patterns for the names that stand for ours, in a table that has not ours."""
PREFERRED = "lca|lifecycle"
"""Electricity Maps gives the direct intensity too."""
HOUR = 3600.0


def read_signal(source: SignalTable) -> Signal:
    source = _with_usual_names(source, SIGNAL_COLUMNS)
    name = source.mapped.get("value", Column()).name or ""
    if not source.given_unit and (
        unit := re.search(r"(?i)mwh|[kmg]b(it|ps)|(?<![a-z])(kg|lbs?)(?![a-bd-oq-z])", name)
    ):
        raise ContinuumError(
            f"{source.path}: the column '{name}' seems to be in {unit[0]}. Set the signal's `unit`."
        )
    rows = _rows(source, SIGNAL_COLUMNS, ("time_s", "value"))
    signal = _held(source, rows["time_s"], rows["value"].to_numpy(), "Choose one series with `where`.")
    return replace(signal, values=signal.values * source.scale)


def mover_files(path: Path) -> list[Path]:
    files = [path] if path.is_file() else sorted(filter(Path.is_file, path.glob("[!.]*")))
    files = [file for file in files if file == path or re.search(r"(?i)\.(csv|tsv|parquet)\b", file.name)]
    if not files:
        raise ContinuumError(f"{path} holds no CSV or Parquet file.")
    return files


def read_movers(source: MoverTable) -> list[dict[str, Signal]]:
    """For each file, the latitude and longitude of its movers by name."""
    files = mover_files(source.path)
    return [
        {
            "/".join(filter(None, [file.stem * (len(files) > 1 or not name), name])): track
            for name, track in _tracks(source.model_copy(update={"path": file})).items()
        }
        for file in files
    ]


def _tracks(source: MoverTable) -> dict[str, Signal]:
    source = _with_usual_names(source, MOVER_COLUMNS)
    rows = _on_earth(source.path, _rows(source, MOVER_COLUMNS, tuple(PLACE_COLUMNS)))
    if "mover" not in rows:  # without times, each row is somebody who stays
        rows["mover"] = "" if "time_s" in rows else np.arange(1, len(rows) + 1).astype(str)
    rows["time_s"] = rows.get("time_s", 0.0)
    advice = "Map the column that tells the movers apart to `mover`, and that of the time to `time_s`."
    return {
        str(name): _held(source, own["time_s"], own[list(PLACE_COLUMNS)].to_numpy(), advice)
        for name, own in rows.groupby("mover", sort=False)
    }


def read_places(path: Path) -> Floats:
    source = _with_usual_names(TableFile.model_construct(path=path), PLACE_COLUMNS)
    rows = read_columns(source, PLACE_COLUMNS, tuple(PLACE_COLUMNS), Ledger())
    return _on_earth(path, rows).to_numpy(float)


def _with_usual_names(source: Table, kinds: Mapping[str, str]) -> Table:
    def fitting(ours: str, header: list[str]) -> list[str]:
        usual = [name for name in header if re.fullmatch(USUAL_NAMES[ours], plain(name))]
        preferred = [name for name in usual if re.search(PREFERRED, plain(name))]
        return [name for name in header if plain(name) == plain(ours)] or preferred or usual

    header = header_of(source.path, lambda names: sum(bool(fitting(ours, names)) for ours in kinds))
    columns = dict(source.columns)
    for ours in kinds:
        if (given := columns.get(ours, Column())) and not given.name and (names := fitting(ours, header)):
            if ours == "value" and names[1:]:
                both = f"'{names[0]}' and '{names[1]}' could both be the signal"
                raise ContinuumError(f"{source.path}: {both}. Name one as `columns.value`.")
            columns[ours] = Column(name=names[0], unit=given.unit)
    return source.model_copy(update={"columns": columns})


def _rows(source: Timed, kinds: dict[str, str], needed: tuple[str, ...]) -> pd.DataFrame:
    """The rows that `where` chooses. One with an empty cell is left out, so the row before holds."""
    asked = {f"where {name}": name for name in source.where}
    columns = source.columns | {key: Column(name=name) for key, name in asked.items()}
    rows = read_columns(
        source.model_copy(update={"columns": columns}), kinds | dict.fromkeys(asked, "text"), needed, Ledger()
    )
    for key, name in asked.items():
        wanted, cells = source.where[name], rows.pop(key)
        if not (chosen := cells.str.casefold() == wanted.casefold()).any():
            raise ContinuumError(
                f"{source.path} has no row whose {name} is '{wanted}'. {suggest(wanted, cells.unique()[:50])}"
            )
        rows = rows[chosen]
    if (whole := rows.dropna()).empty:
        raise ContinuumError(f"{source.path} has no row without an empty cell.")
    # The table begins there.
    if "time_s" in rows and (first_s := rows["time_s"].min()) < whole["time_s"].min():
        return pd.concat([whole.nsmallest(1, "time_s").assign(time_s=first_s), whole])
    return whole


def _on_earth(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    for name, most in (("latitude", 90), ("longitude", 360)):
        if (wrong := ~(rows[name].abs() <= most)).any():
            raise ContinuumError(
                f"{path}, row {wrong.idxmax()}: the {name} is not a number of degrees within ±{most}."
            )
    return rows


def _held(source: Timed, times: pd.Series, values: Floats, advice: str) -> Signal:
    """Of several rows with one time, the last holds. If most times have several, the file mixes series."""
    distinct = pd.DataFrame(values).assign(time_s=times.to_numpy()).drop_duplicates()["time_s"]
    if (distinct.value_counts() > 1).mean() > 0.5:
        raise ContinuumError(f"{source.path} has several rows that differ for most of its times. {advice}")
    time_s, last = np.unique(times.to_numpy(float)[::-1], return_index=True)
    signal = Signal(time_s, values[::-1][last], HOUR)
    return replace(signal, period_s=float(np.ptp(signal.span_s)) * source.repeat)
