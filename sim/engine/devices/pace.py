"""An attempt's progress. It moves at the pace of its slowest instance: steadily, along an owner's curve,
or by a device's virtual clock."""

import math

import numpy as np

from sim.engine.state import Attempt
from sim.model.arrays import Floats, kernel
from sim.model.rounding import EPS


def advance(attempt: Attempt, now: float, step_s: float) -> None:
    """Bring the attempt's progress up to `now`."""
    # A virtual pace counts from its beginning, so that rounding is the same however often this is called.
    if virtual := attempt.virtual:
        attempt.progress, attempt.idle_s, work = virtual.progress, virtual.idle_s, virtual.work_by(now)
    elif attempt.curve is None:
        work = attempt.pace * (now - attempt.progress_at_s)
    else:
        work = _work_between(
            attempt.curve, step_s, attempt.progress_at_s - attempt.curve_from_s, now - attempt.curve_from_s
        )
    attempt.progress += work
    attempt.idle_s += work / attempt.idle_pace
    attempt.progress_at_s = now


def slowest(attempt: Attempt) -> tuple[float, Floats | None]:
    """The pace that the instances' rates allow, and the curve if an owner makes it vary."""
    first = attempt.instances[0]
    pace, idle_pace, fastest, curve = first.rate, first.speed, first.speed, first.curve
    for each in attempt.instances[1:]:
        if each.rate < pace:
            pace = each.rate
        if each.speed < idle_pace:
            idle_pace = each.speed
        if each.speed > fastest:
            fastest = each.speed
        if each.curve is not None:
            curve = each.curve if curve is None else np.minimum(curve, each.curve)
    attempt.idle_pace, attempt.paced, attempt.even = idle_pace, True, pace == fastest and curve is None
    return pace, None if curve is None else np.minimum(curve, pace)


def time_to(attempt: Attempt, progress: float, step_s: float) -> float:
    """How long from the last `advance` until the attempt reaches `progress`. Infinite if its curve ends first."""
    work = progress - attempt.progress
    if work <= 0:
        return 0.0
    if attempt.curve is None:
        return work / attempt.pace if attempt.pace else math.inf
    return _time_for(attempt.curve, step_s, attempt.progress_at_s - attempt.curve_from_s, work)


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
        if curve[step] > 0 and possible + EPS >= work:
            return float(max(begins + work / curve[step] - start, 0.0))
        work -= possible
    return math.inf
