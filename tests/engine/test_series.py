"""Use that moves: cases worked by hand, a brute-force replay, and what monitoring shows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import BOX, Sized, owner_from_start, play, random_tasks, random_world, scenario, series

import sim
from sim.engine.devices import watch
from sim.engine.devices.look_ahead import calm_s

STEP_UP = {"a": [(0, 1, 1), (50, 4, 1)]}


def test_a_throttled_batch_job_stretches(tmp_path):
    run = play(tmp_path, [{"cpu_request": 2}], workload=series(tmp_path, STEP_UP), enforcement="strict")
    assert run.ends == approx({"a": 150})
    assert run.summary["cpu_fit"] == approx((50 + 200) / (100 + 400))
    assert run.summary["cpu_utilization"] == approx((50 + 200) / (4 * 150))
    assert np.isnan(run.summary["availability"])


def test_a_sample_that_only_rounding_keeps_ahead_is_due_at_once():
    """At a slow pace the wait for it would add nothing to the job's progress, again and again."""
    times, values = np.array([0, 28.4]), np.array([[1.0, 1, 0, 0], [9, 1, 0, 0]])
    for position, due_s in ((np.nextafter(28.4, 0), 0), (28.3, approx(2))):
        moving = np.array([[0, 2, position, 0.05, 1, 0, np.inf, np.inf, 0, 0]])
        assert calm_s(times, values, moving, np.array([4.0]), np.array([8.0]), np.inf, 5.0, False) == due_s


def test_a_batch_job_moves_along_its_series_at_the_devices_speed(tmp_path):
    run = play(tmp_path, [{}], {"box": BOX | {"speed": 0.5}}, workload=series(tmp_path, STEP_UP))
    assert run.table("courses")[["start_s", "end_s", "cpu_demanded"]].to_numpy().tolist() == [
        [0, 100, 1],
        [100, 200, 4],
    ]


def test_two_jobs_share_the_cores_only_while_their_peaks_meet(tmp_path):
    # From 40 s both want 3 of the 4 cores, and advance at 2/3. After 30 s, a has done its 20 s at that level.
    use = {"a": [(0, 3, 1), (60, 1, 1)], "b": [(0, 1, 1), (40, 3, 1)]}
    assert play(tmp_path, [{}, {}], workload=series(tmp_path, use)).ends == approx({"a": 110, "b": 110})


def test_a_steady_job_is_slowed_by_a_moving_one(tmp_path):
    run = play(tmp_path, [{}, {"cpu_use": 2}], workload=series(tmp_path, STEP_UP))
    assert run.ends == approx({"b": 100, "a": 100 + 25})  # each has 2 cores from 50 s, so a does 25 s in 50


def test_an_owner_and_a_series_slow_a_job_together(tmp_path):
    recordings = {"o": owner_from_start(tmp_path, [(0, 0)] * 12 + [(3, 0)] * 2 + [(0, 0)] * 100)}
    pools = {"pi": BOX | {"owner_load": "o"}}
    run = play(tmp_path, [{}], pools, workload=series(tmp_path, STEP_UP), recordings=recordings)
    assert run.ends == approx({"a": 107.5})  # a quarter of its pace from 60 to 70 s


def test_a_spike_in_memory_kills_at_its_own_time(tmp_path):
    use = series(tmp_path, {"a": [(0, 1, 0.5), (33, 1, 1.5), (34, 1, 0.5)]})
    run = play(tmp_path, [{}], workload=use, enforcement="strict")
    assert (run.ends["a"], run.summary["memory_kills"], run.summary["lost_work_h"]) == approx(
        (133, 1, 33 / 3600)
    )


def test_a_card_is_shared_only_while_it_is_short(tmp_path):
    pd.DataFrame({"job": ["a", "a"], "time_s": [0, 50], "gpu": [0.2, 1.0]}).to_csv(
        path := tmp_path / "u.csv", index=False
    )
    rows = [{"gpu_request": 0.5}, {"gpu_request": 0.5, "gpu_use": 0.5}]
    run = play(tmp_path, rows, {"box": BOX | {"gpus": 1}}, workload={"usage": {"path": str(path)}})
    assert run.ends == approx({"b": 100, "a": 125})


