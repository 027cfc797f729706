"""The queue, and the calls to the scheduler that empty it."""

import math
from collections.abc import Callable

from sim.engine.decisions import Decisions
from sim.engine.logs import Journal
from sim.engine.state import Gang, Run
from sim.errors import PluginError
from sim.guard import describe
from sim.model.job import Hold, Job, Placement
from sim.scheduling.cluster import Cluster
from sim.scheduling.rules import Illegal, Rules
from sim.scheduling.scheduler import Queue, Scheduler


class Dispatch:
    def __init__(
        self,
        scheduler: Scheduler,
        label: str,
        cluster: Cluster,
        rules: Rules,
        decisions: Decisions | None,
        journal: Journal,
    ) -> None:
        self.journal = journal
        self.scheduler = scheduler
        self.label = label
        self.cluster = cluster
        self.rules = rules
        self.decisions = decisions
        self.gangs: dict[int, Gang] = {}
        self.arrived: list[Job] = []
        self.stopped: list[int] = []
        self._jobs: dict[int, Job] = {}
        self._queue = Queue(self._jobs)

    def enter(self, gang: Gang, now: float) -> None:
        job, gang.queued_s = gang.job, now
        self.gangs[job.id], self._jobs[job.id] = gang, job
        self.arrived.append(job)

    def leave(self, gang: Gang, now: float) -> None:
        key = gang.job.id
        del self.gangs[key], self._jobs[key]
        if now > gang.queued_s:
            gang.wait_s += now - gang.queued_s
            self.journal.wait(gang.queued_s, now)
        gang.queued_s = math.nan

    def round(
        self, now: float, freed: list[int], place: Callable[[Gang, list[Hold], float], Run]
    ) -> list[Run]:
        """Ask the scheduler, and `place` each job that it chooses in the room that is then held for it."""
        cluster, queue, runs = self.cluster, self._queue, []
        cluster.now, cluster.freed, cluster._call_at = now, freed, math.inf
        cluster.stopped, self.stopped = self.stopped, []
        queue.arrived, self.arrived = self.arrived, []
        try:
            for placement in self.scheduler.schedule(queue, cluster) or ():
                gang, holds = self._accept(placement, now)
                self.leave(gang, now)
                runs.append(place(gang, holds, now))
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(f"{self.label} failed at {now:g} s: {describe(error)}") from error
        if self.decisions:
            self.decisions.waiting(now, [job for job in queue.arrived if job in queue], cluster)
        return runs

    @property
    def next_call_s(self) -> float:
        """When the scheduler has asked to be called again."""
        return self.cluster._call_at

    def _accept(self, placement: Placement, now: float) -> tuple[Gang, list[Hold]]:
        if not isinstance(placement, Placement) or not isinstance(placement.job, Job):
            raise PluginError(
                f"{self.label} must yield sim.Placement(job, devices), but gave {placement!r:.60}."
            )
        try:
            if (gang := self.gangs.get(placement.job.id)) is None:
                raise Illegal("it is not waiting")
            holds = self.rules.hold(gang.job, placement)
        except (Illegal, TypeError, ValueError) as error:
            raise PluginError(
                f"{self.label} placed job {placement.job.id} illegally at {now:g} s: {error}."
            ) from error
        if self.decisions:
            self.decisions.placed(now, placement, holds, self.cluster)
        return gang, holds
