"""Use that moves while a job runs."""

from dataclasses import dataclass

from sim.model.arrays import Floats, Ints
from sim.model.devices import RESOURCES

USED = (*RESOURCES, "gpu_memory")
"""The columns of a sample: cores, GB, GPU time, and GB on the instance's GPUs."""
PEAKS = ("memory", "gpu_memory")
"""Where several samples become one, these columns keep their highest value, and the others their mean."""


@dataclass(frozen=True, eq=False)
class Usage:
    """Series of samples, laid end to end. A sample holds until the next, and the last until its instance ends."""

    time_s: Floats
    """The work that is done by then or, for a service, the time since its submission. Each series begins at 0."""
    values: Floats
    """The columns of `USED`, for one instance. A column that does not move is NaN throughout its series."""
    first: Ints
    """The first sample of each series, and the one after the last."""
    step_s: float | None = None
    """The usual time between samples, if there is one."""
    capped: bool = False
    """Whether a request is known to cap the use, as a virtual machine's size does."""
