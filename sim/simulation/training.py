"""Fitting predictors and forecasters, and keeping the built-in ones for the next command."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.guard import blame
from sim.model.columns import Columns
from sim.model.plugin import State
from sim.model.recording import Recording
from sim.model.trace import RecordingSet
from sim.plugins.fingerprint import CORE, versions
from sim.plugins.saving import read_archive, write_archive
from sim.plugins.spec import PluginSpec
from sim.prediction import outlooks
from sim.prediction.calibrated import Calibrated
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.prediction.forecaster import Forecaster
from sim.prediction.outlooks import Outlooks
from sim.simulation.threads import one_thread
from sim.storage import cache_folder, code_version, digest, to_cache
from sim.world.owners import held_out

HELD_BACK, MOST_HELD_BACK, CHUNKS = 0.2, 2000, 20
"""Calibration starts from the latest training tasks, which the predictor meets a few at a time."""


def _fitted(spec: PluginSpec, data: Any, data_hash: str) -> tuple[Any, float]:
    """The model, and the CPU-seconds that its fit took, even if the model now comes from the cache."""
    model = spec.build()
    if spec.saved:
        return model, 0.0
    path = _cache_file("models", spec, data_hash)
    # One thread, since sums over several would make results depend on the number of workers.
    with blame(str(spec), "to fit"), one_thread():
        if cached := _read(path):
            model.restore(cached["state"])
            return model, cached["fit_s"]
        began = time.process_time()
        model.fit(data)
        fit_s = time.process_time() - began
        if path and (state := model.state()) is not None:
            to_cache(write_archive, path, {"fit_s": fit_s, "state": state})
    return model, fit_s


def _cache_file(kind: str, spec: PluginSpec, data_hash: str) -> Path | None:
    """Only a built-in model has a cache file, since a user's model may depend on more than its source and its data."""
    made = spec.fingerprint
    name = digest(made.digest, data_hash, code_version(), versions(*CORE))
    return cache_folder() / kind / f"{name}.npz" if made.built_in else None


def _read(path: Path | None) -> State | None:
    with suppress(ContinuumError):
        return read_archive(path) if path else None
    return None


def fit_predictor(
    spec: PluginSpec, asked: Sequence[float | None], history: pd.DataFrame
) -> tuple[Calibrated, float]:
    """`asked` are the levels to predict, where None stands for the spec's own quantile, if it has one."""
    levels = [level or spec.quantile for level in asked]
    calibrating = spec.calibrate and any(levels) and not spec.saved and len(history) >= 100
    cut = len(history) - calibrating * min(int(len(history) * HELD_BACK), MOST_HELD_BACK)
    content = hashlib.sha256(pd.util.hash_pandas_object(history.iloc[:cut], index=False).to_numpy().tobytes())
    model, fit_s = _fitted(spec, history.iloc[:cut].copy(), content.hexdigest())
    predictor = Calibrated(model, str(spec), levels, spec.calibrate)
    if predictor.in_arrays.trains and not (spec.saved or model.oracle):
        predictor.trained_on = len(history)
    if predictor.calibration and cut:
        predictor.calibration.observe(Columns.of(history.iloc[:cut].sort_values("ended_s", kind="stable")))
    if calibrating:
        _rehearse(predictor, Columns.of(history.iloc[cut:]))
    return predictor, fit_s


def _rehearse(predictor: Calibrated, tasks: Columns) -> None:
    """Predict the held-back tasks and then show their outcomes, a few tasks at a time."""
    with one_thread():
        for rows in np.array_split(np.arange(len(tasks)), CHUNKS):
            predictor.predict(tasks.take(rows))
            predictor.observe(tasks.take(rows[np.argsort(tasks["ended_s"][rows], kind="stable")]))


def fit_forecaster(spec: PluginSpec, training: Sequence[Recording]) -> tuple[Forecaster, float]:
    parts = [replace(part, values=part.values.copy(), labels=None) for part in training if len(part)]
    content = [
        (p.name, p.group, p.step_s, p.cores, p.features, hashlib.sha256(p.values.tobytes()).hexdigest())
        for p in parts
    ]
    return _fitted(spec, parts, digest(content))


def forecast_all(
    spec: PluginSpec, split: float, horizon_s: float, key: str, recordings: RecordingSet
) -> Outlooks:
    """The forecasts that a run may ask for. `key` stands for all the arguments."""
    if cached := _read(path := _cache_file("forecasts", spec, key)):
        return Outlooks(*cached["outlooks"])
    forecaster, _ = fit_forecaster(spec, [each.split(split)[0] for each in recordings.recordings])
    with blame(str(spec), "to forecast"), one_thread():
        made = outlooks.build(
            CheckedForecaster(forecaster, str(spec)), held_out(recordings, split), horizon_s
        )
    if path:
        to_cache(write_archive, path, {"outlooks": made})
    return made
