"""`sim.Simulation`, and seeded property tests with a policy that acts at random."""

import tempfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import random_tasks, random_world, scenario, seeds

import sim


def first_fit(simulation):
    for job in simulation.queue:
        if placement := simulation.cluster.pack(job):
            simulation.apply(placement)


def single_tasks(folder, seed, **keys):
    rows = [row | {"job": f"j{i}"} for i, row in enumerate(random_tasks(seed, 80))]
    return scenario(folder, rows, **random_world(folder, seed) | keys)


@pytest.mark.parametrize("seed", seeds(2, 3))
def test_first_fit_equals_user_request_however_often_it_is_measured(tmp_path, seed):
    given = single_tasks(tmp_path, seed)
    results, simulation, steps = sim.run(given, tmp_path / "out", figures=False), sim.Simulation(given), 0
    while simulation.advance():
        first_fit(simulation)
        if (steps := steps + 1) % 60 == 0:
            assert 0 < simulation.metrics()["jobs_submitted"] <= results.summary["jobs_submitted"].item()
    stored = results.summary.iloc[0].drop(["run", "policy", "seed", "window_s"]).to_dict()
    assert (
        steps > 60 and not simulation.advance() and pd.Series(simulation.metrics()).equals(pd.Series(stored))
    )
    pd.testing.assert_frame_equal(simulation.table("jobs"), results.table(results.summary["run"][0]))


def test_it_writes_nothing_and_a_policy_lends_its_models(tmp_path, monkeypatch):
    policy = {"scheduler": "forecast-driven", "predictor": "history", "forecaster": "last-value"}
    given = single_tasks(tmp_path, 0, time={"train": 0.5}, policy=policy)
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setenv("CONTINUUM_CACHE", str(empty))
    monkeypatch.setattr(tempfile, "tempdir", str(empty / "absent"))
    simulation, lower = sim.Simulation(given, policy="p", seed=3), 0
    while simulation.advance():
        lower += sum(
            job.tasks[0].predicted(0.72).cpu != job.tasks[0].predicted().cpu for job in simulation.queue
        )
        first_fit(simulation)
    assert lower and simulation.metrics()["jobs_completed"] > 30 and not any(empty.iterdir())


def test_it_needs_no_policy_and_says_what_is_wrong(tmp_path):
    given = scenario(tmp_path, [{}])
    with pytest.raises(sim.ContinuumError, match="There is no policy 'pp'"):
        sim.Simulation(given, policy="pp")
    simulation = sim.Simulation(given | {"policies": None})
    assert simulation.metrics()["jobs_submitted"] == 0 and simulation.advance()
    (job,) = simulation.queue
    with pytest.raises(sim.PluginError, match=r"placed job 0 illegally at 0 s: .* does not fit"):
        simulation.apply(sim.Placement(job, [0], [sim.Resources(9, 1)]))
    first_fit(simulation)
    assert not simulation.advance() and simulation.metrics()["completion_mean_s"] == 100
    with pytest.raises(sim.PluginError, match="only after advance"):
        simulation.apply(sim.Preempt(job))


def act_at_random(simulation, rng):
    """Illegal actions are tried too. They must change nothing."""
    cluster = simulation.cluster
    for job, _, holds in cluster.running():
        factors = rng.uniform(0.6, 1.6, 3)
        sizes = cluster.legal(
            job,
            [sim.Resources(*task.request * np.where(task.request.gpu > 1, 1, factors)) for task in job.tasks],
        )
        devices = [hold.device for hold in holds for _ in range(hold.number)]
        devices = [int(rng.integers(len(cluster))) if rng.random() < 0.6 else device for device in devices]
        actions = [
            sim.Preempt(job),
            sim.Resize(job, sizes),
            sim.Migrate(job, devices),
            sim.Migrate(job, devices, sizes),
        ]
        if rng.random() < 0.15:
            with suppress(sim.PluginError):
                simulation.apply(actions[rng.integers(4)])
    held = np.zeros((len(cluster), 3))
    for hold in [hold for running in cluster.running() for hold in running.holds] + cluster.vacating():
        held[hold.device] += np.multiply(hold.size, hold.number)
    assert (held <= cluster.allocated + 1e-6).all() and (cluster.cards > -1e-6).all()
    cluster.call_again(cluster.now + rng.exponential(15))


