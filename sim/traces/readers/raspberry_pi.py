"""RUMP's Raspberry Pi recordings (Kain et al., doi:10.5683/SP3/GOZAJE)."""

import re
from fnmatch import fnmatch
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.arrays import Floats
from sim.model.recording import Recording
from sim.model.trace import Ledger, RecordingSet
from sim.scenario.table_file import plain
from sim.traces.tables.table_reader import TableReader
from sim.traces.unpacking import open_bytes

CORES = 4.0
FEATURES = ("cpu", "memory", "cpu_user", "cpu_system", "cpu_idle", "memory_percent")
_COUNTERS = ["cpu_user_time", "cpu_system_time", "cpu_idle_time"]
_NEEDED = ["time", *_COUNTERS, "memory"]
_ENDING = re.compile(r"\.(csv|tab|tsv)(\.gz)?$", re.IGNORECASE)
_KINDS = dict.fromkeys(_NEEDED, "number") | {"state": "text"}


def features(counted: Floats, memory_percent: Floats, memory_gb: float, step_s: float) -> Floats:
    """The `FEATURES`, from the cores that were in user, system and idle mode."""
    cpu = np.minimum(counted[:, 0] + counted[:, 1], CORES)
    return np.column_stack([cpu, memory_percent / 100 * memory_gb, counted * step_s, memory_percent])


def find_files(path: Path, match: str) -> list[Path]:
    if path.is_file():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if _ENDING.search(file.name) and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    if not (files := [file for file in files if fnmatch(file.name.lower(), match.lower())]):
        raise ContinuumError(f"{path} has no .csv or .tab file that matches '{match}'.")
    return files


def read_recordings(path: Path, match: str = "*", memory: float | None = None) -> RecordingSet:
    ledger, recordings = Ledger(), []
    seen: set[tuple[float, float]] = set()
    for file, rows in _tables(path, match, ledger):
        table = str(file.relative_to(path)) if path.is_dir() else file.name
        rows = ledger.drop(table, rows, rows[_NEEDED].isna().any(axis=1), "an empty cell")
        marks = list(zip(rows["time"].round(), rows["cpu_idle_time"].round(1), strict=True))
        repeated = np.array([mark in seen for mark in marks], bool)
        if repeated.any() and not _is_original(file):
            repeated[:] = True  # or its few other rows would pass for a recording
        rows = ledger.drop(table, rows, repeated, "repeats another file")
        seen.update(compress(marks, ~repeated))
        if recording := _recording(file, rows, memory, ledger, table):
            recordings.append(recording)
    if not recordings:
        raise ContinuumError(" ".join([f"{path} has no usable recording.", *ledger.notes]))
    if len({recording.name for recording in recordings}) < len(recordings):
        raise ContinuumError(f"{path} has different recordings under one name. Rename one, or set `match`.")
    return RecordingSet(tuple(sorted(recordings, key=lambda recording: recording.name)), ledger)


def _tables(path: Path, match: str, ledger: Ledger) -> list[tuple[Path, pd.DataFrame]]:
    """In the order in which files claim a row: originals before model output, and a whole before its parts."""
    tables = {}
    for file in find_files(path, match):
        try:
            tables[file] = TableReader(file, _KINDS, _NEEDED).read()
        except ContinuumError as error:
            if path.is_file() or _is_original(file):
                raise
            ledger.notes.append(f"A file is passed over: {error}")
    return sorted(tables.items(), key=lambda item: (not _is_original(item[0]), -len(item[1])))


def _is_original(file: Path) -> bool:
    """Whether its header has a CPU counter and no predictions. Its name does not tell."""
    with open_bytes(file) as stream:
        head = stream.read(2**14).decode("utf-8", "replace").replace("\0", "")  # UTF-16 is to be refused
    cells = {plain(cell) for cell in re.split(r'[,;\t|"\r\n]', head)}
    modelled = any(cell.startswith("predicted") for cell in cells)
    return not modelled and not cells.isdisjoint(map(plain, _COUNTERS))


def _recording(
    file: Path, rows: pd.DataFrame, memory: float | None, ledger: Ledger, table: str
) -> Recording | None:
    rows = ledger.drop(table, rows, rows["time"].duplicated(), "repeats a time").sort_values("time")
    # The counters are cumulative. The `cpu` column is only a one-second spot sample.
    rows = rows.assign(gap=rows["time"].diff(), **{name: rows[name].diff() for name in _COUNTERS})
    rows = ledger.drop(table, rows, rows["gap"].isna(), "the first row, with nothing to subtract")
    rows = ledger.drop(table, rows, (rows[_COUNTERS] < 0).any(axis=1), "a counter was reset")
    rows = ledger.drop(table, rows, rows["gap"] > 3 * rows["gap"].median(), "follows a gap")
    rows = ledger.drop(table, rows, ~rows["memory"].between(0, 100), "memory is not a percentage")
    if rows.empty:
        return None
    if memory is None:
        if not (size := re.search(r"(\d+)GB", f"{file.name} {file.parent.name}", re.IGNORECASE)):
            raise ContinuumError(
                f"{file}: its name does not give the device's memory, as in RPi4B8GB. Set `memory`."
            )
        memory = float(size[1])
    step = float(f"{rows['gap'].median():.2g}")
    values = features(
        rows[_COUNTERS].div(rows["gap"], axis=0).to_numpy(), rows["memory"].to_numpy(), memory, step
    )
    labelled = "state" in rows and (rows["state"] != "").any()
    labels = rows["state"].str.lower().to_numpy(str) if labelled else None
    return Recording(_ENDING.sub("", file.name), values, FEATURES, step, CORES, labels)
