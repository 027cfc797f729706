"""Curves and heat maps over swept keys, and the value of prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Polygon
from matplotlib.ticker import FuncFormatter, NullLocator

from sim.metrics.measures import measure
from sim.report.figures.looks import Look, Looks, legend
from sim.report.figures.result_figures import central_errors
from sim.report.figures.sheet import (
    CUT,
    GREY,
    HOLLOW,
    WIDE,
    Sheet,
    batches,
    blank_if_empty,
    categories,
    clipped,
    curve,
    mark_cuts,
    split,
    tick,
)
from sim.report.study import Study, settings, title, traded
from sim.report.words import EMPTY, TARGETS, in_sentence, listed, marked, swept_value, text, workload_name

CURVES = (
    *("cpu_fit", "memory_fit", "gpu_fit", "overutilized_share"),
    *("completion_mean_s", "wait_mean_s", "killed_share", "deadline_miss_share"),
)
ROOM = 20
"""The letters that fit side by side below a panel."""
HEAT = ("cpu_fit", "completion_mean_s")
VALUES = {
    "cpu_fit": "cpu_use",
    "memory_fit": "memory_peak",
    "gpu_fit": "gpu_use",
    "killed_share": "memory_peak",
    **dict.fromkeys(("completion_mean_s", "wait_mean_s", "deadline_miss_share"), "duration_s"),
}
"""For each outcome, the target whose error it is set against."""


def dimensions(study: Study) -> list[list[str]]:
    """Each key that varies on its own. Keys that only vary together, as in `points`, are one dimension."""
    points = study.runs.drop_duplicates("point")
    alone = [[key] for key in study.swept if len(study.holding(points, [key])[0]) > 1]
    together = [key for key in study.swept if [key] not in alone]
    return alone + ([together] if len(study.holding(points, together)[0]) > 1 else [])


@dataclass(frozen=True, eq=False)
class Scale:
    """One dimension as an axis."""

    keys: str
    label: str
    numeric: bool
    names: list[str]
    """Numbers rise, and anything else is in the scenario's order."""
    places: "pd.Series[int]"
    """Of each row's value among the names."""
    key: str
    """What the names stand for, where the values were too long to show."""

    @classmethod
    def of(cls, rows: pd.DataFrame, keys: Sequence[str], upright: bool = False) -> "Scale":
        cells = rows[list(keys)].astype(object).fillna(EMPTY)
        numeric = len(keys) == 1 and all(type(value) in (int, float) for value in cells[keys[0]])
        cells = cells.sort_values(keys[0]) if numeric else cells
        places, found = pd.Index([", ".join(map(swept_value, cell)) for cell in cells.to_numpy()]).factorize()
        names, key, along = list(found), "", ", ".join(map(text, keys))
        widest = max(len(word) for name in names for word in name.split(" "))
        fits = max(map(len, names)) <= 7 if upright else len(names) * (widest + 1) <= ROOM
        if not numeric and not (fits and max(map(len, names)) <= 10 and len(names) <= 10):
            key = f"{along}: {'; '.join(f'#{i} = {name}' for i, name in enumerate(names, 1))}."
            names = [f"#{i + 1}" for i in range(len(names))]
        label = clipped(", ".join(text(key).rsplit(".", 1)[-1] for key in keys), 28)
        return cls(along, label, numeric, names, pd.Series(places, cells.index), key)


def curves(study: Study, looks: Looks) -> Iterator[Sheet]:
    shown = [*CURVES, *study.own_metrics]
    for keys in dimensions(study):
        rows, where = study.holding(study.few(study.compared[study.compared["metric"].isin(shown)]), keys)
        scale = Scale.of(rows, keys)
        rows = rows.assign(x=rows[keys[0]].astype(float) if scale.numeric else scale.places)
        for own in split(rows, "workload"):
            filled = set(own.loc[own["mean"].abs() > 0, "metric"])
            known = own.dropna(subset="mean")["metric"].unique()
            zeros = [in_sentence(measure(name)) for name in known if name not in filled]
            bands = f"Means with 95% intervals. {CUT}" * bool(own["high"].notna().any())
            notes = [scale.key or f"Against {scale.keys}.", bands, HOLLOW * bool(own["incomplete"].any())]
            notes += [f"Always 0: {listed(zeros)}."] * bool(zeros)
            name = f"{workload_name(own['workload'].iloc[0])} against {scale.keys}"
            for metrics in batches([metric for metric in shown if metric in filled], 8):
                sheet = Sheet("sweep", name, [*notes, study.which, where, study.owners], legend(looks, own))
                for axes, metric in zip(sheet.row(title(own), 2, len(metrics)), metrics, strict=True):
                    _curves(axes, own[own["metric"] == metric].sort_values("x"), scale, looks)
                yield sheet.showing(own)


