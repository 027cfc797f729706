"""Two training jobs on one GPU, against 1,388 measured pairs (Hu et al., ASPLOS 2023).

The models are split into three folds. Each job's speed is simulated with the factor that was fitted on the pairs in
which no model of its fold takes part.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import sim
from validation.common import Comparison, data, scratch, table

FOLDS, WORK_S = 3, 100.0


def fitted(pairs: pd.DataFrame) -> float:
    """The factor with the least squared error."""
    factors, (speed, own, other) = (
        np.arange(0, 2, 0.01),
        pairs[["speed", "gpu_use", "other_gpu_use"]].to_numpy().T,
    )
    return float(
        min(factors, key=lambda factor: np.square(sim.interfered(factor, own, other) - speed).mean())
    )


def simulated(pairs: pd.DataFrame, factor: float) -> sim.Floats:
    """The pairs run one after another. In each, the other job outlasts the one whose speed is taken."""
    times = 10 * WORK_S * np.arange(len(pairs))
    jobs = [
        pd.DataFrame(
            {
                "submit_s": times,
                "duration_s": duration_s,
                "gpu_request": 0.5,
                "gpu_use": pairs[use].to_numpy(),
            }
        )
        for duration_s, use in ((WORK_S, "gpu_use"), (5 * WORK_S, "other_gpu_use"))
    ]
    with scratch() as folder:
        scenario = {
            "pools": {"gpu": {"cores": 1, "memory": 1, "gpus": 1, "interference": {"gpu": factor}}},
            "workloads": {"jobs": table(pd.concat(jobs), folder / "jobs.parquet")},
            "policies": {"requests": {"scheduler": "user-request"}},
        }
        results = sim.run(scenario, folder, figures=False)
        ran = results.table(results.summary["run"].item()).query(f"duration_s == {WORK_S}")
    return np.asarray(WORK_S / ran["completion_s"])


def compare() -> Iterator[Comparison]:
    pairs = pd.read_csv(data("validate-gpu-sharing/pairs.csv"))
    models = pairs[["profile", "other"]].apply(lambda names: names.str.partition("/")[0])
    fold = models.map(sorted(set(models["profile"])).index) % FOLDS
    errors = np.concatenate(
        [
            abs(
                simulated(own := pairs[fold["profile"] == it], fitted(pairs[(fold != it).all(axis=1)]))
                - own["speed"]
            )
            for it in range(FOLDS)
        ]
    )
    yield Comparison("mean error in the speed", errors.mean(), 0.0, 0.075)
    yield Comparison("its 95th percentile", float(np.quantile(errors, 0.95)), 0.0, None)
    yield Comparison(
        "mean error without interference", abs(simulated(pairs, 0.0) - pairs["speed"]).mean(), 0.0, None
    )
    yield Comparison(
        "mean error of the mean speed for every pair",
        abs(pairs["speed"] - pairs["speed"].mean()).mean(),
        0.0,
        None,
    )
    yield Comparison("the factor, fitted on all pairs", fitted(pairs), 0.4, None)
