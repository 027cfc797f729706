"""When the running jobs are expected to end, and so when a waiting one will fit."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import count, groupby

import numpy as np

from schedulers.easy_backfill.backlog import best_speed
from schedulers.easy_backfill.reservation import Booking, Reservation
from schedulers.easy_backfill.rows import Rows
from schedulers.shared.measures import expected_s
from sim import EPS, Cluster, Floats, Hold, Placement, Running, Space, Waiting, kernel

INCREMENTS_S = (60, 300, 900, 1800, 3600, 7200, 18_000, 36_000, 72_000, 180_000, 360_000, math.inf)
CORRECTIONS: dict[str, Callable[[float, float, int], float]] = {
    "none": lambda first_s, requested_s, times: first_s,
    "increments": lambda first_s, requested_s, times: min(first_s + INCREMENTS_S[times - 1], requested_s),
    "requested": lambda first_s, requested_s, times: requested_s,
    "doubling": lambda first_s, requested_s, times: max(first_s, 1.0) * 2.0**times,
}
"""A task's estimate once it has been outrun so many `times`."""
UNKNOWN_S = 1e15
"""Tasks of unknown duration count as ending from here on, oldest first."""
END, DEVICE, CPU, MEMORY, CARDS = range(5)
"""The columns of a hold. Its share of each card comes last."""


class Calendar:
    """A table of what the running tasks hold, and until when."""

    def __init__(self, cluster: Cluster, correction: str) -> None:
        """Nothing may be running yet."""
        self._cluster, self._all_cards, self._correct = cluster, cluster.cards.copy(), CORRECTIONS[correction]
        self._holds, self._serials = Rows(CARDS + cluster.cards.shape[1], -math.inf), count()
        self._rows_of: dict[int, dict[int, list[int]]] = {}
        """By job and task."""
        self._ends: list[tuple[float, int, int, list[int], Booking]] = []
        """A heap of expected ends, each with a serial number, the times that it was corrected, and its rows."""

    def bookings(self, placement: Placement) -> list[Booking]:
        """What a job would hold, and until when, if it started now."""
        cluster, job, devices = self._cluster, placement.job, placement.devices
        start_s = cluster.now + (cluster.transfer_s(job.inputs)[devices].max() if job.inputs else 0.0)
        start_s -= 0.0 if cluster.now else cluster.ran_s(job)  # it may have been under way before the run
        speed = min(map(job.tasks[0].speeds.item, set(devices)))  # a gang goes at the pace of its slowest
        return [
            Booking(
                start_s + expected_s(job.tasks[task]) / speed, start_s, speed, job.tasks[task], list(holds)
            )
            for task, holds in groupby(cluster.plan().hold(placement), lambda hold: hold.task)
        ]

    def add(self, placement: Placement) -> None:
        self._rows_of[placement.job.id] = rows = {}
        for booking in self.bookings(placement):
            rows[booking.holds[0].task] = own = list(map(self._add_row, booking.holds))
            self._expect(booking.end_s, 0, own, booking)

    def _add_row(self, hold: Hold, end_s: float = 0.0) -> int:
        _, device, number, size, on = hold
        shares = [number * min(size.gpu, 1.0) * (on >> card & 1) for card in range(self._all_cards.shape[1])]
        return self._holds.add((end_s, device, number * size.cpu, number * size.memory, *shares))

    def remove(self, job_id: int) -> None:
        for rows in self._rows_of.pop(job_id).values():
            while rows:
                self._holds.remove(rows.pop())

    def change(self, running: Running) -> None:
        """A job holds other room now, and is expected to end when it was."""
        for task, rows in self._rows_of[running.job.id].items():
            end_s = self._holds.table[rows[0], END] if rows else 0.0
            while rows:
                self._holds.remove(rows.pop())
            rows += [self._add_row(hold, end_s) for hold in running.holds if hold.task == task]

    def _expect(self, end_s: float, times: int, rows: list[int], booking: Booking) -> None:
        serial = next(self._serials)
        for row in rows:
            self._holds.table[row, END] = min(end_s, UNKNOWN_S + serial)
        if end_s < math.inf and self._correct is not CORRECTIONS["none"]:
            heapq.heappush(self._ends, (end_s, serial, times, rows, booking))

    def correct(self) -> None:
        """Put off the ends that have been outrun."""
        while self._ends and self._ends[0][0] <= self._cluster.now:
            end_s, _, times, rows, booking = heapq.heappop(self._ends)
            _, start_s, speed, task, _ = booking
            requested_s = math.inf if math.isnan(task.duration_request) else task.duration_request
            later_s = start_s + self._correct(expected_s(task), requested_s, times + 1) / speed
            if rows and later_s > end_s:
                self._expect(later_s, times + 1, rows, booking)

    def reserve(self, head: Waiting, largest: Floats, speeds: Floats) -> Reservation:
        """The earliest start, given the backlog's row for the `largest` task and that task's speeds.

        A job that lacks devices even once all have ended reserves nothing.
        """
        cluster, (_, _, job, sizes) = self._cluster, head
        holds, free = self._holds.table, cluster.free
        state = holds, free + cluster.allocated, self._all_cards, free, cluster.cards
        ends_s = np.sort(holds[:, END])

        def room(time_s: float) -> Space:
            return Space(*_room_at(time_s + EPS, *state))

        def fits(index: int) -> bool:
            return room(ends_s.item(index)).pack(job, sizes) is not None

        first = _first_with_room(ends_s, largest, speeds, *state)
        start_s = ends_s.item(
            bisect_left(range(len(ends_s) - 1), True, first, key=fits) if sizes[1:] else first
        )
        placement = (left := room(start_s)).pack(job, sizes)
        return Reservation(start_s if placement and start_s < UNKNOWN_S else -math.inf, left, placement)


@kernel
def _room_at(
    time_s: float, holds: Floats, whole: Floats, all_cards: Floats, free_now: Floats, cards_now: Floats
) -> tuple[Floats, Floats]:
    """No less than is free now, since some instances of a task may have ended already."""
    free, cards = whole.copy(), all_cards.copy()
    for row in range(len(holds)):
        if holds[row, END] > time_s:
            device = int(holds[row, DEVICE])
            free[device, 0] -= holds[row, CPU]
            free[device, 1] -= holds[row, MEMORY]
            for card in range(cards.shape[1]):
                cards[device, card] -= holds[row, CARDS + card]
    free, cards = np.maximum(free, free_now), np.maximum(cards, cards_now)
    free[:, 2] = cards.sum(axis=1)
    return free, cards


@kernel
def _first_with_room(
    ends_s: Floats, task: Floats, speeds: Floats,
    holds: Floats, whole: Floats, all_cards: Floats, free_now: Floats, cards_now: Floats,
) -> int:  # fmt: skip
    """Which of the rising `ends_s` is the first after which a task fits. The last, if none is."""
    low, high = 0, len(ends_s) - 1
    while low < high and ends_s[low + 1] == -np.inf:  # vacant rows, of which the last stands for now
        low += 1
    while low < high:
        middle = (low + high) // 2
        free, cards = _room_at(ends_s[middle] + EPS, holds, whole, all_cards, free_now, cards_now)
        if best_speed(task, speeds, free, cards) > 0:
            high = middle
        else:
            low = middle + 1
    return low
