"""Slurm's sacct output: cases worked by hand, and real exports against a count of their own."""

import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest

import sim
from sim.traces.readers.sacct import READER
from sim.traces.readers.sacct.fields import COMMAND

NAN = np.nan
DAY = "2024-01-01T"
MIDNIGHT = 1_704_067_200
EXPORT = f"""\
JobID|User|Partition|State|Submit|Start|End|Elapsed|Timelimit|NNodes|AllocCPUS|ReqMem|AllocTRES|NTasks|TotalCPU|MaxRSS|AveRSS|JobName
17|ada|cpu|COMPLETED|{DAY}00:00:00|{DAY}00:10:00|2024-01-13T00:10:00|12-00:00:00|UNLIMITED|2|8|6G|cpu=8,mem=6G,node=2||24-00:00:00|||solve
17.batch|||COMPLETED|{DAY}00:10:00|{DAY}00:10:00|2024-01-13T00:10:00|12-00:00:00||1|4||cpu=4,mem=3G,node=1|1|00:00:00|1024K|1024K|batch
17.0|||COMPLETED|{DAY}00:10:00|{DAY}00:10:00|2024-01-13T00:10:00|12-00:00:00||2|8||cpu=8,mem=6G,node=2|8|24-00:00:00|1G|512M|mpi
18_1|bob|gpu|CANCELLED by 1001|{DAY}00:01:00|{DAY}00:01:00|{DAY}00:02:40|00:01:40|1-00:00:00|1|2|512M|cpu=2,gres/gpu:a100=2,gres/gpu=2,mem=512M,node=1||00:50.500|||train
18_1.batch|||CANCELLED|{DAY}00:01:00|{DAY}00:01:00|{DAY}00:02:41|00:01:41||1|2||cpu=2,mem=512M,node=1|1|00:50.500|262144K|262144K|batch
18_1.extern|||COMPLETED|{DAY}00:01:00|{DAY}00:01:00|{DAY}00:02:41|00:01:41||1|2||cpu=2,mem=512M,node=1|1|00:00:00|0|0|extern
18_2|bob|gpu|RUNNING|{DAY}00:01:00|{DAY}00:03:00|Unknown|00:05:00|1-00:00:00|1|2|512M|cpu=2,mem=512M,node=1||00:00:00|||train
18_[3-9%2]|bob|gpu|PENDING|{DAY}00:01:00|Unknown|Unknown|00:00:00|Partition_Limit|1|0|512M|||00:00:00|||train
19|ada|cpu|CANCELLED by 0|{DAY}00:02:00|None|{DAY}00:04:00|00:00:00|00:10:00|1|0|1G|||00:00:00|||solve
"""  # noqa: E501
RIGHT = {
    "job": ["17", "18_1"],
    "user": ["ada", "bob"],
    "role": ["cpu", "gpu"],
    "submit_s": [MIDNIGHT, MIDNIGHT + 60],
    "ended_s": [MIDNIGHT + 600 + 12 * 86_400, MIDNIGHT + 160],
    "duration_s": [12 * 86_400, 100],
    "duration_request": [NAN, 86_400],
    "instances": [2, 1],
    "cpu_request": [4, 2],
    "memory_request": [3, 0.5],
    "gpu_request": [0, 2],
    "cpu_use": [1, 0.505],
    "memory_peak": [2, 0.25],  # four tasks of 512M on each node
}
HEADER, BODY = EXPORT.split("\n", 1)
ROWS = [line.split("|") for line in EXPORT.splitlines()]


def fixed_width(rows=ROWS, **widths):
    """As sacct prints it: text is cut to the width, but Elapsed and the counts overflow."""
    sizes = [
        widths.get(name, 10 if name == "Elapsed" else 60 if name == "AllocTRES" else 19) for name in rows[0]
    ]

    def cell(name, text, size):
        cut = len(text.encode()) > size and name != "Elapsed"
        return (text.encode()[: size - 1] + b"+" if cut else text.encode()).rjust(size) + b" "

    lines = [rows[0], ["-" * size for size in sizes], *rows[1:]]
    return b"".join(b"".join(map(cell, rows[0], line, sizes)) + b"\n" for line in lines)


