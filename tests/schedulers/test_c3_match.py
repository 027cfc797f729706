import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from worlds import Played, play, scenario

import sim
from schedulers.c3_match.matching import Suitor, match_by_count, match_by_room

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "c3match_levels.json").read_text())


def test_the_testbed_gives_the_authors_log(tmp_path):
    results = sim.run("c3-testbed", tmp_path, figures=False)
    runs = results.summary.set_index("policy")["run"]

    def placements(policy):
        stages = results.table(runs[policy], "stages").sort_values("id")
        return [REFERENCE["devices"].index(device.split("/")[0]) for device in stages["device"]]

    order = REFERENCE["workflow_order"]
    logged = [device for name in order for device in REFERENCE["expected_placement"][name]]
    assert len(logged) == 35
    assert placements("authors") == logged != placements("paper")
    assert list(results.table(runs["authors"])["completion_s"].round(2)) == [
        REFERENCE["expected_completion_seconds"][name] for name in order
    ]


# The game


def blocking_pairs(wishes, ranks, capacity, matching):
    """Pairs of a stage and a device that would both rather have each other."""
    pairs = []
    for stage, devices in enumerate(wishes):
        for device in devices[: devices.index(matching[stage])] if stage in matching else devices:
            kept = [ranks[other][device] for other in matching if matching[other] == device]
            if len(kept) < capacity or ranks[stage][device] < max(kept):
                pairs.append((stage, device))
    return pairs


def game(seed):
    rng = np.random.default_rng(seed)
    stages, devices = rng.integers(1, 16), rng.integers(1, 6)
    wishes = [rng.permutation(devices)[: rng.integers(1, devices + 1)].tolist() for _ in range(stages)]
    return rng, wishes, rng.random((stages, devices)), int(rng.integers(1, 4))


def by_room(wishes, ranks, cores, sizes, instances=None):
    """The devices of each stage, where every device has `cores`."""
    devices, suitors = len(ranks[0]), []
    for stage, wished in enumerate(wishes):
        size, liking = sim.Resources(float(sizes[stage]), 0.0), np.zeros(devices)
        liking[wished] = -np.arange(len(wished))
        number = instances[stage] if instances else 1
        task = sim.Task("", number, size, size, np.array(sorted(wished)), np.ones(devices))
        suitors.append(
            Suitor(sim.Job(stage, "w", 0, (task,)), (size,), lambda _, among, it=liking: it[among])
        )
    space = sim.Space(np.tile([float(cores), 1, 0], (devices, 1)), np.zeros((devices, 1)))
    matching = match_by_room(suitors, lambda stage, device: ranks[stage][device], space)
    return {stage: list(placement.devices) for stage, placement in matching.items()}


def test_no_blocking_pair_under_count_capacities():
    for seed in range(300):
        _, wishes, ranks, capacity = game(seed)
        matching = match_by_count(wishes, ranks.item, capacity)
        assert max(Counter(matching.values()).values()) <= capacity
        assert blocking_pairs(wishes, ranks, capacity, matching) == []


def test_no_blocking_pair_among_single_instances_of_one_size():
    for seed in range(300):
        _, wishes, ranks, capacity = game(seed)
        matching = by_room(wishes, ranks, 2 * capacity + 1, [2] * len(wishes))
        assert blocking_pairs(wishes, ranks, capacity, {stage: on[0] for stage, on in matching.items()}) == []


def test_gangs_of_any_size_are_whole_and_fit():
    for seed in range(300):
        rng, wishes, ranks, _ = game(seed)
        sizes, instances = rng.integers(1, 6, len(wishes)), rng.integers(1, 4, len(wishes)).tolist()
        taken = Counter()
        for stage, devices in by_room(wishes, ranks, 8, sizes, instances).items():
            assert len(devices) == instances[stage] and set(devices) <= set(wishes[stage])
            for device in devices:
                taken[device] += sizes[stage]
        assert max(taken.values(), default=0) <= 8


def test_unequal_sizes_can_leave_a_blocking_pair():
    # 0 fills device 0, so 1 goes on to device 1. Then 2 turns 0 out, and leaves room that 1 would have liked.
    ranks = [[1, 1], [2, 2], [0, 0]]
    assert by_room([[0], [0, 1], [0]], ranks, 2, [2, 1, 1]) == {1: [1], 2: [0]}


# In a run

