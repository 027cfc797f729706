"""Which settings to try next, by Optuna's tree-structured Parzen estimator."""

from collections.abc import Mapping
from typing import Any

from sim.errors import ContinuumError
from sim.plugins.loading import missing_extra
from sim.scenario.ranges import Choices, Interval

WORST = 1e30
"""Optuna ignores a trial that failed, and would try there again. So it hears of one that broke a constraint."""


class Sampler:
    """The same seed and the same answers give the same settings."""

    def __init__(self, ranges: Mapping[str, Choices | Interval], seed: int) -> None:
        try:
            import optuna

            optuna.Trial.set_constraint  # noqa: B018, as releases before 5 lack it
        except (ImportError, AttributeError) as error:
            raise ContinuumError(missing_extra("Tuning", "tune")) from error
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        optuna.logging.set_verbosity(verbosity)
        self._ranges = ranges
        self._asked: list[optuna.Trial] = []

    def ask(self) -> dict[str, Any]:
        self._asked.append(trial := self._study.ask())
        return {key: each.value(_draw(trial, key, each)) for key, each in self._ranges.items()}

    def tell(self, loss: float, violation: float) -> None:
        """About the earliest settings that have no answer yet. A `violation` above 0 rules them out."""
        trial = self._asked.pop(0)
        trial.set_constraint("violation", min(violation, WORST))
        self._study.tell(trial, loss if violation < WORST else WORST)


def _draw(trial: Any, key: str, among: Choices | Interval) -> float:
    if isinstance(among, Choices):
        return int(trial.suggest_categorical(key, range(len(among.values))))
    if not among.step:
        return float(trial.suggest_float(key, among.low, among.high, log=among.log))
    ends = (int(among.low), int(among.high)) if among.log else (0, among.steps)
    return int(trial.suggest_int(key, *ends, log=among.log))
