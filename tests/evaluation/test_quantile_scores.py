"""Pinball loss and coverage, for jobs' series and for owners."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm
from worlds import owner, series, table

import sim


class Normal(sim.Forecaster):
    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(np.full((steps, 2), norm.ppf(quantile or 0.5, 10, 1)))


def scores(tmp_path, forecasters, workload=None, recordings=None, **settings):
    given = {"evaluate": {"forecasters": forecasters, "horizons": [1, 2], **settings}}
    given |= {"workloads": {"w": workload}} if workload else {"recordings": {"o": recordings}}
    return sim.evaluate(given, tmp_path / "out", figures=False).quantiles


def test_a_ramp_by_hand(tmp_path):
    """The last value is always one core short a step ahead, and two short two steps ahead."""
    use = series(tmp_path, {"a": [(10 * i, i, 1) for i in range(10)]}) | {"service": True}
    found = scores(
        tmp_path, {"last": "last-value", "oracle": "oracle"}, table(tmp_path, [{}]) | use, quantiles=0.9
    )
    last = found.query("forecaster == 'last'")
    assert last[["feature", "horizon"]].to_numpy().tolist() == [
        ["cpu", 1],
        ["cpu", 2],
        ["memory", 1],
        ["memory", 2],
    ]
    assert (last["pinball_loss"].tolist(), last["coverage"].tolist()) == (
        approx([0.9, 1.8, 0, 0]),
        [0, 0, 1, 1],
    )
    assert found.query("oracle")["pinball_loss"].tolist() == [0] * 4


def test_true_quantiles_cover_their_level_at_the_loss_that_theory_gives(tmp_path):
    rng, names = np.random.default_rng(0), [f"j{i}" for i in range(40)]
    use = series(tmp_path, {job: [(i, *rng.normal(10, 1, 2)) for i in range(100)] for job in names})
    workload = table(tmp_path, [{"submit_s": i} for i in range(40)]) | use
    found = scores(tmp_path, {"normal": Normal()}, workload, split=0.25, origins=40)
    assert found["coverage"].tolist() == approx(found["quantile"].tolist(), abs=0.04)
    assert found["pinball_loss"].tolist() == approx(norm.pdf(norm.ppf(found["quantile"])), rel=0.25)


class Peeking(sim.Forecaster):
    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(past.values[-1:].repeat(steps, axis=0))

    def forecast_many(self, pasts, steps, quantile=None):
        assert np.isfinite(pasts.values).sum() == 2 * pasts.lengths.sum()
        return super().forecast_many(pasts, steps, quantile)


def test_owners_are_scored_too_and_no_later_sample_is_within_reach(tmp_path):
    recordings = owner(tmp_path, [(i / 100, 1) for i in range(100)]) | {"split": 0.5}
    found = scores(tmp_path, {"last": Peeking()}, recordings=recordings, quantiles=0.5)
    assert (set(found["of"]), found["pinball_loss"].tolist()) == ({"owners"}, approx([0.005, 0.01, 0, 0]))


class WithoutQuantiles(sim.Forecaster):
    def forecast(self, past, steps):
        return sim.Forecast(np.zeros((steps, 2)))


def test_a_forecaster_that_takes_no_quantile_is_refused_by_name(tmp_path):
    with pytest.raises(
        sim.PluginError, match=r"'WithoutQuantiles' failed to forecast: .*forecast\(\) takes 3"
    ):
        scores(tmp_path, {"old": WithoutQuantiles()}, recordings=owner(tmp_path, [(1, 1)] * 20))
