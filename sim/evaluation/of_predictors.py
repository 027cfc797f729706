"""Scoring job predictors on the last part of a trace, without scheduling."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.metrics.prediction_errors import scored
from sim.model.arrays import Floats, Mask, part_of
from sim.model.columns import TARGETS, Columns
from sim.model.draws import keys
from sim.model.trace import Trace
from sim.plugins.spec import PluginSpec
from sim.prediction.calibrated import Calibrated
from sim.simulation.threads import one_thread
from sim.simulation.training import fit_predictor
from sim.world.workload import finished

PLOTTED = 2000
Tables = dict[str, list[dict[str, Any]]]


@dataclass
class Split:
    """Only measured use is in these tasks: what a replay would model is NaN."""

    tasks: pd.DataFrame
    cut: int
    learns: bool
    """Whether outcomes come in during the test part. They do not if the trace has no times."""
    names: dict[str, str]
    basis: str

    @classmethod
    def of(cls, trace: Trace, share: float, capacity: Floats) -> "Split":
        tasks, first = trace.tasks, trace.first_tasks()
        cut = int(first[part_of(len(first), share)])
        if not cut:
            raise ContinuumError(f"its {len(first)} jobs are too few to split at {share:g}.")
        # A source that mostly lacks peaks is scored on its mean memory, under that name.
        peaks = 2 * tasks["memory_peak"].count() >= tasks["memory_use"].count()
        tasks = finished(
            tasks if peaks else tasks.assign(memory_peak=tasks["memory_use"]),
            keys(0, "task", tasks.index),
            capacity,
        )
        learns = bool(trace.timed and tasks["duration_s"].notna().any() and np.ptp(tasks["submit_s"]))
        if not learns:
            tasks = tasks.assign(submit_s=0.0, ended_s=0.0)
        else:  # without its duration, nobody knows when a task ended
            tasks["ended_s"] = tasks["ended_s"].where(tasks["duration_s"].notna(), np.inf)
            tasks[["submit_s", "ended_s"]] -= tasks["submit_s"].iloc[cut]
        names = {target: target for target in TARGETS} | {
            "memory_peak": "memory_peak" if peaks else "memory_use"
        }
        return cls(tasks, cut, learns, names, "synthetic" if trace.synthetic else "measured")

    def history(self) -> pd.DataFrame:
        past = self.tasks.iloc[: self.cut]
        return past[past["ended_s"] <= 0].reset_index(drop=True)

    def predict(self, predictor: Calibrated, batch_s: float) -> tuple[Floats, Mask, int]:
        """As `Calibrated.predict`, for the test tasks, with how many outcomes the predictor learnt meanwhile.

        Each task is predicted from what had ended before its batch.
        """
        tasks, made = Columns.of(self.tasks), []
        if not (self.learns and predictor.learns):
            return *predictor.predict(tasks.take(np.arange(self.cut, len(tasks)))), 0
        submit, ended = tasks["submit_s"], tasks["ended_s"]
        coming = np.flatnonzero((ended > 0) | (np.arange(len(tasks)) >= self.cut))
        coming = coming[np.argsort(ended[coming], kind="stable")]
        starts = np.array(list(_batch_starts(submit, self.cut, batch_s)))
        # Batches between which nothing ends are asked for together.
        counts, first = np.unique(np.searchsorted(ended[coming], submit[starts]), return_index=True)
        batches = pairwise([*starts[first].tolist(), len(tasks)])
        for (told, known), (start, stop) in zip(pairwise([0, *counts.tolist()]), batches, strict=True):
            if known > told:
                predictor.observe(tasks.take(coming[told:known]))
            made.append(predictor.predict(tasks.take(np.arange(start, stop))))
        figures, own = zip(*made, strict=True)
        return np.concatenate(figures), np.concatenate(own), int(counts[-1])


def _batch_starts(submit: Floats, start: int, batch_s: float) -> Iterator[int]:
    while start < len(submit):
        yield start
        start = int(np.searchsorted(submit, submit[start] + batch_s, "right"))


def score_all(
    specs: Mapping[str, PluginSpec], split: Split, batch_s: float
) -> Iterator[tuple[str, Tables, Any]]:
    """For each label in turn: the label, its rows, and its model as it was fitted.

    All quantiles of one predictor are asked for in one pass, as a scheduler would ask for them.
    """
    passes = {
        label: (spec.fingerprint.digest, spec.calibrate) if spec.quantile else label
        for label, spec in specs.items()
    }
    done: dict[str, tuple[Tables, Any]] = {}
    for label in specs:
        if label not in done:
            alike = {other: spec for other, spec in specs.items() if passes[other] == passes[label]}
            done |= zip(alike, _score(list(alike.values()), split, batch_s), strict=True)
        yield label, *done.pop(label)


def _score(specs: list[PluginSpec], split: Split, batch_s: float) -> Iterator[tuple[Tables, Any]]:
    predictor, fit_s = fit_predictor(specs[0], [spec.quantile for spec in specs], history := split.history())
    fitted = specs[0].build()
    if (state := predictor.predictor.state()) is not None:
        fitted.restore(copy.deepcopy(state))
    with one_thread():
        made, own, updated_on = split.predict(predictor, batch_s)
    facts = {"trained_on": len(history), "updated_on": updated_on, "basis": split.basis}
    facts |= {"oracle": fitted.oracle, "fit_s": fit_s}
    for level, spec in enumerate(specs):
        yield _tables(split, made[:, level], own, spec.quantile, facts), None if state is None else fitted


def _tables(split: Split, made: Floats, own: Mask, quantile: float | None, facts: dict[str, Any]) -> Tables:
    """Rows for the tables of errors, distributions and plotted points."""
    tables: Tables = {"predictors": [], "distributions": [], "predictions": []}
    for target, each in scored(Columns.of(split.tasks.iloc[split.cut :]), made, own).items():
        actual, predicted = each.actual, each.predicted
        if not (actual + predicted).any():
            continue
        label, row = {"target": split.names[target]}, each.row()
        level = {"quantile": quantile, "coverage": row["over_share"] if quantile else None}
        unlabelled = {"unlabelled": int(split.tasks[target].isna().sum())}
        tables["predictors"].append(label | row | level | unlabelled | facts)
        tables["distributions"] += [
            label | {"of": "actual"} | _describe(actual),
            label | {"of": "predicted"} | _describe(predicted),
        ]
        shown = range(0, len(actual), len(actual) // PLOTTED + 1)
        tables["predictions"] += [label | {"actual": actual[i], "predicted": predicted[i]} for i in shown]
    return tables


def _describe(values: Floats) -> dict[str, float]:
    return {str(name): float(value) for name, value in pd.Series(values).describe().drop("count").items()}
