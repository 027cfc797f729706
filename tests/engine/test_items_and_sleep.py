"""Cold starts, caches and sleeping devices, in cases that can be worked out by hand."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from acting import CROSSING_S, LINK, TWO, acting, phases
from pytest import approx
from worlds import BOX, play, random_tasks, random_world, scenario

import sim

ITEMS = {"items": {"size": "1 GB", "setup": "30 s"}}
SLEEPY = BOX | {"boot": 60, "keep_alive": 100}
WHOLE = {"cpu_request": 4}


def needing(names, apart_s=100, **row):
    return [{"submit_s": apart_s * i, "duration_s": 10, "needs": name} | row for i, name in enumerate(names)]


def at(*times, **row):
    return [{"submit_s": time, "duration_s": 20} | row for time in times]


def switching(**actions):
    """First fit, and at each time (`at20`) one action."""
    times = {float(name[2:]): action for name, action in actions.items()}

    class Switching(sim.Greedy):
        def setup(self, cluster):
            for time in times:
                cluster.call_again(time)

        def revise(self, queue, cluster):
            return [times[cluster.now]] if cluster.now in times else []

    return Switching


# Items


def test_the_least_recently_used_item_makes_way(tmp_path):
    run = play(tmp_path, needing("xyxzxy"), {"box": BOX | {"cache": "2 GB"}}, workload=ITEMS)
    assert run.jobs["cold_starts"].tolist() == [1, 1, 0, 1, 0, 1]
    assert run.summary[["completion_mean_s", "cold_share"]].tolist() == approx([30, 4 / 6])
    assert phases(run) == [("setup", 0, 30, "next phase"), ("run", 30, 40, "completed")]


@pytest.mark.parametrize("seed", range(3))
def test_the_cold_starts_are_the_misses_of_a_plain_lru(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sizes, names = dict(zip("uvwxyz", rng.integers(1, 5, 6), strict=True)), rng.choice(list("uvwxyz"), 80)
    pd.DataFrame({"item": sizes.keys(), "size": sizes.values()}).to_csv(tmp_path / "items.csv", index=False)
    cache, misses = OrderedDict(), []
    for name in names:
        misses.append(name not in cache)
        cache[name] = sizes[name]
        cache.move_to_end(name)
        while sum(cache.values()) > 7:
            cache.popitem(last=False)
    items = {"items": {"path": str(tmp_path / "items.csv"), "setup": 5}}
    run = play(tmp_path, needing(names), {"box": BOX | {"cache": 7}}, workload=items)
    assert (run.jobs["completion_s"] == 15).tolist() == misses == (run.jobs["cold_starts"] > 0).tolist()


def test_jobs_that_need_an_item_meanwhile_share_the_wait(tmp_path):
    run = play(tmp_path, needing("xxx", 20), workload=ITEMS)
    assert run.ends == {"a": 40, "b": 40, "c": 50} and run.summary["cold_share"] == approx(2 / 3)


def test_an_item_in_use_stays_and_the_cache_shrinks_back(tmp_path):
    rows = needing("xyxy")
    rows[0]["duration_s"] = 1000
    run = play(tmp_path, rows, {"box": BOX | {"cache": 1}}, workload=ITEMS)
    assert run.jobs["cold_starts"].tolist() == [1, 1, 0, 1]


def test_a_pull_shares_its_link_with_an_input(tmp_path):
    rows = [{"needs": "x"}, {"input_gb": 1}]
    workload = {"items": {"size": 1, "setup": 30, "site": "slow"}, "origin": "slow", "pools": "fast"}
    run = play(tmp_path, rows, TWO, workload=workload, links=LINK)
    assert run.ends == approx({"a": 2 * CROSSING_S + 30 + 50, "b": 2 * CROSSING_S + 50})


def test_a_job_avoids_devices_that_cannot_get_or_hold_its_item(tmp_path):
    pools = {"small": BOX | {"cache": 0.5}, "apart": BOX, "home": BOX}
    workload, links = {"items": {"size": 1, "site": "home"}}, [LINK[0] | {"between": ["small", "home"]}]
    assert play(tmp_path, needing("x"), pools, workload=workload, links=links).jobs["device"]["a"] == "home/0"
    run = play(tmp_path, needing("x"), pools, workload=workload | {"pools": "small"})
    assert run.jobs["state"]["a"] == "rejected" and "item" in run.jobs["reason"]["a"]


def test_a_gang_waits_for_its_coldest_device(tmp_path):
    rows = [{"needs": "x", "duration_s": 10}, {"needs": "x", "submit_s": 100, "instances": 2} | WHOLE]
    assert play(tmp_path, rows, {"box": BOX | {"count": 2}}, workload=ITEMS).ends["b"] == 230


def test_a_device_that_fails_loses_its_items_even_during_a_set_up(tmp_path):
    pools = {"box": BOX | {"churn": [{"at": 20, "down": 5}, {"at": 80, "down": 5}]}}
    assert play(tmp_path, needing("xx"), pools, workload=ITEMS).ends == {"a": 65, "b": 140}


def test_a_migration_boots_its_target_and_sets_the_item_up_there(tmp_path):
    pools = {"box": BOX | {"count": 2, "boot": 60, "keep_alive": 10}}
    policy = acting(at50=lambda job: sim.Migrate(job, [1]))
    run = play(tmp_path, [{"needs": "x"}], pools, policy, ITEMS)
    assert run.ends["a"] == 50 + 60 + 30 + 80


def test_a_preempted_job_gives_up_its_pull(tmp_path):
    workload = {"items": {"size": 1, "site": "slow"}, "pools": "fast"}
    run = play(tmp_path, [{"needs": "x"}], TWO, acting(at5=sim.Preempt), workload, links=LINK)
    assert run.ends["a"] == approx(5 + CROSSING_S + 50)


def test_a_job_that_is_under_way_when_the_run_begins_has_its_item(tmp_path):
    rows = [{"needs": "x", "duration_s": 1000}, {"needs": "x", "submit_s": 600}]
    run = play(tmp_path, rows, workload=ITEMS, windows=500)
    assert run.jobs["completion_s"].to_dict() == {"b": 100}


def test_a_pull_over_a_dead_link_does_not_hang_the_run(tmp_path):
    (tmp_path / "link.csv").write_text("time_s,value\n0,1\n1,0\n")
    signals = {"link": {"source": "table", "path": str(tmp_path / "link.csv"), "unit": "Gbit/s"}}
    workload = {"items": {"size": 1, "site": "slow"}, "pools": "fast"}
    links = [LINK[0] | {"bandwidth": "link"}]
    run = play(tmp_path, [{"needs": "x"}], TWO, workload=workload, links=links, signals=signals)
    assert run.jobs["state"]["a"] == "unfinished"


def test_what_a_scheduler_sees_of_items_and_sleep(tmp_path):
    pools = {"box": BOX | {"count": 3, "boot": 60, "keep_alive": 100}}
    rows = needing("x") + [{"submit_s": time, "needs": "x"} for time in (10, 120, 500)]
    simulation, seen = sim.Simulation(scenario(tmp_path, rows, pools, workload=ITEMS)), []
    while simulation.advance():
        cluster, (job,) = simulation.cluster, simulation.queue
        views = cluster.cached(job), cluster.setup_s(job), cluster.asleep, cluster.boot_s
        seen.append([each.tolist()[:2] for each in views])
        simulation.apply(sim.Placement(job, [0]))
    assert seen == [
        [[False, False], [30, 30], [False, False], [0, 0]],
        [[False, False], [20, 30], [False, False], [0, 0]],
        [[True, False], [0, 30], [False, True], [0, 60]],
        [[False, False], [30, 30], [True, True], [60, 60]],
    ]


@pytest.mark.parametrize(
    ("rows", "items", "message"),
    [
        ([{}], {"setup": 1}, "no job needs one"),
        ([{"needs": "x"}], {"site": "moon"}, "'moon' is no site"),
        ([{"needs": "x"}, {"job": "a", "needs": "y"}], {"setup": 1}, "job 'a' need different items"),
        ([{"needs": "modle"}], "item,size\nmodel,1\n", "job 'a' needs 'modle', which is not in .*items.csv"),
        ([{"needs": "x"}], "item,size\nx,1\nx,2\n", "row 3: an earlier row gives this case another size"),
    ],
)
def test_bad_items_are_refused(tmp_path, rows, items, message):
    if isinstance(items, str):
        (tmp_path / "items.csv").write_text(items)
        items = str(tmp_path / "items.csv")
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, rows, workload={"items": items})


def test_an_edited_table_of_items_is_read_again(tmp_path):
    given = scenario(tmp_path, needing("x"), workload={"items": str(tmp_path / "items.csv")})
    for setup, completion_s in (("30 s", 40), ("1 min", 70)):
        (tmp_path / "items.csv").write_text(f"Item;Size;Setup\nx;500 MB;{setup}\n")
        assert (
            sim.run(given, tmp_path / "out", figures=False).summary["completion_mean_s"].item()
            == completion_s
        )


def test_edge_tasks_draw_their_items_by_popularity(tmp_path):
    workload = {"source": "edge-tasks", "count": 3000, "rate": "1 / min", "applications": 4, "popularity": 1}
    run = play(tmp_path, [], {"box": {"cores": 64, "memory": 64}}, workload=workload | {"items": {"size": 1}})
    shares = run.jobs["group"].value_counts(normalize=True).sort_index()
    assert shares.tolist() == approx([0.48, 0.24, 0.16, 0.12], abs=0.025) and run.summary["cold_starts"] == 4


# Sleep


def test_a_device_sleeps_after_its_keep_alive_and_boots_for_the_next_job(tmp_path):
    pools = {"box": SLEEPY | {"power": {"idle": 100, "sleep": 10, "cpu": 0}, "tier": "edge"}}
    pools["box"]["price"] = {"device": 3600, "energy": 0}
    run = play(tmp_path, at(0, 50, 1000), pools)
    assert run.summary["completion_mean_s"] == 40 and 3600 * run.summary["device_h"] == approx(250)
    assert run.summary["cost"] == approx(250) and run.summary["energy_kwh"] * 3.6e6 == approx(
        250 * 100 + 830 * 10
    )
    assert run.table("sleeps").values.tolist() == [["box/0", 170, 1000]]


def test_a_device_that_nothing_puts_to_sleep_keeps_its_items_and_costs_all_the_time(tmp_path):
    pools = {
        "box": BOX | {"count": 2, "boot": 60, "power": {"idle": 100, "sleep": 10, "cpu": 0}, "tier": "edge"}
    }
    pools["box"]["price"] = {"device": 3600, "energy": 0}
    run = play(tmp_path, needing("xx", 990), pools, workload=ITEMS)
    assert run.ends["b"] == 1000 and run.summary["cost"] == approx(2000)
    assert run.summary["energy_kwh"] * 3.6e6 == approx(50 * 100 + 1950 * 10)


def test_a_sleeping_device_loses_its_items(tmp_path):
    assert play(tmp_path, needing("xx", 500), {"box": SLEEPY}, workload=ITEMS).ends["b"] == 500 + 60 + 30 + 10


def test_without_any_keep_alive_a_waiting_job_still_gets_the_device_awake(tmp_path):
    assert play(tmp_path, at(0, 5, **WHOLE), {"box": SLEEPY | {"keep_alive": 0}}).ends == {"a": 20, "b": 40}


def test_jobs_share_a_boot(tmp_path):
    assert play(tmp_path, at(0, 500, 530), {"box": SLEEPY}).ends == {"a": 20, "b": 580, "c": 580}


def test_a_policy_wakes_a_device_early_and_puts_it_to_sleep(tmp_path):
    policy = switching(at30=sim.Sleep([0]), at460=sim.Wake([0]))
    run = play(tmp_path, at(0, 500), {"box": BOX | {"boot": 60}}, policy)
    assert run.ends["b"] == 540 and 3600 * run.summary["device_h"] == approx(30 + 80)


def test_a_device_that_is_away_is_not_awake(tmp_path):
    run = play(tmp_path, at(0, 1000), {"box": SLEEPY | {"churn": {"at": 100, "down": 200}}})
    assert 3600 * run.summary["device_h"] == approx(100 + 80)


def test_an_idle_device_that_is_awake_is_billed_at_the_signals_price(tmp_path):
    (tmp_path / "grid.csv").write_text("time_s,value\n0,1000\n60,2000\n2000,2000\n")
    signals = {"grid": {"source": "table", "path": str(tmp_path / "grid.csv")}}
    pools = {"box": SLEEPY | {"carbon": "grid", "power": {"idle": 3600, "sleep": 0, "cpu": 0}}}
    run = play(tmp_path, at(0, 1000), pools, signals=signals)
    assert run.summary["carbon_kg"] == approx((60 * 1 + (60 + 80) * 2) / 1000)


def test_holding_jobs_back_past_the_window_saves_no_device_hours(tmp_path):
    class Late(sim.Greedy):
        def place(self, job, sizes, cluster):
            return super().place(job, sizes, cluster) if cluster.now >= 200 else None

    pools, time = {"box": BOX | {"keep_alive": 0}}, {"measure": 100}
    hours = [
        play(tmp_path, at(10), pools, policy, time=time).summary["device_h"] for policy in (sim.Greedy, Late)
    ]
    assert hours == approx([20 / 3600] * 2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (sim.Sleep([0]), "box/0 holds a job"),
        (sim.Wake([7]), "no device 7"),
        (sim.Wake(0), "list of whole numbers"),
    ],
)
def test_an_illegal_action_on_devices_is_named(tmp_path, action, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, at(0), policy=switching(at10=action))


@pytest.mark.parametrize(
    ("seed", "policy"),
    list(
        enumerate(
            [
                *("easy-backfill", "tiresias", "c3-match", "warm-first", "target-utilization", "wake-ahead"),
                {"name": "forecast-driven", "migrate": True},
            ]
        )
    ),
)
def test_in_a_random_world_no_job_runs_on_a_device_that_sleeps_or_boots(tmp_path, seed, policy):
    world = random_world(tmp_path, seed)
    for pool in world["pools"].values():
        pool |= {"boot": 20, "keep_alive": 15, "cache": 2}
    rows = [row | {"needs": f"item-{int(row['job'][1:]) % 5}"} for row in random_tasks(seed, 80)]
    world["workload"]["items"] = {"size": 0.7, "setup": 4, "site": "cpu"}
    run = play(tmp_path, rows, policy={"scheduler": policy, "predictor": "history"}, **world)
    assert run.summary["jobs_unfinished"] == 0 and 0 < run.summary["cold_share"] < 1
    both = (
        run.table("segments")
        .astype({"device": str})
        .merge(run.table("sleeps"), on="device", suffixes=("", "_asleep"))
    )
    awake_s = both["end_s_asleep"] + 20 * (both["phase"] == "run") - 1e-6
    assert (
        len(both) and ((both["end_s"] <= both["start_s_asleep"] + 1e-6) | (both["start_s"] >= awake_s)).all()
    )


def test_a_device_that_never_sleeps_counts_its_window_and_no_more(tmp_path):
    for pool in (BOX, BOX | {"keep_alive": "1000 d"}):
        run = play(tmp_path, [WHOLE | {"duration_s": 3600}] * 4, {"box": pool}, time={"measure": 3600})
        assert run.summary["device_h"] == approx(1)


def test_preempting_does_not_dilute_the_cold_starts(tmp_path):
    policy = acting(at40=sim.Preempt, at50=sim.Preempt)
    run = play(tmp_path, [{"needs": "x"}], policy=policy, workload=ITEMS)
    assert run.summary[["preemptions", "cold_share"]].tolist() == [2, 1]


def test_a_job_that_follows_another_also_waits_for_a_warm_device(tmp_path):
    rows = [
        WHOLE | {"needs": "x", "duration_s": 125},
        {"duration_s": 150},
        WHOLE | {"needs": "x", "after": "b"},
    ]
    run = play(tmp_path, rows, {"box": BOX | {"count": 2}}, "warm-first", ITEMS)
    assert run.ends["c"] == approx(255)


def test_items_may_be_numbers_that_pandas_has_saved_as_floats(tmp_path):
    (table := tmp_path / "items.csv").write_text("item,setup\n1,30\n")
    run = play(tmp_path, needing([1, None]), workload={"items": str(table)})
    assert run.ends == {"a": 40, "b": 110}


def test_an_autoscaler_keeps_no_device_awake_that_no_job_can_use(tmp_path):
    pools, policy = {"spare": BOX, "box": BOX}, {"name": "keep-alive", "min_devices": 1}
    run = play(tmp_path, at(0, 3580), pools, policy, {"pools": ["box"]})
    assert run.summary["device_h"] == approx(1, abs=1e-3)
