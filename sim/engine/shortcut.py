"""A compiled shortcut for long traces that are played whole, first come and first fit, with nothing to disturb a job.

Each job then runs for its duration from the moment it fits, so its start and its devices are all there is to find.
The logs are those that `Engine` would write, and tests/engine/test_shortcut.py holds the two together.
"""

import inspect
from heapq import heappop, heappush
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.history import History
from sim.engine.logs import ENDINGS, JOB, SEGMENT, Rows
from sim.engine.spell_log import SpellLog
from sim.engine.state import RUN
from sim.model import packing
from sim.model.arrays import Floats, Ints, kernel
from sim.model.plugin import overrides
from sim.model.space import Space
from sim.scheduling.greedy import Greedy
from sim.scheduling.scheduler import Scheduler
from sim.world.demands import DEMAND, demand_table
from sim.world.jobs import job_columns
from sim.world.workload import Workload
from sim.world.world import World

FEWEST_JOBS = 10_000
"""The engine is through a shorter trace before the shortcut has been compiled."""
MOST_SHAPES = 256
"""Each shape that waits is looked at after every event. With more of them, the engine's index is quicker."""
SHAPE = ["cpu_request", "memory_request", "gpu_request", "instances"]
Holds = list[tuple[int, int, int, int]]
"""Of each: the job, the device, the number of instances and their cards."""


def shortcut(world: World, policy: Scheduler) -> History | None:
    """The whole run, or None if it needs the engine."""
    workload = world.workloads[0]
    if len(workload.trace.tasks) < FEWEST_JOBS or not isinstance(policy, Greedy):
        return None
    if not (_is_first_fit(policy) and _is_quiet(world) and _are_simple(workload)):
        return None
    tasks, demand = workload.trace.tasks, pd.DataFrame(demand_table(workload.trace), columns=list(DEMAND))
    shape = tasks.groupby(SHAPE).ngroup()
    if shape.max() >= MOST_SHAPES or not _stay_within_requests(tasks, demand, world):
        return None
    next_alike = pd.Series(np.arange(len(tasks))).groupby(shape.to_numpy()).shift(-1, fill_value=len(tasks))
    entered_s, room = _arrival_times(tasks["submit_s"].to_numpy(float, copy=True)), Space.empty(world.devices)
    shapes, work_s = np.array(tasks[SHAPE], float, order="C"), np.array(demand[["peak_from_s", "duration_s"]])
    times, ended, holds = _play(
        room.free, room.cards, np.array(workload.devices), np.array(world.devices.speed),
        entered_s, shapes, np.array(next_alike), work_s, policy.skipping,
    )  # fmt: skip
    return _history(world, entered_s, shapes, work_s[:, 1], times, ended, holds)


def _is_first_fit(policy: Greedy) -> bool:
    methods = (method for _, method in inspect.getmembers(Greedy, inspect.isfunction))
    own = any(overrides(policy, method) for method in methods if not method.__name__.startswith("__"))
    return not (own or policy.scatter or policy.reorder or policy.preemptive)


def _is_quiet(world: World) -> bool:
    """One workload, measured whole, on devices that only its jobs change."""
    scenario, devices, time = world.scenario, world.devices, world.scenario.time
    whole = time.measure is None and time.drain is None and not time.warmup
    churn = any(pool.churn for pool in scenario.pools.values())
    shared = devices.has_owner.any() or (devices.overcommit != 1).any()
    return (
        whole and len(world.workloads) == 1 and not (churn or shared or world.signals or scenario.decisions)
    )


def _are_simple(workload: Workload) -> bool:
    """Each job is like instances of one task. It fits, and has no origin, overhead, time limit or job to wait for."""
    trace, source, tasks = workload.trace, workload.source, workload.trace.tasks
    if (
        trace.workflows
        or "after" in tasks
        or source.kill_at_limit
        or any(source.overheads.model_dump().values())
    ):
        return False
    if not len(trace.first_tasks()) == len(tasks) == len(trace.instances):
        return False
    odd = (tasks["origin"] != "") | (tasks["gpu_types"] != "") | (tasks["arrived_s"] < 0) | ~tasks["admitted"]
    odd |= (tasks["gpu_request"] > 1) & (tasks["gpu_request"] % 1 > 0)
    return not (source.origin or odd.any())


def _stay_within_requests(tasks: pd.DataFrame, demand: pd.DataFrame, world: World) -> bool:
    """If so, no job is ever slowed or killed."""
    cpu, memory, gpu = (tasks[name].to_numpy() for name in SHAPE[:3])
    card_gb = world.devices.gpu_memory[world.devices.capacity[:, 2] > 0]
    most = np.column_stack([cpu, memory, gpu, gpu * (card_gb.min() if len(card_gb) else 0)])
    peaks = demand[["cpu_demand", "peak_memory", "gpu_demand", "gpu_memory"]].to_numpy()
    return world.usage is None and bool((peaks <= most).all())


@kernel
def _arrival_times(submit_s: Floats) -> Floats:
    """As SimPy reaches them, one delay after another."""
    entered_s, now, last_s = np.empty(len(submit_s)), 0.0, 0.0
    for job in range(len(submit_s)):
        if submit_s[job] > last_s:
            now, last_s = now + max(submit_s[job] - now, 0.0), submit_s[job]
        entered_s[job] = now
    return entered_s


