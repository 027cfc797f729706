"""Max-min fairness in rounds, over several types of GPU, as in Gavel (Narayanan et al., OSDI 2020)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from schedulers.gavel import shares
from schedulers.shared.locality import fastest
from schedulers.shared.measures import gpus
from sim import SLIVER_S, Cluster, Floats, Job, Placement, Preempt, Queue, Running, Scheduler, Space


@dataclass
class Account:
    """Of a job, by type, since the shares were last worked out."""

    share: Floats
    """The part of the time for which it should run."""
    ran_s: Floats
    deficit_s: Floats
    """What it was owed by then."""
    seen_s: float
    """How long it had run in all when `ran_s` was last brought up to date."""
    type: int = 0
    """Where it last ran."""


class Gavel(Scheduler):
    """Every job is due an equal gain from the GPUs. Each round runs those that have had least of their due."""

    def __init__(self, round_s: float = 360.0, reset_s: float = 1920.0, aware: bool = True) -> None:
        """Jobs start only as a round does. Shares are worked out anew no sooner than `reset_s` after the last time.

        If it is not `aware`, it takes every type of GPU to be as good as any other.
        """
        if not (0 < round_s < math.inf and 0 <= reset_s < math.inf):
            raise ValueError("round_s must be above 0, and reset_s 0 or more")
        self.round_s, self.reset_s, self.period_s, self.aware = round_s, reset_s, round_s, aware
        self._accounts: dict[int, Account] = {}
        self._reset_at_s = 0.0
        self._starts: list[Placement] = []

    def setup(self, cluster: Cluster) -> None:
        self._type_of, self._turns = np.zeros(len(cluster), np.int64), [0]
        self._lots = np.random.default_rng(int(cluster.lots[0] * 2**32))

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Preempt]:
        if abs(math.remainder(cluster.now, self.round_s)) > SLIVER_S:
            return
        running = {each.job.id: each for each in cluster.running()}
        jobs = sorted([*queue, *(each.job for each in running.values())], key=lambda job: job.id)
        for job in jobs:
            if account := self._accounts.get(job.id):
                account.ran_s[account.type] += (ran_s := cluster.ran_s(job)) - account.seen_s
                account.seen_s = ran_s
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
        # Without profiles, types do not matter.
        if len(self._turns) == 1 and any(job.profile for job in jobs):
            names, self._type_of = np.unique(cluster.gpu_type, return_inverse=True)
            self._turns = list(range(len(names)))
        before, self._accounts, speeds = self._accounts, {}, np.array([self._speeds(job) for job in jobs])
        for rivals, contested in _contests(jobs, cluster):
            supply = np.bincount(self._type_of, cluster.capacity[:, 2] * contested, len(self._turns)).astype(
                float
            )
            own, demands = speeds[rivals], np.array([gpus(jobs[index]) for index in rivals])
            differ = self.aware and np.ptp(own[:, supply > 0], axis=1).any() if supply.any() else False
            due = (
                shares.aware(demands, own, supply)
                if differ and (own @ supply).all()
                else shares.blind(demands, (own > 0).astype(float), supply)
            )
            for job, share in zip((jobs[index] for index in rivals), due, strict=True):
                new = self._accounts[job.id] = Account(share, 0 * share, 0 * share, cluster.ran_s(job))
                if (old := before.get(job.id)) and len(old.share) == len(share):
                    new.deficit_s = old.deficit_s + old.share * (cluster.now - self._reset_at_s) - old.ran_s
                    new.type = old.type
        if jobs:
            self._turns = np.argsort(-speeds.sum(axis=0), kind="stable").tolist()
        self._reset_at_s = cluster.now

    def _speeds(self, job: Job) -> Floats:
        """On each type, and 0 where it may not run."""
        task, speeds = job.tasks[0], np.zeros(len(self._turns))
        speeds[self._type_of[task.devices]] = task.speeds[task.devices] if job.profile else 1.0
        return speeds

    def _choose(self, jobs: list[Job], cluster: Cluster) -> dict[int, Job]:
        """Type by type, the fastest first: the jobs that fit, by priority, if the running jobs all left.

        A job that came after the shares were worked out does not run yet.
        """
        room, chosen = cluster.plan(), {}
        room.release([*cluster.vacating(), *(hold for each in cluster.running() for hold in each.holds)])
        for turn in [*(self._turns if self.aware else self._lots.permutation(self._turns)), None]:
            left = [job for job in jobs if job.id in self._accounts and job.id not in chosen]
            if turn is None:  # a gang that no one type can hold takes several
                left = [job for job in left if len(self._turns) > 1 and self._spans_types(job, cluster)]
            for job in sorted(left, key=lambda job: self._priority(job, turn or 0), reverse=True):
                if placement := room.pack(confined := self._on_type(job, turn)):
                    room.hold(placement)
                    chosen[job.id], self._accounts[job.id].type = confined, turn or 0
        return chosen

    def _priority(self, job: Job, turn: int) -> tuple[float, ...]:
        account = self._accounts[job.id]
        share, ran_s, deficit_s = (it.item(turn) for it in (account.share, account.ran_s, account.deficit_s))
        return round(share / (self.round_s / 2 + ran_s), 12), round(deficit_s, 6), share

    def _on_type(self, job: Job, turn: int | None) -> Job:
        if turn is None or len(self._turns) == 1:
            return job
        tasks = (it._replace(devices=it.devices[self._type_of[it.devices] == turn]) for it in job.tasks)
        return job._replace(tasks=tuple(tasks))

    def _spans_types(self, job: Job, cluster: Cluster) -> bool:
        return not any(cluster.vacant().pack(self._on_type(job, turn)) for turn in self._turns)

    def _make_way(
        self, chosen: dict[int, Job], running: dict[int, Running], cluster: Cluster
    ) -> Iterator[Preempt]:
        """Chosen jobs stay where they are, unless they change type or the capacity is too cut up for a new one."""
        staying = [
            running.pop(key) for key, job in chosen.items() if key in running and _is_on(running[key], job)
        ]
        stays = {each.job.id for each in staying}
        starting = sorted((job for key, job in chosen.items() if key not in stays), key=gpus, reverse=True)
        leaving, room, self._starts = list(running.values()), cluster.plan(), []
        room.release([*cluster.vacating(), *(hold for each in leaving for hold in each.holds)])
        for job in starting:
            while not (placement := _packed(room, job, cluster)) and staying:
                leaving.append(moved := staying.pop())
                room.release(moved.holds)
                starting.append(chosen[moved.job.id])
            if placement and room.hold(placement):
                self._starts.append(placement)
        yield from (Preempt(each.job, "the round is over") for each in leaving)


def _packed(room: Space, job: Job, cluster: Cluster) -> Placement | None:
    return fastest(room, job, None, cluster) if job.profile else room.pack(job)


def _is_on(running: Running, confined: Job) -> bool:
    return confined is running.job or all(
        hold.device in confined.tasks[hold.task].devices for hold in running.holds
    )


def _contests(jobs: list[Job], cluster: Cluster) -> Iterator[tuple[list[int], Floats]]:
    """The places in `jobs` of each set that competes for the same devices, and those devices."""
    masks = {name: cluster.contested(job) for name, job in {it.workload: it for it in jobs}.items()}
    for mask in {it.tobytes(): it for it in masks.values()}.values():
        names = {name for name, other in masks.items() if (other == mask).all()}
        yield [index for index, job in enumerate(jobs) if job.workload in names], mask.astype(float)
