"""The rules of calibration for one task, compiled. docs/predictors.md gives them in the order of `apply`.

Matrices are levels × targets. `shown`, `scores` and `pool` are records of `Evidence`.
"""

import math

import numpy as np

from sim.model.arrays import Floats, Mask, kernel
from sim.model.columns import ROUNDING
from sim.prediction.evidence import SORTED, bound, count, most, quantile, spread

USE, PER_REQUEST = range(2)
"""The rows of what a finished task has `shown`: the logarithm of its use, and its use ÷ its request."""
TRIAL = 50
"""A known user's new kind is predicted once the pool of new kinds has so many scores."""
RECORD = 20
"""So many scores of one kind show whether the predictor has any skill on that kind."""
CONTRADICTION, TOO_MANY = 5.0, 10.0
"""A kind's own scores replace their pool's if they differ by so many standard errors. To raise a figure, the
scores must also show so many times the misses that were asked for, or that most tasks are missed."""
RARE = 0.005
"""Use that is rarer than this for its kind is implausible."""
FAR = 2.0
"""A factor that counts as far: above a kind's own scores, or above the most that a kind has exceeded its request."""
STEP, MOST_STEP, LEAST_SHIFT, MOST_SHIFT = 0.02, 0.25, -2.0, 0.7
"""How far one miss and one batch move a level, and how far a level can move in all, in log odds."""


@kernel
def floors(asked: Floats) -> Floats:
    """Tasks × targets: what is added before a logarithm, so that zeros have one. NaN for a GPU not requested."""
    floor = np.empty_like(asked)
    for task in range(len(asked)):
        gpu = asked[task, 2] / 100 if asked[task, 2] > 0 else np.nan
        floor[task, 0], floor[task, 1] = max(asked[task, 0] / 100, 1e-9), max(asked[task, 1] / 100, 1e-9)
        floor[task, 2], floor[task, 3], floor[task, 4] = gpu, gpu * 16, 1.0
    return floor


@kernel
def ended(shown: Floats) -> int:
    """How many finished tasks a record remembers."""
    found = 0
    for target in range(shown.shape[1]):
        found = max(found, count(shown[USE, target, SORTED]))
    return found


@kernel
def prove(pool: Floats, rival: Floats, proven: Mask) -> None:
    """Mark where the predictor has said more about known users' new kinds than their requests, the `rival`, did."""
    for level in range(proven.shape[0]):
        for target in range(proven.shape[1]):
            own, other = pool[level, target, SORTED], rival[level, target, SORTED]
            proven[level, target] = count(own) >= TRIAL and (not count(other) or spread(own) < spread(other))


@kernel
def apply(
    raw: Floats,
    predicted: Floats,
    asked: Floats,
    floor: Floats,
    miss: Floats,
    shown: Floats,
    by_user: Floats,
    scores: Floats,
    pool: Floats,
    new: bool,
    trusted: Mask,
    unknown: float,
    logs: Floats,
    limits: Floats,
    usual: Mask,
) -> None:
    """Fill in `logs`, `limits` and `usual` from the predictor's `raw` figures, whose logarithms are `predicted`.

    The calibrated figure is exp(`logs`) less the `floor`, but at most `limits`.
    A `new` kind is judged by what its user's tasks have shown. Where the predictor is not `trusted`, the request
    stands. `unknown` is the share of the kind's tasks that have outlasted all those that ended.
    """
    like = by_user if new else shown
    few = ended(like) < RECORD
    for target in range(len(asked)):
        use, request, offset = like[USE, target, SORTED], asked[target], floor[target]
        per_request = most(shown[PER_REQUEST, target, SORTED])
        limit = _limit(request, per_request, most(by_user[PER_REQUEST, target, SORTED]), few)
        in_proportion, requested = math.log(per_request * request + offset), math.log(request + offset)
        for level in range(len(raw)):
            cell = level, target
            logs[cell], limits[cell], usual[cell] = math.inf, raw[cell], True
            if math.isnan(predicted[cell]):
                continue
            own = scores[level, target, SORTED]
            correction, too_low = _correction(own, bound(pool[level, target, SORTED], miss[cell]), miss[cell])
            corrected = predicted[cell] + (0.0 if math.isnan(correction) else correction)
            usual[cell] = not (too_low or corrected < use[0] - 1e-9)
            if trusted[cell] and count(use):
                figure = _plausible(predicted[cell], correction, use, own, in_proportion, miss[cell])
                if requested > figure:
                    figure += unknown * (requested - figure)
                logs[cell], limits[cell] = figure, limit
            elif request > 0:
                limits[cell] = request


@kernel
def _correction(own: Floats, pooled: float, miss: float) -> tuple[float, bool]:
    """The `pooled` correction, unless a kind's `own` scores contradict it; and whether they show it to be too low."""
    size = count(own)
    error = CONTRADICTION * math.sqrt(miss * (1 - miss) / (size + 1))
    too_low = pooled < quantile(own, min(max(miss + error, min(TOO_MANY * miss, 0.5)), 1.0))
    too_high = size >= RECORD and pooled > bound(own, max(miss - error, min(miss, RARE))) + math.log(FAR)
    return bound(own, miss) if too_low or too_high or math.isnan(pooled) else pooled, too_low


@kernel
def _plausible(
    predicted: float, correction: float, use: Floats, scores: Floats, in_proportion: float, miss: float
) -> float:
    """The corrected figure, within what its kind's past use makes plausible.

    A figure below all past use gives way to that use's own quantile. Only a predictor with skill may foretell a
    record, unless the record is `in_proportion` to a larger request.
    """
    corrected = predicted + correction
    if not corrected >= use[0] - 1e-9:
        return bound(use, miss)
    if predicted > most(use) + 1e-9 and count(scores) >= RECORD and spread(scores) < spread(use):
        return corrected
    highest = bound(use, min(miss, RARE))
    return min(corrected, in_proportion if in_proportion > highest else highest)


@kernel
def _limit(request: float, own: float, by_user: float, few: bool) -> float:
    """The request, unless the kind has exceeded it. While `few` of a kind have ended, its user's tasks count.

    `own` and `by_user` are the largest ratios of use to request.
    """
    over = by_user if math.isnan(own) or (few and by_user > own) else own
    return request * (FAR * over if over > ROUNDING else 1.0) if request > 0 else math.inf


@kernel
def adapt(rate: Floats, shift: Floats, given: Floats, actual: Floats, miss: Floats) -> None:
    """Each miss raises a level and each hit lowers the level a little (Gibbs and Candès, 2021), within bounds.

    `given` and `actual` have a row for each task. `miss` becomes each level's `rate` of misses, moved by `shift`.
    """
    for level in range(shift.shape[0]):
        for target in range(shift.shape[1]):
            known = missed = 0
            for task in range(len(actual)):
                known += math.isfinite(actual[task, target] + given[task, level, target])
                missed += actual[task, target] > given[task, level, target] * ROUNDING
            step = min(max(STEP * (rate[level] * known - missed), -MOST_STEP), MOST_STEP)
            shift[level, target] = min(max(shift[level, target] + step, LEAST_SHIFT), MOST_SHIFT)
            log_odds = math.log(rate[level] / (1 - rate[level])) + shift[level, target]
            miss[level, target] = 1 / (1 + math.exp(-log_odds))
