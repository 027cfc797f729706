"""Forecasters say what a device's owner or a running job will use next, or how a signal goes on."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sim.errors import ContinuumError
from sim.model.arrays import Floats
from sim.model.pasts import Pasts
from sim.model.plugin import Model, overrides
from sim.model.recording import Forecast, Recording


class Forecaster(Model):
    """Continues a series: the load of a device's owner, the use of a running job, or a signal.

    Write `forecast` for one series, or `forecast_many` for arrays of series. Each is derived from the other.
    Each set of recordings, each workload and each signal gets a forecaster of its own.
    """

    most_jobs: float = math.inf
    """The most past jobs that the forecaster can learn from. A run with more is refused before the fit."""

    def fit(self, recordings: Sequence[Recording]) -> None:
        """Learn from the training part of each recording. The recordings share their features and step."""

    def forecast(self, past: Recording, steps: int, quantile: float | None = None) -> Forecast:
        """The `steps` samples after `past`, which has at least one sample and is named as in `fit`.

        A point forecaster may ignore `quantile`. An oracle's `past` runs on through those steps.
        """
        if not overrides(self, Forecaster.forecast_many):
            raise ContinuumError("a forecaster must define forecast() or forecast_many()")
        return Forecast(self.forecast_many(Pasts.of([past]), steps, quantile)[0])

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        """The `values` of a forecast for each of `pasts`: series × steps × features.

        Write this method to work on arrays. A series' forecast must not depend on the other series.
        """
        return np.array([self.forecast(past, steps, quantile).values for past in pasts])

    def follow(self, pasts: Iterator[Recording], steps: int) -> Iterator[Forecast]:
        """One forecast for each of `pasts`, the first one sample long and each a sample longer than the last.

        Override this method to filter online, at a fixed cost a sample.
        """
        if overrides(self, Forecaster.forecast):
            return (self.forecast(past, steps, None) for past in pasts)
        memo: dict[str, Any] = {}
        return (Forecast(self.forecast_many(Pasts.of([past], memo), steps, None)[0]) for past in pasts)
