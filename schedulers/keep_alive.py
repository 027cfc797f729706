"""Putting idle devices to sleep after a fixed time. The autoscalers build on it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from schedulers.warm_first import WarmFirst
from sim import SLIVER_S, Cluster, Queue, Sleep, Wake

MOMENT_S = 1e-3
"""A device that has just come free stays awake at least this long, so that a waiting job can take it."""


class KeepAlive(WarmFirst):
    """Puts a device to sleep `keep_alive_s` after its last job.

    A subclass keeps a `wanted` number awake. A job that finds no free capacity on those still wakes another device.
    """

    parts = {**WarmFirst.parts, "revise": "put idle devices to sleep"}

    def __init__(
        self,
        keep_alive_s: float = 600.0,
        min_devices: int = 0,
        pools: Sequence[str] = (),
        patience: float = 1.0,
    ) -> None:
        """It manages the devices of `pools`, or else all, and keeps at least `min_devices` of them awake.

        It places jobs as `warm-first` does with this `patience`.
        """
        if not (keep_alive_s >= 0 and min_devices >= 0):
            raise ValueError("keep_alive_s and min_devices must be 0 or more")
        super().__init__(patience)
        self.keep_alive_s, self.min_devices, self.pools = keep_alive_s, min_devices, pools

    def setup(self, cluster: Cluster) -> None:
        super().setup(cluster)
        if unknown := set(self.pools) - set(cluster.pool):
            raise ValueError(f"there is no pool '{min(unknown)}'")
        listed = np.isin(cluster.pool, self.pools or cluster.pool)
        useful = listed & np.any([cluster.usable(name) for name in cluster.workloads], axis=0)
        self.managed = useful if useful.any() else listed
        self._useless = np.flatnonzero(listed & ~self.managed).tolist()
        self._woken_s = np.zeros(len(cluster))
        self._begun = False
        cluster.call_again(MOMENT_S)

    def wanted(self, queue: Queue, cluster: Cluster) -> int:
        """How many devices should be awake now."""
        return 0

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Wake | Sleep]:
        if not self._begun:  # from now on they draw their idle power, even those that never come to sleep
            self._begun = True
            yield Wake(np.flatnonzero(self.managed & ~cluster.asleep).tolist())
            yield Sleep([device for device in self._useless if cluster.idle_s[device] >= 0])
        asleep, present = cluster.asleep, self.managed & cluster.online
        surplus = int((present & ~asleep).sum()) - max(self.wanted(queue, cluster), self.min_devices)
        if surplus < 0 and len(woken := np.flatnonzero(present & asleep)[:-surplus]):
            yield Wake(woken.tolist())
            self._woken_s[woken] = cluster.now + cluster.boot_s[woken]
        elif surplus > 0:
            idle_s = cluster.idle_s
            idle = np.flatnonzero(present & ~asleep & (idle_s >= 0))
            left_s = max(self.keep_alive_s, MOMENT_S) - np.minimum(idle_s, cluster.now - self._woken_s)[idle]
            first = left_s.argsort(kind="stable")[:surplus]
            if len(due := idle[first[left_s[first] <= SLIVER_S]]):
                yield Sleep(due.tolist())
            if (soonest_s := left_s[first[len(due) :]].min(initial=math.inf)) < math.inf:
                cluster.call_again(cluster.now + soonest_s)
