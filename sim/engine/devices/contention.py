"""How fast each instance can advance beside its neighbours: by fair shares, measured pairs and interference."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sim.engine.state import UNCAPPED, Attempt, DeviceState, Instances
from sim.model.arrays import Floats, kernel
from sim.model.job import Resources
from sim.model.profiles import interfered, pair_speed
from sim.model.rounding import EPS
from sim.world.spells import RUN

LEAST_WEIGHT = 1e-6


@kernel
def fair_shares(demands: Floats, weights: Floats, supplies: Floats) -> tuple[Floats, float]:
    """Delivered ÷ demanded under weighted max-min fairness: a row for each demand and a column for each supply.

    Also gives the last supply's *level*: what a demand that is not met gets for each unit of its weight.
    """
    shares, level = np.ones((len(demands), len(supplies))), 0.0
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
    return shares, level


def _shares(
    asked: list[float], demanded: list[float], weights: list[float], supplies: Floats
) -> tuple[Floats, float]:
    """The share of the trace's demand that each one gets. Under strict enforcement it may ask for less than all."""
    shares, level = fair_shares(np.array(asked), np.maximum(weights, LEAST_WEIGHT), supplies)
    if asked != demanded:
        shares *= [[part / whole if whole else 1] for part, whole in zip(asked, demanded, strict=True)]
    return shares, level


def work_per_level(each: Instances) -> float:
    """The pace of instances that are short of cores ÷ the level of their device's fair shares."""
    return each.speed * max(each.hold.number * each.hold.size.cpu, LEAST_WEIGHT) / each.cpu_demand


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
    """The most cores and GPUs that one of these instances gets now."""
    (cpu, _, gpu), (of_cores, of_cards) = limits(each.hold.size, strict), each.device.granted
    if of_cores.get(each, 1.0) < 1:
        cpu = of_cores[each] * each.cpu_demand / each.hold.number
    if of_cards.get(each, 1.0) < 1:
        gpu = of_cards[each] * each.gpu_demand / each.hold.number
    most_cpu, most_gpu = each.device.ceilings.get(each, UNCAPPED)
    return min(cpu, most_cpu), min(gpu, most_gpu)


def by_card(device: DeviceState, among: int) -> Iterator[tuple[int, list[Instances]]]:
    """Of the GPUs in a bit mask, each that may be short of time or memory: its bit, and its running instances."""
    instances = [each for each in device.instances if each.hold.cards & among and each.attempt.phase == RUN]
    doubtful = 0
    for each in instances:
        if each.overreaches or device.overcommitted or device.minds_gpus:
            doubtful |= each.hold.cards & among
    while doubtful:
        card = doubtful & -doubtful  # the lowest
        doubtful -= card
        yield card, [each for each in instances if each.hold.cards & card]


def _on_one_gpu(device: DeviceState, together: list[Instances]) -> list[float]:
    """The share of its pace that each keeps. A measured pair comes first, then interference, then sharing by time.

    Among three or more, none runs faster than in its worst pair.
    """
    asked = [each.gpu / each.hold.cards.bit_count() for each in together]  # spread evenly over its GPUs
    if device.gpu_factor:
        shares = _interfering(asked, [each.hold.number for each in together], device.gpu_factor)
    elif sum(asked) > 1 + EPS:
        weights = [each.hold.number * min(each.hold.size.gpu, 1) for each in together]
        demanded = [each.gpu_demand / each.hold.cards.bit_count() for each in together]
        shares = _shares(asked, demanded, weights, np.ones(1))[0][:, 0].tolist()
    else:
        shares = [1.0] * len(together)
    if device.minds_gpus and (count := sum(each.hold.number for each in together)) > 1:
        for index, each in enumerate(together):
            if listed := pair_speeds(each, together):
                shares[index] = min(listed if count == 2 else [*listed, shares[index]])
    return shares


def pair_speeds(each: Instances, together: list[Instances]) -> list[float]:
    """The speeds that were measured for it beside each other instance on its GPU, which may be of its own job."""
    own, others = each.attempt.state, (it for it in together if it is not each or it.hold.number > 1)
    speeds = (
        pair_speed(own.workload.pairs, own.job, it.attempt.state.job, each.device.gpu_type) for it in others
    )
    return [speed for speed in speeds if speed is not None]


