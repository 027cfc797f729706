"""Calibration's rules one by one, and that no predictor makes `forecast-driven` much worse than the requests."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from pytest import approx
from worlds import table

import sim
from sim.prediction.calibrated import Calibrated
from sim.prediction.evidence import SORTED, Evidence, bound

KNOWN = {
    "job": "",
    "submit_s": 0.0,
    "instances": 1,
    "user": "",
    "role": "",
    "cpu_capacity": 4,
    "memory_capacity": 8,
}
KNOWN |= {"cpu_request": 1.0, "memory_request": 16.0, "gpu_request": 0.0, "duration_request": np.nan}


class Told(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"memory_peak": tasks["said"]}


class Driver:
    """Shows a calibrated predictor some tasks, for each of which the test says what is predicted and used."""

    def __init__(self, level=0.95):
        self.predictor, self.count = Calibrated(Told(), "told", [level], True), 0

    def tasks(self, group, said, **columns):
        said = np.atleast_1d(said).astype(float)
        self.count += len(said)
        return pd.DataFrame(
            KNOWN | {"id": range(self.count - len(said), self.count), "group": group, "said": said} | columns
        )

    def ask(self, group, said, **columns):
        return self.predictor.predict(sim.Columns.of(self.tasks(group, said, **columns)))[0][:, 0, 1]

    def play(self, group, said, used, batch=10, **columns):
        used, given = np.asarray(used, float), []
        tasks = self.tasks(group, np.broadcast_to(said, used.shape), **columns)
        outcome = dict.fromkeys(sim.TARGETS, np.nan) | {"memory_peak": used, "duration_s": 10.0}
        ended = tasks.assign(**outcome, ended_s=10.0, killed=False)
        for first in range(0, len(used), batch):
            given += self.predictor.predict(sim.Columns.of(tasks[first : first + batch]))[0][:, 0, 1].tolist()
            self.predictor.observe(sim.Columns.of(ended[first : first + batch]))
        return np.array(given)


def around(gb, count, seed=0, spread=0.1):
    return gb * np.random.default_rng(seed).lognormal(0, spread, count)


def test_a_task_unlike_any_seen_gets_its_request():
    driver = Driver()
    driver.play("known", 1, around(1, 100))
    assert driver.ask("new", [0.001, 1, 1000]).tolist() == [16, 16, 16]
    assert driver.ask("known", 1).item() == approx(1.18, abs=0.06)  # exp(1.645 × 0.1)


def test_trust_grows_with_the_evidence():
    given = Driver(0.995).play("g", 1, [1] * 40, batch=1)
    assert given[0] == 16 and given[1] > 1.5 and given[-1] < 1.05
    assert given[1] > given[5] > given[-1] >= 1


def test_a_kind_that_is_predicted_far_too_low_inflates_no_other():
    driver = Driver(0.99)
    driver.play("good", 1, around(1, 300))
    bad = [driver.play(f"bad {kind}", 0.004, used := around(4, 100, kind)) for kind in range(3)]
    assert driver.ask("good", 1).item() < 1.4
    assert np.mean(bad[-1] < used) <= 0.05 and np.median(bad[-1]) < 6


def test_a_kind_that_is_predicted_far_too_high_is_corrected():
    driver = Driver(0.5)
    driver.play("good", 1, around(1, 600))
    assert driver.play("bad", 2000, around(2, 60))[-1] == approx(2, rel=0.1)


def test_the_request_is_exceeded_only_on_evidence():
    driver = Driver(0.99)
    within = driver.play("within", 1000, np.random.default_rng(0).uniform(1, 15.9, 100))
    beyond = driver.play("beyond", 20, around(20, 100))
    assert within.max() == 16 and beyond[0] == 16 and 23 < beyond[-1] < 30


def test_a_predictor_with_skill_may_foretell_a_record():
    driver, sizes = Driver(), np.random.default_rng(1).uniform(1, 4, 100)
    driver.play("skilled", sizes, sizes * around(1, 100, spread=0.02))
    driver.play("guessing", sizes[::-1], sizes)
    assert 12 < driver.ask("skilled", 12).item() < 16
    assert driver.ask("guessing", 12).item() < 6


@pytest.mark.parametrize(("skilled", "most"), [(True, 3), (False, 16)])
def test_a_known_users_new_kind_is_predicted_once_that_has_worked(skilled, most):
    driver, rng = Driver(), np.random.default_rng(0)
    for kind, gb in enumerate(rng.uniform(1, 4, 40)):
        driver.play(f"g{kind}", gb if skilled else rng.lognormal(0, 2), around(gb, 3, kind), user="ann")
    assert 0.7 * most < driver.ask("new", 2, user="ann").item() <= most
    assert driver.ask("new", 2, user="a stranger").item() == 16


def test_the_first_to_end_say_little_of_those_that_outlast_them():
    driver = Driver()
    driver.ask("g", [1] * 45)
    for task in range(45):
        driver.predictor.calibration.started(task, 0.0)
    driver.play("g", 0.1, [0.1] * 5)
    assert driver.ask("g", 0.1, submit_s=5.0).item() < 0.2  # the others may yet end as soon
    assert driver.ask("g", 0.1, submit_s=60.0).item() > 10


@pytest.mark.parametrize("batch", [5, 1000])
def test_a_level_holds_however_large_the_batches(batch):
    used = around(1, 400 * batch if batch < 100 else 20 * batch, spread=0.5)
    given = Driver(0.7).play("g", 1, used, batch)
    assert np.mean((used <= given)[len(used) // 2 :]) == approx(0.7, abs=0.03)


@pytest.mark.parametrize("count", [3, 10, 50])
def test_a_bound_beyond_a_small_sample_holds_for_an_exponential_tail(count):
    values = np.sort(np.random.default_rng(0).exponential(0.12, (4000, count)), axis=1)
    exceeded = np.exp(-np.array([bound(sample, 0.005) for sample in values]) / 0.12)
    assert 0.003 < exceeded.mean() < 0.02


@hypothesis.given(
    st.lists(st.sampled_from([np.nan, -1.0, 0.0, 2.0]) | st.floats(-9, 9), max_size=30), st.integers(1, 7)
)
@hypothesis.settings(deadline=None)
def test_evidence_holds_a_kinds_latest_values_in_order(values, length):
    evidence = Evidence(length, (1, 1))
    for value in values:
        evidence.add("kind", np.array([[value]]))
    sample, latest = evidence["kind"][0, 0, SORTED], np.sort(values[-length:])
    np.testing.assert_array_equal(sample[: len(latest)], latest)
    assert np.isnan(sample[len(latest) :]).all()


class Hostile(sim.Predictor):
    """Knows each task's use and duration from its features, and then spoils that."""

    def __init__(self, fault: str):
        self.fault = fault

    def predict(self, tasks, quantile=None):
        hours = tasks["submit_s"].clip(lower=0) / 3600
        factor = {
            "too high": 1000,
            "too low": 0.001,
            "one group too low": np.where(tasks["group"] == "g1", 0.001, 1),
            "one group too high": np.where(tasks["group"] == "g1", 1000, 1),
            "drifting down": 0.1**hours,
            "drifting up": 10.0**hours,
            "suddenly low": np.where(hours > 1, 0.3, 1),
            "noise": 1000 ** (2 * sim.uniform(0, "noise", tasks["id"]) - 1),
        }[self.fault]
        return {
            target: tasks[f"true {target}"] * factor for target in ("cpu_use", "memory_peak", "duration_s")
        }


