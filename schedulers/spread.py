"""After the `LeastAllocated` score of the Kubernetes scheduler."""

from schedulers.shared.measures import inverse, ties_broken
from sim import Cluster, Floats, Greedy, Ints, Job, Resources


class Spread(Greedy):
    """The device that keeps the largest share of its resources free."""

    parts = {"place": "most free capacity"}

    scatter = True

    def setup(self, cluster: Cluster) -> None:
        self._per_unit = inverse(cluster.capacity)

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        left = (cluster.free.take(devices, axis=0) - size) * self._per_unit.take(devices, axis=0)
        share = left @ [1.0, 1.0, float(size.gpu > 0)]  # GPUs count only for a job that wants one
        return ties_broken(share.round(9), devices, cluster, step=1e-9)
