"""Measures of jobs that several policies share."""

import math
from collections.abc import Iterable

import numpy as np

from sim import Floats, Job, Resources, Task


def expected_s(task: Task) -> float:
    """The predicted duration at speed 1, else the requested one, else infinity."""
    duration_s = task.predicted().duration_s
    return math.inf if math.isnan(duration_s) else duration_s


def total(job: Job, sizes: Iterable[Resources]) -> Floats:
    """The cores, GB and cards of a whole gang."""
    return np.asarray(np.dot([task.instances for task in job.tasks], list(sizes)), float)


def inverse(amounts: Floats) -> Floats:
    """Multiply by this to get shares of `amounts`. A resource that is not there counts for nothing."""
    return np.divide(1.0, amounts, out=np.zeros(amounts.shape), where=amounts > 0)
