"""Alibaba's GPU cluster trace of 2020 (Weng et al., NSDI 2022), from any of its tables that are there."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim import limits
from sim.model.arrays import Ints
from sim.model.columns import USES
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.readers.alibaba_2020_tables import (
    GROUPS,
    INSTANCES,
    JOBS,
    MACHINES,
    SENSORS,
    TASKS,
    find_tables,
    need,
    read,
)
from sim.traces.tables.delimited import has_columns
from sim.traces.tables.table_reader import check_usable
from sim.traces.unmeasured import fill_in, modelled_use

LARGEST_MEMORY, LARGEST_CARD = 512.0, 32.0
GONE = "its task is unknown or was dropped"


def read_trace(path: Path) -> Trace:
    files, ledger = find_tables(path), Ledger()
    need(files, TASKS, path)
    if absent := [table for table in (INSTANCES, SENSORS, JOBS, GROUPS) if table not in files]:
        ledger.notes.append(f"Tables not found: {', '.join(absent)}.")
    tasks = read(files, TASKS)
    work = tasks[["job_name", "plan_cpu", "plan_gpu"]].assign(seconds=_lasted(tasks) * tasks["inst_num"])
    tasks, runs = _with_runs(_usable_tasks(tasks, ledger), files, ledger)
    check_usable(files[TASKS], tasks, ledger, TASKS)
    kept = work.index[_positions(work["job_name"], tasks["job_name"]) >= 0]
    ledger.weigh(work["seconds"], work["plan_cpu"], work["plan_gpu"], kept)
    runs = _with_sensors(runs, tasks, files, ledger)
    tasks = _describe(tasks, runs, files, ledger)
    return in_order(Trace(tasks, _instances(tasks, runs, ledger), ledger))


def read_machines(path: Path) -> pd.DataFrame:
    files = find_tables(path)
    need(files, MACHINES, path)
    rows = read(files, MACHINES).rename(columns={"cap_cpu": "cores", "cap_mem": "memory", "cap_gpu": "gpus"})
    return rows.assign(gpu_type=rows["gpu_type"].replace("CPU", ""))[["gpu_type", "cores", "memory", "gpus"]]


def _positions(keys: pd.Series, among: pd.Series) -> Ints:
    """Where each key is in `among`, or -1."""
    found = pc.index_in(pa.array(keys, pa.large_string()), value_set=pa.array(among, pa.large_string()))
    return np.asarray(found.fill_null(-1), np.int64)


def _task_key(rows: pd.DataFrame) -> pd.Series:
    return rows["job_name"] + "/" + rows["task_name"]


def _lasted(rows: pd.DataFrame) -> pd.Series:
    """NaN where a time is empty or 0, which also means unknown."""
    return rows["end_time"].where(rows["end_time"] > 0) - rows["start_time"].where(rows["start_time"] > 0)


def _drop_jobs(tasks: pd.DataFrame, unusable: dict[str, pd.Series], ledger: Ledger) -> pd.DataFrame:
    """Drop the unusable tasks by reason, and then the rest of their jobs."""
    broken = tasks.loc[np.logical_or.reduce(list(unusable.values())), "job_name"]
    for reason, mask in unusable.items():
        tasks = ledger.drop(TASKS, tasks, mask[tasks.index], reason)
    return ledger.drop(
        TASKS, tasks, _positions(tasks["job_name"], broken) >= 0, "another task of its job is unusable"
    )


def _usable_tasks(tasks: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    tasks = ledger.drop(TASKS, tasks, tasks["job_name"] == "", "no job name")
    tasks = ledger.drop(TASKS, tasks, _task_key(tasks).duplicated(keep="last"), "repeats a task")
    status = tasks["status"].str.capitalize()
    # Only a task that succeeded shows its service time: a running one was cut off, even if it has an end.
    # That holds for `ps` too, which is Terminated once its workers succeed and left Running when they fail.
    unusable = {
        f"status {name or 'empty'}": status == name
        for name in sorted(status.unique())
        if name != "Terminated"
    }
    unusable["no start time"] = ~(tasks["start_time"] > 0)
    unusable["no request"] = ~((tasks["plan_cpu"] > 0) & (tasks["plan_mem"] > 0)) | (tasks["plan_gpu"] < 0)
    unusable["no instance count"] = ~tasks["inst_num"].between(1, limits.INSTANCES) | (
        tasks["inst_num"] % 1 != 0
    )
    return _drop_jobs(tasks, unusable, ledger)


def _with_runs(
    tasks: pd.DataFrame, files: dict[str, Path], ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tasks that have a service time, and their instances' final, successful runs."""
    tasks = tasks.reset_index(drop=True)
    runs = pd.DataFrame(
        {"task": np.empty(0, int), "worker_name": "", "inst_id": "", "duration_s": 0.0, "end_time": 0.0}
    )
    recorded = np.zeros(len(tasks), bool)
    if INSTANCES in files:
        rows = _instance_rows(files, tasks)
        rows = ledger.drop(INSTANCES, rows, rows["task"] < 0, GONE)
        recorded[rows["task"]] = True
        runs = _final_runs(rows, tasks["inst_num"].to_numpy(), ledger)
    ran = pd.Series(np.bincount(runs["task"], minlength=len(tasks)) > 0)
    unusable = {
        "none of its instances is usable": ~ran & recorded,
        "no run time": ~(_lasted(tasks) > 0) & ~recorded,
    }
    kept = _drop_jobs(tasks, unusable, ledger)
    runs = runs.assign(task=kept.index.get_indexer(pd.Index(runs["task"])))
    if INSTANCES in files:
        runs = ledger.drop(INSTANCES, runs, runs["task"] < 0, GONE)
    if unrecorded := int((~recorded[kept.index]).sum()):
        ledger.notes.append(
            f"{unrecorded:,} tasks have no instance rows. Their service time is the task's end minus "
            "its start, which includes its wait in the real queue."
        )
    return kept.reset_index(drop=True), runs.reset_index(drop=True)


