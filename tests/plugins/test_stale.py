"""Runs and fits of a user's plugin are done afresh. With `reuse` they are trusted by source and parameters."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from worlds import Sized, scenario, table

import sim
from sim.plugins.fingerprint import fingerprint, versions
from sim.plugins.loading import registered
from sim.plugins.spec import parse_spec

PLUGIN = """
import sim
{top}

class Mine(sim.Greedy):
    share = 1

    def size(self, task, cluster):
        {inside}
        return task.request.scaled({share})
"""
READS = {
    "a constant": ("from knobs import SHARE", "", "SHARE"),
    "an attribute": ("import knobs", "", "knobs.SHARE"),
    "through another": ("from between import SHARE", "", "SHARE"),
    "in a function": ("", "from knobs import SHARE", "SHARE"),
    "a submodule": ("import kit.inner", "", "kit.inner.share()"),
    "a default": ("from between import Settings", "", "Settings().shares[0]"),
    "by its name": ("import importlib", "", "importlib.import_module('knobs').SHARE"),
}
BETWEEN = """
from dataclasses import dataclass, field
from knobs import SHARE

@dataclass
class Settings:
    shares: list = field(default_factory=lambda: [SHARE])
"""
INNER = "import functools\n@functools.cache\ndef share():\n    from between import SHARE\n    return SHARE"


def source(how):
    return PLUGIN.format(**dict(zip(("top", "inside", "share"), READS.get(how, how), strict=True)))


def edit(file, old, new):
    """Within the same second and at the same size, so that Python would trust its .pyc file."""
    before = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def forget(folder):
    """As in a new process."""
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


def in_a_notebook(code):
    exec(code, cell := {"__name__": "__main__"})
    return cell["Mine"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "kit").mkdir()
    files = {"knobs": "SHARE = 2", "between": BETWEEN, "kit/__init__": "", "kit/inner": INNER}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield tmp_path
    forget(tmp_path)


@pytest.fixture
def share(folder):
    """The multiple of its request that a job was given, and whether the run was already stored."""
    given = scenario(folder, [{"cpu_use": 1}])

    def run(scheduler, reuse=False):
        settings = {"policies.p.scheduler": scheduler}
        results = sim.run(given, folder / "out", settings=settings, reuse=reuse, figures=False)
        return round(1 / results.summary["cpu_efficiency"][0]), bool(results.reused)

    return run


@pytest.mark.parametrize(
    ("how", "new_process"), [*((how, False) for how in list(READS)[:-1]), ("a constant", True)]
)
def test_a_file_follows_what_it_imports(folder, share, how, new_process):
    (folder / "mine.py").write_text(source(how))
    name = f"{folder}/mine.py:Mine"
    assert [share(name), share(name), share(name, reuse=True)] == [(2, False), (2, False), (2, True)]
    edit(folder / "knobs.py", "2", "3")
    if new_process:
        forget(folder)
    assert share(name, reuse=True) == (3, False)


@pytest.mark.parametrize("how", ["an attribute", "in a function", "by its name"])
def test_a_value_that_is_set_in_a_notebook(share, how):
    mine = in_a_notebook(source(how))
    assert share(mine) == (2, False)
    importlib.import_module("knobs").SHARE = 3
    assert share(mine) == (3, False)


def test_a_class_attribute_that_is_set_at_run_time(folder, share):
    (folder / "mine.py").write_text(source(("", "", "self.share")))
    mine = importlib.import_module("mine").Mine
    assert share(mine) == (1, False)
    mine.share = 3
    assert share(mine) == (3, False)


@pytest.mark.parametrize("parts", [("", "", "2"), ("SHARE = 2", "", "SHARE")])
def test_old_code_is_not_stored_as_the_edited_files(folder, share, parts):
    (folder / "mine.py").write_text(source(parts))
    mine = importlib.import_module("mine").Mine
    edit(folder / "mine.py", "2", "3")
    assert share(mine) == (2, False)
    forget(folder)
    assert share("mine:Mine", reuse=True) == (3, False)


def test_an_edit_leaves_other_plugins_and_their_settings_alone(folder, share):
    for name in ("one", "two"):
        (folder / f"{name}.py").write_text(source("an attribute"))
    importlib.import_module("knobs").SHARE = 3
    names = [f"{folder}/{name}.py:Mine" for name in ("one", "two")]
    assert share(names[0]) == (3, False) and share(names[1])[0] == 3
    edit(folder / "one.py", "knobs.SHARE", "knobs.SHARE + 1")
    assert [share(name, reuse=True) for name in names] == [(4, False), (3, True)]


def test_each_folder_has_its_own_neighbours(folder, share):
    for value in (3, 4):
        (other := folder / str(value)).mkdir()
        (other / "mine.py").write_text(source("a constant"))
        (other / "knobs.py").write_text(f"SHARE = {value}")
        assert share(f"{other}/mine.py:Mine") == (value, False)


MODEL = """
import sim
from knobs import SHARE

