"""The one owner of a cluster's free room, and of which devices are up."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sim.model.arrays import Floats, Ints, Mask, kernel
from sim.model.devices import Devices
from sim.model.job import Hold, Resources, Task
from sim.model.packing import shift
from sim.model.rounding import EPS
from sim.model.space import NoRoom, Space


class Allocations:
    """Free is what the devices have, less what jobs hold, what owners use and what memory pressure withholds."""

    def __init__(self, devices: Devices) -> None:
        self.space, self.empty = Space.empty(devices), Space.empty(devices)
        """Others only read these."""
        self.up = np.ones(len(devices), bool)
        self.owners_gb = np.zeros(len(devices))
        self.freed: dict[int, None] = {}
        """The devices that have gained room since a scheduler was last told, in order."""
        self.usable = np.ones(len(devices), bool)
        """The devices that some workload may use. Room on the others is no reason to call a scheduler."""
        self._withheld: dict[tuple[int, int], float] = {}
        self.take = self.space._hold
        """Given tasks, devices and sizes. Raises NoRoom, and takes nothing, unless all instances fit."""

    def give_back(self, hold: Hold) -> None:
        space, device, size = self.space, hold.device, hold.size
        shift(space.free, space.cards, device, size.cpu, size.memory, size.gpu, hold.number, hold.cards)
        self.freed[device] = None

    def resize(self, old: Sequence[Hold], new: Sequence[Hold]) -> None:
        """Exchange holds for others on the same GPUs. Raises NoRoom, and changes nothing, unless the growth fits."""
        # Right-sizing does this at every step, and needs no tables.
        if len(old) == len(new) == 1 and not old[0].cards:
            self._resize_one(old[0].size, new[0])
            return
        growth: dict[tuple[int, bool, int], float] = defaultdict(float)
        for before, (_, device, number, size, cards) in zip(old, new, strict=True):
            for resource in range(3):
                growth[device, False, resource] += number * (size[resource] - before.size[resource])
            for card in (card for card in range(cards.bit_length()) if cards >> card & 1):
                growth[device, True, card] += number * (min(size.gpu, 1.0) - min(before.size.gpu, 1.0))
        tables = self.space.free, self.space.cards
        for (device, on_card, column), more in growth.items():
            if more > EPS and more > tables[on_card].item(device, column) + EPS:
                raise next(NoRoom(device, hold.number, hold.size) for hold in new if hold.device == device)
        for (device, on_card, column), more in growth.items():
            if more:
                tables[on_card][device, column] -= more
            if more < -EPS:
                self.freed[device] = None

    def _resize_one(self, had: Resources, hold: Hold) -> None:
        free, (_, device, number, size, _) = self.space.free, hold
        cpu, memory = number * (size.cpu - had.cpu), number * (size.memory - had.memory)
        cores, gb = free.item(device, 0), free.item(device, 1)
        if (cpu > EPS and cpu > cores + EPS) or (memory > EPS and memory > gb + EPS):
            raise NoRoom(device, number, size)
        free[device, 0], free[device, 1] = cores - cpu, gb - memory
        if cpu < -EPS or memory < -EPS:
            self.freed[device] = None

    def move(
        self,
        staying: Sequence[Hold],
        tasks: Sequence[Task],
        devices: Sequence[int],
        sizes: Sequence[Resources],
    ) -> list[Hold]:
        """As `take`, but in exchange for the holds of the instances that are `staying` on their devices."""
        after = self.space.copy()
        after.release(staying)
        holds = after._hold(tasks, devices, sizes)
        for device in (hold.device for hold in staying):
            gains = (
                after.free[device] - self.space.free[device],
                after.cards[device] - self.space.cards[device],
            )
            if max(gain.max() for gain in gains) > EPS:
                self.freed[device] = None
        self.space.free[:], self.space.cards[:] = after.free, after.cards
        return holds

    def occupy(self, device: int, size: Resources) -> Hold:
        """Take room for what already runs on a real cluster, whether or not it fits."""
        cards = np.flatnonzero(self.space.cards[device])[: int(size.gpu)]
        self.space.free[device], self.space.cards[device, cards] = (
            np.maximum(self.space.free[device] - size, 0),
            0,
        )
        return Hold(0, device, 1, size, sum(1 << int(card) for card in cards))

    def go_down(self, device: int) -> None:
        """Its jobs must have given their room back."""
        for _, card in [place for place in self._withheld if place[0] == device]:
            self.limit(device, card, math.inf)
        self.freed.pop(device, None)
        self.up[device], self.space.free[device] = False, -1  # so that not even an instance of no size fits

    def come_up(self, device: int) -> None:
        self.up[device] = True
        if self.usable[device]:
            self.freed[device] = None
        self.space.free[device] = self.empty.free[device] - [0, self.owners_gb[device], 0]

    def reserve_for_owners(self, devices: Ints, gb: Floats) -> None:
        gained = _reserve(self.space.free, self.up, self.owners_gb, devices, gb)
        self.freed.update(dict.fromkeys(gained[self.usable[gained]].tolist()))

    def limit(self, device: int, card: int, most: float) -> None:
        """Withhold what is free beyond `most` GB of a device or, given a `card`'s bit, beyond that share of it."""
        room, column = (self.space.cards, card.bit_length() - 1) if card else (self.space.free, 1)
        before = self._withheld.pop((device, card), 0.0)
        free = room.item(device, column) + before
        if withheld := max(free - max(most, 0.0), 0.0):
            self._withheld[device, card] = withheld
        room[device, column] = free - withheld
        if withheld < before - EPS:
            self.freed[device] = None

    def allocated(self) -> Floats:
        """What jobs hold on each device."""
        held = _held(self.empty.free, self.space.free, self.owners_gb, self.up)
        for (device, card), withheld in self._withheld.items():
            held[device, 1] = max(held[device, 1] - (0 if card else withheld), 0)
        return held


@kernel
def _held(empty: Floats, free: Floats, owners_gb: Floats, up: Mask) -> Floats:
    held = np.empty_like(free)
    for device in range(len(free)):
        for resource in range(3):
            taken = empty[device, resource] - free[device, resource] - owners_gb[device] * (resource == 1)
            held[device, resource] = max(taken, 0.0) * up[device]
    return held


@kernel
def _reserve(free: Floats, up: Mask, reserved: Floats, devices: Ints, gb: Floats) -> Ints:
    gainers, found = np.empty(len(devices), np.int64), 0
    for i, device in enumerate(devices):
        gained = (reserved[device] - gb[i]) * up[device]
        free[device, 1] += gained
        reserved[device], gainers[found] = gb[i], device
        found += gained > 0
    return gainers[:found]
