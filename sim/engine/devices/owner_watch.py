"""What owners leave for the jobs on their devices, and when to look at such a device again."""

from collections.abc import Generator
from typing import Any

from simpy import Environment, Event

from sim.engine.state import DeviceState
from sim.model.arrays import Floats
from sim.model.packing import EPS
from sim.world.owners import WINDOW, Owners


class OwnerWatch:
    """Marks a device as `changed` when its owner's load calls for another look."""

    def __init__(
        self, env: Environment, owners: Owners, devices: list[DeviceState], changed: dict[DeviceState, None]
    ) -> None:
        self.env, self.owners, self.changed = env, owners, changed
        self._owned = [devices[index] for index in owners.devices]
        self._rolling = False

    def window_start_s(self, time: float) -> float:
        return self.owners.step(time) // WINDOW * WINDOW * self.owners.step_s

    def left(self, device: DeviceState, cpu: float, memory: float) -> tuple[float, Floats | None]:
        """The memory left now, and the cores at each step of this window if they ever fall short of `cpu`."""
        device.watch = None
        if not (cpu or memory):
            return device.memory, None
        if not self._rolling:
            self.env.process(self._roll())
            self._rolling = True
        step = self.owners.step(self.env.now)
        cores, room = self.owners.left(device.index, step)
        if ahead := int((room[step % WINDOW :] < memory - EPS).argmax()):
            device.watch = self.env.timeout((step + ahead) * self.owners.step_s - self.env.now, device)
            device.watch.callbacks.append(self._owner_grew)
        return room.item(step % WINDOW), cores if cpu > cores[step % WINDOW :].min() + EPS else None

    def _owner_grew(self, watch: Event) -> None:
        device: Any = watch.value
        if watch is device.watch:
            self.changed[device] = None

    def _roll(self) -> Generator[Event, Any, None]:
        """Open each new window, for as long as some owner's device holds a job."""
        while self._rolling:
            yield self.env.timeout(
                self.window_start_s(self.env.now) + WINDOW * self.owners.step_s - self.env.now
            )
            busy = [device for device in self._owned if device.instances]
            self._rolling = bool(busy)
            self.changed.update(dict.fromkeys(busy))
