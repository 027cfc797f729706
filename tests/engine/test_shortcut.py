"""The compiled shortcut against the engine, which is the definition."""

import numpy as np
import pandas as pd
import pytest

import sim
from sim.engine import shortcut
from sim.engine.history import history
from sim.study import one_run


@pytest.fixture(autouse=True)
def on_short_traces(monkeypatch):
    monkeypatch.setattr(shortcut, "FEWEST_JOBS", 1)


def jobs(seed, count=300):
    """Gangs, shares of cards and steps in memory. Even seeds have round times, so that many events coincide."""
    rng = np.random.default_rng(seed)
    times = np.round if seed % 2 == 0 else np.asarray
    cpu, memory, gpu = (rng.choice(sizes, count) for sizes in ([0.3, 1, 4], [0.7, 8], [0, 0, 0.3, 1, 2]))
    return pd.DataFrame(
        {
            "job": np.arange(count).astype(str),
            "submit_s": times(rng.exponential(rng.uniform(0.5, 3), count).cumsum()),
            "duration_s": times(rng.exponential(10, count)),
            "instances": rng.choice([1, 1, 2, 3], count),
            "cpu_request": cpu,
            "memory_request": memory,
            "gpu_request": gpu,
            "cpu_use": cpu * rng.uniform(0.1, 1, count),
            "memory_use": memory * rng.choice([0.5, 1], count),
            "memory_peak": memory,
            "gpu_use": gpu,
        }
    )


def scenario(folder, table, scheduler="user-request"):
    table.to_parquet(folder / "jobs.parquet")
    return {
        "pools": {
            "slow": {"count": 2, "cores": 6, "memory": 20, "gpus": 2, "speed": 0.7},
            "closed": {"cores": 64, "memory": 64},
            "fast": {"count": 2, "cores": 8, "memory": 16, "gpus": 4},
        },
        "workloads": {
            "jobs": {
                "source": "table",
                "path": str(folder / "jobs.parquet"),
                "pools": ["slow", "fast"],
                "deadline": 30,
            }
        },
        "policies": {"only": {"scheduler": scheduler}},
    }


def both(given, settings=None):
    """The shortcut's history, and a way to get the engine's."""
    policy = (
        sim.scenario.document.open_scenario(given, settings).validate().policies["only"].scheduler.build()
    )
    simulation = sim.Simulation(given, settings=settings, monitors_jobs=policy.monitors_jobs)

    def played():
        one_run._play(simulation, one_run.Caller(policy, "it"), None)
        return history(simulation._engine)

    return shortcut.shortcut(simulation._engine.world, policy), played


@pytest.mark.parametrize("scheduler", ["user-request", "fifo"])
@pytest.mark.parametrize("seed", range(6))
def test_it_writes_the_engines_logs(tmp_path, seed, scheduler):
    quick, played = both(
        scenario(tmp_path, jobs(seed), scheduler), {"enforcement": ["borrow", "strict"][seed > 3]}
    )
    slow = played()
    assert 0 < (slow.jobs["wait_s"] > 0).mean() < 1
    assert quick.segments.tobytes() == slow.segments.tobytes()
    ours, theirs = pd.DataFrame(quick.jobs), pd.DataFrame(slow.jobs)
    assert theirs.pop("stretch").to_numpy() == pytest.approx(ours.pop("stretch").to_numpy(), rel=1e-12)
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert (quick.ended_s, quick.reasons) == (slow.ended_s, slow.reasons)


def test_a_run_takes_it_and_reports_the_same(tmp_path, monkeypatch):
    given = scenario(tmp_path, jobs(1))
    with monkeypatch.context() as patch:
        patch.setattr(one_run, "_play", None)
        quick = sim.run(given, tmp_path / "quick", figures=False)
    monkeypatch.setattr(shortcut, "FEWEST_JOBS", 10**9)
    slow = sim.run(given, tmp_path / "slow", figures=False)
    pd.testing.assert_frame_equal(quick.summary, slow.summary, check_exact=True)


class Scoring(sim.Greedy):
    def score(self, job, size, devices, cluster):
        return devices


class Scattering(sim.Greedy):
    scatter = True


class Listening(sim.Greedy):
    def on_end(self, job, outcome, cluster):
        cluster.record("ended", 1)


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"policies.only.scheduler": own}
            for own in (Scoring, Scattering, Listening, "drf", "easy-backfill")
        ),
        {"time.measure": 100},
        {"time.warmup": 100},
        {"time.drain": 1},
        {"decisions": True},
        {"pools.fast.overcommit": 1.5},
        {"pools.fast.churn": [{"kind": "fail", "at": 50, "down": 10}]},
        {"pools.fast.owner_load": "pi", "recordings.pi": {"source": "synthetic-pi", "count": 1}},
        {"pools.fast.carbon": "grid", "signals.grid": {"source": "daily", "mean": 400}},
        {"workloads.jobs.overheads.start": 1},
        {"workloads.jobs.kill_at_limit": True},
        {"workloads.jobs.service": True},
        {"workloads.jobs.origin": "fast"},
        {"workloads.more": {"source": "edge-tasks", "count": 1}},
    ],
    ids=str,
)
def test_any_other_scenario_needs_the_engine(tmp_path, settings):
    assert both(scenario(tmp_path, jobs(1, 20)), settings)[0] is None


@pytest.mark.parametrize(
    "cells",
    [
        {"cpu_use": 5},
        {"memory_peak": 9},
        {"gpu_request": 0.3, "gpu_use": 1},
        {"gpu_request": 0.3, "gpu_use": 0.3, "gpu_memory_peak": 15},
        {"gpu_request": 1.5, "gpu_use": 1},
        {"gpu_request": 1, "gpu_use": 1, "gpu_types": "T4"},
        {"cpu_request": 100},
        {"job": "3"},
        {"after": "3"},
    ],
    ids=str,
)
def test_so_does_a_trace_with_one_job_of_another_kind(tmp_path, cells):
    table = jobs(1, 20)
    table.loc[5, list(cells)] = list(cells.values())
    assert both(scenario(tmp_path, table))[0] is None


def test_it_is_the_engine_on_a_real_trace(real):
    given = {
        "pools": {"servers": {"count": 40, "cores": 24, "memory": 512, "gpus": 8}},
        "workloads": {"jobs": {"source": "philly", "path": str(real("philly"))}},
        "policies": {"only": {"scheduler": "user-request"}},
    }
    quick, played = both(given, {"time.train": 0.9})
    assert quick.jobs["wait_s"].any() and quick.segments.tobytes() == played().segments.tobytes()
