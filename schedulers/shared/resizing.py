"""What the policies that resize running jobs share."""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np

from schedulers.shared.measures import smallest_card_gb
from sim import SLIVER_S, Cluster, Floats, Ints, Job, Mask, Placement, Queue, Resources, Running

CATCH_UP = 2.0
"""A throttled job does not show what it wants, so its limit grows at least this many times."""
MEMORIES = slice(1, None, 2)
"""Of monitoring's four columns, memory and GPU memory."""
_pack = struct.Struct("14d").pack


class Rounds:
    """Says whose turn it is: a workload's jobs are looked at once a period, by default each time they are sampled."""

    def __init__(self, cluster: Cluster, period_s: float | None) -> None:
        self.periods_s = {name: period_s or step_s for name, step_s in cluster.monitor_s.items()}
        self._done = dict.fromkeys(self.periods_s, 0)
        self._last: dict[str, Tasks] = {}
        self._peaks = np.zeros((0, 2))
        """By task id, the most memory and GPU memory that any round has seen."""
        self._preempted_s: dict[int, float] = {}

    def due(self, queue: Queue, cluster: Cluster) -> Iterator[tuple[str, "Tasks"]]:
        """Call it from `revise`, which it also has called again at the next turn."""
        turns: dict[str, list[Running]] = {}
        for name, period_s in self.periods_s.items():
            number = int(cluster.now / period_s + 1e-6)
            cluster.call_again((number + 1) * period_s)
            if number > self._done[name]:
                self._done[name], turns[name] = number, []
        for each in cluster.running() if turns else ():
            if (own := turns.get(each.job.workload)) is not None:
                own.append(each)
        for name, running in turns.items():
            if running:
                self._last[name] = tasks = Tasks(running, self._last.get(name), cluster)
                tasks.gpus_wanted, tasks.peaks = gpus_wanted(queue, cluster), self._note_peaks(tasks)
                yield name, tasks

    def _note_peaks(self, tasks: "Tasks") -> Floats:
        if (more := tasks.ids.max() + 1 - len(self._peaks)) > 0:
            self._peaks = np.pad(self._peaks, ((0, more + len(self._peaks)), (0, 0)))
        peaks = self._peaks[tasks.ids] = np.maximum(self._peaks[tasks.ids], tasks.use[:, MEMORIES])
        return peaks

    def may_preempt(self, job: Job, cluster: Cluster) -> bool:
        """Only once on the same samples, or a job that has not run since would never get to."""
        before_s, self._preempted_s[job.id] = self._preempted_s.get(job.id), cluster.ran_s(job)
        return before_s != self._preempted_s[job.id]

    def gpu_peak_gb(self, job: Job) -> float:
        """Of its first task."""
        return float(self._peaks[job.id, 1]) if job.id < len(self._peaks) else 0.0

    def left_s(self, workload: str, cluster: Cluster) -> float:
        """Until its jobs' next turn: what an allocation has to last for."""
        period_s = self.periods_s.get(workload, math.inf)
        return period_s - (cluster.now + SLIVER_S) % period_s if period_s < math.inf else 0.0


