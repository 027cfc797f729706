"""What services wanted in the measured window, and how much of it they got."""

import numpy as np
import pandas as pd

from sim.metrics.segments import CHUNK, Segments
from sim.model.arrays import Floats, Ints
from sim.model.devices import RESOURCES
from sim.world import spells
from sim.world.world import World

HOUR = 3600.0
WANTED = ("life_h", *(f"{resource}_demanded_h" for resource in RESOURCES))
MISSED = ("down_h", *(f"{resource}_unserved_h" for resource in RESOURCES))
"""Instance-hours, and then core-, GB- and GPU-hours."""


def with_service_hours(jobs: pd.DataFrame, segments: Segments, start_s: float, end_s: float) -> pd.DataFrame:
    """Adds `WANTED` and `MISSED`, which are empty for other jobs. Without services the table stays as it is."""
    world = segments.world
    if not any(workload.source.service for workload in world.workloads):
        return jobs
    job = np.concatenate([world.first_id(each) + each.job_of_task for each in world.workloads])
    running = segments.spells(lambda part: part["phase"] == spells.RUN)
    wanted, got = (_hours(world, some, job, start_s, end_s) for some in (lives(world), running))
    missed = np.where(wanted - got > 1e-9 * wanted, wanted - got, 0)
    hours = pd.DataFrame(np.hstack([wanted, missed])[jobs["id"]], jobs.index, [*WANTED, *MISSED])
    services = [each.name for each in world.workloads if each.source.service]
    return jobs.join(hours[jobs["workload"].isin(services)])


def lives(world: World) -> spells.Spells:
    """A spell for the whole life of each service's instances."""
    parts = []
    for workload in (each for each in world.workloads if each.source.service):
        rows = workload.trace.instances
        submit_s, done_s = workload.trace.tasks[["submit_s", "done_s"]].to_numpy()[rows["task"]].T
        numbers = world.first_row(workload) + np.arange(len(rows))
        part = spells.unhindered(
            numbers, rows["count"], submit_s, done_s, submit_s - done_s + rows["duration_s"]
        )
        part["task"] = world.first_id(workload) + rows["task"]
        parts.append(part)
    return np.concatenate(parts)


def _hours(world: World, some: spells.Spells, job: Ints, start_s: float, end_s: float) -> Floats:
    """By job id: the time in these spells, and what was delivered in them."""
    totals = np.zeros((len(some), len(WANTED)))
    for part in spells.in_parts(world.usage, some, 10 * CHUNK):
        spell, since, until, _, delivered = spells.pieces(world.usage, some[part], start_s, end_s)
        for column, level in enumerate((1.0, *delivered.T[:3])):
            totals[part, column] = np.bincount(spell, (until - since) * level, part.stop - part.start)
    by_job = [np.bincount(job[some["task"]], some["instances"] * column, len(job)) for column in totals.T]
    return np.column_stack(by_job) / HOUR


def service_figures(jobs: pd.DataFrame) -> dict[str, float]:
    totals = jobs.reindex(columns=[*WANTED, *MISSED]).sum().to_numpy() if "life_h" in jobs else np.zeros(8)
    wanted, missed = totals.reshape(2, -1)
    down, *unserved = (missed / np.where(wanted > 0, wanted, np.nan)).tolist()
    shares = {
        f"{resource}_unserved_share": share for resource, share in zip(RESOURCES, unserved, strict=True)
    }
    return shares | {"availability": 1 - down}
