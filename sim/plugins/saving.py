"""Fitted models on disk: a NumPy archive of arrays and JSON, which holds no code."""

import inspect
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.guard import blame
from sim.model.plugin import Model, State
from sim.plugins.loading import KINDS, find_class, registered
from sim.storage import atomic

FORMAT = 1


def save_model(model: Model, path: str | Path) -> None:
    """Write a fitted predictor or forecaster to `path`, by convention `*.npz`."""
    if (state := model.state()) is None:
        raise ContinuumError(f"{type(model).__name__} cannot be saved, because it has no state().")
    write_archive(Path(path), {"plugin": _recipe(model), "state": state})


def load_model(path: str | Path, into: Model | None = None) -> Any:
    """Read a saved model. The file may name only an installed plugin: pass a fresh object of any other as `into`."""
    content = read_archive(Path(path))
    with blame(f"The model in {path}", "to load"):
        model = _rebuild(content["plugin"]) if into is None else into
        model.restore(content["state"])
    model.loaded = True
    return model


def _recipe(model: Model) -> dict[str, Any]:
    cls = type(model)
    kind = next(kind for kind, base in KINDS.items() if isinstance(model, base))
    names = [
        name for name, entry in registered(kind).items() if entry.value == f"{cls.__module__}:{cls.__name__}"
    ]
    if not names:
        return {"kind": kind, "name": cls.__name__}
    values = {key: getattr(model, key) for key in inspect.signature(cls).parameters if hasattr(model, key)}
    wrapped = {key: _recipe(value) for key, value in values.items() if isinstance(value, Model)}
    parameters = {key: value for key, value in values.items() if key not in wrapped}
    return {"kind": kind, "name": names[0], "parameters": parameters, "wraps": wrapped}


def _rebuild(recipe: dict[str, Any]) -> Model:
    kind, name = recipe["kind"], recipe["name"]
    if "parameters" not in recipe or name not in registered(kind):
        raise ContinuumError(
            f"'{name}' is not an installed plugin. Pass a fresh one: load_model(path, into=...)."
        )
    cls = find_class(kind, name)
    # One that cannot be saved is never built from a file, as its parameters might name code to run.
    if not issubclass(cls, Model) or cls.restore is Model.restore:
        raise ContinuumError(f"'{name}' is not a model that can be saved.")
    return cls(**recipe["parameters"], **{key: _rebuild(inner) for key, inner in recipe["wraps"].items()})


def write_archive(path: Path, content: State) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise ContinuumError(f"A model's state holds JSON values and plain arrays, not {value!r:.60}.")
        arrays[name := f"array{len(arrays)}"] = value
        return {"$array": name}

    text = json.dumps({"format": FORMAT, **content}, default=set_aside)
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, content=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(path: Path) -> State:
    try:
        with zipfile.ZipFile(path) as packed:
            if sum(member.file_size for member in packed.infolist()) > limits.UNPACKED_BYTES:
                raise ContinuumError(
                    f"{path} unpacks to more than the limit of {limits.UNPACKED_BYTES:,} bytes."
                )
        with np.load(path, allow_pickle=False) as archive:

            def put_back(value: Mapping[str, Any]) -> object:
                return archive[value["$array"]] if set(value) == {"$array"} else value

            content: State = json.loads(archive["content"].tobytes(), object_hook=put_back)
        newer = content["format"] > FORMAT
    except FileNotFoundError as error:
        raise ContinuumError(f"There is no file {path}.") from error
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise ContinuumError(f"{path} is not a saved model, or is damaged.") from error
    if newer:
        raise ContinuumError(f"{path} has format {content['format']}, which needs a newer continuum-sim.")
    return content
