"""Discretised least attained service, as in the simulator of Tiresias (Gu et al., NSDI 2019)."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import count

from schedulers.shared.measures import gpus
from sim import SLIVER_S, Cluster, Greedy, Job, Outcome, Placement, Preempt, Queue, Running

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
        self._soonest_s: dict[int, float] = {}
        """By running job, a time before which it cannot reach its next limit."""

    def order(self, job: Job, cluster: Cluster) -> float:
        return self._level[job.id] * PLACES + self._place[job.id]

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._holding.add(placement.job.id)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._holding.remove(job_id)
        self._soonest_s.pop(job_id, None)

    def on_move(self, running: Running, cluster: Cluster) -> None:
        self._soonest_s.pop(running.job.id, None)  # it may have more GPUs now

    def revise(self, queue: Queue, cluster: Cluster) -> Iterable[Preempt]:
        # Running jobs move ahead of the waiting ones, so that the jobs of one queue do not preempt each other.
        if self._place.keys() != self._holding:
            for key in sorted(self._holding, key=lambda key: self._place.get(key, math.inf), reverse=True):
                self._place[key] = next(self._front)
        near = self._near_a_limit(cluster)
        for job in sorted([*queue.arrived, *near], key=lambda job: job.id):
            level = bisect_right(self.limits, gpus(job) * cluster.ran_s(job) + SLIVER_S)
            if level != self._level.get(job.id):
                self._level[job.id], self._place[job.id] = level, next(self._back)
        self._await_demotion(near, cluster)
        return ()

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        self._await_demotion(self._near_a_limit(cluster), cluster)
        return ()

    def on_end(self, job: Job, outcome: Outcome, cluster: Cluster) -> None:
        self._level.pop(job.id, None)
        self._place.pop(job.id, None)

    def _near_a_limit(self, cluster: Cluster) -> list[Job]:
        soonest_s, by_s = self._soonest_s.get, cluster.now + SOONEST_S
        return [each.job for each in cluster.running() if soonest_s(each.job.id, 0.0) <= by_s]

    def _await_demotion(self, near: Iterable[Job], cluster: Cluster) -> None:
        for job in near:
            self._soonest_s[job.id] = self._limit_at_s(job, cluster)
        jobs, at_s = {each.job.id: each.job for each in cluster.running()}, math.inf
        for key in sorted(jobs, key=self._soonest_s.__getitem__):
            if self._soonest_s[key] >= at_s:
                break
            self._soonest_s[key] = self._limit_at_s(jobs[key], cluster)  # it may have paused meanwhile
            at_s = min(at_s, self._soonest_s[key])
        if at_s < math.inf:
            cluster.call_again(max(at_s, cluster.now + SOONEST_S))

    def _limit_at_s(self, job: Job, cluster: Cluster) -> float:
        """When the job reaches its next limit, if it runs from now on."""
        limit = self.limits[level] if (level := self._level[job.id]) < len(self.limits) else math.inf
        return cluster.now + (limit / gpus(job) - cluster.ran_s(job))
