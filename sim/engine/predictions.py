"""A workload's predictor during a run: asked in batches, and told of outcomes only when that is fair."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.model.arrays import Floats
from sim.model.columns import TARGETS
from sim.model.draws import keys
from sim.model.job import Prediction
from sim.prediction.calibrated import Calibrated
from sim.world.workload import Workload, submitted


class Predictions:
    """Keeps every prediction, so that the run can score them."""

    def __init__(
        self, predictor: Calibrated, asked: Sequence[float | None], workload: Workload, capacity: Floats
    ) -> None:
        """`asked` are the scheduler's names for the predictor's levels."""
        self.predictor, self.asked = predictor, asked
        tasks = workload.trace.tasks
        ids = keys(0, "task", tasks["key"], tasks.groupby("number").cumcount())
        self.tasks = submitted(tasks, ids, capacity).assign(**workload.trace.outcomes())
        self.made = np.full((len(tasks), len(asked), len(TARGETS)), np.nan)
        self.own = np.zeros((len(tasks), len(TARGETS)), bool)
        """Where the predictor gave a figure of its own."""
        # A repeated job's outcome is withheld until its last copy has been predicted, and then shown once.
        self._source = tasks["source"].to_numpy()
        self._last_copy = pd.Series(tasks.index).groupby(self._source).transform("max").to_numpy()
        self._truncated = tasks["done_s"].to_numpy() > 0
        self._shown: dict[int, int] = {}
        self._ids, self._number = ids, tasks["number"].to_numpy()
        self._predicted, self._learns = 0, predictor.learns
        self._outcomes: list[tuple[int, float, float]] = []

    def started(self, tasks: range, now: float) -> None:
        if calibration := self.predictor.calibration:
            for task in tasks:
                calibration.started(self._ids.item(task), now)

    def stopped(self, tasks: range) -> None:
        """Their job has lost its devices, and may start again."""
        if calibration := self.predictor.calibration:
            for task in tasks:
                calibration.stopped(self._ids.item(task))

    def ended(self, task: int, now: float, memory_at_kill: float = np.nan) -> None:
        if not self._learns:
            return
        fair, number = (
            self._last_copy[task] < self._predicted and not self._truncated[task],
            self._number[task],
        )
        if fair and self._shown.setdefault(self._source[task], number) == number:
            self._outcomes.append((task, now, memory_at_kill))
        elif np.isnan(memory_at_kill):
            self.predictor.forget([self._ids.item(task)])

    def batch(self, start: int, stop: int) -> list[dict[float | None, Prediction]]:
        """Predict the tasks in this range, with the model as it stands after all that has ended so far."""
        if self._outcomes:
            rows, ended_s, memory = map(np.array, zip(*self._outcomes, strict=True))
            killed = ~np.isnan(memory)
            tasks = self.tasks.take(rows).assign(ended_s=ended_s, killed=killed)
            if killed.any():
                tasks = tasks.reset_index(drop=True)
                tasks.loc[killed, list(TARGETS)] = np.nan
                tasks.loc[killed, "memory_peak"] = memory[killed]
            self.predictor.observe(tasks)
            self._outcomes = []
        self.made[start:stop] = self.predictor.predict(self.tasks.take(np.arange(start, stop)))
        self.own[start:stop], self._predicted = self.predictor.own, stop
        return [
            dict(zip(self.asked, map(Prediction._make, task), strict=True))
            for task in self.made[start:stop].tolist()
        ]
