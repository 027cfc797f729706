"""Jobs that share a name are told apart."""

import pytest
from worlds import scenario, table

import sim
from sim.cli import show


def logged(folder, rows, **keys):
    return sim.run(scenario(folder, rows, decisions=True, **keys), folder / "out", figures=False)


def headings(log, capsys):
    show.decisions(log)
    return [line.partition(":")[0] for line in capsys.readouterr().out.splitlines() if line.startswith("Job")]


def test_one_name_in_two_workloads(tmp_path, capsys):
    both = {name: table(tmp_path, [{}]) for name in ("v", "w")}
    log = sim.explain(logged(tmp_path, [{}], workloads=both).folder, "a")
    assert log[["workload", "job_id"]].to_numpy().tolist() == [["v", 0]] * 3 + [["w", 1]] * 3
    assert headings(log, capsys) == ["Job 'a' of v, id 0", "Job 'a' of w, id 1"]


def test_copies_made_by_load(tmp_path):
    rows = [{"submit_s": 3600 * i, "duration_s": 3600} for i in range(24)]
    results = logged(tmp_path, rows, workload={"load": 0.75}, time={"measure": "1 d"})
    ids = results.table(results.summary["run"][0]).query("job == 'c'")["id"].tolist()
    log = sim.explain(results.folder, "c")
    assert (
        len(ids) > 1
        and log["job_id"].unique().tolist()[: len(ids)] == ids
        and log["job_id"].is_monotonic_increasing
    )


def test_the_stages_of_a_workflow_are_one_job(tmp_path, capsys):
    stage = {"cores": 1, "memory": 1, "duration": 10}
    flow = {"name": "pair", "stages": {"b": stage | {"after": {"a": 0}}, "a": stage}}
    results = logged(tmp_path, [], workload={"source": "workflows", "workflows": [flow], "count": 2})
    log = sim.explain(results.folder, "pair-1")
    assert log["stage"].tolist() == [*"aaabbb"] and headings(log, capsys) == ["Job 'pair-1' of w, id 2"]
    assert all(sim.explain(results.folder, each).equals(log) for each in ("2", "3"))


def test_a_name_that_is_another_jobs_id(tmp_path):
    folder = logged(tmp_path, [{"job": "1"}, {"job": "x", "submit_s": 1}]).folder
    assert set(sim.explain(folder, "1")["job"]) == {"1"}
    assert set(sim.explain(folder, "1", by_id=True)["job"]) == {"x"}
    with pytest.raises(sim.ContinuumError, match="has a job with the id 'x'"):
        sim.explain(folder, "x", by_id=True)
