"""A job that has waited too long gets EASY's reservation, so that putting small jobs first starves nobody.

"Too long" is measured against the longest wait so far, so it suits a trace of seconds as it does one of weeks.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedulers.forecast_driven.sizing import Sizer
from schedulers.shared.backlog import Backlog
from schedulers.shared.calendar import Calendar
from schedulers.shared.reservation import Reservation
from schedulers.shared.run_times import UNKNOWN_S
from sim import SLIVER_S, Cluster, Job, Loop, Part, Placement, Resources, Waiting

RECORD = 0.25
"""A job is overdue once it has waited for this part of the longest wait so far.

An overdue job then waits about as long as under EASY, so the longest wait tends to 1 ÷ (1 − this) times EASY's.
"""
STARTS = 3
"""And only once so many other jobs have started since it came. Fewer cannot have kept it waiting for long."""
EXPRESS = 0.25
"""Jobs of at most this part of an overdue job's width may still overtake it, with half that part of its work."""


class Entry(NamedTuple):
    waiting: Waiting
    starts: int
    """How many jobs had started when it came."""


class Overdue(Part):
    """Serves the queue: a few small jobs, the overdue jobs in turn, and then any that do not delay those."""

    def __init__(self, sizer: Sizer) -> None:
        self._sizer, self._calendar = sizer, Calendar("doubling", sizer.longest_s, sizer.long_s)
        self.brings = [self._calendar]
        self._entries: dict[int, Entry] = {}
        self._oldest: list[tuple[float, int]] = []
        """A heap of when each job's wait begins to count. A job that has left stays until it is on top.

        A job with a deadline first gives way to those that can still be on time, until it is late by all its time.
        """
        self._starts, self._record_s, self._express = 0, 0.0, 0.0
        self._behind: Backlog | None = None
        """The jobs that have had enough free capacity while some job was overdue. A compiled loop sifts them."""
        self.head: Waiting | None = None
        """The job that has the reservation, with sizes that include its margin."""
        self._head_since_s = 0.0

    def enlist(self, waiting: Waiting) -> None:
        if (job := waiting.job).id in self._entries:
            return
        allowed_s = job.deadline_s - job.submit_s if job.deadline_s < math.inf else 0.0
        heapq.heappush(self._oldest, (job.submit_s + 2 * allowed_s, job.id))
        self._entries[job.id] = Entry(waiting, self._starts)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        job, self._starts = placement.job, self._starts + 1
        if job.id in self._entries:
            if not cluster.ran_s(job):
                self._record_s = max(self._record_s, cluster.now - job.submit_s)
            self.on_withdraw(job, cluster)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._entries.pop(job.id, None)
        if self._behind:
            self._behind.discard(job)
        if self.is_head(job):
            self.head = None

    def is_head(self, job: Job) -> bool:
        return self.head is not None and self.head.job.id == job.id

    def unpooled(self, job: Job, cluster: Cluster) -> Sequence[Resources] | None:
        """The sizes with its own margin, if the job has been first in vain for as long as it would run."""
        if not (self.head and self.is_head(job)):
            return None
        work_s = self._sizer.of(job).work_s
        due_s = self._head_since_s + (UNKNOWN_S if math.isnan(work_s) else work_s)
        if due_s > cluster.now + SLIVER_S:
            cluster.call_again(due_s)
            return None
        return self.head.sizes

    def serve(self, loop: Loop, cluster: Cluster) -> Iterator[Placement]:
        if not (self._next_head(loop, cluster) or self._behind):
            self._express = 0.0
            yield from loop.serve()
            return
        behind = self._gather(loop)
        yield from self._small_ones(behind, loop, cluster)
        while (head := self._next_head(loop, cluster)) and (
            placement := loop.place(self._entries[head.job.id].waiting)
        ):
            self._express += EXPRESS / 2 * self._sizer.of(head.job).footprint
            yield placement._replace(reason="it is overdue")
        if head and cluster.freed and cluster.pack(head.job, head.sizes):
            cluster.call_again(cluster.next_step_s())  # monitoring has yet to show what has come free
        yield from self._backfill(behind, loop, cluster)

    def _next_head(self, loop: Loop, cluster: Cluster) -> Waiting | None:
        while self._oldest and self._oldest[0][1] not in self._entries:
            heapq.heappop(self._oldest)
        if self._oldest and not self.head:
            since_s, job = self._oldest[0]
            waiting, starts = self._entries[job]
            if since_s + RECORD * self._record_s > cluster.now + SLIVER_S:
                cluster.call_again(since_s + RECORD * self._record_s)
            elif self._starts - starts >= STARTS:
                loop.withdraw(waiting.job)
                if self._behind:
                    self._behind.discard(waiting.job)
                self._head_since_s = cluster.now
                self.head = waiting._replace(sizes=self._sizer.padded(waiting.job, waiting.sizes))
        return self.head

    def _gather(self, loop: Loop) -> Backlog:
        if self._behind is None:
            self._behind = Backlog(False, None, loop.fresh_order, self._sizer.long_s)
        for line in loop.waitlist.due():
            if not loop.waitlist.blocked(line):
                self._behind.add(loop.waitlist.pop(line))
        self._behind.rank_afresh()
        return self._behind

    def _small_ones(self, behind: Backlog, loop: Loop, cluster: Cluster) -> Iterator[Placement]:
        """Small jobs hardly delay a wide one, which needs much of the cluster to drain anyway."""
        widest = EXPRESS * self._sizer.width(self.head.job) if self.head else 0.0
        for row in behind.in_order(behind.with_room(None, cluster))[:, None]:
            [waiting] = behind.jobs(row)
            work = self._sizer.of(waiting.job).footprint
            if work > self._express or self._sizer.width(waiting.job) > widest:
                return
            if not (placement := loop.place(waiting)):
                return
            self._express -= work
            yield placement

    def _backfill(self, behind: Backlog, loop: Loop, cluster: Cluster) -> Iterator[Placement]:
        if not len(rows := behind.with_room(None, cluster)):
            return
        # The devices that are fullest now are reserved first, which leaves the most for others to use meanwhile.
        reservation = (
            self._calendar.reserve(
                self.head, lambda size, devices: -cluster.slots(size, devices).astype(float)
            )
            if self.head
            else Reservation.of_nothing(cluster)
        )
        for waiting in behind.jobs(rows) if cluster.explaining and self.head else ():
            cluster.explain(
                waiting.job, f"it might delay job {self.head and self.head.job.id}, which is overdue"
            )
        for waiting in behind.hopeful(rows, reservation, cluster):
            if wanted := loop.place(waiting):
                yield from filter(None, [self._calendar.beside(reservation, wanted, loop)])
            elif cluster.pack(waiting.job, waiting.sizes):
                behind.remove(waiting)
                loop.slots.place.decline(waiting, cluster)
