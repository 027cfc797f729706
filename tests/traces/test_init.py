"""`continuum init`, and readers of other people's."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from worlds import first_jobs

import sim

READER = """
import pandas as pd
import sim

def read(path, scale: float = 1.0):
    seconds = [scale * int(word) for word in path.read_text().split()[1:]]
    return pd.DataFrame({"submit_s": 0, "duration_s": seconds, "cpu_request": 1})

READER = sim.Reader(read, recognises=lambda path: path.read_text().startswith("TOY"))
"""


def started(path, **options):
    written = sim.init(path, path.parent / "first" / "scenario.yaml", **options)
    return written.read_text(), sim.run(written, path.parent / "out", figures=False)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_with_other_names_runs_and_its_jobs_queue(tmp_path, separator):
    rng = np.random.default_rng(0)
    submit = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.uniform(0, 9000, 200).round(), unit="s")
    table = pd.DataFrame(
        {
            "Name": "train",
            "Submit Time": submit,
            "Runtime (min)": rng.integers(1, 30, 200),
            "NumGPUs": rng.choice([1, 2, 16], 200),
            "mem": rng.choice([4096, 8192], 200),
            "remark: #1": "x",
        }
    )
    (path := tmp_path / "my: #jobs.csv").write_text(
        "Jobs of March\n\n" + table.to_csv(sep=separator, index=False)
    )
    text, found = started(path)
    assert [line.split(":")[0].strip() for line in text.splitlines() if "GUESS" in line] == [
        "span",
        "memory_request",
    ]
    assert "memory_request: {name: mem, unit: MB}" in text
    assert yaml.safe_load(text)["workloads"]["jobs"]["span"] == {"gpus": 8}
    jobs = first_jobs(found)
    assert jobs["state"].value_counts().to_dict() == {"completed": 200}
    assert jobs["duration_s"].sum() == table["Runtime (min)"].sum() * 60
    assert 0.2 < (jobs["wait_s"] > 0).mean() < 1


def test_each_type_of_gpu_gets_a_pool(tmp_path):
    rows = [
        f"{n},100,{gpus},{types}" for n in range(9) for gpus, types in ((0.6, "T4"), (4, "V100|T4"), (1, ""))
    ]
    (path := tmp_path / "jobs.csv").write_text(
        "\n".join(["submit_s,duration_s,gpu_request,gpu_types", *rows])
    )
    text, found = started(path)
    assert list(yaml.safe_load(text)["pools"]) == ["nodes", "nodes-t4", "nodes-v100"]
    assert set(first_jobs(found)["state"]) == {"completed"}


def test_nothing_is_overwritten_and_what_lacks_is_named(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("arrival,how long,cores\n0,5,1\n")
    with pytest.raises(sim.ContinuumError, match="exists already"):
        sim.init(path, path)
    with pytest.raises(
        sim.ContinuumError, match=r"other columns are: how long. .* --set columns.duration_s=NAME"
    ):
        sim.init(path, tmp_path / "first.yaml")
    assert not (tmp_path / "first.yaml").exists()
    assert first_jobs(started(path, **{"columns.duration_s": "how long"})[1])["end_s"].max() == 5


def test_a_run_guesses_nothing_and_points_to_init(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("arrival,took_hours,cores\n0,5,1\n")
    with pytest.raises(sim.ContinuumError, match="`continuum init` guesses them"):
        sim.inspect("table", path)
    columns = {"submit_s": "arrival", "duration_s": "took_hours", "cpu_request": "cores"}
    assert sim.read_tasks("table", path, columns=columns)["duration_s"].tolist() == [5]


@pytest.mark.parametrize(
    ("cell", "unit", "seconds"), [("5", None, 18_000), ("5", "s", 5), ("00:05:00", None, 300)]
)
def test_a_named_column_takes_its_unit_from_the_cells_the_user_or_its_name(tmp_path, cell, unit, seconds):
    (path := tmp_path / "jobs.csv").write_text(f"arrival,took_hours,cores\n0,{cell},1\n")
    written = sim.init(
        path, tmp_path / "first.yaml", **{"columns.duration_s": {"name": "took_hours", "unit": unit}}
    )
    columns = yaml.safe_load(written.read_text())["workloads"]["jobs"]["columns"]
    assert sim.read_tasks("table", path, columns=columns)["duration_s"].tolist() == [seconds]


def test_columns_that_are_set_add_to_the_guesses(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("arrival,took_hours,cores\n0,5,1\n")
    written = sim.init(path, tmp_path / "a.yaml", columns={"duration_s": {"name": "took_hours", "unit": "h"}})
    columns = yaml.safe_load(written.read_text())["workloads"]["jobs"]["columns"]
    assert columns.keys() == {"submit_s", "duration_s", "cpu_request"}


def test_the_names_of_an_accounting_export_are_recognised(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("job_no,queued,wallclock_hours,mem_requested_mb\n7,0,2,512\n")
    columns = yaml.safe_load(sim.init(path, tmp_path / "first.yaml").read_text())["workloads"]["jobs"][
        "columns"
    ]
    assert columns["job"] == {"name": "job_no"}
    assert (columns["duration_s"]["unit"], columns["memory_request"]["unit"]) == ("h", "MB")


def test_a_reader_in_a_file_takes_its_own_keys_and_a_change_to_it_is_noticed(tmp_path):
    (tmp_path / "toy.py").write_text(READER)
    (tmp_path / "jobs.toy").write_text("TOY 3 4")
    (scenario := tmp_path / "toy.yaml").write_text(
        "pools: {node: {cores: 1, memory: 1}}\npolicies: {a: {scheduler: fifo}}\n"
        "workloads: {jobs: {source: 'toy.py:read', path: jobs.toy, scale: 10}}"
    )
    assert first_jobs(sim.run(scenario, tmp_path / "out", figures=False))["end_s"].tolist() == [30, 70]
    (tmp_path / "toy.py").write_text(READER.replace("[1:]", "[-1:]"))
    assert first_jobs(sim.run(scenario, tmp_path / "out", figures=False))["end_s"].tolist() == [40]
    with pytest.raises(sim.ContinuumError, match="Did you mean 'scale'"):
        sim.validate(scenario, settings={"workloads.jobs.scal": 1})


def test_a_reader_works_from_its_own_package(tmp_path):
    (package := tmp_path / "site" / "toy_reader-1.0.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-reader\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[continuum.readers]\ntoy = toy_reader:READER\n")
    (package.parent / "toy_reader.py").write_text(READER)
    (tmp_path / "jobs.toy").write_text("TOY 3 4")
    program = "import sys; sys.path.append('site'); import sim\n"
    program += "print(sim.run(sim.init('jobs.toy'), figures=False).summary['makespan_s'].max())"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "7.0"
    assert "source: toy" in (tmp_path / "jobs.yaml").read_text()


def test_a_table_that_a_spreadsheet_has_rewritten(tmp_path):
    (path := tmp_path / "jobs.csv").write_text(
        "JobID,Submitted,Runtime,CPUs,after\n1.0,45364.5,9,1,\n2.0,45364.75,9,1,1"
    )
    assert first_jobs(started(path)[1])["start_s"].tolist() == [0, 6 * 3600]


@pytest.mark.parametrize(("header", "cores"), [("; MaxProcs: 100\n", 100), ("; MaxProcs: 2\n", 8), ("", 8)])
def test_a_log_runs_on_the_processors_of_its_header_if_its_jobs_fit(tmp_path, header, cores):
    (path := tmp_path / "log.swf").write_text(
        f"{header}1 0 0 3600 8{' -1' * 13}\n2 5 0 3600 -1{' -1' * 13}\n"
    )
    text = sim.init(path, tmp_path / "first.yaml").read_text()
    pool = yaml.safe_load(text)["pools"]["nodes"]
    assert (pool["count"] * pool["cores"], "MaxProcs" in text) == (cores, cores == 100)
    assert "Work: 8 core-hours" in text and "Dropped: 1 of 2 rows" in text


@pytest.mark.parametrize(
    ("sample", "source"),
    [
        ("sacct/header_steps.psv", "sacct"),
        ("sacct/header_gpu.psv", "sacct"),
        ("nextflow/trace_methylseq.csv.gz", "nextflow"),
        ("philly/philly.csv.gz", "philly"),
        ("validate-kth-easy/KTH-SP2.swf.gz", "swf"),
    ],
)
def test_real_files_are_recognised(tmp_path, real, sample, source):
    assert (
        sim.validate(sim.init(real(sample), tmp_path / "first.yaml"))["workloads"]["jobs"]["source"] == source
    )


def test_jobs_with_work_need_their_profiles_and_then_run(tmp_path):
    (jobs := tmp_path / "jobs.csv").write_text("job,submit_s,profile,work,gpu_request\na,0,bert,1000,1\n")
    (profiles := tmp_path / "profiles.csv").write_text("profile,throughput\nbert,5\n")
    with pytest.raises(sim.ContinuumError, match="--set profiles=FILE"):
        started(jobs)
    assert started(jobs, profiles=str(profiles))[1].summary["completion_mean_s"].tolist() == [200, 200]


def test_the_gpus_hold_every_jobs_memory(tmp_path):
    (jobs := tmp_path / "jobs.csv").write_text(
        "submit_s,duration_s,gpu_request,gpu_memory_peak\n0,60,2,79 GB\n"
    )
    text, results = started(jobs)
    assert "gpu_memory: 40 GB" in text.replace('"', "") and not results.summary["memory_kills"].any()
