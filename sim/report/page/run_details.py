"""What happened in each run, cut down to what a page can carry.

Tables are read as plain arrays: for a thousand runs, DataFrames would take longer than the rest of the report.
"""

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim.errors import ContinuumError
from sim.metrics.measures import RESOURCES
from sim.model.arrays import Floats, Ints
from sim.report.page.page_data import packed
from sim.report.page.stories import JOB_COLUMNS, Columns, worst_jobs
from sim.report.study import Study
from sim.report.words import text
from sim.study.store import Store, unreadable

MOST_BYTES, MOST_READ = 5_000_000, 400_000_000
"""On the page, and of stored tables."""
MOST_CHARTED = 100
"""Runs. Of a larger sweep only those at the focus are charted, and the others get just their worst jobs."""
JOBS, DEVICES, SEGMENTS, BANDS, STEPS = 5, 16, 1500, 40, 60
"""What is kept of a charted run. Jobs are counted for each workload and way to fare badly."""
_NAMES = ("workload", "job", "phase", "ended_by")
_FIGURES = ("instances", "start_s", "end_s", *RESOURCES)


def run_details(study: Study, first: Collection[str] = ()) -> dict[str, str]:
    """Packed, by run. The runs `first` are charted before all others, and then those at the focus."""
    runs = study.runs.assign(later=~study.runs["run"].isin(first), away=study.runs["point"] != study.focus)
    order = runs.sort_values(["later", "away", "seed"], kind="stable")["run"].unique()
    wanted = set(order if len(order) <= MOST_CHARTED else runs.loc[~(runs["later"] & runs["away"]), "run"])
    store, found, room, unread = Store(study.results.folder), {}, MOST_BYTES, MOST_READ
    for index, run in enumerate(order):
        charted = run in wanted and index < MOST_CHARTED and room > MOST_BYTES / 4 and unread > MOST_READ / 2
        folder = store.run_folder(run)
        try:
            found[run] = packed(detail(folder, study.results.records[run], charted))
        except ContinuumError as error:
            found[run] = packed({"absent": str(error).replace(f"{store.folder}/", "")})
        room -= len(found[run])
        unread -= sum(map(_size, [folder / "jobs.parquet", *[folder / "segments.parquet"] * charted]))
        if min(room, unread) < 0:
            break
    return found


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def detail(folder: Path, record: dict[str, Any], charted: bool) -> dict[str, Any]:
    """Results of release 0.1 have no segments, and so no Gantt chart and no load."""
    span, jobs = record["measured_s"], _read(folder / "jobs.parquet", JOB_COLUMNS)
    if not charted:
        return {"jobs": worst_jobs(jobs, None, 2)}
    stored = (file := folder / "segments.parquet").exists()
    segments = _read(file, ("id", "stage", "attempt", "device", *_NAMES, *_FIGURES)) if stored else None
    found: dict[str, Any] = {"span": span, "jobs": worst_jobs(jobs, segments, JOBS)}
    if span[1] <= span[0]:
        return found
    queue = _read(folder / "queue.parquet", ("time_s", "jobs_waiting"))
    found["queue"] = {name: values.round(2).tolist() for name, values in queue.items()}
    if segments and len(segments["id"]):
        pools = tuple((name, pool["devices"]) for name, pool in record["topology"]["pools"].items())
        numbers = _device_numbers(pools)
        device = np.fromiter(map(numbers.__getitem__, segments["device"]), np.int64, len(segments["id"]))
        found["load"] = _load(segments, device, pools, span)
        found["gantt"] = _gantt(segments, device, len(numbers), found["jobs"], span)
    return found


def _read(file: Path, names: Iterable[str]) -> Columns:
    """Those of the columns that the table has."""
    try:
        with pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False) as stored:
            table = stored.read(list(names), use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise ContinuumError(unreadable(file)) from error
    return {name: column.to_numpy() for name, column in zip(table.column_names, table.columns, strict=True)}


@cache
def _device_numbers(pools: tuple[tuple[str, int], ...]) -> dict[str, int]:
    names = (f"{pool}/{index}" for pool, count in pools for index in range(count))
    return {name: number for number, name in enumerate(names)}


def _gantt(
    segments: Columns, device: Ints, count: int, jobs: list[dict[str, Any]], span: list[float]
) -> dict[str, Any] | None:
    """Every segment on some devices in some stretch of time: where the worst jobs ran, and around the first's start."""
    start, end = segments["start_s"], segments["end_s"]
    started = [job for job in jobs if job["start_s"] is not None]
    first, last = span[0], max([span[1], *(job["start_s"] for job in started)])
    if not (inside := (end > first) & (start <= last)).any():
        return None
    used = np.unique(device[inside])
    theirs = [device[rows[0]] for job in started if len(rows := np.flatnonzero(segments["id"] == job["id"]))]
    spread = used[np.linspace(0, len(used) - 1, DEVICES).astype(int)]
    chosen = np.sort(list(dict.fromkeys([*theirs, *spread]))[:DEVICES])
    rows = np.flatnonzero(inside & np.isin(device, chosen))
    note = f"Shown are {len(chosen)} of the {count:,} devices." * (len(chosen) < count)
    if len(rows) > SEGMENTS:
        centre = max(started[0]["start_s"], first) if started else first
        distance = np.maximum(start[rows] - centre, centre - end[rows])
        reach = max(np.partition(distance, SEGMENTS)[SEGMENTS], 1.0)
        first, last = max(first, centre - reach), min(last, centre + reach)
        if (distance < reach).sum() > 3 * SEGMENTS:
            note += " They held more jobs at once than are drawn."
        rows = rows[distance < reach][: 3 * SEGMENTS]
        note += " The page has room for only a part of the run's time."
    columns = {name: segments[name][rows].tolist() for name in _NAMES}
    columns |= {name: list(map(text, columns[name])) for name in ("workload", "job")}
    columns |= {name: segments[name][rows].round(2).tolist() for name in _FIGURES}
    return {
        "devices": [text(segments["device"][np.argmax(device == number)]) for number in chosen],
        "segments": columns | {"device": np.searchsorted(chosen, device[rows]).tolist()},
        "span": [first, last],
        "note": note,
    }


def _load(
    segments: Columns, device: Ints, pools: tuple[tuple[str, int], ...], span: list[float]
) -> dict[str, Any]:
    """The mean allocation of a device, for each step and each band of a pool's devices."""
    bands = [
        (pool, part[0], part[-1])
        for pool, count in pools
        for part in np.array_split(np.arange(count), min(count, max(BANDS // len(pools), 1)))
    ]
    sizes = np.array([last - first + 1 for _, first, last in bands])
    band = np.repeat(np.arange(len(bands)), sizes)[device]
    times = (np.array([segments["start_s"], segments["end_s"]]) - span[0]) / (span[1] - span[0]) * STEPS
    found: dict[str, Any] = {
        "pools": [text(pool) for pool, *_ in bands],
        "devices": [f"{text(pool)}/{first}" + f"–{last}" * bool(last > first) for pool, first, last in bands],
    }
    for resource in RESOURCES:
        totals = _means(times, segments[resource] * segments["instances"], band, (len(bands), STEPS))
        found[resource] = (totals / sizes[:, None]).round(2).clip(0).tolist()
    return found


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
