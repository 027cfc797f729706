"""What devices draw, cost and emit.

Being late takes nothing off a bill. Each job is billed for the work that it would do in the measured window if it
started at once and ran at its pools' mean speed. So two policies are billed for the same work, whenever they do it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sim.engine.history import History
from sim.engine.logs import Rows
from sim.metrics.integrals import PARTS
from sim.metrics.segments import Segments
from sim.model.arrays import Floats, Ints, Mask
from sim.model.rounding import SLIVER_S
from sim.model.signal import Signal
from sim.world.load import mean_speed, requests, task_speeds
from sim.world.spells import RUN, START
from sim.world.world import World

HOUR, JOULES_PER_KWH = 3600.0, 3.6e6
ONE = Signal(np.zeros(1), np.ones(1), HOUR)
"""Weighted by this signal, energy is just energy."""
Span = tuple[float, float]
Plan = tuple[Floats, Floats, Floats]


class Moved(NamedTuple):
    """The segments whose billed time is not their time in the window. Levels are means, for all their instances."""

    workload: Ints
    device: Ints
    used: Floats
    allocated: Floats
    billed_s: Floats
    measured_s: Floats
    """Each two rows: since when, and until when."""

    def gained(self, signal: Signal) -> Floats:
        return signal.integral(*self.billed_s) - signal.integral(*self.measured_s)


class Bills:
    """A workload is billed for what its jobs add: their own draw, and that of the devices which they keep awake."""

    def __init__(
        self, history: History, segments: Segments, jobs: pd.DataFrame, seconds: Floats, window_s: Span
    ) -> None:
        """`jobs` are all that were submitted, and `seconds` are the window's integrals."""
        self._history, self._segments, self._window_s = history, segments, window_s
        world, self._devices = history.world, history.world.devices
        self._plan, self._services = _plan(world), jobs["id"][jobs["service"]].to_numpy()
        self._moved, self._owed = self._moved_segments(), _owed(world, jobs, self._plan)
        used, allocated = (seconds[..., PARTS.index(part)] for part in ("used", "allocated"))
        allocated = allocated + self._owed[1] + self._by_owner(self._moved.allocated, ONE)
        kwh = self._kwh(ONE, np.ones(len(self._devices), bool), self._watts(used))
        cost, grams = kwh * self._devices.price[:, 3], kwh * self._devices.carbon
        cost[:-1] += (allocated / HOUR * self._devices.price[:, :3]).sum(axis=2)
        for name, among in world.tariffs.items():
            weighted = self._kwh(world.signals[name], among, self._drawn(world.signals[name], among))
            cost += weighted * (self._devices.price_signal == name)
            grams += weighted * (self._devices.carbon_signal == name)
        self.device_h = self._awake_s() / HOUR
        """How long each device is awake."""
        cost[-1] += self.device_h * self._devices.hourly_price
        self._bills = {"energy_kwh": kwh, "cost": cost, "carbon_kg": grams / 1000}

    def of(self, workload: int | None = None) -> dict[str, Floats]:
        """By device. The bill of all also has what devices draw while they hold no job, and their price by the hour."""
        return {
            name: it.sum(axis=0) if workload is None else it[workload] for name, it in self._bills.items()
        }

    def _kwh(self, signal: Signal, among: Mask, in_window: Floats) -> Floats:
        """∫ power × signal on some devices: (each workload, then the devices' own draw) × devices."""
        devices, extra_w = self._devices, self._devices.power[:, 0] - self._devices.sleep_w
        jobs = in_window + self._watts(
            self._by_owner(self._moved.used, signal) + self._mean(signal) * self._owed[0]
        )
        sleeps = among & (extra_w != 0)
        jobs += extra_w * self._holding(signal, sleeps)
        own = devices.sleep_w * self._outside(self._history.absences, signal) + extra_w * self._idle(
            signal, sleeps
        )
        return np.asarray(np.vstack([jobs, own]).clip(_least(signal)) / JOULES_PER_KWH)

    def _mean(self, signal: Signal) -> Floats:
        start_s, end_s = self._window_s
        return signal.integral(start_s, end_s) / (end_s - start_s) if end_s > start_s else signal.at(start_s)

    def _awake_s(self) -> Floats:
        """Work that is late counts as if it had kept sleeping devices of its pool awake in the window."""
        history, managed = self._history, self._history.managed
        up_s = self._outside(history.absences, ONE)
        if not history.sleeps:
            return up_s
        awake_s = self._outside(np.reshape([*history.absences, *history.sleeps], (-1, 3)), ONE)
        billed_s = self._holding(ONE, managed).sum(axis=0) + self._idle(ONE, managed)
        pool = pd.factorize(self._devices.pool)[0]
        late_s, slept_s = np.bincount(pool, (billed_s - awake_s) * managed), np.bincount(pool, up_s - awake_s)
        return np.asarray(awake_s + (up_s - awake_s) * (late_s / slept_s.clip(1e-300)).clip(0, 1)[pool])

    def _outside(self, spans: ArrayLike, signal: Signal) -> Floats:
        """By device, the signal's integral over the window, less some spans of a device, a start and an end."""
        device, *spans_s = np.array(spans).reshape(-1, 3).T
        covered = _over_union(
            device.astype(int), np.clip(spans_s, *self._window_s), signal, len(self._devices)
        )
        return signal.integral(*self._window_s) - covered

    def _idle(self, signal: Signal, among: Mask) -> Floats:
        """The signal's integral while a device that can sleep is awake without a job."""
        history = self._history
        if not (among := among & history.managed).any():
            return np.zeros(len(among))
        rows = self._segments.where("device", np.flatnonzero(among))
        holding = np.column_stack([rows["device"], rows["start_s"], rows["end_s"]])
        others = np.reshape([*history.absences, *history.sleeps], (-1, 3))
        return among * self._outside(np.concatenate([holding, others]), signal)

    def _watts(self, used: Floats) -> Floats:
        """From workloads × devices × resources."""
        return np.asarray((used[..., [0, 2]] * self._devices.power[:, 1:]).sum(axis=2))

    def _drawn(self, signal: Signal, among: Mask) -> Floats:
        """By the jobs, within the window. The engine ends segments where such a signal changes."""
        used = np.zeros((len(self._history.world.workloads), len(self._devices), 3))
        for held in self._segments.chunks(*self._window_s, among):
            own, since, until, _, delivered = held.pieces
            weight = held.instances[own] * signal.integral(since, until)
            np.add.at(used, (held.workload[own], held.device[own]), delivered[:, :3] * weight[:, None])
        return self._watts(used)

    def _by_owner(self, levels: Floats, signal: Signal) -> Floats:
        """What moving adds to the integrals of these levels: workloads × devices × resources."""
        moved, sums = self._moved, np.zeros_like(self._owed[0])
        np.add.at(sums, (moved.workload, moved.device), levels * moved.gained(signal)[:, None])
        return np.asarray(sums)

    def _moved_segments(self) -> Moved:
        segments, parts = self._segments, []
        for rows in segments.parts():
            parts.append(rows[(abs(self._measured_s(rows) - self._billed_s(rows)) > SLIVER_S).any(axis=0)])
        rows = np.concatenate(parts)
        used, allocated = (each * rows["instances"][:, None] for each in segments.mean_levels(rows))
        owners = segments.workload_of(rows), rows["device"].astype(np.int64)
        return Moved(*owners, used, allocated, self._billed_s(rows), self._measured_s(rows))

    def _measured_s(self, rows: Rows) -> Floats:
        """Two rows: since and until when each segment lies in the window."""
        return np.asarray(np.clip([rows["start_s"], rows["end_s"]], *self._history.world.window_s))

    def _billed_s(self, rows: Rows) -> Floats:
        """Two rows: since and until when each segment does the work of its job's window.

        A service follows the clock.
        """
        spans_s, window_s = (
            np.array([rows["start_s"], rows["end_s"]]),
            np.array(self._history.world.window_s)[:, None],
        )
        if window_s.tolist() == [[0], [np.inf]]:
            return spans_s
        zero_s, speed, _ = (column[rows["id"]] for column in self._plan)
        ahead, pace = (window_s - zero_s) * speed - rows["position"], rows["pace"] * (rows["phase"] == RUN)
        # A segment without progress, such as a transfer, is billed whole if the work after it is.
        reached_s = np.where(
            pace > 0, ahead / np.where(pace > 0, pace, 1), np.where(ahead > SLIVER_S, np.inf, 0)
        )
        # The plan has that time just before the work.
        starts = (rows["phase"] == START) & (rows["position"] == 0)
        reached_s = np.where(starts, spans_s[1] - spans_s[0] + window_s - zero_s, reached_s)
        services = np.isin(rows["id"], self._services)
        return np.asarray(
            np.where(services, spans_s.clip(*window_s), np.clip(spans_s[0] + reached_s, *spans_s))
        )

    def _holding(self, signal: Signal, among: Mask) -> Floats:
        """The signal's integral while a device holds a job, shared among the workloads by their time on it."""
        rows, count = self._segments.where("device", np.flatnonzero(among)), len(self._devices)
        device, workload, spans_s = rows["device"], self._segments.workload_of(rows), self._billed_s(rows)
        owners = range(len(self._history.world.workloads))
        held_s = np.array(
            [_over_union(device[workload == w], spans_s[:, workload == w], ONE, count) for w in owners]
        )
        held = _over_union(device, spans_s, signal, count) * held_s / held_s.sum(axis=0).clip(1e-300)
        # The time for which the owed work would hold a device, if it were packed tightly.
        owed_s = (self._owed[1] / self._devices.capacity.clip(1e-300)).max(axis=2)
        return np.asarray(held + self._mean(signal) * owed_s)


