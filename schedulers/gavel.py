"""Max-min fairness in rounds, as in Gavel (Narayanan et al., OSDI 2020), for one type of GPU."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from schedulers.shared.measures import gpus
from sim import SLIVER_S, Cluster, Job, Placement, Preempt, Queue, Running, Scheduler


class Account(NamedTuple):
    """Of a job, since the shares were last worked out."""

    share: float
    """The part of the time for which it should run."""
    ran_s: float
    """How long it had run by then."""
    deficit_s: float
    """What it was owed by then."""


class Gavel(Scheduler):
    """Every job is due equal GPU time. Each round runs those that have had least of their due."""

    def __init__(self, round_s: float = 360.0, reset_s: float = 1920.0) -> None:
        """Jobs start only as a round does. Shares are worked out anew no sooner than `reset_s` after the last time."""
        if not (0 < round_s < math.inf and 0 <= reset_s < math.inf):
            raise ValueError("round_s must be above 0, and reset_s 0 or more")
        self.round_s, self.reset_s, self.period_s = round_s, reset_s, round_s
        self._accounts: dict[int, Account] = {}
        self._reset_at_s = 0.0
        self._starts: list[Placement] = []

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Preempt]:
        if abs(math.remainder(cluster.now, self.round_s)) > SLIVER_S:
            return
        running = {each.job.id: each for each in cluster.running()}
        jobs = sorted([*queue, *(each.job for each in running.values())], key=lambda job: job.id)
        may_reset = not self._reset_at_s or cluster.now - self._reset_at_s >= self.reset_s
        if may_reset and self._accounts.keys() != {job.id for job in jobs}:
            self._reset(jobs, cluster)
        yield from self._make_way(self._choose(jobs, cluster), running, cluster)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        """The round's jobs start as soon as those before them have saved their work."""
        planned, self._starts = self._starts, []
        for start in planned:
            if start.job in queue and cluster.plan().try_hold(start):
                yield start
            else:
                self._starts.append(start)

    def _reset(self, jobs: list[Job], cluster: Cluster) -> None:
        levels = {name: _level(job, jobs, cluster) for name, job in {it.workload: it for it in jobs}.items()}
        before, self._accounts = self._accounts, {}
        for job in jobs:
            ran_s = cluster.ran_s(job)
            old = before.get(job.id, Account(0.0, ran_s, 0.0))
            owed_s = old.share * (cluster.now - self._reset_at_s) - (ran_s - old.ran_s)
            share = min(1.0, levels[job.workload] / gpus(job))
            self._accounts[job.id] = Account(share, ran_s, old.deficit_s + owed_s)
        self._reset_at_s = cluster.now

    def _choose(self, jobs: list[Job], cluster: Cluster) -> list[Job]:
        """Those that fit, by priority, if the running jobs all left. A job that has no share yet does not run."""

        def priority(job: Job) -> tuple[float, ...]:
            share, ran_s, deficit_s = self._accounts[job.id]
            return (
                round(share / (self.round_s / 2 + cluster.ran_s(job) - ran_s), 12),
                round(deficit_s, 6),
                share,
            )

        room = cluster.plan()
        room.release([*cluster.vacating(), *(hold for each in cluster.running() for hold in each.holds)])
        ranked = sorted((job for job in jobs if job.id in self._accounts), key=priority, reverse=True)
        return [job for job in ranked if (placement := room.pack(job)) and room.hold(placement)]

    def _make_way(
        self, chosen: list[Job], running: dict[int, Running], cluster: Cluster
    ) -> Iterator[Preempt]:
        """Chosen jobs stay where they are, unless the room around them is too cut up for a new one."""
        starting = sorted((job for job in chosen if job.id not in running), key=gpus, reverse=True)
        staying = [running.pop(job.id) for job in chosen if job.id in running]
        leaving, room, self._starts = list(running.values()), cluster.plan(), []
        room.release([*cluster.vacating(), *(hold for each in leaving for hold in each.holds)])
        for job in starting:
            while not (placement := room.pack(job)) and staying:
                leaving.append(moved := staying.pop())
                room.release(moved.holds)
                starting.append(moved.job)
            if placement and room.hold(placement):
                self._starts.append(placement)
        yield from (Preempt(each.job, "the round is over") for each in leaving)


def _level(job: Job, jobs: list[Job], cluster: Cluster) -> float:
    """The most cards that are due to any of the `jobs` that compete with this one."""
    contested = cluster.contested(job)
    demands = [gpus(other) for other in jobs if contested[other.tasks[0].devices].any()]
    return _water_level(demands, cluster.capacity[contested, 2].sum() or math.inf)


def _water_level(demands: list[float], supply: float) -> float:
    """The most that anybody gets, if the supply is shared equally and nobody takes more than their demand."""
    for served, demand in enumerate(sorted(demands)):
        if demand > (equal := supply / (len(demands) - served)):
            return equal
        supply -= demand
    return math.inf
