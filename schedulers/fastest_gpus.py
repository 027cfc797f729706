"""The fastest GPUs on the fewest nodes, with delay scheduling as an option."""

import math
from collections.abc import Sequence

from schedulers.shared.locality import fastest
from schedulers.shared.patience import Patient
from sim import EPS, Cluster, Job, Placement, Resources, Space


class FastestGpus(Patient):
    """A job goes where its profile gives the highest throughput, and may wait a while for a better place."""

    parts = {"place": "the fastest GPUs on the fewest nodes"}

    def __init__(self, delay_s: float = 0.0) -> None:
        """Until `delay_s` after its submission, a job accepts only the throughput of the empty cluster."""
        if not 0 <= delay_s < math.inf:
            raise ValueError("delay_s must be 0 or more")
        self.delay_s = delay_s

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        return self.place_within(cluster.plan(), job, sizes, cluster)

    def place_within(
        self, room: Space, job: Job, sizes: tuple[Resources, ...], cluster: Cluster
    ) -> Placement | None:
        placement = self.best_in(room, job, sizes, cluster)
        if placement and cluster.now < job.submit_s + self.delay_s:
            ideal = self.best_in(cluster.vacant(), job, sizes, cluster) or placement
            here, best = (cluster.throughput(job, it.devices) for it in (placement, ideal))
            if here < best * (1 - EPS) and self.waits(
                job, self.delay_s, "it waits for faster GPUs or fewer nodes", cluster
            ):
                return None
        return placement

    def best_in(
        self, room: Space | Cluster, job: Job, sizes: Sequence[Resources], cluster: Cluster
    ) -> Placement | None:
        return fastest(room, job, sizes, cluster)
