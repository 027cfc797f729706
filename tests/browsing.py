"""Driving a page of the report, in the same way in Chromium and in Firefox."""

import json
import os
import shutil
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode

import pytest

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


class Browser:
    """Its system prefers dark colours. It opens files from disk, unless `served` has the address of their folder."""

    served = None

    def open(self, file, width=1280, **choices):
        self.resize(width)
        self.driver.get("about:blank")
        self.troubles()
        root, start = self.served or (None, None)
        address = start + quote(file.relative_to(root).as_posix()) if root else file.as_uri()
        self.driver.get(f"{address}#{urlencode(choices, True)}" if choices else address)
        self.settle()

    def show(self, file, **choices):
        """As `open`, but quicker, since a page that is open already only gets another address."""
        if self.run("return [location.pathname.endsWith(arguments[0]), innerWidth]", _tail(file)) != [
            True,
            1280,
        ]:
            return self.open(file, **choices)
        self.run("location.hash = arguments[0]", urlencode(choices, True))
        return self.settle()

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < deadline, self.troubles()
            time.sleep(0.02)
        return found

    def settle(self):
        """Until the chosen run is drawn, which comes last."""
        drawn = """const part = document.querySelector("#one-run");
            return !part || part.dataset.run === document.querySelector("[name=run]").value"""
        self.until(lambda: self.run(drawn))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression="e.innerText"):
        """For the elements that are shown."""
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.run(f"return {found}.map(e => {expression})", selector)

    def text(self, selector):
        return "\n".join(self.each(selector))

    def rows(self, selector):
        return self.each(f"{selector} tbody tr:not(.heading)", "[...e.cells].map(cell => cell.innerText)")

    def charts(self, selector, expression):
        """`c` is each chart."""
        return self.each(f"{selector} .chart", f"(c => {expression})(echarts.getInstanceByDom(e))")

    def drawn(self, selector, part="series[0].data.map(item => item.value)"):
        """A part of each chart's options."""
        return self.charts(selector, f"c.getOption().{part}")

    def shapes(self, selector, condition, pixel):
        """For each chart, where in its values the shapes `s` lie that it has really drawn."""
        shapes = f"c.getZr().storage.getDisplayList(true).filter(s => {condition})"
        return self.charts(selector, f"{shapes}.map(s => c.convertFromPixel('grid', {pixel}))")

    def pick(self, **choices):
        """By the options' labels, in one script: Selenium's own `Select` takes many round trips."""
        script = """for (const [name, label] of arguments[0]) {
            const control = document.querySelector(`select[name=${name}]`);
            if (!control.checkVisibility()) throw new Error(`${name} is hidden`);
            [...control.options].find(option => option.text === label).selected = true;
            control.dispatchEvent(new Event("change", {bubbles: true}));
        }"""
        self.run(script, list(choices.items()))
        self.settle()

    def hover(self, selector, x, y):
        """The tooltip under the mouse, at these values of the first such chart."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        script = """const box = document.querySelector(arguments[0]); box.scrollIntoView({block: "center"});
            const [x, y] = echarts.getInstanceByDom(box).convertToPixel("grid", arguments[1]);
            return [x + box.getBoundingClientRect().x, y + box.getBoundingClientRect().y].map(Math.round)"""
        mouse = ActionBuilder(self.driver, duration=0)
        mouse.pointer_action.move_to_location(*self.run(script, f"{selector} .chart", [x, y]))
        mouse.perform()
        return self.until(lambda: self.each(f"{selector} .chart [style*=pre-line]"))[0]


class Chromium(Browser):
    def __init__(self, webdriver):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium", "chromium-browser")
        for flag in (*FLAGS, *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
        dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)

    def resize(self, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def troubles(self):
        """What the page has asked for besides itself and its inline data, and what it has logged."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        asked = [it["request"]["url"] for it in sent if it["type"] != "Document"]
        return [url for url in asked if not url.startswith(("data:", "chrome:"))] + self.driver.get_log(
            "browser"
        )


class Firefox(Browser):
    def __init__(self, webdriver):
        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = program("firefox-esr", "firefox"), True
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
        self.driver = webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
        self._errors = []
        self.driver.script.add_javascript_error_handler(self._errors.append)

    def resize(self, width):
        screen = {"width": width, "height": 800}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=screen)

    def troubles(self):
        found, self._errors[:] = list(self._errors), []
        return found


def _tail(file):
    return quote("/".join(file.parts[-3:]))


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """The folder and its address, on this machine only."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
