"""When `setup`, `revise` and `on_end` are called, and what they may do."""

import pytest
from acting import OVERHEADS, WIDE, acting, timed
from worlds import BOX, play

import sim
from schedulers.c3_match import C3Match
from schedulers.drf import Drf
from schedulers.easy_backfill import EasyBackfill
from schedulers.forecast_driven import ForecastDriven
from sim import Migrate, Preempt


def test_only_revise_acts_on_running_jobs(tmp_path):
    class Confused(sim.Scheduler):
        def schedule(self, queue, cluster):
            return map(Preempt, queue)

    with pytest.raises(sim.RunsFailed, match=r"Act on running jobs and on devices in revise\(\)"):
        play(tmp_path, [{}], policy=Confused)


def test_the_hooks_are_called_in_order_with_what_has_happened(tmp_path, capsys):
    class Telling(sim.Greedy):
        period_s = 40

        def setup(self, cluster):
            print("setup")

        def revise(self, queue, cluster):
            print(f"revise {cluster.now:g}")
            cluster.record("waiting", len(queue))

        def schedule(self, queue, cluster):
            print("schedule", list(cluster.stopped))
            return super().schedule(queue, cluster)

        def on_end(self, job, outcome, cluster):
            print(outcome.state, outcome[2:6], [tuple(use) for use in outcome.use], cluster.ran_s(job))

    rows = [{"duration_s": 50, "cpu_use": 0.5}, {"submit_s": 70, "cpu_request": 9}, {"submit_s": 90}]
    run = play(tmp_path, rows, policy=Telling, time={"measure": 100, "drain": 10})
    assert capsys.readouterr().out.splitlines() == [
        *("setup", "revise 0", "schedule []", "revise 40"),
        *("completed (0.0, 50.0, 0.0, 50.0) [(0.5, 1.0, 0.0, 0.0, 50.0)] 50.0", "revise 50"),
        *("rejected (nan, 70.0, 0.0, 0.0) [] 0.0", "revise 80", "revise 90", "schedule [0]"),
        "unfinished (90.0, 110.0, 0.0, 20.0) [] 20.0",
    ]
    assert run.table("recorded")[["time_s", "value"]].to_numpy().tolist() == [
        [0, 1],
        [40, 0],
        [50, 0],
        [80, 0],
        [90, 1],
    ]


def test_a_greedy_may_start_a_waiting_job_in_revise(tmp_path):
    class Swapping(sim.Greedy):
        period_s = 15

        def revise(self, queue, cluster):
            if cluster.now == 15:
                waiting = next(iter(queue))
                yield Preempt(cluster.running()[0].job)
                yield cluster.pack(waiting)

    assert play(tmp_path, timed((0, 100, WIDE), (10, 20, WIDE)), policy=Swapping).ends == {"a": 120, "b": 35}


def yielding(self, job, outcome, cluster):
    yield Preempt(job)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"setup": lambda self: None}, r"calls setup\(cluster\)"),
        ({"on_end": lambda self, job: None}, r"calls on_end\(job, outcome, cluster\)"),
        ({"score": lambda self, job, devices: None}, r"calls score\(job, size, devices, cluster\)"),
        ({"revise": False}, r"calls revise\(queue, cluster\)"),
        ({"on_ended": lambda self, job, outcome, cluster: None}, "on_end"),
        ({"on_end": yielding}, r"on_end\(\) yields"),
    ],
)
def test_a_hook_that_cannot_be_called_is_named(tmp_path, methods, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [{}], policy=type("Mine", (sim.Greedy,), methods))


@pytest.mark.parametrize("base", [Drf, EasyBackfill, C3Match, ForecastDriven])
def test_a_policy_that_keeps_books_may_preempt_and_migrate(tmp_path, base):
    def revising(act):
        return type("Revising", (acting(at20=act), base), {})

    jobs = timed((0, 100, {}))
    assert play(tmp_path, jobs, policy=revising(Preempt), workload=OVERHEADS).ends == {"a": 108}
    moving = revising(lambda job: Migrate(job, [1]))
    assert play(tmp_path, jobs, {"box": BOX | {"count": 2}}, moving).jobs["device"].tolist() == ["box/1"]


def test_a_scheduler_may_use_another_that_it_brings(tmp_path):
    class Outer(sim.Scheduler):
        def __init__(self, brought: bool = True):
            self.inner = EasyBackfill()
            self.brings = [self.inner] * brought

        def schedule(self, queue, cluster):
            return self.inner.schedule(queue, cluster)

    jobs = timed((0, 100, WIDE), (50, 100, WIDE))
    assert play(tmp_path, jobs, policy=Outer).ends == {"a": 100, "b": 200}
    with pytest.raises(sim.RunsFailed, match=r"List that object in `self\.brings`"):
        play(tmp_path, jobs, policy=Outer(False))
