"""A workload's jobs, built in batches and submitted when their time comes."""

from collections.abc import Callable, Generator, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from simpy import Environment, Event

from sim.engine.instants import ARRIVALS, Last
from sim.engine.predictions import Predictions
from sim.engine.state import Gang
from sim.engine.workflows import Stages
from sim.model.arrays import Mask
from sim.model.job import SMALLEST_SHARE, Job, Resources, Task
from sim.world.allowed_devices import Reach
from sim.world.demands import Demands
from sim.world.jobs import job_columns, task_columns
from sim.world.workload import Workload

BATCH = 200
"""Jobs built at once where no predictor sets the pace."""


class Feed:
    def __init__(
        self,
        index: int,
        first_id: int,
        workload: Workload,
        reach: Reach,
        predictions: Predictions | None,
        awaited: Mask,
    ) -> None:
        """`awaited` says for each task whether the run waits for it."""
        self.index, self.first_id, self.workload, self.reach = index, first_id, workload, reach
        self.predictions, self.checkpoint_s = predictions, workload.source.checkpoint
        trace = workload.trace
        self._first_task = np.flatnonzero(np.diff(trace.tasks["number"], prepend=-1, append=-1))
        self.jobs = job_columns(workload, self._first_task[:-1], reach, awaited)
        self.awaited = int((awaited if trace.workflows else self.jobs.awaited).sum())
        """How many gangs the run waits for: one a job, or one a stage."""
        self.demands = Demands(trace)
        self._kind, self._kinds = task_columns(trace.tasks)
        self._alone = lru_cache(4096)(self._new_task)

    def arrivals(
        self, env: Environment, batch_s: float, submit: Callable[[Gang], None], wake: Callable[[], None]
    ) -> Generator[Event, Any, None]:
        """The scheduler is woken only before time moves on, so that it sees jobs that arrive together at once."""
        times, start, last_s = self.jobs.submit_s, 0, 0.0
        while start < len(times):
            if times[start] > last_s:  # a batch is predicted when its first job is due
                wake()
                last_s = float(times[start])
                yield Last(env, ARRIVALS, max(last_s - env.now, 0))
            stop = int(times.searchsorted(last_s + batch_s, "right")) if self.predictions else start + BATCH
            for gang in self._gangs(start, stop):
                if gang.job.submit_s > last_s:
                    wake()
                    last_s = gang.job.submit_s
                    yield Last(env, ARRIVALS, max(last_s - env.now, 0))
                submit(gang)
            start = stop
        wake()

    def _gangs(self, start: int, stop: int) -> Iterator[Gang]:
        rows, name = self._first_task[start : stop + 1].tolist(), self.workload.name
        columns = zip(*(column[start:stop].tolist() for column in self.jobs), strict=True)
        for row, tasks, fields in zip(rows[:-1], self._tasks_by_job(rows), columns, strict=True):
            submit_s, user, group, workflow, deadline_s, origin, gb, key, done_s, awaited, fits = fields
            job = Job(self.first_id + row, name, submit_s, tasks, user, group, deadline_s, (), key)
            if workflow:
                whole = Gang(job, self, row, awaited, done_s, done_s, False)
                yield from Stages(whole, self.workload.trace.workflows[workflow], origin, self.reach).ready()
            elif gb and origin >= 0:
                yield Gang(
                    self.reach.with_inputs(job, ((origin, gb),)), self, row, awaited, done_s, done_s, False
                )
            else:
                yield Gang(job, self, row, awaited, done_s, done_s, fits)

    def _tasks_by_job(self, rows: list[int]) -> list[tuple[Task, ...]]:
        """For the jobs between these first tasks."""
        first = rows[0]
        alone = list(map(self._alone, self._kind[first : rows[-1]].tolist()))
        if self.predictions:
            predicted = zip(alone, self.predictions.batch(first, rows[-1]), strict=True)
            alone = [(Task(*task[:-1], made),) for (task,), made in predicted]  # predictions come last
        if len(alone) == len(rows) - 1:
            return alone
        return [tuple(chain(*alone[a - first : b - first])) for a, b in pairwise(rows)]

    def _new_task(self, kind: int) -> tuple[Task, ...]:
        """As the tasks of a job that has no other. Like jobs share them."""
        role, types, instances, cpu, memory, gpu, duration_s = [column.item(kind) for column in self._kinds]
        request = Resources(cpu, memory, gpu)
        devices = self.reach.with_gpu_types(types) if types and gpu else self.workload.devices
        minimum = request.scaled(SMALLEST_SHARE)
        return (Task(role, instances, request, minimum, devices, self.reach.speed, duration_s),)
