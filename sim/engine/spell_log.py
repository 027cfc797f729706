"""The log of who held what, where, when and at which pace. All resource metrics are worked out from it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from sim.engine.logs import Log
from sim.engine.state import Attempt, Instances
from sim.model.arrays import Mask, kernel
from sim.model.rounding import SLIVER_S
from sim.world.spells import RUN, SPELL, Spells

ENDINGS = (
    *("next phase", "completed", "killed", "evicted", "interrupted", "time limit"),
    *("preempted", "resized", "migrated", "end of run", "tariff changed", "rescaled"),
)
"""What a segment can be ended by."""
GOES_ON = -1
"""In place of an ending: the next spell belongs to the same segment."""
MIGRATION = ("", "source", "target")
PART = 100_000
"""So many spells are read back at once."""
_CODES = {name: code for code, name in enumerate(ENDINGS)}


class SpellLog(Log):
    """A spell enters the log when it ends. A segment is one spell, or several in a row at different paces."""

    def __init__(self, step_s: float) -> None:
        """`step_s` is the step of owners' curves."""
        super().__init__(SPELL)
        self._step_s, self._segments = step_s, count(1)
        self.open: dict[Instances, bytes] = {}
        """The spells that have not ended, of the instances whose use is followed."""

    def show(self, instances: Iterable[Instances]) -> None:
        """Let monitoring see the spells that begin now."""
        for each in instances:
            each.segment = each.segment or next(self._segments)
            self.open[each] = self._packed(each.attempt, each, math.inf, GOES_ON)

    def cut(self, each: Instances, now: float) -> None:
        """End a spell within its segment. The attempt's progress must be up to date."""
        if now > each.since_s:
            each.segment = each.segment or next(self._segments)
            self.write(self._packed(each.attempt, each, now, GOES_ON))
            each.since_s, each.position = now, each.attempt.progress
        each.stepped = False

    def end_segment(self, each: Instances, now: float, ended_by: str, migration: int = 0) -> None:
        self.write(self._packed(each.attempt, each, now, _CODES[ended_by], migration))
        each.since_s, each.position, each.segment, each.stepped = now, each.attempt.progress, 0, False
        if self.open:
            self.open.pop(each, None)

    def end_segments(self, attempt: Attempt, now: float, ended_by: str) -> None:
        for each, migration in _both_ends(attempt):
            self.end_segment(each, now, ended_by, migration)

    def until(self, now: float, attempts: Iterable[Attempt]) -> Iterable[Spells]:
        """The whole log in one or more parts, as if the run ended now with these attempts under way."""
        last = b"".join(
            self._packed(attempt, each, now, _CODES["end of run"], migration)
            for attempt in attempts
            for each, migration in _both_ends(attempt)
        )
        parts = _Parts(self, self._file.tell() // SPELL.itemsize, last)
        return parts if parts.count > PART else list(parts)

    def _packed(
        self, attempt: Attempt, each: Instances, end_s: float, ending: int, migration: int = 0
    ) -> bytes:
        start_s, position, pace = each.since_s, each.position, attempt.pace
        if attempt.phase != RUN:
            pace = 0.0
        elif attempt.pace_since_s > start_s and end_s > start_s:
            if attempt.followed:
                return b"".join(self._along_curve(attempt, each, end_s, ending))
            pace = (attempt.progress - position) / (end_s - start_s)
        return self._row(attempt, each, start_s, end_s, position, pace, ending, migration)

    def _along_curve(self, attempt: Attempt, each: Instances, end_s: float, ending: int) -> Iterator[bytes]:
        """A spell for each of the owner's steps."""
        assert attempt.curve is not None
        start_s, position, paces = each.since_s, each.position, attempt.curve.tolist()
        for step in range(
            min(int((start_s - attempt.curve_from_s) / self._step_s), len(paces) - 1), len(paces)
        ):
            until_s = attempt.curve_from_s + (step + 1) * self._step_s
            if until_s >= end_s or step == len(paces) - 1:
                yield self._row(attempt, each, start_s, end_s, position, paces[step], ending, 0)
                return
            yield self._row(attempt, each, start_s, until_s, position, paces[step], GOES_ON, 0)
            start_s, position = until_s, position + paces[step] * (until_s - start_s)

    def _row(
        self, attempt: Attempt, each: Instances, start_s: float, end_s: float, position: float, pace: float,
        ending: int, migration: int,
    ) -> bytes:  # fmt: skip
        state, (task, device, number, size, _), (cpu_cap, gpu_cap) = attempt.state, each.hold, each.caps
        job, workload = state.job.id, state.workload
        return self.pack(
            job, job + task, state.attempts, workload.first_row + each.row, device, number, each.segment,
            attempt.phase, ending, migration,
            start_s, end_s, position, pace, 1.0 if workload.service else pace / each.speed, cpu_cap, gpu_cap,
            size.cpu, size.memory, size.gpu,
        )  # fmt: skip


@dataclass
class _Parts:
    """The first `count` spells of a log, and the `last` ones. Each pass reads them anew."""

    log: SpellLog
    count: int
    last: bytes

    def __iter__(self) -> Iterator[Spells]:
        for start in range(0, self.count or 1, PART):
            part = self.log.after(start, min(PART, self.count - start))
            yield np.frombuffer(part + self.last * (start + PART >= self.count), SPELL)


def _both_ends(attempt: Attempt) -> list[tuple[Instances, int]]:
    """An attempt's instances, each with the end of a migration at which it is."""
    if not attempt.migration:
        return [(each, 0) for each in attempt.instances]
    ends = {"source": attempt.migration.sources, "target": attempt.instances}
    return [(each, MIGRATION.index(end)) for end, instances in ends.items() for each in instances]


class Bookmark:
    """Lets a reader who moves forward in time skip the spells that are behind it."""

    def __init__(self, log: SpellLog, rows: Mask) -> None:
        """It reads the spells of these `rows` of instances."""
        self._log, self._rows, self._read, self._ahead = log, rows, 0, np.zeros(0, SPELL)

    def reaching(self, since_s: float, until_s: float) -> Spells:
        """The spells of the phase `run` that reach into this time."""
        ended = np.frombuffer(self._ahead.tobytes() + self._log.after(self._read), SPELL)
        self._read += len(ended) - len(self._ahead)
        self._ahead = _chosen(ended, self._rows, since_s, math.inf)
        spells = np.frombuffer(b"".join([self._ahead.tobytes(), *self._log.open.values()]), SPELL)
        return _chosen(spells, self._rows, since_s, until_s)


@kernel
def _chosen(spells: Spells, rows: Mask, since_s: float, until_s: float) -> Spells:
    chosen, count = np.empty_like(spells), 0
    for spell in spells:
        if (
            rows[spell.row]
            and spell.phase == RUN
            and since_s - SLIVER_S < spell.end_s
            and spell.start_s < until_s
        ):
            chosen[count], count = spell, count + 1
    return chosen[:count]
