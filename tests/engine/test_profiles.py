"""How fast a job runs: profiles, pairs, interference, a user's own pace, and elastic jobs."""

import numpy as np
import pytest
from acting import acting
from pytest import approx
from worlds import owner_from_start, play, scenario

import sim

NODES = {"nodes": {"count": 2, "cores": 16, "memory": 64, "gpus": 2}}
TYPES = {"old": NODES["nodes"] | {"gpu_type": "K80"}, "new": NODES["nodes"] | {"gpu_type": "V100"}}
SCALING = "profile,gpus,nodes,throughput\nm,1,1,5\nm,2,1,10\nm,2,2,4\nm,4,2,16\n"
BY_TYPE = "profile,gpu_type,throughput\nm,K80,1\nm,V100,4\nflat,K80,2\nflat,V100,2.5\nbig,V100,1\n"
ELASTIC = {"min_instances": 1, "max_instances": 4}
PAUSES = {"overheads": {"save": 4, "restore": 6}}


def tables(folder, **texts):
    for key, text in texts.items():
        (folder / f"{key}.csv").write_text(text)
    return {key: {"path": str(folder / f"{key}.csv")} for key in texts}


def job(work=1000, **row):
    return {"profile": "m", "work": work, "duration_s": None, "gpu_request": 1} | row


class Scattered(sim.Greedy):
    scatter = True


# Profiles


@pytest.mark.parametrize(
    ("policy", "end_s"), [("user-request", 100), (Scattered, 250), ("fastest-gpus", 100)]
)
def test_a_gang_is_slower_across_nodes(tmp_path, policy, end_s):
    run = play(tmp_path, [job(instances=2)], NODES, policy, tables(tmp_path, profiles=SCALING))
    assert run.ends["a"] == approx(end_s)


def test_a_size_between_rows_is_interpolated(tmp_path):
    run = play(tmp_path, [job(instances=3)], NODES, workload=tables(tmp_path, profiles=SCALING))
    assert run.ends["a"] == approx(1000 / ((4 + 16) / 2))


def test_a_duration_holds_on_the_stated_type_and_a_mixed_gang_runs_at_the_slowest(tmp_path):
    workload = tables(tmp_path, profiles=BY_TYPE)
    workload["profiles"]["measured_on"] = "v100"
    rows = [{"profile": "m", "gpu_request": 1, "instances": 6}, {"profile": "big", "gpu_request": 1}]
    assert play(tmp_path, rows, TYPES, workload=workload).ends == approx({"a": 400, "b": 100})


@pytest.mark.parametrize("policy", ["fastest-gpus", "forecast-driven", "gavel"])
def test_a_job_goes_to_the_type_on_which_it_is_fastest(tmp_path, policy):
    assert play(tmp_path, [job()], TYPES, policy, tables(tmp_path, profiles=BY_TYPE)).ends["a"] == approx(250)


def test_gavel_gives_the_fast_gpu_to_the_job_that_gains_most(tmp_path):
    pools = {name: pool | {"count": 1, "gpus": 1} for name, pool in TYPES.items()}
    rows, workload = (
        [job(72_000, profile="flat"), job(72_000)],
        tables(tmp_path, profiles=BY_TYPE.replace("2.5", "2")),
    )
    blind, aware = (
        play(tmp_path, rows, pools, {"name": "gavel", "aware": aware}, workload).ends
        for aware in (False, True)
    )
    assert blind["b"] == approx(72_000 / 2.5, rel=0.03) and aware["b"] == approx(72_000 / 4, rel=0.03)


@pytest.mark.parametrize(("delay_s", "end_s"), [(0, 1001), (10, 1011), (500, 350)])
def test_delay_scheduling_waits_for_a_better_place(tmp_path, delay_s, end_s):
    rows = [job(400, instances=4), job(submit_s=1)]
    policy = {"name": "fastest-gpus", "delay_s": delay_s}
    assert play(tmp_path, rows, TYPES, policy, tables(tmp_path, profiles=BY_TYPE)).ends["b"] == approx(end_s)


def test_a_migration_takes_up_the_throughput_of_its_target(tmp_path):
    policy = acting(at200=lambda job: sim.Migrate(job, [2]))
    assert play(tmp_path, [job()], TYPES, policy, tables(tmp_path, profiles=BY_TYPE)).ends["a"] == approx(400)


