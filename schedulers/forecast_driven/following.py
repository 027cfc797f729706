"""With `resize`: allocations that follow each job's forecast, within the risk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from schedulers.forecast_driven.pooling import STILL_UNSURE, Margin
from schedulers.forecast_driven.risk import TYPICAL
from schedulers.shared.resizing import Rounds, Tasks, with_forecast
from sim import EPS, Cluster, Floats, Job, Mask, Resources, Running

HIGH = 0.95
POINT_SPREAD = 0.2
"""Where a forecaster gives one figure for every quantile, the high one counts as this share above it."""
AIM = 0.9
"""The shortfall is steered to this part of the risk."""
PATIENCE = 200
"""Caution changes e-fold once the shortfall is off by what this many rounds may have."""
MOST_LOG_CAUTION = 3.0
HEADROOM, YOUTH_S = 0.25, 300.0
"""A hard limit on memory lies above the job's peak so far by `HEADROOM` + `YOUTH_S` ÷ its age, as a share."""


class Steering:
    """Learns from the shortfall of one workload how cautious to be, for cores and for memory."""

    def __init__(self, risks: Floats) -> None:
        self._aims, self._log_caution, self._rounds = AIM * risks, np.zeros(2), 0
        self._use = np.zeros(2)

    @property
    def caution(self) -> Floats:
        return np.asarray(np.exp(self._log_caution))

    def learn(self, use: Floats, missed: Floats) -> None:
        """From the workload's totals in one round."""
        self._rounds += 1
        self._use += (use - self._use) / min(self._rounds, PATIENCE)
        excess = (missed - self._aims * use) / np.maximum(self._aims * self._use, 1e-12)
        self._log_caution = (self._log_caution + excess / PATIENCE).clip(-MOST_LOG_CAUTION, MOST_LOG_CAUTION)


class Following:
    """Says which running jobs should get which allocation."""

    def __init__(self, cluster: Cluster, risks: tuple[float, float], dead_band: float) -> None:
        self.rounds, self._cluster, self._dead_band = Rounds(cluster, None), cluster, dead_band
        self._strict = cluster.enforcement == "strict"
        self._steering: dict[str, Steering] = defaultdict(lambda: Steering(np.array(risks)))
        self._spreads: dict[int, Floats] = {}
        """By job, as they were when it was last sized."""
        self._peaks: dict[int, float] = {}
        """Under strict enforcement, the most memory that each task has been seen to use."""

    def first_sizes(self, job: Job, predicted: Sequence[Resources]) -> Sequence[Resources]:
        """A job that monitoring has seen before starts as forecast, though never with a lower hard limit."""
        requests = np.array([task.request[:2] for task in job.tasks])
        wanted, spread = self._forecast([job], requests, self._cluster.job_use([job])[:, 0, :2])
        if self._strict:
            wanted = np.fmax(wanted * (1 + HEADROOM), [size[:2] for size in predicted])
        self._spreads[job.id] = np.nan_to_num(spread)
        return with_forecast(predicted, wanted)

    def changes(self) -> Iterator[tuple[Running, list[Resources]]]:
        for workload, tasks in self.rounds.due(self._cluster):
            use = np.nan_to_num(self._cluster.job_use(tasks.jobs)[:, 0, :2])
            self._steering[workload].learn(tasks.instances @ use, tasks.instances @ self._missed(tasks, use))
            wanted, spread = self._forecast(tasks.jobs, tasks.request, use)
            if self._strict:
                wanted[:, 1] = self._memory_limits(tasks, use[:, 1], wanted[:, 1])
            spread, wanted = np.nan_to_num(spread), tasks.bounded(wanted, self._cluster)
            for running, rows, sizes in tasks.changes(wanted, self._worth_it(tasks, wanted)):
                self._spreads[running.job.id] = spread[rows].copy()
                yield running, sizes

    def margins(self, job: Job, predicted: Sequence[Margin]) -> list[Margin]:
        """At least the `predicted` ones. Its use goes on moving, so all of its spread is kept once it has been seen."""
        own = (
            self._spreads[job.id] / STILL_UNSURE if job.id in self._spreads else np.zeros((len(job.tasks), 2))
        )
        return [(cpu, memory) for cpu, memory in (np.maximum(own, predicted) if predicted else own).tolist()]

    def _forecast(self, jobs: list[Job], requests: Floats, use: Floats) -> tuple[Floats, Floats]:
        """Each task's allocation, and how far its high quantile lies above its typical one."""
        horizon_s = self.rounds.left_s(workload := jobs[0].workload, self._cluster)
        typical, high = (self._cluster.forecast(jobs, level, horizon_s)[:, :2] for level in (TYPICAL, HIGH))
        spread = np.maximum(high - typical, 0) if (high > typical).any() else POINT_SPREAD * typical
        wanted = typical + self._steering[workload].caution * spread
        # Caution alone does not take a task past a request that it keeps to.
        return np.minimum(wanted, np.where(use > requests, np.inf, np.maximum(requests, high))), spread

    def _missed(self, tasks: Tasks, use: Floats) -> Floats:
        """A hard limit hides what is missed, so all that a throttled task used counts in its place."""
        if not self._strict:
            return np.asarray(np.maximum(use - tasks.allocation, 0))
        return np.column_stack([use[:, 0] * self._cluster.throttled(tasks.jobs), 0 * use[:, 1]])

    def _memory_limits(self, tasks: Tasks, use: Floats, forecast: Floats) -> Floats:
        """One sample over the limit kills, and no quantile of a step is safe for a whole life."""
        ids = [job.id + index for job in tasks.jobs for index in range(len(job.tasks))]
        peaks = np.maximum(use, [self._peaks.get(each, 0.0) for each in ids])
        self._peaks.update(zip(ids, peaks.tolist(), strict=True))
        ages_s = np.array([self._cluster.ran_s(job) for job in tasks.jobs])[tasks.owner]
        needed, requests = np.maximum(peaks, forecast), tasks.request[:, 1]
        grown = np.where(
            peaks <= requests, np.minimum((1 + HEADROOM) * needed, requests), (1 + HEADROOM) * needed
        )
        young = np.minimum(
            (1 + HEADROOM + YOUTH_S / np.maximum(ages_s, 1e-9)) * needed, tasks.allocation[:, 1]
        )
        return np.asarray(np.maximum(grown, young))

    def _worth_it(self, tasks: Tasks, wanted: Floats) -> Mask:
        """A change counts as a share of the mean allocation, so large jobs are followed closely and small ones not."""
        change = wanted - tasks.allocation
        mean = np.maximum(tasks.allocation.mean(axis=0), 1e-12)
        worth = (abs(change) / mean).sum(axis=1) > self._dead_band + EPS
        at_risk = (change > HEADROOM / 5 * tasks.allocation).any(axis=1) & self._strict
        return np.asarray(worth | at_risk)
