"""Hand-worked cases of preempting, resizing and migrating, with their overheads."""

import numpy as np
import pytest
from acting import CROSSING_S, LINK, OVERHEADS, TWO, WIDE, ShortestRemaining, acting, phases, timed
from pytest import approx
from worlds import BOX, owner_from_start, play, scenario

import sim
from sim import Migrate, Preempt, Resize, Resources


def test_a_preemption(tmp_path):
    run = play(tmp_path, timed((0, 100, WIDE), (10, 20, WIDE)), policy=ShortestRemaining, workload=OVERHEADS)
    assert run.ends == {"a": 128, "b": 35}
    assert phases(run) == [
        ("run", 0, 10, "preempted"),
        ("save", 10, 15, "next phase"),
        ("restore", 35, 38, "next phase"),
        ("run", 38, 128, "completed"),
    ]
    columns = ["preemptions", "overhead_h", "lost_work_h", "wait_mean_s", "makespan_s", "slowed_share"]
    assert run.summary[columns].tolist() == approx([1, 8 / 3600, 0, (20 + 5) / 2, 128, 0])
    assert run.summary["bounded_slowdown_mean"] == approx((1.28 + 1.25) / 2)
    assert run.summary[["cpu_utilization", "devices_used_mean"]].tolist() == approx([120 / 128, 1])


def test_every_attempt_pays_the_start(tmp_path):
    workload = {"overheads": {"start": 2, "save": 5, "restore": 3}}
    run = play(tmp_path, timed((0, 100, WIDE), (10, 20, WIDE)), policy=ShortestRemaining, workload=workload)
    assert run.ends == {"b": 15 + 2 + 20, "a": 37 + 2 + 3 + 92}


def test_a_migration(tmp_path):
    run = play(tmp_path, [{}], TWO, acting(at20=lambda job: Migrate(job, [1])), links=LINK)
    assert run.ends["a"] == approx(68.59, abs=0.005) and run.jobs["device"].item() == "fast/0"
    assert run.table("segments")["device"].tolist() == ["slow/0", "slow/0", "fast/0", "fast/0"]
    assert run.summary[["migrations", "overhead_h"]].tolist() == approx([1, CROSSING_S / 3600])
    assert run.summary["cpu_over_allocated_h"] == approx(2 * CROSSING_S / 3600)  # it holds both ends


def test_a_migration_pauses_for_the_save_and_the_restore_and_then_frees_its_source(tmp_path):
    policy = acting(at20=lambda job: Migrate(job, [1]))
    run = play(tmp_path, [WIDE, WIDE | {"submit_s": 21}], TWO, policy, OVERHEADS, links=LINK, decisions=True)
    assert run.ends["a"] == approx(20 + 5 + CROSSING_S + 3 + 40)
    assert run.jobs.loc["b", "start_s"] == approx(28 + CROSSING_S)
    story = sim.explain(run.results.folder, "a")["event"].tolist()
    assert story == ["submitted", "placed", "migrated", "save", "transfer", "restore", "completed"]


def test_a_migration_shares_the_link_and_sends_the_memory_in_use(tmp_path):
    # 0.5 GB in use, beside b's input of 1 GB: both get half the link until the migration is through.
    rows = [WIDE | {"memory_use": 0.5}, {"submit_s": 20, "input_gb": 1, "origin": "slow", "cpu_request": 0.1}]
    pools = TWO | {"fast": BOX | {"cores": 8, "speed": 2}}

    class Late(acting(at20=lambda job: Migrate(job, [1]))):
        def allowed(self, job, cluster):
            return cluster.pool == ("fast" if job.inputs else "slow")

    run = play(tmp_path, rows, pools, Late, links=LINK)
    assert run.ends == approx({"a": 20 + CROSSING_S + 40, "b": 20 + 1.5 * CROSSING_S + 50})


def test_part_of_a_gang_may_stay(tmp_path):
    # Two instances fill the slow device, and need no second room there.
    policy = acting(at20=lambda job: Migrate(job, [0, 1]))
    run = play(tmp_path, [{"instances": 2, "cpu_request": 2}], TWO, policy, links=LINK)
    assert run.ends["a"] == approx(20 + CROSSING_S + 80)
    moving = run.table("segments").query("phase == 'transfer'")
    assert moving[["device", "migration"]].to_numpy().tolist() == [
        ["slow/0", "source"],
        ["slow/0", "target"],
        ["fast/0", "target"],
    ]


def test_instances_that_have_ended_do_not_move(tmp_path):
    rows = [{"job": "a", "duration_s": 10}, {"job": "a", "cpu_request": 2}]
    for devices in ([1, 1], [1]):
        run = play(tmp_path, rows, TWO, acting(at20=lambda job, to=devices: Migrate(job, to)), links=LINK)
        assert run.ends["a"] == approx(20 + CROSSING_S + 40)


