"""The machines that each policy needs, and the share that it saves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from sim.report.figures.looks import looks_of
from sim.report.figures.sheet import GREY, WIDE, Sheet
from sim.report.words import text
from sim.study.capacity.question import Question

ROW = 0.22
"""Inches for each policy."""


def capacity(
    question: Question, names: dict[str, str], counts: pd.DataFrame, saved: pd.DataFrame, notes: Sequence[str]
) -> Sheet:
    """`names` has each policy's label."""
    key = "Bars: the mean. Dots: each replicate. Dashed: the pool as written."
    sheet = Sheet("capacity", "Machines needed", [*notes, key], [], ROW * max(len(names), 3), WIDE)
    needed, fewer = sheet.row(sheet.title, 2, names=list(names.values()))
    machines = saved[saved["figure"] == "count"].set_index("policy")
    for place, (policy, look) in enumerate(looks_of(names).items()):
        own = counts.loc[counts["policy"] == policy, "count"].astype(float)
        mean, share, low, high = machines.loc[[policy], ["mean", "share", "share_low", "share_high"]].iloc[0]
        needed.plot(own, place + np.linspace(-0.2, 0.2, len(own) + 2)[1:-1], "o", color="black", ms=2)
        if own.isna().any():
            needed.text(0, place, f" no count in {own.isna().sum()} of {len(own)}", color=GREY, va="center")
            continue
        needed.barh(place, mean, 0.6, color=look.colour)
        if policy != question.baseline:
            fewer.plot([100 * low, 100 * high], [place, place], color=look.colour)
            fewer.plot(100 * share, place, **look.style())
    needed.axvline(question.counts.written, color=GREY, linestyle="--", linewidth=0.8)
    needed.set(xlabel=f"Machines in the pool {text(question.pool)}", xlim=(0, None))
    needed.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    fewer.axvline(0, color=GREY, linewidth=0.8)
    fewer.set_xlabel(f"Fewer machines than {text(question.baseline)} needs (%)")
    return sheet
