"""How long a job will take beside a device's owner, and the chance that it will be late, as RUMP calls for.

An owner comes first. So under each case of the owner's forecast, the jobs on a device advance at the share of their
demand that the owner leaves. That demand is taken to stay as it is, since new jobs replace those that end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim import Cluster, Floats, Ints, Mask, interfered, kernel

UNKNOWN_S = 300.0
"""The work to reckon with where nothing predicts or requests a duration."""
SLOWEST = 0.01
"""The least pace, which keeps an expected time finite."""
JOB, WORK, DONE, SINCE, DEADLINE, CORES, SEAT = range(7)
"""The columns of a seat, which holds one instance. `WORK` and `DONE` are in seconds on its device when that is idle.
`DONE` is true at the time `SINCE`, which lies ahead while the job waits for its data. A free seat has no `WORK`."""


class Ahead(NamedTuple):
    """What is known of some devices, with a row for each. It begins with the fields of their `Outlook`."""

    owner_cpu: NDArray[np.float32]
    owner_memory: NDArray[np.float32]
    chances: Floats
    period_s: float
    capacity: Floats
    allocated: Floats
    has_owner: Mask
    interference: Floats
    """The factor on cores."""
    used_share: float
    """Of the allocated cores."""
    now: float

    @classmethod
    def of(cls, devices: Ints, cluster: Cluster, used_share: float = 1.0) -> "Ahead":
        held = (
            cluster.capacity.take(devices, axis=0),
            cluster.allocated_on(devices),
            cluster.has_owner[devices],
        )
        return cls(
            *cluster.outlook(devices), *held, cluster.interference[devices, 0], used_share, cluster.now
        )


def new_seats(work_s: float, speeds: Floats, start_s: Floats | float, deadline_s: Floats | float) -> Floats:
    """The seat that an instance would have on each of some devices with these `speeds`."""
    seats = np.zeros((len(speeds), SEAT))
    seats[:, WORK], seats[:, SINCE], seats[:, DEADLINE] = work_s / speeds, start_s, deadline_s
    return seats


@kernel
def chance_late(work_s: float, done_s: float, more_s: float) -> float:
    """That a job which has not ended needs over `more_s` of work. Its work is log-logistic, good to about a tenth."""
    so_far, by_then = done_s / max(work_s, 1e-9), (done_s + max(more_s, 0.0)) / max(work_s, 1e-9)
    return (1 + min(so_far, 20.0) ** 16) / (1 + min(by_then, 20.0) ** 16)


@kernel
def pace(owner: float, jobs: float, own: float, cores: float, factor: float) -> float:
    """That of a job that wants its `own` cores, if the owner and all jobs together want so many."""
    fair = 1.0 if owner + jobs <= cores else max((cores - owner) / max(jobs, 1e-9), SLOWEST)
    return min(fair, interfered(factor, own / cores, (owner + jobs - own) / cores)) if factor else fair


@kernel
def _plan(
    done: Floats, ahead: Ahead, row: int, case: int, cores: float, more_cores: float, more_gb: float
) -> bool:
    """For a job of so many `cores`, fill in the work `done` by the end of each period, after a first 0.

    False if nothing slows it. Work all but stops once the owner may need the jobs' memory.
    """
    demand, slowed, evicted = (ahead.allocated[row, 0] + more_cores) * ahead.used_share, False, False
    spare_gb = ahead.capacity[row, 1] - ahead.allocated[row, 1] - more_gb
    own, capacity, factor = cores * ahead.used_share, ahead.capacity[row, 0], ahead.interference[row]
    for period in range(len(done) - 1):
        evicted = evicted or ahead.owner_memory[row, period] > spare_gb + 1e-6
        share = (
            SLOWEST if evicted else pace(ahead.owner_cpu[row, case, period], demand, own, capacity, factor)
        )
        done[period + 1], slowed = done[period] + ahead.period_s * share, slowed or share < 1
    return slowed


@kernel
def _done_by(done: Floats, ahead: Ahead, time_s: float) -> float:
    """The forecast's first period reaches back, and its last one lasts."""
    periods = (time_s - ahead.now) / ahead.period_s
    period = int(min(max(periods, 0.0), len(done) - 2))
    return float(done[period] + (done[period + 1] - done[period]) * (periods - period))


