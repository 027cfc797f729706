"""Harm that the matched metric may not show. On too few devices, any metric can be had by giving up some jobs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sim.engine.history import SET_ASIDE, WAITING
from sim.study import criteria
from sim.study.comparison import MORE_DROPPED, SLIGHT
from sim.study.store import Store, read_table

OTHER_JOBS = "meets other jobs"


class Fates:
    """What became of the jobs of one run. Ids are the same on a pool of any size."""

    def __init__(self, store: Store, run: str, closes_s: float) -> None:
        """`closes_s` is the end of the measured window."""
        folder = store.run_folder(run)
        self.jobs = read_table(folder / "jobs.parquet").set_index("id")
        stages = read_table(file)["id"] if (file := folder / "stages.parquet").exists() else ()
        segments = read_table(folder / "segments.parquet", ["id", "start_s", "end_s", "ended_by"])
        last = segments.sort_values(["end_s", "start_s"], kind="stable").drop_duplicates("id", keep="last")
        self.served = set(last.loc[last["ended_by"].isin(["completed", "end of run"]), "id"])
        """The jobs that ran to their end or the run's, those of the warm-up included."""
        begun = set(segments.loc[segments["start_s"] < closes_s, "id"])
        self.earlier = (begun & self.served) - {*self.jobs.index, *stages}
        """The warm-up's jobs that were served. No table of jobs shows it if one of them is dropped."""

    def ids(self, column: str, *values: object) -> set[int]:
        return set(self.jobs.index[self.jobs[column].isin(values)])

    @property
    def given_up(self) -> dict[str, set[int]]:
        return {
            "rejects jobs": self.ids("state", "rejected"),
            "lets jobs fail": self.ids("state", "failed"),
            "starves jobs": self.ids("reason", WAITING, SET_ASIDE) | self.ids("starved", True),
        }


def to_jobs(own: Fates, reference: Fates) -> Iterator[str]:
    """Job by job, so that no job can be given up in exchange for another."""
    if own.ids("starved", False) != reference.ids("starved", False):
        yield OTHER_JOBS
    excused = set().union(*reference.given_up.values())
    yield from (harm for harm, jobs in own.given_up.items() if jobs - excused)
    if reference.earlier - own.served - own.ids("starved", True):
        yield "drops jobs of the warm-up"
    if "down_h" in own.jobs and _beyond_a_point(own, reference, "down_h", "life_h"):
        yield "leaves services down"


def _beyond_a_point(own: Fates, reference: Fates, missed: str, wanted: str) -> bool:
    return bool((own.jobs[missed].sub(reference.jobs[missed]) / own.jobs[wanted] > MORE_DROPPED).any())


def to_workloads(own: pd.DataFrame, reference: pd.DataFrame, asked: dict[str, str]) -> Iterator[str]:
    """From a row for each run and workload. `asked` says of each column whether it is `matched` or `bounded`."""
    if criteria.more_undone(criteria.undone(own), criteria.undone(reference), ()):
        yield "leaves more undone"
    columns = ["wait_mean_s", "completion_mean_s", "cpu_unserved_share"]
    new, old = (rows[columns].astype(float).groupby(rows["workload"]).mean() for rows in (own, reference))
    wait_s, completion_s, unserved = (new - old).to_numpy().T
    # Squeezing jobs in empties any queue, so a wait counts only if the time has not moved into the running.
    if any(name.startswith("wait_") and how == "matched" for name, how in asked.items()):
        judged = any(name.startswith("completion_") for name in asked)
        if not judged and (completion_s - np.maximum(wait_s, 0) > SLIGHT * old["completion_mean_s"]).any():
            yield "slows jobs down"
    if "cpu_unserved_share" not in asked and (unserved > MORE_DROPPED).any():
        yield "leaves services short of CPU"
