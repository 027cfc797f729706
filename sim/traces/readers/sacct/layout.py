"""From the lines that sacct prints, delimited or of fixed width, to a table of text.

This is no CSV: nothing is quoted, a delimiter may be any string, and a job's name may hold it.
"""

import codecs
import csv
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations_with_replacement, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Ints
from sim.scenario.table_file import plain
from sim.traces.readers.sacct.fields import EXPORT, FIELDS, FREE_TEXT, OTHERS, STATES, field
from sim.traces.tables.delimited import HEAD_BYTES, NOT_UTF8, only_file
from sim.traces.unpacking import open_bytes

HEAD = 200
"""The lines in which the layout must show."""
READINGS = 500
"""The most ways that are tried to split one line."""
_MARK = b"\x1f"
"""Stands between the cells of a line once they have been told apart."""
_USUAL = [b"|", b",", b";", b"\t"]
_NAME = re.compile("|".join(sorted(FIELDS, key=len, reverse=True)).encode(), re.IGNORECASE)
_RULE = re.compile(rb" *-+( -+)+ *")
_WITHIN_LIST = re.compile(rb"(=[^,=]*),(?=[a-z][\w/:.-]*=)")
_NUMERIC = rb"\d[\d:.-]*[KMGTP]?[nc?]?|UNLIMITED|Partition_Limit|INVALID|"
_ONLY_SLURM = {"alloccpus", "alloctres", "reqcpus", "reqmem", "reqtres", "nnodes", "totalcpu", "maxrss"}
_OF_A_RUN = {"state", "elapsed", "elapsedraw", "timelimit"}
_TO_REPLAY = (
    {"Submit", "Eligible"},
    {"Elapsed", "ElapsedRaw", "End"},
    {"AllocCPUS", "NCPUS", "ReqCPUS", "AllocTRES", "ReqTRES"},
)
_SHAPES = {
    "id": rb"\d.*",
    "state": rb"[A-Z_]{6,}( by \d+)?",
    "time": rb".*\d:\d\d.*|\d{9,}|Unknown|None",
    "list": rb".+=.+|",
    **dict.fromkeys(("duration", "count", "size"), _NUMERIC),
}


class Layout(NamedTuple):
    skip: int
    """The lines before the first row."""
    names: list[str]
    delimiter: bytes = b""
    widths: tuple[int, ...] = ()


def find_file(path: Path) -> Path:
    return only_file(path, "*", "sacct")


def recognises(path: Path) -> bool:
    """By its header. Without one, by a job's state between bars, so that its owner is told of `format`."""
    lines = _lines(find_file(path), whole=False)[:HEAD].to_pylist()
    if not (header := _header(lines[:20])):
        return any(
            set(line.decode(errors="replace").split("|")) & set(STATES) for line in lines if b"|" in line
        )
    # Spelled as by sacct, since a table of the user's own may well have a job_id and a state.
    spelled = lines[header.skip - 1 - bool(header.widths)].decode(errors="replace").lower()
    names = set(re.findall(r"\w+", spelled))
    foreign = [name for name in header.names if name not in FIELDS and not OTHERS.fullmatch(plain(name))]
    # Its other columns stand in for ours.
    if foreign and not all(set(header.names) & each for each in _TO_REPLAY):
        return False
    return names >= {"jobid", "state", "exitcode"} or bool(names & _ONLY_SLURM and names & _OF_A_RUN)


def read_fields(file: Path, named: Sequence[str], features: Sequence[str]) -> pd.DataFrame:
    """The `FIELDS` that the file has, and the features. The index is the line's number."""
    lines = _lines(file)
    head = lines[:HEAD].to_pylist()
    layout = _header(head) or _without_header(file, head, named)
    _check_above(file, layout, head[: layout.skip])
    layout = _with_last_delimiter(layout, head[layout.skip :])
    places = {name: place for place, name in enumerate(layout.names) if name in FIELDS}
    places |= {name: _place(file, name, layout.names) for name in features}
    numbers = _row_numbers(layout, lines)
    if not len(numbers):
        raise ContinuumError(f"{file} has no jobs. Unless told otherwise, sacct lists only today's. {EXPORT}")
    unbroken = numbers[-1] - numbers[0] < len(numbers)  # then a slice will do, which copies nothing
    lines = lines[numbers[0] - 1 : numbers[-1]] if unbroken else lines.take(numbers - 1)
    cells, firsts, counts = _split(layout, lines, sorted(places.values()))
    if (misfits := counts != len(layout.names)).any():
        line = lines[misfits.argmax()].as_py().decode(errors="replace")
        raise ContinuumError(
            f"{file}, row {numbers[misfits.argmax()]}: '{line:.60}' does not split into "
            f"{sum(map(bool, layout.names))} fields. It may be cut off, or a field may hold the delimiter "
            f"or a line break. {EXPORT}"
        )
    columns = {name: _text(cells.take(firsts + place)) for name, place in places.items()}
    return pd.DataFrame(columns, copy=False).set_axis(pd.Index(numbers))