class Tasks:
    """Those of some running jobs, as the rows of `cluster.forecast` have them. Columns are cores, GB and GPUs."""

    peaks: Floats
    """The most memory and GPU memory that each has been seen to use."""
    gpus_wanted: bool
    """Whether some job waits for a GPU."""

    def __init__(self, running: Sequence[Running], before: "Tasks | None", cluster: Cluster) -> None:
        self.running, self.jobs = running, [each.job for each in running]
        known = before._cells if before else {}
        self._cells: dict[int, bytes] = {
            id(each): known.get(id(each)) or _cells(each, cluster) for each in running
        }
        """Most jobs are as they were in the last round."""
        table = np.frombuffer(b"".join(self._cells.values())).reshape(-1, 14)
        self.owner: Ints = (table[:, 0] == 0).cumsum() - 1
        """Its job's place in `running`."""
        self.instances, self.allocation, self.minimum = table[:, 1], table[:, 2:5], table[:, 5:8]
        self.request, self.gpu_gb, self._gpu = (
            table[:, 8:11],
            table[:, 11],
            tuple(table[:, 12:].T.astype(int)),
        )
        self.ids: Ints = np.array([job.id for job in self.jobs])[self.owner] + table[:, 0].astype(int)
        self.use: Floats = np.nan_to_num(cluster.job_use(self.jobs)[:, 0])
        """The last sample, in monitoring's four columns."""

    def bounded(self, wanted: Floats, cluster: Cluster) -> Floats:
        """The allocations for a `wanted` use: no less than a task may have, or than a throttled one may need.

        A task without a forecast stays as it is, and one that has several GPUs keeps them.
        """
        held, wanted = self.allocation, wanted.copy()
        if cluster.enforcement != "strict":
            # GPU time can be borrowed. So a job neither leaves its GPU for more, nor keeps a reserve while others wait.
            most = self.use[:, 2] if self.gpus_wanted else np.inf
            wanted[:, 2] = np.minimum(
                wanted[:, 2], np.minimum(most, held[:, 2] + cluster.cards[self._gpu] / 2)
            )
        wanted = as_allocation(wanted, self.gpu_gb)
        wanted = np.where(np.isnan(wanted) | (self.instances[:, None] == 0), held, wanted)
        if cluster.enforcement == "strict":
            at_limit = self.used_up()
            at_limit[:, 0], at_limit[:, 1] = at_limit[:, 0] & cluster.throttled(self.jobs), False
            wanted = np.maximum(wanted, CATCH_UP * held * at_limit)
        if cluster.has_owner.any():
            wanted[:, 0] = np.maximum(wanted[:, 0], held[:, 0] * self._squeezed(cluster))
        wanted = np.maximum(wanted, self.minimum)
        wanted[:, 2] = np.where(is_share(held[:, 2]), np.minimum(wanted[:, 2], 1.0), held[:, 2])
        return wanted

    def used_up(self) -> Mask:
        """Where the last sample reached the allocation. For a GPU, that is the only sign of throttling."""
        return np.asarray(self.use[:, :3] > self.allocation * (1 - 1e-6))

    def _squeezed(self, cluster: Cluster) -> Mask:
        """Throttled beside an owner. Its use then shows what the owner leaves, and not what it needs."""
        squeezed = cluster.throttled(self.jobs)
        for row in squeezed.nonzero()[0].tolist():
            holds = self.running[self.owner.item(row)].holds
            squeezed[row] = any(cluster.has_owner.item(hold.device) for hold in holds)
        return squeezed

    def changes(self, wanted: Floats, changing: Mask) -> Iterator[tuple[Running, slice, list[Resources]]]:
        """Each job with a task that is `changing`, its rows and its new sizes. Those that only shrink come first."""
        grows = np.bincount(self.owner, (wanted > self.allocation).any(axis=1) & changing)
        owners = np.unique(self.owner[changing])
        owners = owners[(grows[owners] > 0).argsort(kind="stable")]
        sizes = np.where(changing[:, None], wanted, self.allocation)
        for owner, first in zip(owners.tolist(), self.owner.searchsorted(owners).tolist(), strict=True):
            each = self.running[owner]
            rows = slice(first, first + len(each.job.tasks))
            yield each, rows, list(starmap(Resources, sizes[rows].tolist()))


def _cells(running: Running, cluster: Cluster) -> bytes:
    """For each task: its index and instances, their allocation, minimum and request, and a GPU that they are on."""
    cells = b""
    for index, task in enumerate(running.job.tasks):
        size, number, gb, gpu = task.minimum, 0, math.inf, (0, 0)
        for own, device, count, held, cards in running.holds:
            if own == index:
                size, number, gb = held, number + count, min(gb, cluster.gpu_memory.item(device))
                gpu = device, max(cards.bit_length() - 1, 0)
        cells += _pack(index, number, *size, *task.minimum, *task.request, gb, *gpu)
    return cells


def gpus_wanted(queue: Queue, cluster: Cluster) -> bool:
    """Whether the oldest waiting job that requests a GPU does not fit."""
    oldest = next((job for job in queue if any(task.request.gpu for task in job.tasks)), None)
    return oldest is not None and cluster.pack(oldest) is None


