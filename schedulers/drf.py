"""Dominant resource fairness, with shares as the `DRFSorter` of Apache Mesos computes them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from schedulers.shared.measures import total
from schedulers.shared.running import ByRunningJob
from schedulers.shared.scales import once_per_workload, per_contested_capacity
from sim import Cluster, Floats, Greedy, Job, Placement, Queue


class Drf(Greedy):
    """The user whose largest share of any resource is smallest goes next."""

    reorder = _keeps_books = True

    def __init__(self) -> None:
        self._running: ByRunningJob[tuple[str, Floats]] = ByRunningJob()
        self._shares: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
        self._dominant: dict[str, float] = {}

    def order(self, job: Job, cluster: Cluster) -> float:
        return self._dominant.get(job.user, 0.0)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        for user, shares in self._running.drop_stopped(cluster):
            self._charge(user, -shares)
        for placement in super().schedule(queue, cluster):
            job = placement.job
            self._running[job.id] = job.user, total(job, placement.sizes or ()) * self._per_unit(job, cluster)
            self._charge(*self._running[job.id])
            yield placement

    @once_per_workload
    def _per_unit(self, job: Job, cluster: Cluster) -> Floats:
        return per_contested_capacity(job, cluster)

    def _charge(self, user: str, shares: Floats) -> None:
        self._shares[user] += shares
        self._dominant[user] = round(max(self._shares[user].tolist()), 12)  # rounding must not break a tie
