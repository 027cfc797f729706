"""How far each service is from its moving user."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from sim.metrics.segments import Segments
from sim.model.arrays import Floats
from sim.world.spells import RUN
from sim.world.world import World

FARTHEST = -1


def with_user_latency(jobs: pd.DataFrame, segments: Segments, start_s: float, end_s: float) -> pd.DataFrame:
    """Adds `user_latency_s`: the mean one-way latency from a service's user to its site.

    While a service holds no device, the farthest of its sites counts, so that leaving it down lowers no mean.
    """
    world = segments.world
    if not world.movers:
        return jobs
    origins = world.origins
    followed = jobs["id"][jobs["service"] & (origins.mover[jobs["id"]] >= 0)]
    rows = segments.where("id", followed.to_numpy())
    held = pd.DataFrame({name: rows[name] for name in ("id", "start_s", "end_s", "instances")})
    running = held.assign(site=world.devices.site[rows["device"]])[rows["phase"] == RUN]
    sums = _latencies(
        world, pd.concat([running, _down(jobs[jobs["id"].isin(followed)], segments)]), start_s, end_s
    )
    return jobs.assign(
        user_latency_s=jobs["id"].map(sums["area"] / sums["seconds"].where(sums["seconds"] > 1e-9))
    )


def _down(services: pd.DataFrame, segments: Segments) -> pd.DataFrame:
    """Their whole time in the run, less their attempts, which count with a negative number of instances."""
    services = services[services["state"] != "rejected"].set_index("id")
    lives = services[["submit_s", "end_s", "instances"]].rename(columns={"submit_s": "start_s"})
    attempts = segments.attempts(services.index.to_numpy()).droplevel("attempt").join(-services["instances"])
    return pd.concat([lives, attempts]).reset_index().assign(site=FARTHEST)


def _latencies(world: World, spans: pd.DataFrame, start_s: float, end_s: float) -> pd.DataFrame:
    """By id, the instance-`seconds` of these spans, and the `area` under their latency."""
    since, until = (spans[name].to_numpy().clip(start_s, end_s) for name in ("start_s", "end_s"))
    ids, area = spans["id"].to_numpy(), np.zeros(len(spans))
    workload = np.searchsorted(list(map(world.first_id, world.workloads)), ids, "right") - 1
    keys = np.column_stack([world.origins.mover[ids], spans["site"], workload])

    @cache
    def from_each_site(mover_sites: bytes, site: int, index: int) -> Floats:
        sites = world.devices.site[world.workloads[index].fitting] if site == FARTHEST else [site]
        latency_s = np.zeros(len(world.topology.sites))
        for each in np.frombuffer(mover_sites, np.int64).tolist():
            latency_s[each] = world.topology.latency_s(each)[sites].max()
        return latency_s

    for own in pd.Series(area).groupby(list(keys.T)).indices.values():
        number, site, index = keys[own[0]].tolist()
        mover = world.movers[number]
        latency_s = from_each_site(mover.within.tobytes(), site, index)[mover.site.values.astype(np.int64)]
        area[own] = replace(mover.site, values=latency_s).integral(since[own], until[own])
    totals = pd.DataFrame({"area": area, "seconds": until - since}).mul(spans["instances"].to_numpy(), axis=0)
    return totals.groupby(ids).sum()
