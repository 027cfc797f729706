"""Measures of jobs that several policies share."""

import math
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from sim import Cluster, Floats, Ints, Job, Resources, Task, kernel

Service = Literal["time", "gpu-time"]


def expected_s(task: Task) -> float:
    """The predicted duration at speed 1, else the requested one, else infinity."""
    duration_s = task.duration_request if task.predictions is None else task.predicted().duration_s
    return math.inf if math.isnan(duration_s) else duration_s


def there_and_back_s(job: Job, cluster: Cluster, busy: bool = True) -> Floats:
    """For each device, the time that a job's input and its output would travel."""
    return cluster.transfer_s(job.inputs, busy) + cluster.output_s(job, busy)


def until_ready_s(job: Job, cluster: Cluster) -> Floats:
    """For each device, the time that it would take to boot and to have the job's item ready."""
    return cluster.boot_s + cluster.setup_s(job)


def ties_broken(scores: Floats, devices: Ints, cluster: Cluster, step: float = 1.0) -> Floats:
    """Of scores that are multiples of `step`, equal ones then rank in one order that is drawn for the whole run.

    The listed order would let the way that a scenario is written choose the winner. A new draw for each job would
    spread the jobs, where a fixed order leaves the last devices whole.
    """
    return scores + step * cluster.lots.take(devices)


def gpus(job: Job) -> float:
    """The GPUs that a whole gang requests. A job that requests none counts as having one."""
    return sum(task.instances * task.request.gpu for task in job.tasks) or 1.0


def service_rate(by: Service) -> Callable[[Job], float]:
    """The service that a job attains in a second."""
    if by not in ("time", "gpu-time"):
        raise ValueError(f"by must be 'time' or 'gpu-time', not '{by}'")
    return gpus if by == "gpu-time" else _one


def _one(job: Job) -> float:
    return 1.0


def smallest_card_gb(task: Task, cluster: Cluster) -> float:
    """The memory of the smallest GPU that a task may get."""
    return max(_smallest_card(cluster.gpu_memory, cluster.capacity, task.devices), 1e-9)


@kernel
def _smallest_card(card_gb: Floats, capacity: Floats, devices: Ints) -> float:
    least = math.inf
    for device in devices:
        if card_gb[device] < least and capacity[device, 2] > 0:
            least = card_gb[device]
    return least


def total(job: Job, sizes: Iterable[Resources]) -> Floats:
    """The cores, GB and GPUs of a whole gang."""
    return np.asarray(np.dot([task.instances for task in job.tasks], list(sizes)), float)


def inverse(amounts: Floats) -> Floats:
    """Multiply by this to get shares of `amounts`. A resource that is not there counts for nothing."""
    return np.divide(1.0, amounts, out=np.zeros(amounts.shape), where=amounts > 0)
