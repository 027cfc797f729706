"""Every sample in the README and the docs is run, page by page in an empty folder.

Large bundled scenarios are cut to minutes of simulated time. Commands that need the internet or a user's own
cluster are parsed but not run, and `make` only plans its targets, which CI runs for real.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main
import yaml

from sim.cli import main
from sim.cli.commands import app
from sim.scenario.document import bundled, open_scenario

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'(<!-- not run: .*? -->\n)?```(\w+)(?: title="(.*?)")?\n(.*?)```', re.DOTALL)
SHORT_RUN = ["seeds=1", "windows=0", "time.warmup=0", "time.measure=10min", "time.drain=10min"]
ALWAYS_IN_FULL = ("README.md", "report.md")
STUDIES = ("league.md", "predictors.md")


def ways_to_run():
    for page in (page for page in PAGES if "```" in page.read_text()):
        yield pytest.param(page, page.name in ALWAYS_IN_FULL, id=page.name)
        if page.name not in ALWAYS_IN_FULL:
            yield pytest.param(page, True, id=f"{page.name}-in-full", marks=pytest.mark.thorough)


@pytest.mark.release
@pytest.mark.parametrize(("page", "in_full"), list(ways_to_run()))
def test_samples(page, in_full, tmp_path, monkeypatch, real):
    """Unless `in_full`, commands draw no figures, and the `STUDIES`, which fit models for minutes, are only planned."""
    real("alibaba-2020")
    if not in_full:
        monkeypatch.setattr("sim.report.figures.gallery.DRAWINGS", ())
    dry = page.name in STUDIES and not in_full
    monkeypatch.chdir(tmp_path)
    # Stand-ins for the files that a reader brings.
    shutil.copy(ROOT / "tests/fixtures/history-v1.db", "history.db")
    shutil.copy(ROOT / "tests/golden/jobs.csv", "jobs.csv")
    for not_run, language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            compile(text, page.name, "exec") if not_run else subprocess.run(
                [sys.executable, "-c", text], check=True
            )
        elif language == "yaml":
            check_fragment(yaml.safe_load(text))
        elif language == "toml":
            tomllib.loads(text)
        elif language in ("bash", "console") and not not_run:
            for line in text.replace("\\\n", " ").splitlines():
                if words := shlex.split(line.removeprefix("$ "), comments=True):
                    run_command(planned(words) if dry else words, monkeypatch)


def planned(words):
    """The command that checks what these words would run or evaluate."""
    match words:
        case [_, "run", *_]:
            return [*words, "--dry-run"]
        case [program, "evaluate", *arguments]:
            return [program, "validate", *arguments]
    return words


def check_fragment(values):
    policy = {"policies": {"p": {"scheduler": "user-request"} | values}}
    open_scenario(policy if {"scheduler", "predictor", "forecaster"} & set(values) else values).validate()


def run_command(words, monkeypatch):
    program, *arguments = words[: words.index(">")] if ">" in words else words
    if program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
        return
    assert Path(program).name == "continuum", f"No way to run: {words}"
    if {"fetch", "collect", "--policy", "--cluster"} & set(arguments) and "explain" not in arguments:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("continuum", arguments)
        return
    if arguments[0] in ("run", "evaluate") and arguments[1] in set(bundled()) - {"quickstart", "c3-testbed"}:
        settings = SHORT_RUN if arguments[0] == "run" else ["time.batch=30d", "evaluate.split=0.1"]
        arguments += [word for setting in settings for word in ("--set", setting)]
    monkeypatch.setattr(sys, "argv", ["continuum", *arguments])
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else ()
        names = re.findall(r"^::: (.*)", target.read_text(), re.MULTILINE) if anchor else ()
        slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in [*slugs, *names]
