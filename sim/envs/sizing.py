"""The allocation of each task that enters the queue. Jobs are then placed as `user-request` places them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete

from sim.envs.problem import Problem, Question, Round, choice
from sim.errors import ContinuumError
from sim.model.actions import Placement
from sim.model.arrays import Mask, read_only
from sim.model.job import Job, Resources
from sim.scheduling.cluster import Cluster
from sim.scheduling.greedy import Greedy
from sim.scheduling.part import Queue


@dataclass(frozen=True, kw_only=True)
class Sizing(Problem):
    """An action picks one of the `shares` of the request for cores, one for memory and one for a GPU."""

    shares: tuple[float, ...] = (1.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.25, 1.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        shares = tuple(self.shares) if np.iterable(self.shares) else ()
        if not (shares and all(isinstance(it, int | float) and 0 < it < math.inf for it in shares)):
            raise ContinuumError(f"`shares` must be a list of positive numbers, but is {self.shares!r:.60}.")
        object.__setattr__(self, "shares", tuple(map(float, shares)))

    def start(self, cluster: Cluster) -> Round:
        placer = _AsAnswered()
        for part in placer.all_parts():
            part.setup(cluster)
        return partial(self._round, placer, cluster)

    def _actions(self) -> "MultiDiscrete":
        return MultiDiscrete([len(self.shares)] * 3)

    def answer(self, question: Question, action: Any) -> bool:
        if np.shape(action) != (3,):
            raise ContinuumError(
                f"An action is a choice each for cores, memory and GPUs, not {action!r:.60}."
            )
        count = len(self.shares)
        picked = [choice(each, count) for each in np.asarray(action).tolist()]
        valid = [question.mask.item(resource * count + index) for resource, index in enumerate(picked)]
        question.answer = [self.shares[index * ok] for index, ok in zip(picked, valid, strict=True)]
        return not all(valid)

    def _round(self, placer: "_AsAnswered", cluster: Cluster, queue: Queue) -> Iterator[Question | Placement]:
        for job in queue.expired:
            placer.loop.on_withdraw(job, cluster)
        for job in queue.arrived:
            sizes = placer.sizes[job.id] = []
            for task in job.tasks:
                yield (
                    question := Question(
                        job, task, queue, cluster, _mask(self.shares, task.request, task.minimum)
                    )
                )
                (cpu, memory, gpu), request = question.answer, task.request
                gpu = 1.0 if request.gpu > 1 else gpu
                size = Resources(request.cpu * cpu, request.memory * memory, request.gpu * gpu)
                sizes.append(request if size == request else size)
        yield from placer.schedule(queue, cluster)


@lru_cache(4096)
def _mask(shares: tuple[float, ...], request: Resources, minimum: Resources) -> Mask:
    """Nothing below the minimum, which a kill raises. A share stays within one GPU, and several are kept."""
    most, mask = (math.inf, math.inf, float(request.gpu <= 1)), []
    for asked, least, limit in zip(request, minimum, most, strict=True):
        mask += [True, *[asked > 0 and least <= asked * share <= limit for share in shares[1:]]]
    return read_only(np.array(mask))


class _AsAnswered(Greedy):
    """`Greedy` makes each size legal, so that no answer can keep a job from running."""

    def __init__(self) -> None:
        self.sizes: dict[int, list[Resources]] = {}

    def size_job(self, job: Job, cluster: Cluster) -> Sequence[Resources]:
        return self.sizes.pop(job.id)
