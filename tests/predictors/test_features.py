"""How predictors use the columns that a workload lists under `features`."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import sim
from predictors.baseline_lstm import BaselineLSTM
from predictors.gradient_boosting import GradientBoosting
from predictors.history import History
from predictors.shared.history_features import LogScale, history_features
from predictors.shared.ledger import Ledger
from predictors.shared.trend import trend
from predictors.sklearn_adapter import Sklearn
from predictors.utilml import UtilML

MAKERS = {
    "history": lambda: History(quantile=0.5),
    "gradient-boosting": lambda: GradientBoosting(trees=10),
    "sklearn": Sklearn,
    "utilml": lambda: UtilML(epochs=4, history=2),
    "baseline-lstm": lambda: BaselineLSTM(epochs=4),
}
BY_HISTORY = ["history", "gradient-boosting", "sklearn"]


@pytest.fixture(scope="module")
def tasks(table):
    """Memory is a line in the size, with a slope for each group. CPU use depends on the mode."""
    random, rows = np.random.default_rng(0), 400
    group, size = random.integers(4, size=rows), random.uniform(1, 10, rows)
    mode = random.choice(["fast", "careful"], rows)
    return table(
        job=[f"step (s{row % 50})" for row in range(rows)],
        group=[f"g{each}" for each in group],
        submit_s=10.0 * np.arange(rows),
        ended_s=10.0 * np.arange(rows) + 25,
        memory_peak=(2 + (1 + group) * size) * random.lognormal(0, 0.03, rows),
        cpu_use=np.where(mode == "fast", 1, 3) * random.lognormal(0, 0.03, rows),
        luck=random.normal(size=rows),
        input_gb=size,
        mode=mode,
    )


def fitted(name, tasks):
    model = MAKERS[name]()
    model.fit(tasks)
    return model


def line(sizes, used, asked):
    return trend(np.array(sizes, float)[:, None], np.array(used, float), np.array(asked, float)[:, None])


def test_a_trend_is_the_line_and_stays_above_zero():
    sizes = [2, 3, 4, 5, 6, np.nan]
    np.testing.assert_allclose(line(sizes, [1, 3, 5, 7, 9, 99], [20, 1, np.nan]), [37, 0.5, np.nan])
    np.testing.assert_allclose(line(sizes, [9, 7, 5, 3, 1, 99], [2.5, 20]), [8, 1])


@pytest.mark.parametrize(
    ("sizes", "used"),
    [
        ([1, 2, 3, 4], [1, 2, 3, 4]),
        ([0.1] * 6, [1, 2, 3, 4, 5, 6]),
        ([1, 2, 3, 4, 5, 6], [0.3] * 6),
        ([1, 2, 1, 2, 1, 2, 50], [1.1, 1, 1, 1.1, 1, 1, 30]),
        ([1] * 9 + [50], [1] * 9 + [30]),
        ([1, 2, 3, 4, 5] * 2, [1, 2, 3, 4, 5] + [0] * 5),
    ],
)
def test_few_tasks_a_constant_an_outlier_or_many_zeros_make_no_trend(sizes, used):
    assert np.isnan(line(sizes, used, [7]))


@pytest.mark.parametrize("count", [5, 10, 32])
def test_chance_seldom_makes_a_trend(count):
    sizes, used = np.random.default_rng(0).lognormal(0, 0.5, (2, count, 1, 2000))
    assert np.isfinite(trend(sizes, used[:, 0], sizes[:1])).mean() < 0.02


@pytest.mark.parametrize("name", BY_HISTORY)
def test_use_follows_a_size_beyond_those_seen_and_a_text(name, tasks, table, ask):
    asked = table(group=["g0", "g3"], submit_s=5e3, luck=0.0, input_gb=30.0, mode=["fast", "careful"])
    answer = ask(fitted(name, tasks), asked)
    np.testing.assert_allclose(answer.memory_peak, [32, 122], rtol=0.2)
    np.testing.assert_allclose(answer.cpu_use, [1, 3], rtol=0.1)


def test_history_ignores_a_feature_that_tells_nothing_or_is_empty(tasks, ask):
    plain = tasks.drop(columns=["luck", "input_gb", "mode"])
    expected = ask(fitted("history", plain), plain)
    assert_frame_equal(ask(fitted("history", plain.assign(luck=tasks.luck)), tasks), expected)
    assert_frame_equal(ask(fitted("history", tasks), plain), expected)


def test_the_network_takes_features_as_inputs(tasks, ask):
    one = tasks.assign(memory_peak=2 + tasks.input_gb)
    model = BaselineLSTM(epochs=100)
    model.fit(one[:300])
    for target in ("cpu_use", "memory_peak"):
        assert (ask(model, one[300:])[target] / one[target][300:] - 1).abs().median() < 0.08


@pytest.mark.parametrize("name", MAKERS)
def test_a_row_depends_on_no_other_and_an_absent_feature_is_missing(name, tasks, ask, tmp_path):
    model, test = fitted(name, tasks[:300]), tasks[310:330]
    expected, empty = ask(model, test), ask(model, test.assign(input_gb=np.nan, mode=""))
    assert empty.memory_peak.notna().all() and not empty.equals(expected)
    if model.state() is not None:
        sim.save_model(model, tmp_path / "model.npz")
        model = sim.load_model(tmp_path / "model.npz")
    assert_frame_equal(ask(model, test.assign(extra=1.0).iloc[:, ::-1]), expected, check_exact=True)
    assert_frame_equal(ask(model, test[5:6]), expected[5:6], rtol=1e-4)
    assert_frame_equal(ask(model, test.drop(columns=["input_gb", "mode"])), empty)
    assert_frame_equal(ask(model, test.assign(input_gb="large", mode=1.0)), empty)
    assert ask(model, test[:0]).empty


@pytest.mark.parametrize("name", BY_HISTORY)
def test_features_are_taken_up_without_a_training_part(name, tasks, ask):
    model, test = fitted(name, tasks[:0].drop(columns=["luck", "input_gb", "mode"])), tasks[310:]
    for part in (tasks[:0], tasks[:5], tasks[5:300]):
        model.observe(part)
        answer = ask(model, test)
    assert (answer.memory_peak / test.memory_peak - 1).abs().median() < 0.08


def test_lines_texts_and_tags_see_no_outcome_that_had_not_ended(tasks):
    def inputs(table):
        ledger = Ledger()
        ledger.add(sim.Columns.of(table))
        return history_features(ledger, ledger.tasks[:201], LogScale(np.ones(5)), tags=True)

    changed = tasks.assign(memory_peak=tasks.memory_peak.mask(tasks.ended_s > 2000, 1e3))
    for before, after in zip(inputs(tasks), inputs(changed), strict=True):
        np.testing.assert_array_equal(before, after)
