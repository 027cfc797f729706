"""Hand-worked cases at the edges of the model, on one device of 4 cores and 8 GB."""

import numpy as np
import pytest
from pytest import approx
from worlds import Sized, owner_from_start, play

import sim

BOX = {"cores": 4, "memory": 8}


def rows(*lines):
    """Each line is job, submit_s, duration_s, cpu_request and memory_request, and perhaps a dict of the rest."""
    names = ("job", "submit_s", "duration_s", "cpu_request", "memory_request")
    return [dict(zip(names, line[:5], strict=True)) | dict(*line[5:]) for line in lines]


def on_box(folder, *lines, box=None, **keys):
    return play(folder, rows(*lines), {"box": BOX | (box or {})}, **keys)


class Never(sim.Scheduler):
    def schedule(self, queue, cluster):
        return ()


class SkipsWide(sim.Scheduler):
    """Never starts a job that was submitted before 100 s."""

    def schedule(self, queue, cluster):
        return filter(None, (cluster.pack(job) for job in queue if job.submit_s >= 100))


def test_the_window_lasts_until_the_last_job_loses_its_device(tmp_path):
    run = on_box(tmp_path, ("long", 0, 5000, 3, 1), ("short", 0, 10, 1, 1), box={"churn": {"at": 1000}})
    assert run.summary["cpu_utilization"] == approx(0.7525)


def chain(*durations):
    stages = {f"s{i}": {"duration": s, "after": [f"s{i - 1}"] * (i > 0)} for i, s in enumerate(durations)}
    return {"source": "workflows", "workflows": {"name": "flow", "stages": stages}}


@pytest.mark.parametrize(("policy", "expected_s"), [(Never, 1110), ("user-request", 1010)])
def test_an_unfinished_workflow_counts_its_later_stages(tmp_path, policy, expected_s):
    run = play(tmp_path, [], {"box": BOX}, policy, chain(10, 1000), time={"measure": 50, "drain": 50})
    assert run.summary["completion_mean_s"] == approx(expected_s)


def test_it_counts_the_longest_path_through_them(tmp_path):
    stages = {
        "first": {"duration": 10},
        "long": {"duration": 300, "after": "first"},
        "short": {"duration": 200, "after": "first"},
        "last": {"duration": 5, "after": ["long", "short"]},
    }
    workload = {"source": "workflows", "workflows": {"name": "flow", "stages": stages}}
    run = play(tmp_path, [], {"box": BOX}, Never, workload, time={"measure": 1, "drain": 0})
    assert run.summary["completion_mean_s"] == approx(1 + 10 + 300 + 5)


@pytest.mark.parametrize(
    ("fast", "instances", "expected_s"),
    [
        ({"cores": 1}, 1, 1010),  # too small for it
        ({"cores": 4}, 1, 20),
        ({"cores": 4}, 2, 1010),  # the gang's second instance would be on the slow device
        ({"cores": 4, "churn": {"at": 5}}, 1, 1010),  # gone for good
    ],
)
def test_an_unfinished_job_counts_on_the_fastest_devices_that_hold_it(tmp_path, fast, instances, expected_s):
    pools = {"box": BOX, "fast": {"memory": 8, "speed": 100} | fast}
    job = rows(("a", 0, 1000, 4, 1, {"instances": instances}))
    run = play(tmp_path, job, pools, Never, time={"measure": 10, "drain": 0})
    assert run.summary["completion_mean_s"] == approx(expected_s)


def test_starving_a_job_from_before_the_window_wins_nothing(tmp_path):
    jobs, time = [("old", 50, 1000, 4, 1), ("new", 110, 10, 4, 1)], {"warmup": 100, "measure": 100}
    fair, starving = (on_box(tmp_path, *jobs, policy=p, time=time).summary for p in ("fifo", SkipsWide))
    columns = ["completion_mean_s", "jobs_submitted", "jobs_starved", "incomplete"]
    assert fair[columns].tolist() == [950, 1, 0, False]
    assert starving[columns].tolist() == [(10 + 200 + 86_400 - 50 + 1000) / 2, 2, 1, True]


