"""The one reading path for tables: find the header and the separator, and read the wanted columns as text."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Ints
from sim.scenario.table_file import plain
from sim.traces.unpacking import open_bytes

SEPARATORS = ",;\t|"
HEAD_BYTES = 2**18
NOT_UTF8 = "is not UTF-8 text. Save it as CSV in UTF-8."
MAP_THEM = "`columns` maps other names onto ours, and `continuum init` guesses them."
_END = "# the end of the file"


class Cells(NamedTuple):
    rows: pd.DataFrame
    """The wanted columns that the file has. The index is the row's number in the file."""
    separator: str
    unused: list[str]


def only_file(path: Path, pattern: str, what: str) -> Path:
    """`path` itself, or the one file in that folder whose name matches."""
    found = sorted(file for file in path.glob(pattern) if file.is_file() and file.name[0] != ".")
    files = [path] if path.is_file() else found
    # An archive may lie beside its content.
    files = [file for file in files if not file.suffix or file.with_suffix("") not in files]
    if len(files) != 1:
        raise ContinuumError(f"{path} holds {len(files)} {what} files. Set `path` to the one to read.")
    return files[0]


def read_cells(path: Path, wanted: Sequence[str], needed: Sequence[str], layout: Sequence[str] = ()) -> Cells:
    """`layout` names the columns of a file that has no header."""
    if not path.is_file():
        raise ContinuumError(
            f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}."
        )
    with _readable(path):
        return (
            _read_parquet(path, wanted, needed)
            if _is_parquet(path)
            else _read_text(path, wanted, needed, layout)
        )


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, csv.Error) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise ContinuumError(f"{path} {NOT_UTF8}") from error
        raise ContinuumError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error


def _read_parquet(path: Path, wanted: Sequence[str], needed: Sequence[str]) -> Cells:
    names = pa.parquet.read_schema(path).names
    found = _match(path, names, wanted, needed)
    table = pa.parquet.ParquetFile(path).read(list({names[i] for i in found.values()}), use_threads=False)
    rows = pd.DataFrame({name: table[names[i]].to_pandas() for name, i in found.items()})
    return Cells(rows.set_axis(rows.index + 1), ",", _unused(names, found))


def cells_of(frame: pd.DataFrame, path: Path, wanted: Sequence[str], needed: Sequence[str]) -> Cells:
    """From a table that a reader has made of the file at `path`."""
    names = list(map(str, frame.columns))
    found = _match(path, names, wanted, needed)
    rows = pd.DataFrame({name: frame.iloc[:, i].array for name, i in found.items()}, copy=False)
    return Cells(rows.set_axis(rows.index + 1), ",", _unused(names, found))


def head_of(path: Path) -> list[str]:
    """A text file's first lines."""
    with open_bytes(path) as stream:
        head = stream.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"))]
    return re.split(r"\r\n|\r|\n", head.decode("utf-8-sig"))


def header_of(path: Path, score: Callable[[list[str]], int]) -> list[str]:
    """The names of a table's columns. In text, they are the first cells to get the highest `score`."""
    with _readable(path):
        if _is_parquet(path):
            return list(pa.parquet.read_schema(path).names)
        lines = head_of(path)
        _check_text(path, lines)
        return max((_split(line, mark) for line in lines[:200] for mark in SEPARATORS), key=score)


def has_columns(path: Path, *names: str) -> bool:
    """Whether this is a table with all these columns."""
    wanted = set(map(plain, names))
    try:
        return wanted <= set(map(plain, header_of(path, lambda cells: len(wanted & set(map(plain, cells))))))
    except ContinuumError:
        return False


def _read_text(path: Path, wanted: Sequence[str], needed: Sequence[str], layout: Sequence[str]) -> Cells:
    lines = head_of(path)
    skip, separator, names = _find_header(path, lines, wanted, needed, layout)
    found = _match(path, names, wanted, needed)
    below = (_split(line, separator) for line in lines[skip:] if not _is_blank(line, separator))
    if (first := next(below, None)) is None:
        raise ContinuumError(f"{path} has a header but no rows.")
    # A separator at the end of each row, or of the header alone, adds an empty column.
    width = len(names) if "".join(first[len(names) :] + names[len(first) :]).strip() else len(first)
    columns = _parse(path, skip, separator, width, sorted({0, *found.values()}))
    empty = np.logical_and.reduce([columns[i] == "" for i in columns])
    header = np.logical_and.reduce([columns[i] == names[i].strip() for i in found.values()])
    kept = np.flatnonzero(~(empty | header | columns[0].str.startswith("# ")))
    # A slice copies nothing, which saves gigabytes where only the file's last line is empty.
    columns = columns.iloc[: len(kept)] if len(kept) and kept[-1] < len(kept) else columns.iloc[kept]
    if len(columns) > 1 and plain(columns[0].iloc[-1]).rstrip(":") in ("total", "totals", "grandtotal"):
        raise ContinuumError(f"{path}, row {columns.index[-1]}: this is a row of totals. Delete it.")
    return Cells(
        pd.DataFrame({name: columns[i] for name, i in found.items()}, copy=False),
        separator,
        _unused(names, found),
    )


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _is_blank(line: str, separator: str) -> bool:
    """Nothing but separators, or a comment."""
    return not line.strip(' \t"\x1a' + separator) or re.match(r"\s*#(\s|[^,;\t|]*$)", line) is not None


