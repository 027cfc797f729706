"""Gathers tables and figures, writes their files, and sets them on one self-contained page."""

from base64 import b64encode
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sim.evaluation.evaluation import TABLES, Evaluation
from sim.report.figures.evaluation_figures import evaluation_figures
from sim.report.figures.gallery import figures, numbered
from sim.report.figures.looks import looks_of
from sim.report.figures.sheet import COLUMN, Sheet, house_style
from sim.report.files import EVALUATION, REPORT
from sim.report.findings import of_scores, of_tuning
from sim.report.findings.of_results import Findings
from sim.report.page.excerpts import Excerpt, excerpt
from sim.report.page.packing import packed
from sim.report.page.page_data import differences, page_data
from sim.report.page.paragraphs import Paragraph, by_baseline, facts, paragraphs, plain
from sim.report.page.run_details import run_details
from sim.report.study import Study
from sim.report.tables.evaluation_tables import evaluation_tables
from sim.report.tables.latex import latex
from sim.report.tables.result_tables import result_tables
from sim.report.tables.setup_tables import absent_runs, setup_tables
from sim.report.tables.table import Table
from sim.report.words import INCOMPLETE, text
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
    "Tiers": ("tier_allocation tiers bills", "tier_efficiency timeline"),
    "Predictors": ("predictor_errors", "predictor_errors"),
    "Assumptions": ("assumptions pools rates links ledger", "topology"),
    "Absent runs": ("absent_runs", ""),
}
EVALUATION_PARTS = {
    "What was scored": ("scored", ""),
    "Predictors": ("predictors distributions", "predictions"),
    "Forecasters": ("forecasters quantiles features states", "horizons forecasts"),
}
ALSO_PNG = ("efficiency", "tier_efficiency", "ablation", "ranking")
ONLY_LINKED = ("sweep", "distributions")
"""Figures that the page's own charts stand in for."""
SCRIPTS = ("dom", "address", "tables")
EXPLORING = (
    "data",
    "controls",
    "following",
    "charts",
    "compare",
    "efficiency",
    "curves",
    "timelines",
    "gantt",
    "loads",
    "run",
    "main",
)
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
    shows: dict[str, list[int]]
    """As `Sheet.shows`, by the page's numbers."""
    svg_base64: str


def report_page(study: Study, charted: Collection[str] = ()) -> None:
    results, planned = study.results, study.results.runs["run"].nunique()
    absent = map(excerpt, _written(results.folder, [absent_runs(study)]))
    tables = _written(
        results.folder, [*result_tables(study), *setup_tables(study)] if results.records else []
    )
    page: dict[str, Any] = {"findings": [], "facts": [], "data": None, "places": {}}
    if results.records:
        page = _explored(study, charted) | {"has_differences": any(t.name == "differences" for t in tables)}
    tuning = of_tuning.tuning_of(results)
    warnings = dict.fromkeys([*(tuning["warnings"] if tuning else ()), *results.warnings])
    _publish(
        results.folder / REPORT.page,
        REPORT_PARTS,
        [*(excerpt(table, study) for table in tables), *absent],
        figures(study),
        title=results.name,
        lead=results.description,
        count=f"{len(results.records):,} of {planned:,} runs done.",
        tuning=list(map(Paragraph, of_tuning.findings(results, tuning))) if tuning else [],
        warnings=list(map(plain, warnings)),
        exports=[*study.exports, *["trials"] * bool(tuning)],
        **page,
    )


def _explored(study: Study, charted: Collection[str]) -> dict[str, Any]:
    findings, places = Findings(study), study.places
    html = _templates().get_template("paragraphs.html").module.paragraphs  # type: ignore[attr-defined]
    said = dict(zip(places["policy"], by_baseline(findings), strict=True))
    return {
        "findings": said.get(findings.baseline) or paragraphs(findings),
        "facts": facts(study),
        "places": places,
        "data": packed(page_data(study, findings, looks_of(study.results.policies))),
        "baselines": [
            packed(against | {"findings": html(items, places["policy"])})
            for against, items in zip(differences(study), said.values(), strict=True)
        ],
        "details": run_details(study, charted),
        "library": _source("echarts/echarts.min.js"),
        "incomplete": INCOMPLETE,
        "baseline": text(findings.baseline),
    }


def evaluation_page(scored: Evaluation) -> None:
    _publish(
        scored.folder / EVALUATION.page,
        EVALUATION_PARTS,
        map(excerpt, _written(scored.folder, evaluation_tables(scored))),
        evaluation_figures(scored),
        title=f"Evaluation of {scored.record['configuration']['name']}",
        lead="Models scored on the last part of their data, without scheduling",
        count="",
        tuning=[],
        findings=[*map(Paragraph, of_scores.findings(scored)), plain(of_scores.CAVEAT)],
        facts=[],
        warnings=[],
        exports=[name for name in TABLES if len(getattr(scored, name))],
        places={},
        data=None,
    )


def _written(folder: Path, tables: Iterable[Table]) -> list[Table]:
    """Those that have rows."""
    for table in (filled := list(filter(len, tables))):
        table.write(folder / "tables")
        write_text(folder / "tables" / f"{table.name}.tex", latex(table))
    return filled


def _saved(folder: Path, stem: str, sheet: Sheet, places: dict[str, dict[str, int]]) -> Picture:
    kinds = ("pdf", "png") if sheet.name in ALSO_PNG else ("pdf",)
    for kind in kinds:
        with atomic(folder / f"{stem}.{kind}") as draft:
            draft.write_bytes(sheet.render(kind))
    svg = "" if sheet.name in ONLY_LINKED else b64encode(sheet.render("svg")).decode()
    shows = {key: [places[key].get(name, -1) for name in names] for key, names in sheet.shows.items()}
    return Picture(sheet.title, sheet.note, stem, kinds, sheet.width > COLUMN, sheet.meanings(), shows, svg)


def _source(*names: str) -> Markup:
    return Markup("\n".join(files("sim.report").joinpath("page", name).read_text("utf-8") for name in names))


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("sim.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _publish(
    page: Path,
    parts: dict[str, tuple[str, str]],
    excerpts: Iterable[Excerpt],
    sheets: Iterable[Sheet],
    **content: Any,
) -> None:
    tables = {item.table.name: item for item in excerpts}
    pictures: dict[str, list[Picture]] = {}
    with house_style():
        for stem, sheet in numbered(sheets):
            pictures.setdefault(sheet.name, []).append(
                _saved(page.parent, f"figures/{stem}", sheet, content["places"])
            )
    filled = {
        part: (
            [tables[name] for name in its_tables.split() if name in tables],
            [picture for name in its_figures.split() for picture in pictures.get(name, ())],
        )
        for part, (its_tables, its_figures) in parts.items()
    }
    scripts = SCRIPTS + EXPLORING * bool(content["data"])
    html = (
        _templates()
        .get_template("page.html")
        .render(
            parts={part: found for part, found in filled.items() if any(found)},
            style=_source("page.css"),
            script=_source(*(f"{name}.js" for name in scripts)),
            **content,
        )
    )
    write_text(page, html)
