"""The jobs of a run that fared worst, each with what happened to it in a few sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.metrics.measures import RESOURCES
from sim.model.arrays import Ints
from sim.model.rounding import EPS
from sim.report.page.shortage import first_holds, shortage
from sim.report.page.stored_run import KILLS, Columns, StoredRun, allocations, row_of
from sim.report.words import amount, clock, lasting, listed, number, text, workload_name

MOST_ATTEMPTS = 5
SLOW = 0.95
"""A pace below this is worth a mention."""
_ENDINGS = {
    "killed": "was killed for memory",
    "evicted": "was evicted, as its device was short of memory",
    "interrupted": "lost its device",
    "time limit": "reached its time limit",
    "end of run": "was still there when the run ended",
    "completed": "completed",
}
_DEMANDS = dict(zip(RESOURCES, ("cpu_demand", "peak_memory", "gpu_demand"), strict=True))
Job = dict[str, Any]


def worst_jobs(run: StoredRun, most: int, in_full: bool) -> list[Job]:
    """Of each workload, the `most` that waited longest, that were killed most, and that were latest.

    Only a story `in_full` reads the run's segments.
    """
    jobs = run.jobs
    kills = np.sum([jobs[name] for name in KILLS if name in jobs], axis=0)
    late = np.where(jobs["missed_deadline"] == 1, np.fmax(jobs["end_s"] - jobs["deadline_s"], 1e-9), 0)
    harms = np.nan_to_num([jobs["wait_s"], kills + (jobs["state"] == "failed"), late])
    chosen: dict[int, None] = {}
    for workload in dict.fromkeys(jobs["workload"]):
        for harm in harms * (jobs["workload"] == workload):
            rows = np.flatnonzero(harm > 0)
            chosen |= dict.fromkeys(rows[np.argsort(-harm[rows], kind="stable")[:most]].tolist())
    found = []
    for row in chosen:
        job = row_of(jobs, row)
        times = {name: None if np.isnan(job[name]) else job[name] for name in ("start_s", "wait_s")}
        names = {"job": text(job["job"]), "workload": workload_name(job["workload"])}
        story = " ".join(filter(None, _story(run, job, run.segments if in_full else None)))
        found.append(names | times | {"id": int(job["id"]), "kills": int(kills[row]), "story": text(story)})
    return found


def _sizes(values: Any, instances: int) -> str:
    """GPUs are named only if there are any."""
    parts = [amount(name, it) for name, it in zip(RESOURCES, values, strict=True) if it or name != "gpu"]
    return listed(parts) + f" in all for {instances:,} instances" * bool(instances > 1)


def _story(run: StoredRun, job: Job, segments: Columns | None) -> Iterator[str]:
    yield _arrival(job)
    if job["wait_s"] > 0:
        yield f"It waited {lasting(job['wait_s'])} in all."
        yield shortage(run, segments, _longest_waiting(run, job)) if segments else ""
    if np.isnan(job["start_s"]):
        yield "It never started."
    elif segments is None:
        counts = [f"{name.replace('_', ' ')}: {job[name]}" for name in KILLS if job.get(name)]
        yield f"It first started at {clock(job['start_s'])}{f' ({listed(counts)})' * bool(counts)}."
    else:
        yield from _attempts(job, segments, run.window_s)
    if job["state"] != "completed":
        yield f"It counts as {job['state']}{job['reason'] and ': '}{job['reason']}."
        yield "It missed its deadline." * (job["missed_deadline"] == 1)
    elif job["missed_deadline"] == 1:
        yield f"It ended {lasting(job['end_s'] - job['deadline_s'])} after its deadline."


def _arrival(job: Job) -> str:
    """Earlier releases stored no requests."""
    arrived = f"It arrived at {clock(job['submit_s'])}"
    if "cpu_request" not in job:
        return arrived + f" with {job['instances']:,} instances" * bool(job["instances"] > 1) + "."
    return f"{arrived}, and asked for {_sizes([job[f'{name}_request'] for name in RESOURCES], job['instances'])}."


def _longest_waiting(run: StoredRun, job: Job) -> Job:
    """The job itself or, of a workflow, the stage that waited longest. Stages have ids of their own, but one name."""
    if run.record["configuration"]["workloads"][job["workload"]]["source"] != "workflows":
        return job
    rows = np.flatnonzero((run.stages["job"] == job["job"]) & (run.stages["workload"] == job["workload"]))
    return row_of(run.stages, rows[np.nanargmax(run.stages["wait_s"][rows])])


def _attempts(job: Job, segments: Columns, window_s: list[float]) -> Iterator[str]:
    rows = np.flatnonzero(segments["id"] == job["id"])
    if not len(rows) or segments["stage"][rows[0]]:
        rows = np.flatnonzero((segments["job"] == job["job"]) & (segments["workload"] == job["workload"]))
    attempts: dict[tuple[int, int], list[int]] = {}
    for row in rows[np.argsort(segments["start_s"][rows], kind="stable")]:
        attempts.setdefault((segments["id"][row], segments["attempt"][row]), []).append(row)
    told = list(attempts.values())
    for index, own in enumerate(told):
        if index < MOST_ATTEMPTS - 1 or own is told[-1]:
            yield _attempt(segments, np.array(own), job.get("service", False), window_s)
        elif index == MOST_ATTEMPTS - 1:
            yield f"[{len(told) - MOST_ATTEMPTS} more left out.]"


def _attempt(segments: Columns, rows: Ints, service: bool, window_s: list[float]) -> str:
    first, holds = row_of(segments, rows[0]), first_holds(segments, rows)
    others = len(set(segments["device"][rows])) - 1
    size = _sizes(allocations(segments, holds).sum(axis=0), segments["instances"][holds].sum())
    # A preempted job still saves its state, so its last segment ends as any phase does.
    last = max(
        reversed(rows), key=lambda row: (segments["ended_by"][row] != "next phase", segments["end_s"][row])
    )
    ending = segments["ended_by"][last]
    reasons = _memory(segments, rows) if ending == "killed" else []
    reasons += _delays(segments, rows) + ([] if service else _pace(segments, rows, window_s))
    return (
        f"At {clock(first['start_s'])} {'stage ' + first['stage'] if first['stage'] else 'it'} got {size} "
        f"on {first['device']}{f' and {others} more' * bool(others)}, and after "
        f"{lasting(segments['end_s'][last] - first['start_s'])} {_ENDINGS.get(ending, f'was {ending}')}"
        + f" ({'; '.join(reasons)})" * bool(reasons)
        + "."
    )


def _excess(segments: Columns, rows: Ints, resource: str) -> list[str]:
    """The most by which an instance's allocation fell short of its demand. A series has no one demand."""
    demand, given = segments[_DEMANDS[resource]][rows], segments[resource][rows]
    if (lack := np.nan_to_num(demand - given)).max() <= EPS:
        return []
    needed, had = (amount(resource, each[lack.argmax()]) for each in (demand, given))
    return [f"an instance with {had} needed {needed}"]


