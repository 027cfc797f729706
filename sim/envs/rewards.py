"""Rewards that add up, over an episode, to a weighted sum of the metrics that a run reports."""

import math
import warnings
from collections.abc import Callable, Mapping

from sim.envs.tallies import AllocationTally, JobTally, are_final
from sim.errors import ContinuumError, suggest
from sim.metrics.measures import MEASURES
from sim.model.devices import RESOURCES
from sim.simulation.simulation import Simulation

Pay = Callable[[Simulation, bool], float]
"""The reward of a step, given the run and whether it is over."""
Reward = str | Mapping[str, float] | Pay


def weights_of(reward: str | Mapping[str, float]) -> dict[str, float]:
    """With their signs, so that a better figure always earns more."""
    given = {reward: 1.0} if isinstance(reward, str) else reward
    if not (isinstance(given, Mapping) and given):
        raise ContinuumError(
            f"A reward is a metric's name, weights by name or a function, not {reward!r:.60}."
        )
    known = [name for name, measure in MEASURES.items() if measure.better]
    for name, weight in given.items():
        if name not in known:
            raise ContinuumError(f"'{name}' is no metric that can be rewarded. {suggest(name, known)}")
        if not (isinstance(weight, int | float) and 0 <= weight < math.inf):
            raise ContinuumError(
                f"The weight of '{name}' must be a number from 0 up, but is {weight!r}. The metric gives the sign."
            )
    return {name: weight * MEASURES[name].better for name, weight in given.items()}


class Payments:
    """Pays the change in the metrics that are tallied, and whatever is left of all of them at the end."""

    def __init__(self, weights: dict[str, float], simulation: Simulation) -> None:
        engine, self._weights, self._paid = simulation._engine, weights, 0.0
        self._tallied: dict[str, JobTally | AllocationTally] = {}
        if names := [name for name in JobTally.NAMES if name in weights]:
            self._tallied |= dict.fromkeys(names, JobTally(engine))
        for resource in RESOURCES:
            if names := [name for name in AllocationTally.names(resource) if name in weights]:
                self._tallied |= dict.fromkeys(names, AllocationTally(engine, resource))
        self._tallies = set(self._tallied.values())

    def __call__(self, simulation: Simulation, over: bool) -> float:
        for tally in self._tallies:
            tally.update()
        figures = {name: tally.figure(name) for name, tally in self._tallied.items()}
        if over:
            figures = self._final(figures, simulation)
        earned = sum([self._weights[name] * it for name, it in figures.items() if not math.isnan(it)])
        reward, self._paid = earned - self._paid, earned
        return reward

    def _final(self, figures: dict[str, float], simulation: Simulation) -> dict[str, float]:
        """Working out all metrics takes as long as hundreds of steps, so it is done only where it must be."""
        if not (len(figures) == len(self._weights) and are_final(simulation._engine)):
            metrics = simulation.metrics()
            figures = {name: float(metrics.get(name, math.nan)) for name in self._weights}
        for name in (name for name, figure in figures.items() if math.isnan(figure)):
            warnings.warn(f"This episode has no {name}, so it earns nothing for it.", stacklevel=1)
        return figures
