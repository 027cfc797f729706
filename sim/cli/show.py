"""Results in the terminal, laid out for 80 columns. Users' text is never read as markup."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from sim import Evaluation, Inspection, Results
    from sim.study.results import Results as Stored


def _console() -> Console:
    """A console of at least 80 columns, since Rich would crop digits in a narrower one."""
    return Console(markup=False, highlight=False, emoji=False, width=max(Console().width, 80))


def say(text: str = "", style: str | None = None) -> None:
    _console().print(text, style=style)


def number(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def share(value: float) -> str:
    if math.isnan(value):
        return "-"
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}".replace("100.0", "100")


def table(
    headers: Iterable[str], rows: Iterable[Sequence[str | Text]], text_columns: int = 1, gap: int = 0
) -> None:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, gap))
    for index, header in enumerate(headers):
        text = index < text_columns
        drawn.add_column(header, justify="left" if text else "right", overflow="fold", no_wrap=not text)
    for row in rows:
        drawn.add_row(*row)
    _console().print(drawn)
    say()


def rests_on(basis: str, modelled_share: float) -> str:
    return f"modelled use ({share(modelled_share)} of it)" if basis == "modelled" else f"{basis} use"


def sentences(lines: Iterable[str], style: str | None = None) -> None:
    for line in lines:
        # Keeps "4 s" and "p = 0.01" on one line.
        glued = re.sub(
            r"(?<= [*!†]) |(?<=\d) (?=(s|ms|min|h)\b)|(?<=\bp) (?=[<=])|(?<=\bp [<=]) ", "\0", line
        )
        filled = textwrap.fill(glued, _console().width, subsequent_indent="  ", break_on_hyphens=False)
        say(filled.replace("\0", " "), style)


def warnings(lines: Iterable[str]) -> None:
    sentences((f"Warning: {line}" for line in lines), "yellow")


def folder(found: "Stored", *files: str) -> None:
    """Where the rest is: the folder, and those of these `files` that it has."""
    there = ", ".join(name for name in files if (found.folder / name).exists())
    reused = f" ({found.reused} runs were already there)" * bool(found.reused)
    _console().print(f"Results: {found.folder}{reused}", soft_wrap=True)  # on one line, to be copied
    sentences([f"In it: {there}"] * bool(there))


def results(found: "Results") -> None:
    """Notes and warnings come first, so that the output ends with one screen: the verdict and a small table."""
    from sim.report.findings.brief import Brief

    if found.records:
        sentences(_notes(found))
    warnings(found.warnings)
    if found.records:
        brief = Brief(found)
        say()
        sentences(brief.verdict, "bold")
        say()
        headers = [textwrap.fill(it, 11) for it in brief.headers]
        table(headers, _aligned(headers, brief.rows, brief.text_columns), brief.text_columns, gap=1)
        sentences([brief.note + f" Mind the warnings above ({len(found.warnings)})." * bool(found.warnings)])
    folder(found, "report.html", "summary.csv", "comparison.csv")


def _aligned(headers: list[str], rows: list[list[str]], text_columns: int) -> Iterator[list[str | Text]]:
    """Marks hang to the right of the figures. Rich would strip the spaces that stand in for them."""
    columns: list[Sequence[str | Text]] = []
    for index, (header, *cells) in enumerate(zip(headers, *rows, strict=True)):
        marks = [len(cell) - len(cell.rstrip("*!†")) for cell in cells]
        padded = [cell + " " * (max(marks) - own) for cell, own in zip(cells, marks, strict=True)]
        width = max(map(len, [*padded, *header.splitlines()]))
        columns.append(
            cells if index < text_columns else [Text(it.rjust(width), justify="left") for it in padded]
        )
    return map(list, zip(*columns, strict=True))


def _notes(found: "Results") -> Iterator[str]:
    for name, source in next(iter(found.records.values()))["sources"]["workloads"].items():
        ledger = source["ledger"]
        read, kept = (sum(ledger[count].values()) for count in ("read", "kept"))
        if kept < read:
            yield f"{name}: {read - kept:,} of {read:,} rows were dropped; `continuum data inspect` says why."
        yield from (f"{name}: {note}" for note in ledger["notes"])


def planned(runs: pd.DataFrame) -> None:
    if len(runs):
        shown = runs if runs["window_s"].any() else runs.drop(columns="window_s")
        print(shown.to_string(index=False))
    say(f"{len(runs)} runs, of which {int(runs['done'].sum()) if len(runs) else 0} are done.")


def evaluation(scored: "Evaluation") -> None:
    from sim.report.findings import of_scores

    if len(scored.predictors):
        for (workload, target), own in scored.predictors.groupby(["workload", "target"], sort=False):
            first = own.iloc[0]
            dropped = f", {first['unlabelled']:,} without a label dropped" if first["unlabelled"] else ""
            say(f"{workload}, {target}: {first['tasks']:,} test tasks, {first['basis']}{dropped}", "bold")
            if not first["trained_on"]:
                say(
                    "Warning: no training task had ended at the split. Leave out submit_s to train on all.",
                    "yellow",
                )
            cells = [own[c].map(number) for c in ("rmse", "mae", "mape", "smape")]
            cells += [own[f"{c}_share"].map(share) for c in ("over", "under", "waste", "answered")]
            headers = ["Predictor", "RMSE", "MAE", "MAPE %", "sMAPE %", "Over", "Under", "Waste", "Answered"]
            table(
                headers,
                zip(
                    own["predictor"] + own["oracle"].map({True: " (oracle)", False: ""}), *cells, strict=True
                ),
            )
        if (scored.predictors["answered_share"] < 1).any():
            say("Where a predictor did not answer, the request stands in, and without one 0.")
    if len(scored.forecasters):
        for name, own in scored.forecasters.groupby("set", sort=False):
            say(f"{name}: means over {own['recording'].nunique()} {own['basis'].iloc[0]} recordings", "bold")
            means = own.groupby(["forecaster", "horizon"], sort=False).mean(numeric_only=True).reset_index()
            cells = [
                means[c].map(number)
                for c in ("horizon", "mae_free_cores", "rmse_free_cores", "rmse_free_cores_at_step", "fit_s")
            ]
            cells += [means[c].map(share) for c in ("state_accuracy", "held_state_accuracy")]
            headers = [
                "Forecaster",
                "h",
                "MAE cores\n1 to h",
                "RMSE\n1 to h",
                "RMSE\nat h",
                "Fit\nCPU s",
                "State\naccuracy",
                "If state\nis held",
            ]
            table(
                headers,
                zip(means["forecaster"] + means["oracle"].map({1: " (oracle)", 0: ""}), *cells, strict=True),
            )
    if len(scored.quantiles):
        _quantiles(scored.quantiles)
    say(f"Results: {scored.folder}")
    say("\nFindings", "bold")
    sentences([*map(str, of_scores.findings(scored)), of_scores.CAVEAT])


def _quantiles(scores: pd.DataFrame) -> None:
    """Prints the scores of the quantiles at the shortest horizon."""
    scores = scores[scores["horizon"] == scores["horizon"].min()]
    for (name, of, feature), own in scores.groupby(["set", "of", "feature"], sort=False):
        say(
            f"{name}: the {feature} of its {of} at step {own['horizon'].iloc[0]}, {own['basis'].iloc[0]}",
            "bold",
        )
        names = own["forecaster"] + own["oracle"].map({True: " (oracle)", False: ""})
        headers, columns = ["Forecaster"], [names.drop_duplicates()]
        for label, figure, shown in (("Pinball", "pinball_loss", number), ("Covers", "coverage", share)):
            for level, rows in own.groupby("quantile"):
                headers.append(f"{label}\n{level:g}")
                columns.append(rows[figure].map(shown))
        table(headers, zip(*columns, strict=True))


def inspection(found: "Inspection") -> None:
    if len(found.ledger):
        names = found.ledger["table"].where(~found.ledger["table"].duplicated(), "")
        table(
            ["Table", "Rows", "Count"],
            zip(names, found.ledger["rows"], found.ledger["count"].map("{:,}".format), strict=True),
            2,
        )
    table(
        [str(column).capitalize() for column in found.statistics],
        found.statistics.map(number).to_numpy().tolist(),
    )
    say(f"This trace rests on {rests_on(found.basis, found.modelled_share)}.")
    for note in found.notes:
        say(note)


def decisions(log: pd.DataFrame) -> None:
    for (run, job_id), own in log.groupby(["run", "job_id"], sort=False):
        job, workload, policy, seed = own.iloc[0][["job", "workload", "policy", "seed"]]
        say(f"Job '{job}' of {workload}, id {job_id}: {policy}, seed {seed} (run {run})", "bold")
        what = (own["stage"] + " " + own["event"]).str.strip()
        table(
            ["Time s", "Event", "Why"],
            zip(own["time_s"].map("{:,.2f}".format), what, own["why"], strict=True),
            3,
        )


def catalogue(entries: pd.DataFrame) -> None:
    for kind, own in entries.groupby("kind", sort=False):
        described = (own["description"] + "\n" + own["parts"]).str.strip()
        table([f"{str(kind).capitalize()}s", ""], zip(own["name"], described, strict=True), 2)
