"""What the latest finished tasks of each kind have shown, and the quantiles that follow from so few."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from sim.model.arrays import Floats

USUAL_TAIL, HEAVIEST_TAIL = 0.12, 1.0
"""The scale of the tail that is assumed before a sample shows its own, and the largest that is believed."""


class Sample:
    """The logarithms that several kinds have shown. Each figure has a row a kind, and is NaN for one with none."""

    def __init__(self, values: Floats) -> None:
        """Kinds × values × any further axes, sorted along the values with NaN at the end."""
        self.values = values
        self.count = np.isfinite(values).sum(axis=1)
        self.least, self.most = values[:, 0], self._at(self.count)

    @property
    def spread(self) -> Floats:
        """The mean distance from the median."""
        distance = np.abs(self.values - self._at((self.count + 1) // 2)[:, None])
        return np.asarray(np.fmax(distance, 0).sum(axis=1) / np.maximum(self.count, 1))

    def quantile(self, miss: Floats) -> Floats:
        """The value that the share `miss` of further values would exceed, as far as the sample reaches."""
        whole, part = np.divmod((1 - miss) * (self.count + 1), 1)
        below = self._at(whole)
        return np.asarray(below + part * (self._at(whole + 1) - below))

    def bound(self, miss: Floats) -> Floats:
        """The same, but beyond the sample too, since the largest of n values is still exceeded once in n + 1 times.

        Further out, the tail is taken to be exponential, at the scale of the sample's top quarter.
        """
        top = np.maximum(np.minimum(np.ceil(self.count / 4), self.count - 1), 0)
        excess = np.fmax(self.values - self._at(self.count - top)[:, None], 0).sum(axis=1)
        tail = np.minimum((USUAL_TAIL + excess) / (1 + top), HEAVIEST_TAIL)
        return np.asarray(self.quantile(miss) + tail * np.maximum(-np.log(miss * (self.count + 1)), 0))

    def _at(self, rank: Floats) -> Floats:
        """Counted from 1."""
        index = np.maximum(np.minimum(rank, self.count).astype(int) - 1, 0)
        return np.take_along_axis(self.values, index[:, None], axis=1)[:, 0]


class Evidence:
    """The latest `length` arrays of one `shape` for each kind."""

    def __init__(self, length: int, shape: tuple[int, ...]) -> None:
        self.length, self._none = length, np.empty((0, *shape))
        self._rows: dict[Hashable, Floats] = {}
        self._sorted: dict[Hashable, Floats] = {}

    def __contains__(self, kind: Hashable) -> bool:
        return kind in self._rows

    def __deepcopy__(self, memo: object) -> "Evidence":
        """Every run takes a copy. The arrays never change, so the copies share them."""
        copy = Evidence(self.length, self._none.shape[1:])
        copy._rows = dict(self._rows)
        return copy

    def add(self, kinds: Sequence[Hashable], rows: Floats) -> None:
        """A row whose kind is None is left out."""
        by_kind = defaultdict(list)
        for row, kind in enumerate(kinds):
            by_kind[kind].append(row)
        by_kind.pop(None, None)
        for kind, own in by_kind.items():
            earlier = self._rows.get(kind, self._none)
            self._rows[kind] = np.concatenate([earlier, rows[own[-self.length :]]])[-self.length :]
            self._sorted.pop(kind, None)

    def of(self, kinds: Sequence[Hashable]) -> Floats:
        """As `Sample` takes them."""
        for kind in kinds:
            if kind in self._rows and kind not in self._sorted:
                self._sorted[kind] = np.sort(self._rows[kind], axis=0)
        found = [self._sorted.get(kind, self._none) for kind in kinds]
        values = np.full((len(kinds), max([1, *map(len, found)]), *self._none.shape[1:]), np.nan)
        for padded, own in zip(values, found, strict=True):
            padded[: len(own)] = own
        return values
