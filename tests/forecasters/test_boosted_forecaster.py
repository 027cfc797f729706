from dataclasses import replace
from statistics import NormalDist

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sim
from predictors.boosted_forecaster import BoostedForecaster
from predictors.boosted_forecaster.forest import Forest
from sim import Pasts, Recording

LEVELS = (1e-9, 0.01, 0.1, 0.3, 0.5, 0.72, 0.9, 0.99, 0.999, 1 - 1e-9)


def vm(seed, length=600):
    """CPU is noise around 2 cores, and 3 more once an hour. Memory is a random walk with steps of 0.1 GB."""
    rng = np.random.default_rng(seed)
    cpu = rng.normal(2, 0.2, length) + 3 * (np.arange(length) % 12 == seed % 12)
    memory = 20 + rng.normal(0, 0.1, length).cumsum()
    return Recording(f"vm{seed}", np.column_stack([cpu, memory]), step_s=300, cores=8)


def fitted(recordings, **parameters):
    model = BoostedForecaster(**{"trees": 25, "leaves": 8, "learning_rate": 0.3} | parameters)
    model.fit(recordings)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted([vm(seed) for seed in range(20)], max_rows=12_000, horizon_steps=16)


@pytest.fixture(scope="module")
def unseen():
    """Pasts of VMs that were not trained on, and the sample after each."""
    moments = [(whole, seen) for whole in map(vm, range(50, 56)) for seen in range(100, 600)]
    return Pasts.of([whole[:seen] for whole, seen in moments]), np.array([w.values[s] for w, s in moments])


@pytest.mark.parametrize("level", [0.1, 0.3, 0.72, 0.95, 0.99])
def test_quantiles_cover_their_share_of_unseen_series(model, unseen, level):
    pasts, actual = unseen
    covered = (actual <= model.forecast_many(pasts, 1, level)[:, 0]).mean(axis=0)
    assert_allclose(covered, level, atol=0.12 * np.sqrt(level * (1 - level)))


def test_it_foresees_an_hourly_burst(model, unseen):
    pasts, actual = unseen
    burst, expected = actual[:, 0] > 3.5, model.forecast_many(pasts, 1)[:, 0, 0]
    assert_allclose([expected[burst].mean(), expected[~burst].mean()], [5, 2], atol=0.3)  # a tenth of it


def test_a_random_walks_quantiles_widen_with_the_root_of_the_distance(model, unseen):
    low, high = (model.forecast_many(unseen[0], 16, level)[:, :, 1].mean(axis=0) for level in (0.1, 0.9))
    exact = 2 * NormalDist(0, 0.1).inv_cdf(0.9) * np.sqrt(np.arange(1, 17))
    assert_allclose(high - low, exact, rtol=0.25)


def test_it_learns_when_the_tasks_of_a_group_jump():
    def task(group, jump):
        memory = np.where(np.arange(40) < jump, 1.0, 6.0)
        return Recording(group, np.column_stack([np.ones(40), memory]), step_s=2, group=group)

    model = fitted([task("align", 10), task("count", 99)] * 150, horizon_steps=1)
    pasts = Pasts.of([task("align", 10)[:5], task("align", 10)[:10], task("count", 99)[:10]])
    assert_allclose(model.forecast_many(pasts, 1, 0.5)[:, 0, 1], [1, 6, 1], atol=0.2)


@pytest.mark.parametrize("trained", [True, False])
def test_odd_series_get_ordered_quantiles_of_their_own(model, trained):
    model = model if trained else fitted([])
    values = [np.zeros((30, 3)), np.ones((1, 3)), np.full((400, 3), 8.0), vm(0).values[:, [0, 1, 1]]]
    odd = [Recording("new", each, ("cpu", "memory", "gpu"), 300, 8, group="new") for each in values]
    forecasts = np.array([model.forecast_many(Pasts.of(odd), 20, level) for level in LEVELS])
    assert np.isfinite(forecasts).all() and (np.diff(forecasts, axis=0) >= 0).all()
    assert forecasts.min() >= 0 and forecasts[..., 0].max() <= 8
    for index, past in enumerate(odd):
        assert_array_equal(model.forecast(past, 20, 0.9).values, forecasts[LEVELS.index(0.9), index])


@pytest.mark.parametrize("training", [[], [vm(0)[:0]], [vm(0)[:1]], [vm(0)[:50]]])
def test_with_too_little_training_a_series_is_a_random_walk(training, unseen):
    model, (pasts, actual) = fitted(training), unseen
    assert_allclose(model.forecast_many(pasts, 3)[:, 2], pasts.last(1)[:, 0], atol=1e-9)
    assert (actual <= model.forecast_many(pasts, 1, 0.9)[:, 0]).mean(axis=0).min() > 0.85


def test_the_memo_changes_no_forecast(model):
    memo = {}
    for seen, steps, level in [(40, 1, 0.7), (40, 1, 0.99), (40, 5, 0.99), (41, 5, None)]:
        pasts = Pasts.of([vm(1)[:seen], vm(2)[:30]], memo)
        for each in fitted([]), model, model:
            fresh = each.forecast_many(replace(pasts, memo={}), steps, level)
            assert_array_equal(each.forecast_many(pasts, steps, level), fresh)


def test_a_saved_model_forecasts_the_same(model, unseen, tmp_path):
    sim.save_model(model, tmp_path / "model.npz")
    loaded = sim.load_model(tmp_path / "model.npz", into=BoostedForecaster())
    assert_array_equal(loaded.forecast_many(unseen[0], 20, 0.95), model.forecast_many(unseen[0], 20, 0.95))


@pytest.mark.parametrize("noise", [1, 0])
def test_flat_trees_predict_as_lightgbm_does(noise):
    table = np.random.default_rng(0).normal(size=(1001, 4)).round(1)
    data = lightgbm.Dataset(table, noise * table[:, 0] * table[:, 2] + 1)
    booster = lightgbm.train({"use_missing": False, "num_threads": 1, "verbose": -1}, data, 10)
    assert_allclose(Forest.of(booster).predict(table), booster.predict(table, num_threads=1), atol=1e-12)


@pytest.mark.parametrize("name", ["trees", "leaves", "learning_rate", "max_rows", "horizon_steps", "seed"])
def test_negative_parameters_are_refused(name):
    with pytest.raises(ValueError, match=name):
        BoostedForecaster(**{name: -1})


def test_a_level_outside_0_and_1_is_refused(model):
    with pytest.raises(ValueError, match="quantile"):
        model.forecast(vm(0), 1, 99)


@pytest.mark.thorough
def test_it_beats_the_last_value_on_real_owners(real):
    recordings = sim.read_recordings("raspberry-pi", real("raspberry-pi"))
    training = [whole[: len(whole) // 2] for whole in recordings]
    model = BoostedForecaster(horizon_steps=1)
    model.fit(training)
    moments = [(each, seen) for each in recordings for seen in range(len(each) // 2, len(each) * 7 // 10, 20)]
    pasts = Pasts.of([whole[:seen] for whole, seen in moments])
    actual = np.array([whole.values[seen, 0] for whole, seen in moments])
    margin = np.quantile(np.concatenate([np.diff(each.values[:, 0]) for each in training]), 0.9)
    errors = actual - [model.forecast_many(pasts, 1, 0.9)[:, 0, 0], pasts.last(1)[:, 0, 0] + margin]
    boosted, simple = np.maximum(0.9 * errors, -0.1 * errors).mean(axis=1)
    assert boosted < 0.8 * simple
