"""Compiled loops that say what fits where.

`free` has a row of cores, GB and GPUs for each device, and `cards` the free share of each of its GPUs.
"""

import numpy as np

from sim.model.arrays import Floats, Ints, kernel
from sim.model.rounding import EPS

MANY = 10**7


@kernel
def has_room(free: Floats, device: int, cpu: float, memory: float, gpu: float) -> bool:
    """The quick test, which does not look at single GPUs."""
    return bool(
        (free[device, 2] + EPS >= gpu) & (free[device, 0] + EPS >= cpu) & (free[device, 1] + EPS >= memory)
    )


@kernel
def slots(free: Floats, cards: Floats, device: int, cpu: float, memory: float, gpu: float) -> int:
    """How many instances of this size fit on a device that `has_room`."""
    most = float(MANY)
    if cpu > 0:
        most = min(most, (free[device, 0] + EPS) / cpu)
    if memory > 0:
        most = min(most, (free[device, 1] + EPS) / memory)
    if gpu == 0:
        return int(most)
    # A share lies on one GPU. Whole GPUs are distinct, which matters once a pool is overcommitted.
    share, needed, count = min(gpu, 1.0), int(max(gpu, 1.0)), int(most)
    while count > 0:
        places = 0
        for card in range(cards.shape[1]):
            places += int(min(float(count), (cards[device, card] + EPS) / share))
        if places >= count * needed:
            break
        count = places // needed
    return count


@kernel
def count_slots(free: Floats, cards: Floats, devices: Ints, cpu: float, memory: float, gpu: float) -> Ints:
    counts = np.zeros(len(devices), np.int64)
    for i in range(len(devices)):
        if has_room(free, devices[i], cpu, memory, gpu):
            counts[i] = slots(free, cards, devices[i], cpu, memory, gpu)
    return counts


@kernel
def total_slots(free: Floats, cards: Floats, copies: Floats, sizes: Floats) -> Floats:
    """How many instances of each of `sizes` fit, if there are so many `copies` of each device."""
    totals = np.zeros(len(sizes))
    for i in range(len(sizes)):
        for device in range(len(free)):
            if has_room(free, device, sizes[i, 0], sizes[i, 1], sizes[i, 2]):
                totals[i] += copies[device] * slots(
                    free, cards, device, sizes[i, 0], sizes[i, 1], sizes[i, 2]
                )
    return totals


@kernel
def has_cards(cards: Floats, device: int, gpu: float) -> bool:
    """Whether one instance fits on a device that `has_room`. Quicker than counting its `slots`."""
    usable, share = 0, min(gpu, 1.0)
    for card in range(cards.shape[1] if gpu else 0):
        usable += cards[device, card] + EPS >= share
    return usable >= int(max(gpu, 1.0)) or not gpu


@kernel
def with_room(
    free: Floats, cards: Floats, devices: Ints, cpu: float, memory: float, gpu: float, instances: int
) -> Ints:
    """The devices on which an instance fits. None of them, unless so many `instances` fit on them together."""
    kept, found = np.empty(len(devices), np.int64), 0
    for device in devices:
        if has_room(free, device, cpu, memory, gpu) and has_cards(cards, device, gpu):
            kept[found], found = device, found + 1
    if found < instances and count_slots(free, cards, kept[:found], cpu, memory, gpu).sum() < instances:
        found = 0
    return kept[:found]


@kernel
def first_fit(free: Floats, cards: Floats, devices: Ints, cpu: float, memory: float, gpu: float) -> int:
    """The first of `devices` on which an instance fits, or -1."""
    for i in range(len(devices)):
        device = abs(devices[i])  # spares the compiled loop its test for negative indices
        quick = free[device, 2] + EPS >= gpu and has_room(free, device, cpu, memory, gpu)
        if quick and has_cards(cards, device, gpu):
            return int(device)
    return -1


@kernel
def fill(
    free: Floats, cards: Floats, devices: Ints, cpu: float, memory: float, gpu: float, chosen: Ints
) -> int:
    """Fill `devices` in order, writing each instance's device into `chosen`. Returns how many found one."""
    placed = 0
    for i in range(len(devices)):
        device = abs(devices[i])
        if free[device, 2] + EPS >= gpu and has_room(free, device, cpu, memory, gpu):
            for _ in range(min(slots(free, cards, device, cpu, memory, gpu), len(chosen) - placed)):
                chosen[placed] = device
                placed += 1
            if placed == len(chosen):
                break
    return placed


@kernel
def deal(devices: Ints, slots: Ints, instances: int) -> Ints:
    """Each instance's device, if they are dealt out in rounds while devices have `slots` left. Empty if too few do."""
    if slots.sum() < instances:
        return devices[:0].copy()
    counts, chosen, left = np.zeros(len(devices), np.int64), np.empty(instances, np.int64), instances
    while left:
        for i in range(len(devices)):
            if left and counts[i] < slots[i]:
                counts[i], left = counts[i] + 1, left - 1
    for i in range(len(devices)):
        chosen[left : left + counts[i]], left = devices[i], left + counts[i]
    return chosen


@kernel
def shift(
    free: Floats, cards: Floats, device: int, cpu: float, memory: float, gpu: float, n: int, on: int
) -> None:
    """Give back the room of `n` instances on the GPUs in the bit mask `on`. A negative `n` takes it."""
    free[device, 0] += n * cpu
    free[device, 1] += n * memory
    free[device, 2] += n * gpu
    for card in range(cards.shape[1]):
        if on >> card & 1:
            cards[device, card] += n * min(gpu, 1.0)


@kernel
def take(
    free: Floats, cards: Floats, device: int, cpu: float, memory: float, gpu: float, n: int
) -> tuple[int, int]:
    """Take room for as many of `n` instances as go on the same GPUs. Returns how many, and those GPUs.

    A share goes on the fullest GPU that holds it, and whole GPUs are the emptiest ones.
    """
    if not has_room(free, device, cpu, memory, gpu) or slots(free, cards, device, cpu, memory, gpu) < n:
        return 0, 0
    on, share = 0, min(gpu, 1.0)
    sign = 1.0 if gpu < 1 else -1.0
    for _ in range(int(np.ceil(gpu))):
        best = -1
        for card in range(cards.shape[1]):
            usable = cards[device, card] + EPS >= share and not on >> card & 1
            if usable and (best < 0 or sign * (cards[device, best] - cards[device, card]) > EPS):
                best = card
        on |= 1 << best
        n = int(min(float(n), (cards[device, best] + EPS) / share)) if gpu < 1 else 1
    shift(free, cards, device, cpu, memory, gpu, -n, on)
    return n, on
