"""Autopilot's machine-learning recommender: section 3.2.3 of the paper, whose equations the comments name."""

import math
from typing import NamedTuple

import numpy as np

from predictors.autopilot.buckets import BOUNDS, BUCKETS, FIRST
from predictors.shared.histogram import COUNT, HEAD, SCALE, TOP, bucket_of, held, record
from predictors.shared.states import States, states
from sim import Floats, Forecaster, Ints, Pasts, kernel

MODEL, LIMIT, PARTS = range(3)
"""A state is the chosen model and its limit, and then one part for each half-life."""
BASE, COSTS = HEAD + BUCKETS, HEAD + BUCKETS + 1
"""A part is a histogram, the bucket that its models add their margins to, and each model's cost."""


class Weights(NamedTuple):
    """The five hyperparameters. Only the ratios of the costs matter, so a sample under the limit costs 1."""

    overrun: float
    limit_change: float
    model_change: float
    decay: float


class Ensemble(Forecaster):
    """Autopilot's ML recommender: follows the model whose limits would have cost least. Its weights are assumed.

    There is a model for each pair of a half-life and a margin. It ignores `quantile`.
    """

    def __init__(
        self,
        half_lives_h: tuple[float, ...] = (1.0, 12.0, 48.0),
        margins: tuple[float, ...] = (0.0, 0.1, 0.25),
        overrun: float = 300.0,
        limit_change: float = 0.01,
        model_change: float = 0.01,
        cost_half_life_h: float = 24.0,
    ) -> None:
        if not (half_lives_h and all(hours > 0 for hours in (*half_lives_h, cost_half_life_h))):
            raise ValueError("half_lives_h must not be empty, and it and cost_half_life_h must be above 0")
        if not (margins and all(0 <= margin < math.inf for margin in margins)):
            raise ValueError(f"margins must be one or more shares of at least 0, not {margins}")
        if not all(0 <= cost < math.inf for cost in (overrun, limit_change, model_change)):
            raise ValueError("overrun, limit_change and model_change must be at least 0")
        self.half_lives_h = half_lives_h
        self.margins = margins
        self.overrun = overrun
        self.limit_change = limit_change
        self.model_change = model_change
        self.cost_half_life_h = cost_half_life_h

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        step_h = pasts.step_s / 3600
        kept, factors = 0.5 ** (step_h / np.array(self.half_lives_h)), 1.0 + np.array(self.margins)
        decay = 1 - 0.5 ** (step_h / self.cost_half_life_h)
        weights = Weights(*map(float, (self.overrun, self.limit_change, self.model_change, decay)))
        width = PARTS + len(kept) * (COSTS + len(factors))
        known = states(pasts, (Ensemble, tuple(kept), tuple(factors), weights), width)
        limits = _limits(pasts.values, pasts.first, pasts.lengths, known, BOUNDS, kept, factors, weights)
        return held(limits, (FIRST, FIRST), pasts, steps)


@kernel
def _limits(
    values: Floats,
    first: Ints,
    lengths: Ints,
    known: States,
    bounds: Floats,
    kept: Floats,
    factors: Floats,
    weights: Weights,
) -> Floats:
    limits = np.empty((len(first), values.shape[1]))
    for series, feature in np.ndindex(limits.shape):
        state = known.table[known.rows[series], feature]
        parts = state[PARTS:].reshape(len(kept), -1)
        for step in range(known.seen[series], lengths[series]):
            bucket = bucket_of(bounds, float(values[first[series] + step, feature]))
            for part in range(len(kept)):
                _learn(parts[part], bounds, bucket, kept[part], factors, weights, step > 0)
            _choose(state, parts, bounds, factors, weights, step > 0)
        limits[series, feature] = state[LIMIT]
    return limits


@kernel
def _learn(
    part: Floats, bounds: Floats, bucket: int, kept: float, factors: Floats, weights: Weights, begun: bool
) -> None:
    """Move the limits of the models with one half-life, and charge each for this sample: (7) and (8)."""
    record(part, bounds, bucket, True, kept)
    base = _cheapest(part, 1 - kept, weights) if begun else bucket
    change = weights.limit_change * (begun and base != part[BASE])
    part[BASE] = base
    for margin in range(len(factors)):
        limit = bounds[base] * factors[margin]
        cost = weights.overrun * (bounds[bucket] > limit) + (bounds[bucket] < limit) + change
        part[COSTS + margin] += weights.decay * (cost - part[COSTS + margin])


@kernel
def _cheapest(part: Floats, decay: float, weights: Weights) -> int:
    """The bucket with the least cost of overruns, underruns and change, and the highest of equals: (4) to (6)."""
    unit, best, least, over = decay * part[SCALE], 0, math.inf, 0.0
    for bucket in range(int(part[TOP]), -1, -1):
        if weights.overrun * over * unit >= least:  # no lower limit can be cheaper
            break
        under = part[COUNT] - over - part[HEAD + bucket]
        cost = (weights.overrun * over + under) * unit + weights.limit_change * (bucket != part[BASE])
        if cost < least:
            best, least = bucket, cost
        over += part[HEAD + bucket]
    return best


@kernel
def _choose(
    state: Floats, parts: Floats, bounds: Floats, factors: Floats, weights: Weights, begun: bool
) -> None:
    """The model with the least cost, counting that of switching to it: (9)."""
    before, old_limit, least = state[MODEL], state[LIMIT], math.inf
    for part in range(len(parts)):
        for margin in range(len(factors)):
            model, limit = part * len(factors) + margin, bounds[int(parts[part, BASE])] * factors[margin]
            switch = weights.model_change * (model != before) + weights.limit_change * (limit != old_limit)
            cost = parts[part, COSTS + margin] + switch * begun
            if cost < least:
                state[MODEL], state[LIMIT], least = model, limit, cost
