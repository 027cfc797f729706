"""Resource-seconds over the measured window, from the segment log."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sim import limits
from sim.metrics.segments import Segments
from sim.model.arrays import Floats, Ints, kernel
from sim.model.devices import RESOURCES, TIERS, Devices
from sim.model.rounding import EPS

PARTS = ("allocated", "demanded", "covered", "used", "requested", "within request")
"""`covered` is min(demand, allocation), `used` what the achieved pace consumed, and the last min(demand, request)."""
CURVES = ("requested", "allocated", "demanded")


class Timeline:
    """Exact means, interval by interval, of sums of things that are constant for a while."""

    def __init__(self, start_s: float, end_s: float, interval_s: float | None) -> None:
        self.start_s, self.interval_s = start_s, float(interval_s or (end_s - start_s) / 200 or 1.0)
        self.end_s = end_s
        limits.check_intervals(self.interval_s, end_s - start_s)
        self.size = max(math.ceil((end_s - start_s) / self.interval_s - EPS), 1)
        self.times = start_s + self.interval_s * np.arange(self.size)
        self._widths = np.maximum(np.diff(self.times, append=end_s), 1e-300)

    def means(self, since: Floats, until: Floats, levels: Floats, group: Ints, groups: int) -> Floats:
        """Columns of `levels` × groups × intervals. The times must lie within the window."""
        changes, early = np.zeros((2, levels.shape[1], groups, self.size))
        _add_changes(changes, early, self.times, self._widths, self.interval_s, since, until, levels, group)
        total, noise = changes.cumsum(axis=2) - early, 1e-12 * (np.ones(len(levels)) @ abs(levels))
        return np.where(total > noise[:, None, None], total, 0)  # less is what rounding left of nothing


@kernel
def _add_changes(
    changes: Floats,
    early: Floats,
    times: Floats,
    widths: Floats,
    interval_s: float,
    since: Floats,
    until: Floats,
    levels: Floats,
    group: Ints,
) -> None:
    """`early` is what a change would add to the part of its interval that comes before it."""
    for i in range(len(since)):
        for time_s, sign in ((since[i], 1.0), (until[i], -1.0)):
            index = min(int((time_s - times[0]) / interval_s), len(times) - 1)
            before = (time_s - times[index]) / widths[index]
            for column in range(levels.shape[1]):
                changes[column, group[i], index] += sign * levels[i, column]
                early[column, group[i], index] += sign * levels[i, column] * before


@dataclass
class Integrals:
    """In all, and over time."""

    seconds: Floats
    """Workloads × devices × resources × `PARTS`."""
    timeline: pd.DataFrame


def integrate(segments: Segments, devices: Devices, workloads: int, timeline: Timeline) -> Integrals:
    seconds = np.zeros((workloads, len(devices), len(RESOURCES), len(PARTS)))
    curves = np.zeros((len(CURVES), len(RESOURCES), len(TIERS), timeline.size))
    tiers = pd.Index(TIERS).get_indexer(pd.Index(devices.tier))
    for held in segments.chunks(timeline.start_s, timeline.end_s):
        own, since, until, demand, _ = held.pieces
        _add_seconds(
            seconds, held.workload, held.device, held.instances, held.request, held.allocation, *held.pieces
        )
        tier, number = tiers[held.device], held.instances[:, None]
        for curve, level in enumerate((held.request, held.allocation)):
            curves[curve] += timeline.means(held.start_s, held.end_s, number * level, tier, len(TIERS))
        curves[-1] += timeline.means(since, until, number[own] * demand, tier[own], len(TIERS))
    present = np.unique(tiers)
    columns = {
        f"{r}_{c}": curves[j, i, present].ravel()
        for i, r in enumerate(RESOURCES)
        for j, c in enumerate(CURVES)
    }
    table = {
        "time_s": np.tile(timeline.times, len(present)),
        "tier": np.repeat(np.array(TIERS)[present], timeline.size),
    }
    return Integrals(seconds, pd.DataFrame(table | columns))


@kernel
def _add_seconds(
    seconds: Floats,
    workload: Ints,
    device: Ints,
    instances: Ints,
    request: Floats,
    allocation: Floats,
    holder: Ints,
    since: Floats,
    until: Floats,
    demand: Floats,
    delivered: Floats,
) -> None:
    for piece, i in enumerate(holder):
        time_s = instances[i] * (until[piece] - since[piece])
        for r in range(3):
            asked, given, wanted = request[i, r], allocation[i, r], demand[piece, r]
            levels = given, wanted, min(wanted, given), delivered[piece, r], asked, min(wanted, asked)
            for part, level in enumerate(levels):
                seconds[workload[i], device[i], r, part] += time_s * level
