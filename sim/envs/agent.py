"""A trained agent as a scheduler."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from sim.envs.problem import Question
from sim.envs.saved import Normalization, Saved, problem_of
from sim.errors import ContinuumError
from sim.model.actions import Placement
from sim.plugins.spec import SpecError
from sim.scheduling.cluster import Cluster
from sim.scheduling.part import Queue
from sim.scheduling.scheduler import Scheduler


def _model(given: Any, folder: Path) -> Any:
    if isinstance(given, str | Path):
        return Saved.read(folder / Path(given).expanduser())
    return Saved.of(given) if hasattr(given, "get_vec_normalize_env") else given


def _normalization(given: Any, folder: Path) -> Normalization | None:
    if isinstance(given, Normalization | None):
        return given
    if not isinstance(given, str | Path):
        raise ContinuumError("give the path of the file that VecNormalize.save wrote.")
    return Normalization.read(folder / Path(given).expanduser())


def _parameter(key: str, load: Callable[[Any, Path], Any]) -> PlainValidator:
    """A scenario's file is read when the scenario is, from the scenario's folder."""

    def validate(given: Any, info: ValidationInfo) -> Any:
        try:
            return load(given, (info.context or {}).get("folder") or Path.cwd())
        except ContinuumError as error:
            raise SpecError(str(error), key) from error

    return PlainValidator(validate)


class Agent(Scheduler):
    """Plays an agent that was trained in one of the Gymnasium environments."""

    def __init__(
        self,
        model: Annotated[Any, _parameter("model", _model)],
        env: Any = None,
        normalization: Annotated[Any, _parameter("normalization", _normalization)] = None,
    ) -> None:
        """`model` is a Stable-Baselines3 model or its file, and `normalization` the file of its `VecNormalize`.

        `model` may also be a function from an observation and the mask to an action, with its `env`.
        """
        self.model = _model(model, Path.cwd())
        if isinstance(self.model, Saved):
            self.model = self.model.with_normalization(_normalization(normalization, Path.cwd()))
            self.problem = self.model.problem
        elif callable(model) and hasattr(env, "action_space") and normalization is None:
            self.problem = problem_of(getattr(env, "single_action_space", env.action_space))
        else:
            raise ContinuumError(
                "Give a Stable-Baselines3 model or its file, with any `normalization`. "
                "Or give a function of an observation and a mask with its `env`."
            )
        self.quantiles = self.problem.quantiles

    def setup(self, cluster: Cluster) -> None:
        self._act = self.model.act() if isinstance(self.model, Saved) else self.model
        self._round = self.problem.start(cluster)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        for item in self._round(queue):
            if isinstance(item, Question):
                observation = self.problem.observation(self._as_in_training(item))
                self.problem.answer(item, self._act(observation, item.mask.copy()))
            else:
                yield item

    def _as_in_training(self, question: Question) -> Question:
        """Observations mean something else to an agent if predictions come or go."""
        if (question.task.predictions is not None) == self.problem.predicted:
            return question
        if self.problem.predicted:
            raise ContinuumError("it was trained with a predictor, but its policy has none.")
        task, *tasks = (each._replace(predictions=None) for each in (question.task, *question.job.tasks))
        return replace(question, task=task, job=question.job._replace(tasks=tuple(tasks)))
