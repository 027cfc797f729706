"""Checks of a job predictor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from sim.checks.common import UNSEEDED, alike, require, saved_and_loaded
from sim.evaluation.of_predictors import Split
from sim.model.arrays import Floats
from sim.model.columns import TARGETS, Columns
from sim.plugins.spec import PluginSpec
from sim.prediction.calibrated import shown_to
from sim.prediction.predictor import ArrayPredictor, figures_of
from sim.scenario.sources import SyntheticAlibaba
from sim.traces.generators import synthetic_alibaba

WILD = 1000
"""No sane prediction is this many times the largest value in training."""


@cache
def _split() -> Split:
    trace = synthetic_alibaba.generate(
        SyntheticAlibaba(source="synthetic-alibaba", days=2, rate=150 / 86_400), 0
    )
    return Split.of(trace, 0.8, np.array([96.0, 512.0, 8.0]))


def _test() -> pd.DataFrame:
    return _split().tasks.iloc[_split().cut :].reset_index(drop=True)


def _fitted(spec: PluginSpec, history: pd.DataFrame | None = None) -> Any:
    model = spec.build()
    model.fit(_split().history() if history is None else history)
    return model


def _predict(model: Any, tasks: pd.DataFrame, quantile: float | None = None) -> Floats:
    figures = figures_of(ArrayPredictor.of(model), shown_to(model, Columns.of(tasks)), [quantile])[:, 0]
    for target, values in zip(TARGETS, figures.T, strict=True):
        require(not (np.isinf(values) | (values < 0)).any(), f"it predicts a negative or infinite {target}.")
    return figures


def sane(spec: PluginSpec) -> None:
    model, largest = _fitted(spec), _split().history()[list(TARGETS)].max().to_numpy()
    point, median, high = (_predict(model, _test(), level) for level in (None, 0.5, 0.95))
    require(
        np.isfinite(point).any(), f"it predicts nothing. Return a column for any of {', '.join(TARGETS)}."
    )
    for index, target in enumerate(TARGETS):
        require(
            not (point[:, index] > WILD * largest[index]).any(),
            f"its {target} is far too large. Check its unit.",
        )
    require(not (high < median * 0.999).any(), "its 0.95 quantile lies below its median.")


def repeatable(spec: PluginSpec) -> None:
    model = _fitted(spec)
    twin = _fitted(spec)
    require(
        alike(_predict(model, _test()), _predict(twin, _test())),
        f"two fits on the same tasks differ. {UNSEEDED}",
    )
    if model.state() is not None:
        loaded = saved_and_loaded(spec, _fitted(spec))
        require(
            alike(_predict(loaded, _test()), _predict(_fitted(spec), _test())),
            "restore(state()) predicts differently.",
        )


@contextmanager
def _given(case: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"It was given {case}.")
        raise


def unusual_input(spec: PluginSpec) -> None:
    history, test = _split().history(), _test()
    with _given("an empty table to fit on"):
        _predict(_fitted(spec, history.iloc[:0]), test)
    with _given("a history in which memory was neither requested nor measured"):
        model = _fitted(spec, history.assign(memory_request=0.0, memory_peak=np.nan))
    with _given("an empty table to predict"):
        _predict(model, test.iloc[:0])
    with _given("a new user and role and no group, after a history without memory"):
        _predict(model, test.assign(user="a stranger", group="", role="a new role"))
    with _given("killed tasks to observe, of which only the memory is known"):
        model.observe(
            test.head(3).assign(**dict.fromkeys(TARGETS, np.nan) | {"memory_peak": 1.0}, killed=True)
        )
        model.observe(test.head(9))
        _predict(model, test.tail(9))


def no_future(spec: PluginSpec) -> None:
    test = _test()
    alone, again, among = (_predict(_fitted(spec), tasks)[:5] for tasks in (test.head(5), test.head(5), test))
    # A predictor that differs from itself fails the check of repeatability instead.
    same = alike(alone, among) or not alike(alone, again)
    require(
        same,
        "a task's prediction depends on the later tasks in its batch. Take scalers and means from `fit`.",
    )


CHECKS = {
    "makes sane predictions": sane,
    "is repeatable": repeatable,
    "copes with empty and unseen input": unusual_input,
    "does not use the future": no_future,
}
