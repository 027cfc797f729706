"""The commands that work on traces."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

import sim
from sim.cli import live
from sim.cli.options import Settings, settings_from

app = typer.Typer(help="Download, describe or record traces.", no_args_is_help=True, rich_markup_mode=None)
app.command()(live.collect)


@app.command()
def fetch(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="alibaba-2020, alibaba-2020-samples, alibaba-2023, nextflow, philly, raspberry-pi or swf."
        ),
    ],
    to: Annotated[Path | None, typer.Option(help="Default: your data folder, where scenarios look.")] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Where the files lie by name.")] = None,
) -> None:
    """Download public traces and check them. A download that broke off is continued."""
    from sim.traces.download.fetch import DOWNLOADS

    for source in sources:
        folder = sim.fetch(source, to, mirror=mirror, progress=True)
        typer.echo(f"{source} is in {folder}\nCredit and terms: {DOWNLOADS[source].terms}")
        root, known = folder.parent.resolve(), os.environ.get("CONTINUUM_DATA")
        if (to or DOWNLOADS[source].by_path) and not (known and Path(known).expanduser().resolve() == root):
            typer.echo(
                f"For the bundled scenarios to find it: export CONTINUUM_DATA={shlex.quote(str(root))}"
            )


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(help="A source, as in a scenario, or the path of a table.")],
    path: Annotated[
        Path | None, typer.Argument(help="Its file or folder, if not in the usual place.")
    ] = None,
    recordings: Annotated[
        bool, typer.Option("--recordings", help="The table holds a device's load.")
    ] = False,
    settings: Settings = None,
) -> None:
    """Print a trace's ledger and statistics."""
    from sim.cli import show

    show.inspection(sim.inspect(source, path, recordings=recordings, **settings_from(settings)))