def _lines(file: Path, whole: bool = True) -> pa.Array:
    with open_bytes(file) as stream:
        content = b"".join(iter(stream.read, b"")) if whole else stream.read(HEAD_BYTES)
    if b"\0" in content[:HEAD_BYTES]:
        raise ContinuumError(f"{file} {NOT_UTF8}")
    if b"\x1b" in content:  # colours, as from grep
        content = re.sub(rb"\x1b\[[\d;]*[mK]", b"", content)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.removeprefix(codecs.BOM_UTF8)
    buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]  # no copy
    return pc.split_pattern(pa.Array.from_buffers(pa.large_binary(), 1, buffers), "\n").values


def _header(lines: list[bytes]) -> Layout | None:
    """The line with the most names of fields. What stands between two of them may be the delimiter."""
    found = []
    for number, line in enumerate(lines, 1):
        if re.search(rb"\d:\d\d|\bsacct +-", line):  # a job, or the command pasted above its output
            continue
        if number < len(lines) and _RULE.fullmatch(rule := lines[number]):
            widths = tuple(len(dashes) for dashes in re.findall(rb"(?:^ *)?-+", rule))
            found.append(Layout(number + 1, _names(_fixed_width(widths)(line), _MARK), widths=widths))
        gaps = [gap.strip(b' "') or b" " for gap in _NAME.split(line)[1:-1]]
        found += [Layout(number, _names(line, mark), mark) for mark in dict.fromkeys(_USUAL + gaps)]
    best = max(found, key=_known, default=None)
    return best if best and _known(best) > 1 else None


def _names(line: bytes, delimiter: bytes) -> list[str]:
    return [field(name.decode(errors="replace")) for name in line.split(delimiter)]


def _known(layout: Layout) -> int:
    return len(FIELDS.keys() & layout.names)


def _without_header(file: Path, lines: list[bytes], named: Sequence[str]) -> Layout:
    """The delimiter is the one that gives most lines as many cells as are `named`."""
    content = b"\n".join(lines).strip()
    if not content:
        raise ContinuumError(f"{file} is empty. {EXPORT}")
    if content.startswith((b"{", b"meta:", b"%YAML")):
        raise ContinuumError(f"{file} is JSON or YAML, which is not read. {EXPORT}")
    if not named:
        raise ContinuumError(
            f"{file} has no header with sacct's fields. If it was saved with --noheader, give the workload a "
            f"key `format` with the fields in their order, as in `format: JobID,State,Submit,...`. Or: {EXPORT}"
        )

    def fitting(mark: bytes) -> int:
        rows = (_unquoted(line, mark) or _plain_cells(line, mark) for line in lines)
        return sum(len(cells) == len(named) or cells[len(named) :] == [b""] for cells in rows)

    marks = dict.fromkeys(_USUAL + sorted(set(re.findall(rb"[^\w\s:.,=/-]+", content)), key=len))
    if not fitting(delimiter := max(marks, key=fitting)):
        raise ContinuumError(
            f"{file}: `format` names {len(named)} fields, but no row has so many. List them all, in the file's "
            f"order. Output of fixed width can only be read with its header. Or: {EXPORT}"
        )
    return Layout(0, list(map(field, named)), delimiter)


def _check_above(file: Path, layout: Layout, lines: list[bytes]) -> None:
    """A title may stand above the header, but no job, as it does once `sort` has been at the file."""
    for number, line in enumerate(lines, 1):
        cells = line.split(layout.delimiter or None)
        if re.search(rb"\d:\d\d:\d\d", line) and set(STATES) & {
            cell.decode(errors="replace") for cell in cells
        }:
            raise ContinuumError(
                f"{file}, row {number}: a job stands above the header. Put the header first."
            )


def _with_last_delimiter(layout: Layout, lines: list[bytes]) -> Layout:
    """With -p every row ends in a delimiter, which `format` or a typed header does not show."""
    if layout.widths:
        return layout
    names = layout.names[: max(place for place, name in enumerate(layout.names) if name) + 1]
    rows = (_unquoted(line, layout.delimiter) or _plain_cells(line, layout.delimiter) for line in lines)
    extra = [cells[len(names) :] for cells in rows if len(cells) >= len(names)]
    filled = any(b"".join(cells[-1:]).strip() for cells in extra)
    return layout._replace(names=names + [""] * (0 if filled else min(map(len, extra), default=0)))


def _place(file: Path, feature: str, names: list[str]) -> int:
    with suppress(ValueError):
        return list(map(plain, names)).index(plain(feature))
    raise ContinuumError(f"{file} has no field '{feature}'. {suggest(feature, names)}")


