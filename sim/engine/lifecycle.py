"""A job's states, and every transition between them. docs/architecture.md draws them.

    submit ─▶ waiting ─▶ boot ─▶ setup ─▶ transfer ─▶ start ─▶ restore ─▶ run ──▶ completed
      │         ▲                                                        │ ├─ resize ─▶ run
      ▼         ├──────────────────────────────── save ◀── preempt ──────┘ └─ migrate ─▶ save ─▶ … ─▶ restore ─▶ run
    rejected    └── killed, evicted or interrupted ──▶ failed, once that has happened too often

A migration has a boot, a set-up and a transfer too, and a rescale is a migration that sends nothing.
A job that follows others is held back until they have completed.
A job with an output gives up its room when its work is done, and completes once the output has arrived.
A phase that would take no time is skipped. A service never fails for being killed, and ends when its time is up,
whatever state it is in.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from functools import partial

from simpy import Environment, Event

from sim.engine import retries
from sim.engine.decisions import Decisions
from sim.engine.dependencies import FOLLOWS_LOST, Dependencies
from sim.engine.devices import memory
from sim.engine.devices.caches import Caches
from sim.engine.devices.execution import Execution
from sim.engine.devices.memory import Victim
from sim.engine.devices.monitor import Monitor
from sim.engine.devices.sleep import Sleepers
from sim.engine.jobs import Jobs
from sim.engine.logs import JobLog
from sim.engine.spell_log import SpellLog
from sim.engine.state import Attempt, Flow, Instances, JobState, Migration
from sim.engine.transfers import Transfers
from sim.model.allocations import Allocations
from sim.model.job import Hold, Job, Outcome, requested
from sim.model.rounding import SLIVER_S
from sim.scenario.sources import Arrivals
from sim.scheduling.rules import shortage, spanning_advice
from sim.scheduling.waitlist import shape_of
from sim.world.demands import deal
from sim.world.spells import BOOT, RESTORE, RUN, SAVE, SETUP, START, TRANSFER
from sim.world.world import World

MOST_RESTARTS = 100
"""Evictions and lost devices are not a job's fault, but one that can never finish must not hang the run."""
MOST_PAUSES_IN_VAIN = 100
"""Nor must a policy that preempts or moves a job again and again before it has done any work."""


