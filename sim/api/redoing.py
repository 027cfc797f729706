"""Doing a stored study again: its runs, or just its report."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sim.api.running import Progress, RunsFailed, metric_specs, run, write_results
from sim.api.searching import capacity, tune
from sim.errors import ContinuumError
from sim.evaluation import evaluation
from sim.evaluation.evaluation import Evaluation
from sim.report import write_evaluation
from sim.report.results import Results
from sim.study import own_metrics
from sim.study.reproduction import differences
from sim.study.reproduction.differences import Reproduction
from sim.study.reproduction.recipe import FOLDER, Recipe, installed
from sim.study.results import Metric
from sim.study.store import MANIFEST, Store


def reproduce(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    workers: int = 1,
    cluster: str | None = None,
    progress: Progress = None,
) -> Reproduction:
    """Do the study in a results folder again from scratch, and say what differs. The folder stays as it is.

    This runs the plugin source that the folder holds, so use it only on a folder that you trust. The new results
    are kept only with `out`. `data` is a folder in which to look for the traces first.
    """
    stored, recipe = Results(folder), Recipe.load(Path(folder))
    if out and any(Path(out).glob("*")):
        raise ContinuumError(f"{out} is not empty. Choose a new folder, so that every run is done afresh.")
    commands: dict[str, Callable[..., object]] = {"run": run, "tune": tune, "capacity": capacity}
    name, options = recipe.record["command"], recipe.record["options"]
    if name not in commands:
        raise ContinuumError(f"{folder} was made by `continuum {name}`, which this release cannot repeat.")
    used = differences.paths_in([record["configuration"] for record in stored.records.values()])
    with tempfile.TemporaryDirectory() as scratch:
        how = {"workers": workers, "cluster": cluster, "figures": bool(out), "progress": progress}
        # A run that fails now shows as a difference.
        with (
            recipe.opened(stored.folder, Path(data) if data else None, used) as document,
            suppress(RunsFailed),
        ):
            commands[name](document, out or scratch, **options, **how)
        return differences.compare(
            stored, Results(out or scratch), name, (recipe.record["versions"], installed())
        )


def rebuild(
    folder: str | Path,
    *,
    merge: Sequence[str | Path] = (),
    metrics: Mapping[str, Metric] | None = None,
    figures: bool = True,
) -> Results | Evaluation:
    """Rebuild a folder's tables, figures and page from what is stored, after copying in the shards `merge`."""
    store, shards = Store(Path(folder)), [Store(Path(shard)) for shard in merge]
    if (store.folder / evaluation.MANIFEST).exists() or (store.folder / "scores/predictors.parquet").exists():
        write_evaluation(scored := Evaluation.load(store.folder), figures)
        if not shards and not (store.folder / MANIFEST).exists():
            return scored
    known = [store] * (not shards or (store.folder / MANIFEST).exists()) + shards
    manifest = known[0].manifest()
    for other in known[1:]:
        if other.manifest()["runs"] != manifest["runs"]:
            raise ContinuumError(
                f"{other.folder} and {known[0].folder} differ in scenario, data, plugins or version."
            )
    manifest["metrics"] = own_metrics.merged({each.folder: each.manifest() for each in known})
    with store.locked():
        for shard in shards:
            store.write_manifest(manifest)
            for planned in manifest["runs"]:
                store.take_from(shard, planned["run"])
            if (shard.folder / FOLDER).exists():
                Recipe.load(shard.folder).write(store.folder)
        return write_results(store, manifest, metric_specs(metrics), figures)
