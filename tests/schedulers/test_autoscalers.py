"""Warm placement, the autoscalers, and a workload's demand as a signal."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import poisson
from worlds import BOX, play, scenario

import sim
from schedulers.target_utilization import desired

WHOLE = {"cpu_request": 4}
EIGHT = {"box": BOX | {"count": 8, "boot": 60}}
ITEMS = {"items": {"size": 1, "setup": 30}}


def awake(run, time_s, devices=8):
    return devices - len(run.table("sleeps").query("start_s <= @time_s < end_s"))


@pytest.mark.parametrize("policy", ["warm-first", "forecast-driven"])
def test_a_job_goes_to_the_device_that_has_its_item(tmp_path, policy):
    rows = [{"needs": "x"} | WHOLE, {"needs": "y"} | WHOLE, {"submit_s": 500, "needs": "y"}]
    jobs = play(tmp_path, rows, EIGHT, policy, ITEMS).jobs
    assert jobs["device"]["c"] == jobs["device"]["b"] and jobs["completion_s"]["c"] == 100


@pytest.mark.parametrize(("duration_s", "device"), [(10, "slow/0"), (1000, "fast/0")])
def test_forecast_driven_boots_a_fast_device_only_for_a_long_job(tmp_path, duration_s, device):
    pools = {"slow": BOX, "fast": BOX | {"speed": 2, "boot": 60, "keep_alive": 0}}
    rows = [{"submit_s": 10, "duration_s": duration_s, "duration_request": duration_s}]
    assert play(tmp_path, rows, pools, "forecast-driven").jobs["device"]["a"] == device


@pytest.mark.parametrize("keep_alive_s", [0, 45, 300])
def test_the_keep_alive_policy_agrees_with_a_pools_keep_alive(tmp_path, keep_alive_s):
    rng = np.random.default_rng(keep_alive_s)
    times = np.append(0, rng.exponential(40, 200).cumsum())
    rows = [
        {"submit_s": t, "duration_s": rng.uniform(5, 90), "needs": rng.choice(list("xyz"))} | WHOLE
        for t in times
    ]
    by_pool = play(tmp_path, rows, {"box": EIGHT["box"] | {"keep_alive": keep_alive_s}}, "warm-first", ITEMS)
    by_policy = play(tmp_path, rows, EIGHT, {"name": "keep-alive", "keep_alive_s": keep_alive_s}, ITEMS)
    assert by_policy.ends == approx(by_pool.ends)
    assert by_policy.summary["device_h"] == approx(by_pool.summary["device_h"], rel=1e-4)


@pytest.mark.parametrize(
    ("current", "utilization", "target", "expected"),
    [(50, 0.9, 0.75, 60), (4, 0.2, 0.1, 8), (4, 0.05, 0.1, 2), (20, 0.54, 0.5, 20), (20, 0.56, 0.5, 23)],
)
def test_the_rule_of_the_horizontal_pod_autoscaler(current, utilization, target, expected):
    """Its documentation's examples: 50 replicas become 60, twice the metric doubles them, and 10% is tolerated."""
    assert desired(current, current * utilization, target) == expected


def test_target_utilization_scales_up_within_a_period_and_down_after_five_minutes(tmp_path):
    rows = [{"duration_s": 10}, *[{"submit_s": 900, "duration_s": 840} | WHOLE] * 3, {"submit_s": 3000}]
    run = play(tmp_path, rows, EIGHT, {"name": "target-utilization", "target": 0.5, "patience": 0})
    assert [awake(run, time) for time in (290, 330, 905, 920, 2030, 2130)] == [8, 1, 3, 6, 6, 1]


def test_with_the_oracle_devices_have_booted_when_a_burst_arrives(tmp_path):
    rows = [
        {"duration_s": 1},
        *[{"submit_s": 3000, "duration_s": 300} | WHOLE] * 3,
        {"submit_s": 6000, "duration_s": 1},
    ]
    runs = {
        name: play(tmp_path, rows, EIGHT, {"scheduler": "wake-ahead", "forecaster": name})
        for name in ("oracle", "last-value")
    }
    assert [run.ends["b"] for run in runs.values()] == [3300, 3360]
    assert [awake(runs["oracle"], time) for time in (2000, 2990, 5000)] == [0, poisson.ppf(0.95, 3) + 1, 0]


