"""`continuum data collect`: from monitoring servers into the history database, a piece at a time."""

import re
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.live import client_libraries
from sim.live.database import KEYS, Database
from sim.scenario import yaml_file
from sim.scenario.units import quantity
from sim.traces.readers.history import connect

if TYPE_CHECKING:
    from sim.live.netdata import Netdata
    from sim.live.prometheus import Prometheus

PIECE = 1000
"""Steps in one query and one transaction. Prometheus allows 11,000, but also limits a query's samples."""
SETTLE_S = 120
"""Samples may arrive this late, so the next collection reads the newest ones again."""
FIRST_S = 86_400


def collect(
    path: str | Path,
    *,
    prometheus: str | None = None,
    netdata: str | Sequence[str] = (),
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    step: str | float | None = None,
    queries: Mapping[str, str | None] | str | Path | None = None,
    token: str | None = None,
    ca_file: str | Path | None = None,
    timeout: str | float = 30,
    progress: Callable[[float], None] | None = None,
) -> pd.DataFrame:
    """Add what the history database at `path` lacks. Returns each server's new rows, and what was `empty`.

    `since` and `until` are dates, in UTC unless they say otherwise, or durations before now. `since`
    defaults to the start of the server's earlier collections, else to a day before `until`. `queries`, a
    mapping or a YAML file, replaces some of the PromQL. A server that fails does not stop the others.
    """
    with client_libraries("Collecting"):
        from sim.live.netdata import Netdata
        from sim.live.prometheus import Prometheus
        from sim.live.server import Server

    now, path = time.time(), Path(path).expanduser()
    first, last = _moment("since", since, now), min(_moment("until", until, now) or now, now)
    step_s = None if step is None else duration("step", step)
    if step_s and step_s % 1:
        raise ContinuumError("step: it must be a whole number of seconds.")
    if first is not None and first >= last:
        raise ContinuumError("since: it must lie before `until`, and in the past.")
    if ca_file and not Path(ca_file).is_file():
        raise ContinuumError(f"There is no file {ca_file}.")
    access = token, Path(ca_file) if ca_file else None, duration("timeout", timeout)
    readers: list[Prometheus | Netdata] = [
        Netdata(Server("Netdata", url, *access))
        for url in ([netdata] if isinstance(netdata, str) else netdata)
    ]
    if prometheus is not None:
        readers.insert(0, Prometheus(Server("Prometheus", prometheus, *access), _overrides(queries)))
    if not readers:
        raise ContinuumError("Give the address of a Prometheus server, or of one or more Netdata agents.")
    path.parent.mkdir(parents=True, exist_ok=True)
    rows, failures = [], []
    with connect(path, create=True) as connection:
        database = Database(connection, int(step_s) if step_s else None)
        for index, reader in enumerate(readers):
            new, pieces = Counter[str](), _pieces(database, reader.key, first, last)
            try:
                with closing(reader.server):
                    for done, (after, end) in enumerate(pieces, start=1):
                        settled = min(end, int(now - SETTLE_S) // database.step_s * database.step_s)
                        new.update(
                            database.store(
                                _read(reader, after, end, database.step_s), reader.key, after, settled
                            )
                        )
                        if progress:
                            progress((index + done / len(pieces)) / len(readers))
            except ContinuumError as error:
                failures.append(str(error))
            counts = {table: new[table] for table in KEYS}
            rows.append(
                {"server": reader.server.url, **counts, "empty": sorted(reader.empty) if pieces else []}
            )
    if failures:
        raise ContinuumError("\n".join(failures))
    return pd.DataFrame(rows)


def _read(reader: "Prometheus | Netdata", after: int, until: int, step: int) -> dict[str, pd.DataFrame]:
    try:
        return reader.read(after, until, step)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ContinuumError(f"{reader.server.name} gave an answer of an unknown form.") from error


def _pieces(database: Database, server: str, first: float | None, last: float) -> list[tuple[int, int]]:
    """The spans (after, until] to ask for. Their ends are multiples of the step, whenever we are run."""
    step = database.step_s
    if first is None:
        earlier = [after for after, _ in database.collected(server) if after < last]
        first = earlier[0] if earlier else last - FIRST_S
    if (last - first) / step > limits.SAMPLES or first < 1e9:
        raise ContinuumError(
            f"since: it must lie after 2001, and within {limits.SAMPLES:,} steps of `until`."
        )
    return [
        (start, min(start + PIECE * step, until))
        for after, until in database.missing(server, int(first) // step * step, int(last) // step * step)
        for start in range(after, until, PIECE * step)
    ]


def duration(name: str, given: str | float) -> float:
    try:
        seconds = quantity("duration", given)
    except ValueError as error:
        raise ContinuumError(f"{name}: {error}") from error
    if not 0 < seconds <= FIRST_S:
        raise ContinuumError(f"{name}: it must be above 0, and a day at most.")
    return seconds


def _moment(name: str, given: str | datetime | None, now: float) -> float | None:
    if given is None:
        return None
    try:
        if isinstance(given, str) and re.fullmatch(r"([\d.]+\s*[a-z]+\s*)+", given.strip()):
            return now - quantity("duration", given)
        date = given if isinstance(given, datetime) else datetime.fromisoformat(given)
    except (ValueError, TypeError) as error:
        raise ContinuumError(
            f"{name}: write a date like 2025-03-01T12:00, or a time ago like 6h, not '{given}'."
        ) from error
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _overrides(queries: Mapping[str, str | None] | str | Path | None) -> Mapping[str, str | None]:
    given: object = queries
    if isinstance(queries, str | Path):
        try:
            given = yaml_file.parse(Path(queries).read_text(encoding="utf-8-sig"), str(queries))[0]
        except (OSError, UnicodeDecodeError) as error:
            raise ContinuumError(f"{queries} cannot be read as a UTF-8 text file.") from error
    if not isinstance(given, Mapping | None):
        raise ContinuumError(f"{queries} must map names, such as device.cpu, to PromQL.")
    return given or {}
