"""What the commands do, each as one call."""

import logging
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.evaluation import evaluation
from sim.evaluation.evaluation import Evaluation
from sim.report import write_evaluation, write_report
from sim.report.capacity import Savings, answer, claim
from sim.report.results import Results
from sim.scenario.document import ScenarioLike, open_scenario
from sim.scenario.metrics import MetricSpec
from sim.scenario.schema import Scenario
from sim.scenario.sources import EdgeTasks, Workflows
from sim.simulation.planner import PlannedRun
from sim.starter.first_scenario import write_scenario
from sim.storage import writing_to
from sim.study import own_metrics
from sim.study.capacity import search as capacity_search
from sim.study.capacity.question import Question
from sim.study.command import command
from sim.study.execute import execute, same_workers
from sim.study.one_run import steps_of
from sim.study.plan import plan as plan_runs
from sim.study.reproduction import differences
from sim.study.reproduction.differences import Reproduction
from sim.study.reproduction.recipe import FOLDER, Recipe, installed
from sim.study.results import Metric
from sim.study.store import MANIFEST, Store
from sim.traces.sources import recordings_source, trace_source
from sim.tuning.outcome import Tuning, conclude
from sim.tuning.search import Search
from sim.tuning.tuner import Tuner

Settings = Mapping[str, Any] | None
Progress = Callable[[float], None] | None


class RunsFailed(ContinuumError):
    """Raised after every other run has been done and stored. `results` holds those."""

    def __init__(self, results: Results, failed: pd.DataFrame) -> None:
        errors = failed["error"].unique()
        super().__init__(
            "\n".join(
                [f"{failed['run'].nunique()} of {results.runs['run'].nunique()} runs failed.", *errors[:5]]
            )
        )
        self.results = results


def default_folder(scenario: Scenario) -> Path:
    return Path("results") / (re.sub(r"[^\w.-]+", "-", scenario.name).strip(".-") or "scenario")


def _shard(runs: list[PlannedRun], shard: tuple[int, int] | None) -> list[PlannedRun]:
    """Each distinct run once. Of n shards, the i-th gets every n-th."""
    index, count = shard or (1, 1)
    if not 1 <= index <= count:
        raise ContinuumError(f"There is no shard {index}/{count}: i/n needs i from 1 to n.")
    return list({run.id: run for run in runs}.values())[index - 1 :: count]


def plan(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    shard: tuple[int, int] | None = None,
    reuse: bool = False,
) -> pd.DataFrame:
    """The runs that `run` would do, and whether each is already `done`."""
    base, runs = plan_runs(open_scenario(scenario, settings))
    store = Store(Path(out or default_folder(base)), reuse)
    return pd.DataFrame(
        {"run": run.id, **run.labels, "done": store.would_keep(run.id, run.built_in)}
        for run in _shard(runs, shard)
    )


def run(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    workers: int = 1,
    cluster: str | None = None,
    shard: tuple[int, int] | None = None,
    reuse: bool = False,
    metrics: Mapping[str, Metric] | None = None,
    figures: bool = True,
    progress: Progress = None,
) -> Results:
    """Do whichever of a scenario's runs `out` lacks, and write its tables and report.

    `scenario` is a file, a bundled name or a dict, in which a plugin may also be a class or an object.
    `settings` overrides dotted keys. `metrics` adds columns, as the scenario's key of that name does.
    With `figures=False` only the CSV files are written. `progress` is told the share that is done.
    Runs with a plugin that is not built in are done again, unless `reuse` trusts the stored ones.
    """
    base, runs = plan_runs(document := open_scenario(scenario, settings))
    own, store = _shard(runs, shard), Store(Path(out or default_folder(base)), reuse)
    recipe = Recipe.of(document, store.folder, "run")
    manifest, functions = _manifest(base, runs, command(scenario, settings)), base.metrics | _specs(metrics)
    with store.locked():
        store.renew(run.id for run in own if not run.built_in)
        missing = steps_of([run for run in own if not store.has(run.id)])
        if not (store.folder / MANIFEST).exists() or missing:
            store.write_manifest(manifest)  # so that a report can be had of a sweep that was broken off
            recipe.write(store.folder)
    _name_the_flag(store)
    with writing_to():
        execute(
            missing,
            store,
            workers,
            cluster if missing else None,
            lambda done: progress(done / len(missing)) if progress else None,
        )
    with store.locked():
        recipe.write(store.folder)
        results = _write(store, manifest, functions, figures)
    results.reused = len(own) - len(missing)
    failed = results.runs[
        (results.runs["status"] == "failed") & results.runs["run"].isin([step.key for step in missing])
    ]
    if len(failed):
        raise RunsFailed(results, failed)
    return results


