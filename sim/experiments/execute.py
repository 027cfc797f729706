"""Doing the runs that are missing: here one by one, or on Dask workers."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from sim.experiments.plan import Step
from sim.experiments.store import Store
from sim.guard import describe

Outcome = tuple[Step, dict[str, bytes] | BaseException]


class Shared:
    """The results of steps, each made once and kept for as long as some run still needs it."""

    def __init__(self, runs: Sequence[Step], make: Callable[[Step, dict[str, Any]], Any]) -> None:
        self.make = make
        self._results: dict[str, Any] = {}
        self._users = Counter(step.key for run in runs for step in run.needs.values())

    def inputs(self, step: Step) -> dict[str, Any]:
        for need in step.needs.values():
            if need.key not in self._results:
                self._results[need.key] = self.make(need, self.inputs(need))
        return {name: self._results[need.key] for name, need in step.needs.items()}

    def release(self, run: Step) -> None:
        for need in run.needs.values():
            self._users[need.key] -= 1
            if not self._users[need.key]:
                del self._results[need.key]


def execute(
    runs: Sequence[Step], store: Store, workers: int, cluster: str | None, progress: Callable[[float], None]
) -> None:
    """Store each run as it ends, or its error. `progress` is told how many are done."""
    if cluster or min(workers, len(runs)) > 1:
        from sim.experiments.on_dask import on_dask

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


def _in_turn(runs: Sequence[Step], progress: Callable[[float], None]) -> Generator[Outcome, None, None]:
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
