"""From sacct's records to a trace. Each run of a job is a job, and each of its nodes an instance."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from sim import limits
from sim.errors import ContinuumError
from sim.model.columns import FEATURE
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.scenario.table_file import plain
from sim.traces.readers.sacct import job_steps
from sim.traces.readers.sacct.fields import EXPORT, KILLED, OUTCOME, UNFINISHED
from sim.traces.readers.sacct.layout import find_file, read_fields
from sim.traces.readers.sacct.records import Records, first_known
from sim.traces.readers.sacct.resizes import with_resizes_joined
from sim.traces.readers.table import note_features
from sim.traces.tables.table_reader import check_usable
from sim.traces.unmeasured import alike, requested_use

LISTS = ("AllocTRES", "ReqTRES")
OUT_OF_MEMORY = "OUT_OF_MEMORY"
ARRIVAL = ("Submit", "Eligible")


def read_trace(
    path: Path,
    format: str | tuple[str, ...] = (),
    day_first: bool | None = None,
    shards: Annotated[int, Field(ge=1)] | None = None,
    features: tuple[str, ...] = (),
    to_replay: bool = True,
) -> Trace:
    """`format` names the fields of a file that has no header, as sacct's own option does.

    `shards` is the number of shards, or of MPS shares, into which the cluster divides a GPU.
    """
    if late := [name for name in features if OUTCOME.fullmatch(plain(name))]:
        raise ContinuumError(f"'{late[0]}' is not known at submission. Take it off the list of `features`.")
    file, ledger = find_file(path), Ledger()
    named = format.split(",") if isinstance(format, str) else format
    records = Records(file, read_fields(file, named, features), day_first)
    _check_fields(records, to_replay, ledger)
    jobs = _once_each(file, _with_shards(_jobs(records, features, ledger), shards, ledger), ledger)
    ran = _with_requests(file, _that_ran(file, jobs, ledger), to_replay, ledger)
    ledger.weigh(jobs["elapsed"].mask(jobs["state"] == "REVOKED"), jobs["cores"], jobs["gpus"], ran.index)
    ran = ran.assign(run=_run_numbers(ran))
    _note_assumptions(records, ran, ledger)
    tasks = with_defaults(_whole_gpus(_describe(with_resizes_joined(ran, ledger))))
    note_features(tasks, ledger)
    return in_order(Trace(tasks, alike(tasks, requested_use(tasks)), ledger, timed=records.has(*ARRIVAL)))


def _check_fields(records: Records, to_replay: bool, ledger: Ledger) -> None:
    """Without Submit or the cores, a file can still be inspected and scored."""
    has = {
        "JobID": job_steps.can_tell_steps(records),
        "Submit": records.has(*ARRIVAL),
        "Elapsed": records.has("Elapsed", "ElapsedRaw") or (records.has("Start") and records.has("End")),
        "AllocCPUS": records.has("AllocCPUS", "NCPUS", "ReqCPUS", *LISTS),
    }
    if lacks := ", ".join(name for name in has if not has[name]):
        why = f"has no {lacks}, which a replay needs. {EXPORT}"
        if to_replay or not (has["JobID"] and has["Elapsed"]):
            raise ContinuumError(f"{records.file} {why}")
        ledger.notes.append(f"This file can be inspected and scored, but {why}")


def _jobs(records: Records, features: tuple[str, ...], ledger: Ledger) -> pd.DataFrame:
    """One row for each that is no step, with the figures of the whole job."""
    found = job_steps.find_jobs(records)
    job_of = found["row"]
    is_job, table = job_of == job_of.index, records.file.name
    rows = ledger.drop(table, job_of.to_frame(), job_of.isna(), "a step whose job is not in the file")
    ledger.drop(table, rows, ~is_job[rows.index], "a step, folded into its job")
    check_usable(records.file, rows, ledger, table)
    own = records.only(is_job)
    jobs = pd.concat([_times(own), _allocation(own)], axis=1)
    return jobs.assign(
        id=found["id"],
        key=found["key"],
        cluster=own.text("Cluster"),
        user=own.text("User", "UID"),
        name=own.text("JobName"),
        partition=own.text("Partition"),
        cpu_s=job_steps.cpu_seconds(own, records.only(~is_job), job_of[~is_job]),
        peak=job_steps.peak_per_node(records, job_of, jobs["nodes"]),
        **{FEATURE + name: own.feature(name) for name in features},
    )


def _times(jobs: Records) -> pd.DataFrame:
    start, end, state = jobs.times("Start"), jobs.times("End"), jobs.states()
    if jobs.has("Elapsed", "ElapsedRaw"):
        elapsed = first_known(jobs.durations("Elapsed"), jobs.count("ElapsedRaw"))
    else:
        elapsed = end - start - jobs.durations("Suspended").fillna(0)
    # Older versions give a job that is cancelled in the queue a Start, but no resources.
    signs = [name for name in ("AllocNodes", "AllocCPUS", "AllocTRES") if jobs.has(name)]
    no_start = jobs.cells[signs].isin(["", "0"]).any(axis=1) | (start.isna() & jobs.has("Start"))
    waiting = (state == "PENDING") | (no_start & ~(elapsed > 0))
    # Until it is eligible, a job waits for another job, a hold, its begin time or its array's limit.
    submit, eligible = jobs.times("Submit"), jobs.times("Eligible")
    arrival = np.fmax(submit, eligible.mask(eligible > start, start))
    times = {
        "submit": arrival if jobs.has(*ARRIVAL) else 0.0,
        "held": arrival > submit,
        "start": start,
        "end": end,
        "elapsed": elapsed,
        "limit": first_known(jobs.durations("Timelimit"), jobs.count("TimelimitRaw") * 60),
        "state": state,
        "waiting": waiting,
        "running": state.isin(UNFINISHED) | ((state == "") & end.isna() & jobs.has("End")),
    }
    return pd.DataFrame(times)


def _allocation(jobs: Records) -> pd.DataFrame:
    """What each job was given, since that is what others had to wait for. Failing that, what it asked for."""
    given, asked = map(jobs.resources, LISTS)
    cores = first_known(jobs.count("AllocCPUS", "NCPUS"), given["cpu"], jobs.count("ReqCPUS"), asked["cpu"])
    nodes = first_known(
        jobs.count("NNodes", "AllocNodes"), given["node"], jobs.count("ReqNodes"), asked["node"]
    )
    if (too_many := nodes > limits.INSTANCES).any():
        raise ContinuumError(f"{jobs.file}, row {too_many.idxmax()}: over {limits.INSTANCES:,} nodes.")
    memory = first_known(given["mem"], jobs.requested_memory(cores, nodes.fillna(1)), asked["mem"])
    gres = given.where(given[["gpu", "shards"]].sum(axis=1) > 0, asked, axis=0).fillna(0)
    allocation = {"cores": cores, "memory": memory, "gpus": gres["gpu"], "shards": gres["shards"]}
    allocation["shared"] = gres["sliced"] + gres["shards"] > 0
    return pd.DataFrame(allocation | {"nodes": nodes.fillna(1), "counted": nodes.notna()})


def _with_shards(jobs: pd.DataFrame, shards: int | None, ledger: Ledger) -> pd.DataFrame:
    if shards:
        return jobs.assign(gpus=jobs["gpus"].mask(jobs["shards"] > 0, jobs["shards"] / shards))
    if count := (jobs["shards"] > 0).sum():
        ledger.notes.append(
            f"{count:,} jobs hold shards or MPS shares of a GPU, which a replay leaves out. sacct does not say how "
            "many of them make one GPU: set the workload's `shards` to that number, from gres.conf."
        )
    return jobs


def _once_each(file: Path, jobs: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A job is in every export whose window it touches. The copy that has ended counts."""
    copies = _sharing_an_id(jobs).sort_values("running", kind="stable")
    repeated = copies.duplicated(["key", "submit", "start", "elapsed"]) | (
        copies.duplicated(["key", "submit", "start"]) & copies["running"]
    )
    return ledger.drop(file.name, jobs, repeated.reindex(jobs.index, fill_value=False), "repeats a job")


