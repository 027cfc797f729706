"""A workflow's stages are jobs, each of which follows the stages before it."""

from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

from sim.engine.dependencies import Dependencies, Edge
from sim.engine.state import JobState
from sim.model.job import Workflow

if TYPE_CHECKING:
    import networkx as nx


def stages(
    whole: JobState, graph: "nx.DiGraph[str]", origin: int, dependencies: Dependencies
) -> list[JobState]:
    """Split `whole`, whose tasks are the stages, into a job each. `origin` is a site, or -1."""
    job, allowed = whole.job, whole.workload.allowed
    tasks = {task.role: task._replace(speeds=allowed.speeds(graph, task.role)) for task in job.tasks}
    workflow = Workflow(job.id, graph, MappingProxyType(tasks), origin if origin >= 0 else None)
    found = {}
    for index, (name, task) in enumerate(tasks.items()):
        stage = job._replace(id=job.id + index, key=job.key ^ index, tasks=(task,), workflow=workflow)
        if origin >= 0 and (gb := graph.nodes[name]["input"]):
            stage = allowed.with_inputs(stage, ((origin, gb),))
        found[name] = replace(whole, job=stage, first_task=whole.first_task + index)
    for name, stage_state in found.items():
        for earlier, edge in graph.pred[name].items():
            dependencies.add(found[earlier].job.id, Edge(stage_state.job.id, gb=edge["gb"]))
    return list(found.values())