def _least(signal: Signal) -> float:
    """Mean levels only approximate a segment that the window cuts, which must not make a bill negative."""
    return 0.0 if signal.values.min() >= 0 else -np.inf


def _over_union(device: Ints, spans_s: Floats, signal: Signal, devices: int) -> Floats:
    """By device, the signal's integral over the union of its spans."""
    if not len(device):
        return np.zeros(devices)
    order = np.lexsort((spans_s[0], device))
    device, (since, until) = device[order], spans_s[:, order]
    reached = pd.Series(until).groupby(device).cummax()
    since = np.fmax(since, reached.groupby(device).shift().to_numpy())
    return np.bincount(device, signal.integral(since, reached.to_numpy()), devices).astype(float)


def _plan(world: World) -> Plan:
    """By job id, were it never hindered: when its progress would be 0, its speed, and the most that any device has."""
    parts = []
    for workload in world.workloads:
        speed, fastest = mean_speed(world.devices, workload.fitting), world.devices.speed[workload.fitting]
        tasks = workload.trace.tasks
        top = task_speeds(tasks, fastest.max(initial=speed), "profile_top_speed")
        parts.append(np.array([tasks["working_s"], task_speeds(tasks, speed), top]))
    zero_s, speeds, most = np.concatenate(parts, axis=1)
    return zero_s, speeds, most


