"""`continuum tune`."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from sim import Tuning


def tune(
    scenario: ScenarioArgument,
    out: Annotated[
        Path | None, typer.Option(help="The folder. Default: results/<name>-tuning.", show_default=False)
    ] = None,
    settings: Settings = None,
    workers: Workers = 1,
    cluster: Cluster = None,
    reuse: Reuse = False,
    figures: Figures = True,
) -> None:
    """Search for a policy's best settings, and test them on other seeds."""
    with progress_bar("Tuning") as progress:
        found = sim.tune(
            scenario,
            out,
            settings=settings_from(settings),
            workers=workers,
            cluster=cluster,
            reuse=reuse,
            figures=figures,
            progress=progress,
        )
    kept = [word for pair in settings or () if not pair.startswith("tune.") for word in ("--set", pair)]
    _show(found, shlex.join(["continuum", "run", scenario, *kept]))
    if found.winner is None:
        raise typer.Exit(1)


def _show(found: "Tuning", command: str) -> None:
    from sim.cli.show import folder, say, table, warnings

    runs = found.results.runs
    seeds, windows = (", ".join(f"{it:.15g}" for it in runs[key].unique()) for key in ("seed", "window_s"))
    say(f"The test, on seeds {seeds}" + f" and windows at {windows} s" * (windows != "0"), "bold")
    for metric, own in found.tested.groupby("metric", sort=False):
        means = map(_interval, own["mean"], own["low"], own["high"])
        differences = map(_interval, own["difference"], own["difference_low"], own["difference_high"])
        table(
            [str(metric), "Mean (95% interval)", "Difference from untuned"],
            zip(own["policy"], means, differences, strict=True),
        )
    for sentence in found.verdict:
        say(sentence)
    warnings(found.warnings)
    if found.winner:
        print(f"\nTo run the winner:\n{command} {found.flags}\n")  # on one line, to be copied
    folder(found.results)


def _interval(mean: float, low: float, high: float) -> str:
    from sim.cli.show import number

    return number(mean) + ("" if math.isnan(low) or low == high else f" ({number(low)} to {number(high)})")
