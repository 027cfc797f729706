"""Waiting jobs, kept so that a long queue is not tried job by job at every event.

Jobs of one shape stand in one line, since they fit or fail together.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from sim.model.device_sets import key_of
from sim.model.job import Job, Resources
from sim.scheduling.cluster import Cluster
from sim.scheduling.line_index import LineIndex


class Waiting(NamedTuple):
    """A waiting job with its allocation. They sort by `order`, and then by arrival."""

    order: float
    ticket: int
    job: Job
    sizes: tuple[Resources, ...]


Order = Callable[[Job], float]
_NOWHERE = -1, None


def shape_of(job: Job, sizes: tuple[Resources, ...]) -> Hashable:
    """Equal for jobs that fit or fail together."""
    return sizes, *[(task.instances, key_of(task.devices), task.barred_spans) for task in job.tasks]


class Waitlist:
    """The loop's index of the waiting jobs. Jobs that fit or fail together stand in one line.

    A line is known by a number, for as long as it holds a job.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._index = cluster, LineIndex(cluster)
        self._lines: dict[int, list[Waiting]] = {}
        self._shapes: dict[int, Hashable] = {}
        self._by_shape: dict[Hashable, int] = {}
        self._places: dict[int, tuple[int, Waiting]] = {}
        """By the job's id, its line and its entry. A discarded job's entry stays in the line until it is first."""
        self.tickets = count()

    def __len__(self) -> int:
        """The number of lines."""
        return len(self._lines)

    def add(self, waiting: Waiting, apart: Hashable = None) -> int:
        """Put a job in its line, and return the line. Jobs that differ in `apart` never share one."""
        shape = apart, shape_of(waiting.job, waiting.sizes)
        if (line := self._by_shape.get(shape)) is None:
            line = self._by_shape[shape] = self._index.open(_kind(waiting), waiting.order, waiting.ticket)
            self._lines[line], self._shapes[line] = [waiting], shape
        else:
            heapq.heappush(jobs := self._lines[line], waiting)
            if jobs[0] is waiting:
                self._index.set_head(line, waiting.order, waiting.ticket)
        self._places[waiting.job.id] = line, waiting
        return line

    def head(self, line: int) -> Waiting:
        return self._lines[line][0]

    def pop(self, line: int) -> Waiting:
        """Take the first job of a line."""
        waiting = heapq.heappop(jobs := self._lines[line])
        del self._places[waiting.job.id]
        while jobs and self._places.get(jobs[0].job.id, _NOWHERE)[1] is not jobs[0]:
            heapq.heappop(jobs)
        if jobs:
            self._index.set_head(line, jobs[0].order, jobs[0].ticket)
        else:
            del self._lines[line], self._by_shape[self._shapes.pop(line)]
            self._index.close(line)
        return waiting

    def take(self) -> Iterator[Waiting]:
        """Take all the jobs off, in order."""
        while self._lines:
            yield self.pop(self.first())

    def discard(self, job: Job) -> None:
        """Take a job off, wherever it stands."""
        line, waiting = self._places.get(job.id, _NOWHERE)
        if waiting and self.head(line) is waiting:
            self.pop(line)
        elif waiting:
            del self._places[job.id]

    def first(self, order: Order | None = None) -> int:
        """The line of the job that is first, whether or not it fits. With `order`, lines are ranked afresh."""
        return self._foremost(self._lines, order) if order else self._index.first()

    def due(self, order: Order | None = None) -> Iterator[int]:
        """One round: again and again the `first` of the lines that may fit now.

        Between turns the caller pops a job or reports the line as `blocked`. It may break off a round if it then
        runs another to its end within the same call of the scheduler.
        """
        self._index.begin_round()
        while self._lines and len(lines := self._index.due(every=order is not None)):
            yield self._foremost(lines.tolist(), order) if order else lines.item(0)

    def try_all(self) -> None:
        """Let the next round look at every device, and not only at those that have just gained free capacity."""
        self._index.stale = True

    def blocked(self, line: int) -> bool:
        """Note why a line's first job could not start. False if there is in fact room for it."""
        _, _, job, sizes = self.head(line)
        short = [
            task.instances - int(self._cluster.slots(size, task.devices).sum())
            for task, size in zip(job.tasks, sizes, strict=True)
        ]
        task = job.tasks[worst := short.index(missing := max(short))]
        if missing > 0:
            self._index.set_short(line, sizes[worst], task.instances, missing, task.devices)
        elif len(sizes) > 1 and self._cluster.pack(job, sizes) is None:  # they fit alone, but not together
            self._index.set_short(line, Resources(*map(min, *sizes)), 1, 1, None)
        else:
            return False
        return True

    def _foremost(self, lines: Iterable[int], order: Order) -> int:
        return min(lines, key=lambda line: (order(self.head(line).job), self.head(line).ticket))


def _kind(waiting: Waiting) -> Hashable:
    """Equal for jobs whose largest instances are within a factor of two."""
    cpu, memory, gpu = map(max, Resources(0, 0), *waiting.sizes)
    return math.frexp(cpu)[1], math.frexp(memory)[1], math.frexp(gpu)[1], gpu > 0
