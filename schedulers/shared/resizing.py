"""What the policies that resize running jobs share."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np

from sim import SLIVER_S, Cluster, Floats, Ints, Mask, Placement, Resources, Running

CATCH_UP = 2.0
"""A throttled job does not show what it wants, so its limit grows at least this many times."""
_pack = struct.Struct("11d").pack


class Rounds:
    """Says whose turn it is: a workload's jobs are looked at once a period, by default each time they are sampled."""

    def __init__(self, cluster: Cluster, period_s: float | None) -> None:
        self.periods_s = {name: period_s or step_s for name, step_s in cluster.monitor_s.items()}
        self._done = dict.fromkeys(self.periods_s, 0)
        self._last: dict[str, Tasks] = {}

    def due(self, cluster: Cluster) -> Iterator[tuple[str, "Tasks"]]:
        """Call it from `revise`, which it also has called again at the next turn."""
        for name, period_s in self.periods_s.items():
            number = int(cluster.now / period_s + 1e-6)
            cluster.call_again((number + 1) * period_s)
            if number > self._done[name]:
                self._done[name] = number
                running = cluster.running()
                if len(self.periods_s) > 1:
                    running = [each for each in running if each.job.workload == name]
                if running:
                    self._last[name] = Tasks(running, self._last.get(name))
                    yield name, self._last[name]

    def left_s(self, workload: str, cluster: Cluster) -> float:
        """Until its jobs' next turn: what an allocation has to last for."""
        period_s = self.periods_s.get(workload, math.inf)
        return period_s - (cluster.now + SLIVER_S) % period_s if period_s < math.inf else 0.0


class Tasks:
    """Those of some running jobs, as the rows of `cluster.forecast` have them. Columns are cores and GB."""

    def __init__(self, running: Sequence[Running], before: "Tasks | None") -> None:
        self.running, self.jobs = running, [each.job for each in running]
        known = before._cells if before else {}
        self._cells: dict[int, bytes] = {id(each): known.get(id(each)) or _cells(each) for each in running}
        """Most jobs are as they were in the last round."""
        table = np.frombuffer(b"".join(self._cells.values())).reshape(-1, 11)
        self.owner: Ints = (table[:, 0] == 0).cumsum() - 1
        """Its job's place in `running`."""
        self.instances, self.allocation, self.minimum = table[:, 1], table[:, 2:4], table[:, 5:7]
        self.request, self._cards = table[:, 8:10], table[:, 4]

    def bounded(self, wanted: Floats, cluster: Cluster) -> Floats:
        """No less than a task may have, or than a throttled one may need. One without a forecast stays as it is."""
        wanted = np.where(np.isnan(wanted) | (self.instances[:, None] == 0), self.allocation, wanted)
        if cluster.enforcement == "strict":
            held_back = cluster.throttled(self.jobs) & (
                cluster.job_use(self.jobs)[:, 0, 0] > self.allocation[:, 0] * (1 - 1e-6)
            )
            wanted[:, 0] = np.maximum(wanted[:, 0], CATCH_UP * self.allocation[:, 0] * held_back)
        if cluster.has_owner.any():
            wanted[:, 0] = np.maximum(wanted[:, 0], self.allocation[:, 0] * self._squeezed(cluster))
        return np.asarray(np.maximum(wanted, self.minimum))

    def _squeezed(self, cluster: Cluster) -> Mask:
        """Throttled beside an owner. Its use then shows what the owner leaves, and not what it needs."""
        beside = [any(cluster.has_owner.item(hold.device) for hold in each.holds) for each in self.running]
        return np.asarray(cluster.throttled(self.jobs) & np.array(beside, bool)[self.owner])

    def changes(self, wanted: Floats, changing: Mask) -> Iterator[tuple[Running, slice, list[Resources]]]:
        """Each job with a task that is `changing`, its rows and its new sizes. Those that only shrink come first."""
        grows = np.bincount(self.owner, (wanted > self.allocation).any(axis=1) & changing)
        owners = np.unique(self.owner[changing])
        owners = owners[(grows[owners] > 0).argsort(kind="stable")]
        sizes = np.column_stack([np.where(changing[:, None], wanted, self.allocation), self._cards])
        for owner, first in zip(owners.tolist(), self.owner.searchsorted(owners).tolist(), strict=True):
            each = self.running[owner]
            rows = slice(first, first + len(each.job.tasks))
            yield each, rows, list(starmap(Resources, sizes[rows].tolist()))


