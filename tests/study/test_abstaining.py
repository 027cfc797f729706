"""Every predictor is scored on the same tasks, whichever of them it answers for."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import scenario, table

import sim
from sim.cli import show

EASY = {"cpu_request": 1, "cpu_use": 1, "duration_s": 10}
HARD = {"cpu_request": 2, "cpu_use": 6, "duration_s": 40}
ROWS = [row | {"submit_s": 100 * i} for i, row in enumerate([EASY, HARD] * 4)]


class Picky(sim.Predictor):
    """Exact for the easy tasks, and silent on the rest."""

    def predict(self, tasks, quantile=None):
        easy = np.where(tasks["cpu_request"] == 1, 1, np.nan)
        return pd.DataFrame({"cpu_use": easy, "duration_s": 10 * easy})


class Silent(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {}


def figures(rows):
    return rows.set_index("target")[["tasks", "mae", "answered_share"]].T.to_dict("list")


def test_the_request_stands_in_and_without_one_zero(tmp_path, capsys):
    predictors = {"picky": Picky, "silent": Silent, "oracle": "oracle"}
    given = {"workloads": {"w": table(tmp_path, ROWS)}, "evaluate": {"split": 0.5, "predictors": predictors}}
    scored = sim.evaluate(given, tmp_path / "out", figures=False)
    rows = pd.read_csv(tmp_path / "out/predictors.csv").groupby("predictor")
    assert figures(rows.get_group("picky")) == {"cpu_use": [4, 2, 0.5], "duration_s": [4, 20, 0.5]}
    assert figures(rows.get_group("silent")) == {"cpu_use": [4, 2, 0]}
    assert figures(rows.get_group("oracle")) == {"cpu_use": [4, 0, 1], "duration_s": [4, 0, 1]}
    assert scored.predictors["rmse"][1] == approx(800**0.5)
    show.evaluation(scored)
    printed = capsys.readouterr().out
    assert "Answered" in printed and any("picky" in line and "50.0%" in line for line in printed.splitlines())


@pytest.mark.parametrize(
    ("predictor", "expected"),
    [(Picky, {"cpu_use": [8, 2, 0.5], "duration_s": [8, 20, 0.5]}), (Silent, {"cpu_use": [8, 2, 0]})],
)
def test_a_run_is_scored_alike(tmp_path, predictor, expected):
    given = scenario(tmp_path, ROWS, policy={"scheduler": "user-request", "predictor": predictor})
    errors = sim.run(given, tmp_path / "out", figures=False).predictor_errors
    assert figures(errors.query("target != 'memory_peak'")) == expected
