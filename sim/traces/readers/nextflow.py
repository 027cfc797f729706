"""Nextflow's trace files, with raw numbers or with units. Each task is a job."""

from pathlib import Path

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.columns import FEATURE
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.scenario.table_file import plain
from sim.scenario.units import factor
from sim.traces.readers.table import note_features
from sim.traces.tables.delimited import has_columns, only_file
from sim.traces.tables.table_reader import TableReader, check_usable, quantities
from sim.traces.unmeasured import alike, requested_use

FIELDS = {
    **dict.fromkeys(("task_id", "hash", "process", "task", "name", "status", "exit"), "text"),
    **dict.fromkeys(("attempt", "cpus", "accelerator"), "number"),
    **dict.fromkeys(("submit", "complete"), "time"),
    **dict.fromkeys(("time", "duration", "realtime"), "duration"),
    **dict.fromkeys(("memory", "peak_rss"), "size"),
    "%cpu": "count",
}
DONE, NOT_DONE = ("COMPLETED", "CACHED"), ("FAILED", "ABORTED", "NEW", "SUBMITTED", "RUNNING")
TO_REPLAY = ("submit", "realtime", "cpus", "memory")
ENOUGH = "task_id,name,status,submit,duration,realtime,cpus,memory,time,%cpu,peak_rss"
"""Few enough fields that a terminal does not break the line."""
TURN_ON = f"In nextflow.config, set\n  trace.fields = '{ENOUGH}'\nand run the pipeline again."
AFTERWARDS = (
    *("vmem", "peak_vmem", "rchar", "wchar", "syscr", "syscw", "read_bytes", "write_bytes"),
    *("vol_ctxt", "inv_ctxt", "hostname", "cpu_model", "error_action"),
)
"""Fields that are no outcome of ours, but that nobody knows at submission."""

_RESAVED = r"(?:\d\d?[-/.]\d\d?[-/.]|\d[.,]\d{1,9}[eE]|4\d{4}[.,]\d*[1-9])"
"""Dates such as 01/02/2024, 1.7193E+12 and 45292.5."""
_AMOUNT = r"[0-9]+(?:\.[0-9]+|,[0-9]{1,2})?"  # older versions write the locale's decimal mark
_UNITS = {
    "size": ("B", rf"{_AMOUNT}\s*[KMGT]?B", "6.7 GB"),
    "duration": ("ms", rf"(?:{_AMOUNT}\s*(?:ms|[smhd]|(?:second|minute|hour|day)s?)\s*)+", "4h 41m 19s"),
    "count": ("%", rf"{_AMOUNT}\s*%", "98.6%"),
}
"""For each kind of quantity: the raw format's unit, and the default format's pattern with an example."""


def find_file(path: Path) -> Path:
    return only_file(path, "*[tT]race*", "trace")


def read_trace(path: Path, features: tuple[str, ...] = (), to_replay: bool = True) -> Trace:
    file, ledger = find_file(path), Ledger()
    rows = _read_fields(file, features)
    if rows.columns.intersection(["realtime", "%cpu", "peak_rss"]).empty:
        raise ContinuumError(f"{file} has none of Nextflow's fields realtime, %cpu and peak_rss. {TURN_ON}")
    every = _every_field(rows)
    rows = _completed(file, rows, ledger)
    rows = _with_times_and_requests(file, rows, ledger, to_replay)
    every = every[~_repeated(every)]
    ledger.weigh(every["realtime"], every["cpus"], every["accelerator"], rows.index)
    timed = "submit" in rows
    rows = _every_field(rows)
    tasks = with_defaults(_describe(rows if timed else rows.assign(submit=0.0)))
    _note_assumptions(rows, tasks, ledger)
    note_features(tasks, ledger)
    if late := [name for name in features if plain(name) in map(plain, AFTERWARDS)]:
        ledger.notes.append(f"Not known at submission, so they flatter a predictor: {', '.join(late)}.")
    return in_order(Trace(tasks, alike(tasks, requested_use(tasks)), ledger, timed=timed))


