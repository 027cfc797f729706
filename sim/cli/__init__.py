"""The `continuum` command: thin wrappers over the public API, which is imported only once a command runs."""

import io
import os
import sys

from sim.cli.commands import app
from sim.errors import ContinuumError
from sim.process import start_and_end_quickly
from sim.storage import writing_to


def main() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps what parsing has freed
    # A run uses one thread, and further ones would take CPU time as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_and_end_quickly()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks a character
    try:
        with writing_to():
            app()
    except (ContinuumError, OSError, MemoryError) as error:
        if os.environ.get("CONTINUUM_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            sys.exit(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}")
        sys.exit(f"Error: {str(error) or 'out of memory'}")
