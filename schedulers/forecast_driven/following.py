"""With `resize`: allocations that follow each job's forecast. The price is now on the use that exceeds them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from schedulers.forecast_driven.pooling import STILL_UNSURE, Margin
from schedulers.forecast_driven.price import Price
from schedulers.forecast_driven.sizing import TYPICAL, Experience
from schedulers.shared.resizing import MEMORIES, Rounds, Tasks, is_share, with_forecast
from sim import EPS, Cluster, Floats, Job, Mask, Part, Queue, Resources, Running

GAIN = 0.7
"""How much the price's logarithm rises if a round's whole use is missed."""
HIGH = 0.95
"""The forecast's second quantile. The distance from `TYPICAL` to it is the forecast's *spread*."""
HEADROOM = 0.25
"""The spread, as a share of the use, where no quantile gives one: for a point forecast, and above a job's peak."""
YOUTH_S = 300.0
"""A hard limit on memory is not lowered to within `YOUTH_S` ÷ the job's age of the job's peak, as a share."""


class Following(Part):
    """Says which running jobs should get which allocation."""

    monitors_jobs = True

    def __init__(
        self, risks: tuple[float, float], dead_band: float, experience: Mapping[str, Experience]
    ) -> None:
        """`risks` are for time and for memory. A rise in the price of a kill adds to that of memory."""
        self._dead_band, self._experience = dead_band, experience
        self._prices: dict[str, list[Price]] = defaultdict(partial(_prices, risks))
        """By workload."""
        self._spreads: dict[int, Floats] = {}
        """By job, of cores and memory, as they were when it was last sized."""

    def setup(self, cluster: Cluster) -> None:
        self.rounds, self._cluster, self._strict = (
            Rounds(cluster, None),
            cluster,
            cluster.enforcement == "strict",
        )

    def first_sizes(self, job: Job, predicted: Sequence[Resources]) -> Sequence[Resources]:
        """A job that monitoring has seen before starts as forecast, though never with a lower hard limit."""
        self._spreads.pop(job.id, None)
        if not (job.service or self._cluster.ran_s(job)):
            return predicted
        requests = np.array([task.request for task in job.tasks])
        wanted, spread = self._forecast([job], requests, self._cluster.job_use([job])[:, 0])
        self._spreads[job.id] = np.nan_to_num(spread)
        sizes = with_forecast(job, predicted, wanted * (1 + HEADROOM * self._strict), self._cluster)
        return (
            [Resources(*map(max, *both)) for both in zip(sizes, predicted, strict=True)]
            if self._strict
            else sizes
        )

    def changes(self, queue: Queue) -> Iterator[tuple[Running, list[Resources]]]:
        for workload, tasks in self.rounds.due(queue, self._cluster):
            use = tasks.use
            totals = zip(tasks.instances @ self._missed(tasks, use), tasks.instances @ use, strict=True)
            for price, (missed, used) in zip(self._prices[workload], totals, strict=True):
                price.steer(missed / (used or 1), used > 0)
            wanted, spread = self._forecast(tasks.jobs, tasks.request, use)
            if self._strict:
                wanted[:, MEMORIES] = self._memory_limits(tasks, wanted[:, MEMORIES])
            spread, wanted = np.nan_to_num(spread), tasks.bounded(wanted, self._cluster)
            for running, rows, sizes in tasks.changes(wanted, self._worth_it(tasks, wanted)):
                self._spreads[running.job.id] = spread[rows].copy()
                yield running, sizes

    def margins(self, job: Job, predicted: Sequence[Margin]) -> Sequence[Margin]:
        """At least the `predicted` ones. Its use goes on moving, so all of its spread is kept once it has been seen."""
        if self._strict:
            return []
        none = [(0.0, 0.0)] * len(job.tasks)
        own = self._spreads[job.id].tolist() if job.id in self._spreads else none
        return [
            (max(cpu / STILL_UNSURE, cores), max(memory / STILL_UNSURE, gb))
            for (cpu, memory), (cores, gb) in zip(own, predicted or none, strict=True)
        ]

    def _forecast(self, jobs: list[Job], requests: Floats, use: Floats) -> tuple[Floats, Floats]:
        """What to allocate for, and the spread of cores and memory.

        If use has an exponential tail, then waste + price × shortfall is least at a level that rises with the price's
        logarithm.
        """
        horizon_s = self.rounds.left_s(workload := jobs[0].workload, self._cluster)
        typical, high = (self._cluster.forecast(jobs, level, horizon_s) for level in (TYPICAL, HIGH))
        spread = np.maximum(high - typical, 0) if (high > typical).any() else HEADROOM * typical
        logs = np.array([price.log for price in self._prices[workload]])
        logs[MEMORIES] += max(self._experience[workload].price.log, 0.0)
        wanted = typical + spread * logs
        # The price alone does not take a task past a request that it keeps to.
        most = np.where(use[:, :3] > requests, np.inf, np.maximum(requests, high[:, :3]))
        wanted[:, :3] = np.minimum(wanted[:, :3], most)
        return wanted, spread[:, :2]

    def _missed(self, tasks: Tasks, use: Floats) -> Floats:
        """A hard limit hides what is missed, so all that a throttled task used counts in its place."""
        if self._strict:
            missed = np.zeros_like(use)
            missed[:, 0] = self._cluster.throttled(tasks.jobs)
            missed[:, 2] = tasks.used_up()[:, 2] & (tasks.allocation[:, 2] < 1)
            return np.asarray(use * missed)
        missed = np.maximum(use - _with_gpu_memory(tasks.allocation, tasks), 0)
        missed[:, 2:] *= is_share(tasks.allocation[:, 2:])
        return np.asarray(missed)

    def _memory_limits(self, tasks: Tasks, forecast: Floats) -> Floats:
        """One sample over the limit kills, and no quantile of a step is safe for a whole life."""
        ages_s = np.array([self._cluster.ran_s(job) for job in tasks.jobs])[tasks.owner, None]
        requests, held = (
            _with_gpu_memory(it, tasks)[:, MEMORIES] for it in (tasks.request, tasks.allocation)
        )
        needed = np.maximum(tasks.peaks, forecast)
        grown = np.minimum((1 + HEADROOM) * needed, np.where(tasks.peaks <= requests, requests, np.inf))
        young = np.minimum((1 + HEADROOM + YOUTH_S / np.maximum(ages_s, 1e-9)) * needed, held)
        return np.asarray(np.maximum(grown, young))

    def _worth_it(self, tasks: Tasks, wanted: Floats) -> Mask:
        """A change counts as a share of the mean allocation, so large jobs are followed closely and small ones not."""
        change = wanted - tasks.allocation
        mean = np.maximum(tasks.allocation.mean(axis=0), 1e-12)
        worth = (abs(change) / mean).sum(axis=1) > self._dead_band + EPS
        at_risk = (change > HEADROOM * self._dead_band * tasks.allocation).any(axis=1) & self._strict
        return np.asarray(worth | at_risk)


def _prices(risks: tuple[float, float]) -> list[Price]:
    """One for each of monitoring's columns. Too little time only slows a job, so time may go below the forecast."""
    return [Price(risk, GAIN, falls) for risk, falls in 2 * list(zip(risks, (True, False), strict=True))]


def _with_gpu_memory(sizes: Floats, tasks: Tasks) -> Floats:
    """Cores, GB and GPUs in the four columns of monitoring."""
    return np.column_stack([sizes, sizes[:, 2] * np.nan_to_num(tasks.gpu_gb, posinf=0)])
