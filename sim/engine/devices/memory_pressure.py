"""Memory pressure: an overcommitted device that has evicted a job offers only the memory that is really unused.

That keeps the job from going straight back, whatever the scheduler. It holds whenever the job waits, until the
job would fit there.
"""

import math

import numpy as np

from sim.engine.devices import memory
from sim.engine.state import DeviceState, JobState
from sim.model.allocations import Allocations
from sim.model.rounding import EPS
from sim.world.owners import Owners


class MemoryPressure:
    """The devices and GPUs that are under memory pressure."""

    def __init__(self, room: Allocations, owners: Owners) -> None:
        self.room, self.owners = room, owners
        self.needed: dict[tuple[DeviceState, int], dict[JobState, float]] = {}
        """By device and a GPU's bit, or 0 for the device's own memory: the GB that each evicted job used there."""

    def add(self, state: JobState, device: DeviceState, card: int, gb: float) -> None:
        self.needed.setdefault((device, card), {})[state] = gb

    def update(self, now: float) -> None:
        for (device, card), evicted in list(self.needed.items()):
            unused = self._unused(device, card, now)
            evicted = {state: gb for state, gb in evicted.items() if gb > unused + EPS and not state.ended}
            waiting = any(not math.isnan(state.queued_s) for state in evicted)
            if up := self.room.up[device.index]:
                self.room.limit(
                    device.index, card, unused / (device.gpu_memory if card else 1) if waiting else math.inf
                )
            if evicted and up:
                self.needed[device, card] = evicted
            else:
                del self.needed[device, card]

    def _unused(self, device: DeviceState, card: int, now: float) -> float:
        if card:
            return device.gpu_memory - memory.used(device.instances, card)
        owner = self.owners.load(np.array([device.index]), np.array([self.owners.step(now)]))
        return device.memory - float(owner[0, 0, 1]) - device.memory_asked
