"""A run's figures: for the whole, for each tier and for each workload. docs/model.md has the formulas."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.logs import STATES
from sim.engine.simulation import Simulation
from sim.metrics import job_table
from sim.metrics.integrals import PARTS, Timeline, integrate
from sim.metrics.utilization import pressure
from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES, TIERS
from sim.world.load import capacity, real_load

HOUR = 3600.0
BADLY_SLOWED = 1.5
"""A job is badly slowed if its work took this many times as long as on idle devices."""
Row = dict[str, Any]


@dataclass
class Measurement:
    whole: Row
    tiers: dict[str, Row]
    workloads: dict[str, Row]
    tables: dict[str, pd.DataFrame]
    window_s: tuple[float, float]
    queue_quarters: list[float]
    """The mean number of waiting jobs in each quarter of the time in which the window's jobs arrive."""
    fits: dict[str, dict[str, dict[str, float]]]
    """By workload and resource, the fit of what was `allocated`, and the fit that was `requested`."""


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


class Accounts:
    """What the devices did in the measured window."""

    def __init__(self, simulation: Simulation, timeline: Timeline) -> None:
        world, journal, count = simulation.world, simulation.journal, len(simulation.feeds)
        start_s, end_s, self.devices = timeline.start_s, timeline.end_s, world.devices
        self.integrals = integrate(journal, end_s, self.devices, count, timeline)
        self.pressure = pressure(journal, end_s, self.devices, world.owners, world.scenario.thresholds, count)
        self.up_s = np.full(len(self.devices), end_s - start_s)
        for device, went_s, returned_s in simulation.outages.absences:
            self.up_s[int(device)] -= max(min(returned_s, end_s) - max(went_s, start_s), 0)

    def figures(self, among: Ints | Mask | slice, jobs: pd.DataFrame, workload: int | None = None) -> Row:
        """For some devices and their `jobs`: of one workload, or of all."""
        capacity_s = (self.devices.capacity * self.up_s[:, None])[among].sum(axis=0)
        row = _allocation(self._seconds(workload)[among].sum(axis=0), capacity_s)
        holding, over, under = self.pressure[-1 if workload is None else workload][among].sum(axis=0)
        row |= {"overutilized_share": ratio(over, holding), "underutilized_share": ratio(under, holding)}
        return (
            row
            | _cohort(jobs)
            | {name: float(each[among].sum()) for name, each in self.bill(workload).items()}
        )

    def bill(self, workload: int | None = None) -> dict[str, Floats]:
        """By device. A workload is billed for what its jobs add, since idle power belongs to the devices."""
        used, allocated = (self._seconds(workload)[:, :, PARTS.index(part)] for part in ("used", "allocated"))
        drawing_s = np.column_stack([self.up_s * (workload is None), used[:, 0], used[:, 2]])
        kwh = (drawing_s * self.devices.power).sum(axis=1) / HOUR / 1000
        cost = (np.column_stack([allocated / HOUR, kwh]) * self.devices.price).sum(axis=1)
        return {"energy_kwh": kwh, "cost": cost}

    def fits(self, workload: int) -> dict[str, dict[str, float]]:
        fits = {}
        for resource, totals in zip(RESOURCES, self._seconds(workload).sum(axis=0), strict=True):
            allocated, demanded, covered, _, requested, within = totals
            fits[resource] = {
                "allocated": ratio(covered, allocated + demanded - covered),
                "requested": ratio(within, requested + demanded - within),
            }
        return fits

    def _seconds(self, workload: int | None) -> Floats:
        seconds = self.integrals.seconds
        return np.asarray(seconds.sum(axis=0) if workload is None else seconds[workload])


