"""A `preemptive` Greedy."""

import pytest
from acting import OVERHEADS, WIDE, ShortestRemaining, phases, timed
from pytest import approx
from worlds import BOX, play

import sim


def test_only_as_many_jobs_give_way_as_must(tmp_path):
    # d needs 2 cores. The worst job has only 1, so the second worst goes too, and then the worst may stay.
    jobs = timed((0, 300, {}), (0, 200, {"cpu_request": 2}), (0, 100, {}), (10, 20, {"cpu_request": 2}))
    run = play(tmp_path, jobs, policy=ShortestRemaining)
    assert run.jobs["preemptions"].tolist() == [0, 1, 0, 0]
    assert run.ends == {"a": 300, "b": 220, "c": 100, "d": 30}


def test_nobody_gives_way_in_vain_or_to_an_equal(tmp_path):
    jobs = timed((0, 15, {"cpu_request": 3}), (0, 300, {}), (1, 20, WIDE), (1, 299, {}))
    assert play(tmp_path, jobs, policy=ShortestRemaining).jobs["preemptions"].tolist()[:2] == [0, 1]
    same = timed((0, 100, WIDE), (10, 90, WIDE))
    assert play(tmp_path, same, policy=ShortestRemaining).summary["preemptions"] == 0


def test_room_that_is_claimed_during_a_save_is_not_given_to_a_worse_job(tmp_path):
    jobs = timed((0, 100, {"cpu_request": 2}), (10, 20, WIDE), (12, 500, {"cpu_request": 2}))
    run = play(tmp_path, jobs, policy=ShortestRemaining, workload=OVERHEADS)
    assert run.ends == {"b": 35, "a": 128, "c": 535} and run.summary["preemptions"] == 1


def test_least_attained_service_takes_turns(tmp_path):
    class LeastAttained(sim.Greedy):
        preemptive, period_s = True, 60

        def order(self, job, cluster):
            return cluster.ran_s(job)

    # a runs until 60, b until 180 (at 120 they are level), a until 220, and then b.
    assert play(tmp_path, timed((0, 100, WIDE), (0, 150, WIDE)), policy=LeastAttained).ends == {
        "a": 220,
        "b": 250,
    }


def test_a_combined_policy_preempts_by_its_order(tmp_path):
    policy = {"name": "greedy", "order": ShortestRemaining, "place": "best-fit"}
    run = play(tmp_path, timed((0, 100, WIDE), (10, 20, WIDE)), policy=policy, workload=OVERHEADS)
    assert run.ends == {"a": 128, "b": 35}


def test_priority_is_visible(tmp_path):
    class ByPriority(sim.Greedy):
        preemptive = True

        def allowed(self, job, cluster):
            return cluster.online  # the job is copied

        def order(self, job, cluster):
            return -job.priority

    jobs = timed((0, 100, WIDE | {"priority": -1}), (10, 200, WIDE), (20, 5, WIDE | {"priority": 2.5}))
    run = play(tmp_path, jobs, policy=ByPriority)
    assert run.ends == {"c": 25, "b": 215, "a": 305} and run.jobs["priority"].tolist() == [-1, 0, 2.5]


def test_a_priority_in_words_is_left_unread_unless_it_is_mapped(tmp_path):
    assert play(tmp_path, [{"priority": "high"}]).jobs["priority"].item() == 0
    with pytest.raises(sim.ContinuumError, match="row 2, column 'qos': 'high' is not a number"):
        play(tmp_path, [{"qos": "high"}], workload={"columns": {"priority": "qos"}})


class ByPriority(sim.Greedy):
    preemptive = True

    def order(self, job, cluster):
        return -job.priority


def ranked(*jobs):
    keys = "priority", "submit_s", "duration_s", "cpu_request", "memory_request"
    return [dict(zip(keys, job, strict=True)) for job in jobs]


@pytest.mark.parametrize("save", [0, 0.001])
def test_a_preempted_job_preempts_a_worse_one(tmp_path, save):
    pools = {"big": {"cores": 4, "memory": 4}, "small": {"cores": 1, "memory": 8}}
    jobs = ranked((5, 0, 1000, 1, 1), (1, 1, 1000, 1, 8), (9, 10, 500, 4, 1))
    run = play(tmp_path, jobs, pools, ByPriority, {"overheads": {"save": save}})
    assert run.ends == approx({"a": 1000, "b": 1991, "c": 510}, abs=0.01)


@pytest.mark.parametrize("save", [0, 5])
def test_no_job_is_preempted_in_vain_under_a_score(tmp_path, save):
    class Emptiest(ByPriority):
        def score(self, job, size, devices, cluster):
            return cluster.free[devices, 0]

    pools = {"s": {"cores": 2, "memory": 4}, "b": BOX}
    jobs = ranked((0, 0, 1000, 1, 10), (9, 10, 100, 2, 1), (5, 10, 100, 4, 1))
    run = play(tmp_path, jobs, pools, Emptiest, {"overheads": {"save": save}})
    # b prefers the large device. Then c cannot run beside it, so a stays until b has ended.
    assert run.jobs["start_s"].tolist() == [0, 10, 110 + save]
    assert phases(run)[0] == ("run", 0, 110, "preempted")


def test_preempting_by_rank_goes_with_a_revise_of_ones_own(tmp_path):
    class Recording(ByPriority):
        def revise(self, queue, cluster):
            cluster.record("waiting", len(queue))

    run = play(tmp_path, ranked((0, 0, 100, 4, 1), (1, 10, 20, 4, 1)), policy=Recording)
    assert run.ends == {"a": 120, "b": 30}
    assert run.table("recorded")["value"].tolist()[:2] == [1, 1]


def test_a_helper_called_rank_does_not_replace_the_order(tmp_path):
    class Newest(sim.Greedy):
        def _rank(self, job, cluster):
            return job.submit_s

        def order(self, job, cluster):
            return -self._rank(job, cluster)

    run = play(tmp_path, timed((0, 100, WIDE), (1, 10, WIDE), (2, 10, WIDE)), policy=Newest)
    assert run.ends == {"a": 100, "c": 110, "b": 120}
