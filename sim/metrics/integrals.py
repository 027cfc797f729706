"""Resource-seconds over the measured window, from the segment log."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.metrics.segments import Columns, Segments
from sim.model.arrays import Floats, Ints
from sim.model.devices import RESOURCES, TIERS, Devices

PARTS = ("allocated", "demanded", "covered", "used", "requested", "within request")
"""`covered` is min(demand, allocation), `used` what the achieved pace consumed, and the last min(demand, request)."""
CURVES = ("requested", "allocated", "demanded")
MOST_INTERVALS = 100_000


class Timeline:
    """Exact means, interval by interval, of sums of things that are constant for a while."""

    def __init__(self, start_s: float, end_s: float, interval_s: float | None) -> None:
        self.start_s, self.interval_s = start_s, interval_s or (end_s - start_s) / 200 or 1.0
        self.end_s = end_s
        self.size = max(math.ceil((end_s - start_s) / self.interval_s - 1e-9), 1)
        if self.size > MOST_INTERVALS:
            raise ContinuumError(f"time.interval gives more than the limit of {MOST_INTERVALS:,} intervals.")
        self.times = start_s + self.interval_s * np.arange(self.size)
        self._widths = np.maximum(np.diff(self.times, append=end_s), 1e-300)

    def means(self, since: Floats, until: Floats, level: Floats, group: Ints, groups: int) -> Floats:
        """Groups × intervals. The times must lie within the window."""
        total = np.zeros((groups, self.size))
        for time, change in ((since, level), (until, -level)):
            index = np.minimum(((time - self.start_s) / self.interval_s).astype(int), self.size - 1)
            before = (time - self.times[index]) / self._widths[index]
            cell, cells = group * self.size + index, groups * self.size
            total += np.bincount(cell, change, cells).reshape(groups, -1).cumsum(axis=1)
            total -= np.bincount(cell, change * before, cells).reshape(groups, -1)
        return np.where(total > 1e-12 * abs(level).sum(), total, 0)  # less is what rounding left of nothing


@dataclass
class Integrals:
    """In all, and over time."""

    seconds: Floats
    """Workloads × devices × resources × `PARTS`."""
    timeline: pd.DataFrame


def integrate(segments: Segments, devices: Devices, workloads: int, timeline: Timeline) -> Integrals:
    seconds = np.zeros((workloads * len(devices), len(RESOURCES), len(PARTS)))
    curves = np.zeros((len(RESOURCES), len(CURVES), len(TIERS), timeline.size))
    tiers = pd.Index(TIERS).get_indexer(pd.Index(devices.tier))
    for chunk in segments.chunks(timeline.start_s, timeline.end_s):
        device = chunk["device"]
        cell = chunk["workload"] * len(devices) + device
        for index, resource in enumerate(RESOURCES):
            spells = _spells(chunk, resource, timeline.start_s, timeline.end_s)
            totals = {
                name: sum((until - since) * level for since, until, level in parts)
                for name, parts in spells.items()
            }
            # Memory is held however slowly its instance advances.
            busy = totals["demanded"] if resource == "memory" else spells["demanded"][0][2] * chunk["busy_s"]
            for part, name in enumerate(PARTS):
                seconds[:, index, part] += np.bincount(cell, totals.get(name, busy), len(seconds))
            for curve, name in enumerate(CURVES):
                curves[index, curve] += sum(
                    timeline.means(*spell, tiers[device], len(TIERS)) for spell in spells[name]
                )
    present = np.unique(tiers)
    columns = {
        f"{r}_{c}": curves[i, j, present].ravel()
        for i, r in enumerate(RESOURCES)
        for j, c in enumerate(CURVES)
    }
    table = {
        "time_s": np.tile(timeline.times, len(present)),
        "tier": np.repeat(np.array(TIERS)[present], timeline.size),
    }
    return Integrals(
        seconds.reshape(workloads, len(devices), len(RESOURCES), len(PARTS)), pd.DataFrame(table | columns)
    )


def _spells(
    chunk: Columns, resource: str, start_s: float, end_s: float
) -> dict[str, list[tuple[Floats, Floats, Floats]]]:
    """From when, until when and at what level each segment requests, holds and demands a resource in the window."""
    began, peaked, ended = (chunk[name].clip(start_s, end_s) for name in ("start_s", "peak_from_s", "end_s"))
    number = chunk["instances"]
    request, allocation = number * chunk[f"{resource}_request"], number * chunk[resource]
    if resource == "memory":
        demanded = [
            (began, peaked, number * chunk["low_memory"]),
            (peaked, ended, number * chunk["peak_memory"]),
        ]
    else:
        demanded = [(began, ended, number * chunk[f"{resource}_demand"])]
    return {
        "requested": [(began, ended, request)],
        "allocated": [(began, ended, allocation)],
        "demanded": demanded,
        "covered": [(since, until, np.minimum(level, allocation)) for since, until, level in demanded],
        "within request": [(since, until, np.minimum(level, request)) for since, until, level in demanded],
    }
