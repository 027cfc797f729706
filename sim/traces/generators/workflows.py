"""Workflows as a trace: one job a submission, and one task a stage."""

import networkx as nx
import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints, ranges
from sim.model.trace import Ledger, Trace, with_defaults
from sim.scenario.sources import Workflows
from sim.scenario.workflows import Workflow
from sim.traces.unmeasured import alike, requested_use


def generate(source: Workflows, numbers: Ints, submit_s: Floats) -> Trace:
    """The submissions with these serial `numbers`, which take the workflows in turn."""
    graphs = {
        str(index): _graph(workflow, source.input or 0.0) for index, workflow in enumerate(source.workflows)
    }
    stages = pd.DataFrame(
        {
            "workflow": str(index),
            "group": workflow.name,
            "role": name,
            "instances": stage.instances,
            "cpu_request": stage.cores,
            "memory_request": stage.memory,
            "gpu_request": stage.gpus,
            "duration_request": stage.duration,
            "duration_s": stage.duration,
        }
        for index, workflow in enumerate(source.workflows)
        for name, stage in workflow.stages.items()
    )
    counts = np.array([len(workflow.stages) for workflow in source.workflows])
    turn = numbers % len(counts)
    tasks = stages.iloc[ranges((np.cumsum(counts) - counts)[turn], counts[turn])].reset_index(drop=True)
    serial = pd.Series(np.repeat(numbers, counts[turn])).astype("str")
    tasks = with_defaults(
        tasks.assign(job=tasks["group"] + "-" + serial, submit_s=np.repeat(submit_s, counts[turn]))
    )
    use = requested_use(tasks)
    tasks[use.columns] = use
    return Trace(tasks, alike(tasks, use), Ledger(), synthetic=True, workflows=graphs)


def _graph(workflow: Workflow, first_input: float) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph(name=workflow.name)
    for name, stage in workflow.stages.items():
        size = stage.input if stage.input is not None else 0.0 if stage.after else first_input
        speeds = {kind: stage.duration / seconds for kind, seconds in stage.duration_on.items() if seconds}
        graph.add_node(name, input=size, speeds=speeds)
    for name, stage in workflow.stages.items():
        graph.add_edges_from((earlier, name, {"gb": size}) for earlier, size in stage.after.items())
    done_s: dict[str, float] = {}
    for level, names in enumerate(nx.topological_generations(graph)):  # the longest path from a source
        for name in names:
            graph.nodes[name]["level"] = level
            done_s[name] = (
                max(map(done_s.__getitem__, graph.pred[name]), default=0) + workflow.stages[name].duration
            )
    graph.graph["duration_s"] = max(done_s.values())
    nx.freeze(graph)
    return graph
