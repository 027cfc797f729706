"""Where monitoring keeps the samples of a workload's tasks."""

from collections.abc import Callable

import numpy as np

from sim.model.arrays import Floats, Ints, ranges


class Samples:
    """All in one array, so that a forecaster can take many at once. Each task has room there to grow."""

    def __init__(self, tasks: int, features: int, present: Callable[[], Ints]) -> None:
        """Only the samples of the tasks that are `present` have to be kept."""
        self.values, self._used, self._present = np.zeros((0, features)), 0, present
        self.first, self.lengths, self._room = np.zeros((3, tasks), np.int64)

    def append(self, tasks: Ints, counts: Ints, samples: Floats) -> None:
        """So many of the `samples` for each task, in turn."""
        needed = self.lengths[tasks] + counts
        if (full := needed > self._room[tasks]).any():
            self._room[tasks[full]] = 2 * needed[full] + 16
            self._move(tasks[full], tasks)
        rows = ranges(self.first[tasks] + self.lengths[tasks], counts)
        self.values[rows], self.lengths[tasks] = samples[:, : self.values.shape[1]], needed

    def _move(self, tasks: Ints, growing: Ints) -> None:
        old = self.values
        if self._used + self._room[tasks].sum() > len(old):  # start afresh, without those that are gone
            tasks = np.union1d(self._present(), growing)
            gone = np.setdiff1d(np.flatnonzero(self._room), tasks, assume_unique=True)
            self.lengths[gone] = self._room[gone] = self._used = 0
            self.values = np.zeros((2 * self._room.sum() + len(self._room), old.shape[1]))
        room, lengths = self._room[tasks], self.lengths[tasks]
        first = self._used + room.cumsum() - room
        self.values[ranges(first, lengths)] = old[ranges(self.first[tasks], lengths)]
        self.first[tasks], self._used = first, self._used + int(room.sum())
