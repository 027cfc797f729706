"""Scoring device forecasters on the last part of each recording, as in the RUMP paper."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.model.arrays import Floats, Ints
from sim.model.recording import Recording
from sim.prediction.checked_forecaster import CheckedForecaster

Rows = list[dict[Any, Any]]
PLOTTED = 1500


class Labeller:
    """Gives hidden states names, from the training part alone."""

    def __init__(self, forecaster: CheckedForecaster, training: Recording) -> None:
        assert training.labels is not None
        self.names, labels = np.unique(training.labels, return_inverse=True)
        chances = np.array([np.asarray(forecast.states)[0] for forecast in forecaster.follow(training, 1)])
        met = np.zeros((chances.shape[1], len(self.names)))
        np.add.at(met, (chances.argmax(axis=1), labels), 1)
        # Each state takes the label that the state meets most often. A state that never occurs takes none.
        self.meaning = np.eye(len(self.names))[met.argmax(axis=1)] * (met.sum(axis=1, keepdims=True) > 0)
        self.main_state = met.argmax(axis=0)

    def label(self, states: Floats) -> Ints:
        return np.asarray((states @ self.meaning).argmax(axis=-1))

    def verdicts(self, state: Ints, truth: np.ndarray) -> Rows:
        """The paper's table. A label's main state is its most frequent one. A state that is no label's is unknown."""
        rows = []
        for name, own in zip(self.names, self.main_state, strict=True):
            if len(guess := state[truth == name]):
                correct, unknown = np.mean(guess == own), np.mean(~np.isin(guess, self.main_state))
                rows.append(
                    {
                        "state": name,
                        "steps": len(guess),
                        "correct": correct,
                        "wrong": 1 - correct - unknown,
                        "unknown": unknown,
                    }
                )
        return rows


def score(
    forecaster: CheckedForecaster, recording: Recording, split: float, horizons: Sequence[int]
) -> dict[str, Rows]:
    """Forecasts are made after every test sample that has the longest horizon still ahead of it."""
    training, test = recording.split(split)
    steps = max(horizons)
    origins = len(test) - steps
    absolute, squared = np.zeros((2, steps, len(test.features)))
    cpu, states = np.empty(origins), []
    spent_s, stream = 0.0, forecaster.follow(test, steps)
    for origin in range(origins):
        began = time.process_time()
        forecast = next(stream)
        spent_s += time.process_time() - began
        miss = forecast.values - test.values[origin + 1 : origin + 1 + steps]
        absolute, squared, cpu[origin] = absolute + abs(miss), squared + miss**2, forecast.values[-1, 0]
        if forecast.states is not None and test.labels is not None and len(training):
            states.append(np.array(forecast.states, np.float32))
    by_step: dict[str, Floats] = {}
    for name, errors in (("mae", absolute / origins), ("rmse", np.sqrt(squared / origins))):
        # The cores that are free miss by as much as those in use.
        by_step |= {
            f"{name}_{f}": e
            for f, e in zip(("free_cores", *test.features), [errors[:, 0], *errors.T], strict=True)
        }
    accuracy, verdicts = _states(forecaster, training, test, np.array(states), steps)
    rows = [
        {"horizon": h}
        | {name: float(values[:h].mean()) for name, values in (accuracy | by_step).items()}
        | {f"{name}_at_step": float(values[h - 1]) for name, values in (accuracy | by_step).items()}
        | {"forecast_s": spent_s / origins}
        for h in horizons
    ]
    course = pd.DataFrame(
        {
            "time_s": (np.arange(origins) + steps) * test.step_s,
            "horizon": steps,
            "actual": test.values[steps:, 0],
            "forecast": cpu,
        }
    )
    return {
        "forecasters": rows,
        "states": verdicts,
        "forecasts": course[:: origins // PLOTTED + 1].to_dict("records"),
    }


def _states(
    forecaster: CheckedForecaster, training: Recording, test: Recording, states: Floats, steps: int
) -> tuple[dict[str, Floats], Rows]:
    """Accuracy at each step, beside that of simply holding the state that is likeliest one step ahead."""
    if not len(states) or test.labels is None:
        return dict.fromkeys(("state_accuracy", "held_state_accuracy"), np.full(steps, np.nan)), []
    labeller = Labeller(forecaster, training)
    truth = np.lib.stride_tricks.sliding_window_view(test.labels[1:], steps)
    guess = labeller.names[labeller.label(states)]
    accuracy = {
        "state_accuracy": (guess == truth).mean(axis=0),
        "held_state_accuracy": (guess[:, :1] == truth).mean(axis=0),
    }
    return accuracy, labeller.verdicts(states[:, 0].argmax(axis=1), truth[:, 0])
