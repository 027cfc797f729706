"""Prices, carbon and bandwidths that change, by hand."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from worlds import play, scenario, series

import sim
from sim.model.signal import Signal

HOUR = 3600
KILOWATT = {"cores": 1, "memory": 4, "power": {"idle": 0, "cpu": 1000}, "price": {"cpu": 0, "memory": 0}}
GB = 8 * 2**30


def signal(folder, rows, name="s", **keys):
    path = folder / f"{name}-{len(list(folder.iterdir()))}.csv"
    pd.DataFrame(rows, columns=["time_s", "value"]).to_csv(path, index=False)
    return {"signals": {name: {"source": "table", "path": str(path), **keys}}}


def test_a_kilowatt_for_two_hours_on_a_grid_that_goes_from_100_to_500(tmp_path):
    grid = signal(tmp_path, [(0, 100), (HOUR, 500)])
    run = play(tmp_path, [{"duration_s": 2 * HOUR}], {"box": KILOWATT | {"carbon": "s"}}, **grid)
    assert (run.summary["energy_kwh"], run.summary["carbon_kg"]) == approx((2, 0.6))


def test_a_constant_grid(tmp_path):
    run = play(tmp_path, [{"duration_s": HOUR}], {"box": KILOWATT | {"carbon": "0.25 kg/kWh"}})
    assert run.summary["carbon_kg"] == approx(0.25)


def test_a_negative_price_pays(tmp_path):
    price = signal(tmp_path, [(0, 100), (HOUR, -300)], unit="EUR/MWh")
    box = KILOWATT | {"price": {"cpu": 0, "memory": 0, "energy": "s"}}
    assert play(tmp_path, [{"duration_s": 2 * HOUR}], {"box": box}, **price).summary["cost"] == approx(-0.2)


def test_idle_sleeping_and_absent_devices_are_billed_at_the_time(tmp_path):
    grid = signal(tmp_path, [(0, 100), (HOUR, 500), (3 * HOUR, 1000)])
    box = KILOWATT | {"carbon": "s", "cores": 2, "power": {"idle": 100, "sleep": 10, "cpu": 2000}}
    box["churn"] = {"at": 3.5 * HOUR}
    jobs = [{"submit_s": HOUR / 2, "duration_s": HOUR}, {"submit_s": HOUR, "duration_s": HOUR}]
    run = play(tmp_path, jobs, {"box": box}, time={"measure": 4 * HOUR}, **grid)
    of_jobs, awake, asleep = 0.5 * 100 + 1.5 * 500, 0.1 * (50 + 500), 0.01 * (50 + 500 + 500)
    assert run.results.workloads["carbon_kg"][0] == approx((of_jobs + 0.9 * awake) / 1000), (
        "they keep it awake"
    )
    assert run.summary["carbon_kg"] == approx((of_jobs + awake + asleep) / 1000)


@pytest.mark.parametrize("moving", [False, True])
def test_a_job_whose_pace_changes_is_billed_for_what_it_drew_in_each_hour(tmp_path, moving):
    """Two jobs share the core for an hour, and one goes on alone: the device draws 1 kW throughout."""
    grid = signal(tmp_path, [(0, 100), (HOUR, 500)])
    jobs = [{"duration_s": HOUR / 2}, {"duration_s": 1.5 * HOUR}]
    use = series(tmp_path, {"b": [(0, 1, 0.5), (60, 1, 1)]}) if moving else None
    run = play(tmp_path, jobs, {"box": KILOWATT | {"carbon": "s", "overcommit": 2}}, workload=use, **grid)
    assert run.ends == approx({"a": HOUR, "b": 2 * HOUR})
    assert run.summary["carbon_kg"] == approx(0.6)


def across_a_link(folder, rows, gb, sharing=True, jobs=1, **keys):
    pools = {"far": {"cores": 4, "memory": 4}, "home": {"cores": 1, "memory": 1}}
    links = [{"between": ["home", "far"], "bandwidth": "s", "latency": 1}]
    workload = {"origin": "home", "pools": "far", "input": gb}
    bandwidth = signal(folder, [(time_s, gb_s * GB) for time_s, gb_s in rows], **keys)
    return play(
        folder, [{}] * jobs, pools, workload=workload, links=links, network={"sharing": sharing}, **bandwidth
    )


@pytest.mark.parametrize(("sharing", "sent_s"), [(True, 10 + 50 / 4), (False, 10 + 20 / 4)])
def test_transfers_across_a_change_of_bandwidth(tmp_path, sharing, sent_s):
    run = across_a_link(tmp_path, [(0, 1), (10, 4)], 30, sharing, jobs=2)
    assert run.ends == approx(dict.fromkeys("ab", sent_s + 1 + 100))


def test_a_transfer_waits_out_an_outage_of_any_length(tmp_path):
    assert across_a_link(tmp_path, [(0, 1), (10, 0), (500_000, 2)], 30).ends == approx({"a": 500_111})


def test_a_link_that_stays_down_leaves_the_job_unfinished(tmp_path):
    assert across_a_link(tmp_path, [(0, 1), (10, 0)], 30).jobs["state"].tolist() == ["unfinished"]


def test_a_signal_repeats(tmp_path):
    assert across_a_link(tmp_path, [(0, 1), (10, 0)], 25, repeat=True).ends == approx({"a": 45 + 101})


def test_a_window_starts_later_in_the_signal(tmp_path):
    grid = signal(tmp_path, [(0, 100), (HOUR, 500)])
    job = {"submit_s": HOUR, "duration_s": HOUR}
    run = play(tmp_path, [job], {"box": KILOWATT | {"carbon": "s"}}, windows=HOUR, **grid)
    assert run.summary["carbon_kg"] == approx(0.5)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(-5, 5)), min_size=1, max_size=5),
    st.booleans(),
    st.data(),
)
def test_an_integral_is_the_sum_of_its_seconds(rows, repeat, data):
    widths, values = np.array(rows, float).T
    curve = Signal(widths.cumsum() - widths - 3, values, 1.0, widths.sum() * repeat)
    since, until = sorted(data.draw(st.tuples(st.integers(-9, 99), st.integers(-9, 99))))
    by_second = np.repeat(values, widths.astype(int))
    index = np.maximum(np.arange(since, until) + 3, 0)
    expected = by_second[index % len(by_second) if repeat else np.minimum(index, len(by_second) - 1)].sum()
    assert curve.integral(since, until) == approx(expected)


def seen(folder, source, policy="user-request", **keys):
    given = scenario(folder, [{}], policy=policy, signals={"s": source}, **keys)
    simulation = sim.Simulation(given, policy="p")
    simulation.advance()
    return simulation.cluster.signals["s"]


@pytest.mark.parametrize(
    ("forecaster", "expected"),
    [(None, [2, 2, 2]), ("oracle", [3, 9, 9]), ({"name": "seasonal", "period_s": 20}, [1, 2, 1])],
)
def test_a_scheduler_sees_the_past_and_a_forecast(tmp_path, forecaster, expected):
    source = signal(tmp_path, [(0, 1), (10, 2), (20, 3), (30, 9)], start=10)["signals"]["s"]
    view = seen(tmp_path, source, {"scheduler": "fifo", "forecaster": forecaster})
    assert view.past(3) == approx([np.nan, 1, 2], nan_ok=True)
    assert view.forecast(3).tolist() == expected


def test_electricity_maps_reads_as_it_is_and_agrees_with_the_tidy_file(tmp_path, real):
    folder = real("grid-2023")
    tidy = pd.read_csv(folder / "grid_2023_hourly.csv.gz").query(
        "zone == 'DE' and time_utc < '2023-06-01T01'"
    )
    export = {"path": str(folder / "DE-LU_2023_hourly.csv"), "start": "2023-06-01"}
    assert seen(tmp_path, export).past(48) == approx(tidy["carbon_lca_g_per_kwh"].tail(48).to_numpy())
    prices = export | {
        "path": str(folder / "grid_2023_hourly.csv.gz"),
        "columns": {"value": "price_usd_per_mwh"},
    }
    with pytest.raises(sim.ContinuumError, match="Set the signal's `unit`"):
        seen(tmp_path, prices)
    with pytest.raises(sim.ContinuumError, match="Choose one series with `where`"):
        seen(tmp_path, prices | {"unit": "$/MWh"})
    view = seen(tmp_path, prices | {"unit": "$/MWh", "where": {"zone": "DE"}})
    assert view.value == approx(tidy["price_usd_per_mwh"].iloc[-1] / 1000)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("carbon_intensity,zone", None),
        ("Intensity (gCO2/kWh),zone", None),
        ("carbon_intensity_kg_per_kwh,zone", "seems to be in kg"),
        ("carbon_intensity_forecast,carbon_intensity_actual", "could both be the signal"),
    ],
)
def test_a_carbon_intensity_is_known_by_its_words(tmp_path, names, message):
    (path := tmp_path / "grid.csv").write_text(f"utc_timestamp,{names}\n2024-03-01 00:00,250,1\n")
    with pytest.raises(sim.ContinuumError, match=message) if message else nullcontext():
        assert seen(tmp_path, {"path": str(path)}).value == 250


def test_a_mobile_networks_log_gives_a_bandwidth(tmp_path, real):
    path = real("mobile-5g/driving/B_2020.01.16_12.10.03.csv")
    rows = pd.read_csv(path).drop_duplicates("Timestamp", keep="last")
    view = seen(
        tmp_path,
        {"path": str(path), "columns": {"value": {"name": "DL_bitrate", "unit": "kbit/s"}}, "start": 386},
    )
    assert (view.step_s, view.value) == (1, rows["DL_bitrate"].iloc[-1] * 1000), "its last second"


@pytest.mark.parametrize(
    ("carbon", "keys", "message"),
    [
        ("t", {}, "there is no signal 't'"),
        ("s", {"unit": "Mbit/s"}, "which is no carbon"),
        ("s", {"unit": "furlongs"}, "is no unit of a signal"),
        ("s", {"start": "2023-01-01"}, "has no dates"),
        ("s", {}, "a carbon cannot be negative"),
        (-1, {}, "should be 0 or more"),
    ],
)
def test_mistakes_are_named(tmp_path, carbon, keys, message):
    grid = signal(tmp_path, [(0, 100), (9, -1)], **keys)
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [{}], {"box": KILOWATT | {"carbon": carbon}}, **grid)


def shifted(folder, rows, jobs, forecaster="oracle", pools=None):
    policy = {"scheduler": "carbon-aware", "predictor": "oracle", "forecaster": forecaster}
    pools = pools or {
        "box": KILOWATT | {"carbon": "s", "cores": 9, "memory": 9, "power": {"idle": 0, "cpu": 9000}}
    }
    return play(
        folder, jobs, pools, policy, **signal(folder, [(hour * HOUR, g) for hour, g in enumerate(rows)])
    )


def test_carbon_aware_takes_the_cleanest_start_that_is_in_time(tmp_path):
    jobs = [
        {"duration_s": HOUR, "submit_s": 600, "deadline_s": hours * HOUR} for hours in (9, 3.5, 1.3, np.nan)
    ]
    run = shifted(tmp_path, [500, 500, 300, 400, 100, 500], jobs)
    assert run.jobs["start_s"].tolist() == [4 * HOUR, 2 * HOUR, 600, 600]
    assert run.summary["carbon_kg"] == approx(0.1 + 0.3 + 0.5 + 0.5)
    assert run.summary["deadline_miss_share"] == 0


def test_carbon_aware_without_a_forecast_shifts_in_place_only(tmp_path):
    pools = {"coal": KILOWATT | {"carbon": "s"}, "wind": KILOWATT | {"carbon": 200}}
    run = shifted(tmp_path, [500, 10], [{"deadline_s": 9 * HOUR}], None, pools)
    assert run.jobs[["device", "start_s"]].to_numpy().tolist() == [["wind/0", 0]]


@pytest.mark.parametrize("seed", range(2))
def test_a_signals_future_changes_no_earlier_decision(tmp_path, seed):
    rng = np.random.default_rng(seed)
    jobs = [{"submit_s": at, "duration_s": HOUR, "deadline_s": 12 * HOUR} for at in np.arange(40) * 2 * HOUR]
    past = (300 + 200 * np.sin(np.arange(60) / 24 * 2 * np.pi) + rng.uniform(0, 50, 60)).tolist()
    one, other = (
        shifted(tmp_path, past + rng.uniform(0, 900, hours).tolist(), jobs, "seasonal").jobs
        for hours in (9, 40)
    )
    early = one["start_s"] < 60 * HOUR
    assert (one["wait_s"][early] > 0).any()
    assert one["start_s"][early].equals(other["start_s"][early])
    assert not one["start_s"].equals(other["start_s"])


@pytest.mark.parametrize(
    ("weights", "device"),
    [
        ({}, "fast"),
        ({"cost": 0.9}, "fast"),
        ({"cost": 1.2}, "free"),
        ({"carbon": 9}, "green"),
        ({"time": 0, "energy": 1}, "free"),
    ],
)
def test_weights_trade_time_for_money_energy_and_carbon(tmp_path, weights, device):
    """The free device takes one more run at speed 1, and saves the whole of the dearest bill."""
    pools = {
        "fast": KILOWATT | {"price": {"cpu": 1}},
        "free": KILOWATT | {"speed": 0.5, "power": {"cpu": 100}},
        "green": KILOWATT | {"speed": 0.25, "carbon": 0, "power": {"cpu": 100}},
    }
    pools["free"]["carbon"] = 2000
    policy = {"scheduler": {"name": "forecast-driven", "weights": weights}, "predictor": "oracle"}
    assert play(tmp_path, [{}], pools, policy).jobs["device"]["a"] == f"{device}/0"


def test_an_empty_first_value_does_not_shift_the_clock(tmp_path):
    rows = [(f"2023-01-01 0{hour}:00", value) for hour, value in enumerate([None, 100, 500])]
    run = play(
        tmp_path, [{"duration_s": 3 * HOUR}], {"box": KILOWATT | {"carbon": "s"}}, **signal(tmp_path, rows)
    )
    assert run.summary["carbon_kg"] == approx(0.7)
