"""The commands that work on scenarios and results."""

import json
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

import sim
from sim.cli import capacity, data, live, reproduce, tune
from sim.cli.options import (
    Cluster,
    Figures,
    Folder,
    Out,
    Reuse,
    ScenarioArgument,
    Settings,
    Workers,
    progress_bar,
    settings_from,
    shard_from,
)
from sim.process import loading_libraries

app = typer.Typer(
    help="Compare schedulers and predictors on a simulated cloud-edge continuum.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data.app, name="data")
app.command()(live.kube)
app.command()(tune.tune)
app.command()(capacity.capacity)
app.command()(reproduce.reproduce)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("continuum-sim"))
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def init(
    trace: Annotated[Path, typer.Argument(help="A trace's file or folder.", show_default=False)],
    out: Annotated[
        Path | None, typer.Option(help="The scenario file. Default: <the trace's name>.yaml.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="Its format, if that is not recognised.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of the workload.")
    ] = None,
) -> None:
    """Write a first scenario for a trace, with a cluster on which its jobs queue."""
    from sim.starter.first_scenario import to_check

    written = sim.init(trace, out, source=source, **settings_from(settings))
    typer.echo("\n".join(to_check(written)))
    typer.echo(f"Wrote {written}. If all that is right: continuum run {shlex.quote(str(written))}")


@app.command()
def run(
    scenario: ScenarioArgument,
    out: Out = None,
    settings: Settings = None,
    workers: Workers = 1,
    cluster: Cluster = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do only the I-th of N parts, from 1.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
    reuse: Reuse = False,
    figures: Figures = True,
) -> None:
    """Run every policy, seed and sweep point, and print the comparison."""
    with loading_libraries():
        from sim.api import running  # noqa: F401
        from sim.cli import show

    given, part = settings_from(settings), shard_from(shard)
    if dry_run:
        show.planned(sim.plan(scenario, out, settings=given, shard=part, reuse=reuse))
        return
    try:
        with progress_bar("Simulating") as progress:
            results = sim.run(
                scenario,
                out,
                settings=given,
                workers=workers,
                cluster=cluster,
                shard=part,
                reuse=reuse,
                figures=figures,
                progress=progress,
            )
    except sim.RunsFailed as failure:
        show.results(failure.results)
        raise
    show.results(results)


@app.command()
def evaluate(
    scenario: ScenarioArgument, out: Out = None, settings: Settings = None, figures: Figures = True
) -> None:
    """Score predictors and forecasters, without scheduling."""
    from sim.cli import show

    with progress_bar("Scoring") as progress:
        scored = sim.evaluate(
            scenario, out, settings=settings_from(settings), figures=figures, progress=progress
        )
    show.evaluation(scored)


@app.command()
def report(
    folder: Folder,
    merge: Annotated[
        list[Path] | None, typer.Argument(help="Shards' folders, to copy into it first.")
    ] = None,
) -> None:
    """Rebuild the tables, figures and page from stored results."""
    from sim.cli import show

    rebuilt = sim.rebuild(folder, merge=merge or ())
    if isinstance(rebuilt, sim.Results):
        show.results(rebuilt)
    else:
        show.evaluation(rebuilt)


@app.command()
def explain(
    folder: Folder,
    job: Annotated[str, typer.Argument(help="A job's name or id.", show_default=False)],
    policy: Annotated[str | None, typer.Option(help="Only under this policy.")] = None,
    by_id: Annotated[bool, typer.Option("--id", help="Read JOB as an id, even if it is a name too.")] = False,
) -> None:
    """Say why a job waited and where it went. Needs a run with decisions: true."""
    from sim.cli import show

    show.decisions(log := sim.explain(folder, job, policy=policy, by_id=by_id))
    if job.isdigit() and not by_id and (log["job"] == job).all():
        show.say(f"'{job}' was read as a name. For the job with that id, add --id.")


@app.command()
def validate(scenario: ScenarioArgument, settings: Settings = None) -> None:
    """Check a scenario, with its plugins and traces, without running it."""
    sim.validate(scenario, settings=settings_from(settings))
    typer.echo(f"{scenario} is valid.")


@app.command()
def check(
    plugin: Annotated[
        str, typer.Argument(help="A registered name, file.py:Class or module:Class.", show_default=False)
    ],
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="PARAMETER=VALUE")] = None,
) -> None:
    """Test a plugin: legal decisions, determinism, unusual input, and no use of the future."""
    for kind, name, passed in sim.check(plugin, **settings_from(settings)).to_numpy():
        typer.echo(f"The {kind} '{name}' {passed}.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    typer.echo(json.dumps(sim.schema(), indent=1))


@app.command("list")
def list_() -> None:
    """List the plugins, sources, presets and bundled scenarios."""
    from sim.cli import show

    show.catalogue(sim.catalogue())
