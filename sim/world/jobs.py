"""A workload's tables as plain arrays, from which the engine builds its jobs a batch at a time."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.arrays import Floats, Ints, Mask
from sim.model.columns import REQUESTS
from sim.world.workload import Workload

Objects = NDArray[np.object_]
_OPTIONAL = ["profile", "min_instances", "max_instances", "needs"]


class JobColumns(NamedTuple):
    """One row a job."""

    submit_s: Floats
    user: Objects
    group: Objects
    workflow: Objects
    deadline_s: Objects
    has_origin: Mask
    input_gb: Floats
    key: Ints
    priority: Objects
    done_s: Objects
    head_start_s: Objects
    earlier: Mask
    awaited: Mask
    sure_to_fit: Mask
    plain: Mask
    """Whether it is just its tasks: it has no origin, stages, head start or `optional_columns`."""


def job_columns(workload: Workload, first_tasks: Ints, earlier: Mask, awaited: Mask) -> JobColumns:
    """A job's input is its tasks' together, its deadline their earliest, and its priority their highest."""
    source, tasks = workload.source, workload.trace.tasks
    jobs = tasks.iloc[first_tasks]
    submit_s, arrived_s, done_s, head_start_s = (
        jobs[name].to_numpy() for name in ("submit_s", "arrived_s", "done_s", "head_start_s")
    )
    input_gb, allowed_s, priority = (jobs[name].to_numpy() for name in ("input_gb", "deadline_s", "priority"))
    if len(jobs) < len(tasks):
        by_job = tasks.groupby("number")
        input_gb = by_job["input_gb"].sum(min_count=1).to_numpy()
        allowed_s, priority = by_job["deadline_s"].min().to_numpy(), by_job["priority"].max().to_numpy()
    input_gb = np.where(np.isnan(input_gb), source.input or 0, input_gb)
    allowed_s = np.where(np.isnan(allowed_s), source.deadline or math.inf, allowed_s)
    has_origin = (jobs["origin"] != "").to_numpy(bool) | bool(source.origin)
    as_asked = (
        ~has_origin & (jobs["workflow"] == "").to_numpy(bool) & tasks.columns.intersection(_OPTIONAL).empty
    )
    return JobColumns(
        submit_s=submit_s,
        user=_shared(jobs["user"]),
        group=_shared(jobs["group"]),
        workflow=_shared(jobs["workflow"]),
        deadline_s=_shared(arrived_s + allowed_s),
        has_origin=has_origin,
        input_gb=input_gb * (head_start_s == 0),  # a job that is under way has its input
        key=jobs["key"].to_numpy(),
        priority=_shared(priority),
        done_s=_shared(done_s),
        head_start_s=_shared(head_start_s),
        earlier=earlier[first_tasks],
        awaited=awaited[first_tasks],
        sure_to_fit=as_asked & jobs["admitted"].to_numpy() & (np.diff(first_tasks, append=len(tasks)) == 1),
        plain=as_asked & (head_start_s == 0),
    )


def edges(jobs: pd.DataFrame) -> Iterable[tuple[int, int, float]]:
    """The first tasks of a job and of one that follows it, and the delay. `jobs` has each job's first task.

    A job that is not in this run, such as one of the training part, is not waited for.
    """
    if "after" not in jobs:
        return ()
    jobs = jobs[["job", "copy", "after", "delay_s"]].reset_index(names="row")
    followers = jobs.explode("after").dropna(subset="after").astype({"after": "str"})
    pairs = followers.merge(
        jobs, left_on=["after", "copy"], right_on=["job", "copy"], suffixes=("", "_before")
    )
    return pairs[["row_before", "row", "delay_s"]].itertuples(index=False, name=None)


def left_by_earlier(
    jobs: pd.DataFrame, followers: Collection[int]
) -> Iterable[tuple[int, float, str | None]]:
    """What jobs that ended before the run have left to their followers, of which it waits only for `followers`.

    Gives a job's first task, when its delay is over, and the state in which it ends if it can never run.
    """
    if "after" not in jobs:
        return ()
    delayed = (jobs["lag_s"] > 0) & ~jobs.index.isin(followers)
    jobs = jobs[delayed | jobs["lost_as"].notna()]
    states = [None if math.isnan(it) else "rejected" if it else "failed" for it in jobs["lost_as"]]
    return zip(jobs.index, jobs["submit_s"] + jobs["lag_s"], states, strict=True)


def task_columns(tasks: pd.DataFrame) -> tuple[Ints, list[NDArray[Any]]]:
    """Each task's kind and, by kind: role, GPU types, instances, the three requests and the duration requested."""
    asked = [tasks[name].array for name in ("role", "gpu_types", "instances", *REQUESTS.values())]
    kind = np.zeros(len(tasks), np.int64)
    for column in asked:
        codes, values = column.factorize()
        kind = np.asarray(pd.factorize(kind * (len(values) + 1) + codes + 1)[0], np.int64)  # NaN's code is -1
    first = np.unique(kind, return_index=True)[1]
    return kind, [
        *(_shared(each[first]) for each in asked[:2]),
        *(np.asarray(each[first]) for each in asked[2:]),
    ]


def optional_columns(tasks: pd.DataFrame) -> list[tuple[str, int, int, str]]:
    """For each task: its profile, its fewest and most instances, and its item. Empty if the trace has none."""
    if tasks.columns.intersection(_OPTIONAL).empty:
        return []
    counts = ["min_instances", "max_instances"]
    rows = tasks.reindex(columns=_OPTIONAL).astype({"profile": object, "needs": object})
    rows["needs"] = rows["needs"].mask(rows["needs"] == "").groupby(tasks["number"]).transform("first")
    rows = rows.fillna({"profile": "", "needs": ""} | dict.fromkeys(counts, tasks["instances"]))
    return list(rows.astype(dict.fromkeys(counts, int)).itertuples(index=False, name=None))


def _shared(column: Any) -> Objects:
    """As Python objects, one for each distinct value."""
    codes, values = pd.factorize(column)
    return np.asarray(np.asarray(values, object)[codes])
