"""One run's stored tables as plain arrays. For a thousand runs, DataFrames would take longer than all the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sim.errors import ContinuumError
from sim.metrics.job_table import REQUESTS
from sim.metrics.measures import RESOURCES
from sim.model.arrays import Floats, Ints, Mask
from sim.report.study import pool_capacity
from sim.study.store import unreadable

Columns = dict[str, NDArray[Any]]
KILLS = ("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions")
_OF_JOBS = (
    *("id", "workload", "job", "stage", "instances", *REQUESTS, "service", "state", "reason"),
    *("submit_s", "start_s", "end_s", "deadline_s", "wait_s", "missed_deadline", *KILLS),
)
_OF_SEGMENTS = (
    *("id", "workload", "job", "stage", "attempt", "device", "instances", "start_s", "end_s", "phase"),
    *("ended_by", *RESOURCES, "cpu_demand", "peak_memory", "gpu_demand", "work_s", "busy_s"),
)


@dataclass(frozen=True)
class Devices:
    """Each array has a row for each device, in the order of the pools."""

    name: NDArray[Any]
    pool: NDArray[Any]
    tier: NDArray[Any]
    capacity: Floats
    known: Mask
    """Whether the capacity is the device's own. Earlier releases stored only a pool's total, which is shared evenly."""
    overcommit: Floats


class StoredRun:
    """Each table is read when it is first wanted."""

    def __init__(self, folder: Path, record: dict[str, Any]) -> None:
        self.folder, self.record = folder, record
        self.window_s: list[float] = record["measured_s"]

    def table(self, name: str, columns: Iterable[str] | None = None) -> Columns:
        """Those of the columns that the table has."""
        file = self.folder / f"{name}.parquet"
        try:
            with pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False) as stored:
                table = stored.read(columns and list(columns), use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise ContinuumError(unreadable(file)) from error
        found = dict(zip(table.column_names, table.columns, strict=True))
        del table  # so that each column is freed once it has been converted
        return {key: _as_array(found.pop(key)) for key in list(found)}

    @cached_property
    def jobs(self) -> Columns:
        return self.table("jobs", _OF_JOBS)

    @cached_property
    def stages(self) -> Columns:
        return self.table("stages", _OF_JOBS)

    @cached_property
    def unserved(self) -> Columns | None:
        return self.table("unserved") if (self.folder / "unserved.parquet").exists() else None

    @cached_property
    def segments(self) -> Columns | None:
        """With each one's device as its `number` too. None if there are none, as in the first release."""
        if not (self.folder / "segments.parquet").exists():
            return None
        found = self.table("segments", _OF_SEGMENTS)
        numbers = {name: number for number, name in enumerate(self.devices.name)}
        number: Ints = np.fromiter(map(numbers.__getitem__, found["device"]), np.int64, len(found["id"]))
        return found | {"number": number} if len(number) else None

    @cached_property
    def devices(self) -> Devices:
        stored = self.table("devices", ("device", "pool", "tier", *RESOURCES))
        pools, given = self.record["topology"]["pools"], self.record["configuration"]["pools"]

        def by_device(of_pools: list[Any]) -> NDArray[Any]:
            return np.repeat(of_pools, [pool["devices"] for pool in pools.values()], axis=0)

        if own := "cpu" in stored:
            capacity = np.column_stack([stored[resource] for resource in RESOURCES])
        else:
            capacity = by_device([pool_capacity(pool) / pool["devices"] for pool in pools.values()])
        known = by_device([own or not (given[name]["preset"] or given[name]["source"]) for name in pools])
        overcommit = by_device([given[name]["overcommit"] for name in pools])
        return Devices(stored["device"], stored["pool"], stored["tier"], capacity, known, overcommit)


def _as_array(column: pa.ChunkedArray) -> NDArray[Any]:
    """Equal texts share one object."""
    if not pa.types.is_large_string(column.type):
        return np.asarray(column.to_numpy())
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return np.asarray(coded.dictionary.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()])


def row_of(table: Columns, row: int) -> dict[str, Any]:
    return {name: values.item(row) for name, values in table.items()}


def allocations(segments: Columns, rows: Ints | Mask | slice = slice(None)) -> Floats:
    """The cores, GB and GPUs that these segments held, over all their instances."""
    sizes = np.column_stack([segments[resource][rows] for resource in RESOURCES])
    return np.asarray(sizes * segments["instances"][rows, None])
