"""How fast a kind of job runs on each type of device, at each size, and beside another job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import scipy

from sim.model.arrays import Floats, kernel, read_only
from sim.model.devices import Devices
from sim.model.draws import uniform
from sim.model.job import Job, Resources, Task

Share = TypeVar("Share", float, Floats)
Pairs = Mapping[tuple[str, str, str], float]
"""By a profile, the other one on its GPU, and the GPU's type or "": its speed as a share of that alone."""


class Curve:
    """One profile's throughput on one type of device. Beyond the rows' numbers of nodes, the nearest holds."""

    def __init__(self, rows: pd.DataFrame, listed: "pd.Series[float]") -> None:
        """`listed` are the profile's sizes on all types. At one that this type's rows do not span, it cannot run."""
        by_size = list(rows.sort_values(["gpus", "nodes"]).groupby("gpus"))
        self._sizes, self._listed = (
            np.array([gpus for gpus, _ in by_size], float),
            (listed.min(), listed.max()),
        )
        self._by_nodes = [own[["nodes", "throughput"]].to_numpy(float).T for _, own in by_size]
        self._known: dict[tuple[float, int], float] = {}

    def at(self, gpus: float, nodes: int) -> float:
        if (gpus, nodes) not in self._known:
            each = np.array([_between(nodes, *rows) for rows in self._by_nodes])
            spanned = not self._sizes[0] or self._sizes[0] <= np.clip(gpus, *self._listed) <= self._sizes[-1]
            self._known[gpus, nodes] = _between(gpus, self._sizes, each) if spanned else 0.0
        return self._known[gpus, nodes]

    def on_fewest_nodes(self, gpus: float) -> float:
        return next(filter(None, (self.at(gpus, nodes) for nodes in range(1, int(gpus) + 1))), 0.0)


def _between(x: float, xs: Floats, throughputs: Floats) -> float:
    """On the line between two rows, unless one of them says that the job cannot run."""
    return 0.0 if np.interp(x, xs, throughputs == 0) else float(np.interp(x, xs, throughputs))


@dataclass(frozen=True, eq=False)
class ProfileTable:
    """The table that a workload's `profiles` names."""

    name: str
    rows: pd.DataFrame
    """`profile`, `gpu_type`, `kind`, `gpus`, `nodes` and `throughput`. "" and 0 stand for any type and any size."""
    _curves: dict[str, dict[tuple[str, str], Curve]] = field(default_factory=dict, init=False)

    def curves(self, profile: str) -> dict[tuple[str, str], Curve]:
        """By GPU type and kind."""
        if profile not in self._curves:
            rows = self.rows[self.rows["profile"] == profile]
            listed, groups = rows["gpus"][rows["gpus"] > 0], rows.groupby(["gpu_type", "kind"])
            self._curves[profile] = {(str(a), str(b)): Curve(own, listed) for (a, b), own in groups}
        return self._curves[profile]

    def reference(self, profile: str, gpus: float, stated: str | None) -> float:
        """The throughput at which a job's duration holds: on the fewest nodes of the `stated` type, or the fastest."""
        curves = self.curves(profile).items()
        named = [curve for key, curve in curves if stated and stated.upper() in key]
        others = [curve for key, curve in curves if not (stated and any(key))]
        return max((curve.on_fewest_nodes(gpus) for curve in named or others), default=0.0)

    def mistaken(self, error: float, seed: int) -> "ProfileTable":
        """With each throughput off by a log-normal factor, whose logarithm has this standard deviation."""
        factors = np.exp(
            error * scipy.special.ndtri(uniform(seed, "profile error", np.arange(len(self.rows))))
        )
        return replace(self, rows=self.rows.assign(throughput=self.rows["throughput"] * factors))


