"""Shortest job first on predicted durations, as in the simulator that comes with Alibaba's 2020 GPU trace."""

from schedulers.shared.measures import expected_s
from sim import Cluster, Greedy, Job


class ShortestFirst(Greedy):
    """The shortest predicted, or else requested, duration goes first. Unknown ones go last."""

    parts = {"order": "shortest"}

    def order(self, job: Job, cluster: Cluster) -> float:
        return max(map(expected_s, job.tasks))
