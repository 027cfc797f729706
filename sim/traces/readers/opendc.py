"""OpenDC's workloads: a Parquet file of tasks, and one of the fragments in which each task's use is constant."""

from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.reader import Reader, Tables
from sim.model.trace import Ledger, Trace
from sim.traces.readers.table import from_tables
from sim.traces.tables.delimited import has_columns
from sim.traces.tables.table_reader import TableReader, check_usable

TASKS, FRAGMENTS = "tasks.parquet", "fragments.parquet"
TASK_COLUMNS = ("id", "submission_time", "duration", "cpu_count", "cpu_capacity", "mem_capacity")
FRAGMENT_COLUMNS = ("id", "duration", "cpu_usage")
RELATIONS = ["parents", "children"]
KINDS = {"id": "text", "submission_time": "time", **dict.fromkeys(RELATIONS, "list")}
"""Every other column holds amounts."""
NAMES = {
    "id": "job",
    "submission_time": "submit_s",
    "duration": "duration_s",
    "cpu_count": "cpu_request",
    "gpu_count": "gpu_request",
}
KB_PER_GB = 1000 * 1024
"""OpenDC's manual gives mem_capacity in MB, but its loader divides it by 1,000 to get them."""


def find_files(path: Path) -> tuple[Path, Path]:
    """The files of tasks and of fragments. `path` is their folder, or either file."""
    folder = path.parent if path.name in (TASKS, FRAGMENTS) else path
    if not ((folder / TASKS).is_file() and (folder / FRAGMENTS).is_file()):
        raise ContinuumError(
            f"{path} is no OpenDC workload. Set `path` to a folder with {TASKS} and {FRAGMENTS}."
        )
    return folder / TASKS, folder / FRAGMENTS


def recognises(path: Path) -> bool:
    try:
        return has_columns(find_files(path)[0], *TASK_COLUMNS)
    except ContinuumError:
        return False


def read_trace(path: Path, gpu_cores: int | None = None, to_replay: bool = True) -> Trace:
    (tasks_file, fragments_file), ledger = find_files(path), Ledger()
    tasks = _read(tasks_file, TASK_COLUMNS, ("gpu_count", "gpu_capacity", *RELATIONS), ledger)
    fragments = _read(fragments_file, FRAGMENT_COLUMNS, ("gpu_usage",), ledger)
    graph = _graph(tasks, tasks_file)
    listed = tasks = _in_gpus(tasks, gpu_cores, ledger)
    tasks = ledger.drop(TASKS, tasks, ~tasks["id"].isin(fragments["id"].unique()), "no fragments")
    fragments = ledger.drop(
        FRAGMENTS, fragments, ~fragments["id"].isin(tasks["id"]), "its task is not listed"
    )
    fragments = ledger.drop(FRAGMENTS, fragments, fragments["duration"] == 0, "lasts no time")
    check_usable(tasks_file, tasks, ledger, TASKS)
    tasks = _as_long_as_their_fragments(tasks, fragments, ledger)
    ledger.notes.append("mem_capacity is read in KB, as OpenDC itself reads it, although its manual says MB.")
    ours = (
        tasks.filter(list(NAMES))
        .rename(columns=NAMES)
        .assign(memory_request=tasks["mem_capacity"] / KB_PER_GB)
    )
    if graph.number_of_edges():
        ours["after"] = _after(graph, tasks["id"])
    trace = from_tables(Tables(ours, _usage(fragments, tasks, tasks_file), ledger), path, (), to_replay)
    ledger.weigh(listed["duration"], listed["cpu_count"], listed.get("gpu_count", 0), tasks.index)
    return trace


def _read(file: Path, needed: tuple[str, ...], optional: tuple[str, ...], ledger: Ledger) -> pd.DataFrame:
    """With times in seconds. The files have milliseconds, unless a column's type says otherwise."""
    reader = TableReader(file, {name: KINDS.get(name, "number") for name in (*needed, *optional)}, needed)
    rows = reader.cells.copy()
    for name in rows.columns.difference(RELATIONS):
        rows[name] = reader.column(name, reader.kinds[name])
        if name not in KINDS:
            reader.refuse(name, rows[name] < 0, "is negative.")
        if name in needed:
            reader.refuse(name, reader.cells[name].isna(), "stands for no value, but every row needs one.")
        if name in ("submission_time", "duration") and name not in reader.in_seconds:
            rows[name] /= 1000
    if "deadline" in reader.unused:
        ledger.notes.append("The tasks' deadlines are not read. The workload's `deadline` gives them one.")
    return rows