def _name_the_flag(store: Store) -> None:
    if store.redone:
        logging.getLogger("continuum").warning(
            f"{store.redone} stored runs are done again, since a plugin of yours may read things that have changed. "
            "If nothing has, --reuse (in Python, reuse=True) keeps such runs."
        )


def _manifest(base: Scenario, runs: list[PlannedRun], typed: str | None) -> dict[str, Any]:
    return {
        "command": typed,
        "name": base.name,
        "description": base.description,
        "policies": list(dict.fromkeys(run.labels["policy"] for run in runs)),
        "baseline": base.baseline or next(iter(base.policies)),
        "swept": list(dict.fromkeys(key for run in runs for key in list(run.labels)[3:])),
        "runs": [{"run": run.id, **run.labels} for run in runs],
    }


def _specs(metrics: Mapping[str, Metric] | None) -> dict[str, MetricSpec]:
    return {name: MetricSpec.of(metric) for name, metric in (metrics or {}).items()}


def _write(store: Store, manifest: dict[str, Any], metrics: dict[str, MetricSpec], figures: bool) -> Results:
    """The manifest keeps the values of the `metrics`, so that a report on a folder never runs a user's code."""
    store.write_manifest(manifest)
    results, columns = Results(store.folder), dict(manifest.get("metrics", {}))
    for name, metric in metrics.items():
        columns[name] = own_metrics.column(name, metric, store, results.records)
        results._add_column(name, columns[name])
    if metrics:
        store.write_manifest(manifest | {"metrics": columns})
    results.warnings.extend(own_metrics.gaps(columns, results.records))
    write_report(results, figures)
    return results


def tune(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    workers: int = 1,
    cluster: str | None = None,
    reuse: bool = False,
    figures: bool = True,
    progress: Progress = None,
) -> Tuning:
    """Search the ranges under a scenario's `tune` key, and test the best settings on other seeds.

    The arguments are as for `run`. Calling it again uses stored runs as `run` does, so it resumes or extends.
    """
    tuner = Tuner(open_scenario(scenario, settings))
    store = Store(Path(out or f"{default_folder(tuner.base)}-tuning"), reuse)
    recipe = Recipe.of(tuner.document, store.folder, "tune")
    with writing_to(), same_workers(store, workers, cluster) as do:
        search = Search(tuner, store, do)
        search.run(progress or (lambda _: None))
        runs = search.test()
    _name_the_flag(store)
    with store.locked():
        recipe.write(store.folder)
        manifest = _manifest(tuner.base, runs, command(scenario, settings, "tune"))
        results = _write(store, manifest, tuner.base.metrics, figures=False)
    try:
        return conclude(search, results)
    finally:
        if figures:  # only now, since the page tells the outcome
            results.chart()


def capacity(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    pool: str,
    match: str | Sequence[str],
    constraints: Mapping[str, Mapping[str, Any]] | None = None,
    up_to: int | None = None,
    settings: Settings = None,
    workers: int = 1,
    cluster: str | None = None,
    reuse: bool = False,
    figures: bool = True,
    progress: Progress = None,
) -> Savings:
    """Find the fewest devices of `pool` on which each policy does as well as the baseline does on the pool as written.

    `match` names the metric, or several. `constraints` are written as under `tune`. `up_to` is the most devices
    to try, by default twice the pool. The other arguments are as for `run`.
    """
    document, metrics = open_scenario(scenario, settings), [match] if isinstance(match, str) else list(match)
    question = Question(document, pool, metrics, constraints or {}, up_to)
    store = Store(Path(out or f"{default_folder(question.base)}-capacity"), reuse)
    asked = {"pool": pool, "match": metrics, "constraints": constraints, "up_to": up_to}
    recipe = Recipe.of(document, store.folder, "capacity", **asked)
    with store.locked():
        claim(store.folder)
    with writing_to(), same_workers(store, workers, cluster) as do:
        search = capacity_search.Search(question, store, do)
        search.run(progress or (lambda _: None))
    _name_the_flag(store)
    unswept = {**(settings or {}), **({"sweep": {}} if question.base.sweep else {})}
    manifest = _manifest(question.base, question.as_written, command(scenario, unswept))
    with store.locked():
        recipe.write(store.folder)
        results = _write(store, manifest, question.base.metrics, figures)
        results.reused = search.reused
        return answer(search, results, figures)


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
        return _write(store, manifest, _specs(metrics), figures)


