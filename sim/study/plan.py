"""From a scenario with a sweep to all its runs."""

from sim.errors import ContinuumError
from sim.metrics.measures import MEASURES
from sim.scenario.document import Document
from sim.scenario.schema import Scenario
from sim.scenario.sweep import expand
from sim.simulation.planner import PlannedRun, Planner, runnable
from sim.study.own_metrics import LABELS


def plan(document: Document) -> tuple[Scenario, list[PlannedRun]]:
    """Checks all that can be checked without reading a trace. Points that leave a policy as it is share its runs."""
    planner = Planner(base := studied(document))
    return base, [run for point, scenario in expand(document) for run in planner.runs(scenario, point)]


def studied(document: Document) -> Scenario:
    """The scenario, if it can run and its own metrics have columns to go to."""
    base = runnable(document)
    for name in base.metrics.keys() & {*MEASURES, *LABELS, *base.sweep}:
        raise ContinuumError(f"{document.where('metrics', name)}: there is already a column of this name.")
    return base
