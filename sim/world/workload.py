"""A workload made ready for one run: its jobs on the run's clock, and the history that predictors train on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints
from sim.model.columns import FEATURE, SUBMITTED, TARGETS
from sim.model.device_sets import device_set
from sim.model.devices import Devices
from sim.model.draws import keys, uniform
from sim.model.trace import Trace
from sim.scenario.schema import Time
from sim.scenario.sources import AnyWorkload, EdgeTasks, Workflows
from sim.traces.generators import edge_tasks
from sim.traces.generators.arrivals import generate, sample
from sim.world import load, replay
from sim.world.demands import Demands
from sim.world.unhindered import unhindered

HOUR = 3600.0
PLOTTED = 3


@dataclass(frozen=True, eq=False)
class Workload:
    """The jobs of one workload that a run meets."""

    name: str
    source: AnyWorkload
    trace: Trace
    """Its tasks also have their job's `number` in this run, its `source` job, its `key`, and whether it is `admitted`.
    A job that `arrived_s` before 0 has held its devices for `head_start_s`, and has some work `done_s`.
    If nothing hindered a job, it would be `working_s` from that time on."""
    devices: Ints
    """Those of its pools, in first-fit order."""
    fitting: Ints
    """Those of the pools in which some task fits. The load is a share of their capacity."""
    choice: int
    """How many jobs the replayed part of its trace has. 0 for jobs that are drawn anew for each run."""
    whole: tuple[Trace, float] | None = None
    """A trace that is replayed as it was recorded, and its time when the run's clock starts."""

    @cached_property
    def demands(self) -> Demands:
        return Demands.of(self.trace)

    @cached_property
    def job_of_task(self) -> Ints:
        """The first task of each task's job. Each stage of a workflow is a job."""
        first = np.diff(self.trace.tasks["number"], prepend=-1) | bool(self.trace.workflows)
        return np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))

    @cached_property
    def life_ends_s(self) -> Floats:
        """For each task of a service, when its time is up."""
        begun_s = (self.trace.tasks["submit_s"] - self.trace.tasks["done_s"]).to_numpy(float)
        return np.asarray(begun_s + replay.job_durations(self.trace, np.unique(self.job_of_task)))

    @cached_property
    def plotted(self) -> Ints:
        """The tasks whose course is kept: those named in `plot`, or else the few whose use moves most."""
        tasks, rows = self.trace.tasks, self.trace.instances
        if self.source.plot:
            named = np.flatnonzero(tasks["job"].isin(self.source.plot))
            return named[~tasks.iloc[named].duplicated("job")]
        if not (usage := self.trace.usage):
            return np.zeros(0, np.int64)
        moving = rows[rows["series"] >= 0]
        travelled = np.nancumsum(np.fmax(*(abs(np.diff(usage.values[:, r], prepend=0)) for r in (0, 1))))
        swings = (travelled[usage.first[1:] - 1] - travelled[usage.first[:-1]])[moving["series"]]
        return (
            pd.Series(swings)
            .groupby(moving["task"].to_numpy())
            .max()
            .nlargest(PLOTTED)
            .index.to_numpy(np.int64)
        )


def pool_devices(source: AnyWorkload, devices: Devices) -> Ints:
    if not source.pools:
        return device_set(np.arange(len(devices)))
    return device_set(
        np.concatenate([np.flatnonzero(devices.pool == pool) for pool in dict.fromkeys(source.pools)])
    )


def mean_capacity(source: AnyWorkload, devices: Devices) -> Floats:
    """What a predictor is told of the devices, since nobody knows beforehand which one a task will get."""
    return np.asarray(devices.capacity[pool_devices(source, devices)].mean(axis=0).round(9))


