"""The pages in a headless browser. No test may leave an error in its console, or make it ask for a file."""

import re
import shutil
import subprocess
from base64 import b64decode
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import Chromium, Firefox, program, serving
from worlds import BOX, scenario, table

import sim
from sim.metrics.measures import measure
from sim.report.figures import result_figures
from sim.report.results import Results

SLOW = "pools.<b>box.speed = 1, enforcement = borrow"
FOCUS = "pools.<b>box.speed = 2, enforcement = strict"
ENTER, TAB = "\ue007", "\ue004"  # as WebDriver numbers these keys
WAYS = [
    pytest.param((Chromium, False), id="chromium"),
    pytest.param((Chromium, True), id="chromium-served", marks=pytest.mark.thorough),
    pytest.param((Firefox, False), id="firefox", marks=pytest.mark.release),
]


@pytest.fixture(scope="module", params=WAYS)
def browser(request, tmp_path_factory):
    kind, served = request.param
    opened = kind(pytest.importorskip("selenium.webdriver"))
    with opened.driver, serving(tmp_path_factory.getbasetemp()) if served else nullcontext() as opened.served:
        yield opened


@pytest.fixture(autouse=True)
def untroubled(browser):
    yield
    assert browser.troubles() == []


@contextmanager
def drawing(*drawings):
    """Figures for a paper are slow, so a page gets only these."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sim.report.figures.gallery.DRAWINGS", drawings)
        patch.setattr("sim.report.page.pages.ALSO_PNG", ())
        patch.setattr("sim.report.page.pages.evaluation_figures", lambda scored: [])
        yield patch


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """In each of three windows, two jobs of `w` ask for all 4 cores and use one. The first takes 100, 110 or 130 s.

    Under `whole` the second waits that long ÷ speed. Under `halved` neither waits. The job of the workload `edge` has
    the edge tier to itself. It asks for 2 of the 4 cores and both GPUs, and uses half a core.
    """
    folder = tmp_path_factory.mktemp("swept")
    jobs = [
        {"job": f"<b>{name}{i}", "submit_s": 1000 * i, "cpu_request": 4, "cpu_use": 1, "duration_s": seconds}
        for i, first in enumerate((100, 110, 130))
        for name, seconds in (("first", first), ("second", 50))
    ]
    pools = {"<b>box": BOX, "spare": BOX | {"tier": "edge", "gpus": 2}}
    sweep = {"pools.<b>box.speed": [2, 1], "enforcement": ["borrow", "strict"]}
    given = scenario(folder, jobs, pools, workload={"pools": "<b>box"}, sweep=sweep)
    lone = [{"submit_s": 1000 * i, "cpu_request": 2, "cpu_use": 0.5, "gpu_request": 2} for i in range(3)]
    given["workloads"]["edge"] = table(folder, lone) | {"pools": "spare"}
    given["policies"] = {
        "whole": {"scheduler": "user-request"},
        "<b>halved": {"scheduler": {"name": "fixed-overcommit", "factor": 2}},
        "seer": {"scheduler": "c3-match", "predictor": "oracle"},
    }
    with drawing(result_figures.efficiency) as patch:
        patch.setattr("sim.report.page.gantt.DEVICES", 1)  # as if the cluster were large
        return sim.run(given | {"windows": [0, 1000, 2000], "time": {"measure": 500}}, folder / "out")


@pytest.fixture
def page(browser, swept):
    """Shows that study at the slow point, with any further choices."""

    def show(**choices):
        browser.show(swept.folder / "report.html", **{"point": SLOW, "workload": "w"} | choices)
        return browser

    return show


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Ten jobs that do not overlap. Of the three that are tested, two end before the last arrives."""
    folder = tmp_path_factory.mktemp("scored")
    jobs = [{"submit_s": 1000 * i, "cpu_request": 4, "cpu_use": 1, "memory_use": 1} for i in range(10)]
    source = {"source": "table", "path": Path(table(folder, jobs)["path"]).rename(folder / "mine.csv")}
    models = {"asked": "user-request", "<b>past": {"name": "history", "window": 7}}
    with drawing():
        return sim.evaluate({"workloads": {"w": source}, "evaluate": {"predictors": models}}, folder / "out")


def names_in(browser, part):
    return [row[0] for row in browser.rows(part)]


