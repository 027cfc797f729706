"""Forecasts for every step of the replayed recordings, made once and shared by all devices that play them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim import limits
from sim.model.arrays import Floats
from sim.model.recording import Forecast, Recording
from sim.prediction.checked_forecaster import CheckedForecaster

PERIODS = 20
CHANCES = np.array([0.25, 0.25, 0.2, 0.12, 0.08, 0.05, 0.03, 0.02])
"""A forecast of states is cut into cases of these probabilities, finer towards heavy use."""
NEGLIGIBLE = 0.05
"""A state's memory counts if the state is at least this likely."""


class Outlooks(NamedTuple):
    """Row i holds what was forecast just after sample i."""

    cpu: NDArray[np.float32]
    """Samples × cases × periods. A forecaster without states has one case."""
    memory: NDArray[np.float32]
    period_s: float


def build(forecaster: CheckedForecaster, recordings: Sequence[Recording], horizon_s: float) -> Outlooks:
    step_s = recordings[0].step_s
    limits.check_ahead("time.horizon", step_s, horizon_s)
    length = math.ceil(horizon_s / step_s / PERIODS)
    cpu, memory = [], []
    for recording in recordings:
        for forecast in forecaster.follow(recording, length * PERIODS):
            cases, reached = _summarise(forecast)
            cpu.append(cases.astype(np.float32))
            memory.append(reached.astype(np.float32))
    return Outlooks(np.maximum(np.stack(cpu), 0), np.stack(memory), length * step_s)


def _summarise(forecast: Forecast) -> tuple[Floats, Floats]:
    """A case takes the same band of probability in every period, since an owner who is busy tends to stay so."""
    if forecast.states is None or forecast.state_values is None:
        values = np.asarray(forecast.values)[:, :2].reshape(PERIODS, -1, 2)
        return values[None, :, :, 0].mean(axis=2), values[:, :, 1].max(axis=1)
    order = forecast.state_values[:, 0].argsort(kind="stable")
    cores, memory = forecast.state_values[order, :2].T
    states = forecast.states[:, order].reshape(PERIODS, -1, len(order)).mean(axis=1)
    below, edges = states.cumsum(axis=1), CHANCES.cumsum()[:, None, None]
    overlap = np.minimum(below, edges) - np.maximum(below - states, edges - CHANCES[:, None, None])
    return np.maximum(overlap, 0) @ cores / CHANCES[:, None], (memory * (states >= NEGLIGIBLE)).max(axis=1)


def joined(parts: Sequence[Outlooks]) -> Outlooks:
    """The outlooks end to end, as `Owners` lays out the samples, with a last row for devices that have no owner."""
    cases = max(part.cpu.shape[1] for part in parts)
    cpu = [np.broadcast_to(part.cpu, (len(part.cpu), cases, PERIODS)) for part in parts]
    memory = [part.memory for part in parts]
    return Outlooks(
        np.concatenate([*cpu, 0 * cpu[0][:1]]),
        np.concatenate([*memory, 0 * memory[0][:1]]),
        parts[0].period_s,
    )
