"""A results folder. A run's folder appears whole or not at all, and only a new run of the same id replaces it."""

import json
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from filelock import FileLock

from sim.errors import ContinuumError
from sim.storage import atomic, write_text
from sim.study import migration

FORMAT = 1
MANIFEST = "experiment.json"
TABLES = ("jobs", "timeline", "queue", "devices")
"""Those that every run has."""
_RECORD = (
    *("policy", "oracle", "configuration", "versions", "sources", "owner_hours", "measured_s", "metrics"),
    *("trained_on", "predictor_errors", "distributions", "waits_by_gang_size", "queue_quarters", "topology"),
)
_OURS = (MANIFEST, "evaluation.json", ".lock")
_REPLACED = (
    *("figures", "tables", "scores", "models", "report.html", "evaluation.html"),
    *(f"{name}.csv" for name in ("summary", "workloads", "tiers", "comparison", "waits", "predictor_errors")),
    *(
        f"{name}.csv"
        for name in ("predictors", "distributions", "predictions", "forecasters", "states", "forecasts")
    ),
)


def to_json(value: object) -> str:
    """Strict JSON, with null for NaN."""

    def clean(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: clean(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [clean(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(clean(value), default=str, ensure_ascii=False)


def unreadable(path: Path) -> str:
    """What is wrong with a stored file, and how to get it back."""
    state = "damaged" if path.exists() else "missing"
    if path.parent.parent.name == "runs":
        return f"{path} is {state}. Remove the folder {path.parent}, and do `continuum run` again."
    command = "evaluate" if path.name == "evaluation.json" or path.parent.name == "scores" else "run"
    return f"{path} is {state}. {'Remove it, and do' if path.exists() else 'Do'} `continuum {command}` again."


def read_json(path: Path, *keys: str, newest: int = FORMAT) -> dict[str, Any]:
    """A stored record, which must have these `keys`."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        newer = content["format"] > newest
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise ContinuumError(unreadable(path)) from error
    if newer:
        raise ContinuumError(f"{path} has format {content['format']}, which needs a newer continuum-sim.")
    if not content.keys() >= set(keys):
        raise ContinuumError(unreadable(path))
    return content


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table: pd.DataFrame = file.read(columns).to_pandas()
        return table
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # which one depends on where the damage lies
        raise ContinuumError(unreadable(path)) from error


class Store:
    def __init__(self, folder: Path, reuse: bool = False) -> None:
        """With `reuse` it trusts the stored runs of users' plugins."""
        self.folder, self._reuse = folder, reuse
        self._met: set[str] = set()
        self.redone = 0
        """How many stored runs it has not trusted."""

    def renew(self, runs: Iterable[str]) -> None:
        """Set aside what earlier commands stored for these runs, so that no report shows it even if this one fails.

        With `reuse`, take back what was set aside and has not been replaced.
        """
        for run in set(runs) - self._met:
            self._met.add(run)
            with suppress(FileNotFoundError):  # another command has just moved it
                if self._reuse and not self.has(run):
                    self._set_aside(run).rename(self.run_folder(run))
                elif not self._reuse and self.has(run):
                    shutil.rmtree(self._set_aside(run), ignore_errors=True)
                    self._set_aside(run).parent.mkdir(exist_ok=True)
                    self.run_folder(run).rename(self._set_aside(run))
            self.redone += not self._reuse and self._set_aside(run).is_dir()

    def would_keep(self, run: str, built_in: bool) -> bool:
        """Whether `renew` would leave this run done."""
        return (built_in or self._reuse) and (self.has(run) or self._set_aside(run).is_dir())

    def _claim(self) -> None:
        """Refuse a folder in which a report would replace files that are not an earlier report's."""
        if not any((self.folder / mark).exists() for mark in _OURS):
            for name in _REPLACED:
                if (path := self.folder / name).is_file() or any(path.glob("*")):
                    raise ContinuumError(
                        f"{self.folder} is not a results folder, and its {name} would be replaced. Choose another."
                    )

    def run_folder(self, run: str) -> Path:
        return self.folder / "runs" / run

    def has(self, run: str) -> bool:
        return (self.run_folder(run) / "run.json").is_file()

    def manifest(self) -> dict[str, Any]:
        if not (self.folder / MANIFEST).is_file():
            lost = " Do that command again to restore it." * (self.folder / "runs").is_dir()
            raise ContinuumError(
                f"{self.folder} holds no results of `continuum run`: it has no {MANIFEST}.{lost}"
            )
        return read_json(
            self.folder / MANIFEST, "name", "description", "policies", "baseline", "swept", "runs"
        )

    def record(self, run: str) -> dict[str, Any]:
        return migration.upgraded(
            read_json(self.run_folder(run) / "run.json", *_RECORD, newest=migration.FORMAT)
        )

    def tables(self, run: str, record: Mapping[str, Any]) -> dict[str, Path]:
        """The files of the tables that a run has, or should have."""
        folder, logged = self.run_folder(run), ["decisions"] * record["configuration"]["decisions"]
        names = [*TABLES, *logged, *(file.stem for file in folder.glob("*.parquet"))]
        return {name: folder / f"{name}.parquet" for name in names}

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        write_text(self.folder / MANIFEST, to_json({"format": FORMAT, **manifest}))

    def add(self, run: str, files: Mapping[str, bytes]) -> None:
        if self.run_folder(run).is_dir() and not self.has(run):
            shutil.rmtree(self.run_folder(run))  # a copy that was broken off
        try:
            with atomic(self.run_folder(run)) as draft:
                draft.mkdir()
                for name, content in files.items():
                    (draft / name).write_bytes(content)
        except OSError:
            if not self.has(run):  # otherwise another command has just stored the same run
                raise
        self._failure(run).unlink(missing_ok=True)
        shutil.rmtree(self._set_aside(run), ignore_errors=True)

    def add_failure(self, run: str, error: str) -> None:
        write_text(self._failure(run), to_json({"format": FORMAT, "id": run, "error": error}))

    def error(self, run: str) -> str | None:
        return read_json(self._failure(run), "error")["error"] if self._failure(run).is_file() else None

    def take_from(self, other: "Store", run: str) -> None:
        """A shard's run replaces one that is not the same, as after an edit to something that a plugin reads."""
        if other.has(run) and not (self.has(run) and self.record(run) == other.record(run)):
            for table in other.tables(run, other.record(run)).values():
                read_table(table)  # so that damage is not copied, and is named where it lies
            Store(self.folder).renew([run])
            self.add(run, {file.name: file.read_bytes() for file in other.run_folder(run).iterdir()})
        elif not self.has(run) and (error := other.error(run)):
            self.add_failure(run, error)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lets one command at a time write the tables and the page. The system frees it if that command dies."""
        self._claim()
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield

    def _set_aside(self, run: str) -> Path:
        return self.folder / "outdated" / run

    def _failure(self, run: str) -> Path:
        return self.folder / "failed" / f"{run}.json"
