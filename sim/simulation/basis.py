"""What a run's figures rest on: measured, modelled or generated data, and what the scenario assumes."""

import math
from dataclasses import asdict
from typing import Any

from sim.model.devices import RESOURCES
from sim.world.workload import Workload
from sim.world.world import World

BASES = ("measured", "modelled", "synthetic")
"""From the most trustworthy to the least."""
MODELLED_SHARES = {resource: f"{resource}_modelled_share" for resource in RESOURCES}
"""The columns that say how much of each resource's use is modelled. Each is empty if no job requests it."""


def sources(world: World, inputs: dict[str, Any], measured_s: tuple[float, float]) -> dict[str, Any]:
    """For each workload, set of recordings, signal and set of movers."""
    recordings = {
        name: {"source": source.source, "basis": found.basis, "ledger": asdict(found.ledger)}
        for name, source in world.scenario.recordings.items()
        if (found := inputs.get(f"recordings {name}"))
    }
    surroundings: dict[str, dict[str, Any]] = {
        f"{kind}.{name}": {"source": it.source, "basis": "measured" if it.source == "table" else "synthetic"}
        for kind in ("signals", "movers")
        for name, it in getattr(world.scenario, kind).items()
    }
    for name, signal in world.signals.items():
        surroundings[f"signals.{name}"]["run_out_share"] = signal.run_out_share(*measured_s)
    return {
        "workloads": {each.name: _of_workload(world, each, inputs) for each in world.workloads},
        "recordings": recordings,
        "surroundings": surroundings,
        "started_together": list(world.started_together),
    }


def _of_workload(world: World, workload: Workload, inputs: dict[str, Any]) -> dict[str, Any]:
    trace = (
        workload.trace if len(workload.trace.tasks) else inputs.get(f"trace {workload.name}", workload.trace)
    )
    redrawn = getattr(workload.source, "seed", 0) is None
    met = workload.trace.tasks["source"][world.cohort(workload)].nunique()
    return {
        "source": workload.source.source,
        "basis": trace.basis,
        "modelled_share": trace.modelled_share,
        "modelled_shares": trace.modelled_shares,
        "played_share": met / workload.choice if workload.choice and not redrawn else 0.0,
        "ledger": asdict(trace.ledger),
    }


def rests_on(sources: dict[str, Any], workload: str | None = None) -> dict[str, Any]:
    """The least trustworthy of the sources behind a row, and the largest share of use that is modelled."""
    parts = (
        [sources["workloads"][workload]]
        if workload
        else [*sources["workloads"].values(), *sources["recordings"].values()]
    )
    parts += sources["surroundings"].values()
    basis = max((part["basis"] for part in parts), key=BASES.index)
    of_jobs = [part for part in parts if "modelled_share" in part]
    return {"basis": basis, "modelled_share": max(part["modelled_share"] for part in of_jobs)} | {
        column: max(
            (it["modelled_shares"][r] for it in of_jobs if r in it["modelled_shares"]), default=math.nan
        )
        for r, column in MODELLED_SHARES.items()
    }