def test_tables_and_charts_follow_the_point_the_workload_and_the_metric(page):
    shown = page(metric="wait_mean_s")
    assert shown.each("#comparison .heading")[0].startswith(f"w at {SLOW}")
    assert len(shown.rows("#comparison")) == 3
    assert shown.rows("#differences")[0][2] == "56.7 [37.7, 75.6]"  # 50, 55 and 65 s: ± 4.303 × 7.638 ÷ √3
    shown.pick(metric="CPU fit (%)", workload="All")
    assert shown.drawn("#differences")[0] == [[25, 0], [50, 1], [100, 2]]
    assert shown.each("#differences .note")[0].endswith("Higher is better.")
    assert (len(shown.rows("#comparison")), len(shown.drawn("#differences"))) == (6, 2)


def test_a_tier_has_its_efficiency_and_is_not_taken_for_the_workload_of_its_name(page):
    """Under `whole`, 1 of 4 cores is used in the cloud, which is under-utilized. The edge's GPUs are in use."""
    shown = page(workload="", tier="cloud")
    over, under = shown.drawn("#efficiency", "series.filter(it => it.name).map(it => it.data[0].value)")
    assert (over, under[0]) == ([[0, 25], [0, 50], [0, 100]], [100, 25])
    assert shown.drawn("#efficiency", "title[0].text")[0].startswith("Cloud tier, all workloads")
    assert shown.each("#tier_allocation .heading") == [f"Cloud tier at {SLOW}"]
    whole = dict(zip(shown.each("#tier_allocation thead th"), shown.rows("#tier_allocation")[0], strict=True))
    wanted = {"CPU fit (%)": "25.0", "CPU efficiency (%)": "25.0", "Under-utilized (%)": "100.0"}
    assert whole.items() >= wanted.items()
    shown.pick(tier="Edge tier", workload="edge (workload)")
    subjects = [title.split(":")[0] for title in shown.drawn("#efficiency", "title[0].text")]
    assert subjects == ["edge (workload)"] * 2 + ["Edge tier, all workloads"] * 2
    assert shown.each("#findings strong")[0].startswith("edge (workload), on")


def test_the_findings_follow_the_baseline_the_workload_and_hidden_policies(page):
    """Under `whole`, the jobs end after 100 and 150 s, and so on: 138 s in the mean. Together they take 81.7 s."""
    said = page().text("#findings")
    assert "<b>halved leads on mean completion, 81.7 s against 138 s" in said
    assert "edge" not in said and FOCUS not in said and "hidden" not in said
    shown = page(baseline="<b>halved")
    said = shown.text("#findings")
    assert "against the baseline, <b>halved." in said and "whole, has 138 s against 81.7 s" in said
    assert shown.each("#findings b") == shown.rows("#bills") == [] and shown.each("#bills .no-rows")
    said = page(hide="<b>halved").text(".findings")
    assert "halved" not in said and "best rival on mean completion is hidden" in said
    assert "1 of 3 policies are hidden" in said and names_in(shown, "#bills") == ["seer (oracle)"] * 9


def test_a_figure_for_a_paper_is_folded_unless_it_shows_the_choice(page):
    shown = page(point=FOCUS)
    assert len(shown.each("figure img")) == 1 and shown.each("figure > details > summary") == []
    assert page().each("figure img") == []
    assert shown.each("figure summary") == ["This figure was drawn at another point of the sweep."]
    assert page(point=FOCUS, hide="whole").each("figure summary") == [
        "This figure was drawn with hidden policies."
    ]
    shown.find("figure summary").send_keys(ENTER)
    assert len(shown.each("figure img")) == 1


def test_the_assumptions_follow_the_choice_and_have_defaults_in_words(page):
    shown = page(hide="<b>halved")
    said = dict(shown.rows("#assumptions"))
    assert said["Enforcement"].startswith("borrow") and "speed 1," in said["Pool <b>box"]
    assert "Workload w" in said and not said.keys() & {"Workload edge", "Policy <b>halved"}
    assert "window 32" in said["Policy seer (oracle)"] and "drain 1 d" in said["Time"]
    assert not re.search(r'[{}"]|null', " ".join(said.values()))
    assert {row[0]: row[1] for row in shown.rows("#rates")} == {"spare": "1", "<b>box": "1"}
    assert dict(page(point=FOCUS).rows("#assumptions"))["Enforcement"].startswith("strict")
    assert {row[0]: row[1] for row in shown.rows("#rates")} == {"spare": "1", "<b>box": "2"}


