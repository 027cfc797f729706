"""Use where a trace measured none: drawn from the published spread, or taken to equal the request."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from sim.model.arrays import Floats
from sim.model.columns import MODELLED, USES
from sim.model.draws import uniform


class Spread(NamedTuple):
    """A distribution given by some quantiles. Between them it is log-normal, and beyond them flat."""

    quantiles: dict[float, float]

    def at(self, normal: Floats) -> Floats:
        """The values that standard normal draws stand for."""
        levels, values = zip(*self.quantiles.items(), strict=True)
        return np.asarray(np.exp(np.interp(normal, scipy.special.ndtri(levels), np.log(values))))


# Medians, P90s and the CPU's P99 are the Alibaba 2020 trace's (Weng et al., NSDI 2022). The ends are assumed.
CPU_PER_REQUEST = Spread({0.001: 0.02, 0.5: 0.25, 0.9: 1.14, 0.99: 5.3, 0.999: 8})
PEAK_PER_REQUEST = Spread({0.001: 0.005, 0.5: 0.196, 0.9: 1.133, 0.999: 4})
MEAN_PER_PEAK = Spread({0.001: 0.2, 0.5: 0.76, 0.9: 0.91, 0.999: 1})
# Assumed: only GPUs used are published (0.015 at the median and 0.32 at P90), not their ratio to requests.
GPU_PER_REQUEST = Spread({0.35: 0.002, 0.5: 0.036, 0.9: 0.6, 0.99: 1.2, 0.999: 2})
GPU_IDLE = 0.35
# Assumed throughout: nothing is published. It stays within the requested share of a 16 GB GPU.
GPU_MEMORY_PER_CARD = Spread({0.001: 0.2, 0.5: 4, 0.99: 16})
MOST_CORES, MOST_MEMORY = 64.0, 384.0
"""No modelled instance outgrows the trace's smallest machines, unless its request does."""


def modelled_use(tasks: pd.DataFrame, normal: Callable[[str], Floats] | None = None) -> pd.DataFrame:
    """Each task's use. `normal` draws a standard normal per task for a purpose; by default keyed by job."""
    job, role = tasks["job"].to_numpy(object), tasks["role"].to_numpy(object)
    keyed = pd.util.hash_array(job, categorize=False) ^ pd.util.hash_array(role) if normal is None else job
    draw = normal or (lambda purpose: scipy.special.ndtri(uniform(0, purpose, keyed)))
    cpu, memory, gpu = (tasks[f"{resource}_request"].to_numpy() for resource in ("cpu", "memory", "gpu"))
    peak = np.minimum(memory * PEAK_PER_REQUEST.at(draw("memory")), np.maximum(memory, MOST_MEMORY))
    busy = draw("gpu")
    use = {
        "cpu_use": np.minimum(cpu * CPU_PER_REQUEST.at(draw("cpu")), np.maximum(cpu, MOST_CORES)),
        "memory_use": peak * MEAN_PER_PEAK.at(draw("mean memory")),
        "memory_peak": peak,
        "gpu_use": np.minimum(gpu * GPU_PER_REQUEST.at(busy), np.ceil(gpu))
        * (busy > scipy.special.ndtri(GPU_IDLE)),
        "gpu_memory_peak": gpu * GPU_MEMORY_PER_CARD.at(draw("gpu memory")),
    }
    return pd.DataFrame(use, index=tasks.index)


def requested_use(tasks: pd.DataFrame) -> pd.DataFrame:
    memory = tasks["memory_request"]
    columns = (tasks["cpu_request"], memory, memory, tasks["gpu_request"], 0.0)
    return pd.DataFrame(dict(zip(USES, columns, strict=True)), index=tasks.index)


def fill_in(tasks: pd.DataFrame, rows: pd.DataFrame, fallback: pd.DataFrame) -> pd.DataFrame:
    """Complete the instance `rows` from their tasks' `fallback`, and count what was not measured."""
    task = rows["task"].to_numpy()
    use = {column: rows[column].to_numpy(float) for column in USES}
    # Where only one of memory's two figures is known, it stands for both.
    mean, peak = use["memory_use"], use["memory_peak"]
    use["memory_use"], use["memory_peak"] = np.where(np.isnan(mean), peak, mean), np.fmax(mean, peak)
    asked = [tasks[f"{resource}_request"].to_numpy()[task] > 0 for resource in ("cpu", "memory", "gpu")]
    unknown = [np.isnan(use[column]) for column in ("cpu_use", "memory_peak", "gpu_use")]
    modelled = dict(zip(MODELLED, np.logical_and(asked, unknown), strict=True))
    use = {name: np.where(np.isnan(own), fallback[name].to_numpy()[task], own) for name, own in use.items()}
    for column in ("gpu_use", "gpu_memory_peak"):
        use[column] *= asked[2]  # without a request, an instance has no GPU
    kept = {name: rows[name] for name in ("task", "count", "duration_s")}
    return pd.DataFrame({**kept, **use, **modelled}, copy=False)


def alike(tasks: pd.DataFrame, fallback: pd.DataFrame) -> pd.DataFrame:
    """Instance rows for a source in which a task's instances do not differ."""
    return fill_in(tasks, tasks.assign(task=np.arange(len(tasks)), count=tasks["instances"]), fallback)
