"""Input that would hang a run, or use up its memory, is refused with the key to change."""

import subprocess
import sys

import pytest
import yaml
from worlds import BOX, play, scenario, series

import sim
from sim import limits

TWO_JOBS = [{"cpu_request": 4}, {"cpu_request": 4, "submit_s": 1}]
"""If neither waited, the last would end at 101 s."""
RIGHT_SIZE = {"scheduler": "right-size", "forecaster": "recent-peak"}


def signal(folder, rows, **keys):
    path = folder / "signal.csv"
    path.write_text("time_s,value\n" + "".join(f"{time_s},{value}\n" for time_s, value in rows))
    return {"signals": {"g": {"path": str(path), **keys}}}


def box(**keys):
    return {"pools": {"box": BOX | keys}}


def remote(bandwidth, **workload):
    """The jobs' user is across one link."""
    return {
        "pools": {"box": BOX, "far": {"cores": 1, "memory": 1}},
        "links": [{"between": ["box", "far"], "bandwidth": bandwidth}],
        "workload": {"origin": "far", **(workload or {"input": 100})},
    }


def refusal(folder, rows=TWO_JOBS, **keys):
    with pytest.raises(sim.ContinuumError) as caught:
        play(folder, rows, **keys)
    return str(caught.value)


class Polling(sim.Greedy):
    def __init__(self, every_s: float):
        self.every_s = every_s

    def revise(self, queue, cluster):
        cluster.call_again(cluster.now + self.every_s)
        return ()


class Periodic(sim.Greedy):
    def __init__(self, period_s: float):
        self.period_s = period_s

    def revise(self, queue, cluster):
        return ()


def test_churn_that_is_too_fast(tmp_path):
    said = refusal(tmp_path, **box(churn={"up": 1e-6, "down": 1e-6}), time={"measure": 1000})
    assert "pools.box.churn: one step every 2e-06 s makes 4.32e+10 steps" in said  # in a day
    assert "longer `up` or `down`" in said


def test_churn_counts_for_each_device(tmp_path):
    churn, time = {"up": 0.025, "down": 0.025}, {"measure": 10, "drain": 0}  # 1,728,000 steps a day
    assert "5.18e+06 steps" in refusal(tmp_path, **box(count=3, churn=churn), time=time)
    spared = play(tmp_path, [{"duration_s": 5}], **box(count=3, churn=churn | {"devices": [1, 2]}), time=time)
    assert spared.ends == {"a": 5}


def test_monitoring_that_is_too_fine(tmp_path):
    workload = {"monitor": 1e-6} | series(tmp_path, {"a": [(0, 1, 1), (50, 2, 1)]})
    said = refusal(tmp_path, policy=RIGHT_SIZE, workload=workload)
    assert "workloads.w.monitor: one step every 1e-06 s makes 1.01e+08 steps" in said
    assert "longer `monitor`" in said
    assert play(tmp_path, TWO_JOBS, workload=workload).ends == {"a": 100, "b": 200}  # nobody looks


def test_recordings_that_are_too_fine(tmp_path):
    (path := tmp_path / "owner.csv").write_text("time_s,cpu,memory\n0,0,0\n0.01,0,0\n")
    recordings = {"r": {"source": "table", "path": str(path), "step": 1e-5, "split": 0}}
    said = refusal(tmp_path, **box(owner_load="r"), recordings=recordings)
    assert "recordings.r: one step every 1e-05 s makes 1.01e+07 steps" in said


@pytest.mark.parametrize(("use", "steps"), [(box(carbon="g"), "6.05e+10"), (remote("g"), "1.01e+07")])
def test_a_signal_that_repeats_too_fast(tmp_path, use, steps):
    said = refusal(tmp_path, **use, **signal(tmp_path, [(0, 1), (1e-5, 2)], repeat=True))
    assert f"signals.g.repeat: one step every 1e-05 s makes {steps} steps" in said  # in a week, and in 101 s
    assert "leave out `repeat`" in said


def test_a_signal_that_is_sampled_too_finely(tmp_path):
    keys = box(carbon="g") | signal(tmp_path, [(0, 1), (3600, 2)], step=1e-6)
    said = refusal(tmp_path, policy="carbon-aware", workload={"deadline": "1 d"}, **keys)
    assert "signals.g.step: one step every 1e-06 s makes 6.05e+11 steps" in said and "longer `step`" in said


def test_a_horizon_that_is_too_far(tmp_path):
    said = refusal(
        tmp_path,
        policy={"scheduler": "forecast-driven", "forecaster": "last-value"},
        recordings={"r": {"source": "synthetic-pi", "duration": 3600}},
        time={"horizon": 1e10},
        **box(owner_load="r"),
    )
    assert "time.horizon: " in said and "at most 5,000,000 s" in said  # a million steps of 5 s


@pytest.mark.parametrize(
    ("scheduler", "words"),
    [
        (Periodic(1e-9), "period_s 1e-09. Give None, or at least 0.001 s"),
        (Periodic(1e-3), "one step every 0.001 s makes 1e+08 steps"),
        (Polling(1e-9), "one step every 1e-09 s makes 1e+14 steps"),
    ],
)
def test_a_scheduler_that_is_called_too_often(tmp_path, scheduler, words):
    said = refusal(tmp_path, [{"duration_s": 1e5}], policy=scheduler)
    assert words in said and "policy 'p'" in said and "period_s" in said


