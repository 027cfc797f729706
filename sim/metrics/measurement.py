"""A run's figures: for the whole, for each tier and for each workload. docs/model.md has the formulas."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import COUNTS, STATES
from sim.engine.spell_log import PART
from sim.metrics import job_table
from sim.metrics.bills import Bills
from sim.metrics.courses import courses
from sim.metrics.fairness import finish_time_fairness, jain_index
from sim.metrics.integrals import Timeline, integrate
from sim.metrics.segments import Segments
from sim.metrics.services import service_figures, with_service_hours
from sim.metrics.users import with_user_latency
from sim.metrics.utilization import utilization
from sim.metrics.waiting import Waiting
from sim.model.arrays import Floats, Ints, Mask
from sim.model.devices import RESOURCES, TIERS
from sim.world.load import Capacity
from sim.world.workload import Workload
from sim.world.world import World

HOUR = 3600.0
BADLY_SLOWED = 1.5
"""A job is badly slowed if its work took this many times as long as on idle devices."""
SHORTEST_S = 10.0
"""In the bounded slowdown, a shorter job counts as this long."""
Row = dict[str, Any]


@dataclass
class Measurement:
    """A run's figures and tables."""

    whole: Row
    tiers: dict[str, Row]
    workloads: dict[str, Row]
    tables: dict[str, pd.DataFrame]
    window_s: tuple[float, float]
    queue_quarters: list[float]
    """The mean number of waiting jobs in each quarter of the time in which the window's jobs arrive."""
    fits: dict[str, dict[str, dict[str, float]]]
    """By workload and resource, the fit of what was `allocated`, and the fit that was `requested`."""
    names: pd.DataFrame
    """The `workload`, `job` and `stage` of every `id`."""
    segments: Segments

    def take_table(self, name: str) -> Iterator[pd.DataFrame]:
        """In one or more parts, so that the largest need never be in memory whole."""
        if name == "segments":
            yield from self.segments.table_parts(self.names)
        else:
            table = self.tables.pop(name)
            yield from (table.iloc[start : start + PART] for start in range(0, len(table) or 1, PART))

    @property
    def table_names(self) -> list[str]:
        return [*self.tables, "segments"]


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


class Accounts:
    """What the devices did in the measured window."""

    def __init__(
        self, history: History, segments: Segments, submitted: pd.DataFrame, timeline: Timeline
    ) -> None:
        start_s, end_s, self.devices = timeline.start_s, timeline.end_s, history.world.devices
        self.length_s = end_s - start_s
        self.integrals = integrate(segments, self.devices, len(history.world.workloads), timeline)
        self.utilization = utilization(segments, start_s, end_s)
        self.bills = Bills(history, segments, submitted, self.integrals.seconds, (start_s, end_s))
        self.up_s = np.full(len(self.devices), self.length_s)
        for device, went_s, returned_s in history.absences:
            self.up_s[int(device)] -= max(min(returned_s, end_s) - max(went_s, start_s), 0)
        self._last: tuple[object, object, Row] = None, None, {}

    def figures(
        self,
        among: Ints | Mask | slice,
        jobs: pd.DataFrame,
        earlier: pd.DataFrame,
        workload: int | None = None,
    ) -> Row:
        """For some devices, their `jobs` and their `earlier` jobs: of one workload, or of all."""
        capacity_s = (self.devices.capacity * self.up_s[:, None])[among].sum(axis=0)
        row = _allocation(self._seconds(workload)[among].sum(axis=0), capacity_s)
        holding, over, under = self.utilization[-1 if workload is None else workload][among].sum(axis=0)
        row |= {"overutilized_share": ratio(over, holding), "underutilized_share": ratio(under, holding)}
        row["devices_used_mean"] = ratio(holding, self.length_s)
        row["device_h"] = float(self.bills.device_h[among].sum())
        bills = {name: float(each[among].sum()) for name, each in self.bills.of(workload).items()}
        return row | self._of_jobs(jobs, earlier) | bills

    def _of_jobs(self, jobs: pd.DataFrame, earlier: pd.DataFrame) -> Row:
        """One tier and one workload often have all of a run's jobs, so the last answer is kept."""
        if self._last[0] is not jobs or self._last[1] is not earlier:
            self._last = jobs, earlier, _cohort(jobs, earlier) | service_figures(jobs)
        return self._last[2]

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


