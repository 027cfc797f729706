"""The figures of one point: efficiency, use over time, distributions and predictor errors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from sim.metrics.measures import RESOURCES, measure
from sim.model.arrays import Floats
from sim.report.figures.looks import Look, Looks, legend
from sim.report.figures.sheet import (
    GREY,
    HOLLOW,
    WIDE,
    Sheet,
    batches,
    blank_if_empty,
    categories,
    dodge,
    split,
    tick,
)
from sim.report.study import Study, tier_capacities, title
from sim.report.words import TARGETS, rows_rest_on, text, tier_name
from sim.study.digests import LEVELS

STEPS = 40
_RING: dict[str, Any] = {"marker": "o", "markersize": 11, "markerfacecolor": "none", "markeredgewidth": 0.6}
FRONT: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 0.8, **_RING}
_LINES: dict[str, dict[str, Any]] = {
    "requested": {"linestyle": ":", "linewidth": 1.0},
    "allocated": {"linestyle": "-", "linewidth": 1.2},
    "demanded": {"linewidth": 3, "alpha": 0.35, "zorder": 1.5, "solid_capstyle": "butt"},
}


def pareto_front(cost: Floats, gain: Floats) -> list[int]:
    """The points that no other matches on both counts and beats on one, by rising cost."""
    known = np.flatnonzero(np.isfinite(cost + gain))
    return [
        int(i)
        for i in known[np.argsort(cost[known], kind="stable")]
        if not ((cost <= cost[i]) & (gain >= gain[i]) & ((cost < cost[i]) | (gain > gain[i]))).any()
    ]


def efficiency(study: Study, looks: Looks) -> Iterator[Sheet]:
    for own in split(study.compared[study.compared["point"] == study.focus], "workload"):
        yield _efficiency(study, looks, study.few(own), "efficiency", title(own))


def tier_efficiency(study: Study, looks: Looks) -> Iterator[Sheet]:
    """Left out where the one tier would repeat the one workload."""
    if len(study.places["tier"]) == len(study.places["workload"]) == 1:
        return
    for own in split(study.by_tier[study.by_tier["point"] == study.focus], "tier"):
        heading = f"{tier_name(own['tier'].iloc[0])}, all workloads: {rows_rest_on(study.at_focus)}"
        yield _efficiency(study, looks, study.few(own), "tier_efficiency", heading)


def _efficiency(study: Study, looks: Looks, rows: pd.DataFrame, name: str, heading: str) -> Sheet:
    notes = [
        "Means with 95% intervals, cut at 0 and 100%." * bool(rows["high"].notna().any()),
        "Up and left is better.",
        "Oracles are left out of the front." * bool(rows["oracle"].any()),
    ]
    notes += [study.which, study.where, study.owners]
    entries = [*legend(looks, rows), ("Pareto front", FRONT)]
    sheet = Sheet(name, "Efficiency against over- and under-utilization", notes, entries)
    by_metric, present = resources_of(rows)
    *panels, last = sheet.row(heading, 2, 4)
    costs = ("overutilized_share", "underutilized_share", f"{present[0]}_shortfall")
    for axes, cost in zip(panels, costs, strict=True):
        trade_off(axes, by_metric[cost], by_metric[f"{present[0]}_efficiency"], looks)
    _fits(last, {RESOURCES[r]: by_metric[f"{r}_fit"] for r in present}, looks)
    return sheet.showing(rows)


def resources_of(rows: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """One workload's or tier's rows by metric, and the resources that it has a fit for."""
    by_metric = {str(metric): part for metric, part in rows.groupby("metric")}
    return by_metric, [r for r in RESOURCES if by_metric[f"{r}_fit"]["mean"].notna().any()] or ["cpu"]


def _percents(rows: pd.DataFrame) -> Floats:
    return np.asarray(100 * rows[["mean", "low", "high"]].to_numpy(float))


def trade_off(axes: Axes, costs: pd.DataFrame, gains: pd.DataFrame, looks: Looks) -> None:
    xs, ys = _percents(costs), _percents(gains)
    for policy, (x, left, right), (y, low, high) in zip(costs["policy"], xs, ys, strict=True):
        look = looks[policy]
        cross = [left, right, np.nan, x, x], [y, y, np.nan, low, high]
        axes.plot(*cross, color=look.colour, linewidth=0.8, alpha=0.5)
        axes.plot(x, y, **look.style(zorder=3))
    front = pareto_front(np.where(costs["oracle"], np.nan, xs[:, 0]), ys[:, 0])
    axes.plot(xs[front, 0], ys[front, 0], **FRONT)
    axes.set(xlabel=measure(costs["metric"].iloc[0]).label, ylabel=measure(gains["metric"].iloc[0]).label)
    axes.margins(0.1)
    blank_if_empty(axes)


def _fits(axes: Axes, fits: dict[str, pd.DataFrame], looks: Looks) -> None:
    values = np.stack([_percents(rows) for rows in fits.values()])
    policies = next(iter(fits.values()))["policy"]
    for index, policy in enumerate(policies):
        x, (mean, low, high) = np.arange(len(fits)) + dodge(index, len(policies)), values[:, index].T
        axes.vlines(x, low, high, color=looks[policy].colour, linewidth=0.8, alpha=0.5)
        axes.plot(x, mean, **looks[policy].style(linestyle=""))
    categories(axes, list(fits), 21)
    axes.set(ylabel="Fit (%)", ylim=(-4, 104))


def timeline(study: Study, looks: Looks) -> Iterator[Sheet]:
    """One replicate, so that every policy meets the same jobs."""
    replicate = max(split(study.few(study.at_focus), "seed", "window_s"), key=len)
    first = replicate.iloc[0]
    which = f"Seed {first['seed']}" + (f", window at {first['window_s']:g} s" if first["window_s"] else "")
    notes = [
        f"{which}, as means over at most {STEPS} steps, and as shares of the tier's capacity.",
        study.which,
        study.where,
        study.rests_on(replicate),
        study.owners,
    ]
    with_gpus = {pool["tier"] for pool in study.record["topology"]["pools"].values() if pool["gpus"]}
    for batch in batches(split(replicate, "policy"), 4):
        runs = pd.concat(batch).drop_duplicates("policy")
        courses = pd.concat(
            _shares(study, run).assign(policy=policy)
            for run, policy in zip(runs["run"], runs["policy"], strict=True)
        )
        if not (tiers := split(courses, "tier")):
            continue
        entries = legend(looks, runs) + [(part, {"color": GREY} | line) for part, line in _LINES.items()]
        name = "Requested, allocated and used (unthrottled demand) over time"
        sheet = Sheet("timeline", name, notes, entries, 1.1, WIDE)
        for own in tiers:
            tier = own["tier"].iloc[0]
            panels = sheet.row(tier_name(tier), 2 + bool(with_gpus), 2 + (tier in with_gpus))
            for course in split(own, "policy"):
                _course(panels, course, looks[course["policy"].iloc[0]])
            for axes, unit in zip(panels, RESOURCES.values(), strict=False):
                axes.set(xlabel="Time (h)", ylabel=f"{unit} (% of capacity)", ylim=(0, None), xmargin=0.01)
        yield sheet.showing(courses[["tier", "policy"]].assign(point=study.focus))


def _shares(study: Study, run: str) -> pd.DataFrame:
    """A run's timeline in percent of its own capacity, since a tuned policy may have other pools."""
    course, totals = study.results.table(run, "timeline"), tier_capacities(study.results.records[run])
    capacity = pd.DataFrame(totals, list(RESOURCES)).T.replace(0, np.nan).loc[course["tier"]]
    return course.assign(
        **{
            f"{resource}_{part}": 100 * course[f"{resource}_{part}"] / capacity[resource].to_numpy()
            for resource in RESOURCES
            for part in _LINES
        }
    )


