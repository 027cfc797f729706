"""What an agent is asked. An environment and a scheduler put the same questions, so it behaves alike in both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space

from sim.envs import observations
from sim.errors import ContinuumError
from sim.model.actions import Placement
from sim.model.arrays import Ints, Mask
from sim.model.job import Job, Task
from sim.scheduling.cluster import Cluster
from sim.scheduling.part import Queue


@dataclass(slots=True, eq=False)
class Question:
    """One decision, with all that a scheduler may know when it takes it."""

    job: Job
    task: Task
    """The task to size, or the largest of the job to place."""
    queue: Queue
    cluster: Cluster
    mask: Mask
    """Which actions are valid."""
    candidates: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The devices on offer, in the order of their actions. Empty for sizing."""
    answer: Any = None

    def features(self, candidates: int = 0) -> observations.Features:
        """The `JOB_FEATURES`, and the `CANDIDATE_FEATURES` of so many candidates."""
        return observations.features(
            self.job, self.task, len(self.queue), self.cluster, self.candidates, candidates
        )


Round = Callable[[Queue], Iterator[Question | Placement]]
"""One call of a scheduler. Each question must be answered, and each placement applied, before the next is taken."""


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """The options that decide what observations and actions mean."""

    observe: Callable[[Question], Any] | None = None
    quantiles: Sequence[float | None] = (None, observations.HIGH)
    predicted: bool = False
    """Whether tasks come with predictions. It follows from the policy, and is no option."""

    def __post_init__(self) -> None:
        if not (self.observe is None or callable(self.observe)):
            raise ContinuumError(f"`observe` must be a function of a question, not {self.observe!r:.60}.")
        object.__setattr__(
            self, "quantiles", tuple(dict.fromkeys([None, observations.HIGH, *self.quantiles]))
        )

    @abstractmethod
    def start(self, cluster: Cluster) -> Round:
        """Begin a run."""

    @abstractmethod
    def _actions(self) -> Space[Any]: ...

    @property
    def shown(self) -> int:
        """How many candidates the built-in observation describes."""
        return 0

    def action_space(self) -> Space[Any]:
        """It carries the problem. Models keep their action space, so a saved one knows what it was trained on."""
        space = self._actions()
        vars(space)["problem"] = self
        return space

    def observation(self, question: Question) -> Any:
        return self.observe(question) if self.observe else question.features(self.shown)

    @abstractmethod
    def answer(self, question: Question, action: Any) -> bool:
        """Note an action, and return whether it was masked. The first choice then stands in for it."""


def choice(action: Any, choices: int) -> int:
    """A whole number from 0 up to `choices`, also as a NumPy array of one."""
    number = action.item() if isinstance(action, np.ndarray | np.generic) and action.size == 1 else action
    if not (isinstance(number, int) and 0 <= number < choices):
        raise ContinuumError(
            f"An action is a whole number from 0 to {choices - 1}, but this is {action!r:.60}."
        )
    return number
