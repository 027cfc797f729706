"""Sweeps that are resumed, sharded, spread over workers, and broken off."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pandas as pd
import pytest
import yaml
from worlds import BOX, scenario, table

import sim

COMMAND = [sys.executable, "-m", "sim.cli", "run", "--no-figures"]
POLICY = """
import os, pathlib, time
import sim
from helper import weight

class Mine(sim.Greedy):
    def __init__(self, power: float = 1):
        self.power, self.noted = power, False

    def order(self, job, cluster):
        if not self.noted and (log := os.environ.get("RUN_LOG")):
            self.noted = True
            with open(log, "a") as file:
                print(os.getpid(), self.power, job.key, file=file)
            time.sleep(0.3)
        return weight(job) ** self.power
"""


def write_study(folder):
    (folder / "mine.py").write_text(POLICY)
    (folder / "helper.py").write_text("def weight(job):\n    return job.tasks[0].request.cpu\n")
    rows = [
        {"submit_s": 9 * i, "cpu_request": 1 + i % 3, "cpu_use": 1 + i % 2, "duration_s": 10 + i % 7}
        for i in range(60)
    ]
    study = {
        "seeds": [1, 2],
        "time": {"train": 0.3},
        "pools": {"box": BOX},
        "workloads": {"w": table(folder, rows) | {"load": 0.9}},
        "policies": {
            "base": {"scheduler": "c3-match", "predictor": "history"},
            "mine": {"scheduler": "mine.py:Mine"},
        },
        "sweep": {"policies.mine.scheduler.power": {"from": -1, "to": 1, "step": 1}},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


@pytest.fixture
def study(tmp_path):
    yield write_study(tmp_path)
    sys.modules.pop("helper", None)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    results = sim.run(write_study(folder), folder / "out", figures=False)
    sys.modules.pop("helper", None)
    return results


def assert_same(results, serial):
    pd.testing.assert_frame_equal(
        results.summary.drop(columns="run"), serial.summary.drop(columns="run"), check_exact=True
    )


def stored(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*/run.json")}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_points_that_leave_a_policy_alone_share_its_runs(serial):
    assert len(serial.summary) == 12 and len(stored(serial.folder)) == 8
    assert serial.summary.query("policy == 'mine'")["wait_mean_s"].nunique() == 6
    on_disk = pd.read_csv(serial.folder / "summary.csv")
    assert on_disk["cpu_fit"].tolist() == pytest.approx(serial.summary["cpu_fit"].tolist())
    assert on_disk["policies.mine.scheduler.power"].unique().tolist() == [-1, 0, 1]


def test_only_what_changed_runs_again(study, tmp_path):
    out, few = tmp_path / "out", {"sweep": {}, "seeds": 1}
    sim.run(study, out, settings=few, figures=False)
    before = stored(out)
    assert stored(sim.run(study, out, settings=few, reuse=True, figures=False).folder) == before

    def missing(**settings):
        return sim.plan(study, out, settings=few | settings, reuse=True).query("~done")["policy"].tolist()

    assert missing(name="another name") == [] and missing(retries=1) == ["base", "mine"]
    for file in ("mine.py", "helper.py"):
        original = (tmp_path / file).read_text()
        (tmp_path / file).write_text(original + "\n# edited\n")
        assert missing() == ["mine"]
        (tmp_path / file).write_text(original)
    data = next(tmp_path.glob("*.csv"))
    assert missing(**{"workloads.w.path": str(shutil.copy(data, tmp_path / "out"))}) == []
    data.write_text(data.read_text().replace(",10,", ",11,"))
    assert missing() == ["base", "mine"]


def test_an_edited_neighbour_is_read_again(study, tmp_path):
    few = {"sweep": {}, "seeds": 1}
    before = sim.run(study, tmp_path / "out", settings=few, figures=False).summary["wait_mean_s"]
    (tmp_path / "helper.py").write_text("def weight(job):\n    return 1 / job.tasks[0].request.cpu\n")
    after = sim.run(study, tmp_path / "out", settings=few, figures=False).summary["wait_mean_s"]
    assert (before == after).tolist() == [True, False]


def test_workers_give_the_same_metrics(study, tmp_path, serial):
    assert_same(sim.run(study, tmp_path / "out", workers=2, figures=False), serial)


def test_shards_merge(study, tmp_path, serial):
    shards = [sim.run(study, tmp_path / f"shard{i}", shard=(i, 3), figures=False) for i in (1, 2, 3)]
    assert [len(stored(shard.folder)) for shard in shards] == [3, 3, 2] and "missing" in shards[0].warnings[0]
    assert_same(
        sim.rebuild(tmp_path / "all", merge=[shard.folder for shard in shards], figures=False), serial
    )
    with pytest.raises(sim.ContinuumError, match="differ in scenario"):
        sim.rebuild(
            tmp_path / "all",
            merge=[sim.run(scenario(tmp_path, [{}]), tmp_path / "other", figures=False).folder],
        )


@pytest.mark.release
def test_a_dask_cluster_survives_a_killed_worker_and_needs_no_files(study, tmp_path, serial):
    log, out, dask = tmp_path / "log", tmp_path / "out", [sys.executable, "-m"]
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_port=0, processes=True
    ) as cluster:
        start = [
            *dask,
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
        ]
        env = os.environ | {"RUN_LOG": str(log), "CONTINUUM_CACHE": str(tmp_path / "elsewhere")}
        workers = [subprocess.Popen(start, env=env, stderr=subprocess.DEVNULL) for _ in range(2)]

        def sabotage(_):
            for file in (*tmp_path.glob("*.py"), *tmp_path.glob("*.csv")):
                file.unlink()
            if all(worker.poll() is None for worker in workers):
                wait_until(log.exists)
                victim = next(worker for worker in workers if str(worker.pid) == log.read_text().split()[0])
                victim.kill()
                victim.wait()

        try:
            cluster.wait_for_workers(2)
            results = sim.run(study, out, cluster=cluster.scheduler_address, figures=False, progress=sabotage)
            assert sorted(worker.poll() or 0 for worker in workers) == [-signal.SIGKILL, 0]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_same(results, serial)


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.release)])
def test_a_sweep_that_is_broken_off_resumes(study, tmp_path, serial, how):
    out = tmp_path / "out"
    with subprocess.Popen(
        [*COMMAND, study, "--out", out],
        env=os.environ | {"RUN_LOG": str(tmp_path / "log")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job inherits it ignored
        text=True,
    ) as process:
        wait_until(lambda: len(stored(out)) >= 3)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read() and process.wait()
    before = stored(out)
    assert len(before) < 8 and len(sim.Results(out).records) == len(before)
    assert_same(sim.run(study, out, reuse=True, figures=False), serial)
    assert stored(out).items() >= before.items()


@pytest.mark.release
def test_two_commands_on_one_folder(study, tmp_path, serial):
    command = [*COMMAND, study, "--out", tmp_path / "out"]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert_same(sim.Results(tmp_path / "out"), serial)
    assert (
        len(list((tmp_path / "out/runs").iterdir())) == 8
        and len(pd.read_csv(tmp_path / "out/summary.csv")) == 12
    )


def test_a_full_disk_loses_no_finished_run(study, tmp_path, serial, monkeypatch):
    out, write = tmp_path / "out", Path.write_bytes

    def until_full(path, content):
        if len(stored(out)) == 2 and path.name == "run.json":
            write(path, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", until_full)
        sim.run(study, out, figures=False)
    assert len(list((out / "runs").iterdir())) == 2
    assert_same(sim.run(study, out, figures=False), serial)


def test_a_failed_run_is_recorded_and_the_rest_go_on(study, tmp_path):
    settings = {"seeds": 1, "sweep": {"policies.mine.scheduler.power": [1, 1e9]}}
    with pytest.raises(
        sim.RunsFailed,
        match=r"1 of 3 runs failed.\n.*'mine.py:Mine' of policy 'mine'.*OverflowError.*mine.py, line 16",
    ) as caught:
        sim.run(study, tmp_path / "out", settings=settings, figures=False)
    assert len(caught.value.results.summary) == 3
    assert sim.Results(tmp_path / "out").runs["status"].tolist() == ["done", "done", "done", "failed"]


def test_no_cluster_at_the_address(study, tmp_path, monkeypatch, unused_port):
    monkeypatch.setattr("sim.study.on_dask.CONNECT_S", 0.3)
    with pytest.raises(sim.ContinuumError, match="No Dask scheduler answers"):
        sim.run(study, tmp_path / "out", cluster=f"tcp://127.0.0.1:{unused_port}")


@pytest.fixture
def unused_port():
    import socket

    with socket.socket() as held:  # bound but not listening, so that nothing else can be there
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_metric_of_ones_own(serial):
    results = sim.Results(serial.folder)
    results.add_metric("worst_s", lambda jobs: jobs["wait_s"].max())
    assert results.workloads["worst_s"].equals(results.workloads["wait_max_s"].rename("worst_s"))
    assert "worst_s" in results.compare()["metric"].tolist()


NOTEBOOK = """
import sim

def factor():
    return GLOBAL

def make(enclosed):
    class Mine(sim.Greedy):
        attribute = ATTRIBUTE

        def size(self, task, cluster):
            return task.request.scaled(factor() * enclosed * self.attribute)

    return Mine
"""


@pytest.mark.parametrize("as_object", [False, True])
def test_a_notebook_class_has_no_source_to_be_known_again_by(tmp_path, as_object):
    given = scenario(tmp_path, [{}])

    def run_id(values):
        cell = {"__name__": "__main__", "GLOBAL": values[0], "ATTRIBUTE": values[1]}
        exec(NOTEBOOK, cell)
        mine = cell["make"](values[2])
        return sim.plan(given, settings={"policies.p.scheduler": mine() if as_object else mine})["run"].item()

    ids = [run_id(values) for values in ([1, 1, 1], [1, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2])]
    assert len(set(ids)) == 5


def test_a_folder_of_ones_own_files_is_not_written_over(tmp_path):
    (mine := tmp_path / "paper/tables/comparison.tex").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(sim.ContinuumError, match="not a results folder, and its tables"):
        sim.run(scenario(tmp_path, [{}]), tmp_path / "paper")
    assert mine.read_text() == "mine"
