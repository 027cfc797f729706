"""Discretised least attained service, as in the simulator of Tiresias (Gu et al., NSDI 2019)."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import count

from schedulers.shared.measures import gpus
from sim import SLIVER_S, Cluster, Greedy, Job, Outcome, Placement, Preempt, Queue

SOONEST_S = 1.0
"""It looks again no sooner than this, or a job that restores just below a limit would wake it without end."""
PLACES = 2**40
"""Room for the places in one queue."""


class Tiresias(Greedy):
    """A job sinks to a lower queue each time its GPU-seconds reach a limit. Higher queues preempt lower ones."""

    parts = {"order": "queues of attained service", "revise": "preempt by rank"}

    preemptive = True

    def __init__(self, limits: Sequence[float] = (3250, 7200)) -> None:
        """`limits` are in GPU-seconds, one for each queue but the last."""
        if not all(low < high for low, high in zip([0, *limits], [*limits, math.inf], strict=True)):
            raise ValueError("limits must be above 0 and rising, such as [3250, 7200]")
        self.limits = limits
        self._level: dict[int, int] = {}
        self._place: dict[int, int] = {}
        """By job, its queue and its place there."""
        self._holding: set[int] = set()
        self._front, self._back = count(-1, -1), count()

    def order(self, job: Job, cluster: Cluster) -> float:
        return self._level[job.id] * PLACES + self._place[job.id]

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._holding.add(placement.job.id)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._holding.remove(job_id)

    def revise(self, queue: Queue, cluster: Cluster) -> Iterable[Preempt]:
        # Running jobs move ahead of the waiting ones, so that the jobs of one queue do not preempt each other.
        for key in sorted(self._holding, key=lambda key: self._place.get(key, math.inf), reverse=True):
            self._place[key] = next(self._front)
        present = [*queue.arrived, *(running.job for running in cluster.running())]
        for job in sorted(present, key=lambda job: job.id):
            level = bisect_right(self.limits, gpus(job) * cluster.ran_s(job) + SLIVER_S)
            if level != self._level.get(job.id):
                self._level[job.id], self._place[job.id] = level, next(self._back)
        self._await_demotion(present, queue, cluster)
        return ()

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        self._await_demotion((running.job for running in cluster.running()), queue, cluster)
        return ()

    def on_end(self, job: Job, outcome: Outcome, cluster: Cluster) -> None:
        self._level.pop(job.id, None)
        self._place.pop(job.id, None)

    def _await_demotion(self, jobs: Iterable[Job], queue: Queue, cluster: Cluster) -> None:
        for job in jobs:
            if (level := self._level[job.id]) < len(self.limits) and job not in queue:
                left_s = self.limits[level] / gpus(job) - cluster.ran_s(job)
                cluster.call_again(cluster.now + max(left_s, SOONEST_S))
