"""Microsoft's Philly cluster (Jeon et al., ATC 2019), as its log or a table of jobs. Each GPU is an instance."""

from pathlib import Path

import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.readers.philly_log import read_log
from sim.traces.tables.delimited import has_columns, only_file
from sim.traces.tables.json_file import start_of
from sim.traces.tables.own_columns import SERIAL_DAYS
from sim.traces.tables.table_reader import TableReader, check_usable
from sim.traces.unmeasured import alike, requested_use

KINDS = {"timestamp": "time", "duration": "number", "num_gpus": "number", "cluster": "text"}
TABLE, LOG, ARCHIVE = "*.[cC][sS][vV]*", "**/cluster_job_log*", "trace-data.tar.gz"


def find_file(path: Path) -> Path:
    """In a folder that has both, the table."""
    if not any(has_columns(file, *KINDS) for file in path.glob(TABLE)):
        if any(path.glob(LOG)):
            return only_file(path, LOG, "cluster_job_log")
        if path.name == ARCHIVE or (path / ARCHIVE).exists():
            raise ContinuumError(f"{path}: unpack {ARCHIVE}, and set `path` to its cluster_job_log.")
    return only_file(path, TABLE, "cluster_job_log or .csv")


def recognises(path: Path) -> bool:
    try:
        file = find_file(path)
        return has_columns(file, *KINDS) or all(
            f'"{key}":' in start_of(file) for key in ("jobid", "attempts")
        )
    except ContinuumError:
        return False


def read_trace(path: Path) -> Trace:
    file, ledger = find_file(path), Ledger()
    is_json = ".json" in file.suffixes or start_of(file).startswith(("[{", "[]", '{"'))
    rows = read_log(file, ledger) if is_json else _read_table(file, ledger)
    tasks = with_defaults(rows.assign(gpu_request=1.0))
    ledger.notes.append("This trace has no cores, memory or use. A replay keeps each job's GPUs busy.")
    return in_order(Trace(tasks, alike(tasks, requested_use(tasks)), ledger))


def _read_table(file: Path, ledger: Ledger) -> pd.DataFrame:
    reader = TableReader(file, KINDS, list(KINDS))
    rows = reader.read()
    cards = rows["num_gpus"]
    if SERIAL_DAYS[0] < rows["timestamp"].min() <= rows["timestamp"].max() < SERIAL_DAYS[1]:
        why = "may be a spreadsheet's date, counted in days. Write it like 2017-10-07 01:11:39."
        reader.refuse("timestamp", rows["timestamp"].notna(), why)
    reader.refuse("duration", rows["duration"] < 0, "is negative.")
    reader.refuse(
        "num_gpus", (cards < 0) | (cards % 1 > 0) | (cards > limits.INSTANCES), "is no number of GPUs."
    )
    duration = rows["duration"]
    rows = ledger.drop(file.name, rows, rows["timestamp"].isna(), "no submit time")
    rows = ledger.drop(file.name, rows, ~(rows["duration"] > 0), "no run time")
    rows = ledger.drop(file.name, rows, ~(rows["num_gpus"] > 0), "no GPUs")
    check_usable(file, rows, ledger, file.name)
    ledger.weigh(duration, 0, cards, rows.index)
    columns = {"timestamp": "submit_s", "duration": "duration_s", "num_gpus": "instances", "cluster": "user"}
    return rows.rename(columns=columns).assign(job=[str(number) for number in range(1, len(rows) + 1)])


READER = Reader(read_trace, find_file, recognises)
