import csv
import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from worlds import scenario

import sim
from sim.cli import show
from sim.cli.options import settings_from
from sim.metrics.measures import MEASURES, measure
from sim.report.files import write_csv
from sim.report.study import Study
from sim.report.tables.result_tables import result_tables
from sim.report.tables.setup_tables import setup_tables
from sim.report.tables.table import Table
from sim.report.words import number
from sim.report.words import show as shown
from sim.simulation.basis import MODELLED_SHARES
from sim.study.command import command


def rendered(markdown):
    """Each row of the tables, as an independent Markdown parser reads it."""
    page = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(markdown)}</p>")
    headers = [cell.text for cell in page.find("table/thead/tr")]
    return [
        dict(zip(headers, (cell.text for cell in row), strict=True)) for row in page.iterfind("*/tbody/tr")
    ]


def read(results, name):
    return rendered((results.folder / "tables" / f"{name}.md").read_text(encoding="utf-8"))


def editable(folder):
    """Results whose records can still be changed. Adding a stored metric has already made tables of them."""
    results = sim.Results(folder)
    for table in ("summary", "workloads", "tiers"):
        vars(results).pop(table, None)
    return results


def made(results):
    study = Study(results)
    return {table.name: table for table in (*result_tables(study), *setup_tables(study))}


def test_the_comparison_has_the_hand_worked_figures(worked, names):
    rows = read(worked, "comparison")
    assert [row["Policy"] for row in rows] == [name + " (oracle)" * (name == "$x^$") for name in names]
    columns = ["CPU fit (%)", "Mean completion (s)", "Mean wait (s)", "Longest wait (s)"]
    assert [rows[0][name] for name in columns] == ["25.0", "150", "50", "100"]
    assert [rows[3][name] for name in columns] == ["100.0", "100", "0", "0"]
    assert "GPU fit (%)" not in rows[0]


def test_differences_are_from_the_baseline_and_include_own_metrics(worked):
    rows = {(row["Policy"], row["Metric"]): row for row in read(worked, "differences")}
    oracle, twin = rows["$x^$ (oracle)", "Mean wait (s)"], rows["=1+1", "Mean wait (s)"]
    assert (oracle["Difference"], twin["Difference"]) == ("−50", "0")
    assert list(oracle) == ["Policy", "Metric", "Verdict", "Difference", "Ratio", "Ahead in"], (
        "its two seeds are identical"
    )
    latex = (worked.folder / "tables" / "differences.tex").read_text(encoding="utf-8")
    assert "0.001" not in latex and "no intervals" in latex
    assert rows["$x^$ (oracle)", "@late"]["Difference"] == "−1"
    assert read(worked, "own_metrics")[0]["@late"] == "1"


def test_efficiency_stands_beside_shortfall(worked):
    first = read(worked, "allocation")[0]
    assert list(first.items())[1:3] == [
        ("CPU efficiency (%)", "25.0"),
        ("CPU shortfall (%)", "0.0"),
    ]


def test_waits_tiers_links_and_ledger(worked):
    waits = read(worked, "waits")[0]
    assert [waits[name] for name in ("Instances", "Jobs", "Mean wait (s)", "Longest wait (s)")] == [
        "1",
        "2",
        "50",
        "100",
    ]
    tiers = pd.read_csv(worked.folder / "tables" / "tiers.csv").query("policy == 'plain'").set_index("tier")
    assert tiers["cpu_utilization"].to_dict() == {"cloud": 0.25, "edge": 0}
    assert tiers["energy_kwh"].sum() == pytest.approx(worked.summary["energy_kwh"][0])
    assert list(read(worked, "links")[0].values()) == ["box", "$p^$", "1", "5", "1,000"]
    assert [(row["Rows"], row["Count"]) for row in read(worked, "ledger")] == [("read", "2"), ("kept", "2")]


def test_an_interval_is_students(tmp_path):
    """Windows whose one job takes 10, 20 and 30 s: 20 ± 4.303 × 10 ÷ √3, which is cut at 0."""
    jobs = [{"submit_s": 100 * i, "duration_s": 10 * (i + 1)} for i in range(3)]
    given = scenario(tmp_path, jobs, windows=[0, 100, 200], time={"measure": 100})
    table = made(sim.run(given, tmp_path / "out", figures=False))["comparison"]
    assert rendered(table.markdown())[0]["Mean completion (s)"] == "20.0 [0.0, 44.8]"
    assert "3 windows" in table.note


