"""A table whose rows come and go."""

from collections.abc import Sequence

import numpy as np


class Rows:
    """A row keeps its number until it is removed. Those not in use hold the value `vacant`."""

    def __init__(self, columns: int, vacant: float) -> None:
        self.table, self._vacant = np.full((1, columns), vacant), vacant
        self._unused = [0]

    def add(self, values: Sequence[float]) -> int:
        if not self._unused:
            self._unused = list(range(2 * len(self.table) - 1, len(self.table) - 1, -1))
            self.table = np.concatenate([self.table, np.full_like(self.table, self._vacant)])
        self.table[row := self._unused.pop()] = values
        return row

    def remove(self, row: int) -> None:
        self.table[row] = self._vacant
        self._unused.append(row)
