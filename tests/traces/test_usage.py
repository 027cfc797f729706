"""Series of use beside a table of tasks, against cases worked by hand."""

import shutil

import numpy as np
import pandas as pd
import pytest
from series import noted, read, series, source

import sim
from sim.scenario.document import open_scenario
from sim.study.plan import plan

HEADER = "job,submit_s,duration_s,cpu_request,memory_request"
TASKS = f"{HEADER}\n7,500,100,4,8\n8,0,40,1,2\n"
CLEAN = "job,time_s,cpu,memory\n7,0,1,2\n7,20,4,2\n7,50,4,6\n8,0,0.5,1\n"
RIGHT = [[0, 1, 2], [20, 4, 2], [50, 4, 6]]


@pytest.fixture
def keys(tmp_path):
    def keys(usage=CLEAN, tasks=TASKS, **options):
        (tmp_path / "tasks.csv").write_text(tasks)
        (tmp_path / "use.csv").write_text(usage)
        usage = {"path": tmp_path / "use.csv", **options} if options else str(tmp_path / "use.csv")
        return {"source": "table", "path": tmp_path / "tasks.csv", "usage": usage}

    return keys


def test_a_series_gives_its_task_its_means_and_peak(keys):
    trace = read(**keys())
    assert trace.tasks["job"].tolist() == ["8", "7"]
    assert series(trace, "7")[:, :3].tolist() == RIGHT and np.isnan(series(trace, "7")[:, 3]).all()
    for table in (trace.tasks, trace.instances):
        assert table.loc[1, ["cpu_use", "memory_use", "memory_peak"]].tolist() == pytest.approx([3.4, 4, 6])
    assert (trace.basis, trace.ledger.notes, trace.usage.capped) == ("measured", [], False)


UNTIDY = {
    "unsorted": ("job,time_s,cpu,memory\n7,50,4,6\n8,0,0.5,1\n7,0,1,2\n7,20,4,2\n", {}),
    "empty cells": (CLEAN.replace("20,4,2", "20,4,").replace("50,4", "50,NA"), {}),
    "ids as decimals": (CLEAN.replace("\n7,", "\n7.0,"), {}),
    "padded ids": (CLEAN.replace("\n7,", "\n007,"), {}),
    "a late first row": (CLEAN.replace("7,0,", "7,2,"), {}),
    "a copy": (CLEAN + "7,20,4,2\n", {"repeats another row": 1}),
    "a row a resource": (
        CLEAN.replace("20,4,2", "20,4,\n7,20,,2"),
        {"joined with another row of its time": 1},
    ),
    "rival rows": (CLEAN.replace("50,4,6", "50,3,6\n7,50,5,1"), {"joined with another row of its time": 1}),
    "a stranger": (CLEAN + "9,0,1,1\n7.5,0,1,1\n", {"its job is not in the task table": 2}),
    "past the end": (CLEAN + "7,100,0,50\n7,130,9,9\n", {"after its job's end": 2}),
    "before the start": (CLEAN.replace("7,0,1,2", "7,-9,3,2\n7,-1,1,"), {"before its job's start": 1}),
    "blanks": (CLEAN + ",5,1,1\n7,,1,1\n7,5,,\n", {"no job": 1, "no time_s": 1, "no use": 1}),
}


def test_many_faults_at_once_give_the_clean_series(keys):
    rows = "7.0,50,3,6 7,50,5,1 9,0,1,1 7,20,4, 7,20,4, 7,100,0,50 7,-9,3,2 7,-1,1,NA 7,,1,1 8,0,0.5,1"
    trace = read(**keys("\n".join(["job,time_s,cpu,memory", *rows.split()])))
    assert series(trace, "7")[:, :3].tolist() == RIGHT
    assert trace.ledger.kept["use.csv"] == 4 and list(trace.ledger.dropped["use.csv"].values()) == [1] * 6
    assert noted(trace, "1 series have their peak memory at or after")


@pytest.mark.release
@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_clean_series_and_counts_what_it_drops(keys, form):
    usage, dropped = UNTIDY[form]
    trace = read(**keys(usage))
    assert series(trace, "7")[:, :3].tolist() == RIGHT
    assert trace.ledger.dropped["use.csv"] == dropped
    assert trace.ledger.read["use.csv"] == usage.count("\n") - 1 == 4 + sum(dropped.values())


