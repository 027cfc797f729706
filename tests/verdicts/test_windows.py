"""Windows are replicates, and a load is what it says."""

import shlex

import numpy as np
import pytest
from pytest import approx
from worlds import BOX, play, scenario, seeds

import sim
from sim.cli.options import settings_from

DAY = 86_400
ONE_CORE = {"box": {"cores": 1, "memory": 4}}
LIMITED = {"kill_at_limit": True}


def test_a_job_that_reached_its_limit_before_the_window_is_gone(tmp_path):
    rows = [{"submit_s": 600 * i, "duration_s": 20_000, "duration_request": 3600} for i in range(144)]
    keys = {"windows": 36_000, "time": {"measure": 3000, "drain": 4000}}
    run = play(tmp_path, rows, {"box": {"cores": 8, "memory": 400}}, workload=LIMITED, **keys)
    assert run.summary[["wait_max_s", "cpu_utilization", "load"]].tolist() == approx([0, 6 / 8, 6 / 8])


def test_a_job_under_way_keeps_its_time_limit(tmp_path):
    rows = [
        {"duration_s": 1000, "duration_request": 600},
        {"submit_s": 550, "duration_s": 10, "duration_request": 10},
    ]
    assert play(tmp_path, rows, ONE_CORE, workload=LIMITED, windows=500).jobs["wait_s"].to_dict() == {"b": 50}


def test_a_delay_that_began_before_the_window_goes_on(tmp_path):
    rows = [{}, {"submit_s": 170, "duration_s": 10, "after": "a", "delay_s": 200}]
    assert play(tmp_path, rows, windows=150).ends == {"b": 160}


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_where_nothing_queues_a_window_and_a_warm_up_agree(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), []
    for i in range(60):
        follows = (
            {"after": f"j{rng.integers(i)}", "delay_s": rng.integers(300)} if i and rng.random() < 0.4 else {}
        )
        times = {
            "submit_s": 20 * i,
            "duration_s": rng.integers(1, 300),
            "duration_request": rng.integers(200, 900),
        }
        rows.append(
            times | follows | {"cpu_request": rng.choice([1, 999], p=[0.95, 0.05]), "deadline_s": 400}
        )
    pools = {"box": {"cores": 100, "memory": 100, "speed": rng.choice([0.5, 1, 2])}}
    workload = LIMITED | {"overheads": {"start": 45 * (seed % 2)}}
    window, warm = (
        play(tmp_path, rows, pools, workload=workload, windows=at, time={"warmup": 610 - at, "measure": 500})
        for at in (610, 0)
    )
    assert window.jobs["state"].to_dict() == warm.jobs["state"].to_dict()
    figures = [
        "completion_mean_s",
        "cpu_utilization",
        "devices_used_mean",
        "energy_kwh",
        "cost",
        "jobs_submitted",
    ]
    assert window.summary[figures].tolist() == approx(warm.summary[figures].tolist())


STEADY = [{"submit_s": 10 * i, "duration_s": 5} for i in range(200)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"windows": [0, 300], "time": {"measure": 400}}, "measure the same jobs.*400 s. apart"),
        ({"windows": [0, 300], "time": {"warmup": 300}}, "only the warm-up"),
        (
            {"windows": [0, 1000, 2000], "time": {"measure": 1000}},
            "2,000 s is measured past the end.*1,990 s",
        ),
        ({"windows": [0, 1500], "time": {"measure": 1000}}, "past the end.*earlier `windows`"),
        ({"windows": [5000]}, "past the end"),
        ({"windows": [0, 5000], "workload": {"load": 0.5}, "time": {"measure": 100}}, "past the end.*seeds"),
    ],
)
def test_windows_that_are_no_replicates_are_refused(tmp_path, keys, message):
    with pytest.raises(sim.ContinuumError, match=message) as caught:
        play(tmp_path, STEADY, **keys)
    assert not isinstance(caught.value, sim.RunsFailed) or not caught.value.results.records


def test_without_measure_a_window_ends_where_the_next_begins(tmp_path):
    given = scenario(tmp_path, STEADY, windows=[0, 1500, 500])
    assert sim.run(given, tmp_path / "out", figures=False).summary["jobs_submitted"].tolist() == [50, 50, 100]
    stepped = sim.Simulation(given, window_s=500)
    while stepped.advance():
        pass
    assert stepped.metrics()["jobs_submitted"] == 100
    services = play(tmp_path, [{"duration_s": 7200}], workload={"service": True}, windows=[0, 1800]).results
    assert [services.table(run)["life_h"].item() for run in services.summary["run"]] == [0.5, 1.5]


def test_load_counts_the_devices_speed(tmp_path):
    pools, time = {"pi": BOX | {"count": 10, "speed": 0.2}}, {"warmup": 600, "measure": "1 h"}
    run = play(tmp_path, [], pools, workload={"source": "edge-tasks", "load": 0.75}, time=time)
    busy = run.table("timeline")["cpu_allocated"].mean() / 40
    assert run.summary["load"] == approx(busy, rel=0.05) and busy == approx(0.75, rel=0.1)
    with pytest.raises(sim.ContinuumError, match="effective_load: write `load` in its place"):
        play(tmp_path, [{}], workload={"effective_load": 0.5})


@pytest.mark.parametrize("days", [1.2, 1.7, 2.4])
def test_load_plays_all_of_a_trace(tmp_path, days):
    rows = [
        {"submit_s": at, "duration_s": 100 if at < DAY else 900} for at in range(0, int(days * DAY), 1800)
    ]
    pools = {"box": {"cores": 8, "memory": 40}}
    run = play(tmp_path, rows, pools, workload={"load": 0.3}, time={"measure": 2 * DAY, "drain": 0})
    assert run.jobs.index.nunique() == len(rows) and run.summary["load"] == approx(0.3, rel=0.05)


@pytest.mark.parametrize("rows", [STEADY, []], ids=["trace", "random"])
def test_a_sweep_of_the_cluster_leaves_the_jobs_as_they_are(tmp_path, rows):
    workload = {"load": 0.8} | ({} if rows else {"source": "edge-tasks"})
    sweep = {"points": [{"pools.box.count": 2}, {"pools.box.count": 4}, {"pools.box.speed": 2}]}
    given = scenario(tmp_path, rows, workload=workload, time={"measure": 600}, sweep=sweep)

    def summary(**settings):
        return sim.run(given, tmp_path / "out", settings={"pools.box.count": 2} | settings, figures=False)

    kept, grown = summary(), summary(load_pools="swept").summary
    assert kept.summary["jobs_submitted"].nunique() == 1 and "asked for" not in " ".join(kept.warnings)
    assert kept.summary["load"].tolist() == approx([0.8, 0.4, 0.4], rel=0.2)
    assert grown["load"].tolist() == approx([0.8] * 3, rel=0.2)


def test_the_command_for_a_tunings_winner_meets_the_same_jobs(tmp_path):
    tune = {"ranges": {"pools.box.count": [2, 3]}, "minimize": "wait_mean_s", "trials": 4, "test_seeds": 7}
    given = scenario(tmp_path, [], workload={"source": "edge-tasks", "load": 1, "count": 200}, tune=tune)
    found = sim.tune(given, tmp_path / "tuning", figures=False)
    settings = settings_from(shlex.split(found.flags)[1::2]) | {"seeds": 7}
    again = sim.run(given, tmp_path / "out", settings=settings, figures=False).summary
    untuned, tuned = found.results.summary["wait_mean_s"]
    assert found.winner == {"pools.box.count": 3} and again["wait_mean_s"][0] == tuned < untuned / 10
