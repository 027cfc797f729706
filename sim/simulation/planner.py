"""From a scenario to its runs. Each run names the steps that it needs, so that runs can share them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim.errors import ContinuumError
from sim.hashing import hashes
from sim.model.devices import Devices
from sim.model.topology import Topology
from sim.plugins.fingerprint import CORE, source_digest, versions
from sim.plugins.loading import find_object
from sim.scenario.document import Document
from sim.scenario.policies import Policy
from sim.scenario.pools import Pool
from sim.scenario.schema import Scenario
from sim.scenario.sources import EdgeTasks, Workflows, without_paths
from sim.scenario.surroundings import MoverTable
from sim.scenario.sweep import Point
from sim.scheduling.part import wants
from sim.scheduling.scheduler import Scheduler
from sim.simulation import training
from sim.simulation.needs import Step
from sim.simulation.setup import Setup, TrainingData, train, train_on_jobs
from sim.storage import code_version, digest
from sim.traces.sources import (
    Source,
    machines_source,
    movers_source,
    recordings_source,
    signal_source,
    trace_source,
)
from sim.world.continuum import build_devices
from sim.world.network import build_topology
from sim.world.workload import Window, mean_capacity, pool_devices

_UNSHARED = {
    *("extends", "name", "description", "seeds", "windows", "policies", "baseline"),
    *("sweep", "evaluate", "metrics", "tune"),
}
"""These say which runs there are, or what becomes of them. They change no run."""


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """One policy under one seed, at one point of a sweep."""

    setup: Setup
    needs: Mapping[str, Step]
    labels: dict[str, Any]
    """The policy, seed, window and swept keys."""
    built_in: bool
    """Whether all its plugins are. Only then is a stored run sure to be what running it again would give."""
    world: str
    """Equal for the runs that meet the same world."""

    @property
    def id(self) -> str:
        return self.setup.id


def runnable(document: Document) -> Scenario:
    scenario = document.validate()
    for key in ("pools", "workloads", "policies"):
        if not getattr(scenario, key):
            raise ContinuumError(f"{document.where()}: a run needs '{key}'.")
    return scenario


class Planner:
    """Plans scenarios that are much alike. What is slow to work out, and rarely differs, is worked out once."""

    def __init__(self, base: Scenario) -> None:
        """`base` is the scenario before a sweep or a tuning changes it."""
        self.base = base
        self._continuums: dict[str, tuple[Topology, Devices]] = {}

    def runs(self, scenario: Scenario, point: Point) -> list[PlannedRun]:
        # Workers need neither of these, and may be unable to import a metric.
        changes = {"metrics": {}, "tune": None, "load_pools": self._load_pools(scenario)}
        return _Point(scenario.model_copy(update=changes), point, self).runs()

    def _load_pools(self, scenario: Scenario) -> dict[str, Pool]:
        """The cluster that `load` refers to, or nothing where that is the scenario's own."""
        pools = scenario.load_pools or self.base.pools
        loaded = [source for source in scenario.workloads.values() if source.load]
        pools = {name: scenario.pools[name] for source in loaded for name in source.pools} | pools
        return pools if loaded and _sizes(pools) != _sizes(scenario.pools) else {}

    def continuum(
        self, scenario: Scenario, machines: Mapping[str, Source[Any]], files: object
    ) -> tuple[Topology, Devices]:
        origins = [workload.origin for workload in scenario.workloads.values()]
        given = [sorted(pool.model_fields_set) for pool in scenario.pools.values()]
        key = repr((scenario.pools, given, scenario.links, scenario.network, origins, files))
        if key not in self._continuums:
            topology, tables = build_topology(scenario), {name: it.load() for name, it in machines.items()}
            self._continuums[key] = topology, build_devices(scenario, tables, topology)
        return self._continuums[key]


def window_at(scenario: Scenario, offset_s: float) -> Window:
    later = [each for each in scenario.all_windows if each > offset_s and not scenario.time.measure]
    return Window(offset_s, *later[:1])


def _sizes(pools: Mapping[str, Pool]) -> dict[str, Any]:
    keys = {"count", "cores", "memory", "gpus", "gpu_type", "speed", "preset", "source", "path"}
    return {name: pool.model_dump(include=keys) for name, pool in pools.items()}


def _read(source: Source[Any]) -> Step:
    return Step(source.key, source.load, reads_files=bool(source.files))


