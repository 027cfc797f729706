"""What happened in a run, written to disk as it goes. All metrics are worked out from it afterwards."""

import math
import os
import struct
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.state import Gang, Slot
from sim.model.devices import RESOURCES
from sim.world.demands import DEMAND

STATES = ("completed", "unfinished", "failed", "rejected")
CHUNK = 30_000

STAY = (
    *("workload", "device", "number", "placed_s", "started_s", "stepped_s", "ended_s", "busy_s"),
    *(f"{resource}_{figure}" for figure in ("request", "allocation") for resource in RESOURCES),
)
"""Like instances' stay on a device, which their row of `DEMAND` follows.

`busy_s` is the measured time that their work would take there at full pace."""
ENDING = (
    *("id", "state", "reason", "start_s", "end_s", "wait_s", "device", "stretch", "lost_s", "left_s"),
    *("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions"),
)


class Spool:
    """Rows of numbers in a temporary file."""

    def __init__(self, packed: Sequence[str], copied: Sequence[str] = ()) -> None:
        """To add a row, `write` what `pack` makes of its first columns, and then the bytes of the others."""
        self._type = np.dtype([(name, float) for name in (*packed, *copied)])
        self.file = tempfile.TemporaryFile(buffering=2**20)  # noqa: SIM115 (it lives as long as the spool)
        self.pack, self.write = struct.Struct("d" * len(packed)).pack, self.file.write

    @property
    def rows(self) -> int:
        return self.file.seek(0, os.SEEK_END) // self._type.itemsize

    def chunks(self) -> Iterator[np.ndarray]:
        """At least one, though it may be empty."""
        count = max(math.ceil(self.rows / CHUNK), 1)
        self.file.seek(0)
        for _ in range(count):
            yield np.frombuffer(self.file.read(CHUNK * self._type.itemsize), self._type)


class Journal:
    def __init__(self, start_s: float, end_s: float) -> None:
        self.start_s, self.end_s = start_s, end_s
        """The measured window."""
        self.stays, self.endings = Spool(STAY, DEMAND), Spool(ENDING)
        self.waits = Spool(("since_s", "until_s"))
        self.reasons = {"": 0}

    def stay(self, slot: Slot, now: float) -> None:
        run = slot.run
        if now <= self.start_s or run.placed_s >= self.end_s:
            return
        gang, hold, spool = run.gang, slot.hold, self.stays
        started = run.started_s if run.started_s <= now else now  # NaN while its input is on the way
        stepped = slot.stepped_s if slot.stepped_s < now else now
        work = (run.progress if run.progress < run.measured_to else run.measured_to) - run.measured_from
        busy_s = work / slot.speed if work > 0.0 else 0.0
        stay = gang.feed.index, hold.device, hold.number, run.placed_s, started, stepped, now, busy_s
        spool.write(spool.pack(*(stay + gang.job.tasks[hold.task].request + hold.size)))
        spool.write(gang.feed.demands.table[slot.row].tobytes())

    def ending(self, gang: Gang, now: float, state: str, reason: str, left_s: float = 0.0) -> None:
        job, spool = gang.job, self.endings
        outcome = job.id, STATES.index(state), self.reasons.setdefault(reason, len(self.reasons))
        times = gang.first_start_s, now, gang.wait_s, gang.device, gang.stretch, gang.lost_s, left_s
        counts = job.kills, gang.owner_evictions, gang.overcommit_evictions, gang.interruptions
        spool.write(spool.pack(*(outcome + times + counts)))

    def wait(self, since_s: float, until_s: float) -> None:
        self.waits.write(self.waits.pack(since_s, until_s))

    def close(self) -> None:
        self.stays.file.close()
        self.endings.file.close()
        self.waits.file.close()
