"""Results on one screen: a sentence for each workload, and one small table of the metrics that differ."""

from collections import defaultdict
from functools import cached_property

import pandas as pd

from sim.metrics.measures import measure
from sim.report.findings.caveats import caveats
from sim.report.findings.contests import Contest, Row
from sim.report.findings.of_results import HARMS, NOTHING, PRICES, TAILS, Findings
from sim.report.study import WHOLE, Study
from sim.report.words import EMPTY, in_sentence, listed, marked, p_value, readable, text, workload_name
from sim.study.comparison import BETTER, SLIGHT, UNCLEAR, WORSE
from sim.study.results import Results

MOST_ROWS, MOST_COLUMNS = 10, 5
"""Of figures in the table."""
_PLAIN = ("completion_mean_s", "wait_mean_s", "wait_max_s", "cpu_fit", "memory_fit", "availability")
"""What is shown where no metric differs."""
_MARKS = {BETTER: "*", WORSE: "*", "higher": "*", "lower": "*", **dict.fromkeys(HARMS, "!")}
_KEY = {
    "*": "* Differs significantly from the baseline.",
    "!": "! No gain, as it drops more work or ends jobs later.",
    "†": "† Some jobs failed or were unfinished.",
}


class Brief:
    """Of a sweep it shows the middle point. The results must have a finished run."""

    def __init__(self, results: Results) -> None:
        self._study = study = Study(results)
        self._findings = Findings(study)
        self._compared = study.compared[study.compared["point"] == study.focus]
        self._workloads: list[str] = self._compared["workload"].unique().tolist()
        self.text_columns = 1 if len(self._workloads) == 1 else 2
        self._policies = self._chosen(MOST_ROWS if self.text_columns == 1 else MOST_COLUMNS - 1)
        self._shown = self._compared[self._compared["policy"].isin(self._policies)]
        self.headers, *self.rows = self._table()

    @cached_property
    def verdict(self) -> list[str]:
        study, findings = self._study, self._findings
        judged = [name for name in self._workloads if (study.focus, name) in findings.contests]
        lines = [f"{workload_name(name)}: {self._of_workload(name)}" for name in judged]
        bills = findings.whole.get((study.focus, WHOLE), {}) if judged else {}
        lines += [f"{WHOLE}: {_headline(bills[name])}." for name in study.bills if name in bills]
        return [
            *[study.where] * bool(study.where),
            *(lines or [NOTHING]),
            *map(str, findings.over_the_sweep()),
        ]

    def _of_workload(self, workload: str) -> str:
        if not (goals := self._findings.goals(self._study.focus, workload)):
            return "no policy differs from the baseline on any goal."
        best, prices = goals[0].best, []
        if goals[0].leads(best):
            prices = [
                in_sentence(it.how) + " (not significant)" * (row.verdict == UNCLEAR)
                for it, row in self._losses(workload, best.policy)
            ]
        named = listed([*prices[:2], f"{len(prices) - 2} more"] if len(prices) > 3 else prices)
        return _headline(goals[0]) + f", but is worse on {named}" * bool(prices) + "."

    def _losses(self, workload: str, policy: str) -> list[tuple[Contest, Row]]:
        """Where a policy is behind the baseline, the significant ones first."""
        contests = self._findings.contests[self._study.focus, workload].values()
        own = [(it, row) for it in contests for row in it.rivals if row.policy == policy]
        return sorted(
            ((it, row) for it, row in own if it.is_worse(row, True)), key=lambda it: it[1].verdict == UNCLEAR
        )

    def _chosen(self, most: int) -> list[str]:
        """The baseline, each workload's leader, and the policies that do best on its headline."""
        goals = [it for name in self._workloads for it in self._findings.goals(self._study.focus, name)[:1]]
        rivals = [it.best.policy for it in goals] + [row.policy for it in goals for row in it.rivals]
        ran = self._compared["policy"].unique().tolist()
        chosen = [it for it in dict.fromkeys([self._findings.baseline, *rivals, *ran]) if it in ran][:most]
        return [policy for policy in ran if policy in chosen]

    def _metrics(self, workload: str, most: int) -> list[str]:
        """The headline, the user's own metrics, the first price of its leader's gain, and then the other goals."""
        study, own = self._study, self._shown[self._shown["workload"] == workload].dropna(subset="mean")
        goals = self._findings.goals(study.focus, workload)
        names = [goal.metric for goal in goals]
        prices = [it.metric for it, _ in self._losses(workload, goals[0].best.policy)[:1]] if goals else []
        ranked = dict.fromkeys(
            [*names[:1], *prices, *study.own_metrics, *names, *study.goals, *PRICES, *TAILS]
        )
        apart = own["difference"].abs() > SLIGHT * own["baseline_mean"].abs()
        differ = {*names[:1], *own.loc[apart, "metric"]}
        plain = [name for name in (*study.bills, *study.own_metrics, *_PLAIN) if name in set(own["metric"])]
        return ([name for name in ranked if name in differ] or plain)[:most]

    def _table(self) -> list[list[str]]:
        """Policies are the rows for one workload, and the columns for several."""
        by_metric = self._shown.groupby(["workload", "metric"])
        oracles = self._compared.groupby("policy")["oracle"].any()
        names = [marked(policy, oracles[policy]) for policy in self._policies]
        most = MOST_COLUMNS if self.text_columns == 1 else max(MOST_ROWS // len(self._workloads), 1)
        lines = [
            [workload_name(workload) * (not place), text(measure(metric).name)]
            + [cells.get(policy, EMPTY) for policy in self._policies]
            for workload in self._workloads
            for place, metric in enumerate(self._metrics(workload, min(most, MOST_COLUMNS)))
            for cells in [_cells(by_metric.get_group((workload, metric)))]
        ]
        if self.text_columns == 2:
            return [["Workload", "Metric", *names], *lines]
        return [list(row) for row in zip(["Policy", *names], *(line[1:] for line in lines), strict=True)]

    @property
    def note(self) -> str:
        """How to read the table, and what it rests on."""
        study, figures = self._study, "".join(cell for row in self.rows for cell in row[self.text_columns :])
        count = study.at_focus[study.replicate_key].nunique()
        bases = defaultdict(list)
        for name in self._workloads:
            bases[study.bases[study.focus, name]].append(workload_name(name))
        rests = [basis + f" for {listed(names)}" * (len(bases) > 1) for basis, names in bases.items()]
        hidden = self._compared["policy"].nunique() - len(self._policies)
        return " ".join(
            [
                f"{f'Means of {count} {study.replicates}' if count > 1 else 'One run each'}, on {'; '.join(rests)}.",
                *["One run cannot rule out chance: that takes several seeds or windows."] * (count < 2),
                *(words for mark, words in _KEY.items() if mark in figures),
                *[f"{hidden} more policies are in the results."] * bool(hidden),
                caveats(study, workloads_named=True),
            ]
        )


def _headline(contest: Contest) -> str:
    best, what, baseline = contest.best, in_sentence(contest.how), text(contest.base.policy)
    if best.verdict == UNCLEAR:
        return f"no clear difference in {what} ({p_value(best.p_value)})"
    if not contest.leads(best):
        return f"no policy beats {baseline} on {what}"
    means = best.baseline_mean + best.difference, best.baseline_mean
    own, base = (readable(contest.how, it, max(means)) for it in means)
    sure = "untested" if pd.isna(best.p_value) else p_value(best.p_value)
    return f"{text(best.policy)} leads on {what}, {own} against {base} under {baseline} ({sure})"


def _cells(rows: pd.DataFrame) -> dict[str, str]:
    """By policy, from the rows of one workload and metric. The longest wait is that of any run, as in the report."""
    how = measure(metric := rows["metric"].iloc[0])
    values = rows["max" if metric == "wait_max_s" else "mean"]
    biased = rows["incomplete"] & (how.of_jobs and how.unit == "s")
    return {
        policy: readable(how, value, values.max()) + _MARKS.get(verdict, "") + "†" * bool(cut_short)
        for policy, value, verdict, cut_short in zip(
            rows["policy"], values, rows["verdict"], biased, strict=True
        )
    }
