"""Models that are shown the future: the ceiling of what prediction can give a scheduler."""

import pandas as pd

from sim import TARGETS, Forecast, Forecaster, Predictor, Recording


class OraclePredictor(Predictor):
    """Knows each task's true use and duration."""

    oracle, needs_calibration = True, False

    def predict(self, tasks: pd.DataFrame, quantile: float | None = None) -> pd.DataFrame:
        return tasks[list(TARGETS)]


class OracleForecaster(Forecaster):
    """Knows what each owner will do."""

    oracle = True

    def forecast(self, past: Recording, steps: int, quantile: float | None = None) -> Forecast:
        return Forecast(past.values[-steps:])
