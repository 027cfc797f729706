"""The chance that jobs beside an owner miss their deadlines, under each case of the owner's forecast.

The jobs on a device all advance at the share of their demand that the owner leaves. That demand is taken to stay
as it is, since new jobs replace those that end.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schedulers.shared.run_times import chance_late
from sim import Floats, Ints, kernel

# The columns of a seat, which holds one instance. WORK and DONE are in seconds on its device when that is idle.
# DONE is true at the time SINCE, which lies ahead while the job waits for its data. A free seat has no WORK.
JOB, WORK, DONE, SINCE, DEADLINE = range(5)


class Ahead(NamedTuple):
    """What is known of some devices, with a row for each. It begins with the fields of their `Outlook`."""

    owner_cpu: NDArray[np.float32]
    owner_memory: NDArray[np.float32]
    chances: Floats
    period_s: float
    capacity: Floats
    allocated: Floats
    used_share: float
    """Of the allocated cores."""
    now: float


@kernel
def pace(spare: float, demand: float) -> float:
    return 1.0 if spare >= demand else max(spare, 0.0) / max(demand, 1e-9)


@kernel
def _plan(done: Floats, ahead: Ahead, row: int, case: int, more_cores: float) -> bool:
    """Fill in the work `done` from now to the end of each period, after a first 0. False if nothing slows it."""
    demand, slowed = (ahead.allocated[row, 0] + more_cores) * ahead.used_share, False
    for period in range(len(done) - 1):
        share = pace(ahead.capacity[row, 0] - ahead.owner_cpu[row, case, period], demand)
        done[period + 1], slowed = done[period] + ahead.period_s * share, slowed or share < 1
    return slowed


@kernel
def _done_by(done: Floats, periods: float) -> float:
    """The forecast's first period reaches back, and its last one lasts."""
    period = int(min(max(periods, 0.0), len(done) - 2))
    return float(done[period] + (done[period + 1] - done[period]) * (periods - period))


@kernel
def _evicted_s(ahead: Ahead, row: int, more_gb: float) -> float:
    """When the owner may need the jobs' memory."""
    for period in range(ahead.owner_memory.shape[1]):
        if (
            ahead.owner_memory[row, period] + ahead.allocated[row, 1] + more_gb
            > ahead.capacity[row, 1] + 1e-6
        ):
            return ahead.now + period * ahead.period_s
    return math.inf


@kernel
def needs_more(work_s: float, done_s: float, more_s: float) -> float:
    """The chance that a job needs over `more_s` of work, given that it has not ended yet."""
    return chance_late(work_s, done_s + max(more_s, 0.0)) / chance_late(work_s, done_s)


@kernel
def _late(seats: Floats, seat: int, done: Floats, now: float, period_s: float, evicted_s: float) -> float:
    start, end = (
        (seats[seat, SINCE] - now) / period_s,
        (min(seats[seat, DEADLINE], evicted_s) - now) / period_s,
    )
    return needs_more(seats[seat, WORK], seats[seat, DONE], _done_by(done, end) - _done_by(done, start))


@kernel
def _misses(seats: Floats, done: Floats, now: float, period_s: float) -> float:
    """The expected number among a device's jobs."""
    misses = 0.0
    for seat in range(len(seats)):
        if seats[seat, WORK] > 0:
            misses += _late(seats, seat, done, now, period_s, math.inf)
    return misses


@kernel
def added_misses(
    ahead: Ahead, table: Floats, devices: Ints, own: Floats, cpu: float, memory: float
) -> Floats:
    """How many more misses to expect if an instance joins each device: its own, and those of the jobs that it slows.

    `own` has the seat that it would have on each.
    """
    added, done = np.zeros(len(devices)), np.zeros(ahead.owner_cpu.shape[2] + 1)
    now, period_s = ahead.now, ahead.period_s
    for row, device in enumerate(devices):
        evicted_s, seats = _evicted_s(ahead, row, memory), table[device]
        for case, chance in enumerate(ahead.chances):
            slowed = _plan(done, ahead, row, case, cpu)
            if own[row, DEADLINE] < math.inf:
                added[row] += chance * _late(own, row, done, now, period_s, evicted_s)
            if slowed:
                added[row] += chance * _misses(seats, done, now, period_s)
                _plan(done, ahead, row, case, 0.0)
                added[row] -= chance * _misses(seats, done, now, period_s)
    return added


@kernel
def chances_late(ahead: Ahead, table: Floats, devices: Ints) -> Floats:
    """For each seat of these devices."""
    late, done = np.zeros((len(devices), table.shape[1])), np.zeros(ahead.owner_cpu.shape[2] + 1)
    for row, device in enumerate(devices):
        evicted_s, seats = _evicted_s(ahead, row, 0.0), table[device]
        for case, chance in enumerate(ahead.chances):
            _plan(done, ahead, row, case, 0.0)
            for seat in range(len(seats)):
                if seats[seat, WORK] > 0:
                    late[row, seat] += chance * _late(seats, seat, done, ahead.now, ahead.period_s, evicted_s)
    return late
