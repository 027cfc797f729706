"""How far predictions lie from what was measured."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Mask
from sim.model.columns import REQUESTS, TARGETS
from sim.prediction.calibration import ROUNDING


def errors(predicted: Floats, actual: Floats, weight: Floats) -> dict[str, float]:
    """MAPE and sMAPE are in percent, as in UtilML's tables. `weight` counts only in the waste."""
    miss, size = np.abs(predicted - actual), (predicted + actual) / 2
    nonzero, under = actual > 0, float(np.mean(actual > predicted * ROUNDING))
    allocated = float(weight @ predicted)
    return {
        "tasks": len(actual),
        "rmse": float(np.sqrt(np.mean(miss**2))),
        "mae": float(miss.mean()),
        "mape": float(100 * np.mean(miss[nonzero] / actual[nonzero])) if nonzero.any() else math.nan,
        "smape": float(100 * np.divide(miss, size, out=np.zeros(len(miss)), where=size > 0).mean()),
        "over_share": 1 - under,
        "under_share": under,
        "waste_share": float(weight @ np.maximum(predicted - actual, 0)) / allocated
        if allocated
        else math.nan,
    }


class Scored(NamedTuple):
    """One target's figures for the tasks that count."""

    predicted: Floats
    actual: Floats
    weight: Floats
    own: Mask

    def row(self) -> dict[str, float]:
        return errors(self.predicted, self.actual, self.weight) | {"answered_share": float(self.own.mean())}


def scored(tasks: pd.DataFrame, made: Floats, own: Mask) -> dict[str, Scored]:
    """By target, from tasks × targets. Which tasks count depends on the data alone.

    Where the predictor gave no figure of its own the request stands in, and without a request 0. Targets that
    it never answers for are left out, but one that answers for none is scored on the requests.
    """
    found = {}
    for j, target in enumerate(TARGETS):
        actual, gpus = tasks[target].to_numpy(float), tasks["gpu_request"].to_numpy(float)
        keep = np.isfinite(actual) & (gpus > 0 if target.startswith("gpu") and gpus.any() else True)
        answered = own[:, j] & np.isfinite(made[:, j])
        request = tasks[REQUESTS[target]].fillna(0).to_numpy(float) if target in REQUESTS else 0.0
        predicted = np.where(answered, made[:, j], request)
        if keep.any() and (answered.any() if own.any() else predicted[keep].any()):
            weight = _weights(target, tasks["instances"].to_numpy(float), tasks["duration_s"].to_numpy(float))
            found[target] = Scored(predicted[keep], actual[keep], weight[keep], answered[keep])
    return found


def _weights(target: str, instances: Floats, duration_s: Floats) -> Floats:
    """An allocation is held by every instance for as long as the task runs."""
    known = np.isfinite(duration_s)
    if target == "duration_s" or not known.any():
        return instances
    return np.asarray(instances * np.where(known, duration_s, 0))
