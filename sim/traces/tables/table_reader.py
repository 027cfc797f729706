"""Cells to numbers, times and text. A value that cannot be read names its file, row and column."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.errors import ContinuumError
from sim.model.trace import Ledger
from sim.scenario.units import parse
from sim.traces.tables.delimited import cells_of, read_cells

EMPTY = ["", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "\\n"]
"""How programs write a missing value, in lower case."""
NO_NAME = [*EMPTY, "-1", "-1.0"]
"""The same for a user, a group or a job that another follows."""
_DECIMALS_OR_THOUSANDS = (
    "may hold decimals or thousands. Remove the thousands marks, or set a table's `decimal`."
)
_GROUPING = "[ '’\u00a0\u202f]"
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = rf"\d+[-/]\d+[-/]\d+|\d+\.\d\d?\.\d+|\d{{8}}T|{_MONTH}.*\d{{4}}|\d{{4}}.*{_MONTH}|\d-{_MONTH}-\d"


def _written_with(decimal: str) -> str:
    """The pattern of a number with this decimal mark, and perhaps the other between thousands."""
    other = "," if decimal == "." else "."
    whole = rf"(\d*|[1-9]\d{{0,2}}(([{other}]|{_GROUPING})\d{{3}})+)"
    return rf"[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?"


class TableReader:
    """`kinds` gives each wanted column as `text`, `number` or `time` (a number or a date).

    With a `frame`, the cells come from that, and `path` is only named in errors.
    """

    def __init__(
        self,
        path: Path,
        kinds: Mapping[str, str],
        needed: Sequence[str] = (),
        layout: Sequence[str] = (),
        decimal: str | None = None,
        day_first: bool | None = None,
        frame: pd.DataFrame | None = None,
    ) -> None:
        self.path, self.kinds, self.decimal, self.day_first = path, kinds, decimal, day_first
        self.cells, self.separator, self.unused = (
            read_cells(path, list(kinds), needed, layout)
            if frame is None
            else cells_of(frame, path, list(kinds), needed)
        )
        self.in_seconds: set[str] = set()
        """The columns that held dates, now Unix time, or Parquet's durations. No unit applies to them."""
        self.numeric = [name for name in self.cells.columns if kinds[name] != "text"]
        if self.cells.empty:
            raise ContinuumError(f"{path} has no rows.")

    def read(self) -> pd.DataFrame:
        """Indexed by the row's number in the file. An empty cell is NaN, or "" in text."""
        columns = {name: self.column(name, kind) for name, kind in self.kinds.items() if name in self.cells}
        return pd.DataFrame(columns, copy=False)

    def refuse(self, column: str, wrong: "pd.Series[bool]", why: str) -> None:
        """Raise an error about the first cell that is `wrong`, if any is."""
        if wrong.any():
            row = wrong.idxmax()
            raise ContinuumError(
                f"{self.path}, row {row}, column '{column}': '{self.cells.at[row, column]!s:.60}' {why}"
            )

    def ignore(self, name: str) -> None:
        """Treat a column as one that was not wanted."""
        self.cells, self.numeric = self.cells.drop(columns=name), [it for it in self.numeric if it != name]
        self.unused.append(name)

    def column(self, name: str, kind: str, skip: "pd.Series[bool] | None" = None) -> pd.Series:
        """The cells in `skip` count as empty."""
        cells = self.cells[name]
        if kind == "text":
            return self._text(name)
        if kind == "time" and pd.api.types.is_datetime64_any_dtype(cells):
            self.in_seconds.add(name)
            return _unix_time(pd.to_datetime(cells, utc=True))
        if pd.api.types.is_timedelta64_dtype(cells):
            self.in_seconds.add(name)
            return pd.to_timedelta(cells).dt.total_seconds()
        numbers = (
            cells.astype(float) if pd.api.types.is_numeric_dtype(cells) else self._from_text(name, kind, skip)
        )
        self.refuse(name, numbers.abs() == np.inf, "is not a finite number.")
        return numbers

    def with_units(self, name: str) -> pd.Series:
        """The cells that are more than a number, such as `512 MiB` or `1:02:03`, each with a decimal point."""
        if not pd.api.types.is_string_dtype(self.cells[name].dtype) or name in self._plain:
            return pd.Series(dtype="str")
        cells = self.labels(name)
        cells = cells[
            cells.str.contains("[a-zA-Zµμ%:]") & ~cells.str.fullmatch(r"[-+−]?[\d.,]+[eE][-+−]?\d+")
        ]
        unsure = cells.str.contains(r"(?:^|[^\d.,:])[1-9]\d{0,2}[.,]\d{3}(?:$|\D)")
        shown = cells[~unsure].str.extract(r"\d([.,])\d", expand=False).dropna()
        decimal = shown.iloc[0] if len(shown) else self.decimal or ("," if self.separator == ";" else ".")
        other = "," if decimal == "." else "."
        if not (len(shown) or self.decimal):
            self.refuse(name, unsure & cells.str.contains(rf"\d[{other}]\d"), _DECIMALS_OR_THOUSANDS)
        cells = cells.mask(unsure, cells.str.replace(rf"(\d)[{other}](\d)", r"\1\2", regex=True))
        return cells.str.replace(r"(\d),(\d)", r"\1.\2", regex=True).str.replace(
            "[\u00a0\u202f]", " ", regex=True
        )

    def labels(self, name: str) -> pd.Series:
        """Text, with "" for each way to write a missing value."""
        cells = self._text(name).str.normalize("NFC")
        return cells.mask(cells.str.lower().isin(EMPTY), "")

    def feature(self, name: str) -> pd.Series:
        """Numbers or text, as the cells are. Read it last, so that it has no say in others' decimal mark."""
        cells = self.labels(name).str.replace("−", "-")
        filled = cells[cells != ""]
        numbers = filled.str.fullmatch(_written_with(".")) | filled.str.fullmatch(_written_with(","))
        numbers &= filled.str.contains(r"^[-+]?[.,]?\d")
        if self.cells[name].dtype.kind not in "biufm":  # Parquet's numbers and durations
            if numbers.sum() * 2 < len(filled):
                return self.labels(name)
            advice = "Empty the cell if it is unknown. If the numbers are labels, put a letter before each."
            self.refuse(name, ~numbers, f"is not a number, while other rows hold numbers. {advice}")
        self.numeric.append(name)
        return self.column(name, "number")

    def _text(self, name: str) -> pd.Series:
        cells = self.cells[name].astype("str")
        cells = cells.fillna("") if cells.hasnans else cells
        # A space before a quoted cell hides its quotes from the CSV parser.
        quoted = cells.str.startswith('"').any()
        return cells.str.replace(r'^"(.*)"$', r"\1", regex=True) if quoted else cells

    @cached_property
    def _plain(self) -> dict[str, pd.Series]:
        """The columns of plain numbers with a decimal point: the usual case, fast for millions of rows."""
        found = {}
        for name in self.numeric:
            try:
                found[name] = _cast(self._text(name))
            except pa.ArrowInvalid:
                if self._text(name).str.contains(",", regex=False).any():
                    return {}  # beside a decimal comma, 1.234 is over a thousand
        # Between semicolons, a point may mark thousands unless a cell such as 1.5 shows that it does not.
        shown = (self._text(name).head(100).str.contains(r"\.(?:\d\d?|\d{4,})$").any() for name in found)
        return found if self.decimal != "," and (self.separator != ";" or any(shown)) else {}

    def _from_text(self, name: str, kind: str, skip: "pd.Series[bool] | None") -> pd.Series:
        if name in self._plain:
            return self._plain[name]
        cells = self._text(name).str.replace("−", "-")
        cells = cells.mask(cells.str.lower().isin(EMPTY) | (False if skip is None else skip), "")
        if kind == "time":
            filled, dated = ~cells.isin(["", "0", "-1"]), cells.str.contains(_DATE)
            if dated.sum() * 2 >= filled.sum() > 0:
                self.refuse(name, filled & ~dated, "is not a date, while other rows hold dates.")
                return self._from_dates(name, cells.where(filled, ""))
        self.decimal = self.decimal or (self._find_decimal() if cells.str.contains("[.,]").any() else None)
        decimal = self.decimal or "."
        digits = cells.str.replace(f"{_GROUPING}|[{',' if decimal == '.' else '.'}]", "", regex=True)
        digits = digits.str.replace(",", ".")
        unreadable = ~(cells.str.fullmatch(_written_with(decimal)) & digits.str.fullmatch(_NUMBER))
        if (unreadable := unreadable & (cells != "")).any():
            why = "is neither seconds nor a whole date" if kind == "time" else "is not a plain number"
            marked = {".", ","} & set(cells[unreadable].iloc[0]) - {decimal}
            self.refuse(
                name, unreadable, f"{why}." + f" The file's decimal mark is '{decimal}'." * bool(marked)
            )
        return _cast(digits.str.removeprefix("+"))

    def _find_decimal(self) -> str:
        """The mark that some cell of the file can only be read with."""
        open_cells = {}
        for name in self.numeric:
            cells = self._text(name)
            point, comma = cells.str.fullmatch(_written_with(".")), cells.str.fullmatch(_written_with(","))
            if (point != comma).any():
                return "." if point[point != comma].iloc[0] else ","
            open_cells[name] = cells[point & cells.str.contains("[.,]")]
        # Every mark has three digits after it. Only the mark that goes with the separator is safe to assume.
        usual = "," if self.separator == ";" else "."
        for name, cells in open_cells.items():
            self.refuse(name, ~cells.str.contains(usual, regex=False), _DECIMALS_OR_THOUSANDS)
        return usual

    def _from_dates(self, name: str, cells: pd.Series) -> pd.Series:
        self.in_seconds.add(name)
        # G-NetTrack, which logs mobile networks, writes 2020.01.16_09.56.56.
        cells = cells.str.replace(
            r"^(\d{4})\.(\d\d)\.(\d\d)_(\d\d)\.(\d\d)\.", r"\1-\2-\3 \4:\5:", regex=True
        )
        zoned = cells.str.contains(r":\d\d(?:[.,]\d+)?\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$")
        if zoned.any():
            self.refuse(name, (cells != "") & ~zoned, "has no time zone, while other rows have one.")
        day_first = self._day_comes_first(name, cells)
        with warnings.catch_warnings(action="ignore"):
            seconds = _unix_time(pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce"))
            for year_first, part in cells[seconds.isna()].groupby(cells.str.match(r"\d{4}")):
                first = day_first and not year_first
                read = pd.to_datetime(part, format="mixed", dayfirst=first, utc=True, errors="coerce")
                seconds = seconds.fillna(_unix_time(read))
        self.refuse(name, (cells != "") & seconds.isna(), "is not a date.")
        return seconds

    def _day_comes_first(self, name: str, cells: pd.Series) -> bool:
        """By all the file's dates, since its starts may leave open what its ends show."""
        own, day_first = _date_parts(cells), self.day_first
        if day_first is None and len(own):
            short = own["year"].str.len() < 4
            self.refuse(
                name, short, "may have its year first or last. Write all four digits, or set `day_first`."
            )
            every = _date_parts(pd.concat(map(self._text, self.numeric)).drop_duplicates()).drop_duplicates()
            month_first = any(every["second"] > 12)
            day_first = any(every["first"] > 12) or (not month_first and any(every["mark"] == "."))
            if not (day_first or month_first) and len(every) > 1:  # within one day the order does not matter
                why = "may have the day or the month first. Set `day_first` to true or false."
                self.refuse(name, own["first"] != own["second"], why)
        self.refuse(
            name, own["second" if day_first else "first"] > 12, "has its day and month the other way round."
        )
        return bool(day_first)


def _date_parts(cells: pd.Series) -> pd.DataFrame:
    parts = cells.str.extract(
        r"^(?P<first>[0-9]{1,2})(?P<mark>[-/.])(?P<second>[0-9]{1,2})[-/.](?P<year>[0-9]+)"
    )
    return parts.dropna().astype({"first": int, "second": int})


def quantities(kind: str, cells: pd.Series) -> pd.Series:
    """Cells that carry their unit, in seconds, GB or cores. Any other cell is NaN. `03:04` begins with minutes."""
    which, distinct = pd.factorize(cells.fillna(""))
    values = pd.Series([parse(kind, cell.lower()) for cell in distinct.tolist()], dtype=float)
    return values.replace(np.inf, np.nan).take(which).set_axis(cells.index)


def check_usable(path: Path, rows: pd.DataFrame, ledger: Ledger, table: str) -> None:
    if rows.empty:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in ledger.dropped[table].items())
        raise ContinuumError(f"{path} has no usable row. Dropped: {reasons}.")


def _cast(cells: pd.Series) -> pd.Series:
    numbers = pc.cast(pa.array(cells.where(cells != "")), pa.float64())
    return pd.Series(numbers.to_numpy(zero_copy_only=False), cells.index)


def _unix_time(times: pd.Series) -> pd.Series:
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