class Mine(sim.Predictor):
    def fit(self, tasks):
        self.cores = SHARE

    def state(self):
        return {"cores": self.cores}

    def restore(self, state):
        self.cores = state["cores"]

    def predict(self, tasks, quantile=None):
        return {"cpu_use": [self.cores] * len(tasks)}
"""


def test_a_cached_model_is_fitted_again(folder):
    (folder / "mine.py").write_text(MODEL)
    given = {
        "workloads": {"w": table(folder, [{"cpu_use": 1}] * 4)},
        "evaluate": {"predictors": {"m": f"{folder}/mine.py:Mine"}},
    }
    assert sim.evaluate(given, folder / "out", figures=False).predictors["mae"].item() == 1
    edit(folder / "knobs.py", "2", "3")
    assert sim.evaluate(given, folder / "out", figures=False).predictors["mae"].item() == 2


SCRIPT = """
import sys, knobs, sim
from sim.plugins.spec import parse_spec

class Mine(sim.Greedy):
    kinds = {"a", "b", "c", int, float}

    def size(self, task, cluster):
        return task.request.scaled(knobs.SHARE)

for name in sys.argv[1:]:
    __import__(name)
plugins = {"scheduler": [Mine, "mine.py:Mine", "forecast-driven"], "predictor": ["history"], "forecaster": ["rump"]}
print([parse_spec(kind, name).fingerprint.digest for kind, names in plugins.items() for name in names])
"""


def test_ids_are_the_same_in_any_process_and_folder(folder, tmp_path_factory):
    top = "import kit.inner, pathlib\nHERE = pathlib.Path(__file__).parent / 'x'"
    (folder / "mine.py").write_text(source((top, "print(HERE, __file__)", "kit.inner.share()")))
    (folder / "kit/other.py").write_text("")
    (folder / "script.py").write_text(SCRIPT)
    elsewhere = shutil.copytree(folder, tmp_path_factory.mktemp("elsewhere") / "copy")

    def ids(place, seed, *imported):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "script.py", *imported], cwd=place, env=env)

    assert ids(folder, "1") == ids(elsewhere, "2", "kit.other")


READS_A_FILE = "float(pathlib.Path(__file__).with_name('share.txt').read_text())"


@pytest.mark.parametrize(
    "parts", [("import pathlib", "", READS_A_FILE), (f"import pathlib\nX = {READS_A_FILE}", "", "X")]
)
def test_a_file_that_a_plugin_reads_is_read_again_and_the_flag_is_named(folder, share, parts, caplog):
    (folder / "mine.py").write_text(source(parts))
    for value in (2, 3):
        assert "--reuse" not in caplog.text
        (folder / "share.txt").write_text(str(value))
        assert share(f"{folder}/mine.py:Mine") == (value, False)
    assert "1 stored runs are done again" in caplog.text and "--reuse" in caplog.text


def test_an_outdated_run_is_not_shown_when_the_new_one_fails_and_is_not_lost(folder, share):
    (folder / "mine.py").write_text(source(("import pathlib", "", READS_A_FILE)))
    (folder / "share.txt").write_text("2")
    share(name := f"{folder}/mine.py:Mine")
    (folder / "share.txt").unlink()
    with pytest.raises(sim.RunsFailed):
        share(name)
    assert not sim.Results(folder / "out").records
    assert share(name, reuse=True) == (2, True)


WITH_TABLE = """
import pathlib, sim

class Mine(sim.Greedy):
    def __init__(self, table: {}):
        self.share = float(pathlib.Path(table).read_text())

    def size(self, task, cluster):
        return task.request.scaled(self.share)
