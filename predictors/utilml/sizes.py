"""How large UtilML's network is, and how long it trains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Size:
    width: int
    layers: int
    head: tuple[int, ...]
    epochs: int
    batch_size: int
    learning_rate: float
    anneal: bool = False
    """Whether the learning rate falls linearly to zero."""
    step_limits: tuple[int, float] = (0, math.inf)
    """They give a small table more epochs and a large one fewer."""

    def with_changes(self, **changes: Any) -> "Size":
        """None changes nothing. A number of epochs is meant exactly, so it lifts the limits."""
        given = {name: value for name, value in changes.items() if value is not None}
        if "epochs" in given:
            given["step_limits"] = (0, math.inf)
        return replace(self, **given)

    def steps(self, rows: int) -> int:
        least, most = self.step_limits
        return int(min(max(self.epochs * self._per_epoch(rows), least), most))

    def batches(self, rows: int, random: np.random.Generator) -> Iterator[NDArray[np.int64]]:
        """The rows of each step. An epoch is split evenly, since a batch of one cannot be normalised."""
        epochs = (np.array_split(random.permutation(rows), self._per_epoch(rows)) for _ in count())
        return islice(chain.from_iterable(epochs), self.steps(rows))

    def _per_epoch(self, rows: int) -> int:
        return max(rows // self.batch_size, 1)


SIZES = {
    "small": Size(32, 2, (32, 16), 15, 256, 5e-3, anneal=True, step_limits=(200, 3000)),
    "paper": Size(4000, 2, (512, 128), 100, 2000, 2e-4),
}
