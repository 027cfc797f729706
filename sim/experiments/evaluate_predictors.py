"""Scoring job predictors on the last part of a trace, without scheduling."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sim.errors import ContinuumError
from sim.experiments.fitting import fit_predictor
from sim.experiments.scores import scored
from sim.model.arrays import Floats, Mask, part_of
from sim.model.columns import TARGETS
from sim.model.draws import keys
from sim.model.trace import Trace
from sim.plugins.spec import PluginSpec
from sim.prediction.calibrated import Calibrated
from sim.world.workload import finished

PLOTTED = 2000


@dataclass
class Split:
    """Only measured use is in these tasks: what a replay would model is NaN."""

    tasks: pd.DataFrame
    cut: int
    learns: bool
    """Whether outcomes come in during the test part. Not without times."""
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

    def predict(self, predictor: Calibrated, batch_s: float) -> tuple[Floats, Mask]:
        """The test tasks × targets, each predicted from what had ended before its batch; and which are its own."""
        tasks, start = self.tasks, self.cut
        if not (self.learns and predictor.learns):
            return predictor.predict(tasks.iloc[start:])[:, 0], predictor.own
        submit, ended = tasks["submit_s"].to_numpy(), tasks["ended_s"].to_numpy()
        coming = np.flatnonzero((ended > 0) | (np.arange(len(tasks)) >= start))
        coming = coming[np.argsort(ended[coming], kind="stable")]
        news, times, told, made, own = tasks.iloc[coming], ended[coming], 0, [], []
        while start < len(tasks):
            known = int(np.searchsorted(times, submit[start]))
            if known > told:
                predictor.observe(news.iloc[told:known].copy())
            stop = int(np.searchsorted(submit, submit[start] + batch_s, "right"))
            made.append(predictor.predict(tasks.iloc[start:stop].copy())[:, 0])
            own.append(predictor.own)
            start, told = stop, known
        return np.concatenate(made), np.concatenate(own)


def score(spec: PluginSpec, split: Split, batch_s: float) -> tuple[dict[str, list[dict[str, Any]]], Any]:
    """Rows for the tables of errors, distributions and plotted points; and the model as it was fitted."""
    predictor, fit_s = fit_predictor(spec, [None], history := split.history())
    fitted = spec.build()
    if (state := predictor.predictor.state()) is not None:
        fitted.restore(copy.deepcopy(state))
    with threadpool_limits(1):
        made, own = split.predict(predictor, batch_s)
    tables: dict[str, list[dict[str, Any]]] = {"predictors": [], "distributions": [], "predictions": []}
    for target, each in scored(split.tasks.iloc[split.cut :], made, own).items():
        actual, predicted = each.actual, each.predicted
        if not (actual + predicted).any():
            continue
        label, row = {"target": split.names[target]}, each.row()
        facts = {"quantile": spec.quantile, "coverage": row["over_share"] if spec.quantile else None}
        counts = {
            "unlabelled": int(split.tasks[target].isna().sum()),
            "trained_on": len(history),
            "basis": split.basis,
            "oracle": fitted.oracle,
            "fit_s": fit_s,
        }
        tables["predictors"].append(label | row | facts | counts)
        tables["distributions"] += [
            label | {"of": "actual"} | _describe(actual),
            label | {"of": "predicted"} | _describe(predicted),
        ]
        shown = range(0, len(actual), len(actual) // PLOTTED + 1)
        tables["predictions"] += [label | {"actual": actual[i], "predicted": predicted[i]} for i in shown]
    return tables, fitted if state is not None else None


def _describe(values: Floats) -> dict[str, float]:
    return {str(name): float(value) for name, value in pd.Series(values).describe().drop("count").items()}
