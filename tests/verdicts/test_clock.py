"""Jobs, signals and movers share one clock. A job draws 1 kW, so an hour of it emits the grid's figure in grams."""

import pandas as pd
import pytest
from pytest import approx
from worlds import BOX, play, scenario, table

import sim

HOUR, DAY = 3600, 86_400
KILOWATT = {"box": {"cores": 1, "memory": 4, "carbon": "g", "power": {"idle": 0, "cpu": 1000}}}
JUNE = [
    ("2023-06-01 00:00", 100),
    ("2023-06-02 00:00", 300),
    ("2023-06-02 12:00", 500),
    ("2023-06-03 00:00", 700),
]


def timed(folder, name, rows, columns=("time_s", "value"), **keys):
    pd.DataFrame(rows, columns=columns).to_csv(folder / name, index=False)
    return {"source": "table", "path": str(folder / name), **keys}


def hours(*times):
    return [{"submit_s": at, "duration_s": HOUR} for at in times]


def carbon(folder, jobs, rows, signal=None, workload=None, **keys):
    signals = {"g": timed(folder, "g.csv", rows, **signal or {})}
    return play(folder, jobs, KILOWATT, workload=workload, signals=signals, **keys).summary["carbon_kg"]


@pytest.mark.parametrize(
    ("jobs", "rows", "keys"),
    [
        (hours("2023-06-02 12:00"), JUNE, {}),
        (hours(0, 7200), [(0, 100), (7200, 500)], {"time": {"train": "2 h"}}),
        (hours(0, 7200), [(0, 100), (7200, 500)], {"time": {"train": 0.5}}),
        (hours(DAY + 1), [(0, 100), (80_000, 500)], {}),
        (hours("2023-06-01 00:00", "2023-06-02 12:00"), JUNE, {"time": {"train": 0.5}}),
        (hours("2023-06-01 00:00", "2023-06-02 12:00"), JUNE, {"windows": "36 h"}),
        (hours("2020-01-01 09:00", "2020-01-01 11:00"), [(0, 100), (7200, 500)], {"time": {"train": 0.5}}),
        (hours(0, 36 * HOUR), JUNE, {"time": {"train": 0.5}}),
    ],
)
def test_a_job_is_billed_on_the_grid_of_its_own_time(tmp_path, jobs, rows, keys):
    assert carbon(tmp_path, jobs, rows, **keys) == approx(0.5)


@pytest.mark.parametrize(("start", "kg"), [("2023-06-02", 0.3), (0, 0.1), ("48 h", 0.7)])
def test_a_signals_start_overrides_the_jobs_clock(tmp_path, start, kg):
    jobs = hours("1994-01-01 00:00", "1994-01-05 00:00")
    assert carbon(tmp_path, jobs, JUNE, {"start": start}, time={"train": 0.5}) == approx(kg)


def test_under_load_the_run_starts_where_the_replayed_part_does(tmp_path):
    jobs = hours("2023-06-01 00:00", "2023-06-02 12:00", "2023-06-02 13:00")
    found = carbon(tmp_path, jobs, JUNE, workload={"load": 1}, time={"train": "36 h", "measure": "2 h"})
    assert found == approx(2 * 0.5)


@pytest.mark.parametrize("date", ["1994-06-02 12:00", "2023-06-03 12:01"])
def test_arrivals_outside_a_dated_signal_are_refused_unless_it_repeats(tmp_path, date):
    with pytest.raises(sim.ContinuumError, match=r"signals.g: it runs from 2023-06-01.*`start`.*repeat"):
        carbon(tmp_path, hours(date), JUNE)
    one_day = [("2023-06-01 00:00", 100), ("2023-06-01 12:00", 500)]
    assert carbon(tmp_path, hours(date), one_day, {"repeat": True}) == approx(0.5)


def test_a_generated_rhythm_follows_the_time_of_day(tmp_path):
    signals = {"g": {"source": "daily", "mean": 400, "swing": 0.25, "noise": 0, "peak": "15 h"}}
    assert play(tmp_path, hours("2023-06-02 15:00"), KILOWATT, signals=signals).summary[
        "carbon_kg"
    ] == approx(0.5)


def test_two_dated_signals_share_their_calendar(tmp_path):
    signals = {"g": timed(tmp_path, "g.csv", JUNE), "later": timed(tmp_path, "h.csv", JUNE[2:])}
    assert play(tmp_path, hours(0), KILOWATT, signals=signals).summary["carbon_kg"] == approx(0.5)


