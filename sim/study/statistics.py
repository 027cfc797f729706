"""Intervals and paired tests. Each function works along the last axis, which holds the replicates."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from sim.model.arrays import Floats, Ints, Mask

LEVEL = 0.05
"""A difference is significant if its p-value is below this."""
NOISE = 1e-8
"""Figures are the same if they differ by less than this, or than this part of their size."""
ZERO = 0.1
"""In a ratio, a zero counts as this part of the figure that it is paired with."""
DOUBT = np.log(4)
"""That is a guess, with this standard deviation in its logarithm. Without it, a few zeros would look too much alike."""


class Estimate(NamedTuple):
    n: Ints
    mean: Floats
    error: Floats
    """The mean's standard error. NaN where the replicates do not vary."""

    def half(self, confidence: ArrayLike) -> Floats:
        """Of Student's interval."""
        return np.asarray(self.error * self._student("stdtrit", (1 + np.asarray(confidence)) / 2))

    @property
    def p_value(self) -> Floats:
        """Against a mean of 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.mean == 0) & (self.error == 0), 0, abs(self.mean) / self.error)
        return np.asarray(2 * self._student("stdtr", -t))

    def _student(self, function: str, at: ArrayLike) -> Floats:
        """SciPy's function of this name. Single runs give NaN, and are spared the time that it takes to load."""
        if np.all(self.n < 2):
            return np.full(np.broadcast(self.n, at).shape, np.nan)
        return np.asarray(getattr(scipy.special, function)(self.n - 1, at))


def varies(values: Floats, sizes: Floats) -> Mask:
    """By more than the rounding of figures of these `sizes`."""
    spread = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return np.asarray(spread > _noise(sizes))


def _noise(sizes: Floats) -> Floats:
    return np.asarray(NOISE * np.fmax.reduce(abs(sizes), axis=-1, initial=1))


def estimate(values: Floats, sizes: Floats | None = None) -> Estimate:
    """NaN is left out. `sizes` are the figures whose rounding the values carry, if not their own."""
    n = (~np.isnan(values)).sum(axis=-1)
    mean = np.nansum(values, axis=-1) / np.where(n, n, np.nan)
    squares = np.nansum((values - mean[..., None]) ** 2, axis=-1)
    varying = varies(values, values if sizes is None else sizes)
    return Estimate(n, mean, np.sqrt(squares / np.where(varying, n * (n - 1), np.nan)))


class Paired:
    """Some replicates against a baseline's. Only those count that both sides have."""

    def __init__(self, values: Floats, base: Floats, by_ratio: ArrayLike) -> None:
        """`by_ratio` says where the test is on ratios. A negative figure has none, so there it is on differences."""
        values, base = values + 0 * base, base + 0 * values
        sizes = np.maximum(abs(values), abs(base))
        self.differences = np.where(abs(values - base) <= NOISE * np.maximum(sizes, 1), 0, values - base)
        self.base_mean, varying = estimate(base).mean, varies(base, sizes) | varies(values, sizes)
        self.difference = estimate(self.differences, sizes)
        # A constant difference has no error to test it by, unless it is 0 in replicates that do vary.
        same = np.isnan(self.difference.error) & (self.difference.mean == 0)
        self.difference.error[same & varying] = 0
        self.by_ratio = np.asarray(by_ratio) & ~(np.minimum(values, base) < 0).any(axis=-1)
        self.log_ratios = np.where(
            self.by_ratio[..., None], _log_ratios(values, base, self.differences), np.nan
        )
        self.log_ratio = estimate(self.log_ratios, np.ones(1))
        self._steady = self.by_ratio & np.isnan(self.log_ratio.error) & varying
        guesses = ((np.minimum(values, base) <= NOISE) & (abs(self.differences) > 0)).sum(axis=-1)
        self.log_ratio.error[self._steady] = 0
        self.log_ratio.error[:] = np.hypot(
            self.log_ratio.error, DOUBT * np.sqrt(guesses) / self.log_ratio.n.clip(1)
        )
        own_zero, base_zero = (~(side > 0).any(axis=-1) for side in (values, base))
        limit = np.where(self.by_ratio & (own_zero != base_zero), np.where(own_zero, 0, np.inf), 1)
        self.ratio = np.exp(self.log_ratio.mean) * limit
        """The geometric mean. It is 0 or infinite where one side is always zero."""

    @property
    def changes(self) -> Floats:
        """What is tested, for each replicate."""
        return np.where(self.by_ratio[..., None], self.log_ratios, self.differences)

    @property
    def p_value(self) -> Floats:
        """Unadjusted, and NaN where nothing varies.

        A ratio that is the same in all n replicates has no spread for Student's t. Between equal policies, that
        happens with a chance of at most 2 / 4ⁿ: when one side is zero each time, and the other never is.
        """
        plain = self.difference.p_value
        steady = np.where(self.difference.mean == 0, plain, np.fmin(plain, 2 * 0.25**self.difference.n))
        return np.where(self._steady, steady, np.where(self.by_ratio, self.log_ratio.p_value, plain))

    @property
    def agree(self) -> Mask:
        """Whether the ratio points the way that the mean difference does."""
        return np.asarray(~(np.sign(self.log_ratio.mean) * np.sign(self.difference.mean) < 0))


def _log_ratios(values: Floats, base: Floats, differences: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(values / base)
    one_zero = np.minimum(values, base) <= NOISE
    return np.where(one_zero | (differences == 0), -np.log(ZERO) * np.sign(differences), logs)


def replicates_needed(changes: Floats, level: float) -> int | None:
    """How many give a paired test at `level` a power of about 80%, if the mean and spread are as seen so far.

    None if 1,000 do not.
    """
    n = np.arange(len(changes) + 1, 1001)
    margin = (
        (scipy.special.stdtrit(n - 1, 1 - level / 2) + scipy.special.stdtrit(n - 1, 0.8))
        * changes.std(ddof=1)
        / np.sqrt(n)
    )
    enough = n[margin <= abs(changes.mean())]
    return int(enough[0]) if len(enough) else None


def holm(p: Floats) -> Floats:
    """Adjusted p-values, with the whole array as one family. NaN stays, and is not counted."""
    rising = np.argsort(p, axis=None)[: np.isfinite(p).sum()]
    adjusted = np.full(p.size, np.nan)
    adjusted[rising] = np.maximum.accumulate(p.ravel()[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return adjusted.reshape(p.shape)
