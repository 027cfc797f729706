"""The end of each instant: devices settle, and the scheduler is asked if there is anything new to decide."""

import math
from collections.abc import Callable

from simpy import Environment, Event
from simpy.events import EventPriority

from sim.engine.devices.execution import Execution
from sim.engine.devices.monitor import Monitor
from sim.engine.dispatch import Dispatch
from sim.engine.state import Run

ARRIVALS, DECISIONS, THE_END = 2, 3, 4
"""Within an instant these come in turn, after all that SimPy's usual priority covers."""


class Last(Event):
    """Fires after everything of an earlier `turn` that happens at its time."""

    def __init__(self, env: Environment, turn: int, delay: float = 0.0) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        env.schedule(self, EventPriority(turn), delay)


class Instants:
    def __init__(
        self, execution: Execution, dispatch: Dispatch, monitor: Monitor, start: Callable[[Run], None]
    ) -> None:
        self.env = execution.env
        self.execution = execution
        self.dispatch = dispatch
        self.monitor = monitor
        self.start = start
        self._alarm_s, self._alarm_rang = math.inf, False
        self._ending = True  # every workload's first jobs arrive before the first decision
        self._end_later()

    def wake(self) -> None:
        """Something has changed. Act on it once all else at this time has happened too."""
        if not self._ending:
            self._ending = True
            self._end_later()

    def _end_later(self) -> None:
        Last(self.env, DECISIONS).callbacks.append(lambda _: self._end(self.env.now))

    def _end(self, now: float) -> None:
        execution, dispatch = self.execution, self.dispatch
        self.monitor.tick(now)
        execution.settle(now)
        while dispatch.gangs or dispatch.next_call_s < math.inf:
            asked = self._alarm_rang and dispatch.next_call_s <= now + 1e-6
            freed = [*execution.freed, *self.monitor.reserve(now)] if dispatch.gangs or asked else []
            if not (dispatch.arrived or freed or asked):
                self._set_alarm(now)
                break
            execution.freed, self._alarm_rang = {}, False
            for run in dispatch.round(now, freed, execution.place):
                self.start(run)  # only now, so that the scheduler cannot watch a job's fate within its call
            execution.settle(now)
        self._ending = False

    def _set_alarm(self, now: float) -> None:
        """Look again when the scheduler asked to or, while jobs wait, when monitoring next shows the owners."""
        owners, at_s = self.execution.owners, self.dispatch.next_call_s
        next_step_s = (owners.step(now) + 1) * owners.step_s
        if at_s <= now or (self.dispatch.gangs and len(owners.devices) and at_s > next_step_s):
            at_s = next_step_s
        if at_s < self._alarm_s:
            self._alarm_s = at_s
            self.env.timeout(at_s - now, at_s).callbacks.append(self._ring)

    def _ring(self, alarm: Event) -> None:
        if alarm.value == self._alarm_s:
            self._alarm_s, self._alarm_rang = math.inf, True
            self.wake()
