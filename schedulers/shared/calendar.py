"""When the running jobs are expected to end, and so when a waiting one will fit."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from schedulers.shared.measures import expected_s
from schedulers.shared.reservation import Reservation
from schedulers.shared.rows import Rows
from sim import (
    EPS,
    Cluster,
    Floats,
    Hold,
    Ints,
    Job,
    Loop,
    Part,
    Placement,
    Resources,
    Running,
    Space,
    Task,
    Waiting,
    kernel,
)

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
"""The columns of a hold. Its share of each GPU comes last."""


class Booking(NamedTuple):
    """A running task."""

    start_s: float
    speed: float
    task: Task


class Calendar(Part):
    """A table of what the running tasks hold, and until when. It is brought up to date only for a reservation."""

    def __init__(
        self,
        correction: str,
        running_s: Callable[[Task], float] = expected_s,
        overtaking_s: Callable[[Task], float] = expected_s,
    ) -> None:
        """The last two estimate the duration of a task that runs, and of one that asks to overtake."""
        self._correct, self._running_s, self._overtaking_s = CORRECTIONS[correction], running_s, overtaking_s

    def setup(self, cluster: Cluster) -> None:
        self._cluster, self._all_cards = cluster, cluster.vacant().cards
        self._holds, self._serials = Rows(CARDS + cluster.cards.shape[1], -math.inf), count()
        self._rows_of: dict[int, dict[int, list[int]]] = {}
        """By job and task."""
        self._ends: list[tuple[float, int, int, list[int], Booking]] = []
        """A heap of expected ends, each with a serial number, the times that it was corrected, and its rows."""
        self._started: dict[int, tuple[Job, float, float]] = {}
        """The jobs that are not in the table yet, each with its start and its speed."""
        self._changed: dict[int, Running] = {}
        self._head: tuple[Waiting, Floats, Floats] | None = None

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._started[placement.job.id] = placement.job, *self._start_and_speed(placement)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._started.pop(job_id, None)
        self._changed.pop(job_id, None)
        for rows in self._rows_of.pop(job_id, {}).values():
            self._vacate(rows)

    def on_resize(self, running: Running, cluster: Cluster) -> None:
        if running.job.id in self._rows_of:
            self._changed[running.job.id] = running

    on_move = on_resize

    def _start_and_speed(self, placement: Placement) -> tuple[float, float]:
        cluster, job, devices = self._cluster, placement.job, placement.devices
        start_s = cluster.now + (cluster.transfer_s(job.inputs)[devices].max() if job.inputs else 0.0)
        start_s -= 0.0 if cluster.now else cluster.ran_s(job)  # it may have been under way before the run
        return start_s, min(map(job.tasks[0].speeds.item, set(devices)))  # a gang goes at its slowest's pace

    def _catch_up(self) -> None:
        for job, start_s, speed in self._started.values():
            rows: dict[int, list[int]] = {}
            self._rows_of[job.id] = rows
            for hold in self._cluster.holds(job):
                rows.setdefault(hold.task, []).append(self._add_row(hold))
            for index, own in rows.items():
                task = job.tasks[index]
                self._expect(start_s + self._running_s(task) / speed, 0, own, Booking(start_s, speed, task))
        for running in self._changed.values():
            self._change(running)
        self._started, self._changed = {}, {}
        self._put_off()

    def _add_row(self, hold: Hold, end_s: float = 0.0) -> int:
        _, device, number, size, on = hold
        shares = [number * min(size.gpu, 1.0) * (on >> card & 1) for card in range(self._all_cards.shape[1])]
        return self._holds.add((end_s, device, number * size.cpu, number * size.memory, *shares))

    def _vacate(self, rows: list[int]) -> None:
        while rows:
            self._holds.remove(rows.pop())

    def _change(self, running: Running) -> None:
        """A job holds other capacity now, and is expected to end when it was."""
        for task, rows in self._rows_of[running.job.id].items():
            end_s = self._holds.table[rows[0], END] if rows else 0.0
            self._vacate(rows)
            rows += [self._add_row(hold, end_s) for hold in running.holds if hold.task == task]

    def _expect(self, end_s: float, times: int, rows: list[int], booking: Booking) -> None:
        serial = next(self._serials)
        for row in rows:
            self._holds.table[row, END] = min(end_s, UNKNOWN_S + serial)
        if end_s < math.inf and self._correct is not CORRECTIONS["none"]:
            heapq.heappush(self._ends, (end_s, serial, times, rows, booking))

    def _put_off(self) -> None:
        """Put off the ends that have been outrun."""
        while self._ends and self._ends[0][0] <= self._cluster.now:
            end_s, _, times, rows, booking = heapq.heappop(self._ends)
            start_s, speed, task = booking
            requested_s = math.inf if math.isnan(task.duration_request) else task.duration_request
            later_s = start_s + self._correct(self._running_s(task), requested_s, times + 1) / speed
            if rows and later_s > end_s:
                self._expect(later_s, times + 1, rows, booking)

    def reserve(self, head: Waiting, score: Callable[[Resources, Ints], Floats] | None = None) -> Reservation:
        """For the job's earliest start, on the devices with the best `score`, or else the first.

        A job that lacks devices even once all have ended reserves nothing.
        """
        self._catch_up()
        if not self._head or self._head[0] is not head:
            size, task = largest_task(head)
            self._head = head, np.array([*size, task.instances]), allowed_speeds(task)
        cluster, ((_, _, job, sizes), largest, speeds) = self._cluster, self._head
        holds, free = self._holds.table, cluster.free
        state = holds, cluster.allocated, self._all_cards, free, cluster.cards
        order, ends_s = holds[:, END].argsort(), holds[:, END]

        def room(index: int) -> Space:
            space = cluster.plan()
            _room_at(ends_s.item(order.item(index)) + EPS, *state, space.free, space.cards)
            return space

        def fits(index: int) -> bool:
            return room(index).pack(job, sizes) is not None

        left = room(first := _first_with_room(order, largest, speeds, *state))
        if sizes[1:] and not left.pack(job, sizes):  # its other tasks need more
            left = room(first := bisect_left(range(len(order) - 1), True, first, key=fits))
        start_s = ends_s.item(order.item(first))
        placement = (score and left.pack(job, sizes, score)) or left.pack(job, sizes)
        return Reservation(start_s if placement and start_s < UNKNOWN_S else -math.inf, left, placement)

    def beside(self, reservation: Reservation, wanted: Placement, loop: Loop) -> Placement | None:
        """The wanted placement if it leaves the reservation whole, else one in the spare capacity."""
        if self._admits(reservation, wanted):
            return wanted
        spare, sizes = reservation.spare(self._cluster), tuple(wanted.sizes or ())
        other = loop.slots.place.place_within(spare, wanted.job, sizes, self._cluster)
        fits = other and self._cluster.plan().try_hold(other)  # shares may fall on other GPUs than in `spare`
        return other if other and fits and self._admits(reservation, other) else None

    def _admits(self, reservation: Reservation, placement: Placement) -> bool:
        start_s, speed = self._start_and_speed(placement)
        ends_s = [start_s + self._overtaking_s(task) / speed for task in placement.job.tasks]
        if max(ends_s) <= reservation.start_s + EPS:
            return True
        holds = self._cluster.plan().try_hold(placement)
        return holds is not None and reservation.admit(
            [hold for hold in holds if ends_s[hold.task] > reservation.start_s + EPS]
        )


def largest_task(waiting: Waiting) -> tuple[Resources, Task]:
    """With its size. GPUs count first, then memory."""
    sized = zip(waiting.sizes, waiting.job.tasks, strict=True)
    return (
        max(sized, key=lambda it: it[0].scaled(it[1].instances)[::-1]) if waiting.sizes[1:] else next(sized)
    )


def allowed_speeds(task: Task) -> Floats:
    """Its speed on each device, and 0 where it may not run."""
    speeds = np.zeros(len(task.speeds))
    speeds[task.devices] = task.speeds[task.devices]
    return speeds


@kernel
def _room_at(
    time_s: float, holds: Floats, allocated: Floats, all_cards: Floats, free_now: Floats, cards_now: Floats,
    free: Floats, cards: Floats,
) -> None:  # fmt: skip
    """Fill in `free` and `cards`."""
    _unheld(time_s, holds, allocated, all_cards, free_now, free, cards)
    for device in range(len(free)):
        _at_least_now(free, cards, free_now, cards_now, device, free, cards)


@kernel
def _unheld(
    time_s: float,
    holds: Floats,
    allocated: Floats,
    all_cards: Floats,
    free_now: Floats,
    free: Floats,
    cards: Floats,
) -> None:
    """Fill in the cores, the memory and the `cards` that the table's holds leave at a time."""
    for device in range(len(free)):
        for resource in range(2):
            free[device, resource] = free_now[device, resource] + allocated[device, resource]
        for card in range(cards.shape[1]):
            cards[device, card] = all_cards[device, card]
    for row in range(len(holds)):
        if holds[row, END] > time_s:
            _shift(holds, row, -1.0, free, cards)


