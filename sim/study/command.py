"""The command that repeats an experiment, for its report."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def command(scenario: object, settings: Mapping[str, Any] | None, verb: str = "run") -> str | None:
    """None if the scenario or a setting exists only in Python."""
    if not isinstance(scenario, str | Path):
        return None
    try:
        given = [
            f"{key}={json.dumps(anonymous(value), ensure_ascii=False)}"
            for key, value in (settings or {}).items()
        ]
    except TypeError:
        return None
    options = (word for setting in given for word in ("--set", setting))
    return shlex.join(["continuum", verb, anonymous(scenario), *options])


def anonymous(value: Any) -> Any:
    """An absolute path would give away the author's name to an anonymous review, so only its last part stays."""
    if isinstance(value, Mapping):
        return {key: anonymous(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [anonymous(item) for item in value]
    if isinstance(value, str | Path):
        return Path(value).name if Path(value).is_absolute() else str(value)
    return value
