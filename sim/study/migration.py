"""A run's record of an earlier format, brought up to date when it is read. Nothing else knows of those formats."""

from typing import Any

from sim.metrics.measures import MEASURES

FORMAT = 2
"""Of `run.json`. Format 1 has a `load` that leaves speed out, and an `effective_load` that counts it."""


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """What a record lacks is filled in as unknown. No stored figure changes."""
    if record["format"] == FORMAT:
        return record
    sources, scenario = (
        {"surroundings": {}, "started_together": []} | record["sources"],
        record["configuration"],
    )
    for source in sources["workloads"].values():
        source |= {
            "played_share": 0.0,
            "modelled_shares": dict.fromkeys(("cpu", "memory", "gpu"), source["modelled_share"]),
        }
    metrics = record["metrics"]
    for row in (metrics["whole"], *metrics["workloads"].values(), *metrics["tiers"].values()):
        row |= {name: None for name in MEASURES if name not in (*row, "effective_load", "load", "repeats")}
    for pool in scenario["pools"].values():
        pool.setdefault("carbon", None)
    for pool in record["topology"]["pools"].values():
        pool.setdefault("rates", {})
    for policy in scenario["policies"].values():
        policy.setdefault("job_forecaster", None)
    for errors in record["predictor_errors"]:
        errors.setdefault("answered_share", None)
    for section in ("load_pools", "signals", "movers"):
        scenario.setdefault(section, {})
    return (
        {"answered": {}, "prediction_fit": {}, "plotted": False, "learns_from_ends": False}
        | record
        | {"sources": sources}
    )
