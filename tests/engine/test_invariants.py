"""Seeded property tests on random worlds that use every mechanism at once."""

import numpy as np
import pandas as pd
import pytest
from worlds import Sized, play, random_tasks, random_world, seeds

import sim

POLICIES = {
    "requests": {"scheduler": "user-request"},
    "matching": {"scheduler": "c3-match", "predictor": "history"},
    "forecast": {"scheduler": "forecast-driven", "predictor": "history", "forecaster": "last-value"},
}


def audited(scheduler):
    """The same scheduler, which adds up what the running jobs hold before each call and after each placement."""

    class Audited(type(scheduler)):
        audits = 0

        def schedule(self, queue, cluster):
            for placement in super().schedule(queue, cluster):
                yield placement
                held, cards = np.zeros((len(cluster), 3)), np.zeros((len(cluster), 2))
                for hold in (hold for running in cluster.running() for hold in running.holds):
                    held[hold.device] += np.multiply(hold.size, hold.number)
                    cards[hold.device] += [
                        hold.number * min(hold.size.gpu, 1) * (hold.cards >> c & 1) for c in (0, 1)
                    ]
                assert (
                    held <= cluster.capacity * np.where(cluster.pool == "cpu", 1.5, 1)[:, None] + 1e-6
                ).all()
                assert (cards <= 1 + 1e-6).all() and np.allclose(held, cluster.allocated, atol=1e-6)
                assert not held[~cluster.online].any()
                Audited.audits += 1

    return Audited


@pytest.mark.parametrize("seed", seeds(2, 4))
@pytest.mark.parametrize("name", POLICIES)
def test_jobs_are_conserved_and_nothing_exceeds_capacity(tmp_path, name, seed):
    from sim.plugins.spec import parse_spec

    scheduler = audited(parse_spec("scheduler", POLICIES[name]["scheduler"]).build())
    run = play(
        tmp_path,
        random_tasks(seed),
        policy=POLICIES[name] | {"scheduler": scheduler},
        **random_world(tmp_path, seed),
    )
    row, jobs = run.summary, run.jobs
    assert scheduler.audits > 100 and row["jobs_completed"] > 100
    assert jobs.index.is_unique and len(jobs) == 150 == row["jobs_submitted"]
    assert row[["jobs_completed", "jobs_rejected", "jobs_failed"]].sum() == 150
    shares = run.results.tiers.filter(regex="_fit|_efficiency|_shortfall|_utilization|utilized_share")
    assert shares.fillna(0).stack().between(0, 1 + 1e-9).all()
    done = jobs[jobs["state"] == "completed"]
    assert (done["completion_s"] + 1e-6 >= done["duration_s"] + done["wait_s"]).all()
    for column in ("cpu_over_allocated_h", "memory_under_allocated_h", "energy_kwh", "cost"):
        assert run.results.tiers[column].sum() == pytest.approx(row[column])


