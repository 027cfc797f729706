"""A reactive autoscaler, with the rule and the defaults of the Kubernetes Horizontal Pod Autoscaler."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from schedulers.keep_alive import KeepAlive
from schedulers.shared.measures import inverse, total
from sim import EPS, SLIVER_S, Cluster, Floats, Job, Placement, Queue

TOLERANCE = 0.1
"""Within this share of the target, the number of devices stays as it is."""


def desired(current: int, busy: float, target: float) -> int:
    """The devices that would bring the utilization to `target`, where jobs want `busy` devices."""
    if current and abs(busy / current / target - 1) <= TOLERANCE + EPS:
        return current
    return math.ceil(busy / target - EPS)


class TargetUtilization(KeepAlive):
    """Wakes devices and puts them to sleep so as to hold a `target` utilization, as a reactive autoscaler does.

    Utilization is what running and waiting jobs request of the scarcest resource, as a mean over the last period.
    """

    parts = {**KeepAlive.parts, "revise": "wake devices and put them to sleep, to hold a utilization"}

    def __init__(
        self,
        target: float = 0.7,
        period_s: float = 15.0,
        stabilization_s: float = 300.0,
        min_devices: int = 1,
        pools: Sequence[str] = (),
        patience: float = 1.0,
    ) -> None:
        """It scales up at once, and down only to the most that it has desired within `stabilization_s`."""
        if not (0 < target <= 1 and stabilization_s >= 0):
            raise ValueError("target must be above 0 and at most 1, and stabilization_s 0 or more")
        super().__init__(0.0, min_devices, pools, patience)
        self.target, self.period_s, self.stabilization_s = target, period_s, stabilization_s

    def setup(self, cluster: Cluster) -> None:
        super().setup(cluster)
        self._devices, self._per_device = (
            np.flatnonzero(self.managed),
            inverse(cluster.capacity[self.managed].mean(axis=0)),
        )
        self._busy = self._busy_s = self._seen_s = self._synced_s = 0.0
        self._waiting: dict[int, Floats] = {}
        self._asked = np.zeros(3)
        """What each waiting job requests, and all of them."""
        self._desired = deque([(0.0, len(self._devices))])
        """The time and the figure of each recent recommendation."""

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        super().on_start(placement, cluster)
        self._asked -= self._waiting.pop(placement.job.id, 0.0)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        super().on_withdraw(job, cluster)
        self._asked -= self._waiting.pop(job.id, 0.0)

    def wanted(self, queue: Queue, cluster: Cluster) -> int:
        now = cluster.now
        self._busy_s += self._busy * (now - self._seen_s)
        self._busy, self._seen_s = self._demand(queue, cluster), now
        if now + SLIVER_S >= self._synced_s + (self.period_s or 0):
            current = max(count for _, count in self._desired)
            self._desired.append((now, desired(current, self._busy_s / (now - self._synced_s), self.target)))
            self._busy_s, self._synced_s = 0.0, now
            while self._desired[0][0] < now - self.stabilization_s - SLIVER_S:
                self._desired.popleft()
        return max(count for _, count in self._desired)

    def _demand(self, queue: Queue, cluster: Cluster) -> float:
        """In devices."""
        for job in queue.arrived:
            if job in queue and job.id not in self._waiting and (cluster.usable(job) & self.managed).any():
                self._waiting[job.id] = total(job, [task.request for task in job.tasks])
                self._asked += self._waiting[job.id]
        asked = cluster.allocated_on(self._devices).sum(axis=0) + self._asked
        return float((asked * self._per_device).max())
