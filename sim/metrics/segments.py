"""The log of spells, joined with what their instances requested and demanded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import Rows
from sim.engine.spell_log import ENDINGS, GOES_ON, MIGRATION
from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES
from sim.world.load import requests
from sim.world.spells import PHASES, RUN, SPELL, TRANSFER, Pieces, in_parts, pieces

CHUNK = 10_000
_SHOWN = (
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
)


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
        self._log, self.world, workloads = history.spells, history.world, history.world.workloads
        self._requests = np.concatenate([requests(each.trace.tasks) for each in workloads])
        self._first_rows = np.array(list(map(self.world.first_row, workloads)))
        sizes, numbers = zip(*[(len(it), it["segment"].max(initial=0)) for it in self._log], strict=True)
        self.spell_count, self._numbers = sum(sizes), max(numbers) + 1

    def spells(self, wanted: Callable[[Rows], Mask]) -> Rows:
        """The `wanted` spells. The log is read in parts, so that it need not fit in memory."""
        return np.concatenate([part.compress(wanted(part)) for part in self._log])

    def chunks(self, start_s: float, end_s: float, devices: Mask | None = None) -> Iterator[Holdings]:
        """What reaches into a window on some `devices`, a little at a time."""
        usage = self.world.usage
        for part in self._log:
            if not len(spells := _within(part, start_s, end_s, devices)):
                continue
            for some in in_parts(usage, spells, 2 * CHUNK):
                yield self._holdings(
                    spells[some], pieces(usage, spells[some], start_s, end_s), start_s, end_s
                )

    def parts(self) -> Iterator[Rows]:
        """One spell for each segment, at its mean pace, a part at a time."""
        return map(_Merger(self._numbers).merged, self._log)

    def where(self, column: str, values: Ints) -> Rows:
        """One spell for each segment that has one of these values in a column, at its mean pace."""
        if not len(values):
            return np.zeros(0, SPELL)
        return _Merger(self._numbers).merged(self.spells(lambda part: np.isin(part[column], values)))

    def _holdings(self, rows: Rows, parts: Pieces, start_s: float, end_s: float) -> Holdings:
        return Holdings(
            workload=self.workload_of(rows),
            device=rows["device"].astype(np.int64),
            instances=rows["instances"].astype(np.int64),
            start_s=rows["start_s"].clip(start_s, end_s),
            end_s=rows["end_s"].clip(start_s, end_s),
            request=self._requests[rows["task"]],
            allocation=np.column_stack([rows[resource] for resource in RESOURCES]),
            pieces=parts,
        )

    def workload_of(self, rows: Rows) -> Ints:
        return self._first_rows.searchsorted(rows["row"], "right") - 1

    def mean_levels(self, rows: Rows) -> tuple[Floats, Floats]:
        """The cores and GPUs that segments consumed, as means over their length, and what they were allocated."""
        (cpu, gpu), running = (
            np.zeros((2, len(rows))),
            np.where(rows["phase"] == RUN, self.workload_of(rows), -1),
        )
        for index, each in enumerate(self.world.workloads):
            own = rows["row"][running == index] - self._first_rows[index]
            cpu[running == index], gpu[running == index] = (
                each.demands.cpu_demand[own],
                each.demands.gpu_demand[own],
            )
        share = np.minimum(rows["share"], 1)
        return np.column_stack([cpu * share, 0 * cpu, gpu * share]), np.column_stack(
            [rows[r] for r in RESOURCES]
        )

    def attempts(self, ids: Ints) -> pd.DataFrame:
        """By `id` and `attempt` of these jobs: when it got its devices, and when it gave up the last of them."""
        names = ["id", "attempt", "start_s", "end_s"]
        table = pd.concat(pd.DataFrame(part[names].compress(np.isin(part["id"], ids))) for part in self._log)
        return table.groupby(["id", "attempt"]).agg({"start_s": "min", "end_s": "max"})

    def overhead_s(self, ids: Ints, services: Mask) -> Floats:
        """Each job's instance-seconds in any phase but `run` and its input's transfer. A migration counts once.

        For the jobs that are `services`, only the measured window counts.
        """
        own = self.spells(_is_overhead)
        spans = np.array([own["start_s"], own["end_s"]])
        of_services = np.isin(own["id"], ids[services])
        spans[:, of_services] = spans[:, of_services].clip(*self.world.window_s)
        seconds = own["instances"] * (spans[1] - spans[0])
        return np.asarray(np.bincount(own["id"], seconds, ids.max(initial=0) + 1)[ids], float)

    def table_parts(self, jobs: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """As users get it, a part at a time. `jobs` has each job's `id`, `workload`, `job` and `stage`."""
        merger, names = _Merger(self._numbers), jobs[["workload", "job", "stage"]]
        coded: dict[str, Any] = {
            "device": self.world.devices.name,
            "phase": PHASES,
            "ended_by": ENDINGS,
            "migration": MIGRATION,
        }
        categories = {name: pd.CategoricalDtype(pd.Index(own)) for name, own in coded.items()}
        for spells in self._log:
            rows = merger.merged(spells)
            columns: dict[str, Any] = {name: rows[name] for name in _SHOWN} | self._figures(
                spells, rows, merger
            )
            columns |= {
                name: pd.Categorical.from_codes(rows[name], dtype=it) for name, it in categories.items()
            }
            own = names.take(jobs["id"].searchsorted(rows["id"])).reset_index(drop=True)
            yield pd.concat([own, pd.DataFrame(columns, copy=False)], axis=1)

    def _figures(self, spells: Rows, rows: Rows, merger: "_Merger") -> dict[str, Floats]:
        """The table's computed columns, for the segments (`rows`) that end among some `spells`.

        `busy_s` is how long a segment's work within the window would have taken at full pace.
        """
        usage, runs = self.world.usage, rows["phase"] == RUN
        low_s = spells["end_s"] - spells["start_s"]
        # The work that is left until a steady job's last sample, which is its peak.
        ahead = usage.time_s[usage.first[spells["row"] + 1] - 1] - spells["position"]
        peaks = (spells["phase"] == RUN) & (ahead <= spells["pace"] * low_s)
        low_s[peaks] = ahead[peaks].clip(0) / spells["pace"][peaks].clip(1e-300)
        cpu, low, gpu, _ = usage.values[usage.first[rows["row"]]].T * runs
        peak = usage.values[usage.first[rows["row"] + 1] - 1, 1] * runs
        steady = {"cpu_demand": cpu, "gpu_demand": gpu, "low_memory": low, "peak_memory": peak}
        steady["peak_from_s"] = np.minimum(
            rows["start_s"] + merger.sums("low_s", spells, low_s), rows["end_s"]
        )
        moves = self.world.moves[rows["row"]] & runs  # no one figure holds for a series
        measured_s = spells["end_s"].clip(*self.world.window_s) - spells["start_s"].clip(*self.world.window_s)
        services = np.array([each.source.service for each in self.world.workloads])[self.workload_of(rows)]
        # A service's share is always 1.
        speeds = np.where(services, self.world.devices.speed[rows["device"]], 1)
        return {name: np.where(moves, np.nan, values) for name, values in steady.items()} | {
            "work_s": rows["pace"] * (rows["end_s"] - rows["start_s"]),
            "busy_s": merger.sums("busy_s", spells, spells["share"] * measured_s) * runs / speeds,
        }


