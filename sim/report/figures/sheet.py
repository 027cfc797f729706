"""A figure as rows of panels, with a legend above and a note below.

Everything is placed in inches, once. Matplotlib's own layout engines measure every label again for each
format, which takes longer than the drawing.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from sim.metrics.measures import MEASURES
from sim.model.arrays import Floats
from sim.report.figures.looks import Look
from sim.report.words import CHOICES

Item = TypeVar("Item")
Entry = tuple[str, dict[str, Any]]
COLUMN, WIDE = 3.33, 7.0
"""Inches: one column and both of ACM's template. IEEE's are a little wider."""
LINE, LEFT, RIGHT, BELOW = 0.14, 0.5, 0.08, 0.42
LETTER = 0.056
"""The mean width of a letter, in inches."""
GREY = "#666666"
HOLLOW = "Hollow markers: some jobs failed or were unfinished."
CUT = "Arrowheads: the interval goes on beyond the axis."
_ARROWS: tuple[Any, ...] = (CARETLEFT, CARETDOWN, CARETRIGHT, CARETUP)
_STYLE = {
    "font.size": 7,
    "text.parse_math": False,  # names stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "continuum",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.titlesize": 7,
    "axes.titley": 1.0,
    "axes.titlepad": 3,
    "axes.xmargin": 0.06,
    "axes.ymargin": 0.08,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("labelsize", 7), ("major.size", 0))},
}


@contextmanager
def house_style() -> Iterator[None]:
    """The user's settings neither reach these figures nor change."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the page uses the browser's fonts
        yield


