"""Consolidation: moving jobs so that a lightly used GPU or device comes free."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from schedulers.shared.resizing import Rounds, gpus_wanted, held_sizes, reachable, scoring
from sim import EPS, Cluster, Floats, Job, Mask, Migrate, Queue, Resources, Running, Space

PERIOD_S = 300.0
"""How often there is a try at emptying."""
SLACK = 0.15
"""Emptying leaves this share of each target free, so that jobs need not move straight back."""
LASTING_S = 1800.0
"""A job that is expected to end sooner than this will free its place by itself."""


def in_use(cluster: Cluster) -> Mask:
    return np.asarray((cluster.allocated > 1e-6).any(axis=1))


def _open_to(running: Running, cluster: Cluster) -> Mask:
    """The devices within reach that are no slower, have no smaller GPUs, and have no owner to get in a job's way."""
    allowed = reachable(running, cluster) & ~cluster.has_owner
    for hold in running.holds:
        speeds = running.job.tasks[hold.task].speeds
        allowed &= speeds >= speeds[hold.device]
        allowed &= cluster.gpu_memory >= cluster.gpu_memory[hold.device] * bool(hold.cards)
    return allowed


def _harmless(job: Job, cluster: Cluster) -> Mask:
    """The devices on which neither a long set-up nor a neighbour on a GPU would undo the gain of a move."""
    harmless = cluster.setup_s(job) <= PERIOD_S if cluster.has_cold_starts else np.ones(len(cluster), bool)
    for (device, _), others in by_gpu(cluster).items() if cluster.has_pairs else ():
        for other in (it.job for it in others if it.job.id != job.id):
            speeds = cluster.pair_speed(job, other, device), cluster.pair_speed(other, job, device)
            harmless[device] &= all(speed is None or speed >= 1 - SLACK for speed in speeds)
    return np.asarray(harmless)


