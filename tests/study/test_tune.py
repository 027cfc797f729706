"""Tuning, on worlds whose best settings can be worked out by hand."""

import json
import shlex
import sys

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner
from worlds import scenario

import sim
from sim.cli.commands import app
from sim.cli.options import settings_from
from sim.scenario.document import open_scenario
from sim.scenario.ranges import parse_range

POLICY = """
import sim

class Share(sim.Greedy):
    def __init__(self, share: float = 1.0, skip: int = 0, label: str = ""):
        self.share, self.skip = share, skip

    def size(self, task, cluster):
        if self.skip == 2:
            raise RuntimeError("no")
        return task.request._replace(memory=task.request.memory * self.share)

    def schedule(self, queue, cluster):
        return [] if self.skip == 1 and cluster.now > 0 else super().schedule(queue, cluster)
"""
SHARE, SKIP = "policies.p.scheduler.share", "policies.p.scheduler.skip"


@pytest.fixture
def study(tmp_path):
    """Jobs ask for 10 GB. The two of the first window use 4, and those of the second 7."""
    (tmp_path / "share.py").write_text(POLICY)
    rows = [
        {"submit_s": at, "memory_request": 10, "memory_use": use, "memory_peak": use}
        for at, use in ((0, 4), (200, 4), (1000, 7), (1200, 7))
    ]
    tune = {
        "ranges": {SHARE: [0.3, 0.5, 0.8]},
        "maximize": "memory_fit",
        "constraints": {"killed_share": {"at_most": "1%"}},
        "trials": 8,
        "test_seeds": 2,
    }
    given = scenario(tmp_path, rows, policy="share.py:Share", enforcement="strict", tune=tune)
    given["policies"] = {"base": {"scheduler": "user-request"}} | given["policies"]
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(given | {"time": {"measure": 500}}, sort_keys=False))
    return tmp_path / "study.yaml"


def tune(study, settings=None, out="out", **options):
    return sim.tune(study, study.parent / out, settings=settings, **{"figures": False} | options)


def said(found):
    return " ".join(found.verdict + found.warnings)


def means(found, metric):
    return found.tested.query("metric == @metric").set_index("policy")["mean"].to_dict()


def test_the_best_trial_within_the_constraints_wins_and_is_tested_beside_the_others(study):
    found = tune(study, figures=True)
    assert found.winner == {SHARE: 0.5} and found.holds
    assert means(found, "memory_fit") == pytest.approx({"base": 0.4, "p": 0.4, "p (tuned)": 0.8})
    assert set(found.results.summary["seed"]) == {2}
    assert set(found.trials.loc[found.trials[SHARE] == 0.3, "ruled_out"]) == {"killed_share out of bounds"}
    assert "The test of 'w' is not held out" in said(found), "seeds do not change a recorded trace"
    assert "p (tuned)" in (study.parent / "out/report.html").read_text()
    stored = json.loads((study.parent / "out/tuning.json").read_text())
    assert (stored["format"], stored["winner"]) == (1, found.winner)


def test_a_constraint_that_fails_in_another_window_is_named(study):
    found = tune(study, {"tune.test_windows": 1000, "tune.constraints.w.killed_share.at_most": 0.5})
    assert found.winner == {SHARE: 0.5} and not found.holds
    assert means(found, "w.killed_share") == {"base": 0, "p": 0, "p (tuned)": 1}
    assert "w.killed_share at most 0.5 does NOT hold: 1" in said(found)
    assert "held out" not in said(found) and "overlaps" not in said(found)


def test_there_may_be_no_winner_or_the_untuned_policy(study):
    found = tune(study, {"tune.constraints.memory_fit.at_least": 0.99})
    assert found.winner is None and not found.holds and "No trial met the constraints" in said(found)
    found = tune(study, {f"tune.ranges.{SHARE}": [0.3, 1.5]})
    assert found.winner == {} and found.flags == "" and "beat the untuned policy" in said(found)


