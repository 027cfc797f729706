"""Delay scheduling (Zaharia et al., EuroSys 2010): a job that could start waits a while for a better place."""

import math

from sim import SLIVER_S, Cluster, Greedy, Holdback, Job, Queue, Resources, Waiting


class Patient(Greedy):
    """A job that its `place` refuses is offered again as soon as capacity comes free, or its wait is over."""

    def setup(self, cluster: Cluster) -> None:
        self._held, self._patient_until_s = Holdback(), math.inf
        self._queued_s: dict[int, float] = {}

    def on_arrival(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> None:
        self._queued_s[job.id] = cluster.now

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._queued_s.pop(job_id, None)

    def waits(self, job: Job, for_s: float, why: str, cluster: Cluster) -> bool:
        """Whether less than `for_s` has passed since the job entered the queue. If so, `place` should refuse it."""
        until_s = self._queued_s.get(job.id, job.submit_s) + for_s
        if not cluster.now + SLIVER_S < until_s < math.inf:
            return False
        self._patient_until_s = until_s
        cluster.explain(job, why)
        cluster.call_again(until_s)
        return True

    def decline(self, waiting: Waiting, cluster: Cluster) -> None:
        self._held.add(waiting)
        self._held.until(self._patient_until_s, cluster)
        self._patient_until_s = math.inf

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        if cluster.freed or self._held.is_due(cluster):
            for waiting in self._held.take():
                self.loop.add(waiting)
        elif self._held.jobs:
            self._held.until(math.inf, cluster)

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._held.discard(job)
