"""What it costs to put an instance on each device: the time that it would take there, divided by its work."""

import math

import numpy as np

from schedulers.forecast_driven.deadlines import Deadlines, Progress
from schedulers.shared.run_times import UNKNOWN_S, Hosts, without_owners
from sim import EPS, Cluster, Floats, Ints, Job, Mask, Resources, kernel

# A cost of 1 is a run at speed 1. These weigh other things against that.
LATE = 100.0
"""For a missed deadline, be it the job's own or that of one which it slows."""
CROWDING = 0.03
"""For a full device, which spreads jobs over equally fast ones."""
PACKING = 0.015
"""For each card of a machine, which keeps large machines for the jobs that can go nowhere else."""
SPARING, LONGER_S, SHORTLIST = 5.0, 300.0, 32
"""For an owner's device that would also do for a job this much longer, which is better kept for later jobs."""
CONTENDERS = 2
"""Forecasts are first weighed for this many times the devices needed, and for all if that leaves any doubt."""
WORTH_WAITING = 0.5
"""A new job waits rather than add this many expected misses. It accepts ever more as its slack runs out.

Any owner may return, and no waiting takes that risk away. A forecaster that knows of it must not hold every job up.
"""


def expected_costs(
    job: Job,
    size: Resources,
    predicted_s: float,
    devices: Ints,
    transfer_s: Floats,
    deadlines: Deadlines,
    bill: Floats | None,
    tolerated: float,
    cluster: Cluster,
) -> Floats | None:
    """The cost on each device, or None if the job would add more misses than are `tolerated` on all of them.

    `bill` is what money, energy and carbon add to each. An owner only adds to a cost, so forecasts are weighed only
    for the devices that could be among the best. The others get their cost with an idle owner, which already puts
    them behind.
    """
    work_s, left_s = work_and_time_left(job, predicted_s, cluster)
    seen = cluster.free, cluster.cards, cluster.use, cluster.capacity, cluster.has_owner
    speeds = job.tasks[0].speeds
    cost, burden, owned = _at_best(*seen, devices, speeds, transfer_s, work_s, *size)
    if bill is not None:
        cost, burden = cost + bill, burden + bill
    if not owned and job.deadline_s == math.inf:
        return cost
    allowed_s = left_s - transfer_s
    late_if_idle = without_owners(work_s, allowed_s, speeds, devices, cluster).late
    cost += LATE * late_if_idle
    needed = max(SHORTLIST, *[task.instances for task in job.tasks])
    for limit in (_lowest(cost, CONTENDERS * needed), math.inf):
        among = (cost <= limit).nonzero()[0]
        chosen, waiting_s, late = devices[among], transfer_s[among], late_if_idle[among]
        if (deadlines or left_s < math.inf) and (shared := cluster.has_owner[chosen]).any():
            start_s, deadline_s = cluster.now + waiting_s, cluster.now + left_s
            added = deadlines.added_misses(job, size, Progress(work_s), chosen, start_s, deadline_s)
            late = np.where(shared, added, late)
        weighed_all, least = len(among) == len(cost), late.min()
        if weighed_all and least > tolerated:
            return None
        hosts = Hosts(size, speeds, chosen, cluster)
        real = (
            (hosts.prospects(work_s, allowed_s[among]).run_s + waiting_s) / work_s
            + burden[among]
            + LATE * late
        )
        best = real.argsort(kind="stable")[:needed]
        if weighed_all or (real[best[-1]] <= limit and least <= WORTH_WAITING):
            break
    shortlist = best[:SHORTLIST]
    if left_s < math.inf and hosts.owned[shortlist].all():
        longer_s = work_s + LONGER_S * speeds[hosts.devices[best[0]]]
        real[shortlist] -= (
            SPARING * _busy_share(job, cluster) * hosts.prospects(longer_s, left_s + LONGER_S).late[shortlist]
        )
    cost[among] = real
    return cost


def work_and_time_left(job: Job, predicted_s: float, cluster: Cluster) -> tuple[float, float]:
    """A job of unknown length just goes where it is fastest."""
    return (UNKNOWN_S, math.inf) if math.isnan(predicted_s) else (predicted_s, job.deadline_s - cluster.now)


def _busy_share(job: Job, cluster: Cluster) -> float:
    """Of the cores that the job may use. Sparing a device for later jobs pays only if they will need it."""
    devices = job.tasks[0].devices
    return max(1 - cluster.free[devices, 0].clip(0).sum() / cluster.capacity[devices, 0].sum(), 0.0)


def _lowest(cost: Floats, rank: int) -> float:
    return float(np.partition(cost, rank)[rank]) if rank < len(cost) else math.inf


@kernel
def _at_best(
    free: Floats,
    cards: Floats,
    use: Floats,
    capacity: Floats,
    has_owner: Mask,
    devices: Ints,
    speeds: Floats,
    transfer_s: Floats,
    work_s: float,
    cpu: float,
    memory: float,
    gpu: float,
) -> tuple[Floats, Floats, bool]:
    """The costs without owners or deadline, the part of them that other jobs bear, and whether there is an owner."""
    cost, burden, owned = np.empty(len(devices)), np.empty(len(devices)), False
    for i, device in enumerate(devices):
        cores, size, gpus = capacity[device, 0], capacity[device, 1], capacity[device, 2]
        busy = (max(cores - free[device, 0], use[device, 0]) + cpu) / cores
        full = (max(size - free[device, 1], use[device, 1]) + memory) / size
        spoilt = gpus / 4  # a job without a card only takes cores from beside them
        if gpu > 0:
            whole, opens_one = 0, True
            for card in range(int(gpus)):
                whole += cards[device, card] > 1 - 1e-6
                opens_one &= not gpu <= cards[device, card] + EPS < 1 - 1e-6
            spoilt = gpus + opens_one * whole
        burden[i] = CROWDING * max(busy, full) + PACKING * spoilt
        cost[i] = (work_s / speeds[device] + transfer_s[i]) / work_s + burden[i]
        owned |= has_owner[device]
    return cost, burden, owned
