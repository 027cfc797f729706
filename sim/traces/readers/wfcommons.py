"""WfCommons' workflow instances. Each task is a job, which waits for its parents."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from sim import limits
from sim.errors import ContinuumError
from sim.model.reader import Reader, Tables
from sim.model.trace import Ledger, Trace
from sim.scenario.units import Seconds
from sim.traces.readers.table import from_tables
from sim.traces.readers.wfcommons_file import read_workflow
from sim.traces.tables.json_file import start_of


def _json_files(path: Path) -> list[Path]:
    found = set(filter(Path.is_file, path.rglob("[!.]*.[jJ][sS][oO][nN]*")))
    # Not an archive beside its content.
    return sorted(file for file in found if file.with_suffix("") not in found)


def find_files(path: Path) -> list[Path]:
    if not (files := [path] if path.is_file() else list(filter(_is_workflow, _json_files(path)))):
        raise ContinuumError(
            f"{path} holds no .json file in WfFormat. Set `path` to one, or to their folder."
        )
    return files


def _is_workflow(file: Path) -> bool:
    start = start_of(file)
    return start.startswith("{") and '"workflow":{' in start


def recognises(path: Path) -> bool:
    try:
        return _is_workflow(find_files(path)[0])
    except ContinuumError:
        return False


def read_trace(
    path: Path,
    count: Annotated[int, Field(ge=1)] = 1,
    every: Seconds = 0.0,
    features: tuple[str, ...] = (),
    to_replay: bool = True,
) -> Trace:
    """Each workflow is submitted `count` times. The workflows take turns, `every` seconds apart."""
    files = find_files(path)
    workflows = [read_workflow(file) for file in files]
    if count * sum(map(len, workflows)) > limits.JOBS:
        raise ContinuumError(f"{path}: {count:,} times its tasks is over the limit of {limits.JOBS:,} jobs.")
    turns = workflows * count
    rows = pd.concat(turns, ignore_index=True)
    turn = np.repeat(np.arange(len(turns)), list(map(len, turns)))
    prefixes = [f"{number + 1}/" if len(turns) > 1 else "" for number in turn]
    tasks = {
        "job": prefixes + rows["id"],
        "after": [
            "|".join(own + name for name in names)
            for own, names in zip(prefixes, rows["parents"], strict=True)
        ],
        "submit_s": turn * every,
        "duration_s": rows["duration_s"],
        "group": rows["group"],
        "cpu_request": rows["cores"].fillna(1),
        "cpu_use": rows["cpu_percent"] / 100,
        "memory_peak": rows["memory_bytes"] / 2**30,
    }
    skipped = [file.name for file in _json_files(path) if file not in files]
    ledger = Ledger(notes=_notes(rows, skipped))
    return from_tables(Tables(pd.DataFrame(tasks), ledger=ledger), path, features, to_replay)


def _notes(rows: pd.DataFrame, skipped: list[str]) -> list[str]:
    notes = ["The workflows' files are not transferred from task to task."]
    if count := rows["cores"].isna().sum():
        notes.append(f"{count:,} tasks have no core count. Each requests one core.")
    if count := rows["memory_bytes"].isna().sum():
        notes.append(f"{count:,} tasks have no memoryInBytes. They use no memory in a replay.")
    if (rows["memory_bytes"].dropna() < 2**20).mean() > 0.5:
        notes.append("Most tasks have under 1 MB in memoryInBytes. The file may have KB in that field.")
    if skipped:
        notes.append(f"{len(skipped):,} JSON files hold no workflow and are not read, such as {skipped[0]}.")
    return notes


READER = Reader(read_trace, find_files, recognises)
