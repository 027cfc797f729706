"""What monitoring shows a scheduler: the state at the last monitoring step, and nothing later."""

import numpy as np

from sim.engine.devices.memory_pressure import MemoryPressure
from sim.model.arrays import Floats, Ints, kernel, read_only
from sim.model.devices import Devices
from sim.model.space import Space
from sim.prediction.outlooks import CHANCES, Outlooks
from sim.scheduling.cluster import Outlook
from sim.world.owners import Owners

News = dict[int, tuple[float, float, float]]
"""Cores, GB and cards, by device."""


class Monitor:
    def __init__(self, devices: Devices, space: Space, owners: Owners, outlooks: Outlooks | None) -> None:
        self.step_s = owners.step_s
        self.news: News = {}
        """What the jobs now ask of the devices that have changed in this step. The engine fills it in."""
        self._capacity, self._space, self._owners, self._outlooks = devices.capacity, space, owners, outlooks
        self._step, self._reserved_at = 0, -1
        self._seen = np.zeros_like(devices.capacity)
        self._unread: News = {}  # it enters the array only when that is asked for
        self._use: Floats | None = None
        self._load: Floats | None = None
        self.owners_gb = np.zeros(len(devices))
        self.pressure = MemoryPressure(space, owners)

    def tick(self, now: float) -> None:
        """Call before anything changes at `now`."""
        if (step := int(now / self.step_s + 1e-9)) != self._step:
            self._step, self._use, self._load = step, None, None
            self._unread.update(self.news)
            self.news.clear()

    def reserve(self, now: float) -> list[int]:
        """Keep out of the free room what owners use and what pressure withholds. Returns the devices that gained."""
        gained = self._reserve_for_owners()
        return gained + self.pressure.update(now) if self.pressure.under else gained

    def _reserve_for_owners(self) -> list[int]:
        if self._reserved_at == self._step or not len(self._owners.devices):
            return []
        self._reserved_at = self._step
        return self._reserve(self._owners.devices, self._last_load())

    def saw_owner_grow(self, device: int) -> list[int]:
        """An eviction shows the owner's memory at once, so that the job is not sent straight back."""
        gained, devices = self._reserve_for_owners(), np.array([device])
        return gained + self._reserve(devices, self._owners.load(devices, np.array([self._step]))[:, 0])

    def _reserve(self, devices: Ints, load: Floats) -> list[int]:
        return list(_reserve(self._space.free, self.owners_gb, devices, load).tolist())

    def _last_load(self) -> Floats:
        if self._load is None:
            self._load = self._owners.load(self._owners.devices, np.array([self._step - 1]))[:, 0]
        return self._load

    def reserved(self) -> Floats:
        return self.owners_gb + self.pressure.withheld_gb

    def use(self) -> Floats:
        if self._use is None:
            for device, asked in self._unread.items():
                self._seen[device] = asked
            self._unread.clear()
            self._use = read_only(_total(self._seen, self._capacity, self._owners.devices, self._last_load()))
        return self._use

    def owner_load(self, steps: int) -> Floats:
        # Before the run began there is one sample. Any earlier ones would be the end of the loop, still to come.
        past = np.maximum(np.arange(self._step - steps, self._step), -1)
        return self._owners.load(np.arange(len(self._capacity)), past)

    def outlook(self, devices: Ints) -> Outlook:
        if self._outlooks is None:
            last = self._owners.load(devices, np.array([self._step - 1]))[:, 0].astype(np.float32)
            return Outlook(last[:, :1, None].copy(), last[:, 1:].copy(), np.ones(1), self.step_s)
        rows, (cpu, memory, period_s) = self._owners.rows(devices, self._step - 1), self._outlooks
        chances = CHANCES.copy() if cpu.shape[1] > 1 else np.ones(1)
        return Outlook(cpu.take(rows, axis=0), memory.take(rows, axis=0), chances, period_s)


@kernel
def _reserve(free: Floats, reserved: Floats, devices: Ints, load: Floats) -> Ints:
    gainers, found = np.empty(len(devices), np.int64), 0
    for i, device in enumerate(devices):
        gained = (reserved[device] - load[i, 1]) * (free[device, 0] > -0.5)  # nothing while it is away
        free[device, 1] += gained
        reserved[device], gainers[found] = load[i, 1], device
        found += gained > 0
    return gainers[:found]


@kernel
def _total(jobs: Floats, capacity: Floats, owned: Ints, load: Floats) -> Floats:
    use = np.minimum(jobs, capacity)
    for i, device in enumerate(owned):
        for resource in range(2):
            use[device, resource] = min(
                jobs[device, resource] + load[i, resource], capacity[device, resource]
            )
    return use
