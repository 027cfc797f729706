import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from worlds import BOX, scenario

import sim
from sim.study.comparison import compare
from sim.study.statistics import holm


def runs(values, **columns):
    """`values` has each policy's figure under each seed."""
    rows = [
        {"policy": name, "seed": seed, "wait_mean_s": x}
        for name, xs in values.items()
        for seed, x in enumerate(xs)
    ]
    fixed = {"workload": "w", "window_s": 0, "basis": "measured", "incomplete": False}
    return pd.DataFrame(rows).assign(**fixed | columns, oracle=lambda table: table["policy"] == "oracle")


def compared(table, swept=()):
    return compare(table, swept, "base", ["wait_mean_s"], 0.95)


def test_intervals_and_tests_agree_with_scipy():
    base, mine = [10, 14, 9, 20], [8, 13, 6, 17.5]
    row = compared(runs({"base": base, "mine": mine})).iloc[1]
    paired = stats.ttest_rel(mine, base)
    assert row[["low", "high"]].tolist() == approx(stats.ttest_1samp(mine, 0).confidence_interval())
    assert row[["difference_low", "difference_high"]].tolist() == approx(paired.confidence_interval())
    logs = stats.ttest_rel(np.log(mine), np.log(base))
    assert row[["ratio", "ratio_low", "ratio_high", "p_value", "ahead"]].tolist() == approx(
        [stats.gmean(np.divide(mine, base)), *np.exp(logs.confidence_interval()), logs.pvalue, 4]
    )


def studies(values):
    """Each policy but the first, in studies × policies × replicates."""
    names = ["workload", "policy", "seed"]
    index = pd.MultiIndex.from_product(
        [range(len(values)), ["base", "mine"], range(values.shape[2])], names=names
    )
    table = pd.DataFrame({"wait_mean_s": values.ravel()}, index).reset_index()
    found = compared(table.assign(window_s=0, basis="synthetic", incomplete=False, oracle=False))
    return found.query("policy == 'mine'")["verdict"]


@pytest.mark.parametrize("replicates", [2, 3, 5, 10])
@pytest.mark.parametrize("zeros", [0, 0.2, 0.5])
@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_equal_policies_are_rarely_told_apart(replicates, zeros, tail):
    rng, shape = np.random.default_rng(1), (2000, 2, replicates)
    noise = rng.lognormal(0, 1.5, shape) if tail == "lognormal" else rng.pareto(1.1, shape)
    values = rng.lognormal(4, 2, (2000, 1, replicates)) * noise * (rng.random(shape) >= zeros)
    assert studies(values).isin(["better", "worse"]).mean() <= 0.06


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_steady_factor_of_three_is_found_among_scales_that_differ_a_hundredfold(noise):
    scales = np.array([[3, 9, 30, 90, 300], [1, 3, 10, 30, 100]])
    values = scales * np.random.default_rng(2).lognormal(0, noise, (500, 2, 5))
    assert (studies(values) == "better").mean() > 0.99
    assert stats.ttest_rel(*scales).pvalue > 0.15, "differences miss it"


def test_a_zero_counts_as_a_tenth_of_its_partner():
    row = compared(runs({"base": [10, 0, 50, 8], "mine": [0, 0, 5, 4]})).iloc[1]
    assert row[["ratio", "ahead", "pairs"]].tolist() == approx([(0.1 * 1 * 0.1 * 0.5) ** 0.25, 3, 4])
    gone = compared(runs({"base": [10, 12, 11, 13, 5000], "mine": [0] * 5})).iloc[1]
    assert gone[["ratio", "p_value", "verdict"]].tolist() == [0, 2 / 4**5, "better"]


def test_a_gain_in_most_replicates_is_none_if_the_mean_is_worse():
    row = compared(runs({"base": [10] * 7 + [1000], "mine": [1, 1.1] * 3 + [1, 2000]})).iloc[1]
    assert row["p_value"] < 0.05 and row["verdict"] == "no clear difference"


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, np.nan, 0.03])), [0.06, 0.03, np.nan, 0.06])


def test_intervals_have_their_stated_coverage():
    # 2,000 studies, each with five seeds whose shared noise dwarfs the policies' true differences of 0 to 3.
    rng, studies = np.random.default_rng(0), 2000
    shared = rng.normal(100, 10, (studies, 1, 5))
    values = shared + np.arange(4)[:, None] + rng.normal(0, 1, (studies, 4, 5))
    index = pd.MultiIndex.from_product(
        [range(studies), ["base", "a", "b", "c"], range(5)], names=["workload", "policy", "seed"]
    )
    table = pd.DataFrame({"wait_mean_s": values.ravel()}, index).reset_index()
    found = compared(table.assign(window_s=0, basis="synthetic", incomplete=False, oracle=False))
    truth = found["policy"].map({"base": 0, "a": 1, "b": 2, "c": 3})
    assert (100 + truth).between(found["low"], found["high"]).mean() == approx(0.95, abs=0.012)
    together = (
        truth.between(found["difference_low"], found["difference_high"]).groupby(found["workload"]).all()
    )
    assert 0.94 <= together.mean() <= 0.975


