"""The log of spells, joined with what their instances requested and demanded."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import Rows
from sim.engine.spell_log import ENDINGS, GOES_ON, MIGRATION
from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES
from sim.world.demands import DEMAND
from sim.world.load import requests
from sim.world.spells import PHASES, RUN, TRANSFER, Pieces, in_parts, pieces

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
        self.spells, self.rows, self.world = history.spells, _merged(history.spells), history.world
        """`rows` has one spell for each segment, at its mean pace."""
        traces = [workload.trace for workload in self.world.workloads]
        demands = [each.demands.table for each in self.world.workloads]
        self._demands = np.concatenate(demands) if demands[1:] else demands[0]
        self._requests = np.concatenate([requests(trace.tasks)[trace.instances["task"]] for trace in traces])
        self._workload = np.repeat(np.arange(len(traces)), [len(trace.instances) for trace in traces])

    def chunks(self, start_s: float, end_s: float, devices: Mask | None = None) -> Iterator[Holdings]:
        """What reaches into a window on some `devices`, a part at a time."""
        within, usage = _within(self.spells, start_s, end_s, devices), self.world.usage
        for start in range(0, len(within), 20 * CHUNK):  # a copy of all the spells would double the log
            spells = self.spells.take(within[start : start + 20 * CHUNK])
            for some in in_parts(usage, spells, 2 * CHUNK):
                yield self._holdings(
                    spells[some], pieces(usage, spells[some], start_s, end_s), start_s, end_s
                )

    def _demand(self, rows: Rows) -> Floats:
        """A column for each of `_DEMANDS`."""
        return np.asarray(self._demands[rows["row"], 2:-1] * (rows["phase"] == RUN)[:, None])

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
        """The cores and GPUs that segments consumed, as means over their length, and what they were allocated."""
        cpu, gpu = self._demand(rows)[:, :2].T
        share = np.minimum(rows["share"], 1)
        return np.column_stack([cpu * share, 0 * cpu, gpu * share]), np.column_stack(
            [rows[r] for r in RESOURCES]
        )

    def attempts(self, ids: Ints) -> pd.DataFrame:
        """By `id` and `attempt` of these jobs: when it got its devices, and when it gave up the last of them."""
        own = np.flatnonzero(np.isin(self.rows["id"], ids))
        table = pd.DataFrame({name: self.rows[name][own] for name in ("id", "attempt", "start_s", "end_s")})
        return table.groupby(["id", "attempt"]).agg({"start_s": "min", "end_s": "max"})

    def overhead_s(self, ids: Ints, services: Mask) -> Floats:
        """Each job's instance-seconds in any phase but `run` and its input's transfer. A migration counts once.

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

    def _times(self) -> dict[str, Floats]:
        """For each segment: when its memory peaked, its work, and how long that in the window takes at full pace."""
        spells, rows = self.spells, self.rows
        low_s = spells["end_s"] - spells["start_s"]
        ahead = self._demands[spells["row"], -1] - spells["position"]
        peaks = (spells["phase"] == RUN) & (ahead <= spells["pace"] * low_s)
        low_s[peaks] = ahead[peaks].clip(0) / spells["pace"][peaks].clip(1e-300)
        measured_s = spells["end_s"].clip(*self.world.window_s) - spells["start_s"].clip(*self.world.window_s)
        services = np.array([each.source.service for each in self.world.workloads])[self.workload_of(rows)]
        speeds = np.where(
            services, self.world.devices.speed[rows["device"]], 1
        )  # a service's share is always 1
        return {
            "peak_from_s": np.minimum(rows["start_s"] + _by_segment(spells, low_s), rows["end_s"]),
            "work_s": rows["pace"] * (rows["end_s"] - rows["start_s"]),
            "busy_s": _by_segment(spells, spells["share"] * measured_s) * (rows["phase"] == RUN) / speeds,
        }

    def table(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """As users get it. `jobs` has each job's `id`, `workload`, `job` and `stage`."""
        rows = self.rows
        columns = {name: rows[name] for name in rows.dtype.names or ()}
        columns |= dict(zip(_DEMANDS, self._demand(rows).T, strict=True))
        columns |= self._times()
        if (moves := self.world.moves[rows["row"]] & (rows["phase"] == RUN)).any():  # no one figure holds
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


def _merged(spells: Rows) -> Rows:
    if (last := spells["ended_by"] != GOES_ON).all():
        return spells
    rows, seconds = spells.compress(last), spells["end_s"] - spells["start_s"]
    numbers, firsts = np.unique(spells["segment"], return_index=True)
    cut = rows["segment"] > 0
    first = firsts[numbers.searchsorted(rows["segment"][cut])]
    rows["start_s"][cut], rows["position"][cut] = spells["start_s"][first], spells["position"][first]
    for name in ("pace", "share"):
        total = _by_segment(spells, spells[name] * seconds)
        rows[name][cut] = (total / (rows["end_s"] - rows["start_s"]).clip(1e-300))[cut]
    return rows


def _by_segment(spells: Rows, values: Floats) -> Floats:
    """The sum of the spells' `values` for each segment."""
    last = spells["ended_by"] != GOES_ON
    number = spells["segment"][last]
    return np.asarray(np.where(number > 0, np.bincount(spells["segment"], values)[number], values[last]))


def _within(log: Rows, start_s: float, end_s: float, devices: Mask | None) -> Ints:
    rows = np.arange(len(log)) if devices is None else np.flatnonzero(devices[log["device"]])
    return rows[(log["end_s"][rows] > start_s) & (log["start_s"][rows] < end_s)]
