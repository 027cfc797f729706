"""Nextflow's trace files, in both formats."""

import gzip

import numpy as np
import pandas as pd
import pytest

import sim

GB = 2**30
HEADER = "task_id,name,status,cpus,memory,time,submit,duration,realtime,%cpu,peak_rss,rchar\n"
RAW = HEADER + (
    f"2,RNA:ALIGN (b (2)),COMPLETED,4,{6 * GB},93600000,1704067260500,3725000,3661000,250.5,{3 * GB // 2},2048\n"
    f"1,index,CACHED,1,{GB // 2},-,1704067200000,1500,250,98.0,{GB // 4},0\n"
)
HUMAN = HEADER + (
    "2,RNA:ALIGN (b (2)),COMPLETED,4,6 GB,1d 2h,2024-01-01 00:01:00.500,1h 2m 5s,1h 1m 1s,250.5%,1.5 GB,2 KB\n"
    "1,index,CACHED,1,512 MB,-,2024-01-01 00:00:00.000,1.5s,250ms,98.0%,256 MB,0\n"
)
RIGHT = {
    "job": ["index", "RNA:ALIGN (b (2))"],
    "group": ["index", "RNA:ALIGN"],
    "submit_s": [1704067200, 1704067260.5],
    "ended_s": [1704067201.5, 1704070985.5],
    "duration_s": [0.25, 3661],
    "duration_request": [np.nan, 93600],
    "cpu_request": [1, 4],
    "memory_request": [0.5, 6],
    "cpu_use": [0.98, 2.505],
    "memory_peak": [0.25, 1.5],
    "memory_use": [np.nan, np.nan],
    "rchar": [0, 2048],
}
TABS = HUMAN.replace(",", "\t")
SAVED = {
    "raw": RAW,
    "raw with tabs": RAW.replace(",", "\t"),
    "default": TABS,
    "default with commas": HUMAN,
    "default with semicolons": HUMAN.replace(",", ";"),
    "decimal commas": TABS.replace(".5%", ",5%").replace(".5 GB", ",5 GB"),
    "fields reversed": "\n".join(",".join(line.split(",")[::-1]) for line in HUMAN.splitlines()),
    "two traces joined": RAW + HEADER,
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "trace.txt").write_text(content)
        return tmp_path / "trace.txt"

    return save


def counts(path):
    return dict(sim.inspect("nextflow", path).ledger[["rows", "count"]].to_numpy().tolist())


def scenario(path):
    return {
        "pools": {"node": {"count": 1, "cores": 8, "memory": 16}},
        "workloads": {"w": {"source": "nextflow", "path": str(path)}},
        "policies": {"p": {"scheduler": "user-request"}},
    }


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_both_formats_give_the_same_figures(save, content):
    tasks = sim.read_tasks("nextflow", save(content), features="rchar")
    pd.testing.assert_frame_equal(tasks[list(RIGHT)], pd.DataFrame(RIGHT), check_dtype=False, rtol=1e-14)


def test_a_folder_stands_for_its_one_trace(tmp_path):
    (tmp_path / "execution_trace.csv.gz").write_bytes(gzip.compress(RAW.encode()))
    (tmp_path / "report.html").write_text("")
    assert counts(tmp_path)["kept"] == 2
    (tmp_path / "trace.txt").write_text(RAW)
    with pytest.raises(sim.ContinuumError, match="holds 2 trace files"):
        counts(tmp_path)


def test_every_dropped_row_is_counted(save):
    rows = ["a,COMPLETED,5,9,1", "a,CACHED,5,9,1", "b,FAILED,5,9,1", "c,ABORTED,-,-,1", "d,COMPLETED,5,0,1"]
    rows += ["e,COMPLETED,-,9,1", "f,COMPLETED,5,9,-"]
    assert counts(save("\n".join(["hash,status,submit,realtime,memory", *rows]))) == {
        "read": 7,
        "kept": 1,
        "dropped: status ABORTED": 1,
        "dropped: status FAILED": 1,
        "dropped: repeats a task": 1,
        "dropped: no submit": 1,
        "dropped: no realtime, or 0": 1,
        "dropped: no memory": 1,
    }
    assert counts(save("exit,realtime\n0,5\n137,5\n-,5"))["dropped: exit is not 0"] == 2


def test_zero_use_is_not_measured(save):
    tasks = sim.read_tasks("nextflow", save("%cpu,peak_rss\n0.0%,0\n50.0%,0\n0.0%,1 GB"))
    np.testing.assert_equal(tasks["cpu_use"].to_numpy(), [np.nan, 0.5, 0])
    np.testing.assert_equal(tasks["memory_peak"].to_numpy(), [np.nan, np.nan, 1])


def test_no_task_ends_before_its_work_is_done(save):
    file = save("submit,complete,duration,realtime\n1000,9000,1,2000\n2000,1900,-100,3000\n3000,-,-,4000")
    assert sim.read_tasks("nextflow", file)["ended_s"].tolist() == [9, 5, 7]


