"""EASY backfilling, and its variants up to EASY++, by the rules of Gaussier et al. (SC 2015)."""

import math
from collections.abc import Iterator
from typing import Literal

from schedulers.shared.backlog import Backlog
from schedulers.shared.calendar import CORRECTIONS, Calendar
from schedulers.shared.reservation import Reservation
from sim import Cluster, Greedy, Job, Placement, Waiting, Waitlist


class EasyBackfill(Greedy):
    """A later job may overtake only if it is not expected to delay the head of the queue."""

    parts = {"reserve": "for the head of the queue"}

    def __init__(
        self,
        backfill_order: Literal["arrival", "shortest"] = "arrival",
        correction: Literal["none", "increments", "requested", "doubling"] = "none",
        after_s: float | None = None,
    ) -> None:
        """`backfill_order` says which jobs overtake first, and `correction` how an estimate grows once it is outrun.

        With `after_s`, the head is the oldest job, and only once it was submitted that long ago.
        """
        if backfill_order not in ("arrival", "shortest"):
            raise ValueError(f"backfill_order must be 'arrival' or 'shortest', not '{backfill_order}'")
        if correction not in CORRECTIONS:
            raise ValueError(f"correction must be one of {', '.join(CORRECTIONS)}, not '{correction}'")
        if not 0 <= (after_s or 0) < math.inf:
            raise ValueError("after_s must be 0 or more")
        self.backfill_order, self.correction, self.after_s = backfill_order, correction, after_s
        self._calendar = Calendar(correction)
        self.brings = [self._calendar]

    def setup(self, cluster: Cluster) -> None:
        self._backlog = Backlog(self.backfill_order == "shortest", self.after_s, self.loop.fresh_order)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._backlog.discard(job)

    def enlist(self, waiting: Waiting) -> None:
        self._backlog.add(waiting)

    def serve(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        backlog = self._backlog
        while (head := backlog.head(cluster.now)) and (placement := self.loop.place_or_retry(head)):
            backlog.remove(head)
            yield placement
        yield from self._backfill(head, cluster)

    def _backfill(self, head: Waiting | None, cluster: Cluster) -> Iterator[Placement]:
        backlog = self._backlog
        if not len(rows := backlog.with_room(head, cluster)):
            return
        reservation = self._calendar.reserve(head) if head else Reservation.of_nothing(cluster)
        for waiting in backlog.jobs(rows) if cluster.explaining and head else ():
            cluster.explain(waiting.job, f"it might delay job {head and head.job.id}, the head of the queue")
        for waiting in backlog.hopeful(rows, reservation, cluster):
            wanted = self.loop.place_or_retry(waiting)
            if wanted and (harmless := self._calendar.beside(reservation, wanted, self.loop)):
                backlog.remove(waiting)
                reason = f"backfilled ahead of job {head.job.id}" if head else harmless.reason
                yield Placement(harmless.job, harmless.devices, harmless.sizes, reason)
