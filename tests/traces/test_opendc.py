"""OpenDC's tasks and fragments, in its older and newer schemas."""

import pandas as pd
import pyarrow.parquet as pq
import pytest

import sim
from sim.traces.readers import opendc

TASK = {
    "submission_time": 0,
    "duration": 100_000,
    "cpu_count": 4,
    "cpu_capacity": 8000.0,
    "mem_capacity": 2_048_000,
}
FRAGMENT = {"duration": 100_000, "cpu_usage": 2000.0}


def workload(folder, tasks, fragments=None):
    """Without `fragments`, each task has one."""
    fragments = fragments or [{"id": task["id"]} for task in tasks]
    pd.DataFrame(TASK | task for task in tasks).to_parquet(folder / "tasks.parquet")
    pd.DataFrame(FRAGMENT | each for each in fragments).to_parquet(folder / "fragments.parquet")
    return folder


def makespan(folder, cores, **keys):
    scenario = {
        "pools": {"box": {"cores": cores, "memory": 64}},
        "workloads": {"jobs": {"source": "opendc", "path": str(folder)}},
        "policies": {"p": {"scheduler": "user-request"}},
    }
    return sim.run(scenario | keys, folder / "out", figures=False).summary["makespan_s"].item()


@pytest.mark.parametrize(("name", "time"), [("7", pd.Timestamp("1970-01-02")), (7, 86_400_000)])
def test_units_become_seconds_cores_and_gb(tmp_path, name, time):
    fragments = [{"id": name, "duration": 75_000}, {"id": name, "duration": 25_000, "cpu_usage": 6000.0}]
    workload(tmp_path, [{"id": name, "submission_time": time}], fragments)
    columns = ["job", "submit_s", "duration_s", "cpu_request", "memory_request", "cpu_use"]
    for path in (tmp_path, tmp_path / "tasks.parquet", tmp_path / "fragments.parquet"):
        assert opendc.recognises(path)
        assert sim.read_tasks("opendc", path)[columns].to_numpy().tolist() == [["7", 86_400, 100, 4, 2, 1.5]]


def test_each_task_takes_its_own_fragments_in_the_order_of_the_file(tmp_path):
    fragments = [
        {"id": 1, "duration": 60_000},
        {"id": 2},
        {"id": 1, "duration": 0, "cpu_usage": 9e9},
        {"id": 1, "duration": 40_000, "cpu_usage": 16_000.0},
    ]
    workload(tmp_path, [{"id": 1}, {"id": 2}], fragments)
    # For its last 40 s of work, task 1 wants 8 cores and gets 4.
    assert makespan(tmp_path, 8, enforcement="strict") == pytest.approx(60 + 80)


@pytest.mark.parametrize(("keys", "gpus"), [({}, 1), ({"gpu_cores": 200}, 0.25), ({"gpu_cores": 25}, 2)])
def test_gpu_count_counts_the_cores_of_a_gpu(tmp_path, keys, gpus):
    tasks = [{"id": 1, "gpu_count": 50, "gpu_capacity": 3000.0}, {"id": 2, "cpu_capacity": 0.0}]
    workload(tmp_path, tasks, [{"id": 1, "gpu_usage": 750.0}, {"id": 2, "cpu_usage": 0.0}])
    found = sim.read_tasks("opendc", tmp_path, **keys)[["gpu_request", "gpu_use", "cpu_use"]]
    assert found.to_numpy().tolist() == [[gpus, gpus / 4, 1], [0, 0, 0]]
    assert any("Set `gpu_cores`" in note for note in sim.inspect("opendc", tmp_path, **keys).notes) == (
        not keys
    )


def test_opendcs_own_task_lasts_as_long_as_its_fragments(real):
    assert sim.read_tasks("opendc", real("opendc-small/single_task"))["duration_s"].tolist() == [3000]


def test_what_is_left_out_is_counted(tmp_path):
    tasks = [{"id": 1, "deadline": -1}, {"id": 2}]
    found = sim.inspect("opendc", workload(tmp_path, tasks, [{"id": 1, "duration": 10_000}, {"id": 3}]))
    assert found.ledger["count"].tolist() == [2, 1, 1, 2, 1, 1]
    for note in ("deadlines are not read", "1 tasks' fragments are far from their duration"):
        assert any(note in each for each in found.notes)


@pytest.mark.parametrize("name", [int, str])
def test_a_task_waits_for_its_parents_even_across_a_dropped_one(tmp_path, name):
    tasks = [
        {"id": name(1), "parents": [], "children": [name(2)]},
        {"id": name(2), "parents": None, "children": None},
        {"id": name(3), "parents": [name(2), None], "children": []},
        {"id": name(4), "parents": [name(3)], "children": []},
    ]
    workload(tmp_path, tasks, [{"id": name(number)} for number in (1, 2, 4)])
    assert makespan(tmp_path, 64) == 300


@pytest.mark.parametrize(
    ("tasks", "fragments", "message"),
    [
        ([{"id": 1}, {"id": 1}], None, "row 2: an earlier task has the same id"),
        ([{"id": 1, "duration": -5}], None, "tasks.parquet, row 1, column 'duration': '-5' is negative"),
        (
            [{"id": 1}],
            [{"id": 1}, {"id": 1, "duration": None}],
            "fragments.parquet, row 2, column 'duration'",
        ),
        ([{"id": 1, "cpu_capacity": 0.0}], None, "task '1' .* needs a cpu_capacity"),
        ([{"id": 1}], [{"id": 1, "gpu_usage": 5.0}], "task '1' .* needs a gpu_capacity"),
        ([{"id": 1, "parents": [9]}], None, "row 1, column 'parents': there is no task '9'"),
        ([{"id": 1}], [{"id": 2}], r"no usable row.*no fragments \(1\)"),
    ],
)
def test_faults_are_named(tmp_path, tasks, fragments, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.read_tasks("opendc", workload(tmp_path, tasks, fragments))


def test_other_files_are_refused_with_what_to_do(tmp_path):
    workload(tmp_path, [{"id": 1}])
    (other := tmp_path / "topology.json").write_text("{}")
    (tmp_path / "fragments.parquet").unlink()
    for path in (tmp_path, other):
        assert not opendc.recognises(path)
        with pytest.raises(sim.ContinuumError, match="Set `path` to a folder with"):
            sim.read_tasks("opendc", path)


@pytest.mark.release
def test_the_real_week_has_the_work_that_its_fragments_add_up_to(real):
    fragments = pq.read_table(real("opendc/fragments.parquet"), columns=["cpu_usage"])[
        "cpu_usage"
    ].to_pylist()
    tasks = sim.read_tasks("opendc", real("opendc"))
    assert (len(tasks), tasks["duration_s"].sum()) == (6295, 30 * len(fragments))
    assert (tasks["cpu_use"] * tasks["duration_s"]).sum() == pytest.approx(
        30 * sum(fragments) / 2100, rel=1e-9
    )
