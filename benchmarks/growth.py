"""How a run's CPU time grows when one thing in its scenario is four times as large."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sim

MOST = 6
"""Four times the size may take this many times as long."""
Case = tuple[pd.DataFrame, dict[str, Any]]
FAST = [{"between": ["e", "c"], "bandwidth": "10 Gbit/s", "latency": "1 ms"}]


def burst(count: int, gap_s: float = 0.01, gpus: int = 0, length: float = 1) -> pd.DataFrame:
    """Jobs of 50 to 150 s times `length`, which by default arrive much faster than they end."""
    rng = np.random.default_rng(1)
    columns = {
        "job": np.arange(count),
        "submit_s": gap_s * np.arange(count),
        "duration_s": length * rng.uniform(50, 150, count),
        "duration_request": length * 200,
        "cpu_request": rng.choice([1, 2, 4], count),
        "memory_request": 1,
        "gpu_request": rng.integers(1, 3, count) * gpus,
        "user": rng.integers(20, size=count),
        "priority": rng.integers(4, size=count),
    }
    return pd.DataFrame(columns)


def scenario(
    pools: dict[str, Any], policy: Any, workload: dict[str, Any] | None = None, **keys: Any
) -> dict[str, Any]:
    policies = {"p": policy if isinstance(policy, dict) else {"scheduler": policy}}
    return {"pools": pools, "workloads": {"w": workload or {}}, "policies": policies} | keys


def edge(sites: int, cores: int) -> dict[str, Any]:
    places = (np.array([48, 11]) + np.random.default_rng(2).uniform(0, sites**0.5 / 300, (sites, 2))).tolist()
    pool = {
        "tier": "edge",
        "count": sites,
        "sites": sites,
        "cores": cores,
        "memory": cores,
        "coordinates": places,
    }
    return {"e": pool, "c": {"cores": 1, "memory": 1}}


def walkers(count: int) -> dict[str, Any]:
    return {"m": {"source": "random-waypoint", "count": count, "speed": 30}}


def waiting_for_clean_power(n: int) -> Case:
    pools = {"a": {"count": 4, "cores": 32, "memory": 64, "carbon": "g"}}
    policy, signals = (
        {"scheduler": "carbon-aware", "forecaster": "seasonal"},
        {"g": {"source": "daily", "mean": 400}},
    )
    return burst(4 * n), scenario(pools, policy, {"deadline": "1 d"}, signals=signals)


def jobs_on_one_device(n: int) -> Case:
    return burst(n), scenario({"a": {"cores": n // 4, "memory": n, "overcommit": 20}}, "user-request")


def devices_under_priority(n: int) -> Case:
    return burst(4 * n, gpus=1), scenario(
        {"a": {"count": 2 * n, "cores": 8, "memory": 64, "gpus": 2}}, "priority"
    )


def queue_under_tiresias(n: int) -> Case:
    return burst(2 * n, gpus=1), scenario(
        {"a": {"count": 4, "cores": 32, "memory": 64, "gpus": 8}}, "tiresias"
    )


def movers(n: int) -> Case:
    workload = {"origin": "m", "service": True, "pools": "e"}
    keys = {"links": FAST, "movers": walkers(n), "time": {"measure": 600}}
    return burst(n, length=20), scenario(edge(20, 1000), "follow-user", workload, **keys)


def sites(n: int) -> Case:
    workload = {"origin": "m", "input": 0.01, "output": 0.01, "pools": "e"}
    return burst(n, 10), scenario(edge(n, 4), "edge-first", workload, links=FAST, movers=walkers(20))


def transfers(n: int) -> Case:
    pools = {
        "e": {"tier": "edge", "count": n, "sites": n, "cores": 1, "memory": 1},
        "c": {"count": n, "cores": 8, "memory": 64},
    }
    links = [{"between": ["e", "c"], "bandwidth": "100 Mbit/s"}]
    return burst(n), scenario(pools, "user-request", {"origin": "e", "pools": "c", "input": 0.1}, links=links)


CASES: dict[str, Callable[[int], Case]] = {
    case.__name__: case
    for case in (
        *(waiting_for_clean_power, jobs_on_one_device, devices_under_priority, queue_under_tiresias),
        *(movers, sites, transfers),
    )
}


def cpu_s(name: str, n: int) -> float:
    jobs, given = CASES[name](n)
    with tempfile.TemporaryDirectory() as folder:
        jobs.to_csv(table := Path(folder, "jobs.csv"), index=False)
        given["workloads"]["w"] |= {"source": "table", "path": str(table)}
        (file := Path(folder, "s.yaml")).write_text(json.dumps(given))
        began = time.process_time()
        sim.run(file, Path(folder, "out"), figures=False)
        return time.process_time() - began


def main(names: list[str]) -> int:
    missed = False
    for name in names or CASES:
        _, small, large = (cpu_s(name, n) for n in (20, 250, 1000))  # the first loads the kernels
        print(
            f"{name}: {small:.2f} s, then {large:.2f} s: {large / small:.1f} times (at most {MOST})",
            flush=True,
        )
        missed |= large / small > MOST
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
