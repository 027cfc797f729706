"""`continuum capacity`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sim
from sim.cli.options import (
    Cluster,
    Figures,
    Reuse,
    ScenarioArgument,
    Settings,
    Workers,
    progress_bar,
    settings_from,
)
from sim.errors import ContinuumError

Bounds = Annotated[
    list[str] | None, typer.Option(metavar="METRIC=VALUE", help="A constraint. May be repeated.")
]


def capacity(
    scenario: ScenarioArgument,
    pool: Annotated[str, typer.Option(metavar="NAME", help="The pool whose count is searched.")],
    match: Annotated[
        list[str],
        typer.Option(metavar="METRIC", help="What must be as good as the baseline's. May be repeated."),
    ],
    at_most: Bounds = None,
    at_least: Bounds = None,
    up_to: Annotated[
        int | None, typer.Option(metavar="COUNT", help="The most devices to try. Default: twice the pool.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder. Default: results/<name>-capacity.")] = None,
    settings: Settings = None,
    workers: Workers = 1,
    cluster: Cluster = None,
    reuse: Reuse = False,
    figures: Figures = True,
) -> None:
    """Find how many machines each policy needs to do as well as the baseline."""
    from sim.cli import show

    with progress_bar("Searching") as progress:
        found = sim.capacity(
            scenario,
            out,
            pool=pool,
            match=match,
            constraints=_constraints(at_most=at_most, at_least=at_least),
            up_to=up_to,
            settings=settings_from(settings),
            workers=workers,
            cluster=cluster,
            reuse=reuse,
            figures=figures,
            progress=progress,
        )
    show.warnings(found.warnings)
    task, *policies, footing = found.verdict
    for lines, style in (([task], None), (policies, "bold"), ([footing], None)):
        show.say()
        show.sentences(lines, style)
    show.folder(found.results, "capacity.csv", "capacity_tried.csv", "figures/capacity.pdf")


def _constraints(**sides: list[str] | None) -> dict[str, dict[str, Any]]:
    constraints: dict[str, dict[str, Any]] = {}
    for side, pairs in sides.items():
        for pair in pairs or ():
            metric, _, bound = map(str.strip, pair.partition("="))
            if not (metric and bound):
                flag = side.replace("_", "-")
                raise ContinuumError(f"--{flag} {pair}: write it as metric=value, such as killed_share=1%.")
            constraints.setdefault(metric, {})[side] = bound
    return constraints