@pytest.mark.parametrize(
    ("content", "jobs"),
    [
        ("task_id,name,realtime\n7,a (x),1\n8,b,1\n9,a (x),1", ["a (x) #7", "b", "a (x) #9"]),
        ("task_id,name,realtime\n1,a,1\n1,a,1", ["a #2", "a #3"]),
        ("process,realtime\na,1\na,1", ["a #2", "a #3"]),
    ],
)
def test_tasks_of_one_name_stay_separate_jobs(save, content, jobs):
    tasks = sim.read_tasks("nextflow", save(content))
    assert tasks["job"].tolist() == jobs
    assert tasks["group"].tolist() == [job[0] for job in jobs]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HUMAN.replace("512 MB", "512"), "row 3, column 'memory': '512' is not written like 6.7 GB"),
        (HUMAN.replace("250ms", "soon"), "row 3, column 'realtime': 'soon'"),
        (RAW.replace(",250,", ",soon,"), "row 3, column 'realtime': 'soon'"),
        (RAW.replace(",250,", ",-250,"), "row 3, column 'realtime': '-250' is negative"),
        ("submit,realtime\n45292.5,1s", "a spreadsheet's date"),
        ("submit,realtime\n01/02/2024 10:00,1s", "a spreadsheet's date"),
        ("submit,realtime\n1.7193E+12,1000", "a spreadsheet's date"),
        ("status,realtime\nDONE,1s", "row 2, column 'status': 'DONE' is not a status"),
        ("name,status\na,COMPLETED", "none of Nextflow's fields"),
        ("status,realtime\nFAILED,1s", r"no usable row. Dropped: status FAILED \(1\)"),
    ],
)
def test_bad_files_are_refused(save, content, message):
    with pytest.raises(sim.ContinuumError, match=message):
        counts(save(content))


def test_a_replay_runs_each_task_for_its_realtime(save, tmp_path):
    results = sim.run(scenario(save(HUMAN)) | {"time": {"train": 0}}, tmp_path / "out", figures=False)
    jobs = results.table(results.runs["run"].iloc[0], "jobs")
    assert (jobs["end_s"] - jobs["start_s"]).tolist() == pytest.approx([0.25, 3661])


def test_a_trace_without_requests_is_scored_but_not_replayed(save, tmp_path):
    file = save("name,submit,realtime,peak_rss" + "".join(f"\na ({i}),{i}000,500,{GB}" for i in range(20)))
    with pytest.raises(sim.ContinuumError, match=r"no cpus, memory\.(?s:.*)trace.fields = '.*cpus.*memory"):
        sim.validate(scenario(file))
    scoring = scenario(file) | {"evaluate": {"predictors": {"history": "history"}}}
    scores = sim.evaluate(scoring, tmp_path / "out", figures=False).predictors.set_index("target")
    assert scores.loc["memory_peak", "mae"] == pytest.approx(0)


def test_a_request_that_most_tasks_lack_is_not_read(save):
    file = save("submit,realtime,cpus,memory\n1,1,1,-\n2,1,1,-\n3,1,1,9")
    assert sim.read_tasks("nextflow", file)["memory_request"].tolist() == [0, 0, 0]
    with pytest.raises(sim.ContinuumError, match="a `memory` directive"):
        sim.validate(scenario(file))


@pytest.mark.parametrize(
    ("name", "kept", "processes"),
    [
        ("trace_eager.csv.gz", 1576, 19),
        ("trace_iwd.csv.gz", 1661, 6),
        ("trace_mag.csv.gz", 6242 - 3, 37),
        ("trace_methylseq.csv.gz", 1083 - 72 - 54, 13),
    ],
)
def test_the_real_traces(real, name, kept, processes):
    tasks = sim.read_tasks("nextflow", real(f"nextflow/{name}"))
    assert (len(tasks), tasks["job"].nunique(), tasks["group"].nunique()) == (kept, kept, processes)
    assert (tasks["ended_s"] >= tasks["submit_s"] + tasks["duration_s"]).all()
    assert not (tasks["memory_peak"] > tasks["memory_request"]).any()


def test_an_accelerator_is_a_gpu(tmp_path):
    (file := tmp_path / "trace.txt").write_text(
        "name\tsubmit\trealtime\tcpus\tmemory\taccelerator\taccelerator_type\n"
        "FOLD (a)\t1709283600000\t60000\t4\t8589934592\t2\tnvidia-tesla-v100\n"
        "TRIM (a)\t1709283600000\t60000\t4\t8589934592\t-\t-\n"
    )
    assert sim.read_tasks("nextflow", file)["gpu_request"].tolist() == [2, 0]


@pytest.mark.parametrize(("column", "groups"), [("Task", ["align", "trim"]), ("Step", ["", ""])])
def test_a_trace_without_processes_has_its_tasks_as_groups_or_a_note(tmp_path, column, groups):
    (file := tmp_path / "trace.csv").write_text(
        f"{column},Realtime,%cpu\nalign,60000,190.0\ntrim,5000,95.0\n"
    )
    assert sim.read_tasks("nextflow", file)["group"].tolist() == groups
    assert any("no process or name" in note for note in sim.inspect("nextflow", file).notes) == (
        column == "Step"
    )
