"""Spells: stretches of time in which instances move along their series at one pace, with one allocation.

A sample is no event. What an instance demanded and was delivered is worked out from its spells when somebody asks.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.model.arrays import Floats, Ints, kernel
from sim.model.rounding import SLIVER_S
from sim.model.usage import Usage

PHASES = ("transfer", "start", "run", "save", "restore", "boot", "setup")
TRANSFER, START, RUN, SAVE, RESTORE, BOOT, SETUP = range(len(PHASES))
SPELL = np.dtype(
    [
        *((name, "i") for name in ("id", "task", "attempt", "row", "device", "instances", "segment")),
        *((name, "b") for name in ("phase", "ended_by", "migration")),
        *((name, "d") for name in ("start_s", "end_s", "position", "pace", "share", "cpu_cap", "gpu_cap")),
        *((name, "d") for name in ("cpu", "memory", "gpu")),
    ]
)
"""At `start_s` the instances of a `row` are at this `position` in its series. Each is delivered its demand for cores
and GPUs times `share`, up to the caps. The last three columns are its allocation. Only the phase `run`
demands anything."""
Spells = NDArray[Any]


class Pieces(NamedTuple):
    """The parts of some spells in which the demand is constant. Figures are for one instance."""

    spell: Ints
    since: Floats
    until: Floats
    demand: Floats
    delivered: Floats
    """Cores, GB and GPU time, like `demand`, and then GPU memory."""


def unhindered(
    rows: Ints, instances: ArrayLike, start_s: ArrayLike, position: ArrayLike, end_s: ArrayLike
) -> Spells:
    """Spells in which instances follow the clock and get all that they demand."""
    spells = np.zeros(len(rows), SPELL)
    given = {"row": rows, "instances": instances, "start_s": start_s, "position": position, "end_s": end_s}
    free = {"phase": RUN, "pace": 1, "share": 1, "cpu_cap": math.inf, "gpu_cap": math.inf}
    for name, value in (given | free).items():
        spells[name] = value
    return spells


def pieces(usage: Usage, spells: Spells, start_s: float, end_s: float) -> Pieces:
    """Those within a window, spell by spell."""
    return Pieces(*_pieces(usage.time_s, usage.values, usage.first, spells, float(start_s), float(end_s)))


def in_parts(usage: Usage, spells: Spells, samples: int) -> list[slice]:
    """Runs of spells with about so many `samples` each, or with one spell that has more."""
    first, stop = _spans(usage.time_s, usage.first, spells, -math.inf, math.inf).T
    cuts = np.flatnonzero(np.diff((stop - first).cumsum() // samples)) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(spells)])]


@kernel
def _spans(times: Floats, firsts: Ints, spells: Spells, start_s: float, end_s: float) -> Ints:
    """The first sample that each spell passes within a window, and the one after the last."""
    spans = np.zeros((len(spells), 2), np.int64)
    for i, spell in enumerate(spells):
        since, until = max(spell.start_s, start_s), min(spell.end_s, end_s)
        if since < until:
            first, series = firsts[spell.row], times[firsts[spell.row] : firsts[spell.row + 1]]
            began = spell.position + spell.pace * (since - spell.start_s)
            ended = spell.position + spell.pace * (until - spell.start_s)
            spans[i, 0] = first + _sample_at(series, began + SLIVER_S)
            spans[i, 1] = max(first + _sample_at(series, ended - SLIVER_S) + 1, spans[i, 0] + 1)
    return spans


@kernel
def _sample_at(times: Floats, position: float) -> int:
    """Most series are evenly spaced, and a guess from that spares a search through memory."""
    if 0 <= position < times[-1]:
        guess = min(int(position / times[-1] * (len(times) - 1)), len(times) - 2)
        if times[guess] <= position < times[guess + 1]:
            return guess
    return max(int(np.searchsorted(times, position, "right")) - 1, 0)


@kernel
def _pieces(
    times: Floats, values: Floats, firsts: Ints, spells: Spells, start_s: float, end_s: float
) -> tuple[Ints, Floats, Floats, Floats, Floats]:
    spans = _spans(times, firsts, spells, start_s, end_s)
    count, n = (spans[:, 1] - spans[:, 0]).sum(), 0
    which, since, until = np.empty(count, np.int64), np.empty(count), np.empty(count)
    demand, delivered = np.empty((count, 3)), np.empty((count, 4))
    for i, spell in enumerate(spells):
        time_s, runs, share = max(spell.start_s, start_s), spell.phase == RUN, min(spell.share, 1.0)
        for sample in range(spans[i, 0], spans[i, 1]):
            which[n], since[n], time_s = i, time_s, min(spell.end_s, end_s)
            if sample + 1 < spans[i, 1]:
                time_s = spell.start_s + (times[sample + 1] - spell.position) / spell.pace
            cpu, memory, gpu = runs * values[sample, 0], runs * values[sample, 1], runs * values[sample, 2]
            until[n], demand[n, 0], demand[n, 1], demand[n, 2] = time_s, cpu, memory, gpu
            delivered[n, 0], delivered[n, 1] = min(cpu * share, spell.cpu_cap), memory
            delivered[n, 2], delivered[n, 3] = min(gpu * share, spell.gpu_cap), runs * values[sample, 3]
            n += 1
    return which, since, until, demand, delivered


def monitored(
    usage: Usage, spells: Spells, tasks: Ints, start_s: float, end_s: float, step_s: float
) -> tuple[Ints, Ints, Floats]:
    """What monitoring shows of the spells' `tasks` within a window: which tasks, how many samples each, and those.

    A sample has an instance's mean cores and GPU time while it ran in one step, and its peaks of both memories.
    A step in which it did not run gives none.
    """
    order = tasks.argsort(kind="stable")
    spell, since, until, _, delivered = pieces(usage, spells.take(order), start_s, end_s)
    spell = order[spell]
    return _sampled(
        tasks[spell].astype(np.int64), spells["instances"][spell], since, until, delivered, step_s
    )


@kernel
def _sampled(
    task: Ints, instances: NDArray[np.int32], since: Floats, until: Floats, use: Floats, step_s: float
) -> tuple[Ints, Ints, Floats]:
    first = np.floor((since + SLIVER_S) / step_s).astype(np.int64)
    stop = np.ceil((until - SLIVER_S) / step_s).astype(np.int64)
    samples = np.empty((np.maximum(stop - first, 0).sum(), 4))
    tasks, counts, found, n, begin = np.empty_like(task), np.empty_like(task), 0, 0, 0
    for end in range(1, len(task) + 1):
        if end < len(task) and task[end] == task[begin]:
            continue
        earliest, before = first[begin:end].min(), n
        sums = np.zeros((max(stop[begin:end].max() - earliest, 0), 5))
        for i in range(begin, end):
            for step in range(first[i], stop[i]):
                weight = instances[i] * (min(until[i], (step + 1) * step_s) - max(since[i], step * step_s))
                row = step - earliest
                sums[row, 0] += weight * use[i, 0]
                sums[row, 1] = max(sums[row, 1], use[i, 1])
                sums[row, 2] += weight * use[i, 2]
                sums[row, 3] = max(sums[row, 3], use[i, 3])
                sums[row, 4] += weight
        for cpu, memory, gpu, gpu_memory, weight in sums:
            if weight > SLIVER_S:
                samples[n, 0], samples[n, 1] = cpu / weight, memory
                samples[n, 2], samples[n, 3], n = gpu / weight, gpu_memory, n + 1
        tasks[found], counts[found], found, begin = task[begin], n - before, found + (n > before), end
    return tasks[:found], counts[:found], samples[:n]