def _curves(axes: Axes, rows: pd.DataFrame, scale: Scale, looks: Looks) -> None:
    how, bands = measure(rows["metric"].iloc[0]), []
    for own in split(rows, "policy"):
        look, x = looks[own["policy"].iloc[0]], own["x"].to_numpy()
        mean, low, high = how.scale * own[["mean", "low", "high"]].to_numpy(float).T
        band = np.column_stack([np.r_[x, x[::-1]], np.r_[np.fmin(low, mean), np.fmax(high, mean)[::-1]]])
        bands.append(band)
        # Added as a mere artist, an interval leaves the scale to the means.
        axes.add_artist(Polygon(band[np.isfinite(band[:, 1])], color=look.colour, alpha=0.09, linewidth=0))
        curve(axes, x, mean, own["incomplete"].to_numpy(bool) & how.of_jobs, look, markersize=4)
    axes.set(xlabel=scale.label, ylabel=clipped(text(how.label), 26))
    if not scale.numeric:
        categories(axes, scale.names, ROOM)
    elif 0 < 30 * rows["x"].min() < rows["x"].max():
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=FuncFormatter(tick), minor_locator=NullLocator())
    mark_cuts(axes, np.concatenate(bands), GREY)  # the policies' marks coincide


def trade_offs(study: Study, looks: Looks) -> Iterator[Sheet]:
    """What a swept weight buys, or the device-hours where devices sleep, against the time that is given up."""
    swept = [([key], traded(key)) for key in study.swept if traded(key)]
    for keys, bought in swept or [(keys, "device_h") for keys in dimensions(study) if study.sleeps]:
        rows, where = study.holding(study.few(study.compared), keys)
        rows = rows.assign(x=(scale := Scale.of(rows, keys)).places).sort_values("x", kind="stable")
        times = ("completion_mean_s", *["completion_p95_s"] * study.sleeps, "deadline_miss_share")
        notes = [
            f"Means, labelled with {scale.keys}.",
            scale.key,
            "Down and left is better.",
            study.which,
            where,
        ]
        for own in split(rows, "workload"):
            filled = set(own.loc[own["mean"] > 0, "metric"])
            if not (given_up := [name for name in times if name in filled]):
                continue
            sheet = Sheet(
                "trade_off", f"What {scale.keys} trades", [*notes, study.owners], legend(looks, own), 1.4
            )
            for axes, metric in zip(sheet.row(title(own), 1, len(given_up)), given_up, strict=True):
                for runs in split(own, "policy"):
                    means = runs.pivot(index="x", columns="metric", values="mean")[[bought, metric]]
                    _path(
                        axes, means * [1, measure(metric).scale], scale.names, looks[runs["policy"].iloc[0]]
                    )
                axes.set(xlabel=measure(str(bought)).label, ylabel=measure(metric).label)
                axes.margins(0.12, 0.15)
            yield sheet.showing(own)


def _path(axes: Axes, means: pd.DataFrame, names: Sequence[str], look: Look) -> None:
    """A policy that the sweep leaves as it is has one marker, and no label.

    Once the axes have four labels, further curves get none, since they would overlap.
    """
    axes.plot(*means.to_numpy().T, **look.style())
    if len(distinct := means.dropna().drop_duplicates()) > 1 and len(axes.texts) < 4:
        for place, x, y in distinct.itertuples():
            axes.annotate(names[place], (x, y), (3, 3), textcoords="offset points", color=look.colour)


def heat_maps(study: Study, looks: Looks) -> Iterator[Sheet]:
    """Over the two dimensions with the most values."""
    points = study.runs.drop_duplicates("point")
    widest = sorted(dimensions(study), key=lambda keys: -settings(points, keys).nunique())[:2]
    if len(widest) < 2:
        return
    rows, where = study.holding(
        study.few(study.compared[study.compared["metric"].isin(HEAT)]), widest[0] + widest[1]
    )
    across, up = Scale.of(rows, widest[0]), Scale.of(rows, widest[1], upright=True)
    for own in split(rows.assign(x=across.places, y=up.places), "workload"):
        metrics = [part for part in split(own, "metric") if part["mean"].notna().any()]
        marks = HOLLOW * bool(own["incomplete"].any())
        notes = [f"Means, with {across.keys} across and {up.keys} upwards.", across.key, up.key, marks]
        name = f"{workload_name(own['workload'].iloc[0])} against {across.keys} and {up.keys}"
        for policies in batches(own["policy"].unique().tolist(), 4) if metrics else ():
            sheet = Sheet("heat_map", name, [*notes, study.which, where, study.owners], [], width=WIDE)
            for part in metrics:
                how = measure(part["metric"].iloc[0])
                shades = Normalize(*how.scale * part["mean"].agg(["min", "max"]))
                *panels, bar = sheet.row(f"{how.label} of {title(own)}", 5, len(policies) + 1)
                for axes, policy in zip(panels, policies, strict=True):
                    _heat(axes, part[part["policy"] == policy], across, up, shades)
                sheet.narrow(bar, 0.1)
                sheet.figure.colorbar(panels[0].collections[0], bar, format=FuncFormatter(tick))
            yield sheet.showing(own[own["policy"].isin(policies)])


