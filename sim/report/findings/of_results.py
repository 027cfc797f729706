"""Who leads, by how much and how surely, in plain sentences.

Tests against the baseline are those of `Results.compare`. Their correction covers every policy and point, so
picking the best afterwards does not flatter it. Oracles never lead.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from sim.metrics.measures import Measure, measure
from sim.report.findings.caveats import assumed, caveats
from sim.report.findings.contests import Contest, Row, ahead, contests, typical_ratio, with_ties_broken
from sim.report.findings.finding import Finding, Sentence
from sim.report.study import GOALS, WHOLE, Study, traded
from sim.report.words import in_sentence, listed, marked, p_value, swept_value, text, with_unit, workload_name
from sim.study.comparison import BETTER, DROPS, SLIGHT, SQUEEZES, UNCLEAR
from sim.study.statistics import LEVEL, Paired, holm, replicates_needed

SERVICE_GOALS = ("user_latency_mean_s", "cpu_fit", "memory_fit", "cpu_unserved_share")
TAILS = ("wait_max_s", "wait_p99_s", "completion_p99_s")
PRICES = (
    *("dropped_share", "killed_share", "jobs_failed", "jobs_starved", "availability", "gpu_fit"),
    *("cost", "energy_kwh", "carbon_kg", "cold_share"),
)
"""Where else a policy may differ from the baseline."""
HARMS = {DROPS: "it drops more of the work", SQUEEZES: "its jobs end later"}
MOST_FIGURES = 3
"""In one list. Further metrics are only named."""
JUDGED = (*GOALS, *SERVICE_GOALS, *TAILS, *PRICES)
"""Every metric that a finding can quote."""


class Findings:
    """All that the results say, by point and workload."""

    def __init__(self, study: Study) -> None:
        self.study, self.baseline = study, study.results.baseline
        self.unit, self.contests = study.replicates, {}
        if study.results.records:
            self.contests = contests(study.compared, JUDGED)
            self.whole = contests(study.whole, study.bills) if study.bills else {}
            self.families = study.compared.groupby(["workload", "metric"])["p_value"].count()

    def lines(self) -> list[str]:
        """As text: at the sweep's middle point, and then over all its points."""
        if not self.study.results.records:
            return []
        if not (found := self.at(self.study.focus)):
            return [*(list(map(str, self.over_the_sweep())) or [NOTHING]), self.caveat()]
        where = f"At {self.study.focus}. " * bool(self.study.focus)
        return [
            where + self.method(),
            *map(str, found),
            *map(str, self.over_the_sweep()),
            *self.unfinished(self.study.focus, self.study.places["workload"]),
            self.caveat(),
        ]

    def at(self, point: str) -> list[Finding]:
        found = [self._finding(*key) for key in self.contests if key[0] == point]
        whole = self.whole.get((point, WHOLE), {}) if found else {}
        bills = [whole[name] for name in self.study.bills if name in whole]
        said = [self._headline(bill) for bill in bills if any(row.difference for row in bill.rivals)]
        return found + [Finding(f"{WHOLE}, idle devices included", said)] * bool(said)

    def method(self) -> str:
        counts = [c.best.pairs for contests in self.contests.values() for c in contests.values()]
        against = f"Changes are against the baseline, {text(self.baseline)}"
        if max(counts) < 2:
            return f"{against}. One run each cannot rule out chance. That takes several seeds or windows."
        over = f"{'up to ' * (min(counts) < max(counts))}{max(counts)} {self.unit}"
        oracles = " Oracles do not compete." * bool(self.study.runs["oracle"].any())
        return f"{against}. Tests are paired over {over} and corrected for multiple comparisons.{oracles}"

    def unfinished(self, point: str, workloads: Iterable[str]) -> list[str]:
        """Names those of the `workloads` in which the baseline or a leader left jobs undone."""
        names = [
            workload_name(workload)
            for workload in workloads
            if any(c.base.incomplete or c.best.incomplete for c in self.goals(point, workload))
        ]
        return [f"Some jobs of {listed(names)} failed or were unfinished."] * bool(names)

    def caveat(self) -> str:
        """What else the findings rest on."""
        return caveats(self.study, bool(self.contests))

    def goals(self, point: str, workload: str) -> list[Contest]:
        """Those on which any policy differs from the baseline, the headline first."""
        contests = self.contests.get((point, workload), {})
        names = (
            SERVICE_GOALS
            if "availability" in contests and "completion_mean_s" not in contests
            else self.study.goals
        )
        own = (contests[name] for name in names if name in contests)
        return with_ties_broken([contest for contest in own if any(row.difference for row in contest.rivals)])

    def over_the_sweep(self) -> Iterator[Finding]:
        for workload in self.study.places["workload"] if len(self.study.places["point"]) > 1 else ():
            for sentence in (*self._leaders(workload), *self._ends(workload)):
                yield Finding("", [sentence], workload)

    def _leaders(self, workload: str) -> Iterator[Sentence]:
        """At how many points each policy leads on the headline of the middle one."""
        for goal in self.goals(self.study.focus, workload)[:1]:
            own = [self.goals(*key) for key in self.contests if key[1] == workload]
            alike = (c for goals in own for c in goals if c.metric == goal.metric)
            wins = Counter(c.best.policy for c in alike if c.best.verdict == BETTER)
            parts = [
                f"{text(policy)} {'leads ' * (not place)}at {count}"
                for place, (policy, count) in enumerate(wins.most_common())
            ]
            lead = listed(parts) or "no policy has a significant lead at any"
            subject = f"{workload_name(workload)}, on {in_sentence(goal.how)}"
            yield Sentence.of(f"{subject}: {lead} of the sweep's {len(own)} points.", *wins)

    def _ends(self, workload: str) -> Iterator[Sentence]:
        """From one end of a swept key to the other, for a lone policy or for one whose weights are swept."""
        study = self.study
        for key in study.swept:
            policies = [p for p in study.plugins if key.startswith(f"policies.{p}.") and traded(key)]
            for policy in list(study.plugins) if len(study.plugins) == 1 else policies:
                own = study.compared[
                    (study.compared["workload"] == workload) & (study.compared["policy"] == policy)
                ]
                means = study.holding(own, [key])[0].pivot_table("mean", key, "metric", sort=False)
                names = [
                    name for name in dict.fromkeys([traded(key), *study.goals]) if name and name in means
                ]
                if parts := [part for name in names for part in _from_to(measure(name), means[name])]:
                    span = f"{text(key)} from {swept_value(means.index[0])} to {swept_value(means.index[-1])}"
                    change = f"Changing {span} takes {listed(parts[:3])} (means, untested)."
                    yield Sentence.of(f"{workload_name(workload)}: {change}", policy)

    def _finding(self, point: str, workload: str) -> Finding:
        contests, goals = self.contests[point, workload], self.goals(point, workload)
        added = listed(assumed(self.study, workload))
        basis = self.study.bases[point, workload] + (added and f" with assumed {added}")
        named = [goal.metric for goal in goals]
        rest = [contests[name] for name in (*TAILS, *PRICES) if name in contests and name not in named]
        if goals:
            sentences = [self._headline(goals[0]), *self._ties(goals[0])]
        else:
            alike = [in_sentence(contests[name].how) for name in self.study.goals if name in contests]
            sentences = [Sentence(f"No policy differs from the baseline in {listed(alike, 'or')}.")]
        for policy in dict.fromkeys(row.policy for contest in (*goals, *rest) for row in contest.rivals):
            sentences += [
                Sentence.of(words, policy) for words in _standing(policy, [*goals, *rest], goals[:1])
            ]
        return Finding(f"{workload_name(workload)}, on {basis}", sentences, workload)

    def _headline(self, contest: Contest) -> Sentence:
        best, what = contest.best, in_sentence(contest.how)
        baseline = marked(contest.base.policy, contest.base.oracle)
        if not best.difference or best.verdict in HARMS:
            return Sentence(
                f"No policy beats {baseline} on {what} ({with_unit(contest.how, contest.base.mean)})."
            )
        # Hiding the leader must not crown the runner-up.
        hidden = f"The baseline's best rival on {what} is hidden."
        return Sentence.of(self._best_rival(contest, what, baseline), best.policy, otherwise=hidden)

    def _best_rival(self, contest: Contest, what: str, baseline: str) -> str:
        best, name = contest.best, text(contest.best.policy)
        figures = f"{contest.figures(best)} ({contest.change(best)}"
        if pd.isna(best.p_value):
            sure = "in one run" if best.pairs < 2 else f"untested, as the {self.unit} do not vary it"
        else:
            figures += f"{typical_ratio(best)}, {ahead(best)} {self.unit}"
            sure = f"which is significant ({p_value(best.p_value)})"
        if best.verdict == UNCLEAR:
            return f"No clear difference in {what}: {name} has {figures}), {self._to_settle(contest)}."
        if contest.gain(best) > 0:
            return f"{name} leads on {what}, {figures}), {sure}."
        return f"No policy beats {baseline} on {what}: the nearest, {name}, has {figures}), {sure}."

    def _paired(self, contest: Contest, rows: Sequence[Row], base: Row) -> Paired:
        policies = [row.policy for row in (base, *rows)]
        values = self.study.replicates_of(base.point, base.workload, contest.metric, policies)
        return Paired(values[1:], values[:1], contest.how.by_ratio)

    def _to_settle(self, contest: Contest) -> str:
        """Adding replicates until a test passes finds differences that are not there, so it asks for fresh ones."""
        if contest.best.p_value < LEVEL:
            return f"so the means and the typical {self.unit[:-1]} disagree"
        (changes,) = self._paired(contest, [contest.best], contest.base).changes
        family = self.families.get((contest.base.workload, contest.metric), len(contest.rivals))
        needed, p = (
            replicates_needed(changes[~np.isnan(changes)], LEVEL / family),
            p_value(contest.best.p_value),
        )
        if not needed:
            return f"{p}. Even 1,000 {self.unit} would hardly settle it"
        return f"{p}. To settle it, fix the number of {self.unit} first (about {needed}), and run fresh ones"

    def _ties(self, contest: Contest) -> list[Sentence]:
        """Names the rivals that the leader is not shown to beat."""
        others = [row for row in contest.rivals[1:] if row.verdict not in HARMS]
        if not (others and contest.leads(contest.best)):
            return []
        paired = self._paired(contest, others, contest.best)
        level = (paired.difference.mean * contest.how.better >= 0) | (holm(paired.p_value) >= LEVEL)
        tied = [row.policy for row, tied in zip(others, level, strict=True) if tied]
        names = listed(tied, "or") if len(tied) < 3 else f"{tied[0]} or {len(tied) - 1} others"
        return [Sentence(f"It is not clearly ahead of {text(names)}.", [[contest.best.policy], tied])] * bool(
            tied
        )


