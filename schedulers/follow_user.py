"""Keeping a service near its moving user."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np

from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Migrate, Queue, Resources


class FollowUser(Greedy):
    """A job starts on the device nearest to its user, and a mover's job migrates when another is clearly nearer."""

    parts = {"place": "nearest to the user", "revise": "follow the user"}

    def __init__(self, period_s: float = 10.0, gain_s: float = 0.0) -> None:
        """It looks every `period_s`. A move must cut the latency by more than `gain_s`, since it costs a pause."""
        if not (0 < period_s < math.inf and 0 <= gain_s < math.inf):
            raise ValueError("period_s must be above 0, and gain_s 0 or more")
        self.period_s, self.gain_s = period_s, gain_s

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats | None:
        user = cluster.user(job)
        return None if user is None else -_latency_s(user.site, cluster)[devices].clip(max=1e9)

    def setup(self, cluster: Cluster) -> None:
        self._nearer = lru_cache(4096)(partial(_nearer, cluster, self.gain_s))

    def revise(self, queue: Queue, cluster: Cluster) -> Iterator[Migrate]:
        for job, _, holds in cluster.running():
            if not (user := cluster.user(job)) or user.position is None:
                continue
            score = self._nearer(user.site, *[hold.device for hold in holds])
            if score and (best := cluster.pack(job, score=score)):
                yield Migrate(job, best.devices, reason="its user has moved")


def _latency_s(site: int, cluster: Cluster) -> Floats:
    """From a site to each device."""
    return cluster.transfer_s(((int(site), 0.0),))


def _nearer(
    cluster: Cluster, gain_s: float, site: int, *held: int
) -> Callable[[Resources, Ints], Floats] | None:
    """A score that refuses all devices but those clearly nearer to a site than the `held` ones. None if none is."""
    latency_s = _latency_s(site, cluster)
    reachable = sum(_latency_s(cluster.site[device], cluster) for device in held) < math.inf
    nearer = reachable & (latency_s < latency_s[list(held)].max() - gain_s - EPS)
    scores = np.where(nearer, -latency_s, -np.inf)
    return (lambda size, devices: scores[devices]) if nearer.any() else None