class Lifecycle:
    """Its methods are the transitions. Whoever calls it has already checked it and taken any room."""

    def __init__(
        self,
        env: Environment,
        world: World,
        room: Allocations,
        jobs: Jobs,
        job_log: JobLog,
        spell_log: SpellLog,
        monitor: Monitor,
        decisions: Decisions | None,
    ) -> None:
        self.env, self.world, self.room, self.jobs, self.job_log = env, world, room, jobs, job_log
        self.monitor, self.decisions = monitor, decisions
        self.transfers = Transfers(env, world.topology, world.scenario.network.sharing)
        self.caches = Caches(env, world, self.transfers)
        self.execution = Execution(
            env, world, room, spell_log, monitor, self.caches, self._complete, self._run_out_of_memory
        )
        self.sleepers = Sleepers(world.devices, self.execution.idle_since_s)
        self.dependencies = Dependencies()
        self.keeps_outcomes = False
        self.awaited = 0
        """How many of the jobs that the run waits for have not ended."""
        self.all_ended = env.event()
        self.last_event_s = 0.0
        self._placed: dict[Attempt, None] = {}
        self._admitted: dict[Hashable, bool] = {}

    # From submission to running

    def submit(self, state: JobState) -> None:
        job, now = state.job, self.env.now
        if job.id in self.dependencies.unmet:
            self._hold(state, now)
            return
        if self.decisions:
            self.decisions.note(now, job, "submitted")
        if sizes := job.tasks[0].elastic:  # a request that is too large for the cluster is cut to what fits
            state.asked, smaller = job, range(job.tasks[0].instances, sizes.start - 1, -1)
            state.job = job = next(filter(self._fits, map(job.with_instances, smaller)), job)
        if state.sure_to_fit or self._fits(job):
            self.last_event_s = state.entered_s = now
            self.jobs.enqueue(state, now)
            if state.workload.service:
                rows = state.workload.demands.durations(state.first_task, len(job.tasks))
                left_s = max(work_s for _, work_s in rows) - state.clock_s(now)
                self.env.timeout(max(left_s, 0.0)).callbacks.append(partial(self._expire, state))
        else:
            why = shortage(job, list(map(requested, job.tasks)), self.room.empty) or ""
            if not isinstance(state.workload.settings, Arrivals):
                why += spanning_advice(job, self.world.devices)
            self._end(state, now, "rejected", why)

    def _hold(self, state: JobState, now: float) -> None:
        if state.job.id in self.dependencies.lost:
            self._abandon(state, now)
        else:
            self.dependencies.held[state.job.id] = state

    def _fits(self, job: Job) -> bool:
        if (shape := shape_of(job, tuple(map(requested, job.tasks)))) not in self._admitted:
            self._admitted[shape] = self.room.empty.pack(job) is not None
        return self._admitted[shape]

    def place(self, state: JobState, holds: list[Hold], now: float) -> None:
        attempt = self.jobs.start_attempt(state, now)
        cold = self._put(attempt, _dealt(state, holds))
        self._placed[attempt] = None
        if state.item and not cold and state.attempts == 1:  # or preempting would dilute the cold starts
            state.warm_starts += self._counts(state, now)
        if state.job.inputs:
            self.transfers.announce(self.flows(attempt))

    def _put(self, attempt: Attempt, dealt: list[tuple[Hold, int]]) -> bool:
        """Wake the devices, put the instances there, and claim their item. Returns whether it is not ready."""
        state, sleepers = attempt.state, self.sleepers
        if sleepers.any:
            self.wake([hold.device for hold, _ in dealt])
        self.execution.put(attempt, dealt)
        if not state.item:
            return False
        under_way = bool(state.head_start_s) and not self.env.now
        devices = dict.fromkeys(each.device for each in attempt.instances)
        cold = [
            self.caches.claim(state.item, it, sleepers.awake_s.item(it.index), under_way) for it in devices
        ]
        state.cold_starts += any(cold) and self._counts(state, self.env.now)
        return any(cold)

    def wake(self, devices: list[int]) -> None:
        for device in devices:
            if self.sleepers.wake(device, self.env.now):
                self.caches.clear(device)

    def begin_placed(self, now: float) -> None:
        """Only once the scheduler has returned, so that it cannot watch a job's fate within its call."""
        for attempt in self._placed:
            state = attempt.state
            if predictions := state.workload.predictions:
                predictions.started(state.tasks, now)
            if state.workload.has_timers or state.job.inputs or state.item or self.sleepers.any:
                resumes = bool(attempt.progress > state.prior_work_s)
                attempt.phases_ahead = (BOOT, SETUP, TRANSFER, START, *[RESTORE] * resumes)
                self._next_phase(attempt, now)
            else:
                self.execution.run(attempt, now)
        self._placed.clear()
        self.transfers.announced.clear()

    def _next_phase(self, attempt: Attempt, now: float) -> None:
        while attempt.phases_ahead:
            attempt.phase, attempt.phases_ahead = attempt.phases_ahead[0], attempt.phases_ahead[1:]
            if attempt.phase == BOOT and attempt.migration and attempt.migration.rescales:
                self._leave_sources(attempt)
            if attempt.phase == TRANSFER:
                attempt.awaits = self.transfers.send(self.flows(attempt), partial(self._phase_over, attempt))
            elif event := self._end_of_phase(attempt, now):
                attempt.awaits = event
                event.callbacks.append(partial(self._phase_over, attempt))
            if attempt.awaits:
                return
        if attempt.preempted:
            attempt.state.saved_work_s = attempt.progress
            self._vacate(attempt, now)
            self._queue_again(attempt.state, now)
        else:
            self._leave_sources(attempt)
            self._run(attempt, now)

    def _end_of_phase(self, attempt: Attempt, now: float) -> Event | None:
        """None for a phase that takes no time. A gang waits for the last of its devices."""
        devices, item = [each.device.index for each in attempt.instances], attempt.state.item
        if attempt.phase == SETUP:
            loads = item and [load for device in devices if (load := self.caches.loading(item, device))]
            return self.env.all_of(loads) if loads else None
        seconds = (
            max(map(self.sleepers.awake_s.item, devices)) - now
            if attempt.phase == BOOT
            else attempt.overhead_s
        )
        return self.env.timeout(seconds) if seconds > 0 else None

    def flows(self, attempt: Attempt) -> list[Flow]:
        """A migration's memory, or else each input once to each of the job's sites."""
        if attempt.migration:
            return attempt.migration.flows
        sites = dict.fromkeys(self.world.devices.site.item(each.device.index) for each in attempt.instances)
        return [(source, site, gb) for source, gb in attempt.state.job.inputs for site in sites]

    def _phase_over(self, attempt: Attempt, cause: object) -> None:
        if cause is attempt.awaits:
            self.execution.end_phase(attempt, self.env.now, "next phase")
            self._next_phase(attempt, self.env.now)

    def _run(self, attempt: Attempt, now: float) -> None:
        state = attempt.state
        if state.service and state.job.kills:  # its next peak may be days away, so it may shrink again
            state.job, attempt.view = retries.with_first_minimum(state.job), None
        if state.workload.settings.kill_at_limit:
            limits = [task.duration_request for task in state.job.tasks]
            if not math.isnan(sum(limits)):
                left_s = max(limits) - (state.ran_s - state.wasted_s + attempt.ran_s)
                attempt.awaits = timer = self.env.timeout(max(left_s, 0.0))
                timer.callbacks.append(partial(self._time_is_up, attempt))
        self.execution.run(attempt, now)

    # What a scheduler does to a running job

    def preempt(self, attempt: Attempt, now: float) -> None:
        """Only a job that was running has anything new to save."""
        attempt.state.preemptions += self._counts(attempt.state, now)
        attempt.preempted, attempt.phases_ahead = True, (SAVE,) * (attempt.phase == RUN)
        self.jobs.leaving[attempt.state.job.id] = attempt
        self._pause(attempt, now, "preempted")
        self._placed.pop(attempt, None)
        self._next_phase(attempt, now)

    def resize(self, attempt: Attempt, holds: list[Hold], now: float) -> None:
        attempt.state.resizes += self._counts(attempt.state, now)
        self.execution.resize(attempt, holds, now)

    def migrate(self, attempt: Attempt, holds: list[Hold], moves: list[list[int]], now: float) -> None:
        """`moves` has, for each of its `instances`, the other devices that they go to."""
        state, site, sources = attempt.state, self.world.devices.site, attempt.instances
        gb: dict[tuple[int, int], float] = defaultdict(float)
        for each, targets in zip(sources, moves, strict=True):
            for target in targets:
                gb[site.item(each.device.index), site.item(target)] += self.execution.memory_in_use(each)
        self._pause(attempt, now, "migrated")
        state.migrations += self._counts(state, now)
        attempt.view = None
        self._put(attempt, deal(((it.row, it.hold.number) for it in sources), holds))
        leaving = _leaving(sources, list(map(len, moves)))
        self._change_devices(attempt, Migration(leaving, [(*ends, n) for ends, n in gb.items()]), now)

    def rescale(self, attempt: Attempt, holds: list[Hold], leaving: list[int], now: float) -> None:
        """`leaving` has, for each of its `instances`, how many give up their device."""
        state, sources = attempt.state, attempt.instances
        self._pause(attempt, now, "rescaled")
        state.rescales += self._counts(state, now)
        attempt.view = None
        self._put(attempt, _dealt(state, holds))
        self._change_devices(attempt, Migration(_leaving(sources, leaving), [], rescales=True), now)

    def _change_devices(self, attempt: Attempt, migration: Migration, now: float) -> None:
        state, attempt.migration = attempt.state, migration
        self.jobs.leaving[state.job.id] = attempt
        if state.pauses_in_vain > MOST_PAUSES_IN_VAIN:
            self._vacate(attempt, now)
            self._queue_again(state, now)
        elif attempt.phase == RUN:
            attempt.phases_ahead = SAVE, BOOT, SETUP, TRANSFER, RESTORE
            self._next_phase(attempt, now)
        else:  # it has nothing in memory yet, and simply begins again there
            self._leave_sources(attempt)
            self._placed[attempt] = None

    def _counts(self, state: JobState, now: float) -> bool:
        """A service's figures are those of the measured window."""
        return not state.service or self.world.window_s[0] <= now < self.world.window_s[1]

    def _pause(self, attempt: Attempt, now: float, ended_by: str) -> None:
        self._cut_phase_short(attempt, now, ended_by)
        state = attempt.state
        state.pauses_in_vain = (
            0 if attempt.progress > state.paused_at_s + SLIVER_S else state.pauses_in_vain + 1
        )
        state.paused_at_s = attempt.progress

    def _leave_sources(self, attempt: Attempt) -> None:
        if attempt.migration:
            for each in attempt.migration.sources:
                self.execution.take_off(each)
            attempt.migration = None
            del self.jobs.leaving[attempt.state.job.id]

    # What befalls it

    def _run_out_of_memory(self, victim: Victim, now: float) -> None:
        each, cause, card = victim
        attempt, state, name = each.attempt, each.attempt.state, self.world.devices.name[each.device.index]
        if cause in ("owner", "overcommit"):
            self.monitor.saw_eviction(
                state, each.device, card, memory.used_by_job(each, card), cause == "owner"
            )
        if cause == "owner":
            state.owner_evictions += self._counts(state, now)
            self._lose(attempt, now, "evicted", f"the owner of {name} needs the memory")
        elif cause == "overcommit":
            state.overcommit_evictions += self._counts(state, now)
            self._lose(attempt, now, "evicted", f"{name} is overcommitted, and has run out of memory")
        else:
            if cause == "memory" and state.workload.predictions:
                state.workload.predictions.ended(state.first_task + each.hold.task, now, memory.use(each))
            state.job = retries.after_kill(victim, self.room)
            state.memory_kills += self._counts(state, now)
            self._lose(attempt, now, "killed", f"out of {cause} on {name}")

    def lose_device(self, device: int, notice: bool) -> None:
        why = f"{self.world.devices.name[device]} {'left' if notice else 'failed'}"
        for attempt in dict.fromkeys(each.attempt for each in self.execution.devices[device].instances):
            attempt.state.interruptions += self._counts(attempt.state, self.env.now)
            self._lose(attempt, self.env.now, "interrupted", why, notice)
        self.caches.clear(device)

    def _time_is_up(self, attempt: Attempt, timer: Event) -> None:
        if timer is attempt.awaits:
            self.execution.catch_up([attempt])
            if attempt.milestones[0][0] > attempt.progress + SLIVER_S:  # one that ends just now gets to end
                self._lose(attempt, self.env.now, "time limit", "it has run for the time that it requested")

    def _lose(self, attempt: Attempt, now: float, event: str, why: str, notice: bool = False) -> None:
        """An attempt ends before its work is done. The job loses what it has not saved, and queues again or fails."""
        state = attempt.state
        self._cut_phase_short(attempt, now, event)
        self._vacate(attempt, now)
        retries.lose_work(attempt, event == "interrupted", notice)
        if self.decisions:
            self.decisions.note(now, state.job, event, why)
        if event == "time limit":
            self._end(state, now, "failed", "reached its time limit")
        elif state.service:
            self._restart_service(attempt, now)
        elif state.job.kills > self.world.scenario.retries:
            self._end(state, now, "failed", "killed for memory, with no retry left")
        elif state.owner_evictions + state.overcommit_evictions + state.interruptions > MOST_RESTARTS:
            self._end(state, now, "failed", f"lost its devices more than {MOST_RESTARTS} times")
        else:
            self._queue_again(state, now)

    def _restart_service(self, attempt: Attempt, now: float) -> None:
        """One that is lost again and again the moment it starts waits for a monitoring step, so that time goes on."""
        state = attempt.state
        state.losses_at_once = 0 if attempt.ran_s else state.losses_at_once + 1
        if state.losses_at_once <= self.world.scenario.retries:
            self.jobs.enqueue(state, now)
        else:
            self._set_aside(state, now)

    def _cut_phase_short(self, attempt: Attempt, now: float, ended_by: str) -> None:
        self.transfers.cancel(attempt.awaits)
        self.execution.end_phase(attempt, now, ended_by)

    def _take_off(self, attempt: Attempt) -> None:
        self._leave_sources(attempt)
        for each in attempt.instances:
            self.execution.take_off(each)
        self._placed.pop(attempt, None)

    def _vacate(self, attempt: Attempt, now: float) -> None:
        self._take_off(attempt)
        self.jobs.end_attempt(attempt, now)
        self.last_event_s = now
        if predictions := attempt.state.workload.predictions:
            predictions.stopped(attempt.state.tasks)

    def _queue_again(self, state: JobState, now: float) -> None:
        if state.pauses_in_vain <= MOST_PAUSES_IN_VAIN:
            self.jobs.enqueue(state, now)
        else:  # not failed, since a policy must not gain by having jobs left out of the means
            self._set_aside(state, now)

    def _set_aside(self, state: JobState, now: float) -> None:
        state.queued_s = now
        self.jobs.set_aside.append(state)
        if state.service:
            self.env.timeout(state.workload.monitor_s).callbacks.append(partial(self._take_back, state))

    def _take_back(self, state: JobState, _: Event) -> None:
        if not state.ended:
            self.jobs.withdraw(state, self.env.now)
            self.jobs.enqueue(state, self.env.now)

    # Its end

    def _complete(self, attempt: Attempt, now: float) -> None:
        self.jobs.end_attempt(attempt, now)
        self._completed(attempt.state, now)

    def _expire(self, state: JobState, _: Event) -> None:
        now = self.env.now
        if attempt := self.jobs.attempts.get(state.job.id):
            self._cut_phase_short(attempt, now, "completed")
            self._take_off(attempt)
            self._complete(attempt, now)
        elif not state.ended:
            self.jobs.withdraw(state, now)
            if state.attempts or now == state.entered_s:
                self._completed(state, now)
            else:
                self._end(state, now, "failed", "its time ran out before it could start")

    def _completed(self, state: JobState, now: float) -> None:
        if predictions := state.workload.predictions:
            for task in state.tasks:
                predictions.ended(task, now)
        if not (state.output_gb and self._send_output(state, now)):
            self._end(state, now, "completed")

    def _send_output(self, state: JobState, now: float) -> bool:
        """To where its user is now. Returns whether it has to travel."""
        flow = (
            self.world.devices.site.item(state.device),
            self.world.origins.site_at(state.job.id, now),
            state.output_gb,
        )
        if not self.transfers.send(
            [flow], lambda _: self._end(self.jobs.sending.pop(state.job.id), self.env.now, "completed")
        ):
            return False
        self.jobs.sending[state.job.id], state.sent_s, self.last_event_s = state, now, now
        return True

    def _end(self, state: JobState, now: float, final: str, reason: str = "") -> None:
        state.ended = True
        if final != "rejected":
            self.last_event_s = now
        self.job_log.write(self.job_log.row(state, now, final, reason))
        if self.decisions:
            self.decisions.note(now, state.job, final, reason)
        if self.keeps_outcomes:
            state.workload.copies_left[state.workload.source_job.item(state.first_task)] -= 1
            self.jobs.ended.append((state.job, outcome(state, now, final, reason)))
        if state.job.id in self.dependencies.edges:
            self._tell_followers(state, now, final, reason)
        if state.awaited:
            self.awaited -= 1
            if not self.awaited:
                self.all_ended.succeed()

    def _tell_followers(self, state: JobState, now: float, final: str, reason: str) -> None:
        if final != "completed":
            for follower in self.dependencies.lose(state.job.id, final, reason):
                self._abandon(follower, now)
            return
        site = self.world.devices.site.item(state.device)
        for edge in self.dependencies.edges.pop(state.job.id):
            self.dependencies.meet_after_delay(self.env, edge, site, self.submit)

    def _abandon(self, state: JobState, now: float) -> None:
        """It ends as the job did that it follows. A workflow's stages share one reason, as they count as one job."""
        final, reason = self.dependencies.lost[state.job.id]
        self._end(state, now, final, reason if state.job.workflow else FOLLOWS_LOST)


def _dealt(state: JobState, holds: list[Hold]) -> list[tuple[Hold, int]]:
    """Each hold with its row of demands. An elastic job takes the size of its holds."""
    if state.asked:
        state.job = state.job.with_instances(sum(hold.number for hold in holds))
    return state.workload.demands.deal(state.first_task, holds, bool(state.asked))


def _leaving(sources: list[Instances], numbers: list[int]) -> list[Instances]:
    """So many of each of the old instances. The others have been taken over by the new ones."""
    for each, number in zip(sources, numbers, strict=True):
        each.hold = each.hold._replace(number=number)
        if not number:
            each.device.instances.remove(each)
    return [each for each in sources if each.hold.number]


def outcome(state: JobState, now: float, final: str, reason: str) -> Outcome:
    """Where `load` repeats a job, only the last copy to end shows its use. Otherwise a scheduler could memorise it."""
    workload = state.workload
    shown = final == "completed" and workload.copies_left[workload.source_job.item(state.first_task)] <= 0
    use = tuple(map(workload.demands.use, state.tasks)) if shown else ()
    return Outcome(final, reason, state.first_start_s, now, state.wait_s, state.ran_s, use)