NOTHING = (
    "There is nothing to compare: that takes finished runs of the baseline and of a policy that is no oracle."
)


def _from_to(how: Measure, means: pd.Series) -> list[str]:
    first, last = means.iloc[[0, -1]]
    words = f"{in_sentence(how)} from {with_unit(how, first)} to {with_unit(how, last)}"
    return [words] * bool(abs(first - last) > SLIGHT * abs(first))


def _standing(policy: str, contests: Sequence[Contest], headlines: Sequence[Contest]) -> Iterator[str]:
    """Where a policy is better than the baseline, where it only seems so, and where it is worse."""
    own = [(contest, row) for contest in contests for row in contest.rivals if row.policy == policy]
    gains = any(contest.is_better(row) for contest, row in own)
    unsaid = [
        (c, row) for c, row in own if not any(row is it.best and row.verdict not in HARMS for it in headlines)
    ]
    name, baseline = text(policy), text(contests[0].base.policy)
    if better := [(contest, row) for contest, row in unsaid if contest.is_better(row)]:
        also = any(c.best.policy == policy and c.leads(c.best) for c in headlines)
        yield f"{name} is {'also ' * also}better than {baseline} on {_in_brief(better)}."
    for verdict, harm in HARMS.items():
        if seeming := [in_sentence(c.how) for c, row in own if row.verdict == verdict and c.matters(row)]:
            yield f"{name} is not credited for its {listed(seeming)}, since {harm}."
    if worse := [(contest, row) for contest, row in unsaid if contest.is_worse(row, gains)]:
        yield f"{name} is worse than {baseline} on {_in_brief(worse)}."


def _in_brief(pairs: list[tuple[Contest, Row]]) -> str:
    """The significant ones first."""
    changes = {contest.metric: contest.change(row) for contest, row in pairs}
    if changes.get("carbon_kg") == changes.get("energy_kwh"):  # as under one constant intensity
        pairs = [pair for pair in pairs if pair[0].metric != "carbon_kg"]
    pairs = sorted(pairs, key=lambda pair: pair[1].verdict == UNCLEAR)
    parts = [f"{in_sentence(contest.how)} ({contest.in_brief(row)})" for contest, row in pairs[:MOST_FIGURES]]
    rest = [
        in_sentence(contest.how) + " (not significant)" * (row.verdict == UNCLEAR)
        for contest, row in pairs[MOST_FIGURES:]
    ]
    return listed(parts) + f", and on {listed(rest)} too" * bool(rest)
