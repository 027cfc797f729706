"""From tasks to the sequences and labels of UtilML's network, and back."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from predictors.shared.ledger import KINS, Ledger, Tasks
from predictors.shared.request_features import RequestFeatures
from sim import TARGETS, Floats


@dataclass(frozen=True)
class Encoding:
    """Z-scored features and min-max scaled labels, both fixed by the training tasks."""

    features: RequestFeatures
    targets: NDArray[np.int64]
    low: Floats
    span: Floats

    @classmethod
    def of(cls, tasks: Tasks, features: RequestFeatures, targets: list[int]) -> "Encoding":
        used = tasks["outcome"][:, targets]
        low = np.nanmin(used, axis=0)
        span = np.nanmax(used, axis=0) - low
        return cls(features, np.array(targets), low, np.where(span > 0, span, low))

    @property
    def width(self) -> int:
        return self.features.width + 2 * len(self.targets)

    def labels(self, tasks: Tasks) -> Floats:
        used: Floats = tasks["outcome"][..., self.targets]
        return (used - self.low) / np.where(self.span > 0, self.span, 1)

    def outcomes(self, labels: Floats) -> Floats:
        outcomes = np.full((len(labels), len(TARGETS)), np.nan)
        outcomes[:, self.targets] = self.low + labels * self.span
        return outcomes

    def sequences(self, ledger: Ledger, tasks: Tasks, history: int) -> Floats:
        """Earlier tasks, oldest first, then the task itself. Each step has features, use and use's mask."""
        steps = np.concatenate([_earlier(ledger, tasks, history), tasks[:, None]], axis=1)
        used = self.labels(steps)
        used[:, -1] = np.nan  # the answer
        known = np.isfinite(used)
        return np.concatenate([self.features(steps), np.where(known, used, 0), known], axis=-1)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Encoding":
        return cls(RequestFeatures(**state["features"]), state["targets"], state["low"], state["span"])


def _earlier(ledger: Ledger, tasks: Tasks, history: int) -> Tasks:
    """The group's latest finished tasks, oldest first, or the user's where the group has none."""
    if not history:
        return np.empty((len(tasks), 0), tasks.dtype)
    earlier = ledger.earlier(tasks, history)
    group, user = KINS.index("group"), KINS.index("user")
    kin = np.where(np.isnan(earlier["ended_s"][:, group, 0]), user, group)
    return earlier[np.arange(len(tasks)), kin, ::-1]
