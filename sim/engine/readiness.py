"""What a scheduler may know of sleeping devices and cached items."""

import numpy as np

from sim.engine.lifecycle import Lifecycle
from sim.model.arrays import Floats, Mask
from sim.model.job import Job


class Readiness:
    """Answers the `Cluster` members of the same names."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._env, self._sleepers, self._caches = lifecycle.env, lifecycle.sleepers, lifecycle.caches
        self._items = lifecycle.world.items
        self.has_cold_starts = bool(any(self._items.values()) or lifecycle.world.devices.boot_s.any())

    def asleep(self) -> Mask:
        return self._sleepers.asleep(self._env.now)

    def boot_s(self) -> Floats:
        return self._sleepers.boot_s(self._env.now)

    def idle_s(self) -> Floats:
        return np.asarray(self._env.now - self._sleepers.idle_since_s)

    def cached(self, job: Job) -> Mask:
        item, asleep = self._items[job.workload].get(job.needs), self.asleep()
        return self._caches.cached(item) & ~asleep if item else np.ones_like(asleep)

    def setup_s(self, job: Job) -> Floats:
        item, asleep = self._items[job.workload].get(job.needs), self.asleep()
        return self._caches.setup_s(item, self._sleepers.awake_s, asleep) if item else np.zeros(len(asleep))
