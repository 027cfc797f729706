"""What a search asks of a candidate's runs: metrics within bounds, and no work left undone.

Tuning and capacity share these rules. A metric is a column of `summary.csv`, or `WORKLOAD.COLUMN`.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.errors import suggest
from sim.metrics.measures import MEASURES
from sim.scenario.schema import Scenario
from sim.study import own_metrics
from sim.study.comparison import MORE_DROPPED
from sim.study.store import Store

Records = Mapping[str, Mapping[str, Any]]
"""Each run's `run.json`, by its id."""


def parts(scenario: Scenario, metric: str) -> tuple[str, str]:
    """The workload, or "" for the whole run, and the column."""
    for name in scenario.metrics:  # which may hold dots themselves
        if f".{metric}".endswith(f".{name}"):
            return metric.removesuffix(name)[:-1], name
    workload, _, column = metric.rpartition(".")
    return workload, column


def unknown(scenario: Scenario, metric: str) -> str | None:
    """Why the scenario has no such metric, if so."""
    workload, name = parts(scenario, metric)
    if workload and workload not in (known := list(scenario.workloads)):
        return f"there is no workload '{workload}'. {suggest(workload, known)}"
    if name not in (known := [*MEASURES, *scenario.metrics]):
        return f"there is no metric '{name}'. {suggest(name, known)}"
    return None


def mean(scenario: Scenario, metric: str, store: Store, records: Records) -> float:
    """NaN if any run lacks the metric, since a mean over the other runs would flatter."""
    values = [_figure(scenario, metric, store, run, record) for run, record in records.items()]
    return float(np.mean(values)) if np.isfinite(values).all() else math.nan


def _figure(scenario: Scenario, metric: str, store: Store, run: str, record: Mapping[str, Any]) -> float:
    (workload, name), own = parts(scenario, metric), scenario.metrics
    if name in own:
        found = own_metrics.values(name, own[name], store, run, record)
        return found[f"workload {workload}" if workload else "whole"]
    row = record["metrics"]["workloads"][workload] if workload else record["metrics"]["whole"]
    return math.nan if row.get(name) is None else float(row[name])


def by_workload(records: Records) -> pd.DataFrame:
    """A row of metrics for each run and workload."""
    figures = (record["metrics"]["workloads"] for record in records.values())
    return pd.DataFrame({"workload": name} | row for rows in figures for name, row in rows.items())


class Undone(NamedTuple):
    """What some runs left undone of one workload."""

    any: bool
    jobs: float
    """The share of its jobs that failed, were rejected or did not finish. A service may well outlive the run."""
    work: float
    """Its `dropped_share`."""
    service: bool


def undone(rows: pd.DataFrame) -> dict[str, Undone]:
    """By workload, from a row for each run and workload."""
    found = {}
    for name, own in rows.groupby("workload", sort=False):
        service, work = (
            bool(own["availability"].notna().any()),
            float(own["dropped_share"].astype(float).fillna(0).mean()),
        )
        jobs = 0.0 if service else lost_share(own)
        some = work > MORE_DROPPED if service else bool(jobs or own["incomplete"].any())
        found[str(name)] = Undone(some, jobs, work, service)
    return found


def lost_share(rows: pd.DataFrame) -> float:
    count = rows[["jobs_failed", "jobs_rejected", "jobs_unfinished"]].to_numpy().sum()
    return float(count / max(rows["jobs_submitted"].sum(), 1))


def more_undone(
    own: Mapping[str, Undone], reference: Mapping[str, Undone], constrained: Iterable[str]
) -> float:
    """How much more some runs leave undone than they may, over all workloads.

    They may leave as much as the `reference`: in a short window of long jobs, no policy finishes them all.
    Where availability is among the `constrained` metrics, that constraint judges the services.
    """
    total, bounded = 0.0, any(metric.endswith("availability") for metric in constrained)
    for name, left in own.items():
        if not left.any or (left.service and bounded):
            continue
        if (usual := reference.get(name)) and usual.any:
            total += max(left.jobs - usual.jobs - MORE_DROPPED, left.work - usual.work - MORE_DROPPED, 0.0)
        else:
            total += MORE_DROPPED + max(left.jobs, left.work)  # a job from before the window is in no share
    return total


def excess(mean: float, least: float, most: float) -> float:
    """How far a mean lies outside its bounds, as a share of the bound. 0 within them."""
    nearest = min(max(mean, least), most)
    return 0.0 if math.isclose(mean, nearest) else abs(mean - nearest) / (abs(nearest) or 1)
