"""The one loop that runs a policy's stages: size and order each arrival, then reserve and place."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sim.model.actions import Placement
from sim.model.arrays import Ints, Mask
from sim.model.device_sets import device_set, key_of
from sim.model.job import Job, requested
from sim.model.plugin import overrides
from sim.scheduling.cluster import Cluster
from sim.scheduling.holdback import Holdback
from sim.scheduling.part import Part, Queue
from sim.scheduling.preemption import Preemption
from sim.scheduling.rules import shortage
from sim.scheduling.waitlist import Order, Waiting, Waitlist

if TYPE_CHECKING:
    from sim.scheduling.greedy import Greedy, Slots


class Loop(Part):
    """Keeps a policy's waiting jobs, and offers them to its parts."""

    waitlist: Waitlist

    def __init__(self, slots: "Slots", stages: "Sequence[Greedy]", plain: "type[Greedy]") -> None:
        """`stages` are all the policy's parts, and `plain` is `Greedy`. A hook is called only if it is overridden."""
        self.slots, self.declined = slots, Holdback()
        self.scores, self._narrows = (
            overrides(slots.place, plain.score),
            overrides(slots.place, plain.allowed),
        )
        self._sizes = overrides(slots.size, plain.size) or overrides(slots.size, plain.size_job)
        self._ranks = overrides(slots.order, plain.order)
        self.add = slots.reserve.enlist
        """Hands a waiting job to the part that serves the queue."""
        self._may_refuse = overrides(slots.place, plain.place)
        self.serves_apart = overrides(slots.reserve, plain.serve)
        self._on_arrival, self._before, self._after = (
            [getattr(part, hook.__name__) for part in stages if overrides(part, hook)]
            for hook in (plain.on_arrival, plain.before_round, plain.after_round)
        )
        self._reserves = overrides(slots.reserve, plain.reserve) or not slots.reserve.skipping
        self._preemption = Preemption(self) if any(part.preemptive for part in stages) else None
        self.brings = [self._preemption] if self._preemption else []
        self._alone_is_simple = not (self._preemption or overrides(slots.place, plain.match))
        self._narrowed: dict[tuple[bytes, bytes], Ints] = {}

    def setup(self, cluster: Cluster) -> None:
        self._cluster, self.waitlist = cluster, Waitlist(cluster)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self.waitlist.discard(job)
        self.declined.discard(job)

    def withdraw(self, job: Job) -> None:
        """Take a job from wherever the loop or the placing part keeps it, to start it out of turn."""
        self.on_withdraw(job, self._cluster)
        self.slots.place.on_withdraw(job, self._cluster)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        """One round."""
        for before in self._before:
            before(queue, cluster)
        waitlist, preemption, declined = self.waitlist, self._preemption, self.declined
        arrived = preemption.returning(queue) if preemption else list(map(self.prepare, queue.arrived))
        if declined.jobs and declined.is_due(cluster):
            arrived = declined.take() + arrived
        # A job that finds the queue empty needs no index, which halves the time of a run in which few jobs wait.
        alone = len(arrived) == 1 == len(queue._waiting) and self._alone_is_simple
        if alone and (placement := self.place(arrived[0])):
            yield placement
        else:
            for waiting in arrived:
                self.add(waiting)
            yield from self.slots.reserve.serve(waitlist, cluster) if queue._waiting else ()
        if preemption:
            preemption.end_round(cluster)
        if declined.jobs:
            declined.until(cluster.next_step_s(), cluster)
        if cluster.explaining:
            self._explain([waiting for waiting in arrived if waiting.job in queue])
        for after in self._after:
            yield from after(queue, cluster) or ()

    def prepare(self, job: Job) -> Waiting:
        """Narrow, size and rank a job that has arrived."""
        (order, _, size, place), cluster = self.slots, self._cluster
        if self._narrows and (allowed := place.allowed(job, cluster)) is not None:
            if (mask := np.asarray(allowed)).shape != (len(cluster),) or mask.dtype != bool:
                raise ValueError("allowed() must return True or False for each device, or None")
            job = self.narrow(job, mask)
        sizes = (
            cluster.legal(job, size.size_job(job, cluster))
            if self._sizes
            else tuple(map(requested, job.tasks))
        )
        for on_arrival in self._on_arrival:
            on_arrival(job, sizes, cluster)
        rank = self.rank(job) if self._ranks else 0.0
        return Waiting(0.0 if order.reorder else rank, next(self.waitlist.tickets), job, sizes)

    def rank(self, job: Job) -> float:
        """The job's place in the policy's order now."""
        if not math.isnan(order := float(self.slots.order.order(job, self._cluster))):
            return order
        if job.tasks[0].predictions is None:
            raise ValueError(
                "order() returned NaN. Predicted durations need the policy to have a `predictor`"
            )
        return math.inf  # its predictor knows nothing like it yet

    @property
    def fresh_order(self) -> Order | None:
        """What ranks the waiting jobs afresh, if the order changes while they wait."""
        return self.rank if self.slots.order.reorder else None

    def enlist(self, waiting: Waiting) -> None:
        """Put a job on the waitlist. Only a line's first is ranked afresh, so jobs that may rank apart stand apart."""
        order, job = self.slots.order, waiting.job
        self.waitlist.add(waiting, (job.user if order.ranks_users else job.id) if order.reorder else None)

    def place(self, waiting: Waiting) -> Placement | None:
        """Ask the placing part, on the devices that no other job has claimed by preempting."""
        _, _, job, sizes = waiting
        if not self._preemption:
            return self.slots.place.place(job, sizes, self._cluster)
        if (open_ := self._preemption.open_to(job, self._cluster)) is not None:
            job = self.narrow(job, open_)
        placement = self.slots.place.place(job, sizes, self._cluster)
        if placement is None and self._may_refuse and self._cluster.pack(job, sizes):
            self._preemption.refused.add(job.id)
        return placement

    def place_or_retry(self, waiting: Waiting) -> Placement | None:
        """For a job that stays in its place if it is refused. If it fits, it is offered again a step later."""
        cluster = self._cluster
        placement, choosy = self.place(waiting), self._may_refuse or self.scores or self._preemption
        if not placement and choosy and cluster.pack(waiting.job, waiting.sizes):
            cluster.call_again(cluster.now + cluster.step_s)
        return placement

    def serve(self) -> Iterator[Placement]:
        """Start the first jobs for as long as they reserve the cluster, and then any that fit."""
        waitlist, cluster = self.waitlist, self._cluster
        while self._reserves and waitlist:
            first = waitlist.head(line := waitlist.first(self.fresh_order))
            if not self.slots.reserve.reserve(first.job, cluster):
                waitlist.try_all()  # room may have come free while it was reserved
                break
            if not (placement := self.place_or_retry(first)):
                return
            waitlist.pop(line)
            yield placement
        if waitlist:
            claims = self._preemption and self._preemption.binding
            yield from self.in_turn() if claims else self.slots.place.match(waitlist, cluster)

    def in_turn(self) -> Iterator[Placement]:
        """Offer each job that may fit, in order."""
        waitlist, preemption, cluster = self.waitlist, self._preemption, self._cluster
        for line in waitlist.due(self.fresh_order):
            if placement := self.place(waiting := waitlist.head(line)):
                waitlist.pop(line)
                yield placement
            elif waitlist.blocked(line):
                continue
            elif preemption and preemption.open_to(waiting.job, cluster) is not None:
                preemption.behind.add(waitlist.pop(line))
            else:
                self.slots.place.decline(waitlist.pop(line), cluster)

    def _explain(self, left: list[Waiting]) -> None:
        cluster = self._cluster
        held_back = (
            "an earlier job goes first" if self._reserves else "the policy refuses the devices that fit it"
        )
        for _, _, job, sizes in left:
            if job.id not in cluster._notes.reasons:
                cluster.explain(job, shortage(job, sizes, cluster.plan()) or held_back)

    def narrow(self, job: Job, allowed: Mask) -> Job:
        """The job with only the `allowed` ones among its devices."""
        tasks = []
        for task in job.tasks:
            if (key := (key_of(task.devices), allowed.tobytes())) not in self._narrowed:
                self._narrowed[key] = device_set(task.devices[allowed[task.devices]])
            tasks.append(task._replace(devices=self._narrowed[key]))
        return job._replace(tasks=tuple(tasks))
