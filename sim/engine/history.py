"""A run's logs as they would stand if it ended now. Taking them changes nothing, so the run can go on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sim.engine.devices import pace
from sim.engine.engine import Engine
from sim.engine.lifecycle import MOST_PAUSES_IN_VAIN, outcome
from sim.engine.logs import Logs, Rows
from sim.engine.state import RUN, JobState
from sim.engine.unfinished import least_left_s
from sim.model.job import Job, Outcome
from sim.world.world import World

WAITING = "still waiting"
HELD = "a job that it follows has not ended"
SET_ASIDE = f"preempted or moved {MOST_PAUSES_IN_VAIN} times in a row without doing any work"


@dataclass(frozen=True, eq=False)
class History:
    """All that the metrics are worked out from."""

    world: World
    segments: Rows
    spells: Rows
    jobs: Rows
    reasons: list[str]
    forecasts: list[tuple[float, ...]]
    absences: list[list[float]]
    ended_s: float
    """When the devices' work ended."""


def history(engine: Engine) -> History:
    now, logs, closing = engine.env.now, engine.logs, Logs()
    closing.reasons = logs.reasons
    for state, (reason, left_s) in _unfinished(engine, closing).items():
        closing.job(state, now, "unfinished", reason, left_s)
    # The idle time that it takes to notice a stall counts against the jobs left waiting, but in no integral.
    idle = engine.timetable.over and engine.world.scenario.time.measure is None and not engine.jobs.attempts
    return History(
        engine.world,
        _joined(logs.segments.rows(), closing.segments.rows()),
        logs.spells.until(now),
        _joined(logs.jobs.rows(), closing.jobs.rows()),
        list(logs.reasons),
        [made for monitor in engine.job_monitors.values() for made in monitor.forecasts],
        engine.outages.absences,
        max(engine.lifecycle.last_event_s, engine.world.services_end_s) if idle else now,
    )


def unfinished_outcomes(engine: Engine) -> list[tuple[Job, Outcome]]:
    found = _unfinished(engine, Logs()).items()
    return [(state.job, outcome(state, engine.env.now, "unfinished", reason)) for state, (reason, _) in found]


def _unfinished(engine: Engine, closing: Logs) -> dict[JobState, tuple[str, float]]:
    """Copies of the jobs that have not ended, each with its reason and the least time that it still needs."""
    now, jobs, reasons, speeds = engine.env.now, engine.jobs, {}, {}
    for attempt in map(replace, jobs.attempts.values()):
        if attempt.phase == RUN:
            pace.advance(attempt, now, engine.world.owners.step_s)
        closing.segments_of(attempt, now, "end of run")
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


def _joined(closed: Rows, closing: Rows) -> Rows:
    return np.concatenate([closed, closing]) if len(closing) else closed