def _memory(segments: Columns, rows: Ints) -> list[str]:
    """Why a job was killed. The segments do not hold the use of a GPU's memory."""
    small = "its GPU's memory or " * bool(segments["gpu"][rows].any()) + "its device"
    known = bool(np.isfinite(segments["peak_memory"][rows]).all())
    return _excess(segments, rows, "memory") or [f"it kept within its GB, so {small} was too small"] * known


def _delays(segments: Columns, rows: Ints) -> list[str]:
    seconds = segments["end_s"][rows] - segments["start_s"][rows]
    phases = {"boot": "the boot", "setup": "its item", "transfer": "a transfer"}
    longest = {
        words: seconds[segments["phase"][rows] == phase].max(initial=0) for phase, words in phases.items()
    }
    return [f"{words} took {lasting(s)}" for words, s in longest.items() if s > (1 - SLOW) * seconds.max()]


def _pace(segments: Columns, rows: Ints, window_s: list[float]) -> list[str]:
    """Only for the measured window do the segments tell a crowded device from a slow one.

    A gang keeps the pace of its slowest device, so it was short of something only if it ran below every device's speed.
    """
    rows = rows[segments["phase"][rows] == "run"]
    ends = np.array([segments["start_s"][rows], segments["end_s"][rows]])
    measured_s, busy_s = (
        np.bincount(segments["number"][rows], seconds)
        for seconds in (np.diff(ends.clip(window_s[0], window_s[1]), axis=0)[0], segments["busy_s"][rows])
    )
    if measured_s.any() and (share := max(busy_s[measured_s > 0] / measured_s[measured_s > 0])) < SLOW:
        short = "cores" + " or GPU time" * bool(segments["gpu"][rows].any())
        slowed = f"it was short of {short}, and ran at {number(100 * share)}% of its device's speed"
        return [*_excess(segments, rows, "cpu"), *_excess(segments, rows, "gpu"), slowed]
    work_s, running_s = segments["work_s"][rows].sum(), np.diff(ends, axis=0).sum()
    return [f"it ran at {number(100 * work_s / running_s)}% of speed 1"] if work_s < SLOW * running_s else []
