"""What a trace reader is: a function from a file to tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sim.model.trace import Ledger


class Tables(NamedTuple):
    """A reader's result, where a table of tasks alone is not enough."""

    tasks: pd.DataFrame
    """The tasks, with the columns of a `table` workload."""
    usage: pd.DataFrame | None = None
    """Use over time, with the columns of a `table` workload's `usage`."""
    ledger: Ledger | None = None
    """The reader's notes and the rows that it dropped. The ledger's first table stands for the tasks."""


def _every_file(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("[!.]*")))


@dataclass(frozen=True)
class Reader:
    """A trace format: how to read it, which files it has, and how to recognise it."""

    read: Callable[..., Any]
    """Takes the workload's `path` and any keys of the format's own. Returns a DataFrame of tasks, or `Tables`."""
    files: Callable[..., Path | Iterable[Path]] = _every_file
    """The files under `path` that `read` opens. Results are kept for as long as those files do not change."""
    recognises: Callable[[Path], bool] | None = None
    """Whether a file or folder is in this format, for `continuum init`."""
