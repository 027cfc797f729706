"""The GPU-packing baseline of Weng et al. (ATC 2023)."""

import numpy as np

from schedulers.shared.measures import ties_broken
from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Resources


class GpuPacking(Greedy):
    """A GPU that is in use, else a device that is in use, else the idle device with the fewest GPUs."""

    parts = {"place": "GPUs in use"}

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        if not size.gpu:
            return cluster.lots[devices]
        cards = cluster.cards.take(devices, axis=0)
        fullest = np.where(cards + EPS >= min(size.gpu, 1), cards, np.inf).min(axis=1)
        idle = cluster.allocated_on(devices)[:, 2] < EPS
        on_used_device = np.where(fullest < 1 - EPS, 100 - np.floor(10 * fullest + EPS), 50)
        return ties_broken(np.where(idle, -cluster.capacity[devices, 2], on_used_device), devices, cluster)
