"""What was short while a job waited, worked out from the segments of all jobs."""

from collections import Counter
from typing import Any

import numpy as np

from sim.engine.history import WAITING
from sim.metrics.job_table import REQUESTS
from sim.metrics.measures import RESOURCES
from sim.model.arrays import Floats, Ints
from sim.report.page.stored_run import Columns, StoredRun, allocations
from sim.report.words import amount, clock, listed

Needs = list[tuple[Floats, int]]
"""Sizes, each with how many instances have it."""
SLACK = 1e-6
"""What rounding may have taken from a device's free capacity."""
GO_ON = ("next phase", "resized", "migrated", "tariff changed")
"""The endings of a segment after which its instances get another."""
SHORT_OF = {"cpu": "cores", "memory": "memory", "gpu": "GPUs"}
NOT_SHORT = (
    "its pools had free capacity for {size}, so something else held it: the policy, the type or the shares "
    "of the GPUs, or a device that was down"
)


def shortage(run: StoredRun, segments: Columns, job: dict[str, Any]) -> str:
    """A sentence on the middle of the longest wait of a job or a stage, or nothing if that cannot be known."""
    pools = run.record["configuration"]["workloads"][job["workload"]]["pools"]
    among = np.isin(run.devices.pool, pools or run.devices.pool)
    time_s, next_rows = _longest_wait(segments, job)
    if len(next_rows):
        needs = _needs(segments, next_rows, list(RESOURCES))
    else:  # the size that the policy wanted is not known
        tasks = run.unserved
        needs = _needs(tasks, np.flatnonzero(tasks["id"] == job["id"]), REQUESTS) if tasks else []
    if not needs or time_s < job["submit_s"] or not run.devices.known[among].all():
        return ""
    cause = _cause(_free(run, segments, time_s)[among], needs)
    whose = f"stage {job['stage']}'s" if job.get("stage") else "its"
    size = "the size that it then got" if len(next_rows) else "its request"
    return f"Halfway through {whose} longest wait, at {clock(time_s)}, {cause.format(size=size)}."


def _longest_wait(segments: Columns, job: dict[str, Any]) -> tuple[float, Ints]:
    """Its middle, and the segments with which the next attempt began."""
    rows = np.flatnonzero(segments["id"] == job["id"])
    attempts = [rows[segments["attempt"][rows] == each] for each in np.unique(segments["attempt"][rows])]
    untils = [*(segments["start_s"][own].min() for own in attempts), job["end_s"]]
    waits = [until - segments["end_s"][own].max() for own, until in zip(attempts, untils[1:], strict=True)]
    if attempts and not (job["reason"] == WAITING or job.get("service")):
        waits[-1] = 0.0  # its output was on its way, or it has ended
    # The first wait does not count from the arrival, since the job may have been held for other jobs.
    waits.insert(0, job["wait_s"] - sum(waits))
    longest = int(np.argmax(waits))
    following = [*attempts, rows[:0]][longest]
    return untils[longest] - waits[longest] / 2, first_holds(segments, following)


def first_holds(segments: Columns, rows: Ints) -> Ints:
    """Of an attempt's segments, those that it began with. One that was replaced at once would count twice."""
    starts = segments["start_s"][rows]
    first = rows[starts == starts.min(initial=np.inf)]
    replaced = (segments["end_s"][first] == starts.min(initial=np.inf)) & np.isin(
        segments["ended_by"][first], GO_ON
    )
    return np.asarray(first if replaced.all() else first[~replaced])


def _needs(table: Columns, rows: Ints, columns: list[str]) -> Needs:
    counts: Counter[tuple[float, ...]] = Counter()
    for row in rows:
        counts[tuple(table[name][row] for name in columns)] += table["instances"][row]
    return [(np.array(size), count) for size, count in counts.items()]


def _free(run: StoredRun, segments: Columns, time_s: float) -> Floats:
    """What each device had not allocated."""
    rows = (segments["start_s"] <= time_s) & (time_s < segments["end_s"])
    free = run.devices.capacity * run.devices.overcommit[:, None]
    np.subtract.at(free, segments["number"][rows], allocations(segments, rows))
    return np.asarray(free.round(6).clip(0))


def _cause(free: Floats, needs: Needs) -> str:
    """`{size}` stands for what the `needs` are."""
    slots = [np.where(size > 0, (free + SLACK) // size.clip(SLACK), np.inf) for size, _ in needs]
    short = free.sum(axis=0) + SLACK < sum(size * count for size, count in needs)
    for each, (_, count) in zip(slots, needs, strict=True):
        short |= each.sum(axis=0) < count
    if short.any():
        names = np.array(list(RESOURCES))[short]
        left = "; ".join(map(_left, names, free.T[short]))
        return f"its pools were short of {listed([SHORT_OF[name] for name in names])} for {{size}} ({left})"
    if any(each.min(axis=1).sum() < count for each, (_, count) in zip(slots, needs, strict=True)):
        return "its pools had enough of each resource free, but not on the same devices, for {size}"
    return NOT_SHORT


def _left(resource: str, free: Floats) -> str:
    most = f", and at most {amount(resource, free.max())} on one device" * bool(free.max() < free.sum())
    return f"{amount(resource, free.sum())} free{most}"