def _course(panels: list[Axes], course: pd.DataFrame, look: Look) -> None:
    means = course.groupby(np.arange(len(course)) * STEPS // len(course)).mean(numeric_only=True)
    hours = means["time_s"].to_numpy() / 3600
    for axes, resource in zip(panels, RESOURCES, strict=False):
        for part, line in _LINES.items():
            style = look.style(markevery=8, markersize=4) if part == "allocated" else {"color": look.colour}
            axes.plot(hours, means[f"{resource}_{part}"].to_numpy(), **style, **line)


def distributions(study: Study, looks: Looks) -> Iterator[Sheet]:
    rows, records = study.few(study.at_focus), study.results.records
    notes = ["Each percentile is a mean over runs.", HOLLOW * bool(rows["incomplete"].any())]
    notes += [study.which, study.where, study.owners]
    for batch in batches(split(rows, "workload"), 4):
        sheet = Sheet("distributions", "Completion and wait", notes, legend(looks, rows), 1.0)
        for own in batch:
            for axes, what in zip(sheet.row(title(own), 2), ("completion", "wait"), strict=True):
                for index, runs in enumerate(split(own, "policy")):
                    stored = [
                        records[run]["distributions"].get(own["workload"].iloc[0]) for run in runs["run"]
                    ]
                    percentiles = pd.DataFrame([each[f"{what}_s"] for each in stored if each], dtype=float)
                    if len(percentiles):
                        look = looks[runs["policy"].iloc[0]]
                        style = look.style(runs["incomplete"].any(), markevery=(5 + 7 * index % 25, 25))
                        axes.plot(np.log10(1 + percentiles.mean()), 100 * LEVELS, **style)
                _seconds(axes)
                axes.set(xlabel=f"{what.capitalize()} time (s)", ylabel="Jobs within it (%)")
                blank_if_empty(axes)
        yield sheet.showing(pd.concat(batch))


def _seconds(axes: Axes) -> None:
    """For values drawn as log10(1 + seconds), which keeps a wait of zero in sight."""
    low, high = axes.get_xlim()
    low, high = max(low, -0.03 * max(high, 1)), max(high, 1.1)
    steps, every = (1,) if high - low > 1.5 else (1, 2, 5), 1 + (high - low > 4)
    places = np.log10(
        1 + np.array([0, *(step * 10.0**power for power in range(every - 1, 10, every) for step in steps)])
    )
    axes.set(xticks=places[(low <= places) & (places <= high)], xlim=(low, high))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda place, _: tick(round(10**place - 1))))