def within_capacity(device: DeviceState) -> dict[Instances, tuple[float, float]]:
    """The caps at which instances consume no more than their cores and GPUs have.

    Pairs, interference and a user's `pace` may let jobs do more together than their demands for time add up to.
    """
    running = [each for each in device.instances if each.attempt.phase == RUN]
    cpu = _caps({each: each.cpu_demand * _share(each) for each in running}, device.cores)
    gpu: dict[Instances, float] = {}
    for _, together in by_card(device, ~0):
        times = {it: it.gpu_demand * _share(it) / it.hold.cards.bit_count() for it in together}
        gpu |= {it: cap * it.hold.cards.bit_count() for it, cap in _caps(times, 1.0).items()}
    return {each: (cpu.get(each, math.inf), gpu.get(each, math.inf)) for each in running}


def _share(each: Instances) -> float:
    return min(each.rate / each.speed, 1.0)


def _caps(consumed: dict[Instances, float], capacity: float) -> dict[Instances, float]:
    """For one instance of each, if all are cut alike. Nothing where they fit."""
    if (total := sum(consumed.values())) <= capacity + EPS:
        return {}
    return {each: amount * capacity / total / each.hold.number for each, amount in consumed.items()}


def _interfering(asked: list[float], numbers: list[int], factor: float) -> list[float]:
    """More jobs never get more out of a GPU than two busy ones do, or than the busiest would alone."""
    uses, total = [whole / number for whole, number in zip(asked, numbers, strict=True)], sum(asked)
    speeds = [interfered(factor, use, total - use) for use in uses]
    output, most = float(np.dot(asked, speeds)), max(2 / (1 + factor), *uses)
    return [speed * most / output for speed in speeds] if output > most else speeds


def _beside_on_cores(device: DeviceState, cores: Floats) -> Floats:
    """The share of its pace that interference leaves each instance, at each of the owner's steps."""
    by_job: dict[Attempt, float] = defaultdict(float)
    for each in device.instances:
        by_job[each.attempt] += each.cpu
    own = np.array([by_job[each.attempt] for each in device.instances])[:, None]
    others = device.cpu_asked - own + device.cores - cores
    return np.asarray(interfered(device.cpu_factor, own / device.cores, others / device.cores))


def share_out(device: DeviceState, cores: Floats | None) -> list[Instances]:
    """Set the rate of a device's instances, and return those whose rate changed.

    `cores` is what the jobs can have, for good or at each step of the owner's window. None if it is enough.
    """
    instances, of_cards, clock = device.instances, _of_cards(device), None
    of_cores: dict[Instances, float] = {}
    curves: dict[Instances, Floats] = {}
    if cores is not None:
        weights = [each.hold.number * each.hold.size.cpu for each in instances]
        demanded = [each.cpu_demand for each in instances]
        shares, level = _shares([each.cpu for each in instances], demanded, weights, cores)
        if device.cpu_factor:
            shares = np.minimum(shares, _beside_on_cores(device, cores))
        if len(cores) > 1:
            curves = dict(zip(instances, shares, strict=True))
        else:
            of_cores = dict(zip(instances, shares[:, 0].tolist(), strict=True))
            if not (device.cpu_factor or device.minds_gpus):
                clock = device.clock = device.clock.at_rate(level)
    changed, slowed, device.granted = [], bool(curves), (of_cores, of_cards)
    for each in instances:
        share, own_clock, attempt = each.limit, None, each.attempt
        if of_cards and of_cards.get(each, share) < share:
            share, slowed = of_cards[each], True
        if of_cores and (of_its_cores := of_cores[each]) < share:
            if of_its_cores < share - EPS and len(attempt.instances) == 1 and not attempt.moves:
                own_clock = clock
            share, slowed = of_its_cores, True
        if own_clock and each.clock is own_clock and not attempt.followed:
            continue  # the clock has taken up the new rate
        if curves or each.curve is not None or each.rate != each.speed * share or each.clock is not own_clock:
            each.rate, each.clock = each.speed * share, own_clock
            each.curve = curves[each] * each.speed if curves else None
            changed.append(each)
    device.slowed = slowed
    return changed


def _of_cards(device: DeviceState) -> dict[Instances, float]:
    """The share of its pace that each instance keeps, of those that a GPU slows."""
    of_cards: dict[Instances, float] = {}
    cards, device.short_cards = device.changed_cards | device.short_cards, 0
    for card, together in by_card(device, cards) if cards else ():
        for each, share in zip(together, _on_one_gpu(device, together), strict=True):
            if share < 1:
                device.short_cards |= card
                of_cards[each] = min(of_cards.get(each, 1.0), share)
    return of_cards
