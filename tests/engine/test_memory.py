"""Hand-worked cases of memory's two levels, kills and retries."""

import pytest
from pytest import approx
from worlds import Sized, play

CARD = {"box": {"cores": 8, "memory": 64, "gpus": 1, "gpu_memory": 16}}


def allocations(run, job):
    log = run.table("decisions")
    return (
        log.loc[(log["job"] == job) & (log["event"] == "placed"), "why"].str.extract(r"\((.*?)\)")[0].tolist()
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_levels_keep_the_mean_and_the_peak(tmp_path, seed):
    run = play(tmp_path, [{"memory_request": 8, "memory_use": 3, "memory_peak": 8}], seeds=seed)
    assert run.summary["memory_utilization"] == approx(3 / 16)
    levels = run.table("timeline")["memory_demanded"]
    assert levels.iloc[0] < 3 and levels.iloc[-1] == approx(8) and levels.round(9).nunique() <= 3


def test_the_instance_furthest_over_is_killed_and_retried(tmp_path):
    # At 40 s the device would hold 10 + 8. a is 8 over and goes. It needs 1.2 × 10, so it waits for b's end.
    rows = [{"memory_request": 2, "memory_use": 10}, {"submit_s": 40, "memory_request": 7, "memory_use": 8}]
    run = play(tmp_path, rows, decisions=True)
    assert run.ends == {"a": 240, "b": 140}
    assert allocations(run, "a") == ["1 cores, 2 GB, 0 GPUs", "1 cores, 12 GB, 0 GPUs"]
    assert run.summary[["memory_kills", "killed_share", "wait_mean_s", "completion_mean_s"]].tolist() == [
        1,
        0.5,
        50,
        170,
    ]
    assert run.summary["lost_work_h"] == approx(40 / 3600)
    assert run.summary["memory_fit"] == approx((2 * 40 + 7 * 100 + 10 * 100) / (10 * 40 + 8 * 100 + 12 * 100))


def test_a_gang_dies_together(tmp_path):
    pools = {"box": {"count": 2, "cores": 4, "memory": 16}}
    rows = [
        {"instances": 2, "cpu_request": 3, "memory_use": 10},
        {"submit_s": 30, "memory_request": 8, "duration_s": 20},
    ]
    run = play(tmp_path, rows, pools)
    assert run.ends == {"a": 150, "b": 50}
    assert run.summary["lost_work_h"] == approx(2 * 30 / 3600)


def test_strict_kills_at_the_step_and_doubles(tmp_path):
    job = {"memory_request": 5, "memory_use": 4, "memory_peak": 6}
    run = play(tmp_path, [job], enforcement="strict", decisions=True)
    assert allocations(run, "a") == ["1 cores, 5 GB, 0 GPUs", "1 cores, 10 GB, 0 GPUs"]
    lost_s = run.summary["lost_work_h"] * 3600
    assert 100 / 3 < lost_s < 100 and run.ends["a"] == approx(lost_s + 100)


def test_a_retry_gets_no_more_than_a_device_holds(tmp_path):
    run = play(tmp_path, [{"memory_request": 10, "memory_use": 15}], enforcement="strict", decisions=True)
    assert allocations(run, "a")[-1] == "1 cores, 16 GB, 0 GPUs"
    assert run.ends == {"a": 100}


def test_a_gangs_retry_still_fits(tmp_path):
    run = play(tmp_path, [{"instances": 3, "memory_request": 4, "memory_use": 4.4}], enforcement="strict")
    assert run.jobs.loc["a", ["state", "memory_kills"]].tolist() == ["completed", 1]


@pytest.mark.parametrize("retries", [0, 2])
def test_a_job_that_can_never_fit_fails_at_the_limit(tmp_path, retries):
    run = play(tmp_path, [{"memory_use": 20}, {}], retries=retries)
    assert run.jobs["state"].tolist() == ["failed", "completed"]
    assert run.summary[["memory_kills", "jobs_failed", "incomplete"]].tolist() == [retries + 1, 1, True]


def test_overcommit_evicts_where_nobody_is_over(tmp_path):
    pool = {"box": {"cores": 4, "memory": 16, "overcommit": 1.5}}
    run = play(tmp_path, [{"memory_request": 10}, {"memory_request": 10, "submit_s": 10}], pool)
    assert run.ends == {"a": 100, "b": 200}
    assert run.summary[["memory_kills", "overcommit_evictions"]].tolist() == [0, 1]


def test_shrinking_gpu_shares_pays_until_the_card_is_full(tmp_path):
    rows = [
        {"gpu_request": 1, "gpu_use": 0.3, "gpu_memory_peak": gb, "submit_s": t}
        for gb, t in ((10, 0), (5, 20))
    ]
    assert play(tmp_path, rows, CARD, Sized(gpu=0.5)).ends == {"a": 100, "b": 120}
    # With 7 GB for b the card would hold 17. a is 2 GB over its half, and comes back for a whole card.
    rows[1]["gpu_memory_peak"] = 7
    run = play(tmp_path, rows, CARD, Sized(gpu=0.5), decisions=True)
    assert run.ends == {"a": 220, "b": 120}
    assert allocations(run, "a") == ["1 cores, 1 GB, 0.5 GPUs", "1 cores, 1 GB, 1 GPUs"]
    assert run.summary["lost_work_h"] == approx(20 / 3600)


def test_too_much_for_a_small_card_moves_to_a_larger(tmp_path):
    pools = {"small": CARD["box"], "large": CARD["box"] | {"gpu_memory": 32}}
    run = play(tmp_path, [{"gpu_request": 1, "gpu_memory_peak": 20}], pools)
    assert run.jobs.loc["a", ["state", "device", "memory_kills"]].tolist() == ["completed", "large/0", 1]


def test_retries_grow_past_physical_memory_where_allocations_may(tmp_path):
    run = play(tmp_path, [{"memory_request": 10}] * 2, {"box": {"cores": 4, "memory": 16, "overcommit": 2}})
    assert sorted(run.ends.values()) == [100, 200] and run.summary["jobs_completed"] == 2


@pytest.mark.parametrize(
    "rows", [[{"instances": 2, "memory_request": 2, "memory_use": 7.99}], [{"job": "a", "memory_use": 2}] * 4]
)
def test_one_retry_is_enough_for_a_gang_that_fits(tmp_path, rows):
    assert play(tmp_path, rows, enforcement="strict").jobs.loc["a", ["state", "memory_kills"]].tolist() == [
        "completed",
        1,
    ]


def test_too_much_for_an_overcommitted_device_moves_to_a_larger(tmp_path):
    pools = {"small": {"cores": 4, "memory": 16, "overcommit": 4}, "large": {"cores": 4, "memory": 24}}
    run = play(tmp_path, [{"memory_request": 20}], pools)
    assert run.jobs.loc["a", ["state", "device", "memory_kills"]].tolist() == ["completed", "large/0", 1]
