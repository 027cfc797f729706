"""A gang's progress. It moves at the pace of its slowest instance: steadily, or along an owner's curve."""

import math

import numpy as np

from sim.engine.state import Run
from sim.model.arrays import Floats, kernel


def advance(run: Run, now: float, step_s: float) -> None:
    """Bring its progress up to `now`."""
    if run.curve is None:
        work = run.pace * (now - run.since_s)
    else:
        work = _work_between(run.curve, step_s, run.since_s - run.curve_from_s, now - run.curve_from_s)
    run.progress += work
    run.idle_s += work / run.idle_pace
    run.since_s = now


def take_slowest(run: Run) -> None:
    pace = idle_pace = math.inf
    curve, fastest = None, 0.0
    for slot in run.slots:
        if slot.rate < pace:
            pace = slot.rate
        if slot.speed < idle_pace:
            idle_pace = slot.speed
        if slot.speed > fastest:
            fastest = slot.speed
        if slot.curve is not None:
            curve = slot.curve if curve is None else np.minimum(curve, slot.curve)
    run.pace, run.idle_pace, run.curve = pace, idle_pace, None if curve is None else np.minimum(curve, pace)
    run.paced, run.even = True, pace == fastest and curve is None


def time_to(run: Run, progress: float, step_s: float) -> float:
    """How long from its last `advance` until it reaches `progress`. Infinite if not before its curve ends."""
    work = progress - run.progress
    if work <= 0:
        return 0.0
    if run.curve is None:
        return work / run.pace if run.pace else math.inf
    return _time_for(run.curve, step_s, run.since_s - run.curve_from_s, work)


@kernel
def _work_between(curve: Floats, step_s: float, start: float, end: float) -> float:
    work = 0.0
    for step in range(int(start / step_s), min(int(end / step_s) + 1, len(curve))):
        work += curve[step] * (min(end, (step + 1) * step_s) - max(start, step * step_s))
    return work


@kernel
def _time_for(curve: Floats, step_s: float, start: float, work: float) -> float:
    for step in range(int(start / step_s), len(curve)):
        begins = max(start, step * step_s)
        possible = curve[step] * ((step + 1) * step_s - begins)
        if curve[step] > 0 and possible + 1e-9 >= work:
            return float(max(begins + work / curve[step] - start, 0.0))
        work -= possible
    return math.inf
