"""Which format a trace is in."""

from contextlib import suppress
from pathlib import Path

from sim.errors import ContinuumError
from sim.plugins.loading import find_reader, registered


def source_of(path: Path) -> str:
    """The first registered reader that recognises it, else `table`."""
    for name in sorted(registered("reader")):
        with suppress(Exception):  # a file that a reader chokes on is not in its format
            if (recognises := find_reader(name).recognises) and recognises(path):
                return name
    if path.is_dir():
        raise ContinuumError(f"The folder {path} is in no format that we know. Name one of its files.")
    return "table"
