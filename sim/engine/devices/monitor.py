"""What monitoring shows a scheduler: the state at the last monitoring step, and nothing later."""

import numpy as np

from sim.engine.devices.memory_pressure import MemoryPressure
from sim.engine.spell_log import Bookmark, SpellLog
from sim.engine.state import DeviceState, JobState
from sim.model.allocations import Allocations
from sim.model.arrays import Floats, Ints, kernel, read_only
from sim.model.rounding import SLIVER_S, step_at
from sim.prediction.outlooks import CHANCES, Outlooks
from sim.scheduling.cluster import Outlook
from sim.world.spells import Spells, pieces
from sim.world.world import World

Asked = dict[int, tuple[float, float, float]]
"""Cores, GB and GPUs, by device."""


class Monitor:
    """Samples the devices once a step, and keeps what it has seen of their memory out of the free room."""

    def __init__(self, world: World, room: Allocations, outlooks: Outlooks | None, spells: SpellLog) -> None:
        devices, owners, self._world = world.devices, world.owners, world
        self._spells = Bookmark(spells, world.moves)
        self.step_s = owners.step_s
        self.next_step_s = 0.0
        """`tick` has nothing to do before this time, which lies just before the next step."""
        self.asked: Asked = {}
        """What the steady jobs now ask of the devices that have changed in this step. `Execution` fills it in."""
        self._capacity, self._room, self._owners, self._outlooks = devices.capacity, room, owners, outlooks
        self._pressure = MemoryPressure(room, owners)
        self._step, self._reserved_at, self._any_owner = 0, -1, bool(len(owners.devices))
        self._seen, self._any_moves = np.zeros_like(devices.capacity), world.moves.any()
        self._unread: Asked = {}  # it enters the array only when that is asked for
        self._use: Floats | None = None
        self._load: Floats | None = None

    def tick(self, now: float) -> None:
        """Call before the devices settle at `now`."""
        if (step := step_at(now, self.step_s)) != self._step:
            self._step, self._use, self.next_step_s = step, None, (step + 0.999) * self.step_s
            if self._any_owner:
                self._load = None
            self._unread |= self.asked
            self.asked.clear()

    def update_room(self, now: float) -> None:
        """Call before a scheduler looks at the free room."""
        if self._any_owner:
            self._reserve_for_owners()
        if self._pressure.needed:
            self._pressure.update(now)

    def saw_eviction(
        self, state: JobState, device: DeviceState, card: int, gb: float, by_owner: bool
    ) -> None:
        """Reduce the device's free memory at once, so that the evicted job, which used `gb`, is not sent back."""
        if device.overcommitted:
            self._pressure.add(state, device, card, gb)
        if by_owner:
            self._reserve_for_owners()
            devices = np.array([device.index])
            self._room.reserve_for_owners(
                devices, self._owners.load(devices, np.array([self._step]))[:, 0, 1].copy()
            )

    def _reserve_for_owners(self) -> None:
        if self._reserved_at != self._step:
            self._reserved_at = self._step
            self._room.reserve_for_owners(self._owners.devices, self._last_load()[:, 1].copy())

    def _last_load(self) -> Floats:
        if self._load is None:
            self._load = self._owners.load(self._owners.devices, np.array([self._step - 1]))[:, 0]
        return self._load

    def use(self) -> Floats:
        if self._use is None:
            for device, asked in self._unread.items():
                self._seen[device] = asked
            self._unread.clear()
            seen = self._seen + self._moving() if self._any_moves else self._seen
            self._use = read_only(_total(seen, self._capacity, self._owners.devices, self._last_load()))
        return self._use

    def _moving(self) -> Floats:
        """What the jobs that move asked of each device just before this step began."""
        asked, time_s = np.zeros_like(self._seen), self._step * self.step_s - 100 * SLIVER_S
        spells = self._spells.reaching(time_s, time_s + SLIVER_S)
        found = pieces(self._world.usage, spells, time_s, time_s + SLIVER_S)
        _add_demands(asked, spells, found.spell, found.demand)
        return asked

    def is_under_pressure(self, device: DeviceState) -> bool:
        return any(short is device for short, _ in self._pressure.needed)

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
def _add_demands(asked: Floats, spells: Spells, own: Ints, demand: Floats) -> None:
    """Add to each device the `demand` of some pieces, within the caps of their `own` spells."""
    for piece in range(len(own)):
        spell = spells[own[piece]]
        for resource, cap in enumerate((spell.cpu_cap, np.inf, spell.gpu_cap)):
            asked[spell.device, resource] += spell.instances * min(demand[piece, resource], cap)


@kernel
def _total(jobs: Floats, capacity: Floats, owned: Ints, load: Floats) -> Floats:
    use = np.empty_like(jobs)
    for device in range(len(jobs)):
        for resource in range(3):
            use[device, resource] = min(jobs[device, resource], capacity[device, resource])
    for i, device in enumerate(owned):
        for resource in range(2):
            use[device, resource] = min(
                jobs[device, resource] + load[i, resource], capacity[device, resource]
            )
    return use
