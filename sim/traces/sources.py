"""From a scenario's source to its parsed content, through the cache."""

import inspect
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import pandas as pd

from sim.errors import ContinuumError, PluginError
from sim.guard import blame
from sim.hashing import hashes
from sim.model.reader import Tables
from sim.model.signal import Signal
from sim.model.trace import RecordingSet, Trace
from sim.plugins.fingerprint import source_digest
from sim.plugins.loading import find_reader
from sim.scenario.pools import Pool
from sim.scenario.sources import (
    AnyRecordings,
    AnyWorkload,
    DeviceHistory,
    EdgeTasks,
    Generated,
    Items,
    PiFiles,
    PluginTrace,
    Recordings,
    SampleTable,
    SyntheticServices,
    TaskTable,
    Workflows,
    Workload,
    without_paths,
)
from sim.scenario.surroundings import AnySignal, MoverTable, SignalTable
from sim.storage import atomic, cache_folder, code_version, digest, download_folder, is_built_in, to_cache
from sim.traces.download.fetch import DOWNLOADS
from sim.traces.generators import (
    surroundings,
    synthetic_alibaba,
    synthetic_pi,
    synthetic_requests,
    synthetic_services,
    synthetic_training,
)
from sim.traces.generators.moving_use import with_moving_use
from sim.traces.profiles import read_side_table, with_profiles
from sim.traces.readers import (
    alibaba_2020,
    alibaba_2023,
    history,
    raspberry_pi,
    sample_table,
    table,
    timed_tables,
)
from sim.traces.readers.alibaba_2020_tables import MACHINES, find_tables
from sim.traces.spanning import spanned

T = TypeVar("T")
FOLDERS = {
    "bitbrains": ("bitbrains-rnd", "bitbrains"),
    **dict.fromkeys(("alibaba-genai-pods", "alibaba-genai-requests"), ("alibaba-genai",)),
}
"""Where a source is looked for, if not only under its own name."""
GENERATORS: dict[str, Callable[[Any, int], Trace]] = {
    "synthetic-alibaba": synthetic_alibaba.generate,
    "synthetic-requests": synthetic_requests.generate,
    "synthetic-services": synthetic_services.generate,
    "synthetic-training": synthetic_training.generate,
}


class Source(NamedTuple, Generic[T]):
    """Data that has been found and hashed, but not yet read."""

    options: dict[str, Any]
    files: dict[str, str]
    """The SHA-256 of each file, by the file's name."""
    parse: Callable[[], T]
    built_in: bool = True
    """False for a user's reader, which may open other files too, so that its result is never cached."""

    @property
    def key(self) -> str:
        """A digest of the options and the files' content, which is the same wherever the files lie."""
        return digest(self.options, self.files)

    def load(self) -> T:
        if not (self.files and self.built_in):
            return self.parse()
        path = cache_folder() / "traces" / f"{digest(self.key, code_version(), pd.__version__)}.pickle"
        with suppress(Exception):  # whatever is wrong with a cached copy, parsing again mends it
            cached: T = pickle.loads(path.read_bytes())
            return cached
        content = self.parse()
        to_cache(_store, path, content)
        return content


def _store(path: Path, content: object) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        pickle.dump(content, file, protocol=5)


def locate(source: str, path: Path | None) -> Path:
    if path is not None:
        if not path.exists():
            raise ContinuumError(f"There is no file or folder {path}.")
        return path
    places = [
        Path(root).expanduser() / folder
        for root in (os.environ.get("CONTINUUM_DATA"), download_folder())
        if root
        for folder in FOLDERS.get(source, (source,))
    ]
    for place in places:
        if place.is_dir():
            return place
    remedy = f"Run `continuum data fetch {source}`, or set" if source in DOWNLOADS else "Set"
    raise ContinuumError(
        f"The {source} trace is not in {' or '.join(map(str, places))}. "
        f"{remedy} CONTINUUM_DATA or the source's `path`."
    )


def _options(source: Workload | Recordings) -> dict[str, Any]:
    """The keys that decide what is read, without those that decide how the data is replayed."""
    replayed = {*Workload.model_fields, *Recordings.model_fields}
    return without_paths(source.model_dump(mode="json", exclude=replayed))


def trace_source(source: AnyWorkload, seed: int, to_replay: bool = True) -> Source[Trace]:
    """The trace of a workload that does not arrive at random. `to_replay` is False for scoring or inspecting."""
    found = _as_given(source, seed, to_replay)
    if getattr(source, "moving_use", False):
        found = _then(found, partial(with_moving_use, seed=found.options.get("seed", 0)))
    tables = {key: it for key in ("profiles", "pairs", "items") if (it := getattr(source, key))}
    files = {
        f"{key}: {name}": sha
        for key, it in tables.items()
        if it.path
        for name, sha in hashes(locate(key, it.path)).items()
    }
    described = {
        key: without_paths(it.model_dump(mode="json", exclude={"error"})) for key, it in tables.items()
    }
    found = _then(
        found._replace(files=found.files | files), partial(with_profiles, workload=source), **described
    )
    if source.items and source.items.path:
        found = _then(found, partial(_with_items, source=source.items))
    if largest := source.span:
        found = _then(found, partial(spanned, largest=largest), span=dict(largest))
    return found


