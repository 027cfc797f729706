"""From a run's settings and inputs to its engine."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sim.engine.engine import Engine
from sim.engine.predictions import Predictions, figures_ahead, task_table
from sim.errors import ContinuumError
from sim.model.arrays import Floats
from sim.model.devices import Devices
from sim.model.signal import Signal
from sim.model.topology import Topology
from sim.model.trace import Trace
from sim.plugins.spec import PluginSpec
from sim.prediction import outlooks
from sim.prediction.calibrated import Calibrated
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.scenario.schema import Scenario, Time
from sim.scenario.sources import AnyWorkload
from sim.scenario.surroundings import MoverTable
from sim.scheduling.part import wants
from sim.scheduling.scheduler import Scheduler
from sim.simulation import training
from sim.simulation.signal_forecasts import SignalForecasts
from sim.simulation.threads import one_thread
from sim.world import series, workload
from sim.world.clock import Clock
from sim.world.movers import build_movers
from sim.world.owners import Owners
from sim.world.starts import Start, check_windows, starts
from sim.world.workload import Admission, Window, Workload
from sim.world.world import World


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a run is given, besides the results of the steps that it needs."""

    id: str
    scenario: Scenario
    settings: dict[str, Any]
    policy: str
    seed: int
    window: Window
    devices: Devices
    load_devices: Devices | None
    """The cluster that `load` refers to, where that is another."""
    topology: Topology
    files: dict[str, dict[str, str]]


def _traces(sources: Mapping[str, AnyWorkload], inputs: Mapping[str, Any]) -> dict[str, Trace]:
    return {name: inputs[key] for name in sources if (key := f"trace {name}") in inputs}


@dataclass(frozen=True)
class TrainingData:
    """What a workload's models learn from. Other `sources` count too, as one of them may decide where it ends."""

    name: str
    sources: Mapping[str, AnyWorkload]
    time: Time

    def part(self, inputs: Mapping[str, Any]) -> tuple[AnyWorkload, Trace | None, Time, float | None]:
        start = starts(self.sources, traces := _traces(self.sources, inputs), self.time).get(self.name)
        return self.sources[self.name], traces.get(self.name), self.time, start.run_s if start else None


def train(
    spec: PluginSpec, asked: Sequence[float | None], data: TrainingData, capacity: Floats, **inputs: Trace
) -> Calibrated:
    source, trace, time, start_s = data.part(inputs)
    return training.fit_predictor(spec, asked, workload.history(source, trace, time, capacity, start_s))[0]


def train_on_jobs(spec: PluginSpec, data: TrainingData, cores: float, **inputs: Trace) -> CheckedForecaster:
    """`cores` are those of the workload's largest device."""
    source, trace, time, start_s = data.part(inputs)
    past, start = workload.training_part(source, trace, time, start_s)
    whole = trace or past
    shown = series.recordings(past, start, series.monitor_s(source, whole), series.features(whole), cores)
    if len(shown) > (most := spec.build().most_jobs) and not spec.saved:
        raise ContinuumError(
            f"{spec} can learn from at most {most:,} past jobs, and there are {len(shown):,}. "
            "Name another for them, such as `job_forecaster: recent-peak`."
        )
    return CheckedForecaster(training.fit_forecaster(spec, shown)[0], str(spec))


def build_world(setup: Setup, inputs: dict[str, Any], monitors_jobs: bool = False) -> World:
    scenario, window_s, traces = (
        setup.scenario,
        setup.window.offset_s,
        _traces(setup.scenario.workloads, inputs),
    )
    for name in (name for name, trace in traces.items() if not trace.timed):
        raise ContinuumError(f"workloads.{name}: this trace has no times, so it cannot be replayed.")
    begun = starts(scenario.workloads, traces, scenario.time)
    workloads = _workloads(setup, inputs, begun)
    sets = {name: inputs[key] for name in scenario.recordings if (key := f"recordings {name}") in inputs}
    owners = Owners(scenario, sets, setup.devices, setup.seed, window_s)
    clock = Clock(scenario, begun, {name: inputs[f"signal {name}"] for name in scenario.signals}, window_s)
    arrivals_s = _arrivals_s(workloads, scenario.time)
    signals = _signals(scenario, clock, arrivals_s)
    topology = Topology(setup.topology.places, setup.topology.given, signals) if signals else setup.topology
    tracks = {
        name: clock.tracks(name, source, inputs[f"movers {name}"], arrivals_s[1] if arrivals_s else 0.0)
        for name, source in scenario.movers.items()
        if isinstance(source, MoverTable)
    }
    movers = build_movers(scenario, tracks, topology, setup.seed, clock)
    surroundings = signals, movers, clock.apart
    return World(
        scenario, setup.seed, setup.devices, topology, owners, workloads, *surroundings, monitors_jobs
    )


