"""The trace's truth about a workload's instances. It stays in one table, which no plugin sees."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from sim.model.arrays import Floats
from sim.model.draws import uniform
from sim.model.job import Hold, Prediction
from sim.model.trace import Trace

DEMAND = (
    "count",
    "duration_s",
    "cpu_demand",
    "gpu_demand",
    "gpu_memory",
    "low_memory",
    "peak_memory",
    "peak_from_s",
)
"""A row stands for `count` like instances, with figures for each. Times are seconds of work at speed 1."""
DURATION = DEMAND.index("duration_s")


class Demands:
    """The table of `DEMAND`, by task."""

    def __init__(self, trace: Trace) -> None:
        self.table, self._first = demand_table(trace), trace.first_instances()

    def durations(self, task: int, tasks: int = 1) -> list[list[float]]:
        """The count and duration of each row of some tasks."""
        return list(self.table[self._first[task] : self._first[task + tasks], :2].tolist())

    def use(self, task: int) -> Prediction:
        """What a task shows once it has run, as in `Trace.outcomes`."""
        rows = self.table[self._first[task] : self._first[task + 1]]
        _, duration_s, _, _, gpu_memory, _, memory, _ = rows.max(axis=0).tolist()
        cpu, gpu = (rows[:, 0] @ rows[:, 2:4] / rows[:, 0].sum()).tolist()
        return Prediction(cpu, memory, gpu, gpu_memory, duration_s)

    def deal(self, first_task: int, holds: list[Hold], elastic: bool) -> list[tuple[Hold, int]]:
        """A whole job's rows, dealt out to the room that is held for it."""
        first = self._first.item(first_task)
        if len(holds) == 1 == holds[0].number:
            return [(holds[0], first)]
        if elastic:  # its instances are all alike
            return [(hold, first) for hold in holds]
        return deal(((row, int(self.table.item(row, 0))) for row in count(first)), holds)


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


def demand_table(trace: Trace) -> Floats:
    """Memory is low at first and then at its peak.

    The step comes at a seeded share of the work, late enough that some low level gives the trace's mean.
    """
    rows = trace.instances
    mean, peak, duration = (rows[name].to_numpy() for name in ("memory_use", "memory_peak", "duration_s"))
    draw = uniform(0, "memory step", trace.tasks["key"])[rows["task"]]
    ratio = np.divide(mean, peak, out=np.ones(len(rows)), where=peak > 0).clip(1e-9, 1)
    step = np.where(ratio < 1, 1 - draw * ratio, 0)
    low = np.maximum(peak - (peak - mean) / np.where(step > 0, step, 1), 0)
    use = (rows[name] for name in ("cpu_use", "gpu_use", "gpu_memory_peak"))
    return np.column_stack([rows["count"], duration, *use, low, peak, step * duration])
