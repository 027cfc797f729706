"""The user's own table of each job's use over time."""

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.devices import RESOURCES
from sim.model.trace import Ledger, Trace
from sim.model.usage import PEAKS, USED
from sim.scenario.sources import USAGE_COLUMNS
from sim.scenario.table_file import TableFile
from sim.traces.measured_series import usual_step, with_usage
from sim.traces.tables.own_columns import read_columns
from sim.traces.tables.table_reader import EMPTY, check_usable

ROUNDING = 0.01
"""How far below 0 a monitor's rate may come out, in the file's own unit. A -1 for "unknown" is further."""
SUSPECT = 20
"""Use of this many times the request, in most tasks, suggests a wrong unit."""


def add_usage(trace: Trace, source: TableFile, table: str, listed: pd.Series) -> Trace:
    """`table` is the file's name in the ledger, and `listed` the jobs of the task table, dropped ones too."""
    ledger = trace.ledger
    rows, resources = _read(source, table, ledger)
    rows = _of_known_jobs(rows, source, table, trace, listed)
    rows, tasks = _by_series(rows, table, trace)
    check_usable(source.path, rows, ledger, table)
    rows = _one_a_time(rows[["series", "time_s", *resources]], table, ledger)
    rows = _while_running(rows, source, table, tasks, ledger)
    check_usable(source.path, rows, ledger, table)
    if rows["series"].map(tasks["series"].value_counts()).sum() > max(limits.SAMPLES, len(rows)):
        raise ContinuumError(f"{source.path} gives its tasks over the limit of {limits.SAMPLES:,} samples.")
    moving = with_usage(trace, tasks[["row", "series"]].merge(rows, on="series"))
    _note_changes(trace, moving, resources)
    return moving


def _read(source: TableFile, table: str, ledger: Ledger) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have a job, a time and some use, and the resources that the file has."""
    own = Ledger()
    rows = read_columns(source, USAGE_COLUMNS, ("job", "time_s"), own, rounding=ROUNDING)
    if unused := own.unused.get(source.path.name):
        ledger.unused[table] = unused
    resources = [name for name in USED if name in rows]
    if not resources:
        advice = f" `columns` can map one of these onto ours: {', '.join(unused)}." if unused else ""
        raise ContinuumError(f"{source.path} has no column 'cpu', 'memory', 'gpu' or 'gpu_memory'.{advice}")
    if count := (rows[resources] < 0).sum().sum():
        ledger.notes.append(f"{count:,} values of use lie just below 0, as from rounding, and count as 0.")
        rows[resources] = rows[resources].clip(lower=0)
    rows = ledger.drop(table, rows, rows["job"] == "", "no job")
    rows = ledger.drop(table, rows, rows["time_s"].isna(), "no time_s")
    rows = ledger.drop(table, rows, rows[resources].isna().all(axis=1), "no use")
    check_usable(source.path, rows, ledger, table)
    return rows, resources


def _whole(ids: pd.Index) -> pd.Index:
    """7.0 and 007 are 7, as a program that took them for numbers would write them."""
    return ids.str.replace(r"^0*([0-9]+?)(?:[.,]0*)?$", r"\1", regex=True)


def _of_known_jobs(
    rows: pd.DataFrame, source: TableFile, table: str, trace: Trace, listed: pd.Series
) -> pd.DataFrame:
    """The rows of the trace's jobs, with each job written as it is there."""
    ledger, ours = trace.ledger, pd.Index(listed.unique())
    which, theirs = pd.factorize(rows["job"])
    by_number = pd.Series(ours, _whole(ours))
    by_number = by_number[~by_number.index.duplicated(keep=False)]
    exact = theirs.isin(ours)
    names = theirs.where(exact, by_number.reindex(_whole(theirs)).to_numpy())
    if names.isna().all():
        raise ContinuumError(
            f"{source.path} names no job of the task table. It has '{theirs[0]:.60}', "
            f"and the task table has jobs such as '{ours[0]:.60}'."
        )
    if (renamed := ~exact & names.notna()).any():
        example = f"'{theirs[renamed][0]}' is taken for '{names[renamed][0]}'"
        ledger.notes.append(f"{renamed.sum():,} jobs are written in another way in {table}: {example}.")
    if len(unknown := theirs[names.isna()]):
        ledger.notes.append(
            f"{len(unknown):,} jobs of {table} are not in the task table, such as '{unknown[0]}'."
        )
    rows = rows.assign(job=names.take(which).array)
    rows = ledger.drop(table, rows, rows["job"].isna(), "its job is not in the task table")
    return ledger.drop(table, rows, ~rows["job"].isin(trace.tasks["job"]), "its job was dropped")


