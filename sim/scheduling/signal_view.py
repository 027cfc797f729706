"""A signal as a scheduler sees it: up to now, and as forecast."""

import operator
from collections.abc import Callable

import numpy as np

from sim.model.arrays import Floats, read_only
from sim.model.rounding import SLIVER_S
from sim.model.signal import Signal

Forecasting = Callable[[Signal, float, int, float | None], Floats]
"""From the signal as it is known, the time, the number of steps and a quantile to the values."""


class SignalView:
    """A signal's past and its forecast. Carbon is in g/kWh, a price per kWh, and a bandwidth in bit/s."""

    def __init__(
        self, known: Callable[[], Signal], clock: Callable[[], float], forecasting: Forecasting | None
    ) -> None:
        self._known, self._clock, self._forecasting = known, clock, forecasting
        self._first_s, self.step_s = float(known().time_s[0]), known().step_s
        """The time between two samples of `past` and `forecast`."""
        self._made: dict[tuple[float, int, float | None], Floats] = {}

    @property
    def value(self) -> float:
        return float(self._known().at(self._clock()))

    @property
    def next_step_s(self) -> float:
        """When the next step begins."""
        return self._step_began_s() + self.step_s

    def past(self, steps: int) -> Floats:
        """The last samples, oldest first, and ending with the present value. NaN before the signal began."""
        times = self._clock() - self.step_s * np.arange(operator.index(steps))[::-1]
        return np.where(
            times + SLIVER_S >= min(self._first_s, self._clock()), self._known().at(times), np.nan
        )

    def forecast(self, steps: int, quantile: float | None = None) -> Floats:
        """A value for each of the steps after the present one. Without a forecaster, it stays as it is."""
        if operator.index(steps) < 0 or not (quantile is None or 0 < quantile < 1):
            raise ValueError("a forecast takes 0 or more steps, and a quantile between 0 and 1 or None")
        if not (self._forecasting and steps):
            return np.full(steps, self.value)
        began_s = self._step_began_s()
        if (key := (began_s, steps, quantile)) not in self._made:
            self._made = {known: made for known, made in self._made.items() if known[0] == began_s}
            self._made[key] = read_only(self._forecasting(self._known(), began_s, steps, quantile))
        return self._made[key]

    def _step_began_s(self) -> float:
        """Steps are counted from the signal's first row."""
        return self._first_s + (self._clock() + SLIVER_S - self._first_s) // self.step_s * self.step_s
