"""Who goes when a device or a card runs out of memory, and what it gets on its next try."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sim.engine.devices.contention import by_card
from sim.engine.state import Device, Slot
from sim.model.fitting import EPS
from sim.model.job import Job, Resources, Task, requested, whole_cards
from sim.model.space import Space

GROWTH, HEADROOM = 2.0, 1.2
"""After a kill, the allocation is at least this many times the last one, and this many times the use."""


class Victim(NamedTuple):
    slot: Slot
    cause: str
    """`memory` or `gpu memory` for a kill. `owner` or `overcommit` for an eviction, which is no fault of the job."""
    card: int = 0
    """The bit of the card that ran out, if one did."""


def use(slot: Slot) -> float:
    return slot.memory / slot.hold.number


def _over(slot: Slot) -> float:
    return use(slot) - slot.hold.size.memory


def _over_on_card(slot: Slot) -> float:
    return (slot.gpu_memory - slot.hold.size.gpu * slot.device.gpu_memory) / slot.hold.cards.bit_count()


def used(slots: Iterable[Slot], card: int = 0) -> float:
    """The GB that these slots of one device use of its memory, or of a card's."""
    if not card:
        return sum(slot.memory for slot in slots)
    on_card = (slot for slot in slots if slot.hold.cards & card)
    return sum(slot.hold.number * slot.gpu_memory / slot.hold.cards.bit_count() for slot in on_card)


def used_by_job(slot: Slot, card: int = 0) -> float:
    """The same for all of a slot's job on its device."""
    return used((other for other in slot.run.slots if other.device is slot.device), card)


def out_of_memory(device: Device, total: float) -> Victim:
    """The instance furthest over its allocation, and of equals the newest. If none is over, the newest."""
    holding = [slot for slot in reversed(device.slots) if slot.memory]
    if _over(worst := max(holding, key=_over)) > EPS:
        return Victim(worst, "memory")
    if total <= device.memory + EPS:
        return Victim(holding[0], "owner")
    # No eviction helps a job that is too large for the device by itself.
    too_large = [slot for slot in holding if used_by_job(slot) > device.memory + EPS]
    return Victim(too_large[0], "memory") if too_large else Victim(holding[0], "overcommit")


def out_of_gpu_memory(device: Device) -> Victim | None:
    """As `out_of_memory`, for the first card that has run out."""
    for card, slots in by_card(device, device.changed_cards):
        if used(slots, card) > device.gpu_memory + EPS:
            holding = [slot for slot in reversed(slots) if slot.gpu_memory]
            if _over_on_card(worst := max(holding, key=_over_on_card)) > EPS:
                return Victim(worst, "gpu memory")
            too_large = [slot for slot in holding if used_by_job(slot, card) > device.gpu_memory + EPS]
            return Victim(too_large[0], "gpu memory") if too_large else Victim(holding[0], "overcommit", card)
    return None


def past_its_limit(device: Device) -> Victim | None:
    """Under strict enforcement, an instance that is over its allocation at all."""
    for slot in device.slots:
        if _over(slot) > EPS:
            return Victim(slot, "memory")
        if slot.overreaches and _over_on_card(slot) > EPS:
            return Victim(slot, "gpu memory")
    return None


def after_kill(victim: Victim, vacant: Space, empty: Space) -> Job:
    """The job with its minimum raised. `vacant` is the `empty` cluster less what the owners use now."""
    job, slot = victim.slot.run.gang.job, victim.slot

    def enough(retry: Job) -> bool:
        return retry.tasks[slot.hold.task].minimum.memory + EPS >= use(slot)

    retry = _raised(victim, vacant if vacant.pack(job) else empty, GROWTH, HEADROOM)
    if victim.cause == "memory" and not enough(retry) and enough(patient := _raised(victim, empty, 1, 1)):
        return (
            patient  # it waits for an owner to leave what it used, since less would be killed again at once
        )
    return retry


def _raised(victim: Victim, vacant: Space, growth: float, headroom: float) -> Job:
    """No further than the `vacant` devices can hold the whole gang."""
    job = victim.slot.run.gang.job
    if victim.cause == "memory":
        # Its other tasks that are over grow too, or each would cost a retry of its own.
        over = [
            slot
            for slot in victim.slot.run.slots
            if _over(slot) > EPS and slot.hold.task != victim.slot.hold.task
        ]
        slots = {slot.hold.task: slot for slot in (*sorted(over, key=use), victim.slot)}
        raised = {
            index: _more_memory(
                job.tasks[index], slot, vacant, max(growth * slot.hold.size.memory, headroom * use(slot))
            )
            for index, slot in slots.items()
        }
    else:
        raised = {victim.slot.hold.task: _more_gpu(job.tasks[victim.slot.hold.task], victim.slot)}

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


def _more_memory(task: Task, slot: Slot, vacant: Space, wanted: float) -> Task:
    devices, reach = task.devices, slot.run.gang.feed.reach
    able = devices[vacant.slots(requested(task)._replace(memory=0.0), devices) > 0]
    physical = reach.devices.capacity[:, 1]
    if (
        slot.device.overcommitted and use(slot) > slot.device.memory and len(able)
    ):  # only a larger device can help
        devices = reach.narrowed(devices, physical >= min(use(slot), physical[able].max()))
        able = np.intersect1d(able, devices)
        wanted = wanted if _over(slot) > EPS else 0.0
    memory = min(wanted, float(vacant.free[able, 1].max(initial=0)))
    return task._replace(
        minimum=task.minimum._replace(memory=max(memory, task.minimum.memory)), devices=devices
    )


def _more_gpu(task: Task, slot: Slot) -> Task:
    had, needed, reach = slot.hold.size.gpu, HEADROOM * slot.gpu_memory, slot.run.gang.feed.reach
    cards, devices = math.ceil(max(task.request.gpu, had)), task.devices
    if slot.gpu_memory > cards * slot.device.gpu_memory:  # only larger cards can help
        per_card = reach.devices.gpu_memory * (reach.devices.capacity[:, 2] >= cards)
        devices = reach.narrowed(devices, per_card >= min(needed / cards, per_card[devices].max()))
    gpu = min(whole_cards(max(GROWTH * had, needed / slot.device.gpu_memory)), float(cards))
    return task._replace(minimum=task.minimum._replace(gpu=gpu), devices=devices)


def _between(task: Task, raised: Task, share: float) -> Task:
    if share == 1:
        return raised
    steps = zip(task.minimum, raised.minimum, strict=True)
    return task._replace(minimum=Resources(*(low + share * (high - low) for low, high in steps)))
