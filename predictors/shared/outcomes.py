"""What job predictors share: which outcomes they learn from, and a memory of the latest ones."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from sim import TARGETS, Columns, Floats


def finished(tasks: Columns) -> Columns:
    """Without the killed tasks, whose memory is only a lower bound and which are seen again."""
    killed = tasks["killed"]
    return tasks.take(np.flatnonzero(~killed)) if np.count_nonzero(killed) else tasks


def in_order_of_ending(tasks: Columns) -> Columns:
    return tasks.take(np.argsort(tasks["ended_s"], kind="stable"))


def by_target(values: Floats) -> dict[str, Floats]:
    """An array whose last axis is the targets, as `predict_arrays` returns it."""
    return {target: values[..., place] for place, target in enumerate(TARGETS)}


class Latest:
    """The latest `length` values under each key, oldest first."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.values: dict[str, deque[float]] = {}
        self._sorted: dict[str, list[float]] = {}

    def add(self, key: str, value: float) -> None:
        if (values := self.values.get(key)) is None:
            values = self.values[key] = deque(maxlen=self.length)
        full = len(values) == self.length
        if not (full and values[0] == value) and (ordered := self._sorted.get(key)):
            if full:
                del ordered[bisect_left(ordered, values[0])]
            insort(ordered, value)
        values.append(value)

    def __getitem__(self, key: str) -> Sequence[float]:
        return self.values.get(key, ())

    def sorted(self, key: str) -> list[float]:
        """A key's values, which must hold no NaN. Once asked for, they are kept in order."""
        if not (ordered := self._sorted.get(key)):
            ordered = self._sorted[key] = sorted(self[key])
        return ordered

    def __deepcopy__(self, memo: object) -> "Latest":
        """Every run takes a copy. Left to itself, `deepcopy` would visit each number."""
        latest = Latest(self.length)
        latest.values = {key: values.copy() for key, values in self.values.items()}
        return latest

    def state(self) -> dict[str, Any]:
        return {
            "keys": list(self.values),
            "counts": np.array([len(values) for values in self.values.values()], int),
            "values": np.array([value for values in self.values.values() for value in values], float),
        }

    def restore(self, state: dict[str, Any]) -> None:
        parts = np.split(state["values"], np.cumsum(state["counts"]))[:-1]
        self._sorted = {}
        self.values = {
            key: deque(part.tolist(), self.length) for key, part in zip(state["keys"], parts, strict=True)
        }
