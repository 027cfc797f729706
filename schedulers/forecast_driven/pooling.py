"""Pooled risk: the jobs on a device rarely all overshoot together, so they share one margin.

A job's margin is how far its use may exceed its allocation. Independent margins add up like standard deviations,
and the sum is kept free on the device without being allocated to anyone.
"""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from schedulers.shared.resizing import as_it_runs, held_sizes
from sim import EPS, Cluster, Floats, Ints, Job, Mask, Part, Placement, Resources, Running, Space, kernel

Margin = tuple[float, float]
"""The cores and GB for one instance."""
STILL_UNSURE = 0.25
"""The share of its margin that a job keeps once monitoring has shown its use, since that may yet grow."""
# The columns of the table of devices. The last three come in pairs, for cores and memory. Unseen jobs are those
# that started in the monitoring step STEP, and count only while it lasts.
JOBS, STEP, SQUARES, UNSEEN_SQUARES, UNSEEN_USE = 0, 1, 2, 4, 6


class Booked(NamedTuple):
    """The instances of one task of a running job."""

    devices: Ints
    """Sorted."""
    size: Resources
    margin: Margin


class Margins(Part):
    """Keeps the margins of cores and memory on every device."""

    def __init__(self, of: Callable[[Job, Sequence[Resources]], Sequence[Margin]]) -> None:
        """`of` gives a margin for each task of a job of some sizes, or none if the job shares no risk with others."""
        self._of = of

    def setup(self, cluster: Cluster) -> None:
        self._cluster, self._room = cluster, cluster.plan()
        self._room.cards = cluster.cards
        self._everywhere, self._table = np.arange(len(cluster)), np.zeros((len(cluster), 8))
        # Read-only, as tasks' devices are, so that one compiled loop serves both.
        self._everywhere.flags.writeable = False
        self._running: dict[int, list[Booked]] = {}
        for job, _, holds in cluster.running():  # on a live cluster, which has only their use to go by
            devices = np.sort([hold.device for hold in holds])
            self._running[job.id] = [Booked(devices, holds[0].size, (0.0, 0.0))]
            _count(self._table, devices, (0.0, 0.0), (0.0, 0.0), -1, 1)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        job, devices, sizes, _ = placement
        if sizes and (margins := self._of(job, sizes)):
            self._add(job, devices, sizes, margins)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._remove(self._running.pop(job_id, []))

    def on_move(self, running: Running, cluster: Cluster) -> None:
        (job, devices), sizes = as_it_runs(running), held_sizes(running)
        if job.id in self._running:
            self._add(job, devices, sizes, self._of(job, sizes))

    def _add(
        self, job: Job, devices: Sequence[int], sizes: Sequence[Resources], margins: Sequence[Margin]
    ) -> None:
        """A job that has started or moved. Monitoring has yet to see it on these devices."""
        self._remove(self._running.get(job.id, []))
        booked, left = [], iter(devices)
        for task, size, margin in zip(job.tasks, sizes, margins, strict=True):
            booked.append(Booked(np.array(sorted(islice(left, task.instances)), np.int64), size, margin))
            _count(self._table, booked[-1].devices, margin, size[:2], self._cluster.step, 1)
        self._running[job.id] = booked

    def on_resize(self, running: Running, cluster: Cluster) -> None:
        """Monitoring has seen the job, so only its growth is added to what the device uses."""
        if not (booked := self._running.get(running.job.id)):
            return
        self._remove(booked)
        margins = self._of(running.job, sizes := held_sizes(running))
        for index, ((devices, old, _), size, margin) in enumerate(zip(booked, sizes, margins, strict=True)):
            booked[index] = Booked(devices, size, margin)
            growth = max(size.cpu - old.cpu, 0.0), max(size.memory - old.memory, 0.0)
            _count(self._table, devices, margin, growth, self._cluster.step, 1)

    def _remove(self, booked: list[Booked]) -> None:
        for devices, _, margin in booked:
            _count(self._table, devices, margin, (0.0, 0.0), self._cluster.step, -1)

    def headroom(self) -> Floats:
        """The cores and GB that each device keeps free for the jobs that monitoring has seen."""
        return np.asarray(STILL_UNSURE * np.sqrt(self._table[:, SQUARES : SQUARES + 2].clip(0)))

    def is_crowded(self, device: int) -> bool:
        """Whether allocations have eaten into that."""
        free, table = self._cluster.free, self._table
        return any(
            max(free.item(device, r), 0.0) ** 2 < STILL_UNSURE**2 * table.item(device, SQUARES + r) - EPS
            for r in (0, 1)
        )

    def room(self, job: Job, sizes: Sequence[Resources]) -> Space | Cluster:
        """What this job may be allocated on each of its devices, so that the shared margin stays free.

        The rows of other devices are left from earlier calls.
        """
        cluster, room = self._cluster, self._room
        if not (self._running and (margins := self._of(job, sizes))):
            return cluster  # waiting could not make it any safer
        ratios = _ratios(job, sizes, margins)
        if len(sizes) == 1:
            devices, largest, cards = job.tasks[0].devices, sizes[0][:2], sizes[0].gpu
        else:
            cores, memory, gpus = zip(*sizes, strict=True)
            devices, largest, cards = self._everywhere, (max(cores), max(memory)), min(gpus)
        seen = cluster.free, cluster.capacity, cluster.use, cluster.has_owner
        _limit(room.free, *seen, self._table, self._cluster.step, devices, ratios, largest, cards)
        return room


