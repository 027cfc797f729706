"""A workload's predictor during a run: asked in batches, and told of outcomes only when that is fair."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.model.arrays import Floats
from sim.model.columns import TARGETS, Columns
from sim.model.draws import keys
from sim.model.job import Prediction
from sim.prediction.calibrated import Calibrated
from sim.world.workload import Workload, submitted

AHEAD = 4096
"""A predictor that does not learn is asked for at least so many tasks at once."""


class Predictions:
    """Keeps every prediction, so that the run can score them."""

    def __init__(
        self, predictor: Calibrated, asked: Sequence[float | None], workload: Workload, capacity: Floats
    ) -> None:
        """`asked` are the scheduler's names for the predictor's levels."""
        self.predictor, self.asked = predictor, asked
        self.learns = predictor.learns
        """False if a task's prediction is the same whenever it is made, so that batches may have any size."""
        tasks = workload.trace.tasks
        ids = keys(0, "task", tasks["key"], tasks.groupby("number").cumcount())
        self.tasks = Columns.of(submitted(tasks, ids, capacity).assign(**workload.trace.outcomes()))
        self.made = np.full((len(tasks), len(asked), len(TARGETS)), np.nan)
        self.own = np.zeros((len(tasks), len(TARGETS)), bool)
        """Where the predictor gave a figure of its own."""
        # A repeated job's outcome is withheld until its last copy has been predicted, and then shown once.
        self._source = tasks["source"].to_numpy()
        self._last_copy = pd.Series(tasks.index).groupby(self._source).transform("max").to_numpy()
        self._truncated = tasks["done_s"].to_numpy() > 0
        self._shown: dict[int, int] = {}
        self._ids, self._number = ids, tasks["number"].to_numpy()
        self._predicted, self._told_s = 0, 0.0
        self._outcomes: list[tuple[int, float, float]] = []

    def started(self, tasks: range, now: float) -> None:
        if calibration := self.predictor.calibration:
            for task in tasks:
                calibration.started(self._ids.item(task), now)

    def stopped(self, tasks: range) -> None:
        """The job of these tasks has lost its devices, and may start again."""
        if calibration := self.predictor.calibration:
            for task in tasks:
                calibration.stopped(self._ids.item(task))

    def ended(self, task: int, now: float, memory_at_kill: float = np.nan) -> None:
        if not self.learns:
            return
        fair = self._last_copy.item(task) < self._predicted and not self._truncated.item(task)
        number = self._number.item(task)
        if fair and self._shown.setdefault(self._source.item(task), number) == number:
            self._outcomes.append((task, now, memory_at_kill))
        elif math.isnan(memory_at_kill):
            self.predictor.forget([self._ids.item(task)])

    def batch(self, start: int, stop: int) -> list[dict[float | None, Prediction]]:
        """Predict the tasks in this range, with the model as it stands after all that has ended so far."""
        self._observe()
        if stop > self._predicted:
            first = max(start, self._predicted)
            self._predicted = last = stop if self.learns else min(stop + AHEAD, len(self.made))
            tasks = self.tasks.take(np.arange(first, last))
            self.made[first:last], self.own[first:last] = self.predictor.predict(tasks)
        return self._as_asked(start, stop)

    def again(self, tasks: range, now: float, batch_s: float) -> list[dict[float | None, Prediction]]:
        """Predict some waiting tasks anew. The model still learns at most once in a batch's time."""
        if now >= self._told_s + batch_s:
            self._observe()
        # Where `load` repeats a job, the model may by now have been shown the outcome of another copy.
        if self.learns and self._source.item(tasks.start) not in self._shown:
            rows = np.array(tasks)
            self.made[rows], self.own[rows] = self.predictor.predict(self.tasks.take(rows))
        return self._as_asked(tasks.start, tasks.stop)

    def _observe(self) -> None:
        if self._outcomes:
            self.predictor.observe(self._news())
            self._told_s, self._outcomes = self._outcomes[-1][1], []

    def _as_asked(self, start: int, stop: int) -> list[dict[float | None, Prediction]]:
        return [
            dict(zip(self.asked, map(Prediction._make, task), strict=True))
            for task in self.made[start:stop].tolist()
        ]

    def _news(self) -> Columns:
        """The tasks that have ended since the last batch. A killed task shows only its memory at the kill."""
        rows, ended_s, memory = map(np.array, zip(*self._outcomes, strict=True))
        tasks, killed = self.tasks.take(rows), ~np.isnan(memory)
        for target in TARGETS if np.count_nonzero(killed) else ():
            tasks[target][killed] = memory[killed] if target == "memory_peak" else np.nan
        return Columns({**tasks.columns, "ended_s": ended_s.astype(float), "killed": killed})
