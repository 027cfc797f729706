"""Moving a job off a device whose owner would make it late."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from schedulers.forecast_driven.deadlines import Deadlines, Progress
from schedulers.forecast_driven.placing import WORTH
from schedulers.shared.run_times import DONE, chance_late, new_seats, prospects
from sim import SLIVER_S, Cluster, Floats, Hold, Ints, Job, Migrate, Resources, Space


class Move(NamedTuple):
    """A migration under way."""

    job: Job
    device: int
    progress: Progress
    ran_s: float
    sent_s: float
    """When it would run again if there were no overheads."""


class Rescue:
    """Chooses the moves, and learns from them how long a job pauses."""

    def __init__(
        self, deadlines: Deadlines, room: Callable[[Job, Sequence[Resources]], Space | Cluster]
    ) -> None:
        """`room` gives what a job of some sizes may take."""
        self._deadlines, self._room, self._step = deadlines, room, -1
        self._under_way: dict[int, Move] = {}
        self._overhead_s, self._moves = 0.0, 0
        """The mean time that a move has taken beyond its transfer, and of how many."""

    def moves(self, cluster: Cluster) -> Iterator[Migrate]:
        """Jobs are looked at once a monitoring step, the most endangered first."""
        self._follow(cluster)
        if self._deadlines.watching or self._under_way:
            cluster.call_again(cluster.next_step_s())
        if not self._deadlines.watching or self._step == cluster.step:
            return
        self._step = cluster.step
        found = self._deadlines.in_danger(WORTH, cluster.now + self._overhead_s)
        running = {each.job.id: each for each in cluster.running()} if found else {}
        for late, key in sorted(found, reverse=True):
            if key in running and sum(task.instances for task in running[key].job.tasks) == 1:
                job, _, [hold] = running[key]
                yield from self._move(job, hold, late, cluster)

    def _move(self, job: Job, hold: Hold, late: float, cluster: Cluster) -> Iterator[Migrate]:
        if not ((progress := self._deadlines.progress(job)) and (ran_s := cluster.ran_s(job))):
            return
        memory = ((cluster.site.item(hold.device), hold.size.memory),)
        # Moves that are still saving are on no link yet, and may all come to share one.
        among_moves_s = cluster.transfer_s(memory, busy=False) * (1 + len(self._under_way))
        sent_s = cluster.now + np.maximum(cluster.transfer_s(memory), among_moves_s)
        start_s, task = np.maximum(sent_s + self._overhead_s, cluster.now), job.tasks[0]
        most_s = ((job.deadline_s - start_s[task.devices]) * task.speeds[task.devices]).max()
        if late - chance_late(*progress, most_s) < WORTH:
            return  # not even an idle device would save it

        def gain(size: Resources, devices: Ints) -> Floats:
            own = new_seats(progress.work_s, task.speeds[devices], start_s[devices], job.deadline_s)
            own[:, DONE] = progress.done_s / task.speeds[devices]
            beside = self._deadlines.table[devices]
            _, there = prospects(self._deadlines.ahead(devices), own, beside, size.cpu, size.memory)
            return np.where((late - there >= WORTH) & (devices != hold.device), late - there, -np.inf)

        if target := self._room(job, [hold.size]).pack(job, [hold.size], gain):
            [device] = target.devices
            yield Migrate(job, [device], reason=f"it had a {late:.0%} chance of being late where it was")
            self._under_way[job.id] = Move(job, device, progress, ran_s, sent_s[device])
            self._deadlines.add(job, [device], hold.size.cpu, progress, start_s[device])

    def _follow(self, cluster: Cluster) -> None:
        """A job has arrived once its run time grows again."""
        for key in cluster.stopped:
            self._under_way.pop(key, None)
        for job, device, progress, ran_s, sent_s in list(self._under_way.values()):
            if (arrived_s := cluster.now - (cluster.ran_s(job) - ran_s)) < cluster.now - SLIVER_S:
                del self._under_way[job.id]
                self._moves += 1
                self._overhead_s += (arrived_s - sent_s - self._overhead_s) / self._moves
                self._deadlines.add(job, [device], cluster.holds(job)[0].size.cpu, progress, arrived_s)
