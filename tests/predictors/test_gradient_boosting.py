import pickle

import numpy as np
import pytest
from scipy.stats import lognorm

from predictors.gradient_boosting import GradientBoosting
from predictors.shared.openmp import lightgbm
from predictors.shared.trees import Trees

SPREADS = {"steady": 0.1, "erratic": 0.7}


@pytest.fixture(scope="module")
def two_roles(table):
    """Fitted to log-normal use with a median of 2, where only the spread depends on the role."""
    random = np.random.default_rng(0)
    used = 2 * random.lognormal(0, np.tile(list(SPREADS.values()), 5000))
    model = GradientBoosting()
    model.fit(table(role=list(SPREADS) * 5000, cpu_use=used))
    return model


def test_without_a_quantile_it_gives_the_mean(two_roles, table, ask):
    expected = [lognorm(spread, scale=2).mean() for spread in SPREADS.values()]
    np.testing.assert_allclose(ask(two_roles, table(role=list(SPREADS))).cpu_use, expected, rtol=0.03)


@pytest.mark.parametrize("level", [0.2, 0.5, 0.75, 0.9, 0.97, 0.99, 0.997])
def test_any_quantile_follows_the_spread_of_the_task(two_roles, table, ask, level):
    expected = [lognorm(spread, scale=2).ppf(level) for spread in SPREADS.values()]
    np.testing.assert_allclose(ask(two_roles, table(role=list(SPREADS)), level).cpu_use, expected, rtol=0.08)


def test_a_quantile_of_one_is_refused(two_roles, table, ask):
    with pytest.raises(ValueError, match="quantile"):
        ask(two_roles, table(), 1)


def test_flat_trees_give_exactly_what_lightgbm_gives():
    """With categories beyond one word of bits, unseen ones, gaps that training met and did not, and a lone leaf."""
    random = np.random.default_rng(0)
    rows = np.column_stack([random.integers(70, size=9000), *random.normal(size=(2, 9000))])
    labels = random.normal(size=70)[rows[:, 0].astype(int)] + rows[:, 1] * rows[:, 2]
    rows[::7, 1] = rows[::11, 0] = np.nan
    boosters = [
        lightgbm.train(
            {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, each, categorical_feature=[0]), 20
        )
        for each in (labels, np.ones(9000))
    ]
    rows[::5, 2], rows[::13, 0] = np.nan, 500
    flat = Trees([booster.model_to_string() for booster in boosters])
    np.testing.assert_array_equal(flat.predict(rows), [booster.predict(rows) for booster in boosters])


@pytest.fixture
def trained(recurring):
    model = GradientBoosting(trees=20, refit_share=None)
    model.fit(recurring(1500)[:1200])
    return model


def test_history_tells_what_the_request_cannot_and_quantiles_never_cross(trained, recurring, ask):
    test = recurring(1500)[1200:]
    assert (ask(trained, test).memory_peak / test.memory_peak - 1).abs().median() < 0.08
    levels = [ask(trained, test, level).memory_peak for level in (0.1, 0.5, 0.9, 0.93, 0.95, 0.99, 0.999)]
    assert (np.diff(levels, axis=0) >= 0).all()


def test_it_follows_a_group_that_changes_without_a_refit(trained, table, ask):
    task = {"group": "g2", "user": "u2", "role": "ps"}
    asked = table(**task, submit_s=3e5)
    assert ask(trained, asked).memory_peak[0] == pytest.approx(3, rel=0.2)
    trained.observe(table(8, **task, submit_s=2e5, ended_s=2.9e5, memory_peak=12.0))
    assert ask(trained, asked).memory_peak[0] == pytest.approx(12, rel=0.2)


def test_it_starts_to_learn_with_no_training_part(recurring, ask):
    tasks, model = recurring(400), GradientBoosting(trees=20)
    model.fit(tasks[:0])
    model.observe(tasks[:300])
    assert (ask(model, tasks[300:]).cpu_use / tasks.cpu_use[300:] - 1).abs().median() < 0.1


def test_trees_for_the_mean_that_are_trained_late_are_the_same(recurring, ask):
    """A refit leaves them until they are asked for, perhaps on a worker that the model was sent to."""
    tasks, at_once, late = recurring(400).sort_values("ended_s"), GradientBoosting(5), GradientBoosting(5)
    at_once.fit(tasks[:300])
    late.observe(tasks[:300])
    late = pickle.loads(pickle.dumps(late))
    expected = ask(at_once, tasks[300:])
    assert expected.cpu_use.notna().all() and ask(late, tasks[300:]).equals(expected)
