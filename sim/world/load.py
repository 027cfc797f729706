"""A workload's load: its requested resource-seconds, as a share of the scarcest resource."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES, Devices, gpu_types
from sim.model.fitting import EPS
from sim.model.trace import Trace


def requests(tasks: pd.DataFrame) -> Floats:
    return tasks[[f"{resource}_request" for resource in RESOURCES]].to_numpy(float)


def slots(tasks: pd.DataFrame, devices: Devices, among: Ints) -> Floats:
    """How many instances of each task the given devices hold when they are empty."""
    cpu, memory, gpu = requests(tasks).T
    constraint, constraints = pd.factorize(tasks["gpu_types"])
    columns = (*devices.capacity[among].T, devices.overcommit[among], devices.gpu_type[among])
    total = np.zeros(len(tasks))
    for (cores, size, cards, overcommit, kind), number in Counter(zip(*columns, strict=True)).items():
        right_type = np.array([not names or kind.upper() in gpu_types(names) for names in constraints], bool)
        with np.errstate(divide="ignore", invalid="ignore"):
            on_cards = cards * np.floor((overcommit + EPS) / gpu.clip(max=1)) // np.ceil(gpu)
            on_cards = np.where(gpu > 0, on_cards * (right_type[constraint] & (cards >= gpu)), np.inf)
            room = np.minimum((cores * overcommit + EPS) / cpu, (size * overcommit + EPS) / memory)
        total += number * np.minimum(np.floor(room), on_cards)
    return total


def capacity(devices: Devices, among: Ints, effective: bool) -> Floats:
    """What a load is a share of. A device of half the speed holds each job twice as long, so it counts half."""
    return devices.capacity[among] * (devices.speed[among, None] if effective else 1.0)


def admitted(trace: Trace, devices: Devices, among: Ints) -> Mask:
    """The tasks of the jobs that can run at all. The others will be rejected, and put no load on anything."""
    first = trace.first_tasks()
    fits = slots(trace.tasks, devices, among) >= trace.tasks["instances"].to_numpy()
    return np.repeat(np.logical_and.reduceat(fits, first), np.diff(first, append=len(fits)))


def busy_s(trace: Trace, counted: Mask, capacity: Floats, seconds: Floats | None = None) -> float:
    """How long the `counted` tasks keep the scarcest resource busy, if their instances run for `seconds`."""
    rows, total = trace.instances, capacity.sum(axis=0)
    held = rows["count"] * (rows["duration_s"] if seconds is None else seconds)
    work = (np.bincount(rows["task"], held, len(counted)) * counted) @ requests(trace.tasks)
    return float((work[total > 0] / total[total > 0]).max(initial=0))


def real_load(trace: Trace, capacity: Floats, start: float, end: float) -> float:
    """The load between two times, if every admitted job ran from the moment it was submitted.

    An open window closes at the last arrival or, if all jobs arrive at its start, when the longest would end.
    """
    tasks, rows = trace.tasks, trace.instances
    began = (tasks["submit_s"] - tasks["done_s"]).to_numpy()[rows["task"]]
    ended = began + rows["duration_s"].to_numpy()
    if math.isinf(end):
        end = began.max() if began.max(initial=start) > start else ended.max(initial=start)
    seconds = np.clip(ended, start, end) - np.clip(began, start, end)
    return (
        busy_s(trace, tasks["admitted"].to_numpy(), capacity, seconds) / (end - start)
        if end > start
        else math.nan
    )
