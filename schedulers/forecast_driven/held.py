"""Jobs that had room, but not enough to be safe.

Trying them all at every step would be slow. A few return to the waitlist when monitoring may show something new.
"""

import math
from collections import Counter

from sim import Cluster, Holdback, Job, Waiting, Waitlist

DEPTH = 12
"""So many are tried again at a time, and two more for each job that has started since."""
LULL = 12
"""The most monitoring steps from a change to the next try. Each try in vain adds a step, up to this."""


class Held(Holdback):
    """Decides how many to take back, and when."""

    waitlist: Waitlist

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

    def restore(self, cluster: Cluster) -> None:
        """At the start of each call of the scheduler."""
        self._count = len(self.jobs)
        if self.is_due(cluster):
            for waiting in self.take(DEPTH + 2 * self._started):
                self.waitlist.add(waiting)
            self._started, self._in_vain = 0, self._in_vain + 1

    def set_alarm(self, cluster: Cluster) -> None:
        """At its end."""
        if not self.jobs:
            self._started, self._in_vain = 0, 0
            return
        changed = cluster.stopped or self._started or len(self.jobs) != self._count
        steps = min(self._in_vain + 1, LULL) if changed else LULL if cluster.freed else math.inf
        self.until(cluster.next_step_s(steps), cluster)
