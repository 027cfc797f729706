"""`continuum reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sim
from sim.cli.options import Cluster, Folder, Workers, progress_bar

if TYPE_CHECKING:
    from sim import Reproduction

MOST_ROWS = 10


def reproduce(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(help="Keep the new results, in this new folder.")] = None,
    data: Annotated[Path | None, typer.Option(help="Look for the traces in this folder first.")] = None,
    workers: Workers = 1,
    cluster: Cluster = None,
) -> None:
    """Run a folder's study again, and say what differs.

    This runs the plugin source that the folder holds, so use it only on a folder that you trust.
    The exit status is 1 if a figure differs.
    """
    with progress_bar("Reproducing") as progress:
        found = sim.reproduce(folder, out, data=data, workers=workers, cluster=cluster, progress=progress)
    _show(found)
    if out:
        typer.echo(f"Results: {out}")
    if not found.same:
        raise typer.Exit(1)


def _show(found: "Reproduction") -> None:
    from sim.cli import show

    show.sentences([*found.changes, *found.gaps])
    if found.same:
        show.say(f"Reproduced: all {found.compared:,} figures are the same, to 8 digits.", "bold")
        return
    rows = found.differences.drop_duplicates("figure")
    if len(rows):
        cells = rows.head(MOST_ROWS).map(lambda it: f"{it:.9g}" if isinstance(it, float) else str(it))
        show.table(["Where, for example", "Figure", "Stored", "Again"], cells.to_numpy().tolist(), 2)
    more = f" So do {len(rows) - MOST_ROWS} more kinds than are shown." * (len(rows) > MOST_ROWS)
    show.sentences(
        [f"NOT reproduced: {len(found.differences):,} of {found.compared:,} figures differ.{more}"], "bold"
    )
