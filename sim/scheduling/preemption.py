"""Which running jobs give way to which waiting ones, under a `Greedy` that is `preemptive`."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np

from sim.model.actions import Placement, Preempt
from sim.model.arrays import Mask
from sim.model.job import Hold, Job, Running
from sim.model.space import Score, Space
from sim.scheduling.cluster import Cluster
from sim.scheduling.holdback import Holdback
from sim.scheduling.scheduler import Queue
from sim.scheduling.waitlist import Order, Waiting, shape_of

Pack = Callable[[Space], Placement | None]


class Preemption:
    """Waiting jobs, best first, claim room. One that finds none takes it from as few worse jobs as will do."""

    def __init__(self) -> None:
        self.behind = Holdback()
        """The jobs that could only have started on devices that a better one has claimed."""
        self._waiting: dict[int, Waiting] = {}
        self._claims: dict[int, Placement] = {}
        """By job, best first. It has no devices where the job can start at once."""

    def update(self, queue: Queue, arrived: list[Waiting]) -> None:
        self._queue, self._claims = queue, {}
        self._waiting = {key: waiting for key, waiting in self._waiting.items() if waiting.job in queue}
        self._waiting |= {waiting.job.id: waiting for waiting in arrived}

    def returning(self, queue: Queue, prepare: Callable[[Job], Waiting]) -> list[Waiting]:
        """What joins the waitlist in this call: those that were `behind`, and the arrivals."""
        for job in queue.arrived:
            if job.id not in self._waiting:
                self._waiting[job.id] = prepare(job)
        return self.behind.take() + [self._waiting[job.id] for job in queue.arrived]

    def make_way(
        self,
        cluster: Cluster,
        rank: Order,
        refusals: Callable[[Job], Score | None],
        reorder: bool,
        skipping: bool,
    ) -> Iterator[Preempt]:
        if not self._waiting:
            return
        running = sorted(((rank(each.job), each) for each in cluster.running()), key=lambda pair: pair[0])
        waiting = [
            each._replace(order=rank(each.job)) if reorder else each for each in self._waiting.values()
        ]
        at_once, soon, vacating = cluster.plan(), cluster.plan(), cluster.vacating()
        soon.release(vacating)
        saving, hopeless = bool(vacating), set[Hashable]()
        for order, _, job, sizes in sorted(waiting):
            if not (saving or (running and running[-1][0] > order)):
                break
            if (shape := shape_of(job, sizes)) in hopeless:
                continue
            pack = partial(Space.pack, job=job, sizes=sizes, score=refusals(job))
            if (placement := pack(at_once)) and soon.try_hold(placement):
                at_once.hold(placement)
                self._claims[job.id] = placement._replace(devices=[])
                continue
            victims = (
                [] if pack(soon) else _victims(pack, [each for its, each in running if its > order], soon)
            )
            if not (placement := pack(soon)):
                hopeless.add(shape)
                if skipping:
                    continue
                break
            soon.hold(placement)
            self._claims[job.id], gone = placement, {victim.job.id for victim in victims}
            running, saving = [pair for pair in running if pair[1].job.id not in gone], True
            yield from (Preempt(victim.job, f"it gives way to job {job.id}") for victim in victims)

    def unclaimed(self, job: Job, cluster: Cluster) -> Mask | None:
        """The devices on which no better job waits for a save to end. None if that is all of them."""
        claimed: list[int] = []
        for key, claim in self._claims.items():
            if key == job.id:
                break
            claimed += claim.devices if claim.job in self._queue else ()
        return ~np.isin(np.arange(len(cluster)), claimed) if claimed else None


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
