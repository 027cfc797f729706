"""Optimus (Peng et al., EuroSys 2018), by the rules of Pollux's simulator (Qiao et al., OSDI 2021)."""

import math
from collections.abc import Iterator

from schedulers.fastest_gpus import FastestGpus
from schedulers.shared.elastic import Elastics, scale_to, share_out
from schedulers.shared.measures import expected_s
from schedulers.shared.run_times import UNKNOWN_S
from sim import SLIVER_S, Cluster, Job, Placement, Preempt, Queue, Rescale, Resources, Space


class Optimus(FastestGpus):
    """Every elastic job gets its fewest instances, and each further one goes where it saves the most remaining time."""

    parts = {"place": "the fastest GPUs on the fewest nodes", "revise": "rescale by the time saved"}

    def __init__(self, period_s: float = 60.0) -> None:
        """Elastic jobs start and change their size only at multiples of `period_s`. Rigid jobs start when they fit."""
        super().__init__()
        if not 0 < period_s < math.inf:
            raise ValueError("period_s must be above 0")
        self.period_s = self._round_s = period_s
        self._elastics = Elastics()
        self.brings = [self._elastics]

    def place_within(
        self, room: Space, job: Job, sizes: tuple[Resources, ...], cluster: Cluster
    ) -> Placement | None:
        return None if job.tasks[0].elastic else super().place_within(room, job, sizes, cluster)

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Placement | Preempt | Rescale]:
        if abs(math.remainder(cluster.now, self._round_s)) > SLIVER_S or not (
            jobs := self._elastics.present(queue, cluster)
        ):
            return
        # A job that has outrun its prediction counts as having a period's work left.
        works_s = [UNKNOWN_S if (it := expected_s(each.job.tasks[0])) == math.inf else it for each in jobs]
        left_s = [
            max(work_s - each.done_s, 0.0) or self._round_s
            for work_s, each in zip(works_s, jobs, strict=True)
        ]

        def time_saved(index: int, size: int) -> tuple[float, int]:
            speeds = jobs[index].speeds[size - jobs[index].sizes.start :]
            return (left_s[index] * (1 / speeds[0] - 1 / speeds[1]) if speeds[1:2].any() else 0.0), size + 1

        yield from scale_to(jobs, share_out(jobs, time_saved, queue, cluster), cluster)
