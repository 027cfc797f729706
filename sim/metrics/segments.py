"""The segment log, joined with what each segment's instances requested and demanded."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import ENDINGS, MIGRATION, Rows
from sim.engine.state import PHASES, RUN, TRANSFER
from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES
from sim.world.demands import DEMAND, demand_table
from sim.world.load import requests
from sim.world.spells import Pieces, in_parts, pieces

CHUNK = 10_000
_DEMANDS = DEMAND[2:-1]


class Holdings(NamedTuple):
    """Stretches in which like instances hold one allocation, clipped to a window. Figures are for one instance."""

    workload: Ints
    device: Ints
    instances: Ints
    start_s: Floats
    end_s: Floats
    request: Floats
    allocation: Floats
    pieces: Pieces
    """What they demanded and were delivered in that time."""


class Segments:
    """Figures are for one instance. Only a segment in the phase `run` demands anything."""

    def __init__(self, history: History) -> None:
        self.rows, self.spells, self.world = history.segments, history.spells, history.world
        traces = [workload.trace for workload in self.world.workloads]
        self._demands = np.concatenate([demand_table(trace)[:, 2:-1] for trace in traces])
        self._requests = np.concatenate([requests(trace.tasks)[trace.instances["task"]] for trace in traces])
        self._workload = np.repeat(np.arange(len(traces)), [len(trace.instances) for trace in traces])

    def chunks(self, start_s: float, end_s: float, devices: Mask | None = None) -> Iterator[Holdings]:
        """What reaches into a window on some `devices`, a part at a time.

        Where use moves, spells stand in for the segments in which it runs.
        """
        rows, usage = _within(self.rows, start_s, end_s, devices), self.world.usage
        rows = rows[~self._moves(self.rows["row"][rows], self.rows["phase"][rows])]
        for first in range(0, len(rows), CHUNK):
            part = self.rows[rows[first : first + CHUNK]]
            yield self._holdings(part, self._steady(part, start_s, end_s), start_s, end_s)
        if usage and len(spells := self.spells[_within(self.spells, start_s, end_s, devices)]):
            for some in in_parts(usage, spells, 2 * CHUNK):
                yield self._holdings(
                    spells[some], pieces(usage, spells[some], start_s, end_s), start_s, end_s
                )

    def _moves(self, row: Ints, phase: Ints) -> Mask:
        if not self.world.usage:
            return np.zeros(len(row), bool)
        return np.asarray((np.diff(self.world.usage.first) > 0)[row] & (phase == RUN))

    def _demand(self, rows: Rows) -> Floats:
        """A column for each of `_DEMANDS`."""
        return np.asarray(self._demands[rows["row"]] * (rows["phase"] == RUN)[:, None])

    def _steady(self, rows: Rows, start_s: float, end_s: float) -> Pieces:
        """Two pieces each: before and after its memory steps up."""
        began, peaked, ended = (
            rows[name].clip(start_s, end_s) for name in ("start_s", "peak_from_s", "end_s")
        )
        cpu, gpu, _, low, peak = self._demand(rows).T
        share = rows["busy_s"] / np.where(ended > began, ended - began, 1)
        return Pieces(
            np.arange(len(rows)).repeat(2),
            np.column_stack([began, peaked]).ravel(),
            np.column_stack([peaked, ended]).ravel(),
            np.column_stack([cpu, low, gpu, cpu, peak, gpu]).reshape(-1, 3),
            np.column_stack([cpu * share, low, gpu * share, cpu * share, peak, gpu * share]).reshape(-1, 3),
        )

    def _holdings(self, rows: Rows, parts: Pieces, start_s: float, end_s: float) -> Holdings:
        return Holdings(
            workload=self.workload_of(rows),
            device=rows["device"].astype(np.int64),
            instances=rows["instances"].astype(np.int64),
            start_s=rows["start_s"].clip(start_s, end_s),
            end_s=rows["end_s"].clip(start_s, end_s),
            request=self._requests[rows["row"]],
            allocation=np.column_stack([rows[resource] for resource in RESOURCES]),
            pieces=parts,
        )

    def workload_of(self, rows: Rows) -> Ints:
        return np.asarray(self._workload[rows["row"]])

    def mean_levels(self, rows: Rows) -> tuple[Floats, Floats]:
        """The cores and cards that segments consumed, as means over their length, and what they were allocated."""
        cpu, gpu = self._demand(rows)[:, :2].T
        busy_s = rows["work_s"] / self.world.devices.speed[rows["device"]]
        share = np.minimum(busy_s / (rows["end_s"] - rows["start_s"]).clip(1e-300), 1)
        return np.column_stack([cpu * share, 0 * cpu, gpu * share]), np.column_stack(
            [rows[r] for r in RESOURCES]
        )

    def attempts(self, ids: Ints) -> pd.DataFrame:
        """By `id` and `attempt` of these jobs: when it got its devices, and when it gave up the last of them."""
        own = np.flatnonzero(np.isin(self.rows["id"], ids))
        table = pd.DataFrame({name: self.rows[name][own] for name in ("id", "attempt", "start_s", "end_s")})
        return table.groupby(["id", "attempt"]).agg({"start_s": "min", "end_s": "max"})

    def overhead_s(self, ids: Ints, services: Mask) -> Floats:
        """Each job's instance-seconds of starting, saving, restoring and migrating. A migration counts once.

        For the jobs that are `services`, only the measured window counts.
        """
        phase, end = self.rows["phase"], self.rows["migration"]
        counts = np.where(end > 0, end == MIGRATION.index("target"), (phase != RUN) & (phase != TRANSFER))
        own = self.rows[counts]
        spans = np.array([own["start_s"], own["end_s"]])
        of_services = np.isin(own["id"], ids[services])
        spans[:, of_services] = spans[:, of_services].clip(*self.world.window_s)
        seconds = own["instances"] * (spans[1] - spans[0])
        return np.asarray(np.bincount(own["id"], seconds, ids.max(initial=0) + 1)[ids], float)

    def table(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """As users get it. `jobs` has each job's `id`, `workload`, `job` and `stage`."""
        rows = self.rows
        columns = {name: rows[name] for name in rows.dtype.names or ()}
        columns |= dict(zip(_DEMANDS, self._demand(rows).T, strict=True))
        if (moves := self._moves(rows["row"], rows["phase"])).any():  # no one figure holds for such a segment
            columns |= {name: np.where(moves, np.nan, columns[name]) for name in (*_DEMANDS, "peak_from_s")}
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


def _within(log: Rows, start_s: float, end_s: float, devices: Mask | None) -> Ints:
    rows = np.arange(len(log)) if devices is None else np.flatnonzero(devices[log["device"]])
    return rows[(log["end_s"][rows] > start_s) & (log["start_s"][rows] < end_s)]