def test_an_error_misleads_the_scheduler_and_leaves_the_job_alone(tmp_path):
    workload = tables(tmp_path, profiles=SCALING)
    workload["profiles"]["error"] = 0.5
    simulation = sim.Simulation(scenario(tmp_path, [job(instances=2)], NODES, workload=workload))
    simulation.advance()
    (waiting,) = simulation.queue
    assert simulation.cluster.throughput(waiting, [0, 0]) != approx(10)
    simulation.apply(sim.Placement(waiting, [0, 0]))
    assert not simulation.advance() and simulation.metrics()["completion_mean_s"] == approx(100)


def test_each_group_draws_one_profile_and_that_is_marked(tmp_path):
    workload = tables(tmp_path, profiles=BY_TYPE.replace("big,V100,1\n", ""))
    workload["profiles"] |= {"draw": True, "measured_on": "V100"}
    rows = [{"group": f"g{i % 10}", "submit_s": 1000 * i, "gpu_request": 1, "gpu_use": 1} for i in range(30)]
    rows = [row | {"cpu_use": 1, "memory_peak": 1} for row in rows]
    run = play(tmp_path, rows, TYPES, workload=workload)
    by_group = run.jobs["completion_s"].round().groupby(run.jobs["group"])
    assert (by_group.nunique() == 1).all() and set(by_group.first()) == {125, 400}
    assert run.summary["basis"] == "modelled"


@pytest.mark.parametrize(
    ("row", "text", "message"),
    [
        (job(profile="n"), SCALING, "For the job 'a', .*profiles.csv has no profile 'n'"),
        (
            job(instances=8),
            SCALING,
            "job 'a' may run on 8 GPUs, but .*profiles.csv has rows of 'm' only for 1 to 4",
        ),
        (
            job(),
            "profile,gpu_type,throughput\nm,A100,1\n",
            "job 'a', profiles.csv gives 'm' no throughput on any",
        ),
        (job(), "profile,throughput\nm,0\n", "job 'a', .*profiles.csv gives 'm' no throughput"),
        (job(), "profile,throughput\nm,1\nm,2\n", "profiles.csv, row 3: an earlier row"),
        (job(None, duration_s=5), BY_TYPE, "job 'a' has a duration, .* measured_on"),
        (job(min_instances=2, max_instances=4), SCALING, "job 'a' needs whole numbers"),
    ],
)
def test_a_missing_or_impossible_row_names_the_job_and_the_table(tmp_path, row, text, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [row], TYPES, workload=tables(tmp_path, profiles=text))


# Sharing

ONE_GPU = {"node": {"cores": 16, "memory": 64, "gpus": 1}}


def test_a_listed_pair_runs_at_its_measured_speed(tmp_path):
    workload = tables(tmp_path, profiles="profile,throughput\nm,2\n", pairs="profile,other,speed\nm,m,0.8\n")
    rows = [job(160, gpu_request=0.5), job(360, gpu_request=0.5)]
    assert play(tmp_path, rows, ONE_GPU, workload=workload).ends == approx({"a": 100, "b": 200})


def test_interference_on_a_gpu_replaces_sharing_by_time(tmp_path):
    rows = [{"gpu_request": 0.5, "gpu_use": 0.9}] * 2
    ends = [play(tmp_path, rows, {"node": ONE_GPU["node"] | {"interference": f}}).ends["a"] for f in (0, 0.4)]
    assert ends == approx([180, 100 * (1 + 0.4 * 0.9 * 0.9)])


@pytest.mark.parametrize("count", [3, 5, 8])
def test_more_jobs_get_no_more_out_of_a_gpu_than_two_busy_ones(tmp_path, count):
    rows = [{"gpu_request": 0.1, "gpu_use": 1}] * count
    end_s = play(tmp_path, rows, {"node": ONE_GPU["node"] | {"interference": 0.4}}).ends["a"]
    assert count * 100 / end_s == approx(2 / 1.4)


@pytest.mark.parametrize(("factor", "owner_cores", "end_s"), [(2, 2, 125), (0.1, 3.5, 200)])
def test_beside_an_owner_the_slower_of_the_two_rules_holds(tmp_path, factor, owner_cores, end_s):
    pools = {"pi": {"cores": 4, "memory": 4, "owner_load": "o", "interference": factor}}
    recordings = {"o": owner_from_start(tmp_path, [(owner_cores, 0)] * 10)}
    assert play(tmp_path, [{}], pools, recordings=recordings).ends["a"] == approx(end_s)


def test_forecast_driven_keeps_a_job_from_a_neighbour_that_would_slow_it(tmp_path):
    pairs = "profile,other,speed\nm,m,0.3\nm,n,0.95\nn,m,0.95\n"
    workload = tables(tmp_path, profiles="profile,throughput\nm,1\nn,1\n", pairs=pairs)
    rows = [job(gpu_request=0.6), job(profile="n", gpu_request=0.6), job(submit_s=10, gpu_request=0.3)]
    jobs = play(tmp_path, rows, {"node": ONE_GPU["node"] | {"count": 2}}, "forecast-driven", workload).jobs
    assert jobs["device"]["c"] == jobs["device"]["b"]