def test_back_and_a_reload_keep_every_choice(page):
    def state():
        values = shown.each("select, [type=number]", "e.value")
        return values, names_in(shown, "#comparison"), shown.drawn("#queue", "dataZoom[0].startValue")

    shown = page()
    first = state()
    shown.pick(
        baseline="<b>halved", tier="Edge tier", resource="GPUs", run="seer (oracle), seed 1, window at 0 s"
    )
    shown.find("[name=from]").send_keys("0.01", TAB)
    shown.run("document.querySelector('[name=policy]').click()")
    shown.find("#comparison th button").send_keys(ENTER * 2)
    shown.find("nav a").send_keys(ENTER)
    last = state()
    assert last[1:] == (["seer (oracle)", "<b>halved"], [0.01])
    shown.driver.refresh()
    shown.settle()
    assert state() == last
    shown.run("history.go(-9)")
    shown.until(lambda: state() == first)


def test_an_address_that_names_what_is_not_there_shows_the_usual(page):
    shown = page(baseline="<img src=x>", point="9", run="x", **{"sort Pools": "nothing"})
    assert shown.each("[name=baseline], [name=point]", "e.value") == ["whole", FOCUS]


@pytest.mark.release
def test_it_opens_with_the_findings_of_the_terminal(browser, swept):
    browser.open(swept.folder / "report.html")
    said = browser.each("#findings p")
    assert {str(it) for it in Results(swept.folder).findings if it.startswith(("w,", "edge"))} <= set(said)
    assert browser.each(".warnings p") == swept.warnings
    assert browser.each(".findings", "e.getBoundingClientRect().top")[0] < 200


@pytest.mark.release
@pytest.mark.parametrize("baseline", ["whole", "<b>halved"])
@pytest.mark.parametrize("metric", ["wait_mean_s", "completion_mean_s", "cpu_fit"])
def test_differences_from_any_baseline_are_those_of_python(page, swept, baseline, metric):
    results = sim.Results(swept.folder)
    results.baseline = baseline
    own = results.compare(metric).query("workload == 'w' and enforcement == 'borrow' and policy != @baseline")
    shown = [
        row for row in page(baseline=baseline, metric=metric).rows("#differences") if row[1] != "baseline"
    ]
    for cells, row in zip(shown, own[own["pools.<b>box.speed"] == 1].itertuples(), strict=True):
        numbers = [float(word) for word in re.findall(r"-?[\d.]+", cells[3].replace("−", "-"))]
        wanted = measure(metric).scale * np.array([row.difference, row.difference_low, row.difference_high])
        assert numbers == pytest.approx(wanted[~np.isnan(wanted)], rel=6e-3)
        assert cells[6] == ("–" if np.isnan(row.p_value) else f"{row.p_value:.3f}".replace("0.000", "<0.001"))
        assert cells[1] == row.verdict


def test_policies_can_be_left_out_by_keyboard(page):
    shown = page()
    shown.find("#policies summary").send_keys(ENTER)
    shown.find("[name=policy]").send_keys(" ")
    shown.settle()
    assert names_in(shown, "#comparison") == names_in(shown, "#differences") == ["<b>halved", "seer (oracle)"]
    assert shown.drawn("#percentiles", "series.map(each => each.name)") == [["<b>halved", "seer (oracle)"]]
    shown.find("[name=none]").send_keys(ENTER)
    shown.settle()
    assert shown.rows("#comparison") == shown.rows("#differences") == []
    shown.find("[name=all]").send_keys(ENTER)
    assert len(shown.rows("#comparison")) == 3


def test_tables_sort_and_explain_their_columns(page):
    shown = page()
    fit = shown.find("#comparison th:nth-child(2) button")
    for wanted in (["25.0", "50.0", "100.0"], ["100.0", "50.0", "25.0"]):
        fit.send_keys(ENTER)
        assert [row[1] for row in shown.rows("#comparison")] == wanted
    shown.find("#differences th button").send_keys(ENTER)
    assert names_in(shown, "#differences") == ["<b>halved", "seer (oracle)", "whole"]
    shown.find("#comparison summary").send_keys(ENTER)
    assert shown.each("#comparison dd")[0] == fit.get_attribute("title") == measure("cpu_fit").explained


