"""How long each device held jobs, and for how much of that it was over- or under-utilized."""

import math

import numpy as np

from sim.metrics.segments import Columns, Segments
from sim.model.arrays import Floats, Ints, kernel

AT_ONCE, MOST_PARTS = 10_000, 24
"""The devices are taken in parts, so that about this many segments are in memory together."""
TOLERANCE = 1e-7


def utilization(segments: Segments, start_s: float, end_s: float) -> Floats:
    """Seconds held, over and under: (each workload, then any) × devices × 3."""
    world, log = segments.world, segments.rows
    devices, owners, limits, workloads = (
        world.devices,
        world.owners,
        world.scenario.thresholds,
        len(world.workloads),
    )
    seconds = np.zeros((workloads + 1, len(devices), 3))
    parts = min(max(math.ceil(len(log) / AT_ONCE), 1), MOST_PARTS)
    parts_of = np.where((log["end_s"] > start_s) & (log["start_s"] < end_s), log["device"] % parts, -1)
    for part in range(parts):
        device, workload, times, holding, demand = _changes(
            segments.joined(log[parts_of == part]), start_s, end_s
        )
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


def _changes(chunk: Columns, start_s: float, end_s: float) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    """Each segment's three moments, by device and time: how they change the number of segments, and the demand."""
    times = np.concatenate([chunk[name] for name in ("start_s", "peak_from_s", "end_s")]).clip(start_s, end_s)
    low, peak = (
        chunk["instances"][:, None]
        * np.column_stack([chunk["cpu_demand"], chunk[memory], chunk["gpu_demand"]])
        for memory in ("low_memory", "peak_memory")
    )
    holding, demand = np.repeat([1, 0, -1], len(low)), np.concatenate([low, peak - low, -peak])
    device, workload = (np.tile(chunk[name], 3) for name in ("device", "workload"))
    order = np.lexsort((times, device))
    return device[order], workload[order], times[order], holding[order], demand[order]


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