def test_an_earlier_job_that_starts_within_the_drain_is_not_starved(tmp_path):
    jobs = ("first", 0, 500, 4, 1), ("old", 50, 10, 4, 1), ("new", 110, 10, 0, 1)
    row = on_box(tmp_path, *jobs, time={"warmup": 100, "measure": 100}).summary
    assert row[["completion_mean_s", "jobs_starved", "incomplete"]].tolist() == [10 + 400, 0, False]
    assert row[["earlier_wait_h", "wait_max_s"]].tolist() == approx([400 / 3600, 400]), "from 100 s to 500 s"


def test_letting_an_earlier_job_fail_is_marked(tmp_path):
    keys = {"time": {"warmup": 100, "measure": 100}, "enforcement": "strict", "retries": 0}
    run = on_box(tmp_path, ("old", 50, 1000, 4, 1), ("new", 110, 10, 4, 0), policy=Sized(memory=0), **keys)
    assert run.summary[["completion_mean_s", "incomplete"]].tolist() == [10, True]


@pytest.mark.parametrize(("use", "slowed"), [(1.5, 0), (1.51, 1)])
def test_slowed_means_more_than_one_and_a_half_times(tmp_path, use, slowed):
    rng = np.random.default_rng(0)
    jobs = [(f"j{i}", 1000.1 * i, rng.uniform(1, 99), 1, 1, {"cpu_use": use}) for i in range(60)]
    assert on_box(tmp_path, *jobs, enforcement="strict").summary["slowed_share"] == slowed


def test_the_shares_slowed_and_killed_are_of_the_jobs_that_started(tmp_path):
    jobs = [
        ("slow", 0, 1000, 1, 1, {"cpu_use": 3}),
        ("killed", 0, 10, 1, 1, {"memory_use": 1.5}),
        ("rejected", 0, 10, 9, 1),
        ("waiting", 0, 10, 4, 1),
    ]
    row = on_box(tmp_path, *jobs, enforcement="strict", time={"measure": 50, "drain": 0}).summary
    assert row[["jobs_unfinished", "slowed_share", "killed_share"]].tolist() == [2, 0.5, 0.5]


@pytest.mark.parametrize("keys", [{}, {"enforcement": "strict"}])
@pytest.mark.parametrize("overcommit", [1, 2])
def test_a_killed_job_waits_for_the_owner_to_leave_it_room(tmp_path, keys, overcommit):
    recording = owner_from_start(tmp_path, [(0, 2)] * 60 + [(0, 0.5)] * 60)
    pools = {"pi": {"cores": 4, "memory": 4, "owner_load": "o", "overcommit": overcommit}}
    run = play(
        tmp_path, rows(("a", 50, 10, 1, 1, {"memory_peak": 3})), pools, recordings={"o": recording}, **keys
    )
    assert run.jobs.loc["a", ["state", "memory_kills"]].tolist() == ["completed", 1]
    assert 310 <= run.ends["a"] <= 315  # monitoring shows the owner's memory a step late


def events(run, job):
    log = run.table("decisions")
    return log.loc[(log["job"] == job) & (log["event"] != "waits"), ["time_s", "event"]].to_numpy().tolist()


@pytest.mark.parametrize("policy", ["user-request", "easy-backfill", "c3-match", "forecast-driven"])
def test_overcommit_evicts_a_job_unchanged_until_room_is_really_free(tmp_path, policy):
    # The small job's end frees an allocation, but not the memory that b needs.
    jobs = ("a", 0, 100, 1, 6), ("small", 0, 40, 1, 3, {"memory_use": 1}), ("b", 10, 100, 1, 6)
    run = on_box(tmp_path, *jobs, box={"overcommit": 2}, policy=policy, decisions=True)
    assert events(run, "b")[1:] == [[10, "placed"], [10, "evicted"], [100, "placed"], [200, "completed"]]
    assert run.summary[["memory_kills", "owner_evictions", "overcommit_evictions"]].tolist() == [0, 0, 1]
    assert run.summary["memory_over_allocated_h"] == approx(2 * 40 / 3600)  # only the small job's


def test_an_evicted_job_may_go_elsewhere_and_overcommit_then_resumes(tmp_path):
    jobs = ("a", 0, 100, 1, 6), ("b", 10, 100, 1, 6), ("c", 20, 10, 1, 6, {"memory_use": 1})
    run = on_box(tmp_path, *jobs, box={"overcommit": 2, "count": 2})
    assert run.jobs["device"].tolist() == ["box/0", "box/1", "box/0"]
    assert run.ends == {"a": 100, "b": 110, "c": 30}


