"""Dominant resource fairness, with shares as the `DRFSorter` of Apache Mesos computes them."""

from collections import defaultdict

import numpy as np

from schedulers.shared.measures import total
from schedulers.shared.scales import once_per_workload, per_contested_capacity
from sim import Cluster, Floats, Greedy, Job, Placement, Running


class Drf(Greedy):
    """The user whose largest share of any resource is smallest goes next."""

    parts = {"order": "dominant share"}

    reorder = True

    def __init__(self) -> None:
        self.ranks_users = type(self).order is Drf.order
        self._running: dict[int, tuple[str, Floats]] = {}
        """By job, its user and its shares of the cluster."""
        self._shares: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
        self._dominant: dict[str, float] = {}
        self._seniors: dict[int, float] = {}
        """By running job, the dominant share of its user's jobs that started before it. Empty after any change."""

    def order(self, job: Job, cluster: Cluster) -> float:
        """A running job ranks as if it and its user's later jobs waited. Otherwise users would preempt in turn."""
        if job.id not in self._running:
            return self._dominant.get(job.user, 0.0)
        if not self._seniors:
            held: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
            for key, (user, shares) in self._running.items():
                self._seniors[key], held[user] = _dominant(held[user]), held[user] + shares
        return self._seniors[job.id]

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._book(placement.job, total(placement.job, placement.sizes or ()), cluster)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        user, shares = self._running.pop(job_id)
        self._charge(user, -shares)

    def on_resize(self, running: Running, cluster: Cluster) -> None:
        user, shares = self._running[running.job.id]
        self._charge(user, -shares)
        allocation = np.sum([hold.size.scaled(hold.number) for hold in running.holds], axis=0)
        self._book(running.job, allocation, cluster)

    on_move = on_resize

    @once_per_workload
    def _per_unit(self, job: Job, cluster: Cluster) -> Floats:
        return per_contested_capacity(job, cluster)

    def _book(self, job: Job, allocation: Floats, cluster: Cluster) -> None:
        self._running[job.id] = job.user, allocation * self._per_unit(job, cluster)
        self._charge(*self._running[job.id])

    def _charge(self, user: str, shares: Floats) -> None:
        self._shares[user] += shares
        self._dominant[user] = _dominant(self._shares[user])
        self._seniors.clear()


def _dominant(shares: Floats) -> float:
    return float(round(max(shares.tolist()), 12))  # rounding must not break a tie
