"""The one list of the waiting jobs and the one of the running jobs, and what has changed in them."""

import math

from sim.engine.state import Attempt, JobState
from sim.model.job import Hold, Job, Outcome, Running


class Jobs:
    """The jobs that have been submitted and have not ended, by id and in the order they came."""

    def __init__(self) -> None:
        self.waiting: dict[int, JobState] = {}
        self.queue: dict[int, Job] = {}
        """The same jobs as a scheduler sees them."""
        self.attempts: dict[int, Attempt] = {}
        self.leaving: dict[int, Attempt] = {}
        """The attempts that are in the middle of a preemption or a migration."""
        self.sending: dict[int, JobState] = {}
        """Those whose work is done, and whose output is on its way."""
        self.set_aside: list[JobState] = []
        """Those that wait outside the queue: until the run ends, if a policy kept pausing them in vain."""
        self.arrived: list[Job] = []
        self.stopped: list[int] = []
        self.expired: list[Job] = []
        self.ended: list[tuple[Job, Outcome]] = []
        """These four start afresh whenever a scheduler is told of them."""
        self.outcomes: dict[int, Outcome] = {}
        """Of the ended jobs that it is being told of."""

    def enqueue(self, state: JobState, now: float) -> None:
        job, state.queued_s = state.job, now
        self.waiting[job.id], self.queue[job.id] = state, job
        self.arrived.append(job)

    def withdraw(self, state: JobState, now: float) -> None:
        if state in self.set_aside:
            self.set_aside.remove(state)
        else:
            del self.waiting[state.job.id]
            self.expired.append(self.queue.pop(state.job.id))
        state.wait_s, state.queued_s = state.wait_s + now - state.queued_s, math.nan

    def start_attempt(self, state: JobState, now: float) -> Attempt:
        key = state.job.id
        del self.waiting[key], self.queue[key]
        state.wait_s += now - state.queued_s
        if not state.attempts:
            state.first_start_s = now
        state.queued_s, state.attempts = math.nan, state.attempts + 1
        attempt = self.attempts[key] = Attempt(state, now, state.saved_work_s, now, [])
        if state.asked:
            attempt.queued_as = state.job.tasks[0].instances
        return attempt

    def end_attempt(self, attempt: Attempt, now: float) -> None:
        state = attempt.state
        del self.attempts[key := state.job.id]
        self.stopped.append(key)
        if state.asked:
            state.job = state.job.with_instances(attempt.queued_as)
        if attempt.preempted:
            del self.leaving[key]
        ran_s = attempt.ran_s + attempt.running_s(now)
        state.ran_s, state.stretch, attempt.awaits = state.ran_s + ran_s, attempt.stretch(ran_s), None

    def running(self) -> list[Running]:
        return [
            attempt.view or _new_view(attempt)
            for job, attempt in self.attempts.items()
            if job not in self.leaving
        ]

    def running_one(self, job: int) -> Running | None:
        """A job that migrates has the holds that it is moving to."""
        return (attempt.view or _new_view(attempt)) if (attempt := self.attempts.get(job)) else None

    def predicted_again(self, job: Job, now: float) -> Job:
        state = self.waiting.get(job.id)
        if (
            not (state and (predictions := state.workload.predictions))
            or now < job.submit_s + predictions.batch_s
        ):
            return job
        made = zip(job.tasks, predictions.again(state.tasks, now), strict=True)
        return job._replace(tasks=tuple(task._replace(predictions=new) for task, new in made))

    def is_leaving(self, job: int) -> bool:
        return job in self.leaving

    def vacating(self) -> list[Hold]:
        return [
            each.hold
            for attempt in self.leaving.values()
            for each in (attempt.migration.sources if attempt.migration else attempt.instances)
        ]

    def present(self) -> list[int]:
        """The jobs that a scheduler sees, will see again, or is being told the end of."""
        others = [state.job for state in self.set_aside] + [job for job, _ in self.ended]
        return [*self.waiting, *self.attempts, *self.sending, *self.outcomes, *(job.id for job in others)]

    def whereabouts(self, job: int, now: float) -> tuple[float, float]:
        """The work that a job has done, and the pace at which it could go on."""
        attempt = self.attempts.get(job)
        if (state := attempt.state if attempt else self.waiting.get(job)) is None:
            return math.inf, 1.0
        if state.service:
            return state.clock_s(now), 1.0
        if attempt is None:
            return state.saved_work_s, 1.0
        position = attempt.position(now) if attempt.milestones else attempt.progress
        return position, min(each.speed for each in attempt.instances)

    def ran_s(self, job: int, now: float) -> float:
        if attempt := self.attempts.get(job):
            return attempt.state.ran_s + attempt.ran_s + attempt.running_s(now)
        if (known := self.waiting.get(job) or self.sending.get(job) or self.outcomes.get(job)) is None:
            raise LookupError(f"job {job} is neither waiting nor running")
        return known.ran_s


def _new_view(attempt: Attempt) -> Running:
    attempt.view = Running(
        attempt.state.job, attempt.placed_s, tuple([each.hold for each in attempt.instances])
    )
    return attempt.view
