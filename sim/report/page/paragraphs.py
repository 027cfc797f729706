"""The findings and the facts at the top of a page, tagged so that they follow its controls."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sim.report.findings.finding import Finding
from sim.report.findings.of_results import Findings
from sim.report.page.excerpts import tags
from sim.report.study import Study
from sim.report.words import number, text, workload_name

MOST_PAIRS = 5000
"""Of policies, over all baselines, points and workloads. More would take long to put into words."""


@dataclass(frozen=True)
class Paragraph:
    finding: Finding
    tags: dict[str, object] = field(default_factory=dict)


def plain(words: str) -> Paragraph:
    return Paragraph(Finding.of("", words))


def by_baseline(findings: Findings) -> Iterator[list[Paragraph]]:
    """With each policy as the baseline. Of a very large study, only the scenario's baseline has findings."""
    study = findings.study
    policies, points, workloads = (study.places[key] for key in ("policy", "point", "workload"))
    for policy in policies:
        if policy == study.results.baseline:
            yield paragraphs(findings)
        elif len(policies) * (len(policies) - 1) * len(points) * len(workloads) <= MOST_PAIRS:
            yield paragraphs(Findings(study.against(policy)))
        else:
            how = f"run the scenario again with --set baseline={text(policy)}"
            yield [
                plain(f"This study is too large to hold findings against every baseline. For these, {how}.")
            ]


def paragraphs(findings: Findings) -> list[Paragraph]:
    study = findings.study
    if not findings.contests:
        return list(map(plain, findings.lines()))
    found = [plain(findings.method())]
    for point in study.places["point"]:
        undone = [
            (name, words) for name in study.places["workload"] for words in findings.unfinished(point, [name])
        ]
        said = [Finding.of("", f"At {point}:")] * bool(point) + findings.at(point)
        said += [Finding.of("", words, workload=name) for name, words in undone]
        found += [_tagged(study, finding, point=point) for finding in said]
    return [
        *found,
        *(_tagged(study, finding) for finding in findings.over_the_sweep()),
        plain(findings.caveat()),
    ]


def facts(study: Study) -> list[Paragraph]:
    found = []
    for (point, workload), own in study.runs.groupby(["point", "workload"], sort=False):
        jobs = number(round(own["jobs_submitted"].mean()))
        words = f"{workload_name(str(workload))}: {study.bases[point, workload]}, {jobs} jobs a run."
        found.append(_tagged(study, Finding.of("", words, workload=str(workload)), point=str(point)))
    looped = f"{study.owners} {number(study.record['owner_hours'])} distinct hours are looped."
    return found + [plain(looped)] * bool(study.owners)


def _tagged(study: Study, finding: Finding, **about: str) -> Paragraph:
    return Paragraph(
        finding, tags(study, about | ({"workload": finding.workload} if finding.workload else {}))
    )
