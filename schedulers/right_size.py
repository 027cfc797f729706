"""Vertical autoscaling: each job's allocation follows a forecast of its use."""

import math
from collections.abc import Iterator

import numpy as np

from schedulers.shared.emptying import Emptying
from schedulers.shared.measures import expected_s
from schedulers.shared.resizing import Rounds, elsewhere, growth, lacks_memory, with_forecast
from sim import EPS, Cluster, Floats, Greedy, Job, Migrate, Preempt, Queue, Resize, Resources, Running


class RightSize(Greedy):
    """First fit, and then cores, memory and shares of a GPU follow the forecaster's quantile, with a dead band."""

    parts = {"size": "as forecast", "revise": "follow the use"}

    monitors_jobs = True

    def __init__(
        self,
        quantile: float | None = 0.9,
        margin: float = 0.0,
        dead_band: float = 0.1,
        period_s: float | None = None,
        migrate: bool = True,
    ) -> None:
        """`margin` is added to the forecast, and a change within `dead_band` is not made. Both are shares."""
        if quantile is not None and not 0 < quantile < 1:
            raise ValueError("quantile must lie between 0 and 1, such as 0.9")
        if not (0 <= margin < math.inf and 0 <= dead_band < 1):
            raise ValueError("margin must be 0 or more, and dead_band from 0 to below 1")
        if period_s is not None and not 0 < period_s < math.inf:
            raise ValueError("period_s must be above 0")
        self.quantile, self.margin, self.dead_band = quantile, margin, dead_band
        self.period_s, self.migrate = period_s, migrate

    def setup(self, cluster: Cluster) -> None:
        self._rounds = Rounds(cluster, self.period_s)
        self._emptying = Emptying(lambda job: max(map(expected_s, job.tasks)), self._rounds, cluster)

    def size_job(self, job: Job, cluster: Cluster) -> list[Resources]:
        """As predicted or requested, unless monitoring has seen the job before."""
        predicted = [task.predicted().size for task in job.tasks]
        return with_forecast(job, predicted, self._wanted([job], cluster), cluster)

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Resize | Migrate | Preempt]:
        for _, tasks in self._rounds.due(queue, cluster):
            wanted = tasks.bounded(self._wanted(tasks.jobs, cluster), cluster)
            outside = abs(wanted - tasks.allocation) > (self.dead_band + EPS) * tasks.allocation
            for running, _, sizes in tasks.changes(wanted, np.asarray(outside.any(axis=1))):
                yield self._give(running, sizes, cluster)
        if self.migrate:
            yield from self._emptying.gpus(queue, cluster)

    def _wanted(self, jobs: list[Job], cluster: Cluster) -> Floats:
        horizon_s = self._rounds.left_s(jobs[0].workload, cluster)
        return cluster.forecast(jobs, self.quantile, horizon_s) * (1 + self.margin)

    def _give(self, running: Running, sizes: list[Resources], cluster: Cluster) -> Resize | Migrate | Preempt:
        job, (sizes, fitting) = running.job, growth(running, sizes, cluster)
        if fitting is sizes:
            return Resize(job, sizes)
        there, why = elsewhere(running, sizes, cluster), "its growth does not fit"
        if there and self.migrate:
            return Migrate(job, there.devices, sizes, why)
        if (there or lacks_memory(fitting, sizes)) and self._rounds.may_preempt(job, cluster):
            return Preempt(job, why)
        return Resize(job, fitting, "no device has more cores for it")  # too few cores only slow it down
