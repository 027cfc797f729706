"""The series that a run replays, and those that a forecaster trains on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints, Mask, kernel
from sim.model.draws import uniform
from sim.model.recording import Recording
from sim.model.trace import Trace
from sim.model.usage import USED, Usage
from sim.scenario.sources import AnyWorkload
from sim.world import spells
from sim.world.demands import Demands
from sim.world.owners import DEFAULT_STEP_S

MOST_TRAINING_SAMPLES = 10_000_000
"""A forecaster trains on the latest jobs that give about this many."""
_NONE = Usage(np.zeros(0), np.zeros((0, len(USED))), np.zeros(1, np.int64))


def measured(trace: Trace) -> Mask:
    """For each row of instances, whether the trace has a series for its job."""
    if not trace.usage:
        return np.zeros(len(trace.instances), bool)
    job = trace.tasks["number"].to_numpy()[trace.instances["task"]]
    return np.isin(job, job[trace.instances["series"] >= 0])


def by_row(trace: Trace) -> Usage:
    """A whole series for each row of instances. What the trace's series lack comes from the row's own figures."""
    usage, rows, demands = trace.usage or _NONE, trace.instances, Demands.of(trace)
    series = rows["series"].to_numpy(np.int64) if trace.usage else np.full(len(rows), -1)
    most = int((np.append(np.diff(usage.first), 1)[series] + 1).sum())
    if most > limits.SAMPLES + 2 * len(rows):
        raise ContinuumError(f"the jobs of one run have more than the limit of {limits.SAMPLES:,} samples.")
    steady = demands.cpu_demand, demands.peak_memory, demands.gpu_demand, demands.gpu_memory
    given = usage.time_s, usage.values, usage.first, series
    time_s, values, first = _complete(*given, steady, *_memory_steps(trace), most)
    return replace(usage, time_s=time_s, values=values, first=first)


def _memory_steps(trace: Trace) -> tuple[Floats, Floats]:
    """Memory is low at first and then at its peak. Gives the low level, and the work that is done when it steps up.

    The step comes at a seeded share of the work, late enough that some low level gives the trace's mean.
    """
    rows = trace.instances
    mean, peak, duration = (rows[name].to_numpy() for name in ("memory_use", "memory_peak", "duration_s"))
    draw = uniform(0, "memory step", trace.tasks["key"])[rows["task"]]
    ratio = np.divide(mean, peak, out=np.ones(len(rows)), where=peak > 0).clip(1e-9, 1)
    step = np.where(ratio < 1, 1 - draw * ratio, 0)
    return np.maximum(peak - (peak - mean) / np.where(step > 0, step, 1), 0), step * duration


@kernel
def _complete(
    times: Floats, values: Floats, firsts: Ints, series: Ints,
    steady: tuple[Floats, ...], low_memory: Floats, peaks_from_s: Floats, most: int,
) -> tuple[Floats, Floats, Ints]:  # fmt: skip
    new_times, new, first, n = np.empty(most), np.empty((most, 4)), np.zeros(len(series) + 1, np.int64), 0
    for row in range(len(series)):
        sample, stop = (firsts[series[row]], firsts[series[row] + 1]) if series[row] >= 0 else (0, 0)
        peak_from_s = peaks_from_s[row] if sample == stop or np.isnan(values[sample, 1]) else 0.0
        time_s = 0.0
        while time_s < np.inf:
            sample += sample + 1 < stop and times[sample + 1] <= time_s
            for resource in range(4):
                known = sample < stop and not np.isnan(values[sample, resource])
                new[n, resource] = values[sample, resource] if known else steady[resource][row]
            if time_s < peak_from_s:
                new[n, 1] = low_memory[row]
            new_times[n], n = time_s, n + 1
            step_s = peak_from_s if time_s < peak_from_s else np.inf
            time_s = min(step_s, times[sample + 1] if sample + 1 < stop else np.inf)
        first[row + 1] = n
    return new_times[:n], new[:n], first


def joined(parts: Sequence[Usage]) -> Usage:
    """End to end, as the rows of a world's workloads are numbered."""
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([[0], *(np.diff(part.first) for part in parts)])
    times, values = [part.time_s for part in parts], [part.values for part in parts]
    return Usage(np.concatenate(times), np.concatenate(values), lengths.cumsum())


def monitor_s(source: AnyWorkload, trace: Trace) -> float:
    """How often monitoring samples a workload's jobs."""
    return source.monitor or (trace.usage and trace.usage.step_s) or DEFAULT_STEP_S


def features(trace: Trace) -> tuple[str, ...]:
    return USED if trace.tasks["gpu_request"].any() else USED[:2]


def most_cores(trace: Trace, largest: float) -> Floats:
    """The most that an instance of each task could use, where the `largest` device has so many."""
    request = trace.tasks["cpu_request"].to_numpy()
    return request if trace.usage and trace.usage.capped else np.fmax(request, largest)


def recordings(
    trace: Trace, until_s: float, step_s: float, names: Sequence[str], cores: float
) -> list[Recording]:
    """Each task as monitoring would have shown it until a time, had it started at once and never been held back."""
    rows, tasks = trace.instances, trace.tasks
    task = rows["task"].to_numpy()
    seconds = np.fmin(rows["duration_s"].to_numpy(), until_s - tasks["submit_s"].to_numpy()[task])
    limits.check_steps("a workload's monitor", step_s, seconds.max(initial=0), "Set a longer `monitor`.")
    latest = seconds[::-1].cumsum()[::-1] - seconds < MOST_TRAINING_SAMPLES * step_s
    shown = np.flatnonzero((seconds > 0) & latest)
    unhindered = spells.unhindered(shown, rows["count"].to_numpy()[shown], 0.0, 0.0, seconds[shown])
    owners, counts, values = spells.monitored(by_row(trace), unhindered, task[shown], 0, np.inf, step_s)
    parts = np.split(values[:, : len(names)].copy(), counts.cumsum()[:-1]) if len(counts) else []
    labels = tasks[["job", "group"]].assign(most=most_cores(trace, cores)).iloc[owners].to_numpy(object)
    return [
        Recording(job, part, tuple(names), step_s, most, group=group)
        for part, (job, group, most) in zip(parts, labels, strict=True)
    ]