def test_a_stage_leaves_its_output_where_it_ends(tmp_path):
    stages = {"first": {"duration": 100, "memory": 1}, "second": {"duration": 10, "after": {"first": 1}}}
    workload = {"source": "workflows", "workflows": {"name": "flow", "stages": stages}}
    run = play(tmp_path, [], TWO, acting(at20=lambda job: Migrate(job, [1])), workload, links=LINK)
    assert run.ends["flow-0"] == approx(60 + 2 * CROSSING_S + 10)


def test_growing_under_a_hard_limit_speeds_a_job_up(tmp_path):
    policy = acting(at40=lambda job: Resize(job, [Resources(2, 1)]))
    run = play(tmp_path, [{"cpu_use": 2}], policy=policy, enforcement="strict")
    assert run.ends == {"a": 40 + 80}
    assert run.summary[["resizes", "cpu_fit", "overhead_h"]].tolist() == approx([1, (40 + 160) / 240, 0])


def test_shrinking_makes_room_at_once(tmp_path):
    policy = acting(at40=lambda job: Resize(job, [Resources(1, 1)]))
    run = play(tmp_path, [WIDE | {"cpu_use": 1}, {"cpu_request": 3}], policy=policy)
    assert run.ends == {"a": 100, "b": 140}


def test_shrinking_memory_below_its_use_kills_under_a_hard_limit(tmp_path):
    policy = acting(at40=lambda job: Resize(job, [Resources(1, 0.5)]))
    run = play(tmp_path, [{}], policy=policy, enforcement="strict")
    assert run.ends == {"a": 140} and run.summary["memory_kills"] == 1


def test_a_share_grows_on_its_own_card(tmp_path):
    rows, pools = [{"gpu_request": 0.5, "gpu_use": 1}], {"box": BOX | {"gpus": 2}}
    policy = acting(at40=lambda job: Resize(job, [Resources(1, 1, 1)]))
    assert play(tmp_path, rows, pools, policy, enforcement="strict").ends == {"a": 120}
    with pytest.raises(
        sim.RunsFailed, match=r"resized job 0 illegally at 40 s: growing to .* by GPU \[0.0, 1.0\]"
    ):
        play(tmp_path, rows * 2, pools, policy)


def test_a_job_beside_an_owner_resumes_at_the_owners_pace(tmp_path):
    recording = owner_from_start(tmp_path, [(3, 0)] * 8 + [(0, 0)] * 100)  # 1 core is left for the first 40 s
    pools = {"pi": BOX | {"owner_load": "o"}}
    run = play(
        tmp_path, [{"cpu_request": 2}], pools, acting(at20=Preempt), OVERHEADS, recordings={"o": recording}
    )
    assert run.ends["a"] == approx(40 + 100 - 20 / 2 - 12 / 2)


# The job's input takes until 10 s and its start until 12. It is preempted at 32 with 20 s done, and saves until 37.
# It then fetches its input until 47, starts until 49, and restores until 52.
# Its device is back a second after it fails.
@pytest.mark.parametrize(
    ("fails_s", "phase", "end_s", "lost_s"),
    [
        (5, "transfer", 6 + 12 + 14 + 5 + 15 + 86, 0),
        (11, "start", 12 + 12 + 8 + 5 + 15 + 92, 0),
        (17, "run", 18 + 12 + 2 + 5 + 15 + 98, 5),
        (34, "save", 35 + 12 + 100, 20),
        (50, "restore", 51 + 15 + 80, 0),
        (60, "run", 61 + 15 + 80, 8),
    ],
)
def test_a_device_fails_in_each_phase(tmp_path, fails_s, phase, end_s, lost_s):
    pools = {"box": BOX | {"churn": {"at": fails_s, "down": 1}}, "store": BOX}
    workload = {
        "pools": "box",
        "origin": "store",
        "input": 1,
        "overheads": {"start": 2, "save": 5, "restore": 3},
    }
    links = [{"between": ["box", "store"], "bandwidth": f"{8 * 2**30 / 10} bit/s"}]
    run = play(tmp_path, [{}], pools, acting(at32=Preempt), workload, links=links)
    assert run.table("segments").query("ended_by == 'interrupted'")["phase"].tolist() == [phase]
    assert [run.ends["a"], run.summary["lost_work_h"] * 3600] == approx([end_s, lost_s])


@pytest.mark.parametrize(("fails_s", "phase"), [(22, "save"), (30, "transfer"), (35, "restore")])
@pytest.mark.parametrize(("end", "again_s"), [("slow", 3 + 85 / 2), ("fast", 3 + 85)])
def test_either_end_fails_in_each_phase_of_a_migration(tmp_path, fails_s, phase, end, again_s):
    pools = TWO | {end: TWO[end] | {"churn": {"at": fails_s}}}
    policy = acting(at20=lambda job: Migrate(job, [1]))
    run = play(tmp_path, [WIDE], pools, policy, OVERHEADS | {"checkpoint": 15}, links=LINK)
    assert run.table("segments").query("ended_by == 'interrupted'")["phase"].tolist() == [phase] * 2
    assert run.ends["a"] == approx(fails_s + again_s)  # from its checkpoint, on the device that is left