def test_a_trial_that_leaves_jobs_undone_wins_only_if_allowed_and_is_then_marked(study):
    cheap = {"tune.ranges": {SKIP: [0, 1]}, "tune.maximize": None, "tune.minimize": "memory_over_allocated_h"}
    found = tune(study, cheap)
    assert found.winner == {} and "incomplete" in set(found.trials["ruled_out"])
    found = tune(study, cheap | {"tune.allow_incomplete": True})
    assert found.winner == {SKIP: 1} and "incomplete: 50.00% of the jobs" in said(found)


def test_oracles_failures_and_missing_figures_cannot_win(study):
    sized = {
        "policies.p": {"scheduler": "predicted-size"},
        "tune.ranges": {"policies.p.predictor": ["oracle"]},
    }
    found = tune(study, sized | {"tune.trials": 1})
    assert found.winner == {} and found.trials["ruled_out"].tolist() == ["", "oracle"]
    found = tune(study, sized | {"tune.trials": 1, "policies.p.predictor": "oracle"})
    assert "The winner is an oracle" in said(found)
    found = tune(study, {"tune.ranges": {SKIP: [2]}, "tune.trials": 1})
    assert found.winner == {} and "RuntimeError: no (share.py" in said(found)
    for metric in ("gpu_fit", "availability"):
        found = tune(study, {"tune.maximize": metric, "tune.trials": 1})
        assert found.winner is None and f"no {metric} (1)" in said(found)


def test_a_metric_of_ones_own_can_be_tuned_on(study):
    def held(segments):
        return segments["memory"].max()

    found = tune(study, {"metrics.held_gb": held, "tune.maximize": None, "tune.minimize": "w.held_gb"})
    assert means(found, "w.held_gb") == {"base": 10, "p": 10, "p (tuned)": 5}


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.release)])
def test_a_search_that_is_broken_off_and_extended_equals_one_in_one_go(study, workers):
    def interrupt(_):
        raise KeyboardInterrupt

    wide = {f"tune.ranges.{SHARE}": {"from": "20%", "to": "100%"}, "tune.trials": 14}
    with pytest.raises(KeyboardInterrupt):
        tune(study, wide, progress=interrupt)
    assert len(pd.read_csv(study.parent / "out/trials.csv")) == 5
    assert tune(study, wide | {"tune.trials": 6}, reuse=True).results.reused == 5
    extended, whole = tune(study, wide, reuse=True), tune(study, wide, "other", workers=workers)
    pd.testing.assert_frame_equal(extended.trials, whole.trials)
    assert 0.4 <= whole.winner[SHARE] < 0.6 and "changed" not in said(extended)
    assert tune(study, wide | {"tune.seed": 1, "tune.trials": 1}).trials[SHARE][1] != whole.trials[SHARE][1]


def test_trials_of_other_code_are_never_mixed_in(study):
    def edit(_):
        (study.parent / "share.py").write_text(POLICY.replace("* self.share", "* self.share * 2"))

    with pytest.raises(sim.ContinuumError, match="changed during the tuning"):
        tune(study, progress=edit)
    found = tune(study)
    assert found.winner == {SHARE: 0.3} and found.results.reused == 0 and "began anew" in said(found)


def test_a_folder_of_a_newer_release_or_with_a_table_of_the_users_is_refused(study):
    (out := study.parent / "out").mkdir()
    (out / "trials.csv").write_text("mine")
    with pytest.raises(sim.ContinuumError, match="would be replaced"):
        tune(study)
    (out / "tuning.json").write_text('{"format": 2}')
    with pytest.raises(sim.ContinuumError, match="needs a newer"):
        tune(study)


