"""Strangers' schedulers: how they are found, what they see, and what they may not do."""

import sys

import numpy as np
import pytest
from worlds import BOX, owner_from_start, play, scenario

import sim

TEN_LINES = """
from sim import Greedy


class LeastLoaded(Greedy):
    def __init__(self, resource: int = 0):
        self.resource = resource

    def score(self, job, size, devices, cluster):
        return cluster.free[devices, self.resource]
"""
TWO = {"box": BOX | {"count": 2, "gpus": 2}}


@pytest.mark.parametrize("how", ["file", "module"])
def test_a_policy_of_ten_lines(tmp_path, monkeypatch, how):
    (tmp_path / "least_loaded.py").write_text(TEN_LINES)
    monkeypatch.syspath_prepend(tmp_path) if how == "module" else monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "least_loaded", raising=False)
    name = "least_loaded.py:LeastLoaded" if how == "file" else "least_loaded:LeastLoaded"
    run = play(tmp_path, [{"cpu_request": 2}, {}, {}], TWO, {"name": name, "resource": 0})
    assert run.jobs["device"].tolist() == ["box/0", "box/1", "box/1"]


def deciding(decide):
    class Wrong(sim.Scheduler):
        def schedule(self, queue, cluster):
            return [decide(job, cluster) for job in queue]

    return Wrong


def sized(*size):
    return lambda job, cluster: sim.Placement(job, [0], [sim.Resources(*size)])


@pytest.mark.parametrize(
    ("decide", "reason"),
    [
        (sized(5, 1, 0.5), r"1 × \(5 cores, 1 GB, 0.5 GPUs\) does not fit on box/0: free are 4 cores"),
        (sized(float("inf"), 1, 0.5), "does not fit"),
        (sized(0, 1, 0.5), "below its minimum"),
        (sized(1, float("nan"), 0.5), "below its minimum"),
        (sized(1, 1, 1.5), "neither a share of one GPU nor whole GPUs"),
        (lambda job, cluster: sim.Placement(job, [7]), "there is no device 7"),
        (lambda job, cluster: sim.Placement(job, [-1]), "there is no device -1"),
        (lambda job, cluster: sim.Placement(job, [0.0]), "whole numbers"),
        (lambda job, cluster: sim.Placement(job, [2]), "do not allow the device other/0"),
        (lambda job, cluster: sim.Placement(job, [0, 1]), "2 devices for 1 instances"),
        (lambda job, cluster: sim.Placement(job._replace(id=99), [0]), "job 99 .* not waiting"),
        (lambda job, cluster: (job, 0), "must yield sim.Placement"),
        (lambda job, cluster: 1 / 0, r"ZeroDivisionError.*test_schedulers_and_views.py, line \d+"),
        (lambda job, cluster: cluster.free.fill(9), "read-only"),
        (lambda job, cluster: job.tasks[0].devices.fill(0), "read-only"),
    ],
)
def test_an_illegal_decision_or_exception_names_the_plugin(tmp_path, decide, reason):
    with pytest.raises(sim.RunsFailed, match=f"The scheduler 'Wrong' of policy 'p' .*{reason}"):
        play(tmp_path, [{"gpu_request": 0.5}], TWO | {"other": BOX}, deciding(decide), {"pools": "box"})


def test_numpy_devices_are_accepted(tmp_path):
    decide = deciding(lambda job, cluster: sim.Placement(job, [np.int32(1), np.int64(0)]))
    assert play(tmp_path, [{"instances": 2}], TWO, decide).ends == {"a": 100}


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        (
            "user-reqest",
            "policies.p.scheduler: there is no scheduler 'user-reqest'. Did you mean 'user-request'",
        ),
        ({"name": "forecast-driven", "rsik": 0.1}, "scheduler.rsik: .* Did you mean 'risk'"),
        ({"name": "forecast-driven", "risk": "high"}, "scheduler.risk: should be a valid number"),
        ({"name": "forecast-driven", "risk": 5}, "risk must lie between 0 and 1"),
        ("absent.py:Mine", "there is no file"),
        ("predictors.history:History", "is not a scheduler"),
    ],
)
def test_a_wrong_name_or_parameter(tmp_path, scheduler, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.validate(scenario(tmp_path, [{}], policy=scheduler))


def test_a_policy_that_places_nothing_does_not_hang(tmp_path):
    class Never(sim.Greedy):
        def score(self, job, size, devices, cluster):
            return np.full(len(devices), -np.inf)

    row = play(tmp_path, [{}], policy=Never).summary
    assert row[["jobs_unfinished", "incomplete"]].tolist() == [1, True] and row["completion_mean_s"] > 86_400


def test_a_scheduler_can_ask_to_be_called_again(tmp_path):
    class Nightly(sim.Scheduler):
        def schedule(self, queue, cluster):
            cluster.call_again(300_000)
            return map(cluster.pack, queue) if cluster.now >= 300_000 else ()

    assert play(tmp_path, [{}], policy=Nightly).ends == {"a": 300_100}


def test_views_hold_no_truth_and_monitoring_lags_a_step(tmp_path):
    seen = {}

    class Spy(sim.Greedy):
        def order(self, job, cluster):
            outlook = cluster.outlook(np.array([0])).cpu[0, 0, 0]
            seen[cluster.now] = repr(job), cluster.use[0, 0], cluster.owner_load(2)[0, :, 0].tolist(), outlook
            return 0

    rows = [{"submit_s": t, "duration_s": 123.456, "cpu_use": 0.375, "memory_use": 0.777} for t in (1, 4, 12)]
    recordings = {"o": owner_from_start(tmp_path, [(0.5, 0), (1, 0), (2, 0), (0, 0)])}
    play(
        tmp_path,
        rows,
        {"pi": BOX | {"owner_load": "o"}},
        {"scheduler": Spy, "forecaster": "last-value"},
        recordings=recordings,
    )
    assert not any(figure in view for view, *_ in seen.values() for figure in ("123.456", "0.375", "0.777"))
    assert seen[4][1:] == (0, [0, 0], 0)
    assert seen[12][1:] == (1.75, [0.5, 1], 1)


def test_the_decision_log_says_why(tmp_path):
    rows = [{"cpu_request": 4}, {"cpu_request": 3, "duration_s": 50}, {"cpu_request": 2, "submit_s": 5}]
    run = play(tmp_path, rows, TWO, decisions=True)
    assert sim.explain(run.results.folder, "c")[["time_s", "event", "why"]].to_numpy().tolist() == [
        [5, "submitted", ""],
        [5, "waits", "no device has room for 2 cores"],
        [
            50,
            "placed",
            "on box/1 with (2 cores, 1 GB, 0 GPUs); room came free on box/1; the only device that fits it",
        ],
        [150, "completed", ""],
    ]
    assert play(tmp_path, rows, TWO).ends == run.ends


def test_an_hourly_scheduler_that_places_nothing_does_not_hang(tmp_path):
    class Hourly(sim.Scheduler):
        def schedule(self, queue, cluster):
            cluster.call_again((cluster.now // 3600 + 1) * 3600)
            return ()

    assert play(tmp_path, [{"submit_s": 30}], policy=Hourly).summary["jobs_unfinished"] == 1


def test_a_size_may_be_an_array(tmp_path):
    class Halved(sim.Greedy):
        def size(self, task, cluster):
            return np.array(task.request) / 2

    assert play(tmp_path, [{}], policy=Halved).summary["cpu_fit"] == 0.5
