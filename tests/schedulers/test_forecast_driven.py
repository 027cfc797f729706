"""`forecast-driven` in cases that can be worked out by hand, and its dial on a generated trace."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import owner, owner_from_start, play, scenario, seeds

import sim
from schedulers.forecast_driven import ForecastDriven, placing
from schedulers.forecast_driven.price import AIM, Price
from schedulers.forecast_driven.sizing import TYPICAL, cheapest
from schedulers.shared.run_times import UNKNOWN_S
from sim.scheduling.caller import Caller
from sim.scheduling.notes import Changes

PI = {"tier": "edge", "cores": 4, "memory": 4, "owner_load": "o"}
IDLE, BUSY = (0, 0), (3.9, 0)


class Wide(sim.Predictor):
    """Typically half the requested memory and a quarter of the card, and at worst all of both."""

    needs_calibration = False

    def predict(self, tasks, quantile=None):
        worst = quantile > 0.9
        gpu = tasks["gpu_request"] * (1 if worst else 0.25)
        memory = tasks["memory_request"] * (1 if worst else 0.5)
        return pd.DataFrame({"memory_peak": memory, "gpu_use": gpu, "gpu_memory_peak": 16 * gpu})


WIDE = {"scheduler": "forecast-driven", "predictor": Wide}
ORACLE = {"scheduler": "forecast-driven", "predictor": "oracle", "forecaster": "oracle"}
HALF_USED = {"cpu_request": 0.1, "memory_request": 4, "memory_use": 2, "duration_s": 1000}


def starts(run):
    return run.jobs["start_s"].tolist()


def test_jobs_share_one_margin(tmp_path):
    # Each has 2 GB and a margin of 2. Padded, 5 would fit in 20 GB. Pooled, 7 do: 2·7 + 2·√7 = 19.3.
    # Once monitoring has shown those, an eighth does: 16 + √(7 · 0.5² + 2²) = 18.4. A ninth would need 20.4.
    run = play(tmp_path, [HALF_USED] * 9, {"box": {"cores": 4, "memory": 20}}, WIDE)
    assert starts(run)[:8] == [0] * 7 + [5]
    assert starts(run)[8] == 5 + UNKNOWN_S  # it is overdue, and the 4 GB that are left hold its request
    assert run.summary["memory_fit"] == approx(1)  # the margin is allocated to nobody


def test_a_tasks_instances_overshoot_together(tmp_path):
    # As five jobs they would fit beside the first: 12 + 2·√6 = 16.9. As one they need 12 + √(2² + 10²) = 22.2.
    run = play(tmp_path, [HALF_USED, HALF_USED | {"instances": 5}], {"box": {"cores": 4, "memory": 20}}, WIDE)
    assert starts(run)[1] >= 1000
    assert run.summary["jobs_completed"] == 2


def test_an_overdue_job_brings_its_own_margin(tmp_path):
    # The gang's pooled margin never fits beside the job of ten hours: 2 + 4 · 2 + √(0.5² + 8²) > 18. Its requests
    # do, and it is overdue once three jobs have started after it came. It then waits for its expected run time.
    rows = [HALF_USED | {"duration_s": 36_000}, HALF_USED | {"instances": 4, "submit_s": 1}]
    rows += [{"submit_s": 100 * i, "duration_s": 1, "memory_request": 0.1} for i in range(1, 9)]
    assert starts(play(tmp_path, rows, {"box": {"cores": 4, "memory": 18}}, WIDE))[1] == approx(
        301 + UNKNOWN_S
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_limit_is_the_cheapest_of_all(seed):
    typical, factor, kill = np.random.default_rng(seed).lognormal([0, -1, 2], [1, 1, 3])
    high, limits = typical * (1 + factor), typical * np.geomspace(1, 1e3, 100_000)
    between = np.exp(np.interp(np.log(limits), np.log([typical, high]), np.log([1 - TYPICAL, 0.005])))
    costs = limits + kill * np.where(limits < high, between, 0.005 * high / limits)
    assert cheapest(typical, high, 0.005, kill) == approx(limits[costs.argmin()], rel=1e-3)


def test_a_short_job_gets_a_wider_limit_than_a_long_one(tmp_path):
    rows = [
        {"group": "g", "submit_s": i, "memory_request": 8, "memory_use": 1 + i % 5 / 10} for i in range(200)
    ]
    for i, row in enumerate(rows):
        row |= {"user": "u", "group": "long" if i % 2 else "short", "duration_s": 5 if i % 2 else 0.05}
    policy = {"scheduler": "forecast-driven", "predictor": "history"}
    run = play(
        tmp_path,
        rows,
        {"box": {"cores": 99, "memory": 999}},
        policy,
        enforcement="strict",
        time={"train": 0.7},
    )
    limits = (
        run.table("segments").merge(run.table("jobs")[["id", "duration_s"]], on="id").groupby("duration_s")
    )
    short, long = limits["memory"].mean()
    assert 1.3 < long < 2 and short > 3 * long


def test_the_price_settles_where_the_harm_is_as_aimed():
    rng, price, harmed = np.random.default_rng(0), Price(0.01, 0.2), 0
    for _ in range(100_000):
        harmed += (harm := rng.random() < 0.05 * math.exp(-price.log))
        price.steer(harm, 1)
    assert harmed / 100_000 == approx(AIM * 0.01, rel=0.03)


def crowd(scale):
    """Jobs of one core keep three of the four busy for 1,000 s, and one job needs all four."""
    rows = [{"job": f"s{i}", "submit_s": scale * 3 * i, "duration_s": scale * 10} for i in range(330)]
    return [*rows, {"job": "wide", "submit_s": scale * 31, "duration_s": scale * 50, "cpu_request": 4}]


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_wide_job_is_not_starved_at_any_time_scale(tmp_path, scale):
    # Three jobs start by 39 s, and the last of them ends at 49 s. Monitoring may lag by a step or two.
    assert play(tmp_path, crowd(scale), policy=ORACLE).jobs.loc["wide", "start_s"] == approx(
        49 * scale, abs=12
    )
    assert play(tmp_path, crowd(scale)).jobs.loc["wide", "start_s"] > 990 * scale


def test_its_reservation_serves_any_order(tmp_path):
    policy = {"name": "greedy", "order": "smallest-first", "reserve": "forecast-driven"}
    assert play(tmp_path, crowd(1), policy={"scheduler": policy, "predictor": "oracle"}).ends[
        "wide"
    ] == approx(99)


def test_a_large_service_starts_while_a_device_is_still_whole(tmp_path):
    rows = [{"cpu_request": cores} for cores in (1, 1, 4, 1)]
    run = play(
        tmp_path, rows, {"box": {"count": 2, "cores": 4, "memory": 16}}, "forecast-driven", {"service": True}
    )
    assert run.summary["availability"] == 1


def test_a_job_waits_out_a_busy_link(tmp_path):
    # b would share the link with a, and lose 10 s by that. It waits, and takes the core that comes free nearby.
    rows = [{"job": "near", "duration_s": 8, "input_gb": 0, "submit_s": 0}, {"submit_s": 1}, {"submit_s": 2}]
    pools = {"near": {"cores": 1, "memory": 4}, "far": {"cores": 4, "memory": 4, "speed": 0.9}}
    link = {"between": ["near", "far"], "bandwidth": f"{8 * 2**30 / 10} bit/s"}
    run = play(tmp_path, rows, pools, ORACLE, {"origin": "near", "input": "1 GB"}, links=[link])
    assert run.jobs.loc["c", ["device", "start_s"]].tolist() == ["near/0", 10]
    assert run.ends["b"] == approx(11 + 100 / 0.9)


def test_a_job_that_has_waited_is_sized_by_what_was_learnt_meanwhile(tmp_path):
    rows = [{"group": "g", "memory_request": 8, "memory_use": 1, "cpu_request": 4}] * 12
    policy = {"scheduler": "forecast-driven", "predictor": "history"}
    held = (
        play(tmp_path, rows, policy=policy, time={"batch": 10})
        .table("segments")
        .sort_values("start_s")["memory"]
    )
    assert held.iloc[0] == 8 and held.iloc[-1] < 1.5


def revising(act):
    """`forecast-driven`, which also does this to the oldest job at 20 s."""

    class Revising(ForecastDriven):
        period_s = 20

        def revise(self, queue, cluster):
            if cluster.now == 20:
                yield act(cluster.running()[0].job)

    return WIDE | {"scheduler": Revising}


def test_a_margin_follows_a_resize(tmp_path):
    # a has 2 GB and a margin of 2, and b needs 2 + 2 + √(0.5² + 2²) = 6.06 GB beside it.
    # With 3 GB, a's margin is 1, and b needs 3 + 2 + √(0.25² + 2²) = 7.02. With the old margin, 7.06.
    rows, pools = [HALF_USED, HALF_USED | {"submit_s": 30}], {"box": {"cores": 4, "memory": 7.04}}
    policy = revising(lambda job: sim.Resize(job, [sim.Resources(0.1, 3)]))
    assert starts(play(tmp_path, rows, pools, policy)) == [0, 30]


@pytest.mark.parametrize("ended", [[], [{"job": "a", "duration_s": 1, "memory_request": 0.01}]])
def test_a_margin_moves_with_its_job(tmp_path, ended):
    # Only an empty device takes b or c: beside a, either would need 6.06 GB.
    rows = [HALF_USED, *ended, *[HALF_USED | {"job": job, "submit_s": 30} for job in "bc"]]
    pools = {"box": {"count": 2, "cores": 4, "memory": 6.03}}
    run = play(tmp_path, rows, pools, revising(lambda job: sim.Migrate(job, [1])))
    assert run.jobs.loc["b", ["device", "start_s"]].tolist() == ["box/0", 30]
    assert run.jobs.loc["c", "start_s"] >= 1000


def test_it_is_asked_to_revise_only_if_it_may_migrate():
    assert not Caller(ForecastDriven(), "").interests.revises
    assert Caller(ForecastDriven(migrate=True), "").interests.revises


class Afresh(sim.Scheduler):
    """A new scheduler for each round, as on a live cluster."""

    quantiles = ForecastDriven().quantiles

    def schedule(self, queue, cluster):
        queue.arrived = list(queue)
        (caller := Caller(ForecastDriven(), "")).setup(cluster)
        return caller.actions(queue, cluster, Changes(list(queue)))


@pytest.mark.parametrize("scheduler", ["forecast-driven", Afresh])
def test_monitored_use_counts_when_it_is_above_the_allocation(tmp_path, scheduler):
    rows = [HALF_USED | {"memory_use": 15}, HALF_USED | {"submit_s": 10}]
    run = play(tmp_path, rows, policy=WIDE | {"scheduler": scheduler}, decisions=True)
    assert starts(run)[1] >= 1000
    assert run.summary["memory_kills"] == 0
    assert run.table("decisions")["why"].str.contains("too small a margin").any()


def test_a_hard_limit_includes_the_whole_margin(tmp_path):
    rows = [HALF_USED | {"memory_use": 3.9}] * 6
    run = play(tmp_path, rows, {"box": {"cores": 4, "memory": 20}}, WIDE, enforcement="strict")
    assert starts(run) == [0] * 5 + [1000]
    assert run.summary["memory_kills"] == 0


def test_shares_of_a_card_carry_their_part_of_the_margin(tmp_path):
    # A request of 0.64 is typically 0.16, and gets 0.16 + 0.48 · √0.16 = 0.352 of the card.
    rows = [{"gpu_request": 0.64, "gpu_use": 0.16}] * 3
    run = play(tmp_path, rows, {"box": {"cores": 4, "memory": 16, "gpus": 1}}, WIDE)
    assert starts(run) == [0, 0, 100]
    assert run.summary["gpu_fit"] == approx(0.16 / 0.352)


def test_without_a_predictor_it_allocates_the_request(tmp_path):
    run = play(tmp_path, [HALF_USED] * 5, policy="forecast-driven")
    assert starts(run) == [0] * 4 + [1000]
    assert run.summary["memory_fit"] == approx(0.5)


def test_the_job_that_holds_least_for_least_long_goes_first(tmp_path):
    rows = [{"cpu_request": cores, "duration_s": s} for cores, s in [(4, 100), (4, 10), (1, 200)]]
    assert play(tmp_path, rows, policy=ORACLE).ends == approx({"b": 10, "c": 210, "a": 310})


def test_large_machines_are_kept_whole(tmp_path):
    pools = {
        "large": {"count": 2, "cores": 64, "memory": 64, "gpus": 8},
        "small": {"cores": 8, "memory": 8, "gpus": 2},
    }
    rows = [{"gpu_request": 1, "instances": 2, "submit_s": s} for s in (0, 1, 2)] + [
        {"gpu_request": 8, "submit_s": 3}
    ]
    assert starts(play(tmp_path, rows, pools, "forecast-driven")) == [0, 1, 2, 3]


@pytest.mark.parametrize(("duration_s", "device", "end_s"), [(20, "near/0", 40), (200, "far/0", 250)])
def test_only_a_long_job_is_worth_its_transfer(tmp_path, duration_s, device, end_s):
    box = {"cores": 4, "memory": 4}
    run = play(
        tmp_path,
        [{"duration_s": duration_s}],
        {"far": box, "near": box | {"speed": 0.5}},
        ORACLE,
        {"origin": "near", "input": "1 GB"},
        links=[{"between": ["near", "far"], "bandwidth": f"{8 * 2**30 / 50} bit/s"}],
    )
    assert (run.jobs.loc["a", "device"], run.ends["a"]) == (device, approx(end_s))


@pytest.mark.parametrize(
    ("forecaster", "device", "end_s"), [("oracle", "slow/0", 200), ("last-value", "pi/0", 380)]
)
def test_an_owner_who_is_about_to_return(tmp_path, forecaster, device, end_s):
    # From 30 s to 310 s the owner takes all the cores. The last value cannot see that coming.
    steps = [IDLE] * 6 + [(4, 0)] * 56 + [IDLE] * 200
    pools = {"pi": PI, "slow": {"cores": 4, "memory": 4, "speed": 0.5}}
    run = play(
        tmp_path,
        [{}],
        pools,
        ORACLE | {"forecaster": forecaster},
        recordings={"o": owner_from_start(tmp_path, steps)},
    )
    assert (run.jobs.loc["a", "device"], run.ends["a"]) == (device, approx(end_s))


def test_a_job_waits_for_the_device_that_meets_its_deadline(tmp_path):
    pools = {"fast": {"cores": 1, "memory": 4}, "slow": {"cores": 1, "memory": 4, "speed": 0.25}}
    rows = [{"duration_s": 30, "deadline_s": 50}, {"submit_s": 1, "deadline_s": 200}]
    run = play(tmp_path, rows, pools, ORACLE, decisions=True)
    assert (run.jobs.loc["b", "device"], run.ends["b"]) == ("fast/0", approx(130))
    assert run.table("decisions")["why"].str.contains("can still wait").any()


def test_a_job_that_cannot_meet_its_deadline_still_runs(tmp_path):
    steps = [BUSY] * 100
    run = play(
        tmp_path,
        [{"deadline_s": 150}],
        {"pi": PI},
        ORACLE,
        recordings={"o": owner_from_start(tmp_path, steps)},
    )
    assert starts(run)[0] <= 50
    assert run.ends["a"] == approx(starts(run)[0] + 1000)


def test_held_jobs_all_run_once_a_lost_device_returns(tmp_path):
    rows = [HALF_USED | {"memory_request": 4 + i / 100, "duration_s": 100} for i in range(40)]
    pools = {"box": {"cores": 4, "memory": 20, "churn": {"at": 50, "down": 500}}}
    assert play(tmp_path, rows, pools, WIDE).summary["jobs_completed"] == 40


@pytest.mark.parametrize("enforcement", ["borrow", "strict"])
def test_more_risk_buys_shorter_waits_with_more_kills(tmp_path, enforcement):
    rng, jobs = np.random.default_rng(0), 2100
    rows = [
        {"submit_s": 6 * i, "cpu_request": 0.1, "memory_request": 8, "memory_use": use, "group": "g"}
        for i, use in enumerate(rng.lognormal(0, 0.6, jobs))
    ]
    risks = [0.01, 0.03, 0.1]
    given = scenario(
        tmp_path, rows, policy={"scheduler": {"name": "forecast-driven"}, "predictor": "history"}
    )
    given |= {
        "enforcement": enforcement,
        "time": {"train": 0.3},
        "sweep": {"policies.p.scheduler.risk": risks},
    }
    summary = sim.run(given, tmp_path / "out", figures=False).summary
    assert (np.diff(summary["killed_share"]) > 0).all()
    assert (summary["killed_share"] <= risks).all()
    assert (np.diff(summary["wait_mean_s"]) < 0).all()


@pytest.mark.parametrize("risk", [0, 1, -0.1, math.nan])
def test_risk_is_a_share(risk):
    with pytest.raises(ValueError, match="between 0 and 1"):
        ForecastDriven(risk)


@pytest.mark.parametrize(("slack", "instances"), [(1.05, 1), (2, 40), (None, 1)])
def test_weighing_only_the_contenders_decides_as_weighing_all(tmp_path, monkeypatch, slack, instances):
    rng = np.random.default_rng(0)
    steps = np.repeat(rng.uniform(0, [4, 2], (60, 2)) * (rng.random((60, 1)) < 0.6), 30, axis=0)
    world = {
        "pools": {"pi": PI | {"count": 200}},
        "recordings": {"o": owner(tmp_path, steps)},
        "policy": ORACLE,
    }
    rows = [
        {"submit_s": 7 * i, "duration_s": work_s, "cpu_request": 2, "instances": instances}
        | ({"deadline_s": slack * work_s} if slack else {})
        for i, work_s in enumerate(rng.uniform(20, 90, 30))
    ]
    pruned, weigh, asked = play(tmp_path, rows, **world), placing._with_owners, []
    monkeypatch.setattr(placing, "_with_owners", lambda *given: asked.append(1) or weigh(*given[:-1], 200))
    pd.testing.assert_frame_equal(pruned.jobs, play(tmp_path, rows, **world).jobs)
    assert asked


@pytest.mark.parametrize("seed", seeds(2, 12))
@pytest.mark.parametrize("enforcement", ["strict", "borrow"])
def test_no_gang_is_left_waiting_on_an_empty_cluster(tmp_path, enforcement, seed):
    """Many of these gangs have deadlines, and some fit only when nothing else runs."""
    noisy = {"name": "noisy", "predictor": "oracle", "spread": 0.5}
    policies = {
        name: {"scheduler": name, "predictor": noisy} for name in ("forecast-driven", "predicted-size")
    }
    settings = {"seeds": seed + 1, "enforcement": enforcement, "policies": policies, "decisions": False}
    results = sim.run(
        Path(__file__).parents[1] / "golden/strict.yaml", tmp_path, settings=settings, figures=False
    )
    assert not results.summary["jobs_unfinished"].any()