class Emptying:
    """Keeps the jobs on few GPUs and few devices."""

    def __init__(self, work_s: Callable[[Job], float], rounds: Rounds, cluster: Cluster) -> None:
        """`work_s` is a job's expected duration, and `rounds` know the most that it has used."""
        self._work_s, self._rounds, self._whole = work_s, rounds, cluster.vacant().cards
        self._devices_at_s, self._gpus_tried_s = PERIOD_S, 0.0

    def refuge(
        self, running: Running, sizes: Sequence[Resources], room: Space | Cluster, cluster: Cluster
    ) -> Migrate | None:
        """For a job that outgrows its place: to the emptiest devices in use, or failing that to empty ones."""
        free, used = (cluster.free[:, :2] / cluster.capacity[:, :2]).min(axis=1), in_use(cluster)
        allowed, hold = _open_to(running, cluster), running.holds[0]
        if sizes[hold.task].gpu <= hold.size.gpu:  # otherwise another GPU of the same device may do
            allowed[[hold.device for hold in running.holds]] = False
        if (there := room.pack(running.job, sizes, scoring(np.where(used, free, -1.0), allowed))) is None:
            return None
        if not used[list(there.devices)].all():
            self._devices_at_s = cluster.now + 4 * LASTING_S  # growth may well call for it again
        return Migrate(running.job, there.devices, sizes, "its growth does not fit where it is")

    def devices(self, headroom: Callable[[], Floats], cluster: Cluster) -> Iterator[Migrate]:
        """All jobs off the least used ownerless device, if the others can take them and keep their `headroom`."""
        if cluster.now + EPS >= self._devices_at_s:
            self._devices_at_s = cluster.now + PERIOD_S
            while not cluster.vacating() and (moves := self._empty_a_device(headroom(), cluster)):
                yield from moves
        cluster.call_again(self._devices_at_s)

    def _empty_a_device(self, headroom: Floats, cluster: Cluster) -> list[Migrate]:
        residents: dict[int, list[Running]] = defaultdict(list)
        for running in cluster.running():
            for device in {hold.device for hold in running.holds}:
                residents[device].append(running)
        load = (cluster.allocated / np.maximum(cluster.capacity, 1e-9)).max(axis=1)
        for device in sorted(residents, key=load.__getitem__):
            if not cluster.has_owner[device] and all(
                self._lasts(it.job, cluster) for it in residents[device]
            ):
                room, targets = cluster.plan(), np.isin(np.arange(len(cluster)), list(residents))
                room.free[:, :2] -= headroom + SLACK * cluster.capacity[:, :2]
                swings = self._swings(by_gpu(cluster), cluster)
                room.cards[:] = (room.cards - np.maximum(swings, swings[device].max()) * (swings > 0)).clip(0)
                targets[[hold.device for it in residents[device] for hold in it.holds]] = False
                return _moves(residents[device], room, load, targets, "device", cluster)
        return []

    def gpus(self, queue: Queue, cluster: Cluster) -> Iterator[Migrate]:
        """The shares off each GPU that other shared GPUs can take: now and then, or each step while jobs wait.

        Unless jobs wait, the target also keeps its largest swing free.
        """
        since_s = cluster.now + EPS - self._gpus_tried_s
        if since_s < min(cluster.step_s, PERIOD_S) or not self._whole.any():
            return
        if not (wanted := gpus_wanted(queue, cluster)) and since_s < PERIOD_S:
            return
        self._gpus_tried_s, residents = cluster.now, by_gpu(cluster)
        swings = self._swings({} if wanted else residents, cluster)
        lightest = sorted(residents, key=lambda gpu: swings[gpu] - cluster.cards[gpu])
        for gpu in lightest[: 2 * len(queue)] if wanted else lightest:  # a try is slow
            if wanted or all(self._lasts(it.job, cluster) for it in residents[gpu]):
                yield from self._empty_a_gpu(*gpu, residents[gpu], swings, cluster)

    def _swings(self, residents: dict[tuple[int, int], list[Running]], cluster: Cluster) -> Floats:
        """For each GPU, the most that any job on it has used beyond its share. They seldom peak together."""
        swings = np.zeros_like(self._whole)
        for (device, card), jobs in residents.items():
            gb = max(cluster.gpu_memory.item(device), EPS)
            swings[device, card] = max(
                EPS, *(self._rounds.gpu_peak_gb(it.job) / gb - it.holds[0].size.gpu for it in jobs)
            )
        return swings

    def _empty_a_gpu(
        self, device: int, card: int, jobs: list[Running], swings: Floats, cluster: Cluster
    ) -> list[Migrate]:
        free, shared = cluster.cards[device, card], cluster.cards < self._whole - EPS
        has_others = self._whole[device, card] - free > sum(it.holds[0].size.gpu for it in jobs) + 1e-6
        # A share lands on the fullest GPU that holds it, so it would stay on any but its device's emptiest.
        if has_others or free < cluster.cards[device, shared[device]].max():
            return []
        room = cluster.plan()
        room.cards[:] = (room.cards - np.maximum(swings, swings[device, card])).clip(0) * shared
        for _, on, _, _, cards in (*jobs[0].holds, *cluster.vacating()):  # those GPUs are to come free
            room.cards[on, cards.bit_length() - 1] *= not cards
        fullest = -np.where(room.cards > 0, room.cards, np.inf).min(axis=1)
        return _moves(jobs, room, fullest, np.asarray(shared.any(axis=1)), "GPU", cluster)

    def _lasts(self, job: Job, cluster: Cluster) -> bool:
        """A job of unknown length, or one that has outrun its prediction, may go on as long as it has run."""
        ran_s = cluster.ran_s(job)
        left_s = self._work_s(job) - ran_s
        return (left_s if 0 < left_s < math.inf else ran_s) >= LASTING_S


def by_gpu(cluster: Cluster) -> dict[tuple[int, int], list[Running]]:
    """The jobs of one instance that hold a share of a GPU, by the device and the GPU."""
    residents: dict[tuple[int, int], list[Running]] = defaultdict(list)
    for running in cluster.running():
        _, device, number, size, cards = running.holds[0]
        if len(running.holds) == number == 1 and 0 < size.gpu < 1:
            residents[device, cards.bit_length() - 1].append(running)
    return residents


def _moves(
    jobs: list[Running], room: Space, scores: Floats, targets: Mask, what: str, cluster: Cluster
) -> list[Migrate]:
    """Largest job first, each to the best of the `targets` that takes it. Nothing, unless all of them find one."""
    moves = []
    for running in sorted(jobs, key=lambda each: max(hold.size[::-1] for hold in each.holds), reverse=True):
        allowed = targets & _open_to(running, cluster) & _harmless(running.job, cluster)
        if (there := room.pack(running.job, held_sizes(running), scoring(scores, allowed))) is None:
            return []
        room.hold(there)
        moves.append(Migrate(running.job, there.devices, reason=f"to empty a lightly used {what}"))
    return moves