class _Point:
    """The runs at one point of a sweep, and what they share."""

    def __init__(self, scenario: Scenario, point: Point, planner: Planner) -> None:
        self.scenario, self.point = scenario, point
        self.windows = [window_at(planner.base, offset_s) for offset_s in scenario.windows]
        played = {pool.owner_load for pool in scenario.pools.values()}
        self.recordings = {
            name: recordings_source(source) for name, source in scenario.recordings.items() if name in played
        }
        machines, of_load = (
            {name: machines_source(pool) for name, pool in pools.items() if pool.source}
            for pools in (scenario.pools, scenario.load_pools)
        )
        self.files = {f"pools.{name}": source.files for name, source in machines.items()}
        self.files |= {f"load_pools.{name}": source.files for name, source in of_load.items()}
        self.files |= {f"recordings.{name}": source.files for name, source in self.recordings.items()}
        self.movers = {
            name: movers_source(it) for name, it in scenario.movers.items() if isinstance(it, MoverTable)
        }
        self.files |= {f"movers.{name}": source.files for name, source in self.movers.items()}
        for name, pool in scenario.pools.items():
            if isinstance(pool.coordinates, Path):
                self.files[f"pools.{name}.coordinates"] = hashes(pool.coordinates)
        self.paces = {name: it.pace for name, it in scenario.workloads.items() if it.pace}
        for name, pace in self.paces.items():
            self.files[f"workloads.{name}.pace"] = {
                "its code": source_digest(find_object(pace, None, "reader"))
            }
        if scenario.network.graphml:
            self.files["network"] = hashes(scenario.network.graphml)
        self.topology, self.devices = planner.continuum(scenario, machines, self.files)
        bare = Scenario.model_construct(pools=scenario.load_pools)
        self.load_devices = planner.continuum(bare, of_load, self.files)[1] if bare.pools else None
        self.settings = scenario.model_dump(mode="json", exclude=_UNSHARED)
        self.identity = digest(_without_paths(self.settings), code_version(), versions(*CORE))

    def runs(self) -> list[PlannedRun]:
        scenario, runs = self.scenario, []
        made = {
            name: {key: it.fingerprint for key, it in p.plugins.items()}
            for name, p in scenario.policies.items()
        }
        prints = {
            name: {
                key: (made[name][key].digest, it.quantile, it.calibrate) for key, it in policy.plugins.items()
            }
            for name, policy in scenario.policies.items()
        }
        schedulers = {name: policy.scheduler.build() for name, policy in scenario.policies.items()}
        for seed, window in itertools.product(scenario.seeds, self.windows):
            traces = {
                name: trace_source(source, seed)
                for name, source in scenario.workloads.items()
                if not isinstance(source, EdgeTasks | Workflows)
            }
            signals = {name: signal_source(name, source, seed) for name, source in scenario.signals.items()}
            files = self.files | {f"workloads.{name}": source.files for name, source in traces.items()}
            files |= {f"signals.{name}": source.files for name, source in signals.items()}
            data = {f"trace {name}": _read(source) for name, source in traces.items()}
            data |= {f"recordings {name}": _read(source) for name, source in self.recordings.items()}
            data |= {f"signal {name}": _read(source) for name, source in signals.items()}
            data |= {f"movers {name}": _read(source) for name, source in self.movers.items()}
            world = digest(self.identity, files, seed, window)
            for name, policy in scenario.policies.items():
                key = digest(self.identity, files, name, prints[name], seed, window)
                continuum = self.devices, self.load_devices, self.topology
                setup = Setup(key, scenario, self.settings, name, seed, window, *continuum, files)
                needs = data | self._models(policy, schedulers[name], prints[name], data)
                labels = {"policy": name, "seed": seed, "window_s": window.offset_s, **self.point}
                built_in = all(it.built_in for it in made[name].values()) and all(
                    it.built_in for it in traces.values()
                )
                runs.append(PlannedRun(setup, needs, labels, built_in and not self.paces, world))
        return runs

    def _models(
        self, policy: Policy, scheduler: Scheduler, prints: dict[str, Any], data: dict[str, Step]
    ) -> dict[str, Step]:
        steps, time = {}, self.scenario.time
        if policy.predictor:
            asked = wants(scheduler).quantiles
            if not asked or not all(level is None or 0 < level < 1 for level in asked):
                raise ContinuumError(
                    f"{policy.scheduler} must list `quantiles` between 0 and 1, or None for the point."
                )
            for name, source in self.scenario.workloads.items():
                capacity = mean_capacity(source, self.devices)
                learnt_from, needs, origin = self._training(name, data)
                key = digest(prints["predictor"], asked, origin, capacity.tolist())
                fit = partial(train, policy.predictor, asked, learnt_from, capacity)
                steps[f"predictor {name}"] = Step(key, fit, needs)
        if policy.forecaster:
            for name in self.recordings:
                recordings, split = data[f"recordings {name}"], self.scenario.recordings[name].split
                key = digest(prints["forecaster"], recordings.key, split, time.horizon)
                forecast = partial(training.forecast_all, policy.forecaster, split, time.horizon, key)
                steps[f"outlooks {name}"] = Step(key, forecast, {"recordings": recordings})
        part = "job_forecaster" if policy.job_forecaster else "forecaster"
        if wants(scheduler).monitors_jobs and (forecaster := policy.plugins.get(part)):
            for name, source in self.scenario.workloads.items():
                cores = float(self.devices.capacity[pool_devices(source, self.devices), 0].max())
                learnt_from, needs, origin = self._training(name, data)
                key = digest(prints[part], origin, source.monitor, cores)
                call = partial(train_on_jobs, forecaster, learnt_from, cores)
                steps[f"forecaster {name}"] = Step(key, call, needs)
        return steps

    def _training(self, name: str, data: dict[str, Step]) -> tuple[TrainingData, dict[str, Step], object]:
        """What a workload's models learn from, the steps that they need for it, and what stands for all that."""
        sources, time = self.scenario.workloads, self.scenario.time
        if f"trace {name}" not in data:
            drawn = sources[name].model_dump(exclude={"load", "rate", "count", "at"})
            return TrainingData(name, {name: sources[name]}, time), {}, [drawn, time.train]
        from_files = [it for it in sources if (step := data.get(f"trace {it}")) and step.reads_files]
        sources = {it: sources[it] for it in (from_files if name in from_files else [name])}
        needs = {f"trace {it}": data[f"trace {it}"] for it in sources}
        origin = [[it == name, needs[f"trace {it}"].key, source.service] for it, source in sources.items()]
        return TrainingData(name, sources, time), needs, [origin, time.train]


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Files count by their content, so that a run has the same id on every machine."""
    sections = {
        key: {name: without_paths(section) for name, section in settings[key].items()}
        for key in ("pools", "load_pools", "workloads", "recordings", "signals", "movers")
    }
    return settings | sections | {"network": settings["network"] | {"graphml": None}}