def _graph(tasks: pd.DataFrame, file: Path) -> "nx.DiGraph[str]":
    """A dependency counts if either of its two tasks lists it."""
    if (again := tasks["id"].duplicated()).any():
        raise ContinuumError(f"{file}, row {again.idxmax()}: an earlier task has the same id.")
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(tasks["id"])
    for name in tasks.columns.intersection(RELATIONS):
        # Whole numbers come as floats from a column in which some list has an empty place.
        others = (
            tasks[name]
            .explode()
            .dropna()
            .map(lambda id_: f"{id_:.0f}" if isinstance(id_, float) else str(id_))
        )
        if len(unknown := others[~others.isin(tasks["id"])]):
            where = f"{file}, row {unknown.index[0]}, column '{name}'"
            raise ContinuumError(f"{where}: there is no task '{unknown.iloc[0]:.60}'. Give a list of ids.")
        own = tasks.loc[others.index, "id"]
        graph.add_edges_from(zip(*((others, own) if name == "parents" else (own, others)), strict=True))
    return graph


def _after(graph: "nx.DiGraph[str]", kept: pd.Series) -> list[str]:
    """A dropped task's children wait for its parents."""
    for dropped in sorted(set(graph) - set(kept)):
        graph.add_edges_from(product(graph.pred[dropped], graph.succ[dropped]))
        graph.remove_node(dropped)
    return ["|".join(graph.pred[job]) for job in kept]


def _usage(fragments: pd.DataFrame, tasks: pd.DataFrame, file: Path) -> pd.DataFrame:
    """A fragment begins where its task's previous one ends. Its MHz become cores and GPUs."""
    job, duration = fragments["id"], fragments["duration"]
    usage = pd.DataFrame({"job": job, "time_s": duration.groupby(job).cumsum() - duration})
    for name in ("cpu", "gpu"):
        if f"{name}_usage" in fragments:
            used, columns = fragments[f"{name}_usage"].fillna(0), [f"{name}_capacity", f"{name}_count"]
            sizes = tasks.set_index("id").reindex(columns=columns).replace(0, np.nan)
            usage[name] = (used / job.map(sizes[columns[0]] / sizes[columns[1]])).mask(used == 0, 0)
            if len(unsized := job[usage[name].isna()]):
                raise ContinuumError(
                    f"{file}: the task '{unsized.iloc[0]}' has a {name}_usage, so it needs a "
                    f"{' and a '.join(columns)} above 0."
                )
    return usage


def _in_gpus(tasks: pd.DataFrame, gpu_cores: int | None, ledger: Ledger) -> pd.DataFrame:
    """`gpu_count` counts a GPU's cores. How many a GPU has stands in OpenDC's topology, not in the workload."""
    if "gpu_count" not in tasks or not (most := tasks["gpu_count"].max()) > 0:
        return tasks
    if not gpu_cores:
        ledger.notes.append(
            f"gpu_count counts a GPU's cores. A GPU is taken to have {most:,.0f}, the most that a task asks for. "
            "Set `gpu_cores` to the coreCount of your topology's GPUs."
        )
    return tasks.assign(gpu_count=tasks["gpu_count"] / (gpu_cores or most))


def _as_long_as_their_fragments(tasks: pd.DataFrame, fragments: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """OpenDC runs a task's fragments, whatever its `duration` says."""
    spans = fragments.groupby("id")["duration"].agg(["sum", "max"]).reindex(tasks["id"], fill_value=0)
    spans = spans.set_axis(tasks.index)
    if count := (abs(spans["sum"] - tasks["duration"]) > np.fmin(spans["max"], spans["sum"] / 2)).sum():
        ledger.notes.append(f"{count:,} tasks' fragments are far from their duration. The fragments count.")
    return tasks.assign(duration=spans["sum"])


READER = Reader(read_trace, find_files, recognises)
