"""Measured windows, the `load` setting, and queueing theory."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import BOX, play

DAY = 86_400


def test_integrals_are_clipped_and_jobs_are_followed(tmp_path):
    rows = [{"cpu_request": 2, "cpu_use": 1}, {"submit_s": 90}, {"submit_s": 150}]
    run = play(tmp_path, rows, time={"warmup": 50, "measure": 100})
    assert run.ends == {"b": 190}
    assert run.summary[["cpu_efficiency", "cpu_utilization"]].tolist() == approx([110 / 160, 110 / 400])


def test_a_slowed_jobs_use_is_clipped_exactly(tmp_path):
    # Before 50 s a runs alone and uses 3 cores. In the window the device is full.
    rows = [{"cpu_use": 3, "duration_s": 500}, {"cpu_use": 3, "submit_s": 50, "duration_s": 40}]
    assert play(tmp_path, rows, time={"warmup": 50, "measure": 60}).summary["cpu_utilization"] == approx(1)


def test_later_arrivals_go_on_and_starving_wins_nothing(tmp_path):
    rows = [
        {"duration_s": 20},
        {"cpu_request": 4, "submit_s": 1},
        *({"submit_s": t, "duration_s": 20} for t in range(15, 200, 15)),
    ]
    run = play(tmp_path, rows, time={"measure": 10, "drain": 90})
    assert run.jobs["state"].tolist() == ["completed", "unfinished"]
    assert run.summary[["completion_mean_s", "wait_max_s", "incomplete"]].tolist() == [
        (20 + 99 + 100) / 2,
        99,
        True,
    ]


def test_a_job_that_fits_nowhere_is_rejected_and_the_run_goes_on(tmp_path):
    rows = [
        {"cpu_request": 5},
        {"gpu_request": 1},
        {"instances": 5},
        {"gpu_request": 1, "gpu_types": "A100"},
        {},
    ]
    run = play(tmp_path, rows)
    assert run.jobs["reason"].tolist() == [
        "no device has room for 5 cores; the workload key `span: {cores: 4}` spreads it over several",
        "no device has room for 1 GPUs",
        "there is room for 4 of its 5 instances of (1 cores, 1 GB, 0 GPUs)",
        "no device meets its pools, GPU types, profile, item and input's route",
        "",
    ]
    assert run.summary[["jobs_rejected", "jobs_completed", "completion_mean_s"]].tolist() == [4, 1, 100]


def test_an_empty_window_has_empty_figures(tmp_path):
    row = play(tmp_path, [{"submit_s": 500}], time={"measure": 10}).summary
    assert (
        row["jobs_submitted"] == 0
        and row[["cpu_fit", "completion_mean_s", "overutilized_share"]].isna().all()
    )


@pytest.mark.parametrize("train", [0.5, "200 s"])
def test_the_training_part_is_not_replayed(tmp_path, train):
    assert play(tmp_path, [{"submit_s": t} for t in (0, 100, 200, 300)], time={"train": train}).ends == {
        "c": 100,
        "d": 200,
    }


def test_a_window_starts_with_the_jobs_that_would_be_running(tmp_path):
    run = play(tmp_path, [{"cpu_request": 4}, {"submit_s": 70}], windows=60)
    assert run.ends == {"b": 140}  # a has 40 s left


def test_the_interval_changes_no_result(tmp_path):
    rows = [{"cpu_use": 3, "submit_s": 7 * i, "memory_use": 1, "memory_peak": 2} for i in range(9)]
    fine, coarse = (play(tmp_path, rows, time={"interval": step, "measure": 600}) for step in (1, 200))
    pd.testing.assert_series_equal(fine.summary.drop("run"), coarse.summary.drop("run"), check_exact=True)
    for run in (fine, coarse):
        assert run.table("timeline")["memory_demanded"].mean() / 16 == approx(
            run.summary["memory_utilization"]
        )


def office_days(days=6, each=40):
    rng = np.random.default_rng(0)
    times = np.sort(np.repeat(np.arange(days), each) * DAY + rng.uniform(9, 22, days * each) * 3600)
    return [
        {
            "submit_s": t,
            "duration_s": rng.choice([600, 7200, 2 * DAY], p=[0.5, 0.4, 0.1]),
            "memory_request": 6,
        }
        for t in times
    ]


@pytest.mark.parametrize("load", [0.05, 0.9])
def test_load_fills_the_scarcest_resource_and_keeps_the_time_of_day(tmp_path, load):
    pool = {"box": {"cores": 200, "memory": 600, "overcommit": 9}}
    rows = [row | {"memory_use": 0} for row in office_days()]
    run = play(tmp_path, rows, pool, workload={"load": load}, time={"measure": "6 d"})
    assert run.summary["load"] == approx(load, rel=0.3 if load < 0.1 else 0.05)
    requested = run.table("timeline")["memory_requested"]
    assert requested.mean() / 600 == approx(run.summary["load"], rel=0.02)
    assert requested.iloc[0] > 0.4 * requested.mean()  # it starts full
    assert (run.jobs["submit_s"] % DAY / 3600).between(8.7, 22.3).all()
    assert (run.summary["repeats"] > 5) == (load > 0.5)


def test_seeds_choose_the_days(tmp_path):
    runs = [
        play(
            tmp_path,
            office_days(),
            {"box": BOX | {"count": 9}},
            workload={"load": 0.5},
            time={"measure": "1 d"},
            seeds=s,
        )
        for s in (1, 1, 2)
    ]
    assert list(runs[0].ends.items()) == list(runs[1].ends.items()) and set(runs[0].ends) != set(runs[2].ends)


def test_a_generated_load(tmp_path):
    workload = {"source": "edge-tasks", "load": 0.6}
    assert play(
        tmp_path, [], {"box": BOX | {"count": 3}}, workload=workload, time={"measure": "3 h"}
    ).summary["load"] == approx(0.6, rel=0.05)


def test_an_m_m_c_queue_matches_erlang_c(tmp_path):
    servers, offered, service_s, count = 4, 2.8, 10, 60_000
    busy = offered**servers / math.factorial(servers) / (1 - offered / servers)
    waits = busy / (busy + sum(offered**k / math.factorial(k) for k in range(servers)))
    rng = np.random.default_rng(1)
    times, work = rng.exponential(service_s / offered, count).cumsum(), rng.exponential(service_s, count)
    run = play(tmp_path, [{"submit_s": t, "duration_s": d} for t, d in zip(times, work, strict=True)])
    assert (run.jobs["wait_s"] > 0).mean() == approx(waits, abs=0.015)
    assert run.summary["wait_mean_s"] == approx(waits * service_s / (servers - offered), rel=0.07)
    assert run.summary["cpu_utilization"] == approx(offered / servers, rel=0.01)
    # And job by job, the recursion of Kiefer and Wolfowitz.
    free, expected = [0.0] * servers, []
    for time, duration in zip(times.tolist(), work.tolist(), strict=True):
        free = sorted([*free[1:], end := max(time, free[0]) + duration])
        expected.append(end)
    np.testing.assert_allclose(run.jobs["end_s"], expected, rtol=1e-10)


def test_a_run_ends_with_its_last_job_however_many_tasks_that_has(tmp_path):
    assert (
        play(tmp_path, [{"job": "a"}, {"job": "a"}], time={"drain": "1 h"}).summary["cpu_utilization"] == 0.5
    )


@pytest.mark.parametrize("start_s", [0, 70_000, 86_000, 10 * DAY])
def test_a_short_traces_load_does_not_depend_on_when_it_begins(tmp_path, start_s):
    rows = [{"submit_s": start_s + 100 * i} for i in range(20)]
    run = play(tmp_path, rows, workload={"load": 0.5}, time={"measure": "2 h"})
    assert (
        run.summary[["cpu_utilization", "wait_max_s"]].tolist() == approx([0.5, 0])
        and run.jobs.index.nunique() == 20
    )


@pytest.mark.parametrize(
    "giant", [{"instances": 100}, {"gpu_request": 1, "gpu_types": "A100", "cpu_request": 4}]
)
def test_rejected_jobs_are_no_load(tmp_path, giant):
    rows = [giant, *({"submit_s": 100 * i} for i in range(1, 20))]
    row = play(
        tmp_path, rows, {"box": BOX | {"gpus": 1}}, workload={"load": 0.9}, time={"measure": "10 h"}
    ).summary
    assert row["jobs_rejected"] and row[["load", "cpu_utilization"]].tolist() == approx([0.9, 0.9], abs=0.02)


@pytest.mark.parametrize(("train", "left"), [(0.7, 27), ("1 h", 84)])
def test_the_split_counts_from_the_first_job(tmp_path, train, left):
    assert (
        len(play(tmp_path, [{"submit_s": 30_000 + 600 * i} for i in range(90)], time={"train": train}).jobs)
        == left
    )


def test_a_rejected_job_does_not_stretch_the_window(tmp_path):
    assert play(tmp_path, [{}, {"submit_s": 900, "cpu_request": 9}]).summary["cpu_utilization"] == 0.25
