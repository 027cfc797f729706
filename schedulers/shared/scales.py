"""What policies measure sizes against. A pool that a workload may not use is no part of its scale."""

from collections.abc import Callable
from typing import TypeVar

from schedulers.shared.measures import inverse
from sim import Cluster, Floats, Job

Policy = TypeVar("Policy")
T = TypeVar("T")


def per_largest_device(job: Job, cluster: Cluster) -> Floats:
    """Turns cores, GB and GPUs into shares of the most that any device in the job's pools has."""
    return inverse(cluster.capacity[cluster.usable(job)].max(axis=0))


def per_contested_capacity(job: Job, cluster: Cluster) -> Floats:
    """Turns cores, GB and GPUs into shares of a total that is the same for all jobs that compete."""
    return inverse(cluster.capacity[cluster.contested(job)].sum(axis=0))


def once_per_workload(method: Callable[[Policy, Job, Cluster], T]) -> Callable[[Policy, Job, Cluster], T]:
    """Keeps a method's answers on the policy, by the job's workload."""

    def remembered(policy: Policy, job: Job, cluster: Cluster) -> T:
        answers: dict[object, T] = vars(policy).setdefault("_by_workload", {})
        if (key := (method, job.workload)) not in answers:
            answers[key] = method(policy, job, cluster)
        return answers[key]

    return remembered
