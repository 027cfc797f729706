"""A policy's forecaster, turned on a signal."""

from functools import cached_property

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.guard import blame
from sim.model.arrays import Floats, read_only
from sim.model.recording import Recording
from sim.model.signal import Signal
from sim.plugins.spec import PluginSpec
from sim.prediction.forecaster import Forecaster
from sim.simulation.training import fit_forecaster


class SignalForecasts:
    """It trains on the signal's past at the run's start, but only once a scheduler asks for a forecast."""

    def __init__(self, spec: PluginSpec, name: str, signal: Signal) -> None:
        self.spec, self.name, self.signal = spec, name, signal

    def __call__(self, now: float, steps: int, quantile: float | None) -> Floats:
        past = self._recording(now, steps * self._forecaster.oracle)
        with blame(str(self.spec), f"to forecast the signal '{self.name}'"):
            made = np.asarray(self._forecaster.forecast(past, steps, quantile).values, float)
            if made.shape != (steps, 2) or not np.isfinite(made).all():
                raise ContinuumError(f"it must give {steps} × 2 finite values (steps × features)")
        return made[:, 0].copy()

    @cached_property
    def _forecaster(self) -> Forecaster:
        return fit_forecaster(self.spec, [self._recording(0.0)])[0]

    def _recording(self, now: float, ahead: int = 0) -> Recording:
        """Forecasters know cores and GB, so the signal stands for both, on a device with room to spare."""
        if (now - self.signal.time_s[0]) / self.signal.step_s + ahead > limits.SAMPLES:
            raise ContinuumError(f"the signal '{self.name}' has over the limit of {limits.SAMPLES:,} steps")
        values = self.signal.samples(now, ahead)
        cores = 2 * float(abs(values).max()) or 1.0
        return Recording(
            self.name, read_only(np.column_stack([values, values])), step_s=self.signal.step_s, cores=cores
        )
