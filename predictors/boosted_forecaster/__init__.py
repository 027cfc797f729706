"""Boosted trees for the quantiles of what a series does next, learnt from all series together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from predictors.boosted_forecaster.examples import draw_examples
from predictors.boosted_forecaster.inputs import Describer
from predictors.boosted_forecaster.quantiles import Quantiles, Spread, random_walk
from sim import Floats, Forecaster, Ints, Pasts, Recording


class BoostedForecaster(Forecaster):
    """LightGBM on a series' recent samples, its hourly, daily and weekly rhythms, its age and its group."""

    def __init__(
        self,
        trees: int = 60,
        leaves: int = 31,
        learning_rate: float = 0.15,
        max_rows: int = 200_000,
        horizon_steps: int = 128,
        seed: int = 0,
    ) -> None:
        for name, value, least in [
            ("trees", trees, 1),
            ("leaves", leaves, 2),
            ("max_rows", max_rows, 10_000),
            ("horizon_steps", horizon_steps, 1),
            ("seed", seed, 0),
        ]:
            if value < least:
                raise ValueError(f"{name} must be at least {least}, not {value}")
        if not 0 < learning_rate <= 1:
            raise ValueError(f"learning_rate must be above 0 and at most 1, not {learning_rate}")
        self.trees = trees
        self.leaves = leaves
        self.learning_rate = learning_rate
        self.max_rows = max_rows
        self.horizon_steps = horizon_steps
        self.seed = seed
        self.fit([])

    def fit(self, recordings: Sequence[Recording]) -> None:
        recordings = [each for each in recordings if len(each)]
        self._describer = Describer.of(recordings)
        self._next: dict[str, Quantiles] = {}
        self._later: dict[str, Quantiles] = {}
        if recordings:
            pasts = Pasts.of(recordings)
            rows = self.max_rows // len(pasts.features)
            # The next step has trees of its own, and most of the rows, as jobs are resized by it.
            self._next = self._learn(pasts, range(1, 2), rows)
            self._later = self._learn(pasts, range(2, self.horizon_steps + 1), rows // 4)

    def _learn(self, pasts: Pasts, ahead: range, rows: int) -> dict[str, Quantiles]:
        settings = {"num_iterations": self.trees, "num_leaves": self.leaves, "eta": self.learning_rate}
        rng, models = np.random.default_rng(self.seed), {}
        for column, feature in enumerate(pasts.features if ahead else ()):
            drawn = draw_examples(pasts, column, self._describer, ahead, rows, rng)
            if drawn.enough:
                models[feature] = Quantiles.fit(drawn, settings | {"seed": self.seed})
        return models

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        if quantile is not None and not 0 < quantile < 1:
            raise ValueError(f"quantile must be between 0 and 1, not {quantile}")
        # Trees are asked 1, 2, 4, 8... steps ahead, and the steps between lie on straight lines.
        powers = 2 ** np.arange((min(steps, self.horizon_steps) - 1).bit_length() + 1)
        ahead = np.minimum(powers, self.horizon_steps)
        # A scheduler asks for several quantiles of the same pasts in a row.
        question = (self._describer, len(ahead), pasts.keys.tobytes(), pasts.lengths.tobytes())
        asked, spreads = pasts.memo.get(__name__, (None, None))
        if asked != question:
            spreads = [self._spreads(pasts, column, ahead) for column in range(len(pasts.features))]
            pasts.memo[__name__] = question, spreads
        values = np.stack([np.hstack([part.at(quantile) for part in parts]) for parts in spreads], axis=2)
        values[:, :, 0] = np.minimum(values[:, :, 0], pasts.cores[:, None])
        return _every_step(np.maximum(values, 0), ahead, steps)

    def _spreads(self, pasts: Pasts, column: int, ahead: Ints) -> list[Spread]:
        """For the next step, and for the later ones: series × steps."""
        spreads = []
        for models, steps in (self._next, ahead[:1]), (self._later, ahead[1:]):
            if len(steps):
                series = np.arange(len(pasts)).repeat(len(steps))
                each = np.tile(steps, len(pasts))
                inputs = self._describer.describe(pasts, column, series, pasts.lengths[series], each)
                model = models.get(pasts.features[column])
                spread = model.predict(inputs) if model else random_walk(inputs, each)
                spreads.append(spread._replace(knots=spread.knots.reshape(len(pasts), len(steps), -1)))
        return spreads

    def state(self) -> dict[str, Any]:
        return {
            "horizon_steps": self.horizon_steps,
            "floors": self._describer.floors,
            "groups": self._describer.groups,
            "next": {feature: model.state() for feature, model in self._next.items()},
            "later": {feature: model.state() for feature, model in self._later.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.horizon_steps = state["horizon_steps"]
        self._describer = Describer(state["floors"], state["groups"])
        self._next = {feature: Quantiles(**saved) for feature, saved in state["next"].items()}
        self._later = {feature: Quantiles(**saved) for feature, saved in state["later"].items()}


def _every_step(values: Floats, ahead: Ints, steps: int) -> Floats:
    """From series × `ahead` × features to series × steps × features. The furthest forecast is held."""
    place = np.interp(np.arange(1, steps + 1), ahead, np.arange(len(ahead)))
    before, after = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - before)[:, None]
    between: Floats = values[:, before] * (1 - share) + values[:, after] * share
    return between
