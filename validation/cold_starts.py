"""An LRU cache against Che's approximation, and the M/G/1 queue with set-up times against Welch's formula.

Che, Tung and Wang, IEEE JSAC 20(7), 2002. Welch, Operations Research 12(4), 1964.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

import sim
from validation import queues
from validation.common import Comparison, scratch, table

ITEMS, CACHES = 500, ((0.6, 20), (0.8, 100), (1.2, 50))
"""Zipf's exponent, and how many items the cache holds."""
BOOT_S, SETUP_S, LOAD = 60.0, 90.0, 0.4


def _metrics(pool: dict[str, Any], workload: dict[str, Any], **keys: Any) -> dict[str, Any]:
    with scratch() as folder:
        scenario = {
            "pools": {"server": pool},
            "workloads": {"jobs": workload},
            "policies": {"fifo": {"scheduler": "fifo"}},
        }
        return dict(sim.run(scenario | keys, folder, figures=False).summary.iloc[0])


def che(exponent: float, size: int) -> float:
    """An item is cached if it was asked for within a characteristic time, in which `size` others are."""
    chances = np.arange(1.0, ITEMS + 1) ** -exponent
    chances /= chances.sum()
    time = optimize.brentq(lambda time: -np.expm1(-chances * time).sum() - size, 1, 1e9)
    return float(chances @ -np.expm1(-chances * time))


def hit_rate(exponent: float, size: int, jobs: int) -> float:
    tasks = {"source": "edge-tasks", "rate": "1 / h", "applications": ITEMS, "popularity": exponent}
    pool = {"cores": 8, "memory": 8, "cache": size}
    time = {"warmup": "1000 h", "measure": f"{jobs} h"}
    return float(1 - _metrics(pool, tasks | {"items": {"size": 1, "setup": 1}}, time=time)["cold_share"])


def welch() -> float:
    """The mean time in the system, where the job that ends an idle period first waits for a fixed time."""
    rate, delay_s = LOAD / queues.MEAN_S, BOOT_S + SETUP_S
    waiting_s = rate * (queues.CHANCES @ queues.MEANS_S**2) / (1 - LOAD)
    return float(queues.MEAN_S + waiting_s + (2 * delay_s + rate * delay_s**2) / (2 * (1 + rate * delay_s)))


def time_in_system_s(seed: int, jobs: int) -> float:
    """The server sleeps as soon as it is idle, so each busy period begins with a boot and a cold start."""
    rng = np.random.default_rng(seed)
    sizes = rng.exponential(rng.choice(queues.MEANS_S, jobs, p=queues.CHANCES))
    rows = pd.DataFrame(
        {"submit_s": rng.exponential(queues.MEAN_S / LOAD, jobs).cumsum(), "duration_s": sizes}
    )
    pool = {"cores": 1, "memory": 1, "keep_alive": 0, "boot": BOOT_S}
    with scratch() as folder:
        workload = table(rows.assign(cpu_request=1, needs="image"), folder / "jobs.parquet")
        return float(_metrics(pool, workload | {"items": {"setup": SETUP_S}})["completion_mean_s"])


def compare(seeds: int = 10, jobs: int = 20_000) -> Iterator[Comparison]:
    for exponent, size in CACHES:
        what = f"hit rate with {size} of {ITEMS} items, Zipf {exponent}, %"
        yield Comparison(what, 100 * hit_rate(exponent, size, jobs), 100 * che(exponent, size), 2)
    runs = pd.Series([time_in_system_s(seed, jobs) for seed in range(1, seeds + 1)])
    half = stats.t.ppf(0.995, seeds - 1) * runs.sem()
    yield Comparison("M/G/1 with set-up, mean time in the system, s", runs.mean(), welch(), half)
