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
from sim.scenario.sources import TASK_COLUMNS, ProfilesTable
from sim.scenario.table_file import TableFile
from sim.traces.dependencies import with_dependencies
from sim.traces.profiles import durations_of_work
from sim.traces.readers.usage_table import add_usage
from sim.traces.tables.delimited import MAP_THEM
from sim.traces.tables.own_columns import InMemory, read_columns
from sim.traces.tables.table_reader import NO_NAME, check_usable
from sim.traces.unmeasured import alike, requested_use

NEEDED = ("submit_s", "duration_s", "cpu_request", "memory_request")
"""In every row of a table that has the column."""
USE_OF = {"cpu_request": "cpu_use", "memory_request": "memory_peak"}


def read_tasks(
    path: Path,
    usage: TableFile | None = None,
    features: tuple[str, ...] = (),
    to_replay: bool = True,
    clip: bool = False,
    profiles: ProfilesTable | None = None,
    **layout: Any,
) -> Trace:
    """`layout` has the other keys of a `TableFile`."""
    return _trace(
        TableFile.model_construct(path=path, **layout), usage, features, to_replay, Ledger(), profiles, clip
    )


def from_tables(
    tables: Tables,
    path: Path,
    features: tuple[str, ...],
    to_replay: bool,
    profiles: ProfilesTable | None = None,
) -> Trace:
    """The trace of the tables that a reader made from `path`. The tables are checked as a user's table is."""
    tasks = InMemory(path=path, frame=tables.tasks)
    usage = None if tables.usage is None else InMemory(path=path, frame=tables.usage)
    return _trace(tasks, usage, features, to_replay, tables.ledger or Ledger(), profiles)


def _trace(
    source: TableFile,
    usage: TableFile | None,
    features: tuple[str, ...],
    to_replay: bool,
    ledger: Ledger,
    profiles: ProfilesTable | None,
    clip: bool = False,
) -> Trace:
    """For scoring alone, a table may lack times or requests."""
    table, *others = list(ledger.read) or [source.path.name]
    rows = read_columns(source, TASK_COLUMNS, (), ledger, features)
    rows = _with_times(source.path, _clipped(source.path, rows, ledger) if clip else rows, ledger)
    if "job" in rows:
        check_steps(source.path, rows["job"])
    else:
        rows["job"] = np.arange(1, len(rows) + 1).astype(str)
    if "work" in rows:
        rows["duration_s"] = durations_of_work(rows, profiles)
    rows = rows.drop(columns=[name for name in USE_OF if name in rows and rows[name].isna().all()])
    lacks = _lacks(rows, [] if source.columns else ledger.unused.get(source.path.name, []))
    if lacks and to_replay:
        raise ContinuumError(f"{source.path} has no {lacks}")
    timed = "submit_s" in rows
    needed = [name for name in NEEDED if name in rows and (to_replay or name != "duration_s")]
    for name in rows.columns.intersection(["user", "group", "gpu_types", "profile", "needs"]):
        # Otherwise all NAs would be one group.
        rows[name] = rows[name].mask(rows[name].str.lower().isin(NO_NAME), "")
    every = rows.reindex(columns=["duration_s", "instances", "cpu_request", "gpu_request"])
    rows = ledger.drop(table, rows, rows["job"] == "", "no job")
    listed = rows["job"]
    broken = rows.loc[rows[needed].isna().any(axis=1), "job"]
    for name in needed:
        rows = ledger.drop(table, rows, rows[name].isna(), f"no {name}")
    rows = ledger.drop(table, rows, rows["job"].isin(broken), "another task of its job is unusable")
    check_usable(source.path, rows, ledger, table)
    ledger.weigh(
        every["duration_s"] * every["instances"].fillna(1),
        every["cpu_request"],
        every["gpu_request"],
        rows.index,
    )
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
            trace = _without_request(trace, name)
    return in_order(trace)


def _clipped(path: Path, rows: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """With the open ends closed at the trace's own. A row that was submitted but has no start never ran."""
    if "start_s" not in rows or "end_s" not in rows:
        raise ContinuumError(
            f"{path}: `clip` needs the columns start_s and end_s. Name them under `columns`."
        )
    times = rows.filter(["submit_s", "start_s", "end_s"])
    first, last = times.min().min(), times.max().max()
    first = min(first, 0.0) if first < last - first else first  # times near 0 count from the trace's start
    early = times.iloc[:, 0].isna()
    start = rows["start_s"].mask(early & rows["start_s"].isna(), first)
    end = rows["end_s"].fillna(last)
    cut = start.notna() & times.isna().any(axis=1)
    ledger.notes.append(f"{cut.sum():,} rows began before the trace or outlast it, and are clipped to it.")
    recorded = rows.get("duration_s", pd.Series(np.nan, rows.index))
    duration = recorded.mask(early, np.fmin(recorded, end - start))
    return rows.assign(submit_s=times.iloc[:, 0].fillna(first), start_s=start, end_s=end, duration_s=duration)


def _with_times(path: Path, rows: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """With the submit time and the duration worked out, where the table gives them in another way."""
    if "start_s" in rows and "end_s" in rows:
        lasted = rows["end_s"] - rows["start_s"]
        duration = rows.get("duration_s", lasted).fillna(lasted)
        if (wrong := duration < 0).mean() > 0.1:  # a few come from a clock that was put back
            raise ContinuumError(f"{path}, row {wrong.idxmax()}: the job ends before it starts.")
        rows = rows.assign(duration_s=duration.mask(wrong))
    if "start_s" in rows and "submit_s" not in rows:
        rows = rows.assign(submit_s=rows["start_s"])
        ledger.notes.append(
            "It has no submit_s, so each job is submitted at its start_s, after its real wait."
        )
    if "end_s" in rows and "submit_s" in rows:
        rows = rows.assign(ended_s=rows["end_s"].where(rows["end_s"] >= rows["submit_s"]))
    if "after" in rows:  # a follower needs no time of its own
        submit_s = rows.get("submit_s", pd.Series(0.0, rows.index))
        follows = ~rows["after"].str.lower().isin(NO_NAME)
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
            return f"column '{name}', nor {others[name]}. {MAP_THEM}"
    return ""


def _without_request(trace: Trace, name: str) -> Trace:
    """A task that asked for less than it uses would be throttled or killed, so it asks for its use."""
    use = trace.tasks[USE_OF[name]]
    asks = f"its {USE_OF[name]}, which a predictor then sees" if use.notna().any() else "none"
    trace.ledger.notes.append(f"It has no {name}, so each task asks for {asks}.")
    return replace(trace, tasks=trace.tasks.assign(**{name: use.fillna(0.0)}))


def check_steps(path: Path, jobs: pd.Series) -> None:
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
