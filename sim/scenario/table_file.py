"""A table of the user's: where it lies, and what its columns are called and measured in."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sim.scenario.section import Location, Section, problem, unknown
from sim.scenario.units import factor


def plain(name: str) -> str:
    """`CPU Request`, `cpu-request` and `cpuRequest` are all `cpu_request`."""
    return re.sub(r"[\s_\-.\ufeff#]+", "", name).casefold()


class Column(Section):
    """Where one of our columns is in the user's table. A bare name stands for `{name: ...}`."""

    name: str | None = None
    """Its name in the file."""
    unit: str | None = None
    """Its unit there, such as `ms`, `MiB`, `percent` or `millicores`."""
    times: str | None = None
    """Another column of the file, by which this one is multiplied: the cores, if this is the memory per core."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class TableFile(Section):
    path: Location
    """A CSV or Parquet file."""
    columns: dict[str, Column | None] = Field(default={})
    """Our column names, each with the file's own name and unit. `null` leaves a column out."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file that leaves it open (1,234)."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February, for a file that leaves it open."""

    @property
    def mapped(self) -> dict[str, Column]:
        """`columns`, without those that are left out."""
        return {ours: column for ours, column in self.columns.items() if column}

    def _check_columns(self, kinds: dict[str, str]) -> Self:
        for name in (name for name in self.columns if name not in kinds):
            raise unknown("column", name, kinds, "columns", name)
        for name, column in self.mapped.items():
            if column.times and kinds[name] not in ("count", "size", "duration"):
                raise problem(f"the column {name} is no amount.", "columns", name, "times")
            if column.unit and (kinds[name] in ("text", "rank") or name in ("latitude", "longitude")):
                raise problem(f"the column {name} takes no unit.", "columns", name, "unit")
            try:
                if column.unit and name != "value":  # a signal checks its own
                    factor(kinds[name].replace("time", "duration"), column.unit)
            except ValueError as error:
                raise problem(str(error), "columns", name, "unit") from error
        return self
