"""A job goes where it can start soonest: to a device that is awake and has its item."""

import numpy as np

from schedulers.shared.measures import until_ready_s
from sim import Cluster, Floats, Greedy, Ints, Job, Placement, Resources


class WarmFirst(Greedy):
    """Among equally warm devices it takes the first, so that the others can fall asleep.

    Among equally cold ones it takes the one that has gone longest without a start, whose items are least missed.
    """

    parts = {"place": "the least boot and set-up"}

    def setup(self, cluster: Cluster) -> None:
        self._started_s = np.full(len(cluster), -np.inf)

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        ready_s = until_ready_s(job, cluster)[devices]
        order = np.lexsort((np.where(ready_s > 0, self._started_s[devices], 0), ready_s))
        return -order.argsort().astype(float)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._started_s[list(placement.devices)] = cluster.now