def test_a_users_own_pace_replaces_the_rules(tmp_path):
    (tmp_path / "pace.py").write_text("def pace(it):\n    return 2 * it.speed / (1 + len(it.neighbours))\n")
    run = play(tmp_path, [{}, {"duration_s": 300}], workload={"pace": f"{tmp_path}/pace.py:pace"})
    assert run.ends == approx({"a": 100, "b": 200})


# Elastic jobs


def test_a_rescale_costs_a_save_and_a_restore(tmp_path):
    """200 steps at 5 a second, a pause of 10 s, and 800 at 16."""
    policy = acting(at40=lambda job: sim.Rescale(job, [0, 0, 1, 1]))
    run = play(tmp_path, [job(**ELASTIC)], NODES, policy, tables(tmp_path, profiles=SCALING) | PAUSES)
    assert run.ends["a"] == approx(40 + 10 + 50) and run.summary["rescales"] == 1


def test_a_shrinking_job_frees_its_gpus_once_it_has_saved(tmp_path):
    rows = [job(instances=4, **ELASTIC), job(50, submit_s=1, instances=2)]
    policy = acting(at10=lambda job: sim.Rescale(job, [0, 0]))
    run = play(tmp_path, rows, NODES, policy, tables(tmp_path, profiles=SCALING) | PAUSES)
    assert run.ends == approx({"a": 20 + 84, "b": 14 + 5})


@pytest.mark.parametrize(("checkpoint", "end_s"), [(None, 42 + 200), (30, 42 + 6 + 170)])
def test_a_failure_in_the_middle_of_a_rescale_loses_what_was_not_checkpointed(tmp_path, checkpoint, end_s):
    pools = {"nodes": NODES["nodes"] | {"churn": {"at": 42, "devices": 1}}}
    policy = acting(at40=lambda job: sim.Rescale(job, [0, 0, 1, 1]))
    workload = tables(tmp_path, profiles=SCALING) | PAUSES | {"checkpoint": checkpoint}
    run = play(tmp_path, [job(**ELASTIC)], pools, policy, workload)
    assert run.ends["a"] == approx(end_s) and run.summary["interruptions"] == 1


def test_a_rigid_job_cannot_be_rescaled(tmp_path):
    with pytest.raises(sim.RunsFailed, match="it is not elastic"):
        play(tmp_path, [{}], policy=acting(at10=lambda job: sim.Rescale(job, [0, 0])))


@pytest.mark.parametrize(("policy", "end_s"), [("optimus", 1600), ("forecast-driven", 1000)])
def test_an_elastic_job_takes_the_idle_gpus(tmp_path, policy, end_s):
    """A third GPU gains nothing, as it is on another node. Optimus stops there, and misses the fourth."""
    policy = {"scheduler": policy, "predictor": "oracle"}
    run = play(tmp_path, [job(16_000, **ELASTIC)], NODES, policy, tables(tmp_path, profiles=SCALING))
    assert run.ends["a"] == approx(end_s)


@pytest.mark.parametrize(
    ("seed", "policy"), list(enumerate(["optimus", "forecast-driven", "gavel", "tiresias"]))
)
def test_every_job_does_exactly_its_work(tmp_path, seed, policy):
    """Each segment's throughput is looked up afresh, from the devices that the job then held."""
    rng, rates = np.random.default_rng(seed), {(1, 1): 5, (2, 1): 10, (2, 2): 4, (3, 2): 10, (4, 2): 16}
    works = rng.uniform(500, 9000, 20)
    rows = [
        job(work, submit_s=200 * i, instances=rng.choice([1, 2, 4]), **ELASTIC)
        for i, work in enumerate(works)
    ]
    workload = tables(tmp_path, profiles=SCALING) | PAUSES
    run = play(tmp_path, rows, NODES, {"scheduler": policy, "predictor": "history"}, workload)
    spans = run.table("segments").query("phase == 'run'").groupby(["job", "start_s", "end_s"], as_index=False)
    spans = spans.agg(gpus=("instances", "sum"), nodes=("device", "nunique"))
    done = (spans["end_s"] - spans["start_s"]) * [
        rates[it] for it in zip(spans["gpus"], spans["nodes"], strict=True)
    ]
    assert done.groupby(spans["job"]).sum().tolist() == approx(works.tolist())


# Fairness