def test_a_series_without_memory_leaves_memory_as_it_was(tmp_path):
    pd.DataFrame({"job": ["a", "a"], "time_s": [0, 70], "cpu": [1, 2]}).to_csv(
        path := tmp_path / "u.csv", index=False
    )
    rows = [{"memory_request": 4, "memory_use": 2, "memory_peak": 3}]
    run = play(tmp_path, rows, workload={"usage": {"path": str(path)}})
    assert (run.summary["memory_fit"], run.table("courses")["memory_demanded"].max()) == approx((0.5, 3))


def test_a_sample_that_changes_nothing_is_no_event(tmp_path):
    use = series(tmp_path, {"a": [(t, 1 + t % 3, 1 + t % 2) for t in range(5000)]})
    simulation = sim.Simulation(scenario(tmp_path, [{"duration_s": 5000}], workload=use))
    while simulation.advance():
        simulation.apply(simulation.cluster.pack(*simulation.queue))
    assert simulation.metrics()["cpu_utilization"] == approx(0.5, abs=1e-3)
    assert next(simulation._engine.env._eid) < 30


def brute_force(series_of, submits, durations, requests, strict, tick=0.01):
    """One device of 4 cores, by small ticks. Gives each job's end and the core-seconds demanded and covered."""
    done, ends, demanded, covered = np.zeros(len(submits)), np.full(len(submits), np.nan), 0.0, 0.0
    for time in np.arange(0, 1000, tick):
        live = (submits <= time + 1e-9) & (done < durations - 1e-9)
        if not np.isnan(ends).any():
            break
        want = live * np.array(
            [own[min(int(at / 4 + 1e-9), len(own) - 1)] for own, at in zip(series_of, done, strict=True)]
        )
        ask, got = np.minimum(want, requests) if strict else want, np.zeros(len(want))
        while (hungry := got < ask - 1e-12).any() and got.sum() < 4 - 1e-12:
            got = np.minimum(ask, got + hungry * requests / requests[hungry].sum() * (4 - got.sum()))
        done += tick * live * got / np.where(live, want, 1)
        demanded, covered = demanded + tick * want.sum(), covered + tick * np.minimum(want, requests).sum()
        ends[live & (done >= durations - 1e-9)] = time + tick
    return ends, demanded, covered


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_a_replay_by_small_ticks(tmp_path, seed):
    rng, strict = np.random.default_rng(seed), bool(seed % 2)
    cores, requests = rng.uniform(0.2, 3, (3, 5)).round(2), np.array([0.5, 1.5, 2])
    submits, durations = rng.integers(0, 8, 3), rng.integers(10, 20, 3)
    rows = [
        {"submit_s": s, "duration_s": d, "cpu_request": r}
        for s, d, r in zip(submits, durations, requests, strict=True)
    ]
    use = {job: [(4 * i, cpu, 1) for i, cpu in enumerate(own)] for job, own in zip("abc", cores, strict=True)}
    run = play(tmp_path, rows, workload=series(tmp_path, use), enforcement="strict" if strict else "borrow")
    ends, demanded, covered = brute_force(cores, submits, durations, requests, strict)
    assert [run.ends[job] for job in "abc"] == approx(ends, abs=0.15)
    assert run.summary["cpu_shortfall"] == approx(1 - covered / demanded, abs=0.005)


class Watcher(Sized):
    """Looks at every job, and decides by the devices' use, so that a difference there would show."""

    def __init__(self, monitors_jobs: bool):
        super().__init__(0.7, 0.8)
        self.monitors_jobs = monitors_jobs

    def score(self, job, size, devices, cluster):
        if self.monitors_jobs:
            cluster.job_use([each.job for each in cluster.running()], 3)
        return -cluster.use[devices].sum(axis=1).round(6)