def measure(history: History) -> Measurement:
    world, devices, segments = history.world, history.world.devices, Segments(history)
    start_s, closes_s = world.window_s
    end_s = max(min(closes_s, history.ended_s), start_s)
    timeline = Timeline(start_s, end_s, world.scenario.time.interval)
    loads = [_load(world, workload) for workload in world.workloads]  # before the tables take up memory
    submitted = job_table.submitted(history, segments)
    accounts, waiting = Accounts(history, segments, submitted, timeline), Waiting(submitted, segments)
    queue = pd.DataFrame({"time_s": timeline.times, "jobs_waiting": waiting.queue(timeline)})
    quarters = waiting.quarters(start_s, min(end_s, world.last_arrival_s))
    earlier = job_table.earlier(submitted, history, waiting.since(start_s))
    tables = _job_tables(history, submitted)
    jobs = tables["jobs"].assign(finish_time_fairness=finish_time_fairness(tables["jobs"], submitted, world))
    jobs = with_service_hours(jobs, segments, start_s, end_s)
    jobs = tables["jobs"] = with_user_latency(jobs, segments, start_s, end_s)

    present = [tier for tier in TIERS if tier in devices.tier]
    tiers = {
        tier: accounts.figures(
            devices.tier == tier, _where(jobs, "tier", tier), _where(earlier, "tier", tier)
        )
        for tier in present
    }
    # A job that failed before the window has left room that it would have held in it.
    dropped = set(
        submitted.loc[submitted["earlier"] & (submitted["state"] == STATES.index("failed")), "workload"]
    )
    workloads: dict[str, Row] = {}
    fits = {}
    for index, workload in enumerate(world.workloads):
        own, fits[workload.name] = _where(jobs, "workload", workload.name), accounts.fits(index)
        figures = accounts.figures(workload.devices, own, _where(earlier, "workload", workload.name), index)
        load, sources = loads[index]
        workloads[workload.name] = figures | {
            "load": load,
            "repeats": ratio((~own["starved"]).sum(), sources),
        }
        workloads[workload.name]["incomplete"] |= workload.name in dropped
    whole = accounts.figures(slice(None), jobs, earlier)
    whole["incomplete"] |= bool(dropped)
    for key in ("load", "repeats"):
        whole[key] = float(pd.Series([row[key] for row in workloads.values()]).max())

    labels = {"device": devices.name, "pool": devices.pool, "tier": devices.tier}
    capacities = dict(zip(RESOURCES, devices.capacity.T, strict=True))
    names = submitted[["id", "workload", "job", "stage"]]
    tables |= {
        "devices": pd.DataFrame(
            labels
            | capacities
            | {"up_s": accounts.up_s, "device_h": accounts.bills.device_h}
            | accounts.bills.of()
        ),
        "timeline": accounts.integrals.timeline,
        "queue": queue,
    }
    if history.sleeps:
        sleeps = pd.DataFrame(history.sleeps, columns=["device", "start_s", "end_s"])
        tables["sleeps"] = sleeps.assign(
            device=devices.name[sleeps["device"]], end_s=sleeps["end_s"].clip(upper=history.ended_s)
        ).query("end_s > start_s")
    if (plotted := courses(segments, history.forecasts, names)) is not None:
        tables["courses"] = plotted
    return Measurement(whole, tiers, workloads, tables, (start_s, end_s), quarters, fits, names, segments)


