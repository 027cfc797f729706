"""Jobs that had enough free capacity, but were refused. Trying them all at every event would be slow."""

import math
from collections import Counter
from itertools import islice

from sim import Cluster, Holdback, Job, Waiting

DEPTH = 12
"""So many are tried again at a time, and two more for each job that has started since."""


class Held(Holdback):
    """A few of them return to the waitlist at each monitoring step that may show something new."""

    def __init__(self) -> None:
        super().__init__()
        self._tries: Counter[int] = Counter()
        self._started, self._count = 0, 0

    def hold(self, waiting: Waiting) -> None:
        """Each failure moves a job back, so that a few hard cases do not hide the others."""
        self._tries[waiting.job.id] += 1
        self.add(waiting, waiting.order * self._tries[waiting.job.id])

    def started(self, job: Job) -> None:
        self._started += 1
        self._tries.pop(job.id, 0)

    def restore(self, cluster: Cluster) -> list[Waiting]:
        """The jobs to try again in the round that begins."""
        self._count = len(self.jobs)
        if not self.is_due(cluster):
            return []
        most, self._started = DEPTH + 2 * self._started, 0
        return self.take(most)

    def set_alarm(self, cluster: Cluster) -> None:
        """Call at the end of each round. Owners and links change without any job's start or end."""
        if not self.jobs:
            self._started = 0
            return
        changed = cluster.freed or self._started or len(self.jobs) != self._count
        jobs = (waiting.job for waiting in islice(self.jobs.values(), DEPTH))
        soon = changed or any(job.inputs or cluster.has_owner[job.tasks[0].devices].any() for job in jobs)
        self.until(cluster.next_step_s() if soon else math.inf, cluster)