def _read_fields(file: Path, features: tuple[str, ...]) -> pd.DataFrame:
    """The `FIELDS` that the file has, and the features, in the raw format's units."""
    reader = TableReader(file, dict.fromkeys(features, "text") | FIELDS, features)
    rows = {name: _field(reader, name, kind) for name, kind in FIELDS.items() if name in reader.cells}
    return pd.DataFrame(rows | {FEATURE + name: _feature(reader, name) for name in features})


def _field(reader: TableReader, name: str, kind: str) -> pd.Series:
    cells = reader.labels(name)
    if name == "status":
        cells = cells.str.upper()
        reader.refuse(name, ~cells.isin(["", *DONE, *NOT_DONE]), "is not a status of Nextflow's.")
    if kind == "text":
        return cells
    if kind == "time":
        why = "looks like a spreadsheet's date, which may have lost digits. Use the file that Nextflow wrote."
        reader.refuse(name, cells.str.match(_RESAVED), why)
    if kind in _UNITS and _in_words(cells, kind):
        values = _from_words(reader, name, kind)
    else:
        values = reader.column(name, kind) * (1000 if name in reader.in_seconds else 1)
    if name != "duration":  # a difference of two machines' clocks
        reader.refuse(name, values < 0, "is negative.")
    if kind in ("time", "duration"):
        reader.refuse(name, values > limits.SECONDS * 1000, "is too large for milliseconds.")
    return values


def _feature(reader: TableReader, name: str) -> pd.Series:
    kind = next((kind for kind in _UNITS if _in_words(reader.labels(name), kind)), None)
    return _from_words(reader, name, kind) if kind else reader.feature(name)


def _in_words(cells: pd.Series, kind: str) -> bool:
    """Whether at least half of the cells have a unit of this kind."""
    filled = cells[~cells.isin(["", "0"])]
    return bool(filled.str.fullmatch(_UNITS[kind][1]).sum() * 2 >= len(filled) > 0)


def _from_words(reader: TableReader, name: str, kind: str) -> pd.Series:
    """`1m 30s` is 90,000, as in the raw format. Only zero comes without a unit."""
    raw, pattern, example = _UNITS[kind]
    cells = reader.labels(name)
    wrong = ~(cells.str.fullmatch(pattern) | cells.isin(["", "0"]))
    reader.refuse(name, wrong, f"is not written like {example}, as other rows are.")
    values = quantities(kind, cells.str.replace(",", ".")) / factor(kind, raw)
    return values.round(6).mask(cells == "0", 0.0)


