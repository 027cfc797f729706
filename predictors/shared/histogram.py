"""A histogram of use in which old samples fade, as Autopilot and the Kubernetes VPA keep it.

It is an array of `HEAD` figures and then each bucket's weight. All zeros is an empty one.
"""

import numpy as np

from sim import Floats, Pasts, kernel

SCALE, COUNT, LOAD, TOP, LATEST, HEAD = range(6)
"""Weights and their sums, `COUNT` and `LOAD`, are stored ÷ `SCALE`, so that fading changes only that figure.
`TOP` is the highest bucket ever used, and `LATEST` that of the latest window's peak."""


def growing_bounds(first: float, ratio: float, buckets: int) -> Floats:
    """The buckets' upper bounds. Bucket 0 is for no use at all, and from bucket 1 each is `ratio` times as wide."""
    widths = np.cumprod([first, *[ratio] * (buckets - 2)])  # powers would differ between processors
    return np.cumsum([0.0, *widths])


def steps_in(span_s: float, pasts: Pasts) -> int:
    return max(1, round(min(span_s / pasts.step_s, 2.0**60)))


def by_feature(pasts: Pasts, cpu: float, memory: float) -> Floats:
    """GPU memory is treated as memory is, and any other feature as CPU is."""
    return np.array([memory if name.endswith("memory") else cpu for name in pasts.features])


def held(limits: Floats, least: tuple[float, float], pasts: Pasts, steps: int) -> Floats:
    """Series × features as a forecast, with at least `least` of CPU and memory and at most the cores."""
    limits[:, :2] = np.maximum(limits[:, :2], least)
    limits[:, 0] = np.minimum(limits[:, 0], pasts.cores)
    return np.repeat(limits[:, None], steps, axis=1)


@kernel
def bucket_of(bounds: Floats, sample: float) -> int:
    return min(int(np.searchsorted(bounds, sample, side="right")), len(bounds) - 1) if sample > 0 else 0


@kernel
def record(histogram: Floats, bounds: Floats, bucket: int, new_window: bool, kept: float) -> None:
    """Each window counts once, with its peak so far. A new one leaves the earlier ones `kept` of their weight."""
    if new_window:
        histogram[SCALE] *= kept
        if histogram[SCALE] < 1e-30:
            _rescale(histogram)
    elif bucket > histogram[LATEST]:
        _add(histogram, bounds, int(histogram[LATEST]), -1.0)
    else:
        return
    _add(histogram, bounds, bucket, 1.0)
    histogram[LATEST] = bucket
    histogram[TOP] = max(histogram[TOP], bucket)


@kernel
def _add(histogram: Floats, bounds: Floats, bucket: int, count: float) -> None:
    weight = count / histogram[SCALE]
    histogram[HEAD + bucket] += weight
    histogram[COUNT] += weight
    histogram[LOAD] += weight * bounds[bucket]


@kernel
def _rescale(histogram: Floats) -> None:
    for place in range(HEAD, HEAD + int(histogram[TOP]) + 1):
        histogram[place] *= histogram[SCALE]
    histogram[COUNT] *= histogram[SCALE]
    histogram[LOAD] *= histogram[SCALE]
    histogram[SCALE] = 1


@kernel
def percentile(histogram: Floats, bounds: Floats, share: float, by_load: bool) -> float:
    """The lowest bound that covers this share of the samples, or `by_load` of their sum."""
    spare = (1 - share) * histogram[LOAD if by_load else COUNT]
    for bucket in range(int(histogram[TOP]), 0, -1):
        spare -= histogram[HEAD + bucket] * (bounds[bucket] if by_load else 1.0)
        if spare < 0:
            return float(bounds[bucket])
    return 0.0
