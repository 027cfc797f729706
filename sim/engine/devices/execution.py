"""Attempts on their devices: they run, slow each other down, run out of memory, and finish.

A change only marks its device. `settle` then works out the consequences once, at the end of the instant.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.devices import memory, pace
from sim.engine.devices.contention import share_out, throttle
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import Monitor
from sim.engine.devices.owner_watch import OwnerWatch
from sim.engine.logs import Logs
from sim.engine.state import RUN, Attempt, DeviceState, Instances
from sim.model.allocations import Allocations
from sim.model.arrays import Floats
from sim.model.job import Hold
from sim.model.packing import EPS
from sim.world.world import World


class Execution:
    """Puts instances on devices, runs and pauses them, and takes them off again."""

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
        """`finished` is told of each attempt whose last instances have done their work.

        `ran_out` is told of each victim of a lack of memory, and takes it off before the next is chosen.
        """
        self.env, self.room, self.logs, self.finished, self.ran_out = env, room, logs, finished, ran_out
        self.strict, devices = world.scenario.enforcement == "strict", world.devices
        overcommitted = devices.overcommit > 1
        watched = overcommitted | devices.has_owner | self.strict
        columns = (*devices.capacity.T, devices.gpu_memory, overcommitted, devices.has_owner, watched)
        self.devices = [
            DeviceState(index, *row)
            for index, row in enumerate(zip(*(c.tolist() for c in columns), strict=True))
        ]
        self._measuring = False
        self._changed: dict[DeviceState, None] = {}  # dicts, as sets that keep their order
        self._unpaced: dict[Attempt, None] = {}
        self._on_timer = self._reached  # bound once, not for every timer
        self._step_s, self._asked = world.owners.step_s, monitor.asked
        self._watch = OwnerWatch(env, world.owners, self.devices, self._changed)

    def put(self, attempt: Attempt, dealt: list[tuple[Hold, int]]) -> None:
        """Each hold, with its row of demands, becomes instances that are on their device but not yet running."""
        state, attempt.instances = attempt.state, []
        for hold, row in dealt:
            device, speed = self.devices[hold.device], state.job.tasks[hold.task].speeds.item(hold.device)
            attempt.instances.append(each := Instances(attempt, device, hold, row, speed, speed))
            device.instances.append(each)
        state.device = dealt[0][0].device

    def run(self, attempt: Attempt, now: float) -> None:
        """Start or resume its work."""
        attempt.phase, progress = RUN, attempt.progress
        attempt.progress_at_s, attempt.segment_from = now, progress
        attempt.measured_from = progress if self._measuring else math.inf
        milestones: list[tuple[float, bool, int, Instances]] = []
        demands = attempt.state.workload.demands.table
        for each in attempt.instances:
            _, duration_s, cpu, gpu, each.gpu_memory, low, peak, peak_from = demands[each.row].tolist()
            device, number, cards = each.device, each.hold.number, each.hold.size.gpu
            each.overreaches = gpu > cards or each.gpu_memory > cards * device.gpu_memory
            each.cpu = each.cpu_demand = number * cpu
            each.gpu = each.gpu_demand = number * gpu
            each.memory = each.peak_memory = number * peak
            if self.strict:
                throttle(each, cpu, gpu)
            if peak_from > progress:
                each.memory = number * low
                milestones.append((peak_from, False, len(milestones), each))
            else:
                each.peak_from_s = now
            milestones.append((duration_s, True, len(milestones), each))
            device.ask(each)
            self._changed[device] = None
        milestones.sort(reverse=True)
        attempt.milestones, self._unpaced[attempt] = milestones, None
        if milestones[-1][0] <= progress:
            self._pass_milestones(attempt, now)

    def end_phase(self, attempt: Attempt, now: float, ended_by: str) -> None:
        """Close its segments. If it was running, it pauses: it keeps its room, but asks nothing of its devices."""
        self._close_segments(attempt, now, ended_by)
        attempt.awaits = None
        if attempt.phase == RUN:
            attempt.milestones, attempt.timer, attempt.paced = (), None, False
            self._unpaced.pop(attempt, None)
            for each in attempt.instances:
                each.device.cease(each)
                each.cpu = each.gpu = each.memory = each.cpu_demand = each.gpu_demand = each.gpu_memory = 0.0
                each.rate, each.curve, each.limit, each.overreaches = each.speed, None, 1.0, False
                each.peak_from_s, self._changed[each.device] = math.inf, None

    def _close_segments(self, attempt: Attempt, now: float, ended_by: str) -> None:
        if attempt.phase == RUN:
            pace.advance(attempt, now, self._step_s)
        self.logs.segments_of(attempt, now, ended_by)
        attempt.ran_s += attempt.running_s(now)
        attempt.phase_since_s = now

    def resize(self, attempt: Attempt, holds: list[Hold], now: float) -> None:
        """Its phase goes on, in new segments."""
        pairs, matters, attempt.view = list(zip(attempt.instances, holds, strict=True)), self.strict, None
        for each, hold in pairs:
            matters = matters or each.device.slowed or each.hold.size.gpu != hold.size.gpu
        if attempt.phase == RUN and not matters:
            # Where instances may borrow and none is short, an allocation has no effect, so nothing is settled anew.
            self.begin_segments(attempt, now, "resized", holds)
            return
        awaits = attempt.awaits
        self.end_phase(attempt, now, "resized")
        attempt.awaits = awaits
        for each, hold in pairs:
            each.hold = hold
        if attempt.phase == RUN:
            self.run(attempt, now)

    def begin_segments(
        self, attempt: Attempt, now: float, ended_by: str, holds: list[Hold] | None = None
    ) -> None:
        """It runs on as it is, but in new segments and perhaps with other `holds`."""
        self._close_segments(attempt, now, ended_by)
        attempt.segment_from = attempt.progress
        attempt.measured_from = attempt.progress if self._measuring else math.inf
        for index, each in enumerate(attempt.instances):
            each.hold, each.peak_from_s = holds[index] if holds else each.hold, max(each.peak_from_s, now)

    def memory_in_use(self, each: Instances) -> float:
        """By one of these instances."""
        return memory.use(each)

    def take_off(self, each: Instances) -> None:
        """Take instances off their device, and give their room back."""
        self.room.give_back(each.hold)
        each.device.instances.remove(each)
        each.device.cease(each)
        self._changed[each.device] = None

    def catch_up(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """Those that are running, with their progress brought up to now."""
        running = [attempt for attempt in attempts if attempt.phase == RUN]
        for attempt in running:
            pace.advance(attempt, self.env.now, self._step_s)
        return running

    def measure(self, attempts: Iterable[Attempt], measuring: bool) -> None:
        """Open or close the measured window."""
        self._measuring = measuring
        for attempt in self.catch_up(attempts):
            if measuring:
                attempt.measured_from = attempt.progress
            else:
                attempt.measured_to = attempt.progress

    def settle(self, now: float) -> None:
        """Bring each changed device to rest, and set the timers of the attempts whose pace is new."""
        while changed := self._changed:
            devices = [*changed]
            changed.clear()
            for device in devices:
                if victim := self._settle(device):
                    self.ran_out(victim, now)
        if self._unpaced:
            for attempt in self._unpaced:
                self._pace(attempt, now)
            self._unpaced.clear()

    def _settle(self, device: DeviceState) -> Victim | None:
        cpu, used = device.cpu_asked, device.memory_asked
        self._asked[device.index] = cpu, used, device.gpu_asked
        if (
            cpu <= device.cores
            and used <= device.memory
            and not (device.watched or device.overreaching or device.slowed)
        ):
            device.reshuffled, device.changed_cards = False, 0
            return None  # everybody gets what they ask for
        reshuffled, device.reshuffled = device.reshuffled or device.has_owner, False
        doubtful = reshuffled and (device.overreaching or device.overcommitted)
        if self.strict and (victim := memory.past_its_limit(device)):
            return victim
        room, cores = device.memory, None
        if device.has_owner:
            room, cores = self._left(device, cpu, used)
        elif reshuffled and cpu > device.cores + EPS:
            cores = np.array([device.cores])
        if used > room + EPS:
            return memory.out_of_memory(device, used)
        if doubtful and (victim := memory.out_of_gpu_memory(device)):
            return victim
        if doubtful or cores is not None or (reshuffled and device.slowed):
            for each in share_out(device, cores):
                if each.attempt.milestones:
                    self._unpaced[each.attempt], each.attempt.paced = None, False
        device.changed_cards = 0
        return None

    def _left(self, device: DeviceState, cpu: float, memory: float) -> tuple[float, Floats | None]:
        return self._watch.left(device, cpu, memory)

    def _pace(self, attempt: Attempt, now: float) -> None:
        """Take up the current rates, and set the timer for the next milestone."""
        if now > attempt.progress_at_s:
            pace.advance(attempt, now, self._step_s)
        before, steady = attempt.pace, attempt.curve is None
        if not attempt.paced:
            pace.take_slowest(attempt)
        if attempt.curve is not None:
            attempt.curve_from_s = self._watch.window_start_s(now)
        elif steady and attempt.pace == before and attempt.timer is not None:
            return
        delay = pace.time_to(attempt, attempt.milestones[-1][0], self._step_s)
        if delay < math.inf:
            attempt.timer = timer = self.env.timeout(delay, attempt)
            timer.callbacks.append(self._on_timer)
        else:
            attempt.timer = None

    def _reached(self, timer: Event) -> None:
        attempt: Any = timer.value
        if timer is attempt.timer:
            now = self.env.now
            pace.advance(attempt, now, self._step_s)
            attempt.progress = attempt.milestones[-1][0]  # exactly, whatever rounding did
            attempt.timer = None
            self._pass_milestones(attempt, now)

    def _pass_milestones(self, attempt: Attempt, now: float) -> None:
        milestones: Any = attempt.milestones
        ended = []
        while milestones and milestones[-1][0] <= attempt.progress:
            _, ends, _, each = milestones.pop()
            if ends:
                self.logs.segment(attempt, each, now, "completed")
                self.take_off(each)
                ended.append(each)
            else:
                each.device.memory_asked += each.peak_memory - each.memory
                each.memory, each.peak_from_s = each.peak_memory, now
                self._changed[each.device] = None
        if milestones:
            for each in ended:
                attempt.instances.remove(each)
                attempt.view = None
                attempt.paced &= attempt.even
            self._unpaced[attempt] = None
        else:
            attempt.instances = []
            self._unpaced.pop(attempt, None)
            self.finished(attempt, now)
