"""The conformance suite for anyone's plugin."""

from collections.abc import Callable, Mapping

import pandas as pd

from sim.checks import forecaster, predictor, scheduler
from sim.checks.common import spelling
from sim.errors import ContinuumError, PluginError, suggest
from sim.guard import describe
from sim.plugins.loading import KINDS, find_object, registered
from sim.plugins.spec import PluginSpec, parse_spec
from sim.simulation.threads import one_thread

CHECKS: dict[str, Mapping[str, Callable[[PluginSpec], None]]] = {
    "scheduler": scheduler.CHECKS,
    "predictor": predictor.CHECKS,
    "forecaster": forecaster.CHECKS,
}


def check(plugin: object, **parameters: object) -> pd.DataFrame:
    """Put a plugin through its kind's checks, and return them. Raises PluginError, naming each that it fails.

    `plugin` is a name as in a scenario, a class or an object. A name that two kinds share is checked as both.
    """
    passed: list[tuple[str, str, str]] = []
    failures: list[str] = []
    for kind in _kinds(plugin):
        spec = parse_spec(kind, {"name": plugin, **parameters})
        failed: dict[str, str] = {}
        for name, run in {"spells its methods right": spelling, **CHECKS[kind]}.items():
            try:
                with one_thread():  # as in a run
                    run(spec)
            except Exception as error:
                why = " ".join([describe(error), *getattr(error, "__notes__", ())])
                # One fault often fails several checks alike.
                failed.setdefault(describe(error), f"{spec} fails the check '{name}': {why}")
            else:
                passed.append((kind, spec.name, name))
        failures += failed.values()
    if failures:
        raise PluginError("\n".join(failures))
    return pd.DataFrame(passed, columns=["kind", "plugin", "check"])


def _kinds(plugin: object) -> list[str]:
    if isinstance(plugin, str) and ":" not in plugin and not plugin.endswith(".py"):
        if kinds := [kind for kind in KINDS if plugin in registered(kind)]:
            return kinds
        names = [name for kind in KINDS for name in registered(kind)]
        raise ContinuumError(f"There is no plugin '{plugin}'. {suggest(plugin, names)}")
    found = find_object(plugin, None, "scheduler") if isinstance(plugin, str) else plugin
    cls = found if isinstance(found, type) else type(found)
    if kinds := [kind for kind, base in KINDS.items() if issubclass(cls, base)]:
        return kinds
    raise ContinuumError(
        f"{cls.__name__} is not a subclass of sim.Scheduler, sim.Predictor or sim.Forecaster."
    )
