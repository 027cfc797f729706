"""The policy that makes the most of its predictor and forecaster. docs/forecast-driven.md has the method.

Each module beside this one holds one of its ideas. This one joins them into the stages of a policy.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from schedulers.forecast_driven.bill import Bill, Weighed
from schedulers.forecast_driven.deadlines import Deadlines
from schedulers.forecast_driven.following import Following
from schedulers.forecast_driven.held import Held
from schedulers.forecast_driven.overdue import Overdue
from schedulers.forecast_driven.placing import WORTH, Costs, slack_used
from schedulers.forecast_driven.pooling import Margin, Margins
from schedulers.forecast_driven.revising import Revising
from schedulers.forecast_driven.scaling import Scaling
from schedulers.forecast_driven.sizing import Sizer
from schedulers.shared.locality import fastest
from sim import (
    Cluster,
    Floats,
    Greedy,
    Ints,
    Job,
    Placement,
    Queue,
    Resources,
    Space,
    Task,
    Waiting,
    Waitlist,
)


class ForecastDriven(Greedy):
    """Sizes by the least expected cost, runs small jobs first without starving any, and places by time and lateness."""

    parts = {
        "order": "work × share",
        "reserve": "for an overdue job",
        "size": "by the least expected cost",
        "place": "by time and lateness, within a pooled margin",
        "revise": "follow the use, rescue jobs and empty devices, if asked",
    }

    def __init__(
        self,
        risk: float = 0.01,
        migrate: bool = False,
        resize: bool = False,
        memory_risk: float | None = None,
        dead_band: float = 0.2,
        weights: Mapping[Weighed, float] | None = None,
    ) -> None:
        """`risk` is the share of jobs that may be killed or badly slowed. `migrate` lets it move running jobs.

        With `resize` their allocations follow a forecast, and `risk` is also the share of their use that may exceed
        it. `memory_risk` sets that apart for memory. A change within `dead_band` of the mean allocation is not made.

        `weights` set `cost`, `energy` and `carbon` against `time`.
        """
        if not all(0 < each < 1 for each in (risk, risk if memory_risk is None else memory_risk)):
            raise ValueError("risk must lie between 0 and 1, such as 0.01")
        if not 0 <= dead_band < math.inf:
            raise ValueError("dead_band must be 0 or more")
        self.risk, self._migrates = risk, migrate  # a subclass may have a method of the plain name
        self._sizer, self._margins, self._deadlines = (
            Sizer(risk),
            Margins(self._margins_of),
            Deadlines(self._work_s),
        )
        self._overdue, self._held = Overdue(self._sizer), Held()
        self._costs = Costs(self._deadlines, Bill(weights or {}), packs=migrate)
        self._following = (
            Following((risk, memory_risk or risk), dead_band, self._sizer.experience) if resize else None
        )
        revising = Revising(self._following, migrate, self._margins, self._deadlines, self._work_s)
        self.brings = [
            self._sizer,
            self._overdue,
            Scaling(self._work_s),
            self._margins,
            self._deadlines,
            *filter(None, [self._following]),
            *[revising] * (migrate or resize),
        ]
        self.quantiles = self._sizer.quantiles
        self._lost: set[int] = set()
        """The waiting jobs that can no longer meet their deadlines."""
        self._too_late = False
        """Whether a deadline is why the last `place` failed."""

    def _work_s(self, job: Job) -> float:
        return self._sizer.of(job).work_s

    # Order

    def order(self, job: Job, cluster: Cluster) -> float:
        """A service does not end by running, so services go first, and the largest of them while it still fits."""
        return self._sizer.of(job).footprint * (-1 if job.service else 1)

    # Reserve

    def enlist(self, waiting: Waiting) -> None:
        self._overdue.enlist(waiting)
        self.loop.enlist(waiting)

    def serve(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        return self._overdue.serve(self.loop, cluster)

    # Size

    def size(self, task: Task, cluster: Cluster) -> Resources:
        return self._sizer.size_and_limit(task, "")[0]

    def size_job(self, job: Job, cluster: Cluster) -> Sequence[Resources]:
        sizes = self._sizer.of(job).sizes if self._sizes_jobs() else super().size_job(job, cluster)
        return self._following.first_sizes(job, sizes) if self._following else sizes

    def _sizes_jobs(self) -> bool:
        """False if another part sizes them, or a subclass."""
        return self.loop.slots.size is self and type(self).size is ForecastDriven.size

    # Place

    def _margins_of(self, job: Job, sizes: Sequence[Resources]) -> Sequence[Margin]:
        predicted = self._sizer.margins(job, sizes)
        return self._following.margins(job, predicted) if self._following else predicted

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        placement, self._too_late = None, False
        # In a full cluster most tries fail, and this says so soonest.
        if len(sizes) > 1 or cluster.pack(job, sizes):
            placement = self._best(self._margins.room(job, sizes), job, sizes, cluster)
        if placement is None and (padded := self._overdue.unpooled(job, cluster)):
            placement = self._best(cluster, job, padded, cluster)
        if placement is None:
            self._explain(job, sizes, cluster)
            return None
        is_new = self._sizes_jobs() and not cluster.ran_s(job)
        final = self._sizer.renewed(placement, sizes) if is_new else sizes
        return Placement(job, placement.devices, final, "the best balance of time, lateness and crowding")

    def place_within(
        self, room: Space, job: Job, sizes: tuple[Resources, ...], cluster: Cluster
    ) -> Placement | None:
        safe = Space(np.minimum(room.free, self._margins.room(job, sizes).free), room.cards)
        return self._best(safe, job, sizes, cluster)

    def _best(
        self, room: Space | Cluster, job: Job, sizes: Sequence[Resources], cluster: Cluster
    ) -> Placement | None:
        # A task's instances overshoot together, so they are spread. On GPU machines that would leave none whole.
        scatter, self._too_late = not any(size.gpu for size in sizes), False
        placement = room.pack(job, sizes, partial(self.score, job, cluster=cluster), scatter)
        # A gang's speed depends on all its devices together.
        if placement and job.profile and placement.devices[1:]:
            compact = fastest(room, job, sizes, cluster) or placement
            return max(compact, placement, key=lambda it: cluster.throughput(job, it.devices))
        if placement is None and len(sizes) > 1 and not self._too_late:
            return room.pack(job, sizes)  # its tasks may have got in each other's way
        return placement

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        cost, misses = self._costs.of(job, self._work_s(job), size, devices, cluster)
        self._too_late = misses > WORTH and misses > self._tolerance(job, cluster)
        return np.full(len(devices), -np.inf) if self._too_late else -cost

    def _tolerance(self, job: Job, cluster: Cluster) -> float:
        """The misses that a job may add, its own included. As its slack runs out, waiting costs that one for sure."""
        used = slack_used(job, self._work_s(job), cluster)
        if self._overdue.is_head(job) or (used == 1 and self.loop.slots.reserve is not self):
            return math.inf  # under another part's reservation, a job cannot give way
        if job.id in self._lost:  # its own miss is certain, so it may start where it harms no other
            return 1.0
        return min(WORTH + (1 - WORTH) * used, 1 - self.risk)

    def decline(self, waiting: Waiting, cluster: Cluster) -> None:
        job = waiting.job
        if not self._too_late or job.id in self._lost:
            self._held.hold(waiting)
        elif slack_used(job, self._work_s(job), cluster) < 1:
            super().decline(waiting, cluster)  # forecasts change at every step
        else:  # it goes behind all jobs that can still be on time, whose order is far below this
            self._lost.add(job.id)
            self.loop.add(waiting._replace(order=1e12 * (abs(waiting.order) + 1e-9)))
            cluster.call_again(cluster.next_step_s())  # this round may be past it, and no other may come

    def _explain(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> None:
        if not (cluster.explaining and cluster.pack(job, sizes)):
            return
        if not self._too_late:
            safe = self._margins.room(job, sizes).pack(job, sizes)
            why = (
                "its links are busy"
                if safe
                else "the free capacity would leave too small a margin for its risk"
            )
        elif slack_used(job, self._work_s(job), cluster) < 1:
            why = "it or another job might well be late on every device that fits it, and it can still wait"
        else:
            why = "it would be late or make others late, so it gives way to jobs that can be on time"
        cluster.explain(job, why)

    # Events

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        self._deadlines.update()
        for waiting in self._held.restore(cluster):
            self.loop.add(waiting)

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        self._held.set_alarm(cluster)
        # `revise` has not seen the jobs that have just started.
        if self._migrates and self._deadlines.watching:
            cluster.call_again(cluster.next_step_s())
        return ()

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._held.started(placement.job)
        self._lost.discard(placement.job.id)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._held.discard(job)
