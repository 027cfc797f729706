"""How full a run's tiers, devices and queue were over time. Loads are in percent of capacity."""

from typing import Any

import numpy as np

from sim.engine.spell_log import PART
from sim.metrics.integrals import CURVES
from sim.metrics.measures import RESOURCES
from sim.model.arrays import Floats, Ints
from sim.report.page.packing import rounded
from sim.report.page.stored_run import Columns, Devices, StoredRun, allocations
from sim.report.study import tier_capacities
from sim.report.words import text

BANDS, STEPS = 40, 60
"""The lines and the columns of the load by device."""
MOST_STEPS = 200
"""Of a curve."""


def queue(run: StoredRun) -> dict[str, Any]:
    stored = run.table("queue", ("time_s", "jobs_waiting"))
    edges, means = _thinned(stored["time_s"], run.window_s[1], stored["jobs_waiting"])
    return {"edges": edges, "jobs": rounded(means, 4)}


def by_tier(run: StoredRun) -> dict[str, Any]:
    """For each tier and each resource that it has: what its running jobs requested, were allocated and demanded."""
    timeline, found = run.table("timeline"), {}
    for tier, capacities in tier_capacities(run.record).items():
        rows, own = timeline["tier"] == tier, dict[str, Any]()
        peaks = _peaks(run, tier)
        for index, (resource, capacity) in enumerate(zip(RESOURCES, capacities.tolist(), strict=True)):
            if capacity:
                levels = np.array([timeline[f"{resource}_{part}"][rows] for part in CURVES]) * 100 / capacity
                own["edges"], means = _thinned(timeline["time_s"][rows], run.window_s[1], levels)
                own[resource] = {
                    "capacity": capacity,
                    "curves": dict(zip(CURVES, rounded(means, 3), strict=True)),
                }
                own[resource]["highest"] = dict(zip(CURVES, rounded(means.max(axis=1), 3), strict=True))
                if peaks:
                    own[resource]["peak"] = {
                        "time_s": peaks[index][0],
                        "share": 100 * peaks[index][1] / capacity,
                    }
        found[tier] = own
    return found


def _thinned(starts_s: Floats, end_s: float, levels: Floats) -> tuple[list[float], Floats]:
    """The edges of at most `MOST_STEPS` steps, and the means of `levels` over them, along the last axis."""
    firsts = np.arange(0, len(starts_s), -(-len(starts_s) // MOST_STEPS))
    edges = np.append(starts_s[firsts], end_s)
    totals = np.add.reduceat(levels * np.diff(starts_s, append=end_s), firsts, axis=-1)
    return edges.round(3).tolist(), totals / np.diff(edges)


def _peaks(run: StoredRun, tier: str) -> list[tuple[float, float]]:
    """When in the window a tier first had the most of each resource allocated, and how much.

    A mean over a step would hide a burst.
    """
    if not (segments := run.segments):
        return []
    rows, peaks = (run.devices.tier == tier)[segments["number"]], []
    ends = np.r_[segments["start_s"][rows], segments["end_s"][rows], run.window_s[0]].clip(*run.window_s)
    order = ends.argsort(kind="stable")
    ends.sort()
    unfinished = np.append(ends[:-1] == ends[1:], False)  # more changes follow at the same time
    for resource in RESOURCES:
        held = segments[resource][rows] * segments["instances"][rows]
        levels = np.r_[held, -held, 0][order]
        np.round(levels.cumsum(out=levels), 6, out=levels)[unfinished] = -1
        peaks.append((float(ends[levels.argmax()]), float(levels.max())))
    return peaks


def by_device(segments: Columns, devices: Devices, span: list[float]) -> dict[str, Any]:
    """For each band of a pool's devices and each step, the mean share of the band's capacity that was allocated."""
    pools = [np.flatnonzero(devices.pool == pool) for pool in dict.fromkeys(devices.pool)]
    most = max(BANDS // len(pools), 1)
    bands = [
        band
        for own in pools
        for band in np.array_split(own, min(len(own), most) if devices.known[own[0]] else 1)
    ]
    band = np.repeat(np.arange(len(bands)), list(map(len, bands)))[segments["number"]]
    capacities = np.array([devices.capacity[own].sum(axis=0) for own in bands])
    totals = np.zeros((len(RESOURCES), len(bands), STEPS))
    for rows in (slice(start, start + PART) for start in range(0, len(band), PART)):
        times = np.array([segments["start_s"][rows], segments["end_s"][rows]])
        steps = (times - span[0]) / (span[1] - span[0]) * STEPS
        totals += [
            _means(steps, held, band[rows], (len(bands), STEPS)) for held in allocations(segments, rows).T
        ]
    found: dict[str, Any] = {"lines": [_line(devices, own) for own in bands]}
    for resource, means, capacity in zip(RESOURCES, totals.round(9).clip(0), capacities.T, strict=True):
        shares = 100 * means / np.where(capacity, capacity, np.nan)[:, None]
        found[resource] = {"capacities": rounded(capacity), "shares": rounded(shares, 3)}
    return found


def _line(devices: Devices, band: Ints) -> dict[str, str]:
    last = f"–{devices.name[band[-1]].rpartition('/')[2]}" * (len(band) > 1)
    return {"name": text(devices.name[band[0]]) + last, "tier": devices.tier[band[0]]}


def _means(times: Floats, levels: Floats, band: Ints, shape: tuple[int, int]) -> Floats:
    """Exact means by band and step. Each level holds from the first to the second row of `times`, which count steps."""
    bands, steps = shape
    times, changes = times.clip(0, steps).ravel(), np.r_[levels, -levels]
    step = times.astype(int)
    cell = np.tile(band, 2) * (steps + 1) + step

    def total(weights: Floats) -> Floats:
        return np.asarray(np.bincount(cell, weights, bands * (steps + 1)).reshape(bands, -1), float)

    # A change counts in full from its step on, less the part of that step before it.
    return np.asarray(total(changes).cumsum(axis=1) - total(changes * (times - step)))[:, :steps]
