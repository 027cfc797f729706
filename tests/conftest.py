import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes share the cores, and OpenMP threads that wait for each other then crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure():
    gc.set_threshold(50_000)  # as in the command


def pytest_collection_finish():
    """The libraries and tests that are loaded by now stay for good, so the collector need not search them."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTINUUM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real():
    """The path of a real trace under CONTINUUM_DATA. The test is skipped where it is absent."""

    def find(name):
        path = Path(os.environ.get("CONTINUUM_DATA", "")) / name
        if not os.environ.get("CONTINUUM_DATA") or not path.exists():
            pytest.skip(f"needs the real trace '{name}' under CONTINUUM_DATA")
        return path.resolve()

    return find


@pytest.fixture
def no_report(monkeypatch):
    """For tests of what comes before the report, which takes longer than their runs."""
    monkeypatch.setattr("sim.api.running.write_report", lambda results, figures: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CONTINUUM_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"CONTINUUM_NO_SKIPS is set, but this test was skipped: {report.longrepr}"
    return report