def by_spreadsheet(**dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(ROWS)
    return text.getvalue()


SAVED = {
    "-P": EXPORT,
    "-p": EXPORT.replace("\n", "|\n"),
    **{f"--delimiter={mark}": EXPORT.replace("|", mark) for mark in (";", ",", "\t", "@", "^|^", "<SEP>")},
    "-p with commas": EXPORT.replace("\n", "|\n").replace("|", ","),
    "fixed width": fixed_width(),
    "fixed width, cut": fixed_width(JobID=5, State=10, Timelimit=10),
    "fixed width, with a name cut in a character": fixed_width(
        [[row[-1].replace("solve", "résolvé_x"), *row[:-1]] for row in ROWS], JobName=9
    ),
    "by a spreadsheet": by_spreadsheet().replace("\n17.0,", "\n17,"),
    "with colours": EXPORT.replace("JobID", "\x1b[01;31m\x1b[KJobID\x1b[m"),
    "all quoted": by_spreadsheet(quoting=csv.QUOTE_ALL, delimiter=";"),
    "below its command": f"\ufeff$ {COMMAND}\n\n{EXPORT}\n".replace("\n", "\r\n"),
    "in lower case": f"{HEADER.lower()}\n{BODY}",
    "steps first": "\n".join([HEADER, *reversed(BODY.splitlines())]),
    "other dates": re.sub(r"2024-01-(\d\d)T", r"\1.01.2024 ", EXPORT),
    "a bar and a quote in a name": EXPORT.replace("solve", '"a|b'),
    "a bar in one of several free fields": "".join(
        "|".join([name, *row[:-1], other]) + "\n"
        for row in ROWS
        for name, other in [("JobName", "Constraints") if row is ROWS[0] else (row[-1], "intel|amd")]
    ),
    "a name in Latin-1": EXPORT.replace("solve", "résolve").encode("latin-1"),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (file := tmp_path / "jobs.txt").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return file

    return save


@pytest.fixture
def jobs(save):
    """The tasks of a file with these columns. The fields that a replay needs are filled in."""

    def jobs(**columns):
        count = len(next(iter(columns.values())))
        usual = {"Submit": f"{DAY}00:00:00", "Elapsed": "00:01:40", "AllocCPUS": 4, "State": "COMPLETED"}
        columns = {"JobID": range(count)} | {name: [cell] * count for name, cell in usual.items()} | columns
        columns = {name: cells for name, cells in columns.items() if cells}
        rows = [columns, *zip(*columns.values(), strict=True)]
        return sim.read_tasks("sacct", save("\n".join("|".join(map(str, row)) for row in rows)))

    return jobs


def check(tasks, **right):
    for name, values in right.items():
        assert tasks[name].tolist() == pytest.approx(values, nan_ok=True), name


def counts(path, **keys):
    return dict(sim.inspect("sacct", path, **keys).ledger[["rows", "count"]].to_numpy().tolist())


def scenario(file, **keys):
    return {
        "pools": {"nodes": {"count": 2, "cores": 64, "memory": 256, "gpus": 4}},
        "workloads": {"slurm": {"source": "sacct", "path": str(file), **keys}},
        "policies": {"plain": {"scheduler": "best-fit"}},
        "time": {"train": 0},
    }


def test_a_job_and_its_batch_step_are_one_job_with_the_fit_worked_by_hand(save, tmp_path):
    file = save(
        "JobID|State|Submit|Elapsed|AllocCPUS|ReqMem|TotalCPU|MaxRSS\n"
        f"7|COMPLETED|{DAY}00:00:00|1-02:00:00|4|1Gc|2-04:00:00|\n"
        f"7.batch|COMPLETED|{DAY}00:00:00|1-02:00:00|4|1Gc|2-04:00:00|1048576K\n"
    )
    results = sim.run(scenario(file), tmp_path / "out", figures=False)
    check(results.summary, cpu_fit=[0.5], memory_fit=[0.25])
    ran = results.table(results.runs["run"].iloc[0], "jobs")
    assert (ran["end_s"] - ran["start_s"]).tolist() == pytest.approx([26 * 3600])


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_it_gives_the_same_jobs(save, name):
    check(sim.read_tasks("sacct", file := save(SAVED[name])), **RIGHT)
    assert READER.recognises(file)


def test_the_ledger_accounts_for_every_row(save):
    assert counts(save(EXPORT + "5.0" + BODY.splitlines()[2].removeprefix("17.0"))) == {
        "read": 10,
        "kept": 2,
        "dropped: a step whose job is not in the file": 1,
        "dropped: a step, folded into its job": 4,
        "dropped: never started": 2,
        "dropped: still running": 1,
    }


def test_joined_exports_give_each_job_once(tmp_path):
    earlier = EXPORT.replace("17|ada|cpu|COMPLETED", "17|ada|cpu|RUNNING").replace("|512M|mpi", "||mpi")
    (file := tmp_path / "jobs.txt.gz").write_bytes(gzip.compress((earlier + EXPORT).encode()))
    check(sim.read_tasks("sacct", tmp_path), **RIGHT)
    assert counts(file)["dropped: repeats a job"] == 5


@pytest.mark.parametrize("body", [BODY, BODY.replace("\n", "|\n"), BODY.replace("|", "@@")])
@pytest.mark.parametrize("names", [ROWS[0], HEADER.lower().replace("|", ",").replace("jobid", "jobid%20")])
def test_format_names_the_fields_of_a_file_without_a_header(save, body, names):
    check(sim.read_tasks("sacct", save(body), format=names), **RIGHT)


def test_memory_is_per_core_per_node_or_for_the_whole_job(jobs):
    tasks = jobs(ReqMem=["4Gc", "4Gn", "4G", "1.50Gn", "512Mc", "0n", "16?"], NNodes=[2] * 7)
    check(tasks, memory_request=[8, 4, 2, 1.5, 1])


def test_the_allocation_counts_before_the_request(jobs):
    asked, given = "cpu=1,mem=1G,node=1,gres/gpu=1", "cpu=8,mem=16G,node=2,gres/gpu=4"
    tasks = jobs(ReqTRES=[asked, asked], AllocTRES=[given, ""], AllocCPUS=[])
    check(tasks, instances=[2, 1], cpu_request=[4, 1], memory_request=[8, 1], gpu_request=[2, 1])


def test_each_gpu_counts_once(jobs):
    lists = ["gres/gpu=2,gres/gpu:a100=2", "gres/gpu:a100=1,gres/gpu:1g.5gb=2", "cpu=4,gres/gpumem=8G"]
    check(jobs(AllocTRES=lists), gpu_request=[2, 1 + 2 / 7, 0])


def test_gpus_that_do_not_divide_among_the_nodes_stay_whole(jobs):
    tasks = jobs(AllocTRES=["gres/gpu=7,node=3"])
    check(tasks, job=["0", "0"], instances=[1, 2], gpu_request=[3, 2], cpu_request=[4 / 3] * 2)


def test_time_limits(jobs):
    limits = ["UNLIMITED", "Partition_Limit", "INVALID", "", "30:00", "2-00:00:00"]
    check(jobs(Timelimit=limits), duration_request=[NAN] * 4 + [1800, 172_800])
    check(jobs(TimelimitRaw=["Partition_Limit", 90]), duration_request=[NAN, 5400])


def test_other_fields_stand_in(jobs):
    times = {"Start": [MIDNIGHT], "End": [MIDNIGHT + 100], "Suspended": ["00:00:40"], "Elapsed": []}
    tasks = jobs(
        **times, UserCPU=["00:20.000"], SystemCPU=["00:10.000"], ReqNodes=["1K"], NCPUS=[1024], AllocCPUS=[]
    )
    check(tasks, duration_s=[60], instances=[1024], cpu_request=[1], cpu_use=[0.5 / 1024])
    check(jobs(ElapsedRaw=[7], Elapsed=[], ReqNodes=["0.00K"]), duration_s=[7], instances=[1])


def test_use_comes_from_the_steps_and_zero_is_not_measured(jobs):
    tasks = jobs(
        JobID=["1", "1.0", "1.1", "2"],
        TotalCPU=["", "01:00.000", "00:40.000", "00:00:00"],
        MaxRSS=["", "1G", str(2**29), "0"],
        NTasks=["", 1, 4, ""],
    )
    check(tasks, cpu_use=[1, NAN], memory_peak=[2, NAN])


def test_a_heterogeneous_job_is_one_job_with_a_task_for_each_component(jobs):
    tasks = jobs(
        JobID=["5+0", "5+0.batch", "5+1", "5+1.0"], AllocCPUS=[1, 1, 8, 8], MaxRSS=["", "1G", "", "2G"]
    )
    check(tasks, job=["5", "5"], cpu_request=[1, 8], memory_peak=[1, 2])


def test_each_run_of_a_requeued_job_is_a_job_with_its_own_steps(jobs):
    tasks = jobs(
        JobID=["5", "5.batch"] * 2,
        State=["REQUEUED", "CANCELLED", "COMPLETED", "COMPLETED"],
        Submit=[f"{DAY}00:00:00"] * 2 + [f"{DAY}00:05:00"] * 2,
        MaxRSS=["", "1G", "", "2G"],
    )
    check(tasks, job=["5", "5 #2"], memory_peak=[1, 2], submit_s=[MIDNIGHT, MIDNIGHT + 300])


def test_a_job_arrives_when_it_became_eligible(save, tmp_path):
    rows = [
        f"{job}|COMPLETED|{DAY}09:00:00|{DAY}{hour:02}:00:00|{DAY}{hour:02}:00:00|01:00:00|1|64|4G"
        for job, hour in (("10_1", 9), ("10_2", 10), ("10_3", 11), ("11", 12))
    ]
    file = save("\n".join(["JobID|State|Submit|Eligible|Start|Elapsed|NNodes|AllocCPUS|ReqMem", *rows]))
    one_node = scenario(file) | {"pools": {"node": {"cores": 64, "memory": 16}}}
    summary = sim.run(one_node, tmp_path / "out", figures=False).summary
    assert summary[["wait_mean_s", "makespan_s"]].to_numpy().tolist() == [[0, 4 * 3600]]


def test_an_eligible_time_that_cannot_be_right_gives_way(jobs):
    eligible = ["Unknown", "2023-12-31T00:00:00", f"{DAY}00:05:00"]
    check(jobs(Eligible=eligible, Start=[f"{DAY}00:01:00"] * 3), submit_s=[MIDNIGHT, MIDNIGHT, MIDNIGHT + 60])


def test_a_job_that_ran_out_of_memory_peaks_at_its_request_or_above(jobs):
    ids, peaks = ["20", "20.batch", "21", "21.batch"], ["", "1200K", "", "9G"]
    check(
        jobs(JobID=ids, State=["OUT_OF_MEMORY"] * 4, ReqMem=["8G", ""] * 2, MaxRSS=peaks), memory_peak=[8, 9]
    )


@pytest.mark.parametrize(
    ("last", "nodes", "right"),
    [
        ("COMPLETED", [3, 1], {"job": ["21"] * 2, "instances": [2, 1], "duration_s": [3600, 4200]}),
        ("COMPLETED", [1, 3], {"job": ["21"], "instances": [3], "duration_s": [4200]}),
        ("RUNNING", [3, 1], {"job": []}),
    ],
)
def test_a_resized_job_is_one_job_whose_nodes_end_at_different_times(jobs, last, nodes, right):
    tasks = jobs(
        JobID=[21, 21, 22],
        State=["RESIZING", last, "COMPLETED"],
        Submit=[f"{DAY}00:00:00", f"{DAY}01:00:00", f"{DAY}02:00:00"],
        Elapsed=["01:00:00", "00:10:00", "00:01:00"],
        NNodes=[*nodes, 1],
        AllocCPUS=[4 * each for each in (*nodes, 1)],
        TotalCPU=["00:00:00", "01:10:00", ""],
    )[:-1]
    check(tasks, **right, submit_s=[MIDNIGHT] * len(tasks), cpu_request=[4] * len(tasks))
    cpu_s = (tasks["cpu_use"] * tasks["instances"] * tasks["duration_s"]).sum()
    assert cpu_s == pytest.approx(4200 * (last == "COMPLETED"))


def test_mig_slices_and_shards_are_shares_of_a_gpu(save):
    lists = [
        "gres/shard=2",
        "gres/gpu:1g.10gb=1,gres/gpu=1",
        "gres/gpu:a30_2g.12gb=2,node=2",
        "gres/gpu:a100_3g.40gb=1",
    ]
    rows = [f"{job}|{DAY}00:00:00|00:01:00|1|{tres}" for job, tres in enumerate(lists)]
    file = save("\n".join(["JobID|Submit|Elapsed|AllocCPUS|AllocTRES", *rows]))
    check(
        sim.read_tasks("sacct", file, shards=8),
        gpu_request=[1 / 4, 1 / 7, 1 / 2, 3 / 7],
        instances=[1, 1, 2, 1],
    )
    assert any(
        note.startswith("1 jobs hold shards") and "`shards`" in note
        for note in sim.inspect("sacct", file).notes
    )


def test_an_old_flag_in_the_memory_request_means_per_core(jobs):
    check(jobs(ReqMem=["2147485648Mn", "8000Mn"]), memory_request=[8000 / 1024] * 2)


def test_the_figures_are_read_however_the_text_fields_split(jobs):
    lines, names = ["sbatch x", "sbatch -C a|b x", "sbatch --wrap 'a | b | c'"], ["x", "x", "y|z"]
    tasks = jobs(ReqMem=["8G"] * 3, JobName=["x"] * 3, SubmitLine=lines)
    check(tasks, duration_s=[100] * 3, cpu_request=[4] * 3, memory_request=[8] * 3, group=["x"] * 3)
    check(jobs(JobName=names, ReqMem=["8G"] * 3, SubmitLine=lines), memory_request=[8] * 3, group=names)


def test_clusters_may_share_an_id(jobs):
    check(jobs(JobID=[5, 5], Cluster=["a", "b"]), job=["a/5", "b/5"])


def test_without_ids_a_step_is_known_by_its_empty_partition(jobs):
    check(jobs(Partition=["cpu", "", "cpu"], MaxRSS=["", "1G", ""], JobID=[]), memory_peak=[1, NAN])


def test_a_step_whose_number_a_spreadsheet_has_dropped_is_still_a_step(jobs):
    check(jobs(JobID=[5, 5], MaxRSS=["", "1G"], User=["", ""]), job=["5"], memory_peak=[1])


def test_features_are_fields_known_at_submission(save):
    file = save(EXPORT)
    check(
        sim.read_tasks("sacct", file, features=["nnodes", "JobName"]),
        nnodes=[2, 1],
        JobName=["solve", "train"],
    )
    with pytest.raises(sim.ContinuumError, match="'MaxRSS' is not known at submission"):
        sim.read_tasks("sacct", file, features=["MaxRSS"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no jobs"),
        (BODY, "--noheader, give the workload a key `format`"),
        (BODY + EXPORT, "row 1: a job stands above the header"),
        ('{"jobs": []}', "JSON"),
        (EXPORT.encode("utf-16"), "not UTF-8"),
        (EXPORT[:-30], "row 10: .* does not split into 18 fields"),
        (EXPORT.replace("19|", "Total|"), "row 10, column 'JobID': 'Total' is not a job's id"),
        (EXPORT.replace("RUNNING", "BUSY"), "row 8, column 'State': 'BUSY'"),
        (EXPORT.replace("00:01:40", "0.00116"), "row 5, column 'Elapsed': '0.00116' is not a duration"),
        (EXPORT.replace("|6G|", "|6000|"), "row 2, column 'ReqMem': '6000' is not a size"),
        (EXPORT.replace("|2|8|6G", "|2|-8|6G"), "row 2, column 'AllocCPUS': '-8'"),
        (EXPORT.replace("gres/gpu=2", "gres/gpu=two"), "row 5, column 'AllocTRES'"),
        (EXPORT.replace(f"{DAY}00:02:00", "Ystday 00:02"), "row 10, column 'Submit': 'Ystday 00:02'"),
        (EXPORT.replace(f"{DAY}00:02:00", "45292.0014"), "row 10, column 'Submit': '45292.0014'"),
        (fixed_width(AllocTRES=10), r"row 3, column 'AllocTRES': 'cpu=8,mem\+' was cut .*`AllocTRES%100`"),
        (fixed_width(TotalCPU=10), r"row 3, column 'TotalCPU': '24-00:00:\+' was cut"),
        (fixed_width(JobID=5).replace(b"\n 18_1 ", b"\n18_1+ "), r"row 6, column 'JobID': '18_1\+' was cut"),
        ("\n".join([HEADER, *BODY.splitlines()[-2:]]), r"no usable row. Dropped: never started \(2\)"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 80 else "file",
)
def test_bad_files_are_refused(save, content, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.read_tasks("sacct", save(content))


def test_the_advised_command_prints_the_fields_of_the_tests_and_stands_in_the_manual():
    assert HEADER.replace("Submit", "Submit|Eligible").replace("|", ",") in COMMAND.split()
    manual = (Path(__file__).parents[2] / "docs/slurm.md").read_text()
    assert COMMAND in re.sub(r" *\\\n *", " ", manual)


@pytest.mark.parametrize(
    "header",
    [
        "job,submit_s,duration_s,state",
        "job_id,user,submit,start,end,state,req_mem",
        "arrival,elapsed,cpus,ReqMem",
    ],
)
def test_other_tables_are_not_recognised(save, header):
    assert not READER.recognises(save(f"{header}\n1,2,3,COMPLETED\n"))


AWS = (
    "State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,ExitCode,"
    "DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,"
    "SystemCPU,TotalCPU"
)


def seconds(cell):
    days, _, clock = cell.rpartition("-")
    return int(days or 0) * 86_400 + sum(float(n) * 60**i for i, n in enumerate(reversed(clock.split(":"))))


def gigabytes(cell):
    return float(cell[:-1] or 0) * {"K": 2**-20, "M": 2**-10, "G": 1, "0": 0, "": 0}[cell[-1:]]


def raw_rows(file, names):
    """Cell by cell, with none of the reader's code. Only the sixth field of the AWS file may hold a bar."""
    rows = [line.split("|") for line in file.read_text().splitlines()]
    names = names.split(",") if names else rows.pop(0)
    return [dict(zip(names, row[:6] + row[6 - len(names) :], strict=True)) for row in rows]


@pytest.mark.parametrize("name", ["header_steps", "header_gpu", "header_long", "noheader_maxrss"])
def test_real_exports_agree_with_an_independent_count(real, name):
    file, keys = real(f"sacct/{name}.psv"), {"format": AWS} if name == "noheader_maxrss" else {}
    rows = raw_rows(file, keys.get("format"))
    ran = [row for row in rows if "." not in row["JobID"] and row["Elapsed"] != "00:00:00"]
    tasks = sim.read_tasks("sacct", file, **keys).set_index("job")
    assert (counts(file, **keys)["read"], len(tasks)) == (len(rows), len(ran))
    for row in ran:
        task, nodes = tasks.loc[row["JobID"]], int(row.get("NNodes", 1))
        listed = dict(item.split("=") for item in row.get("AllocTRES", "").split(",") if item)
        asked = row.get("ReqMem", "")
        own = (step for step in rows if step["JobID"].startswith(row["JobID"] + "."))
        right = {
            "instances": nodes,
            "duration_s": seconds(row["Elapsed"]),
            "cpu_request": int(row.get("NCPUS") or row.get("AllocCPUS") or listed["cpu"]) / nodes,
            "memory_request": gigabytes(asked.removesuffix("n")),
            "gpu_request": int(listed.get("gres/gpu", 0)),
            "cpu_use": seconds(row.get("TotalCPU", "0")) / seconds(row["Elapsed"]) / nodes or NAN,
            "memory_peak": max((gigabytes(step["MaxRSS"]) for step in own), default=0) or NAN,
        }
        if row.get("State") == "OUT_OF_MEMORY":
            right["memory_peak"] = np.fmax(right["memory_peak"], right["memory_request"])
        assert task[list(right)].to_dict() == pytest.approx(right, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "keys", "completed"),
    [("header_steps", {}, 2), ("header_gpu", {}, 12), ("noheader_maxrss", {"format": AWS}, 382)],
)
def test_real_exports_are_replayed(real, tmp_path, name, keys, completed):
    results = sim.run(scenario(real(f"sacct/{name}.psv"), **keys), tmp_path / "out", figures=False)
    assert results.table(results.runs["run"].iloc[0], "jobs")["state"].tolist() == ["completed"] * completed


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("fixed_width.txt", "Submit, Elapsed"),
        ("header_reqmem.psv", "Elapsed"),
        ("header_long.psv", "Submit"),
        ("noheader_maxrss.psv", "header"),
    ],
)
def test_real_exports_that_lack_a_field_are_refused_with_the_command(real, name, lacks):
    file = real(f"sacct/{name}")
    assert READER.recognises(file)
    with pytest.raises(sim.ContinuumError, match=f"has no {lacks}") as refusal:
        sim.validate(scenario(file))
    assert COMMAND in str(refusal.value)