def _ratios(job: Job, sizes: Sequence[Resources], margins: Sequence[Margin]) -> tuple[float, float]:
    """For cores and memory, the whole gang's margin ÷ its allocation. NaN if it is allocated none."""
    more_cores = more_gb = cores = gb = 0.0
    for index, task in enumerate(job.tasks):
        number, size, margin = task.instances, sizes[index], margins[index]
        more_cores, more_gb = more_cores + number * margin[0], more_gb + number * margin[1]
        cores, gb = cores + number * size.cpu, gb + number * size.memory
    return more_cores / cores if cores else math.nan, more_gb / gb if gb else math.nan


@kernel
def _count(
    table: Floats, devices: Ints, margin: Margin, size: tuple[float, float], step: int, sign: int
) -> None:
    """A task's instances use alike, so those on one device count as a single, larger job. `devices` is sorted."""
    together = 0
    for i, device in enumerate(devices):
        together += 1
        if i + 1 < len(devices) and devices[i + 1] == device:
            continue
        if table[device, STEP] != step:
            table[device, STEP], table[device, UNSEEN_SQUARES:] = step, 0.0
        table[device, JOBS] += sign
        for resource in range(2):
            square = (together * margin[resource]) ** 2
            table[device, SQUARES + resource] += sign * square
            table[device, UNSEEN_SQUARES + resource] += square * (sign > 0)
            table[device, UNSEEN_USE + resource] += together * size[resource]
        together = 0


@kernel
def _limit(
    room: Floats,
    free: Floats,
    capacity: Floats,
    use: Floats,
    has_owner: Mask,
    table: Floats,
    step: int,
    devices: Ints,
    ratios: tuple[float, float],
    largest: tuple[float, float],
    cards: float,
) -> None:
    """Set `room` to the largest x for which x + √(others' squared margins + (ratio × x)²) is free.

    The job's `largest` instance has these cores and GB, and each needs at least so many `cards`.
    """
    for device in devices:
        room[device, 2] = free[device, 2]
        if free[device, 2] + 1e-6 < cards:
            continue
        unseen = table[device, STEP] == step
        for resource in range(2):
            slack = room[device, resource] = free[device, resource]
            ratio, instance = ratios[resource], largest[resource]
            if math.isnan(ratio) or slack < instance / 100 or (resource == 0 and has_owner[device]):
                continue  # an owner's cores are a matter for the forecast
            if table[device, JOBS] == 0:  # one instance is as safe here as it will ever be
                room[device, resource] = min(slack, max(slack / (1 + ratio), instance))
                continue
            unused = capacity[device, resource] - use[device, resource]
            slack, kept = min(slack, unused - unseen * table[device, UNSEEN_USE + resource]), STILL_UNSURE**2
            others = kept * max(table[device, SQUARES + resource], 0.0)
            others += (1 - kept) * unseen * table[device, UNSEEN_SQUARES + resource]
            spare = slack**2 - others
            if slack <= 0 or spare <= 0:
                room[device, resource] = 0
            else:
                room[device, resource] = spare / (slack + math.sqrt(ratio**2 * spare + others))
