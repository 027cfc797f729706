"""A run's timetable: the warm-up, the measured window, and the wait for its jobs."""

import math
from collections.abc import Generator
from typing import Any

from simpy import Environment, Event

from sim.engine.endless import check_progress
from sim.engine.lifecycle import Lifecycle
from sim.engine.outages import Outages
from sim.scheduling.notes import Notes
from sim.world.replay import DAY
from sim.world.spells import RUN, SETUP, TRANSFER
from sim.world.workload import drain_s
from sim.world.world import World

Process = Generator[Event, Any, None]
MOST_IDLE_DAYS = 30
"""How long a run waits, with nothing moving, for a scheduler that has asked to be called again."""


class Timetable:
    """Opens and closes the window, and says when the run is `over`."""

    def __init__(
        self, env: Environment, world: World, lifecycle: Lifecycle, outages: Outages, notes: Notes
    ) -> None:
        self.env, self.world, self.lifecycle, self.outages, self.notes = env, world, lifecycle, outages, notes
        self.over = False
        self.period_s = 0.0
        """The scheduler's, if it has one."""
        env.process(self._follow())

    def _follow(self) -> Process:
        env, lifecycle, time, (start_s, end_s) = (
            self.env,
            self.lifecycle,
            self.world.scenario.time,
            self.world.window_s,
        )
        attempts = lifecycle.jobs.attempts.values()
        if start_s:
            yield env.timeout(start_s)
        lifecycle.execution.cut_spells(attempts)
        if time.measure is None:
            end_s = max(self.world.last_arrival_s, self.world.services_end_s)
        yield env.timeout(max(end_s - env.now, 0))
        if time.measure is not None:
            lifecycle.execution.cut_spells(attempts)
        given_up = env.process(self._stalled()) if math.isinf(drain_s(time)) else env.timeout(drain_s(time))
        if lifecycle.awaited:
            yield lifecycle.all_ended | given_up
        # A job from before the window that still waits gets the same time to start. Then it counts as starved.
        while not given_up.processed and any(state.earlier for state in lifecycle.jobs.waiting.values()):
            yield given_up | env.timeout(drain_s(time) / 100)
        self.over = True

    def _awaits_the_clock(self) -> bool:
        """Whether a delay, an overhead, a set-up or a transfer is under way, which will end by itself."""
        lifecycle = self.lifecycle
        overheads = any(it.phase not in (RUN, TRANSFER, SETUP) for it in lifecycle.jobs.attempts.values())
        timed_s = max(lifecycle.dependencies.delayed_until_s, lifecycle.caches.busy_until_s)
        return overheads or lifecycle.transfers.moving or self.env.now <= timed_s

    def _stalled(self) -> Process:
        """Ends once a long while has passed in which nothing moved, as when a policy refuses the last jobs."""
        owners, attempts = self.world.owners, self.lifecycle.jobs.attempts
        before: object = None
        idle = 0
        while True:
            running = self.lifecycle.execution.catch_up(attempts.values())
            state = self.lifecycle.awaited, [(attempt.placed_s, attempt.progress) for attempt in running]
            asleep = self.env.now + owners.step_s < self.notes.next_call_s < math.inf
            idle = idle + 1 if state == before and not self._awaits_the_clock() else 0
            if idle > asleep * MOST_IDLE_DAYS:
                return
            check_progress(self.world, self.lifecycle, self.env.now)
            before = state
            yield self.env.timeout(max(DAY, self.outages.patience_s, owners.longest_s, 2 * self.period_s))
