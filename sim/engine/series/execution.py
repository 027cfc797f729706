"""Execution in a world where some jobs' use moves.

Whenever a device is settled, its moving instances first take up the samples that they have reached. Then all goes
on as for steady jobs. Afterwards the device is left alone until the next sample that matters.

Within one instant the scheduler is asked first, and then use moves on. So what it allocates for a step is in force when
that step's sample begins.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.devices.contention import throttle
from sim.engine.devices.execution import Execution
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import Monitor
from sim.engine.logs import Logs
from sim.engine.series.look_ahead import calm_s
from sim.engine.state import Attempt, DeviceState, Instances
from sim.model.allocations import Allocations
from sim.model.arrays import Floats
from sim.model.job import Hold
from sim.model.packing import EPS
from sim.world.owners import WINDOW
from sim.world.spells import SLIVER_S
from sim.world.world import World


@dataclass(slots=True)
class Cursor:
    """Where running instances are in their series."""

    sample: int
    stop: int
    spell: int = -1
    terms: tuple[float, ...] = ()
    """The pace, share and caps of that spell."""


class SeriesExecution(Execution):
    """All of a job's instances move, or none."""

    def __init__(
        self,
        env: Environment,
        world: World,
        room: Allocations,
        logs: Logs,
        monitor: Monitor,
        finished: Callable[[Attempt, float], None],
        ran_out: Callable[[Victim, float], None],
    ) -> None:
        super().__init__(env, world, room, logs, monitor, finished, ran_out)
        assert world.usage
        self._usage, self._owners, self._monitor = world.usage, world.owners, monitor
        self._moving: dict[DeviceState, dict[Instances, Cursor]] = defaultdict(dict)
        self._unwatched: dict[DeviceState, None] = {}
        """The devices whose next sample that matters has yet to be found."""
        self._due: list[DeviceState] = []
        """Those whose next such sample begins now, once the scheduler has had its turn."""
        self._settled_s, self._early = -math.inf, True
        """When it last settled, and whether that was for the first time in that instant."""

    def run(self, attempt: Attempt, now: float) -> None:
        state, first = attempt.state, self._usage.first
        if state.service:
            attempt.progress, attempt.pace, attempt.idle_pace = state.clock_s(now), 1.0, 1.0
        moves = False
        for each in attempt.instances:
            row = state.workload.first_row + each.row
            if moves := first.item(row) < first.item(row + 1):
                self._moving[each.device][each] = Cursor(first.item(row), first.item(row + 1))
        super().run(attempt, now)
        if moves:  # the step in its memory is in its series
            attempt.milestones = [milestone for milestone in attempt.milestones if milestone[1]]

    def end_phase(self, attempt: Attempt, now: float, ended_by: str) -> None:
        for each in attempt.instances:
            self._stop(each, now)
        super().end_phase(attempt, now, ended_by)

    def take_off(self, each: Instances) -> None:
        self._stop(each, self.env.now)
        super().take_off(each)

    def _stop(self, each: Instances, now: float) -> None:
        if (cursor := self._moving[each.device].pop(each, None)) and cursor.terms:
            self.logs.spells.close(cursor.spell, now)

    def begin_segments(
        self, attempt: Attempt, now: float, ended_by: str, holds: list[Hold] | None = None
    ) -> None:
        super().begin_segments(attempt, now, ended_by, holds)
        for each in attempt.instances:
            if (cursor := self._moving[each.device].get(each)) and cursor.terms:
                self._begin_spell(each, cursor, cursor.terms, now)

    def memory_in_use(self, each: Instances) -> float:
        if cursor := self._moving[each.device].get(each):
            return float(self._usage.values[self._reach(each, cursor), 1])
        return super().memory_in_use(each)

    def settle(self, now: float) -> None:
        self._early, self._settled_s = now != self._settled_s, now
        while self._due:
            self._look_again(self._due.pop(), 0.0)
        super().settle(now)
        while self._changed:  # a gang's new pace has reached its other devices
            super().settle(now)
        for device in list(self._unwatched):
            for each in self._moving[device]:
                self._renew_spell(each, now)
        for device in self._unwatched:
            self._watch_samples(device, now)
        self._unwatched.clear()

    def _settle(self, device: DeviceState) -> Victim | None:
        if not self._moving[device]:
            return super()._settle(device)
        self._take_samples(device)
        victim, self._unwatched[device] = super()._settle(device), None
        self._asked[device.index] = self._steady(device)  # monitoring reads the rest from the spells
        if victim:  # its retry is sized by what all its tasks use now
            for each in victim.instances.attempt.instances:
                self._take_samples(each.device)
        return victim

    def _take_samples(self, device: DeviceState) -> None:
        for each, cursor in self._moving[device].items():
            self._take_sample(each, cursor)
        device.recount()

    def _steady(self, device: DeviceState) -> tuple[float, float, float]:
        """What a device's other instances ask of it."""
        cpu = memory = gpu = 0.0
        for each in device.instances:
            if each not in self._moving[device]:
                cpu, memory, gpu = cpu + each.cpu, memory + each.memory, gpu + each.gpu
        return cpu, memory, gpu

    def _position(self, attempt: Attempt) -> float:
        return attempt.progress + attempt.pace * (self.env.now - attempt.progress_at_s)

    def _reach(self, each: Instances, cursor: Cursor, early: bool = True) -> int:
        """Move the cursor to the sample that holds now. If `early`, not to one that begins just now."""
        sliver_s = SLIVER_S * max(each.attempt.pace, 1.0)
        position, times = (
            self._position(each.attempt) + (-sliver_s if early else sliver_s),
            self._usage.time_s.data,
        )
        cursor.sample = bisect_right(times, position, cursor.sample + 1, cursor.stop) - 1
        return cursor.sample

    def _take_sample(self, each: Instances, cursor: Cursor) -> None:
        sample = self._reach(each, cursor, early=self._early and bool(cursor.terms))
        cpu, memory, gpu = self._usage.values[sample].tolist()
        number, cards, attempt = each.hold.number, each.hold.size.gpu, each.attempt
        each.overreaches = gpu > cards or each.gpu_memory > cards * each.device.gpu_memory
        each.cpu = each.cpu_demand = number * cpu
        each.gpu = each.gpu_demand = number * gpu
        each.memory = number * memory
        if self.strict:
            throttle(each, cpu, gpu)
            self._unpaced[attempt], attempt.paced = None, False

    def _left(self, device: DeviceState, cpu: float, memory: float) -> tuple[float, Floats | None]:
        """Beside a moving job, an owner's steps count as samples, and no job follows a curve."""
        if not self._moving[device]:
            return super()._left(device, cpu, memory)
        cores, room = self._owner_leaves(device)
        return room.item(0), cores[:1] if cpu > cores[0] + EPS else None

    def _owner_leaves(self, device: DeviceState) -> tuple[Floats, Floats]:
        """Cores and GB, from now to the end of the window."""
        step = self._owners.step(self.env.now)
        cores, room = self._owners.left(device.index, step)
        return cores[step % WINDOW :], room[step % WINDOW :]

    def _pace(self, attempt: Attempt, now: float) -> None:
        attempt.paced |= attempt.state.service  # it follows the clock
        before = attempt.pace
        super()._pace(attempt, now)
        if attempt.pace != before and attempt.instances[0] in self._moving[attempt.instances[0].device]:
            for each in attempt.instances:
                if each.device not in self._unwatched:
                    self._changed[each.device] = None

    def _renew_spell(self, each: Instances, now: float) -> None:
        attempt, cursor = each.attempt, self._moving[each.device][each]
        if attempt.state.service:
            cpu, _, gpu = self._limits(each)
            cores, cards = each.device.granted
            if cores.get(each, 1.0) < 1:
                cpu = cores[each] * each.cpu_demand / each.hold.number
            if cards.get(each, 1.0) < 1:
                gpu = cards[each] * each.gpu_demand / each.hold.number
            terms = 1.0, 1.0, cpu, gpu
        else:
            terms = attempt.pace, attempt.pace / each.speed, math.inf, math.inf
        if terms != cursor.terms:
            self._begin_spell(each, cursor, terms, now)

    def _begin_spell(self, each: Instances, cursor: Cursor, terms: tuple[float, ...], now: float) -> None:
        log, state, (task, device, number, size, _) = self.logs.spells, each.attempt.state, each.hold
        if cursor.terms:
            log.close(cursor.spell, now)
        who = state.job.id + task, state.workload.first_row + each.row, device, number
        cursor.spell = log.open((*who, now, math.inf, self._position(each.attempt), *terms, *size))
        cursor.terms = terms

    def _limits(self, each: Instances) -> tuple[float, float, float]:
        cpu, memory, gpu = each.hold.size
        return (cpu or math.inf, memory, gpu) if self.strict else (math.inf, math.inf, math.inf)

    def _watch_samples(self, device: DeviceState, now: float) -> None:
        if not (moving := self._moving[device]):
            return
        cards_are_shared = device.overreaching or device.overcommitted
        table = [
            (
                *(self._reach(each, cursor), cursor.stop, self._position(each.attempt), each.attempt.pace),
                *(each.hold.number, each.attempt.state.service, *self._limits(each)[:2]),
                0.0 if cards_are_shared else each.hold.size.gpu,
            )
            for each, cursor in moving.items()
        ]
        steady_cpu, steady_gb, _ = self._steady(device)
        cores, room, first_step_s = np.array([device.cores]), np.array([device.memory]), math.inf
        if device.has_owner:
            cores, room = self._owner_leaves(device)
            first_step_s = (self._owners.step(now) + 1) * self._step_s - now
        times, values, pressed = (
            self._usage.time_s,
            self._usage.values,
            self._monitor.is_under_pressure(device),
        )
        cores, room = cores - steady_cpu, room - steady_gb
        delay = calm_s(
            times, values, np.array(table, float), cores, room, first_step_s, self._step_s, pressed
        )
        self._look_again(device, delay)

    def _look_again(self, device: DeviceState, delay: float) -> None:
        device.watch, at_s = None, self.env.now + delay
        if delay < math.inf:
            # Rounding must not put a sample just before the monitoring step on which it begins.
            if abs(round(at_s, 3) - at_s) < SLIVER_S / 10:
                delay = round(at_s, 3) - self.env.now
            device.watch = self.env.timeout(max(delay, 0.0), device)
            device.watch.callbacks.append(self._look)

    def _look(self, watch: Event) -> None:
        device: Any = watch.value
        if watch is device.watch and self.env.now == self._settled_s:
            self._changed[device] = None
        elif watch is device.watch:
            self._due.append(device)
