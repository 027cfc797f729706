"""One colour and one marker for each policy."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from sim.report.words import marked, text

# Okabe and Ito's colours, then Paul Tol's. No 16 colours stay apart for every reader, so shapes differ too.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999933"),
    *("#332288", "#882255", "#44AA99", "#DDCC77", "#117733", "#AA4499", "#888888", "#CC6677"),
)
MARKERS = "os^DvPX<>p*hd"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str

    def style(self, hollow: bool | np.bool = False, **more: Any) -> dict[str, Any]:
        face = "white" if hollow else self.colour
        return {"color": self.colour, "marker": self.marker, "markerfacecolor": face, **more}


Looks = dict[str, Look]


def looks_of(names: Iterable[str]) -> Looks:
    return dict(zip(dict.fromkeys(names), map(Look, cycle(COLOURS), cycle(MARKERS)), strict=False))


def legend(looks: Looks, rows: pd.DataFrame, column: str = "policy") -> list[tuple[str, dict[str, Any]]]:
    """An entry for each name among the rows. A sweep may make a policy an oracle at some points only."""
    oracle = rows.groupby(column)["oracle"].mean()
    return [
        (
            f"{text(name)} (oracle at some points)" if 0 < oracle[name] < 1 else marked(name, oracle[name]),
            look.style(linestyle=""),
        )
        for name, look in looks.items()
        if name in oracle
    ]
