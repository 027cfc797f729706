"""Sizing by the least expected cost: the memory that is wasted, plus a price × the chance of a kill."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from schedulers.forecast_driven.pooling import Margin
from schedulers.forecast_driven.price import Price
from schedulers.shared.measures import smallest_card_gb
from schedulers.shared.run_times import UNKNOWN_S
from schedulers.shared.scales import once_per_workload, per_contested_capacity
from sim import EPS, Cluster, Job, Part, Placement, Resources, Task

TYPICAL = 0.72
"""An allocation fits best at the quantile 1 ÷ (1 + fit), which is near this one for fits from 0.3 to 0.8."""
KILLS = 0.75
"""The part of the risk that kills may take. Jobs that are badly slowed have the rest."""
GAIN = 0.2
"""How much one kill adds to the price's logarithm."""


def cheapest(typical: float, high: float, beyond_high: float, kill: float) -> float:
    """The limit x with the least x + `kill` × the chance that use exceeds x.

    That chance is 1 − `TYPICAL` at `typical` and `beyond_high` at `high`, with a power law between them. Further
    up it falls only as 1 ÷ x, because the far tail of a prediction is its least sure part.
    """
    outer = max(math.sqrt(kill * beyond_high * high), high)
    if not 0 < typical < high or beyond_high >= 1 - TYPICAL:
        return max(outer, typical)
    power = math.log((1 - TYPICAL) / beyond_high) / math.log(high / typical)
    inner = typical * max(kill * (1 - TYPICAL) * power / typical, 1.0) ** (1 / (power + 1))
    inner = min(inner, high)
    inner_cost = inner + kill * (1 - TYPICAL) * (typical / inner) ** power
    return inner if inner_cost < outer + kill * beyond_high * high / outer else float(outer)


class Mean:
    """A running mean."""

    def __init__(self) -> None:
        self.value, self._count = 0.0, 0

    def add(self, value: float) -> float:
        self._count += 1
        self.value += (value - self.value) / self._count
        return self.value


class Experience:
    """What has been learnt of one workload."""

    def __init__(self, risk: float) -> None:
        self.price = Price(risk, GAIN)
        self.gb_s = Mean(), Mean()
        """Of the tasks so far, for memory and for GPU memory. The price is in these units."""


class Sized(NamedTuple):
    """A job's figures."""

    workload: str
    sizes: tuple[Resources, ...]
    limits: tuple[Resources, ...]
    """Where jobs may borrow, the part of a limit above the size is not allocated, but is a margin to be pooled."""
    work_s: float
    """The typical duration of its longest task, or NaN."""
    footprint: float
    """Its work × its largest share of the cluster: how much it holds the others up."""


