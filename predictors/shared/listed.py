"""The columns that a workload lists under `features`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim import Columns, Floats, features


@dataclass(frozen=True)
class Listed:
    """The features that a model learns from. A feature that a table lacks, or has as the other kind, is missing."""

    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()

    @classmethod
    def of(cls, tasks: Columns) -> "Listed":
        names = features(tasks)
        numbers = [name for name in names if tasks[name].dtype != object]
        return cls(numbers, [name for name in names if name not in numbers])

    def numbers_in(self, tasks: Columns) -> Floats:
        """Tasks × features, NaN where missing."""
        values = np.empty((len(tasks), len(self.numbers)))
        for place, name in enumerate(self.numbers):
            given = name in tasks and tasks[name].dtype != object
            values[:, place] = np.where(np.isinf(tasks[name]), np.nan, tasks[name]) if given else np.nan
        return values

    def texts_in(self, tasks: Columns) -> list[list[str]]:
        """A list for each feature, with "" where missing."""
        return [
            tasks[name].tolist() if name in tasks and tasks[name].dtype == object else [""] * len(tasks)
            for name in self.texts
        ]
