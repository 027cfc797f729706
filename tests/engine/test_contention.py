"""Hand-worked cases of sharing cores and cards."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from worlds import Sized, play

from sim.engine.devices.contention import fair_shares

GPU = {"box": {"cores": 32, "memory": 64, "gpus": 2}}


def test_a_lone_job_gives_every_metric(tmp_path):
    job = {"cpu_request": 2, "cpu_use": 0.5, "memory_request": 4, "memory_use": 5}
    row = play(tmp_path, [job]).summary
    assert row[["cpu_efficiency", "cpu_shortfall", "cpu_fit", "cpu_utilization"]].tolist() == [
        0.25,
        0,
        0.25,
        0.125,
    ]
    assert row[["memory_efficiency", "memory_shortfall", "memory_fit"]].tolist() == approx([1, 0.2, 0.8])
    assert row["cpu_over_allocated_h"] == approx(1.5 * 100 / 3600)
    assert row["memory_under_allocated_h"] == approx(100 / 3600)
    assert row[["gpu_fit", "gpu_utilization", "deadline_miss_share"]].isna().all()
    assert row[["overutilized_share", "underutilized_share"]].tolist() == [0, 0]  # memory is at 31%
    assert row[["completion_mean_s", "wait_mean_s", "slowdown_mean", "basis"]].tolist() == [
        100,
        0,
        1,
        "measured",
    ]


def test_idle_cores_are_borrowed(tmp_path):
    assert play(tmp_path, [{"cpu_use": 4}]).ends == {"a": 100}


def test_cores_are_shared_by_allocation(tmp_path):
    # Both want 4 cores and get 3 and 1. When a ends at 400/3 s, b has done a third, and does the rest alone.
    run = play(tmp_path, [{"cpu_request": 3, "cpu_use": 4}, {"cpu_request": 1, "cpu_use": 4}])
    assert run.ends == approx({"a": 400 / 3, "b": 200})
    assert run.summary["cpu_utilization"] == approx(1)
    assert run.summary["overutilized_share"] == approx(2 / 3)
    assert run.summary["cpu_shortfall"] == approx((400 / 3 + 3 * 200) / (4 * 400 / 3 + 4 * 200))
    assert run.jobs["stretch"].tolist() == approx([4 / 3, 2])
    assert run.summary["slowed_share"] == 0.5


def test_what_one_leaves_goes_to_the_others(tmp_path):
    # a takes its 0.5, and b and c split 3.5 evenly: half of what they want.
    rows = [{"cpu_request": 2, "cpu_use": 0.5, "duration_s": 1000}, {"cpu_use": 3.5}, {"cpu_use": 3.5}]
    assert play(tmp_path, rows).ends == approx({"a": 1000, "b": 200, "c": 200})


def test_zero_demand_holds_nothing_back(tmp_path):
    assert play(tmp_path, [{"cpu_use": 0}, {"cpu_use": 8}]).ends == approx({"a": 100, "b": 200})


def test_shares_contend_on_their_own_card_only(tmp_path):
    # a and b fill card 0 and want 1.6 of it. c has card 1.
    run = play(tmp_path, [{"gpu_request": 0.5, "gpu_use": 0.8}] * 3, GPU)
    assert run.ends == approx({"a": 160, "b": 160, "c": 100})
    assert run.summary["gpu_utilization"] == approx(3 * 80 / (2 * 160))


def test_the_worst_resource_sets_the_pace(tmp_path):
    pool = {"box": {"cores": 4, "memory": 16, "gpus": 1, "speed": 2}}
    run = play(tmp_path, [{"cpu_use": 5, "gpu_request": 1, "gpu_use": 2}], pool)
    assert run.ends == approx({"a": 100})  # speed 2 × half the card it wants
    assert run.summary["cpu_utilization"] == approx(2.5 / 4)


def test_a_share_must_fit_on_one_card(tmp_path):
    # 0.4 is left on each card, which is no room for a third 0.6.
    assert play(tmp_path, [{"gpu_request": 0.6}] * 3, GPU).ends == {"a": 100, "b": 100, "c": 200}


def test_several_cards_are_whole_cards_of_one_device(tmp_path):
    pools = {"box": GPU["box"] | {"count": 2}}
    rows = [{"gpu_request": 0.1}, {"gpu_request": 1.5}, {"gpu_request": 2, "duration_s": 10}]
    run = play(tmp_path, rows, pools)
    assert run.jobs["device"].tolist() == ["box/0", "box/1", "box/0"]
    assert run.ends == {"a": 100, "b": 100, "c": 110}


def test_a_gang_waits_for_room_for_all(tmp_path):
    rows = [
        {"cpu_request": 2},
        {"instances": 3, "submit_s": 1, "duration_s": 10},
        {"submit_s": 2, "duration_s": 5},
    ]
    run = play(tmp_path, rows)
    assert run.ends == {"a": 100, "b": 110, "c": 7}
    assert run.summary[["wait_mean_s", "wait_max_s"]].tolist() == [33, 99]


def test_a_gang_moves_with_its_slowest_running_instance(tmp_path):
    # The short task is on the half-speed device. It ends at 100 s, and frees the long one, which has 150 to go.
    pools = {"fast": {"cores": 3, "memory": 8}, "slow": {"cores": 2, "memory": 8, "speed": 0.5}}
    rows = [
        {"job": "g", "cpu_request": 3, "duration_s": 200},
        {"job": "g", "cpu_request": 2, "duration_s": 50},
    ]
    run = play(tmp_path, [*rows, {"job": "next", "cpu_request": 2, "duration_s": 10}], pools)
    assert run.ends == approx({"g": 250, "next": 120})
    assert run.summary["cpu_utilization"] == approx((3 * 200 + 2 * 100 + 2 * 20) / (5 * 250))
    assert run.jobs.loc["g", "stretch"] == approx(1)


def test_strict_enforcement_throttles_on_an_idle_device(tmp_path):
    rows = [{"cpu_use": 2}, {"gpu_request": 0.25, "gpu_use": 1}]
    run = play(tmp_path, rows, GPU, enforcement="strict")
    assert run.ends == approx({"a": 200, "b": 400})
    assert run.summary["cpu_utilization"] == approx((2 * 100 + 100) / (32 * 400))


def test_strict_enforcement_on_an_overcommitted_device(tmp_path):
    # Each may have 4 of the 8 cores that it wants, and the device has 2 for each.
    pool = {"box": {"cores": 4, "memory": 16, "overcommit": 2}}
    run = play(tmp_path, [{"cpu_request": 4, "cpu_use": 8}] * 2, pool, enforcement="strict")
    assert run.ends == approx({"a": 400, "b": 400})


def test_overcommitted_cards_are_shared(tmp_path):
    pool = {"box": {"cores": 8, "memory": 16, "gpus": 1, "overcommit": 2}}
    assert play(tmp_path, [{"gpu_request": 1}] * 3, pool).ends == approx({"a": 200, "b": 200, "c": 300})


def test_the_minimum_allocation_is_a_hundredth(tmp_path):
    run = play(tmp_path, [{}], policy=Sized(cpu=0), enforcement="strict")
    assert run.ends == approx({"a": 10_000})


def water_level(demands, weights, supply):
    low, high = 0, 1e12
    for _ in range(120):
        level = (low + high) / 2
        low, high = (level, high) if np.minimum(demands, level * weights).sum() < supply else (low, level)
    return high


def ends_event_by_event(submit_s, work_s, demands, weights, cores):
    """Processor sharing, with every job's pace worked out anew at every event."""
    left, ends, now = work_s.copy(), np.full(len(work_s), np.nan), 0.0
    while np.isnan(ends).any():
        on = (submit_s <= now) & np.isnan(ends)
        pace = on * np.minimum(water_level(demands[on], weights[on], cores) * weights / demands, 1)
        done_s = now + np.divide(left, pace, out=np.full(len(left), np.inf), where=on)
        later = min(done_s.min(), submit_s[submit_s > now].min(initial=np.inf))
        left, ends[done_s == later], now = left - pace * (later - now), later, later
    return ends


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start_s", [0, 80_000])
def test_a_crowded_device_matches_processor_sharing(tmp_path, seed, start_s):
    """Jobs join and leave the virtual clock as the level passes their demands. Some have no cores allocated."""
    rng = np.random.default_rng(seed)
    submit_s, work_s = start_s + np.sort(rng.uniform(0, 600, 80)), rng.uniform(5, 100, 80)
    requests, demands = rng.choice([0, 0.5, 1, 2], 80), rng.uniform(0.1, 2.5, 80)
    columns = {"submit_s": submit_s, "duration_s": work_s, "cpu_request": requests, "cpu_use": demands}
    rows = [
        {"job": f"j{i}", "memory_use": 0.5, "memory_peak": 1} | {name: it[i] for name, it in columns.items()}
        for i in range(80)
    ]
    run = play(tmp_path, rows, {"box": {"cores": 8, "memory": 100, "overcommit": 20}})
    expected = ends_event_by_event(submit_s, work_s, demands, np.maximum(requests, 1e-6), 8)
    assert (expected - submit_s > 1.5 * work_s).sum() > 10
    assert [run.ends[f"j{i}"] for i in range(80)] == approx(expected.tolist(), rel=0, abs=1e-6)


@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0.01, 9)), min_size=1, max_size=8), st.floats(0, 30))
def test_fair_shares_match_a_search_for_the_water_level(pairs, supply):
    demands, weights = np.array(pairs).T.copy()
    got = fair_shares(demands, weights, np.array([supply]))[0][:, 0] * demands
    assert got == approx(np.minimum(demands, water_level(demands, weights, supply) * weights), abs=1e-7)


@pytest.mark.parametrize(("threshold", "share"), [(0.5, 0.5), (0.75, 0)])
def test_thresholds_can_be_set(tmp_path, threshold, share):
    run = play(tmp_path, [{"cpu_use": 2}, {"duration_s": 200}], thresholds={"over": threshold})
    assert run.summary[["overutilized_share", "underutilized_share"]].tolist() == [share, 0.5]


def test_the_task_with_less_choice_gets_its_device(tmp_path):
    pools = {"x": {"cores": 4, "memory": 8}, "y": {"cores": 4, "memory": 2}}
    rows = [
        {"job": "g", "cpu_request": 4, "memory_request": 2},
        {"job": "g", "cpu_request": 2, "memory_request": 8},
    ]
    assert play(tmp_path, rows, pools).jobs.loc["g", ["state", "device"]].tolist() == ["completed", "y/0"]
