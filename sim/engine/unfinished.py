"""The soonest that an unfinished job could still end. It counts with that, so that starving it lowers no mean."""

import networkx as nx
import numpy as np

from sim.engine.state import JobState
from sim.model.job import Task, requested
from sim.model.space import Space


def least_left_s(unfinished: dict[JobState, float], usable: Space) -> dict[JobState, float]:
    """For each job, and the stages that wait for it. `unfinished` has the speed at which each is running, or 0."""
    left = {state: _own_s(state, usable, speed) for state, speed in unfinished.items()}
    begun = {
        (state.workflow, state.job.tasks[0].role): seconds
        for state, seconds in left.items()
        if state.workflow
    }
    for shared in dict.fromkeys(state.workflow for state in unfinished if state.workflow):
        graph = shared.workflow.graph
        for name in nx.topological_sort(graph):
            if later := shared.later.get(name):
                before_s = max(begun.get((shared, earlier), 0.0) for earlier in graph.pred[name])
                left[later] = begun[shared, name] = before_s + _own_s(later, usable, 0.0)
    return left


def _own_s(state: JobState, usable: Space, running_at: float) -> float:
    return max(
        (max(work_s for _, work_s in state.workload.demands.durations(row)) - state.saved_work_s)
        / max(_best_speed(task, usable), running_at)
        for row, task in enumerate(state.job.tasks, state.first_task)
    )


def _best_speed(task: Task, usable: Space) -> float:
    """That of its slowest instance, if they fill the fastest devices that can hold them."""
    speeds = task.speeds[task.devices]
    if not len(speeds) or speeds.min() == speeds.max():
        return float(speeds[0]) if len(speeds) else 1.0
    order = np.argsort(-speeds)
    held = usable.slots(requested(task), task.devices[order]).cumsum()
    return float(speeds[order[min(int(held.searchsorted(task.instances)), len(order) - 1)]])
