"""The next sample of an owner or a job on a device that changes a pace or kills a job."""

import math

import numpy as np

from sim.model.arrays import Floats, Ints, kernel
from sim.model.rounding import EPS, SLIVER_S

SAMPLE, STOP, POSITION, PACE, NUMBER, SERVICE, CPU_LIMIT, MEMORY_LIMIT, GPUS, GPU_MEMORY, COLUMNS = range(11)
"""The columns of a device's moving instances. Limits are those of strict enforcement. Up to `GPUS` and
`GPU_MEMORY`, a change in an instance's demand on its GPUs affects nobody."""
FURTHEST = 1000
"""The kernel looks through this many moments of change at a time, since a job's arrival or end voids the rest."""


@kernel
def calm_s(
    times: Floats,
    values: Floats,
    moving: Floats,
    cores: Floats,
    memory: Floats,
    first_step_s: float,
    step_s: float,
    every_change: bool,
) -> float:
    """For how long the samples on a device need no event.

    `cores` and `memory` are what is there for the `moving` instances, now and after each of the owner's next steps.
    """
    samples, step = moving[:, SAMPLE].astype(np.int64), 0
    due = np.full(len(moving) + 1, math.inf)  # one more, since only the owner may move
    for i in range(len(moving)):
        due[i] = _due_s(times, moving, i, samples[i])
    short = _asked(values, moving, samples)[0] > cores[0] + EPS
    for _ in range(FURTHEST):
        owner_s = first_step_s + step * step_s
        time_s, reshared = min(due.min(), owner_s), False
        if time_s == math.inf or every_change:
            break
        if owner_s <= time_s:
            if (step := step + 1) == len(cores):
                break
            reshared = cores[step] != cores[step - 1]
        for i in range(len(moving)):
            if due[i] <= time_s:
                samples[i] += 1
                if _disturbs(values, moving, i, samples[i]):
                    return float(time_s)
                limit, due[i] = moving[i, CPU_LIMIT], _due_s(times, moving, i, samples[i])
                reshared |= min(values[samples[i], 0], limit) != min(values[samples[i] - 1, 0], limit)
        cpu, used = _asked(values, moving, samples)
        if used > memory[step] + EPS or (reshared if short else cpu > cores[step] + EPS):
            break
    return float(time_s)


@kernel
def _due_s(times: Floats, moving: Floats, i: int, sample: int) -> float:
    if sample + 1 == moving[i, STOP] or moving[i, PACE] == 0:
        return math.inf
    work = times[sample + 1] - moving[i, POSITION]
    # What rounding has left may be too little to add to the progress, so the sample would never be reached.
    return float(work / moving[i, PACE]) if work > SLIVER_S / 10 else 0.0


@kernel
def _asked(values: Floats, moving: Floats, samples: Ints) -> tuple[float, float]:
    cpu = memory = 0.0
    for i in range(len(moving)):
        cpu += moving[i, NUMBER] * min(values[samples[i], 0], moving[i, CPU_LIMIT])
        memory += moving[i, NUMBER] * values[samples[i], 1]
    return cpu, memory


@kernel
def _disturbs(values: Floats, moving: Floats, i: int, sample: int) -> bool:
    """Whether a sample needs an event, whatever the others on the device demand."""
    killed = values[sample, 1] > moving[i, MEMORY_LIMIT] + EPS
    throttled = _moves_above(values, sample, 0, moving[i, CPU_LIMIT]) and not moving[i, SERVICE]
    on_gpus = _moves_above(values, sample, 2, moving[i, GPUS]) or _moves_above(
        values, sample, 3, moving[i, GPU_MEMORY]
    )
    return bool(killed or throttled or on_gpus)


@kernel
def _moves_above(values: Floats, sample: int, column: int, level: float) -> bool:
    new, old = values[sample, column], values[sample - 1, column]
    return bool(new != old and max(new, old) > level)
