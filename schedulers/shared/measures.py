"""Measures of jobs that several policies share."""

import math
from collections.abc import Iterable

import numpy as np

from sim import Cluster, Floats, Ints, Job, Resources, Task, kernel


def expected_s(task: Task) -> float:
    """The predicted duration at speed 1, else the requested one, else infinity."""
    duration_s = task.predicted().duration_s
    return math.inf if math.isnan(duration_s) else duration_s


def smallest_card_gb(task: Task, cluster: Cluster) -> float:
    """The memory of the smallest card that a task may get."""
    return max(_smallest_card(cluster.gpu_memory, cluster.capacity, task.devices), 1e-9)


@kernel
def _smallest_card(card_gb: Floats, capacity: Floats, devices: Ints) -> float:
    least = math.inf
    for device in devices:
        if card_gb[device] < least and capacity[device, 2] > 0:
            least = card_gb[device]
    return least


def total(job: Job, sizes: Iterable[Resources]) -> Floats:
    """The cores, GB and cards of a whole gang."""
    return np.asarray(np.dot([task.instances for task in job.tasks], list(sizes)), float)


def inverse(amounts: Floats) -> Floats:
    """Multiply by this to get shares of `amounts`. A resource that is not there counts for nothing."""
    return np.divide(1.0, amounts, out=np.zeros(amounts.shape), where=amounts > 0)
