"""How `forecast-driven` guards deadlines, in cases that can be worked out by hand."""

import pytest
from pytest import approx
from worlds import owner_from_start, play

PI = {"tier": "edge", "cores": 4, "memory": 4, "owner_load": "o"}
SLOW = {"cores": 4, "memory": 4, "speed": 0.5}
ONE_CORE = {"box": {"cores": 1, "memory": 4}}
LINK = [{"between": ["pi", "slow"], "bandwidth": f"{8 * 2**30 / 10} bit/s"}]
"""A job's 1 GB takes 10 s."""


def policy(forecaster="oracle", scheduler="forecast-driven"):
    return {"scheduler": scheduler, "predictor": "oracle", "forecaster": forecaster}


def beside_owner(folder, rows, steps, chosen, pools=None, **keys):
    pools = pools or {"pi": PI, "slow": SLOW}
    return play(folder, rows, pools, chosen, recordings={"o": owner_from_start(folder, steps)}, **keys)


@pytest.mark.parametrize(("deadline_s", "device", "end_s"), [(120, "slow/0", 100), (1000, "pi/0", 149.5)])
def test_a_job_keeps_away_from_one_that_it_would_make_late(tmp_path, deadline_s, device, end_s):
    # The owner leaves 2 cores, all of which a needs. With b, both go at 2/3: better for b than half speed.
    rows = [{"cpu_request": 2, "deadline_s": deadline_s}, {"submit_s": 1}]
    run = beside_owner(tmp_path, rows, [(2, 0)] * 100, policy())
    assert (run.jobs.loc["b", "device"], run.ends["a"]) == (device, approx(end_s))


def test_a_job_that_is_nearly_done_needs_no_guarding(tmp_path):
    # After 170 s, a has 30 s of work left and 230 s to do it in. For all its work at 2/3, that would be too little.
    rows = [{"cpu_request": 2, "duration_s": 200, "deadline_s": 400}, {"submit_s": 170}]
    run = beside_owner(tmp_path, rows, [(2, 0)] * 100, policy())
    assert (run.jobs.loc["b", "device"], run.ends["a"]) == ("pi/0", approx(215))


def test_a_lost_job_gives_way_to_one_that_can_be_on_time(tmp_path):
    # At 100 s, b is shorter than c but can no longer make it. c can, if it goes first.
    rows = [{}, {"submit_s": 1, "duration_s": 50, "deadline_s": 120}, {"submit_s": 2, "deadline_s": 210}]
    assert play(tmp_path, rows, ONE_CORE, policy()).ends == approx({"a": 100, "c": 200, "b": 250})


def test_a_lost_job_does_not_starve(tmp_path):
    # Others keep the core busy until 2000 s. b gives way until 121 + 2 · 120 s, and is then the shortest.
    rows = [{}, {"submit_s": 1, "duration_s": 50, "deadline_s": 120}]
    rows += [{"submit_s": 100 * i + 50, "deadline_s": 1000} for i in range(19)]
    assert play(tmp_path, rows, ONE_CORE, policy()).jobs.loc["b", "start_s"] == approx(400)


def test_a_lost_job_waits_rather_than_make_another_late(tmp_path):
    rows = [{"cpu_request": 2, "deadline_s": 125}, {"submit_s": 1, "cpu_request": 2, "deadline_s": 50}]
    run = beside_owner(tmp_path, rows, [(2, 0)] * 100, policy(), {"pi": PI}, decisions=True)
    assert run.ends["a"] <= 125
    assert run.jobs.loc["b", "start_s"] <= 105
    assert run.table("decisions")["why"].str.contains("gives way").any()


def moving(folder, rows, steps, chosen):
    overheads = {"overheads": {"save": 2, "restore": 3}}
    return beside_owner(folder, rows, steps, chosen, workload=overheads, links=LINK)


MIGRATING = {"name": "forecast-driven", "migrate": True}
RETURNS_AT_60 = [(0, 0)] * 12 + [(4, 0)] * 100 + [(0, 0)] * 100


@pytest.mark.parametrize(("scheduler", "end_s"), [(MIGRATING, 160), ("forecast-driven", 600)])
def test_a_job_leaves_an_owner_who_has_just_returned(tmp_path, scheduler, end_s):
    # Monitoring shows it at 65 s. The job pauses for 2 + 10 + 3 s, and its last 40 s of work take 80.
    run = moving(tmp_path, [{"deadline_s": 200}], RETURNS_AT_60, policy("last-value", scheduler))
    assert run.ends["a"] == approx(end_s)


def test_a_job_leaves_before_its_owner_returns(tmp_path):
    # The owner returns at 700 s, which the forecast of 600 s shows from 100 s on.
    steps = [(0, 0)] * 140 + [(4, 0)] * 600
    run = moving(tmp_path, [{"duration_s": 1000, "deadline_s": 2500}], steps, policy("oracle", MIGRATING))
    [left_s] = run.table("segments").query("ended_by == 'migrated'")["end_s"]
    assert 100 <= left_s <= 130
    assert run.ends["a"] == approx(left_s + 15 + 2 * (1000 - left_s))


@pytest.mark.parametrize("deadline", [{}, {"deadline_s": 120}])
def test_no_move_without_a_deadline_that_it_would_save(tmp_path, deadline):
    run = moving(tmp_path, [deadline], RETURNS_AT_60, policy("last-value", MIGRATING))
    assert (run.summary["migrations"], run.ends["a"]) == (0, approx(600))


def test_a_job_does_not_move_where_there_is_no_route(tmp_path):
    pools = {"pi": PI, "slow": SLOW, "other": SLOW | {"cores": 0.5}}
    links = [{"between": ["pi", "other"], "bandwidth": "1 Gbit/s"}]
    chosen = policy("last-value", MIGRATING)
    run = beside_owner(tmp_path, [{"deadline_s": 200}], RETURNS_AT_60, chosen, pools, links=links)
    assert run.summary["migrations"] == 0


@pytest.mark.parametrize("reserve", ["fifo", "easy-backfill"])
def test_a_lost_job_starts_under_another_parts_reservation(tmp_path, reserve):
    scheduler = {"name": "greedy", "reserve": reserve, "place": "forecast-driven"}
    run = play(tmp_path, [{}, {"submit_s": 1, "deadline_s": 120}], ONE_CORE, policy(scheduler=scheduler))
    assert run.ends == approx({"a": 100, "b": 200})
