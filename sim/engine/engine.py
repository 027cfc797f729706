"""One run as a state machine: `advance` to the next decision, `apply` some actions, and again."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from simpy import Environment

from sim.engine.alarm import Alarm
from sim.engine.arrivals import Arrivals
from sim.engine.decisions import Decisions
from sim.engine.demand import Demand
from sim.engine.devices.monitor import Monitor
from sim.engine.endless import Calls, check_rhythms
from sim.engine.job_monitor import JobMonitor
from sim.engine.jobs import Jobs
from sim.engine.lifecycle import Lifecycle
from sim.engine.logs import JobLog
from sim.engine.outages import Outages
from sim.engine.predictions import Predictions
from sim.engine.readiness import Readiness
from sim.engine.spell_log import SpellLog
from sim.engine.state import Attempt
from sim.engine.tariffs import follow_tariff
from sim.engine.timetable import Timetable
from sim.errors import PluginError
from sim.model.actions import Action, JobAction, Migrate, Placement, Preempt, Rescale, Resize, Sleep, Wake
from sim.model.allocations import Allocations
from sim.model.job import Hold, Job
from sim.model.signal import Signal
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.prediction.outlooks import Outlooks
from sim.scheduling.caller import Interests, fill_views
from sim.scheduling.cluster import Cluster, Knowledge, Surroundings
from sim.scheduling.notes import Changes, Notes
from sim.scheduling.part import Queue
from sim.scheduling.rules import Illegal, Rules, refusal
from sim.scheduling.signal_view import Forecasting
from sim.world.world import World


class Engine:
    """Builds the parts of a run, and turns its clock."""

    def __init__(
        self,
        world: World,
        predictions: Mapping[str, Predictions],
        outlooks: Outlooks | None,
        forecasters: Mapping[str, CheckedForecaster],
        forecasting: Callable[[str, Signal], Forecasting] | None,
        label: str,
    ) -> None:
        """`predictions` and `forecasters` are by workload, and `forecasting` makes a forecaster for a named signal.

        An error names whoever acted illegally by `label`.
        """
        check_rhythms(world)
        scenario, devices = world.scenario, world.devices
        self.world, self.predictions, self.label = world, predictions, label
        self.env, self.room, self.jobs = Environment(0.0), Allocations(devices), Jobs()
        self.job_log, self.spell_log = JobLog(), SpellLog(world.owners.step_s)
        pools = {each.name: each.devices for each in world.workloads}
        self.room.usable = np.isin(np.arange(len(devices)), np.concatenate([*pools.values()]))
        self.notes = Notes(explaining=scenario.decisions)
        self.decisions = Decisions(self.notes) if scenario.decisions else None
        self.monitor = Monitor(world, self.room, outlooks, self.spell_log)
        self.job_monitors = {
            each.name: JobMonitor(world, each, self.jobs, self.spell_log, forecasters.get(each.name))
            for each in world.workloads
            if world.monitors_jobs
        }
        self.lifecycle = Lifecycle(
            self.env, world, self.room, self.jobs, self.job_log, self.spell_log, self.monitor, self.decisions
        )
        self._execution = self.lifecycle.execution
        self.outages = Outages(self.env, self.room, self.lifecycle)
        self.timetable = Timetable(self.env, world, self.lifecycle, self.outages, self.notes)
        self.outages.start(world)
        for name, among in world.tariffs.items():
            self.env.process(follow_tariff(self.env, self.lifecycle, world.signals[name], among))
        for workload in world.workloads:
            arrivals = Arrivals(world, workload, predictions.get(workload.name), self.lifecycle.dependencies)
            self.lifecycle.awaited += arrivals.awaited
            self.env.process(arrivals.follow(self.env, self.lifecycle.submit))

        self.queue = Queue(self.jobs.queue)
        self.cluster = Cluster(
            devices,
            world.topology,
            self.room,
            self.monitor,
            self.jobs,
            self.notes,
            scenario.enforcement,
            self.job_monitors or None,
            Surroundings(
                world.signals,
                forecasting,
                lambda: world.origins,
                self.lifecycle.transfers.expected_flows,
                Readiness(self.lifecycle),
                partial(Demand, world, self.job_log),
            ),
            world.seed,
            pools,
            Knowledge(
                {name: each.known for name, each in world.throughputs.items()},
                {each.name: each.trace.pairs for each in world.workloads if each.trace.pairs},
                {
                    each.name: each.source.overheads.save + each.source.overheads.restore
                    for each in world.workloads
                },
                any(
                    "max_instances" in each.trace.tasks or "min_instances" in each.trace.tasks
                    for each in world.workloads
                ),
            ),
        )
        self._now, self._deciding, self.changes = 0.0, False, Changes()
        """What led to the decision at hand."""
        self._stepped = True
        """By a program, and not for a scheduler."""
        self._rules = Rules(devices, world.topology, self.room)
        self._alarm = Alarm(self.env, self.notes, world.owners, Calls(world, label))
        self._interests, self._listens = Interests(), False
        """Whether the scheduler wants calls while nothing waits."""

    def attend_to(self, interests: Interests) -> None:
        """Also stop where a scheduler with these interests would be called."""
        self._interests, self._listens = interests, any(interests)
        self.lifecycle.keeps_outcomes = interests.hears_ends
        self.timetable.period_s, self._stepped = max(interests.periods_s, default=0.0), False

    def advance(self) -> bool:
        """Go on to the next moment at which a scheduler would be asked. False once the run is over."""
        env, now = self.env, self._now
        if self._deciding:
            self._deciding = False
            if self.decisions:
                self.decisions.waiting(
                    now, [job for job in self.queue.arrived if job in self.queue], self.cluster
                )
            self.lifecycle.begin_placed(now)
            if self._settle(now):
                return True
        peek, step = env.peek, env.step
        while not (self.timetable.over and peek() > now):
            step()
            if peek() > (now := env.now) and self._settle(now):  # all events of this instant are done
                return True
        self.cluster.now = self._now = now
        return False

    def _settle(self, now: float) -> bool:
        """Work out what follows from this instant's events, and whether there is anything to decide."""
        if now >= self.monitor.next_step_s:
            self.monitor.tick(now)
        self._execution.settle(now)
        jobs = self.jobs
        if not (jobs.waiting or self._listens or self.notes.wishes or self._alarm.rang):
            return False
        due = self._alarm.rang and self._alarm.is_due(now)
        anyway = due or jobs.ended or (self._interests.revises and jobs.stopped)
        if jobs.waiting or anyway:
            self.monitor.update_room(now)
            if anyway or jobs.arrived or self.room.freed or jobs.expired:
                self.changes, self._deciding = self.take_changes(due), True
                self.cluster.now = self._now = now
                fill_views(self.changes, self.queue, self.cluster)
                if self._stepped:  # a program asks to be called again as `schedule` does
                    self.notes.begin("schedule")
                return True
        # A period is not kept up once only jobs that were set aside are left.
        ticking = jobs.waiting or jobs.attempts or jobs.sending or now < self._last_submission_s()
        self._alarm.set(now, bool(jobs.waiting), self._interests.periods_s if ticking else ())
        return False

    def _last_submission_s(self) -> float:
        return max(self.world.last_arrival_s, self.lifecycle.dependencies.delayed_until_s)

    def take_changes(self, due: bool = False) -> Changes:
        jobs, freed = self.jobs, self.room.freed
        changes = Changes(jobs.arrived, [*freed], jobs.stopped, jobs.ended, due)
        if jobs.expired:
            changes.expired, jobs.expired = jobs.expired, []
            changes.arrived = [job for job in jobs.arrived if job.id in jobs.waiting]
        if jobs.ended:
            jobs.outcomes = {job.id: outcome for job, outcome in jobs.ended}
        jobs.arrived, jobs.stopped, jobs.ended = [], [], []
        freed.clear()
        return changes

    def apply(self, action: Action) -> None:
        """Check an action and carry it out. An illegal one raises PluginError, and changes nothing."""
        if isinstance(action, (Wake, Sleep)):
            self._switch(action)
            return
        if not (isinstance(action, JobAction) and isinstance(action.job, Job)):
            raise PluginError(
                f"{self.label} must give sim.Placement, Preempt, Resize, Migrate or Rescale with a job, "
                f"or sim.Wake or Sleep, but gave {action!r:.60}."
            )
        now = self._now
        try:
            self._check_moment()
            if self.world.throughputs and isinstance(action, Placement | Migrate | Rescale):
                self._check_throughput(action)
            if isinstance(action, Placement):
                self._place(action, now)
            else:
                self._act_on_running(self._attempt(action.job), action, now)
        except Illegal as error:
            raise refusal(self.label, action, now, error) from error

    def _check_moment(self) -> None:
        if not self._deciding:
            raise Illegal("actions are taken only after advance() has returned True")

    def _switch(self, action: Wake | Sleep) -> None:
        sleepers = self.lifecycle.sleepers
        try:
            self._check_moment()
            devices = self._rules.switch(action, np.isinf(sleepers.idle_since_s))
        except Illegal as error:
            raise PluginError(
                f"{self.label} gave an illegal {type(action).__name__} at {self._now:g} s: {error}."
            ) from error
        sleepers.manage(devices)
        if isinstance(action, Wake):
            self.lifecycle.wake(devices)
        else:
            sleepers.put_to_sleep(devices, self._now)

    def _check_throughput(self, action: Placement | Migrate | Rescale) -> None:
        """A table may rule out a size, or a number of nodes, on devices where the job can run otherwise."""
        job, known = action.job, self.world.throughputs.get(action.job.workload)
        allowed = (
            len(action.devices)
            and np.isin(action.devices, [it for task in job.tasks for it in task.devices]).all()
        )
        if known and job.profile and allowed and not known.true.throughput(job, action.devices):
            raise Illegal(f"{known.true.table.name} gives '{job.profile}' no throughput on those devices")

    def _place(self, placement: Placement, now: float) -> None:
        if (state := self.jobs.waiting.get(placement.job.id)) is None:
            raise Illegal("it is not waiting")
        holds = self._rules.place(state.job, placement)
        if self.decisions:
            self.decisions.acted(now, placement, holds, self.cluster)
        self.lifecycle.place(state, holds, now)

    def _attempt(self, job: Job) -> Attempt:
        if (attempt := self.jobs.attempts.get(job.id)) is None:
            raise Illegal("it is not running")
        if job.id in self.jobs.leaving:
            raise Illegal(f"it is in the middle of a {'preemption' if attempt.preempted else 'migration'}")
        return attempt

    def _act_on_running(
        self, attempt: Attempt, action: Preempt | Resize | Migrate | Rescale, now: float
    ) -> None:
        job, holds = attempt.state.job, [each.hold for each in attempt.instances]
        if isinstance(action, Preempt):
            self._note(action, [], now)
            self.lifecycle.preempt(attempt, now)
        elif isinstance(action, Migrate):
            moved, moves = self._rules.migrate(job, holds, action)
            self._note(action, moved, now)
            self.lifecycle.migrate(attempt, moved, moves, now)
        elif isinstance(action, Rescale):
            moved, leaving = self._rules.rescale(job, holds, action)
            self._note(action, moved, now)
            self.lifecycle.rescale(attempt, moved, leaving, now)
        elif (resized := self._rules.resize(job, holds, action)) != holds:
            self._note(action, resized, now)
            self.lifecycle.resize(attempt, resized, now)

    def _note(self, action: JobAction, holds: list[Hold], now: float) -> None:
        if self.decisions:
            self.decisions.acted(now, action, holds, self.cluster)
