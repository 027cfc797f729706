"""The columns of task tables, and such a table as plain arrays."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.arrays import Floats, Ints

TARGETS = ("cpu_use", "memory_peak", "gpu_use", "gpu_memory_peak", "duration_s")
"""What predictors predict."""

REQUESTS = {
    "cpu_use": "cpu_request",
    "memory_peak": "memory_request",
    "gpu_use": "gpu_request",
    "duration_s": "duration_request",
}
"""The user's own figure for each target that has one."""

SUBMITTED = (
    "id",
    "job",
    "submit_s",
    "instances",
    *REQUESTS.values(),
    "user",
    "group",
    "role",
    "cpu_capacity",
    "memory_capacity",
)
"""What a predictor may know of a task that has not ended, besides the workload's `features`."""

OUTCOMES = (*TARGETS, "ended_s", "killed")
"""What a predictor also learns of a task once the task has ended."""

ROUNDING = 1 + 1e-9
"""Use exceeds a figure only if it is more than this many times the figure."""

FEATURE = "feature:"
"""In a trace, the prefix of each of a workload's `features`, so that no feature hides a built-in column."""

USES = ("cpu_use", "memory_use", "memory_peak", "gpu_use", "gpu_memory_peak")

MODELLED = ("cpu_modelled", "memory_modelled", "gpu_modelled")
"""Whether a row of instances requests a resource whose use was not measured."""

_TEXT = pd.StringDtype("python", np.nan)  # on a few rows, Arrow's texts cost more than predicting does


class Columns:
    """A table as one NumPy array for each column. On a few rows it is far quicker than a DataFrame.

    `table["user"]` is a column, and `len(table)` the number of rows. A column of text has the type `object`.
    """

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self.columns = columns
        """The arrays, by name."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """The columns of a DataFrame, without its index."""
        return cls({str(name): _as_array(column) for name, column in table.items()})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def take(self, rows: Ints) -> Self:
        """A copy of the rows with these numbers."""
        return type(self)({name: column[rows] for name, column in self.columns.items()})

    def numbers(self, names: Iterable[str]) -> Floats:
        """The named columns as a new array of rows × columns."""
        return np.array([self.columns[name] for name in names], float).T.copy()

    def frame(self) -> pd.DataFrame:
        """A copy of the table as a DataFrame."""
        columns = {
            name: pd.array(column, _TEXT) if column.dtype == object else column.copy()
            for name, column in self.columns.items()
        }
        return pd.DataFrame(columns, copy=False)


def _as_array(column: "pd.Series[Any]") -> NDArray[Any]:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    # Equal texts share one object, or a large trace would hold millions of copies of a few names.
    codes, texts = pd.factorize(column, use_na_sentinel=False)
    return np.asarray(texts, object)[codes]


def features(tasks: pd.DataFrame | Columns) -> list[str]:
    """The columns of a predictor's table that the workload lists under `features`. Each holds numbers or text."""
    return [name for name in tasks.columns if name not in _BUILT_IN]


_BUILT_IN = frozenset((*SUBMITTED, *OUTCOMES))


def requests(tasks: Columns) -> Floats:
    """Tasks × targets: the user's own figure, or NaN."""
    asked = np.empty((len(tasks), len(TARGETS)))
    for place, target in enumerate(TARGETS):
        asked[:, place] = tasks.columns[REQUESTS[target]] if target in REQUESTS else np.nan
    return asked
