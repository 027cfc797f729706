"""Predictors say what a submitted task will use and how long it will run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats
from sim.model.columns import SUBMITTED, TARGETS, Columns
from sim.model.plugin import Model, overrides


class Predictor(Model, ABC):
    """Says what a submitted task will use, and how long it will run. Each workload gets a predictor of its own.

    Tables have one row a task, with figures per instance in seconds, cores, GB and GPUs.

    - Known at submission: `id`, the `job`'s name, `submit_s`, `instances`, `cpu_request`, `memory_request`,
      `gpu_request` (0 for none), `duration_request` (NaN for none), `user`, `group`, `role` ("" for unknown),
      the mean `cpu_capacity` and `memory_capacity` of the workload's devices (NaN where there are no pools),
      and the columns that the workload lists under `features`, which `sim.features(tasks)` names.
    - Known once a task has ended: the `TARGETS` (NaN where not known), `ended_s` and `killed`. A killed
      task shows only its memory at the kill, as `memory_peak`, and is seen again when it finishes.
    """

    needs_calibration: bool = True
    """False for a predictor whose quantiles are known to hold as they are, as the exact oracle's do."""

    def fit(self, tasks: pd.DataFrame) -> None:
        """Learn from finished tasks, in order of submission. There may be none."""

    @abstractmethod
    def predict(self, tasks: pd.DataFrame, quantile: float | None = None) -> pd.DataFrame:
        """One row a task and a column for any of the `TARGETS`. The request stands in for the rest, and for NaN.

        A point predictor may ignore `quantile`: the simulator calibrates whatever the predictor returns.
        A row's prediction must not depend on the other rows, since some of those tasks lie in the future.
        """

    def observe(self, tasks: pd.DataFrame) -> None:
        """Learn from the tasks that have ended since the last call, in the order they ended."""


class ArrayPredictor(Predictor):
    """A predictor that works on NumPy arrays, so that a run builds no DataFrame for it.

    Write the methods that end in `_arrays`. `fit`, `predict` and `observe` call those, and take DataFrames.
    """

    @staticmethod
    def of(predictor: Predictor) -> "ArrayPredictor":
        """Any predictor with the methods for arrays. Use this to consult one predictor from another."""
        methods = ArrayPredictor.fit, ArrayPredictor.predict, ArrayPredictor.observe
        if isinstance(predictor, ArrayPredictor) and not any(overrides(predictor, each) for each in methods):
            return predictor
        return _ThroughFrames(predictor)

    @property
    def trains(self) -> bool:
        """Whether the training tasks can change a prediction. By default, whether `fit_arrays` is written."""
        return overrides(self, ArrayPredictor.fit_arrays)

    @property
    def learns(self) -> bool:
        """Whether outcomes in a run can change a prediction. By default, whether `observe_arrays` is written."""
        return overrides(self, ArrayPredictor.observe_arrays)

    def fit_arrays(self, tasks: Columns) -> None:
        """Learn from finished tasks, in order of submission. There may be none."""

    @abstractmethod
    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        """For any of the `TARGETS`, an array of quantiles × tasks, or one figure a task for all the quantiles.

        A quantile of None asks for the predictor's best guess. The rules of `Predictor.predict` hold here too.
        """

    def observe_arrays(self, tasks: Columns) -> None:
        """Learn from the tasks that have ended since the last call, in the order they ended."""

    def fit(self, tasks: pd.DataFrame) -> None:
        self.fit_arrays(Columns.of(tasks))

    def predict(self, tasks: pd.DataFrame, quantile: float | None = None) -> pd.DataFrame:
        answer = self.predict_arrays(Columns.of(tasks), [quantile])
        return pd.DataFrame({target: np.ravel(values) for target, values in answer.items()}, tasks.index)

    def observe(self, tasks: pd.DataFrame) -> None:
        self.observe_arrays(Columns.of(tasks))


class _ThroughFrames(ArrayPredictor):
    """Builds the DataFrames that a predictor wants, and reads its answers back into arrays."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    @property
    def trains(self) -> bool:
        return overrides(self.predictor, Predictor.fit)

    @property
    def learns(self) -> bool:
        return overrides(self.predictor, Predictor.observe)

    def fit_arrays(self, tasks: Columns) -> None:
        self.predictor.fit(tasks.frame())

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        frame, answer = tasks.frame(), dict[str, Floats]()
        for row, quantile in enumerate(quantiles):
            table = self.predictor.predict(frame.copy(deep=False), quantile)
            for target, values in _by_target(table, len(tasks), 1, "a DataFrame").items():
                answer.setdefault(target, np.full((len(quantiles), len(tasks)), np.nan))[row] = values
        return answer

    def observe_arrays(self, tasks: Columns) -> None:
        if self.learns:
            self.predictor.observe(tasks.frame())


def figures_of(predictor: ArrayPredictor, tasks: Columns, quantiles: Sequence[float | None]) -> Floats:
    """The predictor's answer as tasks × quantiles × targets, with NaN wherever it gave no figure."""
    figures = np.full((len(tasks), len(quantiles), len(TARGETS)), np.nan)
    answer, by_target = predictor.predict_arrays(tasks, quantiles), figures.T
    for target, values in _by_target(answer, len(figures), len(quantiles), "a dict").items():
        by_target[TARGETS.index(target)] = values
    return figures


def _by_target(table: object, tasks: int, quantiles: int, wanted: str) -> dict[str, Floats]:
    """The targets in a predictor's answer, which should be of the type that `wanted` names."""
    if not isinstance(table, dict | pd.DataFrame | Mapping):
        raise ContinuumError(
            f"it must return {wanted} with some of {', '.join(TARGETS)}, not {type(table).__name__}"
        )
    found = {}
    for column in table:
        if column in TARGETS:
            found[column] = values = np.asarray(_in_order(table[column]), float)
            if values.shape not in ((quantiles, tasks), (tasks,)):
                gave = f"an array of shape {values.shape}" if values.ndim > 1 else f"{values.size} values"
                raise ContinuumError(f"it gave {gave} of {column} for {tasks} tasks")
        elif column not in SUBMITTED:
            raise ContinuumError(f"'{column}' is not a target. {suggest(column, TARGETS)}")
    return found


def _in_order(column: object) -> object:
    """A Series that grouping or sorting has shuffled still carries each task's row number."""
    if not isinstance(column, pd.Series) or column.index.is_monotonic_increasing:
        return column
    return column.sort_index() if set(column.index) == set(range(len(column))) else column