def test_fairness_between_two_users(tmp_path):
    """Both want the whole device for 100 s. With a private half, each would have ended at 200 s."""
    run = play(tmp_path, [{"user": user, "cpu_request": 4} for user in "uv"])
    assert run.jobs["user"].tolist() == ["u", "v"]
    assert run.summary["jain_index"] == approx(1.5**2 / (2 * 1.25))
    assert run.jobs["finish_time_fairness"].tolist() == approx([100 / 200, 200 / 150])


# What follows from a job's speed

ON_K80 = {"old": {"cores": 16, "memory": 64, "gpus": 1, "gpu_type": "K80"}}
"""There `m` runs at a quarter of its reference, as any job does on `SLOW`."""
SLOW = {"old": ON_K80["old"] | {"speed": 0.25}}


class Never(sim.Greedy):
    def place(self, job, sizes, cluster):
        return None


@pytest.mark.parametrize("policy", ["user-request", Never])
@pytest.mark.parametrize("keys", [{}, {"windows": [150]}])
def test_a_profile_counts_as_a_devices_speed_does(tmp_path, policy, keys):
    rows = [{"submit_s": time, "gpu_request": 1} for time in (0, 200, 900)]
    workload, keys = tables(tmp_path, profiles=BY_TYPE), keys | {"time": {"measure": 1000, "drain": 1000}}
    workload["profiles"]["measured_on"] = "V100"
    by_profile = play(tmp_path, [row | {"profile": "m"} for row in rows], ON_K80, policy, workload, **keys)
    by_speed = play(tmp_path, rows, SLOW, policy, **keys)
    for name in ("load", "cost", "energy_kwh", "wait_mean_s", "finish_time_fairness"):
        assert by_profile.summary[name] == approx(by_speed.summary[name]), name


def test_gpus_on_which_a_profile_cannot_run_carry_no_load(tmp_path):
    run = play(tmp_path, [job(100, profile="big")], TYPES, workload=tables(tmp_path, profiles=BY_TYPE))
    assert run.summary["load"] == approx(1 / 4)


def test_a_lone_job_on_a_slow_device_is_treated_fairly(tmp_path):
    assert play(tmp_path, [{}], SLOW).summary["finish_time_fairness"] == approx(1)


# Rows that rule a placement out


@pytest.mark.parametrize(
    "policy", ["user-request", Scattered, "easy-backfill", "tiresias", "forecast-driven"]
)
def test_a_gang_waits_for_a_number_of_nodes_on_which_it_can_run(tmp_path, policy):
    pools = {"two": NODES["nodes"] | {"count": 1}, "one": NODES["nodes"] | {"count": 1, "gpus": 1}}
    rows = [{"gpu_request": 1, "cpu_request": 16}, {"gpu_request": 1}, job(instances=2, submit_s=1)]
    workload = tables(tmp_path, profiles="profile,gpus,nodes,throughput\nm,2,1,10\nm,2,2,0\n")
    assert play(tmp_path, rows, pools, policy, workload).ends["c"] == approx(200, abs=5)


def test_a_gang_that_cannot_run_on_one_node_takes_two(tmp_path):
    workload = tables(tmp_path, profiles="profile,gpus,nodes,throughput\nm,2,1,0\nm,2,2,4\n")
    assert play(tmp_path, [job(instances=2)], NODES, workload=workload).ends["a"] == approx(250)


def test_a_type_without_a_row_for_the_jobs_size_is_not_used(tmp_path):
    text = "profile,gpu_type,gpus,throughput\nm,K80,1,1\nm,V100,1,4\nm,V100,2,8\n"
    run = play(tmp_path, [job(instances=2)], TYPES, workload=tables(tmp_path, profiles=text))
    assert run.ends["a"] == approx(125)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"profiles": "profile,gpus,nodes,throughput\nm,2,1,10\nm,2,,4\n"}, "row 3: 'nodes' is empty"),
        ({"profiles": "profile,gpus,throughput\nm,,5\nm,2,4\n"}, "row 2: 'gpus' is empty"),
        ({"profiles": "profile,num_gpus,throughput\nm,1,5\n"}, "does 'num_gpus' hold gpus"),
        ({"profiles": SCALING, "pairs": "profile,other,speed\nM,M,0.8\n"}, "Did you mean 'm'"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, texts, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [job(instances=2)], NODES, workload=tables(tmp_path, **texts))


def test_the_assumed_profiles_run_on_any_type(tmp_path):
    workload = {"profiles": {"draw": True, "measured_on": "V100"}}
    assert play(tmp_path, [{"gpu_request": 1}], ON_K80, workload=workload).ends["a"] == approx(100)


# Sharing, at its limits

