"""The Standard Workload Format of the Parallel Workloads Archive. Each processor is a one-core instance."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError
from sim.model.columns import FEATURE
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.dependencies import with_dependencies
from sim.traces.tables.delimited import HEAD_BYTES, head_of, only_file
from sim.traces.tables.table_reader import check_usable
from sim.traces.unmeasured import alike, requested_use
from sim.traces.unpacking import open_bytes

FIELDS = (
    *("job", "submit", "wait", "run time", "processors", "CPU time", "used memory"),
    *("requested processors", "requested time", "requested memory"),
    *("status", "user", "group", "executable", "queue", "partition", "preceding job", "think time"),
)
KB_PER_GB = 2**20


def find_file(path: Path) -> Path:
    return only_file(path, "*.[sS][wW][fF]*", ".swf")


def read_trace(path: Path, processors: str = "allocated", requested_time: str = "auto") -> Trace:
    file, ledger = find_file(path), Ledger()
    rows = _read_fields(file, _read_text(file))
    allocated, requested = rows["processors"], rows["requested processors"]
    wanted, other = (allocated, requested) if processors == "allocated" else (requested, allocated)
    rows["processors"] = wanted.where(wanted > 0, other)
    rows = ledger.drop(
        file.name, rows, rows["status"].isin([2, 3, 4]), "a part of a job that has its own row"
    )
    jobs = rows[~rows["job"].duplicated() | rows["job"].isna()]
    rows = ledger.drop(file.name, rows, rows["job"].isna(), "no job number")
    rows = ledger.drop(file.name, rows, rows["submit"].isna(), "no submit time")
    rows = ledger.drop(file.name, rows, ~(rows["run time"] > 0), "no run time")
    whole = rows["processors"].between(1, limits.INSTANCES) & (rows["processors"] % 1 == 0)
    rows = ledger.drop(file.name, rows, ~whole, "no processors")
    _note_sharing(rows, max_procs(file), ledger)
    # A log that records memory is read for its memory, so a job without it would pass for a free one.
    for field in ("requested memory", "used memory"):
        if (rows[field] > 0).mean() >= 0.5:
            rows = ledger.drop(file.name, rows, ~(rows[field] > 0), f"no {field}")
        else:
            rows = rows.assign(**{field: np.nan})
            ledger.notes.append(f"Most jobs have no {field}, so that field is not read.")
    rows = ledger.drop(file.name, rows, rows["job"].duplicated(), "repeats a job")
    check_usable(file, rows, ledger, file.name)
    ledger.weigh(jobs["run time"], jobs["processors"], 0, rows.index)
    user, program = _names(rows["user"]), _names(rows["executable"])
    described = pd.DataFrame(
        {
            "job": _names(rows["job"]),
            "submit_s": rows["submit"],
            "ended_s": rows["submit"] + rows["wait"].fillna(0) + rows["run time"],
            "duration_s": rows["run time"],
            "instances": rows["processors"],
            "cpu_request": 1.0,
            "cpu_use": (rows["CPU time"] / rows["run time"]).clip(upper=1),
            "memory_request": rows["requested memory"] / KB_PER_GB,
            "memory_use": rows["used memory"] / KB_PER_GB,
            "user": user,
            # The same program, run by the same user.
            "group": (user + "/" + program).where(program != "", ""),
            "role": _names(rows["queue"]),
            **_time_limits(rows, requested_time, ledger),
            **_dependencies(rows, ledger),
        }
    )
    tasks = with_defaults(described)
    if unknown := int(tasks["cpu_use"].isna().sum()):
        ledger.notes.append(f"{unknown:,} jobs have no CPU time. A replay keeps their processors busy.")
    trace = Trace(tasks, alike(tasks, requested_use(tasks)), ledger)
    return in_order(with_dependencies(trace, described, described["job"], file))


def max_procs(path: Path) -> int | None:
    """The machine's processors, if the header gives them."""
    with open_bytes(find_file(path)) as stream:
        size = re.search(rb"(?im)(?:^|\r|\xef\xbb\xbf)\s*;\s*MaxProcs:\s*([1-9]\d*)", stream.read(HEAD_BYTES))
    return int(size[1]) if size else None


