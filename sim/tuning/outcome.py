"""What a tuning found, and how that fares on seeds and windows that it was not tuned on."""

import json
import math
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.scenario import yaml_file
from sim.study import comparison
from sim.study.criteria import excess, parts, undone
from sim.study.results import Results
from sim.study.statistics import LEVEL
from sim.study.store import read_table
from sim.tuning.search import Search
from sim.tuning.trials import too_undone
from sim.tuning.tuner import Tuner

_COLUMNS = ["metric", "policy", "n", "mean", "low", "high", "difference", "difference_low", "difference_high"]
_COLUMNS += ["ratio", "ahead", "pairs", "p_value", "verdict"]


@dataclass(frozen=True, eq=False)
class Tuning:
    winner: dict[str, Any] | None
    """The settings of the best trial. Empty if the untuned policy was best, and None if no trial could win."""
    holds: bool
    """Whether the winner met the constraints in the test too."""
    verdict: list[str]
    """The outcome, in sentences."""
    warnings: list[str]
    trials: pd.DataFrame
    """One row a trial, with its means on the seeds that were tuned on. Trial 0 is the untuned policy."""
    tested: pd.DataFrame
    """The test: each `metric` and `policy`, with its interval and its difference from the untuned policy."""
    results: Results
    """The test's runs."""
    settings: dict[str, Any]
    """What makes `sim.run` use the winner. Where that changes the pools, `load_pools` keeps the jobs as they were."""

    @property
    def flags(self) -> str:
        """What makes `continuum run` use the winner."""
        given = self.settings.items()
        return shlex.join(word for key, value in given for word in ("--set", f"{key}={_as_yaml(value)}"))


def conclude(search: Search, results: Results) -> Tuning:
    tuner, winner = search.tuner, search.winner
    label = tuner.tuned if winner and winner.settings else tuner.policy
    tested = _compare(tuner, results)
    own = tested[tested["policy"] == label].set_index("metric")
    checks = list(_checks(search, results, label, own)) if winner else []
    verdict = [
        *_outcome(search),
        *(_gain(search, own) if label == tuner.tuned else ()),
        *(s for _, s in checks),
    ]
    warnings = [*_doubts(search, results), *_met_before(search, results), *results.warnings]
    holds, settings = bool(winner) and all(held for held, _ in checks), winner.settings if winner else None
    runs = results.runs["run"].tolist()
    search.save(winner=settings, holds=holds, verdict=verdict, warnings=warnings, tested=runs)
    results.reused = search.reused
    return Tuning(
        settings, holds, verdict, warnings, search.table(), tested, results, tuner.repeating(settings)
    )


def _rows(tuner: Tuner, results: Results, metric: str) -> pd.DataFrame:
    """Each test run's `value` of a metric."""
    workload, name = parts(tuner.base, metric)
    rows = results.workloads[results.workloads["workload"] == workload] if workload else results.summary
    values = rows[name].astype(float) if name in rows else math.nan
    return rows.assign(**{name: values, "workload": workload, "value": values})


def _compare(tuner: Tuner, results: Results) -> pd.DataFrame:
    if not results.records:
        raise ContinuumError(f"Every run of the test failed. {results.runs['error'].iloc[0]}")
    tables = []
    for metric in tuner.tune.metrics:
        rows, name = _rows(tuner, results, metric), parts(tuner.base, metric)[1]
        compared = comparison.compare(rows, [], tuner.policy, [name], 0.95, tuner.base.metrics)
        tables.append(compared.assign(metric=metric)[_COLUMNS])
    return pd.concat(tables, ignore_index=True)


def _outcome(search: Search) -> Iterator[str]:
    tune, trials = search.tune, search.trials
    best = search.winner or min(trials, key=search.rank)
    figures = ", ".join(f"{metric} {mean:.4g}" for metric, mean in best.means.items())
    if not search.winner:
        yield f"No trial met the constraints, so there is no winner among the {tune.trials}."
        if math.isfinite(search.rank(best)[0]):
            yield f"The nearest was trial {trials.index(best)}, with {figures}."
    elif best.settings:
        yield f"Trial {trials.index(best)} of {tune.trials} won, with {figures} on the seeds that were tuned on."
    else:
        yield f"None of {tune.trials} trials beat the untuned policy, with {figures} on the seeds that were tuned on."
    if (
        faults := pd.Series([fault for trial in trials[1:] for fault in search.faults(trial)])
        .value_counts()
        .to_dict()
    ):
        yield f"Trials ruled out: {', '.join(f'{fault} ({count})' for fault, count in faults.items())}."


