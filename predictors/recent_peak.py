"""The simplest rule that could right-size a job."""

import math

import numpy as np

from sim import Floats, Forecaster, Pasts


class RecentPeak(Forecaster):
    """Holds the highest sample of the last `window_s`, plus a `margin` as a share of it."""

    def __init__(self, window_s: float = 3600.0, margin: float = 0.1) -> None:
        if not (0 < window_s < math.inf and 0 <= margin < math.inf):
            raise ValueError(
                f"window_s must be above 0 and margin not below, but are {window_s} and {margin}"
            )
        self.window_s = window_s
        self.margin = margin

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        window = min(math.ceil(self.window_s / pasts.step_s - 1e-9), int(pasts.lengths.max()))
        by_step = pasts.last(max(window, 1)).swapaxes(0, 1).copy()  # NumPy reduces the first axis fastest
        peak = np.fmax.reduce(by_step) * (1 + self.margin)
        peak[:, 0] = np.minimum(peak[:, 0], pasts.cores)
        return np.repeat(peak[:, None], steps, axis=1)
