"""The one place that calls a policy's parts, in a simulation and on a real cluster alike."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sim.errors import PluginError
from sim.guard import blame, describe
from sim.model.actions import Action, Migrate, Placement, Preempt, Rescale, Resize, Sleep, Wake
from sim.model.job import Job, Outcome, requested
from sim.model.plugin import overrides
from sim.scheduling.cluster import Cluster
from sim.scheduling.notes import Changes
from sim.scheduling.part import Part, Queue
from sim.scheduling.scheduler import Scheduler

SHORTEST_PERIOD_S = 1e-3


class Interests(NamedTuple):
    """What a policy wants to be called for, besides waiting jobs."""

    revises: bool = False
    periods_s: tuple[float, ...] = ()
    hears_ends: bool = False


def fill_views(changes: Changes, queue: Queue, cluster: Cluster) -> None:
    queue.arrived, cluster.freed, cluster.stopped = changes.arrived, changes.freed, changes.stopped
    queue.expired = changes.expired


class Caller:
    """Calls one policy, tells its parts of each event, and names it by its `label` in any error."""

    def __init__(self, scheduler: Scheduler, label: str) -> None:
        self.scheduler, self.label, self._parts = scheduler, label, scheduler.all_parts()
        self._revise, self._on_end = self._revisers(), self._hooks(Part.on_end)
        self._on_start, self._on_stop = self._hooks(Part.on_start), self._hooks(Part.on_stop)
        self._on_resize, self._on_move = self._hooks(Part.on_resize), self._hooks(Part.on_move)
        self._on_withdraw = self._hooks(Part.on_withdraw)
        self._unseen = Changes()
        """What has happened since `schedule` was last called, if only the other methods have been since."""

    def _hooks(self, method: Callable[..., Any]) -> list[Callable[..., Any]]:
        return [getattr(part, method.__name__) for part in self._parts if overrides(part, method)]

    @property
    def interests(self) -> Interests:
        """A part may set its period as late as in `setup`."""
        periods_s: list[Any] = [
            part.period_s for part in self._parts if self._revise and part.period_s is not None
        ]
        for period_s in periods_s:
            if not (isinstance(period_s, int | float) and period_s >= SHORTEST_PERIOD_S):
                raise PluginError(
                    f"{self.label} has the period_s {period_s!r}. Give None, or at least {SHORTEST_PERIOD_S} s."
                )
        return Interests(bool(self._revise), tuple(periods_s), bool(self._on_end))

    def setup(self, cluster: Cluster) -> None:
        with blame(self.label, "to set up"):
            for setup in self._hooks(Part.setup):
                setup(cluster)
        self._revise = self._revisers()

    def _revisers(self) -> list[Callable[..., Any]]:
        return [part.revise for part in self._parts if overrides(part, Part.revise) and not part.dormant]

    def actions(
        self, queue: Queue, cluster: Cluster, changes: Changes, meanwhile: Callable[[], Changes] = Changes
    ) -> Iterator[Action]:
        """One call of the policy: the events, `revise`, `schedule`. Apply each action before taking the next.

        `meanwhile` gives the changes that the actions of `revise` have made.
        """
        try:
            if self._on_stop or changes.expired:
                self._tell_of_leavers(changes, cluster)
            if (self._revise or self._on_end) and not (
                yield from self._revisions(queue, cluster, changes, meanwhile)
            ):
                return
            cluster._notes.begin("schedule")
            for placement in self.scheduler.schedule(queue, cluster) or ():
                if not isinstance(placement, Placement) or not isinstance(placement.job, Job):
                    raise PluginError(self._no_placement(placement))
                if self._on_start:
                    self._tell_of_start(placement, cluster)
                yield placement
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(f"{self.label} failed at {cluster.now:g} s: {describe(error)}") from error

    def _revisions(
        self, queue: Queue, cluster: Cluster, changes: Changes, meanwhile: Callable[[], Changes]
    ) -> Generator[Action, None, bool]:
        """Returns whether `schedule` is to be called. If so, the views show all that it has missed."""
        self.tell(changes.ended, cluster)
        self._unseen = self._unseen.then(changes)
        if self._revise and (changes.arrived or changes.stopped or changes.due):
            cluster._notes.begin("revise")
            for revise in self._revise:
                for action in revise(queue, cluster) or ():
                    yield from self._revision(action, queue, cluster, meanwhile)
            self._unseen, wanted = self._unseen.then(meanwhile()), bool(queue)
        else:
            wanted = changes.due or bool(queue and (changes.arrived or changes.freed or changes.expired))
        if wanted:
            arrived = {job.id: job for job in self._unseen.arrived if job in queue}
            fill_views(replace(self._unseen, arrived=list(arrived.values())), queue, cluster)
            self._unseen = Changes()
        return wanted

    def _revision(
        self, action: Action, queue: Queue, cluster: Cluster, meanwhile: Callable[[], Changes]
    ) -> Iterator[Action]:
        if isinstance(action, Placement) and action.job in queue:
            for on_withdraw in self._on_withdraw:
                on_withdraw(action.job, cluster)
            self._tell_of_start(action, cluster)
        yield action
        if isinstance(action, Wake | Sleep):
            return
        hooks = (
            self._on_resize
            if isinstance(action, Resize)
            else self._on_move * isinstance(action, Migrate | Rescale)
        )
        running = cluster._holders.running_one(action.job.id)
        for hook in hooks if running else ():
            hook(running, cluster)
        if not (running and isinstance(action, Placement | Resize)):  # the job may have stopped at once
            self._tell_of_leavers(changes := meanwhile(), cluster)
            self._unseen = self._unseen.then(changes)

    def _tell_of_leavers(self, changes: Changes, cluster: Cluster) -> None:
        for on_stop in self._on_stop:
            for job_id in changes.stopped:
                on_stop(job_id, cluster)
        for job in changes.expired:
            for on_withdraw in self._on_withdraw:
                on_withdraw(job, cluster)

    def _tell_of_start(self, placement: Placement, cluster: Cluster) -> None:
        if placement.sizes is None:
            placement = placement._replace(sizes=tuple(map(requested, placement.job.tasks)))
        if placement.job.tasks[0].elastic:
            placement = placement._replace(job=placement.job.with_instances(len(placement.devices)))
        for on_start in self._on_start:
            on_start(placement, cluster)

    def tell(self, ended: Sequence[tuple[Job, Outcome]], cluster: Cluster) -> None:
        for job, outcome in ended:
            cluster._notes.begin(None)
            with blame(self.label, f"at {cluster.now:g} s"):
                for on_end in self._on_end:
                    on_end(job, outcome, cluster)

    def _no_placement(self, given: object) -> str:
        hint = " Act on running jobs and on devices in revise()." * isinstance(
            given, Preempt | Resize | Migrate | Rescale | Wake | Sleep
        )
        return f"{self.label} must yield sim.Placement(job, devices), but gave {given!r:.60}.{hint}"
