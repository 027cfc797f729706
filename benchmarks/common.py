"""The common workload, the yardstick, and a way to time one measurement in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

NODES, JOBS, RATE = 1800, 100_000, 2.2
LOAD = 0.7
"""What these come to, in GPUs."""


def workload(jobs: int = JOBS, rate: float = RATE) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    gpus = rng.choice([1, 2, 4, 8], jobs, p=[0.45, 0.25, 0.2, 0.1])
    columns = {
        "job": np.arange(jobs).astype(str),
        "submit_s": rng.exponential(1 / rate, jobs).cumsum(),
        "duration_s": rng.lognormal(np.log(1800) - 0.5, 1, jobs),
        "cpu_request": gpus * rng.integers(8, 13, jobs),
        "memory_request": gpus * 32,
        "gpu_request": gpus,
    }
    return pd.DataFrame(columns)


def with_use(jobs: pd.DataFrame) -> pd.DataFrame:
    """Each job uses from half to all of its cores and memory, so that no two are predicted alike."""
    cpu, memory = np.random.default_rng(1).uniform(0.5, 1, (2, len(jobs)))
    return jobs.assign(cpu_use=cpu * jobs["cpu_request"], memory_use=memory * jobs["memory_request"])


def gangs(jobs: int = JOBS // 5) -> pd.DataFrame:
    """Jobs of a server and several workers. Memory steps up, and some demand more cores than they request."""
    rng, workers = np.random.default_rng(2), workload(jobs, RATE / 2)
    workers = workers.assign(
        role="worker", instances=rng.choice([2, 4, 8], jobs), cpu_request=10, gpu_request=1
    )
    workers["memory_request"] = 32
    servers = workers.assign(role="server", instances=1, cpu_request=4, gpu_request=0)
    tasks = pd.concat([workers, servers]).sort_values("submit_s", kind="stable")
    cpu, peak, mean = rng.uniform([0.3, 0.4, 0.5], [1.6, 1, 1], (len(tasks), 3)).T
    return tasks.assign(
        cpu_use=cpu * tasks["cpu_request"], memory_peak=32 * peak, memory_use=32 * peak * mean
    )


def yardstick(jobs: pd.DataFrame, nodes: int = NODES) -> float:
    """CPU-seconds of a bare SimPy loop: one process a job, first fit by a NumPy mask, and no metrics."""
    import simpy

    began, env = time.process_time(), simpy.Environment()
    cores, gpus, freed = np.full(nodes, 96), np.full(nodes, 8), []

    def job(duration: float, cpu: int, gpu: int) -> Any:
        while not (fits := (cores >= cpu) & (gpus >= gpu))[node := fits.argmax()]:
            freed.append(env.event())
            yield freed[-1]
        cores[node] -= cpu
        gpus[node] -= gpu
        yield env.timeout(duration)
        cores[node] += cpu
        gpus[node] += gpu
        while freed:
            freed.pop(0).succeed()

    def arrivals() -> Any:
        columns = (jobs[name].tolist() for name in ("submit_s", "duration_s", "cpu_request", "gpu_request"))
        for submit, *rest in zip(*columns, strict=True):
            yield env.timeout(submit - env.now)
            env.process(job(*rest))

    env.process(arrivals())
    env.run()
    return time.process_time() - began


def write_scenario(
    folder: Path, name: str, jobs: pd.DataFrame, policy: dict[str, str], nodes: int = NODES
) -> Path:
    jobs.to_parquet(folder / f"{name}.parquet")
    scenario = {
        "pools": {"nodes": {"count": nodes, "cores": 96, "memory": 512, "gpus": 8}},
        "workloads": {"common": {"source": "table", "path": f"{name}.parquet"}},
        "policies": {"timed": policy},
    }
    (path := folder / f"{name}.yaml").write_text(json.dumps(scenario))
    return path


def replay(jobs: pd.DataFrame, policy: dict[str, str], nodes: int = NODES) -> dict[str, float]:
    """CPU-seconds of one whole `sim.run`, from reading the table to storing the results, with kernels loaded."""
    import sim

    with tempfile.TemporaryDirectory() as folder:
        for name, part, count in (("warm", jobs.head(200), 4), ("timed", jobs, nodes)):
            scenario = write_scenario(Path(folder), name, part, policy, count)
            began = time.process_time()
            results = sim.run(scenario, Path(folder, name), figures=False)
            seconds = time.process_time() - began
        queue = results.table(results.summary["run"][0], "queue")["jobs_waiting"].max()
    return {"cpu_s": seconds, "longest_queue": queue}


def month(policy: str, source: dict[str, str]) -> float:
    """CPU-seconds for a whole month under a policy of `right-sizing`, with the trace cached and kernels loaded.

    The `yardstick` is a bare SimPy loop with one process a machine and one timeout a sample.
    """
    import simpy

    import sim

    def machine(samples: int) -> Any:
        for _ in range(samples):
            yield env.timeout(300)

    if policy == "yardstick":
        env, durations_s = simpy.Environment(), sim.read_tasks(**source)["duration_s"]
        began = time.process_time()
        for duration_s in durations_s:
            env.process(machine(round(duration_s / 300)))
        env.run()
        return time.process_time() - began
    policies = {policy: sim.validate("right-sizing")["policies"][policy]}
    settings = {f"workloads.vms.{key}": value for key, value in source.items()}
    settings |= {"policies": policies, "baseline": policy}
    with tempfile.TemporaryDirectory() as folder:
        for name, window in (("warm", {"measure": "1 h"}), ("timed", {})):
            began = time.process_time()
            sim.run("right-sizing", Path(folder, name), settings=settings | {"time": window}, figures=False)
    return time.process_time() - began


def crowded_pis(policy: str) -> float:
    """CPU-seconds for an hour of `extreme-edge` on 100 Pis at twice their capacity, fitting and compiling aside."""
    import sim

    settings = {
        "seeds": [1],
        "recordings.pi": {"source": "synthetic-pi"},
        "pools.pis.count": 100,
        "workloads.tasks.load": 2,
        "policies": {policy: sim.validate("extreme-edge")["policies"][policy]},
        "baseline": policy,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in (("warm", "1 min"), ("timed", "1 h")):
            window = {"time.measure": measure} | (
                {"time.warmup": 0, "time.drain": 0} if name == "warm" else {}
            )
            sim.run("extreme-edge", Path(folder, name), settings=settings | window, figures=False)
        (record,) = Path(folder, "timed").glob("runs/*/run.json")
        return float(json.loads(record.read_text())["cpu_s"])


def apart(command: list[str], cache: Path | None = None, **variables: str) -> dict[str, Any]:
    """Run a command: its wall and CPU time, its peak memory, and what it prints last if that is JSON."""
    with tempfile.TemporaryDirectory() as fresh:
        env = os.environ | {"CONTINUUM_CACHE": str(cache or fresh)} | variables
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
            assert process.stdout is not None
            lines = process.stdout.read().splitlines()
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    figures = {
        "wall_s": time.perf_counter() - began,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    return figures | (json.loads(lines[-1]) if lines and lines[-1].startswith("{") else {})
