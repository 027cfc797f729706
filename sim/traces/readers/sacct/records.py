"""The values in sacct's cells, in seconds, GB and counts. A cell that cannot be read names its row and field."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim import limits
from sim.errors import ContinuumError
from sim.traces.readers.sacct.fields import EXPORT, STATES
from sim.traces.tables.table_reader import EMPTY, TableReader, quantities

_WORDS = (*EMPTY, "NaN", "unknown", "invalid", "unlimited", "Partition_limit", "partition+")
_NO_VALUE = {case(word) for word in _WORDS for case in (str, str.lower, str.upper, str.title)}
_CLOCK = r"^(?:(?:(?P<d>\d+)-)?(?P<h>\d+):)?(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)$"
_TRES = ("cpu", "mem", "node", "gpu", "sliced", "shards")
_PER_CORE_GB = 2**31 / 1024
"""Old versions mark a request as per core in its highest bit, which newer ones print as part of the number."""
_PARTS = 28
"""Of a GPU, so that a seventh and a quarter are both whole numbers."""
_MIG = re.compile(r"(?<![a-z\d])([1-7])g\.(\d+)gb")


@dataclass(frozen=True)
class Records:
    """Some rows of a file. A field that it lacks reads as one whose cells are all empty."""

    file: Path
    cells: pd.DataFrame
    day_first: bool | None = None

    def has(self, *names: str) -> bool:
        """Whether it has any of these fields."""
        return any(name in self.cells for name in names)

    def only(self, which: pd.Series) -> "Records":
        return replace(self, cells=self.cells.loc[which])

    def refuse(self, name: str, wrong: pd.Series, why: str) -> None:
        if wrong.any():
            cell = str(self.cells.at[row := wrong.idxmax(), name])
            if cell.endswith("+"):
                why = f"was cut to its column's width. Ask for `{name}%100`, or for no fixed width. {EXPORT}"
            raise ContinuumError(f"{self.file}, row {row}, column '{name}': '{cell:.60}' {why}")

    def text(self, *names: str) -> pd.Series:
        """The first of these fields that it has."""
        name = next((name for name in names if name in self.cells), None)
        return self.cells[name] if name else pd.Series("", self.cells.index, dtype="str")

    def states(self) -> pd.Series:
        """`CANCELLED by 1001` is `CANCELLED`, and `OUT_OF_ME+` is `OUT_OF_MEMORY`."""
        cells = self.text("State")
        states = cells.map({cell: _state(cell) for cell in cells.unique()}).astype("str")
        self.refuse("State", (states == "") & (cells != ""), "is not a state of Slurm's.")
        return states

    def durations(self, name: str) -> pd.Series:
        return self._read(name, _durations, "is not a duration such as 1-02:03:04.")

    def count(self, *names: str) -> pd.Series:
        """From the first of these fields that has a value."""
        counts = [self._read(name, _counts, "is not a whole number.") for name in names]
        return first_known(*counts)

    def resident(self, name: str) -> pd.Series:
        return self._read(name, lambda cells: _sizes(cells, "b"), "is not a size such as 2048K.")

    def requested_memory(self, cores: pd.Series, nodes: pd.Series) -> pd.Series:
        """For the whole job. Older versions add `c` to a size that is per core, and `n` to one per node."""
        size = self._read("ReqMem", _requests, "is not a size such as 4G, 4Gn or 4Gc.")
        per = self.text("ReqMem").str[-1:].str.lower()
        flagged = size >= _PER_CORE_GB
        return (size - flagged * _PER_CORE_GB) * np.select(
            [flagged | (per == "c"), per == "n"], [cores, nodes], 1
        )

    def resources(self, name: str) -> pd.DataFrame:
        """The `cpu`, `mem`, `node`, `gpu` and `shards` in a list of trackable resources (TRES)."""
        if name not in self.cells:
            return pd.DataFrame(np.nan, self.cells.index, list(_TRES))
        cells = self._filled(name)
        which, lists = pd.factorize(cells)
        found = pd.DataFrame([_listed(each) for each in lists], columns=list(_TRES), dtype="str").fillna("")
        amounts = found.apply(lambda part: _sizes(part, "m") if part.name == "mem" else _counts(part))
        unreadable = (amounts.isna() & (found != "")).any(axis=1).to_numpy()[which]
        self.refuse(name, pd.Series(unreadable, cells.index), "is not a list such as cpu=4,mem=8G.")
        amounts = amounts.astype(float)
        amounts["gpu"] -= amounts["sliced"] / _PARTS
        return amounts.take(which).set_axis(cells.index).reindex(self.cells.index)

    def times(self, name: str) -> pd.Series:
        """Unix time, with the cluster's clock taken for UTC."""
        cells = self._filled(name)
        with suppress(pa.ArrowInvalid):  # sacct's own spelling, which is fast
            if (cells.str.len() == len("2024-01-01T00:00:00")).all():
                seconds = pa.array(cells).cast(pa.timestamp("s")).cast(pa.int64())
                return pd.Series(np.asarray(seconds, float), cells.index).reindex(self.cells.index)
        whole = cells.str.fullmatch(r".*\d:\d\d.*[^+]|.*\d:\d\d|\d{9,10}(\.0)?")
        self.refuse(name, ~whole, "is neither a date with its time of day nor Unix time.")
        return self._as_table(cells).column(name, "time").reindex(self.cells.index)

    def feature(self, name: str) -> pd.Series:
        return self._as_table(self.cells[name]).feature(name)

    def _as_table(self, cells: pd.Series) -> TableReader:
        reader = TableReader(
            self.file, {str(cells.name): "time"}, day_first=self.day_first, frame=cells.to_frame()
        )
        reader.cells.index = cells.index
        return reader

    def _filled(self, name: str) -> pd.Series:
        cells = self.text(name)
        return cells[~cells.isin(_NO_VALUE)]

    def _read(self, name: str, read: Callable[[pd.Series], pd.Series], why: str) -> pd.Series:
        """sacct prints 0 for what it does not know, so 0 is NaN too."""
        if name not in self.cells:
            return pd.Series(np.nan, self.cells.index)
        which, distinct = pd.factorize(self.cells[name])
        cells = pd.Series(distinct, dtype="str")
        values = pd.Series(
            read(cells.mask(cells.isin(_NO_VALUE), "0")).to_numpy(float)[which], self.cells.index
        )
        self.refuse(name, values.isna(), why)
        self.refuse(name, values > limits.SECONDS * (1000 if name.endswith("CPU") else 1), "is too large.")
        return values.where(values > 0)


