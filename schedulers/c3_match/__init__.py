"""C3-MATCH (Mehran et al., IEEE CLUSTER 2022), from the paper's abstract and the authors' code.

docs/schedulers.md lists where it departs from them.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from schedulers.c3_match.matching import Suitor, match_by_room
from schedulers.c3_match.plan import Plan, level, rank_by_transfer
from schedulers.c3_match.queues import DeviceQueues
from schedulers.predicted_size import PredictedSize
from schedulers.shared.measures import expected_s, there_and_back_s
from schedulers.shared.run_times import SEAT, UNKNOWN_S, Ahead, new_seats, prospects
from sim import (
    Cluster,
    Floats,
    Holdback,
    Ints,
    Job,
    Mask,
    Placement,
    Queue,
    Resources,
    Running,
    Waiting,
    Waitlist,
)

LATE_S = 1e7
"""Missing a deadline for certain weighs as much as this long a run."""


class C3Match(PredictedSize):
    """Level by level, stages and devices are matched by deferred acceptance; sized by any predictor."""

    parts = {"size": "a predicted quantile", "place": "the matching game"}

    def __init__(
        self,
        capacity: int | None = None,
        devices_prefer: Literal["less", "more"] = "less",
        window: int = 32,
        quantile: float | None = None,
        busy_links: bool = True,
    ) -> None:
        """A device takes `capacity` stages a level or, by default, as many as fit. It prefers those that need
        `less` transfer time, as the paper says, or `more`, as the authors' code does. At most `window`
        waiting jobs play one game. `quantile` is as for `predicted-size`. With `busy_links`, a stage
        adds its transfers to its run, on links that it shares with those under way. The published method does not.
        """
        super().__init__(quantile)
        if window < 1 or (capacity is not None and capacity < 1):
            raise ValueError("capacity and window must be at least 1")
        self.capacity, self.devices_prefer, self.window = capacity, devices_prefer, window
        self._busy_links = busy_links
        self._sign = 1 if devices_prefer == "less" else -1

    def setup(self, cluster: Cluster) -> None:
        self._plan = Plan(self.capacity, self._sign, cluster) if self.capacity else None
        self._queues = DeviceQueues(self._busy_links, cluster)
        self._contested: set[int] = set()
        """The waiting jobs that make a game worth playing: those with input, and stages of workflows."""

    def allowed(self, job: Job, cluster: Cluster) -> Mask | None:
        return self._plan.take(job, cluster) if self._plan else None

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        """Stages prefer to meet their deadline, and then a shorter run."""
        work_s = max(map(expected_s, job.tasks))
        sent_s = (
            there_and_back_s(job, cluster, self._busy_links)[devices]
            if job.inputs or self._busy_links
            else 0.0
        )
        deadline_s = job.deadline_s - sent_s
        if work_s == math.inf:
            work_s, deadline_s = UNKNOWN_S, math.inf
        own = new_seats(work_s, job.tasks[0].speeds[devices], cluster.now, deadline_s)
        nobody = np.zeros((len(devices), 0, SEAT))  # a stage minds only its own deadline
        run_s, late = prospects(Ahead.of(devices, cluster), own, nobody, size.cpu, size.memory)
        # As published, only an owner makes lateness a matter of chance.
        late = np.where(cluster.has_owner[devices], late, cluster.now + run_s > deadline_s)
        return -run_s - LATE_S * late - (sent_s if self._busy_links else 0.0)

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        self._queues.line_up_afresh()
        if self._plan:
            self._plan.extend(queue.arrived, cluster)
            self._plan.free_stranded(self.loop.waitlist, queue, cluster)
        else:
            self._contested.update(job.id for job in queue.arrived if job.inputs or job.workflow)

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        self._contested.discard(placement.job.id)
        self._queues.started(placement, cluster)

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        self._queues.ends.pop(job_id, None)

    def on_move(self, running: Running, cluster: Cluster) -> None:
        if booked := self._queues.ends.get(running.job.id):
            self._queues.ends[running.job.id] = running.holds[0].device, booked[1]

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._contested.discard(job.id)

    def match(self, waitlist: Waitlist, cluster: Cluster) -> Iterator[Placement]:
        queueing = Holdback()
        while self._contested and (players := self._players(waitlist, cluster)):
            yield from self._play(players, queueing, cluster)
        if not self._contested:  # devices then rank jobs by arrival, so jobs simply choose in turn
            yield from super().match(waitlist, cluster)
        for waiting in queueing.take():
            self.loop.add(waiting)

    def _players(self, waitlist: Waitlist, cluster: Cluster) -> list[Waiting]:
        """Of the oldest jobs that would each fit if they were alone, those of the lowest level."""
        able: list[Waiting] = []
        for line in waitlist.due(self.loop.fresh_order):
            if not waitlist.blocked(line):
                able.append(waitlist.pop(line))
            if len(able) == self.window:
                break
        lowest = min((level(waiting.job) for waiting in able), default=0)
        for waiting in able:
            if level(waiting.job) > lowest:
                self.loop.add(waiting)
        return [waiting for waiting in able if level(waiting.job) == lowest]

    def _play(self, players: list[Waiting], queueing: Holdback, cluster: Cluster) -> Iterator[Placement]:
        """One game. At least one player starts or joins `queueing`, and the rest return to the waitlist."""
        matching = self._match(players, cluster)
        counted_s = {index: self._fetch_s(placement, cluster) for index, placement in matching.items()}
        for index, player in enumerate(players):
            placement = matching.get(index)
            # Shares may fall on other GPUs than in the game, where they were taken in another order.
            if placement is None or (len(matching) > 1 and not cluster.plan().try_hold(placement)):
                self.loop.add(player)
            elif self._fetch_s(placement, cluster) > counted_s[index]:
                self.loop.add(player)  # the players before it have taken its links, so it chooses again
            elif self._queues.join(placement, cluster):
                queueing.add(player)
            else:
                yield placement

    def _fetch_s(self, placement: Placement, cluster: Cluster) -> float:
        transfer_s = cluster.transfer_s(placement.job.inputs, self._busy_links)
        return max(map(transfer_s.item, placement.devices))

    def _match(self, players: list[Waiting], cluster: Cluster) -> dict[int, Placement]:
        if len(players) > 1:
            suitors = [
                Suitor(it.job, it.sizes, partial(self.score, it.job, cluster=cluster)) for it in players
            ]
            transfer_s = [cluster.transfer_s(it.job.inputs, self._busy_links) for it in players]
            rank = rank_by_transfer(transfer_s, self._sign)
            if matching := match_by_room(suitors, rank, cluster.plan()):
                reason = f"matched in a game of {len(players)}"
                return {index: placement._replace(reason=reason) for index, placement in matching.items()}
        # The oldest is alone, or gangs have turned each other out.
        placement = self.place(players[0].job, players[0].sizes, cluster)
        assert placement, "a player fits if it is alone"
        return {0: placement}
