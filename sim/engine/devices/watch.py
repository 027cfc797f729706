"""When to settle a device again, because its owner or a job on it has moved along its series.

Within one instant an owner's step comes first, then the scheduler is asked, and then the jobs' use moves on. So what
a scheduler allocates for a step is in force when that step's sample begins.
"""

import math
from bisect import bisect_right
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.devices.contention import limits
from sim.engine.devices.look_ahead import COLUMNS, calm_s
from sim.engine.devices.monitor import Monitor
from sim.engine.state import DeviceState, Instances
from sim.model.arrays import Floats
from sim.model.rounding import EPS, SLIVER_S
from sim.world.owners import WINDOW
from sim.world.world import World


class Watch:
    """Marks a device as `changed` at the next sample that changes a pace there, or kills a job."""

    def __init__(
        self,
        env: Environment,
        world: World,
        monitor: Monitor,
        changed: dict[DeviceState, None],
        own_paces: bool,
    ) -> None:
        """With `own_paces`, as with interference, any change in the use of cores may change a pace."""
        self._own_paces = own_paces
        self.env, self.changed, self._monitor = env, changed, monitor
        self._usage, self._owners, self._times = world.usage, world.owners, world.usage.time_s.data
        self._strict = world.scenario.enforcement == "strict"
        self.unwatched: dict[DeviceState, None] = {}
        """The devices whose next sample that matters has yet to be found."""
        self.deferred: list[DeviceState] = []
        """The devices whose next such sample begins now, once the scheduler has had its turn."""
        self.settled_s, self.early = -math.inf, True
        """`early` is true during an instant's first settling, before the scheduler has been asked."""

    def reach(self, each: Instances, early: bool = True) -> int:
        """Move instances on to the sample that holds now. If `early`, not to one that begins just now."""
        sliver_s = SLIVER_S * max(each.attempt.pace, 1.0)
        position = each.attempt.position(self.env.now) + (-sliver_s if early else sliver_s)
        each.sample = bisect_right(self._times, position, each.sample + 1, each.stop) - 1
        return each.sample

    def window_start_s(self, time_s: float) -> float:
        return self._owners.step(time_s) // WINDOW * WINDOW * self._owners.step_s

    def supply(self, device: DeviceState) -> tuple[float, Floats | None]:
        """The memory that jobs can have now, and the cores if these are short or jobs interfere.

        Where only the owner moves, the cores are given for each step of the window. The jobs then follow a curve,
        which saves an event at each of the owner's steps.
        """
        always = device.cpu_factor or self._own_paces
        if not device.has_owner:
            return device.memory, np.array(
                [device.cores]
            ) if always or device.cpu_asked > device.cores + EPS else None
        cores, room = self._owners.left(device.index, step := self._owners.step(self.env.now))
        step %= WINDOW
        ahead = cores[step : step + 1] if device.moving else cores[step:]
        short = always or device.cpu_asked > ahead.min() + EPS
        return room.item(step), (ahead if device.moving else cores) if short else None

    def look_ahead(self, now: float) -> None:
        for device in self.unwatched:
            busy = device.moving or device.cpu_asked or device.memory_asked
            self._look_again(device, self._calm_s(device, now) if busy else math.inf)
        self.unwatched.clear()

    def _calm_s(self, device: DeviceState, now: float) -> float:
        if device.has_owner:
            step = self._owners.step(now)
            cores, room = (left[step % WINDOW :] for left in self._owners.left(device.index, step))
            first_step_s = (step + 1) * self._owners.step_s - now
        else:
            cores, room, first_step_s = np.array([device.cores]), np.array([device.memory]), math.inf
        steady_cpu, steady_gb, _ = device.steady_asked()
        if device.cpu_factor or self._own_paces:
            steady_cpu += device.cores + 1  # as if the cores were short
        moving = np.array([self._row(each, now) for each in device.moving], float).reshape(-1, COLUMNS)
        return calm_s(
            self._usage.time_s,
            self._usage.values,
            moving,
            cores - (steady_cpu if device.moving else -math.inf),  # a curve has allowed for the owner's cores
            room - steady_gb,
            first_step_s,
            self._owners.step_s,
            bool(device.moving) and self._monitor.is_under_pressure(device),
        )

    def _row(self, each: Instances, now: float) -> tuple[float, ...]:
        attempt, device, size = each.attempt, each.device, each.hold.size
        cpu, memory, _ = limits(size, self._strict)
        cards = 0.0 if device.overreaching or device.overcommitted or device.minds_gpus else size.gpu
        where = self.reach(each), each.stop, attempt.position(now), attempt.pace
        return *where, each.hold.number, attempt.state.service, cpu, memory, cards, cards * device.gpu_memory

    def look_after_scheduler(self) -> None:
        while self.deferred:
            self._look_again(self.deferred.pop(), 0.0)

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
        if watch is device.watch and (device.has_owner or self.env.now == self.settled_s):
            self.changed[device] = None
        elif watch is device.watch:
            self.deferred.append(device)
