"""When devices go and return. The times depend on the seed and the device, never on the policy."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.errors import ContinuumError
from sim.model.devices import Devices
from sim.model.draws import stream
from sim.scenario.pools import Churn
from sim.scenario.schema import Scenario


class Outages:
    def __init__(
        self, env: Environment, went: Callable[[int, bool], None], returned: Callable[[int], None]
    ) -> None:
        """`went` is told the device, and whether it gave notice."""
        self.env, self.went, self.returned = env, went, returned
        self.absences: list[list[float]] = []
        """A device, when it went and when it returned."""
        self.patience_s = 0.0
        """How long it may take until a device that is away has surely had its chance to return."""
        self._gone: set[int] = set()
        self._causes: dict[int, int] = {}
        self._current: dict[int, list[float]] = {}

    def start(self, scenario: Scenario, devices: Devices, seed: int) -> None:
        for name, pool in scenario.pools.items():
            members = np.flatnonzero(devices.pool == name).tolist()
            for index, churn in enumerate(pool.churn):
                if max(churn.devices, default=0) >= len(members):
                    raise ContinuumError(
                        f"pools.{name}.churn: its devices are numbered from 0 to {len(members) - 1}."
                    )
                self.patience_s = max(self.patience_s, (churn.at or 0) + 20 * (churn.down or 0))
                for member in churn.devices or range(len(members)):
                    spells = _spells(churn, seed, f"churn {index} of {name}/{member}")
                    self.env.process(self._follow(members[member], spells, churn.kind == "leave"))

    @property
    def gone(self) -> list[int]:
        """The devices that have gone for good."""
        return sorted(self._gone)

    def _follow(
        self, device: int, spells: Iterator[tuple[float, float]], notice: bool
    ) -> Generator[Event, Any, None]:
        for up_s, down_s in spells:
            if up_s:
                yield self.env.timeout(up_s)
                yield self.env.timeout(0)  # a job that ends at this very time gets to end
            self._causes[device] = self._causes.get(device, 0) + 1  # two causes may overlap
            if self._causes[device] == 1:
                self._current[device] = [device, self.env.now, math.inf]
                self.absences.append(self._current[device])
                self.went(device, notice)
            if math.isinf(down_s):
                self._gone.add(device)
                return
            yield self.env.timeout(down_s)
            self._causes[device] -= 1
            if not self._causes[device]:
                self._current.pop(device)[2] = self.env.now
                self.returned(device)


def _spells(churn: Churn, seed: int, purpose: str) -> Iterator[tuple[float, float]]:
    """Pairs of a time up and a time down."""
    if churn.up is None:
        yield churn.at or 0.0, churn.down or math.inf
        return
    rng, mean = stream(seed, purpose), math.gamma(1 + 1 / churn.shape)
    while True:
        up, down = (rng.weibull(churn.shape, 2) / mean).tolist()
        yield churn.up * up, (churn.down or math.inf) * down