def measure(simulation: Simulation, ended_s: float) -> Measurement:
    world, devices = simulation.world, simulation.world.devices
    start_s, closes_s = world.window_s
    end_s = max(min(closes_s, ended_s), start_s)
    timeline = Timeline(start_s, end_s, world.scenario.time.interval)
    accounts, gangs = Accounts(simulation, timeline), job_table.gangs(simulation)
    tables = _job_tables(simulation, gangs)
    jobs = tables["jobs"]

    present = [tier for tier in TIERS if tier in devices.tier]
    tiers = {tier: accounts.figures(devices.tier == tier, jobs[jobs["tier"] == tier]) for tier in present}
    workloads = {}
    # A job that failed before the window has left room that it would have held in it.
    dropped = set(gangs.loc[gangs["earlier"] & (gangs["state"] == STATES.index("failed")), "workload"])
    for index, workload in enumerate(world.workloads):
        own, sources = jobs[jobs["workload"] == workload.name], workload.trace.tasks["source"]
        row = workloads[workload.name] = accounts.figures(workload.devices, own, index)
        row["incomplete"] |= workload.name in dropped
        for key, effective in (("load", False), ("effective_load", True)):
            row[key] = real_load(
                workload.trace, capacity(devices, workload.fitting, effective), *world.window_s
            )
        row["repeats"] = ratio((~own["starved"]).sum(), sources[world.cohort(workload)].nunique())
    whole = accounts.figures(slice(None), jobs)
    whole["incomplete"] |= bool(dropped)
    for key in ("load", "effective_load", "repeats"):
        whole[key] = float(pd.Series([row[key] for row in workloads.values()]).max())
    fits = {each.name: accounts.fits(index) for index, each in enumerate(world.workloads)}

    names = {"device": devices.name, "pool": devices.pool, "tier": devices.tier}
    tables["devices"] = pd.DataFrame(names | {"up_s": accounts.up_s} | accounts.bill())
    tables["timeline"] = accounts.integrals.timeline
    waits = np.concatenate(list(simulation.journal.waits.chunks()))
    tables["queue"] = pd.DataFrame({"time_s": timeline.times, "jobs_waiting": _waiting(waits, timeline)})
    last_s = min(end_s, world.last_arrival_s)
    quarters = _waiting(waits, Timeline(start_s, last_s, (last_s - start_s) / 4)) if last_s > start_s else []
    return Measurement(whole, tiers, workloads, tables, (start_s, end_s), quarters, fits)


def _waiting(waits: np.ndarray, timeline: Timeline) -> list[float]:
    """The mean length of the queue in each interval."""
    since, until = np.clip([waits["since_s"], waits["until_s"]], timeline.start_s, timeline.end_s)
    return list(
        timeline.means(since, until, np.ones(len(waits)), np.zeros(len(waits), np.int64), 1)[0].tolist()
    )


def _allocation(seconds: Floats, capacity_s: Floats) -> Row:
    row: Row = {}
    for name, (allocated, demanded, covered, used, *_), available in zip(
        RESOURCES, seconds.tolist(), capacity_s, strict=True
    ):
        over, under = max(allocated - covered, 0), max(demanded - covered, 0)
        row |= {
            f"{name}_efficiency": ratio(covered, allocated),
            f"{name}_shortfall": ratio(under, demanded),
            f"{name}_fit": ratio(covered, covered + over + under),
            f"{name}_over_allocated_h": over / HOUR,
            f"{name}_under_allocated_h": under / HOUR,
            f"{name}_utilization": ratio(used, available),
        }
    return row


def _cohort(jobs: pd.DataFrame) -> Row:
    states = {f"jobs_{state}": int((jobs["state"] == state).sum()) for state in STATES}
    row: Row = {"jobs_submitted": len(jobs), **states, "jobs_starved": int(jobs["starved"].sum())}
    started = jobs[jobs["start_s"].notna()]  # the others were never at risk, and would only dilute a share
    for name in ("completion", "wait"):
        row |= {
            f"{name}_mean_s": float(jobs[f"{name}_s"].mean()),
            f"{name}_p99_s": float(jobs[f"{name}_s"].quantile(0.99)),
        }
    return row | {
        "wait_max_s": float(jobs["wait_s"].max()),
        "slowdown_mean": float(jobs["slowdown"].mean()),
        "incomplete": bool(states["jobs_unfinished"] or states["jobs_failed"]),
        **{name: int(jobs[name].sum()) for name in job_table.COUNTS},
        "killed_share": float((started["memory_kills"] > 0).mean()),
        "slowed_share": float((started["stretch"] > BADLY_SLOWED + 1e-6).mean()),
        "lost_work_h": float(jobs["lost_work_h"].sum()),
        "deadline_miss_share": float(jobs["missed_deadline"].mean()),
    }


def _job_tables(simulation: Simulation, gangs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    measured = job_table.counted(gangs, simulation)
    jobs = job_table.readable(job_table.whole_jobs(measured, simulation), simulation)
    tables = {"jobs": jobs.drop(columns="stage")}
    if (staged := measured["stage"] != "").any():
        tables["stages"] = job_table.readable(measured[staged], simulation)
    if simulation.jobs.decisions:
        log = pd.DataFrame(simulation.jobs.decisions.rows, columns=["time_s", "id", "event", "why"])
        tables["decisions"] = log.astype({"id": int}).merge(
            gangs[["id", "workload", "job", "stage"]], on="id"
        )
    return tables