BUSY = {"profile": "m", "gpu_request": 0.25, "gpu_use": 1}


def test_a_shared_gpu_is_busy_at_most_all_the_time(tmp_path):
    pools = {"old": ON_K80["old"] | {"power": {"idle": 0, "cpu": 0, "gpu": 360}}}
    rows = [BUSY, BUSY | {"duration_s": 150}]
    run = play(tmp_path, rows, pools, workload=tables(tmp_path, pairs="profile,other,speed\nm,m,0.8\n"))
    assert run.ends == approx({"a": 125, "b": 175})
    assert run.summary[["gpu_utilization", "energy_kwh"]].tolist() == approx([1, 0.0175])


def test_three_jobs_run_no_faster_than_their_worst_pair(tmp_path):
    workload = tables(tmp_path, pairs="profile,other,speed\nm,m,0.25\n")
    assert play(tmp_path, [BUSY | {"gpu_use": 0.1}] * 3, ON_K80, workload=workload).ends["c"] == approx(400)


@pytest.mark.parametrize(("enforcement", "end_s", "busy"), [("borrow", 50, 1), ("strict", 100, 0.5)])
def test_a_users_pace_keeps_to_the_capacity_and_to_hard_limits(tmp_path, enforcement, end_s, busy):
    (tmp_path / "pace.py").write_text("def pace(situation):\n    return 2\n")
    workload, rows = {"pace": f"{tmp_path / 'pace.py'}:pace"}, [{"cpu_request": 8, "cpu_use": 16}]
    run = play(tmp_path, rows, ON_K80, workload=workload, enforcement=enforcement)
    assert [run.ends["a"], run.summary["cpu_utilization"]] == approx([end_s, busy])


@pytest.mark.parametrize(
    "scheduler", ["right-size", {"name": "forecast-driven", "resize": True, "migrate": True}]
)
def test_jobs_that_slow_each_other_are_not_moved_onto_one_gpu(tmp_path, scheduler):
    row = {"profile": "m", "gpu_request": 1, "gpu_use": 0.2, "gpu_memory_peak": 2, "duration_s": 3000}
    pools, policy = (
        {"old": ON_K80["old"] | {"count": 2}},
        {"scheduler": scheduler, "forecaster": "last-value"},
    )
    for speed, moves in ((0.3, 0), (1, 1)):
        workload = tables(tmp_path, pairs=f"profile,other,speed\nm,m,{speed}\n")
        assert play(tmp_path, [row] * 2, pools, policy, workload).summary["migrations"] == moves


def test_a_share_under_a_hard_limit_keeps_up_with_a_steady_job(tmp_path):
    policy = {"scheduler": {"name": "forecast-driven", "resize": True}, "forecaster": "last-value"}
    rows = [{"gpu_request": 1, "gpu_use": 0.8, "duration_s": 7200}]
    assert play(tmp_path, rows, ON_K80, policy, enforcement="strict").ends["a"] < 7200 * 1.01


def test_a_task_without_a_gpu_may_run_anywhere_and_counts_as_no_node(tmp_path):
    pools = {"new": TYPES["new"] | {"count": 1}, "big": {"cores": 64, "memory": 64}}
    rows = [job(job="a", role="worker", instances=2), job(job="a", role="ps", cpu_request=32, gpu_request=0)]
    text = "profile,gpu_type,gpus,nodes,throughput\nm,V100,2,1,10\nm,V100,2,2,4\n"
    assert play(tmp_path, rows, pools, workload=tables(tmp_path, profiles=text)).ends["a"] == approx(100)


def test_the_load_counts_the_jobs_that_will_run(tmp_path):
    """An elastic job is cut to fit. One that only fits on a type without a row is rejected."""
    workload = tables(tmp_path, profiles="profile,gpu_type,gpus,throughput\nm,V100,1,5\nm,V100,8,40\n")
    cut = play(tmp_path, [job(instances=8, min_instances=1, max_instances=8)], TYPES, workload=workload)
    assert cut.summary["load"] == approx(8 / 4)
    rejected = play(tmp_path, [job(instances=8), job()], TYPES, workload=workload)
    assert rejected.summary[["jobs_rejected", "load"]].tolist() == approx([1, 1 / 4])


def test_an_unfinished_job_counts_with_its_true_speed(tmp_path):
    workload = tables(tmp_path, profiles=BY_TYPE)
    workload["profiles"]["error"] = 1
    run = play(tmp_path, [job()] * 2, ON_K80, workload=workload, time={"measure": 100, "drain": 0})
    assert run.summary["completion_mean_s"] == approx((1000 + 1100) / 2)
