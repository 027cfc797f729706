"""What release 0.1 stored must open, whole, in every later release. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sim
from sim.cli import show

FIXTURES = Path(__file__).parent / "fixtures"
TASK = {"id": [1], "submit_s": 0.0, "instances": 1, "user": "user-0", "group": "", "role": "tensorflow"}
TASK |= {"cpu_request": 6.0, "memory_request": 29.3, "gpu_request": 0.5, "duration_request": np.nan}
TASK |= {"cpu_capacity": np.nan, "memory_capacity": np.nan}


@pytest.fixture
def stored(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def test_results_of_format_1(stored):
    results = sim.rebuild(stored("results-v1"))
    assert results.summary[
        ["policy", "oracle", "completion_mean_s", "cpu_utilization"]
    ].to_numpy().tolist() == [
        ["requests", False, 40, 0.25],
        ["ceiling", True, 40, 0.25],
    ]
    run = results.summary["run"][0]
    lengths = {
        name: len(results.table(run, name))
        for name in ("jobs", "stages", "timeline", "queue", "devices", "decisions")
    }
    assert list(lengths.values()) == [1, 2, 2, 2, 1, 6]
    assert "ceiling" in (results.folder / "report.html").read_text()


def test_a_tuning_of_format_1_keeps_every_figure(stored):
    before = pd.read_csv((folder := stored("tuning-v1")) / "summary.csv")
    results = sim.rebuild(folder)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "summary.csv")[list(before)], before)
    assert results.summary["effective_load"].tolist() == pytest.approx(2 * before["load"]), "at half speed"
    assert "requests (tuned)" in (folder / "report.html").read_text()


def test_scores_of_format_1(stored):
    scored = sim.rebuild(stored("scores-v1"), figures=False)
    assert scored.predictors["predictor"].unique().tolist() == ["history", "trees", "utilml"]
    assert scored.forecasters["horizon"].tolist() == [1, 2]
    assert scored.predictors["answered_share"].isna().all() and scored.quantiles.empty


def test_scores_of_format_1_are_printed_and_reported(stored, capsys):
    show.evaluation(scored := sim.rebuild(stored("scores-v1")))
    assert "Answered" in capsys.readouterr().out
    assert "utilml" in (scored.folder / "evaluation.html").read_text()


def test_results_of_format_1_are_printed(stored, capsys):
    show.results(sim.rebuild(stored("results-v1"), figures=False))
    assert "ceiling (oracle)" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "cores"), [("history", 5.4072), ("trees", 0.7892), ("utilml", 1.8732)])
def test_predictors_of_format_1(name, cores):
    """The figures are what each model predicted when it was saved."""
    if name == "utilml":
        pytest.importorskip("torch")
    model = sim.load_model(FIXTURES / f"scores-v1/models/{name}.w.npz")
    assert model.predict(pd.DataFrame(TASK))["cpu_use"].item() == pytest.approx(cores, rel=1e-3)


def test_a_forecaster_of_format_1():
    (recording,) = sim.read_recordings("synthetic-pi", count=1, duration="40 min")
    forecast = sim.load_model(FIXTURES / "scores-v1/models/rump.r.npz").forecast(recording[:20], 1)
    assert forecast.values[0, 0] == pytest.approx(recording.values[:20, 0].mean(), abs=0.15)


def test_a_later_format_is_refused_by_name(stored):
    manifest = stored("results-v1") / "experiment.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(sim.ContinuumError, match="needs a newer continuum-sim"):
        sim.Results(manifest.parent)
