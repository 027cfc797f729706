"""Reading one job's way from the decision logs."""

from pathlib import Path

import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.report.results import Results


def explain(
    folder: str | Path, job: str | int, *, policy: str | None = None, by_id: bool = False
) -> pd.DataFrame:
    """The decision log of the jobs of one name, in each run of a results folder. `job_id` tells them apart.

    `job` is read as an id if no job has that name, or with `by_id`.
    """
    results, job = Results(folder), str(job)
    if policy is not None and policy not in results.policies:
        raise ContinuumError(f"There is no policy '{policy}'. {suggest(policy, results.policies)}")
    runs = results.summary[["run", "policy", "seed", "window_s", *results.swept]].drop_duplicates("run")
    named, numbered = [], []
    for run_id in runs.loc[(runs["policy"] == policy) | (policy is None), "run"]:
        log = _decisions(results, run_id)
        ids = log.loc[log[["id", "job_id"]].astype(str).eq(job).any(axis=1), "job_id"]
        named.append(log[(log["job"] == job) & (not by_id)])
        numbered.append(log[log["job_id"].isin(ids)])
    for logs in (named, numbered):
        if any(map(len, logs)):
            return runs.merge(pd.concat(logs).sort_values("job_id", kind="stable"), on="run")
    raise ContinuumError(
        f"No run in {folder} has a job {'with the id ' * by_id}'{job}'. Names and ids are in each run's jobs.parquet."
    )


def _with_overheads(results: Results, run: str) -> pd.DataFrame:
    """The decision log, and from the segments each phase in which a job paid for starting, pausing or moving."""
    log = results.table(run, "decisions")
    if not results.records[run]["metrics"]["whole"].get("overhead_h"):
        return log
    segments = results.table(run, "segments")
    paid = segments[segments["phase"].isin(["start", "save", "restore"]) | (segments["migration"] != "")]
    paid = paid[paid["end_s"] > paid["start_s"]].drop_duplicates(["id", "start_s"])
    why = [f"for {seconds:.4g} s" for seconds in paid["end_s"] - paid["start_s"]]
    phases = paid.assign(time_s=paid["start_s"], event=paid["phase"], why=why)[log.columns].astype(
        log.dtypes.to_dict()
    )
    return pd.concat([log, phases]).sort_values("time_s", kind="stable", ignore_index=True)


def _decisions(results: Results, run: str) -> pd.DataFrame:
    """A run's log, with each job's id in jobs.parquet. A workflow's stages have ids of their own, but one name."""
    if not results.records[run]["configuration"]["decisions"]:
        raise ContinuumError("These runs kept no decision log. Run them again with --set decisions=true.")
    log, job = _with_overheads(results, run), ["workload", "job"]
    first = pd.concat([log, results.table(run)[[*job, "id"]]]).groupby(job)["id"].transform("min")
    return log.assign(job_id=log["id"].where(log["stage"] == "", first.to_numpy()[: len(log)]), run=run)
