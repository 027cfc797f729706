"""A job trace, and the ledger that says what became of its source's rows."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sim.model.arrays import Ints, Mask, ranges
from sim.model.columns import FEATURE, MODELLED, USES
from sim.model.devices import RESOURCES
from sim.model.profiles import Pairs, ProfileTable
from sim.model.recording import Recording
from sim.model.usage import Usage

if TYPE_CHECKING:
    import networkx as nx

Rows = TypeVar("Rows", bound=pd.DataFrame)

DEFAULTS: dict[str, Any] = {
    "instances": 1,
    **dict.fromkeys(("cpu_request", "memory_request", "gpu_request", "priority"), 0.0),
    **dict.fromkeys(("user", "group", "role", "gpu_types", "origin", "workflow"), ""),
    **dict.fromkeys(("duration_request", "input_gb", "deadline_s", "ended_s", "duration_s", *USES), np.nan),
}
"""The columns of a task table besides `job` and `submit_s`, and what stands in where a source has none."""
OPTIONAL = ("output_gb", "profile", "work", "min_instances", "max_instances", "needs")
"""The columns that a task table has only if its source does."""


@dataclass
class Ledger:
    """What became of a trace's rows, and `notes` on what was assumed. For each table, read = kept + dropped."""

    read: dict[str, int] = field(default_factory=dict)
    kept: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unused: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each file that nothing reads."""
    dropped_work: dict[str, float] = field(default_factory=dict)
    """The share of the requested `core` and `GPU` time that is in dropped rows, if the reader has weighed them."""

    def drop(self, table: str, rows: Rows, unusable: ArrayLike, reason: str) -> Rows:
        """`rows` without the unusable ones, which are counted."""
        unusable = np.asarray(unusable, bool)
        self.read.setdefault(table, len(rows))
        reasons = self.dropped.setdefault(table, {})
        if unusable.any():
            reasons[reason] = reasons.get(reason, 0) + int(unusable.sum())
            rows = rows.loc[~unusable]
        self.kept[table] = len(rows)
        return rows

    def weigh(self, seconds: pd.Series, cores: ArrayLike, gpus: ArrayLike, kept: pd.Index) -> None:
        """Set `dropped_work` from the run time and requests of all jobs' rows. Unknown work counts as none."""
        for name, amount in (("core", cores), ("GPU", gpus)):
            work = (seconds * np.asarray(amount, float)).clip(lower=0)
            if total := work.sum():
                self.dropped_work[name] = float(work[~work.index.isin(kept)].sum() / total)


@dataclass(frozen=True, eq=False)
class Trace:
    tasks: pd.DataFrame
    """One row a task, with a job's tasks together and jobs in order of submission. Figures are per
    instance. Use is what was measured, and NaN where nothing was."""
    instances: pd.DataFrame
    """What the engine replays: a row for each `count` like instances of a `task`, with `duration_s`, every
    use, and which of those uses are `MODELLED`."""
    ledger: Ledger
    synthetic: bool = False
    timed: bool = True
    """False for a table that gives only the order of its tasks."""
    workflows: "dict[str, nx.DiGraph[str]]" = field(default_factory=dict)
    """The DAG behind each name in the `workflow` column. A task's `role` is its stage."""
    usage: Usage | None = None
    """With this, each row of `instances` has the number of its `series`, or -1."""
    profiles: ProfileTable | None = None
    pairs: Pairs = field(default_factory=dict)
    items: pd.DataFrame | None = None
    """The table of `items`, by name."""

    @property
    def modelled_share(self) -> float:
        """Of the uses that instances have, one for each resource that they request, those that were not measured."""
        counts, modelled = self.instances["count"].to_numpy(), self.instances[list(MODELLED)].to_numpy()
        shares = modelled.sum(axis=1, dtype=np.int8) / self._requesting().sum(axis=1, dtype=np.int8).clip(1)
        shares *= counts
        return float(shares.sum() / max(counts.sum(), 1))

    @property
    def modelled_shares(self) -> dict[str, float]:
        """The same for each resource that is requested."""
        counts, modelled = (
            self.instances["count"].to_numpy(),
            (self.instances[name].to_numpy() for name in MODELLED),
        )
        return {
            resource: float(counts.sum(where=part) / counts.sum(where=whole))
            for resource, part, whole in zip(RESOURCES, modelled, self._requesting().T, strict=True)
            if whole.any()
        }

    def _requesting(self) -> Mask:
        requests = self.tasks[[f"{resource}_request" for resource in RESOURCES]].to_numpy()
        return np.asarray((requests > 0)[self.instances["task"]])

    @property
    def basis(self) -> str:
        return "synthetic" if self.synthetic else "modelled" if self.modelled_share else "measured"

    def first_tasks(self) -> Ints:
        """The row of each job's first task."""
        job = self.tasks["number" if "number" in self.tasks else "job"]  # copies of a job share its name
        return np.flatnonzero((job != job.shift()).to_numpy(bool, na_value=True))

    def first_instances(self) -> Ints:
        """The first row in `instances` of each task, and the row after the last."""
        return np.searchsorted(self.instances["task"].to_numpy(), np.arange(len(self.tasks) + 1))

    def take(self, rows: Ints) -> "Trace":
        """The given tasks, in that order."""
        if np.array_equal(rows, np.arange(len(self.tasks))):
            return self
        first = self.first_instances()
        lengths = np.diff(first)[rows]
        instances = self.instances.take(ranges(first[rows], lengths)).reset_index(drop=True)
        instances["task"] = np.repeat(np.arange(len(rows)), lengths)
        return replace(self, tasks=self.tasks.take(rows).reset_index(drop=True), instances=instances)

    def outcomes(self) -> pd.DataFrame:
        """What each task shows once it has run: its instances' mean use, highest peaks and longest duration."""
        rows, first = self.instances, self.first_instances()[:-1]
        counts = rows["count"].to_numpy(float)
        total = np.add.reduceat(counts, first)
        means = {
            c: np.add.reduceat(rows[c].to_numpy() * counts, first) / total for c in ("cpu_use", "gpu_use")
        }
        peaks = ("memory_peak", "gpu_memory_peak", "duration_s")
        return pd.DataFrame(means | {c: np.maximum.reduceat(rows[c].to_numpy(), first) for c in peaks})


@dataclass(frozen=True, eq=False)
class RecordingSet:
    recordings: tuple[Recording, ...]
    ledger: Ledger
    synthetic: bool = False

    @property
    def basis(self) -> str:
        return "synthetic" if self.synthetic else "measured"


def with_defaults(tasks: pd.DataFrame) -> pd.DataFrame:
    given = dict(tasks.reset_index(drop=True).items())
    columns = {name: given[name] for name in ("job", "submit_s")}
    columns |= {
        name: given[name].fillna(value) if name in given else value for name, value in DEFAULTS.items()
    }
    columns |= {name: given[name] for name in tasks.columns if name.startswith(FEATURE) or name in OPTIONAL}
    if "instances" in given:
        columns["instances"] = columns["instances"].astype(np.int64)
    return pd.DataFrame(columns, copy=False)  # at once, since adding a column costs far more than filling it


def in_order(trace: Trace) -> Trace:
    """Each job at its earliest task's time, and jobs in order of submission. Ties keep the source's order."""
    job = pd.factorize(trace.tasks["job"])[0]
    submit = trace.tasks["submit_s"].groupby(job).transform("min").to_numpy(float)
    instances = trace.instances.sort_values("task", kind="stable", ignore_index=True)
    return replace(trace, tasks=trace.tasks.assign(submit_s=submit), instances=instances).take(
        np.lexsort((job, submit))
    )
