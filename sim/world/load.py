"""A workload's load: its requested resource-seconds, as a share of the scarcest resource."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES, Devices, gpu_types
from sim.model.packing import total_slots
from sim.model.rounding import EPS
from sim.model.space import Space
from sim.model.trace import Trace
from sim.scenario.sources import AnyWorkload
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


def admitted(trace: Trace, devices: Devices, among: Ints) -> Mask:
    """The tasks of the jobs that can run at all. The others will be rejected, and put no load on anything."""
    first = trace.first_tasks()
    fits = slots(trace.tasks, devices, among) >= trace.tasks["instances"].to_numpy()
    return np.repeat(np.logical_and.reduceat(fits, first), np.diff(first, append=len(fits)))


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
        limits_s = time_limits_s(trace, self.source)[trace.instances["task"]]
        return np.asarray(np.minimum(trace.instances["duration_s"].to_numpy(), limits_s * self.speed))

    def busy_s(self, trace: Trace, work_s: Floats | None = None) -> float:
        """How long the admitted tasks keep the scarcest resource busy, with so much work for each row of instances."""
        rows, counted = trace.instances, trace.tasks["admitted"].to_numpy()
        speeds = 1.0 if self.source.service else self.devices.speed[self.fitting, None]
        total = (self.devices.capacity[self.fitting] * speeds).sum(axis=0)
        held = rows["count"] * (self.work_s(trace) if work_s is None else work_s)
        asked = (np.bincount(rows["task"], held, len(counted)) * counted) @ requests(trace.tasks)
        return float((asked[total > 0] / total[total > 0]).max(initial=0))

    def real_load(self, trace: Trace, start: float, end: float) -> float:
        """The load between two times, if every admitted job ran from the moment it was ready.

        An open window closes at the last arrival or, if all jobs arrive at its start, when the longest would end.
        """
        tasks = trace.tasks
        began = (tasks["submit_s"] + tasks.get("lag_s", 0.0) - tasks["done_s"] / self.speed).to_numpy()
        began = began[trace.instances["task"]]
        ended = began + self.work_s(trace) / self.speed
        if math.isinf(end):
            end = began.max() if began.max(initial=start) > start else ended.max(initial=start)
        work_s = (np.clip(ended, start, end) - np.clip(began, start, end)) * self.speed
        return self.busy_s(trace, work_s) / (end - start) if end > start else math.nan


def mean_speed(devices: Devices, among: Ints) -> float:
    """Weighted by cores."""
    if not len(speeds := devices.speed[among]):
        return 1.0
    return float(np.average(speeds, weights=devices.capacity[among, 0]) if np.ptp(speeds) else speeds[0])