def central_errors(study: Study) -> pd.DataFrame:
    """Each run's errors at the point prediction or, where its scheduler asks for none, nearest the median."""
    errors = study.named(study.results.predictor_errors)
    distance = (errors["quantile"].astype(float) - 0.5).abs().fillna(-1)
    return errors[distance == distance.groupby(errors["run"]).transform("min")]


def predictor_errors(study: Study, looks: Looks) -> Iterator[Sheet]:
    if study.results.predictor_errors.empty:
        return
    rows = central_errors(study)
    rows = study.few(rows[rows["point"] == study.focus])
    levels = rows.dropna(subset="quantile").drop_duplicates("policy")
    notes = ["Means over runs, against the use that was replayed.", study.which, study.where]
    notes += [
        f"{text(p)} predicts quantile {q:g}."
        for p, q in zip(levels["policy"], levels["quantile"], strict=True)
    ]
    for batch in batches(split(rows, "workload"), 4):
        sheet = Sheet("predictor_errors", "Predictor errors", notes, legend(looks, rows), 0.8)
        for own in batch:
            targets, policies = [t for t in TARGETS if t in set(own["target"])], split(own, "policy")
            left, right = sheet.row(title(own), 2, names=[TARGETS[target] for target in targets])
            for index, runs in enumerate(policies):
                means = runs.groupby("target")[["smape", "under_share"]].mean().reindex(targets)
                y = np.arange(len(targets)) + dodge(index, len(policies))
                style = looks[runs["policy"].iloc[0]].style(linestyle="", clip_on=False)
                left.plot(means["smape"].to_numpy(), y, **style)
                right.plot(100 * means["under_share"].to_numpy(), y, **style)
            for axes, label in ((left, "sMAPE (%)"), (right, "Under-predicted (%)")):
                axes.set(xlabel=label, xlim=(0, 1.1 * max(axes.dataLim.x1, 1)))
        yield sheet.showing(pd.concat(batch))
