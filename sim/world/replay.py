"""Which jobs a run meets: a trace is split first, and only then windowed or overlaid to a load."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints, part_of, ranges
from sim.model.draws import keys, stream, uniform
from sim.model.job import Resources
from sim.model.rounding import step_at
from sim.model.trace import Trace
from sim.scenario.schema import Time
from sim.scheduling.rules import show
from sim.world.load import Capacity, requests
from sim.world.unhindered import Unhindered, longest_s

DAY = 86_400.0
JITTER_S = 900.0
"""Once every day has been used, further copies move by up to this much, so that they do not arrive as one."""


def split(
    trace: Trace, time: Time, service: bool = False, start_s: float | None = None
) -> tuple[Ints, Ints, float]:
    """The tasks to train on, the tasks to replay, and the trace's time when the run's clock shows 0.

    That is `start_s`, where another trace decides it. A service that lives through the cut is in both parts.
    """
    submit, first = trace.tasks["submit_s"].to_numpy(), trace.first_tasks()
    if service and time.train:
        return _split_by_time(trace, time, start_s)
    start = 0.0 if 0 <= submit[0] < DAY else float(submit[0])  # times typed by hand stay as they are
    if isinstance(time.train, float):
        cut = int(first[part_of(len(first), time.train)])
        start = float(submit[cut]) if cut else start
    else:
        start = float(submit[0]) + time.train_s if time.train_s else start
        cut = int(np.searchsorted(submit, start))
    if start_s is not None and start_s != start:
        start, cut = start_s, int(np.searchsorted(submit, start_s))
    if cut == len(submit):
        raise ContinuumError(f"time.train ({time.train}) takes the whole trace, and leaves no job to replay.")
    return np.arange(cut), np.arange(cut, len(submit)), start


def _split_by_time(trace: Trace, time: Time, start_s: float | None) -> tuple[Ints, Ints, float]:
    submit = trace.tasks["submit_s"].to_numpy()
    ends = submit + job_durations(trace, trace.first_tasks())
    train_s = time.train * (ends.max() - submit[0]) if isinstance(time.train, float) else time.train_s or 0.0
    if isinstance(time.train, float) and trace.usage and (step_s := trace.usage.step_s):
        train_s = step_at(train_s, step_s) * step_s  # so that samples and monitoring keep in step
    if (start := float(submit[0] + train_s) if start_s is None else start_s) >= ends.max():
        raise ContinuumError(f"time.train ({time.train}) takes the whole trace, and leaves no job to replay.")
    return np.flatnonzero(submit < start), np.flatnonzero((ends > start) | (submit >= start)), start


def job_durations(trace: Trace, first: Ints) -> Floats:
    """For each task, the longest duration in its job. `first` has each job's first task."""
    return np.repeat(longest_s(trace, first), np.diff(first, append=len(trace.tasks)))


def _leaders(trace: Trace, first: Ints) -> Ints:
    """For each job, the first of those that `after` connects it with. They are moved and thinned as one."""
    own = pd.Series(np.arange(len(first)))
    if "component" in trace.tasks:
        own = own.groupby(trace.tasks["component"].to_numpy()[first]).transform("min").fillna(own)
    return own.to_numpy(np.int64)


def as_recorded(trace: Trace, alone: Unhindered, start: float, end: float) -> Trace:
    """The jobs from the trace's time `start` on, and those that would still be under way then."""
    times = trace.tasks["submit_s"].to_numpy()[trace.first_tasks()] - start
    jobs = np.flatnonzero((times < end) & ((times >= 0) | (times + alone.end_s > 0)))
    return _copies(trace, alone, jobs, times[jobs], np.zeros(len(jobs), np.int64))


def ended_by(services: Trace, end_s: float) -> Trace:
    """The services with their lives cut off at `end_s`."""
    tasks, rows = services.tasks, services.instances
    left_s = end_s - (tasks["submit_s"] - tasks.get("done_s", 0.0)).to_numpy()[rows["task"]]
    return replace(services, instances=rows.assign(duration_s=np.minimum(rows["duration_s"], left_s)))


