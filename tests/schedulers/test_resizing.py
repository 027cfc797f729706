"""`right-size`, and `forecast-driven` with `resize` and `migrate`."""

import numpy as np
import pytest
from pytest import approx
from worlds import BOX, owner_from_start, play, random_tasks, random_world, scenario, series, table

import sim
from schedulers.forecast_driven import ForecastDriven

TWO = {"box": BOX | {"count": 2}}
FOLLOWING = {"name": "forecast-driven", "resize": True}


def every_10_s(**cores):
    return {job: [(10 * i, cpu, 1) for i, cpu in enumerate(own)] for job, own in cores.items()}


def right_size(forecaster="last-value", **parameters):
    return {"scheduler": {"name": "right-size", **parameters}, "forecaster": forecaster}


def test_it_follows_the_forecast_outside_its_dead_band(tmp_path):
    use = series(tmp_path, every_10_s(a=[1, 1.05, 1.2, 2, 0.5]))
    run = play(tmp_path, [{"cpu_request": 3, "duration_s": 60}], policy=right_size(), workload=use)
    assert run.table("segments")[["start_s", "cpu"]].to_numpy().tolist() == [
        [0, 3],
        [10, 1],
        [30, 1.2],
        [40, 2],
        [50, 0.5],
    ]


def test_a_job_forecaster_takes_the_forecasters_place(tmp_path):
    use = series(tmp_path, every_10_s(a=[1, 2, 4]))
    run = play(
        tmp_path, [{"duration_s": 30}], policy=right_size() | {"job_forecaster": "oracle"}, workload=use
    )
    assert run.table("segments")[["start_s", "cpu"]].to_numpy().tolist() == [[0, 1], [10, 2], [20, 4]]
    assert run.summary["oracle"]


def test_rump_refuses_more_past_jobs_than_it_can_learn_from(tmp_path):
    jobs = [{"submit_s": 20 * i, "duration_s": 10} for i in range(700)]
    given = scenario(tmp_path, jobs, None, right_size("rump"), None, time={"train": 0.8})
    with pytest.raises(sim.ContinuumError, match=r"at most 500 past jobs, and there are 560.*job_forecaster"):
        sim.run(given, tmp_path / "out", figures=False)


def test_a_job_that_an_owner_squeezes_keeps_its_cores(tmp_path):
    """The owner takes 3 of 4 cores from 20 s on, so the job is seen to use 1 of the 2 that it wants."""
    use = series(tmp_path, every_10_s(a=[2] * 6))
    pools = {"pi": BOX | {"cores": 4, "owner_load": "own"}}
    recordings = {"own": owner_from_start(tmp_path, [(0, 0)] * 4 + [(3, 0)] * 40)}
    run = play(
        tmp_path, [{"cpu_request": 3, "duration_s": 60}], pools, right_size(), use, recordings=recordings
    )
    assert (run.table("segments")["cpu"].unique().tolist(), run.ends["a"]) == ([3, 2], approx(100))


def test_a_period_and_a_margin(tmp_path):
    use = series(tmp_path, every_10_s(a=[1, 2, 1, 1, 1, 1]))
    policy = right_size("oracle", period_s=30, margin=0.5)
    run = play(tmp_path, [{"duration_s": 60}], policy=policy, workload=use)
    assert run.table("segments")[["start_s", "cpu", "memory"]].to_numpy().tolist() == [
        [0, 3, 1.5],
        [30, 1.5, 1.5],
    ]


@pytest.mark.parametrize("enforcement", ["borrow", "strict"])
def test_with_the_oracle_it_fits_exactly(tmp_path, enforcement):
    levels = np.random.default_rng(0).uniform(0.5, 4, (10, 2))
    use = series(tmp_path, {"a": [(10 * i, *level) for i, level in enumerate(levels)]})
    run = play(
        tmp_path, [{}], policy=right_size("oracle", dead_band=0), workload=use, enforcement=enforcement
    )
    assert run.summary[["cpu_fit", "memory_fit", "completion_mean_s"]].tolist() == approx([1, 1, 100])