@pytest.mark.parametrize("seed", range(2))
def test_monitoring_jobs_changes_no_result(tmp_path, seed):
    """Monitored jobs run as series, so this holds the two ways of running against each other."""
    world, rows = random_world(tmp_path, seed), random_tasks(seed, 80)
    plain, watched = (play(tmp_path, rows, policy=Watcher(watch), **world) for watch in (False, True))
    assert plain.summary["memory_kills"] and plain.summary["slowed_share"]
    assert watched.ends == approx(plain.ends)
    figures = plain.summary["cpu_efficiency":].astype(float)
    assert watched.summary[figures.index].astype(float).to_dict() == approx(
        figures.to_dict(), nan_ok=True, abs=1e-6
    )


def stepped(tmp_path, use, at_s, rows=({"cpu_request": 2},), policy="user-request", workload=None, **keys):
    given = scenario(
        tmp_path, list(rows), policy=policy, workload=series(tmp_path, use) | (workload or {}), **keys
    )
    simulation = sim.Simulation(given, policy="p", monitors_jobs=True)
    simulation.advance()
    jobs = list(simulation.queue)
    for job in jobs:
        simulation.apply(simulation.cluster.pack(job))
    simulation.cluster.call_again(at_s)
    assert simulation.advance() and simulation.cluster.now == at_s
    return simulation.cluster, jobs


def test_monitoring_shows_what_was_delivered_up_to_the_last_step(tmp_path):
    use = {"a": [(0, 1, 0.2), (30, 4, 0.9), (35, 4, 0.5), (45, 1, 1)]}
    cluster, jobs = stepped(tmp_path, use, 59, workload={"monitor": 20}, enforcement="strict")
    # The second step has 10 s at one core, and 10 s at the limit. The third is not over yet.
    assert cluster.job_use(jobs, 3)[0] == approx(
        np.array([[np.nan] * 4, [1, 0.2, 0, 0], [1.5, 0.9, 0, 0]]), nan_ok=True
    )
    assert cluster.throttled(jobs).tolist() == [True]
    assert cluster.forecast(jobs)[0] == approx([1.5, 0.9, 0, 0])
    assert cluster.use[0] == approx([2, 0.5, 0])  # at 55 s it has done 42.5 s of its work


def test_a_devices_use_is_that_before_the_step_began(tmp_path):
    assert stepped(tmp_path, STEP_UP, 54)[0].use[0, 0] == 1
    assert stepped(tmp_path, STEP_UP, 55)[0].use[0, 0] == 4


def test_only_an_oracle_sees_what_comes(tmp_path):
    def forecast(name, horizon_s):
        policy = {"scheduler": "user-request", "forecaster": name}
        cluster, jobs = stepped(tmp_path, STEP_UP, 40, policy=policy, workload={"monitor": 10})
        return cluster.forecast(jobs, 0.9, horizon_s)[0, 0]

    assert [forecast("oracle", 10), forecast("oracle", 11), forecast("last-value", 11)] == approx([1, 4, 1])


def test_a_scheduler_must_say_that_it_monitors_jobs(tmp_path):
    simulation = sim.Simulation(scenario(tmp_path, [{}]))
    simulation.advance()
    with pytest.raises(LookupError, match="monitors_jobs"):
        simulation.cluster.job_use(list(simulation.queue))


def test_a_migration_sends_the_memory_in_use_at_the_time(tmp_path):
    pools, links = {"box": BOX | {"count": 2}}, [{"between": ["box", "box"], "bandwidth": 8 * 2**30}]
    use = series(tmp_path, {"a": [(0, 1, 1), (20, 1, 7), (60, 1, 2)]})
    simulation = sim.Simulation(scenario(tmp_path, [{}], pools, workload=use, links=links))
    simulation.advance()
    (job,) = simulation.queue
    simulation.apply(sim.Placement(job, [0]))
    simulation.cluster.call_again(30)
    simulation.advance()
    simulation.apply(sim.Migrate(job, [1]))
    assert not simulation.advance()
    assert simulation.metrics()["completion_mean_s"] == approx(107)


