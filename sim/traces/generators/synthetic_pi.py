"""Generated Raspberry Pi recordings, with the levels and scripts of RUMP's data set."""

import numpy as np

from sim.model.draws import stream
from sim.model.recording import Recording
from sim.model.trace import Ledger, RecordingSet
from sim.scenario.sources import SyntheticPi
from sim.traces.readers.raspberry_pi import CORES, FEATURES, features

STEP_S = 5.0
UNIT = 120
"""Scripted stays last multiples of this many steps: 600 s."""
STATES = {
    # the range of a device's mean cores, their spread from step to step, the system's share of them, and GB
    "idle": (0.03, 0.03, 0.02, 0.35, 0.55),
    "game": (0.4, 0.5, 0.09, 0.3, 0.6),
    "stream": (1.0, 1.6, 0.24, 0.22, 1.0),
    "augmented_reality": (1.24, 1.24, 0.08, 0.16, 0.65),
    "mining": (3.7, 3.7, 0.2, 0.005, 0.6),
}


def generate(source: SyntheticPi) -> RecordingSet:
    recordings = tuple(_recording(source, index) for index in range(source.count))
    return RecordingSet(recordings, Ledger(), synthetic=True)


def _recording(source: SyntheticPi, index: int) -> Recording:
    rng, steps = stream(source.seed, f"{source.pattern} owner {index}"), int(source.duration / STEP_S)
    state = _patterned(rng, steps) if source.pattern == "patterned" else _random(rng, steps, source.pattern)
    low, high, spread, system, memory = np.array(list(STATES.values())).T
    cpu = np.clip(rng.normal(rng.uniform(low, high, len(STATES))[state], spread[state]), 0.002, CORES)
    in_system = cpu * np.clip(system[state] * rng.normal(1, 0.1, steps), 0, 1)
    # Some time goes to interrupts and I/O.
    idle = np.maximum(CORES - cpu - abs(rng.normal(0, 0.03, steps)), 0)
    size = (2.0, 4.0, 8.0)[index % 3]
    percent = rng.normal(memory[state], 0.015) / size * 100
    values = features(np.column_stack([cpu - in_system, in_system, idle]), percent, size, STEP_S)
    return Recording(
        f"{source.pattern}-{index}", values, FEATURES, STEP_S, CORES, np.array(list(STATES))[state]
    )


def _order(rng: np.random.Generator, stays: int) -> np.ndarray:
    """Each next state is any other."""
    return np.asarray(
        (rng.integers(len(STATES)) + np.cumsum(rng.integers(1, len(STATES), stays))) % len(STATES)
    )


def _random(rng: np.random.Generator, steps: int, pattern: str) -> np.ndarray:
    stays = steps // 10 + 2
    if pattern == "random":
        lengths = UNIT * np.minimum(rng.geometric(0.5, stays), 6)
    else:  # assumed: the same mean stay, but log-normal, so that no moment is special
        lengths = np.maximum(rng.lognormal(np.log(2 * UNIT) - 0.32, 0.8, stays), 12).astype(int)
    needed = np.searchsorted(np.cumsum(lengths), steps) + 1
    return np.repeat(_order(rng, stays)[:needed], lengths[:needed])[:steps]


def _patterned(rng: np.random.Generator, steps: int) -> np.ndarray:
    """A loop of 14 stays in six hours."""
    while True:
        order, lengths = _order(rng, 14), rng.integers(1, 7, 14)
        if lengths.sum() == 36 and order[0] != order[-1] and len(set(order)) == len(STATES):
            return np.resize(np.repeat(order, UNIT * lengths), steps)
