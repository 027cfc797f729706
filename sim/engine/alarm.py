"""Waking a scheduler at a time when nothing else happens."""

import math

from simpy import Environment, Event

from sim.engine.endless import Calls
from sim.model.rounding import SLIVER_S, step_after
from sim.scheduling.notes import Notes
from sim.world.owners import Owners


class Alarm:
    """Rings for `call_again`, for a scheduler's period, and when monitoring shows the owners to waiting jobs."""

    def __init__(self, env: Environment, notes: Notes, owners: Owners, calls: Calls) -> None:
        self.env, self.notes, self._calls = env, notes, calls
        self._owners_step_s = owners.step_s if len(owners.devices) else None
        self._at_s, self._tick_s, self.rang = math.inf, math.inf, False

    def is_due(self, now: float) -> bool:
        """Once it `rang`, whether a time has come that the scheduler asked for. True only once for each."""
        self._calls.count(now)
        self.rang, wishes = False, self.notes.wishes
        due = [key for key, at_s in wishes.items() if at_s <= now + SLIVER_S]
        for key in due:
            del wishes[key]
        if ticked := self._tick_s <= now + SLIVER_S:
            self._tick_s = math.inf
        return bool(due) or ticked

    def set(self, now: float, jobs_wait: bool, periods_s: tuple[float, ...]) -> None:
        # A tick stands until it has rung, even if rounding puts some other event just before it.
        at_s = self._tick_s if periods_s else math.inf
        for period_s in periods_s:
            at_s = min(at_s, step_after(now + SLIVER_S, period_s))
        self._tick_s = at_s
        if self.notes.wishes:
            at_s = min(at_s, self.notes.next_call_s)
        if jobs_wait and self._owners_step_s:
            at_s = min(at_s, step_after(now, self._owners_step_s))
        if at_s < self._at_s:
            self._at_s = at_s
            self.env.timeout(max(at_s - now, 0), at_s).callbacks.append(self._ring)

    def _ring(self, timer: Event) -> None:
        if timer.value == self._at_s:
            self._at_s, self.rang = math.inf, True