@kernel
def _play(
    free: Floats,
    cards: Floats,
    devices: Ints,
    speed: Floats,
    entered_s: Floats,
    shapes: Floats,
    next_alike: Ints,
    work_s: Floats,
    skipping: bool,
) -> tuple[Floats, Ints, Ints]:
    """When each job starts, reaches its peak of memory and ends; the jobs in the order they end; and their holds."""
    jobs, arrived, timers_set = len(entered_s), 0, 0
    times, pace, own = np.empty((jobs, 3)), np.empty(jobs), np.zeros((jobs, 2), np.int64)
    behind, tried = np.zeros(jobs + 1, np.bool_), np.zeros(jobs, np.bool_)
    # Numba learns a list's type from an example. `waiting` is a heap of the first waiting job of each shape.
    timers, holds, ended, waiting = [(0.0, 0, 0, True)][:0], [(0, 0, 0, 0)][:0], [0][:0], [0][:0]
    for job in range(jobs):
        behind[next_alike[job]] = True
    while arrived < jobs or timers:
        now = min(entered_s[arrived] if arrived < jobs else np.inf, timers[0][0] if timers else np.inf)
        freed, left = [0][:0], [0][:0]
        while timers and timers[0][0] <= now:
            _, _, job, ends = heappop(timers)
            times[job, 1 + ends], timers_set = now, timers_set + 1
            if ends:
                _give_back(free, cards, shapes[job], holds[own[job, 0] : own[job, 1]], freed)
                ended.append(job)
            else:
                heappush(timers, (now + (work_s[job, 1] - work_s[job, 0]) / pace[job], timers_set, job, True))
        while arrived < jobs and entered_s[arrived] <= now:
            if not behind[arrived]:
                heappush(waiting, arrived)
            arrived += 1
        while waiting and (skipping or not left):
            job, before = heappop(waiting), len(holds)
            hopeless = tried[job] and not _gained_room(free, shapes[job], freed)
            if hopeless or not _take(free, cards, devices, shapes[job], job, holds):
                tried[job] = True
                left.append(job)
                continue
            own[job, 0], own[job, 1], times[job, 0], times[job, 1] = before, len(holds), now, now
            pace[job], ends, timers_set = _slowest(speed, holds[before:]), work_s[job, 0] <= 0, timers_set + 1
            heappush(timers, (now + work_s[job, int(ends)] / pace[job], timers_set, job, ends))
            behind[next_alike[job]] = False
            if next_alike[job] < arrived:
                heappush(waiting, next_alike[job])
        for job in left:
            heappush(waiting, job)
    return times, np.array(ended), np.array(holds)


@kernel
def _gained_room(free: Floats, shape: Floats, freed: list[int]) -> bool:
    found = False
    for device in freed:
        found |= packing.has_room(free, device, shape[0], shape[1], shape[2])
    return found


@kernel
def _take(free: Floats, cards: Floats, devices: Ints, shape: Floats, job: int, holds: Holds) -> bool:
    """First fit, as `Space.pack` and then `Space.hold`."""
    chosen, held = np.empty(int(shape[3]), np.int64), 0
    if packing.fill(free, cards, devices, shape[0], shape[1], shape[2], chosen) < len(chosen):
        return False
    while held < len(chosen):
        device, together = chosen[held], 1
        while held + together < len(chosen) and chosen[held + together] == device:
            together += 1
        number, on = packing.take(free, cards, device, shape[0], shape[1], shape[2], together)
        if not number:
            raise ValueError("instances that fitted a device together no longer do")
        holds.append((job, device, number, on))
        held += number
    return True


@kernel
def _give_back(free: Floats, cards: Floats, shape: Floats, holds: Holds, freed: list[int]) -> None:
    for _, device, number, on in holds:
        packing.shift(free, cards, device, shape[0], shape[1], shape[2], number, on)
        freed.append(device)


@kernel
def _slowest(speed: Floats, holds: Holds) -> float:
    pace = np.inf
    for _, device, _, _ in holds:
        pace = min(pace, speed[device])
    return pace


def _history(
    world: World, entered_s: Floats, shapes: Floats, work_s: Floats, times: Floats, ended: Ints, holds: Ints
) -> History:
    holds = holds[
        np.argsort(np.argsort(ended)[holds[:, 0]], kind="stable")
    ]  # logs are in the order of ending
    job, device, instances, _ = holds.T
    start_s, peak_from_s, end_s = times.T
    segments = _rows(
        SEGMENT, id=job, attempt=1, row=job, device=device, instances=instances,
        phase=RUN, ended_by=ENDINGS.index("completed"),
        start_s=start_s[job], end_s=end_s[job], peak_from_s=peak_from_s[job],
        work_s=work_s[job], busy_s=work_s[job] / world.devices.speed[device],
        cpu=shapes[job, 0], memory=shapes[job, 1], gpu=shapes[job, 2],
    )  # fmt: skip
    every = np.arange(len(ended))
    jobs = _rows(
        JOB, id=ended, device=device[np.diff(job, prepend=-1) != 0],
        entered_s=entered_s[ended], start_s=start_s[ended], end_s=end_s[ended],
        deadline_s=job_columns(world.workloads[0], every, every < 0, every >= 0).deadline_s[ended],
        wait_s=(start_s - entered_s)[ended], stretch=1.0, sent_s=np.nan,
    )  # fmt: skip
    return History(world, segments, SpellLog().until(0.0), jobs, [""], [], [], float(end_s.max()))


def _rows(log: dict[str, str], **columns: Any) -> Rows:
    """A column that is not given is 0."""
    rows = np.zeros(len(columns["id"]), list(log.items()))
    for name, values in columns.items():
        rows[name] = values
    return rows
