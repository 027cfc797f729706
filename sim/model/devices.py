"""The devices of a continuum, as arrays with one row each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim.model.arrays import Floats, Ints

GPU_GB = 16
"""A GPU's memory, unless its pool or type says otherwise."""
RESOURCES = ("cpu", "memory", "gpu")
TIERS = ("cloud", "fog", "edge")
Names = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class Devices:
    name: Names
    pool: Names
    tier: Names
    kind: Names
    site: Ints
    capacity: Floats
    """Cores, GB and GPUs."""
    overcommit: Floats
    speed: Floats
    gpu_type: Names
    gpu_memory: Floats
    """GB per GPU."""
    has_owner: NDArray[np.bool_]
    interference: Floats
    """The factor for cores, and that for a GPU. 0 where jobs only share out the time."""
    cache: Floats
    """GB for items."""
    keep_alive_s: Floats
    """Infinite where only a policy puts a device to sleep."""
    boot_s: Floats
    power: Floats
    """Watts: when idle, per busy core and per busy GPU."""
    sleep_w: Floats
    """In place of the idle watts, while it sleeps or, if nothing puts it to sleep, while it holds no job."""
    price: Floats
    """Per core-hour, GB-hour, GPU-hour and kWh."""
    hourly_price: Floats
    """Per hour awake."""
    carbon: Floats
    """g per kWh."""
    price_signal: Names
    carbon_signal: Names
    """The signal that each of these two follows, or "". Where there is one, the constant is 0."""

    def __len__(self) -> int:
        return len(self.name)


def gpu_types(constraint: str) -> list[str]:
    """The types that a constraint such as `V100|T4` allows, in upper case."""
    return [name.strip().upper() for name in constraint.split("|")]
