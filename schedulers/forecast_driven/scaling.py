"""Elastic jobs: each further GPU goes to the job that it brings nearest to its end."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from schedulers.shared.elastic import Elastic, Elastics, scale_to, share_out
from schedulers.shared.run_times import UNKNOWN_S
from sim import SLIVER_S, Cluster, Floats, Job, Part, Placement, Preempt, Queue, Rescale


class Scaling(Part):
    """Maximises the sum over jobs of √(1 ÷ the time left). That favours short jobs, but not at any price."""

    dormant = True

    def __init__(self, work_s: Callable[[Job], float]) -> None:
        self._work_s, self._elastics = work_s, Elastics()
        self.brings = [self._elastics]

    def setup(self, cluster: Cluster) -> None:
        self.dormant = not cluster.has_elastic_jobs

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Placement | Preempt | Rescale]:
        if not (jobs := sorted(self._elastics.present(queue, cluster), key=self._left_s)):
            return
        worth = [self._worth(each, cluster) for each in jobs]

        def best_step(index: int, size: int) -> tuple[float, int]:
            """It looks past sizes that straddle nodes, or that would cost a pause."""
            ahead = worth[index][size - jobs[index].sizes.start :]
            gains = np.append((ahead[1:] - ahead[0]) / np.arange(1, len(ahead)), 0.0)
            return float(gains.max()), size + 1 + int(gains.argmax())

        def pays(each: Elastic, speed: float) -> bool:
            now = self._elastics.speed(each.job)
            return self._left_s(each) * (1 / now - 1 / speed) > cluster.pause_s(each.job) + SLIVER_S

        yield from scale_to(jobs, share_out(jobs, best_step, queue, cluster), cluster, pays)
        if pause_s := max((cluster.pause_s(each.job) for each in jobs if cluster.vacating()), default=0.0):
            cluster.call_again(cluster.now + pause_s)  # some capacity comes free only once a job has saved

    def _left_s(self, each: Elastic) -> float:
        """A job that has outrun its prediction may go on for as long as it has outrun it."""
        work_s = UNKNOWN_S if math.isnan(work_s := self._work_s(each.job)) else work_s
        return max(abs(work_s - each.done_s), 1.0)

    def _worth(self, each: Elastic, cluster: Cluster) -> Floats:
        pauses = each.instances and (np.array(each.sizes) != each.instances)
        time_s = self._left_s(each) / each.speeds.clip(1e-12) + cluster.pause_s(each.job) * pauses
        return np.asarray(1 / np.sqrt(time_s))
