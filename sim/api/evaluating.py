"""Scoring predictors and forecasters, without a scheduler."""

from pathlib import Path

from sim.api.running import Progress, Settings, default_folder
from sim.evaluation import evaluation
from sim.evaluation.evaluation import Evaluation
from sim.report import write_evaluation
from sim.scenario.document import ScenarioLike, open_scenario
from sim.study.store import Store


def evaluate(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    figures: bool = True,
    progress: Progress = None,
) -> Evaluation:
    """Score the predictors and forecasters under a scenario's `evaluate` key, and write the tables and plots."""
    checked = open_scenario(scenario, settings).validate()
    folder = Path(out or default_folder(checked))
    with Store(folder).locked():
        scored = evaluation.evaluate(checked, folder, progress or (lambda _: None))
        write_evaluation(scored, figures)
    return scored