FAULTS = ["too high", "too low", "one group too low", "one group too high"]
FAULTS += ["drifting down", "drifting up", "suddenly low", "noise"]


def random_trace(seed, count=700):
    """Groups that ask for 1.3 to 10 times their usual use, some of which first turn up late."""
    rng = np.random.default_rng(seed)
    memory, asked, work_s, spread = rng.uniform([0.5, 1.3, 30, 0.03], [4, 10, 300, 0.3], (8, 4)).T
    group = rng.integers(0, np.linspace(4, 8.9, count).astype(int))
    size = rng.lognormal(0, spread[group])
    truth = {
        "cpu_use": rng.uniform(0.5, 2, count),
        "memory_peak": memory[group] * np.minimum(size, asked[group]),
        "duration_s": work_s[group] * size,
    }
    given = {
        "submit_s": rng.exponential(20, count).cumsum(),
        "cpu_request": 2,
        "group": [f"g{g}" for g in group],
    }
    given |= {"memory_request": (memory * asked)[group]} | truth | {f"true {k}": v for k, v in truth.items()}
    return pd.DataFrame(given).to_dict("records"), [f"true {name}" for name in truth]


@pytest.mark.parametrize(("seed", "enforcement"), [(0, "strict"), (1, "strict"), (2, "borrow")])
@pytest.mark.release
def test_no_predictor_makes_forecast_driven_much_worse_than_the_requests(tmp_path, seed, enforcement):
    rows, features = random_trace(seed)
    policies = {"requests": {"scheduler": "user-request"}} | {
        fault: {"scheduler": "forecast-driven", "predictor": {"name": Hostile, "fault": fault}}
        for fault in FAULTS
    }
    given = {
        "pools": {"box": {"count": 3, "cores": 16, "memory": 48}},
        "workloads": {"w": table(tmp_path, rows) | {"features": features}},
        "time": {"train": 0.3, "batch": "3 min"},
    }
    summary = sim.run(
        given | {"policies": policies, "enforcement": enforcement}, tmp_path / "out", figures=False
    ).summary
    requests, hostile = summary.iloc[0], summary.iloc[1:].set_index("policy")
    assert (hostile["memory_fit"] >= requests["memory_fit"]).all()
    assert (hostile["completion_mean_s"] <= 1.05 * requests["completion_mean_s"]).all()
    assert (hostile["killed_share"] <= 0.03).all() and not hostile["incomplete"].any()


@pytest.mark.release
def test_a_real_nextflow_run_fits_better_with_few_kills_and_no_delay(tmp_path, real):
    settings = {"sweep": None, "workloads.tasks.path": str(real("nextflow/trace_methylseq.csv.gz"))}
    settings["policies"] = {
        "requests": {"scheduler": "user-request"},
        "history": {"scheduler": "forecast-driven", "predictor": "history"},
    }
    rows = sim.run("nextflow", tmp_path, settings=settings, figures=False).summary.set_index("policy")
    requests, history = rows.loc["requests"], rows.loc["history"]
    assert history["memory_fit"] > 1.6 * requests["memory_fit"]
    assert history["killed_share"] <= 0.02
    assert history["completion_mean_s"] <= 1.05 * requests["completion_mean_s"]
