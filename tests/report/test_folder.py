"""What a report leaves in its folder, also when there is little to report."""

import shutil
import subprocess
import sys

import matplotlib
import pandas as pd
import pytest
from worlds import scenario, table

import sim
from sim.report import write_evaluation, write_report

EXPORTS = {"summary", "workloads", "tiers", "comparison", "waits", "predictor_errors"}


def stems(folder, pattern):
    return {file.stem for file in folder.glob(pattern)}


def test_every_file_is_written(worked):
    assert stems(worked.folder, "*.csv") == EXPORTS
    figures = {"efficiency", "timeline", "timeline-2", "distributions", "predictor_errors", "topology"}
    figures |= (of_tiers := {"tier_efficiency", "tier_efficiency-2"})
    assert stems(worked.folder, "figures/*.pdf") == figures
    assert stems(worked.folder, "figures/*.png") == {"efficiency", *of_tiers}
    assert b"/Type3" not in (worked.folder / "figures" / "efficiency.pdf").read_bytes()
    page = (worked.folder / "report.html").read_text(encoding="utf-8")
    tables = stems(worked.folder, "tables/*.tex")
    assert tables == stems(worked.folder, "tables/*.md") == stems(worked.folder, "tables/*.csv")
    assert len(tables) == 15
    assert all(f'id="{name}"' in page for name in tables)


def test_without_figures_nothing_stale_is_left_and_nothing_heavy_is_imported(worked, tmp_path):
    folder = shutil.copytree(worked.folder, tmp_path / "copy")
    for name in ("figures/sweep-12.pdf", "figures/efficiency-mine.pdf", "tables/notes.md"):
        (folder / name).touch()
    code = """import sys, sim, sim.report
sim.report.write_report(sim.Results(sys.argv[1]), figures=False)
print(*{"matplotlib", "jinja2"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code, folder]).strip() == b""
    assert (stems(folder, "figures/*"), stems(folder, "tables/*")) == ({"efficiency-mine"}, {"notes"})
    assert not (folder / "report.html").exists()


def test_failed_and_missing_runs_are_listed_even_if_none_finished(tmp_path):
    class Broken(sim.Greedy):
        def schedule(self, queue, cluster):
            raise RuntimeError("<oops>")

    with pytest.raises(sim.ContinuumError):
        sim.run(scenario(tmp_path, [{}], policy=Broken, seeds=[1, 2]), tmp_path / "out", shard=(1, 2))
    absent = pd.read_csv(tmp_path / "out" / "tables" / "absent_runs.csv")
    assert absent["status"].tolist() == ["failed", "missing"]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "0 of 2 runs done" in page
    assert "&lt;oops&gt;" in page


@pytest.mark.filterwarnings("error")
def test_a_sweep_in_which_no_job_ran_leaves_the_users_matplotlib_alone(tmp_path):
    given = scenario(tmp_path, [{"cpu_request": 99}], sweep={"enforcement": ["borrow", "strict"]})
    with matplotlib.rc_context({"text.usetex": True, "font.size": 31}):
        before = matplotlib.rcParams.copy()
        sim.run(given, tmp_path / "out", metrics={"nothing": lambda jobs: float("nan")})
        assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))
    jobs = pd.read_csv(tmp_path / "out" / "tables" / "jobs.csv")
    assert jobs[["enforcement", "jobs_rejected"]].to_numpy().tolist() == [["borrow", 1], ["strict", 1]]
    assert not [file for file in (tmp_path / "out").glob("tables/*.md") if "nan" in file.read_text("utf-8")]


def test_an_evaluation(tmp_path):
    """Each job asks for 4 cores and uses 1."""
    jobs = [{"submit_s": 200 * i, "cpu_request": 4, "cpu_use": 1} for i in range(10)]
    given = {
        "workloads": {"$w^$": table(tmp_path, jobs)},
        "recordings": {"pi": {"source": "synthetic-pi", "count": 2, "duration": "20 min"}},
        "evaluate": {
            "predictors": {"=1+1": "user-request", "$x^$": "oracle"},
            "forecasters": {"last": "last-value", "truth": "oracle"},
            "horizons": [1, 5],
        },
    }
    scored = sim.evaluate(given, out := tmp_path / "out")
    predictors = (out / "tables" / "predictors.md").read_text(encoding="utf-8")
    assert r"### \$w^\$, CPU (cores): measured data" in predictors
    assert "| =1+1 | 3 | 0 | 100.0 | 3 | 3 | 300 | 120 | 100.0 | 0.0 | 75.0 |" in predictors
    assert r"| \$x^\$ (oracle) | 3 | 0 | 100.0 | 0 | 0 |" in predictors
    means = pd.read_csv(out / "tables" / "forecasters.csv").query("forecaster == 'last' and horizon == 5")
    whole, *recordings = means["rmse_free_cores"]
    assert whole == pytest.approx(sum(recordings) / 2)
    assert stems(out, "figures/*") == {"predictions", "predictions-2", "horizons", "forecasts"}
    page = (out / "evaluation.html").read_text(encoding="utf-8")
    assert "7 finished tasks among the first 70% of the jobs" in page
    assert "CPU: =1+1 has 3 cores, with nothing to compare." in page
    assert pd.read_csv(out / "predictors.csv")["predictor"][0] == "'=1+1"
    assert pd.read_csv(out / "forecasts.csv").groupby("forecaster")["oracle"].all().tolist() == [False, True]

    # A run's report shares the folder, and neither clears the other's files.
    write_report(sim.run(scenario(tmp_path, [{}]), out, figures=False), figures=False)
    assert (out / "evaluation.html").exists()
    assert "horizons" in stems(out, "figures/*")
    write_evaluation(scored, figures=False)
    assert stems(out, "figures/*") == stems(out, "tables/*") == set()
