"""Each trap of the 2020 trace on hand-made rows, and whole tables whose right reading is known."""

import itertools
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.traces.readers import alibaba_2020
from sim.traces.readers.alibaba_2020_tables import GROUPS, INSTANCES, JOBS, LAYOUTS, MACHINES, SENSORS, TASKS

write_tables = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/alibaba_tables.py"))["write_tables"]
USUAL = {
    **{"job_name": "a", "task_name": "worker", "inst_id": "id-a", "status": "Terminated", "machine": "m"},
    **{"inst_num": 1.0, "start_time": 1000.0, "end_time": 1100.0, "plan_cpu": 600.0, "plan_mem": 30.0},
    **{"plan_gpu": 50.0, "gpu_type": "T4", "cpu_usage": 200.0, "avg_mem": 3.0, "max_mem": 4.0},
    **{"gpu_wrk_util": 20.0, "max_gpu_wrk_mem": 2.0},
}
NAMES = {"tasks": TASKS, "runs": INSTANCES, "sensors": SENSORS, "jobs": JOBS, "groups": GROUPS}


@pytest.fixture
def read(tmp_path):
    """Write rows that differ from the usual one as given, and read them. Row i's worker is `w<i>`."""

    def read(**tables):
        for key, rows in tables.items():
            table = NAMES.get(key, MACHINES)
            rows = [USUAL | {"inst_name": f"i{i}", "worker_name": f"w{i}"} | r for i, r in enumerate(rows)]
            frame = pd.DataFrame(rows, columns=LAYOUTS[table].split())
            frame.to_csv(tmp_path / f"{table}.csv", header=False, index=False)
        return balanced(alibaba_2020.read_trace(tmp_path))

    return read


def balanced(trace):
    ledger = trace.ledger
    assert ledger.read == {t: ledger.kept[t] + sum(ledger.dropped[t].values()) for t in ledger.read}
    assert trace.instances.groupby("task")["count"].sum().tolist() == trace.tasks["instances"].tolist()
    assert trace.instances.notna().all(axis=None)
    return trace


def test_requests_are_per_instance_and_in_percent(read):
    tasks = read(tasks=[{"inst_num": 3.0}, {"job_name": "b", "plan_gpu": None}]).tasks
    columns = ["instances", "cpu_request", "memory_request", "gpu_request"]
    assert tasks[columns].to_numpy().tolist() == [[3, 6, 30, 0.5], [1, 6, 30, 0]]


def test_each_role_gets_its_own_use_though_they_share_inst_id(read):
    ps = {"task_name": "ps"}
    sensors = [{"worker_name": "w1", "cpu_usage": 50.0} | ps, {"worker_name": "w0", "cpu_usage": 900.0}]
    tasks = read(tasks=[{}, ps], runs=[{}, ps], sensors=sensors).tasks
    assert tasks.set_index("role")["cpu_use"].to_dict() == {"worker": 9, "ps": 0.5}


def test_service_time_leaves_out_the_real_wait_or_says_that_it_cannot(read):
    alone = read(tasks=[{}])
    assert alone.tasks["duration_s"].tolist() == [100]
    assert any("includes its wait" in note for note in alone.ledger.notes)
    joined = read(runs=[{"start_time": 1070.0}])
    assert joined.tasks[["submit_s", "duration_s"]].to_numpy().tolist() == [[1000, 30]]
    assert not any("includes its wait" in note for note in joined.ledger.notes)


def test_missing_use_comes_from_siblings_else_from_the_model_and_is_counted(read):
    trace = read(
        tasks=[{"inst_num": 4.0}, {"job_name": "b"}],
        runs=[{}, {}, {}, {"job_name": "b"}],
        sensors=[{"cpu_usage": 100.0}, {"cpu_usage": 300.0}],
    )
    assert trace.instances.query("task == 0")["cpu_use"].tolist() == [1, 3, 2, 2]
    assert trace.tasks["cpu_use"].isna().tolist() == [False, True]  # a drawn figure is never a label
    assert trace.modelled_share == pytest.approx(3 / 5)
    assert (
        "Use is measured for 2 instances, taken from siblings for 2, and drawn for 1." in trace.ledger.notes
    )


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"status": "Failed", "end_time": None}, "status Failed"),
        ({"status": "Running"}, "status Running"),
        ({"status": "Waiting", "start_time": None, "end_time": None}, "status Waiting"),
        ({"start_time": 0.0}, "no start time"),
        ({"end_time": 0.0}, "no run time"),
        ({"end_time": None}, "no run time"),
        ({"end_time": 1000.0}, "no run time"),
        ({"plan_cpu": None, "plan_mem": None, "plan_gpu": None}, "no request"),
        ({"inst_num": 0.0}, "no instance count"),
    ],
)
def test_an_unusable_task_takes_its_whole_job_with_it(read, fault, reason):
    trace = read(tasks=[{}, {"task_name": "ps"} | fault, {"job_name": "b"}])
    assert trace.tasks["job"].tolist() == ["b"]
    assert trace.ledger.dropped[TASKS] == {reason: 1, "another task of its job is unusable": 1}