@kernel
def _run_s(seat: Floats, done: Floats, ahead: Ahead) -> float:
    goal, period = _done_by(done, ahead, seat[SINCE]) + seat[WORK] - seat[DONE], 0
    while period < len(done) - 2 and done[period + 1] < goal:
        period += 1
    periods = period + (goal - done[period]) / (done[period + 1] - done[period])
    return float(ahead.now + periods * ahead.period_s - seat[SINCE])


@kernel
def _late(seat: Floats, done: Floats, ahead: Ahead) -> float:
    if seat[WORK] == 0 or seat[DEADLINE] == np.inf:
        return 0.0
    return chance_late(
        seat[WORK], seat[DONE], _done_by(done, ahead, seat[DEADLINE]) - _done_by(done, ahead, seat[SINCE])
    )


@kernel
def when_idle(seat: Floats) -> tuple[float, float]:
    """The run time, and the chance of being late, if nothing slows the job."""
    late = (
        0.0 if seat[DEADLINE] == np.inf else chance_late(seat[WORK], seat[DONE], seat[DEADLINE] - seat[SINCE])
    )
    return seat[WORK] - seat[DONE], late


@kernel
def at_best(
    done: Floats, ahead: Ahead, row: int, own: Floats, cpu: float, memory: float
) -> tuple[float, float]:
    """The run time and the chance of being late under the owner's lightest forecast. No `prospect` is better."""
    if _cases(ahead, row) and _plan(done, ahead, row, 0, cpu, cpu, memory):
        return _run_s(own, done, ahead), _late(own, done, ahead)
    return when_idle(own)


@kernel
def prospect(
    done: Floats, ahead: Ahead, row: int, own: Floats, others: Floats, cpu: float, memory: float
) -> tuple[float, float]:
    """If an instance takes the seat `own` beside the `others`: its expected run time, and the *added misses*.

    Those are its own chance of being late, plus the rise in that chance for each of the others.
    """
    idle_s, idle_late = when_idle(own)
    run_s, misses = idle_s, idle_late
    for case in range(_cases(ahead, row) - 1, -1, -1):
        if not _plan(done, ahead, row, case, cpu, cpu, memory):
            break  # no lighter use would slow it either
        added = _late(own, done, ahead) - idle_late
        run_s += ahead.chances[case] * (_run_s(own, done, ahead) - idle_s)
        for seat in others:
            for sign, more_cores in ((1, cpu), (-1, 0.0)):
                if seat[WORK]:  # the newest job is the one to be evicted, so memory is left out
                    _plan(done, ahead, row, case, seat[CORES], more_cores, -np.inf)
                    added += sign * _late(seat, done, ahead)
        misses += ahead.chances[case] * added
    return run_s, misses


@kernel
def _cases(ahead: Ahead, row: int) -> int:
    return len(ahead.chances) * int(ahead.has_owner[row] | (ahead.interference[row] > 0))


@kernel
def blank_plan(ahead: Ahead) -> Floats:
    """An array for the work that is `done` by the end of each period. One serves all devices in turn."""
    return np.zeros(ahead.owner_cpu.shape[2] + 1)


@kernel
def prospects(ahead: Ahead, own: Floats, others: Floats, cpu: float, memory: float) -> tuple[Floats, Floats]:
    """The `prospect` on every device."""
    run_s, misses, done = np.empty(len(own)), np.empty(len(own)), blank_plan(ahead)
    for row in range(len(own)):
        if _cases(ahead, row):
            run_s[row], misses[row] = prospect(done, ahead, row, own[row], others[row], cpu, memory)
        else:  # the same, without the cost of passing on so many arrays
            run_s[row], misses[row] = when_idle(own[row])
    return run_s, misses


@kernel
def chances_late(ahead: Ahead, seats: Floats) -> Floats:
    """For each seat of each device."""
    late, done = np.zeros(seats.shape[:2]), blank_plan(ahead)
    for row in range(len(seats)):
        for seat in np.flatnonzero(seats[row, :, WORK]):
            for case, chance in enumerate(ahead.chances):
                _plan(done, ahead, row, case, seats[row, seat, CORES], 0.0, 0.0)
                late[row, seat] += chance * _late(seats[row, seat], done, ahead)
    return late
