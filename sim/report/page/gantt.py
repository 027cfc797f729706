"""The segments that a run's Gantt chart holds: those of a few devices, among them some of every workload and tier."""

from itertools import chain, zip_longest
from typing import Any

import numpy as np

from sim.metrics.measures import RESOURCES
from sim.model.arrays import Ints, Mask
from sim.report.page.packing import rounded
from sim.report.page.stored_run import Columns, Devices
from sim.report.words import text, workload_name

DEVICES, SEGMENTS = 16, 1500
"""About as many as are kept. Devices are given up before time is, so that the chart shows the hours of the others."""


def gantt(
    segments: Columns, devices: Devices, jobs: list[dict[str, Any]], span: list[float]
) -> dict[str, Any]:
    """Each device has all its segments in the time for which it is `held`."""
    number = segments["number"]
    inside = (segments["end_s"] > span[0]) & (segments["start_s"] <= span[1])
    queues = _candidates(segments, devices, inside, jobs)
    counts, needed = np.bincount(number[inside], minlength=len(devices.name)), {own[0][0] for own in queues}
    kept: dict[int, tuple[Ints, list[float]]] = {}
    free = SEGMENTS
    for device, centre_s in filter(None, chain(*zip_longest(*queues))):
        if device not in kept and (device in needed or (counts[device] <= free and len(kept) < DEVICES)):
            most = max(SEGMENTS // len(needed), 1) if device in needed else free
            kept[device] = _around(
                segments, np.flatnonzero(inside & (number == device)), most, centre_s, span
            )
            free -= len(kept[device][0])
    chosen = sorted(kept)
    rows = np.concatenate([np.zeros(0, int), *(kept[device][0] for device in chosen)])
    return {
        "devices": [
            {"name": text(devices.name[it]), "tier": devices.tier[it], "held": kept[it][1]} for it in chosen
        ],
        "count": len(devices.name),
        "segments": _columns(segments, rows) | {"device": np.searchsorted(chosen, number[rows]).tolist()},
    }


def _candidates(
    segments: Columns, devices: Devices, inside: Mask, jobs: list[dict[str, Any]]
) -> list[list[tuple[int, float]]]:
    """For each workload on each tier, devices and a time on each: where its worst jobs ran, then an even spread."""
    found, tiers = [], np.unique(devices.tier, return_inverse=True)[1][segments["number"]]
    for workload in dict.fromkeys(segments["workload"][inside]):
        own = inside & (segments["workload"] == workload)
        for tier in np.unique(tiers[own]):
            rows = np.flatnonzero(own & (tiers == tier))
            worst = [row for job in jobs for row in rows[segments["id"][rows] == job["id"]][:1]]
            firsts = rows[np.unique(segments["number"][rows], return_index=True)[1]]
            spread = firsts[np.linspace(0, len(firsts) - 1, DEVICES).astype(int)]
            found.append(
                [(int(segments["number"][row]), segments["start_s"][row]) for row in (*worst, *spread)]
            )
    return found


def _around(
    segments: Columns, rows: Ints, most: int, centre_s: float, span: list[float]
) -> tuple[Ints, list[float]]:
    """About the `most` of these segments that lie nearest a time, and the stretch in which none is missing."""
    if len(rows) <= most:
        return rows, span
    centre_s = max(centre_s, span[0])
    distance = np.maximum(segments["start_s"][rows] - centre_s, centre_s - segments["end_s"][rows])
    reach = max(float(np.partition(distance, most)[most]), 0.0)
    if not reach:  # it held more than that at once
        reach = float(distance[distance > 0].min(initial=span[1] - span[0]))
    return rows[distance < reach], [max(span[0], centre_s - reach), min(span[1], centre_s + reach)]


def _columns(segments: Columns, rows: Ints) -> dict[str, list[Any]]:
    return {
        **{name: segments[name][rows].tolist() for name in ("phase", "ended_by", "instances")},
        "workload": list(map(workload_name, segments["workload"][rows])),
        "job": list(map(text, segments["job"][rows])),
        **{name: segments[name][rows].round(3).tolist() for name in ("start_s", "end_s")},
        **{name: rounded(segments[name][rows], 3) for name in RESOURCES},
    }