def _owed(world: World, jobs: pd.DataFrame, plan: Plan) -> Floats:
    """What unfinished jobs have yet to use and hold of their window: 2 × workloads × devices × resources.

    Nobody knows where they would run, so it is spread over their workload's devices by capacity.
    """
    owed = np.zeros((2, len(world.workloads), len(world.devices), 3))
    late = jobs[(jobs["left_s"] > 0) & ~jobs["service"]]
    zero_s, speed, fastest = (column[late["id"]] for column in plan)
    due_s = zero_s + late["duration_s"] / speed
    reached_s = np.maximum(due_s - late["left_s"] * fastest / speed, late["submit_s"])
    seconds = due_s.clip(*world.window_s) - reached_s.clip(*world.window_s)
    seconds = seconds.clip(0).where(reached_s < late["end_s"] - SLIVER_S, 0.0)
    for index, workload in enumerate(world.workloads if seconds.any() else ()):
        task = workload.trace.instances["task"].to_numpy()
        job_s = (
            seconds.set_axis(late["id"])
            .reindex(world.first_id(workload) + workload.job_of_task[task])
            .fillna(0)
        )
        count, cpu, gpu = workload.demands.instances, workload.demands.cpu_demand, workload.demands.gpu_demand
        capacity = world.devices.capacity[workload.fitting]
        shares = capacity / capacity.sum(axis=0).clip(1e-300)
        levels = np.column_stack([cpu, 0 * cpu, gpu]), requests(workload.trace.tasks)[task]
        for part, level in enumerate(levels):
            owed[part, index, workload.fitting] = shares * (count * job_s.to_numpy() @ level)
    return owed
