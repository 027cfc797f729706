"""Which counts of devices to try next: a bisection that also looks past the edge that it finds."""

from collections.abc import Mapping
from typing import NamedTuple

LOOKS = 3
"""A metric is seldom quite monotonic, so a count is the fewest only once this many smaller ones have failed."""
SPACING = 0.01
"""Those lie this part of the pool apart, and at least one device."""


class Counts(NamedTuple):
    """The counts that a search may try."""

    least: int
    written: int
    most: int

    def next(self, enough: Mapping[int, bool]) -> list[int]:
        """Given whether each count that was tried is `enough`. Empty once the search is over."""
        if not enough:
            return [self.written]
        fewest = min((count for count in enough if enough[count]), default=None)
        if fewest is None:
            return self._larger(max(enough)) or self._below(self.written, enough)
        failed = max((count for count in enough if count < fewest), default=self.least - 1)
        return [(fewest + failed) // 2] if fewest - failed > 1 else self._below(fewest, enough)

    @property
    def _step(self) -> int:
        return max(round(SPACING * self.written), 1)

    def _larger(self, largest: int) -> list[int]:
        """Each try doubles what is added to the pool."""
        larger = self.written + max(2 * (largest - self.written), self._step, self.written // 8)
        return [min(larger, self.most)] * (largest < self.most)

    def _below(self, count: int, tried: Mapping[int, bool]) -> list[int]:
        below = (count - look * self._step for look in range(1, LOOKS + 1))
        return [each for each in below if each >= self.least and each not in tried]