@kernel
def _shift(holds: Floats, row: int, sign: float, free: Floats, cards: Floats) -> None:
    device = int(holds[row, DEVICE])
    free[device, 0] += sign * holds[row, CPU]
    free[device, 1] += sign * holds[row, MEMORY]
    for card in range(cards.shape[1]):
        cards[device, card] += sign * holds[row, CARDS + card]


@kernel
def _at_least_now(
    free: Floats,
    cards: Floats,
    free_now: Floats,
    cards_now: Floats,
    device: int,
    room: Floats,
    on_cards: Floats,
) -> None:
    """Fill in a device's `room`. No less is free than now, since some instances of a task may have ended already."""
    for resource in range(2):
        room[device, resource] = max(free[device, resource], free_now[device, resource])
    room[device, 2] = 0.0
    for card in range(cards.shape[1]):
        on_cards[device, card] = max(cards[device, card], cards_now[device, card])
        room[device, 2] += on_cards[device, card]


@kernel
def _first_with_room(
    order: Ints, task: Floats, speeds: Floats,
    holds: Floats, allocated: Floats, all_cards: Floats, free_now: Floats, cards_now: Floats,
) -> int:  # fmt: skip
    """The first hold in the `order` of their ends after which a task fits. The last, if there is none.

    Vacant rows come first, and the last of them stands for now.
    """
    free, room = np.empty(free_now.shape), np.empty(free_now.shape)
    cards, on_cards, slots = np.empty(cards_now.shape), np.empty(cards_now.shape), np.zeros(len(free))
    _unheld(-np.inf, holds, allocated, all_cards, free_now, free, cards)

    def more_slots(device: int) -> float:
        _at_least_now(free, cards, free_now, cards_now, device, room, on_cards)
        before, slots[device] = slots[device], _slots(task, speeds, room, on_cards, device)
        return float(slots[device] - before)

    found = 0.0
    for device in range(len(free)):
        found += more_slots(device)
    for index, row in enumerate(order[:-1]):
        if holds[row, END] > -np.inf:
            _shift(holds, row, 1.0, free, cards)
            found += more_slots(int(holds[row, DEVICE]))
        if found >= task[3] and holds[order[index + 1], END] > -np.inf:
            return index
    return len(order) - 1


@kernel
def best_speed(task: Floats, speeds: Floats, free: Floats, cards: Floats) -> float:
    """That of the fastest device that fits an instance, or 0 unless all fit. `task` begins with a size and a count."""
    room, best = 0.0, 0.0
    for device in range(len(free)):
        slots = _slots(task, speeds, free, cards, device)
        if slots > 0:
            room, best = room + slots, max(best, speeds[device])
    return best if room >= task[3] else 0.0


@kernel
def _slots(task: Floats, speeds: Floats, free: Floats, cards: Floats, device: int) -> float:
    """How many of a task's instances fit on a device."""
    gpu, slots = task[2], task[3] * ((speeds[device] > 0) & (free[device, 0] >= -EPS))
    for resource in (2, 0, 1):
        if slots and task[resource] > 0:
            slots = min(slots, np.floor((free[device, resource] + EPS) / task[resource]))
    places = 0.0 if gpu > 0 else np.inf
    for card in range(cards.shape[1] if slots > 0 and gpu > 0 else 0):
        places += np.floor((cards[device, card] + EPS) / min(gpu, 1.0))
    return float(max(min(slots, np.floor(places / max(gpu, 1.0))), 0.0))
