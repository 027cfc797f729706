"""The least that a learnt predictor has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sim import TARGETS, ArrayPredictor, Columns, Floats


class Mean(ArrayPredictor):
    """Every task will use the mean of the training tasks."""

    def __init__(self) -> None:
        self.means: dict[str, float] = {}

    def fit_arrays(self, tasks: Columns) -> None:
        table = tasks.frame()
        self.means = {target: float(table[target].mean()) for target in TARGETS}

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        return {target: np.full(len(tasks), mean) for target, mean in self.means.items()}

    def state(self) -> dict[str, Any]:
        return dict(self.means)

    def restore(self, state: dict[str, Any]) -> None:
        self.means = dict(state)