def test_a_throttled_job_does_not_reveal_what_it_wants(tmp_path):
    def limits(cores):
        use = series(tmp_path, every_10_s(a=[cores] * 10)) | {"service": True}
        run = play(tmp_path, [{}], {"box": BOX | {"cores": 16}}, right_size(), use, enforcement="strict")
        return run.table("segments")["cpu"].tolist()

    assert (limits(5), limits(7)) == ([1, 2, 4, 8, 5], [1, 2, 4, 8, 7])


@pytest.mark.parametrize(("migrate", "action"), [(True, "migrations"), (False, "preemptions")])
def test_growth_that_does_not_fit_moves_or_evicts_the_job(tmp_path, migrate, action):
    use = series(tmp_path, every_10_s(a=[3] * 10, b=[1, 1, 3, 3]))
    run = play(tmp_path, [{"cpu_request": 3}, {}], TWO, right_size("oracle", migrate=migrate), use)
    assert (run.summary[action], run.jobs.loc["b", "device"], run.ends["b"]) == (1, "box/1", approx(100))


def test_with_nowhere_to_go_it_takes_the_cores_that_there_are_but_waits_for_memory(tmp_path):
    rows, policy = [{}, {}], right_size("oracle")
    cores = play(tmp_path, rows, None, policy, series(tmp_path, every_10_s(a=[2] * 10, b=[1, 3])))
    assert cores.table("segments").query("job == 'b'")["cpu"].tolist()[:2] == [1, 2]
    use = series(tmp_path, {"a": [(0, 1, 10)], "b": [(0, 1, 1), (10, 1, 10)]})
    memory = play(tmp_path, rows, None, policy, use)
    assert (memory.ends["b"], memory.summary["preemptions"], memory.summary["memory_kills"]) == (
        approx(190),
        1,
        0,
    )


def noisy_services(tmp_path, count=6, steps=1500):
    rng = np.random.default_rng(0)
    levels = rng.lognormal(0, 0.25, (count, steps, 2))
    use = {chr(97 + j): [(10 * i, *row) for i, row in enumerate(own)] for j, own in enumerate(levels)}
    rows = [{"cpu_request": 4, "memory_request": 4, "duration_s": 10 * steps}] * count
    return rows, series(tmp_path, use) | {"service": True}


def test_forecast_driven_steers_each_shortfall_to_its_risk(tmp_path):
    rows, use = noisy_services(tmp_path, 3)
    policy = {"scheduler": FOLLOWING | {"risk": 0.01, "memory_risk": 0.05}, "forecaster": "moving-average"}
    run = play(tmp_path, rows, {"box": {"cores": 64, "memory": 64}}, policy, use, time={"warmup": 5000})
    assert 0.007 < run.summary["cpu_shortfall"] <= 0.0105
    assert 0.035 < run.summary["memory_shortfall"] <= 0.05


def test_its_dead_band_spares_small_jobs_first(tmp_path):
    use = series(tmp_path, every_10_s(a=[10, 15] * 5, b=[0.1, 0.15] * 5))
    policy = {"scheduler": FOLLOWING, "forecaster": "oracle"}
    run = play(tmp_path, [{"cpu_request": 20}, {}], {"box": BOX | {"cores": 32}}, policy, use)
    assert run.jobs["resizes"].tolist() == [9, 0]


def test_under_a_hard_limit_a_young_job_keeps_its_memory_and_an_old_one_gets_headroom(tmp_path):
    use = series(tmp_path, {"a": [(0, 1, 1), (30, 1, 6)], "b": [(0, 1, 2)]}) | {"monitor": 10}
    rows = [{"memory_request": 8}, {"memory_request": 8, "duration_s": 3001}]
    run = play(tmp_path, rows, None, {"scheduler": FOLLOWING | {"dead_band": 0}}, use, enforcement="strict")
    assert run.summary["memory_kills"] == 0
    assert 2 * 1.25 < run.table("segments").query("job == 'b'")["memory"].iloc[-1] < 4


def test_it_empties_a_device_once_the_jobs_have_shrunk_and_pays_for_the_moves(tmp_path):
    rows = [{"cpu_request": 3, "cpu_use": 0.5, "duration_s": 4000}] * 3
    workload = {"service": True, "monitor": 100, "overheads": {"save": 3, "restore": 7}}
    pools = {"box": BOX | {"count": 3}}
    run = play(tmp_path, rows, pools, {"scheduler": FOLLOWING | {"migrate": True}}, workload)
    assert (run.summary["migrations"], run.jobs["device"].nunique()) == (2, 1)
    assert run.summary["availability"] == approx(1 - 20 / 12_000)
    assert play(tmp_path, rows, pools, {"scheduler": FOLLOWING}, workload).summary["devices_used_mean"] == 3


