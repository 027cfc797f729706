"""A workflow's stages are jobs. Each is submitted once all those before it have completed."""

from dataclasses import replace
from types import MappingProxyType

import networkx as nx

from sim.engine.state import JobState, WorkflowState
from sim.model.job import Workflow


def first_stages(whole: JobState, graph: "nx.DiGraph[str]", origin: int) -> list[JobState]:
    """Split `whole`, whose tasks are the stages, into a job each. `origin` is a site, or -1."""
    job, allowed = whole.job, whole.workload.allowed
    tasks = {task.role: task._replace(speeds=allowed.speeds(graph, task.role)) for task in job.tasks}
    workflow = Workflow(job.id, graph, MappingProxyType(tasks), origin if origin >= 0 else None)
    shared = WorkflowState(workflow, {}, dict(graph.in_degree))
    for index, (name, task) in enumerate(tasks.items()):
        stage = job._replace(id=job.id + index, key=job.key ^ index, tasks=(task,), workflow=workflow)
        shared.later[name] = replace(whole, job=stage, first_task=whole.first_task + index, workflow=shared)
    return [_with_inputs(shared, name) for name in tasks if not shared.unmet[name]]


def ready_after(completed: JobState) -> list[JobState]:
    shared, name = completed.workflow, completed.job.tasks[0].role
    assert shared is not None
    shared.sites[name] = completed.workload.allowed.devices.site.item(completed.device)
    ready = []
    for later in shared.workflow.graph.succ[name]:
        shared.unmet[later] -= 1
        if not shared.unmet[later]:
            ready.append(_with_inputs(shared, later))
    return sorted(ready, key=lambda stage: stage.job.id)


def abandoned_after(lost: JobState) -> list[JobState]:
    """The stages that can never run, now that this one has failed or been rejected."""
    shared, found = lost.workflow, [lost]
    assert shared is not None
    for stage in found:
        later = shared.workflow.graph.succ[stage.job.tasks[0].role]
        found += [shared.later.pop(name) for name in later if name in shared.later]
    return sorted(found[1:], key=lambda stage: stage.job.id)


def _with_inputs(shared: WorkflowState, name: str) -> JobState:
    """A stage that is ready, with the data that it must fetch."""
    stage, (_, graph, _, origin) = shared.later.pop(name), shared.workflow
    sources = [(shared.sites[earlier], edge["gb"]) for earlier, edge in graph.pred[name].items()]
    if origin is not None:
        sources.append((origin, graph.nodes[name]["input"]))
    stage.job = stage.workload.allowed.with_inputs(stage.job, tuple((site, gb) for site, gb in sources if gb))
    return stage
