"""The items on each device: pulling them, setting them up, and evicting the least recently used."""

from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.state import DeviceState, Flow
from sim.engine.transfers import Shipment, Transfers
from sim.model.arrays import Floats, Mask
from sim.model.rounding import EPS
from sim.world.items import Item
from sim.world.world import World


@dataclass(slots=True, eq=False)
class Copy:
    """An item on one device."""

    due_s: float
    """When it is expected to be ready."""
    loading: Event | None = None
    """Fires when it is ready. None from then on."""
    pull: Shipment | None = None


class Caches:
    """An item that a job holds is never evicted. So a cache overflows while its device's jobs need more than fits."""

    def __init__(self, env: Environment, world: World, transfers: Transfers) -> None:
        self.env, self._devices, self._topology, self._transfers = (
            env,
            world.devices,
            world.topology,
            transfers,
        )
        self._on: dict[int, dict[Item, Copy]] = defaultdict(dict)
        """By device, the least recently used first."""
        self._of: dict[Item, dict[int, Copy]] = defaultdict(dict)
        self.busy_until_s = 0.0
        """When the last set-up that has begun ends."""

    def claim(self, item: Item, device: DeviceState, awake_s: float, free: bool) -> bool:
        """A job that needs the item has been put on the device. Returns whether the item was missing or not ready.

        It is `free` for a job that was already under way when the run began.
        """
        index, now = device.index, self.env.now
        if not (found := self._on[index].get(item)):
            copy = self._on[index][item] = self._of[item][index] = Copy(now)
            if (item.setup_s or item.site >= 0) and not free:
                copy.due_s = max(awake_s, now) + self._load_s(item).item(index)
                copy.loading = self.env.process(self._load(item, index, copy, max(awake_s - now, 0)))
                self._transfers.announce(self.flows(item, index))
            self._trim(device)
        return not free and (not found or found.loading is not None)

    def release(self, item: Item, device: DeviceState) -> None:
        """A job that needed the item has left the device. A load that nobody waits for is given up."""
        copies = self._on[device.index]
        copies[item] = copy = copies.pop(item)
        if copy.loading and item not in _held(device):
            self._drop(item, device.index)
        self._trim(device)

    def clear(self, device: int) -> None:
        for item in [*self._on[device]]:
            self._drop(item, device)

    def loading(self, item: Item, device: int) -> Event | None:
        return self._on[device][item].loading

    def flows(self, item: Item, device: int) -> list[Flow]:
        return [(item.site, self._devices.site.item(device), item.gb)] * (item.site >= 0)

    def cached(self, item: Item) -> Mask:
        ready = np.zeros(len(self._devices), bool)
        ready[[device for device, copy in self._of[item].items() if not copy.loading]] = True
        return ready

    def setup_s(self, item: Item, awake_s: Floats, asleep: Mask) -> Floats:
        """How long each device would take to have the item ready, once it is awake."""
        left_s = self._load_s(item)
        for device, copy in self._of[item].items():
            if not asleep[device]:
                left_s[device] = (
                    max(copy.due_s - max(self.env.now, awake_s[device]), 0) if copy.loading else 0
                )
        return left_s

    def _load_s(self, item: Item) -> Floats:
        if item.site < 0:
            return np.full(len(self._devices), item.setup_s)
        pull_s = self._topology.transfer_s(item.site, item.gb, self.env.now, self._transfers.expected_flows())
        return np.asarray(pull_s[self._devices.site] + item.setup_s)

    def _load(self, item: Item, device: int, copy: Copy, boot_s: float) -> Generator[Event, Any, None]:
        yield self.env.timeout(boot_s)
        if self._on[device].get(item) is not copy:
            return
        arrived = self.env.event()
        copy.pull = self._transfers.send(self.flows(item, device), lambda _: arrived.succeed())
        if copy.pull:
            yield arrived
        copy.due_s, copy.pull = self.env.now + item.setup_s, None
        self.busy_until_s = max(self.busy_until_s, copy.due_s)
        yield self.env.timeout(item.setup_s)
        copy.loading = None

    def _trim(self, device: DeviceState) -> None:
        if (space := self._devices.cache.item(device.index)) == np.inf:
            return
        copies = self._on[device.index]
        if (excess := sum(item.gb for item in copies) - space) > EPS:
            held = _held(device)
            for item in [item for item in copies if item.gb and item not in held]:
                if excess > EPS:
                    self._drop(item, device.index)
                    excess -= item.gb

    def _drop(self, item: Item, device: int) -> None:
        del self._of[item][device]
        self._transfers.cancel(self._on[device].pop(item).pull)


def _held(device: DeviceState) -> set[Item | None]:
    return {each.attempt.state.item for each in device.instances}
