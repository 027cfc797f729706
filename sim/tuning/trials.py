"""One setting of the tuned keys, and what its runs showed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.scenario.tune import Tune
from sim.study import own_metrics
from sim.study.comparison import MORE_DROPPED
from sim.study.store import Store
from sim.tuning.tuner import Tuner


class Undone(NamedTuple):
    """What some runs left undone of one workload."""

    any: bool
    jobs: float
    """The share of its jobs that failed, were rejected or did not finish. A service may well outlive the run."""
    work: float
    """Its `dropped_share`."""
    service: bool


@dataclass
class Trial:
    settings: dict[str, Any]
    runs: list[str] = field(default_factory=list)
    error: str = ""
    means: dict[str, float] = field(default_factory=dict)
    """By metric. NaN if any run lacks it, since a mean over the other runs would flatter."""
    undone: dict[str, Undone] = field(default_factory=dict)
    """By workload."""
    lost_share: float = math.nan
    """Of all jobs, those that failed, were rejected or did not finish."""
    oracle: bool = False

    def read(self, tuner: Tuner, store: Store) -> None:
        """Take in what its runs have stored."""
        if failed := [run for run in self.runs if not store.has(run)]:
            self.error = store.error(failed[0]) or "Its run is missing."
        if self.error:
            return
        records = {run: store.record(run) for run in self.runs}
        for metric in tuner.tune.metrics:
            values = [_figure(tuner, metric, store, run, record) for run, record in records.items()]
            self.means[metric] = float(np.mean(values)) if np.isfinite(values).all() else math.nan
        figures = [record["metrics"] for record in records.values()]
        self.undone = undone(
            pd.DataFrame({"workload": w} | row for it in figures for w, row in it["workloads"].items())
        )
        self.lost_share = _lost_share(pd.DataFrame([it["whole"] for it in figures]))
        self.oracle = any(record["oracle"] for record in records.values())

    def faults(self, tune: Tune, untuned: "Trial") -> dict[str, float]:
        """Why it cannot win, and how badly. The search steers away from the worst."""
        if self.error:
            return {"failed": math.inf}
        if unknown := [metric for metric, mean in self.means.items() if math.isnan(mean)]:
            return {f"no {metric}": math.inf for metric in unknown}
        if self.oracle and not untuned.oracle:
            return {"oracle": math.inf}
        found = {
            f"{metric} out of bounds": excess(self.means[metric], *limit.bounds(metric))
            for metric, limit in tune.constraints.items()
        }
        found["incomplete"] = more_undone(tune, self.undone, untuned.undone)
        return {fault: size for fault, size in found.items() if size}


def undone(rows: pd.DataFrame) -> dict[str, Undone]:
    """By workload, from a row for each run and workload."""
    found = {}
    for name, own in rows.groupby("workload", sort=False):
        service, work = (
            bool(own["availability"].notna().any()),
            float(own["dropped_share"].astype(float).fillna(0).mean()),
        )
        jobs = 0.0 if service else _lost_share(own)
        some = work > MORE_DROPPED if service else bool(jobs or own["incomplete"].any())
        found[str(name)] = Undone(some, jobs, work, service)
    return found


def _lost_share(rows: pd.DataFrame) -> float:
    count = rows[["jobs_failed", "jobs_rejected", "jobs_unfinished"]].to_numpy().sum()
    return float(count / max(rows["jobs_submitted"].sum(), 1))


def more_undone(tune: Tune, own: Mapping[str, Undone], untuned: Mapping[str, Undone]) -> float:
    """How much more a trial leaves undone than it may, over all workloads. 0 if it may win.

    By default it may leave as much as the untuned policy: in a short window of long jobs, no setting finishes them all.
    """
    total, bounded = 0.0, any(metric.endswith("availability") for metric in tune.constraints)
    for name, left in own.items():
        if tune.allow_incomplete or not left.any or (left.service and bounded):
            continue
        usual = untuned.get(name) if tune.allow_incomplete is None else None
        if usual and usual.any:
            total += max(left.jobs - usual.jobs - MORE_DROPPED, left.work - usual.work - MORE_DROPPED, 0.0)
        else:
            total += MORE_DROPPED + max(left.jobs, left.work)  # a job from before the window is in no share
    return total


def excess(mean: float, least: float, most: float) -> float:
    """How far a mean lies outside its bounds, as a share of the bound. 0 within them."""
    nearest = min(max(mean, least), most)
    return 0.0 if math.isclose(mean, nearest) else abs(mean - nearest) / (abs(nearest) or 1)


def _figure(tuner: Tuner, metric: str, store: Store, run: str, record: Mapping[str, Any]) -> float:
    (workload, name), own = tuner.parts(metric), tuner.base.metrics
    if name in own:
        found = own_metrics.values(name, own[name], store, run, record)
        return found[f"workload {workload}" if workload else "whole"]
    row = record["metrics"]["workloads"][workload] if workload else record["metrics"]["whole"]
    return math.nan if row.get(name) is None else float(row[name])