def _note_sharing(rows: pd.DataFrame, size: int | None, ledger: Ledger) -> None:
    """Jobs shared nodes if together they held more processors than the header says that the machine has."""
    if not size:
        return
    rows = rows[rows["wait"].notna()]
    start, taken = rows["submit"] + rows["wait"], rows["processors"]
    held = pd.concat([taken, -taken]).set_axis(pd.concat([start, start + rows["run time"]]))
    crowded = start.map(held.groupby(level=0).sum().cumsum()) > size
    if crowded.sum() > 0.05 * len(rows):  # a few overlaps are only errors in a log's times
        ledger.notes.append(
            f"Jobs shared nodes: when {crowded.mean():.0%} of them started, more than the machine's "
            f"{size:,} processors were held. Run times are replayed as recorded, with the other jobs' "
            "turns in them, and each processor requests a whole core."
        )


def _time_limits(rows: pd.DataFrame, meaning: str, ledger: Ledger) -> dict[str, pd.Series]:
    """A limit on CPU time does not bound how long a job holds its nodes, so it is only a hint for predictors."""
    requested = rows["requested time"].where(rows["requested time"] > 0)
    if meaning == "wall-clock" or (meaning == "auto" and not _limits_cpu_time(rows, requested)):
        return {"duration_request": requested}
    outrun = (rows["run time"] > requested).sum() / max(requested.count(), 1)
    ledger.notes.append(
        f"The requested time is read as a limit on CPU time, and {outrun:.0%} of jobs run longer than it. No job "
        "has a duration request, and predictors get the limit as the feature cpu_time_request. "
        "`requested_time: wall-clock` makes it the duration request."
    )
    return {FEATURE + "cpu_time_request": requested}


def _limits_cpu_time(rows: pd.DataFrame, requested: pd.Series) -> bool:
    """The format leaves this to a header comment, which has no set form and may be absent. So the jobs decide."""
    known = requested.notna() & rows["CPU time"].notna()
    # Half as long again, and a minute, is more than a wall-clock limit's grace or clean-up.
    outrun = known & (rows["run time"] > 1.5 * requested + 60)
    within = outrun & (rows["CPU time"] <= requested)
    return bool(outrun.sum() > 0.1 * known.sum() and within.sum() > 0.5 * outrun.sum())


def _dependencies(rows: pd.DataFrame, ledger: Ledger) -> dict[str, pd.Series]:
    """The job that each one follows, and the think time from that job's end to this one's submission."""
    preceding = rows["preceding job"].where(rows["preceding job"] > 0)  # jobs are numbered from 1
    # The format allows only a previous job, which also rules out cycles.
    follows = preceding.isin(rows["job"]) & (preceding < rows["job"])
    if lost := int((preceding.notna() & ~follows).sum()):
        ledger.notes.append(
            f"{lost:,} jobs name a preceding job that is not in the log, was dropped or is not an earlier one. "
            "They arrive at their submit time, and wait for no job."
        )
    return {"after": _names(preceding.where(follows)), "delay_s": rows["think time"].where(follows).fillna(0)}


def _names(numbers: pd.Series) -> pd.Series:
    return numbers.round().astype("Int64").astype("str").fillna("")


def _read_text(file: Path) -> str:
    with open_bytes(file) as stream:
        return b"".join(iter(stream.read, b"")).decode("utf-8-sig", "replace")


def _read_fields(file: Path, text: str) -> pd.DataFrame:
    """The eighteen fields, with NaN for -1."""
    rows = []
    for number, line in enumerate(text.splitlines(), start=1):
        if cells := line.partition(";")[0].split():
            if len(cells) != len(FIELDS):
                raise ContinuumError(
                    f"{file}, row {number}: {len(cells)} fields where 18 belong. Comments start with ';'."
                )
            rows.append([_number(cell, file, number, name) for cell, name in zip(cells, FIELDS, strict=True)])
    if not rows:
        raise ContinuumError(f"{file} has no jobs.")
    fields = pd.DataFrame(rows, columns=list(FIELDS))
    return fields.where(fields >= 0)


def _number(cell: str, file: Path, row: int, column: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not abs(value) < 2**53:
        raise ContinuumError(f"{file}, row {row}, column '{column}': '{cell}' is not a plain number.")
    return value


def recognises(path: Path) -> bool:
    rows = (line.split() for line in head_of(find_file(path)) if line.strip()[:1] not in ("", ";"))
    first = next(rows, [])
    return len(first) == len(FIELDS) and all(re.fullmatch(r"-?[\d.]+", cell) for cell in first)


READER = Reader(read_trace, find_file, recognises)
