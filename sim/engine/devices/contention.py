"""How fast each instance on a device can advance when cores or cards are short."""

import math
from collections.abc import Iterator

import numpy as np

from sim.engine.state import DeviceState, Instances
from sim.model.arrays import Floats, kernel
from sim.model.job import Resources
from sim.model.rounding import EPS
from sim.world.spells import RUN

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


def _shares(asked: list[float], demanded: list[float], weights: list[float], supplies: Floats) -> Floats:
    """The share of the trace's demand that each one gets. Under strict enforcement it may ask for less than all."""
    shares = fair_shares(np.array(asked), np.maximum(weights, LEAST_WEIGHT), supplies)
    if asked != demanded:
        shares *= [[part / whole if whole else 1] for part, whole in zip(asked, demanded, strict=True)]
    return shares


def limits(size: Resources, strict: bool) -> tuple[float, float, float]:
    """The most that an instance may use. An allocation of no cores limits nothing, as on Kubernetes."""
    return (size.cpu or math.inf, size.memory, size.gpu) if strict else (math.inf, math.inf, math.inf)


def throttle(each: Instances, cpu: float, gpu: float) -> None:
    """Under strict enforcement, instances that demand `cpu` and `gpu` get at most their limits, and slow down."""
    most_cpu, _, most_gpu = limits(each.hold.size, True)
    each.limit = min(most_cpu / cpu if cpu > most_cpu else 1, most_gpu / gpu if gpu > most_gpu else 1)
    each.rate = each.speed * each.limit
    each.cpu, each.gpu = each.hold.number * min(cpu, most_cpu), each.hold.number * min(gpu, most_gpu)
    if not each.attempt.state.service:
        each.caps = most_cpu, most_gpu


def granted(each: Instances, strict: bool) -> tuple[float, float]:
    """The most cores and cards that one of these instances gets now."""
    (cpu, _, gpu), (of_cores, of_cards) = limits(each.hold.size, strict), each.device.granted
    if of_cores.get(each, 1.0) < 1:
        cpu = of_cores[each] * each.cpu_demand / each.hold.number
    if of_cards.get(each, 1.0) < 1:
        gpu = of_cards[each] * each.gpu_demand / each.hold.number
    return cpu, gpu


def by_card(device: DeviceState, among: int) -> Iterator[tuple[int, list[Instances]]]:
    """Of the cards in a bit mask, each that may be short of time or memory: its bit, and its running instances."""
    instances = [each for each in device.instances if each.hold.cards & among and each.attempt.phase == RUN]
    doubtful = 0
    for each in instances:
        if each.overreaches or device.overcommitted:
            doubtful |= each.hold.cards & among
    while doubtful:
        card = doubtful & -doubtful  # the lowest
        doubtful -= card
        yield card, [each for each in instances if each.hold.cards & card]


def share_out(device: DeviceState, cores: Floats | None) -> list[Instances]:
    """Set the rate of a device's instances, and return those whose rate changed.

    `cores` is what the jobs can have, for good or at each step of the owner's window. None if it is enough.
    """
    instances = device.instances
    of_cores: dict[Instances, float] = {}
    of_cards: dict[Instances, float] = {}
    cards, device.short_cards = device.changed_cards | device.short_cards, 0
    for card, together in by_card(device, cards):
        asked = [each.gpu / each.hold.cards.bit_count() for each in together]  # spread evenly over its cards
        if sum(asked) > 1 + EPS:
            device.short_cards |= card
            weights = [each.hold.number * min(each.hold.size.gpu, 1) for each in together]
            demanded = [each.gpu_demand / each.hold.cards.bit_count() for each in together]
            for each, [share] in zip(
                together, _shares(asked, demanded, weights, np.ones(1)).tolist(), strict=True
            ):
                of_cards[each] = min(of_cards.get(each, 1.0), share)
    curves: dict[Instances, Floats] = {}
    if cores is not None:
        weights = [each.hold.number * each.hold.size.cpu for each in instances]
        demanded = [each.cpu_demand for each in instances]
        shares = _shares([each.cpu for each in instances], demanded, weights, cores)
        if len(cores) > 1:
            curves = {each: row * each.speed for each, row in zip(instances, shares, strict=True)}
        else:
            of_cores = dict(zip(instances, shares[:, 0].tolist(), strict=True))
    changed, device.slowed, device.granted = [], bool(curves), (of_cores, of_cards)
    for each in instances:
        share = min(each.limit, of_cores.get(each, 1.0), of_cards.get(each, 1.0))
        device.slowed |= share < each.limit
        if curves or each.curve is not None or each.rate != each.speed * share:
            each.rate, each.curve = each.speed * share, curves.get(each)
            changed.append(each)
    return changed
