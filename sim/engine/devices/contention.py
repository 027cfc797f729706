"""How fast each instance on a device can advance when cores or cards are short."""

from collections.abc import Iterator

import numpy as np

from sim.engine.state import Device, Slot
from sim.model.arrays import Floats, kernel
from sim.model.fitting import EPS

LEAST_WEIGHT = 1e-6


@kernel
def fair_shares(demands: Floats, weights: Floats, supplies: Floats) -> Floats:
    """Delivered ÷ demanded under weighted max-min fairness: a row for each demand and a column for each supply."""
    shares = np.ones((len(demands), len(supplies)))
    for column in range(len(supplies)):
        level, content = 0.0, -1
        while True:
            # Those who want no more than their share at this level have it all, and the others split the rest.
            left, weight, now_content = supplies[column], 0.0, 0
            for i in range(len(demands)):
                if demands[i] <= level * weights[i]:
                    left, now_content = left - demands[i], now_content + 1
                else:
                    weight += weights[i]
            if now_content <= content or weight == 0:
                break
            level, content = max(left, 0.0) / weight, now_content
        for i in range(len(demands)):
            if demands[i] > level * weights[i]:
                shares[i, column] = level * weights[i] / demands[i]
    return shares


def _granted(asked: list[float], demanded: list[float], weights: list[float], supplies: Floats) -> Floats:
    """The share of the trace's demand that each slot gets. Under strict enforcement it may ask for less than all."""
    shares = fair_shares(np.array(asked), np.maximum(weights, LEAST_WEIGHT), supplies)
    if asked != demanded:
        shares *= [[part / whole if whole else 1] for part, whole in zip(asked, demanded, strict=True)]
    return shares


def throttle(slot: Slot, cpu: float, gpu: float) -> None:
    """Under strict enforcement, instances that demand `cpu` and `gpu` get at most their allocation, and slow down."""
    number, size = slot.hold.number, slot.hold.size
    slot.limit = min(size.cpu / cpu if cpu > size.cpu > 0 else 1, size.gpu / gpu if gpu > size.gpu else 1)
    slot.rate = slot.speed * slot.limit
    slot.cpu, slot.gpu = number * min(cpu, size.cpu or cpu), number * min(gpu, size.gpu)


def by_card(device: Device, among: int) -> Iterator[tuple[int, list[Slot]]]:
    """Of the cards in a bit mask, each that may be short of time or memory: its bit, and its running slots."""
    slots = [slot for slot in device.slots if slot.hold.cards & among and slot.run.started_s >= 0]
    doubtful = 0
    for slot in slots:
        if slot.overreaches or device.overcommitted:
            doubtful |= slot.hold.cards & among
    while doubtful:
        card = doubtful & -doubtful  # the lowest
        doubtful -= card
        yield card, [slot for slot in slots if slot.hold.cards & card]


def share_out(device: Device, cores: Floats | None) -> list[Slot]:
    """Set each slot's rate, and return those whose rate changed.

    `cores` is what the jobs can have, for good or at each step of the owner's window. None if it is enough.
    """
    slots = device.slots
    shares = {slot: slot.limit for slot in slots}
    cards, device.short_cards = device.changed_cards | device.short_cards, 0
    for card, together in by_card(device, cards):
        asked = [slot.gpu / slot.hold.cards.bit_count() for slot in together]  # spread evenly over its cards
        if sum(asked) > 1 + EPS:
            device.short_cards |= card
            weights = [slot.hold.number * min(slot.hold.size.gpu, 1) for slot in together]
            demanded = [slot.gpu_demand / slot.hold.cards.bit_count() for slot in together]
            for slot, [share] in zip(
                together, _granted(asked, demanded, weights, np.ones(1)).tolist(), strict=True
            ):
                shares[slot] = min(shares[slot], share)
    curves: dict[Slot, Floats] = {}
    if cores is not None:
        weights = [slot.hold.number * slot.hold.size.cpu for slot in slots]
        demanded = [slot.cpu_demand for slot in slots]
        granted = _granted([slot.cpu for slot in slots], demanded, weights, cores)
        if len(cores) > 1:
            curves = {slot: row * slot.speed for slot, row in zip(slots, granted, strict=True)}
        else:
            shares = {
                slot: min(shares[slot], share) for slot, [share] in zip(slots, granted.tolist(), strict=True)
            }
    changed, device.slowed = [], bool(curves)
    for slot, share in shares.items():
        device.slowed |= share < slot.limit
        if curves or slot.curve is not None or slot.rate != slot.speed * share:
            slot.rate, slot.curve = slot.speed * share, curves.get(slot)
            changed.append(slot)
    return changed
