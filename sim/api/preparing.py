"""Writing a first scenario, and checking one."""

from pathlib import Path
from typing import Any

from sim.api.running import Settings
from sim.scenario.document import ScenarioLike, open_scenario
from sim.scenario.sources import EdgeTasks, Workflows
from sim.starter.first_scenario import write_scenario
from sim.study.plan import plan as plan_runs
from sim.traces.sources import recordings_source, trace_source
from sim.tuning.tuner import Tuner


def init(
    trace: str | Path, out: str | Path | None = None, *, source: str | None = None, **options: Any
) -> Path:
    """Write a first scenario for a trace, and return its path. `options` are keys of the workload.

    The file opens with what was understood of the trace. If a table leaves a column or a unit open, the error
    lists the options to choose from.
    """
    return write_scenario(Path(trace), None if out is None else Path(out), source, options)


def validate(scenario: ScenarioLike, *, settings: Settings = None) -> dict[str, Any]:
    """The scenario with its defaults filled in, after checking its keys, plugins, sweep, tuning and traces."""
    document = open_scenario(scenario, settings)
    checked = document.validate()
    if checked.tune:
        Tuner(document)
    if checked.policies or not (checked.evaluate.predictors or checked.evaluate.forecasters):
        for step in {
            need.key: need for run in plan_runs(document)[1] for need in run.needs.values()
        }.values():
            if step.reads_files:
                step.call()
    else:
        for workload in checked.workloads.values():
            if not isinstance(workload, EdgeTasks | Workflows):
                trace_source(workload, 0, to_replay=False).load()
        for recordings in checked.recordings.values():
            recordings_source(recordings).load()
    return checked.model_dump(mode="json")
