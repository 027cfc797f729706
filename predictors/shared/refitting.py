"""The base of predictors that learn by fitting anew, now and then, on the latest finished tasks."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from predictors.shared.ledger import Ledger, Tasks, requested
from predictors.shared.outcomes import in_order_of_ending
from sim import TARGETS, ArrayPredictor, Columns

MIN_ROWS = 30
"""With fewer labels than this, a target is left to the request."""


class Refitting(ArrayPredictor):
    """Trains on at most `max_rows` tasks, and again once new ones number `refit_share` of those.

    Between fits the predictor still learns, since each outcome enters the history of later tasks at once.
    """

    def __init__(self, max_rows: int, refit_share: float | None) -> None:
        if max_rows < MIN_ROWS:
            raise ValueError(f"max_rows must be at least {MIN_ROWS}, not {max_rows}")
        if refit_share is not None and not refit_share > 0:
            raise ValueError(f"refit_share must be above 0, or null for no refits, not {refit_share}")
        self.max_rows = max_rows
        self.refit_share = refit_share
        self._ledger = Ledger()
        self._fitted_at = 0

    @abstractmethod
    def _train(self, tasks: Tasks) -> None:
        """Replace the model by one trained on `tasks`."""

    def fit_arrays(self, tasks: Columns) -> None:
        self._ledger = Ledger()
        self._ledger.add(in_order_of_ending(tasks))
        self._refit()

    def observe_arrays(self, tasks: Columns) -> None:
        self._ledger.add(tasks)
        if self.refit_share is None:
            return
        enough = max(self.refit_share * min(self._fitted_at, self.max_rows), MIN_ROWS)
        if len(self._ledger) - self._fitted_at >= enough:
            self._refit()

    def _refit(self) -> None:
        self._fitted_at = len(self._ledger)
        self._train(self._ledger.tasks[-self.max_rows :])


def labelled(tasks: Tasks) -> dict[int, NDArray[np.bool_]]:
    """For each target with enough labels, by its place in `TARGETS`, the tasks that have one.

    A resource that no task has requested or used, such as GPUs in most logs, has nothing to learn.
    """
    known, asked = np.isfinite(tasks["outcome"]), requested(tasks)
    asked[:, TARGETS.index("gpu_memory_peak")] = asked[:, TARGETS.index("gpu_use")]
    wanted = (known.sum(axis=0) >= MIN_ROWS) & ((tasks["outcome"] > 0) | (asked > 0)).any(axis=0)
    return {target: known[:, target] for target in np.flatnonzero(wanted).tolist()}
