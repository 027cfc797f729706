"""GPUs handed out at 130% demand, against the published simulation of Weng et al. (ATC 2023).

Pods arrive one by one and never leave. A pod that finds no room waits for good, which is the same as dropping it.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sim
from validation.common import WORKERS, Comparison, data, jobs_by_policy, scratch, table

DEMAND = 1.3
PUBLISHED = {
    "random": 87.47,
    "dot-product": 90.85,
    "gpu-clustering": 91.88,
    "gpu-packing": 92.00,
    "best-fit": 93.08,
    "fgd": 95.39,
}
SETTINGS = {"best-fit": {"name": "best-fit", "paper": True}}


def arrivals(pods: pd.DataFrame, cards: int, rng: np.random.Generator) -> pd.DataFrame:
    """All pods in a random order, and then random ones again until they ask for `DEMAND` times the cards."""
    drawn = pd.concat(
        [pods.sample(frac=1, random_state=rng), pods.sample(frac=1, replace=True, random_state=rng)]
    )
    gpu = drawn["num_gpu"] * drawn["gpu_milli"] / 1000
    requests = {"cpu_request": drawn["cpu_milli"] / 1000, "memory_request": drawn["memory_mib"] / 1024}
    rows = pd.DataFrame(requests | {"gpu_request": gpu})[gpu.cumsum() <= DEMAND * cards]
    return rows.assign(submit_s=np.arange(len(rows)), duration_s=10 * len(rows)).reset_index(drop=True)


def scenario(
    nodes: pd.DataFrame, pods: pd.DataFrame, names: Sequence[str], seed: int, folder: Path
) -> dict[str, Any]:
    nodes.to_csv(folder / "nodes.csv", index=False)
    return {
        "seeds": seed,
        "time": {"measure": len(pods), "drain": 0},
        "pools": {"nodes": {"source": "alibaba-2023", "path": str(folder / "nodes.csv")}},
        "workloads": {"pods": table(pods, folder / "pods.parquet")},
        "policies": {name: {"scheduler": SETTINGS.get(name, name)} for name in names},
    }


def allocated(names: Sequence[str], seed: int, workers: int) -> dict[str, float]:
    """By policy, the percentage of the cards that is handed out in the end."""
    rng, nodes = np.random.default_rng(seed), pd.read_csv(data("validate-fgd/openb_node_list_gpu_node.csv"))
    # Largest first is the worst order for a policy whose ties follow the list, so such a fault would show.
    nodes = nodes.sort_values(["gpu", "cpu_milli", "memory_mib", "model"], ascending=False)
    cards = int(nodes["gpu"].sum())
    pods = arrivals(pd.read_csv(data("alibaba-2023/openb_pod_list_default.csv")), cards, rng)
    with scratch() as folder:
        results = sim.run(scenario(nodes, pods, names, seed, folder), folder, workers=workers, figures=False)
        placed = {name: jobs["start_s"].notna() for name, jobs in jobs_by_policy(results).items()}
    return {name: 100 * pods["gpu_request"][started].sum() / cards for name, started in placed.items()}


def compare(
    names: Sequence[str] = tuple(PUBLISHED), seeds: Sequence[int] = range(1, 6), workers: int = WORKERS
) -> Iterator[Comparison]:
    means = pd.DataFrame(allocated(names, seed, workers) for seed in seeds).mean()
    for name in names:
        yield Comparison(f"{name}, % of the GPUs allocated", means[name], PUBLISHED[name], 1.0)
    yield Comparison("the rank of fgd", means.rank(ascending=False)["fgd"], 1, 0)
