import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from predictors.hbpshpo import Hbpshpo
from predictors.hbpshpo.network import Design, Network
from predictors.hbpshpo.search import bayesian, swarm
from sim import ContinuumError, Recording

ANGLES = np.arange(500) * 2 * np.pi / 12
WAVE = Recording("pi", np.column_stack([2 + np.sin(ANGLES), 1 + 0.5 * np.cos(ANGLES)]))
TINY = {"horizons": (2,), "particles": 2, "rounds": 2, "trials": 2, "max_width": 4, "max_epochs": 1}


@pytest.fixture(scope="module")
def fitted():
    model = Hbpshpo(horizons=(1, 4), particles=3, rounds=1, max_width=24, max_layers=1, max_epochs=15)
    model.fit([WAVE[:400]])
    return model


def test_it_learns_a_wave(fitted):
    errors = [fitted.forecast(WAVE[:end], 4).values - WAVE.values[end : end + 4] for end in range(400, 424)]
    assert np.sqrt(np.mean(np.square(errors))) < 0.15  # the wave's mean scores 0.56


def test_it_answers_any_steps_from_any_past(fitted):
    far = fitted.forecast(WAVE[:1], 9).values
    assert far.shape == (9, 2)
    assert_array_equal(far[:2], fitted.forecast(WAVE[:1], 2).values)
    assert_array_equal(far[4:], np.tile(far[3], (5, 1)))


def test_a_restored_model_forecasts_alike(fitted):
    copy = Hbpshpo()
    copy.restore(fitted.state())
    assert_array_equal(copy.forecast(WAVE, 4).values, fitted.forecast(WAVE, 4).values)


def test_a_seed_decides_all_and_nothing_else_is_touched(tmp_path, monkeypatch, capfd):
    def generators():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    monkeypatch.chdir(tmp_path)
    before, forecasts = generators(), []
    for seed in (0, 0, 1):
        model = Hbpshpo(**TINY, seed=seed)
        model.fit([WAVE[:60]])
        forecasts.append(model.forecast(WAVE, 2).values)
    assert_array_equal(forecasts[0], forecasts[1])
    assert not np.array_equal(forecasts[0], forecasts[2])
    assert generators() == before
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_the_searches_keep_to_their_budgets_and_improve():
    losses, choices = [], []

    def bowl(position):
        losses.append(sum((each - 0.3) ** 2 for each in position))
        return losses[-1]

    def word_length(choice):
        choices.append(len(choice["word"]))
        return choices[-1]

    swarm(bowl, 3, particles=8, rounds=15, seed=0)
    assert len(losses) == 8 * 15
    assert min(losses) < min(losses[:8]) / 10
    assert bayesian(word_length, {"word": ["a", "bb", "ccc"]}, trials=4, seed=0) == min(choices)
    assert len(choices) == 4


@pytest.mark.parametrize("convolutional", [False, True])
@pytest.mark.parametrize("look_back", [1, 7])
def test_the_deepest_design_fits_any_look_back(convolutional, look_back):
    network = Network(Design(convolutional, 3, 5, 5, 5, look_back, 0.1, 0.01, 1, 8), features=2, horizon=4)
    assert network(torch.zeros(6, 10, 2)).shape == (6, 4, 2)


def test_a_constant_recording_is_held():
    model = Hbpshpo(**TINY)
    model.fit([Recording("flat", np.ones((40, 2)))])
    assert_allclose(model.forecast(Recording("flat", np.ones((5, 2))), 2).values, 1, atol=0.01)


def test_unusable_input_is_explained():
    with pytest.raises(ContinuumError, match="no samples"):
        Hbpshpo().fit([])
    with pytest.raises(ContinuumError, match="300 samples"):
        Hbpshpo().fit([WAVE[:200]])
    with pytest.raises(ContinuumError, match="must be fitted"):
        Hbpshpo().forecast(WAVE, 1)
    for bad in ({"horizons": ()}, {"particles": 1}, {"max_epochs": 0}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            Hbpshpo(**bad)
