"""Which part of a policy helped, where the policies form a grid of scheduler, predictor and forecaster."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sim.metrics.measures import Measure, measure
from sim.report.figures.looks import Looks
from sim.report.figures.sheet import CUT, GREY, WIDE, Sheet, batches, clipped, mark_cuts, split
from sim.report.findings.of_results import Findings
from sim.report.study import MOST_POLICIES, Study, title
from sim.report.words import in_sentence, marked, spelled, text, workload_name
from sim.study import statistics

PARTS = ("scheduler", "predictor", "forecaster")
HELPED, HURT = "#0072B2", "#D55E00"
ROW = 0.12
"""Inches for each line of a panel."""
Plugin = dict[str, Any]


@dataclass(frozen=True)
class Swap:
    """One part exchanged for another, and the policies before and after that differ in nothing else."""

    label: str
    pairs: list[tuple[str, str]]


def swaps(policies: dict[str, dict[str, Plugin | None]]) -> list[Swap]:
    """The swaps between policies, or none unless at least two parts are each exchanged on their own."""
    policies = {name: _in_parts(policy) for name, policy in policies.items()}
    by_part = [list(_swaps_of(part, policies)) for part in PARTS]
    return [swap for found in by_part for swap in found] if sum(map(bool, by_part)) > 1 else []


def _in_parts(policy: dict[str, Plugin | None]) -> dict[str, Plugin | None]:
    """A job forecaster serves only to resize, so it counts as a setting of the scheduler."""
    if (given := policy["job_forecaster"]) is None:
        return policy
    brief = given["name"] if len(given) == 1 else given
    return policy | {"scheduler": (policy["scheduler"] or {}) | {"via": brief}}


def _swaps_of(part: str, policies: dict[str, dict[str, Plugin | None]]) -> Iterator[Swap]:
    levels: list[Plugin] = []
    beside: list[dict[str, str]] = []  # for each level, the policy that has it with given other parts
    for name, policy in policies.items():
        if (level := policy[part] or {"name": "none"}) not in levels:
            levels.append(level)
            beside.append({})
        beside[levels.index(level)][repr([policy[other] for other in PARTS if other != part])] = name
    for new, level in enumerate(levels):
        if earlier := [old for old in range(new) if beside[old].keys() & beside[new].keys()]:
            # A variant is set against the one that it adds to, and anything else against the first.
            extended = [
                old for old in earlier if all(level.get(k) == v or v is False for k, v in levels[old].items())
            ]
            old = extended[-1] if extended else earlier[0]
            pairs = [(name, beside[new][rest]) for rest, name in beside[old].items() if rest in beside[new]]
            yield Swap(f"{part.capitalize()}: {_exchange(levels[old], level, levels)}", pairs)


def _exchange(old: Plugin, new: Plugin, levels: list[Plugin]) -> str:
    def name(plugin: Plugin) -> str:
        """With the parameters that tell it from its namesakes."""
        alike = [level for level in levels if level["name"] == plugin["name"]]
        return f"{text(plugin['name'])} {own({k: v for k, v in plugin.items() if any(it.get(k) != v for it in alike)})}"

    def own(given: Plugin) -> str:
        switches = [f"+ {text(key)}" for key, value in given.items() if value is True]
        rest = {key: value for key, value in given.items() if not isinstance(value, bool)}
        return " ".join(switches + [spelled(rest)] * bool(rest))

    added = own({key: value for key, value in new.items() if old.get(key) != value})
    if old["name"] == new["name"] and added:
        return f"{name(old).strip()} → {added}"
    return f"{name(old).strip()} → {name(new).strip()}"


def ablation(study: Study, looks: Looks) -> Iterator[Sheet]:
    if not (found := swaps(study.plugins)):
        return
    findings = Findings(study)
    workloads = [
        (runs, [contest.metric for contest in goals[:3]])
        for runs in split(study.at_focus, "workload")
        if (goals := findings.goals(study.focus, runs["workload"].iloc[0]))
    ]
    notes = [
        "Each line exchanges one part and keeps the others. Small dots: each such pair of policies.",
        f"Large dots: their mean, with 95% intervals over {study.replicates}",
        "that hold together in a panel (Bonferroni).",
        CUT,
        study.where,
        study.owners,
    ]
    verdicts = {"helped": HELPED, "hurt": HURT, "no clear effect": GREY}
    entries = [(name, {"color": colour, "marker": "o", "linestyle": ""}) for name, colour in verdicts.items()]
    oracles = set(study.at_focus.loc[study.at_focus["oracle"], "policy"])
    found = [_without_oracles(swap, oracles) for swap in found]
    height = ROW * (len(found) + 1)
    for batch in batches(workloads, max(int(8.4 / (height + 0.75)), 1)):
        sheet = Sheet("ablation", "Which part helped", notes, entries, height, WIDE)
        for runs, metrics in batch:
            panels = sheet.row(title(runs), 3, len(metrics), names=[swap.label for swap in found])
            for axes, metric in zip(panels, metrics, strict=True):
                values = runs.groupby(["policy", study.replicate_key])[metric].mean().unstack()
                _effects(axes, found, values, measure(metric))
        yield sheet.showing(pd.concat(runs for runs, _ in batch))


def _without_oracles(swap: Swap, oracles: set[str]) -> Swap:
    """What a part adds beside an oracle says little, so such pairs count only where there are no others."""
    real = [pair for pair in swap.pairs if not oracles.intersection(pair)]
    marks = not real and "oracle" not in swap.label
    return Swap(marked(swap.label, marks), real or swap.pairs)


def _effects(axes: Axes, found: list[Swap], values: pd.DataFrame, how: Measure) -> None:
    bars = []
    for line, swap in enumerate(found):
        old, new = (how.scale * values.reindex(names).to_numpy() for names in zip(*swap.pairs, strict=True))
        changes = pd.DataFrame(new - old)
        estimate = statistics.estimate(changes.mean().to_numpy())
        mean, half = float(estimate.mean), float(estimate.half(1 - 0.05 / len(found)))
        colour = GREY if not abs(mean) > half else HELPED if mean * how.better > 0 else HURT
        axes.plot(changes.mean(axis=1), [line] * len(changes), ".", color=colour, alpha=0.4, markersize=3)
        axes.plot(mean, line, "o", color=colour, markersize=4)
        bars.append((mean - half, mean + half, line, colour))
    axes.axvline(0, color="black", linewidth=0.6)
    _intervals(axes, bars)
    unit = "points" if how.unit == "%" else how.unit
    axes.set_xlabel(f"Δ {in_sentence(how)}{f' ({unit})' * bool(unit)}")


def _intervals(axes: Axes, bars: list[tuple[float, float, int, str]]) -> None:
    """Each has its ends, its line and its colour. They leave the scale to the means, so those must be drawn."""
    for low, high, line, colour in bars:
        axes.add_artist(Line2D([low, high], [line, line], color=colour, linewidth=0.9))
        mark_cuts(axes, np.array([[low, line], [high, line]]), colour)


def ranking(study: Study, looks: Looks) -> Iterator[Sheet]:
    """Every policy on each workload's headline metric, where there are too many for the other figures."""
    if len(study.results.policies) <= MOST_POLICIES:
        return
    findings, workloads = Findings(study), study.at_focus["workload"].unique()
    headlines = [(name, goal.metric) for name in workloads for goal in findings.goals(study.focus, name)[:1]]
    rows = study.compared[study.compared["point"] == study.focus]
    notes = [
        "Means with 95% intervals. The line is the baseline, and hollow markers are oracles.",
        CUT,
        study.where,
    ]
    notes += [study.rests_on(study.at_focus), study.owners]
    for policies in batches(list(study.plugins), 50):
        for batch in batches(headlines, 4):
            sheet = Sheet("ranking", "Every policy", notes, [], ROW * (len(policies) + 1), WIDE)
            oracles = rows.groupby("policy")["oracle"].any()
            names = [marked(policy, oracles[policy]) for policy in policies]
            for axes, (workload, metric) in zip(sheet.row("", len(batch), names=names), batch, strict=True):
                own, how = rows[(rows["workload"] == workload) & (rows["metric"] == metric)], measure(metric)
                values = how.scale * own.set_index("policy")[["mean", "low", "high"]]
                bars = []
                for line, (policy, (mean, low, high)) in enumerate(values.reindex(policies).iterrows()):
                    look = looks[str(policy)]
                    axes.plot(mean, line, **look.style(oracles[str(policy)], markersize=4))
                    bars.append((low, high, line, look.colour))
                axes.axvline(values["mean"].get(study.results.baseline, np.nan), color="black", linewidth=0.6)
                _intervals(axes, bars)
                axes.set(xlabel=how.label, title=clipped(workload_name(workload), 24))
            shown = rows[rows["policy"].isin(policies) & rows["workload"].isin(dict(batch))]
            yield sheet.showing(shown.assign(baseline=study.results.baseline))
