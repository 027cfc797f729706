"""What happened in each run, cut down to what a page can carry."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from sim.errors import ContinuumError
from sim.report.page import loads
from sim.report.page.gantt import gantt
from sim.report.page.packing import packed
from sim.report.page.stored_run import StoredRun
from sim.report.page.stories import worst_jobs
from sim.report.study import Study
from sim.study.store import Store

MOST_BYTES, MOST_READ = 5_000_000, 400_000_000
"""On the page, and of stored tables."""
MOST_CHARTED = 100
"""Runs. Of a larger sweep only those at the focus are charted, and the others get just their worst jobs."""
JOBS = 5
"""Of a charted run, for each workload and way to fare badly."""


def run_details(study: Study, first: Collection[str] = ()) -> dict[str, str]:
    """Packed, by run. The runs `first` are charted before all others, and then those at the focus."""
    runs = study.runs.assign(later=~study.runs["run"].isin(first), away=study.runs["point"] != study.focus)
    order = runs.sort_values(["later", "away", "seed"], kind="stable")["run"].unique()
    wanted = set(order if len(order) <= MOST_CHARTED else runs.loc[~(runs["later"] & runs["away"]), "run"])
    store, found, free, unread = Store(study.results.folder), {}, MOST_BYTES, MOST_READ
    for index, run in enumerate(order):
        charted = run in wanted and index < MOST_CHARTED and free > MOST_BYTES / 4 and unread > MOST_READ / 2
        folder = store.run_folder(run)
        try:
            found[run] = packed(detail(StoredRun(folder, study.results.records[run]), charted))
        except ContinuumError as error:
            found[run] = packed({"absent": str(error).replace(f"{store.folder}/", "")})
        free -= len(found[run])
        unread -= sum(map(_size, [folder / "jobs.parquet", *[folder / "segments.parquet"] * charted]))
        if min(free, unread) < 0:
            break
    return found


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def detail(run: StoredRun, charted: bool) -> dict[str, Any]:
    """A run without segments has no Gantt chart and no load by device."""
    if not charted:
        return {"jobs": worst_jobs(run, 2, in_full=False)}
    jobs, (start_s, end_s) = worst_jobs(run, JOBS, in_full=True), run.window_s
    # All charts share one span. It reaches past the window to show the start of a job that waited so long.
    last_s = max([end_s, *(job["start_s"] for job in jobs if job["start_s"] is not None)])
    span = [start_s, last_s + 0.02 * (last_s - start_s) * (last_s > end_s)]
    found: dict[str, Any] = {"span": span, "window": run.window_s, "jobs": jobs}
    if end_s > start_s:
        found |= {"queue": loads.queue(run), "tiers": loads.by_tier(run)}
        if segments := run.segments:
            found["load"] = loads.by_device(segments, run.devices, span)
            found["gantt"] = gantt(segments, run.devices, jobs, span)
    return found
