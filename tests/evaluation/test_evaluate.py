"""Scores that can be worked out by hand, and the published targets on real data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import owner, table

import sim

KB = 2**20


def evaluate(folder, **scenario):
    return sim.evaluate(scenario, folder / "out", figures=False)


def test_predictor_scores_by_hand(tmp_path):
    uses = [1] * 4 + [0, 1, 4, None]
    rows = [
        {"submit_s": i, "duration_s": 0.5, "cpu_request": 2, "cpu_use": use, "instances": 1 + (i == 5)}
        for i, use in enumerate(uses)
    ]
    scored = evaluate(
        tmp_path,
        workloads={"w": table(tmp_path, rows)},
        evaluate={"split": 0.5, "predictors": {"user": "user-request"}},
    )
    row = pd.read_csv(tmp_path / "out/predictors.csv").squeeze()
    assert row[["predictor", "workload", "target", "tasks", "unlabelled", "basis"]].tolist() == [
        "user",
        "w",
        "cpu_use",
        3,
        1,
        "measured",
    ]
    assert row[["rmse", "mae", "mape", "smape"]].tolist() == approx(
        [3**0.5, 5 / 3, 75, (200 + 200 / 3 + 200 / 3) / 3]
    )
    assert row[["over_share", "under_share", "waste_share"]].tolist() == approx([2 / 3, 1 / 3, 4 / 8])
    assert scored.distributions[["of", "max"]].to_numpy().tolist() == [["actual", 4], ["predicted", 2]]
    assert sim.rebuild(tmp_path / "out", figures=False).predictors.equals(scored.predictors)


def test_a_table_without_times_teaches_nothing_from_its_test_part(tmp_path):
    pd.DataFrame({"cpu_request": 1, "cpu_use": [2] * 7 + [9] * 3, "group": "g"}).to_csv(
        tmp_path / "t.csv", index=False
    )
    scored = evaluate(
        tmp_path,
        workloads={"w": {"source": "table", "path": tmp_path / "t.csv"}},
        evaluate={"predictors": {"h": "history"}},
    )
    assert scored.predictions["predicted"].tolist() == [2, 2, 2]


def test_an_outcome_counts_from_its_jobs_end(tmp_path):
    # The second training job ends at 350 s, after the first test job has been predicted.
    rows = [
        {"submit_s": t, "duration_s": d, "cpu_use": use}
        for t, d, use in ((0, 9, 1), (50, 300, 5), (100, 900, 7), (400, 9, 7))
    ]
    last = {"name": "history", "window": 1, "min_samples": 1}
    scored = evaluate(
        tmp_path,
        workloads={"w": table(tmp_path, rows)},
        time={"batch": 0},
        evaluate={"split": 0.5, "predictors": {"h": last}},
    )
    assert scored.predictions.query("target == 'cpu_use'")["predicted"].tolist() == [1, 5]


def test_quantiles_of_one_predictor_score_together_as_they_do_apart(tmp_path):
    uses = np.random.default_rng(0).lognormal(size=160)
    rows = [
        {"submit_s": 60 * i, "cpu_request": 9, "cpu_use": use, "group": "g"} for i, use in enumerate(uses)
    ]
    workloads = {"w": table(tmp_path, rows)}

    def scores(**predictors):
        scored = evaluate(tmp_path, workloads=workloads, evaluate={"predictors": predictors})
        return scored.predictors.drop(columns="fit_s")

    given = {
        "low": {"name": "mean", "quantile": 0.6},
        "point": "mean",
        "high": {"name": "mean", "quantile": 0.9},
    }
    apart = pd.concat([scores(**{label: spec}) for label, spec in given.items()], ignore_index=True)
    pd.testing.assert_frame_equal(scores(**given), apart.infer_objects(), check_dtype=False)
    assert apart.query("target == 'cpu_use'")["rmse"].nunique() == 3


def test_forecaster_scores_by_hand(tmp_path):
    # On a ramp, the last value misses step h by h times the slope.
    recordings = {"r": owner(tmp_path, [(0.01 * i, 1) for i in range(100)])}
    scored = evaluate(
        tmp_path,
        recordings=recordings,
        evaluate={"forecasters": {"last": "last-value", "best": "oracle"}, "horizons": [1, 3]},
    )
    rows = scored.forecasters
    assert rows["mae_free_cores"].tolist() == approx([0.01, 0.02, 0, 0])
    assert rows["rmse_cpu_at_step"].tolist() == approx([0.01, 0.03, 0, 0])
    assert rows["oracle"].tolist() == [False, False, True, True] and rows["state_accuracy"].isna().all()


class Threshold(sim.Forecaster):
    """Three states by the last sample's cores, held for good."""

    def forecast(self, past, steps, quantile=None):
        states = np.eye(3)[[int(past.values[-1, 0])] * steps]
        return sim.Forecast(states @ (levels := np.array([[0.0, 0], [1, 0], [2, 0]])), states, levels)


