"""Quantiles that hold for any predictor, and that trust it only as far as each kind of task gives reason to.

A finished task has a *score*, log(actual ÷ predicted), and a quantile is the predictor's figure times a quantile of
past scores. docs/calibration.md gives the rules in the order in which `Calibration._quantiles` applies them.
Arrays are tasks or kinds × levels × targets, and use is in logarithms.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sim.model.arrays import Floats, Ints, Mask
from sim.model.columns import REQUESTS, TARGETS
from sim.prediction.evidence import Evidence, Sample

OWN_WINDOW, POOL_WINDOW = 200, 2000
"""How many outcomes are remembered for one kind, and in a pool of kinds."""
POOLS = (1, 4, 16)
"""Scores are pooled by how many tasks of their kind had ended. Pool 0 is for new kinds."""
TRIAL, TRIAL_EACH = 50, 3
"""A known user's new kind is predicted once pool 0 has so many scores, at most so many from one kind."""
BY_REQUEST = "pool 0, had the request been the prediction"
RECORD = 20
"""So many scores of one kind show whether the predictor has any skill on it."""
CONTRADICTION, TOO_MANY = 5.0, 10.0
"""By so many standard errors a kind's own scores must differ from their pool's, to replace them. To raise a figure,
they must also show so many times the misses that were asked for, or that most tasks are missed."""
RARE = 0.005
"""Use that is rarer than this for its kind is implausible."""
FAR = 2.0
"""A factor that counts as far: above a kind's own scores, or above the most that it has exceeded its request."""
STEP, MOST_STEP, SHIFTS = 0.02, 0.25, (-2.0, 0.7)
"""How far one miss and one batch move a level, and how far it can move in all, in log odds."""
AT_ONCE = 500
ROUNDING = 1 + 1e-9
DURATION = TARGETS.index("duration_s")


class Awaited(NamedTuple):
    """A prediction whose outcome is not in yet."""

    kind: Hashable
    pool: int
    predicted: Floats
    """The logarithm of the predictor's own figures."""
    given: Floats
    usual: Mask
    """Where nothing suggested that the predictor is far too low for this kind, so that the pool may learn from it."""


