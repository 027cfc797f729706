"""The `continuum` command: thin wrappers over the public API, which is imported only once a command runs."""

import atexit
import gc
import io
import os
import sys

from sim.cli.commands import app
from sim.errors import ContinuumError


def main() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps what parsing has freed
    # Searching the libraries' objects for cycles, while they load and again at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks a character
    try:
        app()
    except (ContinuumError, OSError, MemoryError) as error:
        if os.environ.get("CONTINUUM_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            sys.exit(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}")
        sys.exit(f"Error: {str(error) or 'out of memory'}")