def as_allocation(use: Floats, gpu_gb: Floats) -> Floats:
    """From the four columns of monitoring to cores, GB and GPUs. A share of a GPU covers its time and its memory."""
    allocation = use[:, :3].copy()
    allocation[:, 2] = np.maximum(use[:, 2], use[:, 3] / np.maximum(gpu_gb, 1e-9))
    return allocation


def is_share(gpus: Floats) -> Mask:
    """One GPU or less, which can be resized in place."""
    return (gpus > 0) & (gpus <= 1)


def held_sizes(running: Running) -> list[Resources]:
    """One for each task. A task whose instances have all ended has its minimum."""
    held = {hold.task: hold.size for hold in running.holds}
    return [held.get(index, task.minimum) for index, task in enumerate(running.job.tasks)]


def as_it_runs(running: Running) -> tuple[Job, list[int]]:
    """The job less its instances that have ended, and the device of each that is left."""
    job, _, holds = running
    left = [sum(hold.number for hold in holds if hold.task == index) for index in range(len(job.tasks))]
    tasks = tuple(task._replace(instances=n) for task, n in zip(job.tasks, left, strict=True))
    return job._replace(tasks=tasks), [hold.device for hold in holds for _ in range(hold.number)]


def growth(
    running: Running, sizes: list[Resources], cluster: Cluster
) -> tuple[list[Resources], list[Resources]]:
    """The sizes, no larger than an empty device could give, and what fits of them in place: the same list if all."""
    task, device, number, had, _ = running.holds[0]
    if len(running.holds) == 1:  # most resizes are of one hold that fits, which needs no tables
        (cpu, memory, gpu), free = sizes[task], cluster.free.item
        fits = number * (cpu - had.cpu) <= free(device, 0) and number * (memory - had.memory) <= free(
            device, 1
        )
        if fits and gpu <= had.gpu:
            return sizes, sizes
    if _in_place(running, sizes, cluster) is sizes:
        return sizes, sizes
    sizes = list(cluster.legal(running.job, sizes))
    return sizes, _in_place(running, sizes, cluster)


def lacks_memory(fitting: Sequence[Resources], sizes: Sequence[Resources]) -> bool:
    """A share of a GPU counts too, since it holds the GPU's memory."""
    return any(
        some.memory < size.memory or some.gpu < size.gpu for some, size in zip(fitting, sizes, strict=True)
    )


def _in_place(running: Running, sizes: list[Resources], cluster: Cluster) -> list[Resources]:
    """These very `sizes` if the job's devices have room for the growth, and else as much of it as they have."""
    added: dict[tuple[int, int, int], float] = defaultdict(float)
    for task, device, number, size, cards in running.holds:
        for resource, column in enumerate((0, 1, cards.bit_length() - 1)):
            if (more := sizes[task][resource] - size[resource]) > 0:
                added[device, resource, column] += number * more
    shares = [1.0, 1.0, 1.0]
    for (device, resource, column), more in added.items():
        free = (cluster.cards if resource == 2 else cluster.free).item(device, column)
        if more > free + 1e-10:
            shares[resource] = min(shares[resource], max(free, 0.0) / more)
    if min(shares) == 1:
        return sizes
    return [
        Resources(
            *(
                min(new, old + share * (new - old))
                for old, new, share in zip(had, wanted, shares, strict=True)
            )
        )
        for had, wanted in zip(held_sizes(running), sizes, strict=True)
    ]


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


def with_forecast(
    job: Job, sizes: Sequence[Resources], forecast: Floats, cluster: Cluster
) -> list[Resources]:
    """For a job about to be placed: the allocation for its forecast use, in each task that has a forecast."""
    wanted = as_allocation(forecast, np.array([smallest_card_gb(task, cluster) for task in job.tasks]))
    return [
        size if math.isnan(cpu) else Resources(cpu, memory, min(gpu, 1.0) if 0 < size.gpu <= 1 else size.gpu)
        for size, (cpu, memory, gpu) in zip(sizes, wanted.tolist(), strict=True)
    ]
