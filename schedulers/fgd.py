"""Fragmentation gradient descent (Weng et al., ATC 2023)."""

import math
from collections import Counter

import numpy as np

from schedulers.shared.measures import ties_broken
from sim import EPS, Cluster, Floats, Greedy, Ints, Job, Resources, kernel

TYPICAL = 0.95
"""The commonest shapes that make up this share of the instances are the typical ones."""
MOST_SHAPES = 100
RELEARN = 1.02
"""They are chosen afresh once the jobs seen have grown by this factor."""


class Fgd(Greedy):
    """The device where the idle GPU that typical tasks could not use grows least."""

    parts = {"place": "least fragmentation"}

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._counts: Counter[tuple[float, float]] = Counter()
        self._shapes, self._learnt_from = np.zeros((0, 3)), 0

    def on_arrival(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> None:
        if job.id not in self._seen:
            self._seen.add(job.id)
            for task, size in zip(job.tasks, sizes, strict=True):
                self._counts[round(size.gpu, 2), math.ceil(size.cpu)] += task.instances
            if len(self._seen) >= RELEARN * self._learnt_from:
                self._shapes, self._learnt_from = typical_shapes(self._counts), len(self._seen)

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        """In whole points. Near ties then go to the same few devices, which keeps the others whole."""
        cards = growth(self._shapes, cluster.free, cluster.cards, devices, size.cpu, size.gpu)
        return ties_broken(np.floor(100 / (1 + np.exp(cards)) + EPS), devices, cluster)


def typical_shapes(counts: Counter[tuple[float, float]]) -> Floats:
    """Rows of GPUs, cores and weight, sorted by GPUs."""
    shapes = np.array([(*shape, count) for shape, count in counts.most_common(MOST_SHAPES)], float)
    shapes = shapes[: np.searchsorted(shapes[:, 2].cumsum(), TYPICAL * counts.total()) + 1]
    shapes[:, 2] /= shapes[:, 2].sum()
    return shapes[shapes[:, 0].argsort(kind="stable")]


@kernel
def fragmentation(shapes: Floats, cores: float, cards: Floats) -> float:
    """The idle GPU on one device that a typical task could not use."""
    unusable, usable, last = float(cards.sum()), 0.0, 0.0
    for shape in range(len(shapes)):
        gpu = shapes[shape, 0]
        if gpu != last:
            usable, fitting, last = 0.0, 0, gpu
            for idle in cards:
                if idle + EPS >= min(gpu, 1.0):
                    usable, fitting = usable + idle, fitting + 1
            usable *= fitting >= gpu
        if shapes[shape, 1] <= cores + EPS:
            unusable -= shapes[shape, 2] * usable
    return unusable


@kernel
def growth(shapes: Floats, free: Floats, cards: Floats, devices: Ints, cpu: float, gpu: float) -> Floats:
    """How much one more instance would add to each device's fragmentation."""
    added, after = np.zeros(len(devices)), np.empty(cards.shape[1])
    for i, device in enumerate(devices):
        if free[device, 2] < EPS:
            continue
        for card in range(len(after)):
            after[card] = cards[device, card]
        for _ in range(math.ceil(gpu)):  # as the engine does: the fullest GPU that holds it
            best = -1
            for card in range(len(after)):
                if after[card] + EPS >= min(gpu, 1.0) and (best < 0 or after[card] < after[best]):
                    best = card
            after[best] -= min(gpu, 1.0)
        before = fragmentation(shapes, free[device, 0], cards[device])
        added[i] = fragmentation(shapes, free[device, 0] - cpu, after) - before
    return added
