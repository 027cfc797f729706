"""Quantiles that hold, for any predictor: conformal calibration that adapts online.

Each finished task gives a score, log(actual ÷ predicted). A quantile is the predictor's own figure times a
quantile of the recent scores. Its level moves up after each miss and a little down after each hit (adaptive
conformal inference, Gibbs and Candès 2021), so that the share of misses tends to what was asked for.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats
from sim.model.columns import REQUESTS, SUBMITTED, TARGETS, features
from sim.plugins.guard import blame
from sim.plugins.predictor import Predictor

WINDOW = 2000
STEP = 0.02
"""How far one miss moves the level, as a share of the rate of misses that was asked for."""
MOST_GAIN = 0.25
"""One batch moves the level by at most this part of its error, or large batches would make it swing."""
ROUNDING = 1 + 1e-9


class Conformal:
    """The correction for one target at one level."""

    def __init__(self, quantile: float) -> None:
        self.quantile = self.level = quantile
        self.scores = np.empty(0)
        self.offset = 0.0

    def update(self, scores: Floats, misses: int) -> None:
        rate = 1 - self.quantile
        room = min(rate, self.quantile)
        step = min(STEP * room, MOST_GAIN / len(scores))
        self.level = min(max(self.level + step * (misses - rate * len(scores)), 0), 1 + room)
        self.scores = np.concatenate([self.scores, scores])[-max(WINDOW, int(10 / room)) :]
        if len(self.scores) >= 20:  # fewer say less than the predictor does
            rank = min(int(self.level * (len(self.scores) + 1)), len(self.scores) - 1)
            self.offset = float(np.partition(self.scores, rank)[rank])


class Calibrated:
    """A predictor as the simulator consults it: checked, completed from the requests, and calibrated."""

    def __init__(
        self, predictor: Predictor, label: str, levels: Sequence[float | None], calibrate: bool
    ) -> None:
        self.predictor, self.label, self.levels = predictor, label, list(levels)
        self.corrections = {
            (i, j): Conformal(level)
            for i, level in enumerate(levels)
            if level and calibrate
            for j in range(len(TARGETS))
        }
        self.trained_on: int | None = None
        """How many tasks it was fitted on. None if it needs no fitting."""
        self.answered = np.zeros(len(TARGETS), bool)
        """The targets that it has ever given a figure of its own for. Only those are scored as its."""
        self.own = np.zeros((0, len(TARGETS)), bool)
        """Tasks × targets: where it gave a figure of its own in the last call of `predict`."""
        self._open: dict[int, Floats] = {}

    @property
    def learns(self) -> bool:
        """Whether outcomes change what it predicts."""
        return bool(self.corrections) or type(self.predictor).observe is not Predictor.observe

    def predict(self, tasks: pd.DataFrame) -> Floats:
        """Tasks × levels × targets. `tasks` may hold outcomes, but only an oracle is shown them."""
        asked = np.column_stack(
            [tasks[REQUESTS[t]] if t in REQUESTS else np.full(len(tasks), np.nan) for t in TARGETS]
        )
        columns = [*SUBMITTED, *features(tasks), *TARGETS * self.predictor.oracle]
        shown = tasks[columns].reset_index(drop=True)
        with blame(self.label, "to predict"):
            tables = [self.predictor.predict(shown.copy(deep=False), level) for level in self.levels]
            raw = np.stack([checked(table, len(tasks)) for table in tables], axis=1)
        self.own = np.asarray(np.isfinite(raw).any(axis=1))
        self.answered |= self.own.any(axis=0)
        raw = np.where(np.isnan(raw), asked[:, None], raw)
        if not self.corrections:
            return raw
        offsets = np.zeros(raw.shape[1:])
        for place, correction in self.corrections.items():
            offsets[place] = correction.offset
        floor = np.broadcast_to(_floor(asked)[:, None], raw.shape)
        given = np.maximum(raw + np.nan_to_num(raw + floor) * np.expm1(offsets), 0)
        self._open.update(zip(shown["id"].tolist(), np.stack([raw, given, floor], axis=1), strict=True))
        return np.asarray(given)

    def observe(self, tasks: pd.DataFrame) -> None:
        if self.corrections:
            self._score(tasks)
        with blame(self.label, "to observe"):
            self.predictor.observe(tasks.reset_index(drop=True))

    def forget(self) -> None:
        """Drop the predictions that still await an outcome, where none will come."""
        self._open.clear()

    def _score(self, tasks: pd.DataFrame) -> None:
        ids, killed = tasks["id"].tolist(), tasks["killed"].tolist()
        rows = [row for row, key in enumerate(ids) if key in self._open and not killed[row]]
        if not rows:
            return
        raw, given, floor = np.stack([self._open.pop(ids[row]) for row in rows], axis=1)
        actual = np.column_stack([tasks[target] for target in TARGETS])[rows, None]
        scores, missed = np.log((actual + floor) / (raw + floor)), actual > given * ROUNDING
        for (i, j), correction in self.corrections.items():
            if (known := np.isfinite(scores[:, i, j])).any():
                correction.update(scores[known, i, j], int(missed[known, i, j].sum()))


def _floor(asked: Floats) -> Floats:
    """Added to both sides of a score, so that zeros have one. NaN for a GPU that was not requested."""
    cpu, memory, gpu = asked[:, :3].T / 100
    gpu = np.where(gpu > 0, gpu, np.nan)
    return np.column_stack(
        [np.maximum(cpu, 1e-9), np.maximum(memory, 1e-9), gpu, gpu * 16, np.ones(len(asked))]
    )


def checked(table: object, tasks: int) -> Floats:
    """A predictor's table as tasks × targets, with NaN wherever it gave no figure."""
    if not isinstance(table, pd.DataFrame | Mapping):
        raise ContinuumError(
            f"it must return a DataFrame with some of {', '.join(TARGETS)}, not {type(table).__name__}"
        )
    figures = np.full((tasks, len(TARGETS)), np.nan)
    for column in table:
        if column in TARGETS:
            values = np.asarray(_in_order(table[column]), float)
            if values.shape != (tasks,):
                raise ContinuumError(f"it gave {values.size} values of {column} for {tasks} tasks")
            np.copyto(figures[:, TARGETS.index(column)], np.maximum(values, 0), where=np.isfinite(values))
        elif column not in SUBMITTED:
            raise ContinuumError(f"'{column}' is not a target. {suggest(column, TARGETS)}")
    return figures


def _in_order(column: object) -> object:
    """A Series that grouping or sorting has shuffled still carries each task's row number."""
    if not isinstance(column, pd.Series) or column.index.is_monotonic_increasing:
        return column
    return column.sort_index() if set(column.index) == set(range(len(column))) else column
