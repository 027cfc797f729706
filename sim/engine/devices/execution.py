"""Placed jobs on their devices: they start, slow each other down, run out of memory, and end.

A change only marks its device. `settle` then works out the consequences once, at the end of the instant.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from simpy import Environment, Event

from sim.engine.devices import memory, pace
from sim.engine.devices.contention import share_out, throttle
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import News
from sim.engine.devices.owner_watch import OwnerWatch
from sim.engine.logs import Journal
from sim.engine.state import Device, Gang, Run, Slot
from sim.model.fitting import EPS, shift
from sim.model.job import Hold
from sim.model.space import Space
from sim.world.world import World


class Listener(Protocol):
    wake: Callable[[], None]

    def completed(self, run: Run, now: float) -> None: ...
    def out_of_memory(self, victim: Victim) -> None: ...


class Execution:
    def __init__(
        self, env: Environment, world: World, space: Space, journal: Journal, news: News, listener: Listener
    ) -> None:
        """What the jobs ask of a device is entered in `news` whenever it changes."""
        self.env = env
        self.space = space
        self.owners = world.owners
        self.journal = journal
        self.listener = listener
        self.strict, devices = world.scenario.enforcement == "strict", world.devices
        self._news = news
        columns = (*devices.capacity.T, devices.gpu_memory, devices.overcommit > 1, devices.has_owner)
        self.devices = [
            Device(index, *row) for index, row in enumerate(zip(*(c.tolist() for c in columns), strict=True))
        ]
        self.runs: dict[int, Run] = {}
        self.freed: dict[int, None] = {}
        self.measuring = False
        self._changed: dict[Device, None] = {}  # dicts, as sets that keep their order
        self._unpaced: dict[Run, None] = {}
        self._on_timer = self._reached  # bound once, not for every timer
        self._step_s = world.owners.step_s
        self._watch = OwnerWatch(env, world.owners, self.devices, self._owners_changed)

    def place(self, gang: Gang, holds: list[Hold], now: float) -> Run:
        job = gang.job
        run = self.runs[job.id] = Run(gang, now, gang.done_s, [], [])
        for hold, row in gang.feed.demands.deal(gang.row, holds):
            device = self.devices[hold.device]
            speed = job.tasks[hold.task].speeds.item(device.index)
            slot = Slot(run, device, hold, row, speed, speed)
            run.slots.append(slot)
            device.slots.append(slot)
        return run

    def start(self, run: Run, now: float) -> None:
        run.started_s = run.since_s = now
        if self.measuring:
            run.measured_from = run.progress
        milestones, demands = run.milestones, run.gang.feed.demands.table
        for slot in run.slots:
            _, duration_s, cpu, gpu, slot.gpu_memory, low, peak, peak_from_s = demands[slot.row].tolist()
            device, number, cards = slot.device, slot.hold.number, slot.hold.size.gpu
            slot.overreaches = gpu > cards or slot.gpu_memory > cards * device.gpu_memory
            slot.cpu = slot.cpu_demand = number * cpu
            slot.gpu = slot.gpu_demand = number * gpu
            slot.memory = slot.peak_memory = number * peak
            if self.strict:
                throttle(slot, cpu, gpu)
            if peak_from_s > run.progress:
                slot.memory = number * low
                milestones.append((peak_from_s, False, len(milestones), slot))
            else:
                slot.stepped_s = now
            milestones.append((duration_s, True, len(milestones), slot))
            device.add(slot)
            self._changed[device] = None
        milestones.sort(reverse=True)
        self._unpaced[run] = None
        if milestones[-1][0] <= run.progress:
            self._pass_milestones(run, now)

    def stop(self, run: Run) -> None:
        """Take a run off its devices before its end."""
        now = self.env.now
        if run.started_s <= now:
            pace.advance(run, now, self._step_s)
        for slot in run.slots:
            self._release(slot, now)
        run.slots, run.milestones, run.timer = [], [], None
        self._unpaced.pop(run, None)
        del self.runs[run.gang.job.id]

    def catch_up(self) -> list[Run]:
        """The runs that have started, with their progress brought up to now."""
        runs = [run for run in self.runs.values() if run.started_s <= self.env.now]
        for run in runs:
            pace.advance(run, self.env.now, self._step_s)
        return runs

    def measure(self, measuring: bool) -> None:
        """Open or close the measured window."""
        self.measuring = measuring
        for run in self.catch_up():
            if measuring:
                run.measured_from = run.progress
            else:
                run.measured_to = run.progress

    def settle(self, now: float) -> None:
        while self._changed:
            changed, self._changed = self._changed, {}
            for device in changed:
                if victim := self._settle(device):
                    self.listener.out_of_memory(victim)
        if self._unpaced:
            for run in self._unpaced:
                self._pace(run, now)
            self._unpaced.clear()

    def _settle(self, device: Device) -> Victim | None:
        cpu, used = device.cpu_asked, device.memory_asked
        self._news[device.index] = cpu, used, device.gpu_asked
        reshuffled, device.reshuffled = device.reshuffled or device.has_owner, False
        doubtful = reshuffled and (device.overreaching or device.overcommitted)
        if self.strict and (victim := memory.past_its_limit(device)):
            return victim
        room, cores = device.memory, None
        if device.has_owner:
            room, cores = self._watch.left(device, cpu, used)
        elif reshuffled and cpu > device.cores + EPS:
            cores = np.array([device.cores])
        if used > room + EPS:
            return memory.out_of_memory(device, used)
        if doubtful and (victim := memory.out_of_gpu_memory(device)):
            return victim
        if doubtful or cores is not None or (reshuffled and device.slowed):
            for slot in share_out(device, cores):
                if slot.run.milestones:
                    self._unpaced[slot.run], slot.run.paced = None, False
        device.changed_cards = 0
        return None

    def _owners_changed(self, devices: Iterable[Device]) -> None:
        self._changed.update(dict.fromkeys(devices))
        self.listener.wake()

    def _pace(self, run: Run, now: float) -> None:
        """Take up the current rates, and set the timer for the next milestone."""
        if now > run.since_s:
            pace.advance(run, now, self._step_s)
        before, steady = run.pace, run.curve is None
        if not run.paced:
            pace.take_slowest(run)
        if run.curve is not None:
            run.curve_from_s = self._watch.window_start_s(now)
        elif steady and run.pace == before and run.timer is not None:
            return
        delay = pace.time_to(run, run.milestones[-1][0], self._step_s)
        run.timer = None if delay == math.inf else self.env.timeout(delay, run)
        if run.timer is not None:
            run.timer.callbacks.append(self._on_timer)

    def _reached(self, timer: Event) -> None:
        run: Any = timer.value
        if timer is run.timer:
            now = self.env.now
            pace.advance(run, now, self._step_s)
            run.progress, run.timer = run.milestones[-1][0], None  # exactly, whatever rounding did
            self._pass_milestones(run, now)
            self.listener.wake()

    def _pass_milestones(self, run: Run, now: float) -> None:
        milestones, ended = run.milestones, []
        while milestones and milestones[-1][0] <= run.progress:
            _, ends, _, slot = milestones.pop()
            if ends:
                self._release(slot, now)
                ended.append(slot)
            else:
                slot.device.memory_asked += slot.peak_memory - slot.memory
                slot.memory, slot.stepped_s = slot.peak_memory, now
                self._changed[slot.device] = None
        if milestones:
            for slot in ended:
                run.slots.remove(slot)
                run.paced &= run.even
            self._unpaced[run] = None
        else:
            run.slots = []
            self._unpaced.pop(run, None)
            del self.runs[run.gang.job.id]
            self.listener.completed(run, now)

    def _release(self, slot: Slot, now: float) -> None:
        self.journal.stay(slot, now)
        _, index, number, (cpu, memory, gpu), cards = slot.hold
        shift(self.space.free, self.space.cards, index, cpu, memory, gpu, number, cards)
        slot.device.remove(slot)
        self._changed[slot.device] = self.freed[index] = None
