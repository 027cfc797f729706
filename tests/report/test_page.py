"""The page in headless Chromium. No test may leave an error in its console, or make it ask for a file."""

import json
import os
import re
import shutil
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from worlds import BOX, scenario, table

import sim
from sim.metrics.measures import measure
from sim.report.results import Results

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (
        *FLAGS,
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["--no-sandbox"] * as_root,
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def visit(browser, page, width=1280, scheme="light"):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
    browser.get("about:blank")
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(page.as_uri())
    if browser.find_elements("id", "data"):
        settle(browser)


def settle(browser):
    """Until the chosen run is drawn, which comes last."""
    drawn = (
        "return document.querySelector('#one-run').dataset.run === document.querySelector('[name=run]').value"
    )
    deadline = time.monotonic() + 60
    while not browser.execute_script(drawn):
        assert time.monotonic() < deadline, browser.get_log("browser")
        time.sleep(0.02)


def troubles(browser):
    """What the page has asked for besides itself and its inline data, and what it has logged."""
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    others = [url for url in asked if not url.startswith(("data:", "chrome:")) and url != browser.current_url]
    return others + browser.get_log("browser")


@pytest.fixture(autouse=True)
def untroubled(browser):
    yield
    assert troubles(browser) == []


def each(browser, selector, expression="e.innerText"):
    """For the elements that are shown."""
    found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(f"return {found}.map(e => {expression})", selector)


def rows(browser, selector):
    return each(browser, f"{selector} tbody tr:not(.heading)", "[...e.cells].map(cell => cell.innerText)")


def drawn(browser, selector, part="series[0].data.map(item => item.value)"):
    """A part of each chart's options."""
    return each(browser, f"{selector} .chart", f"echarts.getInstanceByDom(e).getOption().{part}")


def pick(browser, **choices):
    """By the options' labels, in one script: Selenium's own `Select` takes many round trips."""
    script = """for (const [name, label] of arguments[0]) {
        const control = document.querySelector(`select[name=${name}]`);
        if (!control.checkVisibility()) throw new Error(`${name} is hidden`);
        [...control.options].find(option => option.text === label).selected = true;
        control.dispatchEvent(new Event("change", {bubbles: true}));
    }"""
    browser.execute_script(script, list(choices.items()))
    settle(browser)


def hover(browser, selector, x, y):
    """The tooltip under the mouse, at these values of the first such chart."""
    script = """const box = document.querySelector(arguments[0]); box.scrollIntoView({block: "center"});
        const [x, y] = echarts.getInstanceByDom(box).convertToPixel("grid", arguments[1]);
        return {x: x + box.getBoundingClientRect().x, y: y + box.getBoundingClientRect().y}"""
    place = browser.execute_script(script, f"{selector} .chart", [x, y])
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", **place})
    for _ in range(200):
        if tips := each(browser, f"{selector} .chart [style*=pre-line]"):
            return tips[0]
        time.sleep(0.05)
    return None


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """In each of three windows, two jobs of `w` ask for all 4 cores and use one. The first takes 100, 110 or 130 s.

    Under `whole` the second waits that long ÷ speed. Under `halved` neither waits. `other` has a box to itself.
    """
    folder = tmp_path_factory.mktemp("swept")
    jobs = [
        {"job": f"<b>{name}{i}", "submit_s": 1000 * i, "cpu_request": 4, "cpu_use": 1, "duration_s": seconds}
        for i, first in enumerate((100, 110, 130))
        for name, seconds in (("first", first), ("second", 50))
    ]
    pools = {"<b>box": BOX, "spare": BOX}
    sweep = {"pools.<b>box.speed": [2, 1], "enforcement": ["borrow", "strict"]}
    given = scenario(folder, jobs, pools, workload={"pools": "<b>box"}, sweep=sweep)
    given["workloads"]["other"] = table(folder, [{"submit_s": 1000 * i} for i in range(3)]) | {
        "pools": "spare"
    }
    given["policies"] = {
        "whole": {"scheduler": "user-request"},
        "<b>halved": {"scheduler": {"name": "fixed-overcommit", "factor": 2}},
        "seer": {"scheduler": "c3-match", "predictor": "oracle"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sim.report.page.pages.figures", lambda study: []
        )  # those for a paper are slow, and unused here
        return sim.run(given | {"windows": [0, 1000, 2000], "time": {"measure": 500}}, folder / "out")


SLOW = "pools.<b>box.speed = 1, enforcement = borrow"


@pytest.fixture
def page(browser, swept):
    visit(browser, swept.folder / "report.html")
    pick(browser, point=SLOW, workload="w")
    return browser


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
@pytest.mark.release
def test_the_page_stands_alone_and_fits_the_screen(browser, worked, tmp_path, width, scheme):
    visit(browser, shutil.copy(worked.folder / "report.html", tmp_path / "alone.html"), width, scheme)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert set(each(browser, "img", "e.naturalWidth > 0")) == {True}
    assert all(each(browser, "nav a", "!!document.querySelector(e.hash)"))
    paper, ink = each(browser, "body", "[getComputedStyle(e).backgroundColor, getComputedStyle(e).color]")[0]
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
    assert as_rgb(drawn(browser, "#differences", "title[0].textStyle.color")[0]) == ink


def as_rgb(code):
    return "rgb({}, {}, {})".format(*bytes.fromhex(code[1:]))


def test_a_page_that_needs_another_file_would_be_noticed(browser, tmp_path):
    (page := tmp_path / "needy.html").write_text('<img src="absent.png">')
    visit(browser, page)
    asked, logged = troubles(browser)
    assert asked == (tmp_path / "absent.png").as_uri() and logged


def test_names_stay_text_and_files_are_links(browser, worked, names):
    visit(browser, worked.folder / "report.html")
    assert each(browser, "h1") == ["<script>alert(1)</script>"]
    marked = [name + " (oracle)" * (name == "$x^$") for name in names]
    for part in ("#comparison", "#differences"):
        assert [row[0] for row in rows(browser, part)] == marked
    assert set(marked) <= set(each(browser, "#differences svg text", "e.textContent"))
    pick(browser, metric="Mean wait (s)")
    assert hover(browser, "#differences", 50, 1).startswith("<b>&_%=1+1")
    assert each(browser, "b, i:not([style])") == []
    linked = {worked.folder / link for link in each(browser, "a:not([href^='#'])", "e.getAttribute('href')")}
    assert all(path.exists() for path in linked)
    assert linked >= {
        *worked.folder.glob("*.csv"),
        *worked.folder.glob("figures/*"),
        *worked.folder.glob("tables/*"),
    }


@pytest.mark.release
def test_it_opens_with_the_findings_of_the_terminal(browser, swept):
    visit(browser, swept.folder / "report.html")
    said = each(browser, ".findings p")
    assert set(Results(swept.folder).findings[1:-1]) <= set(said)
    assert each(browser, ".warnings li") == swept.warnings
    assert each(browser, ".findings", "e.getBoundingClientRect().top")[0] < 200
    pick(browser, point=SLOW)
    assert "against 56.7 s" in each(browser, ".findings p")[2] and "against 56.7 s" not in said[2]


def test_tables_and_charts_follow_the_point_the_workload_and_the_metric(page):
    assert each(page, "#comparison .heading")[0].startswith(f"w at {SLOW}")
    assert len(rows(page, "#comparison")) == 3
    pick(page, metric="Mean wait (s)")
    assert rows(page, "#differences")[0][2] == "56.7 [37.7, 75.6]"  # 50, 55 and 65 s: ± 4.303 × 7.638 ÷ √3
    pick(page, metric="CPU fit (%)")
    assert drawn(page, "#differences") == [[[25, 0], [50, 1], [100, 2]]]
    assert each(page, "#differences .note")[0].endswith("Higher is better.")
    pick(page, workload="All")
    assert (len(rows(page, "#comparison")), len(drawn(page, "#differences"))) == (6, 2)


@pytest.mark.release
def test_differences_from_any_baseline_are_those_of_python(page, swept):
    results = sim.Results(swept.folder)
    for results.baseline in ("whole", "<b>halved"):
        for metric in ("wait_mean_s", "completion_mean_s", "cpu_fit"):
            check_differences(page, results, metric)


def check_differences(page, results, metric):
    baseline = results.baseline
    own = results.compare(metric).query("workload == 'w' and enforcement == 'borrow' and policy != @baseline")
    pick(page, baseline=baseline, metric=measure(metric).label)
    shown = [row for row in rows(page, "#differences") if row[1] != "baseline"]
    for cells, row in zip(shown, own[own["pools.<b>box.speed"] == 1].itertuples(), strict=True):
        numbers = [float(word) for word in re.findall(r"-?[\d.]+", cells[3].replace("−", "-"))]
        wanted = measure(metric).scale * np.array([row.difference, row.difference_low, row.difference_high])
        assert numbers == pytest.approx(wanted[~np.isnan(wanted)], rel=6e-3)
        assert cells[4] == ("–" if np.isnan(row.p_value) else f"{row.p_value:.3f}")
        assert (cells[1] in ("better", "worse")) == (row.p_value < 0.05)


def test_figures_that_differ_only_by_rounding_are_drawn_as_one(browser):
    source = files("sim.report").joinpath("page/charts.js").read_text("utf-8")
    script = f"{source}; return [0.3, 0.1 + 0.2, 0.3001].map(value => plotted({{scale: 100}}, value))"
    assert browser.execute_script(script) == [30, 30, 30.01]
    browser.get("about:blank")  # which drops the script's listeners


def test_policies_can_be_left_out_by_keyboard(page):
    page.find_element("css selector", "#policies summary").send_keys("\n")
    page.find_element("name", "policy").send_keys(" ")
    for part in ("#comparison", "#differences"):
        assert [row[0] for row in rows(page, part)] == ["<b>halved", "seer (oracle)"]
    assert drawn(page, "#percentiles", "series.map(each => each.name)") == [["<b>halved", "seer (oracle)"]]
    page.find_element("name", "none").send_keys("\n")
    settle(page)
    assert rows(page, "#comparison") == rows(page, "#differences") == []
    page.find_element("name", "all").send_keys("\n")
    assert len(rows(page, "#comparison")) == 3


def test_tables_sort_and_explain_their_columns(page):
    fit = page.find_element("xpath", "//*[@id='comparison']//button[.='CPU fit (%)']")
    for wanted in (["25.0", "50.0", "100.0"], ["100.0", "50.0", "25.0"]):
        fit.send_keys("\n")
        assert [row[1] for row in rows(page, "#comparison")] == wanted
    page.find_element("css selector", "#differences th button").send_keys("\n")
    assert [row[0] for row in rows(page, "#differences")] == ["<b>halved", "seer (oracle)", "whole"]
    page.find_element("css selector", "#comparison summary").send_keys("\n")
    assert each(page, "#comparison dd")[0] == fit.get_attribute("title") == measure("cpu_fit").explained


def test_curves_over_the_sweep(page):
    pick(page, metric="Mean wait (s)")
    assert np.allclose(drawn(page, "#sweep"), [[[1, 170 / 3], [2, 85 / 3]]])
    top = each(page, "#sweep .chart", "echarts.getInstanceByDom(e).convertFromPixel('grid', [100, 56])[1]")[0]
    assert top < 65, "the interval reaches 75.6"
    assert hover(page, "#sweep", 1, 170 / 3) == f"whole\n{SLOW}\n56.7 [37.7, 75.6]"
    pick(page, against="Longest wait of a run (s)", span="in the queue")
    assert np.allclose(drawn(page, "#trade-off"), [[[340 / 3, 170 / 3], [170 / 3, 85 / 3]]])
    assert drawn(page, "#percentiles", "series[0].data.at(-1).tip") == ["whole\n100% of jobs within 113 s"]
    pick(page, along="enforcement")
    assert drawn(page, "#sweep", "xAxis[0].data") == [["borrow", "strict"]]


def test_from_a_mean_to_the_jobs_behind_it(page):
    page.find_element("css selector", "#differences td button").send_keys("\n")
    settle(page)
    assert each(page, "[name=run]", "e.selectedOptions[0].text") == ["whole, seed 1, window at 2000 s"]
    ((job, story, wait, kills),) = rows(page, "#stories")
    assert (job, wait, kills) == ("<b>second2\nw", "130", "0")
    assert "got 4 cores and 1 GB an instance on <b>box/0, and after 50 s completed" in story
    assert [bar[:3] for bar in drawn(page, "#gantt")[0]] == [[0, 130, 0], [130, 180, 0]]
    assert hover(page, "#gantt", 60 / 3600, 0).startswith("<b>first2 of w, on <b>box/0\nrun for 130 s")
    assert hover(page, "#load", 60 / 3600, 0).endswith("4 cores a device")
    assert each(page, "b") == []
    pick(page, run="<b>halved, seed 1, window at 0 s", resource="GB of memory")
    assert rows(page, "#stories") == []
    assert drawn(page, "#load", "series[0].data[0].tip")[0].endswith("GB of memory a device")


def test_a_runs_charts_zoom_together(page):
    page.find_element("name", "from").send_keys("0.01\t0.02\t")
    assert np.allclose(
        drawn(page, "#one-run", "dataZoom.flatMap(z => [z.startValue, z.endValue])"), [[0.01, 0.02]] * 3
    )
    page.execute_script(
        "echarts.getInstanceByDom(document.querySelector('#load .chart')).dispatchAction(arguments[0])",
        {"type": "dataZoom", "startValue": 0.03, "endValue": 0.04},
    )
    assert each(page, "[type=number]", "e.value") == ["0.03", "0.04"]
    assert drawn(page, "#gantt", "dataZoom[0].endValue") == pytest.approx([0.04])


def test_print_cuts_nothing_off(browser, worked):
    visit(browser, worked.folder / "report.html")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert max(each(browser, "table, img, svg, canvas", "e.getBoundingClientRect().width")) <= 680
    left = each(browser, "body", "e.getBoundingClientRect().left")[0]
    assert max(each(browser, "svg text", "e.getBoundingClientRect().right")) <= left + 680
    assert each(browser, "#comparison dd")


@pytest.mark.parametrize("name", ["results-v1", "scores-v1"])
def test_the_first_releases_folders_open_without_what_they_lack(browser, tmp_path, name):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / name, tmp_path / name)
    sim.rebuild(folder)
    visit(browser, next(folder.glob("*.html")))
    assert each(browser, ".findings p")
    if name == "scores-v1":
        assert "trees is best, 1.83 cores against 3.78 for history" in each(browser, ".findings p")[0]
    else:
        assert len(rows(browser, "#differences")) == 2
        assert [len(drawn(browser, part)) for part in ("#gantt", "#load", "#queue")] == [0, 0, 1]
        assert not each(browser, "#rates")
