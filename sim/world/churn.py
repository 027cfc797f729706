"""When devices go and return. The times depend on the seed and the device, never on the policy."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim.errors import ContinuumError
from sim.model.draws import stream
from sim.scenario.pools import Churn
from sim.world.world import World


class DeviceChurn(NamedTuple):
    """The comings and goings of one device, for one entry of its pool's `churn`."""

    device: int
    churn: Churn
    spells: Iterator[tuple[float, float]]
    """Pairs of a time up and a time down."""


def churn_of(world: World) -> Iterator[DeviceChurn]:
    for name, pool in world.scenario.pools.items():
        members = np.flatnonzero(world.devices.pool == name).tolist()
        for index, churn in enumerate(pool.churn):
            if max(churn.devices, default=0) >= len(members):
                raise ContinuumError(
                    f"pools.{name}.churn: its devices are numbered from 0 to {len(members) - 1}."
                )
            for member in churn.devices or range(len(members)):
                yield DeviceChurn(
                    members[member], churn, _spells(churn, world.seed, f"churn {index} of {name}/{member}")
                )


def _spells(churn: Churn, seed: int, purpose: str) -> Iterator[tuple[float, float]]:
    if churn.up is None:
        yield churn.at or 0.0, churn.down or math.inf
        return
    rng, mean = stream(seed, purpose), math.gamma(1 + 1 / churn.shape)
    while True:
        up, down = (rng.weibull(churn.shape, 2) / mean).tolist()
        yield churn.up * up, (churn.down or math.inf) * down