def test_parquet_with_its_own_names_and_units(keys, tmp_path):
    rows = {
        "id": 7,
        "at": pd.to_timedelta([0, 20, 50], unit="s"),
        "pct": [100, 400, 400],
        "memory": [2, 2, 6],
    }
    pd.DataFrame(rows).eval("memory = memory * 1024").to_parquet(tmp_path / "use.parquet")
    columns = {"job": "id", "time_s": "at", "cpu": {"name": "pct", "unit": "%"}, "memory": {"unit": "MiB"}}
    trace = read(
        **keys(tasks=TASKS.replace("\n7,", "\n7.0,"), path=tmp_path / "use.parquet", columns=columns)
    )
    assert series(trace, "7.0")[:, :3].tolist() == RIGHT


def test_ids_that_differ_only_as_text_stay_apart(keys):
    trace = read(**keys("job,time_s,cpu\n07,0,1\n7,0,2\n7.0,0,3\n", f"{HEADER}\n07,0,,1,1\n7,0,9,1,1\n"))
    assert series(trace, "7")[:, 1].tolist() == [2]
    assert trace.ledger.dropped["use.csv"] == {
        "its job is not in the task table": 1,
        "its job was dropped": 1,
    }


def test_what_has_no_series_stays_as_the_table_says(keys):
    trace = read(
        **keys("job,time_s,cpu\n7,0,1\n", f"{HEADER},cpu_use,memory_use\n7,0,9,4,8,3,5\n8,1,9,1,2,,\n")
    )
    assert series(trace, "8") is None and np.isnan(series(trace, "7")[0, 2])
    assert trace.instances[["cpu_use", "memory_peak", "cpu_modelled"]].to_numpy().tolist() == [
        [1, 5, 0],
        [1, 2, 1],
    ]
    for note in ("1 tasks have no series", "1 tasks have no cpu_use", "1 tasks have a cpu_use that differs"):
        assert noted(trace, note)


def test_a_role_has_its_own_series_and_the_other_tasks_share_the_job_s(keys):
    tasks = f"{HEADER},role,gpu_request\na,0,60,1,1,ps,0\na,0,60,1,1,worker,1\na,0,20,1,1,chief,0\n"
    trace = read(**keys("job,role,time_s,cpu,gpu\na,,0,1,1\na,PS,0,5,\na,,30,3,0\na,boss,0,9,\n", tasks))
    assert [series(trace, task)[:, 1].tolist() for task in range(3)] == [[5], [1, 3], [1]]
    assert trace.instances["gpu_use"].tolist() == [0, 0.5, 0] and series(trace, 2)[0, 3] == 0
    assert trace.ledger.dropped["use.csv"] == {"its role fits no task of its job": 1}
    assert noted(trace, "1 tasks use a GPU without requesting one")


def test_a_short_job_keeps_a_sample_just_after_its_end_but_none_long_after(keys):
    tasks = f"{HEADER}\n7,0,100,4,8\n8,0,1,1,2\n9,0,1,1,2\n"
    trace = read(**keys("job,time_s,cpu\n7,0,1\n7,2,1\n8,1.8,3\n9,60,3\n", tasks))
    assert series(trace, "8")[:, :2].tolist() == [[0, 3]] and series(trace, "9") is None


def test_rounding_below_zero_counts_as_zero(keys):
    trace = read(**keys(CLEAN.replace("0.5", "-0.0001")))
    assert series(trace, "8")[0, 1] == 0 and noted(trace, "just below 0")


@pytest.mark.parametrize(
    ("usage", "note"),
    [
        ("job,time_s,cpu\n7,0,100\n8,0,50\n", "over 20 times the cpu requested"),
        ("job,time_s,cpu\n7,0,1\n7,20000,1\n7,40000,1\n", "go on well after"),
    ],
)
def test_a_likely_wrong_unit_is_pointed_out(keys, usage, note):
    assert noted(read(**keys(usage)), note)


