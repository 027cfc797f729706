"""`continuum evaluate`: every predictor on every workload, and every forecaster on every series."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.evaluation import of_forecasters, of_predictors, of_quantiles
from sim.evaluation.of_quantiles import Series
from sim.guard import blame
from sim.model.arrays import Floats
from sim.model.plugin import Model
from sim.model.trace import Trace
from sim.plugins.saving import save_model
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.scenario.schema import Scenario
from sim.scenario.sources import AnyWorkload, EdgeTasks, Workflows
from sim.simulation.threads import one_thread
from sim.simulation.training import fit_forecaster
from sim.storage import atomic, code_version, write_text
from sim.study.store import FORMAT, read_json, read_table, to_json
from sim.traces.generators.arrivals import sample
from sim.traces.sources import machines_source, recordings_source, trace_source
from sim.world.continuum import build_devices
from sim.world.network import build_topology
from sim.world.workload import mean_capacity

MANIFEST = "evaluation.json"
TABLES = ("predictors", "distributions", "predictions", "forecasters", "states", "forecasts", "quantiles")
Scored = tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The stored scores. A table is empty if nothing of its kind was scored."""

    folder: Path
    predictors: pd.DataFrame
    """Errors by `predictor`, `workload` and `target`."""
    distributions: pd.DataFrame
    """The mean, spread and quartiles of the actual and the predicted values."""
    predictions: pd.DataFrame
    """An even sample of actual and predicted values."""
    forecasters: pd.DataFrame
    """Errors and state accuracy by `forecaster`, `recording` and `horizon`."""
    states: pd.DataFrame
    """For each labelled state, the share of one-step forecasts that were correct, wrong or unknown."""
    forecasts: pd.DataFrame
    """The owner's cores over the test part, beside what was forecast the longest horizon before."""
    quantiles: pd.DataFrame
    """Pinball loss and coverage by `forecaster`, `set`, `feature`, `quantile` and `horizon`."""

    @property
    def record(self) -> dict[str, Any]:
        """The content of `evaluation.json`: the scenario, the models' parameters and the data's hashes."""
        return read_json(self.folder / MANIFEST, "configuration")

    @classmethod
    def load(cls, folder: Path) -> "Evaluation":
        read_json(folder / MANIFEST, "configuration")
        files = {name: folder / "scores" / f"{name}.parquet" for name in TABLES}
        tables = {
            name: read_table(file) for name, file in files.items() if name != "quantiles" or file.exists()
        }
        return cls(folder, **_upgraded(tables))


