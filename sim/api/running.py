"""Planning and doing a scenario's runs, and writing their results."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sim.errors import ContinuumError
from sim.report import write_report
from sim.report.results import Results
from sim.scenario.document import ScenarioLike, open_scenario
from sim.scenario.metrics import MetricSpec
from sim.scenario.schema import Scenario
from sim.simulation.planner import PlannedRun
from sim.storage import writing_to
from sim.study import own_metrics
from sim.study.command import command
from sim.study.execute import execute
from sim.study.one_run import steps_of
from sim.study.plan import plan as plan_runs
from sim.study.reproduction.recipe import Recipe
from sim.study.results import Metric
from sim.study.store import MANIFEST, Store

Settings = Mapping[str, Any] | None
Progress = Callable[[float], None] | None


class RunsFailed(ContinuumError):
    """Raised after every other run has been done and stored. `results` holds those."""

    def __init__(self, results: Results, failed: pd.DataFrame) -> None:
        errors = failed["error"].unique()
        super().__init__(
            "\n".join(
                [f"{failed['run'].nunique()} of {results.runs['run'].nunique()} runs failed.", *errors[:5]]
            )
        )
        self.results = results


def default_folder(scenario: Scenario) -> Path:
    return Path("results") / (re.sub(r"[^\w.-]+", "-", scenario.name).strip(".-") or "scenario")


def _shard(runs: list[PlannedRun], shard: tuple[int, int] | None) -> list[PlannedRun]:
    """Each distinct run once. Of n shards, the i-th gets every n-th."""
    index, count = shard or (1, 1)
    if not 1 <= index <= count:
        raise ContinuumError(f"There is no shard {index}/{count}: i/n needs i from 1 to n.")
    return list({run.id: run for run in runs}.values())[index - 1 :: count]


def plan(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    shard: tuple[int, int] | None = None,
    reuse: bool = False,
) -> pd.DataFrame:
    """The runs that `run` would do, and whether each is already `done`."""
    base, runs = plan_runs(open_scenario(scenario, settings))
    store = Store(Path(out or default_folder(base)), reuse)
    return pd.DataFrame(
        {"run": run.id, **run.labels, "done": store.would_keep(run.id, run.built_in)}
        for run in _shard(runs, shard)
    )


def run(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    workers: int = 1,
    cluster: str | None = None,
    shard: tuple[int, int] | None = None,
    reuse: bool = False,
    metrics: Mapping[str, Metric] | None = None,
    figures: bool = True,
    progress: Progress = None,
) -> Results:
    """Do whichever of a scenario's runs `out` lacks, and write its tables and report.

    `scenario` is a file, a bundled name or a dict, in which a plugin may also be a class or an object.
    `settings` overrides dotted keys. `metrics` adds columns, as the scenario's key of that name does.
    With `figures=False` only the CSV files are written. `progress` is told the share that is done.
    Runs with a plugin that is not built in are done again, unless `reuse` trusts the stored ones.
    """
    base, runs = plan_runs(document := open_scenario(scenario, settings))
    own, store = _shard(runs, shard), Store(Path(out or default_folder(base)), reuse)
    recipe = Recipe.of(document, store.folder, "run")
    manifest, functions = (
        manifest_of(base, runs, command(scenario, settings)),
        base.metrics | metric_specs(metrics),
    )
    with store.locked():
        store.renew(run.id for run in own if not run.built_in)
        missing = steps_of([run for run in own if not store.has(run.id)])
        if not (store.folder / MANIFEST).exists() or missing:
            store.write_manifest(manifest)  # so that a report can be had of a sweep that was broken off
            recipe.write(store.folder)
    name_the_flag(store)
    with writing_to():
        execute(
            missing,
            store,
            workers,
            cluster if missing else None,
            lambda done: progress(done / len(missing)) if progress else None,
        )
    with store.locked():
        recipe.write(store.folder)
        results = write_results(store, manifest, functions, figures)
    results.reused = len(own) - len(missing)
    failed = results.runs[
        (results.runs["status"] == "failed") & results.runs["run"].isin([step.key for step in missing])
    ]
    if len(failed):
        raise RunsFailed(results, failed)
    return results


def name_the_flag(store: Store) -> None:
    if store.redone:
        logging.getLogger("continuum").warning(
            f"{store.redone} stored runs are done again, since a plugin of yours may read things that have changed. "
            "If nothing has, --reuse (in Python, reuse=True) keeps such runs."
        )


def manifest_of(base: Scenario, runs: list[PlannedRun], typed: str | None) -> dict[str, Any]:
    return {
        "command": typed,
        "name": base.name,
        "description": base.description,
        "policies": list(dict.fromkeys(run.labels["policy"] for run in runs)),
        "baseline": base.baseline or next(iter(base.policies)),
        "swept": list(dict.fromkeys(key for run in runs for key in list(run.labels)[3:])),
        "runs": [{"run": run.id, **run.labels} for run in runs],
    }


def metric_specs(metrics: Mapping[str, Metric] | None) -> dict[str, MetricSpec]:
    return {name: MetricSpec.of(metric) for name, metric in (metrics or {}).items()}


def write_results(
    store: Store, manifest: dict[str, Any], metrics: dict[str, MetricSpec], figures: bool
) -> Results:
    """The manifest keeps the values of the `metrics`, so that a report on a folder never runs a user's code."""
    store.write_manifest(manifest)
    results, columns = Results(store.folder), dict(manifest.get("metrics", {}))
    for name, metric in metrics.items():
        columns[name] = own_metrics.column(name, metric, store, results.records)
        results._add_column(name, columns[name])
    if metrics:
        store.write_manifest(manifest | {"metrics": columns})
    results.warnings.extend(own_metrics.gaps(columns, results.records))
    write_report(results, figures)
    return results
