"""The searches of all policies and replicates, side by side, so that each round keeps the workers busy.

Nothing of a search is ever loaded. Starting again asks for the same runs, and finds them stored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from sim.errors import ContinuumError
from sim.metrics.measures import BILLS
from sim.simulation.needs import Step
from sim.simulation.planner import PlannedRun
from sim.study import criteria
from sim.study.capacity import harm
from sim.study.capacity.counts import LOOKS
from sim.study.capacity.question import Question
from sim.study.one_run import steps_of
from sim.study.statistics import NOISE
from sim.study.store import Store


@dataclass(frozen=True)
class Attempt:
    """One policy on one count of devices, in one replicate."""

    runs: list[str]
    means: dict[str, float]
    """By metric, over the replicate's seeds."""
    faults: list[str]
    """Why the count is not enough. Empty if it is."""


class Reference:
    """The baseline on the pool as written, in one replicate."""

    def __init__(self, question: Question, store: Store, runs: list[str]) -> None:
        self._question, self._store = question, store
        records = {run: store.record(run) for run in runs}
        self.means, self.workloads = self._means(records), criteria.by_workload(records)
        self._fates = self._fates_of(records)
        for metric in (it for it in question.match if math.isnan(self.means[it])):
            raise ContinuumError(
                f"The baseline, {question.baseline}, has no {metric} to match in run {runs[0]}."
            )

    def judge(self, runs: list[str]) -> Attempt:
        records, question = {run: self._store.record(run) for run in runs}, self._question
        means = self._means(records)
        asked = {criteria.parts(question.base, it)[1]: "bounded" for it in question.bounds}
        asked |= {criteria.parts(question.base, it)[1]: "matched" for it in question.match}
        faults = [
            *(
                it
                for pair in zip(self._fates_of(records), self._fates, strict=True)
                for it in harm.to_jobs(*pair)
            ),
            *harm.to_workloads(criteria.by_workload(records), self.workloads, asked),
            *self._misses(means),
        ]
        return Attempt(runs, means, list(dict.fromkeys(faults)))

    def _misses(self, means: dict[str, float]) -> Iterator[str]:
        question = self._question
        yield from (f"has no {it}" for it in (*question.match, *question.bounds) if math.isnan(means[it]))
        for metric, better in question.match.items():
            if (self.means[metric] - means[metric]) * better > NOISE * max(abs(self.means[metric]), 1):
                yield f"has a worse {metric}"
        for metric, bounds in question.bounds.items():
            if criteria.excess(means[metric], *bounds) > 0:
                yield f"has {metric} out of bounds"

    def _means(self, records: criteria.Records) -> dict[str, float]:
        metrics = dict.fromkeys([*self._question.match, *self._question.bounds, *BILLS, "killed_share"])
        return {it: criteria.mean(self._question.base, it, self._store, records) for it in metrics}

    def _fates_of(self, records: criteria.Records) -> list[harm.Fates]:
        return [harm.Fates(self._store, run, record["measured_s"][1]) for run, record in records.items()]


class Search:
    def __init__(self, question: Question, store: Store, do: Callable[[Sequence[Step]], None]) -> None:
        self.question, self._store, self._do = question, store, do
        self.tried: dict[tuple[str, float], dict[int, Attempt]] = {
            key: {} for key in product(question.base.policies, question.replicates)
        }
        """By policy and replicate, and then by count."""
        self.references: dict[float, Reference] = {}
        self.reused = 0
        """How many of its runs were already stored."""

    def run(self, progress: Callable[[float], None]) -> None:
        question, rounds = self.question, 0
        expected = math.log2(question.counts.written) + LOOKS
        while planned := self._next_round():
            self._simulate([run for runs in planned.values() for run in runs])
            for (policy, replicate, count), runs in planned.items():
                self.tried[policy, replicate][count] = self._reference(replicate).judge(
                    [it.id for it in runs]
                )
            rounds += 1
            progress(rounds / max(expected, rounds + 1))

    def _next_round(self) -> dict[tuple[str, float, int], list[PlannedRun]]:
        return {
            (*key, count): self.question.runs(*key, count)
            for key, tried in self.tried.items()
            for count in self.question.counts.next({count: not it.faults for count, it in tried.items()})
        }

    def _reference(self, replicate: float) -> Reference:
        if replicate not in self.references:
            runs = self.question.runs(self.question.baseline, replicate, self.question.counts.written)
            self.references[replicate] = Reference(self.question, self._store, [run.id for run in runs])
        return self.references[replicate]

    def _simulate(self, runs: list[PlannedRun]) -> None:
        """A run that fails says nothing of its count, so it stops the search."""
        self._store.renew(run.id for run in runs if not run.built_in)
        self.reused += sum(self._store.has(run.id) for run in runs)
        self._do(steps_of(runs))
        for run in (run for run in runs if not self._store.has(run.id)):
            count = int((run.setup.devices.pool == self.question.pool).sum())
            raise ContinuumError(
                f"The policy '{run.labels['policy']}' failed with pools.{self.question.pool}.count={count}. "
                f"{self._store.error(run.id)}"
            )
