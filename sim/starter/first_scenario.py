"""A first scenario for a trace. It opens with what was understood, and marks each doubt."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from sim.errors import ContinuumError
from sim.model.devices import GPU_GB
from sim.model.trace import Trace
from sim.scenario.sources import LargestInstance, TaskTable
from sim.starter.first_pools import USUAL_DEVICE, SizedPool, size_pools
from sim.starter.summary import summary
from sim.starter.table import table_keys
from sim.starter.yaml_text import comment, inline
from sim.traces.inspect import section
from sim.traces.readers import swf
from sim.traces.recognising import source_of
from sim.traces.sources import locate, trace_source
from sim.traces.spanning import spanned

MOST_CORES, MOST_GB = 256, 2**14
"""No ordinary node has more."""


def write_scenario(path: Path, out: Path | None, source: str | None, keys: dict[str, Any]) -> Path:
    """`keys` are further keys of the workload, as `--set` gives them."""
    path = locate("", path)
    out = out or Path(f"{path.resolve().name.partition('.')[0] or 'scenario'}.yaml")
    if out.exists():
        raise ContinuumError(f"{out} exists already. Delete it, or choose another name with --out.")
    source = source or source_of(path)
    workload = section("workloads", source, path, keys)
    found, doubts = table_keys(workload) if isinstance(workload, TaskTable) else ({}, {})
    workload = section("workloads", source, path, keys | found)
    trace = trace_source(workload, 1).load()
    understood = list(summary(trace))
    given = workload.model_dump(mode="json", exclude_unset=True) | {"source": _from(out, source)}
    for table in (given, *map(given.get, ("usage", "profiles", "pairs", "items"))):
        if table and table.get("path"):
            table["path"] = _relative(Path(table["path"]), out)
    if not workload.span and (node := _usual_node(trace)):
        trace, given["span"] = spanned(trace, LargestInstance(**node)), node
        doubts["span"] = "the trace gives no size of a node, so larger jobs run on several of this size"
    if trace.tasks["memory_request"].max() > MOST_GB:
        doubts["path"] = "no node has as much memory as the largest job asks for. Check its unit"
    pools = size_pools(trace, workload.service, swf.max_procs(path) if source == "swf" else None)
    lines = [
        comment(f"What `continuum init` understood of {path.name}:"),
        *(comment(f"  {line}") for line in (*understood, _cluster(pools))),
        "",
        *_workload(given, doubts, trace),
        "",
        *_pools(pools, workload.service),
        "",
        "# time: {train: 0.3}  # predictors learn as jobs end. This would train them first, on 30% of the jobs",
        "",
        *_policies(trace, workload.service),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return out


def to_check(scenario: Path) -> list[str]:
    """The figures with which a first scenario opens, and then its doubtful lines."""
    lines = scenario.read_text(encoding="utf-8").splitlines()
    doubtful = [f"  {line.strip()}" for line in lines if "  # GUESS: " in line]
    return [line[2:] for line in takewhile(bool, lines)] + ["Check these lines:"] * bool(doubtful) + doubtful


def _usual_node(trace: Trace) -> dict[str, int]:
    """Its size in each resource of which some instance asks for more than a node has."""
    cores, _, gpus = map(int, USUAL_DEVICE)
    node = {"cores": cores} if trace.tasks["cpu_request"].max() > MOST_CORES else {}
    return node | ({"gpus": gpus} if trace.tasks["gpu_request"].max() > gpus else {})


def _relative(path: Path, scenario: Path) -> str:
    return Path(os.path.relpath(path.resolve(), scenario.resolve().parent)).as_posix()


def _from(scenario: Path, reader: str) -> str:
    file, _, function = reader.rpartition(":")
    return f"{_relative(Path(file), scenario)}:{function}" if file.endswith(".py") else reader


def _workload(keys: dict[str, Any], doubts: dict[str, str], trace: Trace) -> Iterator[str]:
    def line(key: str, value: Any) -> str:
        return f"{key}: {inline(value)}" + (f"  {comment(f'GUESS: {doubts[key]}')}" if key in doubts else "")

    yield from ("workloads:", "  jobs:")
    yield from (
        f"    {line(key, keys[key])}" for key in dict.fromkeys(("source", "path", *keys)) if key != "columns"
    )
    if "columns" in keys:
        yield "    columns:  # our name: the file's name and unit"
        yield from (f"      {line(ours, column)}" for ours, column in keys["columns"].items())
    yield "    # load: 0.9  # overlays or thins the trace until it asks for this share of the cluster"
    if "needs" in trace.tasks and "items" not in keys:
        yield "    # items: {size: 8 GB, setup: 20 s}  # without this, what jobs need on their devices costs nothing"
    unused = [f"Columns not used: {', '.join(names)}" for names in trace.ledger.unused.values()]
    yield from (f"    {comment(note)}" for note in (*trace.ledger.notes, *unused))


def _cluster(pools: list[SizedPool]) -> str:
    cores, gb, gpus = np.sum([pool.devices * pool.device for pool in pools], axis=0)
    origin = "from the header's MaxProcs" if pools[0].recorded else "made up to fit"
    nodes = sum(pool.devices for pool in pools)
    return f"Cluster, {origin}: nodes {nodes:,}, cores {cores:,.0f}, GPUs {gpus:,.0f}, memory {gb:,.0f} GB"


def _pools(pools: list[SizedPool], service: bool) -> Iterator[str]:
    if not pools[0].recorded:
        aim = "services have free capacity at their peak" if service else "jobs queue at the busiest times"
        yield f"# These devices are sized so that {aim}. Put your own cluster in their place."
    yield "pools:"
    for pool in pools:
        cores, memory, gpus = map(int, pool.device)
        keys = {
            "count": pool.devices,
            "cores": cores,
            "memory": f"{memory} GB",
            "gpus": gpus,
            "gpu_type": pool.gpu_type,
            "gpu_memory": f"{pool.gpu_memory} GB" * (pool.gpu_memory > GPU_GB),
        }
        yield f"  # Jobs ask for {pool.load:.0%} of its scarcest resource on average, and {pool.peak_load:.0%} at most."
        if pool.peak_load <= 1 and not (service or pool.recorded):
            yield "  # So they may never queue, but a smaller pool would not hold the largest job. Set a `load`."
        name = re.sub(r"\W+", "-", f"nodes {pool.gpu_type.lower()}".strip())
        yield f"  {name}: {inline({key: value for key, value in keys.items() if value})}"


def _policies(trace: Trace, service: bool) -> Iterator[str]:
    yield "policies:  # `continuum list` names the others"
    yield "  requests: {scheduler: user-request}  # each job gets what it asked for"
    if trace.usage:
        yield "  resized: {scheduler: right-size, forecaster: recent-peak}  # allocations follow the use"
    elif trace.tasks[["cpu_use", "memory_peak", "gpu_use"]].notna().any(axis=None):
        yield "  predicted: {scheduler: predicted-size, predictor: history}  # each gets what jobs like it have used"
    if not service:
        yield "  shortest: {scheduler: shortest-first, predictor: history}  # by predicted duration"
    yield "baseline: requests"
