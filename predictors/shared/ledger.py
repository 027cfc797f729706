"""The finished tasks that a predictor has seen, and which of them any task could have known about."""

import pickle
from bisect import bisect_right, insort
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from predictors.shared.listed import Listed
from predictors.shared.names import Groups, tags
from predictors.shared.outcomes import finished
from sim import REQUESTS, TARGETS, Columns, Floats

Tasks = NDArray[np.void]
"""Tasks as NumPy records, which are far quicker than a DataFrame in small batches."""

REQUEST = (*REQUESTS.values(), "instances")
CAPACITY = ("cpu_capacity", "memory_capacity")
_REQUESTED = np.array([TARGETS.index(target) for target in REQUESTS])
NAMES = ("group", "user", "role", "tag")
UNKNOWN = -1
"""The code of a name that is empty, or that no finished task has had."""

KINS = ("group and request", "user and request", "group", "user", "request")
"""The ways in which an earlier task can be like this one, closest first. The request includes the role."""

Keys = list[list[tuple[Any, ...]]]
"""For each task, its key under each of some kins. An empty key matches nothing."""


class Ledger:
    """Finished tasks, indexed by kin and by the time they ended. The first tasks fix the listed features."""

    def __init__(self) -> None:
        self.codes: dict[str, dict[str, int]] = {name: {} for name in (*NAMES, "texts")}
        self._groups = Groups()
        self._start(Listed())

    def _start(self, listed: Listed) -> None:
        self.listed = listed
        self._records = _blank(listed)  # row 0 stays blank and stands for "no such task"
        self._ended_s = [np.nan]
        self._rows: dict[tuple[Any, ...], list[int]] = {}
        self._indexed = 0

    def __len__(self) -> int:
        return len(self._ended_s) - 1

    @property
    def tasks(self) -> Tasks:
        return self._records[1 : len(self) + 1]

    def encode(self, table: Columns) -> Tasks:
        """What is known of tasks at submission."""
        return self._encode(table, self._names(table))

    def _encode(self, table: Columns, names: dict[str, list[str]]) -> Tasks:
        tasks = self._records.take([0] * len(table))
        tasks["submit_s"] = table["submit_s"]
        tasks["request"] = table.numbers(REQUEST)
        tasks["capacity"] = table.numbers(CAPACITY)
        tasks["numbers"] = self.listed.numbers_in(table)
        for name, texts in names.items():
            codes = self.codes[name]
            tasks[name].T.flat[:] = [codes.get(text, UNKNOWN) for text in texts]
        return tasks

    def _names(self, table: Columns) -> dict[str, list[str]]:
        """The names that are stored as codes. The text features share one set of codes, and come one after another."""
        return {
            "group": self._groups(table),
            "user": table["user"].tolist(),
            "role": table["role"].tolist(),
            "tag": tags(table),
            "texts": [text for texts in self.listed.texts_in(table) for text in texts],
        }

    def add(self, table: Columns) -> None:
        table = finished(table)
        if len(table) and not len(self) and not (self.listed.numbers or self.listed.texts):
            self._start(Listed.of(table))
        self._groups.learn(table)
        names = self._names(table)
        for name, codes in self.codes.items():
            for text in filter(None, names[name]):
                codes.setdefault(text, len(codes))
        tasks = self._encode(table, names)
        tasks["ended_s"] = table["ended_s"]
        tasks["outcome"] = table.numbers(TARGETS)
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
        self._indexed = len(self)
        # A task that took no time would be its own history. So would every row of a table without times.
        timed = np.flatnonzero(tasks["ended_s"] > tasks["submit_s"])
        kins = [_kin_keys, *[text_keys] * bool(self.listed.texts), *[tag_keys] * bool(self.codes["tag"])]
        for keys_of in kins:
            self._index((first + timed).tolist(), keys_of(tasks[timed]))

    def _index(self, new_rows: list[int], their_keys: Keys) -> None:
        ended_s = self._ended_s
        for row, keys in zip(new_rows, their_keys, strict=True):
            for key in filter(None, keys):
                rows = self._rows.setdefault(key, [])
                if rows and ended_s[rows[-1]] > ended_s[row]:
                    insort(rows, row, key=ended_s.__getitem__)
                else:
                    rows.append(row)

    def earlier(self, tasks: Tasks, depth: int, keys_of: Callable[[Tasks], Keys] | None = None) -> Tasks:
        """For each task and kin, the last `depth` tasks to end by its submission: latest first, then blanks.

        The kins are the `KINS`, or the single one that `keys_of` stands for.
        Training and prediction both get their history here, so neither can see an outcome too soon.
        """
        self._index_new_tasks()
        found: list[int] = []
        ended_s, blanks = self._ended_s, [0] * depth
        for submit_s, keys in zip(tasks["submit_s"].tolist(), (keys_of or _kin_keys)(tasks), strict=True):
            for key in keys:
                rows = self._rows.get(key, [])
                stop = len(rows)
                if stop and ended_s[rows[-1]] > submit_s:
                    stop = bisect_right(rows, submit_s, key=ended_s.__getitem__)
                latest = rows[stop - depth if stop > depth else 0 : stop]
                found += latest[::-1] + blanks[len(latest) :]
        kins = 1 if keys_of else len(KINS)
        return self._records.take(np.array(found, int).reshape(len(tasks), kins, depth))

    def __deepcopy__(self, memo: object) -> "Ledger":
        """Every run takes a copy. Left to itself, `deepcopy` would visit each number."""
        ledger: Ledger = pickle.loads(pickle.dumps(self))
        return ledger

    def names_only(self) -> "Ledger":
        """A ledger with the same codes and no tasks."""
        ledger = Ledger()
        ledger.codes, ledger._groups = self.codes, self._groups
        ledger._start(self.listed)
        return ledger

    def state(self) -> dict[str, Any]:
        return {
            "names": {name: list(codes) for name, codes in self.codes.items()},
            "tasks": {field: self.tasks[field].copy() for field in self.tasks.dtype.names or ()},
            "listed": asdict(self.listed),
            "families": self._groups.families,
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Ledger":
        ledger = cls()
        # Release 0.1 stored no features, families or tags.
        ledger._start(Listed(**state.get("listed", {})))
        ledger._groups = Groups(state.get("families", ()))
        for name, texts in state["names"].items():
            ledger.codes[name] = {text: code for code, text in enumerate(texts)}
        tasks = np.repeat(ledger._records, len(state["tasks"]["submit_s"]))
        for field, values in state["tasks"].items():
            tasks[field] = values
        ledger._append(tasks)
        return ledger


def _blank(listed: Listed) -> Tasks:
    """One task of which nothing is known."""
    figures = {"submit_s": (), "ended_s": (), "request": (len(REQUEST),), "capacity": (len(CAPACITY),)}
    figures |= {"outcome": (len(TARGETS),), "numbers": (len(listed.numbers),)}
    codes = dict.fromkeys(NAMES, ()) | {"texts": (len(listed.texts),)}
    record = np.dtype(
        [(name, "f8", shape) for name, shape in figures.items()]
        + [(name, "i8", shape) for name, shape in codes.items()]
    )
    return np.array([(*[np.nan] * len(figures), *[UNKNOWN] * len(codes))], record)


def _kin_keys(tasks: Tasks) -> Keys:
    """Each task's key under each of the `KINS`, or an empty one where the group or user is unknown."""
    keys = []
    requests = map(np.ndarray.tobytes, tasks["request"])
    names = (tasks[name].tolist() for name in ("group", "user", "role"))
    for group, user, role, request in zip(*names, requests, strict=True):
        by_group = () if group == UNKNOWN else ("group", group)
        by_user = () if user == UNKNOWN else ("user", user)
        with_request = [key and (*key, role, request) for key in (by_group, by_user)]
        keys.append([*with_request, by_group, by_user, (role, request)])
    return keys


def text_keys(tasks: Tasks) -> Keys:
    """Tasks of the closest kin by request that also agree in every text feature."""
    return [
        [("texts", keys[0] or keys[1] or keys[-1], *texts) if max(texts) != UNKNOWN else ()]
        for keys, texts in zip(_kin_keys(tasks), tasks["texts"].tolist(), strict=True)
    ]


def group_keys(tasks: Tasks) -> Keys:
    return [[() if group == UNKNOWN else ("group", group)] for group in tasks["group"].tolist()]


def tag_keys(tasks: Tasks) -> Keys:
    return [[() if tag == UNKNOWN else ("tag", tag)] for tag in tasks["tag"].tolist()]


def requested(tasks: Tasks) -> Floats:
    """The user's own figure for each target, NaN where there is none."""
    figures = np.full(tasks["outcome"].shape, np.nan)
    figures[..., _REQUESTED] = tasks["request"][..., : len(REQUESTS)]
    return figures
