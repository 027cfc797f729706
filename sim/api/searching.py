"""Searching by many runs: for the best settings, or for the fewest devices."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sim.api.running import Progress, Settings, default_folder, manifest_of, name_the_flag, write_results
from sim.report.capacity import Savings, answer, claim
from sim.scenario.document import ScenarioLike, open_scenario
from sim.storage import writing_to
from sim.study.capacity import search as capacity_search
from sim.study.capacity.question import Question
from sim.study.command import command
from sim.study.execute import same_workers
from sim.study.reproduction.recipe import Recipe
from sim.study.store import Store
from sim.tuning.outcome import Tuning, conclude
from sim.tuning.search import Search
from sim.tuning.tuner import Tuner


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
    name_the_flag(store)
    with store.locked():
        recipe.write(store.folder)
        manifest = manifest_of(tuner.base, runs, command(scenario, settings, "tune"))
        results = write_results(store, manifest, tuner.base.metrics, figures=False)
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
    name_the_flag(store)
    unswept = {**(settings or {}), **({"sweep": {}} if question.base.sweep else {})}
    manifest = manifest_of(question.base, question.as_written, command(scenario, unswept))
    with store.locked():
        recipe.write(store.folder)
        results = write_results(store, manifest, question.base.metrics, figures)
        results.reused = search.reused
        return answer(search, results, figures)
