"""One row for each job that arrived in the measured window, from the journal of endings."""

import numpy as np
import pandas as pd

from sim.engine.logs import STATES
from sim.engine.simulation import Simulation

COUNTS = ["memory_kills", "owner_evictions", "overcommit_evictions", "interruptions"]


def gangs(simulation: Simulation) -> pd.DataFrame:
    """A row for each job, or stage of a workflow, that was or should have been submitted."""
    ended = (
        pd.DataFrame(np.concatenate(list(simulation.journal.endings.chunks())))
        .astype({"id": int})
        .set_index("id")
    )
    parts = []
    for feed in simulation.feeds:
        workload = feed.workload
        tasks = workload.trace.tasks
        staged = bool(workload.trace.workflows)
        first = np.flatnonzero(np.diff(tasks["number"], prepend=-1) | staged)
        known = tasks.iloc[first]
        part = {
            "id": feed.first_id + first,
            "workload": workload.name,
            "job": known["job"].array,
            "stage": known["role"].array if staged else "",
            "number": known["number"].to_numpy(),
            "measured": simulation.world.cohort(workload)[first],
            "earlier": (
                (known["submit_s"] < simulation.world.window_s[0]) | (known["done_s"] > 0)
            ).to_numpy(),
            "submit_s": known["submit_s"].to_numpy(),
            "deadline_s": feed.jobs.deadline_s[known["number"]].astype(float),
            "instances": np.add.reduceat(tasks["instances"].to_numpy(), first),
            "duration_s": np.maximum.reduceat(workload.trace.outcomes()["duration_s"].to_numpy(), first),
        }
        parts.append(pd.DataFrame(part))
    table = pd.concat(parts, ignore_index=True).join(ended, on="id")
    # A job that arrives after the run's end has no ending.
    blank = {"state": STATES.index("unfinished"), "reason": 0, "end_s": simulation.env.now, "device": -1}
    table = table.fillna(blank | dict.fromkeys([*COUNTS, "wait_s", "lost_s", "left_s"], 0))
    return table.astype(dict.fromkeys([*COUNTS, "state", "reason", "device"], int))


def counted(table: pd.DataFrame, simulation: Simulation) -> pd.DataFrame:
    """The window's jobs, and the earlier ones that were left waiting: starving those would make room for free."""
    waiting = table["earlier"] & (table["reason"] == simulation.journal.reasons.get("still waiting", -1))
    if waiting.any():  # with the other stages of their workflows
        waiting = waiting.groupby([table["workload"], table["number"]]).transform("any")
    return table[table["measured"] | waiting].drop(columns="measured").rename(columns={"earlier": "starved"})


def whole_jobs(table: pd.DataFrame, simulation: Simulation) -> pd.DataFrame:
    """A workflow's stages as one row. It has its worst stage's state, and their longest path as its duration."""
    staged = table["stage"] != ""
    if not staged.any():
        return table
    by_job = (
        table[staged].sort_values(["state", "reason", "end_s"], kind="stable").groupby(["workload", "number"])
    )
    how = dict.fromkeys(table.columns.drop(["workload", "number"]), "last") | {"id": "min", "start_s": "min"}
    how |= dict.fromkeys(["end_s", "left_s", "stretch"], "max") | dict.fromkeys(
        [*COUNTS, "wait_s", "lost_s", "instances"], "sum"
    )
    jobs = by_job.agg(how).reset_index().set_index("id", drop=False)
    for feed in simulation.feeds:
        trace = feed.workload.trace
        if trace.workflows:
            paths = trace.tasks["workflow"].map(
                {name: graph.graph["duration_s"] for name, graph in trace.workflows.items()}
            )
            jobs.update(paths.set_axis(paths.index + feed.first_id).rename("duration_s").astype(float))
    return pd.concat([table[~staged], jobs], ignore_index=True).sort_values("id")


def readable(table: pd.DataFrame, simulation: Simulation) -> pd.DataFrame:
    devices, state = simulation.world.devices, np.array(STATES)[table["state"]]
    completed, unfinished = state == "completed", state == "unfinished"
    # An unfinished job counts with the soonest that it could still end, so that starving it cannot lower a mean.
    soonest_s = table["end_s"] + table["left_s"]
    elapsed = (soonest_s - table["submit_s"]).where(completed | unfinished)
    late = soonest_s > table["deadline_s"] + 1e-6
    decided = np.isfinite(table["deadline_s"]) & (late | ~unfinished)

    def named(names: object, codes: object) -> pd.Series:
        return pd.Series(names, dtype="str").take(np.asarray(codes)).set_axis(table.index)

    columns = {
        "state": named(STATES, table["state"]),
        "reason": named(list(simulation.journal.reasons), table["reason"]),
        "device": named([*devices.name, ""], table["device"]),
        "tier": named([*devices.tier, ""], table["device"]),
        "deadline_s": table["deadline_s"].where(np.isfinite(table["deadline_s"])),
        "completion_s": elapsed,
        "wait_s": table["wait_s"].where(state != "rejected"),
        "slowdown": (elapsed / table["duration_s"]).where(completed & (table["duration_s"] > 0)),
        "missed_deadline": (late | ~completed).astype(float).where(decided),
        "lost_work_h": table["lost_s"] / 3600,
    }
    return table.assign(**columns).drop(columns=["number", "lost_s", "left_s"]).reset_index(drop=True)