def test_curves_over_the_sweep(page):
    shown = page(metric="wait_mean_s", against="wait_max_s", span="wait_s")
    assert np.allclose(shown.drawn("#sweep"), [[[1, 170 / 3], [2, 85 / 3]]])
    assert shown.hover("#sweep", 1, 170 / 3) == f"whole\n{SLOW}\n56.7 [37.7, 75.6]"
    assert np.allclose(shown.drawn("#trade-off"), [[[340 / 3, 170 / 3], [170 / 3, 85 / 3]]])
    assert shown.drawn("#percentiles", "series[0].data.at(-1).tip") == ["whole\n100% of jobs within 113 s"]
    shown.pick(along="enforcement")
    assert shown.drawn("#sweep", "xAxis[0].data") == [["borrow", "strict"]]


def test_an_interval_that_leaves_the_axis_is_marked(page):
    """Only that of `whole` at speed 1 does, which reaches 75.6 s. The axes end at 70 and 60 s."""
    shown, arrowheads = page(metric="wait_mean_s"), ("s.name === 'cut'", "s.shape.points[0]")
    assert np.allclose(shown.shapes("#differences", *arrowheads), [[[70, 0]]])
    assert np.allclose(shown.shapes("#sweep", *arrowheads), [[[1, 60]]])


def test_the_dashed_line_lies_at_the_baseline_however_small_and_even_if_hidden(page):
    """One core at 3 W for 150, 160 and 180 s."""
    shown = page(metric="energy_kwh", hide="whole")
    (((energy_kwh, _),),) = shown.shapes("#differences", "s.type === 'ec-line'", "[s.shape.x1, s.shape.y1]")
    assert energy_kwh == pytest.approx(3 * 490 / 3 / 3.6e6, rel=1e-3)


def test_from_a_mean_to_the_jobs_behind_it(page):
    shown = page()
    shown.find("#differences td button").send_keys(ENTER)
    shown.settle()
    assert shown.each("[name=run]", "e.selectedOptions[0].text") == ["whole, seed 1, window at 2000 s"]
    ((job, story, wait, kills),) = shown.rows("#stories")
    assert (job, wait, kills) == ("<b>second2\nw", "130", "0")
    assert "asked for 4 cores and 1 GB" in story and "short of cores" in story and "(0 cores free)" in story
    assert "got 4 cores and 1 GB on <b>box/0, and after 50 s completed" in story
    assert [bar[:3] for bar in shown.drawn("#gantt")[0]] == [[0, 130, 0], [130, 180, 0]]
    assert shown.hover("#gantt", 60 / 3600, 0).startswith("<b>first2 of w, on <b>box/0\nrun for 130 s")
    assert shown.each("b") == []


def test_a_tier_and_a_device_are_shown_against_their_own_capacity(page):
    """For the first 100 s, the edge's job holds half of the cores and both GPUs, and demands half a core."""
    shown = page(workload="edge (workload)", tier="edge")
    assert shown.text(".peak") == (
        "Edge tier, 4 cores. Allocation peaked at 50%, at 0 h. "
        "Highest step: requested 50%, allocated 50%, demanded 12.5%."
    )
    assert shown.drawn("#shares", "series[1].data.map(it => it.value[1])") == [[50] * 40 + [0] * 161]
    assert shown.hover("#load", 60 / 3600, 0).endswith("50% of 4 cores")
    half = shown.drawn("#load", "series[0].data[0].itemStyle.color")
    shown.pick(resource="GPUs")
    (full,) = shown.drawn("#load", "series[0].data[0].itemStyle.color")
    assert [full] != half and shown.text(".scale").split() == ["0%", "100%", "of", "capacity", "over", "100%"]
    assert shown.each(".scale i", "e.style.backgroundImage")[0].endswith(
        "rgb({}, {}, {}))".format(*rgb(full))
    )


def rgb(colour):
    return re.findall(r"\d+", colour)[:3]


def test_the_gantt_chart_has_a_workload_without_bad_jobs(page):
    shown = page(workload="edge (workload)")
    assert shown.rows("#stories") == [] and shown.drawn("#gantt", "yAxis[0].data") == [["spare/0"]]
    assert [bar[:2] for bar in shown.drawn("#gantt")[0]] == [[0, 100]]
    assert "No job of this choice" in page(tier="edge").text("#gantt")


