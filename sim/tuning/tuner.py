"""From a scenario's `tune` section to the runs of a trial, and to those that test the winner."""

from collections.abc import Mapping
from typing import Any

from sim.errors import ContinuumError, suggest
from sim.scenario.document import Document
from sim.scenario.ranges import parse_range
from sim.scenario.schema import Scenario
from sim.simulation.planner import PlannedRun, Planner
from sim.storage import digest
from sim.study.criteria import unknown
from sim.study.plan import studied

TEST_SEEDS = 5


class Tuner:
    """Checks each choice, and the ends of each range, before anything runs."""

    def __init__(self, document: Document) -> None:
        self.document, self.base = document, studied(document)
        self._planner = Planner(self.base)
        if self.base.tune is None:
            raise ContinuumError(f"{document.where()}: tuning needs 'tune', with 'ranges' and an objective.")
        self.tune = self.base.tune
        self.ranges = {key: parse_range(given) for key, given in self.tune.ranges.items()}
        self.policy, self.baseline = self._policy(), self.base.baseline or next(iter(self.base.policies))
        self.tuned = f"{self.policy} (tuned)"
        after = max(self.base.seeds) + 1
        self.test_seeds = self.tune.test_seeds or tuple(range(after, after + TEST_SEEDS))
        self.test_windows = self.tune.test_windows or self.base.windows
        self._check()
        self.identity = self.identity_now()

    def _policy(self) -> str:
        names, named = list(self.base.policies), {}
        for key in self.ranges:
            if key.startswith("policies."):
                if not (own := [name for name in names if f"{key}.".startswith(f"policies.{name}.")]):
                    raise self._fault(
                        f"there is no such policy. {suggest(key.split('.')[1], names)}", "ranges", key
                    )
                named[max(own, key=len)] = key
        if (policy := self.tune.policy or next(iter(named), None)) is None and len(names) > 1:
            raise self._fault(f"say which policy to tune. {suggest('', names)}", "policy")
        if (policy := policy or names[0]) not in names:
            raise self._fault(f"there is no policy '{policy}'. {suggest(policy, names)}", "policy")
        for other in named.keys() - {policy}:
            raise self._fault(
                f"this is no key of '{policy}', the policy that is tuned.", "ranges", named[other]
            )
        return policy

    def _check(self) -> None:
        for key, used in (("test_seeds", self.base.seeds), ("test_windows", self.base.windows)):
            given = getattr(self.tune, key)
            if len({*given, *used}) < len(given) + len(used):
                raise self._fault(f"each must be new: not repeated, and not among the '{key[5:]}'.", key)
        for metric in self.tune.metrics:
            goal = "maximize" if self.tune.maximize else "minimize"
            keys = ("constraints", metric) if metric in self.tune.constraints else (goal,)
            if fault := unknown(self.base, metric):
                raise self._fault(fault, *keys)

    def _fault(self, message: str, *keys: str) -> ContinuumError:
        return ContinuumError(f"{self.document.where('tune', *keys)}: {message}")

    def identity_now(self) -> str:
        """Changes with whatever a trial's runs depend on: the settings, the data and the code."""
        examples = {key: each.examples() for key, each in self.ranges.items()}
        runs = self.runs({})
        for key, values in examples.items():
            # A parameter may belong to a plugin that is itself a choice.
            outer = {other: examples[other][0] for other in examples if key.startswith(f"{other}.")}
            runs += [run for value in values for run in self.runs(outer | {key: value})]
        return digest([run.id for run in runs])

    def runs(self, settings: Mapping[str, Any]) -> list[PlannedRun]:
        scenario = self._scenario(settings)
        only = {"policies": {self.policy: scenario.policies[self.policy]}}
        return self._planner.runs(scenario.model_copy(update=only), {})

    def test_runs(self, winner: Mapping[str, Any] | None) -> list[PlannedRun]:
        """The baseline and the untuned policy run in the scenario as it is written."""
        tested = [(self.base, name, name) for name in dict.fromkeys([self.baseline, self.policy])]
        tested += [(self._scenario(winner), self.policy, self.tuned)] if winner else []
        runs, apart = [], {"seeds": self.test_seeds, "windows": self.test_windows}
        for scenario, name, label in tested:
            only = {"policies": {label: scenario.policies[name]}}
            runs += self._planner.runs(scenario.model_copy(update=only | apart), {})
        return runs

    def repeating(self, winner: Mapping[str, Any] | None) -> dict[str, Any]:
        """The settings with which the scenario gives the winner's runs."""
        resized = winner and not self.base.load_pools and self.runs(winner)[0].setup.load_devices
        return {**(winner or {}), **({"load_pools": self.document.values["pools"]} if resized else {})}

    def _scenario(self, settings: Mapping[str, Any]) -> Scenario:
        varied = self.document
        for key, value in settings.items():
            varied = varied.set({key: value}, self.document.origins.get(("tune", "ranges", key), "tune"))
        return varied.validate()
