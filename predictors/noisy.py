"""Errors of a chosen size, to find out how much accuracy a policy needs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from sim import REQUESTS, TARGETS, ArrayPredictor, Columns, Floats, Predictor, uniform


class Noisy(ArrayPredictor):
    """Another predictor, with a bias, a spread and rare large misses.

    Each figure is multiplied by (1 + bias) × exp(spread × a standard normal draw), and for a share
    `miss_rate` of tasks by `miss_factor` too. A task draws the same error whenever it is predicted.
    """

    def __init__(
        self,
        predictor: Predictor,
        bias: float = 0.0,
        spread: float = 0.0,
        miss_rate: float = 0.0,
        miss_factor: float = 0.2,
        targets: list[str] | None = None,
        seed: int = 0,
    ) -> None:
        if not -1 < bias < math.inf:
            raise ValueError(f"bias must be above -1, not {bias}")
        if not 0 <= spread < math.inf:
            raise ValueError(f"spread must be at least 0, not {spread}")
        if not 0 <= miss_rate <= 1:
            raise ValueError(f"miss_rate must be from 0 to 1, not {miss_rate}")
        if not 0 < miss_factor < math.inf:
            raise ValueError(f"miss_factor must be above 0, not {miss_factor}")
        if not set(targets or ()) <= set(TARGETS):
            raise ValueError(f"targets must be among {', '.join(TARGETS)}, not {targets}")
        self.predictor = predictor
        self.bias = bias
        self.spread = spread
        self.miss_rate = miss_rate
        self.miss_factor = miss_factor
        self.targets = targets
        self.seed = seed
        self._inner = ArrayPredictor.of(predictor)
        self.oracle = predictor.oracle
        self.needs_calibration = predictor.needs_calibration or bool(bias or spread or miss_rate)

    @property
    def trains(self) -> bool:
        return self._inner.trains

    @property
    def learns(self) -> bool:
        return self._inner.learns

    def fit_arrays(self, tasks: Columns) -> None:
        self._inner.fit_arrays(tasks)

    def observe_arrays(self, tasks: Columns) -> None:
        self._inner.observe_arrays(tasks)

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        predicted = self._inner.predict_arrays(tasks, quantiles)
        if not (self.bias or self.spread or self.miss_rate):
            return predicted
        figures = dict(predicted)
        for target in TARGETS if self.targets is None else set(self.targets):
            clean = figures.get(target, np.full(len(tasks), np.nan))
            if target in REQUESTS:  # a request stands in for a missing figure, and must not escape the noise
                clean = np.where(np.isnan(clean), tasks[REQUESTS[target]], clean)
            figures[target] = clean * self._factors(target, tasks["id"])
        return {target: figures[target] for target in TARGETS if target in figures}

    def _factors(self, target: str, ids: np.ndarray) -> Floats:
        factors = np.full(len(ids), 1.0 + self.bias)
        if self.spread:
            factors *= np.exp(self.spread * ndtri(uniform(self.seed, f"noise in {target}", ids)))
        if self.miss_rate:
            factors[uniform(self.seed, f"miss in {target}", ids) < self.miss_rate] *= self.miss_factor
        return factors

    def state(self) -> dict[str, Any] | None:
        return self.predictor.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.predictor.restore(state)
