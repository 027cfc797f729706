"""One row for each job that counts in a run's statistics, from the job log."""

import numpy as np
import pandas as pd

from sim.engine.history import SET_ASIDE, WAITING, History
from sim.engine.logs import COUNTS, STATES
from sim.metrics.segments import Segments
from sim.model.arrays import Ints
from sim.model.devices import RESOURCES
from sim.model.rounding import SLIVER_S
from sim.model.trace import Trace

REQUESTS = [f"{resource}_request" for resource in RESOURCES]
"""In the table of jobs, each is the sum over a job's instances."""


def submitted(history: History, segments: Segments) -> pd.DataFrame:
    """A row for each job that has arrived, or for each stage of such a workflow, in the order of their ids."""
    world, parts = history.world, []
    for workload in world.workloads:
        tasks, staged, service = workload.trace.tasks, bool(workload.trace.workflows), workload.source.service
        first = _first_tasks(workload.trace)
        known = tasks[["job", "role", "number", "submit_s", "user", "group"]].iloc[first]
        part = {
            "id": world.first_id(workload) + first,
            "workload": workload.name,
            "job": known["job"].array,
            "user": known["user"].array,
            "group": known["group"].array,
            "stage": known["role"].array if staged else "",
            "number": known["number"].to_numpy(),
            "measured": world.cohort(workload)[first],
            "earlier": world.earlier(workload)[first],
            "service": service,
            "submit_s": known["submit_s"].to_numpy(),
            "priority": np.maximum.reduceat(tasks["priority"].to_numpy(), first),
            "instances": np.add.reduceat(tasks["instances"].to_numpy(), first),
            **{key: np.add.reduceat((tasks[key] * tasks["instances"]).to_numpy(), first) for key in REQUESTS},
            "duration_s": np.maximum.reduceat(workload.trace.outcomes()["duration_s"].to_numpy(), first),
        }
        parts.append(pd.DataFrame(part))
    table, log = pd.concat(parts, ignore_index=True), history.jobs()
    order = log["id"].argsort()
    if len(log) < len(table):
        table = table.take(table["id"].searchsorted(log["id"][order])).reset_index(drop=True)
    for name in log.dtype.names or ():  # one at a time, to spare memory
        table[name] = log[name][order].astype(np.promote_types(log[name].dtype, int))
    overhead_s = segments.overhead_s(table["id"].to_numpy(), table["service"].to_numpy())
    return table.assign(overhead_h=overhead_s / 3600)


def _first_tasks(trace: Trace) -> Ints:
    """Of each job, or each stage of a workflow."""
    return np.flatnonzero(np.diff(trace.tasks["number"], prepend=-1) | bool(trace.workflows))


def unserved(table: pd.DataFrame, history: History) -> pd.DataFrame | None:
    """The tasks of the jobs that waited in vain, with what one instance asked for. No segment shows their sizes."""
    undone = (table["state"] == STATES.index("unfinished")) | table["start_s"].isna()
    if not len(wanted := table.loc[undone & (table["wait_s"] > 0), "id"]):
        return None
    parts = []
    for workload in history.world.workloads:
        tasks, first = workload.trace.tasks, _first_tasks(workload.trace)
        ids = history.world.first_id(workload) + np.repeat(first, np.diff(first, append=len(tasks)))
        parts.append(tasks[["instances", *REQUESTS]].assign(id=ids)[np.isin(ids, wanted)])
    return pd.concat(parts, ignore_index=True)


def _starved(table: pd.DataFrame, history: History) -> "pd.Series[bool]":
    """The jobs from before the window that were left waiting, with the other stages of their workflows."""
    waiting = table["earlier"] & np.isin(history.reasons, [WAITING, SET_ASIDE])[table["reason"]]
    return (
        waiting.groupby([table["workload"], table["number"]]).transform("any") if waiting.any() else waiting
    )


def earlier(table: pd.DataFrame, history: History, waits_s: "pd.Series[float]") -> pd.DataFrame:
    """The other jobs from before the window, with just the waits and the deadlines from its start on."""
    table = table[table["earlier"] & ~_starved(table, history)]
    table = table.assign(wait_s=table["id"].map(waits_s).fillna(0.0))
    table["deadline_s"] = table["deadline_s"].where(table["deadline_s"] >= history.world.window_s[0], np.inf)
    return readable(whole_jobs(table, history), history)


def counted(table: pd.DataFrame, history: History) -> pd.DataFrame:
    """The window's jobs, and the starved ones: starving those would make room for free."""
    counts = table["measured"] | _starved(table, history)
    table = table.drop(columns=["measured", "entered_s", "sent_s"]).rename(columns={"earlier": "starved"})
    return table if counts.all() else table[counts]


def whole_jobs(table: pd.DataFrame, history: History) -> pd.DataFrame:
    """A workflow's stages as one row. It has its worst stage's state, and their longest path as its duration."""
    staged = table["stage"] != ""
    if not staged.any():
        return table
    by_job = (
        table[staged].sort_values(["state", "reason", "end_s"], kind="stable").groupby(["workload", "number"])
    )
    how = dict.fromkeys(table.columns.drop(["workload", "number"]), "last") | {"id": "min", "start_s": "min"}
    how |= dict.fromkeys(["end_s", "left_s", "stretch"], "max") | dict.fromkeys(
        [*COUNTS, "wait_s", "lost_s", "overhead_h", "instances", *REQUESTS], "sum"
    )
    jobs = by_job.agg(how).reset_index().set_index("id", drop=False)
    for workload in history.world.workloads:
        trace = workload.trace
        if trace.workflows:
            paths = trace.tasks["workflow"].map(
                {name: graph.graph["duration_s"] for name, graph in trace.workflows.items()}
            )
            jobs.update(
                paths.set_axis(paths.index + history.world.first_id(workload))
                .rename("duration_s")
                .astype(float)
            )
    return pd.concat([table[~staged], jobs], ignore_index=True).sort_values("id")


def readable(table: pd.DataFrame, history: History) -> pd.DataFrame:
    devices, state = history.world.devices, np.array(STATES)[table["state"]]
    completed, unfinished = state == "completed", state == "unfinished"
    # An unfinished job counts with the soonest that it could still end, so that starving it cannot lower a mean.
    soonest_s = table["end_s"] + table["left_s"]
    elapsed = (soonest_s - table["submit_s"]).where((completed | unfinished) & ~table["service"])
    late = soonest_s > table["deadline_s"] + SLIVER_S
    decided = np.isfinite(table["deadline_s"]) & (late | ~unfinished) & ~table["service"]

    def named(names: object, codes: object) -> pd.Series:
        return pd.Series(names, dtype="str").take(np.asarray(codes)).set_axis(table.index)

    columns = {
        "state": named(STATES, table["state"]),
        "reason": named(history.reasons, table["reason"]),
        "device": named([*devices.name, ""], table["device"]),
        "tier": named([*devices.tier, ""], table["device"]),
        "deadline_s": table["deadline_s"].where(np.isfinite(table["deadline_s"])),
        "completion_s": elapsed,
        "wait_s": table["wait_s"].where(state != "rejected"),
        "slowdown": (elapsed / table["duration_s"]).where(completed & (table["duration_s"] > 0)),
        "missed_deadline": (late | ~completed).astype(float).where(decided),
        "stretch": table["stretch"].mask(table["service"]),
        "lost_work_h": table["lost_s"] / 3600,
    }
    return table.assign(**columns).drop(columns=["number", "lost_s", "left_s"]).reset_index(drop=True)
