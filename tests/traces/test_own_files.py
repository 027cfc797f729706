"""Tables as people have them: units in cells, other times, absent columns and jobs that span devices."""

import pytest
from worlds import first_jobs

import sim

HEADER = "job,submit_s,duration_s,cpu_request,memory_request"


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        path = tmp_path / "jobs.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


def run(path, pool, **keys):
    scenario = {
        "pools": {"nodes": pool},
        "workloads": {"jobs": {"source": "table", "path": str(path), **keys}},
        "policies": {"requests": {"scheduler": "user-request"}},
    }
    return sim.run(scenario, path.parent / "out", figures=False)


def test_cells_carry_their_units(table):
    path = table(
        HEADER + ",cpu_use,duration_request",
        "a,0,3m 20s,500m,512 MiB,98.6%,UNLIMITED",
        "b,90s,1-02:03:04,2,4G,0.5,2-00:00:00",
        "c,100,03:04,1.5,2,,Partition_Limit",
    )
    tasks = sim.read_tasks("table", path)
    assert tasks["submit_s"].tolist() == [0, 90, 100]
    assert tasks["duration_s"].tolist() == [200, 93_784, 184]
    assert tasks["cpu_request"].tolist() == [0.5, 2, 1.5]
    assert tasks["memory_request"].tolist() == [0.5, 4, 2]
    assert tasks["cpu_use"].tolist()[:2] == pytest.approx([0.986, 0.5])
    assert tasks["duration_request"].fillna(-1).tolist() == [-1, 172_800, -1]


@pytest.mark.parametrize(
    ("separator", "cells", "gb"),
    [
        (";", ["1,5 GB", "1.024 MB"], [1.5, 1]),
        (";", ["1,500 GB", "2 GB"], [1.5, 2]),
        ("\t", ["1.5 GB", "1,024 MB"], [1.5, 1]),
        (",", ["1.500 GB", "2\u00a0GB"], [1.5, 2]),
    ],
)
def test_a_decimal_mark_before_a_unit(table, separator, cells, gb):
    rows = [separator.join([name, "0", "1", "1", cell]) for name, cell in zip("ab", cells, strict=True)]
    assert (
        sim.read_tasks("table", table(HEADER.replace(",", separator), *rows))["memory_request"].tolist() == gb
    )


