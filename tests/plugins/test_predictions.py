"""What predictors are shown and when, their calibration, and fitted models on disk."""

import json

import numpy as np
import pandas as pd
import pytest
from worlds import BOX, Sized, play, scenario, table

import sim
from predictors.history import History
from sim.plugins.saving import write_archive


class Predicted(sim.Greedy):
    def size(self, task, cluster):
        return task.predicted().size


def spy():
    class Spy(sim.Predictor):
        calls = []

        def fit(self, tasks):
            self.calls.append(("fit", tasks))

        def observe(self, tasks):
            self.calls.append(("observe", tasks))

        def predict(self, tasks, quantile=None):
            self.calls.append(("predict", tasks))
            return pd.DataFrame(index=tasks.index)

    return Spy


def roles(predictor):
    return [(call, tasks["role"].tolist()) for call, tasks in predictor.calls]


def test_outcomes_come_only_once_a_job_has_ended(tmp_path):
    times = {
        "old": (0, 10),
        "straddles": (20, 900),
        "a": (100, 30),
        "b": (105, 500),
        "c": (200, 1),
        "d": (700, 1),
    }
    rows = [{"role": role, "submit_s": submit, "duration_s": work} for role, (submit, work) in times.items()]
    predictor = spy()
    play(
        tmp_path,
        rows,
        policy={"scheduler": "user-request", "predictor": predictor},
        time={"train": "100 s", "batch": 60},
    )
    assert roles(predictor) == [
        ("fit", ["old"]),
        ("predict", ["a", "b"]),
        ("observe", ["a"]),
        ("predict", ["c"]),
        ("observe", ["c", "b"]),
        ("predict", ["d"]),
    ]
    assert not any(set(sim.TARGETS) & set(tasks) for call, tasks in predictor.calls if call == "predict")


def test_a_kill_shows_the_memory_at_the_kill_and_not_the_peak(tmp_path):
    rows = [{"memory_use": 14.9, "memory_peak": 15, "duration_s": 1000}, {"submit_s": 1}]
    predictor = spy()
    play(
        tmp_path,
        rows,
        policy={"scheduler": Sized, "predictor": predictor},
        enforcement="strict",
        time={"batch": 0},
    )
    seen = predictor.calls[2][1].iloc[0]
    assert seen["killed"] and 1 < seen["memory_peak"] < 14.9 and seen[["cpu_use", "duration_s"]].isna().all()


class Memoriser(sim.Predictor):
    """Recalls any job that it has met, by a group that no other job has."""

    def __init__(self):
        self.known = {}

    def observe(self, tasks):
        self.known |= dict(zip(tasks["group"], tasks["cpu_use"], strict=True))

    fit = observe

    def predict(self, tasks, quantile=None):
        return {"cpu_use": tasks["group"].map(self.known)}


@pytest.mark.parametrize(("recurring", "gains"), [(False, False), (True, True)])
def test_memorising_gains_nothing_from_repeated_jobs(tmp_path, recurring, gains):
    groups = [i % 7 if recurring else i for i in range(80)]
    rows = [{"submit_s": 50 * i, "group": f"g{g}", "cpu_use": 0.1 + g % 7 / 10} for i, g in enumerate(groups)]
    plain, recalled = (
        play(
            tmp_path,
            rows,
            {"box": BOX | {"count": 5}},
            {"scheduler": Predicted, "predictor": predictor},
            {"load": 0.8},
            time={"train": 0.3, "measure": 6000},
        )
        for predictor in ("user-request", Memoriser)
    )
    assert plain.summary["repeats"] > 10
    assert (
        (recalled.summary["cpu_fit"] > 0.99)
        if gains
        else (recalled.summary["cpu_fit"] == plain.summary["cpu_fit"])
    )


def test_the_oracle_fits_exactly_and_is_marked(tmp_path):
    run = play(
        tmp_path, [{"cpu_use": 0.3}, {"cpu_use": 2}], policy={"scheduler": Predicted, "predictor": "oracle"}
    )
    assert run.summary[["cpu_fit", "oracle"]].tolist() == [1, True]
    assert (run.results.predictor_errors["rmse"] == 0).all()


@pytest.mark.parametrize("figure", [1e12, 0.0, -3.0, np.nan, np.inf])
def test_no_prediction_gets_a_job_rejected(tmp_path, figure):
    class Wild(sim.Predictor):
        def predict(self, tasks, quantile=None):
            return pd.DataFrame(figure, tasks.index, sim.TARGETS)

    rows = [{}, {"instances": 3, "gpu_request": 0.5}, {"job": "b"}]
    run = play(tmp_path, rows, {"box": BOX | {"gpus": 2}}, {"scheduler": Predicted, "predictor": Wild})
    assert run.summary["jobs_completed"] == 2


