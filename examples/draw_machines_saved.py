"""Draw the README's figure from the results of `continuum capacity`.

    continuum capacity capacity-lanl --pool cm5 --match wait_p95_s --out results/lanl
    python examples/draw_machines_saved.py results/lanl docs/images/machines-saved.png

The figure is as narrow as a phone, so that its type stays readable there.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

BARS = {
    "requests": ("Jobs get what they request", "#616e7c"),
    "overcommit-3": ("Jobs get a third of that memory", "#e69f00"),
    "forecast": ("Jobs get what is predicted", "#0072b2"),
}


def draw(capacity: pd.DataFrame) -> Figure:
    means = capacity.groupby("policy")[["count", "killed_share"]].mean()
    figure = Figure(figsize=(3.8, 3.1))
    figure.text(0.04, 0.92, "Machines needed for the same waits", size=11.5, weight="bold")
    figure.text(0.04, 0.85, "Real jobs of the LANL CM-5, 5 × 10 days", size=10, color="#48535e")
    axes = figure.add_axes((0.04, 0.03, 0.92, 0.78), xlim=(0, 1.16 * means["count"].max()), ylim=(2.3, -0.7))
    axes.set_axis_off()
    for row, (policy, (label, colour)) in enumerate(BARS.items()):
        count, killed = means.loc[policy]
        axes.barh(row, count, height=0.46, color=colour)
        axes.text(0, row - 0.31, label, size=11)
        axes.text(count + 0.3, row, f"{count:.3g}", size=13, weight="bold", va="center")
        ink = "black" if policy.startswith("overcommit") else "white"
        axes.text(0.3, row, f"{killed:.2%} of jobs killed", size=10.5, color=ink, va="center")
    return figure


if __name__ == "__main__":
    folder, picture = sys.argv[1:]
    draw(pd.read_csv(Path(folder) / "capacity.csv")).savefig(picture, dpi=220)
