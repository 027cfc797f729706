"""The preemptive baselines, on cases worked by hand."""

import pytest
from acting import OVERHEADS, WIDE, phases, timed
from pytest import approx
from worlds import BOX, play, random_tasks, random_world, seeds

import sim

ONE, TWO, FOUR = ({"gpu_request": cards} for cards in (1, 2, 4))
CARDS = {"box": BOX | {"gpus": 4}}


@pytest.mark.parametrize(("by", "ends"), [("time", [50, 150]), ("gpu-time", [150, 110])])
def test_shortest_remaining_by_time_or_gpu_time(tmp_path, by, ends):
    # At 10 s, a has 40 s or 160 GPU-seconds left, and b has 100 of either.
    jobs = timed((0, 50, FOUR), (10, 100, ONE))
    assert list(play(tmp_path, jobs, CARDS, {"name": "shortest-remaining", "by": by}).ends.values()) == ends


def test_a_job_that_outruns_its_prediction_does_not_stay_first(tmp_path):
    jobs = timed((0, 1000, WIDE | {"duration_request": 10}), (100, 50, WIDE), (200, 500, WIDE))
    assert play(tmp_path, jobs, policy="shortest-remaining").ends == {"a": 1050, "b": 150, "c": 1550}


def test_least_attained_by_gpu_time_gives_a_wide_job_shorter_turns(tmp_path):
    jobs = timed((0, 20, FOUR), (0, 60, ONE))
    run = play(tmp_path, jobs, CARDS, {"name": "least-attained", "by": "gpu-time", "period_s": 10})
    assert run.ends == {"a": 70, "b": 80}  # b runs from 10 s until it has passed a's 40 GPU-seconds


def test_a_preempted_job_keeps_its_place_among_equals(tmp_path):
    jobs = timed((0, 100, WIDE), (5, 100, WIDE), (10, 20, WIDE | {"priority": 1}))
    assert play(tmp_path, jobs, policy="priority").ends == {"a": 120, "b": 220, "c": 30}
    politely = {"name": "priority", "preemptive": False}
    assert play(tmp_path, jobs, policy=politely).ends == {"a": 100, "b": 220, "c": 120}


def test_priority_takes_the_device_whose_most_important_victim_matters_least(tmp_path):
    levels = [(2, 1), (2, 5), (2, 3), (2, 4), (4, 9)]
    jobs = timed(*[(at, 100, {"cpu_request": cpu, "priority": p}) for at, (cpu, p) in enumerate(levels)])
    run = play(tmp_path, jobs, {"box": BOX | {"count": 2}}, "priority")
    assert run.jobs.loc["e", "device"] == "box/1" and run.jobs.loc["b", "preemptions"] == 0


def test_tiresias_demotes_on_time_and_pays_for_it(tmp_path):
    jobs = timed((0, 100, FOUR), (1, 20, FOUR))
    run = play(tmp_path, jobs, CARDS, {"name": "tiresias", "limits": [100]}, OVERHEADS)
    assert phases(run)[0] == ("run", 0, 25, "preempted") and run.ends == {"a": 128, "b": 50}


def test_tiresias_does_not_preempt_within_a_queue(tmp_path):
    jobs = timed((0, 30, TWO), (1, 50, FOUR), (2, 100, TWO))
    assert play(tmp_path, jobs, CARDS, "tiresias").ends == {"a": 30, "b": 152, "c": 102}


def gavel(**parameters):
    return {"name": "gavel", "round_s": 100, "reset_s": 0} | parameters


def test_gavel_starts_jobs_only_with_a_round_and_only_once_they_have_a_share(tmp_path):
    jobs = timed((0, 30, FOUR), (10, 30, ONE), (150, 30, ONE))
    assert play(tmp_path, jobs, CARDS, gavel()).ends == {"a": 30, "b": 130, "c": 230}
    assert play(tmp_path, jobs, CARDS, gavel(reset_s=350)).ends == {"a": 30, "b": 130, "c": 530}


def test_gavel_evens_out_gpu_time(tmp_path):
    # The shares are 1/2, 1/2 and 1 of the time, which is two GPUs each of the six.
    jobs, pools = timed((0, 9e4, FOUR), (0, 9e4, FOUR), (0, 9e4, TWO)), {"box": BOX | {"gpus": 6}}
    rows = play(tmp_path, jobs, pools, gavel(), time={"measure": 2000, "drain": 0}).table("segments")
    attained = (rows["gpu"] * (rows["end_s"] - rows["start_s"])).groupby(rows["job"]).sum()
    assert attained.tolist() == approx([4000] * 3)


def test_gavel_moves_jobs_that_cut_up_the_room_of_a_wide_one(tmp_path):
    jobs = timed((0, 1000, ONE), (0, 50, ONE), (0, 1000, ONE), (60, 100, TWO))
    run = play(tmp_path, jobs, {"box": BOX | {"count": 2, "gpus": 2}}, gavel())
    assert run.ends == {"a": 1000, "b": 50, "c": 1000, "d": 200} and run.summary["preemptions"] == 1


@pytest.mark.parametrize(
    "scheduler",
    [
        *("shortest-remaining", "priority", {"name": "least-attained", "period_s": 30}, gavel(round_s=20)),
        {"name": "greedy", "order": {"name": "tiresias", "limits": [20, 60]}, "place": "fgd"},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", seeds(1, 2))
def test_every_job_ends_whatever_befalls_it(tmp_path, scheduler, seed):
    world, rows = random_world(tmp_path, seed), random_tasks(seed, 50)
    rows = [row | {"priority": len(row["job"]) + row["instances"], "duration_request": 50} for row in rows]
    world["workload"] |= OVERHEADS
    run = play(tmp_path, rows, policy=scheduler, **world)
    assert run.summary["preemptions"] and run.summary["jobs_unfinished"] == 0


@pytest.mark.parametrize(
    "scheduler",
    [
        {"name": "tiresias", "limits": [800, 200]},
        {"name": "least-attained", "by": "cores"},
        {"name": "least-attained", "period_s": 0},
        gavel(round_s=0),
        {"name": "easy-backfill", "correction": "more"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(tmp_path, scheduler):
    with pytest.raises(sim.ContinuumError, match=list(scheduler)[1]):
        play(tmp_path, [{}], policy=scheduler)
