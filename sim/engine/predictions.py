"""A workload's predictor during a run: asked in batches, and told of outcomes only when that is fair."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.model.arrays import Floats
from sim.model.columns import TARGETS, Columns
from sim.model.devices import Devices
from sim.model.draws import keys
from sim.model.job import Prediction
from sim.prediction.calibrated import Calibrated
from sim.world.workload import Workload, mean_capacity, submitted

AT_ONCE = 4096
"""A predictor that does not learn is asked for so many tasks at a time."""


def task_table(workload: Workload, devices: Devices) -> Columns:
    """The workload's tasks as a predictor sees them once they have ended."""
    tasks = workload.trace.tasks
    ids = keys(0, "task", tasks["key"], tasks.groupby("number").cumcount())
    known = submitted(tasks, ids, mean_capacity(workload.source, devices))
    return Columns.of(known.assign(**workload.trace.outcomes()))


def figures_ahead(predictor: Calibrated, tasks: Columns) -> Floats | None:
    """The predictor's own figures for all tasks, unless it learns. Its calibration may still do so."""
    if predictor.in_arrays.learns or not len(tasks):
        return None
    parts = np.split(np.arange(len(tasks)), range(AT_ONCE, len(tasks), AT_ONCE))
    return np.concatenate([predictor.own_figures(tasks.take(rows)) for rows in parts])


class Predictions:
    """Keeps every prediction, so that the run can score them."""

    def __init__(
        self,
        predictor: Calibrated,
        asked: Sequence[float | None],
        workload: Workload,
        tasks: Columns,
        ahead: Floats | None,
        batch_s: float,
    ) -> None:
        """`asked` are the scheduler's names for the predictor's levels. `ahead` are the tasks' `figures_ahead`."""
        self.predictor, self.asked, self.tasks = predictor, asked, tasks
        self._ahead, self.batch_s = ahead, batch_s
        self.learns = predictor.learns
        """False if a task's prediction is the same whenever it is made, so that batches may have any size."""
        self.made = np.full((len(tasks), len(asked), len(TARGETS)), np.nan)
        self.own = np.zeros((len(tasks), len(TARGETS)), bool)
        """Where the predictor gave a figure of its own."""
        # A repeated job's outcome is withheld until its last copy has been predicted, and then shown once.
        table = workload.trace.tasks
        self._source = table["source"].to_numpy()
        self._last_copy = pd.Series(table.index).groupby(self._source).transform("max").to_numpy()
        self._truncated = table["done_s"].to_numpy() > 0
        self._shown: dict[int, int] = {}
        self._ids, self._number = tasks["id"], table["number"].to_numpy()
        self._predicted, self._told_s = 0, 0.0
        self._batch: list[dict[float | None, Prediction]] = []
        """The last batch's predictions. Its tasks lie just before the task `_predicted`."""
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

    def of(self, task: int) -> dict[float | None, Prediction]:
        """For a task that arrives now. Tasks arrive in order."""
        if task >= self._predicted:
            self._predict_batch(task)
        return self._batch[task - self._predicted]

    def _predict_batch(self, start: int) -> None:
        """With the model as it stands after all that has ended so far."""
        self._observe()
        if self.learns:
            times = self.tasks["submit_s"]
            stop = int(times.searchsorted(times.item(start) + self.batch_s, "right"))
        else:
            stop = min(start + AT_ONCE, len(self.made))
        self._predict(start, stop)
        self._predicted, self._batch = stop, self._as_asked(start, stop)

    def again(self, tasks: range, now: float) -> list[dict[float | None, Prediction]]:
        """Predict some waiting tasks anew. The model still learns at most once in a batch's time."""
        if now >= self._told_s + self.batch_s:
            self._observe()
        # Where `load` repeats a job, the model may by now have been shown the outcome of another copy.
        if self.learns and self._source.item(tasks.start) not in self._shown:
            self._predict(tasks.start, tasks.stop)
        return self._as_asked(tasks.start, tasks.stop)

    def _predict(self, start: int, stop: int) -> None:
        tasks, figures = self.tasks.take(np.arange(start, stop)), self._ahead
        made = self.predictor.predict(tasks, None if figures is None else figures[start:stop])
        self.made[start:stop], self.own[start:stop] = made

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
