"""A workload's jobs, each built and submitted when its time comes."""

from collections.abc import Callable, Generator, Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from simpy import Environment, Event
from simpy.events import EventPriority

from sim.engine.dependencies import FOLLOWS_LOST, Dependencies, Edge
from sim.engine.predictions import Predictions
from sim.engine.state import JobState, WorkloadState
from sim.engine.workflows import stages
from sim.model.arrays import Ints
from sim.model.job import SMALLEST_SHARE, Job, Prediction, Resources, Task
from sim.plugins.loading import find_object
from sim.world.allowed_devices import AllowedDevices
from sim.world.jobs import JobColumns, edges, job_columns, left_by_earlier, optional_columns, task_columns
from sim.world.series import monitor_s
from sim.world.workload import Workload
from sim.world.world import World

BLOCK = 500
"""The columns of so many jobs are turned into Python objects at once."""
LAST = EventPriority(2)


class ArrivalTime(Event):
    """A timeout that fires after all else at its time, so that jobs end and devices go before others arrive."""

    def __init__(self, env: Environment, at_s: float) -> None:
        self.env, self.callbacks, self._ok, self._value = env, [], True, None  # as SimPy's own Timeout does
        env.schedule(self, LAST, max(at_s - env.now, 0))


class Arrivals:
    """The SimPy process of one workload."""

    def __init__(
        self, world: World, workload: Workload, predictions: Predictions | None, dependencies: Dependencies
    ) -> None:
        trace, settings = workload.trace, workload.source
        self.workload, self.predictions = workload, predictions
        self.first_id = world.first_id(workload)
        self.allowed = AllowedDevices(workload, world.devices, world.topology, self.first_id)
        has_timers = any(settings.overheads.model_dump().values()) or settings.kill_at_limit
        self._shared = WorkloadState(
            settings,
            self.allowed,
            workload.demands,
            predictions,
            world.first_row(workload),
            has_timers,
            settings.service,
            world.monitors_jobs or bool(settings.plot),
            monitor_s(settings, trace),
            source_job := trace.tasks["source"].to_numpy(),
            np.bincount(source_job[trace.first_tasks()]),
            world.throughputs.get(workload.name),
            trace.pairs,
            find_object(settings.pace, None, "reader") if settings.pace else None,
        )
        awaited = (world.cohort(workload) & (not settings.service)) | (world.scenario.time.measure is None)
        self._first_task = np.flatnonzero(np.diff(trace.tasks["number"], prepend=-1, append=-1))
        self._jobs = job_columns(workload, self._first_task[:-1], world.earlier(workload), awaited)
        self.awaited = int((awaited if trace.workflows else self._jobs.awaited).sum())
        """How many of its jobs, or stages, the run waits for."""
        self._kind, kinds = task_columns(trace.tasks)
        self._extras, self._items = optional_columns(trace.tasks), world.items[workload.name]
        self._alone = lru_cache(4096)(partial(_new_task, kinds, self.allowed))
        self._dependencies, self._origins = (
            dependencies,
            world.origins if self._jobs.has_origin.any() else None,
        )
        self._delays = self._add_dependencies(trace.tasks.iloc[self._first_task[:-1]])

    def _add_dependencies(self, jobs: pd.DataFrame) -> list[Edge]:
        """Returns the delays that began before the run."""
        dependencies, followers, delays = self._dependencies, set(), []
        for job, follower, delay_s in edges(jobs):
            dependencies.add(self.first_id + job, Edge(self.first_id + follower, delay_s))
            followers.add(follower)
        for follower, ready_s, final in left_by_earlier(jobs, followers):
            dependencies.unmet[job := self.first_id + follower] += 1
            if final:
                dependencies.lost[job] = final, FOLLOWS_LOST
            else:
                delays.append(Edge(job, ready_s))
        return delays

    def follow(self, env: Environment, submit: Callable[[JobState], None]) -> Generator[Event, Any, None]:
        for edge in self._delays:
            self._dependencies.meet_after_delay(env, edge, -1, submit)
        last_s = 0.0
        for start in range(0, len(self._jobs.submit_s), BLOCK):
            jobs = JobColumns(*(column[start : start + BLOCK].tolist() for column in self._jobs))
            states = self._states(jobs, self._first_task[start : start + BLOCK + 1])
            for row, (submit_s, plain) in enumerate(zip(jobs.submit_s, jobs.plain, strict=True)):
                if submit_s > last_s:
                    yield ArrivalTime(env, last_s := submit_s)
                if plain:
                    submit(next(states))
                    continue
                for state in self._to_submit(next(states), jobs, row):
                    submit(state)

    def _states(self, jobs: JobColumns, first_tasks: Ints) -> Iterator[JobState]:
        """Each is built only when it is taken, so that its predictions know all that has ended by then."""
        firsts, name, shared = first_tasks[:-1], repeat(self.workload.name), self._shared
        ids, tasks = (self.first_id + firsts).tolist(), self._tasks_by_job(first_tasks)
        known = ids, name, jobs.submit_s, tasks, jobs.user, jobs.group, jobs.deadline_s, repeat(()), jobs.key
        made = map(Job, *known, repeat(None), repeat(0), jobs.priority, repeat(shared.service))
        rest = jobs.awaited, jobs.earlier, jobs.done_s, jobs.done_s, jobs.head_start_s, jobs.sure_to_fit
        return map(JobState, made, repeat(shared), firsts.tolist(), *rest)

    def _to_submit(self, state: JobState, jobs: JobColumns, row: int) -> list[JobState]:
        """A job that is not `plain` gets its profile, item, head start and origin. A workflow becomes its stages."""
        job = state.job = self._with_extras(state.job, state.first_task) if self._extras else state.job
        if job.needs and (item := self._items.get(job.needs)):
            state.job, state.item = self.allowed.with_item(job, item), item
        state.ran_s = state.prior_ran_s
        origin = self._origins.site_at(job.id, job.submit_s) if self._origins and jobs.has_origin[row] else -1
        if workflow := jobs.workflow[row]:
            graph = self.workload.trace.workflows[workflow]
            return list(map(self._with_way_back, stages(state, graph, origin, self._dependencies)))
        if origin >= 0:
            gb = jobs.input_gb[row]
            state.job = self.allowed.with_inputs(state.job, ((origin, gb),) * bool(gb))
        return [self._with_way_back(state)]

    def _with_extras(self, job: Job, task: int) -> Job:
        """With what only some traces have: a profile, a range of sizes, and an item."""
        profile, least, most, needs = self._extras[task]
        job = job._replace(profile=profile, needs=needs)
        if least < most:
            job = job._replace(tasks=(job.tasks[0]._replace(elastic=range(least, most + 1)),))
        return known.as_seen(job, self.allowed) if profile and (known := self._shared.throughputs) else job

    def _with_way_back(self, state: JobState) -> JobState:
        if self._origins and (gb := self._origins.output_of(state.job.id)):
            state.output_gb = gb
            state.job = self.allowed.with_way_back(state.job, self._origins.possible_sites(state.job.id))
        return state

    def _tasks_by_job(self, first_tasks: Ints) -> Iterator[tuple[Task, ...]]:
        """For the jobs between these first tasks."""
        rows = range(first_tasks[0], first_tasks[-1])
        alone = map(self._alone, self._kind[rows.start : rows.stop].tolist())
        if self.predictions:
            alone = map(_predicted, alone, map(self.predictions.of, rows))
        if len(rows) == len(first_tasks) - 1:
            return alone
        tasks = chain.from_iterable(alone)
        return (tuple(islice(tasks, count)) for count in np.diff(first_tasks).tolist())


def _new_task(kinds: list[NDArray[Any]], allowed: AllowedDevices, kind: int) -> tuple[Task, ...]:
    """As the tasks of a job that has no other. Like jobs share them."""
    role, types, instances, cpu, memory, gpu, duration_s = [column.item(kind) for column in kinds]
    request = Resources(cpu, memory, gpu)
    devices = allowed.with_gpu_types(types) if types and gpu else allowed.workload.devices
    return (
        Task(role, instances, request, request.scaled(SMALLEST_SHARE), devices, allowed.speed, duration_s),
    )


def _predicted(alone: tuple[Task, ...], made: Mapping[float | None, Prediction]) -> tuple[Task, ...]:
    # A slice of the seven fields before `predictions` is faster than `_replace`.
    return (Task(*alone[0][:7], made),)
