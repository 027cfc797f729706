"""What `forecast-driven` does to running jobs, if it may resize or migrate them."""

import operator
from collections.abc import Callable, Iterator

from schedulers.forecast_driven.deadlines import Deadlines
from schedulers.forecast_driven.following import Following
from schedulers.forecast_driven.pooling import Margins
from schedulers.forecast_driven.rescue import Rescue
from schedulers.shared.emptying import Emptying
from schedulers.shared.resizing import Rounds, growth, lacks_memory
from sim import Cluster, Job, Migrate, Part, Preempt, Queue, Resize, Resources, Running


class Revising(Part):
    """Follows the jobs' use, rescues jobs from owners, and empties GPUs and devices."""

    def __init__(
        self,
        following: Following | None,
        migrate: bool,
        margins: Margins,
        deadlines: Deadlines,
        work_s: Callable[[Job], float],
    ) -> None:
        self._following, self._margins, self._deadlines, self._work_s = following, margins, deadlines, work_s
        self._rescue = Rescue(deadlines, margins.room) if migrate else None

    def setup(self, cluster: Cluster) -> None:
        self._emptying, self._rounds = (
            None,
            self._following.rounds if self._following else Rounds(cluster, None),
        )
        if self._rescue and not cluster.has_owner.all():
            self._emptying = Emptying(self._work_s, self._rounds, cluster)

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Preempt | Resize | Migrate]:
        self._deadlines.update()
        for running, sizes in self._following.changes(queue) if self._following else ():
            yield self._resized(running, sizes, cluster)
        if self._rescue:
            yield from self._rescue.moves(cluster)
        if self._emptying:
            yield from self._emptying.gpus(queue, cluster)
            yield from self._emptying.devices(self._margins.headroom, cluster)

    def _resized(
        self, running: Running, sizes: list[Resources], cluster: Cluster
    ) -> Preempt | Resize | Migrate:
        """A job that outgrows its device, or grows into the margin that is kept there, moves if it may."""
        job, hold = running.job, running.holds[0]
        sizes, fitting = growth(running, sizes, cluster)
        if self._emptying:
            grows = any(map(operator.gt, sizes[hold.task], hold.size))
            cramped = fitting is not sizes or (grows and self._margins.is_crowded(hold.device))
            if cramped and (
                move := self._emptying.refuge(running, sizes, self._margins.room(job, sizes), cluster)
            ):
                return move
        if (
            cluster.enforcement == "strict"
            and lacks_memory(fitting, sizes)
            and self._rounds.may_preempt(job, cluster)
        ):
            return Preempt(job, "it needs more memory than its device has left, and would be killed")
        return Resize(job, fitting)
