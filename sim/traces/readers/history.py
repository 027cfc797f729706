"""The history database that `continuum data collect` fills: pods as a trace, and devices as recordings."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.reader import Reader
from sim.model.recording import Recording
from sim.model.trace import Ledger, RecordingSet, Trace, in_order, with_defaults
from sim.scenario.sources import DeviceHistory
from sim.traces.measured_series import with_usage
from sim.traces.unmeasured import alike, requested_use

APPLICATION, FORMAT = int.from_bytes(b"CtSm"), 1
"""SQLite's `application_id` and `user_version`."""
SHORTEST = 10
"""Samples in a recording."""
NOTICED_S = 120
"""Monitoring that is running lists a new pod within this time."""

# A pod that was deleted while it ran has no completion time. It ended when it was last seen running, provided
# that monitoring went on to see other pods.
_PODS = """
WITH watched AS (SELECT DISTINCT time_s FROM pod_samples WHERE running)
SELECT *, coalesce(ended_s, CASE WHEN running_s + :step IN watched THEN running_s END) AS end_s
FROM pods ORDER BY created_s, namespace, pod, uid
"""
# A sample stands for the step that ends at its time. Names are used again, so it is joined with each pod of
# its name that may have run in that step.
_SAMPLES = """
SELECT namespace, pod, uid, time_s, cpu, memory, memory_peak FROM pods JOIN pod_samples USING (namespace, pod)
WHERE time_s > started_s AND time_s < coalesce(ended_s, running_s + :step) + :step
    AND coalesce(cpu, memory, memory_peak) IS NOT NULL
"""
POD = ["namespace", "pod", "uid"]


@contextmanager
def connect(path: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """With `create`, a new or empty file is let through for the caller to set up."""
    # Readers too take write access where they can, since they may have to undo a killed writer's last step.
    address = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=60)) as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if application != APPLICATION and (tables or not create):
                raise ContinuumError(f"{path} is not a history database. `continuum data collect` makes one.")
            if application == APPLICATION and version != FORMAT:
                raise ContinuumError(
                    f"{path} has format {version}, but this version of continuum-sim reads format {FORMAT}."
                )
            yield database
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise ContinuumError(
            f"{path} cannot be used as a history database: {error.__cause__ or error}."
        ) from error


