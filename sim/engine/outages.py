"""Devices going and returning, as a process for each."""

import math
from collections import Counter
from collections.abc import Generator
from typing import Any

from simpy import Environment, Event

from sim.engine.lifecycle import Lifecycle
from sim.model.allocations import Allocations
from sim.world.churn import DeviceChurn, churn_of
from sim.world.world import World


class Outages:
    """Follows the world's churn, and keeps a log of the absences."""

    def __init__(self, env: Environment, room: Allocations, lifecycle: Lifecycle) -> None:
        self.env, self.room, self.lifecycle = env, room, lifecycle
        self.absences: list[list[float]] = []
        """A device, when it went and when it returned."""
        self.gone_for_good: list[int] = []
        self.patience_s = 0.0
        """How long it may take until a device that is away has surely had its chance to return."""
        self._causes: Counter[int] = Counter()  # two may overlap
        self._current: dict[int, list[float]] = {}

    def start(self, world: World) -> None:
        for each in churn_of(world):
            self.patience_s = max(self.patience_s, (each.churn.at or 0) + 20 * (each.churn.down or 0))
            self.env.process(self._follow(each))

    def _follow(self, each: DeviceChurn) -> Generator[Event, Any, None]:
        device, churn, spells = each
        for up_s, down_s in spells:
            if up_s:
                yield self.env.timeout(up_s)
                yield self.env.timeout(0)  # a job that ends at this very time gets to end
            self._causes[device] += 1
            if self._causes[device] == 1:
                self._current[device] = [device, self.env.now, math.inf]
                self.absences.append(self._current[device])
                self.lifecycle.lose_device(device, notice=churn.kind == "leave")
                self.room.go_down(device)
            if math.isinf(down_s):
                self.gone_for_good.append(device)
                return
            yield self.env.timeout(down_s)
            self._causes[device] -= 1
            if not self._causes[device]:
                self._current.pop(device)[2] = self.env.now
                self.room.come_up(device)
