"""Attempts on their devices: they run, slow each other down, run out of memory, and finish.

Every instance follows a series of demands. A change only marks its device, and `settle` works out the consequences
once, at the end of the instant. A steady job's series has at most two samples, and the second is a milestone of its
attempt. Where a series moves, the device's `Watch` finds the next sample that matters.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.devices import contention, memory, pace
from sim.engine.devices.caches import Caches
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import Monitor
from sim.engine.devices.own_paces import OwnPaces
from sim.engine.devices.watch import Watch
from sim.engine.spell_log import SpellLog
from sim.engine.state import Attempt, DeviceState, Instances
from sim.engine.virtual_time import VirtualClock, VirtualPace
from sim.model.allocations import Allocations
from sim.model.arrays import Floats
from sim.model.job import Hold
from sim.model.rounding import EPS
from sim.world.spells import RUN
from sim.world.world import World

_SAMPLE = struct.Struct("4d")
"""A row of `Usage.values`, which this reads at once."""


class Execution:
    """Puts instances on devices, runs and pauses them, and takes them off again."""

    def __init__(
        self,
        env: Environment,
        world: World,
        room: Allocations,
        log: SpellLog,
        monitor: Monitor,
        caches: Caches,
        finished: Callable[[Attempt, float], None],
        ran_out: Callable[[Victim, float], None],
    ) -> None:
        """`finished` is told of each attempt whose last instances have done their work.

        `ran_out` is told of each victim of a lack of memory, and takes it off before the next is chosen.
        """
        self.env, self.room, self.log, self.finished, self.ran_out = env, room, log, finished, ran_out
        self.strict, devices = world.scenario.enforcement == "strict", world.devices
        overcommitted = devices.overcommit > 1
        own_paces = any(each.source.pace for each in world.workloads)
        minds_gpus = (
            (devices.interference[:, 1] > 0) | own_paces | any(it.trace.pairs for it in world.workloads)
        )
        watched = (
            overcommitted | devices.has_owner | self.strict | minds_gpus | (devices.interference[:, 0] > 0)
        )
        columns = (*devices.capacity.T, devices.gpu_memory, overcommitted, devices.has_owner, watched)
        columns += (*devices.interference.T, devices.gpu_type, minds_gpus)
        self._own_paces = OwnPaces(devices) if own_paces else None
        rows = zip(*(column.tolist() for column in columns), strict=True)
        self.devices = [DeviceState(index, VirtualClock(env), *row) for index, row in enumerate(rows)]
        self._caches, self.idle_since_s = caches, np.zeros(len(devices))
        """Since when each device has held no job. Infinite while it holds one."""
        self._changed: dict[DeviceState, None] = {}  # dicts, as sets that keep their order
        self._unpaced: dict[Attempt, None] = {}
        self._on_timer = self._reached  # bound once, which saves an object for each timer
        self._step_s, self._asked = world.owners.step_s, monitor.asked
        self._watch = Watch(env, world, monitor, self._changed, own_paces)
        # A memoryview gives a Python number three times as fast as an array does.
        views: list[Any] = [
            it.data
            for it in (
                world.usage.first,
                world.usage.time_s,
                world.usage.values,
                world.moves,
                self.idle_since_s,
            )
        ]
        self._first, self._times, self._values, self._moves, self._idle_since_s = views

    # An attempt's phases

    def put(self, attempt: Attempt, dealt: list[tuple[Hold, int]]) -> None:
        """Each hold, with its row of demands, becomes instances that are on their device but not yet running."""
        state, attempt.instances = attempt.state, []
        for hold, row in dealt:
            device, speed = self.devices[hold.device], state.job.tasks[hold.task].speeds.item(hold.device)
            each = Instances(
                attempt, device, hold, row, speed, speed, attempt.phase_since_s, attempt.progress
            )
            attempt.instances.append(each)
            device.instances.append(each)
            self._idle_since_s[hold.device] = math.inf
        state.device = dealt[0][0].device
        if state.job.profile and (throughputs := state.workload.throughputs):
            devices = [hold.device for hold, _ in dealt for _ in range(hold.number)]
            speed = throughputs.speed(state.job, state.asked or state.job, devices)
            for each in attempt.instances:
                each.speed = each.rate = speed

    def run(self, attempt: Attempt, now: float) -> None:
        """Start or resume the attempt's work."""
        workload, first = attempt.state.workload, self._first
        if workload.service:
            attempt.progress, attempt.pace, attempt.idle_pace = attempt.state.clock_s(now), 1.0, 1.0
        attempt.phase, attempt.progress_at_s, progress = RUN, now, attempt.progress
        attempt.moves = self._moves[workload.first_row + attempt.instances[0].row]
        attempt.followed = attempt.moves or workload.followed
        milestones: list[tuple[float, bool, int, Instances]] = []
        durations_s = workload.demands.duration_s
        for each in attempt.instances:
            row, each.position = workload.first_row + each.row, progress
            each.sample, each.stop = first[row], first[row + 1]
            if progress:
                self._watch.reach(each, early=False)
            self._take_sample(each)
            if attempt.moves:
                each.device.moving[each] = None
            elif each.sample + 1 < each.stop:
                milestones.append((self._times[each.sample + 1], False, len(milestones), each))
            milestones.append((durations_s.item(each.row), True, len(milestones), each))
            each.device.ask(each)
            self._changed[each.device] = None
        milestones.sort(reverse=True)
        attempt.milestones, self._unpaced[attempt] = milestones, None
        if attempt.followed:
            self.log.show(attempt.instances)
        if milestones[-1][0] <= progress:
            self._pass_milestones(attempt, now)

    def end_phase(self, attempt: Attempt, now: float, ended_by: str) -> None:
        """A running attempt pauses: it keeps its room, but asks nothing of its devices."""
        self._end_segments(attempt, now, ended_by)
        attempt.awaits = None
        if attempt.phase == RUN:
            attempt.milestones, attempt.timer, attempt.virtual, attempt.paced = (), None, None, False
            self._unpaced.pop(attempt, None)
            for each in attempt.instances:
                each.device.cease(each)
                each.pause()
                self._changed[each.device] = None

    def _end_segments(self, attempt: Attempt, now: float, ended_by: str) -> None:
        if attempt.phase == RUN:
            pace.advance(attempt, now, self._step_s)
        self.log.end_segments(attempt, now, ended_by)
        attempt.ran_s += attempt.running_s(now)
        attempt.phase_since_s = now

    def resize(self, attempt: Attempt, holds: list[Hold], now: float) -> None:
        """The attempt's phase goes on, in new segments."""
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

    def begin_segments(self, attempt: Attempt, now: float, ended_by: str, holds: Iterable[Hold] = ()) -> None:
        """The attempt runs on as it is, but in new segments and perhaps with other `holds`."""
        self._end_segments(attempt, now, ended_by)
        for each, hold in zip(attempt.instances, holds, strict=False):
            each.hold = hold
        if attempt.followed:
            self.log.show(attempt.instances)

    def take_off(self, each: Instances) -> None:
        """Take instances off their device, and give their room back."""
        self.room.give_back(each.hold)
        (device := each.device).instances.remove(each)
        device.cease(each)
        self._changed[device] = None
        if not device.instances:
            self._idle_since_s[device.index] = self.env.now
        if item := each.attempt.state.item:
            self._caches.release(item, device)

    def catch_up(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """The attempts that are running, with their progress brought up to now."""
        running = [attempt for attempt in attempts if attempt.phase == RUN]
        for attempt in running:
            pace.advance(attempt, self.env.now, self._step_s)
        return running

    def cut_spells(self, attempts: Iterable[Attempt]) -> None:
        """At either end of the measured window, so that no spell's mean pace reaches across it."""
        for attempt in self.catch_up(attempts):
            for each in () if attempt.followed else attempt.instances:
                self.log.cut(each, self.env.now)

    # Demand

    def _take_sample(self, each: Instances) -> None:
        """The instances demand what their current sample says."""
        number, cards = each.hold.number, each.hold.size.gpu
        cpu, gb, gpu, each.gpu_memory = _SAMPLE.unpack_from(self._values, each.sample * _SAMPLE.size)
        each.overreaches = gpu > cards or each.gpu_memory > cards * each.device.gpu_memory
        each.cpu = each.cpu_demand = number * cpu
        each.gpu = each.gpu_demand = number * gpu
        each.memory = number * gb
        if self.strict:
            contention.throttle(each, cpu, gpu)

    def _take_samples(self, device: DeviceState) -> None:
        for each in device.moving:
            self._watch.reach(each, self._watch.early)
            self._take_sample(each)
            if self.strict:
                self._unpaced[each.attempt], each.attempt.paced = None, False
        device.recount()

    def memory_in_use(self, each: Instances) -> float:
        """The GB that one of these instances uses, on its host and its GPUs."""
        if each in each.device.moving:
            sample = self._watch.reach(each)
            return float(self._values[sample, 1] + self._values[sample, 3])
        return memory.use(each) + each.gpu_memory

    # The end of an instant

    def settle(self, now: float) -> None:
        """Bring each changed device to rest, and set the timers of the attempts whose pace is new."""
        watch, changed, unpaced = self._watch, self._changed, self._unpaced
        watch.early, watch.settled_s = now != watch.settled_s, now
        if watch.deferred:
            watch.look_after_scheduler()
        while changed or unpaced:  # a gang's new pace reaches its other devices
            while changed:
                devices = [*changed]
                changed.clear()
                for device in devices:
                    if victim := self._settle(device):
                        self._run_out(victim, now)
            for attempt in unpaced:
                self._pace(attempt, now)
            unpaced.clear()
        if watch.unwatched:
            for device in watch.unwatched:
                self._cap_services(device, now)
            watch.look_ahead(now)

    def _settle(self, device: DeviceState) -> Victim | None:
        """Share out a device, or find a job that has to leave it."""
        if device.moving:
            self._take_samples(device)
        if device.moving or device.has_owner:
            self._watch.unwatched[device] = None
        cpu, used = device.cpu_asked, device.memory_asked
        self._asked[device.index] = device.steady_asked() if device.moving else (cpu, used, device.gpu_asked)
        if (
            cpu <= device.cores
            and used <= device.memory
            and not (device.watched or device.overreaching or device.slowed)
        ):
            device.reshuffled, device.changed_cards = False, 0
            return None  # the quiet path: everybody gets what they ask for
        # Rates change only when instances start or stop, or an owner moves. Only then may a GPU be short, too.
        reshuffled, device.reshuffled = device.reshuffled or device.has_owner, False
        cards_in_doubt = reshuffled and (device.overreaching or device.overcommitted or device.minds_gpus)
        if self.strict and (victim := memory.past_its_limit(device)):
            return victim
        room, cores = self._watch.supply(device)
        if used > room + EPS:
            return memory.out_of_memory(device, used)
        if cards_in_doubt and (victim := memory.out_of_gpu_memory(device)):
            return victim
        if reshuffled and (cards_in_doubt or cores is not None or device.slowed):
            changed = contention.share_out(device, cores)
            for each in changed + self._own_paces.set(device, cores) if self._own_paces else changed:
                if each.attempt.milestones:
                    self._unpaced[each.attempt], each.attempt.paced = None, False
            if device.minds_gpus and not self.strict:
                self._keep_within_capacity(device)
        device.changed_cards = 0
        return None

    def _run_out(self, victim: Victim, now: float) -> None:
        attempt = victim.instances.attempt
        for each in attempt.instances if attempt.moves else ():
            self._take_samples(each.device)  # the retry is sized by what all the job's tasks use now
        self.ran_out(victim, now)

    def _cap_services(self, device: DeviceState, now: float) -> None:
        """A service follows the clock, so a shortage caps what it is delivered and leaves its pace alone."""
        for each in device.moving:
            if each.attempt.state.service:
                self._cap(each, contention.granted(each, self.strict), now)

    def _keep_within_capacity(self, device: DeviceState) -> None:
        device.ceilings = contention.within_capacity(device)
        for each, caps in device.ceilings.items():
            if not each.attempt.state.service:
                self._cap(each, caps, self.env.now)

    def _cap(self, each: Instances, caps: tuple[float, float], now: float) -> None:
        if caps != each.caps:
            pace.advance(each.attempt, now, self._step_s)
            self.log.cut(each, now)
            each.caps = caps
            if each.attempt.followed:
                self.log.show([each])

    # Progress

    def _pace(self, attempt: Attempt, now: float) -> None:
        """Take up the current rates, and set the timer for the next milestone."""
        if now > attempt.progress_at_s:
            pace.advance(attempt, now, self._step_s)
        if not (attempt.paced or attempt.state.workload.service):
            steady, curve = pace.slowest(attempt)
            varies = (
                curve is not None
                or attempt.curve is not None
                or attempt.virtual
                or attempt.instances[0].clock
            )
            if varies or steady != attempt.pace:
                self._change_pace(attempt, steady, curve, now)
        if attempt.timer is not None:
            return
        if virtual := attempt.virtual:
            attempt.timer = virtual.clock.event_at(virtual.reading_at(attempt.milestones[-1][0]), attempt)
        elif (delay := pace.time_to(attempt, attempt.milestones[-1][0], self._step_s)) < math.inf:
            attempt.timer = self.env.timeout(delay, attempt)
        else:
            return
        attempt.timer.callbacks.append(self._on_timer)

    def _change_pace(self, attempt: Attempt, steady: float, curve: Floats | None, now: float) -> None:
        for each in attempt.instances:
            if attempt.followed or each.stepped:
                self.log.cut(each, now)
            if attempt.moves and steady != attempt.pace and each.device not in self._watch.unwatched:
                self._changed[each.device] = None
        attempt.pace, attempt.curve, attempt.pace_since_s = steady, curve, now
        if not (clock := (first := attempt.instances[0]).clock):
            attempt.virtual = attempt.timer = None
        elif not (attempt.virtual and attempt.virtual.clock is clock):
            work, attempt.timer = contention.work_per_level(first), None
            attempt.virtual = VirtualPace(clock, work, clock.reading(now), attempt.progress, attempt.idle_s)
        if curve is not None:
            attempt.curve_from_s, attempt.pace_since_s = self._watch.window_start_s(now), math.inf
        if attempt.followed:
            self.log.show(attempt.instances)
        elif clock:
            attempt.pace_since_s = math.inf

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
                self.log.end_segment(each, now, "completed")
                self.take_off(each)
                ended.append(each)
            else:
                self._step_up(each, now)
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

    def _step_up(self, each: Instances, now: float) -> None:
        """A steady job's second sample differs in memory alone, so it changes nobody's pace."""
        each.sample, before = each.sample + 1, each.memory
        each.memory = each.hold.number * self._values[each.sample, 1]
        each.device.memory_asked += each.memory - before
        self._changed[each.device], each.stepped = None, True
        if each.attempt.pace_since_s > each.since_s and not each.attempt.followed:
            self.log.cut(each, now)  # a mean pace would put the step at the wrong time