FAST_AND_SLOW = {"slow": {"cores": 1, "memory": 4, "speed": 0.25}, "fast": {"cores": 1, "memory": 4}}
LINK = [{"between": ["slow", "fast"], "bandwidth": "1 Gbit/s"}]


@pytest.mark.parametrize("capacity", [None, 1])
@pytest.mark.parametrize(("prefer", "winner"), [("less", "b"), ("more", "a")])
def test_the_device_chooses_by_transfer_time(tmp_path, capacity, prefer, winner):
    policy = {"name": "c3-match", "capacity": capacity, "devices_prefer": prefer}
    rows = [{"input_gb": 2}, {"input_gb": 1}]
    jobs = play(tmp_path, rows, FAST_AND_SLOW, policy, {"origin": "slow"}, links=LINK).jobs
    assert list(jobs.index[jobs["device"] == "fast/0"]) == [winner]


def single_stages(at, seconds=10):
    workflow = {"name": "one", "stages": {"only": {"duration": seconds}}}
    return {"source": "workflows", "workflows": workflow, "at": at}


def test_stages_queue_for_a_faster_device_while_that_is_quicker(tmp_path):
    played = play(tmp_path, None, FAST_AND_SLOW, "c3-match", single_stages([0, 1, 1, 1, 1]))
    # The fourth would end at 40 s by queueing, and the fifth at 50 s against 41 s on the slow device.
    assert list(played.ends.values()) == [10, 20, 30, 40, 41]


def test_a_lone_stage_counts_its_own_run_once(tmp_path):
    pools = FAST_AND_SLOW | {"slow": {"cores": 1, "memory": 4, "speed": 0.4}}
    assert list(play(tmp_path, None, pools, "c3-match", single_stages([0, 1])).ends.values()) == [10, 20]


def test_a_stage_that_is_overtaken_stops_queueing(tmp_path):
    # It queues at 1 s, since 20 s beats 41 s. A job that may only use the fast device is older, and takes it.
    world = scenario(tmp_path, [{"submit_s": 0.5}], FAST_AND_SLOW, "c3-match", {"pools": "fast"})
    world["workloads"]["flows"] = single_stages([0, 1])
    assert Played(sim.run(world, tmp_path / "out", figures=False)).ends == {
        "a": 110,
        "one-0": 10,
        "one-1": 50,
    }


def test_stages_leave_a_planned_device_that_goes_for_good(tmp_path):
    pools = FAST_AND_SLOW | {"fast": {"cores": 1, "memory": 4, "churn": {"at": 5}}}
    played = play(tmp_path, None, pools, {"name": "c3-match", "capacity": 2}, single_stages([0, 0]))
    assert sorted(played.ends.values()) == [45, 85]


@pytest.mark.parametrize("seed", range(2))
def test_no_job_waits_while_it_would_fit(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [
        {"submit_s": 20 * (i // 10), "cpu_request": rng.integers(1, 5), "duration_s": rng.integers(1, 50)}
        | {"input_gb": rng.random()}
        for i in range(60)
    ]
    pools = {name: {"cores": 5, "memory": 16} for name in ("slow", "fast")}
    policy = {"name": "c3-match", "window": 4}
    jobs = play(tmp_path, rows, pools, policy, {"origin": "slow"}, links=LINK).jobs
    jobs["cores"] = [row["cpu_request"] for row in rows]
    assert (jobs["wait_s"] > 0).sum() > 20
    for now in {*jobs["submit_s"], *jobs["end_s"]}:
        running = jobs[(jobs["start_s"] <= now) & (now < jobs["end_s"])]
        room = max(5 - running.loc[running["device"] == f"{name}/0", "cores"].sum() for name in pools)
        assert (jobs.loc[(jobs["submit_s"] <= now) & (now < jobs["start_s"]), "cores"] > room).all()


def test_as_published_a_task_that_is_in_time_anywhere_ignores_its_transfer(tmp_path):
    pools = {"far": {"cores": 4, "memory": 16}, "near": {"cores": 4, "memory": 16}}
    run = play(
        tmp_path,
        [{"duration_request": 100}],
        pools,
        {"name": "c3-match", "busy_links": False},
        {"origin": "near", "input": 10, "deadline": 150},
        links=[{"between": ["far", "near"], "bandwidth": "1 GB/s"}],
    )
    assert run.jobs["device"].tolist() == ["far/0"]
