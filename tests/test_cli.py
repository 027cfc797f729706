import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pandas as pd
import pytest
import yaml
from worlds import scenario

import sim
from sim.cli import main, options
from sim.scenario import reference
from sim.scenario.document import bundled, open_scenario

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def continuum(monkeypatch, capsys, tmp_path):
    """Run the command in an empty folder. Returns what it printed, and its error or 0."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["continuum", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return capsys.readouterr().out, ended.value.code or 0

    return run


def test_quickstart_gives_a_clear_finding_on_one_screen_and_no_warning(continuum):
    printed, error = continuum("run", "quickstart", "--no-figures")
    assert not error and "Warning" not in printed and "…" not in printed
    assert len(printed.splitlines()) <= 24 and max(map(len, printed.splitlines())) <= 80
    late = pd.read_csv("results/quickstart/workloads.csv").groupby("policy")["deadline_miss_share"].mean()
    leads = f"{late.idxmin()} leads on deadlines missed, {late.min():.1%} against {late['requests']:.1%}"
    assert leads in (words := " ".join(printed.split())) and "on synthetic data" in words


def test_the_table_has_what_differs_in_readable_units(continuum, tmp_path):
    """Two jobs of 3 h take turns, unless each is given half of the cores that it does not use anyway."""
    given = scenario(tmp_path, [{"cpu_request": 4, "cpu_use": 2, "duration_s": 10_800}] * 2)
    given |= {"policies": given["policies"] | {"half": {"scheduler": "worlds:Sized"}}, "baseline": "p"}
    Path("s.yaml").write_text(yaml.safe_dump(given))
    printed, _ = continuum("run", "s.yaml", "--set", "policies.half.scheduler.cpu=0.5", "--no-figures")
    assert "\nw: half leads on mean completion, 3 h against 4.50 h under p (untested).\n" in printed
    assert re.search(r"\np +4.50 h +90 min +50.0%", printed) and "Memory" not in printed


def test_redirected_progress_is_a_line_now_and_then(monkeypatch, capsys):
    clock_s = iter([0, 1, 10, 15, 20, 3600, 3800, 3900])
    monkeypatch.setattr(options, "time", SimpleNamespace(monotonic=lambda: next(clock_s)))
    with options.progress_bar("Simulating") as progress:
        for tenths in range(1, 8):
            progress(tenths / 10)
    told = ["20% after 0:00:10", "40% after 0:00:20", "50% after 1:00:00", "70% after 1:05:00"]
    assert capsys.readouterr().err.splitlines() == [f"Simulating: {it}" for it in told]


def test_capacity_and_reproduce(continuum, tmp_path):
    given = scenario(tmp_path, [{}], {"box": {"cores": 4, "memory": 16, "count": 2}})
    Path("s.yaml").write_text(yaml.safe_dump(given))
    asked = "--pool", "box", "--match", "wait_p95_s", "--at-most", "killed_share=1%"
    printed, error = continuum("capacity", "s.yaml", *asked, "--out", "c", "--no-figures")
    assert not error and "p needs 1." in printed and "killed_share at most 0.01" in " ".join(printed.split())
    trace = Path(given["workloads"]["w"]["path"])
    trace.write_text(trace.read_text().replace("100", "200"))
    printed, error = continuum("reproduce", "c")
    assert error == 1 and "The data of workloads.w has changed." in printed and "NOT reproduced" in printed


def test_a_name_is_not_markup_and_an_oracle_is_marked(continuum, tmp_path):
    given = scenario(tmp_path, [{}]) | {
        "policies": {"[red]x[/b]": {"scheduler": "user-request", "predictor": "oracle"}}
    }
    Path("s.yaml").write_text(yaml.safe_dump(given))
    printed, _ = continuum("run", "s.yaml", "--no-figures")
    assert "[red]x[/b]" in printed and "(oracle)" in printed


def test_a_dry_run_lists_the_runs_and_writes_nothing(continuum, tmp_path):
    printed, error = continuum("run", "quickstart", "--dry-run", "--shard", "2/3")
    assert not error and "3 runs, of which 0 are done" in printed and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quickstrat"], "Did you mean 'quickstart'"),
        (["run", "quickstart", "--set", "seeds"], "write it as key=value"),
        (["run", "quickstart", "--set", "time.mesure=1h"], "--set: time.mesure: .*Did you mean 'measure'"),
        (["run", "quickstart", "--shard", "0/2"], "i from 1 to n"),
        (["run", "quickstart", "--out", "/dev/null/x"], "Not a directory"),
        (["run", "lanl-predictors"], "needs 'pools'"),
        (["report", "."], "holds no results"),
        (["reproduce", "."], "holds no results"),
        (["capacity", "quickstart", "--pool", "clod", "--match", "cost"], "Did you mean 'cloud'"),
        (["capacity", "quickstart", "--pool", "pis", "--match", "cost", "--at-most", "1"], "metric=value"),
        (["check", "histroy"], "Did you mean 'history'"),
        (["data", "inspect", "table", "absent.csv"], "no file"),
    ],
)
def test_bad_input_gives_one_clear_error(continuum, arguments, message):
    assert re.search(f"^Error: .*{message}", continuum(*arguments)[1])


def test_explain_says_how_it_read_a_number(continuum, tmp_path):
    sim.run(scenario(tmp_path, [{"job": "1"}, {"job": "x"}], decisions=True), "out", figures=False)
    by_name, by_id = (continuum("explain", "out", "1", *flag)[0] for flag in ([], ["--id"]))
    assert "Job '1' of w, id 0" in by_name and "add --id" in by_name and "Job 'x' of w, id 1" in by_id


def test_list(continuum):
    printed, _ = continuum("list")
    assert all(
        name in printed
        for name in ("c3-match", "history", "last-value", "raspberry-pi-4", "road-sign", "alibaba-pi")
    )


def test_help_imports_nothing_heavy():
    code = "import sys, sim.cli; print(sorted({'numpy', 'pandas', 'pydantic', 'simpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_plain_run_loads_only_what_it_uses(tmp_path):
    (file := tmp_path / "s.yaml").write_text(json.dumps(scenario(tmp_path, [{}])))
    code = f"import sys, sim; sim.run({str(file)!r}, {str(tmp_path / 'out')!r}, figures=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sim.engine.engine" in loaded
    assert not loaded & {"networkx", "matplotlib", "distributed", "lightgbm", "torch", "sim.starter"}


def test_the_generated_docs_are_current():
    assert (DOCS / "reference.md").read_text() == reference.page(), "run `make docs`"
    assert json.loads((DOCS / "scenario.schema.json").read_text()) == sim.schema(), "run `make docs`"


@pytest.mark.parametrize("name", bundled())
def test_bundled_scenarios_are_valid_and_meet_the_schema(name):
    assert open_scenario(name).validate().description
    jsonschema.Draft202012Validator(sim.schema()).validate(yaml.safe_load(bundled()[name].read_text()))


@pytest.mark.parametrize(
    "wrong", [{"pool": {}}, {"enforcement": "lax"}, {"workloads": {"w": {"source": "swf", "days": 3}}}]
)
def test_the_schema_refuses_what_the_loader_does(wrong):
    assert not jsonschema.Draft202012Validator(sim.schema()).is_valid(wrong)


@pytest.mark.release
def test_real_jobs_and_owners_on_every_tier(tmp_path, real):
    real("alibaba-2020"), real("raspberry-pi")
    cheap = {f"policies.{name}.predictor": "history" for name in ("matching", "forecast")}
    short = {
        "seeds": 1,
        "time.warmup": 0,
        "time.measure": "15 min",
        "time.drain": 0,
        "policies.forecast.forecaster": "last-value",
    }
    results = sim.run("alibaba-pi", tmp_path, settings=cheap | short, figures=False)
    assert len(results.tiers) == 9 and (results.tiers["jobs_submitted"] > 0).all()
    assert len(results.table(results.summary["run"][0], "devices")) == 1800
    assert results.workloads.query("workload == 'gpu-jobs'")["modelled_share"].tolist() == [1, 1, 1]


def test_the_five_joined_tables_replay_with_their_measured_use(tmp_path, real):
    folder = real("alibaba-2020-joined")
    workload = {"source": "alibaba-2020", "path": folder}
    given = scenario(tmp_path, [], {"cloud": {"preset": "alibaba-2020"}}, workload=workload)
    results = sim.run(given, tmp_path / "out", figures=False)
    row, up_s = results.summary.iloc[0], results.table(results.summary["run"][0], "devices")["up_s"][0]
    # The card-seconds consumed, straight from the files. Siblings use what a task's measured instances do.
    tasks = pd.read_csv(folder / "pai_task_table.csv", header=None, index_col=0)
    cards = pd.read_csv(folder / "pai_sensor_table.csv", header=None).groupby(0)[7].mean() / 100
    expected = (cards * tasks[2] * (tasks[5] - tasks[4])).sum()
    assert row["gpu_utilization"] * 6742 * up_s == pytest.approx(expected)
    assert row[["jobs_completed", "modelled_share"]].tolist() == pytest.approx([332, 1 - 345 / 4143])


def test_a_narrow_terminal_crops_no_digit(continuum, monkeypatch):
    wide = continuum("run", "c3-testbed", "--no-figures", "--out", "a")[0]
    monkeypatch.setenv("COLUMNS", "30")
    narrow = continuum("run", "c3-testbed", "--no-figures", "--out", "b")[0]
    assert narrow.replace("Results: b", "Results: a") == wide


def test_the_public_results_have_findings_and_figures(tmp_path):
    scenario = {
        "pools": {"box": {"cores": 4, "memory": 8}},
        "workloads": {"tasks": {"source": "edge-tasks", "count": 20}},
        "policies": {"requests": {"scheduler": "user-request"}},
    }
    for results in (sim.run(scenario, tmp_path, figures=False), sim.Results(tmp_path)):
        assert results.findings and callable(results.figures) and callable(results.chart)
