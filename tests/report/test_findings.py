"""Findings on figures that the tests choose, with p-values from SciPy's own paired test."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from worlds import scenario

import sim
from sim.cli import show
from sim.report.figures import ablation
from sim.report.findings.of_results import NOTHING, Findings
from sim.report.page.paragraphs import by_baseline
from sim.report.study import Study
from sim.study.statistics import replicates_needed

BASE = [100, 120, 140]


def on_ratios(waits):
    return stats.ttest_rel(np.log(waits), np.log(BASE)).pvalue


def said(results):
    return Findings(Study(results)).lines()


def test_the_leader_its_margin_and_a_corrected_p(invented):
    fast, slow = [50, 62, 68], [99, 125, 130]
    method, finding, caveat = said(invented({"base": BASE, "slow": slow, "fast": fast}))
    p = 2 * on_ratios(fast)  # the smaller of Holm's two
    assert finding == (
        "w, on measured data: fast leads on mean wait, 60 s against 120 s (−50%, ahead in 3 of 3 seeds), "
        f"which is significant (p = {p:.3f})."
    )
    assert "paired over 3 seeds" in method
    assert caveat.startswith(
        "The jobs' use is measured. The devices, their power and their prices are assumed."
    )


def test_what_is_significant_alone_need_not_be_among_many(invented):
    fast = [50, 62, 55]
    assert 0.05 / 4 < on_ratios(fast) < 0.05
    assert "which is significant" in said(invented({"base": BASE, "fast": fast}))[1]
    crowd = {f"p{i}": [101, 118, 141 + i] for i in range(3)}
    finding = said(invented({"base": BASE, "fast": fast} | crowd))[1]
    assert "No clear difference in mean wait: fast has 55.7 s against 120 s" in finding
    assert "fix the number of seeds first (about 4), and run fresh ones" in finding


@pytest.mark.parametrize(("differences", "level"), [([1, 3, -1], 0.05), ([5, 9, 2, 12], 0.002)])
def test_the_seeds_needed_give_the_power_that_the_noncentral_t_says(differences, level):
    n = replicates_needed(np.array(differences), level)
    effect = np.mean(differences) / np.std(differences, ddof=1)
    power = stats.nct.sf(stats.t.isf(level / 2, n - 1), n - 1, effect * n**0.5)
    assert 0.78 < power < 0.9
    assert replicates_needed(np.array([-1, 1.0]), level) is None


def test_an_oracle_never_leads(invented):
    waits = {"base": BASE, "seer": [1, 2, 3], "real": [90, 109, 131]}
    method, finding, _ = said(invented(waits, oracles=["seer"]))
    assert "real leads" in finding and "seer" not in finding and "Oracles do not compete" in method
    assert said(invented({"base": BASE, "seer": [1, 2, 3]}, oracles=["seer"]))[0] == NOTHING
    assert (
        "No policy beats base (oracle)"
        in said(invented({"base": [1, 2, 3], "real": [90, 91, 93]}, ["base"]))[1]
    )


def test_a_close_second_and_the_price_are_named(invented):
    waits = {"base": BASE, "a": [50, 70, 91], "b": [52, 69, 92]}
    kills = {"base": [0, 0, 0], "a": [0.05, 0.051, 0.052], "b": [0, 0, 0]}
    finding = said(invented(waits, killed_share=kills))[1]
    assert (
        "It is not clearly ahead of b. a is worse than base on jobs killed (+5.1 points, p < 0.001)."
        in finding
    )


def test_each_policy_that_is_better_is_named(invented):
    waits = {"base": BASE, "a": [50, 70, 91], "b": [80, 101, 120]}
    fits = {"base": [0.2] * 3, "a": [0.5, 0.51, 0.52], "b": [0.5, 0.51, 0.52]}
    finding = said(invented(waits, cpu_fit=fits))[1]
    assert "a is also better than base on CPU fit (+31.0 points, ahead in 3 of 3, p < 0.001)." in finding
    assert "b is better than base on mean wait (−16%, ahead in 3 of 3, p = " in finding


def test_a_tie_goes_to_the_policy_that_is_better_on_the_next_goal(invented):
    late = {"base": [0.5, 0.51, 0.52], "a": [0] * 3, "b": [0] * 3}
    finding = said(invented({"base": BASE, "a": BASE, "b": [50, 70, 91]}, deadline_miss_share=late))[1]
    assert (
        "b leads on deadlines" in finding
        and "not clearly ahead of a. b is also better than base on mean wait" in finding
    )


def test_every_price_is_named_and_one_far_above_the_baseline_has_both_figures(invented):
    twice = {"base": [1, 1, 1], "a": [2, 2.001, 1.999]}
    prices = dict.fromkeys(["jobs_failed", "jobs_starved", "energy_kwh"], twice)
    prices["cost"] = {"base": [0.1] * 3, "a": [3, 3.01, 2.99]}
    finding = said(invented({"base": BASE, "a": [50, 70, 91]}, **prices))[1]
    assert finding.endswith("and cost (3 against 0.100, p < 0.001), and on energy too.")


def test_deadlines_come_first_and_what_cannot_be_tested_says_so(invented):
    late = {"base": [0.5] * 3, "a": [0.25] * 3}
    finding = said(invented({"base": BASE, "a": BASE}, deadline_miss_share=late))[1]
    assert "a leads on deadlines missed, 25.0% against 50.0% (−25.0 points), untested" in finding
    method, finding, _ = said(invented({"base": [100], "a": [50]}))
    assert "cannot rule out chance" in method and finding.endswith("(−50%), in one run.")
    assert "No policy differs" in said(invented({"base": BASE, "a": BASE}))[1]


def test_the_terminal_names_the_leader(invented, capsys):
    show.results(invented({"base": BASE, "fast": [50, 62, 68]}))
    leads = "w: fast leads on mean wait, 1 min against 2 min under base (p < 0.001)."
    assert on_ratios([50, 62, 68]) < 0.001
    assert leads in " ".join(capsys.readouterr().out.split())


def test_a_sweep_counts_where_each_policy_leads(tmp_path):
    """Two jobs that ask for 4 cores take turns on 4, unless they are given half. On 8 nobody waits."""
    jobs = [
        {"submit_s": 1000 * (i // 2), "cpu_request": 4, "cpu_use": 1, "duration_s": 100 + i} for i in range(6)
    ]
    keys = {"windows": [0, 1000, 2000], "time": {"measure": 500}, "sweep": {"pools.box.cores": [4, 8]}}
    given = scenario(tmp_path, jobs, **keys)
    given["policies"]["half"] = {"scheduler": {"name": "fixed-overcommit", "factor": 2}}
    lines = said(sim.run(given, tmp_path / "out", figures=False))
    assert lines[0].startswith("At pools.box.cores = 4.")
    assert lines[2] == "w, on mean completion: half leads at 1 of the sweep's 2 points."


def grid(schedulers, predictors):
    return {
        f"{i}{p}": {"scheduler": s, "predictor": {"name": p}, "forecaster": None, "job_forecaster": None}
        for (i, s), p in itertools.product(enumerate(schedulers), predictors)
    }


def test_swaps_change_one_part_and_a_variant_is_set_against_what_it_adds_to():
    plain = {"name": "f", "risk": 0.1}
    schedulers = [{"name": "m"}, plain, plain | {"resize": True}, plain | {"resize": True, "migrate": True}]
    found = {swap.label: swap.pairs for swap in ablation.swaps(grid(schedulers, "ab"))}
    assert found == {
        "Scheduler: m → f": [("0a", "1a"), ("0b", "1b")],
        "Scheduler: f → + resize": [("1a", "2a"), ("1b", "2b")],
        "Scheduler: f + resize → + migrate": [("2a", "3a"), ("2b", "3b")],
        "Predictor: a → b": [(f"{i}a", f"{i}b") for i in range(4)],
    }
    assert ablation.swaps(grid(schedulers, "a")) == []


def test_a_job_forecaster_is_part_of_the_scheduler_that_it_serves():
    policies = grid([{"name": "f"}, {"name": "f", "resize": True}], "ab")
    policies["1a"]["job_forecaster"] = policies["1b"]["job_forecaster"] = {"name": "vpa"}
    first = ablation.swaps(policies)[0]
    assert first.label == "Scheduler: f → + resize via vpa"
    assert first.pairs == [("0a", "1a"), ("0b", "1b")]


def test_the_ablation_draws_each_parts_mean_effect(invented, drawn):
    """The scheduler saves 10 and 30 s beside the two predictors, and the predictor costs 25 and 5 s."""
    waits = {"0a": 100, "0b": 125, "1a": 90, "1b": 95}
    results = invented({name: [wait, wait + 1] for name, wait in waits.items()})
    for record in results.records.values():
        record["configuration"]["policies"] = grid([{"name": "m"}, {"name": "f"}], "ab")
    (sheet,) = drawn(ablation.ablation, results)
    (axes,) = sheet.figure.axes
    marks = pd.DataFrame((line.get_marker(), list(line.get_xdata())) for line in axes.lines)
    assert list(marks.loc[marks[0] == "o", 1]) == [[-20], [15]]
    assert list(marks.loc[marks[0] == ".", 1]) == [[-10, -30], [25, 5]]


def test_of_many_policies_figures_show_the_baseline_the_best_and_an_oracle(invented, drawn):
    results = invented({f"p{i}": [100 - i] for i in range(12)}, oracles=["p1", "p2"])
    assert Study(results).featured[:2] == ["p0", "p2"]
    assert len(featured := Study(results).featured) == 8 and "p11" in featured
    (sheet,) = drawn(ablation.ranking, results)
    assert len(sheet.figure.axes[0].get_yticklabels()) == 12


def test_another_baselines_findings_are_those_of_a_study_with_that_baseline(invented, monkeypatch):
    waits = {"a": [100, 110, 130], "b": [50, 56, 64], "c": [200, 221, 259]}
    results, swapped = invented(waits), invented(waits)
    swapped.baseline = "b"
    said = [[str(it.finding) for it in own] for own in by_baseline(Findings(Study(results)))]
    assert said[:2] == [results.findings, swapped.findings] and "113 s against 56.7 s" in said[1][1]
    monkeypatch.setattr("sim.report.page.paragraphs.MOST_PAIRS", 5)
    own, (other,), _ = by_baseline(Findings(Study(results)))
    assert len(own) == len(said[0]) and "--set baseline=b" in str(other.finding)
