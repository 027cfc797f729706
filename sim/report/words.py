"""How names and numbers are worded, in tables and figures alike."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sim.metrics.measures import RESOURCES, Measure
from sim.model.devices import TIERS
from sim.simulation.basis import MODELLED_SHARES

TARGETS = {
    "cpu_use": "CPU",
    "memory_use": "Memory",
    "memory_peak": "Peak memory",
    "gpu_use": "GPU",
    "gpu_memory_peak": "GPU memory",
    "duration_s": "Duration",
}
UNITS = dict(zip(TARGETS, ("cores", "GB", "GB", "GPUs", "GB", "s"), strict=True))
EMPTY = "–"
Keys = tuple[str, ...]
CHOICES = ("point", "workload", "tier", "policy", "baseline")
"""What a row, a sentence or a figure can be about, and a reader of the page can choose."""
INCOMPLETE = (
    "† Some jobs failed or were unfinished. An unfinished job counts as if it had then run at full speed."
)


def show(how: Measure, value: float, like: float | None = None) -> str:
    """To the precision of `like`, so that a mean and its interval have the same decimals."""
    if pd.isna(value):
        return EMPTY
    size = abs((like or value) * how.scale)
    if how.unit == "%":
        decimals = -math.floor(math.log10(size)) if 1e-4 <= size < 0.1 else 1  # rare is not never
        return _signed(f"{value * 100:.{max(decimals, how.decimals)}f}")
    return number(value * how.scale, None if like is None else size)


def with_unit(how: Measure, value: float) -> str:
    if how.unit == "s" and 0 < value < 0.1:
        return f"{number(1000 * value)} ms"
    return f"{show(how, value)}{' ' * (how.unit not in ('', '%'))}{how.unit}"


def readable(how: Measure, value: float, largest: float = 0.0) -> str:
    """A long time is in minutes or hours. It takes the unit of the `largest` beside it, unless that is far larger."""
    if pd.isna(value):
        return EMPTY
    like = largest if value < largest < 10 * value else value
    return lasting(value, like) if how.unit == "s" and like >= 120 else with_unit(how, value)


def in_sentence(how: Measure) -> str:
    return how.name if how.name[:2].isupper() else how.name[0].lower() + how.name[1:]


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def listed(parts: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {last} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def lasting(seconds: float, like: float | None = None) -> str:
    """In the unit that suits `like`, by default the time itself."""
    like = seconds if like is None else like
    size, unit = (3600, "h") if like >= 7200 else (60, "min") if like >= 120 else (1, "s")
    return f"{number(float(f'{seconds / size:.6g}'))} {unit}"


def clock(seconds: float) -> str:
    """A time of a run, as on the charts' axes."""
    return f"{seconds / 3600:,.3f} h"


def amount(resource: str, value: float) -> str:
    unit = {"cpu": "core", "memory": "GB", "gpu": "GPU"}[resource]
    return f"{number(value)} {unit}{'s' * bool(value != 1 and resource != 'memory')}"


def spelled(value: Any, figure: Callable[[float, Keys], str] | None = None, keys: Keys = ()) -> str:
    """Nested settings in words, not as JSON. `figure` words a float, given the keys that lead to it."""

    def inner(item: Any, *key: str) -> str:
        words = spelled(item, figure, (*keys, *key))
        return (
            f"({words})" if isinstance(item, Mapping | list) and len(item) > isinstance(item, list) else words
        )

    if isinstance(value, Mapping):
        return ", ".join(f"{text(key)} {inner(item, key)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(inner, value)) or "none"
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return figure(value, keys) if figure and isinstance(value, float) else text(value)


def swept_value(cell: Any) -> str:
    """The tables of results hold a swept list or mapping as JSON."""
    with suppress(ValueError):
        if isinstance(cell, str) and cell.startswith(("{", "[")):
            return f"({spelled(json.loads(cell))})"
    return text(cell)


def number(value: float, like: float | None = None) -> str:
    """Three significant figures, and every whole digit."""
    if pd.isna(value):
        return EMPTY
    size = abs(like or value)
    if not 1e-4 <= size < 1e12:
        return _signed(f"{value:.3g}")
    decimals = max(2 - math.floor(math.log10(size)), 0)
    return _signed(f"{value:,.{0 if like is None and value == int(value) else decimals}f}")


def _signed(text: str) -> str:
    return text.lstrip("-") if not text.strip("-0.,") else text.replace("-", "−", text.startswith("-"))


def text(value: Any) -> str:
    """On one line, and without the control characters that XML and LaTeX refuse."""
    shown = f"{value:.12g}" if isinstance(value, float) else str(value)
    return shown if shown.isprintable() else re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", shown)


def marked(name: str, oracle: bool | np.bool) -> str:
    return f"{text(name)} (oracle)" if oracle else text(name)


def workload_name(name: str) -> str:
    """Marked where it could be taken for a tier."""
    return text(name) + " (workload)" * (name.lower() in TIERS)


def tier_name(tier: str) -> str:
    return f"{tier.capitalize()} tier"


def rests_on(basis: str, modelled_share: float = 0.0) -> str:
    return f"{basis} data" + f" ({_part(modelled_share)} of use)" * (basis == "modelled")


def rows_rest_on(rows: pd.DataFrame) -> str:
    """Every basis among these rows. Where only some resources' use is modelled, it says which."""
    shares = rows.reindex(columns=["modelled_share", *MODELLED_SHARES.values()]).groupby(
        rows["basis"], sort=False
    )
    return " and ".join(_rests_on(str(basis), own) for basis, own in shares.mean().iterrows())


def _rests_on(basis: str, shares: "pd.Series[float]") -> str:
    names = {column: RESOURCES[resource].replace("M", "m") for resource, column in MODELLED_SHARES.items()}
    if basis != "modelled" or not (
        measured := [name for column, name in names.items() if shares[column] == 0]
    ):
        return rests_on(basis, shares.fillna(0)["modelled_share"])
    modelled = [
        f"{name} use ({_part(shares[column])} of it)" for column, name in names.items() if shares[column] > 0
    ]
    return f"measured {listed(measured)} use, and modelled {listed(modelled)}"


def _part(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"
