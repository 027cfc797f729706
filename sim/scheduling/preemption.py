"""Preempting by rank: which running jobs give way to which waiting ones."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import count, islice
from typing import TYPE_CHECKING

import numpy as np

from sim.model.actions import Placement, Preempt
from sim.model.arrays import Mask
from sim.model.job import Hold, Job, Running
from sim.model.space import Space
from sim.scheduling.cluster import Cluster
from sim.scheduling.holdback import Holdback
from sim.scheduling.part import Part, Queue
from sim.scheduling.waitlist import Waiting, shape_of

if TYPE_CHECKING:
    from sim.scheduling.loop import Loop

Pack = Callable[[Space], Placement | None]
Ranked = tuple[float, int, int]
"""A running job's order, its place among equals, and its id."""


class Preemption(Part):
    """Waiting jobs, best first, claim room. A job that finds none takes it from as few worse jobs as will do."""

    def __init__(self, loop: "Loop") -> None:
        self._loop, self.behind = loop, Holdback()
        """The jobs that could only have started on devices that are not theirs to take."""
        self.binding = False
        """Whether jobs must keep to their claims, which they must while any room is being made."""
        self._waiting: dict[int, Waiting] = {}
        self._best_first: list[tuple[Waiting, Hashable]] = []
        """The waiting jobs again, each with its shape."""
        self._shapes: Counter[Hashable] = Counter()
        self._running: dict[int, Ranked] = {}
        self._worst_last: list[Ranked] = []
        """The running jobs, if the order is fixed. Otherwise they are ranked at each round."""
        self._starts = count()
        self._tickets: dict[int, int] = {}
        """A job that queues again keeps its first ticket, and so its place among equals."""
        self._claims: dict[int, Placement] = {}
        self.refused: set[int] = set()
        """The waiting jobs that the placing part has turned away although they had room. They preempt nobody."""
        self._preemptors: set[int] = set()
        """The waiting jobs to which others have given way."""

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._forget(job := placement.job)
        if self._loop.slots.order.fixed_order:
            ranked = self._running[job.id] = self._loop.rank(job), next(self._starts), job.id
            insort(self._worst_last, ranked)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        if ranked := self._running.pop(job_id, None):
            del self._worst_last[bisect_left(self._worst_last, ranked)]

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._forget(job)
        self.behind.discard(job)

    def _add(self, new: Waiting) -> None:
        new = self._waiting[new.job.id] = new._replace(
            ticket=self._tickets.setdefault(new.job.id, new.ticket)
        )
        insort(self._best_first, (new, shape := shape_of(new.job, new.sizes)))
        self._shapes[shape] += 1

    def _forget(self, job: Job) -> None:
        self._preemptors.discard(job.id)
        self.refused.discard(job.id)
        if waiting := self._waiting.pop(job.id, None):
            _, shape = self._best_first.pop(bisect_left(self._best_first, (waiting[:2],)))
            self._shapes[shape] -= 1
            if not self._shapes[shape]:
                del self._shapes[shape]

    def returning(self, queue: Queue) -> list[Waiting]:
        """What joins the waitlist in this round: the jobs that were `behind`, and the arrivals."""
        return self.behind.take() + [self._waiting[job.id] for job in queue.arrived]

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Preempt | Placement]:
        """A victim with nothing to save queues at once, and may in turn take the room of a worse job."""
        self._queue, self.binding, rank = queue, False, self._loop.fresh_order
        while True:
            newest = [*islice(reversed(queue._waiting.values()), len(queue) - len(self._waiting))]
            for job in reversed(newest):
                self._add(self._loop.prepare(job))
            waiting = self._best_first
            if rank:
                waiting = sorted((it._replace(order=rank(it.job)), shape) for it, shape in waiting)
            yield from self._claim(waiting, cluster)
            if len(queue) == len(self._waiting):
                break
        # A part with its own `serve` ignores claims. So the preempting jobs start here, before their victims return.
        if self._loop.serves_apart:
            entitled = [self._waiting[key] for key in self._claims if key in self._preemptors]
            yield from filter(None, map(self._loop.place, entitled))

    def _claim(self, waiting: list[tuple[Waiting, Hashable]], cluster: Cluster) -> Iterator[Preempt]:
        slots, self._claims = self._loop.slots, {}
        if not waiting:
            return
        running, unranked = self._worst_last, iter(list[Ranked]())
        if not slots.order.fixed_order:
            running, rank = [], self._loop.rank
            unranked = ((rank(it.job), i, it.job.id) for i, it in enumerate(cluster.running()))
        at_once, soon, vacating = cluster.plan(), cluster.plan(), cluster.vacating()
        soon.release(vacating)
        self.binding, hopeless, gone = self.binding or bool(vacating), set[Hashable](), set[int]()
        for (order, _, job, sizes), shape in waiting:
            if shape in hopeless or job.id in self.refused:
                continue
            _rank_until(order, running, unranked)
            if not (self.binding or any(_worse(running, order, gone, cluster))):
                break
            pack = partial(slots.place.best_in, job=job, sizes=sizes, cluster=cluster)
            if (placement := pack(at_once)) and soon.try_hold(placement):
                at_once.hold(placement)
                self._claims[job.id] = placement
                continue
            if not slots.order.fixed_order:
                running += unranked
                running.sort()
            victims = [] if pack(soon) else _victims(pack, _worse(running, order, gone, cluster), soon)
            if not (placement := pack(soon)):
                hopeless.add(shape)
                if slots.reserve.reserve(job, cluster) or len(hopeless) == len(self._shapes):
                    break
                continue
            soon.hold(placement)
            self._claims[job.id], self.binding = placement, True
            gone.update(victim.job.id for victim in victims)
            self._preemptors.update([job.id] if victims else ())
            yield from (Preempt(victim.job, f"it gives way to job {job.id}") for victim in victims)

    def open_to(self, job: Job, cluster: Cluster) -> Mask | None:
        """The devices that a job has claimed, or else those that no waiting job has. None for any device."""
        own = self._claims.get(job.id)
        if not (self.binding and (claims := [own] if own else self._unmet())):
            return None
        claimed = np.zeros(len(cluster), bool)
        claimed[[device for claim in claims for device in claim.devices]] = True
        return claimed if own else ~claimed

    def end_round(self, cluster: Cluster) -> None:
        """A job may have been kept from the room that it counted on. Then all are ranked again soon."""
        if self._unmet() and not cluster.vacating():
            cluster.call_again(cluster.now)

    def _unmet(self) -> list[Placement]:
        return [claim for claim in self._claims.values() if claim.job in self._queue]