def test_a_runs_charts_show_the_same_hours_and_those_that_are_typed(page):
    def hours():
        """At the left and right edge of the plots of both tiers, the Gantt chart, the load and the queue."""
        edges = "[130, c.getWidth() - 18].map(x => c.convertFromPixel('grid', [x, 50])[0])"
        return np.array(shown.charts("#one-run", edges))

    shown = page()
    assert np.allclose(hours(), [[0, 500 / 3600]] * 5)
    shown.find("[name=from]").send_keys("0.01", TAB, "0.02", TAB)
    assert np.allclose(hours(), [[0.01, 0.02]] * 5)
    shown.charts("#load", "c.dispatchAction({type: 'dataZoom', startValue: 0.03, endValue: 0.04})")
    assert shown.each("[type=number]", "e.value") == ["0.03", "0.04"] and np.allclose(
        hours(), [[0.03, 0.04]] * 5
    )
    shown.until(lambda: "from=0.03&to=0.04" in shown.driver.current_url)
    page(**{"from": 0.1, "to": 2})
    assert np.allclose(hours(), [[0.1, 2]] * 5) and not shown.each("#hours-note")
    gaps = shown.shapes("#one-run", "s.name === 'gap'", "[s.shape.x, s.shape.y]")
    assert [start for ((start, _),) in gaps] == pytest.approx([500 / 3600] * 5)
    assert page(**{"from": 2}).each("#hours-note") and np.allclose(hours(), [[0, 500 / 3600]] * 5)


def test_charts_are_printed_in_the_colours_and_the_width_of_paper(page):
    """Nothing that is done after `beforeprint` returns is printed."""
    look = """const look = () => [...document.querySelectorAll(".chart")].map(echarts.getInstanceByDom).map(
            c => [c.getOption().xAxis[0].axisLabel.color, c.getWidth() <= 680]);
        const before = look(); dispatchEvent(new Event("beforeprint"));
        const printed = look(); dispatchEvent(new Event("afterprint"));
        return [before, printed, look()]"""
    before, printed, after = page().run(look)
    assert {colour for colour, _ in before} == {"#a3acb5"} and after == before
    assert printed == [["#5b636b", True]] * len(before)


def test_figures_that_differ_only_by_rounding_are_drawn_as_one(browser):
    source = files("sim.report").joinpath("page/charts.js").read_text("utf-8")
    line = re.search("const plotted = .*", source)[0]
    assert browser.run(f"{line} return [0.3, 0.1 + 0.2, 0.3001].map(it => plotted({{scale: 100}}, it))") == [
        30,
        30,
        30.01,
    ]


def test_names_stay_text_and_files_are_links(browser, worked, names):
    browser.open(worked.folder / "report.html", metric="wait_mean_s", baseline="=1+1")
    assert browser.each("h1") == ["<script>alert(1)</script>"]
    marked = [name + " (oracle)" * (name == "$x^$") for name in names]
    assert names_in(browser, "#comparison") == names_in(browser, "#differences") == marked
    assert set(marked) <= set(browser.each("#differences svg text", "e.textContent"))
    assert browser.hover("#differences", 50, 1).startswith("<b>&_%=1+1")
    assert "the baseline, =1+1." in browser.text("#findings") and browser.each("b, i:not([style])") == []
    linked = {worked.folder / link for link in browser.each("a:not([href^='#'])", "e.getAttribute('href')")}
    assert all(path.exists() for path in linked)
    assert linked >= {
        path for files in ("*.csv", "figures/*", "tables/*") for path in worked.folder.glob(files)
    }
    assert browser.each("figure img", "e.naturalWidth > 0") == [True] * 7
    assert all(browser.each("nav a", "!!document.querySelector(e.hash)"))


@pytest.mark.parametrize("name", ["evaluation", "report"])
def test_on_a_phone_names_stay_in_sight_while_a_table_scrolls(browser, swept, scored, name):
    browser.open((swept if name == "report" else scored).folder / f"{name}.html", 375)
    assert browser.run("return document.documentElement.scrollWidth") <= 375
    assert any(browser.each(".scroll", "(e.scrollLeft = 9999, e.scrollLeft > 100)"))
    names = "td:first-child, thead th:first-child, .heading span"
    lefts, rights = np.array(
        browser.each(names, "['left', 'right'].map(it => e.getBoundingClientRect()[it])")
    ).T
    assert lefts.min() >= 0 and rights.max() <= 375
    assert max(browser.each("td:first-child", "e.offsetWidth")) < 375 / 2, "the figures need the other half"


