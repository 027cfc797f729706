"""Jobs that had room, but not enough to be safe.

Trying them all at every step would be slow. A few return to the waitlist when monitoring may show something new.
"""

import heapq
import math
from collections import Counter

from sim import Cluster, Job, Waiting, Waitlist

DEPTH = 12
"""So many are tried again at a time, and two more for each job that has started since."""
LULL = 12
"""The most monitoring steps from a change to the next try. Each try in vain adds a step, up to this."""


class Held:
    waitlist: Waitlist

    def __init__(self) -> None:
        self._heap: list[tuple[float, Waiting]] = []
        self._tries: Counter[int] = Counter()
        self._due_s, self._started, self._count, self._in_vain = math.inf, 0, 0, 0

    def add(self, waiting: Waiting) -> None:
        """Each failure moves a job back, so that a few hard cases do not hide the others."""
        self._tries[waiting.job.id] += 1
        heapq.heappush(self._heap, (waiting.order * self._tries[waiting.job.id], waiting))

    def started(self, job: Job) -> None:
        self._started += 1
        if self._tries.pop(job.id, 0):
            self._in_vain = 0

    def restore(self, cluster: Cluster) -> None:
        """At the start of each call of the scheduler."""
        self._count = len(self._heap)
        if cluster.now + 1e-6 >= self._due_s:
            for _ in range(min(DEPTH + 2 * self._started, len(self._heap))):
                self.waitlist.add(heapq.heappop(self._heap)[1])
            self._due_s, self._started, self._in_vain = math.inf, 0, self._in_vain + 1

    def set_alarm(self, cluster: Cluster) -> None:
        """At its end."""
        if not self._heap:
            self._due_s, self._started, self._in_vain = math.inf, 0, 0
            return
        changed = cluster.stopped or self._started or len(self._heap) != self._count
        steps = min(self._in_vain + 1, LULL) if changed else LULL if cluster.freed else math.inf
        self._due_s = min(self._due_s, (int(cluster.now / cluster.step_s + 1e-9) + steps) * cluster.step_s)
        cluster.call_again(self._due_s)