def evaluate(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    settings: Settings = None,
    figures: bool = True,
    progress: Progress = None,
) -> Evaluation:
    """Score the predictors and forecasters under a scenario's `evaluate` key, and write the tables and plots."""
    checked = open_scenario(scenario, settings).validate()
    folder = Path(out or default_folder(checked))
    with Store(folder).locked():
        scored = evaluation.evaluate(checked, folder, progress or (lambda _: None))
        write_evaluation(scored, figures)
    return scored


def init(
    trace: str | Path, out: str | Path | None = None, *, source: str | None = None, **options: Any
) -> Path:
    """Write a first scenario for a trace, and return its path. `options` are keys of the workload.

    The file opens with what was understood of the trace. If a table leaves a column or a unit open, the error
    lists the options to choose from.
    """
    return write_scenario(Path(trace), None if out is None else Path(out), source, options)


def validate(scenario: ScenarioLike, *, settings: Settings = None) -> dict[str, Any]:
    """The scenario with its defaults filled in, after checking its keys, plugins, sweep, tuning and traces."""
    document = open_scenario(scenario, settings)
    checked = document.validate()
    if checked.tune:
        Tuner(document)
    if checked.policies or not (checked.evaluate.predictors or checked.evaluate.forecasters):
        for step in {
            need.key: need for run in plan_runs(document)[1] for need in run.needs.values()
        }.values():
            if step.reads_files:
                step.call()
    else:
        for workload in checked.workloads.values():
            if not isinstance(workload, EdgeTasks | Workflows):
                trace_source(workload, 0, to_replay=False).load()
        for recordings in checked.recordings.values():
            recordings_source(recordings).load()
    return checked.model_dump(mode="json")


def explain(
    folder: str | Path, job: str | int, *, policy: str | None = None, by_id: bool = False
) -> pd.DataFrame:
    """The decision log of the jobs of one name, in each run of a results folder. `job_id` tells them apart.

    `job` is read as an id if no job has that name, or with `by_id`.
    """
    results, job = Results(folder), str(job)
    if policy is not None and policy not in results.policies:
        raise ContinuumError(f"There is no policy '{policy}'. {suggest(policy, results.policies)}")
    runs = results.summary[["run", "policy", "seed", "window_s", *results.swept]].drop_duplicates("run")
    named, numbered = [], []
    for run_id in runs.loc[(runs["policy"] == policy) | (policy is None), "run"]:
        log = _decisions(results, run_id)
        ids = log.loc[log[["id", "job_id"]].astype(str).eq(job).any(axis=1), "job_id"]
        named.append(log[(log["job"] == job) & (not by_id)])
        numbered.append(log[log["job_id"].isin(ids)])
    for logs in (named, numbered):
        if any(map(len, logs)):
            return runs.merge(pd.concat(logs).sort_values("job_id", kind="stable"), on="run")
    raise ContinuumError(
        f"No run in {folder} has a job {'with the id ' * by_id}'{job}'. Names and ids are in each run's jobs.parquet."
    )


def _with_overheads(results: Results, run: str) -> pd.DataFrame:
    """The decision log, and from the segments each phase in which a job paid for starting, pausing or moving."""
    log = results.table(run, "decisions")
    if not results.records[run]["metrics"]["whole"].get("overhead_h"):
        return log
    segments = results.table(run, "segments")
    paid = segments[segments["phase"].isin(["start", "save", "restore"]) | (segments["migration"] != "")]
    paid = paid[paid["end_s"] > paid["start_s"]].drop_duplicates(["id", "start_s"])
    why = [f"for {seconds:.4g} s" for seconds in paid["end_s"] - paid["start_s"]]
    phases = paid.assign(time_s=paid["start_s"], event=paid["phase"], why=why)[log.columns].astype(
        log.dtypes.to_dict()
    )
    return pd.concat([log, phases]).sort_values("time_s", kind="stable", ignore_index=True)


def _decisions(results: Results, run: str) -> pd.DataFrame:
    """A run's log, with each job's id in jobs.parquet. A workflow's stages have ids of their own, but one name."""
    if not results.records[run]["configuration"]["decisions"]:
        raise ContinuumError("These runs kept no decision log. Run them again with --set decisions=true.")
    log, job = _with_overheads(results, run), ["workload", "job"]
    first = pd.concat([log, results.table(run)[[*job, "id"]]]).groupby(job)["id"].transform("min")
    return log.assign(job_id=log["id"].where(log["stage"] == "", first.to_numpy()[: len(log)]), run=run)
