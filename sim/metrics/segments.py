"""The segment log, joined with what each segment's instances requested and demanded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import ENDINGS, MIGRATION, Rows
from sim.engine.state import PHASES, RUN, TRANSFER
from sim.model.arrays import Floats, Ints
from sim.model.devices import RESOURCES
from sim.world.demands import DEMAND, demand_table
from sim.world.load import requests

CHUNK = 10_000
Columns = dict[str, np.ndarray]
_DEMANDS = DEMAND[2:-1]


class Segments:
    """Figures are for one instance. Only a segment in the phase `run` demands anything."""

    def __init__(self, history: History) -> None:
        self.rows, self.world = history.segments, history.world
        traces = [workload.trace for workload in self.world.workloads]
        self._demands = np.concatenate([demand_table(trace)[:, 2:-1] for trace in traces])
        self._requests = np.concatenate([requests(trace.tasks)[trace.instances["task"]] for trace in traces])
        self._workload = np.repeat(np.arange(len(traces)), [len(trace.instances) for trace in traces])

    def joined(self, rows: Rows) -> Columns:
        row = rows["row"]
        demands, requested = self._demands[row].T, self._requests[row].T
        demands *= rows["phase"] == RUN
        return (
            {name: rows[name] for name in rows.dtype.names or ()}
            | {"workload": self._workload[row], "device": rows["device"].astype(np.int64)}
            | dict(zip(_DEMANDS, demands, strict=True))
            | {f"{resource}_request": own for resource, own in zip(RESOURCES, requested, strict=True)}
        )

    def chunks(self, start_s: float, end_s: float) -> Iterator[Columns]:
        """Those that reach into a window, a part at a time."""
        for first in range(0, len(self.rows), CHUNK):
            rows = self.rows[first : first + CHUNK]
            yield self.joined(rows[(rows["end_s"] > start_s) & (rows["start_s"] < end_s)])

    def attempts(self, ids: Ints) -> Floats:
        """Two rows: when each attempt of these jobs got its devices, and when it gave up the last of them."""
        rows = self.rows
        own = np.flatnonzero(np.isin(rows["id"], ids))
        key = rows["id"][own].astype(np.int64) << 32 | rows["attempt"][own]
        order = key.argsort(kind="stable")
        first, own = np.flatnonzero(np.diff(key[order], prepend=-1)), own[order]
        return np.array(
            [np.minimum.reduceat(rows["start_s"][own], first), np.maximum.reduceat(rows["end_s"][own], first)]
        )

    def overhead_s(self, ids: Ints) -> Floats:
        """Each job's instance-seconds of starting, saving, restoring and migrating. A migration counts once."""
        phase, end = self.rows["phase"], self.rows["migration"]
        counts = np.where(end > 0, end == MIGRATION.index("target"), (phase != RUN) & (phase != TRANSFER))
        own = self.rows[counts]
        seconds = own["instances"] * (own["end_s"] - own["start_s"])
        return np.asarray(np.bincount(own["id"], seconds, ids.max(initial=0) + 1)[ids], float)

    def table(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """As users get it. `jobs` has each job's `id`, `workload`, `job` and `stage`."""
        columns = self.joined(self.rows)
        names = (
            jobs[["workload", "job", "stage"]]
            .take(jobs["id"].searchsorted(columns["id"]))
            .reset_index(drop=True)
        )
        coded: dict[str, Any] = {
            "device": self.world.devices.name,
            "phase": PHASES,
            "ended_by": ENDINGS,
            "migration": MIGRATION,
        }
        named = {key: pd.Categorical.from_codes(columns[key], pd.Index(own)) for key, own in coded.items()}
        order = (
            *(
                "id",
                "attempt",
                "device",
                "instances",
                "start_s",
                "end_s",
                "phase",
                "ended_by",
                "migration",
                *RESOURCES,
            ),
            *("cpu_demand", "gpu_demand", "low_memory", "peak_memory", "peak_from_s", "work_s", "busy_s"),
        )
        return pd.concat(
            [names, pd.DataFrame({name: named.get(name, columns[name]) for name in order}, copy=False)],
            axis=1,
        )