@dataclass(frozen=True, eq=False)
class Admission:
    """What fits where. No seed or window changes that, so many runs can share it."""

    source: AnyWorkload
    given: Trace | None
    """None for random arrivals, which are judged by a sample of them."""
    devices: Devices
    load_devices: Devices | None = None
    """The cluster that `load` refers to, where that is another."""

    @cached_property
    def for_load(self) -> "Admission":
        return Admission(self.source, self.given, self.load_devices) if self.load_devices else self

    @cached_property
    def allowed(self) -> Ints:
        return pool_devices(self.source, self.devices)

    def marked(self, trace: Trace) -> Trace:
        """With the tasks that are `admitted`, and the speeds of those with a profile."""
        profiled = load.by_profile(trace, self.source, self.devices)
        admitted = load.admitted(trace, profiled, self.devices, self.allowed)
        has_speeds = trace.profiles and not self.source.service  # a service follows the clock
        speeds = load.profile_speeds(trace, profiled, self.devices, self.allowed) if has_speeds else {}
        return replace(trace, tasks=trace.tasks.assign(admitted=admitted, **speeds))

    @cached_property
    def trace(self) -> Trace:
        if self.given is not None:
            return self.marked(self.given)
        assert isinstance(self.source, EdgeTasks | Workflows)
        return self.marked(sample(self.source))

    @cached_property
    def fitting(self) -> Ints:
        """The devices of the pools in which some task fits."""
        allowed, devices = self.allowed, self.devices
        pools = [allowed[devices.pool[allowed] == pool] for pool in np.unique(devices.pool[allowed])]
        fitting = [pool for pool in pools if load.slots(self.trace.tasks, devices, pool).any()]
        return np.concatenate(fitting or pools)

    @cached_property
    def capacity(self) -> load.Capacity:
        return load.Capacity(self.source, self.devices, self.fitting)

    @cached_property
    def each_s(self) -> float:
        """How long the mean job keeps the scarcest resource busy."""
        return self.capacity.busy_s(self.trace) / len(self.trace.first_tasks())


class Window(NamedTuple):
    """One of a scenario's `windows`, as offsets into the replayed part of the traces."""

    offset_s: float
    next_s: float = math.inf
    """Without `time.measure`, it ends where the next begins."""

    def arrivals_end_s(self, time: Time) -> float:
        return time.warmup + time.measure + drain_s(time) if time.measure else self.next_s - self.offset_s


def drawn(
    name: str, admission: Admission, time: Time, seed: int, window: Window, others_s: float
) -> Workload:
    """Random arrivals last as long as the run or, failing that, until `others_s`."""
    source, end = admission.source, window.arrivals_end_s(time)
    assert isinstance(source, EdgeTasks | Workflows)
    seed = int(keys(seed, "window", [window.offset_s])[0]) if window.offset_s else seed
    until = end if time.measure or source.count else min(max(others_s, time.warmup + HOUR), end)
    times = _arrivals(source, admission.for_load.each_s, until, seed, name)
    jobs = admission.marked(
        generate(source, int(keys(seed, "tasks", [name])[0]), np.arange(len(times)), times)
    )
    jobs = replay.as_recorded(jobs, unhindered(jobs, source, np.ones(len(jobs.tasks))), 0, end)
    return _workload(name, admission, jobs, seed, 0)


def replayed(
    name: str, admission: Admission, time: Time, seed: int, window: Window, start_s: float
) -> Workload:
    """The jobs of a trace, from its time `start_s` on."""
    source, trace, end = admission.source, admission.trace, window.arrivals_end_s(time)
    if source.service and "after" in trace.tasks:
        raise ContinuumError("a service follows the clock, so it cannot wait for the jobs in `after`.")
    rows = replay.split(trace, time, source.service, start_s)[1]
    if source.load:  # copies are made of whole jobs only
        rows = rows[trace.tasks["submit_s"].to_numpy()[rows] >= start_s]
    if not len(rows):
        raise ContinuumError("a `load` needs jobs that arrive after the training part.")
    rest = trace.take(rows)
    alone = unhindered(rest, source, load.task_speeds(rest.tasks, admission.capacity.speed))
    if source.load:
        reference = admission.for_load
        given = (reference.trace.take(rows), alone, start_s, window.offset_s, end, source.load)
        jobs = replay.overlaid(*given, reference.capacity, seed)
        jobs = jobs if reference is admission else admission.marked(jobs)
    else:
        jobs = replay.as_recorded(rest, alone, start_s + window.offset_s, end)
    if source.service and not time.measure:
        jobs = replay.ended_by(jobs, end)
    ready = _workload(name, admission, jobs, seed, len(alone.end_s))
    return ready if source.load else replace(ready, whole=(trace, start_s + window.offset_s))


