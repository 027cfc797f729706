"""The base of every part of a scenario."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from sim.errors import suggest


def problem(message: str, *keys: str | int) -> PydanticCustomError:
    """An error about `keys`, below the section that is being checked."""
    return PydanticCustomError("scenario", "{text}", {"keys": keys, "text": message})


def unknown(what: str, name: object, valid: Any, *keys: str | int) -> PydanticCustomError:
    return problem(f"there is no {what} '{name}'. {suggest(name, valid)}", *keys)


class Section(BaseModel):
    # The docstring under each key goes into the manual and the schema: see `reference.py`.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in valid:
                raise unknown("key", key, valid, key)
        return given


def beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / os.path.expanduser(os.path.expandvars(path))).resolve()  # noqa: PTH111 (Path's raises)


def one_or_more(value: object) -> object:
    return value if isinstance(value, list | tuple | range) else [value]


Location = Annotated[Path, AfterValidator(beside_scenario)]
Names = Annotated[tuple[str, ...], BeforeValidator(one_or_more)]
