"""Gathers tables and figures, writes their files, and sets them on one self-contained page."""

from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sim.evaluation.evaluation import TABLES, Evaluation
from sim.report.figures.evaluation_figures import evaluation_figures
from sim.report.figures.gallery import figures, numbered
from sim.report.figures.looks import looks_of
from sim.report.figures.sheet import COLUMN, Sheet, house_style, split
from sim.report.files import EVALUATION, REPORT
from sim.report.findings import of_scores
from sim.report.findings.of_results import Finding, Findings
from sim.report.page.excerpts import Excerpt, excerpt, tags
from sim.report.page.page_data import differences, packed, page_data
from sim.report.page.run_details import run_details
from sim.report.study import Study, title
from sim.report.tables.evaluation_tables import evaluation_tables
from sim.report.tables.latex import latex
from sim.report.tables.result_tables import result_tables
from sim.report.tables.setup_tables import absent_runs, setup_tables
from sim.report.tables.table import Table
from sim.report.words import INCOMPLETE, number, text
from sim.storage import atomic, write_text

# Each part of a page, with its tables and its figures. The page draws the table `differences` for itself.
REPORT_PARTS = {
    "Ablation": ("", "ablation"),
    "Outcomes": (
        "comparison own_metrics allocation following",
        "ranking efficiency fit_and_shortfall course",
    ),
    "Sweep": ("", "value_of_prediction sweep trade_off heat_map"),
    "Jobs": ("waits jobs", "distributions"),
    "Tiers": ("tiers", "timeline"),
    "Predictors": ("predictor_errors", "predictor_errors"),
    "Assumptions": ("assumptions pools rates links ledger", "topology"),
    "Absent runs": ("absent_runs", ""),
}
EVALUATION_PARTS = {
    "Predictors": ("predictors distributions", "predictions"),
    "Forecasters": ("forecasters quantiles features states", "horizons forecasts"),
}
ALSO_PNG = ("efficiency", "ablation", "ranking")
ONLY_LINKED = ("sweep", "distributions")
"""Figures that the page's own charts stand in for."""
SCRIPTS = ("dom", "tables")
EXPLORING = ("data", "controls", "charts", "compare", "curves", "timelines", "run", "main")
"""Further scripts, for a page that carries results. All are joined in this order, and share their names."""


@dataclass(frozen=True)
class Picture:
    """A figure on the page."""

    title: str
    note: str
    stem: str
    kinds: tuple[str, ...]
    wide: bool
    meanings: dict[str, str]
    svg_base64: str


def report_page(study: Study, charted: Collection[str] = ()) -> None:
    results, planned = study.results, study.results.runs["run"].nunique()
    tables = [absent_runs(study)]
    page: dict[str, Any] = {"findings": [], "facts": [], "data": None}
    if results.records:
        tables += [*result_tables(study), *setup_tables(study)]
        page = _explored(study, charted) | {
            "has_differences": any(len(t) for t in tables if t.name == "differences")
        }
    _publish(
        results.folder / REPORT.page,
        REPORT_PARTS,
        {table.name: excerpt(table, study) for table in _written(results.folder, tables)},
        figures(study),
        title=results.name,
        lead=results.description,
        count=f"{len(results.records):,} of {planned:,} runs done. Baseline: {text(results.baseline)}.",
        warnings=results.warnings,
        exports=list(study.exports),
        **page,
    )


def _explored(study: Study, charted: Collection[str]) -> dict[str, Any]:
    findings = Findings(study)
    if not findings.contests:
        lines = list(map(_line, findings.lines()))
    else:
        lines = [_line(findings.method())]
        for point in study.places["point"]:
            said: list[Finding | str] = [*findings.at(point), *findings.unfinished(point)]
            lines += [_line(each, tags(study, point)) for each in (point and f"At {point}:", *said) if each]
        lines += map(_line, [*findings.over_the_sweep(), findings.caveat()])
    facts = [
        f"{title(own)}, {number(round(own['jobs_submitted'].mean()))} jobs a run."
        for own in split(study.runs, "workload")
    ]
    if study.owners:
        facts.append(f"{study.owners} {number(study.record['owner_hours'])} distinct hours are looped.")
    return {
        "findings": lines,
        "facts": facts,
        "data": packed(page_data(study, findings, looks_of(study.results.policies))),
        "differences": list(map(packed, differences(study))),
        "details": run_details(study, charted),
        "library": _source("echarts/echarts.min.js"),
        "incomplete": INCOMPLETE,
    }


def _line(said: Finding | str, marks: Mapping[str, object] | None = None) -> dict[str, Any]:
    heading, words = ("", said) if isinstance(said, str) else (said.heading, " ".join(said.sentences))
    return {"heading": heading, "text": words, "tags": marks or {}}


def evaluation_page(scored: Evaluation) -> None:
    _publish(
        scored.folder / EVALUATION.page,
        EVALUATION_PARTS,
        {table.name: excerpt(table) for table in _written(scored.folder, evaluation_tables(scored))},
        evaluation_figures(scored),
        title="Evaluation",
        lead="Models scored on the last part of their data, without scheduling",
        count="",
        findings=[*map(_line, of_scores.findings(scored)), _line(of_scores.CAVEAT)],
        facts=[],
        warnings=[],
        exports=[name for name in TABLES if len(getattr(scored, name))],
        data=None,
    )


def _written(folder: Path, tables: Iterable[Table]) -> list[Table]:
    """Those that have rows."""
    for table in (filled := list(filter(len, tables))):
        table.write(folder / "tables")
        write_text(folder / "tables" / f"{table.name}.tex", latex(table))
    return filled


def _saved(folder: Path, stem: str, sheet: Sheet) -> Picture:
    kinds = ("pdf", "png") if sheet.name in ALSO_PNG else ("pdf",)
    for kind in kinds:
        with atomic(folder / f"{stem}.{kind}") as draft:
            draft.write_bytes(sheet.render(kind))
    svg = "" if sheet.name in ONLY_LINKED else b64encode(sheet.render("svg")).decode()
    return Picture(sheet.title, sheet.note, stem, kinds, sheet.width > COLUMN, sheet.meanings(), svg)


def _source(*names: str) -> Markup:
    return Markup("\n".join(files("sim.report").joinpath("page", name).read_text("utf-8") for name in names))


def _publish(
    page: Path,
    parts: dict[str, tuple[str, str]],
    tables: dict[str, Excerpt],
    sheets: Iterable[Sheet],
    **content: Any,
) -> None:
    pictures: dict[str, list[Picture]] = {}
    with house_style():
        for stem, sheet in numbered(sheets):
            pictures.setdefault(sheet.name, []).append(_saved(page.parent, f"figures/{stem}", sheet))
    filled = {
        part: (
            [tables[name] for name in its_tables.split() if name in tables],
            [picture for name in its_figures.split() for picture in pictures.get(name, ())],
        )
        for part, (its_tables, its_figures) in parts.items()
    }
    scripts = SCRIPTS + EXPLORING * bool(content["data"])
    jinja = Environment(
        loader=PackageLoader("sim.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = jinja.get_template("page.html").render(
        parts={part: found for part, found in filled.items() if any(found)},
        style=_source("page.css"),
        script=_source(*(f"{name}.js" for name in scripts)),
        **content,
    )
    write_text(page, html)
