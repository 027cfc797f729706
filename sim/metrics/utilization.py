"""How long each device held jobs, and for how much of that it was over- or under-utilized."""

import math

import numpy as np

from sim.engine.logs import Journal
from sim.model.arrays import Floats, Ints, kernel
from sim.model.devices import Devices
from sim.scenario.schema import Thresholds
from sim.world.owners import Owners

AT_ONCE, MOST_PARTS = 25_000, 24
"""The devices are taken in parts, so that about this many stays are in memory together."""
TOLERANCE = 1e-7


def pressure(
    journal: Journal, end_s: float, devices: Devices, owners: Owners, limits: Thresholds, workloads: int
) -> Floats:
    """Seconds held, over and under: (each workload, then any) × devices × 3."""
    seconds = np.zeros((workloads + 1, len(devices), 3))
    parts = min(max(math.ceil(journal.stays.rows / AT_ONCE), 1), MOST_PARTS)
    for part in range(parts):
        stays = np.concatenate(
            [chunk[chunk["device"].astype(int) % parts == part] for chunk in journal.stays.chunks()]
        )
        device, workload, times, holding, demand = _changes(stays, journal.start_s, end_s)
        # Each device's changes add up to nothing, so one running sum serves them all.
        held = [np.cumsum(holding * (workload == index))[:-1] > 0 for index in range(workloads)]
        held.append(np.logical_or.reduce(held))
        rows = np.flatnonzero(held[-1] & (np.diff(times) > 0))
        device, since, until, demand = device[rows], times[rows], times[rows + 1], demand.cumsum(axis=0)[rows]
        capacity = devices.capacity[device]
        over = limits.over * capacity + TOLERANCE - demand
        under = np.where(capacity > 0, limits.under * capacity - TOLERANCE - demand, np.inf)
        spent = (until - since)[:, None] * np.column_stack(
            [rows >= 0, (over < 0).any(axis=1), (under > 0).all(axis=1)]
        )
        if (owned := devices.has_owner[device]).any():
            plays = owners.plays[device[owned]]
            spans = np.column_stack([since, until])[owned] / owners.step_s
            steps = _with_owner(spans, plays, owners.samples, capacity[owned], over[owned], under[owned])
            spent[owned, 1:] = steps * owners.step_s
        for index, mask in enumerate(held):
            for column in range(3):
                seconds[index, :, column] += np.bincount(device, spent[:, column] * mask[rows], len(devices))
    return seconds


def _changes(stays: np.ndarray, start_s: float, end_s: float) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    """Each stay's four moments, by device and time: how they change the number of stays, and the demand."""
    times = np.concatenate([stays[name] for name in ("placed_s", "started_s", "stepped_s", "ended_s")]).clip(
        start_s, end_s
    )
    low, peak = (
        stays["number"][:, None] * np.column_stack([stays["cpu_demand"], stays[memory], stays["gpu_demand"]])
        for memory in ("low_memory", "peak_memory")
    )
    demand = np.concatenate([0 * low, low, peak - low, -peak])
    device, workload = (np.tile(stays[name].astype(np.int64), 4) for name in ("device", "workload"))
    order = np.lexsort((times, device))
    return (
        device[order],
        workload[order],
        times[order],
        np.repeat([1, 0, 0, -1], len(stays))[order],
        demand[order],
    )


@kernel
def _with_owner(
    spans: Floats, plays: Ints, samples: Floats, capacity: Floats, over: Floats, under: Floats
) -> Floats:
    """The steps of each span in which the owner's load exceeds the margin `over`, or stays within `under`."""
    steps = np.zeros((len(spans), 2))
    for i in range(len(spans)):
        for step in range(int(spans[i, 0]), int(spans[i, 1]) + 1):
            length = min(spans[i, 1], step + 1) - max(spans[i, 0], step)
            row = plays[i, 0] + (plays[i, 2] + step) % plays[i, 1]
            cpu, memory = min(samples[row, 0], capacity[i, 0]), min(samples[row, 1], capacity[i, 1])
            steps[i, 0] += length * (cpu > over[i, 0] or memory > over[i, 1] or over[i, 2] < 0)
            steps[i, 1] += length * (cpu < under[i, 0] and memory < under[i, 1] and under[i, 2] > 0)
    return steps
