"""A table as floats that fit IEEE's and ACM's two-column templates. They need only `booktabs`.

Nothing is shrunk. Columns that do not fit side by side go into another block below, and rows that do not fit a
page into another float.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from sim.report.tables.table import Table

COLUMN, PAGE = 236, 498
"""Points, a little under the narrower template's widths."""
GAP, LINES = 8, 58
"""The points between columns, and the lines that a page holds."""
WIDEST_LABEL = 150
FLOATS_AT_ONCE = 8
"""LaTeX gives up if too many wait for a place."""
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # In braces, these are not read as an option of the line break before them.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "†": r"$^\dagger$",
    }
)
_REPEATED = re.compile(r"([-',])(?=\1)")
_NARROW, _WIDE = str.maketrans("", "", " ,.[]()il"), re.compile("[A-Zmw%&@±−+=<>#]")


@dataclass(frozen=True)
class Line:
    """Of a tabular."""

    code: str
    height: int = 1


def latex(table: Table) -> str:
    widths = _widths(table)
    blocks = _blocks(widths, table.labels)
    span = max(sum(widths[column] + GAP for column in block) for block in blocks)
    kind, room = ("table", COLUMN) if span <= COLUMN else ("table*", PAGE)
    floats = _floats(table, blocks, widths, room)
    lines = [r"% Needs \usepackage{booktabs}."]
    for index, tabulars in enumerate(floats):
        caption = (
            rf"\caption[{table.title}]{{{table.title}. {_breakable(table.note)}}}\label{{tab:{table.name}}}"
        )
        if index:
            caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{table.title}, continued.}}"
        lines += [r"\clearpage"] * (index > 0 and index % FLOATS_AT_ONCE == 0)
        lines += [
            rf"\begin{{{kind}}}[tp]",
            caption,
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
        ]
        lines += ["\n\\par\\medskip\n".join(tabulars), rf"\end{{{kind}}}"]
    return "\n".join([*lines, ""])


@lru_cache(4096)
def _width(words: str) -> float:
    """In points, and rather too much than too little."""
    return 2.6 * len(words) + 1.5 * len(words.translate(_NARROW)) + 3 * len(_WIDE.findall(words))


def _widths(table: Table) -> list[float]:
    """Long words wrap, and the longest column of them gets what the others leave of the page."""
    cells = zip(*(row.cells for rows in table.sections.values() for row in rows), strict=True)
    widths = [
        max(map(_width, {*column, *_header_lines(header)}))
        for header, column in zip(table.headers, cells, strict=True)
    ]
    if sum(widths) + GAP * len(widths) <= PAGE:
        return widths
    capped = [min(width, WIDEST_LABEL) for width in widths]
    if (spare := PAGE - sum(capped) - GAP * len(widths)) > 0:
        capped[widths.index(max(widths))] += spare - 1
    return capped


def _blocks(widths: Sequence[float], labels: int) -> list[list[int]]:
    """The columns of each block, which all start with the labels."""
    blocks = [list(range(labels))]
    for column in range(labels, len(widths)):
        if len(blocks[-1]) > labels and sum(widths[i] + GAP for i in (*blocks[-1], column)) > PAGE:
            blocks.append(list(range(labels)))
        blocks[-1].append(column)
    return blocks


def _floats(table: Table, blocks: list[list[int]], widths: Sequence[float], room: int) -> list[list[str]]:
    """Each float's tabulars."""
    floats: list[list[str]] = [[]]
    free = LINES - 3 - math.ceil(1.5 * _width(table.note) / room)  # captions are set larger
    for block in blocks:
        start = [rf"\begin{{tabular}}{{{''.join('lr'[i >= table.labels] for i in block)}}}", r"\toprule"]
        start.append(" & ".join(_header(table, i, widths[i]) for i in block) + r" \\")
        body: list[str] = []
        last = ""
        for heading, line in _lines(table, block, widths, room):
            opens = heading.height + 1 if not body or heading.code != last else 0
            if free < line.height + opens + 5 * (not body) and (body or floats[-1]):
                floats[-1] += [_tabular(start, body)] * bool(body)
                floats.append([])
                body, free, opens = [], LINES - 3, heading.height + 1
            free -= line.height + opens + 5 * (not body)
            body += [rf"\midrule{heading.code}"] * bool(opens) + [line.code]
            last = heading.code
        floats[-1].append(_tabular(start, body))
    return floats


def _tabular(start: list[str], body: list[str]) -> str:
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}"])


def _lines(table: Table, block: list[int], widths: Sequence[float], room: int) -> Iterator[tuple[Line, Line]]:
    """Each row, after the heading of its section."""
    span = min(max(sum(widths[i] + GAP for i in block), COLUMN), room) - GAP
    for words, rows in table.sections.items():
        cell = _cell(words, span)
        heading = Line(f"\n\\multicolumn{{{len(block)}}}{{l}}{{\\itshape {cell.code}}} \\\\", cell.height)
        for row in rows:
            cells = [_cell(row.cells[i], widths[i]) if i < table.labels else None for i in block]
            codes = [
                cell.code if cell else escaped(row.cells[i]) for i, cell in zip(block, cells, strict=True)
            ]
            height = max((cell.height for cell in cells if cell), default=1)
            yield heading if words else Line("", 0), Line(" & ".join(codes) + r" \\", height)


def _cell(words: str, width: float) -> Line:
    if (needed := _width(words)) <= width:
        return Line(escaped(words))
    code = rf"\parbox[t]{{{width:.0f}pt}}{{\raggedright {_breakable(words)}\strut}}"
    return Line(code, math.ceil(1.1 * needed / width))


def _header_lines(header: str) -> list[str]:
    return textwrap.wrap(header, 9, break_long_words=False)


def _header(table: Table, column: int, width: float) -> str:
    lines = [_cell(line, width).code for line in _header_lines(table.headers[column])]
    joined, side = r" \\ ".join(lines), "lr"[column >= table.labels]
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _breakable(words: str) -> str:
    """A long word may break after every 16th letter."""
    return r"\allowbreak{}".join(map(escaped, re.sub(r"\S{16}(?=\S)", "\\g<0>\0", words).split("\0")))


@lru_cache(4096)
def escaped(words: str) -> str:
    return _REPEATED.sub(r"\1{}", words.translate(_ESCAPES))  # or -- would become a dash
