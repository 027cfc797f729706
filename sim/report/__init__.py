"""Tables, figures and the HTML page, built from stored results alone."""

from sim.evaluation.evaluation import TABLES, Evaluation
from sim.report.files import EVALUATION, REPORT, write_csv
from sim.report.study import Study
from sim.report.tables.evaluation_tables import with_facts
from sim.study.results import Results


def write_report(results: Results, figures: bool = True) -> None:
    """The CSV files and, with `figures`, also `report.html`, `figures/` and `tables/`."""
    REPORT.clear(results.folder)
    study = Study(results)
    for name, table in study.exports.items():
        write_csv(results.folder / f"{name}.csv", table)
    if figures:
        from sim.report.page.pages import report_page

        report_page(study)


def write_evaluation(evaluation: Evaluation, figures: bool = True) -> None:
    """The CSV files and, with `figures`, also `evaluation.html`, `figures/` and `tables/`."""
    EVALUATION.clear(evaluation.folder)
    for name in TABLES:
        if len(table := with_facts(evaluation, name)):
            write_csv(evaluation.folder / f"{name}.csv", table)
        else:
            (evaluation.folder / f"{name}.csv").unlink(missing_ok=True)
    if figures:
        from sim.report.page.pages import evaluation_page

        evaluation_page(evaluation)
