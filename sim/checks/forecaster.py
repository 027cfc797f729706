"""The checks that `continuum check` puts a forecaster through."""

from dataclasses import replace
from functools import cache

import numpy as np

from sim.checks.common import UNSEEDED, alike, require, saved_and_loaded
from sim.model.arrays import Floats
from sim.model.pasts import Pasts
from sim.model.recording import Recording
from sim.plugins.spec import PluginSpec
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.scenario.sources import SyntheticPi
from sim.traces.generators import synthetic_pi

STEPS, TRAINING = 12, 600


@cache
def _recordings() -> list[Recording]:
    source = SyntheticPi(source="synthetic-pi", count=2, duration=(TRAINING + 30) * 5)
    return [replace(recording, labels=None) for recording in synthetic_pi.generate(source).recordings]


def _fitted(spec: PluginSpec, recordings: list[Recording] | None = None) -> CheckedForecaster:
    model = spec.build()
    model.fit(
        [replace(whole, values=whole.values[:TRAINING].copy()) for whole in recordings or _recordings()]
    )
    return CheckedForecaster(model, "It")


def _follow(model: CheckedForecaster, recording: Recording | None = None) -> Floats:
    return np.array([made.values for made in model.follow(recording or _recordings()[0][TRAINING:], STEPS)])


def sane(spec: PluginSpec) -> None:
    model, test = _fitted(spec), _recordings()[0][TRAINING:]
    for made in model.follow(test, STEPS):
        cores = made.values[:, 0]
        require(
            ((cores > -0.5) & (cores < 3 * test.cores)).all(),
            "its `cpu` lies far outside the device's cores.",
        )
        if made.states is not None:
            require(
                len(made.states) == STEPS and alike(made.states.sum(axis=1), np.ones(STEPS)),
                "its states' probabilities must add up to 1 at each step.",
            )
            expected = made.states.shape[1], len(test.features)
            require(
                made.state_values is not None and made.state_values.shape == expected,
                "with `states`, it needs `state_values`: states × features.",
            )
    shortest = test[: 1 + STEPS * model.oracle]  # an oracle is shown the steps that it forecasts
    model.forecast(Pasts.of([shortest, test]), STEPS, 0.9)  # as running jobs are forecast


def repeatable(spec: PluginSpec) -> None:
    model, twin = _fitted(spec), _fitted(spec)
    loaded = None if model.forecaster.state() is None else saved_and_loaded(spec, model.forecaster)
    first = _follow(model)
    require(alike(first, _follow(twin)), f"two fits on the same recordings differ. {UNSEEDED}")
    require(
        loaded is None or alike(first, _follow(CheckedForecaster(loaded, "Its saved copy"))),
        "restore(state()) forecasts differently.",
    )


def unusual_input(spec: PluginSpec) -> None:
    """Only the two features that every recording has, a constant load, and a device that was not in the training."""
    plain = [Recording(whole.name, whole.values[:, :2]) for whole in _recordings()]
    model = _fitted(spec, [plain[0], replace(plain[1], values=np.ones_like(plain[1].values))])
    _follow(model, replace(plain[0][TRAINING:], name="a new device"))


def no_future(spec: PluginSpec) -> None:
    """Devices loop their recording, so what one pass has shown is the next one's future."""
    model, test = _fitted(spec), _recordings()[0][TRAINING:]
    first = _follow(model, test)
    same = alike(first, _follow(model, test)) or not alike(first, _follow(_fitted(spec), test))
    require(
        same, "it remembers an earlier pass over a recording. Keep what `follow` learns inside that call."
    )


CHECKS = {
    "makes sane forecasts": sane,
    "is repeatable": repeatable,
    "copes with unseen input": unusual_input,
    "does not use the future": no_future,
}
