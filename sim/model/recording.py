"""Use over time, of a device's owner or of a job, and a forecast of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.model.arrays import Floats, part_of


@dataclass(frozen=True, eq=False)
class Recording:
    """Evenly spaced samples of what a device's owner uses, or an instance of a job."""

    name: str
    values: Floats
    """One row a step and one column a feature."""
    features: tuple[str, ...] = ("cpu", "memory")
    """Always `cpu` (cores) and `memory` (GB) first. Raspberry Pi recordings go on with `cpu_user`,
    `cpu_system`, `cpu_idle` (CPU-seconds per step) and `memory_percent`, and a GPU workload's with `gpu`
    (GPU time) and `gpu_memory` (GB)."""
    step_s: float = 5.0
    cores: float = 4.0
    """The size of the device that was recorded. For a job, the most cores that it could use."""
    labels: NDArray[np.str_] | None = None
    """What the owner was doing at each step. For scoring only: forecasters never get it."""
    group: str = ""
    """For a job, the name that it shares with the jobs of which it is a recurrence."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, steps: slice) -> "Recording":
        labels = None if self.labels is None else self.labels[steps]
        return replace(self, values=self.values[steps], labels=labels)

    def split(self, share: float) -> tuple["Recording", "Recording"]:
        """The training part and the held-out part."""
        cut = part_of(len(self), share)
        return self[:cut], self[cut:]


class Forecast(NamedTuple):
    """The next steps of a recording."""

    values: Floats
    """The expected load, or the quantile that was asked for: steps × features."""
    states: Floats | None = None
    """For a model with hidden usage states, the probability of each: steps × states."""
    state_values: Floats | None = None
    """The mean load in each of those states: states × features."""
