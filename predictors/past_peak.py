"""The simplest rule for memory that could work."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from predictors.shared.outcomes import finished
from sim import ArrayPredictor, Columns, Floats


class PastPeak(ArrayPredictor):
    """The largest peak in the task's group × (`factor` + `caution` ÷ the peaks seen), at most the request."""

    def __init__(self, factor: float = 1.05, caution: float = 2.0) -> None:
        if not 0 < factor < math.inf:
            raise ValueError(f"factor must be above 0, not {factor}")
        if not 0 <= caution < math.inf:
            raise ValueError(f"caution must be at least 0, not {caution}")
        self.factor = factor
        self.caution = caution
        self._seen: dict[str, tuple[float, int]] = {}  # each group's largest peak, and its number of peaks

    def fit_arrays(self, tasks: Columns) -> None:
        self._seen = {}
        self.observe_arrays(tasks)

    def observe_arrays(self, tasks: Columns) -> None:
        tasks = finished(tasks)
        for group, peak in zip(tasks["group"].tolist(), tasks["memory_peak"].tolist(), strict=True):
            if group and not math.isnan(peak):
                largest, count = self._seen.get(group, (0.0, 0))
                self._seen[group] = max(largest, peak), count + 1

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        seen = [self._seen.get(group, (math.nan, 1)) for group in tasks["group"].tolist()]
        peak = np.array([largest * (self.factor + self.caution / count) for largest, count in seen])
        request = tasks["memory_request"]
        capped = np.minimum(peak, np.where(request > 0, request, np.inf))
        return {"memory_peak": capped}

    def state(self) -> dict[str, Any]:
        return {"seen": [[group, *seen] for group, seen in self._seen.items()]}

    def restore(self, state: dict[str, Any]) -> None:
        self._seen = {group: (largest, count) for group, largest, count in state["seen"]}