def test_an_evaluation_names_its_data_and_models_and_says_who_went_on_learning(browser, scored):
    browser.show(scored.folder / "evaluation.html")
    said = dict(browser.rows("#scored"))
    assert said["Predictor <b>past"] == "history (quantile 0.9, window 7, min_samples 3, calibrate yes)"
    assert said["Workload w"].startswith("source table, path mine.csv")
    findings = browser.text("#findings")
    assert findings.startswith("w, on measured data from mine.csv (table)")
    assert "During the test, <b>past went on learning from 2 more tasks" in findings
    assert str(scored.folder.parent) not in browser.driver.page_source


def test_a_printed_table_has_its_header_on_every_page(browser, scored, tmp_path):
    from selenium.webdriver.common.print_page_options import PrintOptions

    browser.show(scored.folder / "evaluation.html")
    browser.run(
        "const body = document.querySelector('#predictors tbody'); body.innerHTML = body.innerHTML.repeat(30)"
    )
    (file := tmp_path / "printed.pdf").write_bytes(b64decode(browser.driver.print_page(PrintOptions())))
    browser.driver.get("about:blank")
    pages = subprocess.check_output([program("pdftotext"), "-layout", file, "-"], text=True).split("\f")
    with_rows = [page for page in pages if re.search(r"asked +3 ", page)]
    assert len(with_rows) > 1 and all(re.search("RMSE +MAE", page) for page in with_rows)


def test_a_tunings_page_says_what_was_tuned_and_what_won(browser, tmp_path):
    """Two jobs of 4 cores take turns, unless the box has 8."""
    tune = {"ranges": {"pools.box.cores": [8]}, "minimize": "wait_mean_s", "trials": 1, "test_seeds": 2}
    given = scenario(tmp_path, [{"cpu_request": 4}] * 2, tune=tune)
    with drawing():
        found = sim.tune(given, tmp_path / "out")
        browser.open(report := tmp_path / "out" / "report.html")
        said = browser.text("#tuning")
        assert "Tuning of p: It searched pools.box.cores (8) to minimize mean wait" in said
        assert (
            "The winner is the policy p (tuned), with pools.box.cores 8." in said
            and found.verdict[-1] in said
        )
        assert browser.each("#pools .heading") == ["Under p", "Under p (tuned)"]
        assert [row[3] for row in browser.rows("#pools")] == ["4", "8"]
        sim.run(given, tmp_path / "out")
    assert 'id="tuning"' not in report.read_text("utf-8"), (
        "a later run in the folder is no test of that tuning"
    )


@pytest.mark.parametrize(
    ("name", "charts", "says"),
    [
        ("results-v1", [1, 0, 0, 1], "did not record them"),
        ("tuning-v1", [1, 1, 1, 1], "The winner is the policy requests (tuned), with pools.box.cores 8."),
        ("results-v2", [2, 1, 1, 1], "short of cores for the size that it then got"),
        ("scores-v1", [0, 0, 0, 0], "trees is best, 1.83 cores against 3.78 for history"),
    ],
)
def test_earlier_releases_folders_open_without_what_they_lack(browser, tmp_path, name, charts, says):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / name, tmp_path / name)
    with drawing():
        sim.rebuild(folder)
    browser.open(next(folder.glob("*.html")))
    assert says in browser.text("body")
    assert [len(browser.drawn(part)) for part in ("#shares", "#gantt", "#load", "#queue")] == charts


def test_differences_in_the_bills_are_in_the_files(swept):
    """Under `whole`, 4 cores at 0.03 an hour are held for 150, 160 and 180 s. `halved` holds half as many."""
    for name, which in (("comparison", "workload == 'w'"), ("tables/bills", "tier == 'cloud'")):
        rows = pd.read_csv(swept.folder / f"{name}.csv").query(f"{which} and policy == '<b>halved'")
        rows = rows[(rows["pools.<b>box.speed"] == 1) & (rows["enforcement"] == "borrow")].set_index("metric")
        assert {"energy_kwh", "carbon_kg"} < set(rows.index)
        assert rows["difference"]["cost"] == pytest.approx(-2 * 0.03 * 490 / 3 / 3600, rel=0.05)
    for name in ("differences", "bills"):
        latex = (swept.folder / "tables" / f"{name}.tex").read_text("utf-8")
        assert all(words in latex for words in ("Energy (kWh)", "Carbon (kg CO2e)", "& Cost &"))


@pytest.mark.release
def test_a_page_that_fails_would_be_noticed(browser, tmp_path):
    (file := tmp_path / "faulty.html").write_text('<link rel="icon" href="data:,"><script>nothing()</script>')
    browser.open(file)
    assert browser.until(browser.troubles)
