"""Joining a trace's jobs with their series of use."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.arrays import Floats, Ints
from sim.model.columns import MODELLED
from sim.model.devices import RESOURCES
from sim.model.trace import Trace
from sim.model.usage import USED, Usage

LONGEST_STEP_S = 300.0
"""Rows that lie further apart than this are taken to mark changes, and not to be a monitor's samples."""
FIGURES = {"cpu_use": "cpu", "memory_use": "memory", "memory_peak": "memory", "gpu_use": "gpu"}


def with_usage(
    trace: Trace, samples: pd.DataFrame, capped: bool = False, step_s: float | None = None
) -> Trace:
    """`samples` has a `row` of the trace's instances, `time_s` and any of `USED`, in order of the first two.

    An empty cell holds the one before, and the first value also holds from 0. Samples from an instance's end on
    are left out. Means and peaks are replaced by those of the series. `step_s` is for a source that knows its step.
    """
    if samples.empty:
        return trace
    row, time_s = samples["row"].to_numpy(np.int64), samples["time_s"].to_numpy(float)
    values = samples.reindex(columns=USED).astype(float)
    if gappy := [name for name in USED if name in samples and values[name].hasnans]:
        values[gappy] = values[gappy].groupby(row).ffill().groupby(row).bfill()
    durations, begins = trace.instances["duration_s"].to_numpy(), np.diff(row, prepend=-1) > 0
    kept = begins | ~(time_s >= durations[row])
    first = np.flatnonzero(begins[kept])
    usage = Usage(
        np.where(begins, 0.0, time_s)[kept],
        np.ascontiguousarray(values.to_numpy()[kept]),
        np.append(first, kept.sum()),
        step_s or usual_step(row, time_s),
        capped,
    )
    rows = row[begins]
    figures = _figures(usage, durations[rows])
    has_gpu = _requested(trace, rows)[:, 2:] > 0
    usage.values[:, 2:] *= np.repeat(has_gpu, np.diff(usage.first), axis=0)
    return _summarised(replace(trace, usage=usage), rows, figures)


def usual_step(series: Ints, time_s: Floats) -> float | None:
    """To two digits, so that jitter makes 300 s of 299 and 301."""
    gaps = np.diff(time_s)[np.diff(series) == 0]
    gaps = gaps[gaps > 0]
    return min(float(f"{np.median(gaps):.2g}"), LONGEST_STEP_S) if len(gaps) else None


def _requested(trace: Trace, rows: Ints) -> Floats:
    requests = trace.tasks[[f"{resource}_request" for resource in RESOURCES]].to_numpy(float)
    return np.asarray(requests[trace.instances["task"].to_numpy()[rows]])


def _figures(usage: Usage, durations: Floats) -> dict[str, Floats]:
    first, last = usage.first[:-1], usage.first[1:] - 1
    held_s = np.diff(usage.time_s, append=0.0)
    held_s[last] = np.fmax(durations - usage.time_s[last], 1e-9)
    means = {
        resource: np.add.reduceat(values * held_s, first) / np.add.reduceat(held_s, first)
        for resource, values in zip(RESOURCES, usage.values.T, strict=False)
    }
    peak, gpu_peak = np.maximum.reduceat(usage.values[:, 1::2], first).T
    return {name: means[resource] for name, resource in FIGURES.items()} | {
        "memory_use": np.minimum(means["memory"], peak),
        "memory_peak": peak,
        "gpu_memory_peak": gpu_peak,
    }


def _summarised(trace: Trace, rows: Ints, figures: dict[str, Floats]) -> Trace:
    """These `rows` of its instances get the series in turn, and their figures count as measured."""
    instances, tasks = trace.instances.assign(series=-1), trace.tasks.copy()
    task, asked = instances["task"].to_numpy()[rows], _requested(trace, rows) > 0
    for name, values in figures.items():
        _put(tasks, name, task, values)
        _put(instances, name, rows, values * asked[:, 2] if name.startswith("gpu") else values)
    memory = tasks["memory_peak"].fillna(tasks["memory_use"])  # either figure stands for both
    unknown = asked & np.isnan(np.column_stack([tasks["cpu_use"], memory, tasks["gpu_use"]]))[task]
    for name, column in zip(MODELLED, unknown.T, strict=True):
        _put(instances, name, rows, column)
    _put(instances, "series", rows, np.arange(len(rows)))
    return replace(trace, tasks=tasks, instances=instances)


def _put(table: pd.DataFrame, name: str, rows: Ints, values: NDArray[Any]) -> None:
    """Where a value is NaN, the cell stays as it is."""
    column, known = table[name].to_numpy(values.dtype, copy=True), ~np.isnan(values)
    column[rows[known]] = values[known]
    table[name] = column