class Sheet:
    """A figure that grows downwards, a row at a time."""

    def __init__(
        self,
        name: str,
        title: str,
        notes: Sequence[str],
        legend: Sequence[Entry],
        height: float = 1.15,
        width: float = COLUMN,
    ) -> None:
        """`height` is that of a panel."""
        self.name, self.title, self.note = name, title, " ".join(filter(None, notes))
        self.width, self._panel, self._letters = width, height, int(width / LETTER)
        self.figure = Figure((width, 1))
        self.shows: dict[str, list[str]] = {}
        """For each of the reader's choices that it depends on, the names that it was drawn for."""
        self._boxes: dict[Axes, tuple[float, float, float]] = {}
        foot = textwrap.fill(self.note, self._letters + 2)
        self.figure.text(0.03, 0.04, foot, color=GREY, va="bottom", transform=self.figure.dpi_scale_trans)
        self._foot, self._top = 0.118 * (foot.count("\n") + 1) + 0.06, 0.04
        if legend:
            self._legend(legend)

    def _legend(self, entries: Sequence[Entry]) -> None:
        labels = [clipped(label, self._letters - 10) for label, _ in entries]
        widths = [0.36 + LETTER * len(label) for label in labels]
        across = len(widths) if sum(widths) <= self.width else max(int(self.width / max(widths)), 1)
        spacing = {"borderaxespad": 0, "columnspacing": 1, "handletextpad": 0.4, "labelspacing": 0.35}
        handles = [Line2D([], [], **style) for _, style in entries]
        box = self.figure.legend(
            handles, ["-"] * len(labels), loc="upper left", ncols=across, frameon=False, **spacing
        )
        for shown, label in zip(box.get_texts(), labels, strict=True):
            shown.set_text(label)  # afterwards, or a name that starts with _ would be hidden
        self._top += LINE * math.ceil(len(entries) / across)

    def row(
        self, heading: str, columns: int, count: int | None = None, names: Sequence[str] = ()
    ) -> list[Axes]:
        """`count` panels, `columns` to a line. With `names`, each panel has a line for each, named on the left."""
        lines = textwrap.wrap(clipped(heading, 2 * self._letters - 30), self._letters - 10)
        from_top = self.figure.dpi_scale_trans + ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self.figure.text(0.03, -self._top - 0.03, "\n".join(lines), size=8, va="top", transform=from_top)
        self._top += LINE * len(lines) + 0.03
        names = [clipped(name, 52) for name in names]
        indent, left = (LETTER * max(map(len, names)), 0.14) if names else (0, LEFT)
        step, panels = (self.width - indent) / columns, []
        for index in range(columns if count is None else count):
            line, column = divmod(index, columns)
            top = self._top + line * (self._panel + BELOW + LINE) + LINE
            panels.append(self._add_panel(indent + column * step + left, top, step - left - RIGHT))
            if names:
                panels[-1].set_yticks(range(len(names)), [""] * len(names) if index else names)
                panels[-1].set_ylim(len(names) - 0.4, -0.6)
        self._top += math.ceil(len(panels) / columns) * (self._panel + BELOW + LINE)
        self._grow()
        return panels

    def _add_panel(self, left: float, top: float, width: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._boxes[axes] = left, top, width
        axes.xaxis.set_label_coords(0.5, -0.2 / self._panel)
        axes.yaxis.set_label_coords(-0.36 / width, 0.5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
            axis.set_major_formatter(FuncFormatter(tick))
        return axes

    def narrow(self, axes: Axes, width: float) -> None:
        """As for a colour bar."""
        self._boxes[axes] = (*self._boxes[axes][:2], width)
        self._grow()

    def _grow(self) -> None:
        height = self._top + self._foot
        self.figure.set_size_inches(self.width, height)
        for axes, (left, top, width) in self._boxes.items():
            box = (
                left / self.width,
                1 - (top + self._panel) / height,
                width / self.width,
                self._panel / height,
            )
            axes.set_position(box)

    def showing(self, rows: pd.DataFrame) -> Self:
        """Takes the points, workloads, tiers and policies that it shows from the columns of those names."""
        self.shows = {key: rows[key].unique().tolist() for key in CHOICES if key in rows}
        return self

    def meanings(self) -> dict[str, str]:
        """Of the metrics that its axes name."""
        labels = " ".join(f"{axes.get_xlabel()} {axes.get_ylabel()}" for axes in self.figure.axes).lower()
        return {
            how.label: how.explained
            for how in MEASURES.values()
            if re.search(rf"(^| ){how.name.lower()}\b", labels)
        }

    def finished(self) -> Figure:
        """Ticks are otherwise made when the figure is drawn, in whatever style holds then."""
        self.figure.draw_without_rendering()
        return self.figure

    def render(self, kind: str) -> bytes:
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
        self.figure.savefig(content := io.BytesIO(), format=kind, dpi=200, metadata=undated.get(kind))
        return content.getvalue()


def tick(value: float, _: object = None) -> str:
    size, suffix = next(((s, x) for s, x in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{round(value, 12) / size + 0:.6g}{suffix}".replace("-", "−")


def clipped(words: str, most: int) -> str:
    """Shortened in the middle, since names tend to differ at their ends."""
    return words if len(words) <= most else f"{words[: most // 2 - 1]}…{words[-(most // 2) :]}"


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """As many as one figure holds."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def split(table: pd.DataFrame, *keys: str) -> list[pd.DataFrame]:
    return [own for _, own in table.groupby(list(keys), sort=False)]


def categories(axes: Axes, names: Sequence[str], letters: int) -> None:
    """Names along x, where so many `letters` fit side by side. Too many are thinned out."""
    widest = max(len(word) for name in names for word in name.split(" "))
    every = math.ceil(len(names) * (widest + 1) / letters)
    width = letters * every // len(names)
    labels = [textwrap.fill(name, width, break_long_words=False) for name in names[::every]]
    axes.set_xticks(range(0, len(names), every), labels)
    axes.set_xlim(-0.5, len(names) - 0.5)
    if any("\n" in label for label in labels):
        axes.xaxis.label.set_y(axes.xaxis.label.get_position()[1] * 1.5)


def dodge(index: int, count: int) -> float:
    """How far from its category's middle one of several markers stands."""
    return (index - (count - 1) / 2) * min(0.8 / count, 0.2)


def curve(axes: Axes, x: Any, y: Any, hollow: Any, look: Look, **style: Any) -> None:
    axes.plot(x, y, **look.style(**style))
    if hollow.any():
        axes.plot(x[hollow], y[hollow], **look.style(True, **style | {"linestyle": ""}))


def mark_cuts(axes: Axes, ends: Floats, colour: str) -> None:
    """An arrowhead at the edge for each end of an interval, as x and y, that lies beyond the finished axes."""
    low, high = np.sort([axes.get_xlim(), axes.get_ylim()]).T
    for arrow, cut in zip(_ARROWS, np.hstack([ends < low, ends > high]).T, strict=True):
        if cut.any():
            x, y = ends[cut].clip(low, high).T
            axes.add_artist(Line2D(x, y, color=colour, marker=arrow, ls="", ms=4, mew=0.8, clip_on=False))


def blank_if_empty(axes: Axes) -> None:
    if not any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in axes.lines):
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "no data", color=GREY, ha="center", transform=axes.transAxes)
