"""Boosted trees for the mean and the quantiles of every target."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from predictors.shared.history_features import LogScale, categorical, history_features
from predictors.shared.ledger import UNKNOWN, Ledger, Tasks
from predictors.shared.openmp import lightgbm
from predictors.shared.outcomes import by_target
from predictors.shared.refitting import Refitting, labelled
from predictors.shared.trees import Trees
from sim import TARGETS, Columns, Floats

LEVELS = (0.5, 0.9, 0.95, 0.99)
"""The quantiles that get trees of their own. Any other quantile is read off the line through its two neighbours."""

_normal_score = NormalDist().inv_cdf
_SCORES = [_normal_score(level) for level in LEVELS]

_SETTINGS = {"max_bin": 63, "num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
# Poisson loss aims at the mean, as squared error does, but corrects by a factor and so stays positive.
_MEAN = {"objective": "poisson", "poisson_max_delta_step": 0.1, "max_delta_step": 1.5, "min_data_in_leaf": 10}
_QUANTILE = {"objective": "quantile", "min_data_in_leaf": 100, "feature_fraction": 0.5}


class Models:
    """One target's trees: for the mean, and for the `LEVELS`.

    Many schedulers never ask for the mean. So `mean` may be a function that trains those trees once they are needed.
    """

    def __init__(self, mean: str | Callable[[], str], quantiles: list[str]) -> None:
        self._mean, self.quantiles = mean, Trees(quantiles)

    @cached_property
    def mean(self) -> Trees:
        self._mean = self._mean if isinstance(self._mean, str) else self._mean()
        return Trees([self._mean])


class GradientBoosting(Refitting):
    """LightGBM on the request, the listed features and the history of like tasks. It keeps learning."""

    def __init__(
        self,
        trees: int = 50,
        leaves: int = 48,
        learning_rate: float = 0.15,
        max_rows: int = 50_000,
        refit_share: float | None = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(max_rows, refit_share)
        if trees < 1 or leaves < 2:
            raise ValueError(f"trees must be at least 1 and leaves at least 2, not {trees} and {leaves}")
        if not 0 < learning_rate <= 1:
            raise ValueError(f"learning_rate must be above 0 and at most 1, not {learning_rate}")
        self.trees = trees
        self.leaves = leaves
        self.learning_rate = learning_rate
        self.seed = seed
        self._train(self._ledger.tasks)

    def fit_arrays(self, tasks: Columns) -> None:
        super().fit_arrays(tasks)
        for models in self._boosters.values():
            _ = models.mean  # trained now, once for all runs, and counted in the time that fitting takes

    def _train(self, tasks: Tasks) -> None:
        self._scale = LogScale.of(tasks)
        self._tags = bool((tasks["tag"] != UNKNOWN).any())
        guess, features = history_features(self._ledger, tasks, self._scale, self._tags)
        actual = self._scale.log(tasks["outcome"])
        self._boosters = {
            target: self._boost(features[rows, target], guess[rows, target], actual[rows, target])
            for target, rows in labelled(tasks).items()
        }

    def _boost(self, features: Floats, guess: Floats, actual: Floats) -> Models:
        """Trees that correct the guess: to the mean, then to each of the `LEVELS`."""
        leaves = min(self.leaves, max(len(actual) // 1000, 16))  # on few tasks, large trees fit only noise
        settings = _SETTINGS | {"num_leaves": leaves, "eta": self.learning_rate, "seed": self.seed}
        categories = categorical(self._ledger)
        data = lightgbm.Dataset(features, np.exp(actual), init_score=guess, categorical_feature=categories)
        # The mean's steps are capped, so the mean takes more of them to reach the rare large tasks.
        mean = partial(_trained, settings | _MEAN, data, 2 * self.trees)
        # The same factor of error wastes more on a large task. Weights known at submission bias no quantile.
        weight = np.exp(guess).clip(0.1, 10)
        data = lightgbm.Dataset(features, actual - guess, weight=weight, categorical_feature=categories)
        losses = [_QUANTILE | {"alpha": level} for level in LEVELS]
        # A guess that was always right needs no correction.
        trees = self.trees if (actual != guess).any() else 1
        return Models(mean, [_trained(settings | loss, data, trees) for loss in losses])

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        for quantile in quantiles:
            if quantile is not None and not 0 < quantile < 1:
                raise ValueError(f"quantile must be between 0 and 1, not {quantile}")
        guess, features = history_features(self._ledger, self._ledger.encode(tasks), self._scale, self._tags)
        logs = np.full((1 + len(LEVELS), *guess.shape), np.nan)
        for target, models in self._boosters.items():
            if None in quantiles:
                logs[:1, :, target] = models.mean.predict(features[:, target])
            if any(quantiles):
                logs[1:, :, target] = models.quantiles.predict(features[:, target])
        logs += guess
        logs[1:].sort(axis=0)  # quantiles that were fitted apart can cross
        asked = [logs[0] if quantile is None else _at(quantile, logs[1:]) for quantile in quantiles]
        return by_target(self._scale.exp(np.array(asked)))

    def state(self) -> dict[str, Any]:
        return {
            "ledger": self._ledger.state(),
            "fitted_at": self._fitted_at,
            "typical": self._scale.typical,
            "tags": self._tags,
            "trees": {
                TARGETS[target]: models.mean.texts + models.quantiles.texts
                for target, models in self._boosters.items()
            },
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._ledger = Ledger.restored(state["ledger"])
        self._fitted_at = state["fitted_at"]
        self._scale = LogScale(state["typical"])
        self._tags = state.get("tags", False)
        self._boosters = {
            TARGETS.index(target): Models(texts[0], texts[1:]) for target, texts in state["trees"].items()
        }


def _trained(settings: dict[str, Any], data: lightgbm.Dataset, trees: int) -> str:
    """The model as text. Without `keep_training_booster`, LightGBM would write that text and read it back first."""
    return lightgbm.train(settings, data, trees, keep_training_booster=True).model_to_string()


def _at(level: float, quantiles: Floats) -> Floats:
    """Interpolate logarithms against normal scores, which is exact for a log-normal distribution."""
    score = _normal_score(level)
    lower = sum(score > inner for inner in _SCORES[1:-1])
    share = (score - _SCORES[lower]) / (_SCORES[lower + 1] - _SCORES[lower])
    between: Floats = quantiles[lower] + share * (quantiles[lower + 1] - quantiles[lower])
    return between