class Profiles:
    """A table of profiles, on the devices of one cluster."""

    def __init__(self, table: ProfileTable, devices: Devices, stated: str | None) -> None:
        self.table, self._stated = table, stated
        types = list(
            zip(np.char.upper(devices.gpu_type).tolist(), np.char.upper(devices.kind).tolist(), strict=True)
        )
        self._type_of, self._types = pd.factorize(pd.Series(types, dtype=object))
        self._speeds: dict[tuple[str, float], Floats] = {}

    def _curve(self, profile: str, number: int) -> Curve | None:
        """The most specific rows for a type of device."""
        (gpu_type, kind), curves = self._types[number], self.table.curves(profile)
        keys = (gpu_type, kind), (gpu_type, ""), ("", kind), ("", "")
        return next((curves[key] for key in keys if key in curves), None)

    def throughput(self, job: Job, devices: Sequence[int]) -> float:
        """Work a second, with one of `devices` for each instance. A gang on mixed types runs at the slowest."""
        nodes, gpus = set(devices), gpus_of(job, len(devices))
        if len(job.tasks) > 1:
            working = [not is_helper(task, job) for task in job.tasks for _ in range(task.instances)]
            nodes = set(compress(devices, working)) if len(working) == len(devices) else nodes
        curves = (self._curve(job.profile, it) for it in set(map(self._type_of.item, nodes)))
        return min(curve.at(gpus, len(nodes)) if curve else 0.0 for curve in curves)

    def reference(self, job: Job) -> float:
        return self.table.reference(job.profile, gpus_of(job), self._stated)

    def speeds(self, profile: str, gpus: float) -> Floats:
        """On the fewest nodes of each device's type, as a multiple of the `reference`."""
        if (profile, gpus) not in self._speeds:
            curves = (self._curve(profile, it) for it in range(len(self._types)))
            each = np.array([curve.on_fewest_nodes(gpus) if curve else 0.0 for curve in curves])
            reference = self.table.reference(profile, gpus, self._stated)
            self._speeds[profile, gpus] = read_only(each[self._type_of] / reference)
        return self._speeds[profile, gpus]

    def barred_spans(self, job: Job) -> frozenset[tuple[int, int]]:
        """The pairs of a number of instances and of nodes that a throughput of 0 rules out on one of its types."""
        task, barred = job.tasks[0], set()
        curves = [self._curve(job.profile, it) for it in np.unique(self._type_of[task.devices])]
        for instances in task.elastic or [task.instances]:
            gpus = gpus_of(job, instances)
            for curve in (it for it in curves if it and it.on_fewest_nodes(gpus)):
                barred |= {(instances, n) for n in range(1, instances + 1) if not curve.at(gpus, n)}
        return frozenset(barred)


def is_helper(task: Task, job: Job) -> bool:
    """A task without a GPU in a job with some, such as a parameter server. Where it runs changes no throughput."""
    return not task.request.gpu and any(each.request.gpu for each in job.tasks)


def gpus_of(job: Job, instances: int | None = None) -> float:
    """A job's size in a table, perhaps with another number of `instances`. A share of a GPU counts as one.

    In a job without GPUs, each instance counts as one.
    """
    counts = [instances] if instances and len(job.tasks) == 1 else [task.instances for task in job.tasks]
    return float(np.dot(counts, np.ceil([task.request.gpu for task in job.tasks]))) or float(sum(counts))


def pair_speed(pairs: Pairs, job: Job, other: Job, gpu_type: str) -> float | None:
    """None if the pair is not listed."""
    return pairs.get(
        (job.profile, other.profile, gpu_type.upper()), pairs.get((job.profile, other.profile, ""))
    )


@kernel
def interfered(factor: float, own: Share, others: Share) -> Share:
    """A job's speed, if it uses the share `own` of a GPU or of a device's cores, and its neighbours `others`."""
    return 1 / (1 + factor * np.minimum(own, 1.0) * np.minimum(np.maximum(others, 0.0), 1.0))  # type: ignore[no-any-return]


class Neighbour(NamedTuple):
    """The instances of another job on the same device."""

    job: Job
    use: Resources
    """What they demand together now."""
    same_gpu: bool


class Situation(NamedTuple):
    """What a workload's own `pace` function is told, for each device that a job runs on."""

    job: Job
    use: Resources
    """What its instances on this device demand together now."""
    devices: Sequence[str]
    """The name of each instance's device, throughout the gang."""
    device: str
    gpu_type: str
    kind: str
    speed: float
    """The job's speed here when alone, by its profile or else the device's `speed`."""
    neighbours: Sequence[Neighbour]
    owner_cores: float
