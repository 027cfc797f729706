"""Jobs that had room but might have delayed the head of the queue.

Trying them all at every event would be slow, so they stay off the waitlist until the reservation changes.
"""

import math

import numpy as np

from schedulers.easy_backfill.reservation import EPS, Reservation
from sim import Cluster, Holdback, Waiting, Waitlist


class PassedOver(Holdback):
    """Takes a job back when the reservation has changed in its favour."""

    def __init__(self) -> None:
        super().__init__()
        self._table = np.zeros((0, 4))
        """A job's ticket, and the least cores, GB and cards of its tasks."""
        self._start_s, self._spare = -math.inf, np.zeros((0, 3))
        self._grown = np.zeros(0, np.int64)
        self._hopeful: list[int] = []

    def add(self, waiting: Waiting, rank: float = 0.0) -> None:
        super().add(waiting, rank)
        self._table = np.vstack([self._table, (waiting.ticket, *np.min(waiting.sizes, axis=0))])

    def note(self, reservation: Reservation, cluster: Cluster) -> None:
        """Remember what they failed against."""
        self._start_s, self._spare, self._hopeful = reservation.start_s, reservation.spare(cluster).free, []

    def restore_all(self, waitlist: Waitlist) -> None:
        for waiting in self.take():
            waitlist.add(waiting)
        self._table = self._table[:0]

    def review(self, reservation: Reservation, waitlist: Waitlist, cluster: Cluster) -> None:
        """Restore all if the reservation is now later, else those for whom the spare room has grown."""
        if reservation.start_s > self._start_s:
            self.restore_all(waitlist)
            return
        spare = reservation.spare(cluster).free
        self._grown = np.flatnonzero((spare > self._spare + EPS) @ np.ones(3))
        small = (self._table[:, 1:] <= spare[self._grown].max(axis=0, initial=-1) + EPS).all(axis=1)
        self._hopeful = sorted(map(int, self._table[small, 0].tolist()), reverse=True)
        self.restore_next(reservation, waitlist, cluster)

    def restore_next(self, reservation: Reservation, waitlist: Waitlist, cluster: Cluster) -> None:
        """The oldest that fits the spare room. One at a time, since most hope for the same room."""
        while self._hopeful:
            _, ticket, job, sizes = self.jobs[self._hopeful.pop()]
            spare = reservation.spare(cluster)
            if any(spare.slots(size, self._grown).any() for size in sizes) and spare.pack(job, sizes):
                self._table = self._table[self._table[:, 0] != ticket]
                waitlist.add(self.jobs.pop(ticket))
                return
