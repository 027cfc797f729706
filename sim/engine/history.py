"""A run's logs as they would stand if it ended now. Taking them changes nothing, so the run can go on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from sim.engine.devices import pace
from sim.engine.devices.sleep import Spans
from sim.engine.engine import Engine
from sim.engine.lifecycle import MOST_PAUSES_IN_VAIN, outcome
from sim.engine.logs import Rows
from sim.engine.state import Attempt, JobState
from sim.engine.unfinished import least_left_s
from sim.model.arrays import Mask
from sim.model.job import Job, Outcome
from sim.world.spells import RUN
from sim.world.world import World

WAITING = "still waiting"
HELD = "a job that it follows has not ended"
SET_ASIDE = f"preempted or moved {MOST_PAUSES_IN_VAIN} times in a row without doing any work"


@dataclass(frozen=True, eq=False)
class History:
    """All that the metrics are worked out from."""

    world: World
    spells: Iterable[Rows]
    """In parts."""
    jobs: Callable[[], Rows]
    """Reads the job log."""
    reasons: list[str]
    forecasts: list[tuple[float, ...]]
    absences: list[list[float]]
    sleeps: Spans
    managed: Mask
    """The devices with a `keep_alive`, and those that a policy has woken or put to sleep."""
    ended_s: float
    """When the devices' work ended."""


def history(engine: Engine) -> History:
    now, job_log, attempts = engine.env.now, engine.job_log, _attempts(engine)
    unfinished = b"".join(
        job_log.row(state, now, "unfinished", *rest) for state, rest in _unfinished(engine, attempts).items()
    )
    # The idle time that it takes to notice a stall counts against the jobs left waiting, but in no integral.
    idle = engine.timetable.over and engine.world.scenario.time.measure is None and not engine.jobs.attempts
    return History(
        engine.world,
        engine.spell_log.until(now, attempts),
        partial(job_log.rows, unfinished),
        list(job_log.reasons),
        [made for monitor in engine.job_monitors.values() for made in monitor.forecasts],
        engine.outages.absences,
        engine.lifecycle.sleepers.spans(now),
        engine.lifecycle.sleepers.managed.copy(),
        max(engine.lifecycle.last_event_s, engine.world.services_end_s) if idle else now,
    )


def unfinished_outcomes(engine: Engine) -> list[tuple[Job, Outcome]]:
    found = _unfinished(engine, _attempts(engine)).items()
    return [(state.job, outcome(state, engine.env.now, "unfinished", reason)) for state, (reason, _) in found]


def _attempts(engine: Engine) -> list[Attempt]:
    """Copies of the attempts under way, with their progress up to now."""
    attempts = list(map(replace, engine.jobs.attempts.values()))
    for attempt in attempts:
        if attempt.phase == RUN:
            pace.advance(attempt, engine.env.now, engine.world.owners.step_s)
    return attempts


def _unfinished(engine: Engine, attempts: list[Attempt]) -> dict[JobState, tuple[str, float]]:
    """Copies of the jobs that have not ended, each with its reason and the least time that it still needs."""
    now, jobs, reasons, speeds = engine.env.now, engine.jobs, {}, {}
    for attempt in attempts:
        ran_s = jobs.ran_s(attempt.state.job.id, now)
        state = replace(
            attempt.state,
            saved_work_s=attempt.progress,
            stretch=attempt.stretch(attempt.ran_s + attempt.running_s(now)),
            ran_s=ran_s,
        )
        reasons[state], speeds[state] = "still running", min(each.speed for each in attempt.instances)
    for reason, states in ((WAITING, jobs.waiting.values()), (SET_ASIDE, jobs.set_aside)):
        for state in (replace(each, wait_s=each.wait_s + (now - each.queued_s)) for each in states):
            reasons[state], speeds[state] = reason, 0.0
    for state in jobs.sending.values():
        reasons[state := replace(state, saved_work_s=math.inf)], speeds[state] = (
            "its output is on its way",
            0.0,
        )
    usable = engine.room.empty.copy()
    usable.free[engine.outages.gone_for_good] = -1
    left = least_left_s(speeds, engine.lifecycle.dependencies, usable)
    # A workflow takes its reason from the stages that have been submitted.
    return {state: (reasons.get(state, "" if state.job.workflow else HELD), left[state]) for state in left}
