"""Features for networks and linear models: z-scores and one-hot roles and texts, with no gaps."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from predictors.shared.ledger import CAPACITY, REQUEST, UNKNOWN, Tasks
from sim import Floats

MAX_ROLES = 32
"""Also the most values of a text feature that are told apart."""


@dataclass(frozen=True)
class RequestFeatures:
    """Fixed by the training tasks. A missing figure counts as the training mean, and an unseen role or text as none."""

    mean: Floats
    gain: Floats
    roles: NDArray[np.int64]
    texts: list[NDArray[np.int64]] = field(default_factory=list)

    @classmethod
    def of(cls, tasks: Tasks, columns: tuple[str, ...], roles: bool = True) -> "RequestFeatures":
        """Of request and capacity, only `columns` get a gain. Constant figures teach nothing and get none."""
        wanted = [name in columns for name in REQUEST + CAPACITY] + [True] * tasks["numbers"].shape[1]
        mean, gain = np.zeros((2, len(wanted)))
        for place, values in enumerate(_figures(tasks).T):
            known = values[np.isfinite(values)]
            if wanted[place] and len(known) and known.min() < known.max():
                mean[place], gain[place] = known.mean(), 1 / known.std()
        texts = [_commonest(codes) for codes in tasks["texts"].T]
        return cls(mean, gain, _commonest(tasks["role"])[: MAX_ROLES if roles else 0], texts)

    @property
    def width(self) -> int:
        return len(self.mean) + len(self.roles) + sum(map(len, self.texts))

    def __call__(self, tasks: Tasks) -> Floats:
        scores = (_figures(tasks) - self.mean) * self.gain
        scores[~np.isfinite(scores)] = 0
        texts = [tasks["texts"][..., place, None] == codes for place, codes in enumerate(self.texts)]
        return np.concatenate([scores, tasks["role"][..., None] == self.roles, *texts], axis=-1)


def _figures(tasks: Tasks) -> Floats:
    return np.concatenate([tasks["request"], tasks["capacity"], tasks["numbers"]], axis=-1)


def _commonest(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    distinct, counts = np.unique(codes[codes != UNKNOWN], return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")][:MAX_ROLES]