def overlaid(
    trace: Trace,
    alone: Unhindered,
    start: float,
    offset: float,
    end: float,
    load: float,
    capacity: Capacity,
    seed: int,
) -> Trace:
    """Layers of the trace, each looped and begun on a seeded day, until its requests average `load`."""
    first = trace.first_tasks()
    times, leader = trace.tasks["submit_s"].to_numpy()[first] - start, _leaders(trace, first)
    span = float(times[-1] - times[0])
    # Hours beyond the last whole day fold onto the first. A shorter trace has no daily rhythm, and loops as a whole.
    days = round(span / DAY) * (span >= 0.75 * DAY)
    period = days * DAY or span * len(times) / max(len(times) - 1, 1)
    busy = capacity.busy_s(trace)
    if not period:
        raise ContinuumError("a `load` needs jobs that arrive at different times.")
    if not busy:
        typical, largest = (
            show(Resources(*size))
            for size in (
                np.median(requests(trace.tasks), axis=0),
                capacity.devices.capacity[capacity.fitting].max(axis=0),
            )
        )
        raise ContinuumError(
            f"a `load` needs jobs that fit and take time. The median request is ({typical}), "
            f"and devices have at most ({largest}). Check the columns' units."
        )
    layers, end = load * period / busy, period - offset % period if math.isinf(end) else end
    longest = alone.end_s.clip(0)
    if (
        max(math.ceil(layers) * len(times), layers * (end * len(times) + longest.sum()) / period)
        > limits.JOBS
    ):
        raise ContinuumError(f"this `load` takes more than the limit of {limits.JOBS:,} jobs.")
    shifts = _shifts(math.ceil(layers), days, period, seed) + offset
    layer, job = (
        part.ravel() for part in np.meshgrid(np.arange(len(shifts)), np.arange(len(first)), indexing="ij")
    )
    once = (times[leader[job]] - shifts[layer]) % period + (times - times[leader])[job]
    # Loops before 0 give the jobs that are already running.
    earliest = np.minimum(np.floor((-longest[job] - once) / period) + 1, 0).astype(np.int64)
    counts = np.maximum(np.ceil((end - once) / period).astype(np.int64) - earliest, 0)
    loop, layer, job = ranges(earliest, counts), layer.repeat(counts), job.repeat(counts)
    arrival = once.repeat(counts) + loop * period
    copy = keys(seed, "copy", layer, loop)
    # The last layer is a partial one.
    kept = np.flatnonzero(uniform(seed, "thin", leader[job], copy) < layers - layer)
    kept = kept[np.argsort(arrival[kept], kind="stable")]
    return _copies(trace, alone, job[kept], arrival[kept], copy[kept])


def _shifts(layers: int, days: int, period: float, seed: int) -> Floats:
    rng = stream(seed, "days")
    if not days:
        return rng.uniform(0, period, layers)
    jitter = rng.uniform(-JITTER_S, JITTER_S, layers) * (np.arange(layers) >= days)
    return np.asarray(np.resize(rng.permutation(days), layers) * DAY + jitter)


def _copies(trace: Trace, alone: Unhindered, jobs: Ints, times: Floats, copy: Ints) -> Trace:
    """The given jobs at the given times. One from before 0 is submitted at 0, as far along as if it had run `alone`."""
    first = trace.first_tasks()
    # Those come largest first, or the room that they would have had is cut up by the others.
    cpu, memory, gpu = np.maximum.reduceat(requests(trace.tasks), first)[jobs].T * (times < 0)
    order = np.lexsort((-memory, -cpu, -gpu, times >= 0))
    jobs, times, copy = jobs[order], times[order], copy[order]
    lengths = np.diff(first, append=len(trace.tasks))[jobs]
    copies = trace.take(ranges(first[jobs], lengths))
    ready_s = times + alone.ready_s[jobs]
    columns = {
        "number": np.arange(len(jobs)),
        "source": jobs,
        "copy": copy,
        "arrived_s": times,
        "submit_s": np.maximum(times, 0),
        "head_start_s": np.maximum(-ready_s, 0),
        "working_s": times + alone.running_s[jobs],
        "done_s": np.maximum(-times - alone.running_s[jobs], 0) * alone.speed[jobs],
    }
    if "after" in trace.tasks:
        columns["lag_s"] = np.maximum(ready_s, 0) - np.maximum(times, 0)
        columns["lost_as"] = np.where(times + alone.lost_s[jobs] <= 0, alone.lost_as[jobs], np.nan)
    return replace(
        copies, tasks=copies.tasks.assign(**{k: np.repeat(v, lengths) for k, v in columns.items()})
    )
