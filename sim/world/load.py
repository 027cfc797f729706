"""A workload's load: its requested resource-seconds, as a share of the scarcest resource."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES, Devices, gpu_types
from sim.model.packing import total_slots
from sim.model.profiles import Profiles
from sim.model.rounding import EPS
from sim.model.space import Space
from sim.model.trace import Trace
from sim.scenario.sources import AnyWorkload
from sim.traces.profiles import job_sizes
from sim.world.unhindered import time_limits_s


def requests(tasks: pd.DataFrame) -> Floats:
    return np.array([tasks[f"{resource}_request"].to_numpy(float) for resource in RESOURCES]).T


def slots(tasks: pd.DataFrame, devices: Devices, among: Ints) -> Floats:
    """How many instances of each task the given devices hold when they are empty."""
    sizes, empty, total = requests(tasks).copy(), Space.empty(devices), np.zeros(len(tasks))
    sizes[:, 2] = np.where(sizes[:, 2] > 1, np.ceil(sizes[:, 2] - EPS), sizes[:, 2])
    on_cards = sizes[:, 2] > 0
    constraint, constraints = (
        pd.factorize(tasks["gpu_types"].where(on_cards, ""))
        if on_cards.any()
        else (np.zeros(len(tasks)), [""])
    )
    for index, names in enumerate(constraints):
        allowed = among[np.isin(np.char.upper(devices.gpu_type[among]), gpu_types(names))] if names else among
        rooms = np.column_stack([empty.free, empty.cards])[allowed]
        _, first, copies = np.unique(rooms, axis=0, return_index=True, return_counts=True)
        unlike, own = allowed[first], constraint == index
        total[own] = total_slots(
            empty.free[unlike], empty.cards[unlike], copies.astype(float), np.ascontiguousarray(sizes[own])
        )
    return total


class Profiled(NamedTuple):
    """The tasks of one profile and size."""

    rows: Ints
    speeds: Floats
    """On every device."""
    resource: int
    """The one that does their work."""


def by_profile(trace: Trace, source: AnyWorkload, devices: Devices) -> list[Profiled]:
    if not (trace.profiles and source.profiles):
        return []
    profiles, found = Profiles(trace.profiles, devices, source.profiles.measured_on), []
    jobs = np.isin(np.arange(len(trace.tasks)), trace.first_tasks()).cumsum()  # copies share their names
    tasks = trace.tasks.assign(job=jobs)
    on_gpus = tasks["gpu_request"].groupby(jobs).transform("max") > 0
    cases = pd.DataFrame({"profile": tasks["profile"], "size": job_sizes(tasks), "resource": 2 * on_gpus})
    for rows in map(np.asarray, cases.groupby(list(cases)).indices.values()):
        profile, size, resource = cases.iloc[rows[0]]
        if profile:
            found.append(Profiled(rows, profiles.speeds(profile, size), resource))
    return found


def admitted(trace: Trace, profiled: list[Profiled], devices: Devices, among: Ints) -> Mask:
    """The tasks of the jobs that can run at all. The others will be rejected, and put no load on anything."""
    first, tasks = trace.first_tasks(), trace.tasks
    held = slots(tasks, devices, among)
    for rows, speeds, resource in profiled:
        rows = rows[requests(tasks.iloc[rows])[:, resource] > 0]
        held[rows] = slots(tasks.iloc[rows], devices, among[speeds[among] > 0])
    fits = held >= tasks.get("min_instances", tasks["instances"]).fillna(tasks["instances"]).to_numpy()
    return np.repeat(np.logical_and.reduceat(fits, first), np.diff(first, append=len(fits)))


def profile_speeds(
    trace: Trace, profiled: list[Profiled], devices: Devices, among: Ints
) -> dict[str, Floats]:
    """For each task with a profile: its mean and top speed where it can run, and that part of the capacity."""
    found = np.full((len(trace.tasks), 3), np.nan)
    for rows, speeds, resource in profiled:
        speeds, capacity = speeds[among], devices.capacity[among, resource]
        if (usable := capacity * (speeds > 0)).any():
            mean = np.average(speeds, weights=usable)
            found[rows] = mean, speeds[usable > 0].max(), usable.sum() / capacity.sum()
    return dict(zip(("profile_speed", "profile_top_speed", "profile_reach"), found.T, strict=True))


def task_speeds(tasks: pd.DataFrame, usual: float, column: str = "profile_speed") -> Floats:
    """A column of `profile_speeds`, with the `usual` figure for the tasks without a profile."""
    return tasks[column].fillna(usual).to_numpy(float) if column in tasks else np.full(len(tasks), usual)


@dataclass(frozen=True, eq=False)
class Capacity:
    """What a load is a share of. A device of half the speed holds each job twice as long, so it counts half."""

    source: AnyWorkload
    devices: Devices
    fitting: Ints
    """The devices of those of its pools in which some task fits."""

    @cached_property
    def speed(self) -> float:
        """A service follows the clock, at any speed."""
        return 1.0 if self.source.service else mean_speed(self.devices, self.fitting)

    def work_s(self, trace: Trace) -> Floats:
        """For each row of instances, the work that it gets to do within its time limit."""
        most_s = time_limits_s(trace, self.source) * task_speeds(trace.tasks, self.speed)
        return np.asarray(
            np.minimum(trace.instances["duration_s"].to_numpy(), most_s[trace.instances["task"]])
        )

    def busy_s(self, trace: Trace, work_s: Floats | None = None) -> float:
        """How long the admitted tasks keep the scarcest resource busy, with so much work for each row of instances."""
        rows, counted = trace.instances, trace.tasks["admitted"].to_numpy()
        speeds = 1.0 if self.source.service else self.devices.speed[self.fitting, None]
        total = (self.devices.capacity[self.fitting] * speeds).sum(axis=0)
        held = rows["count"] * (self.work_s(trace) if work_s is None else work_s)
        effective = task_speeds(trace.tasks, self.speed) * task_speeds(trace.tasks, 1.0, "profile_reach")
        weights = counted * (self.speed / effective)
        asked = (np.bincount(rows["task"], held, len(counted)) * weights) @ requests(trace.tasks)
        return float((asked[total > 0] / total[total > 0]).max(initial=0))

    def real_load(self, trace: Trace, start: float, end: float) -> float:
        """The load between two times, if every admitted job ran from the moment it was ready.

        An open window closes at the last arrival or, if all jobs arrive at its start, when the longest would end.
        """
        tasks, speeds = trace.tasks, task_speeds(trace.tasks, self.speed)
        began = (tasks["submit_s"] + tasks.get("lag_s", 0.0) - tasks["done_s"] / speeds).to_numpy()
        task, ended = trace.instances["task"].to_numpy(), self.work_s(trace)
        # These arrays have a row for each instance, so they are changed in place.
        ended /= speeds[task]
        ended += began[task]
        if math.isinf(end):
            end = began.max() if began.max(initial=start) > start else ended.max(initial=start)
        work_s = ended.clip(start, end, out=ended)
        work_s -= began.clip(start, end)[task]
        work_s *= speeds[task]
        return self.busy_s(trace, work_s) / (end - start) if end > start else math.nan


def mean_speed(devices: Devices, among: Ints) -> float:
    """Weighted by cores."""
    if not len(speeds := devices.speed[among]):
        return 1.0
    return float(np.average(speeds, weights=devices.capacity[among, 0]) if np.ptp(speeds) else speeds[0])