def test_fine_steps_are_allowed_in_a_short_run(tmp_path):
    assert play(tmp_path, [{"duration_s": 25}], policy=Periodic(1e-3)).ends == {"a": 25}


def test_steps_of_a_tenth_of_a_second_are_allowed_however_many(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 100)
    assert play(tmp_path, [{"duration_s": 2500}], policy=Periodic(0.1)).ends == {"a": 2500}


@pytest.mark.parametrize("policy", ["user-request", "least-attained"])
def test_a_pool_that_is_too_slow(tmp_path, policy):
    said = refusal(tmp_path, policy=policy, **box(speed=1e-12))
    assert "pools.box.speed: at 1e-12, 100 s of a job's work" in said and "Raise it" in said


def test_a_slow_pool_or_link_that_no_job_uses_is_allowed(tmp_path):
    keys = remote(0.001) | {"workload": {}}
    keys["pools"]["far"]["speed"] = 1e-12
    assert play(tmp_path, [{"duration_s": 1e6}], **keys).ends == {"a": 1e6}


def test_a_slow_job_is_unfinished_in_a_run_that_ends_by_itself(tmp_path):
    played = play(tmp_path, [{}], **box(speed=1e-12), time={"measure": 100})
    assert played.jobs["state"].tolist() == ["unfinished"]


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize(("data", "way"), [("input", "far to box"), ("output", "box to far")])
def test_a_link_that_is_too_slow(tmp_path, sharing, data, way):
    said = refusal(tmp_path, **remote(0.001, **{data: 100}), network={"sharing": sharing})
    assert f"links: at a bandwidth of 0.001 bit/s, 100 GB from {way}" in said and "Mbit/s" in said


@pytest.mark.parametrize(
    ("rows", "repeat"),
    [([(0, 0.001)], False), ([(0, 1e6), (50, 0.001)], False), ([(0, 0), (60, 0.002)], True)],
)
def test_a_signal_of_bandwidth_that_is_too_low(tmp_path, rows, repeat):
    said = refusal(tmp_path, **remote("g"), **signal(tmp_path, rows, repeat=repeat))
    assert "signals.g: at a bandwidth of 0.001 bit/s, 100 GB from far to box" in said


def test_a_link_that_is_slow_only_for_a_while_is_allowed(tmp_path):
    rows = [(0, 1e-9), (1e6, 8 * 2**30)]  # then 1 GB a second
    played = play(tmp_path, TWO_JOBS[:1], **remote("g"), **signal(tmp_path, rows))
    assert played.ends == {"a": pytest.approx(1e6 + 100 + 100)}


def test_jobs_that_go_on_too_long_for_any_other_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 1e6)
    said = refusal(tmp_path, [{"cpu_request": 4, "duration_s": 9e5}] * 2)
    assert "the jobs go on for over the limit" in said and "`time.drain`" in said


def test_tiny_checkpoints_and_batches_make_no_steps(tmp_path):
    played = play(
        tmp_path,
        [{}],
        policy={"scheduler": "user-request", "predictor": "history"},
        workload={"checkpoint": 1e-9},
        time={"batch": 1e-9},
        **box(churn={"at": 50, "down": 10}),
    )
    assert played.ends == {"a": pytest.approx(110)}


def test_monitoring_that_is_too_fine_to_train_on(tmp_path):
    rows = [{"submit_s": 200 * i} for i in range(4)]
    said = refusal(tmp_path, rows, policy=RIGHT_SIZE, workload={"monitor": 1e-7}, time={"train": 0.5})
    assert "monitor: one step every 1e-07 s makes 1e+09 steps" in said  # in one past job of 100 s


def test_an_oracle_that_is_asked_too_far_ahead(tmp_path):
    policy = {"scheduler": {"name": "right-size", "period_s": 1e10}, "forecaster": "oracle"}
    said = refusal(tmp_path, policy=policy)
    assert "period_s" in said and "at most 5,000,000 s" in said


def test_movers_whose_step_is_too_short(tmp_path):
    said = refusal(tmp_path, movers={"m": {"source": "random-waypoint", "step": 1e-9}})
    assert "movers.m" in said and "longer `step`" in said


def test_too_short_an_interval_is_refused_before_the_run_where_that_is_certain(tmp_path):
    with pytest.raises(sim.ContinuumError, match=r"time\.interval: 1e-09 s .* Give a longer one"):
        sim.Simulation(scenario(tmp_path, TWO_JOBS, time={"interval": 1e-9}))
    assert "time.interval: 1e-09 s" in refusal(tmp_path, [{}], time={"interval": 1e-9})


def test_the_command_fails_without_a_traceback(tmp_path):
    (path := tmp_path / "s.yaml").write_text(yaml.safe_dump(scenario(tmp_path, [{}], **box(speed=1e-12))))
    command = [sys.executable, "-m", "sim.cli", "run", path, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "pools.box.speed" in done.stderr and "Traceback" not in done.stderr
