"""A results folder runs again by itself, and says what differs."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from worlds import scenario

import sim
from sim.scenario import yaml_file
from sim.study.reproduction.portable import as_yaml

STUDY = """
pools: {box: {cores: 4, memory: 16}}
workloads: {w: {source: table, path: data/jobs.csv}}
policies: {mine: {scheduler: "code/mine.py:Mine"}}
metrics: {last_s: "code/mine.py:last_s"}
"""
PLUGIN = """
import sim
from signs import SIGN

class Mine(sim.Greedy):
    def order(self, job, cluster):
        return SIGN * job.tasks[0].request.cpu

def last_s(jobs):
    return jobs["start_s"].max()
"""
JOBS = "job,submit_s,duration_s,cpu_request,memory_request\na,0,100,4,1\nb,0,{},3,1\n"
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def study(tmp_path):
    """Two jobs that take turns, of 100 s and 10 s. The short one goes first."""
    files = {"s.yaml": STUDY, "code/mine.py": PLUGIN, "code/signs.py": "SIGN = 1", "code/.env": "secret"}
    for name, text in (files | {"data/jobs.csv": JOBS.format(10)}).items():
        (file := tmp_path / "study" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    sim.run(tmp_path / "study/s.yaml", tmp_path / "study/out", settings={"retries": 1}, figures=False)
    return tmp_path / "study"


def contents(folder):
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def test_the_folder_holds_its_scenario_code_and_versions_and_no_more(study):
    kept = contents(study / "out/reproduce")
    assert kept.keys() == {
        "recipe.json",
        "scenario.yaml",
        "requirements.txt",
        "plugins/mine.py",
        "plugins/signs.py",
    }
    assert kept["plugins/mine.py"].decode() == PLUGIN and b"retries: 1" in kept["scenario.yaml"]
    assert f"pandas=={pd.__version__}" in kept["requirements.txt"].decode().split()
    assert not any(str(study.parent).encode() in text for text in kept.values())


def test_it_runs_elsewhere_without_the_originals_and_stays_as_it_is(study, tmp_path):
    moved = Path(shutil.move(study / "out", tmp_path / "moved"))
    shutil.rmtree(study / "code"), (study / "s.yaml").unlink()
    before = contents(moved)
    assert sim.reproduce(moved).same  # with the data where it was
    shutil.move(study / "data", tmp_path / "traces")
    with pytest.raises(sim.ContinuumError, match=r"jobs\.csv, which is not there.*--data"):
        sim.reproduce(moved)
    found = sim.reproduce(moved, data=tmp_path / "traces")
    assert found.same and not found.changes and not found.gaps and contents(moved) == before


def test_it_says_which_figures_differ_and_what_has_changed(study):
    (study / "data/jobs.csv").write_text(JOBS.format(30))
    record = json.loads((file := study / "out/reproduce/recipe.json").read_text())
    file.write_text(json.dumps(record | {"versions": record["versions"] | {"pandas": "0.1"}}))
    found = sim.reproduce(study / "out")
    whole = found.differences.query("where == 'policy mine, seed 1'").set_index("figure")[["stored", "again"]]
    assert not found.same and whole.loc[["wait_mean_s", "last_s"]].to_numpy().tolist() == [[5, 15], [10, 30]]
    assert found.changes == [
        "The data of workloads.w has changed.",
        f"pandas was 0.1, and is now {pd.__version__}.",
    ]


def test_a_stored_plugin_that_fails_is_not_reproduced(study):
    (study / "out/reproduce/plugins/signs.py").write_text("SIGN = None")
    found = sim.reproduce(study / "out")
    assert not found.same and "A run failed this time" in found.gaps[0]


def test_a_module_is_taken_from_the_folder_and_a_capacity_is_searched_again(tmp_path, monkeypatch):
    (tmp_path / "kept_module.py").write_text("import sim\n\nclass Mine(sim.Greedy):\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    given = scenario(tmp_path, [{}], policy="kept_module:Mine")
    sim.capacity(given, tmp_path / "out", pool="box", match="wait_max_s", figures=False)
    monkeypatch.delattr(ours := sys.modules["kept_module"], "Mine")
    (tmp_path / "kept_module.py").unlink()
    pd.read_csv(file := tmp_path / "out/capacity.csv").assign(count=7).to_csv(file, index=False)
    found = sim.reproduce(tmp_path / "out").differences
    assert found.to_numpy().tolist() == [["capacity.csv, policy p, seed 1", "count", 7, 1]]
    assert sys.modules.pop("kept_module") is ours


def test_a_sweep_of_paths_is_paired_by_its_points(tmp_path, monkeypatch):
    for seconds in (10, 20):
        (tmp_path / f"{seconds}.csv").write_text(JOBS.format(seconds))
    monkeypatch.chdir(tmp_path)
    sim.run(scenario(tmp_path, [{}], sweep={"workloads.w.path": ["10.csv", "20.csv"]}), "out", figures=False)
    assert sim.reproduce("out").same


def test_what_cannot_be_run_again_is_refused(tmp_path):
    class Local(sim.Greedy):
        pass

    sim.run(scenario(tmp_path, [{}], policy=Local), tmp_path / "out", figures=False)
    assert "class Local" in (tmp_path / "out/reproduce/plugins/Local.txt").read_text()
    for arguments, message in (
        ([tmp_path / "out"], "made from Python.*policies.p.scheduler"),
        ([tmp_path / "out", tmp_path / "out"], "is not empty"),
        ([Path(__file__).parents[1] / "fixtures/results-v2"], "earlier releases"),
    ):
        with pytest.raises(sim.ContinuumError, match=message):
            sim.reproduce(*arguments)


def test_a_later_run_removes_only_the_earlier_ones_files(study):
    (study / "out/reproduce/notes.txt").write_text("mine")
    sim.run(scenario(study, [{}]), study / "out", figures=False)
    assert contents(study / "out/reproduce").keys() == {
        "recipe.json",
        "scenario.yaml",
        "requirements.txt",
        "notes.txt",
    }


def test_the_stored_scenario_reads_back_as_it_was():
    texts = ["1e3", "no", "null", "", "a: b", "007", " x", "é\n#", "$X/y", "-", "True"]
    values = {"texts": texts, "1e3": [1, 1e-9, None, True, {}, []], "0.50": yaml_file.parse("0.50", "")[0]}
    again = yaml_file.parse(as_yaml(values), "")[0]
    assert again == values and str(again["0.50"]) == "0.50"
