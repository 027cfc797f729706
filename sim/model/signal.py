"""A figure of the outside world that changes over time, such as a price or a link's bandwidth."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sim.model.arrays import Floats
from sim.model.rounding import SLIVER_S


def is_date(time_s: float) -> bool:
    """Times from March 1973 on are Unix times. Smaller ones count from a table's own time 0."""
    return bool(time_s >= 1e8)


@dataclass(frozen=True, eq=False)
class Signal:
    """Each value holds until the next time. The first also holds before, and the last for good or until the loop."""

    time_s: Floats
    """Rising, on the run's clock."""
    values: Floats
    step_s: float
    """The usual time between two values. Schedulers and forecasters get samples this far apart."""
    period_s: float = 0.0
    """It begins again after this long, unless that is 0."""
    even: bool = False
    """Whether it is known to have one row for each step."""

    @property
    def span_s(self) -> tuple[float, float]:
        """From the first row until the last has held as long as the one before. A lone row holds for a step."""
        last_s = self.time_s[-1] - self.time_s[-2] if len(self.time_s) > 1 else self.step_s
        return float(self.time_s[0]), float(self.time_s[-1] + last_s)

    def run_out_share(self, since_s: float, until_s: float) -> float:
        """The share of a time that lies past the signal's end. A lone row is a constant, which has no end."""
        if self.period_s or len(self.time_s) < 2 or until_s <= since_s:
            return 0.0
        return min(max(until_s - self.span_s[1], 0.0) / (until_s - since_s), 1.0)

    def later(self, seconds: float) -> "Signal":
        """As seen by a run that starts so much later."""
        return replace(self, time_s=self.time_s - seconds)

    def at(self, time_s: ArrayLike) -> Floats:
        return np.asarray(self.values[self._locate(time_s)[1]])

    def next_change_s(self, now: float) -> float:
        """When the next row takes over, or infinity."""
        loops, row = map(int, self._locate(now))
        if row + 1 < len(self.time_s):
            return float(self.time_s[row + 1] + loops * self.period_s)
        return float(self.time_s[0] + (loops + 1) * self.period_s) if self.period_s else math.inf

    def stays_zero(self, now: float) -> bool:
        return not self.values[0 if self.period_s else int(self._locate(now)[1]) :].any()

    def integral(self, since_s: ArrayLike, until_s: ArrayLike) -> Floats:
        return self._area_until(until_s) - self._area_until(since_s)

    def samples(self, now: float, ahead: int = 0) -> Floats:
        """One for each step from the first row until `now`, and so many steps `ahead`."""
        past = max(int((now + SLIVER_S - self.time_s[0]) / self.step_s), 0)
        if self.even and past + ahead < len(self.values):  # this spares a search for each, at each forecast
            return self.values[: past + ahead + 1]
        return self.at(now + self.step_s * np.arange(-past, ahead + 1))

    def _locate(self, time_s: ArrayLike) -> tuple[Any, Any]:
        """How many loops are over, and the row that holds."""
        near_s: Any = (time_s if isinstance(time_s, float) else np.asarray(time_s, float)) + SLIVER_S
        # Plain arithmetic, since NumPy's functions are slow on one number.
        past_s = near_s - self.time_s.item(0)
        loops = past_s // self.period_s * (past_s > 0) if self.period_s else 0.0
        rows = self.time_s.searchsorted(near_s - loops * self.period_s, "right")
        return loops, rows - (rows > 0)

    def _area_until(self, time_s: ArrayLike) -> Floats:
        loops, row = self._locate(time_s)
        within_s = np.asarray(time_s, float) - loops * self.period_s - self.time_s[row]
        return np.asarray(loops * self._areas[-1] + self._areas[row] + self.values[row] * within_s)

    @cached_property
    def _areas(self) -> Floats:
        """Up to each row, and last that of a whole loop."""
        widths = np.diff(self.time_s, append=self.time_s[0] + self.period_s)
        return np.concatenate([[0.0], np.cumsum(self.values * widths)])