def first_known(first: pd.Series, *others: pd.Series) -> pd.Series:
    for other in others:
        first = first.where(first > 0, other)
    return first.where(first > 0)


def _state(cell: str) -> str:
    word = re.sub(r"\s+BY\b.*", "", cell.upper())
    begun = word.removesuffix("+").strip()
    states = [state for state in STATES if state == begun or (word != begun and state.startswith(begun))]
    return states[0] if len(states) == 1 else ""


def _durations(cells: pd.Series) -> pd.Series:
    """Few CPU times are alike, so sacct's own spelling is read all at once."""
    parts = pc.extract_regex(pa.array(cells), _CLOCK).flatten()
    amounts = np.column_stack([pc.utf8_lpad(part, 1, "0").cast(pa.float64()) for part in parts])
    seconds = pd.Series(amounts @ [86_400, 3600, 60, 1], cells.index).mask(cells == "0", 0)
    return seconds.fillna(quantities("duration", cells[seconds.isna()].str.replace(",", ".")))


def _counts(cells: pd.Series) -> pd.Series:
    """1,024 nodes may be printed as `1K`. Under --units a few are `0.00K` or `0.01K`, which tells nothing."""
    whole = pd.to_numeric(cells.where(cells.str.fullmatch(r"[0-9]{1,15}(\.0+)?")))
    scaled = quantities("size", cells.where(cells.str.fullmatch("[0-9.]+[KMGTP]"))) * 2**30
    return whole.fillna(scaled.mask(scaled % 1 > 0, 0))


def _sizes(cells: pd.Series, unit: str) -> pd.Series:
    """`unit` is that of a bare whole number. Few peaks are alike, so those in K are read all at once."""
    in_k = cells.str.fullmatch("[0-9]+K")
    others = cells[~in_k].str.replace(r"^(\d+),(\d\d?\D+)$", r"\1.\2", regex=True)
    others = others.mask(others.str.fullmatch(r"[0-9]+(\.0)?"), others + unit)
    usual = pa.array(cells.where(in_k).str.removesuffix("K")).cast(pa.float64())
    return pd.Series(np.asarray(usual) / 2**20, cells.index).fillna(quantities("size", others))


def _requests(cells: pd.Series) -> pd.Series:
    """`?` is sacct's unit for a value that is out of range."""
    return _sizes(cells.str.replace("[ncNC]$", "", regex=True), "").mask(
        cells.str.fullmatch(r"0[nc]?|.*\?"), 0
    )


def _listed(cell: str) -> list[str]:
    """`sliced` is by how many `_PARTS` of a GPU the job's MIG slices are less than the GPUs that they count as."""
    items = [item.strip().partition("=") for item in re.split("[,;]", cell)]
    if cell.endswith("+") or not all(amount for _, _, amount in items):
        return ["?"] * len(_TRES)
    amounts = {name.lower(): amount for name, _, amount in items}
    slices = {
        name: amount for name, amount in amounts.items() if name.startswith("gres/gpu:") and _MIG.search(name)
    }
    sliced = sum(_count(amount) * (_PARTS - _parts(name)) for name, amount in slices.items())
    shards = _of_any_type(amounts, "gres/shard" if "gres/shard" in cell.lower() else "gres/mps")
    plain = [amounts.get(name, "") for name in ("cpu", "mem", "node")]
    return [*plain, _of_any_type(amounts, "gres/gpu"), str(sliced), shards]


def _of_any_type(amounts: dict[str, str], resource: str) -> str:
    """A GPU is listed under `gres/gpu`, under `gres/gpu:` and its type, or under both."""
    typed = sum(_count(amount) for name, amount in amounts.items() if name.startswith(f"{resource}:"))
    return amounts.get(resource, str(typed))


def _count(amount: str) -> float:
    return int(amount) if amount.isdecimal() else math.nan


def _parts(gpu_type: str) -> int:
    """`3g.40gb` is 3 of a GPU's 7 compute slices. The A30, with 6 GB to a slice, has only 4."""
    slices, gb = map(int, _MIG.findall(gpu_type)[0])
    return _PARTS * slices // (4 if gb == 6 * slices else 7)