def test_a_period_is_kept_although_samples_fall_just_before_it(tmp_path):
    class Ticking(sim.Greedy):
        period_s = 10

        def revise(self, queue, cluster):
            cluster.record("called", 1)
            return ()

    use = series(
        tmp_path, {"a": [(max(10 * i - 1e-7, 0), 2 + i % 2, 1) for i in range(10)], "b": [(0, 3, 1)]}
    )
    run = play(tmp_path, [{}, {}], policy=Ticking(), workload=use | {"service": True})
    assert run.table("recorded")["time_s"].round(3).tolist()[:10] == list(range(0, 100, 10))


def test_any_job_can_be_plotted_but_not_one_that_is_not_there(tmp_path):
    assert play(tmp_path, [{}, {}], workload={"plot": "b"}).table("courses")["job"].tolist() == ["b"]
    with pytest.raises(sim.ContinuumError, match="`plot` names 'c'"):
        play(tmp_path, [{}, {}], workload={"plot": ["b", "c"]})


def test_a_retry_is_sized_by_what_all_its_tasks_use_at_the_kill(tmp_path):
    """Task y is alone on its device, where its growth at 20 s needs no event."""
    rows = [{"job": "a", "role": role, "cpu_request": 4} for role in "xy"] + [{"memory_request": 14}]
    use = pd.DataFrame({"job": "a", "role": list("xxyy"), "time_s": [0, 50, 0, 20], "memory": [1, 3, 1, 6]})
    use.to_csv(path := tmp_path / "u.csv", index=False)
    run = play(tmp_path, rows, {"box": BOX | {"cores": 5, "count": 2}}, workload={"usage": str(path)})
    assert run.table("segments").query("attempt == 2")["memory"].tolist() == approx([1.2 * 3, 1.2 * 6])


@pytest.mark.parametrize("seed", range(4))
def test_skipping_samples_gives_the_same_as_an_event_for_each(tmp_path, monkeypatch, seed):
    world, rows, rng = random_world(tmp_path, seed), random_tasks(seed, 60), np.random.default_rng(seed)
    use = {
        row["job"]: [(t, *rng.uniform(0, [2 * row["cpu_use"], 0.5])) for t in range(0, 120, 5)]
        for row in rows
    }
    world["workload"] |= series(tmp_path, use) | {"service": seed == 2}
    skipping = play(tmp_path, rows, **world)
    calm_s = watch.calm_s
    monkeypatch.setattr(watch, "calm_s", lambda *given: calm_s(*given[:-1], True))
    plodding = play(tmp_path, rows, **world)
    assert skipping.ends == approx(plodding.ends)
    figures = ["cpu_fit", "cpu_utilization", "cpu_unserved_share", "memory_kills", "owner_evictions"]
    assert skipping.summary[figures].tolist() == approx(plodding.summary[figures].tolist(), nan_ok=True)


def test_a_gang_meets_an_owners_step_on_one_device_while_its_pace_changes_on_another(tmp_path):
    rows = [{"job": "a", "role": "x", "cpu_request": 7}, {"job": "a", "role": "y", "cpu_request": 4}]
    rows.append({"job": "b", "submit_s": 50, "duration_s": 500})
    use = pd.DataFrame({"job": "a", "role": ["x", "y"], "time_s": 0, "cpu": [8, 4]})
    use.to_csv(path := tmp_path / "u.csv", index=False)
    recordings = {"o": owner_from_start(tmp_path, [(0, 0)] * 10 + [(3, 0)] * 100)}
    pools = {"box": BOX | {"cores": 8}, "pi": BOX | {"owner_load": "o"}}
    run = play(tmp_path, rows, pools, workload={"usage": str(path)}, recordings=recordings)
    assert run.ends["a"] == approx(50 + 4 * 50)