def _instance_rows(files: dict[str, Path], tasks: pd.DataFrame) -> pd.DataFrame:
    """The instance table with numbers in place of most of its long names, which fill gigabytes."""
    rows = read(files, INSTANCES)
    return rows[["worker_name", "start_time", "end_time"]].assign(
        task=_positions(_task_key(rows), _task_key(tasks)),
        duration_s=_lasted(rows),
        succeeded=rows["status"].str.lower() == "terminated",
        inst_name=np.where(rows["inst_name"] == "", -1, _positions(rows["inst_name"], rows["inst_name"])),
        inst_id=rows["inst_id"].astype("category"),
    )


def _final_runs(rows: pd.DataFrame, declared: np.ndarray, ledger: Ledger) -> pd.DataFrame:
    # More rows than declared mean retries, even where some of those rows are unusable.
    retried = np.bincount(rows["task"], minlength=len(declared)) > declared
    rows = ledger.drop(INSTANCES, rows, ~rows["succeeded"], "did not succeed")
    rows = ledger.drop(INSTANCES, rows, rows["duration_s"].isna(), "no start or end time")
    rows = ledger.drop(INSTANCES, rows, rows["duration_s"] <= 0, "lasts 0 s or less")
    rows = rows.sort_values(["task", "start_time", "end_time"], kind="stable")
    repeated = rows["worker_name"].duplicated(keep="last") & (rows["worker_name"] != "")
    rows = ledger.drop(INSTANCES, rows, repeated, "repeats a worker name")
    # Earlier tries of one instance go first, and then the earliest rows.
    named = rows.loc[retried[rows["task"]] & (rows["inst_name"] >= 0), ["task", "inst_name"]]
    earlier = named.duplicated(keep="last").reindex(rows.index, fill_value=False)
    rows = ledger.drop(INSTANCES, rows, earlier, "was retried")
    from_last = rows.groupby("task").cumcount(ascending=False)
    rows = ledger.drop(INSTANCES, rows, from_last >= declared[rows["task"]], "was retried")
    return rows[["task", "worker_name", "inst_id", "duration_s", "end_time"]]