class Calibration:
    def __init__(self, levels: Sequence[float]) -> None:
        shape = len(levels), len(TARGETS)
        self._rate = 1 - np.array(levels)[:, None]
        self._shift = np.zeros(shape)
        self._use, self._per_request = (Evidence(OWN_WINDOW, (1, len(TARGETS))) for _ in range(2))
        """By kind and by user: the use, and its ratio to the request."""
        self._scores, self._pools = Evidence(OWN_WINDOW, shape), Evidence(POOL_WINDOW, shape)
        self._trials: Counter[Hashable] = Counter()
        self._awaited: dict[int, Awaited] = {}
        self._started_s: dict[Hashable, dict[int, float]] = defaultdict(dict)
        self._longest_s: dict[Hashable, float] = {}

    def quantiles(self, tasks: pd.DataFrame, predicted: Floats) -> Floats:
        """From the predictor's own figures for the `tasks` of one batch."""
        asked, ids, users = requests(tasks)[:, None], tasks["id"].tolist(), tasks["user"].tolist()
        kinds, now = _kinds(tasks, asked), float(tasks["submit_s"].to_numpy().min(initial=np.inf))
        pools, given = Sample(self._pools.of(range(len(POOLS) + 1))), np.empty_like(predicted)
        for first in range(0, len(tasks), AT_ONCE):
            rows = slice(first, first + AT_ONCE)
            made = self._quantiles(kinds[rows], users[rows], asked[rows], predicted[rows], pools, now)
            self._awaited.update(zip(ids[rows], made, strict=True))
            given[rows] = [each.given for each in made]
        return given

    def _quantiles(
        self, kinds: list[Hashable], users: list[str], asked: Floats, raw: Floats, pools: Sample, now: float
    ) -> list[Awaited]:
        miss, floor = expit(logit(self._rate) + self._shift), _floor(asked)
        new = np.array([kind not in self._use for kind in kinds])
        like, of = _distinct(
            user if fresh else kind for kind, user, fresh in zip(kinds, users, new, strict=True)
        )
        use, scores = Sample(self._use.of(like)), Sample(self._scores.of(like))
        ended = use.count.max(axis=(1, 2))
        pool = np.where(new, 0, np.digitize(ended, POOLS)[of])

        predicted = np.log(raw + floor)
        correction, too_low = _correction(scores, pools.bound(miss)[pool], miss, of)
        too_low |= predicted + np.nan_to_num(correction) < use.least[of] - 1e-9
        per_request = self._most_per_request(kinds)
        logs = _plausible(predicted, correction, use, scores, np.log(per_request * asked + floor), miss, of)

        outlasting = np.array([self._outlasting(kind, now) for kind in like])
        unknown = (outlasting / np.maximum(ended + outlasting, 1))[of, None, None]
        logs += unknown * np.fmax(np.log(asked + floor) - logs, 0)

        given = (np.exp(logs) - floor).clip(0, self._limit(per_request, users, asked, ended[of] < RECORD))
        unlike_any = (use.count[of] == 0) | (new[:, None, None] & ~self._proven(pools))
        given = np.where(unlike_any, np.where(asked > 0, asked, raw), given)
        given = np.where(np.isnan(predicted), raw, given)
        return list(map(Awaited, kinds, pool.tolist(), predicted, given, ~too_low))

    def _limit(self, own: Floats, users: list[str], asked: Floats, few: Mask) -> Floats:
        """The request, unless the kind has exceeded it. While `few` of a kind have ended, its user's tasks count."""
        by_user = self._most_per_request(users)
        over = np.where(few[:, None, None] | np.isnan(own), np.fmax(own, by_user), own)
        return np.where(asked > 0, asked * np.where(over > ROUNDING, FAR * over, 1), np.inf)

    def _most_per_request(self, keys: Sequence[Hashable]) -> Floats:
        distinct, of = _distinct(keys)
        return np.asarray(np.fmax.reduce(self._per_request.of(distinct), axis=1)[of])

    def _proven(self, pools: Sample) -> Mask:
        """Whether the predictor has said more about known users' new kinds than their requests did."""
        rival = Sample(self._pools.of([BY_REQUEST]))
        return np.asarray(
            (pools.count[0] >= TRIAL) & ((pools.spread[0] < rival.spread[0]) | (rival.count[0] == 0))
        )

    def _outlasting(self, kind: Hashable, now: float) -> int:
        """Small tasks end first, so those that have ended say little about the ones that outlast them all."""
        latest_s = now - self._longest_s.get(kind, np.inf) * ROUNDING
        return sum(started_s < latest_s for started_s in self._started_s.get(kind, {}).values())

    def started(self, task: int, now: float) -> None:
        if awaited := self._awaited.get(task):
            self._started_s[awaited.kind][task] = now

    def stopped(self, task: int) -> None:
        if awaited := self._awaited.get(task):
            self._started_s[awaited.kind].pop(task, None)

    def forget(self, tasks: Iterable[int]) -> None:
        """No outcome of theirs is to come."""
        for task in tasks:
            self.stopped(task)
            self._awaited.pop(task, None)

    def observe(self, tasks: pd.DataFrame) -> None:
        """Learn from tasks that have ended. A killed one counts with its memory at the kill, and again at its end."""
        asked, ids, killed = requests(tasks)[:, None], tasks["id"].tolist(), tasks["killed"].to_numpy(bool)
        kinds = _kinds(tasks, asked)
        actual = np.column_stack([tasks[target].to_numpy(float) for target in TARGETS])[:, None]
        logs = np.log(actual + _floor(asked))
        for keys in (kinds, [user or None for user in tasks["user"].tolist()]):
            self._use.add(keys, logs)
            self._per_request.add(keys, actual / np.where(asked > 0, asked, np.nan))
        times = tasks["ended_s"].tolist(), actual[:, 0, DURATION].tolist()
        for task, kind, ended_s, took_s in zip(ids, kinds, *times, strict=True):
            if not np.isnan(took_s):
                took_s = ended_s - self._started_s.get(kind, {}).get(task, ended_s - took_s)
                self._longest_s[kind] = max(self._longest_s.get(kind, 0.0), took_s)
        if rows := [row for row, task in enumerate(ids) if task in self._awaited]:
            awaited = [self._awaited[ids[row]] for row in rows]
            self._score(awaited, logs[rows], np.log(asked + _floor(asked))[rows])
            self._adapt(
                np.array([each.given for each in awaited])[~killed[rows]], actual[rows][~killed[rows]]
            )
            self.forget(ids[row] for row in rows if not killed[row])

    def _score(self, awaited: list[Awaited], actual: Floats, asked: Floats) -> None:
        scores = actual - [each.predicted for each in awaited]
        # What was predicted before any task of a kind had ended says nothing of how it is predicted now.
        self._scores.add([each.kind if each.pool else None for each in awaited], scores)
        pools = []
        for each in awaited:
            self._trials[each.kind] += not each.pool
            pools.append(each.pool if each.pool or self._trials[each.kind] <= TRIAL_EACH else None)
        self._pools.add(pools, np.where([each.usual for each in awaited], scores, np.nan))
        self._pools.add([BY_REQUEST if pool == 0 else None for pool in pools], actual - asked + 0 * scores)

    def _adapt(self, given: Floats, actual: Floats) -> None:
        """Each miss raises a level and each hit lowers it a little (Gibbs and Candès, 2021), within bounds."""
        spare = self._rate * np.isfinite(actual + given).sum(axis=0) - (actual > given * ROUNDING).sum(axis=0)
        self._shift = (self._shift + (STEP * spare).clip(-MOST_STEP, MOST_STEP)).clip(*SHIFTS)


