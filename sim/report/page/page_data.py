"""What the page's script needs to show any comparison that the reader picks. It works out no statistics itself."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.metrics.measures import MEASURES, RESOURCES, measure
from sim.report.figures.looks import Looks
from sim.report.figures.sweep_figures import dimensions
from sim.report.findings.of_results import Findings
from sim.report.page.packing import finite, rounded
from sim.report.study import WHOLE, Study, settings, title, traded
from sim.report.words import rows_rest_on, text, tier_name, workload_name
from sim.study.comparison import Replicates
from sim.study.digests import LEVELS

DIFFERENCES = ("difference", "difference_low", "difference_high", "ratio", "ahead", "pairs", "p_value")
EFFICIENCY = [*(f"{it}_efficiency" for it in RESOURCES), "overutilized_share", "underutilized_share"]
PERCENTILES = [*range(0, 95, 5), *range(95, 101)]


def _in_page_order(study: Study) -> tuple[list[str], Replicates, Callable[[NDArray[Any]], NDArray[Any]]]:
    """The page's metrics, their replicates, and what turns a figure of those into metrics × the page's cells."""
    runs = study.runs
    names = [name for name in dict.fromkeys([*MEASURES, *study.own_metrics]) if name in runs]
    names = [name for name in names if runs[name].notna().any()]
    replicates = Replicates(runs, ["point"], names, study.own_metrics)
    order = [replicates.policies.index(policy) for policy in study.places["policy"]]
    return names, replicates, lambda each: each[..., order].transpose(2, 0, 1, 3).reshape(len(names), -1)


def differences(study: Study) -> Iterator[dict[str, Any]]:
    """For each policy as the baseline: every figure of the others' differences, by metric and cell."""
    _, replicates, by_cell = _in_page_order(study)
    for baseline in study.places["policy"]:
        figures = replicates.against(baseline, 0.95)
        verdicts, codes = np.unique(by_cell(figures["verdict"]), return_inverse=True)
        numbers = {name: rounded(by_cell(figures[name])) for name in DIFFERENCES}
        yield numbers | {"verdicts": verdicts.tolist(), "verdict": codes.tolist()}


def page_data(study: Study, findings: Findings, looks: Looks) -> dict[str, Any]:
    runs, (names, replicates, by_cell) = study.runs, _in_page_order(study)
    places = pd.DataFrame({key: runs[key].map(study.places[key]) for key in ("point", "workload", "policy")})
    labels = "seed " + runs["seed"].astype(str)
    if runs["window_s"].nunique() > 1:
        labels += ", window at " + runs["window_s"].map(text) + " s"
    outcomes = places.assign(label=labels).join(runs[["run", "oracle", "incomplete"]])

    def first_of(*wanted: str) -> int:
        return next((names.index(name) for name in wanted if name in names), 0)

    return {
        "policies": [{"name": text(name), "colour": looks[name].colour} for name in study.places["policy"]],
        "workloads": [
            {
                "name": workload_name(str(name)),
                "title": title(own),
                "headline": first_of(
                    *(goal.metric for goal in findings.goals(study.focus, str(name))),
                    "completion_mean_s",
                    "cpu_fit",
                ),
            }
            for name, own in runs.groupby("workload", sort=False)
        ],
        "tiers": [{"name": tier, "title": tier_name(tier)} for tier in study.places["tier"]],
        "basis": rows_rest_on(runs),
        "efficiency": _efficiency(study),
        "points": list(study.places["point"]),
        "baseline": study.places["policy"].get(study.results.baseline, 0),
        "focus": study.places["point"][study.focus],
        "against": first_of(
            *filter(None, map(traded, study.swept)),
            *["device_h"] * study.sleeps,
            "completion_mean_s" if study.bills else "cost",
        ),
        "dimensions": [_dimension(study, keys) for keys in dimensions(study)],
        "outcomes": outcomes.to_dict("list"),
        "metrics": [_metric(name, runs[name]) for name in names],
        "means": {name: finite(by_cell(each)) for name, each in replicates.means(0.95).items()},
        "levels": PERCENTILES,
        "percentiles": _percentiles(study, places),
    }


def _efficiency(study: Study) -> dict[str, list[list[float | None]]]:
    """By metric, point, and tier or the whole cluster: each policy's mean, and the ends of its interval."""
    rows = pd.concat([study.whole.assign(tier=WHOLE), study.by_tier]).query("metric in @EFFICIENCY")
    points, tiers, policies = (study.places[key] for key in ("point", "tier", "policy"))
    found: dict[str, list[Any]] = {}
    keys = rows[["metric", "point", "tier", "policy"]].to_numpy()
    for (metric, point, tier, policy), figures in zip(
        keys, finite(rows[["mean", "low", "high"]]), strict=True
    ):
        key = f"{metric} {points[point]} {tiers.get(tier, 'all')}"
        found.setdefault(key, [[None] * 3] * len(policies))[policies[policy]] = figures
    return found


def _metric(name: str, values: pd.Series) -> dict[str, Any]:
    how = measure(name)
    share = how.unit == "%"
    return {
        "name": text(name),
        "label": "Longest wait of a run (s)" if name == "wait_max_s" else text(how.label),
        "meaning": how.explained,
        **{key: getattr(how, key) for key in ("scale", "better", "of_jobs")},
        "decimals": how.decimals * share,
        "values": finite(values),
    }


def _dimension(study: Study, keys: list[str]) -> dict[str, Any]:
    """For each point, its place along these keys, and a number that it shares with the others on that line."""
    points = study.runs.drop_duplicates("point")
    held = settings(points, [key for key in study.swept if key not in keys]).factorize()[0]
    found = {"name": ", ".join(map(text, keys)), "held": held.tolist()}
    if len(keys) == 1 and (values := points[keys[0]]).dtype.kind in "if" and values.notna().all():
        return found | {"places": values.tolist(), "log": bool(0 < 30 * values.min() < values.max())}
    places, names = settings(points, keys).str.removeprefix(f"{found['name']} = ").factorize()
    return found | {"places": places.tolist(), "names": list(names)}


def _percentiles(study: Study, places: pd.DataFrame) -> dict[str, dict[str, list[float | None]]]:
    """By point, workload and policy, as means over the runs."""
    stored: dict[str, list[Any]] = {}
    keys = map("{} {} {}".format, places["point"], places["workload"], places["policy"])
    for key, run, workload in zip(keys, study.runs["run"], study.runs["workload"], strict=True):
        if own := study.results.records[run]["distributions"].get(workload):
            stored.setdefault(key, []).append([own["completion_s"], own["wait_s"]])
    found = {}
    for key, each in stored.items():
        seconds = np.array(each, float)[..., np.searchsorted(LEVELS.round(6), np.divide(PERCENTILES, 100))]
        count = np.isfinite(seconds).sum(axis=0)
        means = np.nansum(seconds, axis=0) / np.where(count, count, np.nan)
        found[key] = dict(zip(("completion_s", "wait_s"), rounded(means), strict=True))
    return found