def test_an_evicted_job_does_not_bounce_between_two_full_devices(tmp_path):
    jobs = ("a", 0, 100, 3, 6), ("b", 0, 200, 3, 6), ("c", 10, 10, 0.1, 6)
    run = on_box(tmp_path, *jobs, box={"overcommit": 2, "count": 2}, policy="spread")
    assert run.jobs.loc["c", ["end_s", "overcommit_evictions"]].tolist() == [110, 2]


def test_an_overcommitted_card_evicts_in_the_same_way(tmp_path):
    card = {"gpu_request": 0.75, "gpu_use": 0.1, "gpu_memory_peak": 12}
    jobs = ("a", 0, 100, 1, 1, card), ("b", 10, 100, 1, 1, card)
    run = on_box(tmp_path, *jobs, box={"overcommit": 2, "gpus": 1})
    assert run.ends == {"a": 100, "b": 200}
    assert run.summary[["memory_kills", "overcommit_evictions"]].tolist() == [0, 1]
    assert run.summary["gpu_efficiency"] == approx(0.1 / 0.75)


def test_pressure_ends_with_the_device(tmp_path):
    box = {"overcommit": 2, "churn": {"at": 50, "down": 10}}
    run = on_box(tmp_path, ("a", 0, 100, 1, 6), ("b", 10, 100, 1, 6), box=box)
    assert run.ends == {"b": 160, "a": 260}


def test_the_queue_shows_each_wait_when_it_happened(tmp_path):
    run = on_box(tmp_path, ("a", 0, 100, 4, 1), box={"churn": {"at": 50, "down": 50}}, time={"interval": 50})
    assert run.table("queue")["jobs_waiting"].tolist() == approx([0, 1, 0, 0])


def test_a_stage_waits_only_once_it_is_ready(tmp_path):
    box = {"box": BOX | {"churn": {"at": 50, "down": 50}}}
    run = play(tmp_path, [], box, workload=chain(50, 50), time={"interval": 50})
    assert run.table("queue")["jobs_waiting"].tolist() == approx([0, 1, 0])


def test_checkpoints_do_not_survive_a_kill(tmp_path):
    # a resumes from 30 s of work at 50 s, and has done 40 when b's arrival gets it killed. It starts from nothing.
    jobs = ("a", 0, 100, 1, 1, {"memory_use": 4}), ("b", 60, 10, 1, 6)
    run = on_box(tmp_path, *jobs, box={"churn": {"at": 40, "down": 10}}, workload={"checkpoint": 30})
    assert run.ends == {"a": 170, "b": 70}
    assert run.summary["lost_work_h"] == approx((10 + 40) / 3600)


def test_freed_keeps_what_came_free_while_nothing_waited(tmp_path):
    seen = []

    class Watching(sim.Scheduler):
        def schedule(self, queue, cluster):
            seen.append(list(cluster.freed))
            return filter(None, map(cluster.pack, queue))

    on_box(tmp_path, ("a", 0, 10, 1, 1), ("b", 50, 10, 1, 1), policy=Watching)
    assert seen == [[], [0]]


def test_call_again_holds_when_the_queue_is_empty(tmp_path):
    calls = []

    class Ticking(sim.Scheduler):
        def schedule(self, queue, cluster):
            calls.append((cluster.now, len(queue)))
            cluster.call_again(cluster.now + 42)
            return filter(None, map(cluster.pack, queue))

    on_box(tmp_path, ("a", 0, 100, 1, 1), policy=Ticking)
    assert calls == [(0, 1), (42, 0), (84, 0)]


def test_a_score_set_on_an_object_counts(tmp_path):
    policy = sim.Greedy()
    policy.score = lambda job, size, devices, cluster: devices * 1.0
    assert (
        on_box(tmp_path, ("a", 0, 10, 1, 1), box={"count": 3}, policy=policy).jobs["device"].item() == "box/2"
    )


@pytest.mark.parametrize("policy", ["user-request", Never, Sized(cpu=0.25)])
def test_the_load_does_not_depend_on_the_policy(tmp_path, policy):
    jobs = ("a", 0, 100, 4, 1), ("b", 50, 100, 2, 1), ("c", 200, 100, 1, 1)
    row = on_box(tmp_path, *jobs, box={"speed": 0.5}, policy=policy).summary
    assert row["load"] == approx((200 * 4 + 150 * 2) / 800)  # at half speed, until the last arrival
