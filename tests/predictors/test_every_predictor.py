"""What holds for all the job predictors that learn."""

import json
import random
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from predictors.baseline_lstm import BaselineLSTM
from predictors.gradient_boosting import GradientBoosting
from predictors.history import History
from predictors.noisy import Noisy
from predictors.sklearn_adapter import Sklearn
from predictors.utilml import UtilML
from predictors.vpa import VPA
from sim import TARGETS

MAKERS = {
    "history": History,
    "vpa": VPA,
    "gradient-boosting": lambda: GradientBoosting(trees=4),
    "utilml": lambda: UtilML(epochs=4, history=3, instances=True, fine_tune_every=50),
    "baseline-lstm": lambda: BaselineLSTM(epochs=4),
    "noisy": lambda: Noisy(History(), bias=0.1, spread=0.3, miss_rate=0.1),
    "sklearn": lambda: Sklearn("sklearn.ensemble.ExtraTreesRegressor", {"n_estimators": 2}),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture(scope="module")
def tasks(recurring):
    return recurring(700)


def fitted(make, tasks):
    predictor = make()
    predictor.fit(tasks)
    return predictor


def through_a_file(state):
    def pack(array):
        assert isinstance(array, np.ndarray) and not array.dtype.hasobject
        return {"$": array.tolist(), "dtype": array.dtype.str, "shape": array.shape}

    def unpack(value):
        return np.array(value["$"], value["dtype"]).reshape(value["shape"]) if "$" in value else value

    return json.loads(json.dumps(state, default=pack), object_hook=unpack)


def test_no_scaler_or_feature_sees_the_test_part(make, tasks, ask):
    """Neither the other rows of a batch, nor their outcomes, nor an earlier question change an answer."""
    train, test = tasks[:300], tasks[310:330]
    wild = tasks[330:400].assign(cpu_request=1e4, instances=999, role="new", cpu_use=1e6, memory_peak=1e6)
    expected = ask(fitted(make, train), test, 0.9)
    predictor = fitted(make, train)
    predictor.predict(wild)
    mixed = predictor.predict(pd.concat([wild, test.assign(cpu_use=1e6, memory_peak=1e6)]), 0.9)
    assert_frame_equal(mixed.loc[test.index], expected, rtol=1e-4)
    assert_frame_equal(ask(predictor, test[:1], 0.9), expected[:1], rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "sklearn"])
@pytest.mark.parametrize("rows", [0, 300])
def test_a_restored_model_predicts_and_learns_as_the_fitted_one(name, rows, tasks, ask):
    original, copy = fitted(MAKERS[name], tasks[:rows]), MAKERS[name]()
    original.observe(tasks[rows : rows + 20])
    copy.restore(through_a_file(original.state()))
    for start, stop in ((rows + 20, rows + 40), (rows + 40, 680), (680, 700)):
        batch = tasks[start:stop]
        for quantile in (None, 0.95):
            assert_frame_equal(ask(copy, batch, quantile), ask(original, batch, quantile), check_exact=True)
        original.observe(batch)
        copy.observe(batch)


@pytest.mark.parametrize(
    "name", [name for name in MAKERS if name != "baseline-lstm"]
)  # which learns only in fit
def test_a_runs_copy_learns_as_the_original_would_and_leaves_it_alone(name, tasks, ask):
    original, test = fitted(MAKERS[name], tasks[:200]), tasks[680:]
    copy, before = deepcopy(original), ask(original, test, 0.9)
    copy.observe(tasks[200:680])
    after = ask(copy, test, 0.9)
    assert not after.equals(before)
    assert_frame_equal(ask(original, test[::-1], 0.9)[::-1], before, rtol=1e-4)
    original.observe(tasks[200:680])
    assert_frame_equal(ask(original, test, 0.9), after, rtol=1e-4)


