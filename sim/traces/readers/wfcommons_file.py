"""One WfFormat file as a table of tasks. From version 1.5 on, it keeps the graph apart from the measurements."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
import pandas as pd
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field

from sim.errors import ContinuumError
from sim.traces.tables.json_file import checked, read_json

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Node(Entry):
    """A task's place in the graph."""

    id: str
    name: str = ""
    category: str | None = None
    parents: list[str]
    children: list[str] = []


class Measured(Entry):
    id: str
    duration_s: Amount = Field(validation_alias="runtimeInSeconds")
    cores: Amount | None = Field(None, validation_alias=AliasChoices("coreCount", "cores"))
    cpu_percent: Amount | None = Field(None, validation_alias="avgCPU")
    memory_bytes: Amount | None = Field(None, validation_alias="memoryInBytes")
    program: Any = Field(None, validation_alias=AliasPath("command", "program"))


class File(Entry):
    name: str
    path: str = ""
    link: str


class WholeTask(Node, Measured):
    """As version 1.4 has it."""

    id: str = ""
    name: str
    parents: list[str] = []
    files: list[File] = []

    def paths(self, link: str) -> list[str]:
        return [file.path + file.name for file in self.files if file.link.lower() == link]


class Version14(Entry):
    tasks: list[WholeTask] = Field(validation_alias=AliasPath("workflow", "tasks"))


class Version15(Entry):
    nodes: list[Node] = Field(validation_alias=AliasPath("workflow", "specification", "tasks"))
    measured: list[Measured] = Field(validation_alias=AliasPath("workflow", "execution", "tasks"))


def read_workflow(file: Path) -> pd.DataFrame:
    """A row a task, with the fields of `Measured`, its `group`, and the list of its `parents`."""
    nodes, measured = _entries(file)
    if not nodes:
        raise ContinuumError(f"{file} has no tasks.")
    for entries in (nodes, measured):
        for name, count in Counter(entry.id for entry in entries).items():
            if count > 1 or "|" in name or not name.strip():
                raise ContinuumError(
                    f"{file}: each task needs an id of its own, without a '|', but one is '{name}'."
                )
    graph, figures = _graph(nodes, file), {entry.id: entry for entry in measured}
    if absent := [node.id for node in nodes if node.id not in figures]:
        raise ContinuumError(
            f"{file}: the task '{absent[0]}' has no run time. Add it to workflow.execution.tasks."
        )
    groups = _groups(nodes, [str(figures[node.id].program or "").strip() for node in nodes])
    rows = pd.DataFrame(
        figures[node.id].model_dump(include=set(Measured.model_fields))
        | {"group": group, "parents": list(graph.predecessors(node.id))}
        for node, group in zip(nodes, groups, strict=True)
    ).astype(dict.fromkeys(("cores", "cpu_percent", "memory_bytes"), float))
    # No task runs on none, so it was not recorded.
    return rows.replace({"cores": 0, "memory_bytes": 0}, np.nan)


def _entries(file: Path) -> tuple[list[Node], list[Measured]]:
    content = read_json(file)
    if not isinstance(content, dict) or not isinstance(workflow := content.get("workflow"), dict):
        raise ContinuumError(f"{file} is not in WfFormat: it has no 'workflow'.")
    if (version := str(content.get("schemaVersion"))) in ("1.0", "1.1", "1.2", "1.3"):
        raise ContinuumError(
            f"{file} is in WfFormat {version}, and 1.4 is the oldest that is read. "
            "Convert it with WfFormat's tools/wfcommons-migrate-instance.py."
        )
    if "specification" not in workflow:
        tasks = _linked(checked(content, Version14, file).tasks)
        return list(tasks), list(tasks)
    if not workflow.get("execution"):
        raise ContinuumError(f"{file} has no 'execution', and so no run times. Give the record of a run.")
    parts = checked(content, Version15, file)
    return parts.nodes, parts.measured


def _linked(tasks: list[WholeTask]) -> list[WholeTask]:
    """Version 1.4 knows a task by its name. The rest is as in WfFormat's own conversion to 1.5."""
    unique = len({task.name for task in tasks}) == len(tasks)
    writers = defaultdict(list)
    for number, task in enumerate(tasks):
        task.id = task.name if unique else f"{task.name}_{task.id or number}"
        for path in task.paths("output"):
            writers[path].append(task.id)
    for task in tasks:
        first_writers = (writers[path][0] for path in task.paths("input") if path in writers)
        task.parents = task.parents or [writer for writer in first_writers if writer != task.id]
    return tasks


def _graph(nodes: list[Node], file: Path) -> "nx.DiGraph[str]":
    """A dependency counts if either of its two tasks lists it."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(node.id for node in nodes)
    for node in nodes:
        if unknown := [other for other in (*node.parents, *node.children) if other not in graph]:
            raise ContinuumError(
                f"{file}: '{node.id}' has the parent or child '{unknown[0]}', which is no task."
            )
        graph.add_edges_from((parent, node.id) for parent in node.parents)
        graph.add_edges_from((node.id, child) for child in node.children)
    if not nx.is_directed_acyclic_graph(graph):
        circle = ", ".join(edge[0] for edge in nx.find_cycle(graph))
        raise ContinuumError(f"{file}: these tasks wait for each other: {circle:.200}.")
    return graph


def _groups(nodes: list[Node], programs: list[str]) -> list[str]:
    """Unique names say nothing of a task's kind, so its program does, unless that is a script or is run by all."""
    names = [node.name or node.id for node in nodes]
    telling = len(set(names)) == len(names) and len(set(programs)) > 1
    return [
        node.category
        or (program if telling and len(program.split()) == 1 else re.sub(r"_(ID)?\d+$", "", name))
        for node, name, program in zip(nodes, names, programs, strict=True)
    ]
