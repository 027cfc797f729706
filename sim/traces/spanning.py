"""Instances that are too large for one device, split so that they span several."""

from dataclasses import replace

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints
from sim.model.columns import USES
from sim.model.rounding import EPS
from sim.model.trace import Trace
from sim.scenario.sources import LargestInstance

REQUESTS = ["cpu_request", "memory_request", "gpu_request"]


def spanned(trace: Trace, largest: LargestInstance) -> Trace:
    """Each such instance becomes equal parts, which share its request and its use, and start together."""
    tasks, rows = trace.tasks.copy(), trace.instances.copy()
    parts = _parts(tasks[REQUESTS].to_numpy(float), largest)
    if (parts * tasks["instances"]).max() > limits.INSTANCES:
        raise ContinuumError(f"`span` splits a task into over the limit of {limits.INSTANCES:,} instances.")
    of_row = parts[rows["task"]]
    tasks[[*REQUESTS, *USES]] = tasks[[*REQUESTS, *USES]].div(parts, axis=0)
    rows[list(USES)] = rows[list(USES)].div(of_row, axis=0)
    for name in tasks.columns.intersection(["instances", "min_instances", "max_instances"]):
        tasks[name] *= parts
    rows["count"] *= of_row
    if usage := trace.usage:
        of_series = np.ones(len(usage.first) - 1)
        of_series[rows["series"][rows["series"] >= 0]] = of_row[rows["series"] >= 0]
        usage = replace(usage, values=usage.values / of_series.repeat(np.diff(usage.first))[:, None])
    trace.ledger.notes.append(
        f"`span` splits the instances of {(parts > 1).sum():,} tasks over several devices."
    )
    return replace(trace, tasks=tasks, instances=rows, usage=usage)


def _parts(requests: Floats, largest: LargestInstance) -> Ints:
    """The fewest that are small enough, and among which the GPUs divide evenly."""
    most = [np.inf if each is None else each for each in (largest.cores, largest.memory, largest.gpus)]
    parts = np.ceil((requests / most).max(axis=1) - EPS).clip(1, limits.INSTANCES + 1)
    cards = np.ceil(requests[:, 2] - EPS).clip(max=limits.INSTANCES)
    while (uneven := (parts < cards) & (cards % parts > 0)).any():
        parts += uneven
    return np.asarray(parts, np.int64)