def _upgraded(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Fills in, as unknown, what earlier scores lack. No stored figure changes."""
    predictors = tables["predictors"]
    if len(predictors):
        lacking = [name for name in ("answered_share", "updated_on") if name not in predictors]
        predictors = predictors.assign(**dict.fromkeys(lacking, np.nan))
    return {"quantiles": pd.DataFrame()} | tables | {"predictors": predictors}


def evaluate(scenario: Scenario, folder: Path, progress: Callable[[float], None]) -> Evaluation:
    settings = scenario.evaluate
    hashes: dict[str, Any] = {}
    sets = len(scenario.recordings) + sum(map(_moves, scenario.workloads.values()))
    total = len(settings.predictors) * len(scenario.workloads) + len(settings.forecasters) * sets
    if not total:
        raise ContinuumError(
            "Nothing to score: `evaluate` needs `predictors` and `workloads`, or `forecasters` and `recordings` "
            "or a workload whose use moves."
        )
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    done = 0.0
    for part in (_predictors, _forecasters, _job_forecasters):
        for labels, tables, share in part(scenario, folder, hashes):
            for name, found in tables.items():
                rows[name] += [labels | row for row in found]
            progress((done := done + share) / total)
    if not (rows["predictors"] or rows["forecasters"] or rows["quantiles"]):
        raise ContinuumError(
            "Nothing could be scored: no test task has both a measured value and a prediction of it."
        )
    frames = {name: pd.DataFrame(rows[name]) for name in TABLES}
    for name, table in frames.items():
        with atomic(folder / "scores" / f"{name}.parquet") as draft:
            table.to_parquet(draft, index=False, write_page_checksum=True)
    record = {
        "format": FORMAT,
        "version": code_version(),
        "data_hashes": hashes,
        "configuration": scenario.model_dump(mode="json"),
        "plugins": {
            kind: {label: spec.describe(defaults=True) for label, spec in getattr(settings, kind).items()}
            for kind in ("predictors", "forecasters")
        },
    }
    write_text(folder / MANIFEST, to_json(record))
    return Evaluation(folder, **frames)


def _predictors(scenario: Scenario, folder: Path, hashes: dict[str, Any]) -> Iterator[tuple[*Scored, float]]:
    for name, source in scenario.workloads.items() if scenario.evaluate.predictors else ():
        trace = _trace(scenario, name, hashes)
        try:
            split = of_predictors.Split.of(trace, scenario.evaluate.split, _capacity(scenario, source))
        except ContinuumError as error:
            raise ContinuumError(f"workloads.{name}: {error}") from error
        specs, batch_s = scenario.evaluate.predictors, scenario.time.batch
        for label, tables, model in of_predictors.score_all(specs, split, batch_s):
            _keep(model, folder, label, name)
            yield {"predictor": label, "workload": name}, tables, 1


def _forecasters(scenario: Scenario, folder: Path, hashes: dict[str, Any]) -> Iterator[tuple[*Scored, float]]:
    settings = scenario.evaluate
    for name, source in scenario.recordings.items() if settings.forecasters else ():
        found = recordings_source(source)
        read, hashes[f"recordings.{name}"] = found.load(), found.files
        split = (
            source.split if "split" in source.model_fields_set - settings.model_fields_set else settings.split
        )
        for recording in read.recordings:
            if len(recording.split(split)[1]) <= max(settings.horizons):
                raise ContinuumError(
                    f"recordings.{name}: the test part of '{recording.name}' is too short for the horizons."
                )
        for label, spec in settings.forecasters.items():
            data = Series.of_owners(read.recordings, split)
            forecaster, fit_s = fit_forecaster(spec, data.training)
            _keep(forecaster, folder, label, name)
            checked = CheckedForecaster(forecaster, str(spec))
            for recording in read.recordings:
                with blame(str(spec), "to forecast"), one_thread():
                    tables = of_forecasters.score(checked, recording, split, settings.horizons)
                facts = {"fit_s": fit_s, "basis": read.basis, "oracle": forecaster.oracle}
                tables["forecasters"] = [row | facts for row in tables["forecasters"]]
                yield (
                    {"forecaster": label, "set": name, "recording": recording.name},
                    tables,
                    1 / len(read.recordings),
                )
            facts = {"forecaster": label, "set": name, "of": "owners", "basis": read.basis, "fit_s": fit_s}
            yield facts, _quantiles(checked, data, scenario), 0


def _job_forecasters(
    scenario: Scenario, folder: Path, hashes: dict[str, Any]
) -> Iterator[tuple[*Scored, float]]:
    for name, source in scenario.workloads.items() if scenario.evaluate.forecasters else ():
        if _moves(source):
            trace = _trace(scenario, name, hashes, to_replay=True)
            try:
                data = Series.of_jobs(source, trace, scenario.evaluate.split)
            except ContinuumError as error:
                raise ContinuumError(f"workloads.{name}: {error}") from error
            for label, spec in scenario.evaluate.forecasters.items():
                forecaster, fit_s = fit_forecaster(spec, data.training)
                _keep(
                    forecaster,
                    folder,
                    label,
                    name + ".jobs" * (name in scenario.recordings or label in scenario.evaluate.predictors),
                )
                facts = {"forecaster": label, "set": name, "of": "jobs", "basis": trace.basis, "fit_s": fit_s}
                yield facts, _quantiles(CheckedForecaster(forecaster, str(spec)), data, scenario), 1


def _quantiles(
    forecaster: CheckedForecaster, data: Series, scenario: Scenario
) -> dict[str, list[dict[str, Any]]]:
    with one_thread():
        rows = of_quantiles.score(forecaster, data, scenario.evaluate)
    return {"quantiles": [row | {"oracle": forecaster.oracle} for row in rows]}


def _moves(source: AnyWorkload) -> bool:
    """Whether a workload asks for series. Other workloads are only there for the predictors."""
    return any(getattr(source, key, None) for key in ("usage", "moving_use", "service", "monitor"))


def _trace(scenario: Scenario, name: str, hashes: dict[str, Any], to_replay: bool = False) -> Trace:
    if isinstance(source := scenario.workloads[name], EdgeTasks | Workflows):
        return sample(source)
    found = trace_source(source, scenario.seeds[0], to_replay)
    hashes[f"workloads.{name}"] = found.files
    return found.load()


def _capacity(scenario: Scenario, source: AnyWorkload) -> Floats:
    if not scenario.pools:
        return np.full(3, np.nan)
    machines = {name: machines_source(pool).load() for name, pool in scenario.pools.items() if pool.source}
    devices = build_devices(scenario, machines, build_topology(scenario))
    return mean_capacity(source, devices)


def _keep(model: Model | None, folder: Path, label: str, data: str) -> None:
    if model is not None and model.state() is not None:
        save_model(model, folder / "models" / f"{quote(label, safe='')}.{quote(data, safe='')}.npz")
