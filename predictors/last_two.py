"""The run-time predictor of EASY++, by the rules of Gaussier et al. (SC 2015)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from predictors.shared.outcomes import in_order_of_ending
from sim import ArrayPredictor, Columns, Floats


class LastTwo(ArrayPredictor):
    """The mean duration of the user's two latest tasks to finish, at most the requested one."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float]] = {}

    def fit_arrays(self, tasks: Columns) -> None:
        self._latest = {}
        self.observe_arrays(in_order_of_ending(tasks))

    def observe_arrays(self, tasks: Columns) -> None:
        for user, duration_s in zip(tasks["user"].tolist(), tasks["duration_s"].tolist(), strict=True):
            if not math.isnan(duration_s):
                self._latest[user] = self._latest.get(user, (math.nan, math.nan))[1], duration_s

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        mean_s = np.array([sum(self._latest.get(user, [math.nan])) / 2 for user in tasks["user"].tolist()])
        requested_s = tasks["duration_request"]
        return {"duration_s": np.where(requested_s < mean_s, requested_s, mean_s)}

    def state(self) -> dict[str, Any]:
        return {"users": list(self._latest), "durations_s": np.array(list(self._latest.values()))}

    def restore(self, state: dict[str, Any]) -> None:
        self._latest = dict(zip(state["users"], map(tuple, state["durations_s"].tolist()), strict=True))
