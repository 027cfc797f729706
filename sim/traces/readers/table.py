"""The user's own table of tasks."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.columns import FEATURE, USES
from sim.model.devices import RESOURCES
from sim.model.reader import Reader, Tables
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.scenario.sources import TASK_COLUMNS
from sim.scenario.table_file import TableFile
from sim.traces.dependencies import with_dependencies
from sim.traces.readers.usage_table import add_usage
from sim.traces.tables.own_columns import InMemory, read_columns
from sim.traces.tables.synonyms import guessed
from sim.traces.tables.table_reader import EMPTY, check_usable
from sim.traces.unmeasured import alike, requested_use

NEEDED = ("submit_s", "duration_s", "cpu_request", "memory_request")
"""In every row of a table that has the column."""
USE_OF = {"cpu_request": "cpu_use", "memory_request": "memory_peak"}


def read_tasks(
    path: Path,
    usage: TableFile | None = None,
    features: tuple[str, ...] = (),
    to_replay: bool = True,
    **layout: Any,
) -> Trace:
    """`layout` has the other keys of a `TableFile`."""
    return _trace(TableFile.model_construct(path=path, **layout), usage, features, to_replay, Ledger())


def from_tables(tables: Tables, path: Path, features: tuple[str, ...], to_replay: bool) -> Trace:
    """The trace of the tables that a reader made from `path`. The tables are checked as a user's table is."""
    tasks = InMemory(path=path, frame=tables.tasks)
    usage = None if tables.usage is None else InMemory(path=path, frame=tables.usage)
    return _trace(tasks, usage, features, to_replay, tables.ledger or Ledger())


def _trace(
    source: TableFile, usage: TableFile | None, features: tuple[str, ...], to_replay: bool, ledger: Ledger
) -> Trace:
    """For scoring alone, a table may lack times or requests."""
    table, *others = list(ledger.read) or [source.path.name]
    rows = read_columns(source, TASK_COLUMNS, (), ledger, features)
    rows = _with_times(source.path, rows, ledger)
    rows = rows.drop(columns=[name for name in USE_OF if name in rows and rows[name].isna().all()])
    lacks = _lacks(rows, ledger.unused.get(source.path.name, []))
    if lacks and to_replay:
        raise ContinuumError(f"{source.path} has no {lacks}")
    timed = "submit_s" in rows
    needed = [name for name in NEEDED if name in rows and (to_replay or name != "duration_s")]
    if "job" in rows:
        _check_steps(source.path, rows["job"])
    else:
        rows["job"] = np.arange(1, len(rows) + 1).astype(str)
    for name in rows.columns.intersection(["user", "group", "gpu_types"]):
        rows[name] = rows[name].mask(rows[name].str.lower().isin(EMPTY), "")  # or all NAs would be one group
    rows = ledger.drop(table, rows, rows["job"] == "", "no job")
    listed = rows["job"]
    broken = rows.loc[rows[needed].isna().any(axis=1), "job"]
    for name in needed:
        rows = ledger.drop(table, rows, rows[name].isna(), f"no {name}")
    rows = ledger.drop(table, rows, rows["job"].isin(broken), "another task of its job is unusable")
    check_usable(source.path, rows, ledger, table)
    _check_memory(source.path, rows)
    tasks = with_defaults(rows.assign(submit_s=rows["submit_s"] if timed else 0.0))
    trace = Trace(tasks, alike(tasks, requested_use(tasks)), ledger, timed=timed)
    if usage:
        name = others[0] if others else "usage: " * (usage.path.name == source.path.name) + usage.path.name
        trace = add_usage(trace, usage, name, listed)
    if "after" in rows:
        trace = with_dependencies(trace, rows, listed, source.path)
    _note_assumptions(trace.tasks, ledger)
    note_features(tasks, ledger)
    if lacks:
        ledger.notes.append(f"It can be scored but not replayed, as it has no {lacks}")
    elif to_replay:
        for name in (name for name in USE_OF if name not in rows):
            trace = _without_request(trace, name, ledger.unused.get(source.path.name, []))
    return in_order(trace)