@pytest.mark.parametrize("seed", seeds(4, 8))
def test_a_policy_that_acts_at_random_breaks_no_invariant(tmp_path, seed):
    world, rng = random_world(tmp_path, seed), np.random.default_rng(seed)
    overheads = dict(zip(("start", "save", "restore"), rng.choice([0, 0, 2, 7], 3).tolist(), strict=True))
    world["workload"] |= {"overheads": overheads}
    given = scenario(tmp_path, rows := random_tasks(seed, 60), **world)
    given["workloads"]["flow"] = {
        "source": "workflows",
        "workflows": "road-sign",
        "origin": "pi",
        "at": [0, 200],
    }
    simulation = sim.Simulation(given)
    while simulation.advance():
        first_fit(simulation) if rng.random() < 0.5 else None
        act_at_random(simulation, rng)
        first_fit(simulation)
    row, jobs, segments = (
        simulation.metrics(),
        simulation.table("jobs").set_index("job"),
        simulation.table("segments"),
    )
    cluster, seconds = simulation.cluster, segments["instances"] * (segments["end_s"] - segments["start_s"])
    assert min(row["preemptions"], row["resizes"], row["migrations"]) > 2

    # Every job ends in a counted state, and all room comes back.
    assert len(jobs) == 62 == row["jobs_completed"] + row["jobs_failed"] + row["jobs_rejected"]
    assert cluster.allocated == approx(0, abs=1e-6) and cluster.cards == approx(cluster.vacant().cards)

    # Allocations is never overdrawn.
    limits = dict(zip(cluster.name, cluster.vacant().free, strict=True))
    for device, own in segments.groupby("device"):
        amounts = own[["cpu", "memory", "gpu"]].mul(own["instances"], axis=0).to_numpy()
        held = [
            amounts[(own["start_s"] <= time) & (time < own["end_s"])].sum(axis=0) for time in own["start_s"]
        ]
        assert (np.array(held) <= limits[device] + 1e-6).all()

    # Work is conserved: what was done is what the job needed, and what it lost.
    done = (segments["instances"] * segments["work_s"]).groupby(segments["job"]).sum()
    tasks = pd.DataFrame(rows)
    needed = (tasks["instances"] * tasks["duration_s"]).groupby(tasks["job"]).sum()
    own = jobs[(jobs["workload"] == "w") & (jobs["state"] != "rejected")]
    expected = own["lost_work_h"] * 3600 + needed[own.index] * (own["state"] == "completed")
    exact = own.index[own["state"] == "completed"]
    assert done[exact].to_numpy() == approx(expected[exact].to_numpy(), abs=1e-6)

    # The segments add up to the metrics.
    for resource in ("cpu", "gpu"):
        over = (segments[resource] - segments[f"{resource}_demand"]).clip(0)
        assert (over * seconds).sum() / 3600 == approx(row[f"{resource}_over_allocated_h"])
    paid = segments["phase"].isin(["start", "save", "restore"]) | (segments["migration"] == "target")
    assert seconds[paid & (segments["migration"] != "source")].sum() / 3600 == approx(row["overhead_h"])
    for ending, column in (
        ("preempted", "preemptions"),
        ("killed", "memory_kills"),
        ("interrupted", "interruptions"),
    ):
        assert len(segments[segments["ended_by"] == ending].drop_duplicates(["id", "attempt"])) == row[column]
    attempts = segments.groupby(["job", "id", "attempt"]).agg(start=("start_s", "min"), end=("end_s", "max"))
    holding = (attempts["end"] - attempts["start"]).groupby("job").sum()
    assert (holding[exact] + jobs["wait_s"][exact]).to_numpy() == approx(
        jobs["completion_s"][exact].to_numpy()
    )


def test_a_long_chain_of_stages_runs_and_fails_as_a_whole():
    def chain(cores):
        stages = {f"s{i}": {"duration": 1, "after": [f"s{i - 1}"] * (i > 0)} for i in range(2000)}
        stages["s5"]["cores"] = cores
        return {"name": f"chain of {cores}", "stages": stages}

    flows = {"source": "workflows", "workflows": [chain(1), chain(9)]}
    simulation = sim.Simulation({"pools": {"box": {"cores": 2, "memory": 1}}, "workloads": {"w": flows}})
    while simulation.advance():
        first_fit(simulation)
    assert simulation.table("jobs")[["state", "end_s"]].to_numpy().tolist() == [
        ["completed", 2000],
        ["rejected", 5],
    ]
