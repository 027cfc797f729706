"""What several commands share."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from sim.errors import ContinuumError

ScenarioArgument = Annotated[
    str, typer.Argument(help="A YAML file, or a bundled scenario's name.", show_default=False)
]
Out = Annotated[
    Path | None, typer.Option(help="The results folder. Default: results/<name>.", show_default=False)
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key. May be repeated."),
]
Workers = Annotated[int, typer.Option(min=1, max=1024, help="Processes to use on this machine.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask cluster.")]
Folder = Annotated[Path, typer.Argument(help="A results folder.", show_default=False)]
Reuse = Annotated[
    bool,
    typer.Option("--reuse", help="Trust stored runs of your own plugins, by their source and parameters."),
]
Figures = Annotated[bool, typer.Option(help="Write the page, figures/ and tables/, or only the CSV files.")]
QUIET_S = 10.0, 300.0
"""The least and the most time between two lines of progress. In between, it is a fifth of the time so far."""


def settings_from(pairs: list[str] | None) -> dict[str, Any]:
    from sim.scenario import yaml_file

    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise ContinuumError(f"--set {pair}: write it as key=value, such as time.measure=12h.")
        settings[key.strip()] = yaml_file.parse(value, f"--set {key}")[0]
    return settings


def shard_from(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text.strip())):
        raise ContinuumError(f"--shard {text}: write it as i/n, such as 2/8.")
    return int(parts[1]), int(parts[2])


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[float], None]]:
    """On standard error: a bar in a terminal, and otherwise a line now and then."""
    from rich.console import Console
    from rich.progress import Progress

    if not (console := Console(stderr=True)).is_terminal:
        yield _progress_lines(doing)
        return
    with Progress(console=console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda share: bar.update(task, completed=share)


def _progress_lines(doing: str) -> Callable[[float], None]:
    began, due_s = time.monotonic(), QUIET_S[0]

    def tell(share: float) -> None:
        nonlocal due_s
        if (spent_s := time.monotonic() - began) >= due_s:
            print(
                f"{doing}: {share:.0%} after {timedelta(seconds=int(spent_s))}", file=sys.stderr, flush=True
            )
            due_s = spent_s + min(max(spent_s / 5, QUIET_S[0]), QUIET_S[1])

    return tell
