"""A task beside a streaming or gaming owner, against its run times on real Pis (Kain and Sorour, IWCMC 2022).

The task demands the cores that it used on the idle Pi, and the owner what other programs used beyond their idle level.
Each device is simulated with the factor that was fitted on the other two.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import sim
from sim.scenario.pools import PI_INTERFERENCE
from validation.common import Comparison, data, scratch, table


def run_time_s(task_cores: float, owner_cores: float, factor: float) -> float:
    with scratch() as folder:
        pd.DataFrame({"time_s": [0, 5], "cpu": owner_cores, "memory": 0}).to_csv(
            folder / "owner.csv", index=False
        )
        task = pd.DataFrame({"submit_s": [0], "duration_s": 100, "cpu_request": task_cores})
        scenario = {
            "recordings": {"owner": {"source": "table", "path": str(folder / "owner.csv"), "split": 0}},
            "pools": {"pi": {"preset": "raspberry-pi-4", "owner_load": "owner", "interference": factor}},
            "workloads": {"task": table(task, folder / "task.parquet")},
            "policies": {"requests": {"scheduler": "user-request"}},
        }
        return float(sim.run(scenario, folder, figures=False).summary["completion_mean_s"].item())


def fitted(cases: pd.DataFrame) -> float:
    """The factor with the least squared error in the slowdown, on a Pi's four cores."""
    own, owner, slowdown = cases[["cores", "owner_cores_est", "slowdown"]].to_numpy().T
    return float(
        min(
            np.arange(0, 10, 0.1),
            key=lambda it: np.square(1 / sim.interfered(it, own / 4, owner / 4) - slowdown).mean(),
        )
    )


def compare() -> Iterator[Comparison]:
    states = pd.read_csv(data("validate-pi-slowdown/states.csv"))
    idle = states.query("state == 'idle'")[["device", "link", "task_cores"]].rename(
        columns={"task_cores": "cores"}
    )
    cases, errors = states.query("state != 'idle'").merge(idle), []
    for case in cases.to_dict("records"):
        factor = fitted(cases[cases["device"] != case["device"]])
        beside_s, alone_s = (
            run_time_s(case["cores"], owner, factor) for owner in (case["owner_cores_est"], 0.0)
        )
        errors.append(beside_s / alone_s - case["slowdown"])
        what = f"{case['device']} on {case['link']}, {case['state']}: slowdown"
        yield Comparison(what, beside_s / alone_s, case["slowdown"], None)
    yield Comparison("mean error in the slowdown", np.abs(errors).mean(), 0.0, 0.16)
    yield Comparison("cases in which ours is too low", np.less(errors, 0).sum(), 4.5, 3.5)
    yield Comparison(
        "the factor fitted on all three, beside the preset's", fitted(cases), PI_INTERFERENCE, 0.05
    )