class Sizer(Part):
    """Sizes each job once for each attempt, and steers the price of a kill."""

    def __init__(self, risk: float) -> None:
        """The high quantile leaves half the risk for memory, and half for cores."""
        self._beyond_high = min(risk / 2, 1 - TYPICAL - EPS)
        self.quantiles = TYPICAL, 1 - self._beyond_high
        self._risk, self._killed = risk, set[int]()
        self.experience: dict[str, Experience] = defaultdict(partial(Experience, KILLS * risk))
        self._sized: dict[int, Sized] = {}
        self._renewed: set[int] = set()

    def setup(self, cluster: Cluster) -> None:
        self._cluster, self._strict = cluster, cluster.enforcement == "strict"

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._renewed.discard(job_id)
        if sized := self._sized.pop(job_id, None):
            self.experience[sized.workload].price.steer(0, 1)

    def of(self, job: Job) -> Sized:
        if (sized := self._sized.get(job.id)) is None:
            if job.kills and job.id not in self._killed:
                self._killed.add(job.id)
                self.experience[job.workload].price.steer(1, 0)
            sizes, limits = zip(*[self.size_and_limit(task, job.workload) for task in job.tasks], strict=True)
            durations = [task.predicted(TYPICAL).duration_s for task in job.tasks]
            work_s = math.nan if math.isnan(sum(durations)) else max(*durations, 1e-3)
            footprint = self._share(job, sizes) * (UNKNOWN_S if math.isnan(work_s) else work_s)
            sized = self._sized[job.id] = Sized(job.workload, sizes, limits, work_s, footprint)
        return sized

    def renewed(self, placement: Placement, sizes: Sequence[Resources]) -> Sequence[Resources]:
        """For a job that is about to start: the memory that what has been learnt while it waited calls for.

        It grows only under hard limits, and only if its devices have that free.
        """
        job = placement.job
        if job.id not in self._renewed:
            asks = not job.kills and any(task.request.memory for task in job.tasks)
            if not asks or (fresh := self._cluster.predicted_again(job)) is job:
                return sizes
            self._renewed.add(job.id)
            del self._sized[job.id]
            self.of(fresh)
        wanted = [
            size._replace(memory=max(new.memory, task.minimum.memory))
            for task, size, new in zip(job.tasks, sizes, self.of(job).sizes, strict=True)
        ]
        if self._strict and self._cluster.plan().try_hold(placement._replace(sizes=wanted)):
            return wanted
        return list(map(min, sizes, wanted))

    def width(self, job: Job) -> float:
        """The largest share of the cluster that it requests."""
        return self._share(job, [task.request for task in job.tasks])

    def _share(self, job: Job, sizes: Sequence[Resources]) -> float:
        (of_cores, of_gb, of_gpus), cores, gb, gpus = self._per_total(job, self._cluster), 0.0, 0.0, 0.0
        for task, (cpu, memory, gpu) in zip(job.tasks, sizes, strict=True):
            cores, gb, gpus = (
                cores + task.instances * cpu,
                gb + task.instances * memory,
                gpus + task.instances * gpu,
            )
        return max(cores * of_cores, gb * of_gb, gpus * of_gpus)

    @once_per_workload
    def _per_total(self, job: Job, cluster: Cluster) -> list[float]:
        return list(per_contested_capacity(job, cluster).tolist())

    def margins(self, job: Job, sizes: Sequence[Resources]) -> list[Margin]:
        """The cores and GB beyond these sizes that an instance of each task may need. A hard limit has no margins."""
        if self._strict or job.tasks[0].predictions is None:
            return []
        return [
            (max(limit.cpu - size.cpu, 0.0), max(limit.memory - size.memory, 0.0))
            for size, limit in zip(sizes, self.of(job).limits, strict=True)
        ]

    def padded(self, job: Job, sizes: Sequence[Resources]) -> tuple[Resources, ...]:
        """With their own margins, but within the requests, so that the job fits wherever its requests would."""
        margins = self.margins(job, sizes)
        padded = [
            Resources(*map(max, size, map(min, (size.cpu + cores, size.memory + gb, 0.0), task.request)))
            for task, size, (cores, gb) in zip(job.tasks, sizes, margins, strict=False)
        ]
        return self._cluster.legal(job, padded or sizes)

    def longest_s(self, task: Task) -> float:
        """The high quantile of its duration, or infinity."""
        seconds = task.predicted(self.quantiles[1]).duration_s
        return math.inf if math.isnan(seconds) else seconds

    def long_s(self, task: Task) -> float:
        """Halfway from the typical duration to that, on a logarithmic scale."""
        seconds = math.sqrt(task.predicted(TYPICAL).duration_s * self.longest_s(task))
        return math.inf if math.isnan(seconds) else seconds

    def size_and_limit(self, task: Task, workload: str) -> tuple[Resources, Resources]:
        if task.predictions is None:
            return task.request, task.request
        (typical, high), request = map(task.predicted, self.quantiles), task.request
        limit = partial(self._limit, self.experience[workload], task.instances * typical.duration_s)
        memory = min(limit(0, typical.memory, high.memory), max(request.memory, high.memory, typical.memory))
        gpu = request.gpu
        if 0 < gpu <= 1 and not math.isnan(high.gpu_memory):  # a program for several GPUs keeps them
            gb, alone = smallest_card_gb(task, self._cluster), self._strict or task.instances > 1
            for_memory = _share(
                typical.gpu_memory / gb, limit(1, typical.gpu_memory, high.gpu_memory) / gb, alone
            )
            gpu = min(max(_share(typical.gpu, high.gpu, alone), for_memory), gpu)
        if self._strict:
            return (size := Resources(max(typical.cpu, min(high.cpu, request.cpu)), memory, gpu)), size
        # A far tail would ask for an empty device, so a margin is at most the request again.
        cpu, memory = min(high.cpu, typical.cpu + request.cpu), min(memory, typical.memory + request.memory)
        return Resources(typical.cpu, typical.memory, gpu), Resources(cpu, memory, gpu)

    def _limit(self, known: Experience, seconds: float, memory: int, typical: float, high: float) -> float:
        """A kill costs the price, which starts at 1 ÷ `risk` mean tasks, and wastes the task's own attempt."""
        mean_gb = known.gb_s[memory].add(typical * seconds) / seconds if seconds > 0 else typical
        kill = math.exp(known.price.log) / self._risk * mean_gb + typical
        return cheapest(typical, high, self._beyond_high, kill)


def _share(typical: float, limit: float, alone: bool) -> float:
    """GPUs keep no pooled margin, so a share includes its part of one: 1 ÷ √n of its own, for n jobs on a GPU."""
    return typical + max(limit - typical, 0) * (1.0 if alone else math.sqrt(min(typical, 1)))
