"""What the page keeps of a run, against the run's own tables."""

import json
import re
import shutil
import zlib
from base64 import b64decode
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from worlds import BOX, play, random_tasks, random_world

import sim
from sim.report.page import gantt, loads, run_details
from sim.report.page.stored_run import StoredRun
from sim.report.results import Results


def detail_of(played):
    run = played.summary["run"]
    return run_details.detail(
        StoredRun(played.results.folder / "runs" / run, played.results.records[run]), True
    )


def story_of(played, job):
    return next(it["story"] for it in detail_of(played)["jobs"] if it["job"] == job)


def on_the_page(folder):
    found = re.findall(r'id="run-(\w+)">([^<]+)', (folder / "report.html").read_text(encoding="utf-8"))
    return {run: json.loads(zlib.decompress(b64decode(packed))) for run, packed in found}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    return play(folder, random_tasks(1), **random_world(folder, 1))


def test_the_load_is_each_steps_mean_of_the_segments(busy):
    found, segments = detail_of(busy), busy.table("segments")
    edges = np.linspace(*found["span"], loads.STEPS + 1)
    for line, shares in zip(found["load"]["lines"], found["load"]["memory"]["shares"], strict=True):
        own = segments[segments["device"] == line["name"]]
        start_s, end_s = (
            np.clip(own[[key]].to_numpy(), edges[:-1], edges[1:]) for key in ("start_s", "end_s")
        )
        held = (own["memory"] * own["instances"]).to_numpy() @ (end_s - start_s) / np.diff(edges)
        capacity = {"pi": 4, "gpu": 24, "cpu": 16}[line["name"].split("/")[0]]
        assert shares == pytest.approx(100 * held / capacity, rel=5e-3, abs=1e-6)


def test_a_full_device_is_full_beside_a_larger_one(tmp_path):
    """Of three machines of the preset, two have 2 GPUs and one has 8. Three jobs take 2 each."""
    played = play(tmp_path, [{"gpu_request": 2}] * 3, {"mixed": {"preset": "alibaba-2020", "count": 3}})
    load = detail_of(played)["load"]["gpu"]
    assert (load["capacities"], [own[0] for own in load["shares"]]) == ([2, 2, 8], [100, 100, 25])


def test_a_tiers_peak_is_the_most_held_at_any_moment(busy):
    own = busy.table("segments").query("device.str.startswith('gpu')")
    held = own["cpu"] * own["instances"]
    most = max(
        held[(own["start_s"] <= time_s) & (time_s < own["end_s"])].sum() for time_s in set(own["start_s"])
    )
    cloud = detail_of(busy)["tiers"]["cloud"]["cpu"]
    assert cloud["peak"]["share"] == pytest.approx(100 * most / 48)


def test_a_fine_timeline_is_thinned_to_its_means(tmp_path):
    """One of 4 cores for 100.5 s, in 400 intervals of 1 s."""
    played = play(tmp_path, [{"duration_s": 100.5}], time={"measure": 400, "interval": 1})
    assert detail_of(played)["tiers"]["cloud"]["cpu"]["curves"]["allocated"] == [25] * 50 + [6.25] + [0] * 149


@pytest.mark.parametrize("most", [30, 300])
def test_a_shortened_gantt_chart_has_every_segment_in_the_time_that_it_holds(busy, monkeypatch, most):
    monkeypatch.setattr(gantt, "SEGMENTS", most)
    found, segments = detail_of(busy), busy.table("segments")
    devices, kept = found["gantt"]["devices"], pd.DataFrame(found["gantt"]["segments"])
    assert {device["tier"] for device in devices} == {"cloud", "fog", "edge"} and most / 3 < len(
        kept
    ) < 1.5 * most
    for line, device in enumerate(devices):
        own, (first, last) = segments[segments["device"] == device["name"]], device["held"]
        wanted = own[(own["end_s"] > first + 1e-6) & (own["start_s"] < last - 1e-6)]
        assert Counter(wanted["job"]) <= Counter(kept.loc[kept["device"] == line, "job"])
    assert any(device["held"] == found["span"] for device in devices) == (most == 300)


def test_the_longest_waits_come_first(busy):
    told = [job["job"] for job in detail_of(busy)["jobs"]]
    assert told[:5] == busy.jobs["wait_s"].nlargest(5).index.tolist()


def test_a_killed_jobs_story(tmp_path):
    """It uses 3 GB from the start, where 2 is the limit. It is tried again with twice the memory."""
    job = {"submit_s": 1800, "memory_request": 2, "memory_use": 3, "memory_peak": 3, "deadline_s": 40}
    assert story_of(play(tmp_path, [job | {"cpu_use": 2}], enforcement="strict"), "a") == (
        "It arrived at 0.500 h, and asked for 1 core and 2 GB. At 0.500 h it got 1 core and 2 GB on box/0, and after "
        "0 s was killed for memory (an instance with 2 GB needed 3 GB). "
        "At 0.500 h it got 1 core and 4 GB on box/0, and after 3.33 min completed (an instance with 1 core needed "
        "2 cores; it was short of cores, and ran at 50% of its device's speed). "
        "It ended 2.67 min after its deadline."
    )


