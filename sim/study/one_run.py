"""One policy under one seed: from its inputs to the files that are stored for it."""

import gc
import io
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sim.engine.history import unfinished_outcomes
from sim.metrics.measurement import Measurement
from sim.model.plugin import overrides
from sim.plugins.fingerprint import CORE, versions
from sim.scheduling.caller import Caller
from sim.scheduling.part import Part, with_brought
from sim.simulation.basis import sources
from sim.simulation.needs import Step
from sim.simulation.planner import PlannedRun
from sim.simulation.setup import Setup, predict_ahead, uses_oracle
from sim.simulation.simulation import Simulation
from sim.simulation.threads import one_thread
from sim.storage import code_version, digest
from sim.study import digests
from sim.study.migration import FORMAT
from sim.study.store import to_json


def steps_of(runs: Sequence[PlannedRun]) -> list[Step]:
    """Runs that would make the same predictions get a step that makes them once."""
    alike: dict[str, list[PlannedRun]] = defaultdict(list)
    for run in runs:
        if predictors := [step.key for name, step in run.needs.items() if name.startswith("predictor ")]:
            alike[digest(run.world, predictors)].append(run)
    shared: dict[str, dict[str, Step]] = {}
    for key, (first, *others) in alike.items():
        needs = {
            name: it for name, it in first.needs.items() if not name.startswith(("outlooks ", "forecaster "))
        }
        step = Step(key, partial(predict_ahead, first.setup), needs)
        shared |= {run.id: {"predictions": step} for run in (first, *others) if others}
    return [
        Step(run.id, partial(simulate, run.setup), {**run.needs, **shared.get(run.id, {})}) for run in runs
    ]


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
    spec = setup.scenario.policies[setup.policy].scheduler
    caller = Caller(spec.build(), f"{spec} of policy '{setup.policy}'")
    with _memory_given_back():
        simulation = Simulation._of(setup, inputs, caller.scheduler, caller.label)
    with one_thread():
        _play(simulation, caller, progress)
        with _memory_given_back():
            measured = simulation._measure()
    record = _record(setup, simulation, measured, inputs) | {"cpu_s": time.process_time() - began}
    files = {}
    for name in measured.table_names:
        with _memory_given_back():
            files[f"{name}.parquet"] = _parquet(measured.take_table(name))
    return files | {"run.json": to_json(record).encode()}


def _play(simulation: Simulation, caller: Caller, progress: Callable[[float], None] | None) -> None:
    engine, queue, cluster = simulation._engine, simulation.queue, simulation.cluster
    length_s = engine.world.last_arrival_s
    report_s = length_s / 50 if progress and length_s else float("inf")
    caller.setup(cluster)
    engine.attend_to(caller.interests)
    while engine.advance():
        for action in caller.actions(queue, cluster, engine.changes, engine.take_changes):
            engine.apply(action)
        if progress and report_s <= cluster.now <= length_s:
            progress(cluster.now / length_s * 50 / 51)
            report_s = cluster.now + length_s / 50
    if caller.interests.hears_ends:
        engine.jobs.ended = unfinished_outcomes(engine)
        caller.tell(engine.take_changes().ended, cluster)


def _record(
    setup: Setup, simulation: Simulation, measured: Measurement, inputs: dict[str, Any]
) -> dict[str, Any]:
    """The content of `run.json`."""
    world, predicting = simulation._engine.world, simulation._engine.predictions
    policy = setup.scenario.policies[setup.policy]
    return {
        "format": FORMAT,
        "id": setup.id,
        "policy": setup.policy,
        "seed": setup.seed,
        "window_s": setup.window.offset_s,
        "oracle": uses_oracle(setup),
        "learns_from_ends": _learns_from_ends(policy.scheduler.build()),
        "configuration": setup.settings | {"policies": {setup.policy: policy.model_dump(mode="json")}},
        "plugins": {kind: spec.describe(defaults=True) for kind, spec in policy.plugins.items()},
        "versions": {
            "continuum-sim": code_version(),
            "python": platform.python_version(),
            **versions(*CORE),
            **{
                name: it
                for spec in policy.plugins.values()
                for name, it in spec.fingerprint.libraries.items()
            },
        },
        "data_hashes": setup.files,
        "sources": sources(world, inputs, measured.window_s),
        "owner_hours": world.owners.distinct_s / 3600,
        "measured_s": measured.window_s,
        "metrics": {"whole": measured.whole, "tiers": measured.tiers, "workloads": measured.workloads},
        "trained_on": {name: made.predictor.trained_on for name, made in predicting.items()},
        "predictor_errors": digests.predictor_errors(world, predicting),
        "answered": digests.answered(world, predicting),
        "distributions": digests.distributions(measured.tables["jobs"]),
        "waits_by_gang_size": digests.waits_by_gang_size(measured.tables["jobs"]),
        "prediction_fit": {name: measured.fits[name] for name in predicting},
        "queue_quarters": measured.queue_quarters,
        "plotted": "courses" in measured.tables,
        "topology": digests.topology(world),
    }


def _learns_from_ends(scheduler: Part) -> bool:
    """Whether a part that is not built in is told when jobs stop."""
    own = (
        it for it in with_brought([scheduler]) if not type(it).__module__.startswith(("sim.", "schedulers."))
    )
    return any(overrides(part, Part.on_end) or overrides(part, Part.on_stop) for part in own)


def _parquet(parts: Iterator[pd.DataFrame]) -> bytes:
    """A part at a time, since encoding takes several times a table's own memory."""
    file, schema = io.BytesIO(), pa.Schema.from_pandas(first := next(parts), preserve_index=False)
    text = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=text, write_page_checksum=True
    ) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, schema, False, nthreads=1), row_group_size=10_000)
    return file.getvalue()


@contextmanager
def _memory_given_back() -> Iterator[None]:
    """What has been freed goes back to the system, before and after, so that the stages' peaks do not add up."""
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
