"""What the policies for elastic jobs share: each job's speed at each size, its progress, and getting to new sizes."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from schedulers.shared.locality import fastest
from schedulers.shared.resizing import as_it_runs
from sim import Cluster, Floats, Job, Part, Placement, Preempt, Queue, Rescale, Running


class Elastic(NamedTuple):
    """An elastic job that waits or runs."""

    job: Job
    sizes: range
    speeds: Floats
    """At each of `sizes`, on the fewest nodes of the fastest type. 0 where the cluster cannot hold it."""
    instances: int
    """How many it has now."""
    done_s: float
    """Its work so far, in the seconds of its duration."""


class Elastics(Part):
    """Follows the elastic jobs. A scheduler cannot see progress, so it is reckoned from the profiles."""

    def setup(self, cluster: Cluster) -> None:
        self._speeds: dict[Hashable, Floats] = {}
        self._progress: dict[int, tuple[float, float, float]] = {}
        """By job: its work and its run time when it last got devices, and its speed there."""

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._note(placement.job, list(placement.devices), cluster)

    def on_move(self, running: Running, cluster: Cluster) -> None:
        self._note(*as_it_runs(running), cluster)

    def _note(self, job: Job, devices: list[int], cluster: Cluster) -> None:
        if job.tasks[0].elastic:
            speed = cluster.throughput(job, devices) / job.work_rate
            self._progress[job.id] = self._done_s(job, cluster), cluster.ran_s(job), speed

    def speed(self, job: Job) -> float:
        """Of a running job, on the devices that it has."""
        return self._progress[job.id][2]

    def _done_s(self, job: Job, cluster: Cluster) -> float:
        done_s, ran_s, speed = self._progress.get(job.id, (0.0, 0.0, 1.0))
        return done_s + speed * (cluster.ran_s(job) - ran_s)

    def present(self, queue: Queue, cluster: Cluster) -> list[Elastic]:
        """In order of submission."""
        jobs = [(job, 0) for job in queue] + [(it.job, it.job.tasks[0].instances) for it in cluster.running()]
        return [
            Elastic(
                job,
                sizes,
                self._throughputs(job, sizes, cluster) / job.work_rate,
                now,
                self._done_s(job, cluster),
            )
            for job, now in sorted(jobs, key=lambda it: it[0].id)
            if (sizes := job.tasks[0].elastic)
        ]

    def _throughputs(self, job: Job, sizes: range, cluster: Cluster) -> Floats:
        task = job.tasks[0]
        if (
            key := (job.workload, job.profile, sizes, task.request, task.devices.tobytes())
        ) not in self._speeds:
            vacant, found = cluster.vacant(), np.zeros(len(sizes))
            for index, size in enumerate(sizes[: vacant.slots(task.request, task.devices).sum()]):
                if placement := fastest(vacant, job.with_instances(size), None, cluster):
                    found[index] = cluster.throughput(job, placement.devices)
            self._speeds[key] = found
        return self._speeds[key]


def share_out(
    jobs: list[Elastic], gain: Callable[[int, int], tuple[float, int]], queue: Queue, cluster: Cluster
) -> list[int]:
    """The instances for each job. In turn all get their fewest, and then each further step goes where it gains most.

    `gain` takes a job's index in `jobs` and its size, and gives the gain for each added instance and the size that
    this takes it to. Capacity that rigid jobs wait for is left to them.
    """
    costs = [np.array(it.job.tasks[0].request) for it in jobs]
    usable = np.unique(np.concatenate([it.job.tasks[0].devices for it in jobs]))
    left = cluster.free[usable].clip(0).sum(axis=0) + sum(
        cost * it.instances for cost, it in zip(costs, jobs, strict=True)
    )
    left += sum(np.array(hold.size) * hold.number for hold in cluster.vacating() if hold.device in usable)
    sizes = [0] * len(jobs)
    for index, each in enumerate(jobs):
        least = each.sizes[int((each.speeds > 0).argmax())]
        if (least * costs[index] <= left + 1e-6).all():
            sizes[index], left = least, left - least * costs[index]
    rigid = [task for job in queue if not job.tasks[0].elastic for task in job.tasks]
    left = (
        left - sum(np.array(it.request) * it.instances for it in rigid if np.isin(it.devices, usable).any())
    ).clip(0)
    steps = {index: gain(index, size) for index, size in enumerate(sizes) if size}
    while steps and (step := steps.pop(index := max(steps, key=lambda it: steps[it][0])))[0] > 0:
        if ((more := (step[1] - sizes[index]) * costs[index]) <= left + 1e-6).all():
            sizes[index], left = step[1], left - more
            steps[index] = gain(index, step[1])
    return sizes


def scale_to(
    jobs: list[Elastic],
    sizes: list[int],
    cluster: Cluster,
    pays: Callable[[Elastic, float], bool] | None = None,
) -> Iterator[Placement | Preempt | Rescale]:
    """Jobs shrink first. One whose new size does not fit yet stays as it is until the next time.

    With `pays`, a running job grows only if that holds for its new speed. If not, it may move at the size that it has.
    """
    changing = [
        (size, each)
        for size, each in zip(sizes, jobs, strict=True)
        if size != each.instances or (size and pays)
    ]
    for size, each in sorted(changing, key=lambda it: (it[0] >= it[1].instances, it[0])):
        job, holds, room = each.job, cluster.holds(each.job), cluster.plan()
        if not size:
            yield Preempt(job, "other elastic jobs need its GPUs")
            continue
        room.release(holds)
        judged = pays if 0 < each.instances <= size else None
        for count in dict.fromkeys([size, each.instances] if judged else [size]):
            there = fastest(room, job.with_instances(count), [holds[0].size] if holds else None, cluster)
            if there and (not judged or judged(each, cluster.throughput(job, there.devices) / job.work_rate)):
                yield Rescale(job, there.devices) if holds else Placement(job, there.devices)
                break
