"""The answer of `continuum capacity`: its sentences, and its files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sim.errors import ContinuumError
from sim.metrics.measures import measure
from sim.report.files import write_csv
from sim.report.results import Results
from sim.report.study import Study
from sim.report.words import listed, marked, number, text, with_unit
from sim.storage import atomic, write_text
from sim.study.capacity import savings
from sim.study.capacity.question import Question
from sim.study.capacity.search import Search
from sim.study.store import to_json

FORMAT = 1
RECORD, COUNTS, SAVINGS, TRIED = "capacity.json", "capacity.csv", "capacity_savings.csv", "capacity_tried.csv"
FIGURES = ("figures/capacity.pdf", "figures/capacity.png")


@dataclass(frozen=True, eq=False)
class Savings:
    """The devices that each policy needs, and what that saves."""

    counts: pd.DataFrame
    """As `capacity.csv`: the fewest devices for each policy and replicate. Empty where no count was enough."""
    saved: pd.DataFrame
    """For each `policy` and `figure`: its `mean`, and what it has `saved` against the baseline, also as a `share`."""
    tried: pd.DataFrame
    """Every count that was tried, and why it was `ruled_out`."""
    verdict: list[str]
    """The outcome, in sentences."""
    warnings: list[str]
    results: Results
    """The runs on the pool as written."""


def claim(folder: Path) -> None:
    """Refuse a folder in which the answer would replace files that are not an earlier answer's."""
    for name in (COUNTS, SAVINGS, TRIED, *FIGURES):
        if (folder / name).exists() and not (folder / RECORD).exists():
            raise ContinuumError(f"{folder} has a {name} that would be replaced. Choose another folder.")


def answer(search: Search, results: Results, figures: bool) -> Savings:
    """Writes the answer into the results' folder."""
    question, counts, study = search.question, savings.counts(search), Study(results)
    saved, oracles = savings.savings(counts, question.baseline), study.runs.groupby("policy")["oracle"].any()
    names = {policy: marked(policy, oracles[policy]) for policy in results.policies}
    method = [_task(question), _footing(question, study)]
    verdict = [method[0], *_policies(question, names, counts, saved), method[1]]
    warnings = [*savings.doubts(search, counts), *results.warnings]
    found = Savings(counts, saved, savings.tried(search), verdict, warnings, results)
    write_text(results.folder / RECORD, to_json({"format": FORMAT, "verdict": verdict, "warnings": warnings}))
    for name, table in ((COUNTS, counts), (SAVINGS, saved), (TRIED, found.tried)):
        write_csv(results.folder / name, table.assign(oracle=table["policy"].map(oracles)))
    for name in FIGURES:
        (results.folder / name).unlink(missing_ok=True)
    if figures:
        _draw(results.folder, question, names, found, method)
    return found


def _draw(folder: Path, question: Question, names: dict[str, str], found: Savings, notes: list[str]) -> None:
    from sim.report.figures.capacity_figure import capacity
    from sim.report.figures.sheet import house_style

    with house_style():
        sheet = capacity(question, names, found.counts, found.saved, notes)
        for name in FIGURES:
            with atomic(folder / name) as draft:
                draft.write_bytes(sheet.render(draft.suffix[1:]))


def _task(question: Question) -> str:
    bounds = [
        f"{text(metric)} {side} {bound:g}"
        for metric, ends in question.bounds.items()
        for side, bound in zip(("at least", "at most"), ends, strict=True)
        if math.isfinite(bound)
    ]
    return (
        f"The fewest machines in the pool {text(question.pool)} that give the "
        f"{listed(list(map(text, question.match)))} of {text(question.baseline)} on {question.counts.written:,}, with "
        f"{listed(['the same jobs', 'none more dropped', *bounds])}."
    )


def _footing(question: Question, study: Study) -> str:
    count = len(question.replicates)
    sure = (
        f"Means over {count} {study.replicates}, with 95% intervals that hold together."
        if count > 1
        else "One replicate cannot rule out chance. That takes several seeds or windows."
    )
    return f"{sure} {study.rests_on(study.runs)} Power and prices are the scenario's."


def _policies(
    question: Question, names: dict[str, str], counts: pd.DataFrame, saved: pd.DataFrame
) -> Iterator[str]:
    base = counts[counts["policy"] == question.baseline]
    for policy in dict.fromkeys([question.baseline, *names]):
        own = counts[counts["policy"] == policy]
        rows = {row.figure: row for row in saved[saved["policy"] == policy].itertuples()}
        if own["count"].isna().any():
            yield f"{names[policy]}: {_no_count(question, own)}"
        elif policy == question.baseline or pd.isna(rows["count"].saved):
            yield f"{names[policy]} needs {_needed(own)}."
        else:
            yield f"{names[policy]} needs {_needed(own)}: {_against(rows, len(own))}{_kills(own, base)}"


def _needed(own: pd.DataFrame) -> str:
    least, most = own["count"].min(), own["count"].max()
    return number(own["count"].mean()) + f" (from {least:,} to {most:,})" * bool(least < most)


def _no_count(question: Question, own: pd.DataFrame) -> str:
    lacking, most = own[own["count"].isna()], question.counts.most
    unit = "seeds" if question.replicate_key == "seed" else "windows"
    faults = dict.fromkeys(fault for faults in lacking["ruled_out"] for fault in faults.split("; "))
    return (
        f"NO count that was tried, up to {most:,}, does as well"
        + f" in {len(lacking)} of {len(own)} {unit}" * (len(own) > 1)
        + f". On {most:,} it {text(listed(list(faults)))}."
    )


def _against(rows: dict[Any, Any], replicates: int) -> str:
    machines, energy, cost = (rows[figure] for figure in ("count", "energy_kwh", "cost"))
    untested = " in every replicate" * (replicates > 1 and pd.isna(machines.share_low))
    unclear = ", which is no clear difference" * bool(machines.share_low < 0 < machines.share_high)
    return (
        f"{_change(machines, 'machines', 'fewer')}{untested}{unclear}; "
        f"{_change(energy, 'energy', 'less', ' kWh')}; {_change(cost, 'cost', 'less', '')}."
    )


def _kills(own: pd.DataFrame, base: pd.DataFrame) -> str:
    """A job that is killed and then completes is not dropped, but it is a price of the saving."""
    shares = own["killed_share"].mean(), base["killed_share"].mean()
    new, old = (with_unit(measure("killed_share"), it) for it in shares)
    return f" It has {new} of the jobs killed for memory, against {old}." * bool(shares[0] > shares[1])


def _change(row: Any, what: str, less: str, unit: str | None = None) -> str:
    """Such as `29% fewer machines (21% to 37%)`. With a `unit`, the amount is given too."""
    if not row.saved:
        head, sign = f"the same {'number of ' * (unit is None)}{what}", 1
    else:
        sign = 1 if row.saved > 0 else -1
        head = f"{_percent(abs(row.share))} " * pd.notna(row.share) + f"{less if sign > 0 else 'more'} {what}"
    ends = sorted([sign * row.share_low, sign * row.share_high])
    details = [f"{_percent(ends[0])} to {_percent(ends[1])}"] if pd.notna(row.share_low) else []
    details += [f"{number(abs(row.saved))}{unit}"] * bool(unit is not None and row.saved)
    return head + f" ({', '.join(details)})" * bool(details)


def _percent(share: float) -> str:
    return f"{share:.{1 if abs(share) < 0.0995 else 0}%}".replace("-0.0%", "0.0%").replace("-", "−")
