"""A job's steps (.batch, .extern, .0): the rows on which Slurm records what the job used."""

import pandas as pd

from sim.traces.readers.sacct.records import Records, first_known

_ID = r"\d+(_\d+|_\[.*|\+\d+)?(\.[\w+]+)?|\d[\d_+]*\.?\w*\+"
_JOBS_ONLY = ("Partition", "User", "UID")
"""Fields that sacct leaves empty on a step."""


def can_tell_steps(records: Records) -> bool:
    return records.has("JobID", "JobIDRaw") or _unowned(records) is not None


def _unowned(records: Records) -> pd.Series | None:
    """The rows that lack what only a job has, if the file has any such field filled in."""
    empty = (records.cells.filter(_JOBS_ONLY) == "").all(axis=1)
    return None if empty.all() else empty


def find_jobs(records: Records) -> pd.DataFrame:
    """For each row: its job's `id`, a number as `key` for that id on its cluster, and the `row` of its job.

    That is a job's own row, and NaN for a step whose job is not in the file.
    """
    ids, step = _ids(records)
    # A cut id names no job, but a step stands right below its job.
    if (nameless := step & (ids.str.endswith("+") | (ids == ""))).any():
        ids = ids.mask(nameless).ffill().fillna("")
    key = pd.factorize(records.text("Cluster") + "/" + ids if records.has("Cluster") else ids)[0]
    # An id that comes again is another run, with its own steps below it.
    rows = ids.index.to_series().mask(step)
    if step.any():
        rows = rows.groupby(key).ffill().groupby(key).bfill()
    return pd.DataFrame({"id": ids, "key": key, "row": rows})


def _ids(records: Records) -> tuple[pd.Series, pd.Series]:
    """Each row's id without its step, and whether it is a step."""
    if (like_step := _unowned(records)) is None:
        like_step = records.text("NTasks", "MaxRSS") != ""
    if not records.has("JobID", "JobIDRaw"):
        return records.cells.index.to_series().astype("str").mask(like_step, ""), like_step
    name = "JobID" if records.has("JobID") else "JobIDRaw"
    cells = records.text(name)
    records.refuse(name, ~cells.str.fullmatch(_ID), "is not a job's id, such as 17, 17_3, 17+1 or 17.batch.")
    ids = cells.str.replace(r"\..*", "", regex=True)
    waiting = ids.str.contains("[", regex=False)
    cut = ids.str.endswith("+") & ~waiting
    # The tasks of an array that still wait share a row, and a long list of them ends in dots.
    step = ((ids != cells) & ~waiting) | (
        cut & (like_step | records.text("JobName").isin(["batch", "extern"]))
    )
    records.refuse(name, cut & ~step, "was cut.")
    # A spreadsheet saves the step 17.0 as 17.
    return ids, step | (like_step & (ids == ids.shift()))


def cpu_seconds(jobs: Records, steps: Records, job_of: pd.Series) -> pd.Series:
    """A job's row has the sum over its steps."""
    own = _cpu(jobs)
    unsummed = steps.only(job_of.isin(own.index[own.isna()]))
    return first_known(own, _cpu(unsummed).groupby(job_of).sum().reindex(own.index))


def _cpu(records: Records) -> pd.Series:
    if records.has("TotalCPU") or not records.has("UserCPU"):
        return records.durations("TotalCPU")
    return records.durations("UserCPU").add(records.durations("SystemCPU"), fill_value=0)


def peak_per_node(records: Records, job_of: pd.Series, job_nodes: pd.Series) -> pd.Series:
    """In each job's largest step. MaxRSS and AveRSS are peaks of one task, and a node may run many."""
    nodes = first_known(records.count("NNodes", "AllocNodes"), job_of.map(job_nodes))
    tasks, highest = records.count("NTasks"), records.resident("MaxRSS")
    each = first_known(records.only(tasks > 1).resident("AveRSS").reindex(tasks.index), highest)
    peaks = pd.concat([highest, each * tasks / nodes], axis=1).max(axis=1)
    return peaks.groupby(job_of).max().reindex(job_nodes.index)
