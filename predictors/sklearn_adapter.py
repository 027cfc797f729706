"""Lets a regressor with scikit-learn's `fit` and `predict` serve as a job predictor."""

import copy
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from predictors.shared.history_features import LogScale, history_features, relative
from predictors.shared.ledger import CAPACITY, REQUEST, Tasks
from predictors.shared.outcomes import by_target
from predictors.shared.refitting import Refitting, labelled
from predictors.shared.request_features import RequestFeatures
from sim import TARGETS, Columns, Floats


class Sklearn(Refitting):
    """Any scikit-learn regressor, on the request, the role, the listed features and the use of like tasks.

    `estimator` is an object or the import path of a class. Each target gets a copy of its own.
    This predictor has no `state`: an estimator can be saved only as a pickle, and loading a pickle runs code.
    """

    def __init__(
        self,
        estimator: Any = "sklearn.linear_model.Ridge",
        parameters: dict[str, Any] | None = None,
        max_rows: int = 50_000,
        refit_share: float | None = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(max_rows, refit_share)
        self.estimator = estimator
        self.parameters = parameters
        self.seed = seed
        self._template = _seeded(_build(estimator, parameters or {}), seed)
        self._train(self._ledger.tasks)

    def _train(self, tasks: Tasks) -> None:
        self._scale = LogScale.of(tasks)
        self._request = RequestFeatures.of(tasks, REQUEST + CAPACITY)
        features, labels = self._features(tasks), tasks["outcome"] / self._scale.typical
        self._fitted = {}
        for target, rows in labelled(tasks).items():
            self._fitted[target] = copy.deepcopy(self._template)
            self._fitted[target].fit(features[target][rows], labels[rows, target])

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        labels = np.full((len(tasks), len(TARGETS)), np.nan)
        if self._fitted and len(tasks):
            features = self._features(self._ledger.encode(tasks))
            for target, estimator in self._fitted.items():
                labels[:, target] = np.ravel(estimator.predict(features[target]))
        return by_target(np.maximum(labels, 0) * self._scale.typical)

    def _features(self, tasks: Tasks) -> list[Floats]:
        """For each target: request, role and listed features, then the first guess in the labels' units."""
        guess, described = history_features(self._ledger, tasks, self._scale)
        shared = [self._request(tasks), np.nan_to_num(described[:, 0, relative(self._ledger)])]
        return [np.column_stack([*shared, each]) for each in (self._scale.exp(guess) / self._scale.typical).T]


def _build(estimator: Any, parameters: dict[str, Any]) -> Any:
    try:
        if isinstance(estimator, str):
            built = pkgutil.resolve_name(estimator)(**parameters)
        else:
            built = (
                copy.deepcopy(estimator).set_params(**parameters) if parameters else copy.deepcopy(estimator)
            )
    except (ImportError, AttributeError, TypeError) as error:
        missing = isinstance(error, ImportError) and error.name == "sklearn"
        hint = ". Install it with: pip install scikit-learn" if missing else ""
        raise ValueError(f"cannot build the estimator {estimator!r}: {error}{hint}") from error
    if isinstance(built, type) or not (hasattr(built, "fit") and hasattr(built, "predict")):
        raise ValueError(
            f"estimator must be an object with fit and predict, or a class's path, not {estimator!r}"
        )
    return built


def _seeded(estimator: Any, seed: int) -> Any:
    """Left unset, a `random_state` draws from NumPy's global generator, and no two runs agree."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    unset = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed)) if unset else estimator
