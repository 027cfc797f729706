"""How far predictions lie from what was measured."""

import math
from typing import NamedTuple

import numpy as np

from sim.model.arrays import Floats, Mask
from sim.model.columns import ROUNDING, TARGETS, Columns, requests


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


def scored(tasks: Columns, made: Floats, own: Mask) -> dict[str, Scored]:
    """By target, from tasks × targets. Which tasks count depends on the data alone.

    Where the predictor gave no figure of its own the request stands in, and without a request 0. A target that
    the predictor never answers for is left out. A predictor that answers for no target is scored on the requests.
    """
    found, asked, gpus = {}, np.nan_to_num(requests(tasks)), tasks["gpu_request"]
    for j, target in enumerate(TARGETS):
        actual = tasks[target].astype(float)
        keep = np.isfinite(actual) & (gpus > 0 if target.startswith("gpu") and gpus.any() else True)
        answered = own[:, j] & np.isfinite(made[:, j])
        predicted = np.where(answered, made[:, j], asked[:, j])
        if keep.any() and (answered.any() if own.any() else predicted[keep].any()):
            weight = _weights(target, tasks["instances"].astype(float), tasks["duration_s"])
            found[target] = Scored(predicted[keep], actual[keep], weight[keep], answered[keep])
    return found


def _weights(target: str, instances: Floats, duration_s: Floats) -> Floats:
    """An allocation is held by every instance for as long as the task runs."""
    known = np.isfinite(duration_s)
    if target == "duration_s" or not known.any():
        return instances
    return np.asarray(instances * np.where(known, duration_s, 0))
