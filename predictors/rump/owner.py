"""What RUMP knows of one device's owner: an HSMM, and the load that each of its states stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from predictors.hsmm import Durations, Emissions, Hsmm
from sim import Floats, Ints


@dataclass(frozen=True, eq=False)
class Owner:
    model: Hsmm
    sequences: list[Floats]
    """The samples learnt from, with all their features."""
    labels: list[Ints]
    """The state of each of those samples. Every state has some."""

    @classmethod
    def any_of(cls, owners: Sequence["Owner"]) -> "Owner":
        """A stranger, who may be in any state of any known owner and mostly keeps to one owner's."""
        models = [owner.model for owner in owners]
        sizes = [len(model.initial) for model in models]
        initial = np.full(sum(sizes), 1 / sum(sizes))
        transitions = 0.95 * block_diag(*(model.transitions for model in models)) + 0.05 * initial
        durations = Durations(np.concatenate([model.durations.hazards for model in models]))
        parts = zip(*(model.emissions.arrays().values() for model in models), strict=True)
        firsts = np.cumsum(sizes) - sizes
        return cls(
            Hsmm(initial, transitions, durations, Emissions(*map(np.concatenate, parts))),
            [values for owner in owners for values in owner.sequences],
            [first + labels for first, owner in zip(firsts, owners, strict=True) for labels in owner.labels],
        )

    @cached_property
    def means(self) -> Floats:
        """States × features."""
        means = np.array([samples.mean(axis=0) for samples in self._by_state])
        means.flags.writeable = False  # every forecast hands out this one array
        return means

    def offsets(self, residuals: Floats, steps: int) -> Floats:
        """How far from its state's mean the present stay will run, given how far its last samples did.

        Their median persists. What the very last sample adds to that fades as it did in training.
        """
        level = np.sort(residuals, axis=0)[len(residuals) // 2]
        return np.asarray(level + (residuals[-1] - level) * self._echo ** np.arange(1, steps + 1)[:, None])

    def quantiles(self, states: Floats, level: float) -> Floats:
        """Steps × features, of the states' own samples mixed by each step's state probabilities."""
        grid, below = self._distributions
        position = (below @ states.T < level).sum(axis=1).clip(max=grid.shape[1] - 1)
        return np.take_along_axis(grid, position, axis=1).T

    def draw(self, path: Ints, rng: np.random.Generator) -> Floats:
        """A sample from the Gaussian of each state on a path."""
        noise = rng.standard_normal((len(path), self.means.shape[1]))
        return np.asarray(self.means[path] + np.einsum("sij,sj->si", self._roots[path], noise))

    def state(self) -> dict[str, Any]:
        return {
            "initial": self.model.initial,
            "transitions": self.model.transitions,
            "hazards": self.model.durations.hazards,
            "emissions": self.model.emissions.arrays(),
            "sequences": self.sequences,
            "labels": self.labels,
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Owner":
        emissions = Emissions(**state["emissions"])
        model = Hsmm(state["initial"], state["transitions"], Durations(state["hazards"]), emissions)
        return cls(model, list(state["sequences"]), list(state["labels"]))

    @cached_property
    def _by_state(self) -> list[Floats]:
        values, labels = np.concatenate(self.sequences), np.concatenate(self.labels)
        return [values[labels == state] for state in range(len(self.model.initial))]

    @cached_property
    def _echo(self) -> Floats:
        """Each feature's correlation between one sample's residual and the next's."""
        residuals = np.concatenate(self.sequences) - self.means[np.concatenate(self.labels)]
        together = (residuals[1:] * residuals[:-1]).sum(axis=0)
        return np.asarray(together / ((residuals**2).sum(axis=0) + 1e-12)).clip(0, 1)

    @cached_property
    def _distributions(self) -> tuple[Floats, Floats]:
        """A grid of each feature's values, and each state's share of samples up to each value."""
        levels = np.linspace(0, 1, 101)
        grid = np.sort(np.concatenate([np.quantile(each, levels, axis=0) for each in self._by_state]).T)
        below = np.empty((*grid.shape, len(self._by_state)))
        for state, samples in enumerate(self._by_state):
            for feature, column in enumerate(np.sort(samples.T)):
                below[feature, :, state] = np.searchsorted(column, grid[feature], "right") / len(column)
        return grid, below

    @cached_property
    def _roots(self) -> Floats:
        """Square roots of the states' covariances, which are singular where features follow from others."""
        sizes, axes = np.linalg.eigh([np.cov(samples.T, bias=True) for samples in self._by_state])
        return np.asarray(axes * np.sqrt(sizes.clip(0))[:, None])
