"""Jobs that had room, but not enough to be safe.

Trying them all at every step would be slow. A few return to the waitlist when monitoring may show something new.
"""

import math
from collections import Counter

from sim import Cluster, Holdback, Job, Waiting

DEPTH = 12
"""So many are tried again at a time, and two more for each job that has started since."""
LULL = 12
"""The most monitoring steps from a change to the next try. Each try in vain adds a step, up to this."""


class Held(Holdback):
    """Decides how many to take back, and when."""

    def __init__(self) -> None:
        super().__init__()
        self._tries: Counter[int] = Counter()
        self._started, self._count, self._in_vain = 0, 0, 0

    def hold(self, waiting: Waiting) -> None:
        """Each failure moves a job back, so that a few hard cases do not hide the others."""
        self._tries[waiting.job.id] += 1
        self.add(waiting, waiting.order * self._tries[waiting.job.id])

    def started(self, job: Job) -> None:
        self._started += 1
        if self._tries.pop(job.id, 0):
            self._in_vain = 0

    def restore(self, cluster: Cluster) -> list[Waiting]:
        """The jobs to try again in the round that begins."""
        self._count = len(self.jobs)
        if not self.is_due(cluster):
            return []
        most, self._started, self._in_vain = DEPTH + 2 * self._started, 0, self._in_vain + 1
        return self.take(most)

    def set_alarm(self, cluster: Cluster) -> None:
        """Call at the end of each round."""
        if not self.jobs:
            self._started, self._in_vain = 0, 0
            return
        changed = cluster.stopped or self._started or len(self.jobs) != self._count
        steps = min(self._in_vain + 1, LULL) if changed else LULL if cluster.freed else math.inf
        self.until(cluster.next_step_s(steps), cluster)
