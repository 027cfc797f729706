"""The soonest that an unfinished job could still end. It counts with that, so that starving it lowers no mean."""

from collections import defaultdict
from graphlib import TopologicalSorter

import numpy as np

from sim.engine.dependencies import Dependencies
from sim.engine.state import JobState
from sim.model.job import Task, requested
from sim.model.profiles import gpus_of
from sim.model.space import Space


def least_left_s(
    unfinished: dict[JobState, float], dependencies: Dependencies, usable: Space
) -> dict[JobState, float]:
    """For each job, and those that are held back. `unfinished` has the speed at which each is running, or 0."""
    left = {state: _own_s(state, usable, speed) for state, speed in unfinished.items()}
    left |= {state: _own_s(state, usable, 0.0) for state in dependencies.held.values()}
    by_id = {state.job.id: state for state in left}
    delays_s: dict[int, dict[int, float]] = defaultdict(dict)  # by a job, and then by those that it follows
    for job in sorted(by_id.keys() & dependencies.edges.keys()):
        for edge in dependencies.edges[job]:
            if edge.follower in by_id:
                delays_s[edge.follower][job] = edge.delay_s
    for job in TopologicalSorter(delays_s).static_order():
        before_s = (left[by_id[earlier]] + delay_s for earlier, delay_s in delays_s[job].items())
        left[by_id[job]] += max(before_s, default=0.0)
    return left


def _own_s(state: JobState, usable: Space, running_at: float) -> float:
    tasks = state.job.tasks
    if state.job.profile and (throughputs := state.workload.throughputs):  # the scheduler's may be mistaken
        speeds = throughputs.true.speeds(state.job.profile, gpus_of(state.asked or state.job))
        tasks = tuple(task._replace(speeds=np.where(speeds > 0, speeds, speeds.max())) for task in tasks)
    return max(
        max(max(work_s for _, work_s in state.workload.demands.durations(row)) - state.saved_work_s, 0.0)
        / max(_best_speed(task, usable), running_at)
        for row, task in enumerate(tasks, state.first_task)
    )


def _best_speed(task: Task, usable: Space) -> float:
    """That of its slowest instance, if they fill the fastest devices that can hold them."""
    speeds = task.speeds[task.devices]
    if not len(speeds) or speeds.min() == speeds.max():
        return float(speeds[0]) if len(speeds) else 1.0
    order = np.argsort(-speeds)
    held = usable.slots(requested(task), task.devices[order]).cumsum()
    return float(speeds[order[min(int(held.searchsorted(task.instances)), len(order) - 1)]])
