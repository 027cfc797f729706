"""The one way in which the simulator calls a forecaster, for owners, jobs and signals alike."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sim.errors import ContinuumError
from sim.guard import blame
from sim.model.arrays import Floats, read_only
from sim.model.pasts import Pasts
from sim.model.recording import Forecast, Recording
from sim.prediction.forecaster import Forecaster


class CheckedForecaster:
    """Checks the shape and the values of every forecast. Any error names the forecaster by its `label`."""

    def __init__(self, forecaster: Forecaster, label: str) -> None:
        self.forecaster, self.label, self.oracle = forecaster, label, forecaster.oracle

    def forecast(self, pasts: Pasts, steps: int, quantile: float | None) -> Floats:
        """Series × steps × features. Values may be negative, as a price may be."""
        with blame(self.label, "to forecast"):
            made = np.asarray(self.forecaster.forecast_many(pasts, steps, quantile), float)
            _check(made, series=len(pasts), steps=steps, features=len(pasts.features))
        return made

    def peaks(self, pasts: Pasts, steps: int, quantile: float | None) -> Floats:
        """Series × features: the highest use that is forecast for the next `steps`, and at least 0."""
        return np.asarray(self.forecast(pasts, steps, quantile).max(axis=1, initial=0))

    def follow(self, recording: Recording, steps: int) -> Iterator[Forecast]:
        """A forecast after each sample of `recording`. The forecaster gets one sample at a time, and no labels."""
        ahead, features = steps if self.oracle else 0, len(recording.features)
        truth = np.resize(recording.values, (len(recording) + ahead, features))  # loops, as devices do
        known, shown, made = np.full_like(truth, np.nan), 0, 0
        known[:ahead] = truth[:ahead]

        def pasts() -> Iterator[Recording]:
            nonlocal shown
            for shown in range(1, len(recording) + 1):
                known[shown + ahead - 1] = truth[shown + ahead - 1]
                yield replace(recording, values=read_only(known[: shown + ahead]), labels=None)

        with blame(self.label, "to forecast"):
            for made, forecast in enumerate(self.forecaster.follow(pasts(), steps), start=1):
                if shown != made:
                    raise ContinuumError(
                        "follow() must yield one forecast for each past, before it takes the next"
                    )
                if not isinstance(forecast, Forecast):
                    raise ContinuumError(f"it must return a sim.Forecast, not {forecast!r:.60}")
                _check(forecast.values, steps=steps, features=features)
                yield forecast
            if made < len(recording):
                raise ContinuumError("follow() must yield one forecast for each past")


def _check(values: Floats, **axes: int) -> None:
    if np.shape(values) != tuple(axes.values()):
        wanted = " × ".join(map(str, axes.values()))
        raise ContinuumError(
            f"it must give {wanted} values ({' × '.join(axes)}), but gave {np.shape(values)}"
        )
    if not np.isfinite(values).all():
        raise ContinuumError("its forecast holds NaN or infinity")
