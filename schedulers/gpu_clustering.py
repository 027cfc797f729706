"""The GPU-clustering baseline of Weng et al. (ATC 2023)."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from schedulers.shared.measures import ties_broken
from schedulers.shared.scales import once_per_workload, per_largest_device
from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Placement, Resources, Running


class GpuClustering(Greedy):
    """Keeps tasks of one class together: those that share a GPU, and those with so many whole GPUs."""

    parts = {"place": "beside like tasks"}

    def setup(self, cluster: Cluster) -> None:
        self._running: dict[int, list[tuple[int, int]]] = {}
        """By job, the class and the device of each instance that has a GPU."""
        self._counts: dict[int, Floats] = defaultdict(lambda: np.zeros(len(cluster)))
        """By class, its instances on each device."""

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        job, devices, sizes, _ = placement
        each = (
            size for task, size in zip(job.tasks, sizes or (), strict=True) for _ in range(task.instances)
        )
        self._book(job, zip(each, devices, strict=True))

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        for kind, device in self._running.pop(job_id):
            self._counts[kind][device] -= 1

    def on_move(self, running: Running, cluster: Cluster) -> None:
        self.on_stop(running.job.id, cluster)
        self._book(running.job, [(it.size, it.device) for it in running.holds for _ in range(it.number)])

    on_resize = on_move

    def _book(self, job: Job, instances: Iterable[tuple[Resources, int]]) -> None:
        self._running[job.id] = [(int(size.gpu), device) for size, device in instances if size.gpu]
        for kind, device in self._running[job.id]:
            self._counts[kind][device] += 1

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
        return ties_broken(50 * alike + 25 * ~others + np.floor(25 * fullness + EPS), devices, cluster)