def test_state_accuracy_by_hand(tmp_path):
    # State 2 is a rarer face of `busy`: right as a label, but unknown in the paper's table.
    cores = [*(0, 0, 0, 0, 1, 1, 1, 2), *(0, 0, 1, 1, 2, 2, 0, 0)]
    frame = pd.DataFrame(
        {"time_s": np.arange(16) * 5, "cpu": cores, "memory": 0, "state": np.where(cores, "busy", "idle")}
    )
    frame.to_csv(tmp_path / "r.csv", index=False)
    recordings = {"r": {"source": "table", "path": tmp_path / "r.csv"}}
    scored = evaluate(
        tmp_path,
        recordings=recordings,
        evaluate={"split": 0.5, "forecasters": {"t": Threshold}, "horizons": [1, 2]},
    )
    assert scored.forecasters["state_accuracy_at_step"].tolist() == approx([4 / 6, 2 / 6])
    assert scored.forecasters["state_accuracy"].tolist() == approx([4 / 6, 3 / 6])
    assert scored.states.set_index("state").loc["busy", ["correct", "wrong", "unknown"]].tolist() == approx(
        [0.5, 0.25, 0.25]
    )


def test_modelled_use_is_never_scored(tmp_path, real):
    workloads = {"w": {"source": "alibaba-2020", "path": real("alibaba-2020")}}
    scored = evaluate(
        tmp_path, workloads=workloads, time={"batch": "2 d"}, evaluate={"predictors": {"m": "mean"}}
    )
    assert scored.predictors["target"].tolist() == ["duration_s"]


def test_cpu_on_the_alibaba_samples(tmp_path, real):
    real("alibaba-2020-samples")
    predictors = {"user": "user-request", "mean": "mean", "trees": "gradient-boosting"}
    scored = sim.evaluate(
        "alibaba-samples", tmp_path, settings={"evaluate.predictors": predictors}, figures=False
    )
    rmse = scored.predictors.query("target == 'cpu_use'").set_index("predictor")["rmse"]
    assert rmse["user"] == approx(10.5, abs=0.05) and 1 - rmse["mean"] / rmse["user"] == approx(
        0.21, abs=0.005
    )
    assert rmse["trees"] <= 0.46 * rmse["user"]


def test_the_users_own_memory_figures_on_lanl(tmp_path, real):
    real("swf")
    settings = {"evaluate.predictors": {"user": "user-request"}, "time.batch": "30 d"}
    row = (
        sim.evaluate("lanl-predictors", tmp_path, settings=settings, figures=False)
        .predictors.query("target == 'memory_use'")
        .squeeze()
    )
    assert row["rmse"] * KB == approx(11_400, rel=0.01)
    assert row[["waste_share", "under_share"]].tolist() == approx([0.55, 0.2], abs=0.01)


def test_nothing_to_score(tmp_path):
    with pytest.raises(sim.ContinuumError, match="Nothing to score"):
        evaluate(tmp_path, workloads={"w": table(tmp_path, [{}])})


@pytest.mark.parametrize(("gap_s", "trained_on", "rmse"), [(0, 7, 0), (1, 0, 1)])
def test_jobs_that_are_submitted_close_together(tmp_path, gap_s, trained_on, rmse):
    rows = [{"submit_s": gap_s * i, "cpu_request": 2, "cpu_use": 1} for i in range(10)]
    scored = evaluate(
        tmp_path, workloads={"w": table(tmp_path, rows)}, evaluate={"predictors": {"h": "history"}}
    )
    assert scored.predictors.loc[0, ["target", "trained_on", "rmse"]].tolist() == [
        "cpu_use",
        trained_on,
        rmse,
    ]
