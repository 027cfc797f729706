"""Least attained service: it favours short jobs without knowing which they are."""

from schedulers.shared.measures import Service, service_rate
from sim import Cluster, Greedy, Job


class LeastAttained(Greedy):
    """The job that has run least goes first, and preempts others to do so."""

    parts = {"order": "attained service", "revise": "preempt by rank"}

    preemptive = True

    def __init__(self, by: Service = "time", period_s: float = 60.0) -> None:
        """With `gpu-time`, the time run is multiplied by the job's GPUs. Jobs take turns every `period_s`."""
        self.by, self.period_s, self._rate = by, period_s, service_rate(by)

    def order(self, job: Job, cluster: Cluster) -> float:
        return self._rate(job) * cluster.ran_s(job)