def step_of(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT step_s FROM settings").fetchone()[0])


def family(pod: str) -> str:
    """A pod's name less the hashes and numbers that controllers append, which recurring pods share."""
    return re.sub(r"(-([bcdfghjklmnpqrstvwxz2456789]{5,10}|\d+))+$", "", pod)


def read_trace(path: Path, match: str = "*") -> Trace:
    """Each pod that has ended is a job of one instance."""
    with connect(path) as database:
        step = step_of(database)
        rows = pd.read_sql(_PODS, database, params={"step": step})
        samples = pd.read_sql(_SAMPLES, database, params={"step": step})
    if rows.empty:
        raise ContinuumError(f"{path} holds no pods. They come from Prometheus with kube-state-metrics.")
    rows = rows.astype(dict.fromkeys(rows.columns.difference(POD), float))
    rows["job"] = rows["namespace"] + "/" + rows["pod"]
    unusable = {
        "not matched": [not fnmatchcase(name, match) for name in rows["job"]],
        "created before it was monitored": ~(rows["listed_s"] - rows["created_s"] <= NOTICED_S + step),
        "never started": rows["started_s"].isna(),
        "failed": rows["failed"] > 0,
        "not seen to end": ~(rows["end_s"] >= rows["started_s"]),
    }
    ledger = Ledger()
    for reason, which in pd.DataFrame(unusable).items():
        rows = ledger.drop("pods", rows, which[rows.index], str(reason))
    if rows.empty:
        raise ContinuumError(f"{path} has no usable pod: {_reasons(ledger, 'pods')}.")
    again = rows.groupby("job").cumcount()
    tasks = with_defaults(
        rows.assign(
            job=rows["job"].where(again == 0, rows["job"] + "#" + (again + 1).astype(str)),
            submit_s=rows["created_s"],
            ended_s=rows["end_s"],
            duration_s=rows["end_s"] - rows["started_s"],
            user=rows["namespace"],
            group=rows["pod"].map(family),
        )
    )
    samples = _own_samples(samples, rows, step, ledger)
    trace = _with_samples(Trace(tasks, alike(tasks, requested_use(tasks)), ledger), samples, step)
    tasks = trace.tasks
    remarks = {
        "were deleted while running, and end when they were last seen.": rows["ended_s"].isna(),
        "request neither CPU nor memory.": tasks["cpu_request"] + tasks["memory_request"] == 0,
        "have no CPU samples. A replay takes their use to equal the request.": tasks["cpu_use"].isna(),
        "have no memory samples. A replay takes their use to equal the request.": tasks["memory_peak"].isna(),
        "have GPUs, whose use is not collected. A replay takes it to equal the request.": tasks["gpu_request"]
        > 0,
    }
    ledger.notes += [f"{which.sum():,} pods {remark}" for remark, which in remarks.items() if which.any()]
    return in_order(trace)


def _own_samples(samples: pd.DataFrame, pods: pd.DataFrame, step: int, ledger: Ledger) -> pd.DataFrame:
    """In order, each with the `row` of its pod, and the time from that pod's start at which its step begins."""
    key = ["namespace", "pod", "time_s"]
    samples = samples.astype(dict.fromkeys(samples.columns.difference(POD), float))
    samples["mixed"] = samples.duplicated(key, keep=False)
    samples = samples.merge(pods[[*POD, "started_s", "end_s"]].assign(row=np.arange(len(pods))), on=POD)
    samples = samples[samples["time_s"] < samples["end_s"] + step]
    if count := len(samples[samples["mixed"]].drop_duplicates(key)):
        ledger.notes.append(f"{count:,} samples may mix two pods of one name, and count for neither.")
    samples = samples.assign(time_s=samples["time_s"] - step - samples["started_s"])
    return samples[~samples["mixed"]].sort_values(["row", "time_s"])


def _with_samples(trace: Trace, samples: pd.DataFrame, step: int) -> Trace:
    """A replay holds each step's peak of memory, since that is what kills. The tasks keep the measured mean."""
    peaks = samples.assign(memory=samples[["memory", "memory_peak"]].max(axis=1))
    trace = with_usage(trace, peaks, step_s=float(step))
    mean = samples.groupby("row")["memory"].mean().reindex(trace.tasks.index)
    return replace(trace, tasks=trace.tasks.assign(memory_use=mean))


def read_recordings(source: DeviceHistory) -> RecordingSet:
    """One recording for each unbroken stretch of a device's samples."""
    with connect(source.path) as database:
        step = step_of(database)
        rows = pd.read_sql("SELECT * FROM device_samples ORDER BY device, time_s", database)
    if rows.empty:
        raise ContinuumError(f"{source.path} holds no samples of devices.")
    ledger, table = Ledger(), "device_samples"
    features = tuple(dict.fromkeys(("cpu", "memory", *source.features)))
    matched = [name for name in rows["device"].unique() if fnmatchcase(name, source.match)]
    rows = ledger.drop(table, rows, ~rows["device"].isin(matched), "not matched")
    for name in (*features, "cores"):
        rows = ledger.drop(table, rows, rows[name].isna(), f"no {name}")
    missing_s = rows.groupby("device")["time_s"].diff() - step
    rows = rows.assign(stretch=(~(missing_s <= source.gap)).cumsum())
    short = rows.groupby("stretch")["time_s"].transform("size") < SHORTEST
    rows = ledger.drop(table, rows, short, f"fewer than {SHORTEST} samples in a row")
    if rows.empty:
        raise ContinuumError(f"{source.path} has no usable recording: {_reasons(ledger, table)}.")
    recordings = []
    for device, samples in rows.groupby("device"):
        for number, (_, stretch) in enumerate(samples.groupby("stretch"), start=1):
            name = f"{device}#{number}" if number > 1 else str(device)
            recordings.append(_recording(name, stretch, features, step))
    if filled := sum(map(len, recordings)) - len(rows):
        ledger.notes.append(
            f"{filled:,} missing samples, in gaps of up to {source.gap:g} s, repeat the one before."
        )
    if cuts := len(recordings) - rows["device"].nunique():
        ledger.notes.append(f"{cuts:,} longer gaps each start a new recording.")
    return RecordingSet(tuple(recordings), ledger)


def _recording(name: str, samples: pd.DataFrame, features: tuple[str, ...], step: int) -> Recording:
    times = samples["time_s"].to_numpy()
    latest = np.searchsorted(times, np.arange(times[0], times[-1] + 1, step), "right") - 1
    values, cores = samples[list(features)].to_numpy(float)[latest], float(samples["cores"].max())
    values[:, 0] = values[:, 0].clip(0, cores)  # a scrape's jitter can put a rate just above the cores
    return Recording(name, values, features, float(step), cores)


def _reasons(ledger: Ledger, table: str) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in ledger.dropped[table].items())


def recognises(path: Path) -> bool:
    with connect(path):
        return True


READER = Reader(read_trace, recognises=recognises)
