"""The target of the Kubernetes VPA's recommender, from a running job's own samples."""

import math

import numpy as np

from predictors.shared import histogram
from predictors.shared.histogram import HEAD, bucket_of, by_feature, growing_bounds, held, record, steps_in
from predictors.shared.states import States, states
from sim import Floats, Forecaster, Ints, Pasts, kernel

BUCKETS = 176
"""Enough to reach 1,000 cores or 10¹² bytes."""
BOUNDS = growing_bounds(first=1.0, ratio=1.05, buckets=BUCKETS)
FIRST_CORES, FIRST_GB = 0.01, 1e7 / 2**30


class Recommender(Forecaster):
    """The Kubernetes VPA's target: a fading percentile of CPU use and of daily memory peaks, plus a margin.

    A `quantile` takes the place of `percentile`.
    """

    def __init__(
        self,
        percentile: float = 0.9,
        margin: float = 0.15,
        half_life_h: float = 24.0,
        memory_window_h: float = 24.0,
        min_cpu: float = 0.025,
        min_memory: float = 250 / 1024,
    ) -> None:
        if not 0 < percentile <= 1:
            raise ValueError(f"percentile must be above 0 and at most 1, not {percentile}")
        if not (half_life_h > 0 and memory_window_h > 0):
            raise ValueError(
                f"half_life_h and memory_window_h must be above 0, not {half_life_h} and {memory_window_h}"
            )
        for name, value in {"margin": margin, "min_cpu": min_cpu, "min_memory": min_memory}.items():
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be at least 0, not {value}")
        self.percentile = percentile
        self.margin = margin
        self.half_life_h = half_life_h
        self.memory_window_h = memory_window_h
        self.min_cpu = min_cpu
        self.min_memory = min_memory

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        windows = by_feature(pasts, 1, steps_in(3600 * self.memory_window_h, pasts))
        kept = 0.5 ** (windows * pasts.step_s / (3600 * self.half_life_h))
        bounds = by_feature(pasts, FIRST_CORES, FIRST_GB)[:, None] * BOUNDS
        known = states(pasts, (Recommender, self.half_life_h, self.memory_window_h), HEAD + BUCKETS)
        share = float(self.percentile if quantile is None else quantile)
        found = _percentiles(pasts.values, pasts.first, pasts.lengths, known, bounds, windows, kept, share)
        found[:, :2] = np.maximum(found[:, :2], bounds[:2, 1])  # the VPA counts a zero in its first bucket
        return held(found * (1 + self.margin), (self.min_cpu, self.min_memory), pasts, steps)


@kernel
def _percentiles(
    values: Floats,
    first: Ints,
    lengths: Ints,
    known: States,
    bounds: Floats,
    windows: Floats,
    kept: Floats,
    share: float,
) -> Floats:
    found = np.empty((len(first), values.shape[1]))
    for series, feature in np.ndindex(found.shape):
        weights, edges = known.table[known.rows[series], feature], bounds[feature]
        for step in range(known.seen[series], lengths[series]):
            bucket = bucket_of(edges, float(values[first[series] + step, feature]))
            record(weights, edges, bucket, step % int(windows[feature]) == 0, float(kept[feature]))
        found[series, feature] = histogram.percentile(weights, edges, share, False)
    return found