def test_a_fit_depends_on_no_earlier_fit_and_no_global_state(make, tasks, ask):
    def global_state():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()

    expected = ask(fitted(make, tasks[:300]), tasks[300:])
    torch.rand(1)
    before = global_state()
    used = fitted(make, tasks[400:500].assign(role="other", cpu_use=50.0))
    used.fit(tasks[:300])
    assert_frame_equal(ask(used, tasks[300:]), expected, check_exact=True)
    assert global_state() == before


def test_units_do_not_matter(make, tasks, ask):
    tiny = tasks.assign(memory_request=tasks.memory_request / 4096, memory_peak=tasks.memory_peak / 4096)
    usual, scaled = (ask(fitted(make, each[:300]), each[300:]).memory_peak for each in (tasks, tiny))
    assert usual.notna().any()
    np.testing.assert_allclose(scaled * 4096, usual, rtol=1e-4)


def test_without_labels_nothing_is_invented(make, tasks, ask):
    unlabelled = tasks[:100].assign(**dict.fromkeys(TARGETS, np.nan))
    for train in (tasks[:0], unlabelled):
        predictor = fitted(make, train)
        predictor.observe(tasks[:0])
        if not isinstance(predictor, Noisy):
            assert ask(predictor, tasks[100:105]).isna().all(axis=None)
        assert ask(predictor, tasks[:0]).empty


@pytest.mark.parametrize("name", ["gradient-boosting", "sklearn"])
def test_the_first_gpu_job_is_not_predicted_from_jobs_that_wanted_none(name, tasks, ask):
    idle = tasks[:200].assign(gpu_use=0.0, gpu_memory_peak=0.0)
    asked, targets = tasks[200:205].assign(gpu_request=1.0), ["gpu_use", "gpu_memory_peak"]
    assert ask(fitted(MAKERS[name], idle), asked)[targets].isna().all(axis=None)
    assert ask(fitted(MAKERS[name], idle.assign(gpu_request=1.0)), asked)[targets].notna().all(axis=None)


def test_odd_tasks_get_usable_answers(make, tasks, table, ask):
    train = tasks[:200].assign(gpu_use=0.0, memory_peak=0.0, cpu_capacity=np.nan, memory_request=0.0)
    train.loc[::2, "cpu_use"] = np.nan
    predictor = fitted(make, train)
    predictor.observe(table(killed=True, memory_peak=3.0, group="g1", ended_s=3e4))
    odd = table(submit_s=4e4, cpu_request=[0.0, 1e6, 4], role=["", "new", "ps"], group=["", "new", "g1"])
    for quantile in (None, 0.01, 0.999):
        answer = ask(predictor, odd.set_axis([7, 3, 5]), quantile)
        assert answer.index.tolist() == [7, 3, 5]
        assert answer.cpu_use[5] > 0
        assert not ((answer < 0) | np.isinf(answer)).any(axis=None)
    assert ask(predictor, odd[:0]).empty


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "vpa"])
def test_memory_at_a_kill_is_not_taken_for_a_peak(name, tasks, ask):
    predictor = fitted(MAKERS[name], tasks[:200])
    expected = ask(predictor, tasks[500:])
    predictor.observe(tasks[200:450].assign(killed=True, cpu_use=np.nan, memory_peak=0.01))
    assert_frame_equal(ask(predictor, tasks[500:]), expected)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (History, "quantile", 90),
        (History, "min_samples", 0),
        (VPA, "percentile", 90),
        (VPA, "margin", -1),
        (VPA, "half_life_h", 0),
        (GradientBoosting, "trees", 0),
        (GradientBoosting, "learning_rate", float("nan")),
        (GradientBoosting, "max_rows", 1),
        (GradientBoosting, "refit_share", 0),
        (UtilML, "size", "huge"),
        (UtilML, "batch_size", 1),
        (UtilML, "history", -1),
        (UtilML, "under_penalty", 0),
        (UtilML, "device", "abacus"),
        (Sklearn, "estimator", "sklearn.tree.NoSuchTree"),
        (Sklearn, "estimator", 3),
    ],
)
def test_a_bad_parameter_is_refused_by_name(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})
