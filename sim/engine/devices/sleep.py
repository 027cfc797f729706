"""Devices that sleep and boot. Falling asleep is no event: it follows from how long a device has held no job."""

import math
from collections.abc import Sequence

import numpy as np

from sim.model.arrays import Floats, Mask
from sim.model.devices import Devices
from sim.model.rounding import SLIVER_S

Spans = list[tuple[float, float, float]]
"""A device, since when, and until when."""


class Sleepers:
    """When each device sleeps. A job that comes just as `keep_alive` runs out still finds its device awake."""

    def __init__(self, devices: Devices, idle_since_s: Floats) -> None:
        """`idle_since_s` is kept up by the execution, and is infinite while a device holds a job."""
        self._keep_alive_s, self._boot_s, self.idle_since_s = (
            devices.keep_alive_s,
            devices.boot_s,
            idle_since_s,
        )
        self.managed = np.isfinite(devices.keep_alive_s)
        """The devices with a `keep_alive`, and those that a policy has woken or put to sleep."""
        self.any = bool(self.managed.any())
        self.awake_s = np.zeros(len(devices))
        """When each device's last boot ended, or will end."""
        self._put_to_sleep_s = np.full(len(devices), math.inf)
        self._spans: Spans = []

    def _falls_asleep_s(self, devices: int | slice = slice(None)) -> Floats:
        idle_s = np.maximum(self.idle_since_s[devices], self.awake_s[devices])
        return np.asarray(np.minimum(idle_s + self._keep_alive_s[devices], self._put_to_sleep_s[devices]))

    def asleep(self, now: float, devices: int | slice = slice(None)) -> Mask:
        return np.asarray(
            (self._falls_asleep_s(devices) < now - SLIVER_S) | (self._put_to_sleep_s[devices] <= now)
        )

    def boot_s(self, now: float) -> Floats:
        return np.where(self.asleep(now), self._boot_s, np.maximum(self.awake_s - now, 0))

    def wake(self, device: int, now: float) -> bool:
        """Returns whether the device was asleep."""
        if slept := bool(self.asleep(now, device)):
            self._spans.append((device, float(self._falls_asleep_s(device)), now))
            self._put_to_sleep_s[device], self.awake_s[device] = math.inf, now + self._boot_s[device]
        else:
            self.awake_s[device] = max(self.awake_s[device], now)
        return slept

    def put_to_sleep(self, devices: Sequence[int], now: float) -> None:
        self._put_to_sleep_s[devices] = np.minimum(self._put_to_sleep_s[devices], now)

    def manage(self, devices: Sequence[int]) -> None:
        self.managed[devices], self.any = True, True

    def spans(self, now: float) -> Spans:
        """Every sleep so far. Those that last have no end."""
        since_s = self._falls_asleep_s()
        return self._spans + [
            (device, since_s.item(device), math.inf) for device in np.flatnonzero(self.asleep(now)).tolist()
        ]