def _rank_until(order: float, running: list[Ranked], unranked: Iterator[Ranked]) -> None:
    """Rank running jobs until one comes after `order`. While all waiting jobs fit, the others need no rank."""
    if not (running and running[-1][0] > order):
        for ranked in unranked:
            running.append(ranked)
            if ranked[0] > order:
                return


def _worse(running: list[Ranked], order: float, gone: set[int], cluster: Cluster) -> Iterator[Running]:
    """The jobs that rank after `order` and can still be preempted, worst first."""
    for rank, _, job in reversed(running):
        if rank <= order:
            return
        if (
            job not in gone
            and not cluster._holders.is_leaving(job)
            and (each := cluster._holders.running_one(job))
        ):
            yield each


def _victims(pack: Pack, worse: Iterator[Running], room: Space) -> list[Running]:
    """Free the `room` of the worst jobs until the waiting one fits. Then spare, best first, each that may stay."""
    released: list[Running] = []
    for each in worse:
        released.append(each)
        room.release(each.holds)
        if pack(room):
            break
    fits, victims = pack(room), []
    for each in reversed(released):
        room.release(_taken(each))
        if fits and not pack(room):
            room.release(each.holds)
            victims.append(each)
    return victims


def _taken(running: Running) -> list[Hold]:
    """A job's holds with negative counts. Releasing them takes the room back, on the same GPUs."""
    return [hold._replace(number=-hold.number) for hold in running.holds]