def test_a_missing_run_drops_only_its_pair():
    row = compared(runs({"base": [1, 100, 3], "mine": [2, np.nan, 5]})).iloc[1]
    assert row[["n", "mean", "difference"]].tolist() == [2, 3.5, 1.5]


def test_one_seed_gives_no_interval():
    assert (
        compared(runs({"base": [1], "mine": [2]}))[["low", "difference_high", "p_value"]]
        .isna()
        .all(axis=None)
    )


@pytest.mark.parametrize("noise", [0, 1e-13])
def test_identical_seeds_give_no_interval_and_no_p_value(noise):
    found = compared(runs({"base": [0.7, 0.7 + noise, 0.7], "same": [0.7] * 3, "oracle": [0, noise, 0]}))
    assert found["difference"].tolist() == approx([0, 0, -0.7])
    doubts = ["low", "high", "difference_low", "difference_high", "p_value", "oracle_gain_share"]
    assert found[doubts].isna().all(axis=None)


def test_a_constant_difference_is_not_tested_and_does_not_widen_the_others():
    base, mine = [10.1, 14.2, 9.3], [8, 13, 6]
    table = runs({"base": base, "shifted": np.add(base, 0.3), "mine": mine})
    found = compare(table.rename(columns={"wait_mean_s": "resizes"}), (), "base", ["resizes"], 0.95)
    assert found.loc[1, ["difference_low", "p_value"]].isna().all() and found["low"].notna().all()
    assert found["p_value"][2] == approx(stats.ttest_rel(mine, base).pvalue)


def test_an_interval_stays_within_its_metrics_range():
    table = runs({"base": [0.1, 0.9], "mine": [0.8, 0.3]})
    table = table.assign(cpu_fit=table["wait_mean_s"], own_share=table["wait_mean_s"])
    found = compare(table, (), "base", ["cpu_fit", "wait_mean_s", "own_share"], 0.95, own=["own_share"])
    fit, wait, own = found.query("policy == 'mine'")[
        ["low", "high", "difference_low", "difference_high"]
    ].to_numpy()
    assert fit.tolist() == [0, 1, -1, 1]
    assert own == approx([0.55 - 3.17655, 0.55 + 3.17655, 0.05 - 8.25903, 0.05 + 8.25903], abs=1e-4)
    assert wait.tolist() == [0, *own[1:]]


def test_seeds_within_a_window_are_one_replicate():
    table = pd.concat([runs({"base": [1, 3]}), runs({"base": [5, 7]}, window_s=9)])
    assert compared(table)[["n", "mean"]].to_numpy().tolist() == [[2, 4]]


def test_the_share_of_the_oracles_gain():
    """The oracle clearly gains, clearly loses, and gains within the noise."""
    oracles = ([1.9, 2, 2.1], [10.9, 11, 11.1], [2, 14, 11])
    points = [
        runs({"base": [10] * 3, "mine": [4] * 3, "oracle": best}, load=i) for i, best in enumerate(oracles)
    ]
    np.testing.assert_allclose(
        compared(pd.concat(points), ["load"])["oracle_gain_share"], [0, 0.75, 1, *[np.nan] * 6]
    )


def test_a_policy_against_itself_differs_by_exactly_zero(tmp_path):
    policy = {"scheduler": "forecast-driven", "predictor": "history"}
    given = scenario(
        tmp_path, [], workload={"source": "edge-tasks", "load": 0.9, "count": 150}, seeds=[1, 2, 3]
    )
    results = sim.run(given | {"policies": {"a": policy, "b": policy}}, tmp_path / "out", figures=False)
    found = results.compare(["wait_mean_s", "cpu_fit"]).query("policy == 'b'")
    assert (found["high"] > found["low"]).all() and (found["p_value"] == 1).all()
    assert (found[["difference", "difference_low", "difference_high"]] == 0).all(axis=None)


@pytest.mark.parametrize(
    ("load", "expected"),
    [(None, ["identical runs", "Nothing ever queued"]), (0.5, []), (1.6, ["never settled"])],
)
def test_warnings(tmp_path, load, expected):
    arrivals = {"source": "edge-tasks", "load": load} if load else None
    given = scenario(
        tmp_path,
        [] if load else [{}],
        {"box": BOX},
        workload=arrivals,
        seeds=[1, 2],
        time={"measure": 2000, "drain": 0},
    )
    warnings = sim.run(given, tmp_path / "out", figures=False).warnings
    assert len(warnings) == len(expected) and all(
        part in text for part, text in zip(expected, warnings, strict=True)
    )


def test_warnings_about_the_setup(tmp_path):
    rows = [{"submit_s": 86_400 * day + 40_000 + i, "duration_s": 9000} for day in range(3) for i in range(9)]
    policy = {"scheduler": "predicted-size", "predictor": "mean"}
    given = scenario(tmp_path, rows, policy=policy, workload={"load": 0.2}, time={"measure": "1 h"})
    warnings = " ".join(sim.run(given, tmp_path / "out", figures=False).warnings)
    assert "no finished task to train on" in warnings and "had 0% of the `load`" in warnings
