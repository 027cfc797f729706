"""A results folder as DataFrames."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.metrics.measures import MEASURES
from sim.scenario.metrics import MetricSpec
from sim.simulation.basis import rests_on
from sim.study import comparison, own_metrics
from sim.study.store import Store, read_table, unreadable
from sim.study.warnings import warnings

Metric = Callable[..., float]


class Results:
    """Every table starts with `run`, `policy`, `seed`, `window_s`, the swept keys and `oracle`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._store = Store(self.folder)
        manifest = self._store.manifest()
        self.name: str = manifest["name"]
        self.description: str = manifest["description"]
        self.policies: list[str] = manifest["policies"]
        self.baseline: str = manifest["baseline"]
        self.swept: list[str] = manifest["swept"]
        self._command: str | None = manifest.get("command")
        self.reused = 0
        """How many of its runs the call that returned it found already stored."""
        self._planned = [{key: _cell(value) for key, value in run.items()} for run in manifest["runs"]]
        done = [run for run in dict.fromkeys(run["run"] for run in self._planned) if self._store.has(run)]
        self.records = {run: self._store.record(run) for run in done}
        """Each finished run's `run.json`, by its id."""
        for name, column in manifest.get("metrics", {}).items():
            self._put_column(name, column)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Every planned run, with its `status` (done, failed or missing) and `error`."""
        errors = [
            None if run["run"] in self.records else self._store.error(run["run"]) for run in self._planned
        ]
        table = pd.DataFrame(self._planned, columns=self._labels).assign(error=pd.Series(errors, dtype="str"))
        done = table["run"].isin(self.records)
        return table.assign(
            status=done.map({True: "done", False: "missing"}).mask(table["error"].notna(), "failed")
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a finished run."""
        return self._table(
            lambda record: [rests_on(record["sources"]) | _figures(record["metrics"]["whole"])]
        )

    @cached_property
    def workloads(self) -> pd.DataFrame:
        """The same figures for each `workload`."""
        return self._table(
            lambda record: [
                {"workload": name} | rests_on(record["sources"], name) | _figures(row)
                for name, row in record["metrics"]["workloads"].items()
            ]
        )

    @cached_property
    def tiers(self) -> pd.DataFrame:
        """The same figures for each `tier`."""
        return self._table(
            lambda record: [
                {"tier": name} | rests_on(record["sources"]) | _figures(row)
                for name, row in record["metrics"]["tiers"].items()
            ]
        )

    @cached_property
    def predictor_errors(self) -> pd.DataFrame:
        """By `workload`, `target` and `quantile`, against the use that was replayed."""
        return self._table(
            lambda record: [
                row | rests_on(record["sources"], row["workload"]) for row in record["predictor_errors"]
            ]
        )

    @cached_property
    def waits(self) -> pd.DataFrame:
        """By `workload` and `gang_size`."""
        return self._table(lambda record: record["waits_by_gang_size"])

    @cached_property
    def warnings(self) -> list[str]:
        """Reasons to doubt the comparison."""
        absent = map(self._store.run_folder, self.runs.loc[self.runs["status"] == "missing", "run"].unique())
        broken = [
            unreadable(file)
            for folder in absent
            if folder.is_dir() and not (file := folder / "run.json").exists()
        ]
        return warnings(self.runs, self.workloads, self.records, self.swept) + broken

    @cached_property
    def _sleeps(self) -> bool:
        """Whether a workload has items, or a pool a `boot` or `keep_alive`. Then device-hours are compared too."""
        given = [record["configuration"] for record in self.records.values()]
        sections = [each for it in given for each in (*it["pools"].values(), *it["workloads"].values())]
        return any(it.get("items") or it.get("boot") or it.get("keep_alive") is not None for it in sections)

    def compare(self, metrics: Sequence[str] | str | None = None, confidence: float = 0.95) -> pd.DataFrame:
        """One row for each point, workload, metric and policy, with intervals, paired tests and a `verdict`."""
        metrics = [metrics] if isinstance(metrics, str) else metrics
        figures = self.workloads.columns.drop([*self._labels, "oracle", "workload", "basis"], errors="ignore")
        for metric in metrics or ():
            if metric not in figures and self.records:
                raise ContinuumError(f"There is no metric '{metric}'. {suggest(metric, figures)}")
        chosen = list(
            metrics or (*comparison.HEADLINE, *comparison.SERVING * self._sleeps, *self._own_metrics)
        )
        return comparison.compare(self.workloads, self.swept, self.baseline, chosen, confidence, self._own)

    def table(self, run: str, name: str = "jobs") -> pd.DataFrame:
        """One of a run's tables: `jobs`, `segments`, `timeline`, `queue` or `devices`.

        Some runs also have `stages`, `unserved`, `courses`, `decisions` and `recorded`.
        """
        if run not in self.records:
            raise ContinuumError(
                f"{self.folder} has no finished run '{run}'. The ids are in the `run` column."
            )
        tables = self._store.tables(run, self.records[run])
        if name not in tables:
            raise ContinuumError(f"Run {run} has no table '{name}'. {suggest(name, tables)}")
        return read_table(tables[name])

    def add_metric(self, name: str, metric: Metric) -> None:
        """Add a column to `summary`, `workloads` and `tiers`: `metric` of the run's, workload's or tier's jobs.

        Arguments named `segments`, `recorded` or `measured_s` are given those instead.
        """
        self._add_column(name, own_metrics.column(name, MetricSpec.of(metric), self._store, self.records))

    def _add_column(self, name: str, column: own_metrics.Column) -> None:
        if (name in self.workloads or name == "tier") and name not in self._own:
            raise ContinuumError(f"There is already a column '{name}'. Give your metric another name.")
        self._put_column(name, column)

    def _put_column(self, name: str, column: own_metrics.Column) -> None:
        for scope, table in (("whole", self.summary), ("workload", self.workloads), ("tier", self.tiers)):
            table[name] = own_metrics.cells(column, scope, table)
        self._own[name] = None

    @cached_property
    def _own(self) -> dict[str, None]:
        return {}

    @property
    def _own_metrics(self) -> list[str]:
        """Those added here, and those that the runs stored."""
        figures = self.workloads.select_dtypes("number").columns
        ours = {*self._labels, *own_metrics.LABELS, *MEASURES} - self._own.keys()
        return [name for name in figures if name not in ours]

    @property
    def _labels(self) -> list[str]:
        return ["run", "policy", "seed", "window_s", *self.swept]

    def _table(self, rows: Callable[[dict[str, Any]], list[dict[str, Any]]]) -> pd.DataFrame:
        found = [
            {key: run.get(key) for key in self._labels} | {"oracle": record["oracle"]} | row
            for run in self._planned
            if (record := self.records.get(run["run"]))
            for row in rows(record)
        ]
        return pd.DataFrame(found) if found else pd.DataFrame(columns=[*self._labels, "oracle"])


def _cell(value: Any) -> Any:
    """A swept list or mapping becomes text, so that tables can be grouped by it."""
    return json.dumps(value) if isinstance(value, dict | list) else value


def _figures(row: dict[str, Any]) -> dict[str, Any]:
    return {key: float("nan") if value is None else value for key, value in row.items()}
