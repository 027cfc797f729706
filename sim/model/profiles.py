"""How fast a kind of job runs on each type of device, at each size, and beside another job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sim.model.arrays import Floats, kernel, read_only
from sim.model.devices import Devices
from sim.model.draws import uniform
from sim.model.job import Job, Resources

Share = TypeVar("Share", float, Floats)
Pairs = Mapping[tuple[str, str, str], float]
"""By a profile, the other one on its GPU, and the GPU's type or "": its speed as a share of that alone."""


class Curve:
    """One profile's throughput on one type of device. Beyond its first and last rows, those hold."""

    def __init__(self, rows: pd.DataFrame) -> None:
        by_size = list(rows.sort_values(["gpus", "nodes"]).groupby("gpus"))
        self.sizes = np.array([gpus for gpus, _ in by_size], float)
        self._by_nodes = [own[["nodes", "throughput"]].to_numpy(float).T for _, own in by_size]
        self._known: dict[tuple[float, int], float] = {}

    def at(self, gpus: float, nodes: int = 1) -> float:
        if (gpus, nodes) not in self._known:
            each = np.array([_between(nodes, *rows) for rows in self._by_nodes])
            self._known[gpus, nodes] = _between(gpus, self.sizes, each)
        return self._known[gpus, nodes]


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
            groups = self.rows[self.rows["profile"] == profile].groupby(["gpu_type", "kind"])
            self._curves[profile] = {(str(a), str(b)): Curve(own) for (a, b), own in groups}
        return self._curves[profile]

    def reference(self, profile: str, gpus: float, stated: str | None) -> float:
        """The throughput at which a job's duration holds: on the fewest nodes of the `stated` type, or the fastest."""
        curves = self.curves(profile).items()
        named = [curve for key, curve in curves if stated and stated.upper() in key]
        others = [curve for key, curve in curves if not (stated and any(key))]
        return max((curve.at(gpus) for curve in named or others), default=0.0)

    def mistaken(self, error: float, seed: int) -> "ProfileTable":
        """With each throughput off by a log-normal factor, whose logarithm has this standard deviation."""
        factors = np.exp(error * ndtri(uniform(seed, "profile error", np.arange(len(self.rows)))))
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

    def _on(self, profile: str, number: int, gpus: float, nodes: int) -> float:
        (gpu_type, kind), curves = self._types[number], self.table.curves(profile)
        keys = (gpu_type, kind), (gpu_type, ""), ("", kind), ("", "")
        return next((curves[key].at(gpus, nodes) for key in keys if key in curves), 0.0)

    def throughput(self, job: Job, devices: Sequence[int]) -> float:
        """Work a second, with one of `devices` for each instance. A gang on mixed types runs at the slowest."""
        nodes, gpus = set(devices), gpus_of(job, len(devices))
        return min(self._on(job.profile, it, gpus, len(nodes)) for it in set(map(self._type_of.item, nodes)))

    def reference(self, job: Job) -> float:
        return self.table.reference(job.profile, gpus_of(job), self._stated)

    def speeds(self, job: Job) -> Floats:
        """On the fewest nodes of each device's type, as a multiple of the `reference`."""
        if (key := (job.profile, gpus_of(job))) not in self._speeds:
            each = np.array([self._on(job.profile, it, key[1], 1) for it in range(len(self._types))])
            self._speeds[key] = read_only(each[self._type_of] / self.reference(job))
        return self._speeds[key]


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
