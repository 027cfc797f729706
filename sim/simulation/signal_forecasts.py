"""Forecasts of a signal, made by a policy's forecaster."""

from functools import cached_property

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

    def __init__(self, spec: PluginSpec, name: str, signal: Signal) -> None:
        self.spec, self.name, self.signal = spec, name, signal

    def __call__(self, now: float, steps: int, quantile: float | None) -> Floats:
        past = self._recording(now, steps * self._forecaster.oracle)
        return self._forecaster.forecast(Pasts.of([past]), steps, quantile)[0, :, 0].copy()

    @cached_property
    def _forecaster(self) -> CheckedForecaster:
        fitted, _ = fit_forecaster(self.spec, [self._recording(0.0)])
        return CheckedForecaster(fitted, f"{self.spec}, on the signal '{self.name}',")

    def _recording(self, now: float, ahead: int = 0) -> Recording:
        """Forecasters know cores and GB, so the signal stands for both, on a device with room to spare."""
        if (now - self.signal.time_s[0]) / self.signal.step_s + ahead > limits.SAMPLES:
            raise ContinuumError(f"the signal '{self.name}' has over the limit of {limits.SAMPLES:,} steps")
        values = self.signal.samples(now, ahead)
        cores = 2 * float(abs(values).max()) or 1.0
        return Recording(
            self.name, read_only(np.column_stack([values, values])), step_s=self.signal.step_s, cores=cores
        )
