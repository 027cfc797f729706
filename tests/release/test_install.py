"""A stranger's install: a new environment outside the checkout, with no traces."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
pytestmark = pytest.mark.release

# The tests that lean most on other people's code.
USING_LIBRARIES = """
golden report scenario traces test_formats.py study/test_batches.py study/test_local_workers.py
study/test_statistics.py forecasters/test_boosted_forecaster.py predictors/test_gradient_boosting.py
"""
USING_EXTRAS = """
forecasters/test_chronos.py forecasters/test_hbpshpo.py predictors/test_utilml.py
live/test_constraints.py live/test_odd_answers.py
"""
THEIR_PROJECT = """
[project]
name = "their-policy"
version = "1"
[project.entry-points."continuum.schedulers"]
theirs = "their_policy:Theirs"
"""


def call(*command, folder, **variables):
    ours = ("CONTINUUM_DATA", "CONTINUUM_NO_SKIPS", "PYTHONPATH")
    env = {key: value for key, value in os.environ.items() if key not in ours} | variables
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def succeed(*command, folder, **variables):
    done = call(*command, folder=folder, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("how", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_a_clean_install(tmp_path, how):
    succeed(sys.executable, "-m", "venv", "env", folder=tmp_path)
    pip, continuum = tmp_path / "env/bin/pip", tmp_path / "env/bin/continuum"
    if how == "wheel":
        succeed(pip, "wheel", "--no-deps", ROOT, folder=tmp_path)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/pyproject.toml").write_text(THEIR_PROJECT)
    (tmp_path / "theirs/their_policy.py").write_text("import sim\n\nclass Theirs(sim.Greedy):\n    pass\n")
    ours = next(tmp_path.glob("*.whl")) if how == "wheel" else f"git+{ROOT.as_uri()}"
    succeed(pip, "install", ours, "./theirs", folder=tmp_path)

    printed = succeed(
        continuum, "run", "quickstart", "--set", "policies.extra.scheduler=theirs", folder=tmp_path
    )
    assert "extra" in printed and "synthetic" in (tmp_path / "results/quickstart/report.html").read_text()
    assert "theirs" in succeed(continuum, "list", folder=tmp_path)
    assert "ServiceAccount" in succeed(continuum, "kube", "--rbac", folder=tmp_path)
    for command, extra in (
        (("run", "demo"), "neural"),
        (("kube", "quickstart", "--policy", "requests"), "live"),
    ):
        refused = call(continuum, *command, folder=tmp_path)
        assert (
            refused.returncode == 1
            and refused.stderr.count("\n") == 1
            and f'pip install ".[{extra}]"' in refused.stderr
        )
    if how == "git":
        check_read_only(tmp_path)


def check_read_only(folder):
    """As in a container, where only the results can be written. A file in a folder's place stops even root."""
    for cache in list(folder.glob("env/lib/*/site-packages/**/__pycache__")):
        if {"sim", "predictors", "schedulers"} & set(cache.relative_to(folder).parts[4:5]):
            shutil.rmtree(cache)
            cache.touch()
    (blocked := folder / "home").touch()
    homes = (
        "HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "NUMBA_CACHE_DIR",
        "CONTINUUM_CACHE",
    )
    command = folder / "env/bin/continuum", "run", "quickstart", "--workers", "2", "--out", "again"
    succeed(*command, folder=folder, **dict.fromkeys(homes, str(blocked)))
    assert (folder / "again/report.html").is_file() and not list(folder.glob("env/**/*.nbi"))


def install_lowest(folder, requirements, extras=""):
    """Each requirement at exactly its lower bound. What those need in turn is at its newest, as a user would get it."""
    assert all(">=" in requirement for requirement in requirements)
    pins = [requirement.replace(">=", "==") for requirement in requirements]
    succeed(sys.executable, "-m", "venv", "env", folder=folder)
    tools = "pytest", "hypothesis"
    succeed(folder / "env/bin/pip", "install", f"{ROOT}{extras}", *pins, *tools, folder=folder)


def pass_tests(folder, tests):
    """Numba gets a cache of its own, since two of its versions would overwrite each other's."""
    command = (
        folder / "env/bin/pytest",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        folder / "tests",
    )
    succeed(*command, *tests.split(), folder=ROOT / "tests", NUMBA_CACHE_DIR=str(folder / "numba"))


@pytest.mark.thorough
def test_the_lowest_versions(tmp_path):
    install_lowest(tmp_path, PROJECT["dependencies"])
    continuum = tmp_path / "env/bin/continuum"
    assert "Missing argument" in call(continuum, "run", folder=tmp_path).stderr
    succeed(
        continuum,
        "run",
        "quickstart",
        "--workers",
        "2",
        folder=tmp_path,
        NUMBA_CACHE_DIR=str(tmp_path / "numba"),
    )
    pass_tests(tmp_path, USING_LIBRARIES)


@pytest.mark.thorough
def test_the_lowest_versions_of_the_extras(tmp_path):
    """They need newer versions of some of the above. PyTorch stays as it is here: another is gigabytes to fetch."""
    extras = PROJECT["optional-dependencies"]
    torch = f"torch>={version('torch').partition('+')[0]}"
    requirements = [torch if it.startswith("torch") else it for it in extras["neural"] + extras["live"]]
    install_lowest(tmp_path, requirements, "[neural,live]")
    pass_tests(tmp_path, USING_EXTRAS)
