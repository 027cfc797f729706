"""A first scenario for a trace, with every guess written into it."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sim.errors import ContinuumError
from sim.model.trace import Trace
from sim.scenario.sources import LargestInstance
from sim.starter.first_pools import USUAL_DEVICE, SizedPool, size_pools
from sim.traces.inspect import section
from sim.traces.recognising import Guess, guess_columns, source_of
from sim.traces.sources import locate, trace_source
from sim.traces.spanning import spanned

_SPAN = "  # GUESS: a larger job runs on several nodes"


def write_scenario(path: Path, out: Path | None, source: str | None, keys: dict[str, Any]) -> Path:
    """`keys` are further keys of the workload, as `--set` gives them."""
    path = locate("", path)
    out = out or Path(f"{path.resolve().name.partition('.')[0] or 'scenario'}.yaml")
    if out.exists():
        raise ContinuumError(f"{out} exists already. Delete it, or choose another name with --out.")
    recognised, source = source is None, source or source_of(path)
    guesses = guess_columns(path) if source == "table" else {}
    if guesses and isinstance(columns := keys.get("columns"), dict):  # they add to the guesses
        keys = {key: value for key, value in keys.items() if key != "columns"}
        keys = {f"columns.{ours}": column for ours, column in columns.items()} | keys
    workload = section("workloads", source, path, _column_keys(guesses, keys) | keys)
    trace = trace_source(workload, 1).load()
    given = workload.model_dump(mode="json", exclude_unset=True, exclude={"source", "path", "columns"})
    if usage := given.get("usage"):
        usage["path"] = _relative(Path(usage["path"]), out)
    if not workload.span and trace.tasks["gpu_request"].max() > (cards := int(USUAL_DEVICE[2])):
        trace, given["span"] = spanned(trace, LargestInstance(gpus=cards)), {"gpus": cards}
    lines = [
        f"# A first scenario for {_comment(path.name)}. Check each line marked GUESS, then `continuum run` it.",
        "",
        "workloads:",
        "  jobs:",
        f"    source: {_value(_from(out, source))}" + "  # GUESS, from the file's content" * recognised,
        f"    path: {_value(_relative(path, out))}",
        *(
            f"    {key}: {_value(value)}" + _SPAN * (key == "span" and not workload.span)
            for key, value in given.items()
        ),
        *_columns(workload, guesses),
        "    # load: 0.9  # overlays or thins the trace until it asks for this share of the cluster",
        *(f"    # {_comment(note)}" for note in trace.ledger.notes),
        *(f"    # Columns not used: {_comment(', '.join(names))}" for names in trace.ledger.unused.values()),
        "",
        *_pools(size_pools(trace, workload.service), workload.service),
        "",
        "# time: {train: 0.3}  # predictors learn as jobs end. This would train them first, on 30% of the jobs",
        "",
        *_policies(trace, workload.service),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return out


def _relative(path: Path, scenario: Path) -> str:
    return Path(os.path.relpath(path.resolve(), scenario.resolve().parent)).as_posix()


def _from(scenario: Path, reader: str) -> str:
    file, _, function = reader.rpartition(":")
    return f"{_relative(Path(file), scenario)}:{function}" if file.endswith(".py") else reader


def _column_keys(guesses: dict[str, Guess], keys: dict[str, Any]) -> dict[str, Any]:
    return {
        f"columns.{ours}": guess.column.model_dump(exclude_none=True)
        for ours, guess in guesses.items()
        if f"columns.{ours}" not in keys
    }


def _columns(workload: Any, guesses: dict[str, Guess]) -> Iterator[str]:
    if workload.source == "table" and workload.columns:
        yield "    columns:  # our name: the file's name and unit"
        for ours, column in workload.columns.items():
            guess, why = guesses.get(ours), ""
            if guess and guess.column == column:
                why = "  # GUESS, from its name" + "; the file does not give the unit" * guess.unit_assumed
            yield f"      {ours}: {_value(column.model_dump(exclude_none=True))}{why}"


def _pools(pools: list[SizedPool], service: bool) -> Iterator[str]:
    aim = "services have room at their peak" if service else "jobs queue at the busiest times"
    yield f"# GUESS: a trace does not say what it ran on. These devices are sized so that {aim}."
    yield "pools:"
    for pool in pools:
        cores, memory, gpus = map(int, pool.device)
        keys = {
            "count": pool.devices,
            "cores": cores,
            "memory": f"{memory} GB",
            "gpus": gpus,
            "gpu_type": pool.gpu_type,
        }
        yield f"  # Jobs ask for {pool.load:.0%} of its scarcest resource on average, and {pool.peak_load:.0%} at most."
        if pool.peak_load <= 1 and not service:
            yield "  # So they may never queue, but a smaller pool would not hold the largest job. Set a `load`."
        name = re.sub(r"\W+", "-", f"nodes {pool.gpu_type.lower()}".strip())
        yield f"  {name}: {_value({key: value for key, value in keys.items() if value})}"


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


def _value(value: Any) -> str:
    """In YAML, on one line. A text is quoted unless it can be nothing else."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_value(key)}: {_value(each)}' for key, each in value.items())}}}"
    return yaml.safe_dump(
        [value], default_flow_style=True, width=math.inf, default_style=_style(value)
    ).strip()[1:-1]


def _style(value: Any) -> str | None:
    return '"' if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*|\d+ GB", value) else None


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
