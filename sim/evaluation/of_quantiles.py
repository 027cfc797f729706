"""Scoring a forecaster's quantiles, on owners' load or on jobs' use: pinball loss and coverage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints, ranges, read_only
from sim.model.draws import keys, stream
from sim.model.pasts import Pasts
from sim.model.recording import Recording
from sim.model.trace import Trace
from sim.model.usage import USED
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.scenario.policies import Evaluate
from sim.scenario.schema import Time
from sim.scenario.sources import AnyWorkload
from sim.world import replay, series


class Series(NamedTuple):
    """What a forecaster trains on, and what it is scored on."""

    training: Sequence[Recording]
    test: Sequence[Recording]
    known: Ints
    """How many samples of each test series are only a past, and never forecast. At least one."""

    @classmethod
    def of_owners(cls, recordings: Sequence[Recording], split: float) -> Self:
        training, test = zip(*(recording.split(split) for recording in recordings), strict=True)
        return cls(training, test, np.ones(len(test), np.int64))

    @classmethod
    def of_jobs(cls, source: AnyWorkload, trace: Trace, split: float) -> Self:
        """Split as a run would be. A service that lives through the cut keeps its past."""
        trace = replace(trace, tasks=trace.tasks.assign(key=keys(0, "history", np.arange(len(trace.tasks)))))
        before, after, start_s = replay.split(trace, Time(train=split), source.service)
        step_s, features = series.monitor_s(source, trace), series.features(trace)
        past = trace.take(before)
        cores = 4 * float(
            past.instances["cpu_use"].to_numpy().max(initial=0) + trace.tasks["cpu_request"].max()
        )
        training = series.recordings(past, start_s, step_s, features, cores)
        test = series.recordings(trace.take(after), math.inf, step_s, features, cores)
        submit_s = trace.tasks.groupby("job")["submit_s"].first()[[each.name for each in test]].to_numpy()
        known = np.maximum(np.ceil((start_s - submit_s) / step_s - 1e-9), 1).astype(np.int64)
        if not (longer := np.flatnonzero(known < [len(each) for each in test])).size:
            raise ContinuumError("no job of the test part has two samples. Set a shorter `monitor`.")
        return cls(training, [test[i] for i in longer], known[longer])


def score(forecaster: CheckedForecaster, data: Series, settings: Evaluate) -> list[dict[str, Any]]:
    """A row for each feature, quantile and horizon. Every series weighs the same."""
    levels, ahead = np.array(settings.quantiles), np.array(settings.horizons) - 1
    columns = [i for i, name in enumerate(data.test[0].features) if name in USED]
    loss, covered, count = np.zeros((3, len(levels), len(ahead), len(columns)))
    for pasts, truth in _questions(data, max(settings.horizons), settings.origins, forecaster.oracle):
        for index, level in enumerate(settings.quantiles):
            use = np.maximum(forecaster.forecast(pasts, truth.shape[1], level), 0)
            miss = (truth - use)[:, ahead][:, :, columns]
            loss[index] += np.nansum(np.maximum(level * miss, (level - 1) * miss), axis=0)
            covered[index] += (miss <= 1e-9).sum(axis=0)
            count[index] += np.isfinite(miss).sum(axis=0)
    return [
        {"feature": data.test[0].features[columns[f]], "quantile": levels[q], "horizon": settings.horizons[h]}
        | {"forecasts": int(n), "pinball_loss": loss[q, h, f] / n, "coverage": covered[q, h, f] / n}
        for f, q, h in np.ndindex(len(columns), len(levels), len(ahead))
        if (n := count[q, h, f])
    ]


def _questions(data: Series, steps: int, origins: int, oracle: bool) -> Iterator[tuple[Pasts, Floats]]:
    """Ever longer pasts, and what came after them. It is NaN past a series' end."""
    lengths = np.array([len(each) for each in data.test])
    whole = Pasts.of(
        [replace(it, values=np.pad(it.values, ((0, steps), (0, 0)), "edge")) for it in data.test]
    )
    shown, seen, rng = np.full_like(whole.values, np.nan), 0 * lengths, stream(0, "origins")
    for origin in range(origins):
        # At a random place in each stretch, since even spacing could keep hitting one phase of a rhythm.
        share = (origin + rng.random(len(lengths))) / origins
        past = data.known + (share * (lengths - data.known)).astype(np.int64)
        rows, seen = ranges(whole.first + seen, past + oracle * steps - seen), past + oracle * steps
        shown[rows], future = whole.values[rows], past[:, None] + np.arange(steps)
        truth = np.where(
            (future < lengths[:, None])[:, :, None], whole.values[whole.first[:, None] + future], np.nan
        )
        yield replace(whole, values=read_only(shown), lengths=seen), truth