def test_a_late_jobs_story_tells_a_slow_device_and_a_transfer(tmp_path):
    """1 GB, which is 2³³ bits, at 2²⁷ bit/s, and then 100 s of work at half speed."""
    pools, link = (
        {"box": BOX | {"speed": 0.5}, "far": BOX},
        {"between": ["box", "far"], "bandwidth": 2**27, "latency": 0},
    )
    workload = {"pools": "box", "origin": "far", "input": 1}
    story = story_of(play(tmp_path, [{"deadline_s": 1}], pools, workload=workload, links=[link]), "a")
    assert "(a transfer took 64 s; it ran at 50% of speed 1)" in story


def test_a_gang_that_waits_for_its_slower_device_is_not_short_of_cores(tmp_path):
    gang = {"instances": 2, "cpu_request": 4, "cpu_use": 4, "deadline_s": 1}
    story = story_of(play(tmp_path, [gang], {"fast": BOX, "slow": BOX | {"speed": 0.5}}), "a")
    assert "completed (it ran at 50% of speed 1)" in story


def test_a_story_tells_a_kill_for_gpu_memory_and_a_preemption_that_saves(tmp_path):
    """A GPU has 16 GB. The second job goes first, from its arrival at 10 s."""
    greedy = play(
        tmp_path,
        [{"gpu_request": 0.5, "gpu_memory_peak": 12}],
        {"box": BOX | {"gpus": 1}},
        enforcement="strict",
    )
    assert "so its GPU's memory or its device was too small)" in story_of(greedy, "a")
    jobs = [{"cpu_request": 4, "priority": 0}, {"cpu_request": 4, "priority": 1, "submit_s": 10}]
    played = play(tmp_path, jobs, policy="priority", workload={"overheads": {"save": 5}})
    assert "on box/0, and after 10 s was preempted." in story_of(played, "a")


HOUR_LONG = {"duration_s": 3600}


@pytest.mark.parametrize(
    ("jobs", "policy", "said"),
    [
        (  # each device has one of its two GPUs free
            [
                {"job": "x", "gpu_request": 1, "cpu_request": 3, "instances": 2},
                {"job": "b", "gpu_request": 2},
            ],
            "user-request",
            "short of GPUs for the size that it then got (2 GPUs free, and at most 1 GPU on one device).",
        ),
        (  # one device has no cores left, and the other no memory
            [{"job": "x", "cpu_request": 4}, {"job": "y", "memory_request": 16}, {"job": "b"}],
            "user-request",
            "had enough of each resource free, but not on the same devices",
        ),
        (  # it fits, but stands behind a gang that does not
            [{"job": "x"}, {"job": "y", "cpu_request": 4, "instances": 2, "duration_s": 0}, {"job": "b"}],
            "fifo",
            "had free capacity for the size that it then got, so something else held it",
        ),
    ],
)
def test_a_story_says_what_was_short(tmp_path, jobs, policy, said):
    played = play(tmp_path, [HOUR_LONG | job for job in jobs], {"box": BOX | {"count": 2, "gpus": 2}}, policy)
    assert "Halfway through its longest wait, at 0.500 h, its pools " in (story := story_of(played, "b"))
    assert said in story


def test_a_gang_that_never_started_is_judged_by_its_tasks(tmp_path):
    """Each device has 3 cores free. That is enough in all, and for the mean instance, but not for the larger task."""
    blocker = {"job": "x", "memory_request": 9, "instances": 2, "duration_s": 9999}
    gang = [{"job": "b", "cpu_request": cores, "role": str(cores)} for cores in (4, 1)]
    played = play(
        tmp_path, [blocker, *gang], {"box": BOX | {"count": 2}}, time={"measure": 1800, "drain": 1800}
    )
    assert story_of(played, "b") == (
        "It arrived at 0.000 h, and asked for 5 cores and 2 GB in all for 2 instances. It waited 60 min in all. "
        "Halfway through its longest wait, at 0.500 h, its pools were short of cores for its request (6 cores free, "
        "and at most 3 cores on one device). It never started. It counts as unfinished: still waiting."
    )


def test_a_workflows_story_names_the_stage_that_waited(tmp_path):
    """Two arrive together on one core. The second's first stage waits an hour for the first's."""
    stages = {"one": {"duration": 3600}, "two": {"duration": 1, "after": "one"}}
    workload = {"source": "workflows", "workflows": {"name": "pair", "stages": stages}, "at": [0, 0]}
    played = play(tmp_path, [], {"box": {"cores": 1, "memory": 4}}, workload=workload)
    stories = " ".join(job["story"] for job in detail_of(played)["jobs"])
    assert "Halfway through stage one's longest wait, at 0.500 h, its pools were short of cores" in stories


def test_any_run_can_be_charted_and_a_damaged_one_is_named(worked, tmp_path, monkeypatch):
    monkeypatch.setattr(run_details, "MOST_CHARTED", 1)
    monkeypatch.setattr("sim.report.page.pages.figures", lambda study: [])
    results = Results(shutil.copytree(worked.folder, tmp_path / "copy"))
    *_, damaged, last = results.summary["run"]
    (results.folder / "runs" / damaged / "jobs.parquet").write_bytes(b"PAR1")
    found = on_the_page(results.chart(last).parent)
    assert [run for run, detail in found.items() if "gantt" in detail] == [last]
    assert found.pop(damaged)["absent"].startswith(f"runs/{damaged}/jobs.parquet is damaged.")
    assert len(found) == 9 and all("jobs" in detail for detail in found.values())
    with pytest.raises(sim.ContinuumError, match="no finished run 'nope'"):
        results.chart("nope")
