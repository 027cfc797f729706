"""Owners, jobs and signals consult one interface, whichever method a forecaster defines."""

import numpy as np
import pytest

import sim
from sim.prediction.checked_forecaster import CheckedForecaster

PAST = sim.Recording("a", np.array([[3.0, 8.0], [1.0, 6.0]]))


class One(sim.Forecaster):
    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(past.values[-1:].repeat(steps, axis=0) - 2)


class Many(sim.Forecaster):
    def forecast_many(self, pasts, steps, quantile=None):
        return pasts.last(1).repeat(steps, axis=1) - 2


@pytest.mark.parametrize("model", [One(), Many()])
def test_either_method_serves_every_call(model):
    checked, pasts = CheckedForecaster(model, "It"), sim.Pasts.of([PAST[:1], PAST])
    assert model.forecast(PAST, 2).values.tolist() == [[-1, 4], [-1, 4]]
    assert [made.values.tolist() for made in checked.follow(PAST, 1)] == [[[1, 6]], [[-1, 4]]]
    assert checked.forecast(pasts, 1, None).tolist() == [[[1, 6]], [[-1, 4]]]
    assert checked.peaks(pasts, 3, 0.9).tolist() == [[1, 6], [0, 4]], "use is never negative"


def test_a_forecaster_with_neither_method_is_told_so():
    checked = CheckedForecaster(sim.Forecaster(), "'Empty'")
    with pytest.raises(sim.PluginError, match=r"'Empty' failed .* define forecast\(\) or forecast_many"):
        next(checked.follow(PAST, 1))


def test_the_check_tries_forecast_many():
    class Flat(sim.Forecaster):
        def forecast_many(self, pasts, steps, quantile=None):
            return pasts.last(1)

        def forecast(self, past, steps, quantile=None):
            return sim.Forecast(past.values[-1:].repeat(steps, axis=0))

    with pytest.raises(sim.PluginError, match=r"2 × 12 × 6 values \(series × steps × features\)"):
        sim.check(Flat)
