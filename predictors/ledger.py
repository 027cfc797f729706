"""The finished tasks that a predictor has seen, and which of them any task could have known about."""

import pickle
from bisect import bisect_right, insort
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from predictors.outcomes import Floats, finished, numbers
from sim import REQUESTS, TARGETS

Tasks = NDArray[np.void]
"""Tasks as NumPy records, which are far quicker than a DataFrame in small batches."""

REQUEST = (*REQUESTS.values(), "instances")
CAPACITY = ("cpu_capacity", "memory_capacity")
NAMES = ("group", "user", "role")
UNKNOWN = -1
"""The code of a name that is empty, or that no finished task has had."""

RECORD = np.dtype(
    [
        ("submit_s", float),
        ("ended_s", float),
        ("request", float, len(REQUEST)),
        ("capacity", float, len(CAPACITY)),
        ("outcome", float, len(TARGETS)),
        *((name, np.int64) for name in NAMES),
    ]
)

KINS = ("group and request", "user and request", "group", "user", "request")
"""The ways in which an earlier task can be like this one, closest first. The request includes the role."""


class Ledger:
    """Finished tasks, indexed by kin and by the time they ended."""

    def __init__(self) -> None:
        self.codes: dict[str, dict[str, int]] = {name: {} for name in NAMES}
        # Row 0 stays blank and stands for "no such task".
        self._records = np.full(1, UNKNOWN, RECORD)
        for field in ("submit_s", "ended_s", "request", "capacity", "outcome"):
            self._records[field] = np.nan
        self._ended_s = [np.nan]
        self._rows: dict[tuple[Any, ...], list[int]] = {}
        self._indexed = 0

    def __len__(self) -> int:
        return len(self._ended_s) - 1

    @property
    def tasks(self) -> Tasks:
        return self._records[1 : len(self) + 1]

    def encode(self, table: pd.DataFrame) -> Tasks:
        """What is known of tasks at submission."""
        tasks = np.repeat(self._records[:1], len(table))
        tasks["submit_s"] = table["submit_s"].to_numpy(float)
        tasks["request"] = numbers(table, REQUEST)
        tasks["capacity"] = numbers(table, CAPACITY)
        for name, codes in self.codes.items():
            tasks[name] = [codes.get(text, UNKNOWN) for text in table[name].tolist()]
        return tasks

    def add(self, table: pd.DataFrame) -> None:
        table = finished(table)
        for name, codes in self.codes.items():
            for text in filter(None, table[name].tolist()):
                codes.setdefault(text, len(codes))
        tasks = self.encode(table)
        tasks["ended_s"] = table["ended_s"].to_numpy(float)
        tasks["outcome"] = numbers(table, TARGETS)
        self._append(tasks)

    def _append(self, tasks: Tasks) -> None:
        first = len(self._ended_s)
        if first + len(tasks) > len(self._records):
            self._records = np.resize(self._records, 2 * first + len(tasks))
        self._records[first : first + len(tasks)] = tasks
        self._ended_s += tasks["ended_s"].tolist()

    def _index_new_tasks(self) -> None:
        if self._indexed == len(self):
            return
        first, tasks = self._indexed + 1, self.tasks[self._indexed :]
        self._indexed, ended_s = len(self), self._ended_s
        # A task that took no time would be its own history. So would every row of a table without times.
        timed = np.flatnonzero(tasks["ended_s"] > tasks["submit_s"])
        for row, keys in zip((first + timed).tolist(), _kin_keys(tasks[timed]), strict=True):
            for key in filter(None, keys):
                rows = self._rows.setdefault(key, [])
                if rows and ended_s[rows[-1]] > ended_s[row]:
                    insort(rows, row, key=ended_s.__getitem__)
                else:
                    rows.append(row)

    def earlier(self, tasks: Tasks, depth: int) -> Tasks:
        """For each task and kin, the last `depth` tasks to end by its submission: latest first, then blanks.

        Training and prediction both get their history here, so neither can see an outcome too soon.
        """
        self._index_new_tasks()
        found: list[int] = []
        ended_s, blanks = self._ended_s, [0] * depth
        for submit_s, keys in zip(tasks["submit_s"].tolist(), _kin_keys(tasks), strict=True):
            for key in keys:
                rows = self._rows.get(key, [])
                stop = len(rows)
                if stop and ended_s[rows[-1]] > submit_s:
                    stop = bisect_right(rows, submit_s, key=ended_s.__getitem__)
                latest = rows[stop - depth if stop > depth else 0 : stop]
                found += latest[::-1] + blanks[len(latest) :]
        return self._records.take(np.array(found, int).reshape(len(tasks), len(KINS), depth))

    def __deepcopy__(self, memo: object) -> "Ledger":
        """Every run takes a copy. Left to itself, `deepcopy` would visit each number."""
        ledger: Ledger = pickle.loads(pickle.dumps(self))
        return ledger

    def names_only(self) -> "Ledger":
        """A ledger with the same codes and no tasks."""
        ledger = Ledger()
        ledger.codes = self.codes
        return ledger

    def state(self) -> dict[str, Any]:
        return {
            "names": {name: list(codes) for name, codes in self.codes.items()},
            "tasks": {field: self.tasks[field].copy() for field in RECORD.names or ()},
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Ledger":
        ledger = cls()
        for name, texts in state["names"].items():
            ledger.codes[name] = {text: code for code, text in enumerate(texts)}
        tasks = np.empty(len(state["tasks"]["submit_s"]), RECORD)
        for field, values in state["tasks"].items():
            tasks[field] = values
        ledger._append(tasks)
        return ledger


def _kin_keys(tasks: Tasks) -> list[list[tuple[Any, ...]]]:
    """Each task's key under each of the `KINS`, or an empty one where the group or user is unknown."""
    keys = []
    requests = map(np.ndarray.tobytes, tasks["request"])
    for group, user, role, request in zip(*(tasks[name].tolist() for name in NAMES), requests, strict=True):
        by_group = () if group == UNKNOWN else ("group", group)
        by_user = () if user == UNKNOWN else ("user", user)
        with_request = [key and (*key, role, request) for key in (by_group, by_user)]
        keys.append([*with_request, by_group, by_user, (role, request)])
    return keys


def requested(tasks: Tasks) -> Floats:
    """The user's own figure for each target, NaN where there is none."""
    figures = np.full(tasks["outcome"].shape, np.nan)
    figures[..., [TARGETS.index(target) for target in REQUESTS]] = tasks["request"][..., : len(REQUESTS)]
    return figures