def _with_items(trace: Trace, source: Items) -> Trace:
    return replace(
        trace, items=read_side_table(source, ("item",), ["size", "setup", "site"]).set_index("item")
    )


def _then(source: Source[Trace], change: Callable[[Trace], Trace], **options: Any) -> Source[Trace]:
    return source._replace(options=source.options | options, parse=partial(_changed, source.parse, change))


def _changed(parse: Callable[[], Trace], change: Callable[[Trace], Trace]) -> Trace:
    return change(parse())


def _as_given(source: AnyWorkload, seed: int, to_replay: bool) -> Source[Trace]:
    assert not isinstance(source, EdgeTasks | Workflows)
    options = _options(source)
    if isinstance(source, Generated | SyntheticServices):
        seed = seed if source.seed is None else source.seed
        return Source(options | {"seed": seed}, {}, partial(GENERATORS[options["source"]], source, seed))
    return _from_reader(source, options, to_replay)


def _from_reader(source: Workload, options: dict[str, Any], to_replay: bool) -> Source[Trace]:
    name, path = options["source"], locate(options["source"], dict(source)["path"])
    reader = find_reader(source.reader if isinstance(source, PluginTrace) else name)
    keys = {key: value for key, value in source if key in options and key != "source"}
    keys |= {"to_replay": to_replay, "profiles": source.profiles}
    with blame(f"The reader '{name}'", f"on {path}", spare=ContinuumError):
        found = reader.files(path, **_arguments(reader.files, keys))
    files = hashes(*([found] if isinstance(found, Path) else found))
    if isinstance(source, TaskTable) and source.usage:  # the prefix keeps two files of one name apart
        files |= {f"usage: {file}": sha for file, sha in hashes(locate(name, source.usage.path)).items()}
    if not (built_in := is_built_in(inspect.getfile(reader.read) if inspect.isfunction(reader.read) else "")):
        files["the reader's code"] = source_digest(reader.read)
    # A reader that is not told `to_replay` gives one trace, so inspecting and replaying share one import.
    options = options | {"replay": _arguments(reader.read, keys).get("to_replay")}
    return Source(options, files, partial(_read, name, reader.read, path, keys), built_in)


def _arguments(function: Callable[..., Any], keys: dict[str, Any]) -> dict[str, Any]:
    """Those of a workload's `keys` that a reader's function takes."""
    taken = inspect.signature(function).parameters
    every = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    return {
        key: value
        for key, value in keys.items()
        if key in taken or (every and key not in ("to_replay", "profiles"))
    }


def _read(name: str, read: Callable[..., Any], path: Path, keys: dict[str, Any]) -> Trace:
    """A built-in reader makes the `Trace` itself. A user's reader gives tables, which are checked here."""
    with blame(f"The reader '{name}'", f"on {path}", spare=ContinuumError):
        found = read(path, **_arguments(read, keys))
    if isinstance(found, Trace):
        return found
    tables = Tables(found) if isinstance(found, pd.DataFrame) else found
    if not (isinstance(tables, Tables) and isinstance(tables.tasks, pd.DataFrame)):
        raise PluginError(f"The reader '{name}' must return a DataFrame or sim.Tables, not {found!r:.60}.")
    return table.from_tables(tables, path, keys.get("features", ()), keys["to_replay"], keys["profiles"])


def recordings_source(source: AnyRecordings) -> Source[RecordingSet]:
    options = _options(source)
    if isinstance(source, PiFiles):
        path = locate(source.source, source.path)
        files = hashes(*raspberry_pi.find_files(path, source.match))
        parse = partial(raspberry_pi.read_recordings, path, source.match, source.memory)
        return Source(options | {"folder": path.parent.name if path.is_file() else path.name}, files, parse)
    if isinstance(source, SampleTable):
        return Source(
            options, hashes(locate(source.source, source.path)), partial(sample_table.read_samples, source)
        )
    if isinstance(source, DeviceHistory):
        files = hashes(locate(source.source, source.path))
        return Source(options, files, partial(history.read_recordings, source))
    return Source(options, {}, partial(synthetic_pi.generate, source))


def signal_source(name: str, source: AnySignal, seed: int) -> Source[Signal]:
    options = without_paths(source.model_dump(mode="json"))
    if isinstance(source, SignalTable):
        return Source(options, hashes(locate(name, source.path)), partial(timed_tables.read_signal, source))
    seed = seed if source.seed is None else source.seed
    return Source(options | {"seed": seed, "name": name}, {}, partial(surroundings.daily, source, name, seed))


def movers_source(source: MoverTable) -> Source[list[dict[str, Signal]]]:
    files = hashes(*timed_tables.mover_files(locate(source.source, source.path)))
    return Source(
        without_paths(source.model_dump(mode="json")), files, partial(timed_tables.read_movers, source)
    )


def machines_source(pool: Pool) -> Source[pd.DataFrame]:
    path = locate(str(pool.source), pool.path)
    if pool.source == "alibaba-2023":
        file = alibaba_2023.find_file(path, alibaba_2023.NODES)
        return Source({"machines": pool.source}, hashes(file), partial(alibaba_2023.read_machines, file))
    files = hashes(find_tables(path).get(MACHINES, path))
    return Source({"machines": pool.source}, files, partial(alibaba_2020.read_machines, path))
