"""What a job keeps of its work when an attempt is cut short, and what it is allocated after a kill."""

import math

import numpy as np

from sim.engine.devices.memory import Victim, excess, use
from sim.engine.state import Attempt, Instances
from sim.model.allocations import Allocations
from sim.model.job import SMALLEST_SHARE, Job, Resources, Task, requested, whole_cards
from sim.model.rounding import EPS, step_at
from sim.model.space import Space

GROWTH, HEADROOM = 2.0, 1.2
"""After a kill, the allocation is at least this many times the last one, and this many times the use."""


def lose_work(attempt: Attempt, lost_device: bool, notice: bool) -> None:
    """Saved work survives the loss of a device, and nothing else. With notice, a job that checkpoints saves all."""
    state, every_s = attempt.state, attempt.state.workload.settings.checkpoint
    if state.service:  # it starts again where the clock is
        state.saved_work_s = state.prior_work_s
        return
    if not lost_device:
        state.saved_work_s = state.prior_work_s
    elif every_s:
        checkpoint_s = attempt.progress if notice else step_at(attempt.progress, every_s) * every_s
        state.saved_work_s = max(state.saved_work_s, checkpoint_s)
    if state.saved_work_s == state.prior_work_s:
        state.wasted_s = state.ran_s - state.prior_ran_s
    state.paused_at_s = min(state.paused_at_s, state.saved_work_s)
    rows = state.workload.demands.durations(state.first_task, len(state.job.tasks))
    state.lost_work_s += sum(
        n * max(min(attempt.progress, work_s) - state.saved_work_s, 0) for n, work_s in rows
    )


def after_kill(victim: Victim, room: Allocations) -> Job:
    """The job with its minimum raised, as far as the owners leave room for now."""
    empty, vacant = room.empty, room.empty.copy()
    vacant.free[:, 1] -= room.owners_gb
    job, each = victim.instances.attempt.state.job, victim.instances

    def enough(retry: Job) -> bool:
        return retry.tasks[each.hold.task].minimum.memory + EPS >= use(each)

    retry = _raised(victim, vacant if vacant.pack(job) else empty, GROWTH, HEADROOM)
    if victim.cause == "memory" and not enough(retry) and enough(patient := _raised(victim, empty, 1, 1)):
        return (
            patient  # it waits for an owner to leave what it used, since less would be killed again at once
        )
    return retry


def with_first_minimum(job: Job) -> Job:
    return job._replace(
        tasks=tuple(task._replace(minimum=task.request.scaled(SMALLEST_SHARE)) for task in job.tasks)
    )


def _raised(victim: Victim, vacant: Space, growth: float, headroom: float) -> Job:
    """No further than the `vacant` devices can hold the whole job."""
    job = victim.instances.attempt.state.job
    if victim.cause == "memory":
        # Its other tasks that are over grow too, or each would cost a retry of its own.
        over = [
            each
            for each in victim.instances.attempt.instances
            if excess(each) > EPS and each.hold.task != victim.instances.hold.task
        ]
        instances = {each.hold.task: each for each in (*sorted(over, key=use), victim.instances)}
        raised = {
            index: _more_memory(
                job.tasks[index], each, vacant, max(growth * each.hold.size.memory, headroom * use(each))
            )
            for index, each in instances.items()
        }
    else:
        raised = {
            victim.instances.hold.task: _more_gpu(job.tasks[victim.instances.hold.task], victim.instances)
        }

    def grown(share: float) -> Job:
        tasks = (_between(task, raised.get(index, task), share) for index, task in enumerate(job.tasks))
        return job._replace(tasks=tuple(tasks), kills=job.kills + 1)

    fits, too_much = 0.0, 1.0
    if vacant.pack(grown(too_much)):
        return grown(too_much)
    for _ in range(30):
        share = (fits + too_much) / 2
        fits, too_much = (share, too_much) if vacant.pack(grown(share)) else (fits, share)
    return grown(fits)


def _more_memory(task: Task, each: Instances, vacant: Space, wanted: float) -> Task:
    devices, allowed = task.devices, each.attempt.state.workload.allowed
    able = devices[vacant.slots(requested(task)._replace(memory=0.0), devices) > 0]
    physical = allowed.devices.capacity[:, 1]
    # Only a larger device can help.
    if each.device.overcommitted and use(each) > each.device.memory and len(able):
        devices = allowed.narrowed(devices, physical >= min(use(each), physical[able].max()))
        able = np.intersect1d(able, devices)
        wanted = wanted if excess(each) > EPS else 0.0
    memory = min(wanted, float(vacant.free[able, 1].max(initial=0)))
    return task._replace(
        minimum=task.minimum._replace(memory=max(memory, task.minimum.memory)), devices=devices
    )


def _more_gpu(task: Task, each: Instances) -> Task:
    had, needed, allowed = each.hold.size.gpu, HEADROOM * each.gpu_memory, each.attempt.state.workload.allowed
    cards, devices = math.ceil(max(task.request.gpu, had)), task.devices
    if each.gpu_memory > cards * each.device.gpu_memory:  # only larger GPUs can help
        per_card = allowed.devices.gpu_memory * (allowed.devices.capacity[:, 2] >= cards)
        devices = allowed.narrowed(devices, per_card >= min(needed / cards, per_card[devices].max()))
    gpu = min(whole_cards(max(GROWTH * had, needed / each.device.gpu_memory)), float(cards))
    return task._replace(minimum=task.minimum._replace(gpu=gpu), devices=devices)


def _between(task: Task, raised: Task, share: float) -> Task:
    if share == 1:
        return raised
    steps = zip(task.minimum, raised.minimum, strict=True)
    return task._replace(minimum=Resources(*(low + share * (high - low) for low, high in steps)))
