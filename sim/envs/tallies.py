"""Some metrics, kept up to date from a run's logs at little cost. A reward is the change in them."""

import math
from bisect import bisect_right
from collections import Counter

import numpy as np

from sim.engine.engine import Engine
from sim.engine.logs import JOB, STATES
from sim.model.devices import RESOURCES
from sim.model.rounding import SLIVER_S
from sim.world.spells import SPELL, pieces

COMPLETED, REJECTED = STATES.index("completed"), STATES.index("rejected")


def are_final(engine: Engine) -> bool:
    """Whether the tallies of a run that is over are its metrics. Else they lack what only the metrics work out."""
    world, ended = engine.world, engine.job_log.rows()["id"]
    if world.moves.any() or any(each.trace.workflows for each in world.workloads):
        return False
    for each in world.workloads:
        if world.earlier(each).any():
            return False
        in_time = each.trace.tasks["submit_s"].to_numpy() < world.window_s[1]
        if not np.isin(world.first_id(each) + each.job_of_task[in_time], ended).all():
            return False
    return True


class JobTally:
    """Means over the window's jobs. Until it has ended, each job is taken to count towards each mean."""

    NAMES = ("completion_mean_s", "wait_mean_s", "deadline_miss_share", "killed_share")

    def __init__(self, engine: Engine) -> None:
        world, self._log, self._cluster = engine.world, engine.job_log, engine.cluster
        self._job_of: dict[int, tuple[int, float]] = {}
        """For each counted job or stage by its id: the id of its whole job, and when that was submitted."""
        for workload in world.workloads:
            tasks, first_id = workload.trace.tasks, world.first_id(workload)
            number, submit_s = tasks["number"].to_numpy(), tasks["submit_s"].to_numpy()
            rows = np.unique(workload.job_of_task)
            rows = rows[world.cohort(workload)[rows] & (not workload.source.service)]
            jobs = zip(
                (first_id + number.searchsorted(number[rows])).tolist(), submit_s[rows].tolist(), strict=True
            )
            self._job_of.update(zip((first_id + rows).tolist(), jobs, strict=True))
        self._stages_left = Counter(job for job, _ in self._job_of.values())
        self._submit_s = sorted(dict(self._job_of.values()).values())
        self._submit_sums = [0.0, *np.cumsum(self._submit_s).tolist()]
        self._sums = dict.fromkeys(self.NAMES, 0.0)
        self._counts = dict.fromkeys(self.NAMES, len(self._submit_s))
        self._read, self._ended, self._ended_submit_s = 0, 0, 0.0

    def update(self) -> None:
        for values in self._log.format.iter_unpack(self._log.after(self._read)):
            self._read += 1
            row = dict(zip(JOB.names or (), values, strict=True))
            if counted := self._job_of.get(row["id"]):
                self._add(row, *counted)

    def _add(self, row: dict[str, float], job: int, submit_s: float) -> None:
        sums, counts, completed = self._sums, self._counts, row["state"] == COMPLETED
        sums["wait_mean_s"] += row["wait_s"]
        self._stages_left[job] -= 1
        if self._stages_left[job]:
            return
        self._ended, self._ended_submit_s = self._ended + 1, self._ended_submit_s + submit_s
        timed, late = row["deadline_s"] < math.inf, row["end_s"] > row["deadline_s"] + SLIVER_S
        sums["completion_mean_s"] += completed * (row["end_s"] - submit_s)
        sums["deadline_miss_share"] += timed and (late or not completed)
        sums["killed_share"] += row["memory_kills"] > 0
        counts["completion_mean_s"] -= not completed
        counts["wait_mean_s"] -= row["state"] == REJECTED
        counts["deadline_miss_share"] -= not timed
        counts["killed_share"] -= math.isnan(row["start_s"])

    def figure(self, name: str) -> float:
        total, count = self._sums[name], self._counts[name]
        if name == "completion_mean_s":  # each job that is present adds its time as it passes
            arrived = bisect_right(self._submit_s, now := self._cluster.now)
            if present := arrived - self._ended:
                total += present * now - (self._submit_sums[arrived] - self._ended_submit_s)
        return total / count if count else math.nan


class AllocationTally:
    """One resource's allocation against its demand in the window, over the spells that have ended."""

    def __init__(self, engine: Engine, resource: str) -> None:
        self._log, self._world, self._resource, self._read = engine.spell_log, engine.world, resource, 0
        self._covered_h = self._over_h = self._under_h = 0.0

    @staticmethod
    def names(resource: str) -> list[str]:
        return [f"{resource}_{kind}" for kind in ("fit", "over_allocated_h", "under_allocated_h")]

    def update(self) -> None:
        if not len(spells := np.frombuffer(self._log.after(self._read), SPELL)):
            return
        self._read += len(spells)
        own, since, until, demand, _ = pieces(self._world.usage, spells, *self._world.window_s)
        allocated, demanded = spells[self._resource][own], demand[:, RESOURCES.index(self._resource)]
        hours, covered = spells["instances"][own] * (until - since) / 3600, np.minimum(allocated, demanded)
        self._covered_h += float(hours @ covered)
        self._over_h += float(hours @ (allocated - covered))
        self._under_h += float(hours @ (demanded - covered))

    def figure(self, name: str) -> float:
        if name.endswith("fit"):
            either_h = self._covered_h + self._over_h + self._under_h
            return self._covered_h / either_h if either_h else math.nan
        return self._over_h if "over" in name else self._under_h
