"""Settings for the processes that are the simulator's own: the command, and its local workers."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def start_and_end_quickly() -> None:
    """Searching the libraries' objects for cycles, while they load and again at exit, is a fifth of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def loading_libraries() -> Iterator[None]:
    """What is made within this lasts as long as the process, so no search for cycles ever looks at it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def dask_setup(_: object) -> None:
    """Dask calls this in each worker that preloads this module."""
    start_and_end_quickly()
