"""What becomes of a trace's jobs if nothing queues. A run that starts within the trace takes over from there."""

import math
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints
from sim.model.rounding import SLIVER_S
from sim.model.trace import Trace
from sim.scenario.sources import AnyWorkload


class Unhindered(NamedTuple):
    """One row a job. Times count from its submission."""

    ready_s: Floats
    """When the jobs that it follows, and its delay, let it enter the queue."""
    running_s: Floats
    """When it begins its work."""
    end_s: Floats
    lost_s: Floats
    """When a job that it follows fails or is rejected, or infinity."""
    lost_as: Floats
    """1 if that job is rejected, and 0 if it fails."""
    speed: Floats


def unhindered(trace: Trace, source: AnyWorkload, speeds: Floats) -> Unhindered:
    """With these `speeds` of the tasks. A service follows the clock, whatever its speed and overheads."""
    first = trace.first_tasks()
    speed, start_s = (np.ones(len(first)), 0.0) if source.service else (speeds[first], source.overheads.start)
    work_s, limit_s = longest_s(trace, first) / speed, time_limits_s(trace, source)[first]
    admitted = trace.tasks["admitted"].to_numpy()[first]
    own_s = start_s + np.minimum(work_s, limit_s)
    ready_s, lost_s, lost_as = np.zeros(len(first)), np.full(len(first), math.inf), (~admitted).astype(float)
    if "after" in trace.tasks:
        jobs = trace.tasks.iloc[first]
        submit_s, delay_s = jobs["submit_s"].to_numpy(), jobs["delay_s"].to_numpy()
        follows, fails = _follows(jobs), ~admitted | (work_s > limit_s + SLIVER_S)
        for job in TopologicalSorter(follows).static_order():
            for before in follows[job]:
                end_s = ready_s[before] + own_s[before] * admitted[before]
                ahead_s = submit_s[before] - submit_s[job]
                ready_s[job] = max(ready_s[job], ahead_s + end_s + delay_s[job])
                if (at_s := ahead_s + min(lost_s[before], end_s if fails[before] else math.inf)) < lost_s[
                    job
                ]:
                    lost_s[job], lost_as[job] = at_s, lost_as[before]
    return Unhindered(ready_s, ready_s + start_s, np.minimum(ready_s + own_s, lost_s), lost_s, lost_as, speed)


def _follows(jobs: pd.DataFrame) -> dict[int, list[int]]:
    """By position, the jobs that each follows. One that is not in the trace, as in the training part, is left out."""
    number = {name: index for index, name in enumerate(jobs["job"])}
    return {index: [number[it] for it in names if it in number] for index, names in enumerate(jobs["after"])}


def longest_s(trace: Trace, first: Ints) -> Floats:
    """The longest duration in each job. `first` has each job's first task."""
    durations_s = trace.instances["duration_s"].to_numpy()
    return np.asarray(np.maximum.reduceat(durations_s, trace.first_instances()[first]))


def time_limits_s(trace: Trace, source: AnyWorkload) -> Floats:
    """For each task, how long its job may run. If any of its tasks requests no duration, that is for ever."""
    if not source.kill_at_limit or trace.tasks.empty:
        return np.full(len(trace.tasks), math.inf)
    first, asked_s = trace.first_tasks(), trace.tasks["duration_request"].fillna(math.inf).to_numpy()
    return np.repeat(np.maximum.reduceat(asked_s, first), np.diff(first, append=len(asked_s)))
