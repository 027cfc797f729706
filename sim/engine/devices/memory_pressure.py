"""Memory pressure: an overcommitted device that has evicted a job offers only the memory that is really unused.

That keeps the job from going straight back, whatever the scheduler. It holds whenever the job waits, until the
job would fit there.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from sim.engine.devices import memory
from sim.engine.state import Device, Gang
from sim.model.fitting import EPS
from sim.model.space import Space
from sim.world.owners import Owners


@dataclass
class Pressure:
    """On one device's memory, or on one card's."""

    needed: dict[Gang, float] = field(default_factory=dict)
    """The GB that each evicted job was using there."""
    withheld: float = 0.0


class MemoryPressure:
    def __init__(self, space: Space, owners: Owners) -> None:
        self.space, self.owners = space, owners
        self.withheld_gb = np.zeros(len(space.free))
        self.under: dict[tuple[Device, int], Pressure] = {}
        """By device and the bit of a card, or 0 for the device's own memory."""

    def add(self, gang: Gang, device: Device, card: int, needed: float) -> None:
        self.under.setdefault((device, card), Pressure()).needed[gang] = needed

    def update(self, now: float) -> list[int]:
        """Returns the devices that gained room."""
        gained = []
        for (device, card), pressure in list(self.under.items()):
            unused, before = self._unused(device, card, now), pressure.withheld
            pressure.needed = {
                gang: gb for gang, gb in pressure.needed.items() if gb > unused + EPS and not gang.ended
            }
            waiting = any(not math.isnan(gang.queued_s) for gang in pressure.needed)
            self._limit(device, card, unused if waiting else math.inf)
            if not pressure.needed:
                del self.under[device, card]
            if pressure.withheld < before - EPS:
                gained.append(device.index)
        return gained

    def lift(self, device: Device) -> None:
        for _, card in [place for place in self.under if place[0] is device]:
            self._limit(device, card, math.inf)
            del self.under[device, card]

    def _unused(self, device: Device, card: int, now: float) -> float:
        if card:
            return device.gpu_memory - memory.used(device.slots, card)
        owner = self.owners.load(np.array([device.index]), np.array([self.owners.step(now)]))
        return device.memory - float(owner[0, 0, 1]) - device.memory_asked

    def _limit(self, device: Device, card: int, most_gb: float) -> None:
        """Withhold what is free beyond `most_gb`."""
        pressure, index = self.under[device, card], device.index
        if card:
            room, column, most = self.space.cards, card.bit_length() - 1, most_gb / device.gpu_memory
        else:
            room, column, most = self.space.free, 1, most_gb
        free = room[index, column] + pressure.withheld
        pressure.withheld = max(free - max(most, 0.0), 0.0)
        room[index, column] = free - pressure.withheld
        if not card:
            self.withheld_gb[index] = pressure.withheld