def _workload(name: str, admission: Admission, jobs: Trace, seed: int, choice: int) -> Workload:
    source = admission.source
    if unknown := source.plot and set(source.plot) - set((admission.given or jobs).tasks["job"]):
        raise ContinuumError(f"`plot` names '{min(unknown)}', but the workload has no such job.")
    key = keys(seed, f"job of {name}", jobs.tasks["job"].to_numpy(object), jobs.tasks["copy"])
    keyed = replace(jobs, tasks=jobs.tasks.assign(key=key))
    return Workload(name, source, keyed, admission.allowed, admission.fitting, choice)


def drain_s(time: Time) -> float:
    return time.drain if time.drain is not None else math.inf if time.measure is None else replay.DAY


def _arrivals(source: EdgeTasks | Workflows, each_s: float, until: float, seed: int, name: str) -> Floats:
    """The mean job keeps the scarcest resource busy for `each_s`."""
    if source.load and not each_s:
        raise ContinuumError("a `load` needs jobs that fit the workload's pools, and take some time.")
    rate = source.load / each_s if source.load else source.rate
    if rate is None and isinstance(source, Workflows):
        return np.sort(source.at or [0.0] * (source.count or len(source.workflows)))[: source.count]
    rate = rate or edge_tasks.RATE
    most = min(rate * until + 10 * math.sqrt(rate * until) + 20, source.count or math.inf)
    if most > limits.JOBS:
        raise ContinuumError(f"this takes more than the limit of {limits.JOBS:,} jobs.")
    times = np.cumsum(-np.log(uniform(seed, f"arrivals of {name}", np.arange(int(most))))) / rate
    return np.asarray(times[times < until])


def training_part(
    source: AnyWorkload, trace: Trace | None, time: Time, start_s: float | None = None
) -> tuple[Trace, float]:
    """Its tasks, each with a `key`, and the trace's time when the run's clock starts."""
    if trace is None:
        assert isinstance(source, EdgeTasks | Workflows)
        trace, start = sample(source), 0.0
        rows = np.arange(len(trace.tasks) if time.train else 0)
    else:
        rows, _, start = replay.split(trace, time, source.service, start_s)
    past = trace.take(rows)
    return replace(past, tasks=past.tasks.assign(key=keys(0, "history", rows))), start


def history(
    source: AnyWorkload, trace: Trace | None, time: Time, capacity: Floats, start_s: float | None = None
) -> pd.DataFrame:
    """The training tasks that had ended when the run's clock started, as a predictor sees them."""
    past, start = training_part(source, trace, time, start_s)
    tasks = finished(past.tasks.assign(**past.outcomes()), past.tasks["key"].to_numpy(), capacity)
    tasks[["submit_s", "ended_s"]] -= start
    return tasks[tasks["ended_s"] <= 0].reset_index(drop=True)


def submitted(tasks: pd.DataFrame, ids: Ints, capacity: Floats) -> pd.DataFrame:
    """What a predictor may know of tasks at submission. `capacity` is the mean device's."""
    listed = {name.removeprefix(FEATURE): tasks[name] for name in tasks.columns if name.startswith(FEATURE)}
    known = tasks.assign(id=ids, cpu_capacity=capacity[0], memory_capacity=capacity[1])[list(SUBMITTED)]
    return pd.concat([known, pd.DataFrame(listed)], axis=1) if listed else known


def finished(tasks: pd.DataFrame, ids: Ints, capacity: Floats) -> pd.DataFrame:
    """What a predictor may know of ended tasks. A task ends when the trace says, else when its work is done."""
    ended = tasks["ended_s"].fillna(tasks["submit_s"] + tasks["duration_s"].fillna(0))
    return submitted(tasks, ids, capacity).assign(**tasks[list(TARGETS)], ended_s=ended, killed=False)