def test_a_predictors_fault_names_it(tmp_path):
    class Typo(sim.Predictor):
        def predict(self, tasks, quantile=None):
            return {"memory_peek": tasks["memory_request"]}

    with pytest.raises(
        sim.RunsFailed, match=r"The predictor 'Typo' failed to predict: .*Did you mean 'memory_peak'"
    ):
        play(tmp_path, [{}], policy={"scheduler": Predicted, "predictor": Typo})


def drifting(count=6000):
    rng = np.random.default_rng(0)
    use = rng.lognormal(np.where(np.arange(count) < 0.75 * count, -1, -0.4), 0.5)
    return [{"submit_s": 20 * i, "duration_s": 5, "cpu_use": x} for i, x in enumerate(use)]


def evaluated(folder, rows, predictor, **keys):
    given = {"workloads": {"w": table(folder, rows)}, "evaluate": {"predictors": {"p": predictor}}, **keys}
    return sim.evaluate(given, folder / "scores", figures=False)


@pytest.mark.parametrize("quantile", [0.5, 0.95])
def test_a_point_predictors_quantile_holds_through_a_drift(tmp_path, quantile):
    row = evaluated(tmp_path, drifting(), {"name": "user-request", "quantile": quantile}).predictors.iloc[0]
    assert row["coverage"] == pytest.approx(quantile, abs=0.03)


def test_calibration_never_sees_the_test_part_early(tmp_path):
    rows = drifting(600)
    changed = rows[:500] + [row | {"cpu_use": 50} for row in rows[500:]]
    first, second = (
        evaluated(tmp_path, r, {"name": "mean", "quantile": 0.9}).predictions.query("target == 'cpu_use'")[
            "predicted"
        ]
        for r in (rows, changed)
    )
    assert first[:80].equals(second[:80]) and second.iloc[-1] > 10 * first.iloc[-1]


class Counted(sim.Predictor):
    def __init__(self, scale: float = 1):
        self.scale = scale

    def fit(self, tasks):
        print("fitted")  # a counter in the class would make it another plugin each time
        self.mean = np.array([tasks["cpu_use"].mean()])

    def predict(self, tasks, quantile=None):
        return {"cpu_use": self.scale * self.mean.repeat(len(tasks))}

    def state(self):
        return {"mean": self.mean}

    def restore(self, state):
        self.mean = state["mean"]


def test_a_users_model_is_fitted_once_in_each_command(tmp_path, capsys):
    given = scenario(
        tmp_path, drifting(40), policy={"scheduler": Predicted, "predictor": Counted}, time={"train": 0.5}
    )
    fits = []
    changes = [
        {"seeds": [1, 2], "sweep": {"retries": [1, 2]}},
        {},
        {"policies.p.predictor.scale": 2},
        {"time.train": 0.4},
    ]
    for index, settings in enumerate(changes):
        sim.run(given, tmp_path / str(index), settings=settings, figures=False)
        fits.append(capsys.readouterr().out.count("fitted"))
    assert fits == [1, 1, 1, 1]


def test_a_saved_model_is_used_as_it_is(tmp_path):
    evaluated(tmp_path, [{"submit_s": 200 * i, "cpu_use": 0.25} for i in range(10)], "history")
    policy = {"scheduler": Predicted, "predictor": {"model": str(tmp_path / "scores/models/p.w.npz")}}
    assert play(tmp_path, [{"cpu_use": 0.5}], policy=policy).summary["cpu_fit"] == 0.5


@pytest.mark.parametrize("name", ["trap.py:Trap", "trap:Trap", "sklearn"])
def test_loading_a_model_runs_no_code_that_it_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    recipe = {"kind": "predictor", "name": name, "parameters": {"estimator": "trap:Trap"}, "wraps": {}}
    write_archive(tmp_path / "m.npz", {"plugin": recipe, "state": {}})
    with pytest.raises(sim.ContinuumError, match=r"not an installed plugin|not a model that can be saved"):
        sim.load_model(tmp_path / "m.npz")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("header", "message"), [({"format": 1, "state": {"$array": "a"}}, "damaged"), ({"format": 2}, "newer")]
)
def test_a_pickle_or_a_later_format_is_refused(tmp_path, header, message):
    np.savez(
        tmp_path / "m.npz",
        content=np.frombuffer(json.dumps(header).encode(), np.uint8),
        a=np.array([{}], object),
    )
    with pytest.raises(sim.ContinuumError, match=message):
        sim.load_model(tmp_path / "m.npz")


