"""No policy gains by moving work, harm or cost out of what is measured."""

import numpy as np
import pytest
from pytest import approx
from worlds import BOX, play, scenario, table

import sim

HOUR = 3600
TASKS = {"source": "edge-tasks"}


def compared(folder, rows, rival, pools=None, workload=None, **keys):
    given = scenario(folder, rows, pools, "user-request", workload, **keys)
    given["policies"]["rival"] = {"scheduler": rival}
    results = sim.run(given, folder / "out", figures=False)
    return results, " ".join(results.findings)


def means(results, metric):
    return results.compare(metric)["mean"].tolist()


class OnTheLast(sim.Greedy):
    def score(self, job, size, devices, cluster):
        return devices


def test_a_workload_is_billed_for_the_machine_that_it_wakes(tmp_path):
    """The large machine draws less for the job's core, and far more for being awake."""
    small = {"cores": 4, "memory": 16, "carbon": "g", "power": {"idle": 10, "sleep": 0, "cpu": 40}}
    pools = {"small": small, "big": small | {"cores": 64, "power": {"idle": 500, "sleep": 0, "cpu": 320}}}
    signals = {"g": {"source": "daily", "mean": 400, "noise": 0, "swing": 0}}
    results, said = compared(tmp_path, [{"duration_s": HOUR}], OnTheLast, pools, signals=signals)
    assert means(results, "carbon_kg") == approx([0.020 * 0.4, 0.505 * 0.4])
    assert said.count("No policy beats p on carbon") == 2 and "The whole cluster" in said


class After(sim.Greedy):
    """Starts nothing before a time."""

    def __init__(self, at_s: float):
        self.at_s = at_s

    def schedule(self, queue, cluster):
        if cluster.now >= self.at_s:
            return [cluster.pack(job) for job in queue]
        cluster.call_again(self.at_s - cluster.now)
        return []


@pytest.mark.parametrize(("at_s", "kg"), [(0, 0.1), (1.5 * HOUR, 0.3), (3 * HOUR, 0.5), (99 * HOUR, 0.1)])
def test_work_that_is_deferred_past_the_window_is_billed(tmp_path, at_s, kg):
    """The grid goes from 100 to 500 as the window closes. Work that is never done counts at the window's mean."""
    (tmp_path / "g.csv").write_text("time_s,value\n0,100\n7200,500\n")
    box = {"cores": 1, "memory": 4, "carbon": "g", "power": {"idle": 0, "cpu": 1000}}
    keys = {"signals": {"g": {"path": str(tmp_path / "g.csv")}}, "time": {"measure": "2 h", "drain": "9 h"}}
    run = play(tmp_path, [{"duration_s": HOUR}], {"box": box}, After(at_s), **keys)
    for row in (run.summary, run.results.workloads.iloc[0]):
        assert row[["carbon_kg", "energy_kwh", "cost"]].tolist() == approx([kg, 1, 0.03 + 0.004])


def test_a_job_is_billed_for_the_same_part_of_its_work_however_late(tmp_path):
    """Of its ten hours, two would have been in the window. The device is kept awake for those too."""
    box = BOX | {"power": {"idle": 100, "sleep": 0, "cpu": 4000}}
    time = {"warmup": "1 h", "measure": "2 h", "drain": "1 d"}
    rows = [{"duration_s": 10 * HOUR, "cpu_request": 4, "cpu_use": 1}]
    for at_s in (0, HOUR / 2, 2 * HOUR):
        assert play(tmp_path, rows, {"box": box}, After(at_s), time=time).summary["energy_kwh"] == approx(2.2)


class OnlyNear(sim.Greedy):
    def score(self, job, size, devices, cluster):
        return np.where(cluster.site[devices] == cluster.user(job).site, 0.0, -np.inf)


def test_a_service_that_never_starts_lowers_no_latency_and_earns_no_credit(tmp_path):
    (tmp_path / "m.csv").write_text("latitude,longitude\n0,0\n")
    pools = {"near": {"cores": 1, "memory": 4, "coordinates": [0, 0]}, "far": {"cores": 9, "memory": 40}}
    keys = {"movers": {"m": {"path": str(tmp_path / "m.csv")}}, "time": {"measure": 500}}
    keys["links"] = [{"between": ["near", "far"], "latency": "10 ms", "bandwidth": 1e9}]
    rows, workload = [{"duration_s": 1000}] * 10, {"service": True, "origin": "m"}
    results, said = compared(tmp_path, rows, OnlyNear, pools, workload, **keys)
    assert means(results, "user_latency_mean_s") == approx([0.009, 0.009])
    assert means(results, "dropped_share") == approx([0, 0.9])
    assert "leads" not in said and "better" not in said and "since it drops more of the work" in said


def tuned(folder, given, **tune):
    return sim.tune(given | {"tune": {"trials": 8, "test_seeds": 2, **tune}}, folder / "out", figures=False)


def test_a_tuning_does_not_save_by_leaving_services_down(tmp_path):
    rows, pools = [{"duration_s": 7200, "cpu_request": 4}] * 10, {"box": BOX | {"count": 12}}
    given = scenario(tmp_path, rows, pools, workload={"service": True}, time={"measure": "1 h"})
    found = tuned(tmp_path, given, ranges={"pools.box.count": [1, 5, 10]}, minimize="energy_kwh")
    assert found.winner == {"pools.box.count": 10} and "incomplete" in set(found.trials["ruled_out"])


