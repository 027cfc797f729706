"""When a job with a deadline had better not start, and when it is lost.

Lost jobs give way to those that can still be on time, but only for a while, so that none starves.
"""

import heapq
import math
from collections.abc import Callable, Iterator

from schedulers.forecast_driven.costs import WORTH_WAITING
from sim import Cluster, Holdback, Job, Placement, Waiting

LOST = 0.95
"""A job is lost if it can wait no longer, and would add this many expected misses wherever it started."""
HARMLESS = 1.1
"""It may then add so many, its own included."""
GIVES_WAY = 2.0
"""Past its deadline, a job gives way for this many times the time that it was allowed."""
DEPTH = 4
"""A round ends once so many have been tried in vain."""


def can_wait(job: Job, work_s: float, cluster: Cluster) -> bool:
    """Whether it would still have some slack after another monitoring step."""
    return cluster.now + 2 * cluster.step_s < _latest_start_s(job, work_s)


def _latest_start_s(job: Job, work_s: float) -> float:
    task = job.tasks[0]
    return float(job.deadline_s - work_s / task.speeds[task.devices].max())


def _gives_way_until_s(job: Job) -> float:
    return job.deadline_s + GIVES_WAY * (job.deadline_s - job.submit_s)


class Lost(Holdback):
    """The lost jobs. They take turns at the room that the other waiting jobs have left."""

    def __init__(self) -> None:
        super().__init__()
        self._ends: list[tuple[float, int]] = []
        """When each has given way for long enough, and its ticket."""
        self._turns, self._serving = 0, False

    def tolerance(self, job: Job, work_s: float, cluster: Cluster) -> float:
        """The expected misses that a job may add by starting now, its own included."""
        if math.isinf(job.deadline_s) or math.isnan(work_s) or cluster.now >= _gives_way_until_s(job):
            return math.inf
        if self._serving:
            return HARMLESS
        if not can_wait(job, work_s, cluster):
            return LOST
        used = (cluster.now - job.submit_s) / (_latest_start_s(job, work_s) - job.submit_s)
        return WORTH_WAITING + (1 - WORTH_WAITING) * used

    def hold(self, waiting: Waiting, cluster: Cluster) -> None:
        heapq.heappush(self._ends, (_gives_way_until_s(waiting.job), waiting.ticket))
        self.add(waiting, self._turns)
        self.until(cluster.now, cluster)

    def restore(self, cluster: Cluster) -> Iterator[Waiting]:
        """Jobs that have given way for long enough wait like any other job again."""
        while self._ends and (self._ends[0][0] <= cluster.now or self._ends[0][1] not in self.jobs):
            if waiting := self.jobs.pop(heapq.heappop(self._ends)[1], None):
                yield waiting

    def serve(self, place: Callable[[Waiting], Placement | None], cluster: Cluster) -> Iterator[Placement]:
        """After all other jobs: when one has just been lost, and once a monitoring step."""
        if self.is_due(cluster):
            left: list[Waiting] = []
            self._turns, self._serving = self._turns + 1, True
            while self.jobs and len(left) < DEPTH:
                [waiting] = self.take(1)
                if placement := place(waiting):
                    yield placement
                else:
                    left.append(waiting)
            self._serving = False
            for waiting in left:
                self.add(waiting, self._turns)
        if self.jobs:
            self.until(cluster.next_step_s(), cluster)
