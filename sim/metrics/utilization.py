"""How long each device held jobs, and for how much of that it was over- or under-utilized."""

import math

import numpy as np

from sim.metrics.segments import Holdings, Segments
from sim.model.arrays import Floats, Ints, kernel

AT_ONCE, MOST_PARTS = 10_000, 24
"""The devices are taken in parts, so that about this many segments are in memory together."""
TOLERANCE = 1e-7


def utilization(segments: Segments, start_s: float, end_s: float) -> Floats:
    """Seconds held, over and under: (each workload, then any) × devices × 3."""
    world = segments.world
    capacity, owners, limits = world.devices.capacity, world.owners, world.scenario.thresholds
    over = limits.over * capacity + TOLERANCE
    under = np.where(capacity > 0, limits.under * capacity - TOLERANCE, np.inf)
    plays = owners.plays * world.devices.has_owner[:, None]
    seconds = np.zeros((len(world.workloads) + 1, len(capacity), 3))
    stretches = max(segments.spell_count, len(world.usage.time_s) // 2)
    parts = min(max(math.ceil(stretches / AT_ONCE), 1), MOST_PARTS)
    for part in range(parts):
        chunks = segments.chunks(start_s, end_s, np.arange(len(capacity)) % parts == part)
        if changes := list(map(_changes, chunks)):
            times, whose, demand = map(np.concatenate, zip(*changes, strict=True))
            order = np.lexsort((times, whose[:, 0]))
            _sweep(
                seconds,
                order,
                times,
                whose,
                demand,
                over,
                under,
                capacity,
                plays,
                owners.samples,
                owners.step_s,
            )
    return seconds


def _changes(held: Holdings) -> tuple[Floats, Ints, Floats]:
    own, since, _, demand, _ = held.pieces
    return _as_changes(held.device, held.workload, held.instances, held.end_s, own, since, demand)


@kernel
def _as_changes(
    device: Ints, workload: Ints, instances: Ints, end_s: Floats, holder: Ints, since: Floats, demand: Floats
) -> tuple[Floats, Ints, Floats]:
    """Each moment at which a piece begins or a holding ends.

    Gives the time; the device, the workload and the change in the number of holdings; and the change in demand.
    """
    most, n = len(holder) + len(device), 0
    times, whose, changes = np.empty(most), np.empty((most, 3), np.int64), np.empty((most, 3))
    for piece, i in enumerate(holder):
        first, last = piece == 0 or holder[piece - 1] != i, piece + 1 == len(holder) or holder[piece + 1] != i
        for ends in range(1 + last):
            times[n], whose[n, 0], whose[n, 1] = end_s[i] if ends else since[piece], device[i], workload[i]
            whose[n, 2] = -1 if ends else int(first)
            for r in range(3):
                before = demand[piece, r] if ends else 0.0 if first else demand[piece - 1, r]
                changes[n, r] = instances[i] * (demand[piece, r] * (1 - ends) - before)
            n += 1
    return times[:n], whose[:n], changes[:n]


@kernel
def _sweep(
    seconds: Floats,
    order: Ints,
    times: Floats,
    whose: Ints,
    changes: Floats,
    over: Floats,
    under: Floats,
    capacity: Floats,
    plays: Ints,
    samples: Floats,
    step_s: float,
) -> None:
    """Go through the changes by device and time. Each device's add up to nothing, so one running sum serves all."""
    holdings, demand = np.zeros(len(seconds), np.int64), np.zeros(3)
    for k in range(len(order) - 1):
        i, since, until = order[k], times[order[k]], times[order[k + 1]]
        device = whose[i, 0]
        holdings[whose[i, 1]] += whose[i, 2]
        holdings[-1] += whose[i, 2]
        for r in range(3):
            demand[r] = demand[r] + changes[i, r] if holdings[-1] else 0.0
        if not holdings[-1] or until <= since:
            continue
        above_s = below_s = 0.0
        first, length, offset = plays[device, 0], plays[device, 1], plays[device, 2]
        for step in range(int(since / step_s), int(until / step_s) + 1) if length else range(1):
            time_s, cpu, memory = until - since, demand[0], demand[1]
            if length:  # it has an owner
                time_s = min(until, (step + 1) * step_s) - max(since, step * step_s)
                cpu += min(samples[first + (offset + step) % length, 0], capacity[device, 0])
                memory += min(samples[first + (offset + step) % length, 1], capacity[device, 1])
            above_s += time_s * (
                cpu > over[device, 0] or memory > over[device, 1] or demand[2] > over[device, 2]
            )
            below_s += time_s * (
                cpu < under[device, 0] and memory < under[device, 1] and demand[2] < under[device, 2]
            )
        for workload in range(len(holdings)):
            if holdings[workload]:
                seconds[workload, device, 0] += until - since
                seconds[workload, device, 1] += above_s
                seconds[workload, device, 2] += below_s
