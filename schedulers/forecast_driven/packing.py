"""With `migrate`: emptying lightly used devices, and where a job goes that has outgrown its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from schedulers.shared.resizing import held_sizes, reachable, scoring
from sim import SLIVER_S, Cluster, Floats, Job, Mask, Migrate, Resources, Running, Space

PERIOD_S = 300.0
RESERVE = 0.15
"""Emptying leaves this share of each target free, besides its margin, so that jobs need not move straight back."""
WORTH_MOVING_S = 1800.0
"""A job that is expected to end sooner than this will empty its device by itself."""
HOLD_OFF_S = 2 * 3600.0
"""Once growth has called for another device, it may well do so again, so none is emptied for this long."""
WAKING = 0.05
"""The cost of taking up an empty device. It outweighs crowding, but not a much faster device."""


def in_use(cluster: Cluster) -> Mask:
    return np.asarray((cluster.allocated > 1e-6).any(axis=1))


def _open_to(running: Running, cluster: Cluster) -> Mask:
    """Other devices that are within reach and no slower, and have no owner to get in its way."""
    allowed = reachable(running, cluster) & ~cluster.has_owner
    for hold in running.holds:
        speeds = running.job.tasks[hold.task].speeds
        allowed &= speeds >= speeds[hold.device]
        allowed[hold.device] = False
    return allowed


class Packing:
    """Keeps the jobs on few devices."""

    def __init__(self, work_s: Callable[[Job], float], headroom: Callable[[], Floats]) -> None:
        """`work_s` is a job's predicted duration, and `headroom` the margin that each device keeps."""
        self._work_s, self._headroom, self._next_s = work_s, headroom, PERIOD_S

    def refuge(
        self, running: Running, sizes: Sequence[Resources], room: Space | Cluster, cluster: Cluster
    ) -> Migrate | None:
        """To the devices with most room among those in use, or failing that to empty ones."""
        free, used = (cluster.free[:, :2] / cluster.capacity[:, :2]).min(axis=1), in_use(cluster)
        score = scoring(np.where(used, free, -1.0), _open_to(running, cluster))
        if (there := room.pack(running.job, sizes, score)) is None:
            return None
        if not used[list(there.devices)].all():
            self._next_s = cluster.now + HOLD_OFF_S
        return Migrate(running.job, there.devices, sizes, "its device has no room for its growth")

    def emptying(self, cluster: Cluster) -> Iterator[Migrate]:
        """All jobs off the least used device that has no owner, if the others in use can take them."""
        if cluster.now + SLIVER_S >= self._next_s:
            self._next_s = cluster.now + PERIOD_S
            while not cluster.vacating() and (moves := self._empty_one(cluster)):
                yield from moves
        cluster.call_again(self._next_s)

    def _empty_one(self, cluster: Cluster) -> list[Migrate]:
        residents: dict[int, list[Running]] = defaultdict(list)
        for running in cluster.running():
            for device in {hold.device for hold in running.holds}:
                residents[device].append(running)
        load = (cluster.allocated / np.maximum(cluster.capacity, 1e-9)).max(axis=1)
        for device in sorted(residents, key=load.__getitem__):
            jobs = residents[device]
            if not cluster.has_owner[device] and all(self._stays_long(each.job, cluster) for each in jobs):
                return self._plan(jobs, list(residents), load, cluster)
        return []

    def _stays_long(self, job: Job, cluster: Cluster) -> bool:
        """A job of unknown length, or one that has outrun its prediction, may go on as long as it has run."""
        ran_s = cluster.ran_s(job)
        left_s = self._work_s(job) - ran_s
        return (left_s if left_s > 0 else ran_s) >= WORTH_MOVING_S

    def _plan(self, jobs: list[Running], used: list[int], load: Floats, cluster: Cluster) -> list[Migrate]:
        """Largest job first, each to the fullest device that takes it. Nothing, unless all of them find one."""
        room, moves = cluster.plan(), []
        room.free[:, :2] -= self._headroom() + RESERVE * cluster.capacity[:, :2]
        targets = np.isin(np.arange(len(cluster)), used)
        for running in sorted(jobs, key=lambda each: max(hold.size for hold in each.holds), reverse=True):
            score = scoring(load, targets & _open_to(running, cluster))
            there = room.pack(running.job, held_sizes(running), score)
            if there is None:
                return []
            room.hold(there)
            moves.append(Migrate(running.job, there.devices, reason="to empty a lightly used device"))
        return moves
