"""Virtual time, as in weighted fair queueing: one clock for all the jobs that are short of a device's cores.

Each of them gets cores in proportion to its weight, so a start or an end changes all their paces by one factor.
On a clock that runs at that factor their paces stay as they are, and so does the order of their milestones.
"""

import heapq
from itertools import count
from typing import NamedTuple

from simpy import Environment, Event

LONGEST_S = 1e6
"""A clock is replaced once its reading ÷ its rate exceeds this, so that rounding stays below a nanosecond."""


class VirtualClock:
    """Its `rate` is the cores that each unit of weight gets."""

    def __init__(self, env: Environment) -> None:
        self._env, self.rate, self._reading, self._read_s = env, 0.0, 0.0, 0.0
        self._due: list[tuple[float, int, Event, object]] = []
        self._serials = count()
        self._timer: Event | None = None

    def reading(self, now: float) -> float:
        return self._reading + self.rate * (now - self._read_s)

    def at_rate(self, rate: float) -> "VirtualClock":
        """The clock that runs at this rate from now on."""
        if (reading := self.reading(now := self._env.now)) > LONGEST_S * rate:
            return VirtualClock(self._env).at_rate(rate)
        if rate != self.rate:
            self.rate, self._reading, self._read_s = rate, reading, now
            self._set_timer()
        return self

    def event_at(self, reading: float, value: object) -> Event:
        heapq.heappush(self._due, (reading, next(self._serials), event := self._env.event(), value))
        if self._due[0][2] is event:
            self._set_timer()
        return event

    def _set_timer(self) -> None:
        self._timer = None
        if self._due and self.rate:
            delay = (self._due[0][0] - self.reading(self._env.now)) / self.rate
            self._timer = self._env.timeout(max(delay, 0.0))
            self._timer.callbacks.append(self._ring)

    def _ring(self, timer: Event) -> None:
        if timer is self._timer:
            reading = self._due[0][0]
            while self._due and self._due[0][0] == reading:
                *_, event, value = heapq.heappop(self._due)
                event.succeed(value)
            self._set_timer()


class VirtualPace(NamedTuple):
    """An attempt does so much `work` in each unit of a clock's time, from a `reading` on."""

    clock: VirtualClock
    work: float
    reading: float
    progress: float
    idle_s: float
    """The attempt's `progress` and `idle_s` at that reading."""

    def work_by(self, now: float) -> float:
        return self.work * (self.clock.reading(now) - self.reading)

    def reading_at(self, progress: float) -> float:
        return self.reading + (progress - self.progress) / self.work
