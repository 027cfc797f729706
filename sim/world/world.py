"""All that two policies under one seed have in common."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.model.arrays import Mask
from sim.model.devices import Devices
from sim.model.signal import Signal
from sim.model.topology import Topology
from sim.model.usage import Usage
from sim.scenario.schema import Scenario
from sim.world import series
from sim.world.items import Item, items_of
from sim.world.movers import Mover
from sim.world.origins import Origins
from sim.world.owners import Owners
from sim.world.throughputs import Throughputs
from sim.world.workload import Workload


@dataclass(frozen=True, eq=False)
class World:
    """A scenario's devices, owners and jobs under one seed."""

    scenario: Scenario
    seed: int
    devices: Devices
    topology: Topology
    owners: Owners
    workloads: Sequence[Workload]
    signals: Mapping[str, Signal]
    movers: Sequence[Mover]
    started_together: Sequence[str]
    """The dated workloads, if they start together though their dates differ."""
    monitors_jobs: bool = False
    """Whether a scheduler will look at each job's use. That changes no result."""

    @cached_property
    def usage(self) -> Usage:
        """A series for each row of instances."""
        return series.joined([series.by_row(each.trace) for each in self.workloads])

    @cached_property
    def moves(self) -> Mask:
        """For each row, whether its job is a service or has a measured series. The others are steady."""
        return np.concatenate([series.measured(each.trace) | each.source.service for each in self.workloads])

    @cached_property
    def throughputs(self) -> dict[str, Throughputs]:
        """For each workload with `profiles`."""
        return {
            each.name: Throughputs(table, source, self.devices, self.seed)
            for each in self.workloads
            if (table := each.trace.profiles) and (source := each.source.profiles)
        }

    @cached_property
    def items(self) -> dict[str, dict[str, Item]]:
        """By workload, and then by name."""
        return {each.name: items_of(each, self.devices, self.topology) for each in self.workloads}

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.workloads, self.devices, self.topology, self.movers)

    @cached_property
    def tariffs(self) -> dict[str, Mask]:
        """The signals that the price or the carbon of some devices follows, each with those devices."""
        follows = {
            name: (self.devices.price_signal == name) | (self.devices.carbon_signal == name)
            for name in self.signals
        }
        return {name: devices for name, devices in follows.items() if devices.any()}

    def first_id(self, workload: Workload) -> int:
        """Tasks are numbered through all workloads, and a job's id is its first task's number."""
        return sum(len(each.trace.tasks) for each in self.workloads[: self.workloads.index(workload)])

    def first_row(self, workload: Workload) -> int:
        """So are the rows of instances."""
        return sum(len(each.trace.instances) for each in self.workloads[: self.workloads.index(workload)])

    @cached_property
    def last_arrival_s(self) -> float:
        return max(float(each.trace.tasks["submit_s"].to_numpy().max(initial=0)) for each in self.workloads)

    @cached_property
    def services_end_s(self) -> float:
        """When the last service's time is up, whatever a policy has done with it."""
        ends_s = (each.life_ends_s.max(initial=0) for each in self.workloads if each.source.service)
        return float(max(ends_s, default=0.0))

    @cached_property
    def window_s(self) -> tuple[float, float]:
        """The measured window. Without `time.measure` it opens at the first arrival and never closes."""
        time = self.scenario.time
        if time.measure is not None:
            return time.warmup, time.warmup + time.measure
        firsts = [
            float(each.trace.tasks["submit_s"].iloc[0]) for each in self.workloads if len(each.trace.tasks)
        ]
        return max(time.warmup, min(firsts, default=0.0)), math.inf

    def cohort(self, workload: Workload) -> Mask:
        """The tasks of the jobs that arrive in the measured window, or of the services that live in it."""
        start_s, end_s = self.window_s
        arrived_s = workload.trace.tasks["arrived_s"].to_numpy()
        reaches_in = workload.life_ends_s >= start_s if workload.source.service else arrived_s >= start_s
        return np.asarray(reaches_in & (arrived_s < end_s))

    def earlier(self, workload: Workload) -> Mask:
        """The tasks of the jobs that arrive before the measured window. A service is never among them."""
        arrived_s = workload.trace.tasks["arrived_s"].to_numpy()
        return np.asarray((arrived_s < self.window_s[0]) & (not workload.source.service))
