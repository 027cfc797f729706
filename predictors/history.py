"""The simplest use of history, and the baseline that a learnt model has to beat."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np

from predictors.shared.listed import Listed
from predictors.shared.names import Groups
from predictors.shared.outcomes import Latest, finished, in_order_of_ending
from predictors.shared.trend import trend
from sim import TARGETS, ArrayPredictor, Columns, Floats


class History(ArrayPredictor):
    """A quantile of past use in the task's group, else of its user, else of its role and request.

    Each of these remembers its latest `window` outcomes, and counts once it has `min_samples` of them.
    Tasks that agree in the text features come first, and past use is scaled by a numeric feature that the use follows.
    """

    def __init__(self, quantile: float = 0.9, window: int = 100, min_samples: int = 3) -> None:
        if not 0 <= quantile <= 1:
            raise ValueError(f"quantile must be from 0 to 1, not {quantile}")
        if not 1 <= min_samples <= window:
            raise ValueError(f"min_samples must be from 1 to the window of {window}, not {min_samples}")
        self.quantile = quantile
        self.window = window
        self.min_samples = min_samples
        self._forget()

    def _forget(self) -> None:
        self._groups = Groups()
        self._start(Listed())

    def _start(self, listed: Listed) -> None:
        self._listed = listed
        self._past = {target: Latest(self.window) for target in TARGETS}
        # The numeric features of the same tasks, one task after another.
        self._sizes = {target: Latest(self.window * len(listed.numbers)) for target in TARGETS}

    def fit_arrays(self, tasks: Columns) -> None:
        self._forget()
        self.observe_arrays(in_order_of_ending(tasks))

    def observe_arrays(self, tasks: Columns) -> None:
        tasks = finished(tasks)
        if not any(past.values for past in self._past.values()):
            self._start(Listed.of(tasks))
        self._groups.learn(tasks)
        keys, sizes = self._keys(tasks), self._listed.numbers_in(tasks).tolist()
        for target, past in self._past.items():
            for value, its_keys, its_sizes in zip(tasks[target].tolist(), keys, sizes, strict=True):
                for key in () if math.isnan(value) else its_keys:
                    past.add(key, float(value))
                    for size in its_sizes:
                        self._sizes[target].add(key, size)

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        levels = [self.quantile if quantile is None else quantile for quantile in quantiles]
        alike: dict[tuple[str, ...], list[int]] = {}
        for row, keys in enumerate(self._keys(tasks)):
            alike.setdefault(keys, []).append(row)
        sizes = self._listed.numbers_in(tasks)
        found = {target: [[math.nan] * len(levels)] * len(sizes) for target in TARGETS}
        for target, figures in found.items():
            for keys, rows in alike.items() if self._past[target].values else ():
                for row, own in zip(rows, self._lookup(target, keys, levels, sizes, rows), strict=False):
                    figures[row] = own
        stacked = np.array([*found.values()]).reshape(len(found), len(sizes), len(levels))
        return dict(zip(found, stacked.transpose(0, 2, 1), strict=True))

    def _lookup(
        self, target: str, keys: tuple[str, ...], levels: list[float], sizes: Floats, rows: list[int]
    ) -> list[list[float]]:
        """The quantiles for each of the `rows`, which share their `keys`. Empty if no key has enough outcomes."""
        past = self._past[target]
        for key in keys:
            if len(used := past[key]) >= self.min_samples:
                if not self._listed.numbers:
                    return [_quantiles(past.sorted(key), levels)] * len(rows)
                earlier = np.fromiter(self._sizes[target][key], float).reshape(len(used), -1)
                return _scaled_quantiles(earlier, np.fromiter(used, float), sizes[rows], levels)
        return []

    def _keys(self, tasks: Columns) -> list[tuple[str, ...]]:
        """For each task, the keys under which to look for similar tasks, best first. Unknown names match nothing."""
        requests = (tasks[name].tolist() for name in ("cpu_request", "memory_request", "gpu_request"))
        keys = list(
            map(_keys_of, self._groups(tasks), tasks["user"].tolist(), tasks["role"].tolist(), *requests)
        )
        for row, texts in enumerate(zip(*self._listed.texts_in(tasks), strict=True)):
            if any(texts):
                keys[row] = (f"texts {texts} {keys[row][0]}", *keys[row])
        return keys

    def state(self) -> dict[str, Any]:
        return {target: past.state() for target, past in self._past.items()} | {
            "listed": asdict(self._listed),
            "sizes": {target: sizes.state() for target, sizes in self._sizes.items()},
            "families": self._groups.families,
        }

    def restore(self, state: dict[str, Any]) -> None:
        # Release 0.1 stored only the outcomes.
        self._groups = Groups(state.get("families", ()))
        self._start(Listed(**state.get("listed", {})))
        for target, past in self._past.items():
            past.restore(state[target])
        for target, sizes in state.get("sizes", {}).items():
            self._sizes[target].restore(sizes)


@lru_cache(4096)
def _keys_of(group: str, user: str, role: str, *request: float) -> tuple[str, ...]:
    by_request = f"role {role} {list(map(float, request))}"
    return tuple(filter(None, (group and f"group {group}", user and f"user {user}", by_request)))


def _scaled_quantiles(sizes: Floats, used: Floats, asked: Floats, levels: list[float]) -> list[list[float]]:
    """For each task that is asked about, its place on the line × the quantiles of past use over the line."""
    line = trend(sizes, used, np.concatenate([sizes, asked]))
    then, now = line[: len(used)], line[len(used) :]
    plain, ratios = (
        _quantiles(sorted(used.tolist()), levels),
        sorted((used / then)[np.isfinite(then)].tolist()),
    )
    if not ratios:
        return [plain] * len(asked)
    factors = _quantiles(ratios, levels)
    return [plain if math.isnan(each) else [each * factor for factor in factors] for each in now.tolist()]


def _quantiles(ordered: list[float], levels: list[float]) -> list[float]:
    """The same as `np.quantile`, which is many times slower on a few values."""
    found = []
    for level in levels:
        position = level * (len(ordered) - 1)
        below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
        found.append(below + (above - below) * (position % 1))
    return found