@pytest.mark.parametrize(
    ("usage", "message"),
    [
        ("job,time_s,memory\n7,0,-2\n", "row 2, column 'memory': '-2' is negative"),
        ("job,time_s,cpu\n7,500,1\n7,520,1\n8,0,1\n", "from each job's own start.*'7' begins at 500 s"),
        ("job,time_s,cpu\n8,1700000000,1\n8,1700000010,1\n", "from each job's own start"),
        ("job,time_s,cpu\n8,2024-03-01 10:00:00,1\n", "from each job's own start"),
        ("job,time_s,cpu\njob-7,0,1\n", "names no job of the task table. It has 'job-7'.* '7'"),
        ("job,time_s,cores\n7,0,1\n", "no column 'cpu', 'memory', 'gpu' or 'gpu_memory'.*cores"),
        ("job,time_s,cpu\n7,0,\n", r"no usable row.*no use \(1\)"),
        ("job,role,time_s,cpu\n7,ps,0,1\n", "no usable row.*its role fits no task"),
    ],
)
def test_a_file_that_cannot_be_right_is_refused(keys, usage, message):
    with pytest.raises(sim.ContinuumError, match=message):
        read(**keys(usage))


@pytest.mark.parametrize("rows", ["a,303,1\na,310,2", "a,300,1\na,900,2"])
def test_clock_times_are_noticed_even_inside_a_long_job(keys, rows):
    with pytest.raises(sim.ContinuumError, match="own start"):
        read(**keys(f"job,time_s,cpu\n{rows}", f"{HEADER}\na,300,9000,1,1\n"))


def test_the_file_counts_by_its_content_and_not_by_its_place(keys, tmp_path):
    def identity(workload):
        rest = {"pools": {"p": {"cores": 4, "memory": 8}}, "policies": {"p": {"scheduler": "fifo"}}}
        return source(**workload).key, plan(open_scenario({"workloads": {"w": workload}} | rest))[1][0].id

    first = identity(keys())
    (tmp_path / "elsewhere").mkdir()
    assert identity(keys() | {"usage": shutil.copy(tmp_path / "use.csv", tmp_path / "elsewhere")}) == first
    assert not set(identity(keys(CLEAN + "8,9,1,1\n"))) & set(first)
    assert not set(identity(keys(columns={"cpu": {"unit": "%"}}))) & set(first)


def test_inspection_describes_the_series(keys):
    given = keys()
    found = sim.inspect("table", given["path"], usage=given["usage"], **{"usage.decimal": "."})
    figures = found.statistics.set_index("statistic")["value"]
    assert figures[["tasks with a series", "samples"]].tolist() == [2, 4]
    assert figures["CPU in all series ÷ their requests"] == pytest.approx((340 + 20) / (400 + 40))
    assert figures["memory in all series ÷ their peaks"] == pytest.approx((400 + 40) / (600 + 40))


@pytest.mark.release
def test_the_nfcore_series_read_with_columns_alone(real):
    folder, size = real("nfcore-series"), {"unit": "B"}
    tasks = {"job": "task", "submit_s": "start_unix_s", "cpu_request": "requested_cpus"}
    use = {"job": "task", "time_s": "seconds", "cpu": {"name": "cpu_percent", "unit": "percent"}}
    trace = read(
        source="table",
        path=folder / "tasks.csv",
        columns=tasks | {"memory_request": {"name": "requested_memory_bytes"} | size},
        usage={
            "path": folder / "usage.parquet",
            "columns": use | {"memory": {"name": "memory_bytes"} | size},
        },
    )
    assert trace.tasks["job"][trace.instances["series"] < 0].tolist() == ["919"]
    assert trace.usage.step_s == 2 and np.nanmin(trace.usage.values) == 0
    rows = pd.read_parquet(folder / "usage.parquet").merge(pd.read_csv(folder / "tasks.csv"), on="task")
    peaks = rows.query("seconds < duration_s").groupby("task")["memory_bytes"].max() / 2**30
    ours = trace.tasks.set_index(trace.tasks["job"].astype(int))["memory_peak"]
    np.testing.assert_allclose(ours[peaks.index], peaks)