def test_the_findings_say_for_how_long_a_signal_had_run_out(tmp_path):
    signals = {"g": timed(tmp_path, "g.csv", [(hour * HOUR, 100 + hour) for hour in range(24)])}
    keys = {"signals": signals, "windows": [0, "10 d", "20 d"], "time": {"measure": "1 d"}}
    run = play(tmp_path, [], KILOWATT, workload={"source": "edge-tasks", "rate": "1/h"}, **keys)
    assert "The signal g has run out for 67% of the measured time" in run.results.findings[-1]


def two(folder, first, second, **keys):
    workloads = {"x": table(folder, first), "y": table(folder, second)}
    given = scenario(folder, [{}], **keys) | {"workloads": workloads}
    results = sim.run(given, folder / "out", figures=False)
    jobs = results.table(results.summary["run"][0])
    return jobs.groupby("workload")["submit_s"].agg(list).tolist(), results.findings[-1]


@pytest.mark.parametrize(
    ("first", "second", "time", "arrivals"),
    [
        (["2023-06-01 00:30"], ["2023-06-01 00:00"], {}, [[1800], [0]]),
        ([0], [3 * DAY], {}, [[0], [3 * DAY]]),
        ([0, 7200], [100, 7300, 7400, 7500], {"train": 0.5}, [[0], [100, 200, 300]]),
        (
            ["2023-06-01 00:00", "2023-06-02 00:00"],
            ["2023-06-01 12:00", "2023-06-02 01:00"],
            {"train": "1 d"},
            [[0], [HOUR]],
        ),
    ],
)
def test_workloads_keep_their_offset(tmp_path, first, second, time, arrivals):
    found, said = two(tmp_path, hours(*first), hours(*second), time=time)
    assert found == arrivals and "start together" not in said


def test_dated_workloads_that_lie_apart_start_together_but_not_beside_a_dated_signal(tmp_path):
    jobs = hours("2023-06-01 00:00"), hours("2023-06-05 00:00")
    found, said = two(tmp_path, *jobs)
    assert found == [[0], [0]] and "The dates of x and y lie apart, so they start together" in said
    with pytest.raises(sim.ContinuumError, match=r"x and y start together.*Set its `start`"):
        two(tmp_path, *jobs, signals={"g": timed(tmp_path, "g.csv", JUNE)})
    assert two(tmp_path, *jobs, signals={"g": timed(tmp_path, "g.csv", JUNE, start="2023-06-02")})[0] == found


def test_a_predictor_trains_on_nothing_that_is_replayed(tmp_path):
    """By itself, `y` would keep its first two jobs for training. But `x` sets the clock."""
    workloads = {"x": table(tmp_path, hours(0, 7200)), "y": table(tmp_path, hours(0, 8000, 20_000, 30_000))}
    policy = {"scheduler": "predicted-size", "predictor": "mean"}
    given = scenario(tmp_path, [{}], policy=policy, time={"train": 0.5}) | {"workloads": workloads}
    (record,) = sim.run(given, tmp_path / "out", figures=False).records.values()
    assert record["trained_on"] == {"x": 1, "y": 1}


def moving(folder, submit, times, links=(("west", "east"),), **keys):
    """A service in the west, whose user is first there and then in the east, 10 ms away."""
    track = [(times[0], 0, 0), (times[1], 0, 10)]
    movers = {"m": timed(folder, "m.csv", track, ("time_s", "latitude", "longitude"))}
    pools = {"west": BOX | {"coordinates": [0, 0]}, "east": BOX | {"coordinates": [0, 10]}, "third": BOX}
    links = [{"between": pair, "latency": "10 ms", "bandwidth": 1e9} for pair in links]
    workload = {"service": True, "origin": "m", "pools": "west"}
    return play(folder, hours(submit), pools, workload=workload, movers=movers, links=links, **keys)


@pytest.mark.parametrize(
    ("submit", "times"),
    [("2023-06-02 12:00", ["2023-06-02 00:00", "2023-06-02 12:15"]), (DAY, [0, DAY + 900])],
)
def test_movers_follow_the_jobs_clock(tmp_path, submit, times):
    assert moving(tmp_path, submit, times).summary["user_latency_mean_s"] == approx(0.0075)


def test_movers_of_another_year_are_refused(tmp_path):
    with pytest.raises(sim.ContinuumError, match=r"movers.m: it runs from 2008.*`start`"):
        moving(tmp_path, "2023-06-02 12:00", ["2008-02-02 00:00", "2008-02-02 12:15"])


def test_a_mover_needs_a_route_to_its_jobs(tmp_path):
    with pytest.raises(
        sim.ContinuumError, match=r"attach to 'east', which has no route to 'west'.*Add a link"
    ):
        moving(tmp_path, 0, [0, 100], links=[("west", "third")])