def _row_numbers(layout: Layout, lines: pa.Array) -> Ints:
    """Without empty lines, comments, and the header again where exports were joined."""
    marks = "".join(f"\\x{byte:02x}" for byte in layout.delimiter or _MARK)
    empty = pc.match_substring_regex(lines, rf'^(?:#\s|#[^{marks}]*$|[\s"\x1a{marks}]*$)')
    return np.flatnonzero(~np.asarray(pc.or_(empty, pc.is_in(lines, lines[: layout.skip])))) + 1


def _split(layout: Layout, lines: pa.Array, places: list[int]) -> tuple[pa.Array, Ints, Ints]:
    """All cells, the position of each line's first, and how many it has. Only odd lines go through Python."""
    cells = pc.split_pattern(lines, layout.delimiter or _MARK)
    quoted = np.asarray(pc.match_substring_regex(lines, '"'))
    firsts, counts = np.array(cells.offsets[:-1], int), np.array(cells.value_lengths(), int)
    if not (odd := quoted | (counts != len(layout.names))).any():
        return cells.values, firsts, counts
    mend = _fixed_width(layout.widths) if layout.widths else partial(_odd_line, layout, places)
    mended = pa.array(map(mend, lines.filter(odd).to_pylist()), pa.large_binary())
    more = pc.split_pattern(mended, _MARK)
    firsts[odd], counts[odd] = np.array(more.offsets[:-1], int) + len(cells.values), more.value_lengths()
    return pa.concat_arrays([cells.values, more.values]), firsts, counts


def _fixed_width(widths: tuple[int, ...]) -> Callable[[bytes], bytes]:
    """Text is cut to its width, in bytes. A number or a duration overflows, and pushes the rest to the right."""
    cells = re.compile(b"".join(rb"(.{0,%d}+\S*+) ?" % width for width in widths) + rb"\s*")
    return lambda line: _MARK.join(found.groups()) if (found := cells.fullmatch(line)) else b""


def _odd_line(layout: Layout, places: list[int], line: bytes) -> bytes:
    """One that a spreadsheet has quoted, or in which some field holds the delimiter. Empty if in doubt."""
    names, delimiter = layout.names, layout.delimiter
    for cells in (_unquoted(line, delimiter), _plain_cells(line, delimiter)):
        if len(cells) == len(names):
            return _MARK.join(cells)
    free = [place for place, name in enumerate(names) if FREE_TEXT.fullmatch(plain(name))]
    # A job's name is the least likely to hold the delimiter, so the first sound reading gives it the fewest.
    free.sort(key=lambda place: names[place] in ("JobName", "Partition"))
    spreads = combinations_with_replacement(free, max(len(cells) - len(names), 0))
    readings = (_joined(cells, spread, delimiter) for spread in islice(spreads, READINGS))
    sound = [cells for cells in readings if len(cells) == len(names) and all(map(_looks_right, names, cells))]
    agree = len({tuple(cells[place] for place in places if place not in free) for cells in sound}) == 1
    return _MARK.join(sound[0]) if agree else b""


def _joined(cells: list[bytes], spread: tuple[int, ...], delimiter: bytes) -> list[bytes]:
    """`spread` has a field's place once for each delimiter that the field holds."""
    cells = list(cells)
    for place in sorted(spread):
        cells[place : place + 2] = [delimiter.join(cells[place : place + 2])]
    return cells


def _unquoted(line: bytes, delimiter: bytes) -> list[bytes]:
    with suppress(csv.Error):
        if b'"' in line and delimiter in _USUAL:
            text, mark = line.decode(errors="replace"), delimiter.decode()
            cells = next(csv.reader([text], delimiter=mark, skipinitialspace=True, strict=True))
            return [cell.encode() for cell in cells]
    return []


def _plain_cells(line: bytes, delimiter: bytes) -> list[bytes]:
    """Between commas, a list such as `cpu=4,mem=8G` stays one cell."""
    return (_WITHIN_LIST.sub(rb"\1;", line) if delimiter == b"," else line).split(delimiter)


def _looks_right(name: str, cell: bytes) -> bool:
    shape = _SHAPES.get(FIELDS.get(name, "")) if name else b""
    if name == "Partition":  # free text only in that a waiting job may list several
        shape = rb"[\w.,-]*"
    return shape is None or re.fullmatch(shape, cell.strip()) is not None


def _text(cells: pa.Array) -> pd.Series:
    try:
        text = cells.cast(pa.large_string())
    except pa.ArrowInvalid:  # a job's name is any bytes, and a narrow column may cut it within a character
        text = pa.array([cell.decode(errors="replace") for cell in cells.to_pylist()], pa.large_string())
    return pd.Series(pc.utf8_trim_whitespace(text), dtype="str")