def _gain(search: Search, own: pd.DataFrame) -> Iterator[str]:
    row = own.reindex([objective := search.tune.objective]).iloc[0]
    if math.isnan(gain := row["difference"] * (1 if search.tune.maximize else -1)):
        return
    untuned = "the untuned policy's" + ", which was ruled out" * bool(search.faults(search.trials[0]))
    if row["verdict"] == comparison.SQUEEZES:
        yield f"In the test, its {objective} is lower than {untuned}, but that is no gain: its jobs end later."
    elif gain == 0 or row["verdict"] == comparison.UNCLEAR or row["p_value"] >= LEVEL:
        yield f"In the test, its {objective} cannot be told from {untuned}."
    else:
        doubt = " No test backs that." * math.isnan(row["p_value"])
        yield f"In the test, its {objective} is {'better' if gain > 0 else 'worse'} than {untuned}.{doubt}"


def _checks(search: Search, results: Results, label: str, own: pd.DataFrame) -> Iterator[tuple[bool, str]]:
    """What was asked of the winner in the search, asked again: whether it holds, and a sentence that says so."""
    tuner, tune, planned = search.tuner, search.tune, results.runs[results.runs["policy"] == label]
    if len(failed := planned["error"].dropna()):
        yield False, f"In the test, {len(failed)} of its {len(planned)} runs FAILED. {failed.iloc[0]}"
        return
    for metric in tune.metrics:
        rows = _rows(tuner, results, metric)
        if not np.isfinite(rows.loc[rows["policy"] == label, "value"]).all():
            yield False, f"In the test, some of its runs have NO {metric}."
        elif metric in tune.constraints:
            yield _bounded(search, metric, own)
    left, untuned = (
        undone(results.workloads[results.workloads["policy"] == it]) for it in (label, tuner.policy)
    )
    if too_undone(tune, left, untuned):
        share = max(max(each.jobs, each.work) for each in left.values())
        yield False, f"In the test, its runs are INCOMPLETE: up to {share:.2%} of a workload was not done."


def _bounded(search: Search, metric: str, own: pd.DataFrame) -> tuple[bool, str]:
    least, most = search.tune.constraints[metric].bounds(metric)
    bounds = [
        f"{words} {bound:g}"
        for words, bound in (("at least", least), ("at most", most))
        if math.isfinite(bound)
    ]
    mean, low, high = (float(own[column][metric]) for column in ("mean", "low", "high"))
    held = not excess(mean, least, most)
    doubt = ", though its interval reaches beyond" * (held and (low < least or high > most))
    return (
        held,
        f"In the test, {metric} {' and '.join(bounds)} {'holds' if held else 'does NOT hold'}: {mean:.4g}{doubt}.",
    )


def _doubts(search: Search, results: Results) -> Iterator[str]:
    untuned, winner = search.trials[0], search.winner
    if search.changed:
        yield "The scenario, its data or the code has changed since the last tuning here, so the search began anew."
    if search.tuner.base.sweep:
        yield "The scenario's sweep was ignored."
    if errors := [trial.error for trial in search.trials if trial.error]:
        yield f"{len(errors)} trials failed. The first: {errors[0]}"
    if winner and winner.oracle:
        yield "The winner is an oracle: it knows the future, which no real policy does."
    if winner and any(each.any for each in winner.undone.values()):
        yield (
            f"The winner's runs are incomplete: {winner.lost_share:.2%} of the jobs failed, were rejected or did "
            f"not finish, against {untuned.lost_share:.2%} untuned. Leaving jobs undone can flatter a metric."
        )


def _met_before(search: Search, results: Results) -> Iterator[str]:
    """Another seed does not change a trace that plays as recorded."""

    def arrivals(runs: Any) -> set[tuple[Any, ...]]:
        tables = [read_table(search.store.run_folder(run) / "jobs.parquet") for run in runs]
        return {
            (name, *own["job"], *own["submit_s"]) for jobs in tables for name, own in jobs.groupby("workload")
        }

    tuner, rows = search.tuner, results.summary
    both = arrivals(search.trials[0].runs) & arrivals(rows.loc[rows["policy"] == tuner.policy, "run"])
    for name in sorted({name for name, *_ in both}):
        yield (
            f"The test of '{name}' is not held out: the same jobs arrived at the same times as in the search. "
            "Set its `load`, or `tune.test_windows`."
        )


def _as_yaml(value: object) -> str:
    if isinstance(value, str):
        with suppress(ContinuumError):
            if yaml_file.parse(value, "")[0] == value:
                return value
    return json.dumps(value, default=str, ensure_ascii=False)
