"""Forecasts of a signal, made by a policy's forecaster."""

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, read_only
from sim.model.pasts import Pasts
from sim.model.recording import Recording
from sim.model.signal import Signal
from sim.plugins.spec import PluginSpec
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.simulation.training import fit_forecaster


class SignalForecasts:
    """The forecaster learns from the signal up to the run's start. The fit waits until a scheduler asks."""

    def __init__(self, spec: PluginSpec, name: str, truth: Signal) -> None:
        """Only an oracle sees the `truth`."""
        self.spec, self.name, self._truth = spec, name, truth
        self._forecaster: CheckedForecaster | None = None

    def __call__(self, known: Signal, now: float, steps: int, quantile: float | None) -> Floats:
        if not self._forecaster:
            fitted, _ = fit_forecaster(self.spec, [self._recording(known, 0.0)])
            self._forecaster = CheckedForecaster(fitted, f"{self.spec}, on the signal '{self.name}',")
        past = (
            self._recording(self._truth, now, steps)
            if self._forecaster.oracle
            else self._recording(known, now)
        )
        return self._forecaster.forecast(Pasts.of([past]), steps, quantile)[0, :, 0].copy()

    def _recording(self, signal: Signal, now: float, ahead: int = 0) -> Recording:
        """Forecasters know cores and GB, so the signal stands for both, on a device with room to spare."""
        if (now - signal.time_s[0]) / signal.step_s + ahead > limits.SAMPLES:
            raise ContinuumError(f"the signal '{self.name}' has over the limit of {limits.SAMPLES:,} steps")
        values = signal.samples(now, ahead)
        cores = 2 * float(abs(values).max()) or 1.0
        return Recording(
            self.name, read_only(np.column_stack([values, values])), step_s=signal.step_s, cores=cores
        )
