"""Writing the history database. Times are Unix seconds, sizes GB, and rates per second."""

import sqlite3
from collections.abc import Mapping

import pandas as pd

from sim.errors import ContinuumError
from sim.traces.readers.history import APPLICATION, FORMAT, step_of

DEFAULT_STEP_S = 15
KEYS = {
    "device_samples": ["device", "time_s"],
    "pod_samples": ["namespace", "pod", "time_s"],
    "pods": ["namespace", "pod", "uid"],
}
# Any change here needs a new FORMAT, and a way to read the old one.
SCHEMA = """
CREATE TABLE settings (step_s INTEGER NOT NULL);
CREATE TABLE collected (server TEXT, after_s INTEGER, until_s INTEGER, PRIMARY KEY (server, after_s));
CREATE TABLE device_samples (
    device TEXT, time_s INTEGER, cores REAL, cpu REAL, memory_total REAL, memory REAL, storage REAL,
    disk_read REAL, disk_write REAL, network_in REAL, network_out REAL,
    PRIMARY KEY (device, time_s)
) WITHOUT ROWID;
CREATE TABLE pod_samples (
    namespace TEXT, pod TEXT, time_s INTEGER, running REAL, cpu REAL, memory REAL, memory_peak REAL,
    storage REAL, network_in REAL, network_out REAL,
    PRIMARY KEY (namespace, pod, time_s)
) WITHOUT ROWID;
CREATE TABLE pods (
    namespace TEXT, pod TEXT, uid TEXT, created_s REAL, started_s REAL, ended_s REAL, failed REAL,
    cpu_request REAL, memory_request REAL, gpu_request REAL, listed_s INTEGER, running_s INTEGER,
    PRIMARY KEY (namespace, pod, uid)
) WITHOUT ROWID
"""
_MERGE = {"listed_s": "min(?{0}, listed_s)", "running_s": "max(?{0}, running_s)"}
"""When a pod was first listed and last seen running. For other columns the newer value wins."""


class Database:
    def __init__(self, connection: sqlite3.Connection, step_s: int | None) -> None:
        self._sql = connection
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                marks = [f"PRAGMA application_id = {APPLICATION}", f"PRAGMA user_version = {FORMAT}"]
                for statement in SCHEMA.split(";") + marks:
                    connection.execute(statement)
                connection.execute("INSERT INTO settings VALUES (?)", [step_s or DEFAULT_STEP_S])
        self.step_s = step_of(connection)
        if step_s not in (None, self.step_s):
            raise ContinuumError(
                f"This database has a step of {self.step_s} s. For {step_s} s, collect into a new file."
            )

    def collected(self, server: str) -> list[tuple[int, int]]:
        """The spans (after, until] that are complete, in order."""
        query = "SELECT after_s, until_s FROM collected WHERE server = ? ORDER BY after_s"
        return self._sql.execute(query, [server]).fetchall()

    def missing(self, server: str, after: int, until: int) -> list[tuple[int, int]]:
        spans = []
        for start, end in [*self.collected(server), (until, until)]:
            if after < min(start, until):
                spans.append((after, min(start, until)))
            after = max(after, end)
        return spans

    def store(
        self, tables: Mapping[str, pd.DataFrame], server: str, after: int, until: int
    ) -> dict[str, int]:
        """Store rows, and that (after, until] is complete, in one transaction. Counts the new rows."""
        with self._sql:
            new = {name: self._merge(name, rows) for name, rows in tables.items()}
            # A Prometheus server goes by its URL and its queries. This overwrites what other queries stored.
            others = "DELETE FROM collected WHERE server != ? AND instr(server, ?) = 1"
            self._sql.execute(others, [server, server.partition(" ")[0] + " "])
            if after < until:
                self._sql.execute("REPLACE INTO collected VALUES (?, ?, ?)", [server, after, until])
        return new

    def _merge(self, table: str, rows: pd.DataFrame) -> int:
        """`rows` are indexed by the table's keys. SQLite stores NaN as NULL."""
        if rows.empty:
            return 0
        keys, values = KEYS[table], list(rows.reset_index().itertuples(index=False, name=None))
        names, marks = ", ".join(keys), ", ".join(f"?{i + 1}" for i in range(len(keys)))
        insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})"
        new = self._sql.executemany(insert, [row[: len(keys)] for row in values]).rowcount
        changes = ", ".join(
            f"{column} = coalesce({_MERGE.get(column, 'NULL').format(i)}, ?{i}, {column})"
            for i, column in enumerate(rows.columns, start=len(keys) + 1)
        )
        self._sql.executemany(f"UPDATE {table} SET {changes} WHERE ({names}) = ({marks})", values)
        return new
