"""A table for reading, and its CSV and Markdown files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sim.metrics.measures import Measure
from sim.report.files import write_csv
from sim.report.words import CHOICES, EMPTY, text
from sim.storage import write_text

_ESCAPES = str.maketrans({sign: f"\\{sign}" for sign in "\\`*_[]<>&|$~#"})


@dataclass(frozen=True)
class Row:
    cells: list[str]
    about: dict[str, str]
    """The point, workload, tier and policy that the row is about, where it is about one."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    title: str
    note: str
    data: pd.DataFrame
    """Unrounded, for the CSV file."""
    headers: list[str]
    labels: int
    """How many of the first columns hold words rather than numbers."""
    sections: dict[str, list[Row]]
    """Rows under their heading, which may be empty."""
    meanings: dict[str, str]
    """By header."""

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        note: str,
        data: pd.DataFrame,
        labels: Mapping[str, Iterable[object]],
        numbers: Iterable[tuple[Measure, Iterable[str]]] = (),
        headings: Iterable[str] | None = None,
        about: pd.DataFrame | None = None,
    ) -> "Table":
        """Each column has a cell for each row of `data`. Empty columns of numbers are left out.

        `about` says what each row is about, if the columns of `data` do not.
        """
        filled = [(how, own) for how, cells in numbers if set(own := list(cells)) - {EMPTY}]
        columns = [[text(cell) for cell in cells] for cells in labels.values()] + [
            cells for _, cells in filled
        ]
        subjects = (data if about is None else about).reindex(columns=list(CHOICES)).to_numpy(object).tolist()
        sections: dict[str, list[Row]] = {}
        above = [""] * len(data) if headings is None else headings
        for heading, names, *cells in zip(above, subjects, *columns, strict=True):
            known = {key: it for key, it in zip(CHOICES, names, strict=True) if isinstance(it, str)}
            sections.setdefault(heading, []).append(Row(cells, known))
        headers = [*labels, *(text(how.label) for how, _ in filled)]
        meanings = {text(how.label): how.explained for how, _ in filled if how.meaning}
        data = data.drop(columns="point", errors="ignore")
        return cls(name, title, " ".join(note.split()), data, headers, len(labels), sections, meanings)

    def __len__(self) -> int:
        return len(self.data)

    def write(self, folder: Path) -> None:
        write_csv(folder / f"{self.name}.csv", self.data)
        write_text(folder / f"{self.name}.md", self.markdown())

    def markdown(self) -> str:
        rule = "|" + "|".join("---" if i < self.labels else "---:" for i in range(len(self.headers))) + "|"
        lines = [f"## {self.title}", ""]
        for heading, rows in self.sections.items():
            lines += [f"### {_markdown(heading)}", ""] if heading else []
            lines += [_markdown_row(self.headers), rule, *(_markdown_row(row.cells) for row in rows), ""]
        return "\n".join([*lines, _markdown(self.note), ""])


def _markdown(words: str) -> str:
    return words.translate(_ESCAPES)


def _markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_markdown, cells))} |"
