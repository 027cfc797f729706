"""Every figure of a comparison, in order."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sim.report.figures import ablation, result_figures, sweep_figures, usage_figures
from sim.report.figures.looks import looks_of
from sim.report.figures.sheet import Sheet
from sim.report.figures.topology_figure import topology
from sim.report.study import Study

DRAWINGS = (
    ablation.ablation,
    ablation.ranking,
    result_figures.efficiency,
    result_figures.tier_efficiency,
    usage_figures.fit_and_shortfall,
    usage_figures.course,
    result_figures.timeline,
    result_figures.distributions,
    result_figures.predictor_errors,
    sweep_figures.curves,
    sweep_figures.trade_offs,
    sweep_figures.heat_maps,
    sweep_figures.value_of_prediction,
    topology,
)


def figures(study: Study) -> Iterator[Sheet]:
    looks = looks_of(study.results.policies)
    for draw in DRAWINGS if study.results.records else ():
        yield from draw(study, looks)


def numbered(sheets: Iterable[Sheet]) -> Iterator[tuple[str, Sheet]]:
    """With the stem of its file: `NAME`, then `NAME-2` and so on."""
    counts: Counter[str] = Counter()
    for sheet in sheets:
        counts[sheet.name] += 1
        yield sheet.name + f"-{counts[sheet.name]}" * (counts[sheet.name] > 1), sheet