def test_a_job_that_has_not_begun_to_run_has_nothing_to_save(tmp_path):
    workload = {"overheads": {"start": 10, "save": 5, "restore": 3}}
    assert play(tmp_path, [{}], TWO, acting(at4=Preempt), workload).ends == {"a": 114}
    assert play(tmp_path, [{}], TWO, acting(at4=lambda job: Migrate(job, [1])), workload).ends == {"a": 64}


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda job: Preempt(job._replace(id=7)), "preempted job 7 illegally at 20 s: it is not running"),
        (
            lambda job: Resize(job, [Resources(5, 1)]),
            r"resized job 0 .* does not fit on slow/0: free are 3 cores",
        ),
        (lambda job: Resize(job, [Resources(0, 1)]), "below its minimum"),
        (lambda job: Resize(job, Resources(1, 1)), "one sim.Resources for each task"),
        (lambda job: Resize(job, [Resources(1, 1, 1)]), "keeps a job on its GPUs"),
        (lambda job: Migrate(job, [1], [Resources(9, 1)]), "migrated job 0 .* does not fit on fast/0"),
        (lambda job: Migrate(job, [1, 1]), "2 devices for 1 instances"),
        (lambda job: Migrate(job, [5]), "there is no device 5"),
        (lambda job: Migrate(job, [2]), "no route from slow/0 to island/0"),
        (lambda job: job, "must give sim.Placement, Preempt, Resize, Migrate"),
    ],
)
def test_an_illegal_action_names_the_policy_and_the_reason(tmp_path, act, message):
    with pytest.raises(sim.RunsFailed, match=f"The scheduler 'Acting' of policy 'p' .*{message}"):
        play(tmp_path, [{}], TWO | {"island": BOX}, acting(at20=act), links=LINK)


def test_a_job_that_is_saving_cannot_be_acted_on(tmp_path):
    simulation = sim.Simulation(scenario(tmp_path, [WIDE], workload=OVERHEADS))
    simulation.advance()
    (job,), cluster = simulation.queue, simulation.cluster
    simulation.apply(cluster.pack(job))
    cluster.call_again(10)
    simulation.advance()
    simulation.apply(Preempt(job))
    assert not cluster.running() and [hold.size.cpu for hold in cluster.vacating()] == [4]
    with pytest.raises(sim.PluginError, match="in the middle of a preemption"):
        simulation.apply(Preempt(job))


@pytest.mark.parametrize("overheads", [{"start": 2}, {"restore": 2}, {"save": 3, "restore": 1}])
@pytest.mark.parametrize("act", [Preempt, lambda job: Migrate(job, [0])])
def test_a_policy_that_preempts_for_ever_cannot_hang_the_run(tmp_path, overheads, act):
    class Restless(sim.Greedy):
        period_s = 1

        def revise(self, queue, cluster):
            return [act(running.job) for running in cluster.running()]

    run = play(tmp_path, [{}], policy=Restless, workload={"overheads": overheads})
    assert run.jobs["state"].item() == "unfinished" and "without doing any work" in run.jobs["reason"].item()
    assert run.summary["completion_mean_s"] > 86_400 and run.summary["incomplete"]


def test_nor_can_a_program_that_preempts_within_one_instant(tmp_path):
    simulation = sim.Simulation(scenario(tmp_path, [{}]))
    while simulation.advance():
        for job in simulation.queue:
            simulation.apply(simulation.cluster.pack(job))
            simulation.apply(Preempt(job))
    assert simulation.metrics()["jobs_unfinished"] == 1


def test_sizes_may_be_an_array(tmp_path):
    run = play(
        tmp_path,
        timed((0, 100, {})),
        policy=acting(at20=lambda job: Migrate(job, [0], np.array([[2.0, 1, 0]]))),
    )
    assert run.table("segments")["cpu"].iloc[-1] == 2


def test_the_running_jobs_are_shown_as_they_are_after_each_change(tmp_path):
    rows = [{"job": "a", "role": "x", "duration_s": 20}, {"job": "a", "role": "y"}]
    simulation = sim.Simulation(scenario(tmp_path, rows, {"box": BOX | {"count": 2}}))

    def shown_at(time_s):
        simulation.cluster.call_again(time_s)
        simulation.advance()
        return [(hold.device, hold.size.cpu) for hold in simulation.cluster.running()[0].holds]

    simulation.advance()
    (job,) = simulation.queue
    simulation.apply(sim.Placement(job, [0, 0]))
    assert shown_at(5) == [(0, 1), (0, 1)]
    simulation.apply(sim.Resize(job, [sim.Resources(1, 1), sim.Resources(2, 1)]))
    assert shown_at(10) == [(0, 1), (0, 2)]
    simulation.apply(sim.Migrate(job, [0, 1]))
    assert (shown_at(15), shown_at(30)) == ([(0, 1), (1, 2)], [(1, 2)])
