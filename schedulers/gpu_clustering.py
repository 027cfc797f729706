"""The GPU-clustering baseline of Weng et al. (ATC 2023)."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from schedulers.shared.measures import ties_broken
from schedulers.shared.running import ByRunningJob
from schedulers.shared.scales import once_per_workload, per_largest_device
from sim import Cluster, Floats, Greedy, Ints, Job, Placement, Queue, Resources


class GpuClustering(Greedy):
    """Keeps tasks of one class together: those that share a card, and those with so many whole cards."""

    _keeps_books = True

    def __init__(self) -> None:
        self._running: ByRunningJob[list[tuple[int, int]]] = ByRunningJob()
        """The class and the device of each instance that has a GPU."""
        self._counts: dict[int, Floats] = {}
        """By class, its instances on each device."""

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        for kind, device in chain.from_iterable(self._running.drop_stopped(cluster)):
            self._counts[kind][device] -= 1
        for placement in super().schedule(queue, cluster):
            job, devices, sizes, _ = placement
            each = (
                size for task, size in zip(job.tasks, sizes or (), strict=True) for _ in range(task.instances)
            )
            self._running[job.id] = [
                (int(it.gpu), at) for it, at in zip(each, devices, strict=True) if it.gpu
            ]
            for kind, device in self._running[job.id]:
                self._counts.setdefault(kind, np.zeros(len(cluster)))[device] += 1
            yield placement

    @once_per_workload
    def _per_card(self, job: Job, cluster: Cluster) -> float:
        return per_largest_device(job, cluster).item(2)

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        if not size.gpu:
            return cluster.lots[devices]
        alike, others = np.zeros((2, len(devices)), bool)
        for kind, counts in self._counts.items():
            (alike if kind == int(size.gpu) else others)[counts[devices] > 0] = True
        fullness = 1 - cluster.free[devices, 2] * self._per_card(job, cluster)
        return ties_broken(50 * alike + 25 * ~others + np.floor(25 * fullness + 1e-9), devices, cluster)