def _with_times(path: Path, rows: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """With the submit time and the duration worked out, where the table gives them in another way."""
    if "start_s" in rows and "end_s" in rows and "duration_s" not in rows:
        rows = rows.assign(duration_s=rows["end_s"] - rows["start_s"])
        if (wrong := rows["duration_s"] < 0).any():
            raise ContinuumError(f"{path}, row {wrong.idxmax()}: the job ends before it starts.")
    if "start_s" in rows and "submit_s" not in rows:
        rows = rows.assign(submit_s=rows["start_s"])
        ledger.notes.append(
            "It has no submit_s, so each job is submitted at its start_s, after its real wait."
        )
    if "end_s" in rows and "submit_s" in rows:
        rows = rows.assign(ended_s=rows["end_s"].where(rows["end_s"] >= rows["submit_s"]))
    if "after" in rows:  # a follower needs no time of its own
        submit_s = rows.get("submit_s", pd.Series(0.0, rows.index))
        follows = ~rows["after"].str.lower().isin(EMPTY)
        rows = rows.assign(submit_s=submit_s.mask(follows & submit_s.isna(), submit_s.min()))
    return rows


def _lacks(rows: pd.DataFrame, unused: list[str]) -> str:
    """The first thing that a replay needs and the table has not, with what to do about it."""
    others = {"submit_s": "'start_s' or 'after'", "duration_s": "both 'start_s' and 'end_s'"}
    if not any(f"{resource}_request" in rows for resource in RESOURCES):
        others["cpu_request"] = "'memory_request' or 'gpu_request'"
    for name in (name for name in NEEDED if name not in rows):
        if misspelt := get_close_matches(name, unused, 1, cutoff=0.85):
            return f"column '{name}'. Did you mean '{misspelt[0]}'?"
        if name in others:
            return f"column '{name}', nor {others[name]}. {_mapping_advice(name, unused) or _choice(name, unused)}"
    return ""


def _mapping_advice(name: str, unused: list[str]) -> str:
    if column := guessed(unused).get(name):
        return f"If '{column.name}' holds it, map it under `columns`, as `continuum init` would."
    return ""


def _choice(name: str, unused: list[str]) -> str:
    if not unused:
        return "`columns` maps other names onto ours."
    unit = "cores" if name == "cpu_request" else "s"
    return (
        f"If one of its other columns ({', '.join(unused):.300}) holds it, map that under `columns`, "
        f'or give `continuum init` --set "columns.{name}={{name: NAME, unit: {unit}}}".'
    )


def _without_request(trace: Trace, name: str, unused: list[str]) -> Trace:
    """A task that asked for less than it uses would be throttled or killed, so it asks for its use."""
    use = trace.tasks[USE_OF[name]]
    asks = f"its {USE_OF[name]}, which a predictor then sees" if use.notna().any() else "none"
    trace.ledger.notes.append(
        f"It has no {name}, so each task asks for {asks}. {_mapping_advice(name, unused)}".strip()
    )
    return replace(trace, tasks=trace.tasks.assign(**{name: use.fillna(0.0)}))


def _check_steps(path: Path, jobs: pd.Series) -> None:
    steps = jobs[jobs.str.endswith((".batch", ".extern"))]
    if len(steps) and (wrong := steps.str.replace(r"\.[a-z]+$", "", regex=True).isin(jobs)).any():
        raise ContinuumError(
            f"{path}, row {wrong.idxmax()}: '{steps[wrong].iloc[0]:.60}' is a step of a Slurm job, not a job. "
            "Read Slurm's own export with `source: sacct`, or delete the steps."
        )


def _check_memory(path: Path, rows: pd.DataFrame) -> None:
    if "memory_use" in rows and "memory_peak" in rows:
        wrong = rows["memory_use"] > rows["memory_peak"] * 1.001
        if wrong.any():
            raise ContinuumError(
                f"{path}, row {wrong.idxmax()}, column 'memory_peak': the peak is below the mean."
            )


def _note_assumptions(tasks: pd.DataFrame, ledger: Ledger) -> None:
    if count := (tasks.groupby("job")["submit_s"].nunique() > 1).sum():
        ledger.notes.append(
            f"{count:,} jobs have rows with different submit times. Each arrives whole, at the earliest."
        )
    unknown = tasks[list(USES)].isna()
    unknown["memory_use"] &= unknown["memory_peak"]
    for resource in ("cpu", "memory", "gpu"):
        if count := (unknown[f"{resource}_use"] & (tasks[f"{resource}_request"] > 0)).sum():
            ledger.notes.append(
                f"{count:,} tasks have no {resource}_use. A replay takes it to equal the request."
            )
    if count := ((tasks["gpu_use"] > 0) & (tasks["gpu_request"] == 0)).sum():
        ledger.notes.append(f"{count:,} tasks use a GPU without requesting one. A replay gives them none.")


def note_features(tasks: pd.DataFrame, ledger: Ledger) -> None:
    kinds = [
        f"{name.removeprefix(FEATURE)} ({'numbers' if tasks[name].dtype == float else 'text'})"
        for name in tasks.columns
        if name.startswith(FEATURE)
    ]
    if kinds:
        ledger.notes.append(f"Features, taken as known at submission: {', '.join(kinds)}.")


READER = Reader(read_tasks)
