"""What the page keeps of a run, against the run's own tables."""

import json
import re
import shutil
import zlib
from base64 import b64decode
from itertools import pairwise

import numpy as np
import pytest
from worlds import play, random_tasks, random_world

import sim
from sim.report.page import run_details
from sim.report.results import Results


def detail_of(played):
    run = played.summary["run"]
    return run_details.detail(played.results.folder / "runs" / run, played.results.records[run], True)


def on_the_page(folder):
    found = re.findall(r'id="run-(\w+)">([^<]+)', (folder / "report.html").read_text(encoding="utf-8"))
    return {run: json.loads(zlib.decompress(b64decode(packed))) for run, packed in found}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    return play(folder, random_tasks(1), **random_world(folder, 1))


def test_the_load_is_each_steps_mean_of_the_segments(busy):
    found, segments = detail_of(busy), busy.table("segments")
    edges = np.linspace(*found["span"], run_details.STEPS + 1)
    for device, levels in zip(found["load"]["devices"], found["load"]["memory"], strict=True):
        own = segments[segments["device"] == device]
        held = [
            (own["memory"] * own["instances"] * (own["end_s"].clip(a, b) - own["start_s"].clip(a, b))).sum()
            / (b - a)
            for a, b in pairwise(edges)
        ]
        assert levels == pytest.approx(held, abs=0.0051)


def test_a_shortened_gantt_chart_has_every_segment_of_its_devices_and_time(busy, monkeypatch):
    monkeypatch.setattr(run_details, "SEGMENTS", 30)
    monkeypatch.setattr(run_details, "DEVICES", 3)
    gantt, segments = detail_of(busy)["gantt"], busy.table("segments")
    first, last = gantt["span"]
    own = segments[segments["device"].isin(gantt["devices"])]
    wanted = own[(own["end_s"] > first + 1e-6) & (own["start_s"] < last - 1e-6)]
    assert 20 < len(wanted) < len(own) and gantt["segments"]["job"] == wanted["job"].tolist()
    assert "3 of the 7 devices" in gantt["note"] and "only a part" in gantt["note"]


def test_the_longest_waits_come_first(busy):
    told = [job["job"] for job in detail_of(busy)["jobs"]]
    assert told[:5] == busy.jobs["wait_s"].nlargest(5).index.tolist()


def test_a_killed_jobs_story(tmp_path):
    """It uses 3 GB from the start, where 2 is the limit. It is tried again with twice the memory."""
    job = {"submit_s": 1800, "memory_request": 2, "memory_use": 3, "memory_peak": 3, "deadline_s": 40}
    (told,) = detail_of(play(tmp_path, [job], enforcement="strict"))["jobs"]
    assert told["story"] == (
        "It arrived at 0.500 h. At 0.500 h it got 1 core and 2 GB an instance on box/0, and after 0 s was killed for "
        "memory. At 0.500 h it got 1 core and 4 GB an instance on box/0, and after 100 s completed. "
        "It ended 60 s after its deadline."
    )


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
