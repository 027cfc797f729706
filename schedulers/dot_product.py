"""The dot-product baseline of Weng et al. (ATC 2023)."""

import numpy as np

from schedulers.shared.measures import ties_broken
from schedulers.shared.scales import once_per_workload, per_largest_device
from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Resources


class DotProduct(Greedy):
    """The device whose free cores and GPUs have the smallest dot product with the task's."""

    parts = {"place": "smallest dot product"}

    @once_per_workload
    def _weights(self, job: Job, cluster: Cluster) -> Floats:
        return per_largest_device(job, cluster) ** 2 * [1, 0, 1]

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        product = cluster.free.take(devices, axis=0) @ (size * self._weights(job, cluster))
        points = np.floor(100 * (1 - product / 2) + EPS)  # whole ones, as a Kubernetes plugin gives
        return ties_broken(points, devices, cluster)
