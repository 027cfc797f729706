"""Chronos-Bolt, a pretrained model of time series, used without any training."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from predictors.shared.states import states
from sim import ContinuumError, Floats, Forecaster, Ints, Pasts

# The package takes seconds to import, so that waits for the first forecast.
if not find_spec("chronos"):
    raise ModuleNotFoundError("No module named 'chronos'", name="chronos")

BATCH = 64
"""Series in one pass through the network, which bounds the memory that it takes."""


class Chronos(Forecaster):
    """Amazon's pretrained Chronos-Bolt, given the last `context` samples of each feature on its own.

    `weights` is a name on the Hugging Face Hub, or a folder. The network runs once in `refresh_s`, and its
    latest forecast is read further along in between. Without a `quantile` it gives the median.
    """

    def __init__(
        self, weights: str = "amazon/chronos-bolt-tiny", context: int = 512, refresh_s: float = 60.0
    ) -> None:
        if not (context > 0 and 0 <= refresh_s < math.inf):
            raise ValueError(
                f"context must be above 0 and refresh_s not below, not {context} and {refresh_s}"
            )
        self.weights = weights
        self.context = context
        self.refresh_s = refresh_s

    def forecast_many(self, pasts: Pasts, steps: int, quantile: float | None = None) -> Floats:
        pipeline = _load(self.weights)
        levels, reach = np.array(pipeline.quantiles), pipeline.model_prediction_length
        every = max(1, int(min(self.refresh_s / pasts.step_s + 1e-9, reach)))
        table, rows, seen = states(pasts, (Chronos, self.weights, self.context, every), len(levels) * reach)
        origins = _origins(pasts.lengths, every)
        stale = np.flatnonzero(origins != _origins(seen, every))
        for start in range(0, len(stale), BATCH):
            batch = stale[start : start + BATCH]
            made = self._run(pipeline, pasts, batch, origins[batch])
            table[rows[batch]] = made.reshape(len(batch), len(pasts.features), -1)
        ahead = np.minimum((pasts.lengths - origins)[:, None] + np.arange(steps), reach - 1)
        quantiles = table.reshape(*table.shape[:2], len(levels), reach)[rows[:, None], :, :, ahead]
        values = np.maximum(at_level(quantiles, levels, 0.5 if quantile is None else quantile), 0)
        values[:, :, 0] = np.minimum(values[:, :, 0], pasts.cores[:, None])
        return values

    def _run(self, pipeline: Any, pasts: Pasts, batch: Ints, origins: Ints) -> Floats:
        """One row for each series and feature, of levels × steps. Quantiles that cross are put in order."""
        import torch

        contexts = [
            torch.tensor(feature, dtype=torch.float32)
            for first, origin in zip(pasts.first[batch], origins, strict=True)
            for feature in pasts.values[first : first + origin][-self.context :].T
        ]
        return np.sort(pipeline.predict(contexts).numpy(), axis=1)


def _origins(lengths: Ints, every: int) -> Ints:
    """How long each series was at its latest refresh. One that has only begun is refreshed at every sample."""
    return np.where(lengths < every, lengths, lengths - lengths % every)


def at_level(quantiles: Floats, levels: Floats, level: float) -> Floats:
    """Linear between the `levels` of the last axis. Beyond them, an exponential tail through the outer two."""
    if not 0 < level < 1:
        raise ContinuumError(f"chronos needs a quantile between 0 and 1, such as 0.99, not {level}.")
    upper = int(np.clip(levels.searchsorted(level), 1, len(levels) - 1))
    places = np.array([levels[upper - 1], levels[upper], level])
    if level > levels[-1]:
        places = np.log(1 - places)
    elif level < levels[0]:
        places = np.log(places)
    low, high = quantiles[..., upper - 1], quantiles[..., upper]
    return low + (high - low) * float((places[2] - places[0]) / (places[1] - places[0]))


@cache
def _load(weights: str) -> Any:
    from chronos import BaseChronosPipeline, ChronosBoltPipeline
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    folder = Path(weights).expanduser()
    try:
        pipeline = BaseChronosPipeline.from_pretrained(str(folder) if folder.is_dir() else weights)
    except Exception as error:  # the hub, the files and the model's code each have errors of their own
        cause = str(error).strip().partition("\n")[0]
        raise ContinuumError(
            f"the weights '{weights}' cannot be loaded. Set `weights` to a folder that holds a Chronos-Bolt "
            f"model, or to its name on the Hugging Face Hub, which needs the network once. The cause: {cause}"
        ) from error
    if not isinstance(pipeline, ChronosBoltPipeline):
        raise ContinuumError(f"'{weights}' is not a Chronos-Bolt model, such as amazon/chronos-bolt-tiny.")
    return pipeline
