"""A cluster for a trace: every job fits, and jobs queue at the busiest times."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.model.arrays import Floats
from sim.model.devices import gpu_types
from sim.model.rounding import EPS
from sim.model.trace import Trace
from sim.world.load import requests

LOAD = 0.8
USUAL_DEVICE = np.array([64.0, 1024.0, 8.0])
"""Small devices are joined into larger ones up to these cores, GB and GPUs, while `FEWEST` remain."""
FEWEST = 8
HEADROOM = 1.25
"""Over the highest peak of memory, so that a job which outgrows its request can be retried with more."""


class SizedPool(NamedTuple):
    devices: int
    device: Floats
    """Cores, GB and GPUs."""
    gpu_type: str
    gpu_memory: int
    """The GB that a GPU needs for every job's peak."""
    load: float
    """The mean share of the scarcest resource that is requested."""
    peak_load: float
    """The highest share, if nothing queued."""
    recorded: bool = False
    """Whether the trace gives the number of cores."""


def size_pools(trace: Trace, service: bool, cores: int | None = None) -> list[SizedPool]:
    """A pool for each type of GPU that jobs ask for first, and one for all other jobs.

    `cores` is the size of the machine, in a trace whose instances have one core each.
    """
    tasks = trace.tasks.assign(**trace.outcomes()[["duration_s", "memory_peak", "gpu_memory_peak"]])
    wanted = tasks["gpu_types"].where(tasks["gpu_request"] > 0, "")
    first = wanted.map({types: gpu_types(types)[0] if types else "" for types in wanted.unique()})
    return [_pool(own, str(gpu_type), service, cores) for gpu_type, own in tasks.groupby(first)]


def _pool(tasks: pd.DataFrame, gpu_type: str, service: bool, cores: int | None) -> SizedPool:
    each = requests(tasks)
    needed = each.max(axis=0)
    needed[1] = max(
        needed[1], HEADROOM * tasks["memory_peak"].where(tasks["memory_peak"] > each[:, 1], 0).max()
    )
    device = np.maximum(np.ceil(needed - EPS), [1, 1, 0])
    gpu_gb = math.ceil((tasks["gpu_memory_peak"] / np.ceil(each[:, 2]).clip(1)).fillna(0).max())
    mean, peak = _demand(tasks, each * tasks[["instances"]].to_numpy())
    recorded = cores if cores and cores >= tasks["instances"].max() else 0
    while True:
        mean_n, peak_n = (float((total[device > 0] / device[device > 0]).max()) for total in (mean, peak))
        # A service that waits is down, so services get room for their peak.
        wanted = math.ceil(peak_n / LOAD) if service else min(math.ceil(mean_n / LOAD), math.ceil(peak_n) - 1)
        count = int(recorded / device[0]) or max(wanted, _for_largest_job(tasks, each, device), 1)
        if count < 2 * FEWEST or (2 * device > USUAL_DEVICE).any() or (recorded and count % 2):
            return SizedPool(count, device, gpu_type, gpu_gb, mean_n / count, peak_n / count, bool(recorded))
        device = 2 * device


def _demand(tasks: pd.DataFrame, asked: Floats) -> tuple[Floats, Floats]:
    """The mean and the peak of what is requested, if nothing queues. The mean ends at the last arrival."""
    start = (tasks["submit_s"] + tasks.get("lag_s", 0.0)).to_numpy()
    end = start + tasks["duration_s"].to_numpy()
    steps = np.concatenate([-asked, asked])[np.argsort(np.concatenate([end, start]), kind="stable")]
    until = start.max() if np.ptp(start) else end.max()
    mean = (np.minimum(end, until) - start) @ asked / ((until - start.min()) or 1.0)
    return mean, steps.cumsum(axis=0).max(axis=0).round(9)


def _for_largest_job(tasks: pd.DataFrame, each: Floats, device: Floats) -> int:
    """Enough devices for any one job, even if no two of its tasks share one."""
    each = each.copy()
    # A share of a GPU cannot lie on two GPUs.
    each[:, 2] = np.where(
        each[:, 2] > 1, np.ceil(each[:, 2]), 1 / np.floor(1 / each[:, 2].clip(1e-9, 1) + EPS)
    )
    each[tasks["gpu_request"] == 0, 2] = 0
    slots = np.floor(1 / (each / np.maximum(device, 1)).max(axis=1).clip(1e-9) + EPS)
    return int(np.ceil(tasks["instances"] / slots).groupby(tasks["job"]).sum().max())
