"""The runs that an environment plays. Those for training share no seed and no recorded job with the scenario's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sim.errors import ContinuumError, suggest
from sim.model.trace import RecordingSet, Trace
from sim.scenario.document import Document
from sim.scenario.sources import EdgeTasks, Workflows
from sim.scenario.surroundings import MoverTable
from sim.scheduling.greedy import Greedy
from sim.simulation import training
from sim.simulation.needs import Step
from sim.simulation.planner import PlannedRun, window_at
from sim.simulation.simulation import Simulation
from sim.storage import cache_left_as_it_is, digest
from sim.study.plan import plan
from sim.world import replay
from sim.world.starts import starts
from sim.world.workload import Admission

SPLITS = ("train", "test")
FITTED_SHARE = 0.5
"""Models are fitted on this much of a training part, and episodes replay the rest. So predictions are as hard in
training as in a test."""
SEEDS = 2**31


class Episodes:
    """Plans once, and keeps the traces and fitted models for as long as the seed leaves them as they are."""

    def __init__(
        self, document: Document, split: str, policy: str | None, quantiles: Sequence[float | None]
    ) -> None:
        if split not in SPLITS:
            raise ContinuumError(f"There is no split '{split}'. {suggest(split, SPLITS)}")
        self._stand_in, self._training = Greedy(), split == "train"
        self._stand_in.quantiles = quantiles
        policies = {"agent": _models(document, policy) | {"scheduler": self._stand_in}}
        # The other policies are not even checked: one may name the agent that is yet to be trained.
        self._document = document.set({"policies": policies, "baseline": None, "sweep": None}, "policy")
        self.scenario = self._document.validate()
        self.policy = self.scenario.policies["agent"]
        if self._training:
            self._check_training_parts()
            halves = {"time.train": FITTED_SHARE} if self.scenario.time.train else {}
            self._document = self._document.set(halves, "split")
        self._results: dict[str, Any] = {}
        self._run, other = self._plan(0), self._plan(1)
        self._follows_seed = any(step.key != other.needs[name].key for name, step in self._run.needs.items())
        self._turn = -1

    def _check_training_parts(self) -> None:
        scenario, advice = self.scenario, 'or pass split="test" to train on the very data that runs replay.'
        for name, source in scenario.workloads.items():
            drawn = isinstance(source, EdgeTasks | Workflows) or getattr(source, "seed", 0) is None
            if not (drawn or scenario.time.train):
                raise ContinuumError(f"workloads.{name} has no training part. Set time.train, {advice}")
        played = {pool.owner_load for pool in scenario.pools.values()}
        for name, recordings in scenario.recordings.items():
            if name in played and not recordings.split:
                raise ContinuumError(f"recordings.{name} has no training part. Set its `split`, {advice}")

    @property
    def seen_in_tests(self) -> list[str]:
        """The signals and movers that training meets just as the tests do."""
        signals, movers = self.scenario.signals.items(), self.scenario.movers.items()
        fixed = [f"signals.{name}" for name, source in signals if getattr(source, "seed", 0) is not None]
        fixed += [f"movers.{name}" for name, source in movers if isinstance(source, MoverTable)]
        return fixed * self._training

    def start(
        self, rng: np.random.Generator, reseeded: bool, seed: int | None = None, window_s: float | None = None
    ) -> Simulation:
        """Training draws the seed and the window. A test takes the scenario's in turn, from a drawn one on."""
        seeds, windows = self.scenario.seeds, self.scenario.windows
        if not self._training:
            self._turn = int(rng.integers(len(seeds) * len(windows))) if reseeded else self._turn + 1
            seed = seeds[self._turn // len(windows) % len(seeds)] if seed is None else seed
            window_s = windows[self._turn % len(windows)] if window_s is None else window_s
        elif seed in seeds:
            raise ContinuumError(f"The seed {seed} is one of the scenario's, which are kept for tests.")
        while seed is None:
            seed = drawn if (drawn := int(rng.integers(SEEDS))) not in seeds else None
        with cache_left_as_it_is():
            run = self._plan(int(seed)) if self._follows_seed else self._run
            inputs = self._inputs(run.needs)
            window_s = self._training_window_s(rng, inputs) if window_s is None else window_s
            setup = replace(run.setup, seed=int(seed), window=window_at(self.scenario, float(window_s)))
            return Simulation._of(setup, inputs, self._stand_in, "The agent")

    def _plan(self, seed: int) -> PlannedRun:
        with cache_left_as_it_is():
            (run,) = plan(self._document.set({"seeds": seed, "windows": 0, "tune": None}, "reset"))[1]
        needs = self._on_training_parts(run.needs) if self._training else dict(run.needs)
        for name, source in self.scenario.workloads.items():
            given = {"given": needs[key]} if (key := f"trace {name}") in needs else {}
            admit = partial(
                Admission, source, given=None, devices=run.setup.devices, load_devices=run.setup.load_devices
            )
            needs[f"admission {name}"] = Step(digest(name, [it.key for it in given.values()]), admit, given)
        return replace(run, needs=needs)

    def _on_training_parts(self, needs: Mapping[str, Step]) -> dict[str, Step]:
        scenario, steps = self.scenario, dict[str, Step]()
        for label, step in needs.items():  # data comes before the models that need it
            (kind, _, name), key, call = label.partition(" "), digest(step.key, "training"), step.call
            if kind == "trace" and scenario.time.train:
                call = partial(self._training_trace, name, needs)
            elif kind == "recordings":
                call = partial(self._training_recordings, name, step)
            elif kind == "outlooks":  # they are cached on disk under their key
                forecaster, split = self.policy.forecaster, scenario.recordings[name].split
                assert forecaster
                call = partial(training.forecast_all, forecaster, split, scenario.time.horizon, key)
            steps[label] = Step(key, call, {it: steps.get(it) or steps[f"{it} {name}"] for it in step.needs})
        return steps

    def _training_trace(self, name: str, needs: Mapping[str, Step]) -> Trace:
        sources, time = self.scenario.workloads, self.scenario.time
        traces = {it: needs[key].call() for it in sources if (key := f"trace {it}") in needs}
        trace, service = traces[name], sources[name].service
        rows, _, end_s = replay.split(trace, time, service, starts(sources, traces, time)[name].run_s)
        if len(rows) == 0:
            raise ContinuumError(f"workloads.{name}: time.train is too short to hold a job.")
        part: Trace = trace.take(rows)
        return replay.ended_by(part, end_s) if service else part

    def _training_recordings(self, name: str, whole: Step) -> RecordingSet:
        found: RecordingSet = whole.call()
        share = self.scenario.recordings[name].split
        return replace(found, recordings=tuple(each.split(share)[0] for each in found.recordings))

    def _inputs(self, needs: Mapping[str, Step]) -> dict[str, Any]:
        results = {step.key: self._results[step.key] for step in needs.values() if step.key in self._results}
        for step in needs.values():
            if step.key not in results:
                results[step.key] = step.call(**{name: results[it.key] for name, it in step.needs.items()})
        self._results = results
        return {name: results[step.key] for name, step in needs.items()}

    def _training_window_s(self, rng: np.random.Generator, inputs: dict[str, Any]) -> float:
        """Anywhere that leaves room for the measured window in each trace. A trace with a `load` loops."""
        time, spans_s = self._run.setup.scenario.time, []
        for name, source in self.scenario.workloads.items():
            if time.measure and not source.load and (trace := inputs.get(f"trace {name}")):
                first_s = replay.split(trace, time, source.service)[2]
                ends_s = replay.job_durations(trace, trace.first_tasks()) if source.service else 0.0
                last_s = (trace.tasks["submit_s"].to_numpy() + ends_s).max()
                spans_s.append(max(last_s - first_s - time.warmup - time.measure, 0.0))
        return float(int(rng.uniform(0, min(spans_s))) if spans_s else rng.choice(self.scenario.windows))


def _models(document: Document, policy: str | None) -> dict[str, Any]:
    """A policy's predictor and forecaster, as they were written."""
    if policy is None:
        return {}
    policies = document.values.get("policies") or {}
    if policy not in policies or not isinstance(policies[policy], Mapping):
        raise ContinuumError(f"There is no policy '{policy}'. {suggest(policy, policies)}")
    return dict(policies[policy])
