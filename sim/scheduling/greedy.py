"""The short way to write a policy: override the stages in which it differs from first come, first fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sim.errors import ContinuumError
from sim.model.actions import Placement
from sim.model.arrays import Floats, Ints, Mask
from sim.model.job import Job, Resources, Task
from sim.model.plugin import overrides
from sim.model.space import Score, Space
from sim.scheduling.cluster import Cluster
from sim.scheduling.loop import Loop
from sim.scheduling.part import Part, Queue, with_brought
from sim.scheduling.scheduler import Scheduler
from sim.scheduling.waitlist import Waiting, Waitlist


class Slots(NamedTuple):
    """The part that decides each stage. `revise` has no slot, since that of every part is called."""

    order: "Greedy"
    reserve: "Greedy"
    size: "Greedy"
    place: "Greedy"


class Greedy(Scheduler):
    """A policy with a method for each stage. Alone it fills every slot, and named in one it lends that stage."""

    parts: ClassVar[Mapping[str, str]] = {}
    """By slot, a few words on each stage in which it differs, for `continuum list`."""

    # Order

    reorder: bool = False
    """Ask `order` afresh before every placement, for an order that changes with time or by user."""
    ranks_users: bool = False
    """A promise that `order` is the same for all waiting jobs of one user. It makes `reorder` faster."""
    fixed_order: bool = False
    """A promise that a job's `order` never changes, even while it runs. It makes preempting faster."""
    preemptive: bool = False
    """Rank the running jobs by the policy's `order` too, and preempt them for waiting jobs that rank before them."""

    def order(self, job: Job, cluster: Cluster) -> float:
        """Jobs with lower values go first, and equal ones in order of arrival. Asked when a job arrives."""
        return 0.0

    # Reserve

    skipping: bool = True
    """Pass over jobs that do not fit yet. If false, nothing overtakes the first job in order."""

    def reserve(self, job: Job, cluster: Cluster) -> bool:
        """Whether nothing may overtake this job, which is the first in order."""
        return not self.skipping

    def enlist(self, waiting: Waiting) -> None:
        """Keep a job that has to wait. A part with its own `serve` may keep it elsewhere than on the waitlist."""
        self.loop.enlist(waiting)

    def serve(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        """Start what can start. Override it to treat the waiting jobs as a whole, and offer each to `loop.place`."""
        return self.loop.serve()

    # Size

    def size(self, task: Task, cluster: Cluster) -> Resources:
        """The allocation of each instance. Asked when a job arrives, and then made `cluster.legal`."""
        return task.request

    def size_job(self, job: Job, cluster: Cluster) -> Sequence[Resources]:
        """In place of `size`, for a policy that needs to know the job: one size for each of its tasks."""
        return [self.size(task, cluster) for task in job.tasks]

    # Place

    scatter: bool = False
    """Give each device one instance of a gang before any gets another, instead of filling the best."""

    def allowed(self, job: Job, cluster: Cluster) -> Mask | None:
        """Which devices the job may ever go to, or None for any. Asked when a job arrives."""
        return None

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats | None:
        """Rate `devices`, which all fit the size. The highest wins, -inf is refused, and None means first fit."""
        return None

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        """Where the job starts now, or None. A job that fits nowhere may be passed over without being asked for."""
        placement = self.best_in(cluster, job, sizes, cluster)
        if placement and cluster.explaining:
            return placement._replace(
                reason=_reason(placement, sizes[0], self._score(job, cluster), cluster.plan())
            )
        return placement

    def place_within(
        self, room: Space, job: Job, sizes: tuple[Resources, ...], cluster: Cluster
    ) -> Placement | None:
        """As `place`, for a job that must keep to a part of the free capacity, as beside a reservation."""
        if not overrides(self, Greedy.place):
            return self.best_in(room, job, sizes, cluster)
        roomy = np.any([room.slots(size, np.arange(len(cluster))) for size in sizes], axis=0)
        return self.place(self.loop.narrow(job, roomy), sizes, cluster)

    def best_in(
        self, room: Space | Cluster, job: Job, sizes: Sequence[Resources], cluster: Cluster
    ) -> Placement | None:
        """Where `score` would put the job in some `room`, which need not be free yet."""
        score = self._score(job, cluster)
        placement = room.pack(job, sizes, score, self.scatter)
        if placement is None and len(sizes) > 1 and (score or self.scatter):
            # Its tasks may have got in each other's way. First fit among the devices that are not refused decides.
            return room.pack(job, sizes, score and partial(_not_refused, score))
        return placement

    def decline(self, waiting: Waiting, cluster: Cluster) -> None:
        """Takes a job that fits, but that `place` has refused. It is offered again at the next monitoring step."""
        self.loop.declined.add(waiting)

    def match(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        """Start the jobs for which nothing is reserved. They choose in turn, unless this matches them all at once."""
        return self.loop.in_turn()

    # For any stage

    def on_arrival(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> None:
        """A job has entered the queue, and got these sizes. A restarted job enters again."""

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        """Called at the start of each `schedule`. Jobs that the part has held back return to `loop.waitlist` here."""

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        """Called at the end of each `schedule`. Jobs that the part has held back may take the capacity that is left."""
        return ()

    # The whole

    @cached_property
    def loop(self) -> Loop:
        """Runs the policy that this is a part of, and is set by `all_parts`. Stages reach each other through it."""
        raise ContinuumError(
            f"it calls a {type(self).__name__} that is no part of the policy. List that object in `self.brings`."
        )

    def decides(self) -> list[str]:
        """The slots in which this differs from first come, first fit."""
        stages: dict[str, list[Any]] = {
            "order": [Greedy.order],
            "reserve": [Greedy.reserve, Greedy.serve],
            "size": [Greedy.size, Greedy.size_job],
            "place": [Greedy.allowed, Greedy.score, Greedy.place, Greedy.match],
        }
        own = {slot: any(overrides(self, it) for it in methods) for slot, methods in stages.items()}
        own["reserve"] |= not self.skipping
        own["place"] |= self.scatter
        own["revise"] = self.preemptive or any(
            overrides(part, Part.revise) and not part.dormant for part in with_brought([self])
        )
        return [slot for slot, differs in own.items() if differs]

    def slots(self) -> Slots:
        return Slots(self, self, self, self)

    def all_parts(self) -> list[Part]:
        """Also joins the parts in one `loop`."""
        parts = with_brought([self])
        stages = [part for part in parts if isinstance(part, Greedy)]
        loop = Loop(self.slots(), stages, Greedy)
        for part in stages:
            part.loop = loop
        return [loop, *parts, *loop.brings]

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        return self.loop.schedule(queue, cluster)

    def _score(self, job: Job, cluster: Cluster) -> Score | None:
        """None spares first fit from finding all the devices that fit."""
        if not self.loop.scores:
            return None
        return lambda size, devices: self.score(job, size, devices, cluster)


def _not_refused(score: Score, size: Resources, devices: Ints) -> Floats | None:
    scores = score(size, devices)
    return None if scores is None else np.where(np.asarray(scores) == -np.inf, -np.inf, 0.0)


def _reason(placement: Placement, size: Resources, score: Score | None, space: Space) -> str:
    devices = placement.job.tasks[0].devices
    devices = devices[space.slots(size, devices) > 0]
    among = f"{len(devices)} devices that fit it"
    if len(devices) == 1:
        return "the only device that fits it"
    if score is None or (scores := score(size, devices)) is None:
        return f"the first of {among}"
    second, best = np.sort(scores)[-2:]
    return f"the best of {among}, scoring {best:.4g} against {second:.4g} for the next"
