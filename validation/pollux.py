"""Tiresias and Optimus on eight training workloads, against Pollux's simulator (Qiao et al., OSDI 2021)."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import sim
from validation.common import Comparison, data, scratch, table

PAUSE_S = 30
"""For each new placement. Tiresias only starts jobs, and Optimus also rescales them."""


class TheirTiresias(sim.Scheduler):
    """Their simulator's variant. Unlike `tiresias`, it decides in rounds, and a job that runs keeps no precedence."""

    period_s, LIMIT_GPU_S = 60.0, 57_600

    def setup(self, cluster: sim.Cluster) -> None:
        self._demoted_s: dict[int, float] = {}

    def revise(self, queue: sim.Queue, cluster: sim.Cluster) -> Iterator[sim.Preempt | sim.Placement]:
        if cluster.now % self.period_s:
            return
        jobs, left, chosen = [*queue, *(it.job for it in cluster.running())], cluster.capacity[:, 2].sum(), []
        for job in jobs:
            if cluster.ran_s(job) * job.tasks[0].instances >= self.LIMIT_GPU_S:
                self._demoted_s.setdefault(job.id, cluster.now)
        for job in sorted(jobs, key=lambda job: (self._demoted_s.get(job.id, 0), job.id)):
            if job.tasks[0].instances <= left:
                chosen.append(job.id)
                left -= job.tasks[0].instances
        yield from (sim.Preempt(it.job) for it in cluster.running() if it.job.id not in chosen)
        for job in sorted((job for job in queue if job.id in chosen), key=lambda job: chosen.index(job.id)):
            yield from filter(None, [cluster.pack(job, score=lambda size, devices: cluster.free[devices, 2])])

    def schedule(self, queue: sim.Queue, cluster: sim.Cluster) -> Iterable[sim.Placement]:
        return ()


POLICIES: dict[str, tuple[dict[str, Any], int]] = {
    "tiresias": ({"scheduler": TheirTiresias}, 0),
    "optimus": ({"scheduler": "optimus", "predictor": "oracle"}, PAUSE_S),
}


def published() -> pd.DataFrame:
    return pd.read_csv(data("validate-pollux/jobs.csv"))


def scenario(
    jobs: pd.DataFrame, policy: dict[str, Any], restore_s: float, folder: Path, error: float = 0.0
) -> dict[str, Any]:
    columns = {"steps": "work", "gpus": "instances", "max_gpus": "max_instances"}
    rows = (
        jobs[["submit_s", "profile", *columns]].rename(columns=columns).assign(gpu_request=1, min_instances=1)
    )
    profiles = {"path": str(data("validate-pollux/profiles.csv")), "error": error}
    keys = {"profiles": profiles, "overheads": {"start": PAUSE_S, "restore": restore_s}}
    return {
        "pools": {"nodes": {"count": 16, "cores": 48, "memory": 192, "gpus": 4, "gpu_type": "T4"}},
        "workloads": {"jobs": table(rows, folder / "jobs.parquet") | keys},
        "policies": {"p": policy},
    }


def mean_completion_s(given: dict[str, Any], folder: Path) -> float:
    return float(sim.run(given, folder, figures=False).summary["completion_mean_s"].item())


def replayed(jobs: pd.DataFrame, policy: dict[str, Any], restore_s: float) -> float:
    with scratch() as folder:
        return mean_completion_s(scenario(jobs, policy, restore_s, folder), folder)


def forecast_driven(number: int, error: float) -> float:
    """Its predictor learns from the next workload, which is put days before this one."""
    past, jobs = (published().query(f"workload == {it}") for it in (number % 8 + 1, number))
    both = pd.concat([past, jobs.assign(submit_s=jobs["submit_s"] + 3e5)])
    with scratch() as folder:
        given = scenario(
            both, {"scheduler": "forecast-driven", "predictor": "history"}, PAUSE_S, folder, error
        )
        return mean_completion_s(given | {"time": {"train": 0.5}, "seeds": number}, folder)


def compare(
    workloads: Iterable[int] = range(1, 9), errors: Iterable[float] = (0, 0.1, 0.3, 1)
) -> Iterator[Comparison]:
    chosen = published().query(f"workload in {list(workloads)}")
    for name, given in POLICIES.items():
        rows = []
        for number, jobs in chosen.groupby("workload"):
            ours, theirs = replayed(jobs, *given), jobs[f"{name}_jct_s"].mean()
            rows.append(
                Comparison(f"{name}, workload {number}, mean completion, s", ours, theirs, 0.06 * theirs)
            )
        ours, theirs = pd.DataFrame(rows)[["ours", "reference"]].mean()
        yield from rows
        if len(rows) == 8:  # the closer bound is for the mean of all
            yield Comparison(f"{name}, all workloads", ours, theirs, 0.03 * theirs)
    for error in errors:
        ours = pd.Series([forecast_driven(number, error) for number in workloads]).mean()
        yield Comparison(
            f"forecast-driven against Pollux, profile error {error:g}",
            ours,
            chosen["pollux_jct_s"].mean(),
            None,
        )
