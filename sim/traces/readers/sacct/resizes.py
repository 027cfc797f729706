"""Jobs that gave up nodes while they ran. Slurm begins a new record at each change of size."""

import pandas as pd

from sim.model.trace import Ledger


def with_resizes_joined(jobs: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A run's records become its tasks. Each has the nodes that its record's end gave up, from the run's start.

    A job that grew holds its later nodes from the start.
    """
    resized = jobs["key"].isin(jobs["key"][jobs["state"] == "RESIZING"])
    if not resized.any():
        return jobs
    records = jobs.loc[resized].sort_values(["submit", "start"])
    run = records.groupby(["key", "run"]).ngroup()
    runs = records.groupby(run)
    held = records["nodes"][::-1].groupby(run).cummax()[::-1]
    nodes, elapsed = held - held.groupby(run).shift(-1, fill_value=0), runs["elapsed"].cumsum()
    sizes = records[["cores", "memory", "gpus"]].mul(nodes / records["nodes"], axis=0)
    core_s = sizes["cores"] * elapsed
    tasks = records.assign(
        **{str(name): size for name, size in sizes.items()},
        **{name: runs[name].transform("first") for name in ("submit", "start", "limit")},
        nodes=nodes,
        elapsed=elapsed,
        peak=runs["peak"].transform("max"),
        cpu_s=runs["cpu_s"].transform("sum", min_count=1) * core_s / core_s.groupby(run).transform("sum"),
    )
    if count := (runs.size() > 1).sum():
        ledger.notes.append(
            f"{count:,} jobs were resized. Each is one job, whose nodes end at different times."
        )
    return pd.concat([jobs.loc[~resized], tasks[nodes > 0]]).sort_index()
