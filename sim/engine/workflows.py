"""A running workflow. A stage enters the queue once all before it have completed."""

from dataclasses import replace
from types import MappingProxyType

import networkx as nx

from sim.engine.state import Gang
from sim.model.job import Workflow
from sim.world.allowed_devices import Reach


class Stages:
    def __init__(self, whole: Gang, graph: "nx.DiGraph[str]", origin: int, reach: Reach) -> None:
        """Split `whole`, whose tasks are the stages, into a gang each. `origin` is a site, or -1."""
        tasks = {task.role: task._replace(speeds=reach.speeds(graph, task.role)) for task in whole.job.tasks}
        workflow = Workflow(whole.job.id, graph, MappingProxyType(tasks), origin if origin >= 0 else None)
        self.workflow, self.reach = workflow, reach
        self.sites: dict[str, int] = {}
        """Where each completed stage left its output: at its first instance's site."""
        self.waiting: dict[str, Gang] = {}
        for index, (name, task) in enumerate(workflow.tasks.items()):
            job = whole.job._replace(
                id=whole.job.id + index, key=whole.job.key ^ index, tasks=(task,), workflow=workflow
            )
            self.waiting[name] = replace(whole, job=job, row=whole.row + index, stages=self)

    def ready(self) -> list[Gang]:
        """The stages that can now be submitted, with the data that they must fetch."""
        graph = self.workflow.graph
        names = [name for name in self.waiting if all(earlier in self.sites for earlier in graph.pred[name])]
        gangs = [self.waiting.pop(name) for name in names]
        for name, gang in zip(names, gangs, strict=True):
            sources = [(self.sites[earlier], edge["gb"]) for earlier, edge in graph.pred[name].items()]
            if self.workflow.origin is not None:
                sources.append((self.workflow.origin, graph.nodes[name]["input"]))
            gang.job = self.reach.with_inputs(gang.job, tuple((site, gb) for site, gb in sources if gb))
        return gangs

    def completed(self, gang: Gang) -> list[Gang]:
        self.sites[gang.job.tasks[0].role] = int(self.reach.devices.site[gang.device])
        return self.ready()

    def abandoned(self, gang: Gang) -> list[Gang]:
        """The stages that can never run now that `gang` has failed or been rejected."""
        later = nx.descendants(self.workflow.graph, gang.job.tasks[0].role)
        return [self.waiting.pop(name) for name in list(self.waiting) if name in later]