def _heat(axes: Axes, rows: pd.DataFrame, across: Scale, up: Scale, shades: Normalize) -> None:
    how, high, wide = measure(rows["metric"].iloc[0]), len(up.names), len(across.names)
    values = np.full((high, wide), np.nan)
    values[rows["y"], rows["x"]] = how.scale * rows["mean"]
    axes.grid(False)
    axes.pcolormesh(np.arange(wide), np.arange(high), values, cmap="cividis", norm=shades)
    hollow = rows[rows["incomplete"] & how.of_jobs]
    axes.plot(hollow["x"], hollow["y"], "ko", markerfacecolor="white", markeredgewidth=0.3, markersize=2.5)
    categories(axes, across.names, 14)
    every = high // 11 + 1
    axes.set_yticks(range(0, high, every), up.names[::every])
    name = marked(clipped(rows["policy"].iloc[0], 18), rows["oracle"].any())
    axes.set(xlabel=across.label, ylabel=up.label, title=name)


def value_of_prediction(study: Study, looks: Looks) -> Iterator[Sheet]:
    """Drawn where a sweep gives the `noisy` predictor at least two settings."""
    keys = [key for key in study.swept if key.startswith("policies.") and ".predictor" in key]
    rows, where = study.holding(study.runs, keys)
    rows = rows.drop_duplicates(["run", "workload"])
    records = [study.results.records[run] for run in rows["run"]]
    predictors = [
        record["configuration"]["policies"][record["policy"]]["predictor"] or {} for record in records
    ]
    rows = rows.assign(
        injected=[predictor.get("name") == "noisy" for predictor in predictors],
        setting=list(map(repr, predictors)),
    )
    if rows.loc[rows["injected"], "setting"].nunique() < 2 or study.results.predictor_errors.empty:
        return
    errors = central_errors(study).pivot_table("smape", ["run", "workload"], "target").add_prefix("error ")
    for own in split(rows.join(errors, on=["run", "workload"]), "workload"):
        pairs = [
            (t, m)
            for m, t in VALUES.items()
            if f"error {t}" in own and (own[f"error {t}"] + own[m]).notna().any()
        ]
        if not pairs:
            continue
        notes = [
            "Curves: injected error. Large markers: the other predictors. Dots: single runs.",
            "Errors are measured in each run, at the point prediction or the quantile nearest the median.",
            "Level lines: no predictor." * bool((own["setting"] == "{}").any()),
            HOLLOW * bool(own["incomplete"].any()),
        ]
        name = f"The value of prediction for {workload_name(own['workload'].iloc[0])}"
        sheet = Sheet("value_of_prediction", name, [*notes, where, study.owners], legend(looks, own))
        for axes, (target, metric) in zip(sheet.row(title(own), 2, len(pairs)), pairs, strict=True):
            for runs in split(own, "policy"):
                _value(axes, runs, f"error {target}", metric, looks[runs["policy"].iloc[0]])
            axes.set(xlabel=f"{TARGETS[target]} sMAPE (%)", ylabel=measure(metric).label)
            blank_if_empty(axes)
        yield sheet.showing(own)


def _value(axes: Axes, runs: pd.DataFrame, error: str, metric: str, look: Look) -> None:
    how = measure(metric)
    runs = runs.assign(x=runs[error], y=runs[metric] * how.scale, hollow=runs["incomplete"] & how.of_jobs)
    axes.plot(runs["x"], runs["y"], ".", color=look.colour, alpha=0.35, markersize=3)
    means = (
        runs.groupby(["injected", "setting"]).agg({"x": "mean", "y": "mean", "hollow": "any"}).reset_index()
    )
    for own in split(means.sort_values("x"), "injected"):
        style: dict[str, Any] = (
            {} if own["injected"].iloc[0] else {"linestyle": "", "markersize": 8, "zorder": 3}
        )
        curve(axes, own["x"], own["y"], own["hollow"], look, **style)
    for level in means[means["setting"] == "{}"].dropna(subset="y").to_dict("records"):
        axes.axhline(level["y"], **look.style(level["hollow"], linestyle="--", linewidth=0.9, markevery=[1]))
