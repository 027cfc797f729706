"""Small summaries that are stored with each run, so that a report on many need not open their tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.predictions import Predictions
from sim.metrics.prediction_errors import scored
from sim.model.arrays import Mask
from sim.model.devices import Devices
from sim.world.world import World

LEVELS = np.linspace(0, 1, 101)
GANG_SIZES = {"1": 1, "2-8": 8, "9-64": 64, "65+": np.inf}
MOST_SITES = 500


def predictor_errors(world: World, predicting: Mapping[str, Predictions]) -> list[dict[str, Any]]:
    """The errors on the window's tasks, against the use that was replayed, whether measured or modelled."""
    rows = []
    for workload in world.workloads if predicting else ():
        made, cohort = predicting[workload.name], world.cohort(workload)
        tasks = made.tasks.take(np.flatnonzero(cohort))
        for i, quantile in enumerate(made.predictor.levels):
            for target, each in scored(tasks, made.made[cohort, i], made.own[cohort]).items():
                if each.actual.any():
                    labels = {"workload": workload.name, "target": target, "quantile": quantile}
                    rows.append(labels | each.row())
    return rows


def answered(world: World, predicting: Mapping[str, Predictions]) -> dict[str, bool]:
    """By workload with jobs in the window: whether the predictor gave any of those jobs a figure of its own."""
    return {
        workload.name: bool(predicting[workload.name].own[cohort].any())
        for workload in world.workloads
        if predicting and (cohort := world.cohort(workload)).any()
    }


def distributions(jobs: pd.DataFrame) -> dict[str, dict[str, list[float]]]:
    """Percentiles 0 to 100, by workload."""
    return {
        str(name): {
            column: own[column].quantile(LEVELS).round(3).tolist() for column in ("completion_s", "wait_s")
        }
        for name, own in jobs.groupby("workload", sort=False)
    }


def waits_by_gang_size(jobs: pd.DataFrame) -> list[dict[Any, Any]]:
    size = pd.cut(jobs["instances"], [0, *GANG_SIZES.values()], labels=list(GANG_SIZES)).rename("gang_size")
    waits = jobs.assign(waiting=jobs["reason"] == "still waiting").groupby(["workload", size], observed=True)
    how = {"jobs": ("wait_s", "size"), "wait_mean_s": ("wait_s", "mean"), "wait_max_s": ("wait_s", "max")}
    return waits.agg(**how, still_waiting=("waiting", "sum")).reset_index().to_dict("records")


def _rates(devices: Devices, among: Mask) -> dict[str, list[float]]:
    """The least and the most of each speed, power and price that some devices really had."""
    columns = {
        "speed": devices.speed,
        **dict(zip(("idle_w", "core_w", "card_w"), devices.power.T, strict=True)),
        **dict(zip(("per_core_h", "per_gb_h", "per_card_h", "per_kwh"), devices.price.T, strict=True)),
        "per_device_h": devices.hourly_price,
        "carbon_g_kwh": devices.carbon,
    }
    return {
        name: [float(values[among].min()), float(values[among].max())] for name, values in columns.items()
    }


def topology(world: World) -> dict[str, Any]:
    """The pools and, unless there are very many, the sites and links."""
    devices, few = world.devices, len(world.topology.sites) <= MOST_SITES
    pools = {}
    for name, pool in world.scenario.pools.items():
        own = devices.pool == name
        totals = dict(
            zip(("cores", "memory_gb", "gpus"), devices.capacity[own].sum(axis=0).tolist(), strict=True)
        )
        sites = Counter(world.topology.sites[site] for site in devices.site[own].tolist())
        pools[name] = {
            "tier": pool.tier,
            "devices": int(own.sum()),
            **totals,
            "rates": _rates(devices, own),
            "sites": dict(sites) if few else {},
        }
    links = [
        [a, b, link["latency"], bandwidth]
        for ((a, b), link), bandwidth in zip(
            world.topology.given.items(), world.topology.bandwidths(0.0).tolist(), strict=True
        )
    ]
    return {"pools": pools, "links": links if few else []}
