"""A table's rows as HTML, tagged so that the page can show those of one point, workload, tier and policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

from markupsafe import Markup

from sim.report.figures.looks import looks_of
from sim.report.study import Study
from sim.report.tables.table import Row, Table

MOST_ROWS = 3000
"""Of one table on the page. Its files hold them all."""
LONG = 40
"""Letters beyond which a cell wraps."""


@dataclass(frozen=True)
class Section:
    heading: str
    tags: dict[str, object]
    rows: Markup


@dataclass(frozen=True)
class Excerpt:
    """As much of a table as a page holds."""

    table: Table
    sections: list[Section]
    left_out: int


def tags(study: Study, about: Mapping[str, str]) -> dict[str, object]:
    """The attributes by which the page shows or hides something. Another point than the focus starts hidden."""
    found: dict[str, object] = {f"data-{key}": study.places[key][name] for key, name in about.items()}
    return found | ({} if about.get("point", study.focus) == study.focus else {"hidden": ""})


def excerpt(table: Table, study: Study | None = None) -> Excerpt:
    """Without a `study`, its rows are always shown. Those of the focus come first, should not all fit."""
    sections, free = [], MOST_ROWS
    write = _RowWriter(study, table.labels)
    for heading, rows in sorted(
        table.sections.items(), key=lambda it: "hidden" in write.tags(it[1][0].about)
    ):
        if free > 0:
            shared = {
                key: it for key, it in rows[0].about.items() if all(r.about.get(key) == it for r in rows)
            }
            # Joined here, since a template takes seconds over the cells of a large sweep.
            html = "\n".join(write.row(row, shared) for row in rows[:free])
            sections.append(Section(heading, write.tags(shared), Markup(html)))
        free -= len(rows)
    return Excerpt(table, sections, max(-free, 0))


class _RowWriter:
    def __init__(self, study: Study | None, labels: int) -> None:
        self._study, self._labels = study, labels
        self._looks = looks_of(study.results.policies if study else ())

    def tags(self, about: Mapping[str, str]) -> dict[str, object]:
        return tags(self._study, about) if self._study else {}

    def row(self, row: Row, shared: Mapping[str, str]) -> str:
        """Its section has the tags for what is `shared`."""
        look = self._looks.get(row.about.get("policy", ""))
        swatch = f'<i style="background:{look.colour}"></i>' if look else ""
        cells = [
            f'<td class="{"long" if len(cell) > LONG else "label"}">{swatch * (index == 0)}{escape(cell)}'
            for index, cell in enumerate(row.cells[: self._labels])
        ]
        for cell in row.cells[self._labels :]:
            mean, space, interval = escape(cell).partition(" ")
            cells.append(f"<td>{mean} <small>{interval}</small>" if space else f"<td>{mean}")
        own = self.tags({key: name for key, name in row.about.items() if key not in shared})
        attributes = "".join(f' {name}="{place}"' for name, place in own.items())
        return f"<tr{attributes}>{''.join(cells)}"
