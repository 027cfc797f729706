"""Rows packed in memory, and the log of what became of each job."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.state import JobState

Rows = NDArray[Any]
STATES = ("completed", "unfinished", "failed", "rejected")
COUNTS = (
    *("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions"),
    *("preemptions", "resizes", "migrations", "rescales"),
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
    """Rows of numbers, packed in memory."""

    def __init__(self, columns: np.dtype[Any]) -> None:
        self._type, self._bytes = columns, io.BytesIO()
        self.format = struct.Struct("=" + "".join(columns[name].char for name in columns.names or ()))
        self.pack, self.write = self.format.pack, self._bytes.write

    def rows(self, more: bytes = b"") -> Rows:
        return np.frombuffer(self._bytes.getvalue() + more, self._type)

    def after(self, count: int) -> bytes:
        """The rows that follow the first `count`."""
        self._bytes.seek(count * self._type.itemsize)
        return self._bytes.read()  # reading leaves the position at the end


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
            state.preemptions, state.resizes, state.migrations, state.rescales,
            state.entered_s, state.first_start_s, now, state.job.deadline_s, state.wait_s, state.stretch,
            state.lost_work_s, left_s, state.sent_s,
        )  # fmt: skip