def _workloads(setup: Setup, inputs: dict[str, Any], begun: Mapping[str, Start]) -> list[Workload]:
    scenario, ready, length_s = setup.scenario, {}, 0.0
    # Traces come first: their length is how long random arrivals go on in a run without an end.
    for name, source in sorted(scenario.workloads.items(), key=lambda item: item[0] not in begun):
        trace = inputs.get(f"trace {name}")
        admission = inputs.get(f"admission {name}") or Admission(
            source, trace, setup.devices, setup.load_devices
        )
        given = name, admission, scenario.time, setup.seed, setup.window
        try:
            if trace is None:
                ready[name] = workload.drawn(*given, length_s)
                continue
            check_windows(scenario.windows, scenario.time, source, trace, begun[name].run_s)
            ready[name] = workload.replayed(*given, begun[name].run_s)
        except ContinuumError as error:
            raise ContinuumError(f"workloads.{name}: {error}") from error
        length_s = max(length_s, ready[name].trace.tasks["submit_s"].to_numpy().max(initial=0))
    return [ready[name] for name in scenario.workloads]


def _arrivals_s(workloads: Sequence[Workload], time: Time) -> tuple[float, float] | None:
    """The first arrival, and the last before the measured window closes."""
    times = np.concatenate([each.trace.tasks["submit_s"].to_numpy() for each in workloads])
    times = times[times < time.warmup + (time.measure or np.inf)]
    return (float(times.min()), float(times.max())) if len(times) else None


def _signals(scenario: Scenario, clock: Clock, arrivals_s: tuple[float, float] | None) -> dict[str, Signal]:
    signals = {name: clock.signal(name, arrivals_s) for name in scenario.signals}
    for name, kind, _ in scenario.signal_uses():
        if kind != "price" and (least := signals[name].values.min()) < 0:
            raise ContinuumError(f"signals.{name}: it falls to {least:g}, but a {kind} cannot be negative.")
    return signals


def predict_ahead(setup: Setup, **inputs: Any) -> dict[str, Floats | None]:
    """By workload, the figures of a predictor that does not learn. Policies with the same one share them."""
    predictors: dict[str, Calibrated] = {it: inputs[f"predictor {it}"] for it in setup.scenario.workloads}
    if all(predictor.in_arrays.learns for predictor in predictors.values()):
        return {}
    with one_thread():
        return {
            each.name: figures_ahead(copy.deepcopy(predictors[each.name]), task_table(each, setup.devices))
            for each in build_world(setup, inputs).workloads
        }


def _predictions(
    world: World, each: Workload, inputs: dict[str, Any], asked: list[float | None]
) -> Predictions:
    # A copy, since it goes on learning within this run only.
    predictor, tasks = copy.deepcopy(inputs[f"predictor {each.name}"]), task_table(each, world.devices)
    if (ahead := inputs.get("predictions", {}).get(each.name)) is None:
        with one_thread():
            ahead = figures_ahead(predictor, tasks)
    return Predictions(predictor, asked, each, tasks, ahead, world.scenario.time.batch)


def build_engine(setup: Setup, inputs: dict[str, Any], scheduler: Scheduler, label: str) -> Engine:
    """With the predictions and the monitoring that the `scheduler` asks for."""
    world = build_world(setup, inputs, wants(scheduler).monitors_jobs)
    predictions = {
        each.name: _predictions(world, each, inputs, wants(scheduler).quantiles)
        for each in world.workloads
        if setup.scenario.policies[setup.policy].predictor
    }
    made = [inputs[key] for name in setup.scenario.recordings if (key := f"outlooks {name}") in inputs]
    forecasters = {
        name: copy.deepcopy(inputs[key])
        for name in setup.scenario.workloads
        if (key := f"forecaster {name}") in inputs
    }
    spec = setup.scenario.policies[setup.policy].forecaster
    of_signals = partial(SignalForecasts, spec) if spec else None
    return Engine(world, predictions, outlooks.joined(made) if made else None, forecasters, of_signals, label)


def uses_oracle(setup: Setup) -> bool:
    policy = setup.scenario.policies[setup.policy]
    return wants(policy.scheduler.build()).oracle or any(
        spec.build().oracle for spec in policy.plugins.values()
    )