def test_the_printed_command_gives_the_winner(study, monkeypatch):
    monkeypatch.chdir(study.parent)
    odd = "tune.ranges.policies.p.scheduler.label=['0.50', 'a: b', \"it's\"]"
    words = ["tune", "study.yaml", "--no-figures", "--set", odd, "--set", "retries=2"]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).output
    command = shlex.split(next(line for line in printed.splitlines() if line.startswith("continuum run")))
    stored = json.loads((study.parent / "results/study-tuning/tuning.json").read_text())
    assert settings_from(command[4::2]) == {"retries": 2} | stored["winner"]
    assert CliRunner().invoke(app, [*words, "--set", "tune.maximize=gpu_fit"]).exit_code == 1


@pytest.mark.parametrize(
    ("given", "ends"),
    [
        ({"from": "30 s", "to": "1 h"}, ["30 s", "3600 s"]),
        ({"from": 0, "to": "2h", "step": "30 min"}, ["0 h", "2 h"]),
        ({"from": "512 MB", "to": "2 GB", "log": True}, ["512 MB", "2048 MB"]),
        ({"from": "100 Mbit/s", "to": "1 Gbit/s"}, ["100 Mbit/s", "1000 Mbit/s"]),
        ({"from": "10 / h", "to": "1 / min"}, ["10 / h", "60 / h"]),
        ({"from": "1%", "to": "1e-1"}, [0.01, 0.1]),
        ({"from": 0.9991, "to": 0.99999}, [0.9991, 0.99999]),
        ({"from": 0.1, "to": 0.7, "step": 0.2}, [0.1, 0.7]),
        ({"from": -1, "to": 8, "step": 1}, [-1, 8]),
        ({"from": 1, "to": 1000, "step": 1, "log": True}, [1, 1000]),
    ],
)
def test_the_ends_of_a_range(given, ends):
    assert repr(parse_range(given).examples()[:2]) == repr(ends)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune": None}, "tuning needs 'tune'"),
        ({"tune.minimize": "cost"}, "either 'maximize' or 'minimize'"),
        ({"tune.maximize": "memory_fitt"}, "tune.maximize: there is no metric .* mean 'memory_fit'"),
        ({"tune.constraints.x.cost.at_most": 1}, "there is no workload 'x'"),
        ({"tune.constraints.cost.at_most": "5 m"}, "plain number"),
        ({"tune.constraints.cost": {}}, "give 'at_most'"),
        ({"tune.test_seeds": 1}, "not among the 'seeds'"),
        ({"tune.ranges": {"retries": [1]}}, "say which policy"),
        ({"tune.policy": "base"}, "no key of 'base'"),
        ({"tune.ranges.policies.q.scheduler": ["fifo"]}, "no such policy"),
        ({"tune.ranges.policies.p.scheduler": ["fifo"]}, "would overwrite"),
        ({"tune.ranges.seeds": [1]}, "cannot be tuned"),
        ({"tune.ranges.retries": {"from": 0, "to": 4}}, "retries: should be a valid integer"),
        ({"tune.ranges.retries": {"from": -1, "to": 4, "step": 1}}, "retries: should be greater"),
        ({"tune.ranges.retries": {"from": 0, "to": 4, "log": True}}, "above 0"),
        ({"tune.ranges.retries": {"from": 4, "to": 0}}, "must lie below"),
        ({"tune.ranges.retries": {"min": 0, "to": 4}}, "no key 'min'"),
        ({"tune.ranges.time.batch": {"from": "1 s", "to": "4 GB"}}, "of one kind"),
        ({"tune.ranges.policies.p.scheduler.shar": [1]}, "Did you mean 'share'"),
    ],
)
def test_mistakes_are_found_before_anything_runs(study, settings, message):
    with pytest.raises(sim.ContinuumError, match=message):
        tune(study, settings)
    assert not (study.parent / "out").exists()


def test_a_limit_on_a_time_takes_a_unit(study):
    checked = open_scenario(
        study, {"tune.constraints.wait_mean_s": {"at_least": 1, "at_most": "2 min"}}
    ).validate()
    assert checked.tune.constraints["wait_mean_s"].bounds("wait_mean_s") == (1, 120)


def test_without_optuna_the_extra_is_named(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(sim.ContinuumError, match=r"\[tune\]"):
        tune(study)