def test_a_device_keeps_one_margin_for_all_its_jobs(tmp_path):
    """Each job has 1.2 cores and a spread of 0.2. Four share a margin of 0.4, where their own would add up to 0.8."""

    def devices(cores):
        rows = [{"cpu_request": 4, "cpu_use": 1, "memory_request": 0, "duration_s": 200}] * 4
        pools, policy = (
            {"box": BOX | {"cores": cores, "count": 4}},
            {"scheduler": FOLLOWING | {"migrate": True}},
        )
        simulation = play(
            tmp_path, rows, pools, policy, {"service": True, "monitor": 10}, time={"train": 0.5}
        )
        return simulation.jobs["device"].nunique()

    assert (devices(64), devices(5)) == (1, 2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "scheduler", ["right-size", FOLLOWING | {"migrate": True}], ids=["right-size", "following"]
)
def test_any_world_runs_to_its_end_within_its_room(tmp_path, seed, scheduler):
    world = random_world(tmp_path, seed)
    world["workload"] |= {"overheads": {"start": 1, "save": 2, "restore": 1}, "monitor": 10}
    policy = {"scheduler": scheduler, "predictor": "history", "forecaster": "recent-peak"}
    run = play(tmp_path, random_tasks(seed, 60), policy=policy, **world)
    assert run.summary["resizes"] > 20 and run.summary["jobs_unfinished"] == 0


class Broken(sim.Forecaster):
    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(np.full((steps, 2), np.nan))


def test_a_forecaster_that_fails_is_named(tmp_path):
    with pytest.raises(sim.RunsFailed, match=r"'Broken' failed to forecast: .* NaN"):
        play(tmp_path, [{}], policy=right_size(Broken()))


def test_on_real_machines_it_is_the_rule_worked_out_with_pandas(real, tmp_path):
    source = {"source": "bitbrains", "path": real("bitbrains-rnd") / "1.csv"}
    policy = right_size("recent-peak", dead_band=0)
    run = play(tmp_path, None, {"box": {"cores": 64, "memory": 512}}, policy, source, time={"train": "29 d"})
    course = run.table("courses")
    use, request = course["cpu_demanded"], sim.read_tasks("bitbrains", source["path"])["cpu_request"].item()
    steps = use.repeat(((course["end_s"] - course["start_s"]) / 300).round().astype(int)).reset_index(
        drop=True
    )
    expected = (1.1 * steps.rolling(12).max().shift()).clip(request / 100, request)
    assert len(steps) > 280
    assert course["cpu_allocated"].iloc[12:].tolist() == approx(
        expected[(course["start_s"] // 300).iloc[12:]].tolist()
    )


@pytest.mark.parametrize("scheduler", [{"name": "right-size"}, FOLLOWING])
def test_each_workload_is_looked_at_when_its_own_samples_come(tmp_path, scheduler):
    def workload(step_s):
        use = series(tmp_path, {"a": [(step_s * i, 1.5 - i % 2, 1) for i in range(5)]})
        return table(tmp_path, [{"duration_s": 5 * step_s}]) | use

    run = play(tmp_path, [], policy=scheduler, workloads={"w": workload(20), "v": workload(30)})
    starts = run.table("segments").groupby("workload")["start_s"].agg(list).to_dict()
    assert starts == {"w": [0, 20, 40, 60, 80], "v": [0, 30, 60, 90, 120]}


def test_a_subclass_keeps_its_own_methods_of_any_name(tmp_path):
    class Mine(ForecastDriven):
        def setup(self, cluster):
            super().setup(cluster)
            cluster.record("own", self.resize() + self.migrate())

        resize = migrate = lambda self: 1

    use = series(tmp_path, every_10_s(a=[1, 2, 1, 2]))
    run = play(tmp_path, [{}], policy=Mine(resize=True), workload=use)
    assert run.table("recorded")["value"].tolist() == [2] and run.summary["resizes"]
