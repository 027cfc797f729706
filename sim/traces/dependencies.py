"""The `after` column: which jobs each job follows."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sim.errors import ContinuumError
from sim.model.trace import Trace
from sim.traces.tables.table_reader import NO_NAME

if TYPE_CHECKING:  # NetworkX is slow to load, and most traces need none of it
    import networkx as nx


def with_dependencies(trace: Trace, rows: pd.DataFrame, listed: pd.Series, path: Path) -> Trace:
    """`rows` are the file's rows that became tasks, and `listed` all its jobs, dropped ones too.

    Tasks get `after` and `delay_s`, the `component` that connected jobs share, and `lag_s`: how long their job
    would be held back if nothing ever queued.
    """
    import networkx as nx

    tasks, graph = trace.tasks, _graph(rows, set(listed), path)
    if dropped := set(graph) - set(tasks["job"]):
        trace.ledger.notes.append(f"{len(dropped):,} dropped jobs had followers, which do not wait for them.")
        graph.remove_nodes_from(dropped)
    if not graph.number_of_edges():
        return trace
    delay_s = rows.reindex(columns=["job", "delay_s"]).groupby("job")["delay_s"].max().fillna(0.0)
    components = {job: i for i, jobs in enumerate(nx.weakly_connected_components(graph)) for job in jobs}
    lag_s = tasks["job"].map(_lags(graph, tasks, delay_s.to_dict(), path)).fillna(0.0)
    columns = {
        "after": pd.Series([tuple(graph.pred[job]) if job in graph else () for job in tasks["job"]]),
        "delay_s": tasks["job"].map(delay_s),
        "component": tasks["job"].map(components),
        "lag_s": lag_s,
        "ended_s": tasks["ended_s"].fillna(tasks["submit_s"] + lag_s + tasks["duration_s"]),
    }
    return replace(trace, tasks=tasks.assign(**columns))


def _graph(rows: pd.DataFrame, jobs: set[str], path: Path) -> "nx.DiGraph[str]":
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    for row, job, cell in rows.loc[rows["after"] != "", ["job", "after"]].itertuples(name=None):
        for name in _names(cell, jobs):
            if name not in jobs:
                raise ContinuumError(f"{path}, row {row}, column 'after': there is no job '{name:.60}'.")
            graph.add_edge(name, job)
    return graph


def _names(cell: str, jobs: set[str]) -> list[str]:
    """A name may itself hold a separator, so a text is split only for as long as it is no job's name."""
    if cell in jobs:
        return [cell]
    for separator in (r"\|", ";", ",", r"\s+"):
        if len(parts := re.split(separator, cell)) > 1:
            return [name for part in parts for name in _names(part.strip(), jobs)]
    # Spreadsheets and pandas write ['a'] for a list, and 7.0 for 7 in a column with empty cells.
    bare = re.sub(r"^(\d+)\.0$", r"\1", cell.strip("[]()'\""))
    return [name for name in (bare, f"{bare}.0") if name in jobs][:1] or [bare] * (
        bare.lower() not in NO_NAME
    )


def _lags(
    graph: "nx.DiGraph[str]", tasks: pd.DataFrame, delay_s: dict[object, float], path: Path
) -> dict[str, float]:
    import networkx as nx

    if not nx.is_directed_acyclic_graph(graph):
        circle = [job for job, _ in nx.find_cycle(graph)]
        shown = " → ".join([*circle, circle[0]])
        raise ContinuumError(f"{path}, column 'after': jobs follow each other in a circle: {shown:.200}.")
    jobs = tasks.groupby("job").agg({"submit_s": "min", "duration_s": "max"})
    submit_s, duration_s = jobs["submit_s"].to_dict(), jobs["duration_s"].fillna(0.0).to_dict()
    ready_s: dict[str, float] = {}
    for job in nx.topological_sort(graph):
        ends_s = (ready_s[earlier] + duration_s[earlier] + delay_s[job] for earlier in graph.pred[job])
        ready_s[job] = max([submit_s[job], *ends_s])
    return {job: at_s - submit_s[job] for job, at_s in ready_s.items()}