"""


@pytest.mark.parametrize("kind", ["str", "pathlib.Path"])
def test_a_parameters_file_lies_beside_the_scenario_and_counts_by_its_content(folder, kind):
    (folder / "mine.py").write_text(WITH_TABLE.format(kind))
    given = scenario(folder, [{"cpu_use": 1}], policy={"name": "mine.py:Mine", "table": "share.txt"})
    (folder / "s.yaml").write_text(json.dumps(given))
    for value, reused in ((2, 0), (2, 1), (4, 0)):
        (folder / "share.txt").write_text(str(value))
        results = sim.run(folder / "s.yaml", folder / "out", reuse=True, figures=False)
        assert (results.summary["cpu_fit"][0], results.reused) == (1 / value, reused)


def test_a_users_model_is_fitted_again_for_a_new_folder(folder):
    model = MODEL.replace("from knobs import SHARE", "import pathlib").replace("SHARE", READS_A_FILE)
    (folder / "mine.py").write_text(model)
    policy = {"scheduler": "predicted-size", "predictor": f"{folder}/mine.py:Mine"}
    rows = [{"submit_s": 200 * i, "cpu_use": 1} for i in range(4)]
    given = scenario(folder, rows, policy=policy, time={"train": 0.5})
    for value in (2, 4):
        (folder / "share.txt").write_text(str(value))
        assert sim.run(given, folder / str(value), figures=False).summary["cpu_fit"][0] == 1 / value


def test_a_users_reader_reads_again(folder):
    task = f"dict(submit_s=[0], cpu_request=1, duration_s={READS_A_FILE})"
    (folder / "mine.py").write_text(
        f"import pathlib, pandas\ndef read(path):\n    return pandas.DataFrame({task})"
    )
    given = scenario(
        folder, [], workload={"source": f"{folder}/mine.py:read", "path": str(folder / "knobs.py")}
    )
    for value in (20, 30):
        (folder / "share.txt").write_text(str(value))
        assert sim.run(given, folder / "out", figures=False).summary["completion_mean_s"][0] == value


def test_what_has_no_source_is_told_apart_within_a_command():
    first, second = (lambda: 1), (lambda: 2)
    assert fingerprint(first) == fingerprint(first) != fingerprint(second)
    locked = [SimpleNamespace(lock=threading.Lock()) for _ in range(2)]
    assert fingerprint(locked[0]) == fingerprint(locked[0]) != fingerprint(locked[1])
    assert not fingerprint(first).built_in and not fingerprint(locked[0]).built_in


def test_code_that_a_built_in_plugin_is_given_is_not_built_in(folder):
    (folder / "mine.py").write_text("class Fit:\n    fit = predict = print")
    assert parse_spec("predictor", "sklearn").fingerprint.built_in
    assert not parse_spec("predictor", {"name": "sklearn", "estimator": "mine.Fit"}).fingerprint.built_in
    assert not parse_spec("scheduler", {"name": "greedy", "size": Sized}).fingerprint.built_in


def test_a_built_in_plugin_counts_with_the_versions_of_its_libraries(monkeypatch):
    def digests():
        versions.cache_clear()
        return [parse_spec("predictor", name).fingerprint.digest for name in ("history", "gradient-boosting")]

    before = digests()
    with monkeypatch.context() as patch:
        patch.setattr(
            "sim.plugins.fingerprint.version", lambda name: "99" if name == "lightgbm" else version(name)
        )
        assert [old == new for old, new in zip(before, digests(), strict=True)] == [True, False]
    assert digests() == before


@pytest.mark.parametrize("kind", ["scheduler", "predictor", "forecaster"])
def test_every_built_in_is_known_as_one(kind):
    for name, entry in registered(kind).items():
        with suppress(ImportError, sim.ContinuumError):  # it needs an extra
            assert fingerprint(entry.load()).built_in, name


def test_a_worker_runs_with_the_values_that_were_set_here(folder):
    (apart := folder / "apart").mkdir()
    (apart / "late.py").write_text("SHARE = 4")
    (apart / "mine.py").write_text(source(("", "from late import SHARE", "SHARE")))
    (folder / "changed.py").write_text("SHARE = 3")
    policies = {
        "set": in_a_notebook(source(("import changed", "", "changed.SHARE"))),
        "late": f"{apart}/mine.py:Mine",
    }
    importlib.import_module("changed").SHARE = 2
    given = scenario(folder, [{"cpu_use": 1}], policies={k: {"scheduler": v} for k, v in policies.items()})
    assert sim.run(given, folder / "out", workers=2, figures=False).summary["cpu_fit"].tolist() == [0.5, 0.25]
