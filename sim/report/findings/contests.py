"""The policies ranked on one metric, against the baseline. Oracles take no part."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from sim.metrics.measures import Measure, measure
from sim.report.words import number, p_value, with_unit
from sim.study.comparison import BETTER, DROPS, SLIGHT, SQUEEZES, UNTESTED, WORSE

NOTABLE, MUCH = 0.05, 0.5
"""As parts of the baseline's figure."""
Row = Any
"""Of `Results.compare`, as a named tuple."""


@dataclass(frozen=True)
class Contest:
    """The policies on one metric, for one workload at one point."""

    metric: str
    base: Row
    rivals: list[Row]
    """Best first, without the baseline and the oracles."""

    @property
    def how(self) -> Measure:
        return measure(self.metric)

    @property
    def best(self) -> Row:
        return self.rivals[0]

    def gain(self, row: Row) -> float:
        return float(row.difference * self.how.better)

    def matters(self, row: Row, part: float = SLIGHT) -> bool:
        """Availability lies so near 1 that its changes are set against the time down."""
        return bool(abs(row.difference) > part * abs((self.metric == "availability") - row.baseline_mean))

    def leads(self, row: Row) -> bool:
        """Whether a policy is ahead of the baseline, and neither chance nor hidden harm is known to be the cause."""
        return row.verdict == BETTER or (row.verdict == UNTESTED and self.gain(row) > 0)

    def is_better(self, row: Row) -> bool:
        return self.leads(row) and self.matters(row, SLIGHT if row.verdict == BETTER else NOTABLE)

    def is_worse(self, row: Row, gains_elsewhere: bool) -> bool:
        """The price of a gain is named sooner than other losses, and a great loss even if it may be chance."""
        significant, other = (SLIGHT, NOTABLE) if gains_elsewhere else (NOTABLE, MUCH)
        return self.gain(row) < 0 and self.matters(row, significant if row.verdict == WORSE else other)

    def figures(self, row: Row) -> str:
        """Over the replicates that both have, as are all figures of a sentence."""
        own, base = (with_unit(self.how, it) for it in (_paired_mean(row), row.baseline_mean))
        return f"{own} against {base}"

    def has_scale(self, row: Row) -> bool:
        """Whether its change reads well as a percentage. From a baseline near 0 it does not."""
        return self.how.unit == "%" or bool(
            row.baseline_mean > 0 and abs(row.difference) <= 10 * row.baseline_mean
        )

    def change(self, row: Row) -> str:
        """Shares differ by percentage points, and the rest by a part of the baseline's figure."""
        sign, size = "+" if row.difference > 0 else "−", abs(row.difference)
        if self.how.unit == "%":
            return f"{sign}{with_unit(self.how, size).removesuffix('%')} points"
        if not self.has_scale(row):
            return f"{sign}{with_unit(self.how, size)}"
        part = 100 * size / row.baseline_mean
        return f"{sign}{part:.2g}%" if part < 10 else f"{sign}{part:.{1 if 99 < part < 100 else 0}f}%"

    def in_brief(self, row: Row) -> str:
        parts = [self.change(row) if self.has_scale(row) else self.figures(row)]
        if pd.isna(row.p_value):
            return f"{parts[0]}, untested"
        parts += [ahead(row)] * (self.gain(row) > 0)
        return ", ".join(
            [*parts, p_value(row.p_value) if row.verdict in (BETTER, WORSE) else "not significant"]
        )


def _paired_mean(row: Row) -> float:
    return float(row.mean if row.pairs == row.n else row.baseline_mean + row.difference)


def ahead(row: Row) -> str:
    return f"ahead in {row.ahead:.0f} of {row.pairs}"


def typical_ratio(row: Row) -> str:
    """Says so where the ratio that is tested is not that of the means, because a few replicates outweigh the rest."""
    of_means = _paired_mean(row) / row.baseline_mean if row.baseline_mean else 0.0
    apart = 0 < row.ratio < float("inf") and not 0.8 < of_means / row.ratio < 1.25
    return f", typically {number(row.ratio)} times as much" * apart


def _standing(contest: Contest, row: Row) -> tuple[bool, bool, float]:
    """Lower is better. A gain that has been shown beats a larger one that has not."""
    return row.verdict in (DROPS, SQUEEZES), row.verdict != BETTER, -contest.gain(row)


def with_ties_broken(goals: Sequence[Contest]) -> list[Contest]:
    """Of policies that tie on a goal, the one that does best on the goals in their order comes first."""
    gains = [{row.policy: goal.gain(row) for row in goal.rivals} for goal in goals]

    def ranked(goal: Contest) -> list[Row]:
        return sorted(
            goal.rivals, key=lambda row: [*_standing(goal, row), *(-it.get(row.policy, 0) for it in gains)]
        )

    return [replace(goal, rivals=ranked(goal)) for goal in goals]


def contests(compared: pd.DataFrame, metrics: Collection[str]) -> dict[tuple[str, str], dict[str, Contest]]:
    """By point and workload, and then by metric, wherever the baseline has a rival."""
    groups: dict[tuple[Any, Any, Any], list[Row]] = {}
    for row in compared[compared["metric"].isin(metrics)].dropna(subset="difference").itertuples():
        groups.setdefault((row.point, row.workload, row.metric), []).append(row)
    found: dict[tuple[str, str], dict[str, Contest]] = {}
    for (point, workload, metric), rows in groups.items():
        base = next(row for row in rows if row.verdict == "baseline")
        contest = Contest(metric, base, [row for row in rows if row is not base and not row.oracle])
        if contest.rivals:
            contest.rivals.sort(key=partial(_standing, contest))
            found.setdefault((point, workload), {})[metric] = contest
    return found
