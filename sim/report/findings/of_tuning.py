"""What a tuning searched and found, for the report on its test."""

from typing import Any

from sim.metrics.measures import MEASURES
from sim.report.findings.finding import Finding
from sim.report.words import in_sentence, listed, spelled, text
from sim.study.command import anonymous
from sim.study.results import Results
from sim.study.store import read_json
from sim.tuning.search import RECORD


def tuning_of(results: Results) -> dict[str, Any] | None:
    """The record of the tuning that these results test. A later run in the same folder tests none."""
    if not (file := results.folder / RECORD).exists():
        return None
    record, runs = anonymous(read_json(file, "tune")), results.runs["run"].tolist()
    has_winner = results.policies[-1].endswith(" (tuned)")
    current = record.get("tested", runs) == runs and bool(record.get("winner")) == has_winner
    return record if current and "verdict" in record else None


def findings(results: Results, record: dict[str, Any]) -> list[Finding]:
    """The test's last policy is the winner or, if there is none, the policy that was to be tuned."""
    tune, tested = record["tune"], text(results.policies[-1])
    goal = "maximize" if tune["maximize"] else "minimize"
    ranges = listed([f"{text(key)} ({spelled(given)})" for key, given in tune["ranges"].items()])
    bounds = [
        f"{_metric(metric)} {side.replace('_', ' ')} {text(bound)}"
        for metric, limit in tune["constraints"].items()
        for side, bound in limit.items()
        if bound is not None
    ]
    search = (
        f"It searched {ranges} to {goal} {_metric(tune[goal])}{f', with {listed(bounds)}' * bool(bounds)}."
    )
    winner = [f"The winner is the policy {tested}, with {spelled(record['winner'])}."] * bool(
        record["winner"]
    )
    rest = "The rest of this report is the test, on seeds or windows that the search did not use."
    heading = f"Tuning of {tested.removesuffix(' (tuned)')}"
    return [Finding.of(heading, search, *winner, *map(text, record["verdict"]), rest)]


def _metric(name: str) -> str:
    return f"{in_sentence(MEASURES[name])} ({name})" if name in MEASURES else text(name)
