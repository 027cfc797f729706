"""The target rule of the Kubernetes Vertical Pod Autoscaler's recommender, applied to finished tasks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from predictors.shared.outcomes import Latest, in_order_of_ending
from sim import ArrayPredictor, Columns, Floats

RESOURCES = ("cpu_use", "memory_peak")

KILL_FACTOR = 1.2
KILL_STEP_GB = 100 / 1024


class VPA(ArrayPredictor):
    """The Kubernetes rule: a percentile of past use, with old samples fading, plus a safety margin."""

    def __init__(
        self, percentile: float = 0.9, margin: float = 0.15, half_life_h: float = 24.0, window: int = 1000
    ) -> None:
        if not 0 < percentile <= 1:
            raise ValueError(f"percentile must be above 0 and at most 1, not {percentile}")
        if not 0 <= margin < math.inf:
            raise ValueError(f"margin must be at least 0, not {margin}")
        if not (half_life_h > 0 and window > 0):
            raise ValueError(f"half_life_h and window must be above 0, not {half_life_h} and {window}")
        self.percentile = percentile
        self.margin = margin
        self.half_life_h = half_life_h
        self.window = window
        self._forget()

    def _forget(self) -> None:
        self._used, self._ended_s = Latest(self.window), Latest(self.window)

    def fit_arrays(self, tasks: Columns) -> None:
        self._forget()
        self.observe_arrays(in_order_of_ending(tasks))

    def observe_arrays(self, tasks: Columns) -> None:
        used, killed = tasks.numbers(RESOURCES), tasks["killed"]
        at_kill = used[killed, RESOURCES.index("memory_peak")]
        used[killed, RESOURCES.index("memory_peak")] = np.maximum(
            KILL_FACTOR * at_kill, at_kill + KILL_STEP_GB
        )
        for name, ended_s, row in zip(
            _containers(tasks), tasks["ended_s"].tolist(), used.tolist(), strict=True
        ):
            for resource, value in zip(RESOURCES, row, strict=True):
                if not math.isnan(value):
                    self._used.add(f"{resource} {name}", value)
                    self._ended_s.add(f"{resource} {name}", ended_s)

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        names = _containers(tasks)
        found = {
            name: [self._recommend(f"{resource} {name}") for resource in RESOURCES] for name in set(names)
        }
        values = np.array([found[name] for name in names]).reshape(-1, len(RESOURCES))
        return dict(zip(RESOURCES, values.T, strict=True))

    def _recommend(self, key: str) -> float:
        if not self._used[key]:
            return math.nan
        used, ended_s = np.fromiter(self._used[key], float), np.fromiter(self._ended_s[key], float)
        # All samples fade alike, so their age can be counted from the latest one.
        weights = 0.5 ** ((ended_s.max() - ended_s) / (3600 * self.half_life_h))
        order = used.argsort()
        below = weights[order].cumsum()
        return float(used[order[below.searchsorted(self.percentile * below[-1])]]) * (1 + self.margin)

    def state(self) -> dict[str, Any]:
        return {"used": self._used.state(), "ended_s": self._ended_s.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._used.restore(state["used"])
        self._ended_s.restore(state["ended_s"])


def _containers(tasks: Columns) -> list[str]:
    """Kubernetes keeps a history for each container of a workload: here, each role of a group.

    Without a group, tasks of one user with one role and request are taken for one workload.
    """
    names = (tasks[column].tolist() for column in ("group", "user", "role"))
    requests = tasks.numbers(("cpu_request", "memory_request", "gpu_request")).tolist()
    return [
        repr((group, role) if group else (user, role, request))
        for group, user, role, request in zip(*names, requests, strict=True)
    ]
