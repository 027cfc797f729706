"""The tables and figures, compiled in the publishers' own templates."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from sim.metrics.measures import Measure
from sim.report.tables.latex import latex
from sim.report.tables.table import Table

TEMPLATES = {"IEEEtran": "conference", "acmart": "sigconf"}


def table_of(names, columns=0, headings=None, name="t"):
    numbers = [(Measure(f"Column {i}"), ["12,345 [1,234, 23,456]†"] * len(names)) for i in range(columns)]
    return Table.of(
        name, "T", "a_b 5%", pd.DataFrame(index=range(len(names))), {"Name": names}, numbers, headings
    )


def test_escapes(worked):
    code = (worked.folder / "tables" / "comparison.tex").read_text(encoding="utf-8")
    assert r"\textless{}b\textgreater{}\&\_\%=1+1 & 25.0 &" in code
    assert r"\$x\textasciicircum{}\$ (oracle) &" in code
    assert "\n" + r"{[}1{]}\textbackslash{}input\{x\} a-{}-b \\" in latex(table_of(["[1]\\input{x}\na--b"]))


def test_a_table_that_is_split_keeps_every_cell_and_one_label():
    code = latex(table_of([f"row{i}" for i in range(100)], 9))
    assert code.count("12,345") == 900 and code.count(r"\label") == 1
    assert code.count(r"\begin{table*}") > 1 and code.count("row99 &") == code.count("row0 &") > 1
    assert r"\begin{table}" in latex(table_of(["narrow"], 1))


def compiled(folder, template, parts):
    """Whether it worked, and the log."""
    start = rf"\documentclass[{TEMPLATES[template]}]{{{template}}}\usepackage{{booktabs,graphicx}}\begin{{document}}"
    body = [f"Text.\n{part}\\clearpage" for part in parts]
    paper = [start, r"\title{T}\author{A}\maketitle", *body, r"\end{document}"]
    (folder / "paper.tex").write_text("\n".join(paper), encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=folder, capture_output=True)
    return done.returncode == 0, done.stdout.decode(errors="replace")


@pytest.mark.release
@pytest.mark.parametrize("template", TEMPLATES)
def test_everything_fits_the_template(worked, tmp_path, template):
    if not (shutil.which("pdflatex") and compiled(tmp_path, template, [""])[0]):
        pytest.skip(f"needs pdflatex with {template}.cls, and the fonts and packages that it loads")
    hard = [
        table_of([f"{sign}a{sign}" for sign in map(chr, range(128))], name="signs"),
        table_of(
            [f"forecast+boosting+rump-{i}" for i in range(600)],
            11,
            [f"at {i // 27}" for i in range(600)],
            "many",
        ),
        table_of(["W" * 300, "word " * 200], 3, ["a long heading, " * 20] * 2, "long"),
    ]
    parts = [
        *map(latex, hard),
        *(file.read_text(encoding="utf-8") for file in worked.folder.glob("tables/*.tex")),
    ]
    for name, kind in (("efficiency", "figure"), ("timeline", "figure*")):
        shutil.copy(worked.folder / "figures" / f"{name}.pdf", tmp_path)
        parts.append(rf"\begin{{{kind}}}\noindent\includegraphics{{{name}}}\end{{{kind}}}")
    passed, log = compiled(tmp_path, template, parts)
    assert passed, log[-2000:]
    assert re.findall(r"Overfull \\hbox.*|Float too large.*", log) == []
