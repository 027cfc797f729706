"""Shortest remaining time first, and Tiresias' variant of it for GPUs."""

from schedulers.shared.measures import Service, expected_s, service_rate
from sim import Cluster, Greedy, Job

MOMENT_S = 1e-9


class ShortestRemaining(Greedy):
    """The job with the least predicted time left goes first, and preempts others to do so."""

    parts = {"order": "least time left", "revise": "preempt by rank"}

    preemptive = True

    def __init__(self, by: Service = "time") -> None:
        """With `gpu-time`, the time left is multiplied by the job's GPUs."""
        self.by, self._rate = by, service_rate(by)

    def order(self, job: Job, cluster: Cluster) -> float:
        ran_s, rate = cluster.ran_s(job), self._rate(job)
        left_s = max(map(expected_s, job.tasks)) - ran_s
        if left_s < 0:  # it has outrun its prediction, and would otherwise rank first for good
            left_s = ran_s
        # Equals keep the order that they had a moment ago, and a new job comes after them.
        return rate * left_s + (rate * MOMENT_S if ran_s else 1000 * MOMENT_S)
