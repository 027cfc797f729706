"""A predictor as the simulator consults it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sim.guard import blame
from sim.model.arrays import Floats, Mask
from sim.model.columns import OUTCOMES, TARGETS, Columns, requests
from sim.prediction.predictor import ArrayPredictor, Predictor, figures_of

if TYPE_CHECKING:
    from sim.prediction.calibration import Calibration


class Calibrated:
    """A predictor whose figures are checked, calibrated, and completed from the requests."""

    def __init__(
        self, predictor: Predictor, label: str, levels: Sequence[float | None], calibrate: bool
    ) -> None:
        self.predictor, self.label, self.levels = predictor, label, list(levels)
        self.in_arrays = ArrayPredictor.of(predictor)
        quantiles = {
            i: level for i, level in enumerate(levels) if level and calibrate and predictor.needs_calibration
        }
        self._calibrated = np.array(list(quantiles), int)
        self.calibration = _calibration(list(quantiles.values())) if quantiles else None
        self.trained_on: int | None = None
        """How many tasks the predictor was fitted on. None if it needs no fitting."""

    @property
    def learns(self) -> bool:
        """Whether outcomes change the predictions."""
        return bool(self.calibration) or self.in_arrays.learns

    def predict(self, tasks: Columns, figures: Floats | None = None) -> tuple[Floats, Mask]:
        """Tasks × levels × targets; and, as tasks × targets, where the predictor gave a figure of its own.

        `figures` are the tasks' `own_figures`, if those are known.
        """
        asked, figures = requests(tasks), self.own_figures(tasks) if figures is None else figures
        unanswered, made = np.isnan(figures), figures.copy()
        if self.calibration:
            raw = figures.take(self._calibrated, axis=1)
            made[:, self._calibrated] = self.calibration.quantiles(tasks, asked, raw)
        np.copyto(made, asked[:, None], where=unanswered)
        return made, ~np.logical_and.reduce(unanswered, axis=1)

    def own_figures(self, tasks: Columns) -> Floats:
        """The predictor's answer as it is, with NaN where that is no figure."""
        with blame(self.label, "to predict"):
            figures = figures_of(self.in_arrays, shown_to(self.predictor, tasks), self.levels)
        figures[np.isinf(figures)] = np.nan
        return np.maximum(figures, 0, out=figures)

    def observe(self, tasks: Columns) -> None:
        if self.calibration:
            self.calibration.observe(tasks)
        with blame(self.label, "to observe"):
            self.in_arrays.observe_arrays(tasks)

    def forget(self, ids: Iterable[int]) -> None:
        """These tasks' outcomes will not come."""
        if self.calibration:
            self.calibration.forget(ids)


def shown_to(predictor: Predictor, tasks: Columns) -> Columns:
    """`tasks` without their outcomes. Only an oracle is shown the targets."""
    hidden = _HIDDEN_FROM_ORACLES if predictor.oracle else _HIDDEN
    return Columns({name: column for name, column in tasks.columns.items() if name not in hidden})


_HIDDEN = frozenset(OUTCOMES)
_HIDDEN_FROM_ORACLES = _HIDDEN - set(TARGETS)


def _calibration(levels: list[float]) -> "Calibration":
    from sim.prediction.calibration import Calibration  # loads Numba, which other runs can do without

    return Calibration(levels)
