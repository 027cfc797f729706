"""Doing the runs that are missing: here one by one, or on Dask workers."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from typing import Any

from sim.guard import describe
from sim.simulation.needs import Finished, Shared, Step
from sim.study.store import Store


def execute(
    runs: Sequence[Step], store: Store, workers: int, cluster: str | None, progress: Callable[[float], None]
) -> None:
    """Store each run as it ends, or its error. `progress` is told how many are done."""
    if cluster or min(workers, len(runs)) > 1:
        from sim.study.on_dask import on_dask

        outcomes = on_dask(runs, min(workers, len(runs)), cluster)
    else:
        outcomes = _in_turn(runs, progress)
    with closing(outcomes):
        for done, (run, outcome) in enumerate(outcomes, start=1):
            if isinstance(outcome, BaseException):
                store.add_failure(run.key, describe(outcome))
            else:
                store.add(run.key, outcome)
            progress(done)


@contextmanager
def same_workers(
    store: Store, workers: int, cluster: str | None
) -> Iterator[Callable[[Sequence[Step]], None]]:
    """A call that does whichever runs `store` lacks. Local workers start once, when they are first needed."""
    with ExitStack() as stack:

        @cache
        def address() -> str | None:
            if cluster or workers == 1:
                return cluster
            from sim.study.on_dask import _client

            return str(stack.enter_context(_client(workers, None)).scheduler.address)

        def do(runs: Sequence[Step]) -> None:
            if missing := list({run.key: run for run in runs if not store.has(run.key)}.values()):
                execute(missing, store, workers, address(), lambda _: None)

        yield do


def _in_turn(runs: Sequence[Step], progress: Callable[[float], None]) -> Generator[Finished, None, None]:
    shared = Shared(runs, _attempt)
    for done, run in enumerate(runs):
        within = partial(lambda before, share: progress(before + share), done)
        yield run, _attempt(run, shared.inputs(run) | {"progress": within})
        shared.release(run)


def _attempt(step: Step, inputs: dict[str, Any]) -> Any:
    """A step's result or its error. Unreadable data and a full disk stop everything, as they would fail every run."""
    if failed := [value for value in inputs.values() if isinstance(value, BaseException)]:
        return failed[0]
    try:
        return step.call(**inputs)
    except (Exception, SystemExit) as error:
        if step.reads_files or isinstance(error, OSError) or os.environ.get("CONTINUUM_DEBUG"):
            raise
        return error
