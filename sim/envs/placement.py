"""Where the next job goes, among a fixed number of candidates, or that it waits."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from sim.envs.problem import Problem, Question, Round, choice
from sim.errors import ContinuumError
from sim.model import packing
from sim.model.actions import Placement
from sim.model.arrays import Floats, Ints, kernel
from sim.model.job import Resources, requested
from sim.model.rounding import SLIVER_S
from sim.scheduling.cluster import Cluster
from sim.scheduling.part import Queue
from sim.scheduling.waitlist import Waiting, Waitlist


@dataclass(frozen=True, kw_only=True)
class Placing(Problem):
    """Action i takes the i-th candidate, and the last action lets the job wait for `wait_s`."""

    candidates: int = 8
    wait_s: float = 10.0
    max_waits: int = 6
    """Then a job must start. So waiting can neither hang a run nor keep a job out of its figures."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("candidates", 1), ("max_waits", 0)):
            if not (isinstance(value := getattr(self, name), int) and value >= least):
                raise ContinuumError(f"`{name}` must be a whole number from {least} up, but is {value!r}.")
        if not (isinstance(self.wait_s, int | float) and 1e-3 <= self.wait_s < math.inf):
            raise ContinuumError(
                f"`wait_s` must be a number of seconds from 0.001 up, but is {self.wait_s!r}."
            )

    @property
    def shown(self) -> int:
        return self.candidates

    def start(self, cluster: Cluster) -> Round:
        return _Placer(self, cluster).round

    def _actions(self) -> "Discrete[np.int64]":
        return Discrete(self.candidates + 1)

    def answer(self, question: Question, action: Any) -> bool:
        index = choice(action, self.candidates + 1)
        valid = question.mask.item(index)
        question.answer = index if valid else 0
        return not valid


class _Placer:
    """Takes the jobs as `user-request` does: in order of arrival, passing over those that do not fit."""

    def __init__(self, problem: Placing, cluster: Cluster) -> None:
        self.problem, self.cluster, self._waitlist = problem, cluster, Waitlist(cluster)
        self._pool = np.unique(cluster.pool, return_inverse=True)[1].astype(np.int64)
        self._resting: deque[tuple[float, Waiting]] = deque()
        """The jobs that were told to wait, each with the time to ask again."""
        self._waits: dict[int, int] = {}

    def round(self, queue: Queue) -> Iterator[Question | Placement]:
        waitlist, cluster, resting = self._waitlist, self.cluster, self._resting
        for job in queue.expired:
            waitlist.discard(job)
        new = [
            Waiting(0.0, next(waitlist.tickets), job, tuple(map(requested, job.tasks)))
            for job in queue.arrived
        ]
        while resting and resting[0][0] <= cluster.now + SLIVER_S:
            if (waiting := resting.popleft()[1]).job in queue:
                new.append(waiting)
        if len(new) == 1 and not waitlist and (first_fit := cluster.pack(new[0].job, new[0].sizes)):
            yield from self._ask(new[0], first_fit, queue)  # a job that finds the queue empty needs no index
        else:
            yield from self._serve(new, queue)
        if resting:
            cluster.call_again(resting[0][0])

    def _serve(self, new: list[Waiting], queue: Queue) -> Iterator[Question | Placement]:
        waitlist = self._waitlist
        for waiting in new:
            waitlist.add(waiting)
        for line in waitlist.due():
            _, _, job, sizes = waitlist.head(line)
            if first_fit := self.cluster.pack(job, sizes):
                yield from self._ask(waitlist.pop(line), first_fit, queue)
            else:
                waitlist.blocked(line)

    def _ask(self, waiting: Waiting, first_fit: Placement, queue: Queue) -> Iterator[Question | Placement]:
        problem, cluster, (_, _, job, sizes) = self.problem, self.cluster, waiting
        lead = max(range(len(sizes)), key=lambda index: sizes[index][::-1]) if sizes[1:] else 0
        task, first = job.tasks[lead], first_fit.devices[sum(each.instances for each in job.tasks[:lead])]
        roomy = packing.with_room(cluster._space.free, cluster._space.cards, task.devices, *sizes[lead], 1)
        away_s = cluster.transfer_s(job.inputs) if len(roomy) > problem.candidates else np.empty(0)
        devices = _shortlist(roomy, first, problem.candidates, self._pool, away_s, cluster.free)
        if sizes[1:]:  # unlike tasks may get in each other's way
            devices = devices[[device == first or bool(self._around(waiting, device)) for device in devices]]
        mask = np.zeros(problem.candidates + 1, bool)
        mask[: len(devices)], mask[-1] = True, self._waits.get(job.id, 0) < problem.max_waits
        yield (question := Question(job, task, queue, cluster, mask, devices))
        if question.answer == problem.candidates:
            self._waits[job.id] = self._waits.get(job.id, 0) + 1
            self._resting.append((cluster.now + problem.wait_s, waiting))
            cluster.explain(job, "the agent lets it wait")
        else:
            yield (question.answer and self._around(waiting, devices.item(question.answer))) or first_fit

    def _around(self, waiting: Waiting, device: int) -> Placement | None:
        """A gang fills this device, then its pool, and then the others."""
        _, _, job, sizes = waiting
        if len(sizes) == job.tasks[0].instances == 1:
            return Placement(job, [device], sizes)
        placement = self.cluster.pack(job, sizes, partial(self._nearness, device))
        return placement if placement and device in placement.devices else None

    def _nearness(self, device: int, size: Resources, devices: Ints) -> Floats:
        return np.asarray(1.0 * (devices == device) + (self._pool[devices] == self._pool[device]))


@kernel
def _shortlist(roomy: Ints, first: int, most: int, pool: Ints, away_s: Floats, free: Floats) -> Ints:
    """The `first` fit, and other devices that fit the job in first-fit order.

    If there are too many, the pools take turns. Each names its devices that are nearest to the job's input, and of
    those by turns the one with the most free cores and the one with the fewest.
    """
    if len(roomy) > most:
        taken, pools, far_s, cores = roomy == first, pool[roomy], away_s[roomy], free[:, 0][roomy]
        # The devices of a pool follow each other.
        ends = np.append(np.flatnonzero(pools[1:] != pools[:-1]) + 1, len(roomy))
        left, turn = most - 1, 0
        while left:
            rounds, own = divmod(turn, len(ends))
            best, least, sign = -1, (np.inf, np.inf), 1.0 if rounds % 2 else -1.0
            for i in range(ends[own - 1] if own else 0, ends[own]):
                if (far_s[i], sign * cores[i]) < least and not taken[i]:
                    best, least = i, (far_s[i], sign * cores[i])
            if best >= 0:
                taken[best], left = True, left - 1
            turn += 1
        roomy = roomy[taken]
    return np.concatenate((np.array([first]), roomy[roomy != first]))
