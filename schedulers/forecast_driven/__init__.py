"""The policy that makes the most of its predictor and forecaster. docs/forecast-driven.md has the method."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from schedulers.forecast_driven.bill import Bill, Weighed
from schedulers.forecast_driven.costs import expected_costs, work_and_time_left
from schedulers.forecast_driven.deadlines import Deadlines, Progress
from schedulers.forecast_driven.following import Following
from schedulers.forecast_driven.held import Held
from schedulers.forecast_driven.lost import Lost, can_wait
from schedulers.forecast_driven.packing import WAKING, Packing, in_use
from schedulers.forecast_driven.pooling import Margin, Margins
from schedulers.forecast_driven.rescue import Rescue
from schedulers.forecast_driven.risk import Sizer
from schedulers.shared.measures import there_and_back_s
from schedulers.shared.resizing import growth, held_sizes, lacks_memory
from schedulers.shared.run_times import UNKNOWN_S, Hosts
from schedulers.shared.scales import once_per_workload
from sim import (
    Cluster,
    Floats,
    Greedy,
    Ints,
    Job,
    Migrate,
    Part,
    Placement,
    Preempt,
    Queue,
    Resize,
    Resources,
    Running,
    Space,
    Task,
    Waiting,
)

PATIENCE_S = 1800.0
"""A job starves if it has waited for its margin this long, and longer than it would run."""
Revision = Preempt | Resize | Migrate


class Revising(Part):
    """Acts on running jobs. It is a part of its own, so that a policy which only places is not called for that."""

    def __init__(self, revisions: Callable[[Cluster], Iterable[Revision]]) -> None:
        self._revisions = revisions

    def revise(self, queue: Queue, cluster: Cluster) -> Iterable[Revision]:
        return self._revisions(cluster)


class ForecastDriven(Greedy):
    """Right-sizes with pooled risk, runs short jobs first, and places by expected finish and deadline."""

    parts = {
        "order": "work × share",
        "size": "by risk",
        "place": "by time and lateness",
        "revise": "follow the use, rescue and empty devices, if asked",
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
        self.risk, self.memory_risk, self.dead_band = risk, memory_risk, dead_band
        self._bill = Bill(weights or {})
        self._migrates, self._resizes = migrate, resize  # a subclass may have methods of the plain names
        self.monitors_jobs = self.monitors_jobs or resize
        self.brings = [Revising(self._revisions)] * (migrate or resize)
        self._sizer, self._held, self._lost = Sizer(risk), Held(), Lost()
        self._would_be_late = False
        """Whether that is why the last `place` failed."""
        self.quantiles = tuple(dict.fromkeys(self._sizer.levels))

    def setup(self, cluster: Cluster) -> None:
        self._margins, self._deadlines = Margins(cluster), Deadlines(cluster)
        self._rescue = Rescue(self._deadlines, partial(self._room_for, cluster=cluster))
        risks = self.risk, self.memory_risk or self.risk
        self._following = Following(cluster, risks, self.dead_band) if self._resizes else None
        packs = self._migrates and not cluster.has_owner.all()
        self._packing = Packing(self._work_s, self._margins.headroom) if packs else None

    def _revisions(self, cluster: Cluster) -> Iterator[Revision]:
        self._deadlines.update()
        for running, sizes in self._following.changes() if self._following else ():
            yield self._resized(running, sizes, cluster)
        if self._migrates:
            yield from self._rescue.moves(cluster)
        if self._packing:
            yield from self._packing.emptying(cluster)

    def _resized(self, running: Running, sizes: list[Resources], cluster: Cluster) -> Revision:
        """A job that outgrows its device, or grows into the margin that is kept there, moves if it may."""
        job, hold = running.job, running.holds[0]
        sizes, fitting = growth(running, sizes, cluster)
        grows = any(map(operator.gt, sizes[hold.task], hold.size))
        cramped = fitting is not sizes or (grows and self._margins.is_crowded(hold.device))
        if (
            self._packing
            and cramped
            and (move := self._packing.refuge(running, sizes, self._room_for(job, sizes, cluster), cluster))
        ):
            return move
        if cluster.enforcement == "strict" and lacks_memory(fitting, sizes):
            return Preempt(job, "it needs more memory than its device has left, and would be killed")
        return Resize(job, fitting)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        job, devices, sizes, _ = placement
        if job.deadline_s < math.inf:
            self._watch(job, devices, cluster)
        if margins := self._margins_of(job, sizes or (), cluster):
            self._margins.add(job, devices, sizes or (), margins)
        self._held.started(job)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._margins.remove(job_id)
        self._deadlines.remove(job_id)

    def on_resize(self, running: Running, cluster: Cluster) -> None:
        if (job := running.job) in self._margins:
            self._margins.resize(job, sizes := held_sizes(running), self._margins_of(job, sizes, cluster))

    def on_move(self, running: Running, cluster: Cluster) -> None:
        job, sizes = _as_it_runs(running), held_sizes(running)
        devices = [hold.device for hold in running.holds for _ in range(hold.number)]
        if job.deadline_s < math.inf:
            self._watch(job, devices, cluster)
        if job in self._margins:
            self._margins.add(job, devices, sizes, self._margins_of(job, sizes, cluster))

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._held.discard(job)
        self._lost.discard(job)

    def _margins_of(self, job: Job, sizes: Sequence[Resources], cluster: Cluster) -> list[Margin]:
        """One for each task, or none if the job shares no risk with others."""
        if cluster.enforcement == "strict":
            return []
        predicted = self._sizer.margins(job, sizes) if job.tasks[0].predictions is not None else []
        return self._following.margins(job, predicted) if self._following else predicted

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        self._deadlines.update()
        self._sizer.learn(queue.arrived, len(cluster.stopped))
        for waiting in (*self._held.restore(cluster), *self._lost.restore(cluster)):
            self.loop.add(waiting)

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        if self._lost.jobs:
            yield from self._lost.serve(self.loop.place, cluster)
        self._held.set_alarm(cluster)
        if self._migrates and self._deadlines:  # `revise` has not seen the jobs that have just started
            cluster.call_again(cluster.next_step_s())

    def _watch(self, job: Job, devices: Sequence[int], cluster: Cluster) -> None:
        """Follow the progress of a job with a deadline, which has just been placed or moved."""
        if progress := self._deadlines.progress(job):
            self._deadlines.add(job, devices, progress, cluster.now)
        elif cluster.has_owner[list(devices)].any() and not math.isnan(work_s := self._work_s(job)):
            start_s = cluster.now + cluster.transfer_s(job.inputs)[list(devices)].max()
            self._deadlines.add(job, devices, Progress(work_s), start_s)

    def _room_for(self, job: Job, sizes: Sequence[Resources], cluster: Cluster) -> Space | Cluster:
        margins = self._margins_of(job, sizes, cluster)
        return self._margins.room(job, sizes, margins, self._sizer.caution) if margins else cluster

    def decline(self, waiting: Waiting, cluster: Cluster) -> None:
        job = waiting.job
        if self._would_be_late:  # forecasts change at every step
            if can_wait(job, self._work_s(job), cluster):
                super().decline(waiting, cluster)
            else:
                self._lost.hold(waiting, cluster)
            return
        if cluster.now - job.submit_s > max(self._work_s(job, UNKNOWN_S), PATIENCE_S):
            self._sizer.waive(job)
        self._held.hold(waiting)

    def size(self, task: Task, cluster: Cluster) -> Resources:
        return self._sizer.size(task, cluster)

    def size_job(self, job: Job, cluster: Cluster) -> Sequence[Resources]:
        sizes = super().size_job(job, cluster)
        return self._following.first_sizes(job, sizes) if self._following else sizes

    def order(self, job: Job, cluster: Cluster) -> float:
        """Its work times its largest share of the cluster: how much it holds the others up."""
        sizes = [self.loop.slots.size.size(task, cluster).scaled(task.instances) for task in job.tasks]
        totals = self._totals(job, cluster)
        share = max(sum(amounts) / total for *amounts, total in zip(*sizes, totals, strict=True))
        return float(self._work_s(job, UNKNOWN_S) * share)

    @once_per_workload
    def _totals(self, job: Job, cluster: Cluster) -> list[float]:
        return list(np.maximum(cluster.capacity[cluster.contested(job)].sum(axis=0), 1e-9).tolist())

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        pack, self._would_be_late = self._room_for(job, sizes, cluster).pack, False
        # A task's instances overshoot together, so they are spread. On GPU machines that would leave none whole.
        scatter = not any(size.gpu for size in sizes)
        placement = pack(job, sizes, partial(self.score, job, cluster=cluster), scatter)
        if placement is None and len(sizes) > 1 and not self._would_be_late:
            placement = pack(job, sizes)  # its tasks may have got in each other's way
        return self._explained(job, sizes, placement, cluster) if cluster.explaining else placement

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        work_s = self._work_s(job)
        transfer_s, bill = there_and_back_s(job, cluster)[devices], self._bill.of(job, size, devices, cluster)
        tolerated = self._lost.tolerance(job, work_s, cluster)
        cost = expected_costs(
            job, size, work_s, devices, transfer_s, self._deadlines, bill, tolerated, cluster
        )
        if cost is None:
            self._would_be_late = True
            return np.full(len(devices), -np.inf)
        return -cost - WAKING * ~(in_use(cluster) | cluster.has_owner)[devices] if self._packing else -cost

    def _work_s(self, job: Job, unknown: float = math.nan) -> float:
        durations = [task.predicted(self.quantiles[0]).duration_s for task in job.tasks]
        return unknown if math.isnan(sum(durations)) else max(*durations, 1e-3)

    def _explained(
        self, job: Job, sizes: tuple[Resources, ...], placement: Placement | None, cluster: Cluster
    ) -> Placement | None:
        if placement:
            device = placement.devices[0]
            host = Hosts(sizes[0], job.tasks[0].speeds, np.array([device]), cluster)
            work_s, left_s = work_and_time_left(job, self._work_s(job), cluster)
            transfer_s = there_and_back_s(job, cluster)[device]
            [run_s], [late] = host.prospects(work_s, left_s - transfer_s)
            reason = "the best balance of speed and crowding"
            if not math.isnan(self._work_s(job)):
                reason += f", expected to take {run_s + transfer_s:.0f} s"
                reason += f" with a {late:.0%} chance of being late" * (job.deadline_s < math.inf)
            return placement._replace(reason=reason)
        if self._would_be_late and can_wait(job, self._work_s(job), cluster):
            cluster.explain(
                job, "it or another job might well be late on every device with room, and it can still wait"
            )
        elif self._would_be_late:
            cluster.explain(
                job, "it would be late or make others late, so it gives way to jobs that can be on time"
            )
        elif cluster.pack(job, sizes):
            cluster.explain(job, "the room that is free would leave too small a margin for its risk")
        return None


def _as_it_runs(running: Running) -> Job:
    """The job less its instances that have ended."""
    job, _, holds = running
    left = [sum(hold.number for hold in holds if hold.task == index) for index in range(len(job.tasks))]
    return job._replace(
        tasks=tuple(task._replace(instances=n) for task, n in zip(job.tasks, left, strict=True))
    )
