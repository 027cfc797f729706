"""The soonest that an unfinished job could still end. It counts with that, so that starving it lowers no mean."""

import networkx as nx
import numpy as np

from sim.engine.state import Gang
from sim.model.job import Task, requested
from sim.model.space import Space


def least_left_s(unfinished: dict[Gang, float], usable: Space) -> dict[Gang, float]:
    """For each gang, and the stages that wait for it. `unfinished` has the speed at which each is running, or 0."""
    left = {gang: _own_s(gang, usable, speed) for gang, speed in unfinished.items()}
    begun = {(gang.stages, gang.job.tasks[0].role): seconds for gang, seconds in left.items() if gang.stages}
    for stages in dict.fromkeys(gang.stages for gang in unfinished if gang.stages):
        graph = stages.workflow.graph
        for name in nx.topological_sort(graph):
            if later := stages.waiting.get(name):
                before_s = max(begun.get((stages, earlier), 0.0) for earlier in graph.pred[name])
                left[later] = begun[stages, name] = before_s + _own_s(later, usable, 0.0)
    return left


def _own_s(gang: Gang, usable: Space, running_at: float) -> float:
    return max(
        (max(work_s for _, work_s in gang.feed.demands.durations(row)) - gang.done_s)
        / max(_best_speed(task, usable), running_at)
        for row, task in enumerate(gang.job.tasks, gang.row)
    )


def _best_speed(task: Task, usable: Space) -> float:
    """That of its slowest instance, if they fill the fastest devices that can hold them."""
    speeds = task.speeds[task.devices]
    if not len(speeds) or speeds.min() == speeds.max():
        return float(speeds[0]) if len(speeds) else 1.0
    order = np.argsort(-speeds)
    held = usable.slots(requested(task), task.devices[order]).cumsum()
    return float(speeds[order[min(held.searchsorted(task.instances), len(order) - 1)]])
