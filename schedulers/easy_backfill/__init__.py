"""EASY backfilling (Lifka, JSSPP 1995; Mu'alem and Feitelson, IEEE TPDS 2001)."""

from collections.abc import Iterator
from functools import partial

from schedulers.easy_backfill.passed_over import PassedOver
from schedulers.easy_backfill.reservation import Calendar, Reservation
from sim import Cluster, Greedy, Placement, Queue, Waiting, Waitlist


class EasyBackfill(Greedy):
    """Arrival order. A later job may overtake only if it is not expected to delay the head of the queue."""

    _calendar: Calendar
    _keeps_books = True

    def __init__(self) -> None:
        self._passed = PassedOver()

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        if not hasattr(self, "_calendar"):
            self._calendar = Calendar(cluster)
        self._calendar.drop_stopped()
        for placement in super().schedule(queue, cluster):
            self._calendar.add(placement)
            yield placement

    def serve(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        while waitlist:
            head = waitlist.head(line := waitlist.first())
            if (placement := self.place(head.job, head.sizes, cluster)) is None:
                yield from self._backfill(head, waitlist, cluster)
                return
            waitlist.pop(line)
            self._passed.restore_all(waitlist)
            yield placement

    def _backfill(self, head: Waiting, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        if refused := not waitlist.blocked(line := waitlist.first()):  # it has room, but not to its liking
            waitlist.pop(line)
            cluster.call_again(cluster.now + cluster.step_s)
        passed, reservation = self._passed, None
        if passed.jobs:
            reservation = self._calendar.reserve(head.job, head.sizes)
            passed.review(reservation, waitlist, cluster)
        for line in waitlist.due():
            waiting = waitlist.head(line)
            if placement := self.place(waiting.job, waiting.sizes, cluster):
                waitlist.pop(line)
                reservation = reservation or self._calendar.reserve(head.job, head.sizes)
                if harmless := self._beside(reservation, placement, cluster):
                    yield harmless._replace(reason=f"backfilled ahead of job {head.job.id}")
                else:
                    passed.add(waiting)
                    cluster.explain(waiting.job, f"it might delay job {head.job.id}, the head of the queue")
            elif waitlist.blocked(line):
                continue  # nothing has changed, and which lines are tried in vain must not matter
            else:
                self.decline(waitlist.pop(line), cluster)
            if reservation:
                passed.restore_next(reservation, waitlist, cluster)
        if reservation:
            passed.note(reservation, cluster)
        if refused:
            waitlist.add(head)

    def _beside(self, reservation: Reservation, wanted: Placement, cluster: Cluster) -> Placement | None:
        """The wanted placement if it leaves the reservation whole, else one in the spare room."""
        if reservation.admit(self._calendar.bookings(wanted)):
            return wanted
        score = partial(self.score, wanted.job, cluster=cluster)
        other = reservation.spare(cluster).pack(wanted.job, wanted.sizes, score, self.scatter)
        fits = other and cluster.plan().try_hold(other)  # its shares may fall on other cards there
        return other if other and fits and reservation.admit(self._calendar.bookings(other)) else None