def _with_sensors(
    runs: pd.DataFrame, tasks: pd.DataFrame, files: dict[str, Path], ledger: Ledger
) -> pd.DataFrame:
    """Add each run's measured use. Without the instance table, a task's sensor rows stand for its runs."""
    if SENSORS not in files:
        return runs.assign(**dict.fromkeys(USES, np.nan))
    rows = read(files, SENSORS)
    rows = ledger.drop(SENSORS, rows, rows["worker_name"] == "", "no worker name")
    rows = ledger.drop(SENSORS, rows, rows["worker_name"].duplicated(keep="last"), "repeats a worker name")
    room = np.full(len(rows), LARGEST_MEMORY)
    if MACHINES in files:
        machines = read(files, MACHINES)
        room = np.append(machines["cap_mem"], LARGEST_MEMORY)[
            _positions(rows["machine"], machines["machine"])
        ]
    rows = ledger.drop(
        SENSORS, rows, np.fmax(rows["max_mem"], rows["avg_mem"]) > room, "more memory than its machine has"
    )
    if INSTANCES in files:
        rows = ledger.drop(
            SENSORS,
            rows,
            _positions(rows["worker_name"], runs["worker_name"]) < 0,
            "its instance is unknown or was dropped",
        )
    else:
        rows = rows.assign(task=_positions(_task_key(rows), _task_key(tasks)))
        rows = ledger.drop(SENSORS, rows, rows["task"] < 0, GONE)
        from_last = rows.groupby("task").cumcount(ascending=False)
        rows = ledger.drop(
            SENSORS, rows, from_last >= tasks["inst_num"].to_numpy()[rows["task"]], "was retried"
        )
        runs = (
            rows[["task", "worker_name", "inst_id"]]
            .assign(duration_s=np.nan, end_time=np.nan)
            .reset_index(drop=True)
        )
    measured = (
        rows["cpu_usage"] / 100,
        rows["avg_mem"],
        rows["max_mem"],
        rows["gpu_wrk_util"] / 100,
        rows["max_gpu_wrk_mem"],
    )
    sensor = _positions(runs["worker_name"], rows["worker_name"])
    return runs.assign(
        **{
            name: np.append(use.where(use >= 0), np.nan)[sensor]
            for name, use in zip(USES, measured, strict=True)
        }
    )


def _describe(
    tasks: pd.DataFrame, runs: pd.DataFrame, files: dict[str, Path], ledger: Ledger
) -> pd.DataFrame:
    """The task table in the simulator's terms. `gpu_type` is left out: it is where a task ended up."""
    how = {"cpu_use": "mean", "memory_use": "mean", "gpu_use": "mean", "end_time": "max", "duration_s": "max"}
    seen = (
        runs.groupby("task").agg(how | {"memory_peak": "max", "gpu_memory_peak": "max"}).reindex(tasks.index)
    )
    jobs = _join(files, JOBS, "job_name", tasks["job_name"], ledger) if JOBS in files else None
    described = seen.assign(
        job=tasks["job_name"],
        role=tasks["task_name"],
        submit_s=_submitted(tasks, jobs, ledger),
        ended_s=np.fmax(seen["end_time"], tasks["end_time"]),
        duration_s=seen["duration_s"].fillna(_lasted(tasks)),
        instances=tasks["inst_num"],
        cpu_request=tasks["plan_cpu"] / 100,
        memory_request=tasks["plan_mem"],
        gpu_request=tasks["plan_gpu"] / 100,
    )
    return with_defaults(described.assign(**_owners(tasks, runs, jobs, files, ledger)))


def _join(files: dict[str, Path], table: str, on: str, keys: pd.Series, ledger: Ledger) -> pd.DataFrame:
    """For each key, its row in a table of jobs, or an empty one."""
    rows = read(files, table)
    rows = ledger.drop(table, rows, rows[on].duplicated(keep="last"), "repeats a job")
    rows = ledger.drop(
        table, rows, (_positions(rows[on], keys) < 0) | (rows[on] == ""), "its job is unknown or was dropped"
    )
    return rows.reset_index(drop=True).reindex(_positions(keys, rows[on])).reset_index(drop=True)


