"""The waiting jobs as a table, so that a compiled loop can rule out nearly all of them at each event."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from schedulers.shared.calendar import allowed_speeds, best_speed, largest_task
from schedulers.shared.measures import expected_s
from schedulers.shared.reservation import Reservation
from schedulers.shared.rows import Rows
from sim import EPS, SLIVER_S, Cluster, Floats, Ints, Job, Task, Waiting, kernel

CPU, MEMORY, GPU, INSTANCES, EXPECTED, SPEEDS, SHAPE, RANK, ORDER, TICKET = range(10)
"""Up to `SHAPE`, the columns describe a job's largest task. `SPEEDS` and `SHAPE` are numbers that like tasks share."""
_NO_ROWS = np.zeros(0, np.int64)
MOST_SHAPES = 200
"""Beyond this, an empty backlog forgets the shapes that it has seen, since each search has an entry for each."""


class Backlog:
    """Knows the head of the queue, and which other jobs are worth a try."""

    def __init__(
        self,
        shortest_first: bool,
        after_s: float | None,
        rank: Callable[[Job], float] | None,
        duration_s: Callable[[Task], float] = expected_s,
    ) -> None:
        """`rank` is given for an order that changes while jobs wait."""
        self._shortest_first, self._after_s, self._rank = shortest_first, after_s, rank
        self._duration_s = duration_s
        self._queue: list[tuple[float, int]] = []
        """A heap of the candidates for the head, by their tickets. A job that has left stays until it is on top."""
        self._row_of: dict[int, int] = {}
        """By ticket."""
        self._by_id: dict[int, Waiting] = {}
        self._clear()

    def _clear(self) -> None:
        self._rows, self._jobs = Rows(TICKET + 1, math.inf), dict[int, Waiting]()
        self._shapes: dict[Hashable, int] = {}
        self._kinds: dict[Hashable, int] = {}
        self._speeds = np.zeros((0, 0))
        """For each kind of task, its speed on each device. It is 0 where the task may not run."""

    def __len__(self) -> int:
        return len(self._row_of)

    def discard(self, job: Job) -> None:
        if waiting := self._by_id.get(job.id):
            self.remove(waiting)

    def add(self, waiting: Waiting) -> None:
        if not self._row_of and len(self._shapes) > MOST_SHAPES:
            self._clear()
        order, ticket, job, _ = waiting
        size, task = largest_task(waiting)
        kind = self._kinds.setdefault((task.devices.tobytes(), task.speeds.tobytes()), len(self._kinds))
        if kind == len(self._speeds):
            self._speeds = np.array([*self._speeds, allowed_speeds(task)])
        shape = self._shapes.setdefault((size, task.instances, kind), len(self._shapes))
        rank = max(map(expected_s, job.tasks)) if self._shortest_first else 0.0
        row = self._rows.add(
            (*size, task.instances, self._duration_s(task), kind, shape, rank, order, ticket)
        )
        self._jobs[row], self._row_of[ticket], self._by_id[job.id] = waiting, row, waiting
        heapq.heappush(self._queue, (order if self._after_s is None else job.submit_s, ticket))

    def remove(self, waiting: Waiting) -> None:
        self._rows.remove(self._row_of.pop(waiting.ticket))
        del self._by_id[waiting.job.id]

    def head(self, now: float) -> Waiting | None:
        self.rank_afresh()
        while self._queue and self._queue[0][1] not in self._row_of:
            heapq.heappop(self._queue)
        first = self._jobs[self._row_of[self._queue[0][1]]] if self._queue else None
        return first if first and now - first.job.submit_s >= (self._after_s or -math.inf) else None

    def rank_afresh(self) -> None:
        if not (rank := self._rank):
            return
        rows = list(self._row_of.values())
        orders = self._rows.table[rows, ORDER] = [rank(self._jobs[row].job) for row in rows]
        if self._after_s is None:
            self._queue = sorted(zip(orders, self._row_of, strict=True))

    def jobs(self, rows: Ints) -> list[Waiting]:
        return [self._jobs[row] for row in rows.tolist()]

    def with_room(self, head: Waiting | None, cluster: Cluster) -> Ints:
        """The rows of the jobs behind the head that may fit now."""
        if len(self._row_of) <= bool(head):
            return _NO_ROWS
        rows = np.arange(len(self._rows.table))
        if head:
            rows[self._row_of[head.ticket]] = -1
        return self._sift(rows, cluster, math.inf, cluster.free)

    def in_order(self, rows: Ints) -> Ints:
        if len(rows) < 2:
            return rows
        keys = self._rows.table.take(rows, axis=0).T[RANK:]
        return rows[np.lexsort(keys[::-1])]  # the last key counts most

    def hopeful(self, rows: Ints, reservation: Reservation, cluster: Cluster) -> Iterator[Waiting]:
        """In backfill order, those that may also end before the reservation or fit beside it."""
        left_s, waiting = reservation.start_s - cluster.now, None
        while len(rows):
            if waiting is None or waiting.ticket not in self._row_of:  # the last one has taken room
                rows = self._sift(rows, cluster, left_s, reservation.spare_free(cluster))
            if waiting is None:
                rows = self.in_order(rows)
            if len(rows):
                yield (waiting := self._jobs[rows.item(0)])
                rows = rows[1:]

    def _sift(self, rows: Ints, cluster: Cluster, left_s: float, spare: Floats) -> Ints:
        table, shapes = self._rows.table, len(self._shapes)
        return _sift(table, rows, self._speeds, shapes, cluster.free, cluster.cards, left_s, spare)


@kernel
def _sift(
    table: Floats,
    rows: Ints,
    speeds: Floats,
    shapes: int,
    free: Floats,
    cards: Floats,
    left_s: float,
    spare: Floats,
) -> Ints:
    """The rows whose task fits now, and either could end within `left_s` or fits the `spare` room."""
    cpu = gb = gpus = -np.inf  # the most that any device has
    for device in range(len(free)):
        cpu, gb, gpus = max(cpu, free[device, 0]), max(gb, free[device, 1]), max(gpus, free[device, 2])
    now, beside = np.full(shapes, -1.0), np.full(shapes, -1.0)
    kept, found = np.empty(len(rows), np.int64), 0
    for row in rows:
        if (
            row < 0
            or table[row, CPU] > cpu + EPS
            or table[row, MEMORY] > gb + EPS
            or table[row, GPU] > gpus + EPS
        ):
            continue
        task, shape, own = table[row], int(table[row, SHAPE]), speeds[int(table[row, SPEEDS])]
        if now[shape] < 0:
            now[shape] = best_speed(task, own, free, cards)
        in_time = now[shape] > 0 and task[EXPECTED] / now[shape] <= left_s + SLIVER_S
        if now[shape] > 0 and not in_time and beside[shape] < 0:
            beside[shape] = best_speed(task, own, spare, cards)
        if in_time or beside[shape] > 0:
            kept[found], found = row, found + 1
    return kept[:found]
