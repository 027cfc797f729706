"""`continuum init` on other people's tables: it gives the right figures, or stops with a question."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import sim
from sim.cli.commands import app
from sim.cli.options import settings_from
from sim.starter.table.words import KINDS, match

UNIX = 1_700_000_000


@pytest.fixture
def init(tmp_path):
    """The tasks that a run of the first scenario would replay, and that scenario's text."""

    def init(table, **options):
        (path := tmp_path / "jobs.csv").write_text(table.replace(" / ", "\n"))
        (out := tmp_path / "first.yaml").unlink(missing_ok=True)
        text = sim.init(path, out, **options).read_text()
        keys = yaml.safe_load(text)["workloads"]["jobs"] | {"path": path}
        return sim.read_tasks(**keys).dropna(subset="duration_s"), text

    return init


def totals(tasks):
    """Jobs, and core-, GPU- and GB-seconds."""
    requests = tasks[["cpu_request", "gpu_request", "memory_request"]]
    return [tasks["job"].nunique(), *(tasks["instances"] * tasks["duration_s"]) @ requests]


def marked(text):
    return re.findall(r"(\w+): .*# GUESS", text)


def answers(error):
    return [settings_from(shlex.split(line)[1:]) for line in str(error).splitlines()[1:]]


TABLES = {
    "a supercomputer's cores": (
        "job,node_num,cpu_num,submit_time,run_time / 1,8,512,0,3600 / 2,16,1024,60,3600 / 3,8,512,120,3600",
        [3, 2048 * 3600, 0, 0],
    ),
    "zeros beside megabytes": (
        "job_id,submit_time,run_time,processors_req,gpus_req,mem_req,wallclock_req"
        " / 1,0,100,36,0,0,3600 / 2,10,100,36,2,0,3600 / 3,20,100,72,0,184000,3600",
        [3, 14_400, 200, 184_000 / 1024 * 100],
    ),
    "workers": (
        "job_name,cpu_request,gpu_request,worker_num,submit_time,duration / 1,8,1,1,0,100 / 2,8,1,32,10,100",
        [2, 26_400, 3300, 0],
    ),
    "an array": ("job_id,submit_time,run_time,cpus / 7,0,100,1" + " / 8,1000,400,1" * 3, [4, 1300, 0, 0]),
    "a gang of roles": (
        "job_id,role,submit_time,run_time,cpus / 7,ps,0,100,1 / 7,worker,0,100,4 / 8,worker,9,100,1",
        [2, 600, 0, 0],
    ),
    "open ends": (
        "instance_sn,cpu_request,gpu_request,memory_request,creation_time,scheduled_time,deletion_time"
        " / always,8,1,40,,, / until,8,1,40,,,9000 / since,8,1,40,1000,1000, / short,8,1,40,9900,9900,10000",
        [4, 8 * 28_100, 28_100, 40 * 28_100],
    ),
    "unknown memory": (
        "id,submit_time,runtime,cores,memory_requested / 1,0,10,1,-1 / 2,5,10,1,-1",
        [2, 20, 0, 0],
    ),
    "bytes under our own name": (
        "submit_s,duration_s,cpu_request,memory_request / 0,10,2,8589934592",
        [1, 20, 0, 80],
    ),
    "Slurm's database": (
        "id_job,id_user,cpus_req,mem_req,nodes_alloc,timelimit,time_submit,time_start,time_end"
        f" / 1,9,4,8192,1,60,{UNIX},{UNIX + 5},{UNIX + 105} / 2,9,4,8192,0,4294967295,{UNIX},0,{UNIX + 50}",
        [1, 400, 0, 800],
    ),
    "the Grid Workloads Archive": (
        "JobID,SubmitTime,RunTime,NProcs,ReqNProcs,ReqTime,ReqMemory / 1,0,100,4,4,-1,524288 / 2,9,-1,4,4,-1,-1",
        [1, 400, 0, 200],
    ),
    "the Workflow Trace Archive": (
        "id,ts_submit,runtime,resource_amount_requested,memory_requested / 1,0,9000,2,-1 / 2,500,1000,1,-1",
        [2, 19, 0, 0],
    ),
    "figures per node": (
        "submit,elapsed,nodes,cores_per_node,gpus_per_node,mem_per_node_gb / 0,100,4,32,2,64 / 5,100,1,8,0,16",
        [2, 13_600, 800, 27_200],
    ),
    "run times that the dates show to be minutes": (
        "start,end,runtime,gpu,gpus / 2024-03-01 09:00,2024-03-01 09:30,30,V100,2",
        [1, 0, 3600, 0],
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_its_totals(init, name):
    assert totals(init(TABLES[name][0])[0]) == pytest.approx(TABLES[name][1])


@pytest.mark.parametrize("name", ["zeros beside megabytes", "open ends"])
def test_so_does_the_table_as_a_spreadsheet_saves_it(init, name):
    saved = "\ufeffMarch / ;; / " + TABLES[name][0].upper().replace(",", ";").replace("_", " ") + " / ;;"
    assert totals(init(saved)[0]) == pytest.approx(TABLES[name][1])


def test_a_job_on_several_nodes_gets_nodes_of_their_size_and_a_limit_its_unit(init):
    assert yaml.safe_load(init(TABLES["a supercomputer's cores"][0])[1])["pools"]["nodes"]["cores"] == 64
    assert set(init(TABLES["zeros beside megabytes"][0])[0]["duration_request"]) == {3600}
    assert set(init(TABLES["Slurm's database"][0])[0]["duration_request"]) == {3600}


def test_minus_one_is_no_dead_end(init, tmp_path):
    table, right = TABLES["unknown memory"]
    assert totals(init(table, **{"columns.memory_request": None})[0]) == right
    columns = {"job": "id", "submit_s": "submit_time", "duration_s": "runtime", "cpu_request": "cores"}
    by_hand = {
        "pools": {"box": {"cores": 2, "memory": 1}},
        "workloads": {"jobs": {"source": "table", "path": str(tmp_path / "jobs.csv"), "columns": columns}},
        "policies": {"requests": {"scheduler": "user-request"}},
    }
    assert sim.run(by_hand, tmp_path / "out", figures=False).summary["makespan_s"].item() == 15


@pytest.mark.parametrize(
    ("name", "ours"),
    {
        "time_submit": "submit_s",
        "ts_submit": "submit_s",
        "gmt_create": "submit_s",
        "SUBMITTIME": "submit_s",
        "cpus_req": "cpu_request",
        "ReqNProcs": "cpu_request",
        "requested_number_of_resources": "cpu_request",
        "worker_num": "instances",
        "exec_time_seconds": "duration_s",
        "Requested Time": "duration_request",
        "%CPU": "cpu_use",
        "MaxRSS": "memory_peak",
        **dict.fromkeys(("cpu_time", "gpu_hours", "gpu_util", "wait_time", "max_instance_per_node", "runs")),
    }.items(),
)
def test_a_name_is_known_by_its_words(name, ours):
    assert [each for each in KINDS if (found := match(name, each)) and not found.strange] == [ours] * bool(
        ours
    )


@pytest.mark.parametrize(
    ("table", "question", "figures"),
    [
        ("submit,runtime,cpu / 0,10,500", "which unit 'cpu'", [[1, 5000, 0, 0], [1, 5, 0, 0], [1, 50, 0, 0]]),
        (
            "submit,runtime,cpus,mem / 0,1,1,128",
            "which unit 'mem'",
            [[1, 1, 0, gb] for gb in (128, 0.125, 0)],
        ),
        (
            "submit,runtime,cpus,gpus_wanted / 0,10,1,2",
            "does 'gpus_wanted' hold",
            [[1, 10, 20, 0], [1, 10, 0, 0]],
        ),
        ("submit,runtime,cpus,cores / 0,10,2,4", "two columns", [[1, 20, 0, 0], [1, 40, 0, 0]]),
        ("submit,runtime,nodes,gpus / 0,10,4,2", "may be per node", [[1, 0, 80, 0], [1, 0, 20, 0]]),
        ("submit,runtime,workers,total_gpus / 0,10,4,8", "may be the sum", [[1, 0, 80, 0], [1, 0, 320, 0]]),
        (
            "start,end,walltime,cpus / 2024-03-01 09:00,2024-03-01 09:10,24:00:00,1",
            "not the time from start to end",
            [[1, 86_400, 0, 0], [1, 600, 0, 0]],
        ),
        (
            "submit,start,end,cpus,status / 0,0,,1,Failed / 0,0,100,1,Terminated",
            "such as 'Failed'",
            [[1, 100, 0, 0], [2, 200, 0, 0]],
        ),
        (
            "queued,start,elapsed,cpus / 0,2024-03-01 09:00,10,1",
            "do not start soon after",
            [[1, 10, 0, 0]] * 2,
        ),
    ],
    ids=range(9),
)
def test_each_answer_to_a_question_gives_its_reading(init, tmp_path, table, question, figures):
    with pytest.raises(sim.ContinuumError, match=question) as asked:
        init(table)
    assert not (tmp_path / "first.yaml").exists()
    found = [totals(init(table, **answer)[0]) for answer in answers(asked.value)]
    assert found == [pytest.approx(each) for each in figures]


def test_only_doubts_are_marked(init):
    assert marked(init("Job ID,Submitted,Runtime (min),CPUs,Memory / 1,2024-03-01 09:00,30,4,16G")[1]) == []
    assert marked(init("submit_s,duration_s,cpus,gres / 0,5,4,gpu:2")[1]) == ["gpu_request"]
    assert marked(init(TABLES["an array"][0])[1]) == ["job", "duration_s"]


def test_the_command_ends_with_what_it_understood(tmp_path):
    (path := tmp_path / "jobs.csv").write_text(
        "submit_s,duration_s,cpus,gpus,mem_gb\n0,7200,4,1,8\n3600,7200,8,0,16\n,3600,8,6,8\n"
    )
    said = CliRunner().invoke(app, ["init", str(path), "--out", str(tmp_path / "first.yaml")]).stdout
    assert [line.strip() for line in said.splitlines()[1:6]] == [
        "Jobs: 2 (instances: 2)",
        "Span: 3 h, if no job waits",
        "Work: 24 core-hours and 2 GPU-hours",
        "Largest job, by each measure: cores 8, GPUs 1, memory 16 GB, run time 2 h",
        "Dropped: 1 of 3 rows, with 25.0% of the core-hours and 75.0% of the GPU-hours where run times are known "
        "(no submit_s: 1)",
    ]


WORDS = {
    "submit": ["submit time", "submission", "arrival ts", "gmt create", "created at", "timestamp"],
    "start": ["start time", "started", "ts begin"],
    "end": ["end time", "finished at", "ts completion"],
    "run": ["run time", "duration", "elapsed", "exec time", "wallclock used"],
    "cores": ["cpus", "req n procs", "num cores", "cores alloc", "vcpu count"],
    "cpu": ["cpu", "cpu req", "cpu requested", "cpu wanted"],
    "gpu": ["gpus", "gpu num", "gpu request", "requested gpus", "gpu"],
    "memory": ["mem", "memory request", "req mem", "ram"],
    "instances": ["worker num", "replicas", "n instances"],
}
SECONDS = {"s": 1, "ms": 1e-3, "min": 60, "hours": 3600}
GB = {"gb": 1, "mib": 2**-10, "kb": 2**-20, "bytes": 2**-30}


def random_table(rng):
    """A table as text, and its totals."""

    def pick(options):
        return list(options)[rng.integers(len(options))]

    def add(meaning, cells, unit="", stated=False):
        words = [*rng.permutation(pick(WORDS[meaning]).split()), *[unit] * stated]
        table[
            pick(["_", " ", "-", "" if not stated else "_"]).join(
                map(pick([str, str.title, str.upper]), words)
            )
        ] = cells

    def times(meaning, seconds, form):
        if form == "date":
            add(meaning, pd.to_datetime(UNIX + seconds, unit="s").astype(str))
        else:
            add(meaning, (seconds + UNIX * form[1]) / SECONDS[form[0]], form[0], form[2])

    table, count = {}, 30
    submit, wait = rng.integers(1, 600, count).cumsum(), rng.integers(0, 100, count)
    run_s = np.ceil(rng.lognormal(pick([6, 8]), 1, count))
    cores = rng.choice(pick([[1, 2, 4], [8, 16, 32], [256, 512, 4096]]), count)
    gpus, gb = rng.choice([0, 0, 1, 2, 8], count), cores * rng.choice([0, 0.5, 2, 4, 8], count)
    instances = rng.choice(pick([[1], [1, 2, 16]]), count)
    # Bare minutes and hours, and bare milliseconds of short jobs, look just like seconds. Only dates can tell.
    clock = pick(
        ["date", ("s", True, False), ("ms", True, False), ("s", False, False), (pick(SECONDS), False, True)]
    )
    times("submit", submit, clock)
    if ends := rng.random() < 0.5:
        times("start", submit + wait, clock)
        times("end", submit + wait + run_s, clock)
    if not ends or rng.random() < 0.5:
        unit = pick(SECONDS)
        told = ends and clock != ("s", False, False)
        add("run", run_s / SECONDS[unit], unit, rng.random() < 0.5 or not (told or unit in ("s", "ms")))
    scale, unit = pick([*[(1, "")] * 6, (1000, "milli"), (100, "")])
    add(
        "cpu" if scale > 1 else pick(["cpu", "cores", "cores"]),
        cores * scale,
        unit,
        bool(unit) and rng.random() < 0.5,
    )
    add("gpu", np.where(gpus > 0, gpus.astype(str), pick(["0", "-1", "", "NA"])))
    add("memory", gb / GB[unit := pick(GB)], unit, rng.random() < 0.3)
    if instances.max() > 1:
        add("instances", instances)
    table[pick(["job_id", "JobID", "id", "name"])] = np.arange(count) // pick([1, 3])
    text = pd.DataFrame(table)[rng.permutation(list(table))].to_csv(sep=pick(",;\t"), index=False)
    return text, [count, *(instances * run_s) @ np.c_[cores, gpus, gb]]


def test_random_tables_give_their_totals_or_a_question(init):
    asked = 0
    for seed in range(30):
        table, right = random_table(np.random.default_rng(seed))
        try:
            assert totals(init(table)[0]) == pytest.approx(right), table
        except sim.ContinuumError as question:
            assert len(answers(question)) > 1, question
            asked += 1
    assert 0 < asked < 15
