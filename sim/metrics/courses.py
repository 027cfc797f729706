"""The course of a few jobs: what each demanded, was delivered, was allocated and was forecast to use."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from sim.metrics.segments import Segments
from sim.model.devices import RESOURCES
from sim.world import spells


def courses(
    segments: Segments, forecasts: Iterable[tuple[float, ...]], names: pd.DataFrame
) -> pd.DataFrame | None:
    """A row for each stretch in which nothing changes for the first instance of a plotted task, while it runs."""
    world = segments.world
    rows = [world.first_row(each) + each.trace.first_instances()[each.plotted] for each in world.workloads]
    if not len(plotted := np.concatenate(rows)):
        return None
    own = segments.spells(lambda part: np.isin(part["row"], plotted) & (part["phase"] == spells.RUN))
    own = own[np.lexsort((own["start_s"], own["task"]))]
    reached_s = pd.Series(own["end_s"]).groupby(own["task"]).cummax().groupby(own["task"]).shift(fill_value=0)
    own = own[own["start_s"] >= reached_s]  # one of a gang's instances at a time
    spell, since, until, demand, delivered = spells.pieces(world.usage, own, -np.inf, np.inf)
    if not len(spell):
        return None
    table = pd.DataFrame({"task": own["task"][spell].astype(np.int64), "start_s": since, "end_s": until})
    for index, resource in enumerate(RESOURCES):
        table[f"{resource}_demanded"], table[f"{resource}_delivered"] = demand[:, index], delivered[:, index]
        table[f"{resource}_allocated"] = own[resource][spell]
    columns = ["task", "start_s", *(f"{resource}_forecast" for resource in RESOURCES)]
    highest = pd.DataFrame(forecasts, columns=columns, dtype=float).astype({"task": np.int64})
    highest = highest.groupby(["start_s", "task"], as_index=False).max()
    table = pd.merge_asof(table.sort_values("start_s"), highest, on="start_s", by="task")
    table = table.sort_values(["task", "start_s"], ignore_index=True)
    jobs = names.take(names["id"].searchsorted(table["task"], "right") - 1).reset_index(drop=True)
    return pd.concat([jobs[["workload", "job", "id"]], table.assign(task=table["task"] - jobs["id"])], axis=1)
