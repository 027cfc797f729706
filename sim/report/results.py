"""Results as users get them: the stored tables, with the report's findings and figures."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sim.report.files import REPORT
from sim.report.findings.of_results import Findings
from sim.report.study import Study
from sim.study import results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(results.Results):
    """A results folder. Every table starts with `run`, `policy`, `seed`, `window_s`, the swept keys and `oracle`."""

    @property
    def findings(self) -> list[str]:
        """Who leads, by how much and how surely, as the report's page says it."""
        return Findings(Study(self)).lines()

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures as new Matplotlib objects, by the names of their files in `figures/`."""
        from sim.report.figures.gallery import figures, numbered
        from sim.report.figures.sheet import house_style

        with house_style():
            return {name: sheet.finished() for name, sheet in numbered(figures(Study(self)))}

    def chart(self, *runs: str) -> Path:
        """Write `report.html` again with these runs' charts in it. Of a large sweep it has only the middle point's."""
        from sim.report.page.pages import report_page

        for run in runs:
            self.table(run, "queue")  # refuses an unknown id
        with self._store.locked():
            report_page(Study(self), runs)
        return self.folder / REPORT.page

    def _repr_html_(self) -> str:
        from sim.report.tables.result_tables import comparison

        study = Study(self)
        parts = [
            f"<h3>{escape(self.name)}</h3>",
            *(f"<p>{escape(line)}</p>" for line in Findings(study).lines()),
        ]
        if self.records:
            table = comparison(study)
            for heading, rows in table.sections.items():
                if rows[0].about["point"] == study.focus:
                    cells = pd.DataFrame([row.cells for row in rows], columns=table.headers)
                    parts += [f"<h4>{escape(heading)}</h4>", cells.to_html(index=False, border=0)]
            parts.append(f"<p><small>{escape(table.note)}</small></p>")
        parts += [f"<p>Warning: {escape(warning)}</p>" for warning in self.warnings]
        # The classes keep a notebook from reading a $ in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
