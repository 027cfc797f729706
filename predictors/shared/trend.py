"""Use as a straight line in a numeric feature, where the past clearly shows such a line."""

import numpy as np

from sim import Floats, Mask

MIN_POINTS = 5

CLEAR = 8
"""The evidence that a line needs. Its squared error must be a fifth of a constant's on 5 tasks, or 78% on 32."""


def trend(sizes: Floats, used: Floats, asked: Floats) -> Floats:
    """The use at `asked`, by the feature with the clearest line. NaN where none is clear.

    `sizes` is (past task, feature, ...), `used` (past task, ...) and `asked` (new task, feature, ...).
    Any further axes hold separate problems.
    """
    if len(sizes) < MIN_POINTS or not (_varies(used).any() and _varies(sizes).any()):
        # The usual case, and far quicker.
        return np.full(np.broadcast_shapes(asked[:, 0].shape, used.shape[1:]), np.nan)
    with np.errstate(all="ignore"):  # too few points, or equal ones, give NaN: no line
        expected, evidence = _lines(sizes, used[:, None], asked)
    evidence = np.where((evidence > CLEAR) & np.isfinite(expected), evidence, 0)
    best = evidence.argmax(axis=1, keepdims=True)
    return np.take_along_axis(np.where(evidence > 0, expected, np.nan), best, axis=1)[:, 0]


def _lines(x: Floats, y: Floats, asked: Floats) -> tuple[Floats, Floats]:
    """Each feature's line at `asked`, and the evidence for that line."""
    # A zero has no relative error and is left out. Where a quarter are zeros, a line would mislead.
    known = np.isfinite(x) & (y > 0) & (3 * (y == 0).sum(axis=0) < (y > 0).sum(axis=0))
    x, y = np.where(known, x, np.nan), np.where(known, y, np.nan)
    weight = y**-2  # errors count relative to use, or the largest tasks would set the line
    weight /= _sum(weight)
    mean_x, mean_y = _sum(weight * x), _sum(weight * y)
    dx, dy = x - mean_x, y - mean_y
    spread = _sum(weight * dx**2)
    slope = _sum(weight * dx * dy) / spread
    leverage = weight * (1 + dx**2 / spread)
    left_out = y - (dy - slope * dx) / (1 - leverage)
    least_x, least_y = np.fmin.reduce(x), np.fmin.reduce(y)
    # A line can reach zero. Use falls below the least seen only in proportion to the feature.
    floor = least_y * np.where(least_x > 0, asked / least_x, 1).clip(0.01, 1)
    evidence = np.where(_varies(x), _evidence(y, np.fmax(left_out, least_y / 2)), 0)
    return np.maximum(mean_y + slope * (asked - mean_x), floor), evidence


def _evidence(y: Floats, left_out: Floats) -> Floats:
    """Twice the log-likelihood ratio of line to constant, on logarithms.

    Each task is judged by the line through the others, so that one outlier makes no trend.
    """
    count, logs = np.isfinite(y).sum(axis=0), np.log(y)
    constant, line = _sum((logs - _sum(logs) / count) ** 2), _sum(np.log(y / left_out) ** 2)
    return np.where(count >= MIN_POINTS, count * np.log(constant / (line + 1e-12)), 0)


def _varies(values: Floats) -> Mask:
    return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))


def _sum(values: Floats) -> Floats:
    """The same as `np.nansum`, which is slower on a few values."""
    total: Floats = np.where(np.isnan(values), 0, values).sum(axis=0)
    return total