def test_a_cells_own_unit_overrides_the_columns(table):
    path = table("submit_s,duration_s,mem", "0,1,2048", "0,1,1G")
    columns = {"memory_request": {"name": "mem", "unit": "MB"}}
    assert sim.read_tasks("table", path, columns=columns)["memory_request"].tolist() == [2, 1]
    with pytest.raises(sim.ContinuumError, match=r"row 2.*has no unit, while other rows"):
        sim.read_tasks("table", path, columns={"memory_request": "mem"})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,0,03:04,1,1"], "hours and minutes, or minutes and seconds"),
        (['a,0,1,1,"1,024 MB"'], "decimals or thousands"),
        (["a,0,1,1,4Gc"], "source: sacct"),
        (["7,0,1,1,4G", "7.batch,0,1,1,4G"], "row 3: '7.batch' is a step of a Slurm job"),
        (["a,0,1,1,50%"], "'50%' is not a plain number or a size"),
        (["a,0,4G,1,1"], "'4G' is not a plain number or a duration"),
        (["a,0,UNLIMITED,1,1"], "is not a plain number or a duration"),
        (["a,23:59:00,1,1,1", "b,00:01:00,1,1,1"], "neither seconds nor a whole date"),
    ],
)
def test_an_ambiguous_cell_is_refused(table, rows, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.read_tasks("table", table(HEADER, *rows))


def test_start_and_end_stand_in_for_the_duration_and_rows_for_the_ids(table):
    path = table(
        "start_s,end_s,gpu_request",
        "2024-05-01 23:59:00,2024-05-02 00:01:00,1",
        "2024-05-02 00:00:00,2024-05-02 00:00:30,1",
    )
    jobs = first_jobs(run(path, {"cores": 1, "memory": 1, "gpus": 1}))
    assert jobs[["job", "submit_s", "start_s", "end_s"]].to_numpy().tolist() == [
        ["1", 0, 0, 120],
        ["2", 60, 120, 150],
    ]


def test_the_ends_show_that_the_starts_have_the_day_first(table):
    path = table(
        "start_s,end_s,cpu_request",
        "01/03/2024 09:00,01/03/2024 10:00,1",
        "01/03/2024 09:00,13/03/2024 09:00,1",
    )
    assert sim.read_tasks("table", path)["duration_s"].tolist() == [3600, 12 * 86_400]


def test_a_job_that_ends_before_it_starts_is_refused(table):
    with pytest.raises(sim.ContinuumError, match="row 2: the job ends before it starts"):
        sim.read_tasks("table", table("start_s,end_s,cpu_request", "9,5,1"))


@pytest.mark.parametrize(
    ("submit", "unknown"), [(0, "-1"), (0, "4294967295"), (1_700_000_000, "0"), (1_700_000_000, "Unknown")]
)
def test_a_placeholder_is_no_time_and_no_amount(table, submit, unknown):
    rows = [f"{submit},{submit + 1},{submit + 11},2,-1,-1,-1", f"{submit},{unknown},{submit + 50},2,1,ann,60"]
    path = table("submit_s,start_s,end_s,cpu_request,gpu_request,user,duration_request", *rows)
    tasks = sim.read_tasks("table", path)[["duration_s", "gpu_request", "user", "duration_request"]]
    assert tasks.fillna(-9).to_numpy().tolist() == [[10, 0, "", -9], [-9, 1, "ann", 60]]


def test_a_column_can_be_left_out_or_multiplied_by_another(table):
    path = table(HEADER + ",per_core", "a,0,5,4,nonsense,512", "a,0,5,2,,256")
    tasks = sim.read_tasks("table", path, columns={"job": None, "memory_request": None})
    assert tasks[["job", "memory_request"]].to_numpy().tolist() == [["1", 0], ["2", 0]]
    columns = {"memory_request": {"name": "per_core", "unit": "MB", "times": "cpu_request"}}
    assert sim.read_tasks("table", path, columns=columns)["memory_request"].tolist() == [2, 0.5]


def test_clipping_begins_with_the_first_date_and_drops_what_never_started(table):
    day = "2024-03-01 "
    rows = [
        f"a,,,{day}10:00,1",
        f"b,{day}09:00,{day}09:30,,1",
        f"c,{day}09:00,,,1",
        f"d,,{day}09:15,{day}09:20,1",
    ]
    path = table("job,submit_s,start_s,end_s,cpu_request", *rows)
    tasks = sim.read_tasks("table", path, clip=True).dropna(subset="duration_s")
    assert tasks[["job", "duration_s"]].to_numpy().tolist() == [["a", 3600], ["b", 1800], ["d", 300]]
    assert tasks["submit_s"].nunique() == 1
    with pytest.raises(sim.ContinuumError, match="`clip` needs the columns start_s and end_s"):
        sim.read_tasks("table", table(HEADER, "a,0,1,1,1"), clip=True)


def test_start_and_end_are_not_read_beside_a_duration(table):
    assert (
        sim.read_tasks("table", table(HEADER + ",start_s,end_s", "a,0,5,1,1,Unknown,x"))["duration_s"][0] == 5
    )


def test_without_a_request_a_job_asks_for_its_use(table):
    found = run(
        table("submit_s,duration_s,cpus,memory_peak,gpu_request", "0,9,4,3,1"),
        {"cores": 1, "memory": 4, "gpus": 1},
    )
    assert first_jobs(found)[["state", "memory_kills"]].to_numpy().tolist() == [["completed", 0]]
    notes = " ".join(next(iter(found.records.values()))["sources"]["workloads"]["jobs"]["ledger"]["notes"])
    assert "asks for its memory_peak" in notes
    assert "Columns not used" not in notes


def test_a_misspelt_resource_is_not_taken_for_an_absent_one(table):
    with pytest.raises(sim.ContinuumError, match="Did you mean 'memory_reqest'"):
        run(table(HEADER.replace("y_request", "y_reqest"), "a,0,1,1,1"), {"cores": 1, "memory": 1})


def test_a_job_spans_nodes_by_the_option_that_its_rejection_names(table):
    path = table(HEADER + ",gpu_request,cpu_use", "big,0,100,32,64,16,8", "odd,0,10,4,4,20,2")
    pool = {"count": 4, "cores": 32, "memory": 64, "gpus": 8}
    assert first_jobs(run(path, pool))["reason"].str.contains("`span: {gpus: 8}`", regex=False).all()
    found = run(path, pool, span={"gpus": 8})
    assert first_jobs(found)[["instances", "end_s"]].to_numpy().tolist() == [[2, 100], [4, 110]]
    tasks = sim.read_tasks("table", path, span={"gpus": 8})
    assert tasks[["gpu_request", "cpu_request", "cpu_use"]].to_numpy().tolist() == [[8, 16, 4], [5, 1, 0.5]]


def test_spanning_shares_out_a_series_too(table, tmp_path):
    (usage := tmp_path / "use.csv").write_text("job,time_s,cpu\na,0,8\na,50,4\n")
    found = run(
        table(HEADER, "a,0,100,8,2"),
        {"count": 2, "cores": 4, "memory": 4},
        usage=str(usage),
        span={"cores": 4},
    )
    assert first_jobs(found)["end_s"][0] == 100
    assert found.workloads["cpu_fit"][0] == pytest.approx(0.75)
