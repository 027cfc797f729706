"""Philly's official `cluster_job_log`: a JSON list of jobs, each with its attempts."""

import math
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict

from sim.errors import ContinuumError
from sim.model.trace import Ledger
from sim.traces.tables.json_file import checked, read_json
from sim.traces.tables.table_reader import check_usable

Time = Annotated[datetime | None, BeforeValidator(lambda given: None if given in ("", "None") else given)]


class Server(BaseModel):
    gpus: list[Any]


class Attempt(BaseModel):
    start_time: Time = None
    end_time: Time = None
    detail: list[Server]


class LoggedJob(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    jobid: str
    submitted_time: Time
    attempts: list[Attempt]
    status: str | None = None
    user: str | None = None
    vc: str | None = None


def read_log(file: Path, ledger: Ledger) -> pd.DataFrame:
    """The jobs whose whole run is known, whatever their status."""
    jobs = checked(read_json(file), list[LoggedJob], file)
    if not jobs:
        raise ContinuumError(f"{file} has no jobs.")
    rows = pd.DataFrame(map(_row, jobs))
    unusable = {
        "repeats a job id": rows["job"].duplicated(),
        "no submit time": rows["submit_s"].isna(),
        "never started": rows["attempts"] == 0,
        "still running at the log's end": rows["ended_s"].isna(),
        "an attempt lacks a time, or ends before it starts": rows["duration_s"].isna(),
        "no run time": rows["duration_s"] == 0,
        "no GPUs": rows["instances"] == 0,
    }
    for reason, which in unusable.items():
        rows = ledger.drop(file.name, rows, which[rows.index], reason)
    check_usable(file, rows, ledger, file.name)
    _note(rows, ledger)
    return rows.assign(ended_s=np.maximum(rows["ended_s"], rows["submit_s"] + rows["duration_s"]))


def _row(job: LoggedJob) -> dict[str, Any]:
    spans = [_seconds(attempt.end_time) - _seconds(attempt.start_time) for attempt in job.attempts]
    counts = (sum(len(server.gpus) for server in attempt.detail) for attempt in job.attempts)
    cards = [count for count in counts if count]
    return {
        "job": job.jobid,
        "submit_s": _seconds(job.submitted_time),
        "duration_s": sum(span if span >= 0 else math.nan for span in spans),
        "ended_s": _seconds(job.attempts[-1].end_time if job.attempts else None),
        "instances": cards[0] if cards else 0,
        "user": job.user or "",
        "role": job.vc or "",
        "status": job.status or "unknown",
        "attempts": len(job.attempts),
        "resized": len(set(cards)) > 1,
    }


def _seconds(time: datetime | None) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else math.nan


def _note(rows: pd.DataFrame, ledger: Ledger) -> None:
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(rows["status"]).most_common())
    ledger.notes.append(f"Every job is replayed to its end, whatever its status: {statuses}.")
    if count := (rows["attempts"] > 1).sum():
        ledger.notes.append(
            f"{count:,} jobs had several attempts. Each runs once, for the sum of their times."
        )
    if count := rows["resized"].sum():
        ledger.notes.append(f"{count:,} jobs' attempts differ in their number of GPUs. The first counts.")
