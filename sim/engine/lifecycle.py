"""The life of each job, from submission to one counted state."""

import math

from simpy import Environment

from sim.engine.decisions import Decisions
from sim.engine.devices import memory
from sim.engine.devices.execution import Execution
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import Monitor
from sim.engine.dispatch import Dispatch
from sim.engine.instants import Instants
from sim.engine.logs import Journal
from sim.engine.state import Gang, Run
from sim.engine.transfers import Transfers
from sim.engine.unfinished import least_left_s
from sim.model.job import Job, Running, requested
from sim.model.space import Space
from sim.prediction.outlooks import Outlooks
from sim.scheduling.cluster import Cluster
from sim.scheduling.rules import Rules, shortage
from sim.scheduling.scheduler import Scheduler
from sim.world.world import World

MOST_RESTARTS = 100
"""Evictions and lost devices are not a job's fault, but one that can never finish must not hang the run."""


class Lifecycle:
    def __init__(
        self,
        env: Environment,
        world: World,
        journal: Journal,
        scheduler: Scheduler,
        label: str,
        outlooks: Outlooks | None,
    ) -> None:
        scenario, devices = world.scenario, world.devices
        self.env, self.devices, self.journal, self.retries = env, devices, journal, scenario.retries
        self.space, self.empty = Space.empty(devices), Space.empty(devices)
        self.monitor = Monitor(devices, self.space, world.owners, outlooks)
        self.execution = Execution(env, world, self.space, journal, self.monitor.news, self)
        self.transfers = Transfers(env, world.topology, scenario.network.sharing, self._input_arrived)
        self.decisions = Decisions() if scenario.decisions else None
        cluster = Cluster(
            devices, world.topology, self.space, self.monitor, self._running, scenario.enforcement
        )
        cluster.explaining = scenario.decisions
        self.dispatch = Dispatch(
            scheduler, label, cluster, Rules(devices, self.space), self.decisions, journal
        )
        self.wake = Instants(self.execution, self.dispatch, self.monitor, self._start).wake
        self.awaited = 0
        """How many of the jobs that the run waits for have not ended."""
        self.all_ended = env.event()
        self.last_event_s = 0.0
        self._admitted: dict[object, bool] = {}

    def submit(self, gang: Gang) -> None:
        job, now = gang.job, self.env.now
        if self.decisions:
            self.decisions.note(now, job, "submitted")
        if gang.sure_to_fit or self._fits(job):
            self.last_event_s = now
            self.dispatch.enter(gang, now)
        else:
            self._end(gang, now, "rejected", shortage(job, list(map(requested, job.tasks)), self.empty) or "")

    def _fits(self, job: Job) -> bool:
        shape = tuple([(task.instances, task.request, id(task.devices)) for task in job.tasks])
        if shape not in self._admitted:
            self._admitted[shape] = self.empty.pack(job) is not None
        return self._admitted[shape]

    def _start(self, run: Run) -> None:
        gang = run.gang
        gang.device = run.slots[0].device.index
        if predictions := gang.feed.predictions:
            for task in range(len(gang.job.tasks)):
                predictions.started(gang.row + task, run.placed_s)
        if math.isnan(gang.first_start_s):
            gang.first_start_s = run.placed_s
        if gang.job.inputs:
            sites = dict.fromkeys(self.devices.site.item(slot.device.index) for slot in run.slots)
            if self.transfers.fetch(run, list(sites)):
                return
        self.execution.start(run, run.placed_s)

    def _input_arrived(self, run: Run) -> None:
        self.execution.start(run, self.env.now)
        self.wake()

    def completed(self, run: Run, now: float) -> None:
        gang = run.gang
        gang.stretch = _stretch(run, now)
        self.dispatch.stopped.append(gang.job.id)
        if predictions := gang.feed.predictions:
            for task in range(len(gang.job.tasks)):
                predictions.ended(gang.row + task, now)
        self._end(gang, now, "completed")

    def out_of_memory(self, victim: Victim) -> None:
        slot, gang = victim.slot, victim.slot.run.gang
        name = self.devices.name[slot.device.index]
        if victim.cause in ("owner", "overcommit") and slot.device.overcommitted:
            self.monitor.pressure.add(gang, slot.device, victim.card, memory.used_by_job(slot, victim.card))
        if victim.cause == "overcommit":
            gang.overcommit_evictions += 1
            self._restart(slot.run, "evicted", f"{name} is overcommitted, and has run out of memory")
            return
        if victim.cause == "owner":
            gang.owner_evictions += 1
            self.execution.freed.update(dict.fromkeys(self.monitor.saw_owner_grow(slot.device.index)))
            self._restart(slot.run, "evicted", f"the owner of {name} needs the memory")
            return
        if victim.cause == "memory" and gang.feed.predictions:
            gang.feed.predictions.ended(gang.row + slot.hold.task, self.env.now, memory.use(slot))
        vacant = self.empty.copy()
        vacant.free[:, 1] -= self.monitor.owners_gb
        gang.job = memory.after_kill(victim, vacant, self.empty)
        self._restart(slot.run, "killed", f"out of {victim.cause} on {name}")

    def _restart(self, run: Run, event: str, why: str, checkpoint_s: float | None = None) -> None:
        """Stop a run, count the work that it loses, and queue its job again. A `checkpoint_s` of 0 saves all.

        Without one, its earlier checkpoints are lost too.
        """
        gang, now = run.gang, self.env.now
        self.transfers.cancel(run)
        self.execution.stop(run)
        self.dispatch.stopped.append(gang.job.id)
        if predictions := gang.feed.predictions:
            for task in range(len(gang.job.tasks)):
                predictions.stopped(gang.row + task)
        self.last_event_s, gang.stretch = now, _stretch(run, now)
        if checkpoint_s is None:
            gang.done_s = gang.begun_s
        else:
            saved_s = (run.progress + 1e-9) // checkpoint_s * checkpoint_s if checkpoint_s else run.progress
            gang.done_s = max(gang.done_s, saved_s)
        rows = gang.feed.demands.durations(gang.row, len(gang.job.tasks))
        gang.lost_s += sum(count * max(min(run.progress, work_s) - gang.done_s, 0) for count, work_s in rows)
        if self.decisions:
            self.decisions.note(now, gang.job, event, why)
        if gang.job.kills > self.retries:
            self._end(gang, now, "failed", "killed for memory, with no retry left")
        elif gang.owner_evictions + gang.overcommit_evictions + gang.interruptions > MOST_RESTARTS:
            self._end(gang, now, "failed", f"lost its devices more than {MOST_RESTARTS} times")
        else:
            self.dispatch.enter(gang, now)

    def _end(self, gang: Gang, now: float, state: str, reason: str = "") -> None:
        gang.ended = True
        if state != "rejected":
            self.last_event_s = now
        self.journal.ending(gang, now, state, reason)
        if self.decisions:
            self.decisions.note(now, gang.job, state, reason)
        if gang.stages and state == "completed":
            for later in gang.stages.completed(gang):
                self.submit(later)
        elif gang.stages:
            for later in gang.stages.abandoned(gang):
                self._end(later, now, state, reason)
        if gang.awaited:
            self.awaited -= 1
            if not self.awaited:
                self.all_ended.succeed()

    def give_up(self, gone: list[int]) -> None:
        """Count what is still running or waiting as unfinished. The devices `gone` will not return."""
        now, speeds, reasons = self.env.now, {}, {}
        for run in list(self.execution.runs.values()):
            speeds[run.gang], reasons[run.gang] = min(slot.speed for slot in run.slots), "still running"
            self.execution.stop(run)
            run.gang.done_s, run.gang.stretch = run.progress, _stretch(run, now)
        for gang in list(self.dispatch.gangs.values()):
            speeds[gang], reasons[gang] = 0.0, "still waiting"
            self.dispatch.leave(gang, now)
        usable = self.empty.copy()
        usable.free[gone] = -1
        for gang, left_s in least_left_s(speeds, usable).items():
            self.journal.ending(gang, now, "unfinished", reasons.get(gang, ""), left_s)

    def device_went(self, index: int, notice: bool) -> None:
        for run in dict.fromkeys(slot.run for slot in self.execution.devices[index].slots):
            every_s = run.gang.feed.checkpoint_s
            run.gang.interruptions += 1
            why = f"{self.devices.name[index]} {'left' if notice else 'failed'}"
            self._restart(run, "interrupted", why, 0.0 if every_s and notice else every_s)
        self.monitor.pressure.lift(self.execution.devices[index])
        self.space.free[index] = -1
        self.wake()

    def device_returned(self, index: int) -> None:
        self.space.free[index] = self.empty.free[index] - [0, self.monitor.owners_gb[index], 0]
        self.execution.freed[index] = None
        self.wake()

    def _running(self) -> list[Running]:
        return [
            Running(run.gang.job, run.placed_s, [slot.hold for slot in run.slots])
            for run in self.execution.runs.values()
        ]


def _stretch(run: Run, now: float) -> float:
    """How many times longer its work has taken than on idle devices."""
    if not now > run.started_s:  # it has only just started, or its input is still on the way
        return 1.0
    return (now - run.started_s) / run.idle_s if run.idle_s else math.inf
