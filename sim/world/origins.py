"""Where each job's user is. Its input comes from there, and its output goes back there."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats, Ints
from sim.model.devices import Devices
from sim.model.draws import keys
from sim.model.topology import Topology
from sim.world.movers import Mover
from sim.world.workload import Workload


class Origins:
    """Arrays have a row for each task of all workloads, so that a job's id is its row."""

    def __init__(
        self, workloads: Sequence[Workload], devices: Devices, topology: Topology, movers: Sequence[Mover]
    ) -> None:
        self.movers, self._devices, self._topology, self._sites = movers, devices, topology, topology.sites
        site, mover = zip(*map(self._of, workloads), strict=True)
        self.site, self.mover = np.concatenate(site), np.concatenate(mover)
        """The site of a user who stays, and the number of one who moves. Otherwise -1."""
        self.output_gb = np.concatenate(list(map(_outputs, workloads))) * (
            np.maximum(self.site, self.mover) >= 0
        )

    def site_at(self, job: int, time_s: float) -> int:
        """-1 for a job without an origin."""
        mover = self.mover.item(job)
        return int(self.movers[mover].site.at(time_s)) if mover >= 0 else self.site.item(job)

    def position_at(self, job: int, time_s: float) -> Floats | None:
        mover = self.mover.item(job)
        return self.movers[mover].position.at(time_s) if mover >= 0 else None

    def output_of(self, job: int) -> float:
        return float(self.output_gb.item(job))

    def possible_sites(self, job: int) -> Ints:
        mover = self.mover.item(job)
        return self.movers[mover].within if mover >= 0 else self.site[job : job + 1]

    def _of(self, workload: Workload) -> tuple[Ints, Ints]:
        """From a pool, the origin is the site of a seeded device. From a set of movers, it is a seeded mover."""
        tasks = workload.trace.tasks
        named = tasks["origin"].replace("", workload.source.origin or "")
        site, mover = np.full((2, len(tasks)), -1, np.int64)
        for name in filter(None, named.unique()):
            own = np.flatnonzero(named == name)
            movers = [index for index, each in enumerate(self.movers) if name in (each.group, each.name)]
            among = np.array(movers) if movers else self._sites_of(name, workload)
            (mover if movers else site)[own] = among[keys(0, "origin", tasks["key"].iloc[own]) % len(among)]
        first = tasks["number"].to_numpy().searchsorted(tasks["number"].to_numpy())
        for each in {self.movers[index].group: self.movers[index] for index in set(mover) - {-1}}.values():
            self._check_routes(each, workload)
        return site[first], mover[first]

    def _check_routes(self, mover: Mover, workload: Workload) -> None:
        """A service has a latency from wherever its user is. Other jobs need just one device within reach."""
        hosts = np.unique(self._devices.site[workload.fitting])
        for site in mover.within.tolist():
            cut_off = hosts[np.isinf(self._topology.latency_s(site)[hosts])]
            if len(cut_off) == len(hosts) or (len(cut_off) and workload.source.service):
                raise ContinuumError(
                    f"movers.{mover.group}: they can attach to '{self._sites[site]}', which has no route to "
                    f"'{self._sites[cut_off[0]]}', where jobs of '{workload.name}' may run. Add a link, or narrow "
                    "the movers' `attach` or the workload's `pools`."
                )

    def _sites_of(self, name: str, workload: Workload) -> Ints:
        if len(among := self._devices.site[self._devices.pool == name]):
            return np.asarray(among)
        if name not in self._sites:
            hint = suggest(
                name, [*self._devices.pool.tolist(), *self._sites, *(each.group for each in self.movers)]
            )
            what = "pool, site or mover" if self.movers else "pool or site"
            raise ContinuumError(f"workloads.{workload.name}: there is no {what} '{name}'. {hint}")
        return np.array([self._sites.index(name)])


def _outputs(workload: Workload) -> Floats:
    """A job's output is its tasks' together. In a workflow, each stage that none follows has the workload's."""
    tasks, default = workload.trace.tasks, workload.source.output or 0.0
    if workload.source.service:
        return np.zeros(len(tasks))
    if default and (graphs := workload.trace.workflows):
        last = [not graphs[name].succ[stage] for name, stage in tasks[["workflow", "role"]].to_numpy()]
        return np.where(last, default, 0.0)
    if "output_gb" not in tasks:
        return np.full(len(tasks), default)
    totals: pd.Series = tasks.groupby("number")["output_gb"].sum(min_count=1).fillna(default)
    return np.asarray(tasks["number"].map(totals), float)
