"""Small scenarios for cases that can be worked out by hand."""

import uuid
from functools import cached_property
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import sim
from sim.model.draws import keys as seeded

TASK = {"submit_s": 0, "duration_s": 100, "cpu_request": 1, "memory_request": 1}
BOX = {"cores": 4, "memory": 16}


def table(folder, rows, defaults=TASK):
    """Write tasks as a CSV file. Jobs are named a, b, c and so on unless they say otherwise."""
    path = folder / f"{uuid.uuid4().hex}.csv"
    named = [
        {"job": chr(97 + i) if len(rows) <= 26 else f"j{i}", **defaults, **row} for i, row in enumerate(rows)
    ]
    pd.DataFrame(named).to_csv(path, index=False)
    return {"source": "table", "path": str(path)}


def series(folder, by_job):
    """The workload key for these series, each a list of (time, cores, GB)."""
    path = folder / f"{uuid.uuid4().hex}.csv"
    rows = [(job, *sample) for job, samples in by_job.items() for sample in samples]
    pd.DataFrame(rows, columns=["job", "time_s", "cpu", "memory"]).to_csv(path, index=False)
    return {"usage": {"path": str(path)}}


def scenario(folder, rows, pools=None, policy="user-request", workload=None, **keys):
    """One workload `w` and one policy `p`, which is a scheduler or a whole policy."""
    whole = policy if isinstance(policy, dict) and "scheduler" in policy else {"scheduler": policy}
    workloads = {"w": table(folder, rows) | (workload or {})} if rows else {"w": workload}
    return {"pools": pools or {"box": BOX}, "workloads": workloads, "policies": {"p": whole}, **keys}


class Played:
    """The one run of a scenario."""

    def __init__(self, results):
        self.results, self.summary = results, results.summary.iloc[0]

    @cached_property
    def jobs(self):
        return self.table("jobs").set_index("job")

    @cached_property
    def ends(self):
        return self.jobs["end_s"].to_dict()

    def table(self, name):
        return self.results.table(self.summary["run"], name)


def play(folder, rows, pools=None, policy="user-request", workload=None, **keys):
    """A stored run, without the report's CSV files. Tests that call `sim.run` themselves write those."""
    given = scenario(folder, rows, pools, policy, workload, **keys)
    with mock.patch("sim.api.running.write_report"):
        return Played(sim.run(given, folder / uuid.uuid4().hex, figures=False))


def seeds(usually, before_release):
    """A property test's seeds: so many under `make test`, and so many in all under `make release`."""
    later = (pytest.param(seed, marks=pytest.mark.thorough) for seed in range(usually, before_release))
    return [*range(usually), *later]


def owner(folder, steps):
    """A recording of (cores, GB) at each 5 s step, with nothing set aside for training."""
    path = folder / f"{uuid.uuid4().hex}.csv"
    pd.DataFrame(steps, columns=["cpu", "memory"]).assign(time_s=range(0, 5 * len(steps), 5)).to_csv(
        path, index=False
    )
    return {"source": "table", "path": str(path), "split": 0}


def owner_from_start(folder, steps, device="pi/0", seed=1):
    """The same, turned so that this device's seeded offset falls on the first step."""
    offset = int(seeded(seed, "offset", [device])[0] % len(steps))
    return owner(folder, [steps[(i - offset) % len(steps)] for i in range(len(steps))])


class Sized(sim.Greedy):
    """Allocates a fixed multiple of each request."""

    def __init__(self, cpu: float = 1, memory: float = 1, gpu: float = 1):
        self.factors = cpu, memory, gpu

    def size(self, task, cluster):
        return sim.Resources(
            *(asked * factor for asked, factor in zip(task.request, self.factors, strict=True))
        )


def random_tasks(seed, count=150):
    rng, rows = np.random.default_rng(seed), []
    for number, time in enumerate(rng.exponential(12, count).cumsum().round()):
        for _ in range(rng.choice([1, 2], p=[0.8, 0.2])):
            cpu, memory, gpu = (
                rng.choice([0.5, 1, 3, 9]),
                rng.choice([0.5, 2, 7]),
                rng.choice([0, 0, 0, 0.3, 0.5, 1, 2]),
            )
            peak = memory * rng.lognormal(-0.3, 0.6)
            request = {
                "cpu_request": cpu,
                "memory_request": memory,
                "gpu_request": gpu,
                "instances": rng.choice([1, 1, 2, 5]),
            }
            use = {
                "cpu_use": cpu * rng.lognormal(0, 0.6),
                "memory_peak": peak,
                "memory_use": peak * rng.uniform(0.3, 1),
            }
            use |= {"gpu_use": gpu * rng.uniform(0, 1.5), "gpu_memory_peak": gpu * rng.uniform(0, 18)}
            job = {
                "job": f"j{number}",
                "submit_s": time,
                "duration_s": rng.integers(0, 120),
                "group": f"g{rng.integers(5)}",
            }
            rows.append(job | request | use | {"input_gb": rng.choice([0, 0.1]), "deadline_s": 300})
    return rows


def random_world(folder, seed):
    steps = np.repeat(np.random.default_rng(seed).uniform(0, [4, 2], (40, 2)), 6, axis=0)
    return {
        "pools": {
            "pi": {"tier": "edge", "count": 3, "cores": 4, "memory": 4, "owner_load": "o", "speed": 0.5},
            "gpu": {"count": 3, "cores": 16, "memory": 24, "gpus": 2, "churn": {"up": 900, "down": 60}},
            "cpu": {"tier": "fog", "cores": 8, "memory": 16, "overcommit": 1.5},
        },
        "links": [
            {"between": pair, "bandwidth": "1 Gbit/s", "latency": "5 ms"}
            for pair in (["pi", "cpu"], ["cpu", "gpu"])
        ],
        "recordings": {"o": owner(folder, steps)},
        "workload": {"origin": "pi", "checkpoint": 30},
        "enforcement": ["borrow", "strict"][seed % 2],
        "seeds": seed,
    }


def first_jobs(results):
    """The jobs of the first run, which is the baseline's."""
    return results.table(results.runs["run"].iloc[0])
