"""A workload's jobs, built in batches and submitted when their time comes."""

from collections.abc import Callable, Generator, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from simpy import Environment, Event
from simpy.events import EventPriority

from sim.engine.dependencies import FOLLOWS_LOST, Dependencies, Edge
from sim.engine.predictions import Predictions
from sim.engine.state import JobState, WorkloadState
from sim.engine.workflows import stages
from sim.model.job import SMALLEST_SHARE, Job, Resources, Task
from sim.plugins.loading import find_object
from sim.world.allowed_devices import AllowedDevices
from sim.world.jobs import edges, job_columns, left_by_earlier, optional_columns, task_columns
from sim.world.series import monitor_s
from sim.world.workload import Workload
from sim.world.world import World

BATCH = 200
"""Jobs built at once where no predictor sets the pace."""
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
        self.workload, self.predictions, self.batch_s = workload, predictions, world.scenario.time.batch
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
        self._kind, self._kinds = task_columns(trace.tasks)
        self._extras, self._items = optional_columns(trace.tasks), world.items[workload.name]
        self._alone = lru_cache(4096)(self._new_task)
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
        times, start, last_s = self._jobs.submit_s, 0, 0.0
        while start < len(times):
            if times[start] > last_s:  # a batch is predicted when its first job is due
                yield ArrivalTime(env, last_s := float(times[start]))
            learns = self.predictions and self.predictions.learns
            stop = int(times.searchsorted(last_s + self.batch_s, "right")) if learns else start + BATCH
            for state in self._batch(start, stop):
                if state.job.submit_s > last_s:
                    yield ArrivalTime(env, last_s := state.job.submit_s)
                submit(state)
            start = stop

    def _batch(self, start: int, stop: int) -> Iterator[JobState]:
        firsts, name, shared = self._first_task[start : stop + 1].tolist(), self.workload.name, self._shared
        columns = zip(*(column[start:stop].tolist() for column in self._jobs), strict=True)
        for first, tasks, fields in zip(firsts[:-1], self._tasks_by_job(firsts), columns, strict=True):
            (
                submit_s,
                user,
                group,
                workflow,
                deadline_s,
                has_origin,
                gb,
                key,
                priority,
                done_s,
                head_start_s,
                earlier,
                awaited,
                fits,
            ) = fields
            job = Job(
                self.first_id + first,
                name,
                submit_s,
                tasks,
                user,
                group,
                deadline_s,
                (),
                key,
                None,
                0,
                priority,
                shared.service,
            )
            if self._extras:
                job, fits = self._with_extras(job, first), False
            state = JobState(
                job,
                shared,
                first,
                awaited,
                earlier,
                done_s,
                done_s,
            )
            if job.needs and (item := self._items.get(job.needs)):
                state.job, state.item = self.allowed.with_item(job, item), item
            if head_start_s:
                state.head_start_s = head_start_s
                state.ran_s = state.prior_ran_s
            origin = self._origins.site_at(job.id, submit_s) if self._origins and has_origin else -1
            if workflow:
                graph = self.workload.trace.workflows[workflow]
                yield from map(self._with_way_back, stages(state, graph, origin, self._dependencies))
            elif origin >= 0:
                state.job = self.allowed.with_inputs(state.job, ((origin, gb),) * bool(gb))
                yield self._with_way_back(state)
            else:
                state.sure_to_fit = fits
                yield state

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

    def _tasks_by_job(self, rows: list[int]) -> list[tuple[Task, ...]]:
        """For the jobs between these first tasks."""
        first = rows[0]
        alone = list(map(self._alone, self._kind[first : rows[-1]].tolist()))
        if self.predictions:
            predicted = zip(alone, self.predictions.batch(first, rows[-1]), strict=True)
            # The seven fields before `predictions`. A slice is faster than `_replace`.
            alone = [(Task(*task[:7], made),) for (task,), made in predicted]
        if len(alone) == len(rows) - 1:
            return alone
        return [tuple(chain(*alone[a - first : b - first])) for a, b in pairwise(rows)]

    def _new_task(self, kind: int) -> tuple[Task, ...]:
        """As the tasks of a job that has no other. Like jobs share them."""
        role, types, instances, cpu, memory, gpu, duration_s = [column.item(kind) for column in self._kinds]
        request = Resources(cpu, memory, gpu)
        devices = self.allowed.with_gpu_types(types) if types and gpu else self.workload.devices
        minimum = request.scaled(SMALLEST_SHARE)
        return (Task(role, instances, request, minimum, devices, self.allowed.speed, duration_s),)