def test_a_shuffled_series_is_matched_by_its_index(tmp_path):
    class Sorted(sim.Predictor):
        def predict(self, tasks, quantile=None):
            return {"cpu_use": (tasks["cpu_request"] / 2).sort_values()}

    rows = [{"cpu_request": cores, "cpu_use": cores / 2} for cores in (3, 1, 2)]
    assert play(tmp_path, rows, policy={"scheduler": Predicted, "predictor": Sorted}).summary["cpu_fit"] == 1


def test_a_predictor_that_does_not_learn_is_asked_once_and_shown_no_outcome(tmp_path):
    class Fixed(sim.ArrayPredictor):
        asked = []  # each run copies the object, but not its class

        def predict_arrays(self, tasks, quantiles):
            self.asked.append(tasks)
            return {"cpu_use": tasks["cpu_request"] / 2}

    rows = [{"submit_s": 1000 * cores, "cpu_request": cores, "cpu_use": cores / 2} for cores in (1, 2, 3)]
    run = play(tmp_path, rows, policy={"scheduler": Predicted, "predictor": Fixed})
    (tasks,) = Fixed.asked
    assert run.summary["cpu_fit"] == 1 and len(tasks) == 3
    assert not {*sim.TARGETS, "ended_s", "killed"} & set(tasks.columns)


def noting(file):
    """A predictor that does not learn. It notes each call in a file, which workers can write to too."""

    class Noting(sim.Predictor):
        def predict(self, tasks, quantile=None):
            with file.open("a") as notes:
                print(len(tasks), file=notes)
            return pd.DataFrame({"memory_peak": 1 + tasks["id"] % 7 / 10, "duration_s": tasks["id"] % 100})

    return Noting


def test_a_predictor_that_does_not_learn_is_asked_once_though_it_is_calibrated(tmp_path):
    rows = [{"job": f"j{i}", "submit_s": 200 * i} for i in range(20)]
    scheduler = {"name": "predicted-size", "quantile": 0.9}
    play(tmp_path, rows, policy={"scheduler": scheduler, "predictor": noting(tmp_path / "calls")})
    assert (tmp_path / "calls").read_text().split() == ["20", "20"]  # the quantile and the point


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.release)])
def test_policies_share_the_predictions_of_each_seed(tmp_path, workers):
    predictor, rows = (
        noting(calls := tmp_path / "calls"),
        [{"job": f"j{i}", "submit_s": i} for i in range(20)],
    )
    policies = {it: {"scheduler": it, "predictor": predictor} for it in ("shortest-first", "predicted-size")}
    given = scenario(tmp_path, rows, seeds=[1, 2]) | {"policies": policies}
    together = sim.run(given, tmp_path / "both", workers=workers, figures=False)
    assert calls.read_text().split() == ["20", "20"]
    for name, policy in policies.items():
        alone = sim.run(given | {"policies": {name: policy}}, tmp_path / name, figures=False)
        for run in alone.summary["run"]:
            pd.testing.assert_frame_equal(alone.table(run, "segments"), together.table(run, "segments"))


def test_an_array_of_the_wrong_shape_is_refused(tmp_path):
    class Transposed(sim.ArrayPredictor):
        def predict_arrays(self, tasks, quantiles):
            return {"cpu_use": np.ones((len(tasks), len(quantiles)))}

    with pytest.raises(sim.ContinuumError, match=r"shape \(3, 1\).*3 tasks"):
        play(tmp_path, [{}, {}, {}], policy={"scheduler": Predicted, "predictor": Transposed})


def test_a_subclass_of_a_built_in_predictor_may_work_on_dataframes(tmp_path):
    class Doubled(History):
        def predict(self, tasks, quantile=None):
            return 2 * super().predict(tasks, quantile)

    rows = [{"submit_s": 1000 * i, "user": "ann", "cpu_use": 0.25, "duration_s": 10} for i in range(9)]
    plain, doubled = (
        play(tmp_path, rows, policy={"scheduler": Predicted, "predictor": each}, time={"train": 0.5})
        for each in (History, Doubled)
    )
    assert (plain.summary["cpu_fit"], doubled.summary["cpu_fit"]) == pytest.approx((1, 0.5))
