"""Placing by the least time on a device ÷ the job's work, plus the deadline misses that the job adds there."""

import math

import numpy as np

from schedulers.forecast_driven.bill import Bill
from schedulers.forecast_driven.deadlines import Deadlines
from schedulers.shared.emptying import by_gpu, in_use
from schedulers.shared.measures import there_and_back_s, until_ready_s
from schedulers.shared.run_times import UNKNOWN_S, Ahead, at_best, blank_plan, new_seats, prospect, when_idle
from sim import EPS, Cluster, Floats, Ints, Job, Mask, Resources, kernel

LATE = 100.0
"""A missed deadline, be it the job's own or that of one which it slows, costs as much as so many runs at speed 1."""
TIE = 0.015
"""Among devices that are about equally fast, this weighs how full each is and how many GPUs it has."""
WORTH = 0.6
"""Waiting or moving must be expected to prevent this many misses. Any owner may return, wherever a job goes."""


class Costs:
    """What it costs to start an instance on each device, and when a job had better wait."""

    def __init__(self, deadlines: Deadlines, bill: Bill, packs: bool) -> None:
        """If it `packs`, it avoids empty devices."""
        self._deadlines, self._bill, self._packs = deadlines, bill, packs

    def of(
        self, job: Job, work_s: float, size: Resources, devices: Ints, cluster: Cluster
    ) -> tuple[Floats, float]:
        """The costs, and the added misses on the best device. A job of unknown `work_s` goes where it is fastest."""
        work_s, deadline_s = (UNKNOWN_S, math.inf) if math.isnan(work_s) else (work_s, job.deadline_s)
        spare = ~(in_use(cluster) | cluster.has_owner) if self._packs else cluster.has_owner[:0].copy()
        cost = _tie_breakers(
            cluster.free, cluster.cards, cluster.use, cluster.capacity, spare, devices, *size
        )
        if (bill := self._bill.of(job, size, devices, cluster)) is not None:
            cost += bill
        away_s: Floats | float = 0.0
        speeds = job.tasks[0].speeds[devices]
        if job.inputs or cluster.user(job):
            away_s = there_and_back_s(job, cluster)[devices]
            cost += away_s / work_s
            if deadline_s == math.inf:
                # A transfer slows all others on a busy link. So a job first waits as long as the link would cost.
                jam_s = away_s - there_and_back_s(job, cluster, busy=False)[devices]
                cost[jam_s > cluster.now - job.submit_s + EPS] = math.inf
        if cluster.has_cold_starts:
            cold_s = until_ready_s(job, cluster)[devices]
            cost, away_s = cost + cold_s / work_s, away_s + cold_s
        if 0 < size.gpu < 1 and (cluster.has_pairs or cluster.interference[:, 1].any()):
            cost += _sharing_a_gpu(job, size.gpu, devices, cluster) / speeds
        if deadline_s == math.inf and not _any_slows(cluster.has_owner, cluster.interference, devices):
            return cost + 1 / speeds, 0.0
        own, ahead = (
            new_seats(work_s, speeds, cluster.now + away_s, deadline_s),
            self._deadlines.ahead(devices),
        )
        needed = max(task.instances for task in job.tasks)
        cost, misses = _with_owners(
            ahead, own, self._deadlines.table, devices, cost, work_s, *size[:2], needed
        )
        return cost, misses * (deadline_s < math.inf)


def _sharing_a_gpu(job: Job, share: float, devices: Ints, cluster: Cluster) -> Floats:
    """On each device, the slowdown that the job and its neighbours would add to each other on the GPU that it gets."""
    free = cluster.cards[devices]
    cards = np.where(free + EPS >= share, free, np.inf).argmin(axis=1)  # the fullest that holds it
    taken = (1 - free[np.arange(len(devices)), cards]).clip(0)
    added = 2 * cluster.interference[devices, 1] * share * taken
    residents = by_gpu(cluster) if cluster.has_pairs and taken.any() else {}
    for row, (device, card) in enumerate(zip(devices.tolist(), cards.tolist(), strict=True)):
        if len(others := residents.get((device, card), ())) == 1:
            other = next(iter(others)).job
            speeds = cluster.pair_speed(job, other, device), cluster.pair_speed(other, job, device)
            if known := [speed for speed in speeds if speed is not None]:
                added[row] = sum(1 / speed - 1 for speed in known) if min(known) else math.inf
    return np.asarray(added)


def slack_used(job: Job, work_s: float, cluster: Cluster) -> float:
    """Of the time for which a job can wait and still meet its deadline. At 1 it cannot wait for another step."""
    task = job.tasks[0]
    latest_s = job.deadline_s - work_s / task.speeds[task.devices].max() - 2 * cluster.step_s
    return 1.0 if cluster.now >= latest_s else float((cluster.now - job.submit_s) / (latest_s - job.submit_s))


@kernel
def _any_slows(has_owner: Mask, interference: Floats, devices: Ints) -> bool:
    """Whether any of the `devices` has an owner, or interference on its cores."""
    found = False
    for device in devices:
        found |= has_owner[device] or interference[device, 0] > 0
    return found


@kernel
def _tie_breakers(
    free: Floats, cards: Floats, use: Floats, capacity: Floats, spare: Mask, devices: Ints,
    cpu: float, memory: float, gpu: float,
) -> Floats:  # fmt: skip
    """Spread the load, but keep large GPU machines for the jobs that need them, and the `spare` devices empty."""
    cost = np.empty(len(devices))
    for i, device in enumerate(devices):
        cores, size, gpus = capacity[device, 0], capacity[device, 1], capacity[device, 2]
        busy = (max(cores - free[device, 0], use[device, 0]) + cpu) / cores
        full = (max(size - free[device, 1], use[device, 1]) + memory) / size
        spoilt = gpus / 4  # a job without a GPU only takes cores from beside them
        if gpu > 0:
            whole, opens_one = 0, True
            for card in range(int(gpus)):
                whole += cards[device, card] > 1 - 1e-6
                opens_one &= not gpu <= cards[device, card] + EPS < 1 - 1e-6
            spoilt = gpus + opens_one * whole
        cost[i] = TIE * (2 * (max(busy, full) + (len(spare) > 0 and spare[device])) + spoilt)
    return cost


@kernel
def _with_owners(
    ahead: Ahead, own: Floats, seats: Floats, devices: Ints, fixed: Floats, work_s: float,
    cpu: float, memory: float, needed: int,
) -> tuple[Floats, float]:  # fmt: skip
    """The cost on each device, and the added misses on the best. `fixed` is the part that no owner changes.

    An owner only adds to a cost. So a device is weighed as idle, then in its lightest case, and then in all cases,
    and no further once it cannot be among the `needed` best.
    """
    cost, misses, done = np.empty(len(own)), np.empty(len(own)), blank_plan(ahead)

    def weigh(row: int, outcome: tuple[float, float]) -> float:
        run_s, misses[row] = outcome
        cost[row] = fixed[row] + run_s / work_s + LATE * misses[row]
        return float(cost[row])

    first = 0
    for row in range(len(own)):
        first = row if weigh(row, when_idle(own[row])) < cost[first] else first
    best, bar = np.full(needed, np.inf), np.inf
    for turn in range(len(own)):
        row = (first + turn) % len(own)
        if cost[row] <= bar and weigh(row, at_best(done, ahead, row, own[row], cpu, memory)) <= bar:
            whole = weigh(row, prospect(done, ahead, row, own[row], seats[devices[row]], cpu, memory))
            best[best.argmax()] = min(best.max(), whole)
            bar = best.max() + EPS
    return cost, misses[cost.argmin()]
