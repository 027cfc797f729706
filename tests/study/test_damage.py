"""A stored file that cannot be read or written is named."""

import errno
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from worlds import scenario

import sim

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUN = "runs/e21b874fb89cb7ab"
HARMS = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:40]),
    "overwritten": lambda file: file.write_bytes(b"PAR1" + b"\xff" * 200 + file.read_bytes()[204:]),
    "emptied": lambda file: file.write_text('{"format": 1}'),
    "removed": Path.unlink,
}
USES = {
    f"results-v1/{RUN}/timeline.parquet": sim.rebuild,
    f"results-v1/{RUN}/decisions.parquet": lambda folder: sim.explain(folder, "pair-0"),
    f"results-v1/{RUN}/jobs.parquet": lambda folder: sim.rebuild(folder.parent / "all", merge=[folder]),
    "results-v1/experiment.json": sim.rebuild,
    "scores-v1/scores/predictors.parquet": sim.rebuild,
    "scores-v1/evaluation.json": sim.rebuild,
}


def copied(name, folder):
    top = name.split("/")[0]
    return shutil.copytree(FIXTURES / top, folder / top), folder / name


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", USES)
def test_a_damaged_file_is_named_with_what_to_do(tmp_path, name, harm):
    folder, file = copied(name, tmp_path)
    HARMS[harm](file)
    with pytest.raises(sim.ContinuumError, match=f"{re.escape(str(folder))}.*{file.name}.* again"):
        USES[name](folder)


def test_a_runs_record(tmp_path):
    folder, file = copied(f"results-v1/{RUN}/run.json", tmp_path)
    HARMS["emptied"](file)
    with pytest.raises(sim.ContinuumError, match=f"{re.escape(str(file))} is damaged. Remove the folder"):
        sim.Results(folder)
    file.unlink()
    assert any(f"{file} is missing" in warning for warning in sim.Results(folder).warnings)


@pytest.mark.parametrize("failing", ["os.fsync", "sim.engine.logs.JobLog.row"])
def test_a_full_disk_is_named(tmp_path, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    given = scenario(tmp_path, [{}])
    monkeypatch.setattr(failing, full)
    with pytest.raises(OSError, match="No space") as caught:
        sim.run(given, tmp_path / "out", figures=False)
    place = tmp_path / "out/experiment.json" if failing == "os.fsync" else tempfile.gettempdir()
    assert caught.value.filename == str(place)