def _cells(running: Running) -> bytes:
    """For each task: its index, its instances, and their allocation, minimum and request."""
    cells = b""
    for index, task in enumerate(running.job.tasks):
        size, number = task.minimum, 0
        for hold in running.holds:
            if hold.task == index:
                size, number = hold.size, number + hold.number
        cells += _pack(index, number, *size, *task.minimum, *task.request)
    return cells


def held_sizes(running: Running) -> list[Resources]:
    """One for each task. A task whose instances have all ended has its minimum."""
    held = {hold.task: hold.size for hold in running.holds}
    return [held.get(index, task.minimum) for index, task in enumerate(running.job.tasks)]


def growth(
    running: Running, sizes: list[Resources], cluster: Cluster
) -> tuple[list[Resources], list[Resources]]:
    """The sizes, no larger than an empty device could give, and what fits of them in place: the same list if all."""
    task, device, number, had, _ = running.holds[0]
    if len(running.holds) == 1:  # the usual case
        cpu, memory, _ = sizes[task]
        free = cluster.free.item
        if number * (cpu - had.cpu) <= free(device, 0) and number * (memory - had.memory) <= free(device, 1):
            return sizes, sizes
    if _in_place(running, sizes, cluster) is sizes:
        return sizes, sizes
    sizes = list(cluster.legal(running.job, sizes))
    return sizes, _in_place(running, sizes, cluster)


def lacks_memory(fitting: Sequence[Resources], sizes: Sequence[Resources]) -> bool:
    return any(some.memory < size.memory for some, size in zip(fitting, sizes, strict=True))


def _in_place(running: Running, sizes: list[Resources], cluster: Cluster) -> list[Resources]:
    """These very `sizes` if the job's devices have room for the growth, and else as much of it as they have."""
    added: dict[tuple[int, int], float] = {}
    for task, device, number, size, _ in running.holds:
        for resource in (0, 1):
            if (more := sizes[task][resource] - size[resource]) > 0:
                added[device, resource] = added.get((device, resource), 0.0) + number * more
    shares = [1.0, 1.0]
    for (device, resource), more in added.items():
        if more > (free := cluster.free.item(device, resource)) + 1e-10:
            shares[resource] = min(shares[resource], max(free, 0.0) / more)
    if shares == [1.0, 1.0]:
        return sizes
    cut = []
    for had, wanted in zip(held_sizes(running), sizes, strict=True):
        cpu, memory = (
            min(new, old + share * (new - old)) for old, new, share in zip(had, wanted, shares, strict=False)
        )
        cut.append(Resources(cpu, memory, wanted.gpu))
    return cut


def reachable(running: Running, cluster: Cluster) -> Mask:
    """The devices to which all of a job's instances could send their memory."""
    sites = {cluster.site.item(hold.device) for hold in running.holds}
    return np.isfinite(cluster.transfer_s(tuple((site, 1.0) for site in sites)))


def elsewhere(running: Running, sizes: Sequence[Resources], cluster: Cluster) -> Placement | None:
    """The first devices that it can reach and that have room for it."""
    return cluster.pack(running.job, sizes, scoring(np.zeros(len(cluster)), reachable(running, cluster)))


def scoring(scores: Floats, allowed: Mask) -> Callable[[Resources, Ints], Floats]:
    """For `pack`, from a score for every device."""
    return lambda _, devices: np.where(allowed[devices], scores[devices], -np.inf)


def with_forecast(sizes: Sequence[Resources], forecast: Floats) -> list[Resources]:
    """For a job about to be placed: the forecast's cores and GB, for each task that has one."""
    return [
        size if math.isnan(cpu) else Resources(cpu, memory, size.gpu)
        for size, (cpu, memory, *_) in zip(sizes, forecast.tolist(), strict=True)
    ]
