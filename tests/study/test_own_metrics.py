"""A scenario's own metrics, on three jobs whose figures are worked out by hand."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from worlds import BOX, table

import sim

CODE = """
import sim

class Noting(sim.Greedy):
    def order(self, job, cluster):
        cluster.record("cores", job.tasks[0].request.cpu)
        return 0

def longest(table):
    return table["duration_s"].max()

def core_s(segments, measured_s):
    held = segments["end_s"].clip(*measured_s) - segments["start_s"].clip(*measured_s)
    return (held * segments["cpu"]).sum()

def noted(recorded):
    return recorded["value"].max()

def endless(jobs):
    return float("inf")

def broken(jobs):
    return jobs["nothing"]

def wrong(jobs, segment):
    return 0
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    given = {
        "time": {"measure": 50},
        "pools": {"box": BOX, "pi": BOX | {"tier": "edge"}},
        "workloads": {
            "a": table(tmp_path, [{"duration_s": 10}, {"duration_s": 100, "cpu_request": 2}])
            | {"pools": "box"},
            "b": table(tmp_path, [{"duration_s": 20, "cpu_request": 3}]) | {"pools": "pi"},
        },
        "policies": {"base": {"scheduler": "fifo"}, "mine": {"scheduler": "mine.py:Noting"}},
        "metrics": {name: f"mine.py:{name}" for name in ("longest", "core_s", "noted", "endless")},
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(given, sort_keys=False))
    return tmp_path / "study.yaml"


def run(study, out="out", **options):
    return sim.run(study, study.parent / out, figures=False, **options)


def edit(study):
    (study.parent / "mine.py").write_text(CODE.replace(".max()", ".min()", 1))


def test_they_are_worked_out_for_runs_workloads_and_tiers(study):
    results = run(study)
    summary = pd.read_csv(study.parent / "out/summary.csv")
    np.testing.assert_equal(
        summary[["longest", "core_s", "noted"]].to_numpy(), [[100, 170, np.nan], [100, 170, 3]]
    )
    for parts in (results.workloads, results.tiers):
        assert parts[["longest", "core_s"]].to_numpy().tolist() == [[100, 110], [20, 60]] * 2
    assert {"longest", "core_s", "noted"} <= set(results.compare()["metric"])


def test_a_report_keeps_them_without_their_code(study):
    expected = run(study, metrics={"count": len}).summary
    (study.parent / "mine.py").unlink()
    for results in (sim.rebuild(study.parent / "out", figures=False), sim.Results(study.parent / "out")):
        pd.testing.assert_frame_equal(results.summary, expected)
    assert expected["count"].tolist() == [3, 3] and np.isinf(expected["endless"]).all()


def test_a_changed_function_simulates_nothing_again(study):
    plain = {"policies.mine.scheduler": "spread"}
    run(study, settings=plain | {"metrics": {}})
    assert run(study, settings=plain).reused == 2
    edit(study)
    results = run(study, settings=plain)
    assert results.reused == 2 and results.summary["longest"].tolist() == [10, 10]
    assert "longest" not in run(study, settings=plain | {"metrics": {}}).summary


def test_shards_are_merged_unless_their_functions_differ(study):
    plain, parts = {"policies.mine.scheduler": "spread"}, [study.parent / "1", study.parent / "2"]
    for shard in (1, 2):
        run(study, str(shard), shard=(shard, 2), settings=plain)
    assert (
        sim.rebuild(study.parent / "all", merge=parts, figures=False).summary["core_s"].tolist() == [170] * 2
    )
    edit(study)
    run(study, "2", shard=(2, 2), settings=plain)
    with pytest.raises(sim.ContinuumError, match="'longest' comes from other code"):
        sim.rebuild(study.parent / "mixed", merge=parts)
    manifest = parts[1] / "experiment.json"  # as a shard that was broken off leaves it
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"metrics": {}}))
    merged = sim.rebuild(study.parent / "part", merge=parts, figures=False)
    assert "'longest' is missing for 1 runs" in " ".join(merged.warnings)


def test_an_error_names_the_function_and_loses_no_run(study):
    with pytest.raises(sim.PluginError, match=r"'x' \(mine.py:broken\) failed .*KeyError.*mine.py, line 23"):
        run(study, settings={"metrics.x": "mine.py:broken"})
    assert run(study, reuse=True).reused == 2


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("x", "mine.py", "Name one as in"),
        ("x", "mine.py:longst", "Did you mean 'longest'"),
        ("x", "mine.py:wrong", "Did you mean 'segments'"),
        ("x", "other.py:f", "there is no file"),
        ("cost", "mine.py:longest", "already a column"),
        ("tier", "mine.py:longest", "already a column"),
    ],
)
def test_mistakes_are_found_before_anything_runs(study, name, given, message):
    with pytest.raises(sim.ContinuumError, match=f"metrics.{name}: .*{message}"):
        run(study, settings={f"metrics.{name}": given})
    assert not (study.parent / "out").exists()
