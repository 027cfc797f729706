"""A table's rows as HTML, tagged so that the page can show those of one point, workload and policy."""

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


def tags(study: Study | None, point: str | None, workload: str | None = None) -> dict[str, object]:
    """Attributes for what belongs to one point, which is hidden at first unless it is the focus."""
    if study is None or point is None:
        return {}
    return {
        "data-point": study.places["point"][point],
        "data-workload": study.places["workload"].get(workload or ""),
        "hidden": None if point == study.focus else "",
    }


def excerpt(table: Table, study: Study | None = None) -> Excerpt:
    focus = study.focus if study and study.results.records else None
    looks = looks_of(study.results.policies if study else ())
    marks = {
        policy: (f' data-policy="{place}"', f'<i style="background:{looks[policy].colour}"></i>')
        for policy, place in (study.places["policy"].items() if study and focus is not None else ())
    }
    sections, room = [], MOST_ROWS
    for heading, rows in sorted(table.sections.items(), key=lambda section: section[1][0].point != focus):
        if room > 0:
            # Joined here, since a template takes seconds over the cells of a large sweep.
            html = "\n".join(
                _row(row, table.labels, *marks.get(row.policy or "", ("", ""))) for row in rows[:room]
            )
            sections.append(Section(heading, tags(study, rows[0].point, rows[0].workload), Markup(html)))
        room -= len(rows)
    return Excerpt(table, sections, max(-room, 0))


def _row(row: Row, labels: int, tag: str, swatch: str) -> str:
    cells = [
        f'<td class="{"long" if len(cell) > LONG else "label"}">{swatch * (index == 0)}{escape(cell)}'
        for index, cell in enumerate(row.cells[:labels])
    ]
    for cell in row.cells[labels:]:
        mean, space, interval = escape(cell).partition(" ")
        cells.append(f"<td>{mean} <small>{interval}</small>" if space else f"<td>{mean}")
    return f"<tr{tag if row.point is not None else ''}>{''.join(cells)}"
