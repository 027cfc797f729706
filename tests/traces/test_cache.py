import os

import pytest

import sim
from sim import hashing
from sim.traces.readers import table

ROWS = "job,submit_s,duration_s,cpu_request,memory_request\na,0,10,1,2\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTINUUM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/t.csv").write_text(ROWS)
    return tmp_path / "data/t.csv"


def duration(file, **options):
    return sim.read_tasks("table", file, **options)["duration_s"].item()


def test_a_trace_is_parsed_once_and_nothing_is_written_beside_it(file, monkeypatch):
    assert duration(file) == 10
    monkeypatch.setattr(table, "read_columns", lambda *_: pytest.fail("parsed again"))
    assert duration(file) == 10
    assert list(file.parent.iterdir()) == [file]


def test_inspecting_a_log_and_replaying_it_share_one_import(file, tmp_path):
    (log := file.with_name("log.swf")).write_text("1 0 0 10 2 -1 -1 2 20 -1 1 1 1 1 1 1 -1 -1\n")
    sim.read_tasks("swf", log)
    scenario = {
        "pools": {"box": {"cores": 4, "memory": 16}},
        "workloads": {"log": {"source": "swf", "path": str(log)}},
        "policies": {"requests": {"scheduler": "user-request"}},
    }
    sim.run(scenario, tmp_path / "out", figures=False)
    assert len(list((tmp_path / "cache/traces").iterdir())) == 1


def test_a_change_to_the_options_or_the_file_is_noticed(file):
    assert duration(file) == 10
    assert duration(file, columns={"duration_s": {"unit": "min"}}) == 600
    before = file.stat()
    file.write_text(ROWS.replace("10", "20"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert duration(file) == 20


def test_a_damaged_entry_is_replaced(file, tmp_path):
    duration(file)
    [entry] = (tmp_path / "cache/traces").iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert duration(file) == 10
    assert entry.stat().st_size > 100


def test_a_cache_that_cannot_be_written_is_done_without(file, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert duration(file) == 10


def test_a_large_file_is_hashed_once_until_it_changes(file, tmp_path, monkeypatch):
    hashed, digest = [], hashing.file_digest
    monkeypatch.setattr(hashing, "REMEMBERED_BYTES", 10)
    monkeypatch.setattr(hashing, "file_digest", lambda path: hashed.append(path) or digest(path))

    def in_a_new_process():
        hashing._hash.cache_clear()
        assert hashing.hashes(file) == {"t.csv": digest(file)}
        return len(hashed)

    assert (in_a_new_process(), in_a_new_process()) == (1, 1)
    next((tmp_path / "cache/checksums").iterdir()).write_bytes(b"\xff")
    assert in_a_new_process() == 2
    file.write_text(ROWS + "\n")
    assert in_a_new_process() == 3


def test_files_of_one_name_are_told_apart(file, tmp_path):
    (tmp_path / "t.csv").write_text("other")
    assert len(set(hashing.hashes(file, tmp_path / "t.csv").values())) == 2