class _Merger:
    """Joins the spells of each segment. It is given the log in order, and a segment may reach over several parts."""

    def __init__(self, numbers: int) -> None:
        """The spells' `segment` numbers lie below `numbers`."""
        self._sums: dict[str, Floats] = defaultdict(partial(np.zeros, numbers))
        self._least: dict[str, Floats] = defaultdict(partial(np.full, numbers, np.inf))

    def merged(self, spells: Rows) -> Rows:
        """A row for each segment that ends among these spells."""
        if not spells["segment"].any():
            return spells
        rows, seconds = spells.compress(spells["ended_by"] != GOES_ON), spells["end_s"] - spells["start_s"]
        cut = rows["segment"] > 0
        for name in ("start_s", "position"):
            np.minimum.at(self._least[name], spells["segment"], spells[name].copy())
            rows[name][cut] = self._least[name][rows["segment"][cut]]
        for name in ("pace", "share"):
            total = self.sums(name, spells, spells[name] * seconds)
            rows[name][cut] = (total / (rows["end_s"] - rows["start_s"]).clip(1e-300))[cut]
        return rows

    def sums(self, name: str, spells: Rows, values: Floats) -> Floats:
        """For each segment that ends among these spells, the sum of all its spells' `values` of this name."""
        np.add.at(self._sums[name], spells["segment"], values)
        number = spells["segment"][last := spells["ended_by"] != GOES_ON]
        return np.asarray(np.where(number > 0, self._sums[name][number], values[last]))


def _is_overhead(spells: Rows) -> Mask:
    phase, end = spells["phase"], spells["migration"]
    return np.asarray(
        np.where(end > 0, end == MIGRATION.index("target"), (phase != RUN) & (phase != TRANSFER))
    )


def _within(spells: Rows, start_s: float, end_s: float, devices: Mask | None) -> Rows:
    spells = spells if devices is None else spells.compress(devices[spells["device"]])
    return spells.compress((spells["end_s"] > start_s) & (spells["start_s"] < end_s))
