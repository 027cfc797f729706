"""What the checks of all three kinds share."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sim.errors import ContinuumError
from sim.model.plugin import Model, check_spelling
from sim.plugins.saving import load_model, save_model
from sim.plugins.spec import PluginSpec

UNSEEDED = (
    "Draw random numbers from a seeded generator of its own, and keep no state in the class or a module."
)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ContinuumError(otherwise)


def alike(first: Any, second: Any) -> bool:
    """Up to the rounding that 32-bit networks show between batch sizes."""
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-3, 1e-5, equal_nan=True)


def saved_and_loaded(spec: PluginSpec, model: Model) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model.npz"))
        return load_model(Path(folder, "model.npz"), into=spec.build())


def spelling(spec: PluginSpec) -> None:
    check_spelling(spec.build())
