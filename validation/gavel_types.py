"""96 jobs on three types of GPU, against Gavel's simulator, blind and aware (Narayanan et al., OSDI 2020)."""

from collections.abc import Iterator

import pandas as pd

import sim
from validation.common import Comparison, data, scratch, table

GPUS = {"V100": 8, "P100": 16, "K80": 24}


def compare() -> Iterator[Comparison]:
    jobs = pd.read_csv(data("validate-gavel-types/jobs.csv"))
    rows = jobs[["submit_s", "profile"]].assign(work=jobs["steps"], gpu_request=jobs["gpus"])
    with scratch() as folder:
        profiles = {"profiles": str(data("validate-gavel-types/profiles.csv"))}
        scenario = {
            "seeds": [1, 2, 3],
            # Nodes do not matter in their simulation, so each type is one device.
            "pools": {
                name: {"cores": 1, "memory": 1, "gpus": n, "gpu_type": name} for name, n in GPUS.items()
            },
            "workloads": {"jobs": table(rows, folder / "jobs.parquet") | profiles},
            "policies": {
                name: {"scheduler": {"name": "gavel", "aware": name == "aware"}}
                for name in ("blind", "aware")
            },
        }
        means = sim.run(scenario, folder, figures=False).summary.groupby("policy")["completion_mean_s"].mean()
    for name in ("blind", "aware"):
        theirs = jobs[f"{name}_jct_s"].mean()
        yield Comparison(f"{name}, mean completion, s", means[name], theirs, 0.06 * theirs)
