"""Preempting by rank: which running jobs give way to which waiting ones."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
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


class Preemption(Part):
    """Waiting jobs, best first, claim room. A job that finds none takes it from as few worse jobs as will do."""

    def __init__(self, loop: "Loop") -> None:
        self._loop, self.behind = loop, Holdback()
        """The jobs that could only have started on devices that are not theirs to take."""
        self.binding = False
        """Whether jobs must keep to their claims, which they must while any room is being made."""
        self._waiting: dict[int, Waiting] = {}
        self._tickets: dict[int, int] = {}
        """A job that queues again keeps its first ticket, and so its place among equals."""
        self._claims: dict[int, Placement] = {}
        self._preemptors: set[int] = set()
        """The waiting jobs to which others have given way."""

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._waiting.pop(placement.job.id, None)
        self._preemptors.discard(placement.job.id)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._waiting.pop(job.id, None)
        self.behind.discard(job)

    def returning(self, queue: Queue) -> list[Waiting]:
        """What joins the waitlist in this round: the jobs that were `behind`, and the arrivals."""
        return self.behind.take() + [self._waiting[job.id] for job in queue.arrived]

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Preempt | Placement]:
        """A victim with nothing to save queues at once, and may in turn take the room of a worse job."""
        self._queue, self.binding, rank = queue, False, self._loop.fresh_order
        while True:
            for new in [self._loop.prepare(job) for job in queue if job.id not in self._waiting]:
                self._waiting[new.job.id] = new._replace(
                    ticket=self._tickets.setdefault(new.job.id, new.ticket)
                )
            ranked = (it._replace(order=rank(it.job)) if rank else it for it in self._waiting.values())
            yield from self._claim(sorted(ranked), cluster)
            if len(queue) == len(self._waiting):
                break
        if self._loop.serves_apart:  # that part knows no claims, and might give the room back to the victims
            entitled = [self._waiting[key] for key in self._claims if key in self._preemptors]
            yield from filter(None, map(self._loop.place, entitled))

    def _claim(self, waiting: list[Waiting], cluster: Cluster) -> Iterator[Preempt]:
        rank, slots = self._loop.rank, self._loop.slots
        self._claims = {}
        if not waiting:
            return
        running = sorted(((rank(each.job), each) for each in cluster.running()), key=lambda pair: pair[0])
        at_once, soon, vacating = cluster.plan(), cluster.plan(), cluster.vacating()
        soon.release(vacating)
        self.binding, hopeless = self.binding or bool(vacating), set[Hashable]()
        for order, _, job, sizes in waiting:
            pack = partial(slots.place.best_in, job=job, sizes=sizes, cluster=cluster)
            if not (self.binding or (running and running[-1][0] > order)):
                break
            if (shape := shape_of(job, sizes)) in hopeless:
                continue
            if (placement := pack(at_once)) and soon.try_hold(placement):
                at_once.hold(placement)
                self._claims[job.id] = placement
                continue
            victims = [] if pack(soon) else _victims(pack, [it for its, it in running if its > order], soon)
            if not (placement := pack(soon)):
                hopeless.add(shape)
                if slots.reserve.reserve(job, cluster):
                    break
                continue
            soon.hold(placement)
            self._claims[job.id], gone = placement, {victim.job.id for victim in victims}
            running, self.binding = [pair for pair in running if pair[1].job.id not in gone], True
            self._preemptors.update([job.id] if victims else ())
            yield from (Preempt(victim.job, f"it gives way to job {job.id}") for victim in victims)

    def open_to(self, job: Job, cluster: Cluster) -> Mask | None:
        """The devices that a job has claimed, or else those that no waiting job has. None for any device."""
        if not self.binding:
            return None
        if own := self._claims.get(job.id):
            return np.isin(np.arange(len(cluster)), own.devices)
        claimed = [device for claim in self._unmet() for device in claim.devices]
        return ~np.isin(np.arange(len(cluster)), claimed) if claimed else None

    def end_round(self, cluster: Cluster) -> None:
        """A job may have been kept from the room that it counted on. Then all are ranked again soon."""
        if self._unmet() and not cluster.vacating():
            cluster.call_again(cluster.now)

    def _unmet(self) -> list[Placement]:
        return [claim for claim in self._claims.values() if claim.job in self._queue]


def _victims(pack: Pack, worse: list[Running], room: Space) -> list[Running]:
    """Free the `room` of the worst jobs until the waiting one fits. Then spare, best first, each that may stay."""
    released: list[Running] = []
    while worse and not (released and pack(room)):
        released.append(worse.pop())
        room.release(released[-1].holds)
    fits, victims = pack(room), []
    for each in reversed(released):
        room.release(_taken(each))
        if fits and not pack(room):
            room.release(each.holds)
            victims.append(each)
    return victims


def _taken(running: Running) -> list[Hold]:
    """To release these is to take the job's room again, on the same cards."""
    return [hold._replace(number=-hold.number) for hold in running.holds]
