"""What `init` has found out about a table so far."""

import shlex
from typing import Any, NoReturn

import pandas as pd

from sim.errors import ContinuumError
from sim.scenario.sources import TASK_COLUMNS, TaskTable
from sim.scenario.table_file import plain
from sim.starter.table.words import KINDS, match, meanings
from sim.starter.yaml_text import inline
from sim.traces.tables.delimited import header_of
from sim.traces.tables.table_reader import TableReader


class Draft:
    def __init__(self, given: TaskTable) -> None:
        named = [column.name for column in given.mapped.values() if column.name]
        ours = {*map(plain, (*named, *TASK_COLUMNS))}

        def score(names: list[str]) -> int:
            known = sum(plain(name) in ours or bool(meanings(name) - {"?"}) for name in names)
            return 1000 * known + len(names)

        self.given, self.header = (
            given,
            [name.strip() for name in header_of(given.path, score) if name.strip()],
        )
        fitting = [name for name in self.header if any(match(name, ours) for ours in KINDS)]
        wanted = dict.fromkeys([*fitting, *named] or self.header, "text")
        self.reader = TableReader(given.path, wanted, named, (), given.decimal, given.day_first)
        self.columns: dict[str, dict[str, str]] = {}
        """By our name, as the key `columns` will have them."""
        self.read = pd.DataFrame(index=self.reader.cells.index)
        """The columns of numbers, in our units."""
        self.keys: dict[str, Any] = {}
        self.doubts: dict[str, str] = {}

    def has(self, *ours: str) -> bool:
        return all(each in self.columns for each in ours)

    def name(self, ours: str) -> str:
        return self.columns[ours]["name"]

    def labels(self, ours: str) -> pd.Series:
        return self.reader.labels(self.name(ours))

    def doubt(self, key: str, why: str) -> None:
        self.doubts[key] = f"{self.doubts[key]}; {why}" if key in self.doubts else why

    def ask(self, why: str, key: str, *answers: Any) -> NoReturn:
        options = "".join(f"\n  --set {shlex.quote(f'{key}={inline(answer)}')}" for answer in answers)
        raise ContinuumError(f"{self.given.path}: {why} Run the command again, and add one of:{options}")

    def mapping(self) -> dict[str, dict[str, str] | None]:
        """A column that has our name but must not be read gets `null`."""
        timed = self.read.reindex(columns=["submit_s", "duration_s"]).notna().all(axis=None)
        spare = {"start_s", "end_s"} - self.given.mapped.keys() if timed and not self.given.clip else set()
        listed = {*self.columns.keys() - spare, *self.given.columns, *self.doubts.keys() - spare}
        return {
            ours: None if ours in spare else self.columns.get(ours)
            for ours in TASK_COLUMNS
            if ours in listed or plain(ours) in map(plain, self.header)
        }
