"""The items that a workload's jobs need on their devices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.model.devices import Devices
from sim.model.topology import Topology
from sim.world.workload import Workload


class Item(NamedTuple):
    """Workloads that describe an item alike share its copies."""

    name: str
    gb: float
    setup_s: float
    site: int
    """Where it is pulled from, or -1."""


def items_of(workload: Workload, devices: Devices, topology: Topology) -> dict[str, Item]:
    """By name. Without the key `items` there are none, and `needs` costs nothing."""
    if not (given := workload.source.items):
        return {}
    tasks, table, where = workload.trace.tasks, workload.trace.items, f"workloads.{workload.name}.items"
    if "needs" not in tasks:
        raise ContinuumError(f"{where}: no job needs one. Give the trace a column `needs`.")
    needs = tasks.assign(needs=tasks["needs"].fillna("")).query("needs != ''")
    if (several := needs.groupby("number")["needs"].transform("nunique") > 1).any():
        raise ContinuumError(
            f"{where}: the tasks of the job '{needs['job'][several].iloc[0]}' need different items."
        )
    table = pd.DataFrame(columns=["size", "setup", "site"]) if table is None else table
    as_floats = table.add_suffix(".0", axis=0)  # as pandas saves a column of numbers that has gaps
    table = pd.concat([table, as_floats[~as_floats.index.isin(table.index)]])
    if (
        given.path
        and given.size is given.setup is None
        and (unlisted := ~needs["needs"].isin(table.index)).any()
    ):
        job, name = needs[["job", "needs"]][unlisted].iloc[0]
        raise ContinuumError(
            f"{where}: the job '{job}' needs '{name}', which is not in {given.path}. {suggest(name, table.index)}"
        )
    rows = table.reindex(needs["needs"].unique())
    sizes = rows["size"].astype(float).fillna(given.size or 0.0)
    times = rows["setup"].astype(float).fillna(given.setup or 0.0)
    places = rows["site"].fillna("").replace("", given.site or "")
    sites = {name: _site(name, devices, topology, where) for name in places.unique()}
    return {it.name: it for it in map(Item, rows.index, sizes, times, [sites[name] for name in places])}


def _site(name: str, devices: Devices, topology: Topology, where: str) -> int:
    if not name or name in topology.sites:
        return topology.sites.index(name) if name else -1
    if len(sites := np.unique(devices.site[devices.pool == name])) != 1:
        raise ContinuumError(
            f"{where}: '{name}' is no site, and no pool with just one. {suggest(name, topology.sites)}"
        )
    return int(sites[0])
