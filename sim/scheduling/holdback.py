"""Holding jobs back until later."""

import heapq
import math

from sim.model.job import Job
from sim.model.rounding import SLIVER_S
from sim.scheduling.cluster import Cluster
from sim.scheduling.waitlist import Waiting


class Holdback:
    """Jobs that fit but should not start yet. They stay off the waitlist, or each event would try them all."""

    def __init__(self) -> None:
        self.jobs: dict[int, Waiting] = {}
        """By the job's id."""
        self._ranked: list[tuple[float, Waiting]] = []
        self._due_s = math.inf

    def add(self, waiting: Waiting, rank: float = 0.0) -> None:
        self.jobs[waiting.job.id] = waiting
        heapq.heappush(self._ranked, (rank, waiting))

    def discard(self, job: Job) -> None:
        self.jobs.pop(job.id, None)

    def until(self, at_s: float, cluster: Cluster) -> None:
        """Have the scheduler called by this time, or by an earlier one that is still to come. Say so in each call."""
        self._due_s = min(self._due_s, at_s)
        cluster.call_again(self._due_s)

    def is_due(self, cluster: Cluster) -> bool:
        return cluster.now + SLIVER_S >= self._due_s

    def take(self, most: int | None = None) -> list[Waiting]:
        """Take back all of them, in the order they came, or so many of the lowest rank."""
        self._due_s, taken = math.inf, []
        if most is None:
            taken, self.jobs, self._ranked = list(self.jobs.values()), {}, []
        while most and self.jobs and len(taken) < most:
            _, waiting = heapq.heappop(self._ranked)
            if self.jobs.get(waiting.job.id) is waiting:  # it may have been discarded
                taken.append(self.jobs.pop(waiting.job.id))
        return taken
