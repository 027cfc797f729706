"""When a waiting job will fit, if the running ones end as expected."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain, count, groupby
from typing import NamedTuple

import numpy as np

from schedulers.shared.measures import expected_s
from schedulers.shared.running import ByRunningJob
from sim import Cluster, Hold, Job, Placement, Resources, Space

EPS = 1e-9


class Booking(NamedTuple):
    """A running task."""

    end_s: float
    serial: int
    holds: list[Hold]


class Reservation:
    """The room that the head of the queue will need, and when."""

    def __init__(self, start_s: float, room: Space, placement: Placement | None) -> None:
        """A `start_s` that is unknown is minus infinity, so that no job counts as ending before it."""
        self.start_s, self._placement = start_s, placement
        self._left, self._holds = room, room.hold(placement) if placement else []
        self._spare: Space | None = None

    def spare(self, cluster: Cluster) -> Space:
        """The room that is free both now and then."""
        if self._spare is None:
            left = self._left
            self._spare = Space(np.minimum(left.free, cluster.free), np.minimum(left.cards, cluster.cards))
        return self._spare

    def admit(self, bookings: Iterable[Booking]) -> bool:
        """Take the room of those that will still be there, unless it is needed for the reservation."""
        holds = [hold for booking in bookings if booking.end_s > self.start_s + EPS for hold in booking.holds]
        devices, left = [hold.device for hold in holds], self._left
        _take(left, holds)
        enough = (left.free[devices] >= -EPS).all()
        if enough and ((left.cards[devices] >= -EPS).all() or self._change_cards()):
            self._spare = None
            return True
        left.release(holds)
        return False

    def _change_cards(self) -> bool:
        """Move the reservation to other cards of the same devices, if they will do."""
        self._left.release(self._holds)
        if self._placement and (holds := self._left.try_hold(self._placement)):
            self._holds = holds
            return True
        _take(self._left, self._holds)
        return False


class Calendar:
    """The running tasks, by expected end.

    The room of those from a cursor on is kept summed. One reservation is usually near the last, so the cursor
    moves little, however many tasks run.
    """

    def __init__(self, cluster: Cluster) -> None:
        """Nothing may be running yet."""
        self._cluster, self._all_cards = cluster, cluster.cards.copy()
        self._bookings: list[Booking] = []
        self._of_job: ByRunningJob[list[Booking]] = ByRunningJob()
        self._serials, self._cursor = count(), 0
        self._staying = Space(np.zeros_like(cluster.free), np.zeros_like(cluster.cards))

    def bookings(self, placement: Placement) -> list[Booking]:
        """What a job would hold, and until when, if it started now."""
        cluster, job, devices = self._cluster, placement.job, placement.devices
        start_s = cluster.now + (cluster.transfer_s(job.inputs)[devices].max() if job.inputs else 0.0)
        speed = min(map(job.tasks[0].speeds.item, devices))  # a gang goes at the pace of its slowest
        return [
            Booking(start_s + expected_s(job.tasks[task]) / speed, next(self._serials), list(holds))
            for task, holds in groupby(cluster.plan().hold(placement), lambda hold: hold.task)
        ]

    def add(self, placement: Placement) -> None:
        self._of_job[placement.job.id] = bookings = self.bookings(placement)
        for booking in bookings:
            self._bookings.insert(index := bisect_left(self._bookings, booking), booking)
            if index < self._cursor:
                self._cursor += 1
            else:
                self._staying.release(booking.holds)

    def drop_stopped(self) -> None:
        for booking in chain.from_iterable(self._of_job.drop_stopped(self._cluster)):
            del self._bookings[index := bisect_left(self._bookings, booking)]
            if index < self._cursor:
                self._cursor -= 1
            else:
                _take(self._staying, booking.holds)

    def reserve(self, job: Job, sizes: Sequence[Resources]) -> Reservation:
        """The earliest start. A job that lacks devices even once all have ended reserves nothing."""
        cluster = self._cluster
        whole = cluster.free + cluster.allocated

        def room(ended: int) -> Space:
            self._move(ended)
            # No less than is free now, since some instances of a task may have ended already.
            free = np.maximum(whole - self._staying.free, cluster.free)
            cards = np.maximum(self._all_cards - self._staying.cards, cluster.cards)
            free[:, 2] = cards @ np.ones(cards.shape[1])
            return Space(free, cards)

        def fits(ended: int) -> bool:
            return room(ended).pack(job, sizes) is not None

        low, high, step, last = self._cursor, self._cursor, 1, len(self._bookings)
        while high < last and not fits(high):
            low, high, step = high + 1, min(high + step, last), 2 * step
        while low > 0 and fits(low - 1):
            low, high, step = max(low - step, 0), low - 1, 2 * step
        ended = bisect_left(range(last), True, low, high, key=fits)
        start_s = self._bookings[ended - 1].end_s if ended else math.inf
        if start_s < math.inf:
            ended = bisect_left(self._bookings, (start_s + EPS, math.inf))  # all that end at that moment
        left = room(ended)
        placement = left.pack(job, sizes)
        return Reservation(start_s if placement and start_s < math.inf else -math.inf, left, placement)

    def _move(self, cursor: int) -> None:
        _take(
            self._staying,
            (hold for booking in self._bookings[self._cursor : cursor] for hold in booking.holds),
        )
        self._staying.release(
            hold for booking in self._bookings[cursor : self._cursor] for hold in booking.holds
        )
        self._cursor = cursor


def _take(space: Space, holds: Iterable[Hold]) -> None:
    """Take exactly these cards, whether or not there is room."""
    space.release(Hold(task, device, -number, size, cards) for task, device, number, size, cards in holds)
