"""Smallest job first, which needs no prediction."""

from schedulers.shared.measures import total
from schedulers.shared.scales import once_per_workload, per_contested_capacity
from sim import Cluster, Floats, Greedy, Job


class SmallestFirst(Greedy):
    """The job whose request is the smallest share of the cluster goes first."""

    parts = {"order": "smallest"}

    @once_per_workload
    def _per_unit(self, job: Job, cluster: Cluster) -> Floats:
        return per_contested_capacity(job, cluster)

    def order(self, job: Job, cluster: Cluster) -> float:
        return float((total(job, (task.request for task in job.tasks)) * self._per_unit(job, cluster)).max())