def test_a_job_arrives_when_it_was_submitted_and_ends_when_it_really_did(read):
    trace = read(
        tasks=[{"job_name": "b", "start_time": 990.0}, {}, {"task_name": "ps", "end_time": 1200.0}],
        runs=[{"start_time": 1070.0}],
        jobs=[{"start_time": 400.0}, {"job_name": "b", "start_time": 990.0}],
    )
    assert trace.tasks[["job", "submit_s", "duration_s", "ended_s"]].to_numpy().tolist() == [
        ["a", 400, 30, 1100],
        ["a", 400, 200, 1200],
        ["b", 990, 110, 1100],
    ]
    assert not any("stands in" in note for note in trace.ledger.notes)


@pytest.mark.parametrize(
    "job", [{"start_time": 0.0}, {"start_time": None}, {"start_time": 1001.0}, {"job_name": "other"}]
)
def test_the_first_launch_stands_in_for_an_unusable_submission_time(read, job):
    trace = read(tasks=[{}, {"task_name": "ps", "start_time": 1010.0}], jobs=[job])
    assert trace.tasks["submit_s"].tolist() == [1000, 1000]
    assert any(note.startswith("1 jobs have no usable submission time") for note in trace.ledger.notes)


def test_without_a_job_table_a_job_arrives_with_its_earliest_task(read):
    trace = read(tasks=[{"job_name": "b", "start_time": 990.0}, {}, {"task_name": "ps", "start_time": 980.0}])
    assert trace.tasks[["job", "submit_s"]].to_numpy().tolist() == [["a", 980], ["a", 980], ["b", 990]]
    assert any(note.startswith("2 jobs have no usable submission time") for note in trace.ledger.notes)


def test_instances_without_a_run_time_take_their_siblings(read):
    faults = [{"end_time": 1000.0}, {"start_time": 0.0}, {"status": "Running"}]
    trace = read(
        tasks=[{"inst_num": 4.0}, {"job_name": "b"}],
        runs=[{"end_time": 1040.0}, *faults, {"job_name": "b", "end_time": 1000.0}],
    )
    assert trace.instances[["count", "duration_s"]].to_numpy().tolist() == [[1, 40], [3, 40]]
    assert trace.ledger.dropped[TASKS] == {"none of its instances is usable": 1}


def test_only_the_last_try_of_an_instance_counts(read):
    runs = [
        {"inst_name": "x", "end_time": 1005.0},
        {"inst_name": "x", "start_time": 1010.0},
        {"inst_name": "y", "status": "Interrupted"},
        {"inst_name": "x", "start_time": 1010.0, "worker_name": "w1"},
    ]
    trace = read(tasks=[{"inst_num": 2.0}], runs=runs, sensors=[{"cpu_usage": 1.0}, {"cpu_usage": 500.0}])
    assert trace.instances[["duration_s", "cpu_use"]].to_numpy().tolist() == [[90, 5], [90, 5]]
    assert trace.ledger.dropped[INSTANCES] == {
        "did not succeed": 1,
        "repeats a worker name": 1,
        "was retried": 1,
    }


def test_use_above_the_request_is_kept_but_not_above_the_machine(read):
    trace = read(
        tasks=[{"plan_gpu": 800.0}, {"job_name": "b"}],
        runs=[{}, {"job_name": "b"}],
        sensors=[{"cpu_usage": 1500.0, "max_mem": 90.0, "gpu_wrk_util": 792.0}, {"max_mem": 400.0}],
        machines=[{"cap_cpu": 96, "cap_mem": 384, "cap_gpu": 8}],
    )
    assert trace.instances.loc[0, ["cpu_use", "memory_peak", "gpu_use"]].tolist() == [15, 90, 7.92]
    assert trace.ledger.dropped[SENSORS] == {"more memory than its machine has": 1}


@pytest.mark.parametrize("link", ["jobs", "runs", "sensors"])
def test_the_constraint_is_gpu_type_spec_and_hangs_on_inst_id(read, link):
    groups = [{"inst_id": "id-b", "group": "other"}, {"user": "ann", "group": "g", "gpu_type_spec": "V100"}]
    tasks = [{}, {"task_name": "ps"}, {"job_name": "c"}]
    found = read(tasks=tasks, groups=groups, **{link: [{"user": "ann"}]}).tasks
    assert found[["user", "group", "gpu_types"]].to_numpy().tolist() == [["ann", "g", "V100"]] * 2 + [
        [""] * 3
    ]


def test_a_trace_without_usable_tasks_says_why(read, tmp_path):
    with pytest.raises(sim.ContinuumError, match="has no pai_task_table"):
        read(jobs=[{}])
    with pytest.raises(sim.ContinuumError, match=r"no usable row. Dropped: status Failed \(1\)"):
        read(tasks=[{"status": "Failed"}])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    return folder, write_tables(folder, 1500, 3), alibaba_2020.read_trace(folder)


