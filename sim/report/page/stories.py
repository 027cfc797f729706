"""The jobs of a run that fared worst, each with what happened to it in a few sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.report.words import listed, number, text

Columns = dict[str, NDArray[Any]]
_KILLS = ("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions")
JOB_COLUMNS = (
    *("id", "workload", "job", "instances", "state", "reason", "submit_s", "start_s", "end_s"),
    *("deadline_s", "wait_s", "missed_deadline", *_KILLS),
)
MOST_ATTEMPTS = 5
_ENDINGS = {
    "killed": "was killed for memory",
    "interrupted": "lost its device",
    "time limit": "reached its time limit",
    "end of run": "was still there when the run ended",
    "completed": "completed",
}


def worst_jobs(jobs: Columns, segments: Columns | None, most: int) -> list[dict[str, Any]]:
    """Of each workload, the `most` that waited longest, that were killed most, and that were latest."""
    kills = np.sum([jobs[name] for name in _KILLS if name in jobs], axis=0)
    late = np.where(jobs["missed_deadline"] == 1, np.fmax(jobs["end_s"] - jobs["deadline_s"], 1e-9), 0)
    harms = np.nan_to_num([jobs["wait_s"], kills + (jobs["state"] == "failed"), late])
    chosen: dict[int, None] = {}
    for workload in dict.fromkeys(jobs["workload"]):
        for harm in harms * (jobs["workload"] == workload):
            rows = np.flatnonzero(harm > 0)
            chosen |= dict.fromkeys(rows[np.argsort(-harm[rows], kind="stable")[:most]].tolist())
    found = []
    for row in chosen:
        job = {name: values.item(row) for name, values in jobs.items()}
        times = {name: None if np.isnan(job[name]) else round(job[name], 2) for name in ("start_s", "wait_s")}
        names = {name: text(job[name]) for name in ("job", "workload")}
        story = " ".join(_story(job, segments))
        found.append(names | times | {"id": int(job["id"]), "kills": int(kills[row]), "story": text(story)})
    return found


def _lasting(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{number(round(seconds / size, 2))} {unit}"


def _clock(seconds: float) -> str:
    """As on the charts' axes."""
    return f"{seconds / 3600:,.3f} h"


def _story(job: dict[str, Any], segments: Columns | None) -> Iterator[str]:
    gang = f" with {job['instances']:,} instances" * bool(job["instances"] > 1)
    wait = f", and waited {_lasting(job['wait_s'])} in all" if job["wait_s"] > 0 else ""
    yield f"It arrived at {_clock(job['submit_s'])}{gang}{wait}."
    if np.isnan(job["start_s"]):
        yield "It never started."
    elif segments is None:
        counts = [f"{name.replace('_', ' ')}: {job[name]}" for name in _KILLS if job.get(name)]
        yield f"It first started at {_clock(job['start_s'])}{f' ({listed(counts)})' * bool(counts)}."
    else:
        yield from _attempts(job, segments)
    if job["state"] != "completed":
        yield (
            f"It counts as {job['state']}: {job['reason']}."
            if job["reason"]
            else f"It counts as {job['state']}."
        )
        if job["missed_deadline"] == 1:
            yield "It missed its deadline."
    elif job["missed_deadline"] == 1:
        yield f"It ended {_lasting(job['end_s'] - job['deadline_s'])} after its deadline."


def _attempts(job: dict[str, Any], segments: Columns) -> Iterator[str]:
    rows = np.flatnonzero(segments["id"] == job["id"])
    if not len(rows) or segments["stage"][rows[0]]:  # a workflow's stages have ids of their own, but one name
        rows = np.flatnonzero((segments["job"] == job["job"]) & (segments["workload"] == job["workload"]))
    attempts: dict[tuple[int, int], list[int]] = {}
    for row in rows[np.argsort(segments["start_s"][rows], kind="stable")]:
        attempts.setdefault((segments["id"][row], segments["attempt"][row]), []).append(row)
    told = list(attempts.values())
    for index, own in enumerate(told):
        if index < MOST_ATTEMPTS - 1 or own is told[-1]:
            yield _attempt(segments, own)
        elif index == MOST_ATTEMPTS - 1:
            yield f"[{len(told) - MOST_ATTEMPTS} more left out.]"


def _attempt(segments: Columns, rows: list[int]) -> str:
    first = {name: values[rows[0]] for name, values in segments.items()}
    last = max(reversed(rows), key=segments["end_s"].__getitem__)
    others = len(set(segments["device"][rows])) - 1
    size = f"{number(first['cpu'])} core{'s' * bool(first['cpu'] != 1)} and {number(first['memory'])} GB an instance"
    ending = segments["ended_by"][last]
    return (
        f"At {_clock(first['start_s'])} {'stage ' + first['stage'] if first['stage'] else 'it'} got {size} "
        f"on {first['device']}{f' and {others} more' * bool(others)}, and after "
        f"{_lasting(segments['end_s'][last] - first['start_s'])} {_ENDINGS.get(ending, f'was {ending}')}."
    )
