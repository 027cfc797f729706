"""Quantiles that hold for any predictor, and that trust the predictor only as far as each kind of task warrants.

A finished task has a *score*, log(actual ÷ predicted), and a quantile is the predictor's figure times a quantile of
past scores. This module keeps the evidence, and `rules` draws the conclusions. A task's figures are levels × targets.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sim.model.arrays import Floats, Mask
from sim.model.columns import ROUNDING, TARGETS, Columns, requests
from sim.prediction import rules
from sim.prediction.evidence import Evidence

OWN_WINDOW, POOL_WINDOW = 200, 2000
"""How many outcomes are remembered for one kind, and in a pool of kinds."""
POOLS = (1, 4, 16)
"""Scores are pooled by how many tasks of their kind had ended. Pool 0 is for new kinds."""
TRIAL_EACH = 3
"""Pool 0 takes at most so many scores from one kind."""
BY_REQUEST = "pool 0, had the request been the prediction"


class Awaited(NamedTuple):
    """A prediction whose outcome is not in yet."""

    kind: Hashable
    pool: int
    predicted: Floats
    """The logarithm of the predictor's own figures."""
    given: Floats
    usual: Mask
    """Where nothing suggested that the predictor is far too low for this kind, so that the pool may take the score."""


class Calibration:
    def __init__(self, levels: Sequence[float]) -> None:
        shape = len(levels), len(TARGETS)
        self._rate = 1 - np.array(levels)
        self._shift, self._miss = np.zeros(shape), np.empty(shape)
        self._adapt([], np.empty((0, len(TARGETS))))
        self._shown = Evidence(OWN_WINDOW, (2, len(TARGETS)))
        """By kind and by user: the rows `rules.USE` and `rules.PER_REQUEST`."""
        self._scores, self._pools = Evidence(OWN_WINDOW, shape), Evidence(POOL_WINDOW, shape)
        self._everywhere = np.ones(shape, bool)
        self._trials: Counter[Hashable] = Counter()
        self._awaited: dict[int, Awaited] = {}
        self._started_s: dict[Hashable, dict[int, float]] = defaultdict(dict)
        self._longest_s: dict[Hashable, float] = {}

    def quantiles(self, tasks: Columns, asked: Floats, raw: Floats) -> Floats:
        """From the requests and the predictor's `raw` figures for the `tasks` of one batch."""
        kinds, floor, shown = _kinds(tasks, asked), rules.floors(asked), self._shown
        now = min(tasks["submit_s"].tolist(), default=0.0)
        outlasting = {kind: self._outlasting(kind, now) for kind in set(kinds) if kind in shown}
        proven = self._everywhere if all(kind in shown for kind in kinds) else self._proven()
        predicted, usual = np.log(raw + floor[:, None]), np.empty(raw.shape, bool)
        logs, given = np.empty(raw.shape), np.empty(raw.shape)  # `given` holds the limits until the last line
        names = zip(tasks["id"].tolist(), kinds, tasks["user"].tolist(), strict=True)
        for row, (task, kind, user) in enumerate(names):
            new, ended, running = kind not in shown, rules.ended(shown[kind]), outlasting.get(kind, 0)
            made = Awaited(kind, bisect_right(POOLS, ended), predicted[row], given[row], usual[row])
            figures = raw[row], made.predicted, asked[row], floor[row], self._miss
            evidence = shown[kind], shown[user], self._scores[kind], self._pools[made.pool]
            trusted, unknown = proven if new else self._everywhere, running / max(ended + running, 1)
            rules.apply(*figures, *evidence, new, trusted, unknown, logs[row], made.given, made.usual)
            self._awaited[task] = made
        return np.fmin(np.maximum(np.exp(logs) - floor[:, None], 0), given, out=given)

    def _proven(self) -> Mask:
        proven = np.empty_like(self._everywhere)
        rules.prove(self._pools[0], self._pools[BY_REQUEST], proven)
        return proven

    def _outlasting(self, kind: Hashable, now: float) -> int:
        """Small tasks end first, so the tasks that have ended say little about those that outlast them all."""
        latest_s = now - self._longest_s.get(kind, np.inf) * ROUNDING
        return sum(started_s < latest_s for started_s in self._started_s.get(kind, {}).values())

    def started(self, task: int, now: float) -> None:
        if awaited := self._awaited.get(task):
            self._started_s[awaited.kind][task] = now

    def stopped(self, task: int) -> None:
        if awaited := self._awaited.get(task):
            self._started_s[awaited.kind].pop(task, None)

    def forget(self, tasks: Iterable[int]) -> None:
        """No outcome of these tasks is to come."""
        for task in tasks:
            self.stopped(task)
            self._awaited.pop(task, None)

    def observe(self, tasks: Columns) -> None:
        """Learn from tasks that have ended. A killed task counts with its memory at the kill, and again at its end."""
        asked, actual, ids = requests(tasks), tasks.numbers(TARGETS), tasks["id"].tolist()
        floor, shown = rules.floors(asked), np.empty((len(ids), 2, len(TARGETS)))
        shown[:, rules.USE] = logs = np.log(actual + floor)
        shown[:, rules.PER_REQUEST] = actual / np.where(asked > 0, asked, np.nan)
        columns = (tasks[name].tolist() for name in ("user", "ended_s", "duration_s", "killed"))
        finished = []
        for row, (task, kind, user, ended_s, took_s, killed) in enumerate(
            zip(ids, _kinds(tasks, asked), *columns, strict=True)
        ):
            for key in (kind, user) if user else (kind,):
                self._shown.add(key, shown[row])
            if not math.isnan(took_s):
                took_s = ended_s - self._started_s.get(kind, {}).get(task, ended_s - took_s)
                self._longest_s[kind] = max(self._longest_s.get(kind, 0.0), took_s)
            if task in self._awaited:
                self._score(self._awaited[task], logs[row], asked[row] + floor[row])
                finished += [] if killed else [row]
        self._adapt([self._awaited[ids[row]].given for row in finished], actual.take(finished, axis=0))
        self.forget(ids[row] for row in finished)

    def _score(self, awaited: Awaited, actual: Floats, request: Floats) -> None:
        """`actual` is the logarithm of the task's use. The `request` includes the floor."""
        scores = actual - awaited.predicted
        # What was predicted before any task of a kind had ended says nothing of how the kind is predicted now.
        if awaited.pool:
            self._scores.add(awaited.kind, scores)
        elif self._trials[awaited.kind] < TRIAL_EACH:
            self._trials[awaited.kind] += 1
            self._pools.add(BY_REQUEST, actual - np.log(request) + 0 * scores)
        else:
            return
        self._pools.add(awaited.pool, np.where(awaited.usual, scores, np.nan))

    def _adapt(self, given: list[Floats], actual: Floats) -> None:
        stacked = np.array(given).reshape(-1, *self._shift.shape)
        rules.adapt(self._rate, self._shift, stacked, actual, self._miss)


def _kinds(tasks: Columns, asked: Floats) -> list[Hashable]:
    """A role in a group. Without a group: a user's role, with requests of the same power of two."""
    sizes = np.frexp(asked[:, :3])[1].tolist()
    names = (tasks[column].tolist() for column in ("group", "user", "role"))
    return [
        (group, role) if group else (user, role, *size)
        for group, user, role, size in zip(*names, sizes, strict=True)
    ]
