"""The trials of a tuning, in rounds.

Nothing of a search is ever loaded. It is seeded, so starting again asks for the same runs, and finds them stored.
A run's id covers its settings, data and code, so no trial of another scenario can enter.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from sim.errors import ContinuumError
from sim.simulation.needs import Step
from sim.simulation.planner import PlannedRun
from sim.storage import write_text
from sim.study.one_run import steps_of
from sim.study.store import FORMAT, Store, read_json, to_json
from sim.tuning.sampler import Sampler
from sim.tuning.trials import Trial
from sim.tuning.tuner import Tuner

RECORD, TABLE = "tuning.json", "trials.csv"


class Search:
    def __init__(self, tuner: Tuner, store: Store, do: Callable[[Sequence[Step]], None]) -> None:
        self.tuner, self.tune, self.store, self._do = tuner, tuner.tune, store, do
        self._sampler = Sampler(tuner.ranges, self.tune.seed)
        self.trials: list[Trial] = []
        """The first is the untuned policy."""
        self._stored_before: dict[str, bool] = {}
        record = store.folder / RECORD
        if (store.folder / TABLE).exists() and not record.exists():
            raise ContinuumError(
                f"{store.folder} has a {TABLE} that would be replaced. Choose another folder."
            )
        self.changed = record.exists() and _identity(store) != tuner.identity
        """Whether the folder held a search of another scenario, or with other code."""

    @property
    def reused(self) -> int:
        return sum(self._stored_before.values())

    def run(self, progress: Callable[[float], None]) -> None:
        self.save()
        self._try([{}])
        if error := self.trials[0].error:
            raise ContinuumError(f"The policy '{self.tuner.policy}' fails as it is, untuned. {error}")
        while left := self.tune.trials + 1 - len(self.trials):
            for trial in self._try([self._sampler.ask() for _ in range(min(left, self.tune.at_once))]):
                self._sampler.tell(*reversed(self.rank(trial)))
            progress(len(self.trials) / (self.tune.trials + 1 + self.tune.at_once))

    def test(self) -> list[PlannedRun]:
        runs = self.tuner.test_runs(self.winner.settings if self.winner else None)
        self._simulate(runs)
        return runs

    def faults(self, trial: Trial) -> dict[str, float]:
        return trial.faults(self.tune, self.trials[0])

    def rank(self, trial: Trial) -> tuple[float, float]:
        """Lower is better: how far it is from being allowed to win, and then its objective."""
        value = trial.means.get(self.tune.objective, math.nan) * (-1 if self.tune.maximize else 1)
        return sum(self.faults(trial).values()), math.inf if math.isnan(value) else value

    @property
    def winner(self) -> Trial | None:
        """Of equals, the first."""
        return min((trial for trial in self.trials if not self.faults(trial)), key=self.rank, default=None)

    def _try(self, settings: list[dict[str, Any]]) -> list[Trial]:
        trials, runs = [Trial(each) for each in settings], []
        for trial in trials:
            try:
                runs += (own := self.tuner.runs(trial.settings))
                trial.runs = [run.id for run in own]
            except ContinuumError as error:  # values that are valid apart may be invalid together
                trial.error = str(error)
        self._simulate(runs)
        for trial in trials:
            trial.read(self.tuner, self.store)
        self.trials += trials
        self.save()
        return trials

    def _simulate(self, runs: list[PlannedRun]) -> None:
        self.store.renew(run.id for run in runs if not run.built_in)
        self._stored_before = {run.id: self.store.has(run.id) for run in runs} | self._stored_before
        if all(self.store.has(run.id) for run in runs):
            return
        if self.tuner.identity_now() != self.tuner.identity:
            raise ContinuumError("A plugin or a data file changed during the tuning. Start it again.")
        self._do(steps_of(runs))

    def table(self) -> pd.DataFrame:
        rows = [
            {"trial": number}
            | {key: _cell(trial.settings.get(key)) for key in self.tuner.ranges}
            | {metric: trial.means.get(metric, math.nan) for metric in self.tune.metrics}
            | {"lost_share": trial.lost_share, "ruled_out": "; ".join(self.faults(trial))}
            | {"error": trial.error, "runs": " ".join(trial.runs)}
            for number, trial in enumerate(self.trials)
        ]
        return pd.DataFrame(rows)

    def save(self, **outcome: Any) -> None:
        with self.store.locked():
            record = {"format": FORMAT, "identity": self.tuner.identity, "tune": self.tune.model_dump()}
            write_text(self.store.folder / RECORD, to_json(record | outcome))
            write_text(self.store.folder / TABLE, self.table().to_csv(index=False, lineterminator="\n"))


def _identity(store: Store) -> str:
    return str(read_json(store.folder / RECORD, "identity")["identity"])


def _cell(value: Any) -> Any:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else value
