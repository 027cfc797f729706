"""HBPSHPO's two searches: a particle swarm over numbers, and Bayesian optimisation over choices."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import optuna
from pymoo.algorithms.soo.nonconvex.pso import PSO  # type: ignore[import-untyped]
from pymoo.optimize import minimize  # type: ignore[import-untyped]
from pymoo.problems.functional import FunctionalProblem  # type: ignore[import-untyped]


def swarm(
    loss: Callable[[Sequence[float]], float], size: int, particles: int, rounds: int, seed: int
) -> None:
    """Call `loss` at `particles` × `rounds` points of the unit cube, in search of its minimum."""
    problem = FunctionalProblem(size, loss, xl=np.zeros(size), xu=np.ones(size))
    plain = PSO(pop_size=particles, w=0.73, c1=1.5, c2=1.5, adaptive=False)  # the usual constricted swarm
    minimize(problem, plain, ("n_gen", rounds), seed=seed)


def bayesian(
    loss: Callable[[dict[str, str]], float], options: Mapping[str, Sequence[str]], trials: int, seed: int
) -> float:
    """The least `loss` found in `trials` choices. A Gaussian process proposes all but the first."""

    def objective(trial: optuna.Trial) -> float:
        return loss({name: str(trial.suggest_categorical(name, each)) for name, each in options.items()})

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed, n_startup_trials=1))
        study.optimize(objective, n_trials=trials)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return study.best_value
