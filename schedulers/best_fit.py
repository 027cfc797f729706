"""Best fit, as the FGD authors' simulator scores it, but on memory as well as cores and GPUs."""

import numpy as np

from schedulers.shared.measures import ties_broken
from schedulers.shared.scales import once_per_workload, per_largest_device
from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Resources, kernel


class BestFit(Greedy):
    """The device with the least free capacity."""

    parts = {"place": "least free capacity"}

    def __init__(self, paper: bool = False) -> None:
        """With `paper`, it is the baseline of Weng et al. (ATC 2023): it ignores memory, and scores in whole points."""
        self.paper = paper

    @once_per_workload
    def _per_unit(self, job: Job, cluster: Cluster) -> Floats:
        return per_largest_device(job, cluster) * [1, not self.paper, 1]

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        per_unit = self._per_unit(job, cluster)
        room = _room_left(cluster.free, devices, per_unit)
        if self.paper:
            return ties_broken(np.floor(100 - 50 * (room - size @ per_unit) + EPS), devices, cluster)
        return ties_broken(np.rint(room / EPS) * -EPS, devices, cluster, step=EPS)


@kernel
def _room_left(free: Floats, devices: Ints, per_unit: Floats) -> Floats:
    room = np.empty(len(devices))
    for i, device in enumerate(devices):
        room[i] = (
            free[device, 0] * per_unit[0] + free[device, 1] * per_unit[1] + free[device, 2] * per_unit[2]
        )
    return room
