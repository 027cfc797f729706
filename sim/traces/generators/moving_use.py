"""Assumed movement for tasks of which only means and a peak are known. It keeps those figures."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sim import limits
from sim.model.arrays import Floats, Ints
from sim.model.columns import MODELLED
from sim.model.draws import stream
from sim.model.trace import Trace
from sim.traces.generators.noise import drift
from sim.traces.measured_series import with_usage
from sim.traces.unmeasured import MOST_CORES

STEP_S, MOST_PHASES = 60.0, 20
"""A task has a phase for each step that it runs, but at least 2 and at most so many."""
SWING, MEMORY_SWING, CORRELATION = 0.3, 0.1, 0.7
"""The noise's standard deviation as a share of the mean, and its correlation from phase to phase."""


def with_moving_use(trace: Trace, seed: int) -> Trace:
    rng = stream(seed, "moving use")
    rows, tasks = trace.instances, trace.tasks.iloc[trace.instances["task"]]
    duration, mean, peak = (rows[name].to_numpy() for name in ("duration_s", "memory_use", "memory_peak"))
    phases = np.clip(duration // STEP_S, 2, min(MOST_PHASES, limits.SAMPLES // len(rows))).astype(np.int64)
    row, first = np.repeat(np.arange(len(rows)), phases), np.cumsum(phases) - phases
    # Memory is at its peak in one phase, which is short enough that the others can make up for it.
    phase, peak_phase = np.arange(len(row)) - first[row], rng.integers(phases)[row]
    peak_share = np.minimum(1 / phases, mean / peak / 2)
    other_share, other_mean = (1 - peak_share) / (phases - 1), (mean - peak_share * peak) / (1 - peak_share)
    at_peak = phase == peak_phase
    share = np.where(at_peak, peak_share[row], other_share[row])
    begins = phase * other_share[row] + (phase > peak_phase) * (peak_share - other_share)[row]
    most = {"cpu": np.maximum(tasks["cpu_request"], MOST_CORES), "gpu": np.ceil(tasks["gpu_request"])}
    use = {
        name: _around(rows[f"{name}_use"].to_numpy(), np.asarray(top), SWING, row, share, rng)
        for name, top in most.items()
    }
    memory = _around(other_mean, peak, MEMORY_SWING, row, share * ~at_peak, rng)
    samples = {"row": row, "time_s": begins * duration[row], "memory": np.where(at_peak, peak[row], memory)}
    trace.ledger.notes.append(
        "How use moves while a task runs is assumed. Its means and peak memory are kept."
    )
    moving = with_usage(trace, pd.DataFrame(samples | use), step_s=STEP_S)
    # A series that is assumed is no measurement, even if its mean is one.
    requested = {name: tasks[name.replace("modelled", "request")].to_numpy() > 0 for name in MODELLED}
    return replace(moving, tasks=trace.tasks, instances=moving.instances.assign(**requested))


def _around(
    mean: Floats, top: Floats, swing: float, row: Ints, weight: Floats, rng: np.random.Generator
) -> Floats:
    """Values with each row's weighted `mean`. They swing less where they would pass 0 or its `top`."""
    noise = drift(rng, len(row), CORRELATION)
    noise = (noise - (np.bincount(row, noise * weight) / np.bincount(row, weight))[row]) * (weight > 0)
    room = np.where(noise > 0, (top - mean)[row], mean[row]) / np.maximum(abs(noise), 1e-9)
    scale = np.minimum(swing * mean, np.minimum.reduceat(room, np.flatnonzero(np.diff(row, prepend=-1))))
    return np.asarray(np.clip(mean[row] + scale[row] * noise, 0, top[row]))
