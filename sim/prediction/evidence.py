"""What the latest finished tasks of each kind have shown, and the quantiles that follow from so few values.

A *sample* is a sorted array of values, followed by NaN in its unused places. An empty sample's figures are NaN.
"""

import math
from collections.abc import Hashable

import numpy as np

from sim.model.arrays import Floats, kernel

USUAL_TAIL, HEAVIEST_TAIL = 0.12, 1.0
"""The scale of the tail that is assumed before a sample shows its own, and the largest scale that is believed."""
SORTED, AS_ADDED = range(2)


class Evidence:
    """The latest `length` matrices of one `shape` for each kind.

    A kind's record is an array of rows × columns × 2 × places. For each cell of the matrix, the record holds a
    sample (`SORTED`) and the same values in a ring (`AS_ADDED`). Records grow as needed, since most kinds are rare.
    """

    def __init__(self, length: int, shape: tuple[int, int]) -> None:
        self.length, self._empty = length, np.full((*shape, 2, 1), np.nan)
        self._records: dict[Hashable, Floats] = {}
        self._added: dict[Hashable, int] = {}

    def __contains__(self, kind: Hashable) -> bool:
        return kind in self._records

    def __getitem__(self, kind: Hashable) -> Floats:
        return self._records.get(kind, self._empty)

    def __deepcopy__(self, memo: object) -> "Evidence":
        """Every run takes a copy. Left to itself, `deepcopy` would visit each part of each key."""
        copy = Evidence(self.length, self._empty.shape[:2])
        copy._records = {kind: record.copy() for kind, record in self._records.items()}
        copy._added = dict(self._added)
        return copy

    def add(self, kind: Hashable, values: Floats) -> None:
        added = self._added.get(kind, 0)
        if not added or added == self._records[kind].shape[-1] < self.length:
            grown = np.full((*self._empty.shape[:-1], min(2 * added or 1, self.length)), np.nan)
            grown[..., :added] = self[kind]
            self._records[kind] = grown
        _store(self._records[kind], added % self.length, values)
        self._added[kind] = added + 1


@kernel
def _store(record: Floats, place: int, values: Floats) -> None:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            old, new = record[row, column, AS_ADDED, place], values[row, column]
            record[row, column, AS_ADDED, place] = new = new if math.isfinite(new) else np.nan
            if not (old == new or (math.isnan(old) and math.isnan(new))):
                _replace(record[row, column, SORTED], old, new)


@kernel
def _replace(sample: Floats, old: float, new: float) -> None:
    """Either value may be NaN, which stands for an unused place."""
    start, goal = _below(sample, old), _below(sample, new)
    if goal > start:
        goal -= 1
        for place in range(start, goal):
            sample[place] = sample[place + 1]
    else:
        for place in range(start, goal, -1):
            sample[place] = sample[place - 1]
    sample[goal] = new


@kernel
def _below(sample: Floats, value: float) -> int:
    """How many of the sample's values lie below `value`. All of them lie below NaN."""
    low, high, limit = 0, len(sample), math.inf if math.isnan(value) else value
    while low < high:
        middle = (low + high) // 2
        if sample[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _at(sample: Floats, rank: int) -> float:
    """Counted from 1."""
    return float(sample[rank - 1 if rank else 0])


@kernel
def count(sample: Floats) -> int:
    return _below(sample, np.nan)


@kernel
def most(sample: Floats) -> float:
    return _at(sample, count(sample))


@kernel
def spread(sample: Floats) -> float:
    """The mean distance from the median, or 0 for an empty sample."""
    size, total = count(sample), 0.0
    for place in range(size):
        total += abs(sample[place] - sample[(size - 1) // 2])
    return total / max(size, 1)


@kernel
def quantile(sample: Floats, miss: float) -> float:
    """The value that the share `miss` of further values would exceed, as far as the sample reaches."""
    size = count(sample)
    rank = (1 - miss) * (size + 1)
    whole = int(rank)
    below, above = _at(sample, min(whole, size)), _at(sample, min(whole + 1, size))
    return below + (rank - whole) * (above - below)


@kernel
def bound(sample: Floats, miss: float) -> float:
    """Like `quantile`, but beyond the sample too: the largest of n values is still exceeded once in n + 1 times.

    Further out, the tail is taken to be exponential, at the scale of the sample's top quarter.
    """
    size, within = count(sample), quantile(sample, miss)
    if not size or miss * (size + 1) >= 1:
        return within
    top, excess = min((size + 3) // 4, size - 1), 0.0
    for place in range(size - top, size):
        excess += sample[place] - sample[size - top - 1]
    return within - min((USUAL_TAIL + excess) / (1 + top), HEAVIEST_TAIL) * math.log(miss * (size + 1))
