"""A Stable-Baselines3 model as the content of its file. So it counts in a run's id, and travels to workers."""

import hashlib
import inspect
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cloudpickle

from sim.envs.observations import are_unscaled
from sim.envs.problem import Problem
from sim.errors import ContinuumError
from sim.guard import describe
from sim.model.arrays import Mask
from sim.plugins.loading import missing_extra

Act = Callable[[Any, Mask], Any]
"""From an observation and the mask to an action."""


@dataclass(frozen=True, repr=False)
class Normalization:
    """A `VecNormalize` as the content of its file, since a model's own file leaves its statistics out."""

    content: bytes

    def __repr__(self) -> str:
        return _digest(self.content)

    @classmethod
    def read(cls, path: Path) -> Self:
        with _loading(path, "the file of VecNormalize.save"):
            (normalization := cls(path.read_bytes())).scaler()
            return normalization

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """The statistics of a model's training environment as they are now, if it has any."""
        wrapper = model.get_vec_normalize_env()
        return None if wrapper is None else cls(cloudpickle.dumps(wrapper))

    def scaler(self) -> Callable[[Any], Any]:
        """Scales an observation, and leaves the statistics as they are."""
        scale: Callable[[Any], Any] = pickle.loads(self.content).normalize_obs
        return scale


@dataclass(frozen=True, repr=False)
class Saved:
    content: bytes
    problem: Problem
    """It is in the content too, but there a function in a module is only a name, whose edits would go unseen."""
    scaled: bool
    """Whether the model was trained on observations that a wrapper had changed, as far as its file shows."""
    normalization: Normalization | None = None

    def __repr__(self) -> str:
        return _digest(self.content + (self.normalization.content if self.normalization else b""))

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file() and not path.suffix:  # as `save` adds it
            path = path.with_suffix(".zip")
        with _loading(path, "a Stable-Baselines3 model"):
            content = path.read_bytes()
            return cls._described(content, _unpack(content)[0])

    @classmethod
    def of(cls, model: Any) -> Self:
        """As it is now. Further training does not change it."""
        model.save(file := io.BytesIO())
        return replace(cls._described(file.getvalue(), vars(model)), normalization=Normalization.of(model))

    @classmethod
    def _described(cls, content: bytes, data: Mapping[str, Any]) -> Self:
        """A model keeps the last observation that it saw and, under `VecNormalize` alone, an unscaled one too."""
        problem, last = problem_of(data["action_space"]), data.get("_last_obs")
        if problem.observe or last is None:
            return cls(content, problem, data.get("_last_original_obs") is not None)
        return cls(content, problem, not are_unscaled(last))

    def with_normalization(self, given: Normalization | None) -> Self:
        """Refuses a model that would be played on other observations than it was trained on."""
        normalization = given or self.normalization
        if self.scaled and not normalization:
            raise ContinuumError(
                "This model was trained behind a wrapper such as VecNormalize, and its file does not say how that "
                "changed the observations. Call VecNormalize.save('stats.pkl') after training, and give "
                "`normalization: stats.pkl`. In place of any other wrapper, train with the environment's `observe`."
            )
        return replace(self, normalization=normalization)

    def act(self) -> Act:
        """The model's most likely action, for one run. A recurrent policy keeps its state through the run."""
        data, weights = _unpack(self.content)
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda _: 0.0, **data["policy_kwargs"])
        policy.load_state_dict(weights)
        takes_masks = "action_masks" in inspect.signature(policy.predict).parameters
        scale, state = self.normalization and self.normalization.scaler(), None

        def act(seen: Any, mask: Mask) -> Any:
            nonlocal state
            masks = {"action_masks": mask} if takes_masks else {}
            action, state = policy.predict(scale(seen) if scale else seen, state, deterministic=True, **masks)
            return action

        return act


def problem_of(action_space: object) -> Problem:
    if not isinstance(problem := getattr(action_space, "problem", None), Problem):
        raise ContinuumError(
            "This agent's actions are not those of continuum/Placement-v0 or continuum/Sizing-v0."
        )
    return problem


def _unpack(content: bytes) -> tuple[Any, Any]:
    try:
        from stable_baselines3.common.save_util import load_from_zip_file
    except ModuleNotFoundError as error:
        raise ContinuumError(missing_extra("A saved agent", "rl")) from error
    data, weights, _ = load_from_zip_file(io.BytesIO(content), device="cpu")
    return data, weights["policy"]


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"


@contextmanager
def _loading(path: Path, expected: str) -> Iterator[None]:
    """Turns whatever goes wrong with a file into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise ContinuumError(f"{path} cannot be read: {error.strerror}.") from error
    except ContinuumError:
        raise
    except Exception as error:
        raise ContinuumError(f"{path} cannot be loaded as {expected}. {describe(error)}") from error
