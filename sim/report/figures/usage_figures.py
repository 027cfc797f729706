"""The figures of use that moves: what a tighter fit costs in shortfall, and how each policy followed one job."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sim.model.rounding import SLIVER_S
from sim.report.figures.looks import Look, Looks, legend
from sim.report.figures.result_figures import FRONT, resources_of, trade_off
from sim.report.figures.sheet import GREY, WIDE, Sheet, batches, split
from sim.report.study import Study, title
from sim.report.words import marked, text, workload_name

SHOWN_S, MOST_STEPS = 86_400.0, 400
"""Of a job's course. More could not be told apart."""
_USE: dict[str, Any] = {"color": GREY, "linewidth": 4, "alpha": 0.35}
_FORECAST: dict[str, Any] = {"color": "black", "linewidth": 0.6, "linestyle": ":"}


def fit_and_shortfall(study: Study, looks: Looks) -> Iterator[Sheet]:
    if not study.follows_use:
        return
    rows = study.few(study.compared[study.compared["point"] == study.focus])
    notes = ["Up and left is better.", "Oracles are left out of the front." * bool(rows["oracle"].any())]
    entries = [*legend(looks, rows), ("Pareto front", FRONT)]
    for own in split(rows, "workload"):
        sheet = Sheet(
            "fit_and_shortfall", "Fit against shortfall", [*notes, study.which, study.where], entries
        )
        by_metric, present = resources_of(own)
        for axes, resource in zip(
            sheet.row(title(own), min(len(present), 2), len(present)), present, strict=True
        ):
            trade_off(axes, by_metric[f"{resource}_shortfall"], by_metric[f"{resource}_fit"], looks)
        yield sheet.showing(own)


def course(study: Study, looks: Looks) -> Iterator[Sheet]:
    """The first job that is kept, in one replicate, under every policy."""
    runs = max(split(study.few(study.at_focus), "seed", "window_s"), key=len).drop_duplicates("policy")
    tables = {
        policy: study.results.table(run, "courses")
        for run, policy in zip(runs["run"], runs["policy"], strict=True)
        if study.results.records[run]["plotted"]
    }
    if not tables:
        return
    first = next(iter(tables.values()))
    job = first[(first["id"] == first["id"].iloc[0]) & (first["task"] == first["task"].iloc[0])]
    name = f"Job {text(job['job'].iloc[0])} of {workload_name(job['workload'].iloc[0])}: use, forecast and allocation"
    notes = [
        f"Seed {runs['seed'].iloc[0]}. At most a day from the job's start, as peaks over up to {MOST_STEPS} steps.",
        "The forecast is the highest that was asked for.",
    ]
    notes += ["The table `courses` has all of it.", study.which, study.where, study.rests_on(runs)]
    entries = [("use (unthrottled demand)", _USE), ("forecast", _FORECAST), ("allocation", {"color": GREY})]
    oracles = dict(zip(runs["policy"], runs["oracle"], strict=True))
    for batch in batches(list(tables), 6):
        sheet = Sheet("course", name, notes, entries, 0.65, WIDE)
        for policy in batch:
            own = tables[policy].merge(job[["id", "task"]].iloc[:1])
            own = own[own["start_s"] < own["start_s"].min() + SHOWN_S]
            own = _thinned(own) if len(own) > MOST_STEPS else own
            for axes, resource in zip(
                sheet.row(marked(policy, oracles[policy]), 2), ("cpu", "memory"), strict=True
            ):
                _follow(axes, own, resource, looks[policy])
        yield sheet.showing(runs[runs["policy"].isin(batch)].assign(workload=job["workload"].iloc[0]))


def _thinned(own: pd.DataFrame) -> pd.DataFrame:
    steps = own.select_dtypes("number").groupby(np.arange(len(own)) * MOST_STEPS // len(own))
    return steps.max().assign(start_s=steps["start_s"].min())


def _follow(axes: Axes, own: pd.DataFrame, resource: str, look: Look) -> None:
    # Lines break while the job does not run.
    times = np.column_stack([own["start_s"], own["end_s"], own["end_s"]]) / 3600
    stops = np.append(own["start_s"].to_numpy()[1:], np.inf) > own["end_s"].to_numpy() + SLIVER_S

    def steps(part: str) -> tuple[Any, Any]:
        levels = own[f"{resource}_{part}"].to_numpy()
        return times.ravel(), np.column_stack([levels, levels, np.where(stops, np.nan, levels)]).ravel()

    axes.fill_between(*steps("demanded"), color=GREY, alpha=_USE["alpha"], linewidth=0)
    axes.plot(*steps("allocated"), color=look.colour, linewidth=0.9)
    axes.plot(*steps("forecast"), **_FORECAST)
    axes.set(
        xlabel="Time (h)",
        ylabel="Cores" if resource == "cpu" else "Memory (GB)",
        ylim=(0, None),
        xmargin=0.01,
    )
