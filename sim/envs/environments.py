"""A scenario as a Gymnasium environment: an episode is a run, and a step is one decision."""

import copy
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box

from sim.envs import observations
from sim.envs.episodes import Episodes
from sim.envs.placement import Placing
from sim.envs.problem import Problem, Question
from sim.envs.rewards import Pay, Payments, Reward, weights_of
from sim.envs.sizing import Sizing
from sim.errors import ContinuumError, suggest
from sim.model.arrays import Mask
from sim.scenario.document import ScenarioLike, open_scenario
from sim.simulation.simulation import Simulation

TRIES = 20
"""How many episodes are drawn in search of one that has a decision."""


class SchedulingEnv(gymnasium.Env[Any, Any]):
    """What both environments share. docs/agents.md describes the arguments."""

    PROBLEM: ClassVar[type[Problem]]
    REWARD: ClassVar[str]
    simulation: Simulation
    """The current episode."""
    question: Question
    """The decision at hand."""

    def __init__(
        self,
        scenario: ScenarioLike,
        *,
        split: str = "train",
        policy: str | None = None,
        settings: Mapping[str, Any] | None = None,
        reward: Reward | None = None,
        observation_space: gymnasium.Space[Any] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        """Nothing is drawn. `render_mode` is taken because some libraries always pass one."""
        _check_names(options, [each.name for each in fields(self.PROBLEM) if each.name != "predicted"])
        problem, reward = self.PROBLEM(**options), self.REWARD if reward is None else reward
        self._reward = reward if callable(reward) else weights_of(reward)
        self._episodes = Episodes(open_scenario(scenario, settings), split, policy, problem.quantiles)
        _warn_of_leaks(self._episodes.seen_in_tests, settings or {})
        self._problem = replace(problem, predicted=self._episodes.policy.predictor is not None)
        self._questions: Iterator[Question] | None = None
        self.action_space = self._problem.action_space()
        self.observation_space = self._own_space() if observation_space is None else observation_space

    def _own_space(self) -> Box:
        if not self._problem.observe:
            size = observations.PER_JOB + self._problem.shown * observations.PER_CANDIDATE
            return Box(-observations.BOUND, observations.BOUND, (size,), np.float32)
        self._begin(np.random.default_rng(0), True, {})
        first, self._questions = self._problem.observation(self.question), None
        if not (isinstance(first, np.ndarray) and first.dtype.kind == "f"):
            raise ContinuumError(
                "`observe` must return a NumPy array of floats, or come with an `observation_space`."
            )
        return Box(-np.inf, np.inf, first.shape, first.dtype.type)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`options` may fix the run's own `seed` and `window_s`."""
        super().reset(seed=seed)
        self._begin(self.np_random, seed is not None, options or {})
        reward, setup = self._reward, self.simulation._setup
        self._pay: Pay = Payments(reward, self.simulation) if isinstance(reward, dict) else reward
        self._observation = self._problem.observation(self.question)
        return self._observation, self._info(False) | {"seed": setup.seed, "window_s": setup.window.offset_s}

    def _begin(self, rng: np.random.Generator, reseeded: bool, run: dict[str, Any]) -> None:
        _check_run(run)
        for _ in range(TRIES):
            self.simulation = self._episodes.start(rng, reseeded, **run)
            self._questions, reseeded = _play(self._problem, self.simulation), False
            if question := next(self._questions, None):
                self.question = question
                return
        self._questions = None
        raise ContinuumError("There is nothing to decide: no job arrives that the devices can hold.")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """A masked action counts as the first, and sets `info["masked"]`."""
        if self._questions is None:
            raise ResetNeeded("No episode is under way. Call reset() first.")
        masked = self._problem.answer(self.question, action)
        if question := next(self._questions, None):
            self.question, self._observation = question, self._problem.observation(question)
        else:
            self._questions, self._observation = None, copy.deepcopy(self._observation)
        over = question is None
        return self._observation, float(self._pay(self.simulation, over)), over, False, self._info(masked)

    def action_masks(self) -> Mask:
        """Which actions are valid, as sb3-contrib asks for it."""
        if not hasattr(self, "question"):
            raise ResetNeeded("No episode is under way. Call reset() first.")
        return self.question.mask.copy()

    def _info(self, masked: bool) -> dict[str, Any]:
        return {"action_mask": self.question.mask.astype(np.int8), "masked": masked}


class PlacementEnv(SchedulingEnv):
    """Asks where the next job goes, or that it wait."""

    PROBLEM, REWARD = Placing, "completion_mean_s"


class SizingEnv(SchedulingEnv):
    """Asks for the allocation of each task that enters the queue."""

    PROBLEM, REWARD = Sizing, "memory_fit"


def _play(problem: Problem, simulation: Simulation) -> Iterator[Question]:
    round_ = problem.start(simulation.cluster)
    while simulation.advance():
        for item in round_(simulation.queue):
            if isinstance(item, Question):
                yield item
            else:
                simulation.apply(item)


def _warn_of_leaks(seen_in_tests: list[str], settings: Mapping[str, Any]) -> None:
    """Unless the `settings` give training its own windows or data."""
    for name in seen_in_tests:
        if not any(key == "windows" or f"{key}.".startswith(f"{name}.") for key in settings):
            warnings.warn(
                f"{name} has no training part, so an agent trains on what it is tested on. "
                f"Pass `settings` with other `windows`, or other data for {name}.",
                stacklevel=1,
            )


def _check_names(given: Mapping[str, Any], known: list[str]) -> None:
    for name in given.keys() - known:
        raise ContinuumError(f"There is no option '{name}'. {suggest(name, known)}")


def _check_run(run: Mapping[str, Any]) -> None:
    _check_names(run, ["seed", "window_s"])
    if not isinstance(seed := run.get("seed", 0), Integral):
        raise ContinuumError(f"A run's seed is a whole number, but this is {seed!r}.")
    if not (isinstance(window_s := run.get("window_s", 0), Real) and 0 <= float(window_s) < math.inf):
        raise ContinuumError(f"`window_s` is a number of seconds from 0 up, but this is {window_s!r}.")
