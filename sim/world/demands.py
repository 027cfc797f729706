"""The trace's truth about a workload's instances, which no plugin sees."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from sim.model.arrays import Floats, Ints, read_only
from sim.model.job import Hold, Prediction
from sim.model.trace import Trace


class Demands(NamedTuple):
    """A row stands for `instances` like ones, with figures for each. Times are seconds of work at speed 1.

    The columns are the trace's own, and take no further memory.
    """

    instances: Ints
    duration_s: Floats
    cpu_demand: Floats
    gpu_demand: Floats
    gpu_memory: Floats
    peak_memory: Floats
    first: Ints
    """The first row of each task, and the one after the last."""

    @classmethod
    def of(cls, trace: Trace) -> Self:
        rows, names = trace.instances, ("duration_s", "cpu_use", "gpu_use", "gpu_memory_peak", "memory_peak")
        columns = (read_only(np.ascontiguousarray(rows[name], float)) for name in names)
        return cls._make([rows["count"].to_numpy(np.int64), *columns, trace.first_instances()])

    def durations(self, task: int, tasks: int = 1) -> list[tuple[int, float]]:
        """The instances and the duration of each row of some tasks."""
        rows = slice(self.first[task], self.first[task + tasks])
        return list(zip(self.instances[rows].tolist(), self.duration_s[rows].tolist(), strict=True))

    def use(self, task: int) -> Prediction:
        """What a task shows once it has run, as in `Trace.outcomes`."""
        rows = slice(self.first[task], self.first[task + 1])
        counts, highest = self.instances[rows], (self.peak_memory, self.gpu_memory, self.duration_s)
        cpu, gpu = (float(counts @ it[rows] / counts.sum()) for it in (self.cpu_demand, self.gpu_demand))
        memory, gpu_memory, duration_s = (max(it[rows].tolist()) for it in highest)
        return Prediction(cpu, memory, gpu, gpu_memory, duration_s)

    def deal(self, first_task: int, holds: list[Hold], elastic: bool) -> list[tuple[Hold, int]]:
        """A whole job's rows, dealt out to the room that is held for it."""
        first = self.first.item(first_task)
        if len(holds) == 1 and holds[0].number == self.instances.item(first):
            return [(holds[0], first)]
        if elastic:  # its instances are all alike
            return [(hold, first) for hold in holds]
        return deal(zip(count(first), map(self.instances.item, count(first))), holds)


def deal(rows: Iterator[tuple[int, int]], holds: list[Hold]) -> list[tuple[Hold, int]]:
    """Pair holds with rows, each given with its number of instances. A hold is split where its instances differ."""
    dealt, row, left = [], 0, 0
    for hold in holds:
        task, device, wanted, size, cards = hold
        while wanted:
            if not left:
                row, left = next(rows)
            number = wanted if wanted < left else left
            dealt.append((hold if number == hold.number else Hold(task, device, number, size, cards), row))
            wanted, left = wanted - number, left - number
    return dealt