def test_the_longest_wait_is_the_longest(tmp_path, capsys):
    """In each window the second job waits for the first: 100, 101 and 105 s."""
    jobs = [
        {"submit_s": 1000 * i, "cpu_request": 4, "duration_s": seconds}
        for i, first in enumerate((100, 101, 105))
        for seconds in (first, 1)
    ]
    given = scenario(tmp_path, jobs, windows=[0, 1000, 2000], time={"measure": 500})
    results = sim.run(given, tmp_path / "out", figures=False)
    tables = made(results)
    for name in ("comparison", "waits"):
        assert rendered(tables[name].markdown())[0]["Longest wait (s)"] == "105"
        assert tables[name].data["wait_max_s"].item() == 105
    assert rendered(tables["comparison"].markdown())[0]["Mean wait (s)"] == "51.0 ± 3.3"
    assert results.compare("wait_max_s")[["mean", "max"]].to_numpy().tolist() == [[102, 105]]
    show.results(results)
    assert " 105 " in capsys.readouterr().out


def test_the_counts_of_newer_results_are_labelled(worked):
    results = editable(worked.folder)
    for record in results.records.values():
        record["metrics"]["workloads"]["<i>w</i>"] |= {
            "jobs_starved": 2,
            "overcommit_evictions": 3,
            "effective_load": 0.5,
        }
    row = rendered(made(results)["jobs"].markdown())[0]
    assert [row[name] for name in ("Jobs starved", "Overcommit evictions", "Effective load")] == [
        "2",
        "3",
        "0.500",
    ]


def test_means_over_unfinished_jobs_are_marked_and_so_are_differences_from_them(tmp_path):
    job = {"cpu_request": 4, "cpu_use": 1}
    given = scenario(tmp_path, [job, job], time={"measure": 50, "drain": 100})
    given["policies"]["sized"] = {"scheduler": "c3-match", "predictor": "oracle"}
    tables = made(sim.run(given, tmp_path / "out", figures=False))
    rows = rendered(tables["comparison"].markdown())
    assert [row["Mean completion (s)"] for row in rows] == ["150†", "100"]
    assert rows[0]["CPU fit (%)"] == "25.0"
    differences = {row["Metric"]: row["Difference"] for row in rendered(tables["differences"].markdown())}
    assert (differences["Mean completion (s)"], differences["CPU fit (%)"]) == ("−50†", "+75.0")
    assert "† Some jobs" in tables["comparison"].note
    assert "no intervals" in tables["comparison"].note


def test_every_table_of_outcomes_says_what_it_rests_on(worked, tmp_path):
    shutil.copytree(worked.folder, tmp_path / "copy")
    results = editable(tmp_path / "copy")
    for record in results.records.values():
        record["sources"]["workloads"]["<i>w</i>"] |= {
            "basis": "modelled",
            "modelled_share": 0.375,
            "modelled_shares": dict.fromkeys(("cpu", "memory", "gpu"), 0.375),
        }
    for table in result_tables(Study(results)):
        assert "modelled data (37.5% of use)" in table.markdown(), table.name
        assert "(oracle)" in table.markdown(), table.name
        assert set(table.data["modelled_share"]) == {0.375}, table.name


