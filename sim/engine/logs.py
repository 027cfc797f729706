"""What the engine's logs share, and the log of what became of each job."""

import io
import struct
import weakref
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.state import JobState

Rows = NDArray[Any]
IN_MEMORY = 50 * 2**20
"""The most bytes that a log keeps there."""
STATES = ("completed", "unfinished", "failed", "rejected")
COUNTS = (
    *("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions"),
    *("preemptions", "resizes", "migrations", "rescales", "cold_starts", "warm_starts"),
)
JOB = np.dtype(
    [
        *((name, "i") for name in ("id", "state", "reason", "device", *COUNTS)),
        *((name, "d") for name in ("entered_s", "start_s", "end_s", "deadline_s", "wait_s", "stretch")),
        *((name, "d") for name in ("lost_s", "left_s", "sent_s")),
    ]
)
_STATES = {name: code for code, name in enumerate(STATES)}


class Log:
    """Packed rows of numbers. A long log moves from memory to a temporary file."""

    def __init__(self, columns: np.dtype[Any]) -> None:
        self._type, self._file = columns, SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.format = struct.Struct("=" + "".join(columns[name].char for name in columns.names or ()))
        self.pack, self.write = self.format.pack, self._file.write

    def rows(self, more: bytes = b"") -> Rows:
        return np.frombuffer(self.after(0) + more, self._type)

    def after(self, count: int, most: int | None = None) -> bytes:
        """The rows that follow the first `count`."""
        self._file.seek(count * self._type.itemsize)
        found = self._file.read(-1 if most is None else most * self._type.itemsize)
        self._file.seek(0, io.SEEK_END)
        return found


class JobLog(Log):
    """A row for each job that has ended."""

    def __init__(self) -> None:
        super().__init__(JOB)
        self.reasons = {"": 0}
        """The code of each reason for a job's state."""

    def row(self, state: JobState, now: float, final: str, reason: str, left_s: float = 0.0) -> bytes:
        return self.pack(
            state.job.id, _STATES[final], self.reasons.setdefault(reason, len(self.reasons)), state.device,
            state.memory_kills, state.owner_evictions, state.overcommit_evictions, state.interruptions,
            state.preemptions, state.resizes, state.migrations, state.rescales, state.cold_starts, state.warm_starts,
            state.entered_s, state.first_start_s, now, state.job.deadline_s, state.wait_s, state.stretch,
            state.lost_work_s, left_s, state.sent_s,
        )  # fmt: skip
