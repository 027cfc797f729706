"""The jobs with a deadline that run beside an owner, and how far each has come.

A scheduler cannot see progress. It is estimated from the cores that the owner has left the jobs.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from schedulers.shared.measures import until_ready_s
from schedulers.shared.resizing import as_it_runs
from schedulers.shared.run_times import (
    CORES,
    DEADLINE,
    DONE,
    JOB,
    SEAT,
    SINCE,
    WORK,
    Ahead,
    chances_late,
    pace,
)
from sim import Cluster, Floats, Ints, Job, Part, Placement, Running, kernel


class Progress(NamedTuple):
    """Of a job, in seconds at speed 1."""

    work_s: float
    done_s: float = 0.0


class Deadlines(Part):
    """Has a table of seats for each device, and gives one to each instance of such a job."""

    def __init__(self, work_s: Callable[[Job], float]) -> None:
        self._work_s = work_s

    def setup(self, cluster: Cluster) -> None:
        self._cluster, self._step = cluster, cluster.step
        self.table = np.zeros((len(cluster), 1, SEAT))
        self._seats: dict[int, list[tuple[int, int, float]]] = {}
        """The device, the seat and the speed of each instance."""
        self._just_left = False
        self._used = self._allocated = float(cluster.capacity[cluster.has_owner, 0].sum()) or 1.0
        """Sums of the jobs' cores, where the owner left them enough. They start as if all had been used for a step."""

    @property
    def watching(self) -> bool:
        return bool(self._seats)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        if placement.job.deadline_s < math.inf:
            self._watch(
                placement.job, list(placement.devices), max(size.cpu for size in placement.sizes or ())
            )

    def on_move(self, running: Running, cluster: Cluster) -> None:
        if running.job.deadline_s < math.inf:
            self._watch(*as_it_runs(running), running.holds[0].size.cpu)

    def _watch(self, job: Job, devices: list[int], cores: float) -> None:
        cluster = self._cluster
        if progress := self.progress(job):
            self.add(job, devices, cores, progress, cluster.now)
        elif cluster.has_owner[devices].any() and not math.isnan(work_s := self._work_s(job)):
            begins_s = cluster.transfer_s(job.inputs) + (
                until_ready_s(job, cluster) if cluster.has_cold_starts else 0
            )
            self.add(job, devices, cores, Progress(work_s), cluster.now + begins_s[devices].max())

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        if seats := self._seats.pop(job_id, None):
            self._vacate(seats)
            self._just_left = True

    def update(self) -> None:
        """Follow the jobs up to the last monitoring step."""
        cluster, watching, self._just_left = self._cluster, self._seats or self._just_left, False
        if not watching:
            return
        if steps := cluster.step - self._step:
            self._step, load, allocated = cluster.step, cluster.owner_load(steps), cluster.allocated[:, 0]
            cores, use = cluster.capacity[:, 0], cluster.use[:, 0]
            unslowed = cluster.has_owner & (use < cores)
            self._used += float((use - load[:, -1, 0]) @ unslowed)
            self._allocated += float(allocated @ unslowed)
            demand = allocated * self._used / self._allocated
            devices = cores, cluster.interference[:, 0], self._used / self._allocated
            _advance(self.table, load, demand, *devices, self._step - steps, cluster.step_s)

    def add(self, job: Job, devices: Sequence[int], cores: float, progress: Progress, start_s: float) -> None:
        """A job with so many `cores` an instance. It runs on these devices, and no others, from `start_s`."""
        self._vacate(self._seats.pop(job.id, []))
        if not self._seats:
            self._step = self._cluster.step
        tasks = [task for task in job.tasks for _ in range(task.instances)]
        for device, task in zip(devices, tasks, strict=True):
            if self._cluster.has_owner[device]:
                seat, speed = self._free_seat(device), task.speeds[device]
                times = progress.work_s / speed, progress.done_s / speed, start_s, job.deadline_s
                self.table[device, seat] = job.id, *times, cores
                self._seats.setdefault(job.id, []).append((device, seat, speed))

    def progress(self, job: Job) -> Progress | None:
        """That of its slowest instance. None for a job that has no seat."""
        seats = self._seats.get(job.id, [])
        each = (Progress(*self.table[device, seat, [WORK, DONE]] * speed) for device, seat, speed in seats)
        return min(each, key=lambda progress: progress.done_s, default=None)

    def in_danger(self, least: float, after_s: float) -> list[tuple[float, int]]:
        """The chance of being late and the id of each job with at least this chance, and a deadline after that time."""
        devices = self._cluster.has_owner.nonzero()[0]
        late = chances_late(self.ahead(devices), seats := self.table[devices])
        found = (late >= least) & (seats[:, :, DEADLINE] > after_s)
        return list(zip(late[found].tolist(), seats[found, JOB].astype(int).tolist(), strict=True))

    def ahead(self, devices: Ints) -> Ahead:
        return Ahead.of(devices, self._cluster, self._used / self._allocated)

    def _free_seat(self, device: int) -> int:
        if self.table[device, :, WORK].all():
            self.table = np.concatenate([self.table, np.zeros_like(self.table)], axis=1)
        return int(self.table[device, :, WORK].argmin())

    def _vacate(self, seats: list[tuple[int, int, float]]) -> None:
        for device, seat, _ in seats:
            self.table[device, seat] = 0.0


@kernel
def _advance(
    table: Floats, load: Floats, demand: Floats, cores: Floats, factors: Floats, used_share: float,
    first: int, step_s: float,
) -> None:  # fmt: skip
    """Add the work of the monitoring steps from `first` on, in which the owners had this `load`."""
    for device in range(len(table)):
        for seat in table[device]:
            for step in range(load.shape[1] * (seat[WORK] > 0)):
                if seat[SINCE] < (first + step + 1) * step_s:
                    share = pace(
                        load[device, step, 0],
                        demand[device],
                        seat[CORES] * used_share,
                        cores[device],
                        factors[device],
                    )
                    seat[DONE] += share * ((first + step + 1) * step_s - seat[SINCE])
                    seat[SINCE] = (first + step + 1) * step_s