def _completed(file: Path, rows: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A task that failed or was aborted shows neither how long its work takes nor how much it needs."""
    if "status" in rows:
        for status in (*NOT_DONE, ""):
            rows = ledger.drop(file.name, rows, rows["status"] == status, f"status {status or 'missing'}")
    elif "exit" in rows:
        rows = ledger.drop(
            file.name, rows, pd.to_numeric(rows["exit"], errors="coerce") != 0, "exit is not 0"
        )
    else:
        ledger.notes.append("It has no status or exit, so every task is taken to have completed.")
    return ledger.drop(file.name, rows, _repeated(_every_field(rows)), "repeats a task")


def _repeated(rows: pd.DataFrame) -> pd.Series:
    """Where the traces of a run and of its resumption are joined, a cached task is there twice."""
    return rows.duplicated(["hash", "name", "submit"]) & (rows["hash"] != "")


def _with_times_and_requests(file: Path, rows: pd.DataFrame, ledger: Ledger, to_replay: bool) -> pd.DataFrame:
    """A task without a request would pass for a free one. So it goes, or the field does if most lack it."""
    for name in rows.columns.intersection(["submit", "realtime"]):
        known = rows[name] > 0 if name == "realtime" else rows[name].notna()
        rows = ledger.drop(file.name, rows, ~known, f"no {name}" + ", or 0" * (name == "realtime"))
    check_usable(file, rows, ledger, file.name)
    absent = [name for name in TO_REPLAY if name not in rows]
    lacks = [f"It has no {', '.join(absent)}. {TURN_ON}"] if absent else []
    for name in rows.columns.intersection(["cpus", "memory"]):
        if (rows[name] > 0).mean() >= 0.5:
            rows = ledger.drop(file.name, rows, ~(rows[name] > 0), f"no {name}")
        else:
            rows = rows.drop(columns=name)
            lacks.append(f"Most tasks have no {name}: give their processes a `{name}` directive.")
    if lacks:
        why = f"can be inspected and scored, but not replayed. {' '.join(lacks)}"
        if to_replay:
            raise ContinuumError(f"{file} {why}")
        ledger.notes.append(f"This trace {why}")
    return rows


def _every_field(rows: pd.DataFrame) -> pd.DataFrame:
    empty = {name: "" if kind == "text" else np.nan for name, kind in FIELDS.items() if name not in rows}
    rows = rows.assign(**empty)
    # Tools that rewrite a trace call the process a task.
    return rows.assign(process=rows["process"].where(rows["process"] != "", rows["task"]))


def _describe(rows: pd.DataFrame) -> pd.DataFrame:
    ended = rows["complete"].fillna(rows["submit"] + rows["duration"])
    gb = factor("size", "B")
    # A task that ends before Nextflow's first sample shows zeros. Beside measured memory, 0% is real.
    sampled = rows["peak_rss"] > 0
    described = {
        "job": _names(rows),
        "group": rows["process"].where(
            rows["process"] != "", rows["name"].str.replace("[ \u00a0][(].*", "", regex=True)
        ),
        "submit_s": rows["submit"] / 1000,
        # Some executors give `complete` in whole seconds, or by another machine's clock.
        "ended_s": np.fmax(ended / 1000, rows["submit"] / 1000 + rows["realtime"] / 1000),
        "duration_s": rows["realtime"] / 1000,
        "duration_request": rows["time"].where(rows["time"] > 0) / 1000,
        "cpu_request": rows["cpus"],
        "memory_request": rows["memory"] * gb,
        "gpu_request": rows["accelerator"],
        "cpu_use": rows["%cpu"].where(sampled | (rows["%cpu"] > 0)) / 100,
        "memory_peak": rows["peak_rss"].where(sampled) * gb,
    }
    return pd.DataFrame(described).join(rows.filter(regex=f"^{FEATURE}"))


def _names(rows: pd.DataFrame) -> pd.Series:
    """Tasks of one name would form a gang, so they get their id, or failing that their row's number."""
    names = rows["name"].where(rows["name"] != "", rows["process"]).replace("", "task")
    ids = rows["task_id"]
    if not ids.is_unique or (ids == "").any():
        ids = rows.index.to_series().astype("str")
    while (repeated := names.duplicated(keep=False)).any():
        names = names.mask(repeated, names + " #" + ids)
    return names


def _note_assumptions(rows: pd.DataFrame, tasks: pd.DataFrame, ledger: Ledger) -> None:
    counted = {
        "are CACHED, and have the times and use of the earlier run.": rows["status"] == "CACHED",
        "are retries, whose requests may have been raised after a failure.": rows["attempt"] > 1,
        "have no process or name, and so no group by which to predict them.": tasks["group"] == "",
        "hold GPUs, which a replay keeps busy.": tasks["gpu_request"] > 0,
        "have no measured %cpu. A replay takes their request.": tasks["cpu_use"].isna(),
        "have no measured peak_rss. A replay takes their request.": tasks["memory_peak"].isna(),
    }
    ledger.notes += [f"{which.sum():,} tasks {note}" for note, which in counted.items() if which.any()]
    ledger.notes.append(
        "A trace has no dependencies and no mean memory. In a replay, each task arrives when it was "
        "submitted, and holds its peak throughout."
    )


def recognises(path: Path) -> bool:
    return any(has_columns(find_file(path), "realtime", field) for field in ("%cpu", "peak_rss", "hash"))


READER = Reader(read_trace, find_file, recognises)
