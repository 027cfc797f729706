"""Results as the report needs them: compared once, with each point of a sweep named."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sim.metrics.measures import BILLS, MEASURES, RESOURCES
from sim.model.arrays import Floats
from sim.report.words import rows_rest_on, swept_value, text, workload_name
from sim.study import comparison
from sim.study.results import Results

MOST_POLICIES = 8
"""That one figure can tell apart."""
WHOLE = "The whole cluster"
GOALS = (
    "deadline_miss_share",
    "user_latency_mean_s",
    "completion_mean_s",
    "wait_mean_s",
    "cpu_fit",
    "memory_fit",
)
"""What a workload is judged by. The first on which its policies differ is its headline."""
OF_DEVICES = (
    *(
        f"{resource}_{it}"
        for resource in RESOURCES
        for it in ("fit", "efficiency", "shortfall", "utilization")
    ),
    *("overutilized_share", "underutilized_share", *BILLS),
)
"""What tiers are compared on. Their jobs' times are not, since each policy sends other jobs to a tier."""


class Study:
    def __init__(self, results: Results) -> None:
        self.results, self.swept = results, results.swept
        self.own_metrics = [name for name in results._own_metrics if name not in MEASURES]

    def against(self, baseline: str) -> "Study":
        """The same runs with another baseline. What does not depend on the baseline is worked out only once."""
        other = copy(self)
        other.results = copy(self.results)
        other.results.baseline = baseline
        for name in ("compared", "whole", "by_tier", "featured"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def exports(self) -> dict[str, pd.DataFrame]:
        """The CSV files at the top of the folder."""
        stored = ("summary", "workloads", "tiers", "predictor_errors")
        return {name: getattr(self.results, name) for name in stored} | {
            "comparison": self.results.compare(),
            "waits": self.waits,
        }

    @cached_property
    def waits(self) -> pd.DataFrame:
        if (waits := self.results.waits).empty:
            return waits
        facts = self.results.workloads[["run", "workload", "basis", "modelled_share", "incomplete"]]
        return waits.merge(facts.drop_duplicates(["run", "workload"]), how="left")

    @cached_property
    def compared(self) -> pd.DataFrame:
        """`Results.compare` for every metric that the report shows, with a column `point`."""
        stored = [name for name in MEASURES if name in self.runs]
        metrics = dict.fromkeys([*comparison.HEADLINE, *self.own_metrics, *stored])
        return self.named(self.results.compare(list(metrics)))

    @cached_property
    def whole(self) -> pd.DataFrame:
        """The same for all devices together, idle ones included, as the workload `WHOLE`."""
        return self._of_devices(self.results.summary.assign(workload=WHOLE))

    @cached_property
    def by_tier(self) -> pd.DataFrame:
        """The same for the devices of each `tier`. No tier is credited with a gain if its run drops more work."""
        dropped = self.results.summary.groupby("run")["dropped_share"].first()
        tiers = self.results.tiers.rename(columns={"tier": "workload"})
        compared = self._of_devices(tiers.assign(dropped_share=tiers["run"].map(dropped)))
        return compared.rename(columns={"workload": "tier"})

    def _of_devices(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.named(comparison.compare(table, self.swept, self.results.baseline, OF_DEVICES, 0.95))

    @cached_property
    def bases(self) -> dict[tuple[Any, ...], str]:
        """By point and workload, what the runs rest on, in words."""
        return {key: rows_rest_on(own) for key, own in self.runs.groupby(["point", "workload"], sort=False)}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """`Results.workloads`, with a column `point`."""
        return self.named(self.results.workloads)

    @cached_property
    def focus(self) -> str:
        """The point that figures show where they can show only one: the middle one of the most complete."""
        counts = self.named(self.results.summary).groupby("point", sort=False).size()
        fullest = counts.index[counts == counts.max()]
        return str(fullest[(len(fullest) - 1) // 2])

    @cached_property
    def at_focus(self) -> pd.DataFrame:
        return self.runs[self.runs["point"] == self.focus]

    @cached_property
    def record(self) -> dict[str, Any]:
        """One run's `run.json` at the focus, for what all policies share."""
        return self.results.records[self.at_focus["run"].iloc[0]]

    @cached_property
    def plugins(self) -> dict[str, dict[str, Any]]:
        """Each policy's scheduler, predictor and forecaster at the focus."""
        runs = dict(zip(self.at_focus["policy"], self.at_focus["run"], strict=True))
        return {
            policy: self.results.records[runs[policy]]["configuration"]["policies"][policy]
            for policy in self.results.policies
            if policy in runs
        }

    @cached_property
    def featured(self) -> list[str]:
        """The policies that figures show. Of many: the baseline, the best on each metric in turn, and an oracle."""
        if len(policies := self.results.policies) <= MOST_POLICIES:
            return policies
        rows = self.compared[
            (self.compared["point"] == self.focus) & self.compared["metric"].isin(self.goals)
        ]
        loss = -rows["mean"] * rows["metric"].map(lambda name: MEASURES[name].better)
        rank = loss.groupby([rows["workload"], rows["metric"], rows["oracle"]]).rank(method="first")
        differ = rows.groupby(["workload", "metric"])["mean"].transform("nunique") > 1
        ranked = rows.assign(rank=rank, turn=rows["metric"].map(self.goals.index))[differ].sort_values(
            ["rank", "turn"]
        )
        oracles, real = (list(ranked.loc[ranked["oracle"] == kind, "policy"]) for kind in (True, False))
        chosen = list(dict.fromkeys([self.results.baseline, *oracles[:1], *real, *policies]))[:MOST_POLICIES]
        return [policy for policy in policies if policy in chosen]

    def replicates_of(self, point: str, workload: str, metric: str, policies: Sequence[str]) -> Floats:
        """A row for each policy, and a column for each seed or window. NaN where it has no run."""
        rows, by_metric = self._by_replicate
        return by_metric[metric][[rows.get((point, workload, policy), -1) for policy in policies]]

    @cached_property
    def _by_replicate(self) -> tuple[dict[Any, int], dict[str, Floats]]:
        """As arrays, since the findings ask thousands of times. The last row is for what has no run."""
        metrics = [name for name in MEASURES if name in self.runs]
        runs = pd.concat([self.runs, self.named(self.results.summary).assign(workload=WHOLE)])
        means = runs.groupby(["point", "workload", "policy", self.replicate_key])[metrics].mean().unstack()
        arrays = {name: np.asarray(means[name], float) for name in metrics}
        padded = {name: np.pad(it, ((0, 1), (0, 0)), constant_values=np.nan) for name, it in arrays.items()}
        return {key: row for row, key in enumerate(means.index)}, padded

    def few(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["policy"].isin(self.featured)]

    @property
    def which(self) -> str:
        """Says so if figures leave policies out."""
        shown, count = len(self.featured), len(self.results.policies)
        return f"Shown are {shown} of {count} policies: the baseline and the best." * (shown < count)

    @cached_property
    def places(self) -> dict[str, dict[str, int]]:
        """The number by which the page knows each point, workload, tier and policy that has a finished run."""
        found = {key: self.runs[key].unique().tolist() for key in ("point", "workload", "policy")}
        found["tier"] = self.results.tiers["tier"].unique().tolist()
        found["policy"].sort(key=self.results.policies.index)
        found["baseline"] = found["policy"]
        return {key: {name: place for place, name in enumerate(names)} for key, names in found.items()}

    @cached_property
    def goals(self) -> list[str]:
        return [*self.bills, *GOALS, *["device_h"] * self.sleeps]

    @cached_property
    def bills(self) -> list[str]:
        """Carbon and cost, where they follow a signal. Such a scenario is about them first."""
        pools = self.record["configuration"]["pools"].values()
        signals = {
            "carbon_kg": [pool["carbon"] for pool in pools],
            "cost": [pool["price"]["energy"] for pool in pools],
        }
        return [name for name, given in signals.items() if any(isinstance(it, str) for it in given)]

    @property
    def sleeps(self) -> bool:
        return self.results._sleeps

    @cached_property
    def replicate_key(self) -> str:
        return comparison.replicate_key(self.runs)

    @property
    def replicates(self) -> str:
        return "seeds" if self.replicate_key == "seed" else "windows"

    @cached_property
    def owners(self) -> str:
        """What the owners' load rests on, as a sentence, or nothing where there is none."""
        sets = (record["sources"]["recordings"] for record in self.results.records.values())
        bases = sorted({source["basis"] for found in sets for source in found.values()})
        return f"Owners' load is {' and '.join(bases)}." if bases else ""

    @cached_property
    def follows_use(self) -> bool:
        """Whether any run had series, services or resizes."""
        acted = self.runs[["availability", "resizes"]].fillna(0).to_numpy().any()
        return bool(acted) or any(record["plotted"] for record in self.results.records.values())

    @property
    def where(self) -> str:
        return f"At {self.focus}." if self.focus else ""

    def rests_on(self, runs: pd.DataFrame) -> str:
        """What each workload among these runs rests on, for a table or figure that mixes them."""
        return " ".join(f"{title(own)}." for _, own in runs.groupby("workload", sort=False))

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(point=settings(table, self.swept)).reset_index(drop=True)

    def holding(self, table: pd.DataFrame, free: Sequence[str]) -> tuple[pd.DataFrame, str]:
        """The rows whose swept keys, other than `free`, are as at the focus; and a sentence that says so."""
        held = [key for key in self.swept if key not in free]
        wanted = settings(self.at_focus, held).iloc[0]
        return table[settings(table, held) == wanted], f"At {wanted}." if wanted else ""


def settings(table: pd.DataFrame, keys: Sequence[str]) -> "pd.Series[str]":
    """Each row's values of some swept keys, in words. A point of a list may leave a key as it was."""
    if not keys or table.empty:
        return pd.Series("", table.index, str)
    codes = table.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    distinct = table[list(keys)].iloc[np.unique(codes, return_index=True)[1]]
    words = [
        ", ".join(f"{text(k)} = {swept_value(v)}" for k, v in zip(keys, row, strict=True) if not pd.isna(v))
        or "the scenario's own values"
        for row in zip(*(distinct[key].tolist() for key in keys), strict=True)
    ]
    return pd.Series(words, dtype=str).take(codes).set_axis(table.index)


def tier_capacities(record: dict[str, Any]) -> dict[str, Floats]:
    """The cores, GB and GPUs of all of each tier's devices in a run."""
    found: dict[str, Floats] = {}
    for pool in record["topology"]["pools"].values():
        found[pool["tier"]] = found.get(pool["tier"], 0) + pool_capacity(pool)
    return found


def pool_capacity(pool: dict[str, Any]) -> Floats:
    return np.array([pool["cores"], pool["memory_gb"], pool["gpus"]], float)


def traded(key: str) -> str | None:
    """The metric that a swept key trades against time, if it sets a scheduler's `weights`."""
    _, weights, name = key.partition(".weights")
    return {".energy": "energy_kwh", ".carbon": "carbon_kg"}.get(name, "cost") if weights else None


def title(rows: pd.DataFrame) -> str:
    """For rows of one workload."""
    return f"{workload_name(rows['workload'].iloc[0])}: {rows_rest_on(rows)}"