def _by_series(rows: pd.DataFrame, table: str, trace: Trace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows and the tasks, each with its `series`. A task takes that of its role, else that of its job."""

    def named(frame: pd.DataFrame) -> pd.DataFrame:
        which, roles = pd.factorize(frame.get("role", pd.Series("", frame.index)))
        roles = roles.str.normalize("NFKC").str.lower()
        return frame.assign(role=roles.where(~roles.isin(EMPTY), "").take(which).array)

    rows, tasks = named(rows), named(trace.tasks)
    groups = rows.groupby(["job", "role"])
    rows["series"], names = groups.ngroup(), groups.size().index
    own, shared = (
        names.get_indexer(pd.MultiIndex.from_frame(each[["job", "role"]]))
        for each in (tasks, tasks.assign(role=""))
    )
    tasks = tasks.assign(row=np.arange(len(tasks)), series=np.where(own >= 0, own, shared))
    if (unused := ~rows["series"].isin(tasks["series"])).any():
        job, role = names[rows["series"][unused].iloc[0]]
        trace.ledger.notes.append(f"Some series fit no task, such as that of job '{job}' and role '{role}'.")
    return trace.ledger.drop(table, rows, unused, "its role fits no task of its job"), tasks


def _one_a_time(rows: pd.DataFrame, table: str, ledger: Ledger) -> pd.DataFrame:
    """In order. Rows of one time become one, whatever their order in the file."""
    rows = rows.sort_values(["series", "time_s"])
    rows = ledger.drop(table, rows, rows.duplicated(), "repeats another row")
    if not (again := rows.duplicated(["series", "time_s"])).any():
        return rows
    groups = rows.groupby(["series", "time_s"])
    joined = {name: groups[name].transform("max" if name in PEAKS else "mean") for name in rows.columns[2:]}
    ledger.notes.append(
        f"{again.sum():,} rows of use have the job and time of another row, but other values. "
        "They are joined: the mean for cpu and gpu, and the highest for memory."
    )
    return ledger.drop(table, rows.assign(**joined), again, "joined with another row of its time")


def _while_running(
    rows: pd.DataFrame, source: TableFile, table: str, tasks: pd.DataFrame, ledger: Ledger
) -> pd.DataFrame:
    """The rows that hold at some time between their job's start and its end."""
    step_s = usual_step(rows["series"].to_numpy(), rows["time_s"].to_numpy()) or 0.0
    lives = tasks.groupby("series").agg({"job": "first", "submit_s": "min", "duration_s": "max"})
    lives = lives.join(rows.groupby("series")["time_s"].agg(["first", "last"]), how="inner")
    _check_clock(lives, step_s, source)
    if count := (lives["first"] > 5 * step_s).sum():
        ledger.notes.append(
            f"{count:,} series begin well after time 0. The first value holds from the start."
        )
    # A job that is shorter than the monitor's step may have its only sample just after its end.
    end_s = lives["duration_s"].mask(lives["first"] >= lives["duration_s"], lives["duration_s"] + step_s)
    late = (rows["time_s"] >= rows["series"].map(end_s)) & (rows["time_s"] > 0)
    if count := (lives["last"] > 1.1 * lives["duration_s"] + 2 * step_s).sum():
        ledger.notes.append(f"{count:,} series go on well after their job's end. Check the unit of time_s.")
    _note_lost_peaks(rows, late, ledger)
    rows = ledger.drop(table, rows, late, "after its job's end")
    if count := rows.isna().sum().sum():
        ledger.notes.append(
            f"{count:,} cells of use are empty. The value before holds, if the series has one."
        )
        rows = rows.fillna(rows.groupby("series").ffill())
    replaced = rows.groupby("series")["time_s"].shift(-1) <= 0
    return ledger.drop(table, rows, replaced, "before its job's start")


def _note_lost_peaks(rows: pd.DataFrame, late: pd.Series, ledger: Ledger) -> None:
    if "memory" in rows:
        whole, kept = (
            each.groupby(rows["series"]).max() for each in (rows["memory"], rows["memory"].mask(late))
        )
        if count := (whole > kept).sum():
            ledger.notes.append(
                f"{count:,} series have their peak memory at or after their job's end, so it is lost."
            )


def _check_clock(lives: pd.DataFrame, step_s: float, source: TableFile) -> None:
    """Refuse times on the trace's clock. The task table does not say when a job started, so they cannot be mended."""
    # A first sample may come up to a step late, so an early job tells nothing, unless all times match exactly.
    exact = (lives["first"] == lives["submit_s"]).all()
    later = lives[lives["submit_s"] > (0 if exact else step_s)]
    at_submission = later["first"] >= (later["submit_s"] - step_s).clip(lower=later["submit_s"] / 2)
    after_end = lives["first"] > lives["duration_s"] + step_s
    for wrong in (at_submission, after_end):
        if wrong.mean() > 0.5:
            job = lives.loc[wrong.index[wrong]].iloc[0]
            raise ContinuumError(
                f"{source.path}: time_s must count from each job's own start, but the series of "
                f"'{job['job']:.60}' begins at {job['first']:,.10g} s. The job is submitted at "
                f"{job['submit_s']:,.10g} s and runs for {job['duration_s']:,.10g} s. "
                "Subtract each job's start from its times, or set the column's `unit`."
            )


def _note_changes(before: Trace, after: Trace, resources: list[str]) -> None:
    notes, tasks, moves = after.ledger.notes, after.tasks, after.instances["series"] >= 0
    if not moves.all():
        notes.append(f"{(~moves).sum():,} tasks have no series, so their use does not move.")
    for name in ("cpu_use", "memory_use", "memory_peak", "gpu_use", "gpu_memory_peak"):
        if count := (abs(tasks[name] - before.tasks[name]) > before.tasks[name] / 100).sum():
            notes.append(f"{count:,} tasks have a {name} that differs from their series. The series counts.")
    for name in (name for name in RESOURCES if name in resources):
        asked = tasks[moves & (tasks[f"{name}_request"] > 0)]
        if (asked[f"{name}_use"] > SUSPECT * asked[f"{name}_request"]).mean() > 0.5:
            notes.append(
                f"Most series use over {SUSPECT} times the {name} requested. Check the column's unit."
            )