def _check_text(path: Path, lines: list[str]) -> None:
    if not "".join(lines).strip():
        raise ContinuumError(f"{path} is empty.")
    if "\0" in lines[0]:
        raise ContinuumError(f"{path} {NOT_UTF8}")


def _find_header(
    path: Path, lines: list[str], wanted: Sequence[str], needed: Sequence[str], layout: Sequence[str]
) -> tuple[int, str, list[str]]:
    """How many lines come before the data, the separator, and the columns' names."""
    _check_text(path, lines)
    known = {plain(name) for name in (*wanted, *layout)}
    tries = [
        (number, mark, _split(line, mark)) for number, line in enumerate(lines[:200]) for mark in SEPARATORS
    ]
    hits = [len(known.intersection(map(plain, cells))) for _, _, cells in tries]
    if max(hits) > bool(layout):
        number, separator, cells = tries[hits.index(max(hits))]
        return number + 1, separator, cells
    for number, separator, cells in tries if layout else ():
        filled = sum(map(bool, cells))
        if len(cells) >= len(layout) and not "".join(cells[len(layout) :]).strip() and filled > 1:
            return number, separator, list(layout)
    first = next(line for line in lines if line.strip())
    expected = (
        f"{len(layout)} columns ({', '.join(layout)})"
        if layout
        else f"a header with {', '.join(needed or wanted[:5])}"
    )
    advice = "" if layout or needed else f" {MAP_THEM}"
    raise ContinuumError(
        f"{path}: expected {expected}, separated by commas, semicolons or tabs.{advice} It begins: {first[:80]}"
    )


def _match(path: Path, names: list[str], wanted: Sequence[str], needed: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column."""
    found = {}
    for name in wanted:
        positions = [i for i, given in enumerate(names) if plain(given) == plain(name)]
        if len(positions) > 1:
            raise ContinuumError(
                f"{path}: columns {positions[0] + 1} and {positions[1] + 1} are both '{name}'."
            )
        if positions:
            found[name] = positions[0]
    for name in needed or wanted[: not found]:
        if name not in found:
            others = _unused(names, found)
            raise ContinuumError(
                f"{path} has no column '{name}'. {suggest(name, others) if others else ''}".strip()
            )
    return found


def _unused(names: list[str], found: dict[str, int]) -> list[str]:
    return [name.strip() for i, name in enumerate(names) if i not in found.values() and name.strip()]


def _parse(path: Path, skip: int, separator: str, width: int, positions: list[int]) -> pd.DataFrame:
    """The columns at `positions`, indexed by each row's number in the file."""
    odd: list[Any] = []

    def on_odd_width(row: Any) -> str:
        odd.append(row)
        return "skip"  # an error would leave Arrow's thread reading ahead, which can abort the process as it exits

    names = [str(i) for i in positions]
    # An open quote swallows the rest of the file without an error, but also this last line.
    with open_bytes(path, f"\n{_END}{separator * width}\n".encode()) as stream:
        batches = pa.csv.open_csv(
            stream,
            pa.csv.ReadOptions(column_names=list(map(str, range(width))), skip_rows=skip, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_width,
            ),
            pa.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
        trimmed = [[pc.utf8_trim_whitespace(cells) for cells in batch.columns] for batch in batches]
    for row in (row for row in odd if not _is_blank(row.text, separator)):
        raise ContinuumError(f"{path}, row {row.number}: {_misfit(row, separator)}")
    columns = [
        pa.chunked_array([batch[i] for batch in trimmed], pa.large_string()) for i in range(len(names))
    ]
    numbers = _row_numbers(skip, len(columns[0]), [row.number for row in odd])
    if not odd or not odd[-1].text.startswith(_END):
        raise ContinuumError(f"{path}, row {numbers[-1]}: a quote is never closed.")
    return pd.DataFrame({i: cells.to_pandas() for i, cells in zip(positions, columns, strict=True)}).set_axis(
        numbers
    )


def _misfit(row: Any, separator: str) -> str:
    if _END in row.text:
        return "a quote is never closed."
    commas = separator == "," and row.actual_columns > row.expected_columns
    hint = " A decimal comma needs semicolons or quotes." * commas
    return f"{row.actual_columns} cells where {row.expected_columns} belong, in '{row.text[:60]}'.{hint}"


def _row_numbers(skip: int, rows: int, passed: list[int]) -> Ints:
    numbers = np.arange(skip + 1, skip + 1 + rows + len(passed))
    return np.delete(numbers, np.array(passed, int) - skip - 1)
