"""Results in the terminal, laid out for 80 columns. Users' text is never read as markup."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from sim import Evaluation, Inspection, Results

MOST_POINTS = 12
_FIT = {
    f"{r}_{m}": f"{name}\n{m[:5] if m != 'efficiency' else 'eff.'}"
    for r, name in (("cpu", "CPU"), ("memory", "Mem"), ("gpu", "GPU"))
    for m in ("fit", "efficiency", "shortfall")
}
_SERVICE = {
    "overutilized_share": "Over-\nutil.",
    "underutilized_share": "Under-\nutil.",
    "completion_mean_s": "Compl.\nmean s",
    "wait_mean_s": "Wait\nmean s",
    "wait_max_s": "Wait\nmax s",
    "killed_share": "Jobs\nkilled",
    "deadline_miss_share": "Jobs\nlate",
}
_FOLLOWING = {
    "resizes": "Resizes",
    "migrations": "Migra-\ntions",
    "devices_used_mean": "Devices\nused",
    "lost_work_h": "Lost\nwork h",
    "cpu_unserved_share": "CPU\nunserved",
    "availability": "Avail-\nability",
    "user_latency_mean_s": "Latency\ns",
}
_BILLS = {"carbon_kg": "Carbon\nkg CO2e", "cost": "Cost"}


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


def table(headers: Iterable[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for index, header in enumerate(headers):
        text = index < text_columns
        drawn.add_column(header, justify="left" if text else "right", overflow="fold", no_wrap=not text)
    for row in rows:
        drawn.add_row(*row)
    _console().print(drawn)
    say()


def rests_on(basis: str, modelled_share: float) -> str:
    return f"modelled use ({share(modelled_share)} of it)" if basis == "modelled" else f"{basis} use"


def results(found: "Results") -> None:
    """Prints the comparison and the findings. A large sweep shows only the point that the findings are about."""
    from sim.report.findings.of_results import Findings
    from sim.report.study import Study

    study = Study(found)
    if found.records:
        others = len(study.places["point"]) - 1
        for point, rows in (study.runs if others < MOST_POINTS else study.at_focus).groupby(
            "point", sort=False
        ):
            for workload, own in rows.groupby("workload", sort=False):
                _comparison(", ".join(str(part) for part in (workload, point) if part), own, study.bills)
        if others >= MOST_POINTS:
            say(f"{others} more points of the sweep are in the results.")
        _notes(found)
    for warning in found.warnings:
        say(f"Warning: {warning}", "yellow")
    say(f"Results: {found.folder}" + f" ({found.reused} runs were already there)" * bool(found.reused))
    _conclude(Findings(study).lines())


def _conclude(lines: Sequence[str]) -> None:
    if lines:
        say("\nFindings", "bold")
    for line in lines:
        glued = re.sub(r"(?<=\d) (?=s\b)|(?<=\bp) (?=[<=])|(?<=\bp [<=]) ", "\0", line)  # 4 s, p = 0.01
        filled = textwrap.fill(glued, _console().width, subsequent_indent="  ", break_on_hyphens=False)
        say(filled.replace("\0", " "))


def _comparison(title: str, runs: pd.DataFrame, bills: Sequence[str]) -> None:
    from sim.report.words import rows_rest_on

    by_policy = runs.groupby("policy", sort=False)
    figures = [*_FIT, *_SERVICE, *_FOLLOWING, *bills]
    means, marks = by_policy[figures].mean(), by_policy[["oracle", "incomplete"]].any()
    means["wait_max_s"] = by_policy["wait_max_s"].max()
    names = [f"{name}{' (oracle)' * bool(oracle)}" for name, oracle in marks["oracle"].items()]
    counts = by_policy.size()
    names = [
        name + f" ({n} runs)" * bool(n < counts.max()) for name, n in zip(names, counts.tolist(), strict=True)
    ]
    say(f"{title}: {rows_rest_on(runs).replace(' data', ' use')}", "bold")
    facts = runs.reindex(columns=["jobs_submitted", "load", "repeats"]).mean()
    repeats = f", each source job {facts['repeats']:.1f} times" if facts["repeats"] > 1 else ""
    count = counts.max()
    basis = f"means of {count} runs, and the longest wait of any" if count > 1 else "one run"
    say(f"{facts['jobs_submitted']:,.0f} jobs at load {facts['load']:.3f}{repeats}; {basis}")
    for headers in (_FIT, _SERVICE):
        shown = [column for column in headers if means[column].notna().any()]
        cells = {column: means[column].map(number if column.endswith("_s") else share) for column in shown}
        for column in {"completion_mean_s", "wait_mean_s"} & set(shown):
            cells[column] += marks["incomplete"].map(
                {True: "†", False: " " if marks["incomplete"].any() else ""}
            )
        table(["Policy", *map(headers.__getitem__, shown)], zip(names, *cells.values(), strict=True))
    following = means[list(_FOLLOWING)].dropna(axis=1, how="all")
    if "availability" in following or following.filter(["resizes", "migrations"]).to_numpy().any():
        columns = [
            values.map("{:.3%}".format if name in ("cpu_unserved_share", "availability") else number)
            for name, values in following.items()
        ]
        table(["Policy", *map(_FOLLOWING.__getitem__, following.columns)], zip(names, *columns, strict=True))
    if bills:
        columns = [means[name].map(number) for name in bills]
        table(["Policy", *map(_BILLS.__getitem__, bills)], zip(names, *columns, strict=True))


def _notes(found: "Results") -> None:
    from sim.report.words import INCOMPLETE

    say("Rank by fit. Efficiency alone rewards allocating too little, which shows as shortfall.")
    if found.workloads["incomplete"].any():
        say(INCOMPLETE)
    record = next(iter(found.records.values()))
    if recordings := record["sources"]["recordings"]:
        bases = " and ".join(sorted({source["basis"] for source in recordings.values()}))
        say(f"Owners' load is {bases}: {record['owner_hours']:.1f} distinct hours, looped.")
    for name, source in record["sources"]["workloads"].items():
        ledger = source["ledger"]
        read, kept = (sum(ledger[count].values()) for count in ("read", "kept"))
        if kept < read:
            say(f"{name}: {read - kept:,} of {read:,} rows were dropped; `continuum data inspect` says why.")
        for note in ledger["notes"]:
            say(f"{name}: {note}")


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
    _conclude([*map(str, of_scores.findings(scored)), of_scores.CAVEAT])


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
