"""One setting of the tuned keys, and what its runs showed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sim.scenario.tune import Tune
from sim.study import criteria
from sim.study.criteria import Undone
from sim.study.store import Store
from sim.tuning.tuner import Tuner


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
        self.means = {it: criteria.mean(tuner.base, it, store, records) for it in tuner.tune.metrics}
        self.undone = criteria.undone(criteria.by_workload(records))
        self.lost_share = criteria.lost_share(
            pd.DataFrame([it["metrics"]["whole"] for it in records.values()])
        )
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
            f"{metric} out of bounds": criteria.excess(self.means[metric], *limit.bounds(metric))
            for metric, limit in tune.constraints.items()
        }
        found["incomplete"] = too_undone(tune, self.undone, untuned.undone)
        return {fault: size for fault, size in found.items() if size}


def too_undone(tune: Tune, own: Mapping[str, Undone], untuned: Mapping[str, Undone]) -> float:
    """How much more a trial leaves undone than `allow_incomplete` lets it. 0 if it may win."""
    if tune.allow_incomplete:
        return 0.0
    return criteria.more_undone(own, untuned if tune.allow_incomplete is None else {}, tune.constraints)
