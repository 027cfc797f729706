"""What differs between stored results and the same study done again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.study.results import Results
from sim.study.statistics import NOISE

_COLUMNS = ["where", "figure", "stored", "again"]
_ANSWERS = {"capacity": "capacity.csv", "tune": "trials.csv"}
"""By command, the table that holds its answer."""


@dataclass(frozen=True, eq=False)
class Reproduction:
    """How a study came out when it was done again."""

    compared: int
    """How many figures both have."""
    differences: pd.DataFrame
    """A row for each `figure` that differs: `where` it is, its `stored` value, and its value when done `again`."""
    changes: list[str]
    """What has changed that may explain a difference: data, the simulator or a library."""
    gaps: list[str]
    """What could not be compared."""

    @property
    def same(self) -> bool:
        """Whether every figure came out the same, to 8 digits."""
        return self.differences.empty and self.compared > 0


def compare(stored: Results, again: Results, command: str, versions: tuple[Any, Any]) -> Reproduction:
    """Runs are paired by policy, replicate and sweep point, since a new library changes every id."""
    old, new = (_figures(results, command) for results in (stored, again))
    shared = {figure for _, figure in new or old}
    rows = [
        (*key, value, new.get(key, "missing"))
        for key, value in old.items()
        if key[1] in shared and not _equal(value, new.get(key, "missing"))
    ]
    failures = [f"A run failed this time: {error}" for error in again.runs["error"].dropna().unique()[:3]]
    lacking = sorted({figure for (_, figure), value in old.items() if pd.notna(value)} - shared)
    gaps = failures + [f"Not worked out again: {', '.join(lacking)}."] * bool(lacking)
    if absent := int((stored.runs["status"] != "done").sum()):
        gaps.append(f"{absent} of {len(stored.runs)} runs had no stored result to compare with.")
    changes = [*_changed(_hashes(stored), _hashes(again), "The data {0} has changed."), *_versions(*versions)]
    compared = sum(key[1] in shared and bool(pd.notna(value)) for key, value in old.items())
    return Reproduction(compared, pd.DataFrame(rows, columns=_COLUMNS), changes, gaps)


def _figures(results: Results, command: str) -> dict[tuple[str, str], Any]:
    """By where each figure is, and its name."""
    found: dict[tuple[str, str], Any] = {}
    points = results.runs.groupby(["policy", "seed", "window_s"]).cumcount() + 1
    for table, scope in ((results.summary, []), (results.workloads, ["workload"]), (results.tiers, ["tier"])):
        # A swept path differs between machines, so a point goes by its place in the sweep.
        labels = ["run", "policy", "seed", "window_s", *results.swept]
        named = table.merge(results.runs[labels].assign(point=points)) if len(table) else table
        keys = ["policy", "seed", *["window_s"] * bool(results.runs["window_s"].any())]
        keys += ["point"] * bool(results.swept) + scope
        found |= _cells(named, keys, [*labels, "point"])
    if command in _ANSWERS and (file := results.folder / _ANSWERS[command]).exists():
        found |= _answer(file)
    return found


def _answer(file: Path) -> dict[tuple[str, str], Any]:
    table = pd.read_csv(file, dtype={"policy": str})
    keys = [key for key in ("trial", "policy", "seed", "window_s") if key in table]
    cells = _cells(table, keys, ["runs", "error"])
    return {(f"{file.name}, {where}", figure): value for (where, figure), value in cells.items()}


def _cells(table: pd.DataFrame, keys: list[str], ignored: list[str]) -> dict[tuple[str, str], Any]:
    return {
        (where, str(figure)): value
        for row in table.to_dict("records")
        for where in [", ".join(f"{key} {row[key]}" for key in keys)]
        for figure, value in row.items()
        if figure not in keys and figure not in ignored
    }


def _equal(old: Any, new: Any) -> bool:
    if isinstance(old, str) or isinstance(new, str):
        return bool(old == new)
    return bool(np.isclose(old, new, rtol=NOISE, atol=NOISE, equal_nan=True))


def _hashes(results: Results) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for record in results.records.values():
        for key, files in record["data_hashes"].items():
            found.setdefault(f"of {key}", set()).update(files.values())
    return found


def _changed(old: Mapping[str, Any], new: Mapping[str, Any], sentence: str) -> Iterator[str]:
    return (sentence.format(name, it, new[name]) for name, it in old.items() if new.get(name, it) != it)


def _versions(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """A library that is gone cannot matter, since the runs did without it."""
    return _changed(old, new, "{0} was {1}, and is now {2}.")


def paths_in(value: Any) -> Iterator[str]:
    """The absolute paths in a run's stored configuration."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)
    elif isinstance(value, str) and Path(value).is_absolute():
        yield value
