"""Refusing runs that would practically never end: their steps are too fine, or their jobs too slow."""

from collections.abc import Iterator
from typing import NamedTuple

from sim import limits
from sim.engine.lifecycle import Lifecycle
from sim.engine.state import Flow
from sim.errors import ContinuumError
from sim.model.topology import BITS_PER_GB, Topology
from sim.world.replay import DAY
from sim.world.series import monitor_s
from sim.world.spells import RUN, SETUP, TRANSFER
from sim.world.workload import drain_s
from sim.world.world import World

FEWEST_CALLS, CALLS_A_TASK = 10_000, 10
"""A scheduler's calls are judged so many at a time, so that a burst with a few calls for each job passes."""
_TOO_LONG = f"over the limit of {limits.SECONDS:g} s"


class Rhythm(NamedTuple):
    """A setting that makes the engine work at every step of the clock."""

    key: str
    step_s: float
    cure: str
    least_s: float = 0.0
    """Its steps are counted over this long, even if the run is expected to be shorter."""
    times: int = 1
    """How many devices take these steps, each for itself."""


def check_rhythms(world: World) -> None:
    """Call before the run."""
    if interval_s := world.scenario.time.interval:
        start_s, end_s = world.window_s
        limits.check_intervals(interval_s, min(end_s, world.last_arrival_s) - start_s)
    for each in (*_of_churn(world), *_of_signals(world), *_of_monitoring(world)):
        if limits.is_fine(each.step_s):
            span_s = each.times * max(_length_s(world), each.least_s)
            limits.check_steps(each.key, each.step_s, span_s, each.cure)


def _of_churn(world: World) -> Iterator[Rhythm]:
    """Churn can keep jobs from starting, and a run waits a day for those."""
    for name, pool in world.scenario.pools.items():
        for churn in pool.churn:
            if churn.up and churn.down:
                devices = len(churn.devices) or int((world.devices.pool == name).sum())
                cure = "Give a longer `up` or `down`."
                yield Rhythm(f"pools.{name}.churn", churn.up + churn.down, cure, DAY, devices)


def _of_signals(world: World) -> Iterator[Rhythm]:
    """Schedulers look days ahead at carbon and prices."""
    for name, kind, _ in world.scenario.signal_uses():
        signal, least_s = world.signals[name], 0.0 if kind == "bandwidth" else 7 * DAY
        if signal.period_s:
            cure = "Give rows that are further apart, check the unit of their times, or leave out `repeat`."
            yield Rhythm(f"signals.{name}.repeat", signal.period_s / len(signal.time_s), cure, least_s)
        if kind != "bandwidth":
            yield Rhythm(f"signals.{name}.step", signal.step_s, "Set a longer `step`.", least_s)


def _of_monitoring(world: World) -> Iterator[Rhythm]:
    for each in world.workloads:
        if world.monitors_jobs or each.source.service:
            step_s = monitor_s(each.source, each.trace)
            yield Rhythm(f"workloads.{each.name}.monitor", step_s, "Set a longer `monitor`.")
    for pool in world.scenario.pools.values():
        if pool.owner_load:
            yield Rhythm(f"recordings.{pool.owner_load}", world.owners.step_s, "Set a longer `step`.")


def _length_s(world: World) -> float:
    """How long the run would last if no job waited, and all ran at speed 1."""
    if world.scenario.time.measure is not None:
        return world.window_s[1]
    tables = (each.trace.tasks for each in world.workloads)
    ends_s = ((it["submit_s"] + it["duration_s"] - it["done_s"]).where(it["admitted"]) for it in tables)
    end_s = max(each.fillna(0).to_numpy(float).max(initial=0) for each in ends_s)
    return min(float(end_s), max(world.last_arrival_s, world.services_end_s) + drain_s(world.scenario.time))


class Calls:
    """Counts a scheduler's calls by the clock. How often it asks for one shows only as the run goes."""

    def __init__(self, world: World, label: str) -> None:
        self._world, self._label = world, label
        self._most = FEWEST_CALLS + CALLS_A_TASK * sum(len(each.trace.tasks) for each in world.workloads)
        self._count, self._since_s = 0, 0.0

    def count(self, now: float) -> None:
        self._count += 1
        if self._count == self._most:
            step_s, self._count, self._since_s = (now - self._since_s) / self._count, 0, now
            if step_s and limits.is_fine(step_s):
                cure = "Give it a longer period, such as its `period_s`, or later times in `call_again`."
                limits.check_steps(self._label, step_s, max(_length_s(self._world), now), cure)


def check_progress(world: World, lifecycle: Lifecycle, now: float) -> None:
    """Call now and then, while a run without a time limit waits for its last jobs."""
    _check_speeds(world, lifecycle)
    _check_links(world, lifecycle)
    if now > world.last_arrival_s + limits.SECONDS and (lifecycle.jobs.attempts or lifecycle.jobs.sending):
        raise ContinuumError(
            f"After the last arrival, the jobs go on for {_TOO_LONG}. Check their durations, overheads and "
            "allocations and the links' `bandwidth`, or end the run with `time.drain`."
        )


def _check_speeds(world: World, lifecycle: Lifecycle) -> None:
    for attempt in lifecycle.jobs.attempts.values():
        if attempt.phase == RUN and not attempt.state.service:
            slowest = min(attempt.instances, key=lambda each: each.speed)
            if (left_s := attempt.milestones[0][0] - attempt.progress) > limits.SECONDS * slowest.speed:
                raise ContinuumError(
                    f"pools.{world.devices.pool[slowest.device.index]}.speed: at {slowest.speed:g}, "
                    f"{left_s:,.0f} s of a job's work take {_TOO_LONG}. Raise it: 1 is the trace's own speed."
                )


def _check_links(world: World, lifecycle: Lifecycle) -> None:
    topology = world.topology
    for source, target, gb in _flows(world, lifecycle):
        for link in route.links if (route := topology.route(source, target)) else ():
            # At 0 a link is down for good, and the run gives up on its jobs by itself.
            if 0 < (bandwidth := _lasting_bandwidth(topology, link)) < gb * BITS_PER_GB / limits.SECONDS:
                given = topology.given[ends := topology.links[link]]["bandwidth"]
                raise ContinuumError(
                    f"{f'signals.{given}' if link in topology.changing else 'links'}: at a bandwidth of "
                    f"{bandwidth:.3g} bit/s, {gb:g} GB from {ends[0]} to {ends[1]} take {_TOO_LONG}. "
                    "Raise it, or give its unit, such as Mbit/s. A bare number is in bit/s."
                )


def _flows(world: World, lifecycle: Lifecycle) -> Iterator[Flow]:
    """The inputs, items, migrations and outputs that are under way."""
    for attempt in lifecycle.jobs.attempts.values():
        if attempt.phase == TRANSFER:
            yield from lifecycle.flows(attempt)
        elif attempt.phase == SETUP and attempt.state.item:
            yield from lifecycle.caches.flows(attempt.state.item, attempt.state.device)
    for job, state in lifecycle.jobs.sending.items():
        yield world.devices.site.item(state.device), world.origins.site_at(job, state.sent_s), state.output_gb


def _lasting_bandwidth(topology: Topology, link: int) -> float:
    """In the long run: a signal's last value or, if it repeats, its mean."""
    if (signal := topology.changing.get(link)) and signal.period_s:
        return float(signal.integral(signal.time_s[0], signal.time_s[0] + signal.period_s)) / signal.period_s
    return float(signal.values[-1] if signal else topology.bandwidths(0.0)[link])
