"""From a scenario's pools to arrays of devices."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints
from sim.model.devices import GPU_GB, Devices
from sim.model.topology import Topology
from sim.scenario.pools import PRESETS, Pool
from sim.scenario.schema import Scenario

_SHAPE = ["gpu_type", "cores", "memory", "gpus"]
Columns = dict[str, NDArray[Any]]
"""A table as plain arrays. A sweep builds the devices at every point, and pandas takes ten times as long."""


def build_devices(scenario: Scenario, machines: Mapping[str, pd.DataFrame], topology: Topology) -> Devices:
    """`machines` has the machine table of each pool with a `source`."""
    pools = [_devices(name, pool, machines.get(name), topology) for name, pool in scenario.pools.items()]
    if (count := sum(map(len, pools))) > limits.DEVICES:
        raise ContinuumError(f"{count:,} devices are over the limit of {limits.DEVICES:,}.")
    return Devices(*(np.concatenate([getattr(it, field.name) for it in pools]) for field in fields(Devices)))


def _devices(name: str, pool: Pool, table: pd.DataFrame | None, topology: Topology) -> Devices:
    machines = _machines(name, pool, table)
    capacity = np.column_stack([machines[key] for key in ("cores", "memory", "gpus")]).astype(float)
    gpu_type, count = machines["gpu_type"].astype(str), len(capacity)
    return Devices(
        name=np.array([f"{name}/{index}" for index in range(count)]),
        pool=np.full(count, name),
        tier=np.full(count, pool.tier),
        kind=machines["kind"].astype(str),
        site=_sites(name, pool, count, topology),
        capacity=capacity,
        overcommit=np.full(count, pool.overcommit, float),
        speed=machines["speed"].astype(float),
        gpu_type=gpu_type,
        gpu_memory=np.full(count, pool.gpu_memory or np.where(gpu_type == "V100M32", 32, GPU_GB), float),
        has_owner=np.full(count, pool.owner_load is not None),
        interference=np.full((count, 2), pool.factors),
        cache=np.full(count, np.inf if pool.cache is None else pool.cache, float),
        keep_alive_s=np.full(count, np.inf if pool.keep_alive is None else pool.keep_alive, float),
        boot_s=np.full(count, pool.boot, float),
        hourly_price=np.full(count, pool.price.device, float),
        **_power(pool, capacity[:, 0], capacity[:, 2]),
        **_bills(pool, count),
    )


def _machines(name: str, pool: Pool, table: pd.DataFrame | None) -> Columns:
    """One row a device. What the pool states overrides its table or preset."""
    known = _preset(pool.preset) if table is None else _columns(table, by_shape=bool(pool.count))
    total = len(known["row"])
    count = pool.count or total
    rows = (2 * np.arange(count) + 1) * total // (2 * count)  # keeps the mix
    values: dict[str, Any] = {"gpus": 0, "gpu_type": "", "speed": 1.0, "kind": name}
    values |= {key: column[rows] for key, column in known.items()}
    values |= pool.model_dump(include={*_SHAPE, "speed", "kind"}, exclude_none=True)
    machines = {key: np.full(count, value) for key, value in values.items()}
    sound = (
        (machines["cores"] > 0)
        & (machines["memory"] > 0)
        & np.isin(machines["gpus"], range(limits.CARDS + 1))
    )
    for row in machines["row"][~sound]:
        raise ContinuumError(
            f"pools.{name}: the machine in row {row} needs cores, memory and 0 to {limits.CARDS} GPUs."
        )
    return machines


def _preset(name: str | None) -> Columns:
    shapes = PRESETS[name] if name else [{"count": 1}]
    rows = np.repeat(np.arange(len(shapes)), [shape["count"] for shape in shapes])
    return {"row": rows} | {key: np.array([shape[key] for shape in shapes])[rows] for key in shapes[0]}


def _columns(table: pd.DataFrame, by_shape: bool) -> Columns:
    table = table.sort_values(_SHAPE, kind="stable") if by_shape else table
    return {str(key): column.to_numpy() for key, column in table.items()} | {"row": table.index.to_numpy()}


def _sites(name: str, pool: Pool, count: int, topology: Topology) -> Ints:
    """The devices are shared out evenly, in order."""
    sites = pool.site_names(name)
    if len(sites) > count:
        raise ContinuumError(f"pools.{name}: {count} devices cannot fill {len(sites)} sites.")
    number = {site: index for index, site in enumerate(topology.sites)}
    return np.array([number[site] for site in sites], np.int64)[np.arange(count) * len(sites) // count]


def _power(pool: Pool, cores: Floats, gpus: Floats) -> Columns:
    """Every default here is assumed."""
    (idle, busy), given = (0.7, 0.9) if pool.tier == "edge" else (1.5, 3.0), pool.power
    power = np.empty((len(cores), 3))
    power[:, 0] = idle * cores + 30 * gpus if given.idle is None else given.idle
    power[:, 1] = busy if given.cpu is None else given.cpu / cores
    power[:, 2] = given.gpu
    sleep_w = power[:, 0] if given.sleep is None else given.sleep
    return {"power": power, "sleep_w": np.full(len(cores), sleep_w, float)}


def _bills(pool: Pool, count: int) -> Columns:
    """Every default here is assumed."""
    rented = {"cpu": 0.03, "memory": 0.004, "gpu": 1.0, "energy": 0.0}
    owned = {"cpu": 0.0, "memory": 0.0, "gpu": 0.0, "energy": 0.2}
    price = (rented if pool.tier == "cloud" else owned) | pool.price.model_dump(
        include=set(rented), exclude_none=True
    )
    follows = {"price_signal": price["energy"], "carbon_signal": pool.carbon}
    price["energy"], carbon = (0.0 if isinstance(given, str) else given for given in follows.values())
    return {
        "price": np.full((count, len(price)), list(price.values()), float),
        "carbon": np.full(count, carbon, float),
        **{key: np.full(count, given if isinstance(given, str) else "") for key, given in follows.items()},
    }
