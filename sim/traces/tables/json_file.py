"""A JSON file as checked objects. A value that cannot be read names its place in the file."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sim.errors import ContinuumError
from sim.traces.unpacking import open_bytes

T = TypeVar("T")


def read_json(path: Path) -> Any:
    with open_bytes(path) as stream:
        content = b"".join(iter(stream.read, b""))
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise ContinuumError(f"{path} is not UTF-8 text. Save it in UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ContinuumError(f"{path} is not valid JSON: {error}.") from error


def checked(content: Any, shape: type[T], path: Path) -> T:
    try:
        return TypeAdapter(shape).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        wanted = (
            "should be an object" if first["type"] == "model_type" else first["msg"].removeprefix("Input ")
        )
        why = "is missing" if first["type"] == "missing" else f"{wanted}, but is {first['input']!r:.60}"
        raise ContinuumError(f"{path}: {place.lstrip('.') or 'its content'} {why}.") from error


def start_of(path: Path) -> str:
    """A file's first characters, without white space, to tell its format by."""
    with open_bytes(path) as stream:
        head = stream.read(2**16)
    return "".join(head.decode(json.detect_encoding(head), "ignore").split())