def random_features(folder, seed):
    """A world with any mix of the features, in which devices may go for good and the run may be cut short."""
    rng, world = np.random.default_rng(seed), random_world(folder, seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    for pool in world["pools"].values():
        pool["churn"] = one_of([], {"at": rng.uniform(0, 400)}, {"up": 300, "down": 50, "kind": "leave"})
        pool |= {"overcommit": one_of(1, 1, 2), "speed": one_of(0.3, 1, 4)}
    time = one_of(
        {}, {}, {"warmup": 100}, {"drain": 20}, {"warmup": 60, "measure": 200, "drain": one_of(0, 99)}
    )
    return world | {"time": time, "retries": one_of(0, 3), "windows": one_of(0, 50)}


@pytest.mark.parametrize("seed", seeds(9, 24))
def test_every_share_lies_in_0_to_1_under_any_mix_of_features(tmp_path, seed):
    policy, world = list(POLICIES.values())[seed % 3], random_features(tmp_path, seed)
    results = play(tmp_path, random_tasks(seed, 40), policy=policy, **world).results
    for table in (results.summary, results.tiers, results.workloads):
        shares = table.filter(regex="_fit$|_efficiency$|_shortfall$|_utilization$|_share$").astype(float)
        assert shares.shape[1] == 26 and shares.fillna(0).stack().between(0, 1 + 1e-9).all()


@pytest.mark.parametrize("name", POLICIES)
def test_one_seed_gives_the_same_numbers(tmp_path, name):
    world = random_world(tmp_path, 2)
    first, again, other = (
        play(tmp_path, random_tasks(2, 80), policy=POLICIES[name], **world | {"seeds": s}) for s in (2, 2, 3)
    )
    pd.testing.assert_frame_equal(first.jobs, again.jobs, check_exact=True)
    pd.testing.assert_series_equal(first.summary.drop("run"), again.summary.drop("run"), check_exact=True)
    assert first.ends != other.ends


@pytest.mark.parametrize("seed", seeds(1, 2))
@pytest.mark.parametrize("name", POLICIES)
def test_changing_the_future_changes_no_earlier_decision(tmp_path, name, seed):
    rows, world, cut_s = random_tasks(seed, 100), random_world(tmp_path, seed), 600
    later = [
        row | {"job": f"x{row['job']}", "submit_s": row["submit_s"] + cut_s}
        for row in random_tasks(seed + 9, 30)
    ]
    logs = [
        play(tmp_path, tasks, policy=POLICIES[name], decisions=True, **world).table("decisions")
        for tasks in (rows, [row for row in rows if row["submit_s"] < cut_s] + later)
    ]
    before = [log[log["time_s"] < cut_s].reset_index(drop=True) for log in logs]
    pd.testing.assert_frame_equal(*before)
    assert len(before[0]) > 100 and not logs[0].equals(logs[1])


@pytest.mark.parametrize("name", POLICIES)
def test_a_running_jobs_true_duration_changes_no_decision_before_its_end(tmp_path, name):
    rows, logs = random_tasks(0, 60), []
    for duration_s in (5000, 9000):
        long = {"job": "long", "duration_s": duration_s, "group": "g1"}
        world = random_world(tmp_path, 0) | {"decisions": True}
        logs.append(
            play(tmp_path, [long, *rows], policy=POLICIES[name], **world)
            .table("decisions")
            .query("time_s < 2000")
        )
    pd.testing.assert_frame_equal(*logs)


class EveryJobEveryTime(sim.Scheduler):
    def schedule(self, queue, cluster):
        return filter(None, map(cluster.pack, queue))


@pytest.mark.parametrize("seed", seeds(2, 6))
def test_the_waitlist_decides_as_trying_every_job_would(tmp_path, seed):
    # Single-task jobs: whether several tasks fit together by first fit can also change when room is taken.
    rows = [
        row | {"job": f"j{i}", "submit_s": row["submit_s"] // 3} for i, row in enumerate(random_tasks(seed))
    ]
    world = random_world(tmp_path, seed)
    indexed, plain = (
        play(tmp_path, rows, policy=policy, **world) for policy in ("user-request", EveryJobEveryTime)
    )
    pd.testing.assert_frame_equal(indexed.jobs, plain.jobs)
    assert (plain.jobs["wait_s"] > 0).mean() > 0.3


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_the_waitlist_holds_for_hundreds_of_gangs_that_all_differ(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [
        {
            "submit_s": i // 4,
            "duration_s": rng.uniform(5, 60),
            "instances": rng.choice([1, 3, 8]),
            "cpu_request": rng.uniform(2, 6),
            "memory_request": rng.uniform(2, 6),
            "gpu_request": rng.choice([0, 0.4]),
            "duration_request": rng.integers(1, 20),
        }
        for i in range(400)
    ]

    class Indexed(sim.Greedy):
        def order(self, job, cluster):
            return job.tasks[0].duration_request

    class Plain(sim.Scheduler):
        def schedule(self, queue, cluster):
            return filter(
                None, map(cluster.pack, sorted(queue, key=lambda job: job.tasks[0].duration_request))
            )

    pools = {"box": {"count": 6, "cores": 16, "memory": 16, "gpus": 2}}
    indexed, plain = (play(tmp_path, rows, pools, policy) for policy in (Indexed, Plain))
    pd.testing.assert_frame_equal(indexed.jobs, plain.jobs)
    assert plain.table("queue")["jobs_waiting"].max() > 300


@pytest.mark.parametrize("seed", range(3))
def test_a_job_is_rejected_just_if_the_empty_cluster_cannot_hold_it(tmp_path, seed):
    rng = np.random.default_rng(seed)
    choices = {
        "instances": [1, 4, 9],
        "cpu_request": [0, 0.1, 4, 6],
        "gpu_request": [0, 0.3, 0.75, 1, 1.5, 3],
    }
    rows = [{name: rng.choice(values) for name, values in choices.items()} for _ in range(120)]
    pools = {
        "a": {"count": 2, "cores": 4, "memory": 3, "gpus": 2, "overcommit": 1.5},
        "b": {"cores": 8, "memory": 2},
    }

    class Checking(EveryJobEveryTime):
        def schedule(self, queue, cluster):
            assert all(map(cluster.vacant().pack, queue.arrived))
            return super().schedule(queue, cluster)

    jobs = play(tmp_path, rows, pools, Checking).jobs
    rejected = jobs["state"] == "rejected"
    assert 10 < rejected.sum() < 110 and (jobs["reason"][rejected] != "").all()


@pytest.mark.parametrize("enforcement", ["borrow", "strict"])
def test_allocating_almost_nothing_does_not_come_out_on_top(tmp_path, enforcement):
    workload = {"source": "synthetic-alibaba", "days": 1, "rate": "8 / h"}
    pools = {"cloud": {"preset": "alibaba-2020", "count": 60}}
    fair, stingy = (
        play(tmp_path, [], pools, policy, workload, enforcement=enforcement).summary
        for policy in ("user-request", Sized(0, 0, 0))
    )
    assert stingy["cpu_efficiency"] > 0.99 and stingy["cpu_shortfall"] > 0.9
    assert stingy["cpu_fit"] < fair["cpu_fit"] / 3
    assert (
        stingy["completion_mean_s"] > 1.2 * fair["completion_mean_s"]
        and stingy["memory_kills"] > fair["memory_kills"]
    )


class Monitored(sim.Greedy):
    monitors_jobs = True


@pytest.mark.parametrize("seed", seeds(3, 6))
def test_monitoring_changes_no_result(tmp_path, seed):
    """Times are multiples of the owners' step, so that events fall on it."""
    rows = [
        row | {name: row[name] // 5 * 5 for name in ("submit_s", "duration_s")} | {"input_gb": 0}
        for row in random_tasks(seed, 60)
    ]
    world = random_features(tmp_path, seed)
    plain, monitored = (play(tmp_path, rows, policy=policy, **world) for policy in (sim.Greedy, Monitored))
    pd.testing.assert_frame_equal(plain.jobs, monitored.jobs, check_exact=True)
    pd.testing.assert_frame_equal(plain.table("segments"), monitored.table("segments"), atol=1e-7)
    pd.testing.assert_series_equal(*(run.summary.drop("run") for run in (plain, monitored)), atol=1e-9)


@pytest.mark.parametrize("seed", seeds(2, 6))
def test_a_log_that_is_read_from_a_file_in_parts_gives_the_same_figures(tmp_path, monkeypatch, seed):
    """Monitoring cuts many segments into spells, which then lie in different parts."""
    given = {"rows": random_tasks(seed, 60), "policy": Monitored, **random_features(tmp_path, seed)}
    whole = play(tmp_path, **given)
    for name in ("engine.spell_log.PART", "engine.logs.IN_MEMORY", "metrics.measurement.PART"):
        monkeypatch.setattr(f"sim.{name}", 7)
    in_parts = play(tmp_path, **given)
    assert len(whole.table("segments")) > 7
    for name in ("jobs", "segments", "devices"):
        pd.testing.assert_frame_equal(whole.table(name), in_parts.table(name), rtol=1e-12)
    pd.testing.assert_series_equal(*(run.summary.drop("run") for run in (whole, in_parts)), rtol=1e-12)