@pytest.mark.parametrize("too_large", [[], [{"cpu_request": 99, "duration_s": 1}]])
def test_a_tuning_does_not_gain_by_rejecting_the_long_job(tmp_path, too_large):
    """Neither a service that outlives the run, nor a job that every setting rejects, turns the guard off."""
    rows = [{"duration_s": 10}, {"submit_s": 20, "duration_s": 1000, "cpu_request": 4}, *too_large]
    given = scenario(
        tmp_path, rows, {"box": {"cores": 8, "memory": 16}}, time={"measure": "1 h", "drain": "1 h"}
    )
    given["workloads"]["web"] = table(tmp_path, [{"duration_s": 99_999}]) | {"service": True}
    found = tuned(tmp_path, given, ranges={"pools.box.cores": [2, 8]}, minimize="w.completion_mean_s")
    assert found.winner == {} and "incomplete" in set(found.trials["ruled_out"])


def test_a_shorter_wait_is_no_gain_if_jobs_end_later(tmp_path):
    squeeze = {"name": "fixed-overcommit", "factor": 20, "resources": "cpu"}
    keys = {"seeds": [1, 2, 3], "enforcement": "strict"}
    results, said = compared(
        tmp_path, [], squeeze, workload=TASKS | {"load": 0.9, "count": 200, "slack": 1e6}, **keys
    )
    wait = results.compare("wait_mean_s").iloc[1]
    assert wait["difference"] < 0 and wait["verdict"] == "no gain: jobs end later"
    assert "No policy beats p on mean completion" in said and "not credited for its mean wait" in said


class Memorises(sim.Greedy):
    def setup(self, cluster):
        self.seen = {}

    def on_end(self, job, outcome, cluster):
        if outcome.use:
            self.seen[job.tasks[0].request] = outcome.use[0].cpu

    def size(self, task, cluster):
        return task.request._replace(cpu=self.seen.get(task.request, task.request.cpu))


def test_a_scheduler_cannot_memorise_the_copies_that_load_makes(tmp_path):
    rows = [
        {"submit_s": 60 * i, "duration_s": 30, "cpu_request": 2 + i / 1000, "cpu_use": 0.5} for i in range(50)
    ]
    pools, time = {"box": {"cores": 16, "memory": 40}}, {"warmup": "1 h", "measure": "1 h", "drain": 100}
    base, rival = means(compared(tmp_path, rows, Memorises, pools, {"load": 0.3}, time=time)[0], "cpu_fit")
    assert rival == base == approx(0.25, abs=0.01)
    recurring = [row | {"cpu_request": 2} for row in rows]
    assert play(tmp_path, recurring, pools, Memorises).summary["cpu_fit"] > 0.9, (
        "real recurrence is fair to learn"
    )


class WarmUpLast(sim.Greedy):
    def order(self, job, cluster):
        return job.submit_s < 50


def test_putting_the_warm_ups_jobs_last_gains_nothing(tmp_path):
    """Three like jobs take turns, so the order changes no sum. `b` is due at 210 s, and `c` at 260 s."""
    rows = [{"submit_s": at, "cpu_request": 4} for at in (0, 10, 60)]
    results, said = compared(tmp_path, rows, WarmUpLast, workload={"deadline": 200}, time={"warmup": 50})
    assert means(results, "wait_mean_s") == approx([140 + 50, 40 + 150])
    assert means(results, "deadline_miss_share") == approx([1 / 3, 1 / 3]) and "leads" not in said


@pytest.mark.parametrize(
    ("rival", "pools"),
    [
        ({"name": "fixed-overcommit", "factor": 10, "resources": "cpu"}, None),
        (OnTheLast, {"fast": BOX, "slow": BOX | {"speed": 0.1}}),
    ],
)
def test_running_slower_moves_no_bill_out_of_the_window(tmp_path, rival, pools):
    rows = [{"duration_s": 1000, "cpu_request": 4}]
    whole, cut = (
        compared(tmp_path, rows, rival, pools, enforcement="strict", time=time)[0]
        for time in ({}, {"measure": 2000, "drain": "10 h"})
    )
    for bill in ("cost", "energy_kwh"):
        assert cut.workloads[bill].tolist() == approx(whole.workloads[bill].tolist())


def test_putting_the_warm_ups_jobs_last_lowers_no_tail(tmp_path):
    rows = [{"submit_s": at, "cpu_request": 4} for at in (0, 10, 60)]
    base, rival = means(compared(tmp_path, rows, WarmUpLast, time={"warmup": 50})[0], "completion_p99_s")
    assert (base, rival) == approx((240, 140 + 0.99 * 150))


def test_a_scheduler_that_could_time_the_copies_is_named(tmp_path):
    rows = [{"submit_s": 60 * i, "duration_s": 30} for i in range(50)]
    results, _ = compared(tmp_path, rows, Memorises, workload={"load": 0.5}, time={"measure": "1 h"})
    assert any("rival may learn a job's run time" in warning for warning in results.warnings)
