"""The columns that a workload lists under `features`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from predictors.shared.outcomes import Floats
from sim import features


@dataclass(frozen=True)
class Listed:
    """The features that a model learns from. One that a table lacks, or has as the other kind, is missing."""

    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()

    @classmethod
    def of(cls, tasks: pd.DataFrame) -> "Listed":
        names = features(tasks)
        numbers = [name for name in names if is_numeric_dtype(tasks[name])]
        return cls(numbers, [name for name in names if name not in numbers])

    def numbers_in(self, tasks: pd.DataFrame) -> Floats:
        """Tasks × features, NaN where missing."""
        values = np.full((len(tasks), len(self.numbers)), np.nan)
        for place, name in enumerate(self.numbers):
            if name in tasks and is_numeric_dtype(tasks[name]):
                values[:, place] = tasks[name].to_numpy(float)
        return np.where(np.isinf(values), np.nan, values)

    def texts_in(self, tasks: pd.DataFrame) -> list[list[str]]:
        """A list for each feature, with "" where missing."""
        return [
            tasks[name].tolist() if name in tasks and not is_numeric_dtype(tasks[name]) else [""] * len(tasks)
            for name in self.texts
        ]