def test_whole_tables_give_what_their_writer_counted(written):
    _, expected, trace = written
    tasks, measured = (
        balanced(trace).tasks,
        trace.instances.query("not (cpu_modelled or memory_modelled or gpu_modelled)"),
    )
    for table in NAMES.values():
        assert (trace.ledger.read[table], trace.ledger.kept[table]) == (
            expected["read"][table],
            expected["kept"][table],
        )
    assert (tasks["job"].nunique(), len(tasks)) == (expected["jobs"], expected["tasks"])
    assert (tasks["instances"].sum(), tasks["user"].nunique()) == (expected["instances"], expected["users"])
    assert tasks["submit_s"].sum() == expected["submit_seconds"]
    assert (tasks["ended_s"] >= tasks["submit_s"] + tasks["duration_s"]).all()
    assert tasks["duration_s"].sum() == expected["task_seconds"]
    assert len(measured) == expected["measured_instances"]
    assert measured["cpu_use"].sum() == pytest.approx(expected["measured_cores"])


@pytest.mark.parametrize("form", ["archives", "headers", "folders"])
def test_every_form_of_the_tables_reads_alike(written, tmp_path, form):
    folder, _, trace = written
    if form == "archives":
        write_tables(tmp_path, 1500, 3, archives=True)
    for table in LAYOUTS if form != "archives" else ():
        header = LAYOUTS[table].replace(" ", ",") + "\n" if form == "headers" else ""
        file = tmp_path / (table if form == "folders" else "") / f"{table}.csv"
        file.parent.mkdir(exist_ok=True)
        file.write_text(header + (folder / file.name).read_text())
    again = alibaba_2020.read_trace(tmp_path)
    assert again.tasks.equals(trace.tasks)
    assert again.instances.equals(trace.instances)


OPTIONAL = (INSTANCES, SENSORS, JOBS, GROUPS)


@pytest.mark.parametrize("subset", [s for n in range(5) for s in itertools.combinations(OPTIONAL, n)])
def test_every_subset_of_the_tables_gives_what_it_holds(written, tmp_path, subset):
    folder, _, whole = written
    for table in (TASKS, *subset):
        shutil.copy(folder / f"{table}.csv", tmp_path)
    trace = balanced(alibaba_2020.read_trace(tmp_path))
    assert set(trace.ledger.read) == {TASKS, *subset}
    both = whole.tasks.merge(trace.tasks, on=["job", "role"], suffixes=("", "_part"))
    assert len(both) == len(whole.tasks)
    assert both["duration_s"].equals(both["duration_s_part"]) == (INSTANCES in subset)
    assert both["submit_s"].equals(both["submit_s_part"]) == (JOBS in subset)
    assert both["cpu_use_part"].notna().any() == (SENSORS in subset)
    known = both[both["group_part"] != ""]
    assert known["group"].equals(known["group_part"])
    assert known.empty == (GROUPS not in subset or subset == (GROUPS,))


def test_the_real_joined_tables_give_their_measured_use(real):
    folder = real("alibaba-2020-joined")
    trace = balanced(alibaba_2020.read_trace(folder))
    sensors = pd.read_csv(folder / f"{SENSORS}.csv", names=LAYOUTS[SENSORS].split()).groupby("job_name")
    tasks = trace.tasks.set_index("job").sort_index()
    assert (len(tasks), tasks["instances"].sum()) == (332, 4143)
    assert tasks["cpu_use"].tolist() == pytest.approx((sensors["cpu_usage"].mean() / 100).tolist())
    assert tasks["gpu_use"].tolist() == pytest.approx((sensors["gpu_wrk_util"].mean() / 100).tolist())
    assert tasks["memory_peak"].tolist() == pytest.approx(sensors["max_mem"].max().tolist())
    assert trace.modelled_share == pytest.approx(1 - 345 / 4143)


def test_no_real_job_that_finished_is_lost_to_a_running_parameter_server(real):
    rows = pd.read_csv(real("alibaba-2020") / f"{TASKS}.csv")
    left_running = rows.query("task_name == 'ps' and status == 'Running'")["job_name"]
    finished = rows.query("task_name != 'ps' and status == 'Terminated'")["job_name"]
    assert (len(left_running), left_running.isin(finished).sum()) == (520, 0)
    tasks = alibaba_2020.read_trace(real("alibaba-2020")).tasks
    assert (len(tasks), (tasks["role"] == "ps").sum()) == (8893, 1380)


def test_the_real_task_and_machine_tables(real):
    trace = balanced(alibaba_2020.read_trace(real("alibaba-2020")))
    assert (trace.ledger.read[TASKS], trace.modelled_share) == (12_159, 1)
    machines = alibaba_2020.read_machines(real("alibaba-2020"))
    kinds = {"P100": 798, "T4": 497, "MISC": 280, "V100M32": 135, "V100": 104, "": 83}
    assert machines["gpu_type"].value_counts().to_dict() == kinds
    assert machines["cores"].sum() == 798 * 64 + 1099 * 96
