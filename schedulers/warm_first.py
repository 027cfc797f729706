"""Placement that avoids cold starts."""

import math

import numpy as np

from schedulers.shared.measures import until_ready_s
from schedulers.shared.patience import Patient
from sim import Cluster, Floats, Ints, Job, Placement, Resources


class WarmFirst(Patient):
    """A job goes where it can start soonest: to a device that is awake and has its item.

    Among equally warm devices it takes the first, so that the others can fall asleep.
    Among equally cold ones it takes the one that has gone longest without a start, whose items are least missed.
    """

    parts = {"place": "the least boot and set-up"}

    def __init__(self, patience: float = 1.0) -> None:
        """A job waits for a warmer device that is busy, for at most `patience` × the time that it would save."""
        if not 0 <= patience < math.inf:
            raise ValueError("patience must be 0 or more")
        self.patience = patience

    def setup(self, cluster: Cluster) -> None:
        super().setup(cluster)
        self._started_s, self._vacant = np.full(len(cluster), -np.inf), cluster.vacant()

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        ready_s = until_ready_s(job, cluster)[devices]
        order = np.lexsort((np.where(ready_s > 0, self._started_s[devices], 0), ready_s))
        return -order.argsort().astype(float)

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        placement = super().place(job, sizes, cluster)
        if not (placement and self.patience and cluster.has_cold_starts):
            return placement
        ready_s = until_ready_s(job, cluster)
        if not (cold_s := ready_s[list(placement.devices)].max()):
            return placement
        later = self._vacant.pack(
            job, sizes, lambda _, it: np.where(cluster.online[it], -ready_s[it], -np.inf)
        )
        saved_s = cold_s - ready_s[list((later or placement).devices)].max()
        return (
            None
            if self.waits(job, self.patience * saved_s, "it waits for a warmer device", cluster)
            else placement
        )

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._started_s[list(placement.devices)] = cluster.now
