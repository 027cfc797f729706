"""Working out a user's own metric from the tables that runs have stored."""

import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sim.errors import ContinuumError
from sim.guard import blame
from sim.plugins.fingerprint import source_digest
from sim.scenario.metrics import MetricSpec
from sim.simulation.basis import MODELLED_SHARES
from sim.study.store import Store, read_table

LABELS = (
    *("run", "policy", "seed", "window_s", "workload", "tier"),
    *("oracle", "basis", "modelled_share", *MODELLED_SHARES.values(), "incomplete"),
)
"""The columns of results that are no metrics."""
Values = dict[str, float]
"""A metric in one run: under `whole`, `workload NAME` and `tier NAME`."""
Column = dict[str, Any]
"""As it is stored: the `function`, a hash of its `code`, and its `values` by run."""


def column(name: str, metric: MetricSpec, store: Store, records: Mapping[str, Any]) -> Column:
    code = source_digest(metric.function)
    found = {run: values(name, metric, store, run, record) for run, record in records.items()}
    # JSON has no infinity.
    kept = {run: {k: v if math.isfinite(v) else str(v) for k, v in own.items()} for run, own in found.items()}
    return {"function": metric.name, "code": code, "values": kept}


def values(name: str, metric: MetricSpec, store: Store, run: str, record: Mapping[str, Any]) -> Values:
    files, found = store.tables(run, record), {}
    tables = {key: _table(files, key, run) for key in metric.inputs if key != "measured_s"}
    window = {"measured_s": tuple(record["measured_s"])} if "measured_s" in metric.inputs else {}
    for part, own in _parts(tables, files, record):
        empty = own and not any(map(len, own.values())) and (part != "whole" or list(own) == ["recorded"])
        with blame(f"The metric '{name}' ({metric})", f"on run {run}" + f", {part}" * (part != "whole")):
            found[part] = math.nan if empty else metric({key: it.copy() for key, it in own.items()} | window)
    return found


def _table(files: Mapping[str, Path], name: str, run: str) -> pd.DataFrame:
    if name in files:
        return read_table(files[name])
    if name != "recorded":
        raise ContinuumError(f"Run {run} has no table '{name}'. Do `continuum run` again.")
    return pd.DataFrame(columns=["time_s", "name", "value"]).astype({"time_s": float, "value": float})


def _parts(
    tables: dict[str, pd.DataFrame], files: Mapping[str, Path], record: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, pd.DataFrame]]]:
    """The tables of the run, of each workload and of each tier. What a policy recorded cannot be divided."""
    yield "whole", tables
    for scope in ("workload", "tier"):
        owners = {key: _owners(table, scope, files) for key, table in tables.items() if key != "recorded"}
        for part in record["metrics"][f"{scope}s"]:
            yield f"{scope} {part}", tables | {key: tables[key][own == part] for key, own in owners.items()}


def _owners(table: pd.DataFrame, scope: str, files: Mapping[str, Path]) -> "pd.Series[Any]":
    if scope in table:
        return table[scope]
    return table["device"].map(read_table(files["devices"]).set_index("device")["tier"])


def cells(column: Column, scope: str, table: pd.DataFrame) -> list[float]:
    """For each row of the table of runs, workloads or tiers."""
    parts = [f"{scope} {part}" for part in table[scope]] if scope in table else ["whole"] * len(table)
    rows = zip(table["run"], parts, strict=True)
    return [float(column["values"].get(run, {}).get(part, math.nan)) for run, part in rows]


def merged(manifests: Mapping[Path, Mapping[str, Any]]) -> dict[str, Column]:
    """The columns of several shards as one."""
    columns: dict[str, Column] = {}
    for folder, manifest in manifests.items():
        for name, own in manifest.get("metrics", {}).items():
            if columns.setdefault(name, own)["code"] != own["code"]:
                raise ContinuumError(
                    f"In {folder}, the metric '{name}' comes from other code than in the folders before it. "
                    "Do `continuum run` again for each, which repeats no run."
                )
            columns[name] = own | {"values": columns[name]["values"] | own["values"]}
    return columns


def gaps(columns: Mapping[str, Column], runs: Collection[str]) -> list[str]:
    """Warnings about runs that were finished by a command that was then broken off."""
    return [
        f"The metric '{name}' is missing for {count} runs. Do `continuum run` again to work it out."
        for name, column in columns.items()
        if (count := len(set(runs) - column["values"].keys()))
    ]