def _submitted(tasks: pd.DataFrame, jobs: pd.DataFrame | None, ledger: Ledger) -> pd.Series:
    """A job's start is its submission. A task's start is its launch, which follows a wait."""
    launched = tasks["start_time"].groupby(pd.factorize(tasks["job_name"])[0]).transform("min")
    submitted = pd.Series(np.nan, tasks.index) if jobs is None else jobs["start_time"]
    sound = (submitted > 0) & (submitted <= launched)
    if unknown := tasks.loc[~sound, "job_name"].nunique():
        ledger.notes.append(
            f"{unknown:,} jobs have no usable submission time from {JOBS}. Their first task's launch "
            "stands in, which is later by their wait to be launched."
        )
    return submitted.where(sound, launched)


def _owners(
    tasks: pd.DataFrame, runs: pd.DataFrame, jobs: pd.DataFrame | None, files: dict[str, Path], ledger: Ledger
) -> dict[str, pd.Series]:
    """Users, groups and GPU constraints. They hang on `inst_id`, which despite its name identifies a job."""
    found: dict[str, pd.Series] = {}
    ids = runs.drop_duplicates("task").set_index("task")["inst_id"].reindex(tasks.index).astype("str")
    if jobs is not None:
        found["user"], ids = jobs["user"], jobs["inst_id"].fillna(ids)
    if GROUPS in files:
        groups = _join(files, GROUPS, "inst_id", _of_job(ids, tasks["job_name"]), ledger)
        found["user"] = found.get("user", groups["user"]).fillna(groups["user"])
        found |= {"group": groups["group"], "gpu_types": groups["gpu_type_spec"]}
    return found


def _of_job(ids: pd.Series, jobs: pd.Series) -> pd.Series:
    """For each task, the id that any task of its job has."""
    known = ids.fillna("") != ""
    return ids[known].reset_index(drop=True).reindex(_positions(jobs, jobs[known])).fillna("")


def _instances(tasks: pd.DataFrame, runs: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Every declared instance. What was not measured comes from its siblings, else from the model."""
    missing = tasks["instances"].to_numpy() - np.bincount(runs["task"], minlength=len(tasks))
    absent = pd.DataFrame({"task": tasks.index, "count": missing})[missing > 0]
    rows = pd.concat([runs[["task", "duration_s", *USES]].assign(count=1), absent], ignore_index=True)
    usual = runs.groupby("task")["duration_s"].median().reindex(tasks.index).fillna(tasks["duration_s"])
    rows["duration_s"] = rows["duration_s"].fillna(pd.Series(usual.to_numpy()[rows["task"]]))
    siblings = runs.groupby("task")[list(USES)].mean().reindex(tasks.index)
    siblings["memory_peak"] = np.fmax(siblings["memory_peak"], siblings["memory_use"])
    siblings["memory_use"] = siblings["memory_use"].fillna(siblings["memory_peak"])
    measured = rows[list(USES)].notna().any(axis=1).to_numpy()
    helped = ~measured & siblings.notna().any(axis=1).to_numpy()[rows["task"]]
    counts = [int(rows["count"][part].sum()) for part in (measured, helped, ~measured & ~helped)]
    ledger.notes.append(
        "Use is measured for {:,} instances, taken from siblings for {:,}, and drawn for {:,}.".format(
            *counts
        )
    )
    rows = fill_in(tasks, rows, siblings.fillna(modelled_use(tasks)))
    # The recorded duration was reached with this use, so more than its GPUs give would invent a slowdown.
    cards = np.ceil(tasks["gpu_request"].to_numpy())[rows["task"]]
    rows["gpu_use"] = np.minimum(rows["gpu_use"], cards)
    rows["gpu_memory_peak"] = np.minimum(rows["gpu_memory_peak"], cards * LARGEST_CARD)
    return rows


def recognises(path: Path) -> bool:
    file = find_tables(path)[TASKS]
    return TASKS in file.name.lower() or has_columns(file, "plan_cpu", "plan_mem", "inst_num")


READER = Reader(read_trace, lambda path: find_tables(path).values(), recognises)
