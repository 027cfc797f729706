"""What an evaluation predicted, on which data and against what, and which model did best."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.evaluation.evaluation import Evaluation
from sim.report.findings.finding import Finding
from sim.report.words import TARGETS, UNITS, listed, number, rows_rest_on, text, workload_name
from sim.study.command import anonymous

CAVEAT = "These are scores on one split of the data, so no difference is tested for significance."
_NAIVE = {"predictor": "user-request", "forecaster": "last-value"}


def findings(scored: Evaluation) -> list[Finding]:
    scenario, found = anonymous(scored.record["configuration"]), []
    for scores, key, say in (
        (scored.predictors, "workload", _predictors),
        (scored.forecasters, "set", _forecasters),
        (scored.quantiles, "set", _quantiles),
    ):
        for name, own in scores.groupby(key, sort=False) if len(scores) else ():
            of_jobs = key == "workload" or "jobs" in set(own.get("of", ()))
            source = scenario["workloads" if of_jobs else "recordings"][name]
            heading = f"{workload_name(str(name))}, on {rows_rest_on(own)} from {_origin(source)}"
            found.append(Finding.of(heading, *say(own, scenario["evaluate"])))
    return found


def _origin(source: dict[str, Any]) -> str:
    return text(f"{source['path']} ({source['source']})" if source.get("path") else source["source"])


def _best(errors: pd.Series, rows: pd.DataFrame, kind: str, given: dict[str, Any], unit: str) -> str:
    """The best model that is no oracle, against the naive model if that was scored, or else against the first."""
    real = errors.drop(rows.loc[rows["oracle"].astype(bool), kind], errors="ignore").dropna()
    if real.empty:
        return "only oracles were scored"
    naive = [name for name in real.index if given[f"{kind}s"][name]["name"] == _NAIVE[kind]]
    base = (naive or real.index)[0]
    best = base if real[base] == real.min() else str(real.idxmin())
    figure = f"{number(real[best])} {unit}".strip()
    if len(real) == 1:
        return f"{text(best)} has {figure}, with nothing to compare"
    if best == base:
        return f"none beats {text(base)} ({figure})"
    return f"{text(best)} is best, {figure} against {number(real[base])} for {text(base)}"


def _predictors(rows: pd.DataFrame, given: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Predictors learnt from {rows['trained_on'].max():,} finished tasks among the first {given['split']:.0%} of "
        f"the jobs, and were scored against what up to {rows['tasks'].max():,} later tasks really used. "
        f"{_learning(rows)} The figures are mean absolute errors."
    )
    for target, own in rows.groupby("target", sort=False):
        best = _best(own.set_index("predictor")["mae"], own, "predictor", given, UNITS[str(target)])
        yield f"{TARGETS[str(target)]}: {best}."


def _learning(rows: pd.DataFrame) -> str:
    """Learning during the test can decide which predictor wins."""
    updates = rows.groupby("predictor", sort=False)["updated_on"].max()
    if updates.isna().any():
        return "Those that can went on learning from each task that ended during the test, if the trace has times."
    if not (learners := [text(name) for name in updates.index[updates > 0]]):
        return "None learnt anything during the test."
    return (
        f"During the test, {listed(learners)} went on learning from {updates.max():,.0f} more tasks as they ended, "
        "which can decide the winner. A time.batch longer than the test turns that off."
    )


def _forecasters(rows: pd.DataFrame, given: dict[str, Any]) -> Iterator[str]:
    count = rows["recording"].nunique()
    yield (
        f"Forecasters learnt from the start of {count} recording{'s' * (count > 1)}, and were scored against the "
        "cores that the owner really left free in the rest. Each forecast follows every sample before it."
    )
    for horizon in dict.fromkeys(rows["horizon"].agg(["min", "max"])):
        errors = rows[rows["horizon"] == horizon].groupby("forecaster", sort=False)["rmse_free_cores"].mean()
        ahead = "One step" if horizon == 1 else f"Up to {horizon} steps"
        yield f"{ahead} ahead, by RMSE: {_best(errors, rows, 'forecaster', given, 'cores')}."


def _quantiles(rows: pd.DataFrame, given: dict[str, Any]) -> Iterator[str]:
    rows = rows[rows["horizon"] == (horizon := rows["horizon"].min())]
    levels = listed([f"{level:g}" for level in rows["quantile"].unique()])
    yield f"Forecasts of the quantiles {levels} were scored against the real use at step {horizon}."
    for feature, own in rows.groupby("feature", sort=False):
        errors = own.groupby("forecaster", sort=False)["pinball_loss"].mean()
        yield f"For {text(feature)}, by mean pinball loss: {_best(errors, own, 'forecaster', given, '')}."
