"""Usage-aware run times, as RUMP calls for: a worker is characterised by a task's speed in each usage state.

An owner comes first, so a task's speed is the device's, times the share of the jobs' demand that the owner leaves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim import Cluster, Floats, Ints, Mask, Resources, kernel

UNKNOWN_S = 300.0
"""The work to reckon with where nothing predicts or requests a duration."""
SLOWEST = 0.01


class Prospects(NamedTuple):
    run_s: Floats
    """The expected run time on each device."""
    late: Floats
    """The chance that it takes longer than it may."""


def without_owners(
    work_s: float, allowed_s: Floats, speeds: Floats, devices: Ints, cluster: Cluster
) -> Prospects:
    """The best that each device could offer: its prospects if its owner used nothing."""
    return Prospects(*_when_idle(work_s, allowed_s, speeds, devices, cluster.has_owner))


class Hosts:
    """Some devices, as one more instance of this size would find them beside what they already hold."""

    def __init__(self, size: Resources, speeds: Floats, devices: Ints, cluster: Cluster) -> None:
        self.devices = devices
        self.owned = cluster.has_owner[devices]
        self._speeds = speeds
        self._cluster = cluster
        self._rows = self.owned.nonzero()[0]
        if len(self._rows):
            hosts = devices[self._rows]
            self._outlook, self._demand = cluster.outlook(hosts), cluster.allocated_on(hosts) + size
            self._capacity = cluster.capacity.take(hosts, axis=0)

    def prospects(self, work_s: float, allowed_s: Floats | float) -> Prospects:
        if not isinstance(allowed_s, np.ndarray):
            allowed_s = np.full(len(self.devices), allowed_s)
        prospects = without_owners(work_s, allowed_s, self._speeds, self.devices, self._cluster)
        if len(self._rows):
            _weigh_owners(*self._outlook, self._capacity, self._demand, self._rows, allowed_s, *prospects)
        return prospects


@kernel
def chance_late(run_s: float, allowed_s: float) -> float:
    """Durations and demands are only predicted, so a run time is taken as log-logistic, good to about a tenth."""
    return 1 / (1 + min(max(allowed_s, 0.0) / max(run_s, 1e-9), 20.0) ** 16)


@kernel
def _when_idle(
    work_s: float, allowed_s: Floats, speeds: Floats, devices: Ints, has_owner: Mask
) -> tuple[Floats, Floats]:
    run_s, late = np.empty(len(devices)), np.empty(len(devices))
    for i, device in enumerate(devices):
        run_s[i] = work_s / speeds[device]
        late[i] = chance_late(run_s[i], allowed_s[i]) if has_owner[device] else run_s[i] > allowed_s[i]
    return run_s, late


@kernel
def _weigh_owners(
    owner_cpu: NDArray[np.float32],
    owner_memory: NDArray[np.float32],
    chances: Floats,
    period_s: float,
    capacity: Floats,
    demand: Floats,
    rows: Ints,
    allowed_s: Floats,
    run_s: Floats,
    late: Floats,
) -> None:
    """Replace these `rows` of `run_s` and `late`, which hold for idle devices. The forecast's last period lasts."""
    periods = owner_cpu.shape[2]
    for host, row in enumerate(rows):
        idle_s, run_s[row], late[row] = run_s[row], 0.0, 0.0
        slowed, time_s, risk = True, 0.0, 0.0
        for case in range(len(chances) - 1, -1, -1):
            if slowed:  # if not, no lighter use would slow it either
                left, time_s, slowed = idle_s, 0.0, False
                for period in range(periods):
                    spare, pace = capacity[host, 0] - owner_cpu[host, case, period], 1.0
                    if spare < demand[host, 0]:
                        pace, slowed = max(spare / max(demand[host, 0], 1e-9), SLOWEST), True
                    if owner_memory[host, period] + demand[host, 1] > capacity[host, 1] + 1e-6:
                        left, pace, slowed = idle_s, SLOWEST, True  # it would be evicted
                    if left <= pace * period_s or period == periods - 1:
                        time_s += left / pace
                        break
                    left, time_s = left - pace * period_s, time_s + period_s
                risk = chance_late(time_s, allowed_s[row])
            run_s[row] += chances[case] * time_s
            late[row] += chances[case] * risk
