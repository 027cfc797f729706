"""Models that are shown the future: the ceiling of what prediction can give a scheduler."""

from collections.abc import Mapping, Sequence

from sim import TARGETS, ArrayPredictor, Columns, Floats, Forecast, Forecaster, Recording


class OraclePredictor(ArrayPredictor):
    """Knows each task's true use and duration."""

    oracle, needs_calibration = True, False

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        return {target: tasks[target] for target in TARGETS}


class OracleForecaster(Forecaster):
    """Knows what each owner will do."""

    oracle = True

    def forecast(self, past: Recording, steps: int, quantile: float | None = None) -> Forecast:
        return Forecast(past.values[-steps:])