def _correction(own: Sample, pooled: Floats, miss: Floats, of: Ints) -> tuple[Floats, Mask]:
    """The `pooled` correction, unless a kind's `own` scores contradict it; and where they show it to be too low."""
    error = CONTRADICTION * np.sqrt(miss * (1 - miss) / (own.count + 1))
    least = own.quantile(np.clip(miss + error, (TOO_MANY * miss).clip(max=0.5), 1))[of]
    most = own.bound(np.maximum(miss - error, miss.clip(max=RARE)))[of] + np.log(FAR)
    too_low, too_high = pooled < least, (pooled > most) & (own.count >= RECORD)[of]
    return np.where(too_low | too_high | np.isnan(pooled), own.bound(miss)[of], pooled), too_low


def _plausible(
    predicted: Floats,
    correction: Floats,
    use: Sample,
    scores: Sample,
    in_proportion: Floats,
    miss: Floats,
    of: Ints,
) -> Floats:
    """The corrected figure, within what its kind's past use makes plausible.

    One below all past use gives way to that use's own quantile. Only a predictor with skill may foretell a record,
    unless that is `in_proportion` to a larger request.
    """
    skilled = ((scores.count >= RECORD) & (scores.spread < use.spread))[of]
    most = np.fmax(use.bound(miss.clip(max=RARE))[of], in_proportion)
    most = np.where(skilled & (predicted > use.most[of] + 1e-9), np.inf, most)
    corrected = predicted + correction
    return np.where(corrected >= use.least[of] - 1e-9, np.minimum(corrected, most), use.bound(miss)[of])


def requests(tasks: pd.DataFrame) -> Floats:
    """Tasks × targets: the user's own figure, or NaN."""
    none = np.full(len(tasks), np.nan)
    return np.column_stack([tasks[REQUESTS[t]].to_numpy(float) if t in REQUESTS else none for t in TARGETS])


def _kinds(tasks: pd.DataFrame, asked: Floats) -> list[Hashable]:
    """A role in a group. Without a group: a user's role, with requests of the same power of two."""
    sizes = np.frexp(asked[:, 0, :3])[1].tolist()
    names = (tasks[column].tolist() for column in ("group", "user", "role"))
    return [
        (group, role) if group else (user, role, *size)
        for group, user, role, size in zip(*names, sizes, strict=True)
    ]


def _distinct(things: Iterable[Hashable]) -> tuple[list[Hashable], Ints]:
    """The distinct things, and where each of `things` is among them."""
    places: dict[Hashable, int] = {}
    found = np.array([places.setdefault(thing, len(places)) for thing in things])
    return list(places), found


def _floor(asked: Floats) -> Floats:
    """Added before a logarithm is taken, so that zeros have one. NaN for a GPU that was not requested."""
    cpu, memory, gpu = np.moveaxis(asked[..., :3], -1, 0) / 100
    gpu = np.where(gpu > 0, gpu, np.nan)
    return np.stack(
        [np.maximum(cpu, 1e-9), np.maximum(memory, 1e-9), gpu, gpu * 16, np.ones_like(cpu)], axis=-1
    )
