"""Priority with preemption, as in the Kubernetes scheduler."""

from sim import Cluster, Greedy, Job


class Priority(Greedy):
    """The highest `priority` goes first, and preempts jobs of a lower one if it fits nowhere."""

    parts = {"order": "priority", "revise": "preempt by rank"}

    def __init__(self, preemptive: bool = True) -> None:
        """If not `preemptive`, a job only moves up the queue, as under `preemptionPolicy: Never`."""
        self.preemptive = preemptive
        self.fixed_order = type(self).order is Priority.order

    def order(self, job: Job, cluster: Cluster) -> float:
        return -job.priority
