"""The plots of `continuum evaluate`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from sim.evaluation.evaluation import Evaluation
from sim.report.figures.looks import Look, legend, looks_of
from sim.report.figures.sheet import GREY, WIDE, Sheet, batches, clipped, split, tick
from sim.report.tables.evaluation_tables import by_recording, by_target, with_facts
from sim.report.words import UNITS, marked, rows_rest_on, text


def evaluation_figures(scored: Evaluation) -> Iterator[Sheet]:
    if len(scored.predictors):
        yield from _predictions(scored)
    if len(scored.forecasters):
        yield from _horizons(scored.forecasters)
        yield from _forecasts(scored)


def _predictions(scored: Evaluation) -> Iterator[Sheet]:
    looks = looks_of(scored.predictors["predictor"])
    points = with_facts(scored, "predictions")
    notes = ["An even sample of the test tasks. Those below the line were under-predicted."]
    notes += ["Zeros, and values below a ten-thousandth of the largest, are drawn at the lower edge."]
    for own in split(points, "workload", "target"):
        values = own[["actual", "predicted"]].to_numpy()
        high = values.max() or 1
        low = max(values[values > 0].min(initial=high), high / 1e4) / 2
        heading = by_target(own.head(1))[0]
        for batch in batches(split(own, "predictor"), 8):
            sheet = Sheet("predictions", f"Predicted against actual for {heading}", notes, [], 1.08)
            for axes, rows in zip(sheet.row(heading, 2, len(batch)), batch, strict=True):
                _scatter(axes, rows, looks[rows["predictor"].iloc[0]], (low, 2 * high))
            yield sheet


def _scatter(axes: Axes, rows: pd.DataFrame, look: Look, limits: tuple[float, float]) -> None:
    first = rows.iloc[0]
    x, y = np.maximum(rows[["actual", "predicted"]].to_numpy().T, limits[0])
    dots = {"markersize": 2.5, "markeredgewidth": 0, "alpha": 0.35 if len(x) > 200 else 0.8, "clip_on": False}
    axes.plot(x, y, "o", color=look.colour, rasterized=True, **dots)  # type: ignore[arg-type]
    axes.plot(limits, limits, color=GREY, linewidth=0.6, rasterized=True)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    for axis, side in ((axes.xaxis, "Actual"), (axes.yaxis, "Predicted")):
        axis.set(
            major_locator=LogLocator(numticks=4),
            major_formatter=FuncFormatter(tick),
            minor_locator=NullLocator(),
        )
        axis.set_label_text(f"{side} ({UNITS[first['target']]})")
    axes.set_title(marked(clipped(first["predictor"], 20), first["oracle"]))


def _horizons(scores: pd.DataFrame) -> Iterator[Sheet]:
    looks = looks_of(scores["forecaster"])
    entries = legend(looks, scores, "forecaster")
    states = bool(scores["state_accuracy"].notna().any())
    entries += [("if the state is held", {"color": GREY, "linestyle": ":"})] * states
    for batch in batches(split(scores, "set"), 2):
        sheet = Sheet("horizons", "Error by horizon", ["Means over each set's recordings."], entries)
        for own in batch:
            heading = f"{text(own['set'].iloc[0])}: {rows_rest_on(own)}"
            panels = sheet.row(heading, 2, 2 + bool(own["state_accuracy"].notna().any()))
            for rows in split(own, "forecaster"):
                look = looks[rows["forecaster"].iloc[0]]
                means = rows.groupby("horizon").mean(numeric_only=True)
                panels[0].plot(means["rmse_free_cores"], **look.style(markersize=4))
                panels[1].plot(means["rmse_free_cores_at_step"], **look.style(markersize=4))
                for axes in panels[2:]:
                    axes.plot(100 * means["state_accuracy"], **look.style(markersize=4))
                    axes.plot(100 * means["held_state_accuracy"], color=look.colour, linestyle=":")
            labels = ("RMSE (cores), 1 to h", "RMSE (cores) at h", "State accuracy (%)")
            for axes, label in zip(panels, labels, strict=False):
                axes.set(xlabel="Horizon h (steps)", ylabel=label)
            # From 0, or a slight rise fills the panel and its ticks run into the label.
            for axes in panels[:2]:
                axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        yield sheet


def _forecasts(scored: Evaluation) -> Iterator[Sheet]:
    looks = looks_of(scored.forecasters["forecaster"])
    courses = with_facts(scored, "forecasts")
    entries = [("actual", {"color": "#d4d4d4", "linewidth": 6}), *legend(looks, courses, "forecaster")]
    notes = [f"Each line is what was forecast {courses['horizon'].iloc[0]} steps before."]
    for batch in batches(split(courses, "set", "recording"), 4):
        sheet = Sheet("forecasts", "Forecasts over their recordings", notes, entries, 1.0, WIDE)
        for own in batch:
            (axes,) = sheet.row(by_recording(own.head(1))[0], 1)
            for index, rows in enumerate(split(own, "forecaster")):
                hours, look = rows["time_s"].to_numpy() / 3600, looks[rows["forecaster"].iloc[0]]
                if not index:
                    axes.fill_between(hours, rows["actual"], color="#d4d4d4", linewidth=0)
                style = look.style(linewidth=0.8, markersize=3.5, markevery=(17 * index, len(rows) // 6 + 1))
                axes.plot(hours, rows["forecast"].to_numpy(), **style)
            axes.set(xlabel="Time in the test part (h)", ylabel="Owner's cores", xmargin=0)
        yield sheet