def _where(jobs: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    chosen = jobs[column] == value
    return jobs if chosen.all() else jobs[chosen]


def _load(world: World, workload: Workload) -> tuple[float, int]:
    """In the measured window: the workload's load, and how many jobs of its trace make that up."""
    trace, capacity = workload.trace, Capacity(workload.source, world.devices, workload.fitting)
    return capacity.real_load(trace, *world.window_s), trace.tasks["source"][world.cohort(workload)].nunique()


def _allocation(seconds: Floats, capacity_s: Floats) -> Row:
    row: Row = {}
    for name, (allocated, demanded, covered, used, requested, _), available in zip(
        RESOURCES, seconds.tolist(), capacity_s, strict=True
    ):
        over, under = max(allocated - covered, 0), max(demanded - covered, 0)
        wanted = bool(requested or demanded)  # a resource that nobody wants has no fit, whatever is set aside
        row |= {
            f"{name}_efficiency": ratio(covered, allocated * wanted),
            f"{name}_shortfall": ratio(under, demanded),
            f"{name}_fit": ratio(covered, (covered + over + under) * wanted),
            f"{name}_over_allocated_h": over / HOUR,
            f"{name}_under_allocated_h": under / HOUR,
            f"{name}_utilization": ratio(used, available),
        }
    return row


def _cohort(jobs: pd.DataFrame, earlier: pd.DataFrame) -> Row:
    """What the `earlier` jobs suffer from the window's start on counts too, or putting them last would pay."""
    states = {f"jobs_{state}": int((jobs["state"] == state).sum()) for state in STATES}
    row: Row = {"jobs_submitted": len(jobs), **states, "jobs_starved": int(jobs["starved"].sum())}
    # Jobs that never started would only dilute a share.
    started = jobs.loc[jobs["start_s"].notna(), ["memory_kills", "stretch", "service"]]
    ends_s = (jobs["submit_s"] + jobs["completion_s"]).fillna(jobs["end_s"].where(jobs["state"] == "failed"))
    ends_s, cut_off = ends_s.mask(jobs["service"]), (jobs["state"] == "unfinished") & ~jobs["service"]
    carried_s = float(earlier["wait_s"].sum())
    for name in ("completion", "wait"):
        with_delayed = pd.concat([jobs[f"{name}_s"], earlier.loc[earlier["wait_s"] > 0, f"{name}_s"]])
        row[f"{name}_mean_s"] = float(jobs[f"{name}_s"].mean()) + ratio(carried_s, jobs[f"{name}_s"].count())
        tails = [each.quantile([0.95, 0.99]).tolist() for each in (jobs[f"{name}_s"], with_delayed)]
        row[f"{name}_p95_s"], row[f"{name}_p99_s"] = map(max, *tails)
    return row | {
        "wait_max_s": float(
            np.fmax(jobs["wait_s"].max(), earlier["wait_s"].max() if carried_s else math.nan)
        ),
        "earlier_wait_h": carried_s / HOUR,
        "dropped_share": _dropped_share(jobs),
        "slowdown_mean": float(jobs["slowdown"].mean()),
        "bounded_slowdown_mean": float(
            (jobs["completion_s"] / jobs["duration_s"].clip(SHORTEST_S)).clip(1).mean()
        ),
        "makespan_s": float(ends_s.max() - jobs["submit_s"][ends_s.notna()].min()),
        "incomplete": bool(cut_off.any() or states["jobs_failed"]),
        **{name: int(jobs[name].sum()) for name in COUNTS},
        "cold_share": ratio(jobs["cold_starts"].sum(), jobs["cold_starts"].sum() + jobs["warm_starts"].sum()),
        "finish_time_fairness": float(jobs["finish_time_fairness"].max()),
        "jain_index": jain_index(jobs),
        "killed_share": float((started["memory_kills"] > 0).mean()),
        "slowed_share": float((started["stretch"] > BADLY_SLOWED + 1e-6)[~started["service"]].mean()),
        "lost_work_h": float(jobs["lost_work_h"].sum()),
        "overhead_h": float(jobs["overhead_h"].sum()),
        "deadline_miss_share": float(pd.concat([jobs["missed_deadline"], earlier["missed_deadline"]]).mean()),
        "user_latency_mean_s": float(jobs["user_latency_s"].mean()) if "user_latency_s" in jobs else math.nan,
    }


def _dropped_share(jobs: pd.DataFrame) -> float:
    """Of all instance-hours, those of the jobs that failed or were rejected, and those in which services were down."""
    hours = jobs["instances"] * jobs["duration_s"] / HOUR
    dropped = hours * jobs["state"].isin(["failed", "rejected"])
    if "life_h" in jobs:
        hours, dropped = jobs["life_h"].fillna(hours), jobs["down_h"].fillna(dropped)
    return ratio(dropped.sum(), hours.sum())


def _job_tables(history: History, submitted: pd.DataFrame) -> dict[str, pd.DataFrame]:
    counted = job_table.counted(submitted, history)
    tables = {
        "jobs": job_table.readable(job_table.whole_jobs(counted, history), history).drop(columns="stage")
    }
    if (staged := counted["stage"] != "").any():
        tables["stages"] = job_table.readable(counted[staged], history)
    if (unserved := job_table.unserved(counted, history)) is not None:
        tables["unserved"] = unserved
    return tables