def _that_ran(file: Path, jobs: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A job that failed or was cancelled held its nodes as any other did, so it stays."""
    jobs = ledger.drop(file.name, jobs, jobs["state"] == "REVOKED", "ran on another cluster")
    jobs = ledger.drop(file.name, jobs, jobs["waiting"], "never started")
    resized = (jobs["state"] == "RESIZING") & jobs["key"].isin(jobs["key"][jobs["running"]])
    jobs = ledger.drop(file.name, jobs, jobs["running"] | resized, "still running")
    jobs = ledger.drop(file.name, jobs, ~(jobs["elapsed"] > 0), "no run time")
    return ledger.drop(file.name, jobs, jobs["submit"].isna(), "no submit time")


def _run_numbers(jobs: pd.DataFrame) -> pd.Series:
    """Each record of an id is a new run, unless it goes on from one that ended as RESIZING."""
    records = _sharing_an_id(jobs).sort_values(["submit", "start"])
    begins = records.groupby("key")["state"].shift() != "RESIZING"
    return begins.groupby(records["key"]).cumsum().reindex(jobs.index, fill_value=1)


def _sharing_an_id(jobs: pd.DataFrame) -> pd.DataFrame:
    keys = jobs["key"].to_numpy()
    return jobs.loc[np.bincount(keys)[keys] > 1]


def _with_requests(file: Path, jobs: pd.DataFrame, to_replay: bool, ledger: Ledger) -> pd.DataFrame:
    """A job without a request would pass for a free one. So it goes, or memory does if most jobs lack it."""
    if to_replay or jobs["cores"].notna().any():
        jobs = ledger.drop(file.name, jobs, jobs["cores"].isna(), "no cores")
    check_usable(file, jobs, ledger, file.name)
    if jobs["memory"].notna().mean() >= 0.5:
        return ledger.drop(file.name, jobs, jobs["memory"].isna(), "no memory request")
    ledger.notes.append("Most jobs have no memory in ReqMem or AllocTRES, so a replay leaves memory out.")
    return jobs.assign(memory=np.nan, peak=np.nan if to_replay else jobs["peak"])


def _describe(jobs: pd.DataFrame) -> pd.DataFrame:
    nodes, elapsed = jobs["nodes"], jobs["elapsed"]
    ended = jobs["end"].fillna(jobs["start"] + elapsed)
    described = {
        "job": _names(jobs),
        "submit_s": jobs["submit"],
        # Local time may have been put back meanwhile.
        "ended_s": np.fmax(ended, jobs["submit"] + elapsed),
        "duration_s": elapsed,
        "duration_request": jobs["limit"],
        "instances": nodes,
        "cpu_request": jobs["cores"] / nodes,
        "memory_request": jobs["memory"] / nodes,
        "gpu_request": jobs["gpus"] / nodes,
        "shared": jobs["shared"],
        "cpu_use": jobs["cpu_s"] / elapsed / nodes,
        # Slurm samples memory, and so misses the peak that gets a job killed.
        "memory_peak": np.fmax(jobs["peak"], (jobs["memory"] / nodes).where(jobs["state"] == OUT_OF_MEMORY)),
        "user": jobs["user"],
        "group": (jobs["user"] + "/" + jobs["name"]).str.removeprefix("/").where(jobs["name"] != "", ""),
        "role": jobs["partition"],
    }
    return pd.DataFrame(described).join(jobs.filter(regex=f"^{FEATURE}"))


def _names(jobs: pd.DataFrame) -> pd.Series:
    """The components 17+0 and 17+1 are tasks of the job 17. If it is requeued, its next run is `17 #2`."""
    names = jobs["id"].str.replace(r"\+\d+$", "", regex=True)
    if jobs["cluster"].nunique() > 1:
        names = jobs["cluster"] + "/" + names
    runs = jobs["run"]
    return names + (" #" + runs[runs > 1].astype("str")).reindex(names.index, fill_value="")


def _whole_gpus(tasks: pd.DataFrame) -> pd.DataFrame:
    """Three GPUs on two nodes are two on one and one on the other, and so two tasks. Shares stay as they are."""
    shared, tasks = tasks["shared"], tasks.drop(columns="shared")
    gpus = tasks["gpu_request"]
    if not (fuller := (gpus % 1 * tasks["instances"]).round().mask(shared, 0)).any():
        return tasks
    more = tasks.assign(instances=fuller, gpu_request=np.ceil(gpus))[fuller > 0]
    fewer = tasks.assign(
        instances=tasks["instances"] - fuller, gpu_request=gpus.mask(fuller > 0, np.floor(gpus))
    )
    return pd.concat([more, fewer]).sort_index(kind="stable").reset_index(drop=True)


def _note_assumptions(records: Records, jobs: pd.DataFrame, ledger: Ledger) -> None:
    held = jobs["cores"] * (jobs["elapsed"] + 1)
    counted = {
        "have no number of nodes (NNodes), and are taken to run on one.": ~jobs["counted"],
        "arrive when they became Eligible, which was after they were submitted.": jobs["held"],
        "are later runs of a requeued job, or reuse its id. Each is a job of its own.": jobs["run"] > 1,
        "ran out of memory, so their peak is at least their request.": jobs["state"] == OUT_OF_MEMORY,
        "hold MIG slices or shards, which count as shares of a GPU.": jobs["shared"] & (jobs["gpus"] > 0),
        "have no TotalCPU. A replay keeps their cores busy.": jobs["cpu_s"].isna(),
        "have no MaxRSS. A replay takes their request.": jobs["peak"].isna() & jobs["memory"].notna(),
        "were killed, so their TotalCPU may leave out child processes.": jobs["state"].isin(KILLED)
        & jobs["cpu_s"].notna(),
        "used more cores than they were given.": jobs["cpu_s"] > held,
        "peak above their memory request.": jobs["peak"] * jobs["nodes"] > jobs["memory"],
        "hold GPUs, which a replay keeps busy.": jobs["gpus"] > 0,
    }
    ledger.notes += [f"{which.sum():,} jobs {note}" for note, which in counted.items() if which.any()]
    if records.has("Submit") and not records.has("Eligible"):
        ledger.notes.append(
            "It has no Eligible, so a job that was held or waited for another arrives too early."
        )
    if not records.has(*LISTS):
        ledger.notes.append("It has no AllocTRES, so no job has GPUs.")
    if not records.has("State", "End"):
        ledger.notes.append("It has no State or End, so every job is taken to have ended.")
    if records.has("MaxRSS") and not records.has("NTasks"):
        ledger.notes.append("It has no NTasks, so a node's peak memory is taken to be that of one task.")
