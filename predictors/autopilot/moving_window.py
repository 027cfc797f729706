"""Autopilot's moving-window recommender: section 3.2.2 of the paper."""

import math
from typing import Literal, NamedTuple

import numpy as np

from predictors.autopilot.buckets import BOUNDS, BUCKETS, FIRST
from predictors.shared.histogram import (
    COUNT,
    HEAD,
    LOAD,
    bucket_of,
    by_feature,
    held,
    percentile,
    record,
    steps_in,
)
from predictors.shared.states import States, states
from sim import Floats, Forecaster, Ints, Pasts, kernel

MEMORY_WINDOW_S = 300
PEAK_STEP, RECENT = HEAD + BUCKETS, HEAD + BUCKETS + 1
"""A state is a histogram, the step of the highest recent sample, and a ring of the latest raw limits."""


class Statistic(NamedTuple):
    """A raw limit is the highest of a load-adjusted percentile, a share of the peak and a share of the mean."""

    percentile: float = 0.0
    of_peak: float = 0.0
    of_mean: float = 0.0


CPU = {"latency-sensitive": Statistic(0.95), "serving": Statistic(0.9), "batch": Statistic(of_mean=1.0)}
MEMORY = {"minimal": Statistic(of_peak=1.0), "low": Statistic(0.98), "intermediate": Statistic(0.6, 0.5)}


class Rule(NamedTuple):
    """How one resource is followed. Spans are in steps."""

    statistic: Statistic
    window: int
    kept: float
    peak_span: int
    hold: int


class MovingWindow(Forecaster):
    """Google's Autopilot: a fading percentile of the load, plus a margin, held at its highest for an hour.

    A `quantile` takes the place of the statistics that `job_class` and `oom_tolerance` choose.
    """

    def __init__(
        self,
        job_class: Literal["latency-sensitive", "serving", "batch"] = "latency-sensitive",
        oom_tolerance: Literal["minimal", "low", "intermediate"] = "low",
        margin: float = 0.15,
        cpu_half_life_h: float = 12.0,
        memory_half_life_h: float = 48.0,
        peak_window_h: float = 48.0,
        hold_h: float = 1.0,
    ) -> None:
        if job_class not in CPU:
            raise ValueError(f"job_class must be one of {', '.join(CPU)}, not {job_class!r}")
        if oom_tolerance not in MEMORY:
            raise ValueError(f"oom_tolerance must be one of {', '.join(MEMORY)}, not {oom_tolerance!r}")
        if not (0 <= margin < math.inf and 0 <= hold_h <= 168):
            raise ValueError(f"margin must be at least 0 and hold_h from 0 to 168, not {margin} and {hold_h}")
        if not (cpu_half_life_h > 0 and memory_half_life_h > 0 and peak_window_h > 0):
            raise ValueError("cpu_half_life_h, memory_half_life_h and peak_window_h must be above 0")
        self.job_class = job_class
        self.oom_tolerance = oom_tolerance
        self.margin = margin
        self.cpu_half_life_h = cpu_half_life_h
        self.memory_half_life_h = memory_half_life_h
        self.peak_window_h = peak_window_h
        self.hold_h = hold_h

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        asked = None if quantile is None else Statistic(float(quantile))
        cpu = self._rule(pasts, asked or CPU[self.job_class], pasts.step_s, self.cpu_half_life_h)
        memory = self._rule(
            pasts, asked or MEMORY[self.oom_tolerance], MEMORY_WINDOW_S, self.memory_half_life_h
        )
        known = states(pasts, (MovingWindow, cpu, memory), RECENT + cpu.hold)
        is_memory = by_feature(pasts, 0, 1)
        limits = _limits(pasts.values, pasts.first, pasts.lengths, known, BOUNDS, is_memory, cpu, memory)
        return held(limits * (1 + self.margin), (FIRST, FIRST), pasts, steps)

    def _rule(self, pasts: Pasts, statistic: Statistic, window_s: float, half_life_h: float) -> Rule:
        window = steps_in(window_s, pasts)
        kept = 0.5 ** (window * pasts.step_s / (3600 * half_life_h))
        peak_span, hold = (steps_in(3600 * hours, pasts) for hours in (self.peak_window_h, self.hold_h))
        return Rule(statistic, window, kept, peak_span, hold)


@kernel
def _limits(
    values: Floats, first: Ints, lengths: Ints, known: States, bounds: Floats, is_memory: Floats,
    cpu: Rule, memory: Rule,
) -> Floats:  # fmt: skip
    limits = np.empty((len(first), values.shape[1]))
    for series, feature in np.ndindex(limits.shape):
        state, rule = known.table[known.rows[series], feature], memory if is_memory[feature] else cpu
        samples = values[first[series] : first[series] + lengths[series], feature]
        for step in range(known.seen[series], len(samples)):
            record(state, bounds, bucket_of(bounds, samples[step]), step % rule.window == 0, rule.kept)
            if rule.statistic.of_peak:
                state[PEAK_STEP] = _peak_step(samples, step, int(state[PEAK_STEP]), rule.peak_span)
            if step >= len(samples) - rule.hold:  # earlier limits are no longer held
                peak = samples[int(state[PEAK_STEP])]
                state[RECENT + step % rule.hold] = _raw_limit(state, bounds, peak, rule.statistic)
        limits[series, feature] = state[RECENT:].max()
    return limits


@kernel
def _peak_step(samples: Floats, step: int, before: int, span: int) -> int:
    """Where the highest of the last `span` samples lies. They are searched only once the old peak has left."""
    if before <= step - span:
        return step - int(samples[step - span + 1 : step + 1][::-1].argmax())
    return step if samples[step] >= samples[before] else before


@kernel
def _raw_limit(state: Floats, bounds: Floats, peak: float, statistic: Statistic) -> float:
    limit: float = statistic.of_mean * state[LOAD] / state[COUNT]
    if statistic.of_peak:
        limit = max(limit, statistic.of_peak * bounds[bucket_of(bounds, peak)])
    if statistic.percentile:
        limit = max(limit, percentile(state, bounds, statistic.percentile, True))
    return limit