def test_no_csv_cell_is_a_formula(worked):
    files = [*worked.folder.glob("*.csv"), *worked.folder.glob("tables/*.csv")]
    cells = {
        cell for file in files for row in csv.reader(file.read_text("utf-8").splitlines()) for cell in row
    }
    assert {"'=1+1", "'@late", "<b>&_%=1+1", "$x^$", "plain", "-50.0"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_csv_changes_only_what_a_spreadsheet_would_compute(tmp_path):
    kept, risky = ["a-b", "-3", "+1.5e-3", "1=1", "x,\ry"], ["-a", "+1+1", " =1", "\t1", "@A1", "-2+3"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=h": [*kept, *risky, -1, 2.5]}))
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == [
            "'=h",
            *kept,
            *(f"'{x}" for x in risky),
            "-1",
            "2.5",
        ]


def table_of(cells):
    return Table.of("t", "T", "a_b 5%", pd.DataFrame(index=range(len(cells))), {"Name": cells})


def test_every_stored_metric_is_explained(worked):
    labels = {
        "run",
        "policy",
        "seed",
        "window_s",
        "oracle",
        "workload",
        "basis",
        "modelled_share",
        "incomplete",
    }
    assert set(worked.workloads) - labels - {"@late", *MODELLED_SHARES.values()} == MEASURES.keys() - {
        "effective_load"
    }
    assert all(how.meaning.endswith(".") for how in MEASURES.values())
    assert made(worked)["comparison"].meanings["Mean wait (s)"].endswith("Lower is better.")


def test_a_further_stored_column_is_an_own_metric(worked):
    results = editable(worked.folder)
    for record in results.records.values():
        record["metrics"]["workloads"]["<i>w</i>"]["profit"] = -record["seed"]
    assert rendered(made(results)["own_metrics"].markdown())[0]["profit"] == "−1.50 ± 6.35"


def test_the_assumptions_are_complete(tmp_path):
    policy = {"scheduler": "fifo", "predictor": {"name": "gradient-boosting", "refit_share": None}}
    pools = {
        "box": {"tier": "edge", "cores": 10, "memory": 16, "speed": 0.5, "carbon": "sun", "overcommit": 2}
    }
    given = scenario(tmp_path, [{}], pools, policy, signals={"sun": {"source": "daily", "mean": 250}})
    given["workloads"]["made"] = {"source": "synthetic-alibaba", "days": 1, "rate": 250 / 3600}
    given["workloads"]["made"] |= {"input": "250 MB", "origin": "box", "overheads": {"start": "90 s"}}
    sim.run(given | {"time": {"measure": 60, "drain": 0}}, tmp_path / "out", figures=False)
    manifest = tmp_path / "out" / "experiment.json"
    typed = command(tmp_path / "my study.yaml", {"seeds": [1, 2], "workloads.w.path": tmp_path / "a.csv"})
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"command": typed}))
    tables = made(sim.Results(tmp_path / "out"))
    said = dict(tables["assumptions"].data.to_numpy())
    assert "scheduler fifo (skipping no); predictor gradient-boosting (trees 50," in said["Policy p"]
    assert "refit_share none" in said["Policy p"] and "rate 250 / h" in said["Workload made"]
    assert (
        "input 250 MB" in said["Workload made"]
        and "overheads (start 1.5 min, save 0 s" in said["Workload made"]
    )
    assert said["Regularity of made"].startswith("0.85: the share of the variance")
    assert "overcommit 2" in said["Pool box"] and "mean 250" in said["Signal sun"]
    assert str(tmp_path) not in tables["assumptions"].markdown().replace("\\", "")
    _, _, file, _, seeds, _, path = shlex.split(said["Command"])
    assert (file, settings_from([seeds, path])) == (
        "my study.yaml",
        {"seeds": [1, 2], "workloads.w.path": "a.csv"},
    )
    assert command(given, None) is command("demo", {"policies.p.scheduler": sim.Greedy}) is None
    # At the edge a core idles at 0.7 W, and adds 0.9 W.
    assert list(rendered(tables["rates"].markdown())[0].values()) == [
        *("box", "0.5", "7", "0.9", "200", "0", "0", "0", "0.2", "0", "signal sun")
    ]


def test_carbon_that_follows_a_signal_is_in_the_comparison(tmp_path, capsys):
    """One busy core of four, 360 W, for 1,000 s is 0.1 kWh, here at 250 g each."""
    pools = {"box": {"cores": 4, "memory": 16, "carbon": "grid", "power": {"cpu": 1440}}}
    signals = {"grid": {"source": "daily", "mean": 250, "swing": 0, "noise": 0}}
    given = scenario(tmp_path, [{"duration_s": 1000, "cpu_use": 1}], pools, signals=signals)
    results = sim.run(given, tmp_path / "out", figures=False)
    assert rendered(made(results)["comparison"].markdown())[0]["Carbon (kg CO2e)"] == "0.0250"
    show.results(results)
    assert re.search(r"\np +0.0250 kg CO2e", capsys.readouterr().out)


def test_a_run_stores_its_command_and_returns_results_with_findings(tmp_path):
    (file := tmp_path / "study.yaml").write_text(json.dumps(scenario(tmp_path, [{}])))
    results = sim.run(file, tmp_path / "out", settings={"seeds": 4}, figures=False)
    said = dict(made(sim.rebuild(results.folder, figures=False))["assumptions"].data.to_numpy())
    assert said["Command"] == "continuum run study.yaml --set seeds=4"
    assert results.findings == sim.Results(results.folder).findings != []


def test_markdown_keeps_every_sign():
    cells = [f"{sign}a{sign}" for sign in map(chr, range(33, 127))] + ["[a](b)", "&amp;", "\\|"]
    assert [row["Name"] for row in rendered(table_of(cells).markdown())] == cells


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (0, "0"),
        (12345.6, "12,346"),
        (0.012345, "0.0123"),
        (-2.5, "−2.50"),
        (3e-7, "3e-07"),
        (float("inf"), "inf"),
    ],
)
def test_numbers(value, words):
    assert number(value) == words


def test_a_rare_event_is_not_shown_as_never():
    assert [shown(measure("killed_share"), share) for share in (0, 0.0004, 2e-6)] == ["0.0", "0.04", "0.0002"]