def seen(tmp_path, rows, times, forecaster="last-value", **keys):
    """At each time, the last three samples of the arrivals and of the work, and the forecast of the work."""
    found = []

    class Looking(sim.Greedy):
        def setup(self, cluster):
            self.demand = cluster.demand("w", 100)
            for time in times:
                cluster.call_again(time)

        def revise(self, queue, cluster):
            if cluster.now in times:
                arrivals, work = self.demand
                found.append([list(it) for it in (100 * arrivals.past(3), work.past(3), work.forecast(1))])

    given = scenario(tmp_path, rows, EIGHT, {"scheduler": Looking, "forecaster": forecaster}, **keys)
    sim.run(given, tmp_path / forecaster, figures=False, workers=1)
    return found


JOBS = [
    {"submit_s": at, "duration_s": s, "cpu_request": 2}
    for at, s in [(0, 40), (110, 400), (120, 20), (210, 80)]
]


def test_a_jobs_work_counts_with_the_mean_duration_until_it_has_completed(tmp_path):
    early, late = seen(tmp_path, JOBS, [205, 305])
    assert early == [approx([0, 1, 2]), approx([0, 0.2, (20 + 30) / 200]), approx([0.25])]
    assert late[1] == approx([0.2, (20 + 140 / 3) / 200, 0.4])


def test_only_the_oracle_sees_the_work_to_come(tmp_path):
    longer = [row | {"duration_s": 9000} if row["submit_s"] in (110, 210) else row for row in JOBS]
    assert seen(tmp_path, longer, [205]) == seen(tmp_path, JOBS, [205])
    assert seen(tmp_path, JOBS, [205], "oracle")[0][2] == approx([0.4])


def test_demand_reaches_back_over_the_training_part(tmp_path):
    rows = [{"submit_s": at, "duration_s": 50} | WHOLE for at in (0, 110, 120, 200, 400, 500)]
    assert seen(tmp_path, rows, [5], time={"train": 0.5})[0][:2] == [approx([0, 1, 2]), approx([0, 0.5, 1])]


def test_the_real_requests(real):
    tasks = sim.read_tasks("alibaba-genai-requests", real("alibaba-genai"))
    assert len(tasks) == 26_823 - 30 and tasks["duration_s"].median() == 23
    assert {"num_inference_steps", "predict_type"} <= set(
        sim.features(tasks)
    ) and "predict_status" not in tasks


@pytest.mark.parametrize(("busy_s", "device", "end_s"), [(20, "box/0", 150), (500, "box/1", 200)])
def test_a_job_waits_for_a_warm_device_as_long_as_a_cold_start_would_take(tmp_path, busy_s, device, end_s):
    rows = [{"needs": "x", "duration_s": busy_s} | WHOLE, {"needs": "x", "submit_s": 40}]
    jobs = play(tmp_path, rows, EIGHT, "warm-first", ITEMS).jobs
    assert jobs.loc["b", ["device", "end_s"]].tolist() == [device, end_s]


def test_wake_ahead_follows_a_load_that_rises_and_counts_its_set_up(tmp_path):
    """From 3,000 s on, a job with an item of its own comes every 20 s: 10 s of work, and 30 s of set-up."""
    rows = [
        {"submit_s": at, "duration_s": 10, "needs": f"i{at}"} | WHOLE for at in (0, *range(3000, 6000, 20))
    ]
    run = play(tmp_path, rows, EIGHT, {"scheduler": "wake-ahead", "forecaster": "last-value"}, ITEMS)
    assert [awake(run, time) for time in (2000, 5000)] == [0, poisson.ppf(0.95, 40 / 20) + 1]
