"""One policy under one seed: from its inputs to the files that are stored for it."""

import copy
import gc
import io
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from sim.engine.predictions import Predictions
from sim.engine.simulation import Simulation
from sim.errors import ContinuumError
from sim.experiments import digests, fitting
from sim.experiments.store import FORMAT, to_json
from sim.metrics.measurement import Measurement, measure
from sim.model.arrays import Floats
from sim.model.devices import Devices
from sim.model.topology import Topology
from sim.model.trace import Trace
from sim.plugins.spec import PluginSpec
from sim.prediction import outlooks
from sim.prediction.calibrated import Calibrated
from sim.scenario.schema import Scenario, Time
from sim.scenario.sources import AnyWorkload
from sim.storage import code_version
from sim.world import workload
from sim.world.owners import Owners
from sim.world.world import World

LIBRARIES = ("numpy", "pandas", "simpy", "numba", "lightgbm")


@dataclass(frozen=True, eq=False)
class Setup:
    id: str
    scenario: Scenario
    settings: dict[str, Any]
    policy: str
    seed: int
    window_s: float
    devices: Devices
    topology: Topology
    files: dict[str, dict[str, str]]


def train(
    spec: PluginSpec,
    asked: Sequence[float | None],
    source: AnyWorkload,
    time: Time,
    capacity: Floats,
    trace: Trace | None = None,
) -> Calibrated:
    return fitting.fit_predictor(spec, asked, workload.history(source, trace, time, capacity))[0]


def build_world(setup: Setup, inputs: dict[str, Any]) -> World:
    scenario, ready, length_s = setup.scenario, {}, 0.0
    # Traces come first: their length is how long random arrivals go on in a run without an end.
    for name, source in sorted(scenario.workloads.items(), key=lambda item: f"trace {item[0]}" not in inputs):
        trace = inputs.get(f"trace {name}")
        if trace is not None and not trace.timed:
            raise ContinuumError(f"workloads.{name}: this trace has no times, so it cannot be replayed.")
        ready[name] = workload.prepare(
            name, source, trace, setup.devices, scenario.time, setup.seed, setup.window_s, length_s
        )
        if trace is not None:
            length_s = max(length_s, ready[name].trace.tasks["submit_s"].to_numpy().max(initial=0))
    sets = {
        name: inputs[f"recordings {name}"] for name in scenario.recordings if f"recordings {name}" in inputs
    }
    owners = Owners(scenario, sets, setup.devices, setup.seed)
    return World(
        scenario,
        setup.seed,
        setup.devices,
        setup.topology,
        owners,
        [ready[name] for name in scenario.workloads],
    )


def simulate(
    setup: Setup, progress: Callable[[float], None] | None = None, **inputs: Any
) -> dict[str, bytes]:
    """The content of each file in the run's folder."""
    with _memory_given_back(), _rare_collections():
        return _simulate(setup, progress, inputs)


def _simulate(
    setup: Setup, progress: Callable[[float], None] | None, inputs: dict[str, Any]
) -> dict[str, bytes]:
    began = time.process_time()
    simulation = _set_up(setup, inputs)
    with closing(simulation.journal), threadpool_limits(1):
        measured = measure(simulation, simulation.run(progress))
    record = _record(setup, simulation, measured, inputs) | {"cpu_s": time.process_time() - began}
    tables = {f"{name}.parquet": _parquet(table) for name, table in measured.tables.items()}
    return tables | {"run.json": to_json(record).encode()}


def _set_up(setup: Setup, inputs: dict[str, Any]) -> Simulation:
    world, policy = build_world(setup, inputs), setup.scenario.policies[setup.policy]
    scheduler, predictions = policy.scheduler.build(), {}
    for each in world.workloads if policy.predictor else ():
        # A copy, since it goes on learning within this run only.
        predictor = copy.deepcopy(inputs[f"predictor {each.name}"])
        capacity = workload.mean_capacity(each.source, world.devices)
        predictions[each.name] = Predictions(predictor, list(scheduler.quantiles), each, capacity)
    made = [inputs[key] for name in setup.scenario.recordings if (key := f"outlooks {name}") in inputs]
    label = f"{policy.scheduler} of policy '{setup.policy}'"
    return Simulation(world, scheduler, label, predictions, outlooks.joined(made) if made else None)


def _record(
    setup: Setup, simulation: Simulation, measured: Measurement, inputs: dict[str, Any]
) -> dict[str, Any]:
    """The content of `run.json`."""
    world, policy = simulation.world, setup.scenario.policies[setup.policy]
    plugins = [spec.build() for spec in (policy.scheduler, policy.predictor, policy.forecaster) if spec]
    predicting = {feed.workload.name: feed.predictions for feed in simulation.feeds if feed.predictions}
    return {
        "format": FORMAT,
        "id": setup.id,
        "policy": setup.policy,
        "seed": setup.seed,
        "window_s": setup.window_s,
        "oracle": any(plugin.oracle for plugin in plugins),
        "configuration": setup.settings | {"policies": {setup.policy: policy.model_dump(mode="json")}},
        "versions": {
            "continuum-sim": code_version(),
            "python": platform.python_version(),
            **{name: version(name) for name in LIBRARIES},
        },
        "data_hashes": setup.files,
        "sources": _sources(world, inputs),
        "owner_hours": world.owners.distinct_s / 3600,
        "measured_s": measured.window_s,
        "metrics": {"whole": measured.whole, "tiers": measured.tiers, "workloads": measured.workloads},
        "trained_on": {name: made.predictor.trained_on for name, made in predicting.items()},
        "predictor_errors": digests.predictor_errors(simulation),
        "answered": digests.answered(simulation),
        "distributions": digests.distributions(measured.tables["jobs"]),
        "waits_by_gang_size": digests.waits_by_gang_size(measured.tables["jobs"]),
        "prediction_fit": {name: measured.fits[name] for name in predicting},
        "queue_quarters": measured.queue_quarters,
        "topology": digests.topology(world),
    }


def _parquet(table: pd.DataFrame) -> bytes:
    """A part at a time, since encoding takes several times a table's own memory."""
    file, whole = io.BytesIO(), pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    text = [field.name for field in whole.schema if not pa.types.is_floating(field.type)]
    pq.write_table(
        whole, file, row_group_size=20_000, compression="zstd", use_dictionary=text, write_page_checksum=True
    )
    return file.getvalue()


def _sources(world: World, inputs: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What each workload and set of recordings rests on."""
    workloads, recordings = {}, {}
    for each in world.workloads:
        trace = each.trace if len(each.trace.tasks) else inputs.get(f"trace {each.name}", each.trace)
        rests_on = {
            "basis": trace.basis,
            "modelled_share": trace.modelled_share,
            "ledger": asdict(trace.ledger),
        }
        workloads[each.name] = {"source": each.source.source, **rests_on}
    for name, source in world.scenario.recordings.items():
        if found := inputs.get(f"recordings {name}"):
            recordings[name] = {"source": source.source, "basis": found.basis, "ledger": asdict(found.ledger)}
    return {"workloads": workloads, "recordings": recordings}


@contextmanager
def _memory_given_back() -> Iterator[None]:
    """Before a run, what reading its traces has freed goes back to the system. After it, what the run has."""
    pa.default_memory_pool().release_unused()
    yield
    pa.default_memory_pool().release_unused()


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The engine makes many small objects and next to no cycles, so looking for cycles often is wasted time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, 50, 50)
    try:
        yield
    finally:
        gc.collect(1)  # its parts do point at each other, and would linger into the next run
        gc.set_threshold(*usual)
