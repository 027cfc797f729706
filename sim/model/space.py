"""The unallocated capacity on every device."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby

import numpy as np

from sim.model import packing
from sim.model.actions import Placement
from sim.model.arrays import Floats, Ints
from sim.model.devices import Devices
from sim.model.job import Hold, Job, Resources, Task, requested

Score = Callable[[Resources, Ints], Floats | None]
"""Rates the devices that fit an instance of some size. The highest is best, and -inf is never."""


class NoRoom(ValueError):
    """Some instances do not fit on their device."""

    def __init__(self, device: int, number: int, size: Resources) -> None:
        super().__init__(f"device {device} has no room for {number} × {size}")
        self.device, self.number, self.size = device, number, size


class Space:
    """The free capacity on every device. `Cluster.plan()` gives a scheduler a copy of its own, to try placements on."""

    def __init__(self, free: Floats, cards: Floats) -> None:
        self.free = free
        """Cores, GB and GPUs for each device."""
        self.cards = cards
        """The free share of each GPU."""

    @classmethod
    def empty(cls, devices: Devices) -> "Space":
        gpus, overcommit = devices.capacity[:, 2:], devices.overcommit[:, None]
        return cls(devices.capacity * overcommit, (np.arange(max(int(gpus.max()), 1)) < gpus) * overcommit)

    def copy(self) -> "Space":
        return Space(self.free.copy(), self.cards.copy())

    def slots(self, size: Resources, devices: Ints) -> Ints:
        """How many instances of this size fit on each of `devices`."""
        return packing.count_slots(self.free, self.cards, devices, *size)

    def pack(
        self,
        job: Job,
        sizes: Sequence[Resources] | None = None,
        score: Score | None = None,
        scatter: bool = False,
    ) -> Placement | None:
        """A device for every instance, or None if the gang does not fit. Takes no capacity.

        The first device, or the one with the best `score`, is filled before the next is used. With `scatter`,
        each gets one instance before any gets another.
        """
        tasks = job.tasks
        sizes = sizes or [requested(task) for task in tasks]
        if len(tasks) == 1:
            devices = self._choose(tasks[0], sizes[0], score, scatter)
            if devices and (barred := tasks[0].barred_spans) and (len(devices), len(set(devices))) in barred:
                devices = self._on_other_nodes(tasks[0], sizes[0], score)
            return None if devices is None else Placement(job, devices, sizes)
        order = _largest_first(sizes)
        if placement := self._pack_in_order(job, sizes, order, score, scatter):
            return placement
        # A task with little choice may have found its devices taken by one that had more.
        spare = [
            self.slots(size, task.devices).sum() / task.instances
            for task, size in zip(tasks, sizes, strict=True)
        ]
        if min(spare) < 1 or order == (other := sorted(order, key=spare.__getitem__)):
            return None
        placement = self._pack_in_order(job, sizes, other, score, scatter)
        return placement if placement and self.copy().try_hold(placement) else None

    def hold(self, placement: Placement) -> list[Hold]:
        """Take a placement's capacity. If it does not fit, takes nothing and raises ValueError."""
        tasks = placement.job.tasks
        return self._hold(tasks, placement.devices, placement.sizes or [requested(task) for task in tasks])

    def try_hold(self, placement: Placement) -> list[Hold] | None:
        """As `hold`, but None if it does not fit."""
        try:
            return self.hold(placement)
        except NoRoom:
            return None

    def release(self, holds: Iterable[Hold]) -> None:
        """Give back the capacity that `hold` took."""
        for _, device, number, size, cards in holds:
            packing.shift(self.free, self.cards, device, *size, number, cards)

    def _on_other_nodes(self, task: Task, size: Resources, score: Score | None) -> list[int] | None:
        """On the fewest nodes that the task's profile allows, the emptiest first."""
        devices = packing.with_room(self.free, self.cards, task.devices, *size, task.instances)
        if score is not None and (scores := score(size, devices)) is not None:
            devices = devices[np.asarray(scores) > -math.inf]
        order = np.argsort(-(slots := self.slots(size, devices)), kind="stable")
        for nodes in range(1, min(task.instances, len(devices)) + 1):
            some = order[:nodes]
            if (task.instances, nodes) not in task.barred_spans and slots[some].sum() >= task.instances:
                return list(packing.deal(devices[some], slots[some], task.instances).tolist())
        return None

    def _pack_in_order(
        self, job: Job, sizes: Sequence[Resources], order: list[int], score: Score | None, scatter: bool
    ) -> Placement | None:
        trial, chosen = self.copy(), {}
        for index in order:
            if (devices := trial._choose(job.tasks[index], sizes[index], score, scatter)) is None:
                return None
            chosen[index] = devices
            if index != order[-1]:
                trial._hold_task(index, devices, sizes[index], [])
        return Placement(job, [device for index in sorted(chosen) for device in chosen[index]], sizes)

    def _hold(self, tasks: Sequence[Task], devices: Sequence[int], sizes: Sequence[Resources]) -> list[Hold]:
        holds: list[Hold] = []
        try:
            if len(tasks) == 1:
                self._hold_task(0, devices, sizes[0], holds)
                return holds
            first = [0, *accumulate(task.instances for task in tasks)]
            for index in _largest_first(sizes):
                self._hold_task(index, devices[first[index] : first[index + 1]], sizes[index], holds)
        except NoRoom:
            self.release(holds)
            raise
        return sorted(holds, key=lambda hold: hold.task)

    def _hold_task(self, task: int, devices: Sequence[int], size: Resources, holds: list[Hold]) -> None:
        cpu, memory, gpu = size
        for device, together in groupby(devices):
            left = len([*together])
            while left:
                number, cards = packing.take(self.free, self.cards, device, cpu, memory, gpu, left)
                if not number:
                    raise NoRoom(device, left, size)
                holds.append(Hold(task, device, number, size, cards))
                left -= number

    def _choose(self, task: Task, size: Resources, score: Score | None, scatter: bool) -> list[int] | None:
        devices, instances, (cpu, memory, gpu) = task.devices, task.instances, size
        if score is not None or scatter:
            devices = packing.with_room(self.free, self.cards, devices, cpu, memory, gpu, instances)
            if not len(devices):
                return None
            if score is not None and (scores := score(size, devices)) is not None:
                devices = devices[_best(np.asarray(scores, float), len(devices), instances)]
            if (scatter or instances == 1) and len(devices) >= instances:
                return list(devices[:instances].tolist())
            if scatter:
                return packing.deal(devices, self.slots(size, devices), instances).tolist() or None
        if instances == 1:
            first = packing.first_fit(self.free, self.cards, devices, cpu, memory, gpu)
            return [first] if first >= 0 else None
        chosen = np.empty(instances, np.int64)
        placed = packing.fill(self.free, self.cards, devices, cpu, memory, gpu, chosen)
        return chosen.tolist() if placed == instances else None


def _largest_first(sizes: Sequence[Resources]) -> list[int]:
    """GPU tasks go first, or the others might use up the cores beside the GPUs."""
    return sorted(range(len(sizes)), key=lambda index: sizes[index][::-1], reverse=True)


def _best(scores: Floats, devices: int, most: int) -> Ints | slice:
    """The positions of the `most` highest scores that are not refusals, best first. Ties keep their order."""
    if scores.shape != (devices,) or math.isnan(scores[top := int(scores.argmax())]):
        raise ValueError(f"a score must be one number, not NaN, for each of the {devices} devices given")
    if most == 1 or devices == 1:
        return slice(top, top + int(scores[top] > -math.inf))
    lowest = np.partition(scores, -most)[-most] if most < devices else -math.inf
    best = np.flatnonzero((scores >= lowest) & (scores > -math.inf))
    return best[np.argsort(-scores[best], kind="stable")[:most]]
