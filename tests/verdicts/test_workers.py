"""Real worker processes: all get work, and a run that kills one harms no other run."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import cloudpickle
import dask
import pytest

import sim
from sim.simulation.needs import Step
from sim.study.on_dask import _client, on_dask

PATIENCE_S = 60
TRACE = Step("7ace", partial(bytes, 1000), reads_files=True)


@pytest.fixture(autouse=True)
def carried_along():
    """Workers cannot import this file."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def meet(folder, name, count, **_):
    """Ends only once so many runs have begun, which they can do only side by side."""
    (folder / name).touch()
    deadline = time.monotonic() + PATIENCE_S
    while len(os.listdir(folder)) < count:  # noqa: PTH208
        if time.monotonic() > deadline:
            raise TimeoutError("the other runs did not begin")
        time.sleep(0.02)
    return {"pid": os.getpid()}


def die(**_):
    time.sleep(0.3)  # so that other runs come to wait on this worker
    os._exit(1)


def slowly(call, **_):
    time.sleep(0.3)
    return call()


def runs(folder, number, together):
    return [Step(f"{i}a", partial(meet, folder, str(i), together), {"trace": TRACE}) for i in range(number)]


def outcomes(steps, workers=1, address=None):
    return {run.key: outcome for run, outcome in on_dask(steps, workers, address)}


@contextmanager
def worker(address, threads):
    options = [f"--nthreads={threads}", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_first_runs_of_a_trace_from_files_go_to_all_workers(tmp_path):
    ended = outcomes(runs(tmp_path, 4, together=2), workers=2)
    assert len({outcome["pid"] for outcome in ended.values()}) == 2


def test_workers_that_join_late_get_work_before_any_run_ends(tmp_path):
    with _client(0, None) as client, ExitStack() as stack:
        address, late = client.scheduler.address, []

        def join():
            while not client.cluster.scheduler.tasks:
                time.sleep(0.02)
            late.extend(stack.enter_context(worker(address, threads=5)).pid for _ in range(2))

        (joining := threading.Thread(target=join, daemon=True)).start()
        ended = outcomes(runs(tmp_path, 10, together=10), address=address)
        joining.join()
    assert sorted(outcome["pid"] for outcome in ended.values()) == sorted(late * 5)


@pytest.mark.parametrize(
    ("in_a_fit", "workers", "deaths_allowed"),
    [
        (False, 1, 0),
        pytest.param(False, 2, 3, marks=pytest.mark.release),
        pytest.param(True, 2, 1, marks=pytest.mark.release),
    ],
)
def test_a_run_that_kills_its_worker_fails_alone(tmp_path, in_a_fit, workers, deaths_allowed):
    needs = {"trace": TRACE} | ({"model": Step("f17", die, {"trace": TRACE})} if in_a_fit else {})
    killer = Step("bad", dict if in_a_fit else die, needs)
    healthy = [replace(run, call=partial(slowly, run.call)) for run in runs(tmp_path, 5, together=1)]
    with dask.config.set({"distributed.scheduler.allowed-failures": deaths_allowed}):
        ended = outcomes([*healthy[:2], killer, *healthy[2:]], workers)
    assert "Every worker that tried this run died" in str(ended.pop("bad"))
    assert {key: list(outcome) for key, outcome in ended.items()} == {f"{i}a": ["pid"] for i in range(5)}


def test_a_cluster_that_is_lost_while_runs_wait(tmp_path):
    with _client(0, None) as client:

        def close():
            while not client.cluster.scheduler.tasks:
                time.sleep(0.02)
            client.cluster.close()

        threading.Thread(target=close, daemon=True).start()
        with pytest.raises(sim.ContinuumError, match="cluster was lost"):
            outcomes(runs(tmp_path, 2, together=1), address=client.scheduler.address)
