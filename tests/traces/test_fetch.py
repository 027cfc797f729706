"""Downloads, from a server of the test's own."""

import gzip
import hashlib
import io
import random
import re
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from filelock import FileLock
from typer.testing import CliRunner

import sim
from sim import limits
from sim.cli.commands import app
from sim.scenario.document import bundled
from sim.traces.download import transfer
from sim.traces.download.fetch import DOWNLOADS, Download

FILES = {"first.tar.gz": b"1" * 5000, "second.tar.gz": random.Random(1).randbytes(5000)}
PI = "time,cpu_user_time,cpu_system_time,cpu_idle_time,memory\n0,1,1,1,50\n5,6,1,16,50\n"
DATE = "Mon, 06 Nov 2023 10:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    """Serves `files`. A name's plan gives its next answers: each a status, or the slice sent before a break."""

    def do_GET(self):
        name, server = self.path[1:], self.server
        server.asked.append(name)
        plan = next(server.plans.get(name, iter(())), slice(None))
        if name not in server.files or isinstance(plan, int):
            self.send_error(plan if name in server.files else 404)
            return
        content = server.files[name]
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        current = self.headers["If-Range"] in server.headers.values() or server.ranges == "unconditional"
        start = int(wanted[1]) if wanted and current and server.ranges else 0
        server.starts.append(start)
        if start and start >= len(content):
            self.send_error(416)
            return
        end = min(start + server.most, len(content))
        span = (
            {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"} if end - start < len(content) else {}
        )
        self.send_response(206 if span else 200)
        for header in (server.headers | span | {"Content-Length": end - start}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content[start:end][plan])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setitem(DOWNLOADS, "two", Download("", checksums, ""))
    monkeypatch.setitem(DOWNLOADS, "unchecked", Download("", {"second.tar.gz": lambda path: path.stat()}, ""))
    monkeypatch.setattr(transfer, "PAUSE_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.plans, server.asked, server.starts = dict(FILES), {}, [], []
        server.headers, server.ranges, server.most = {"ETag": '"1"'}, True, 2**40
        server.mirror = f"http://127.0.0.1:{server.server_port}/"
        server.fetch = lambda source, **options: sim.fetch(
            source, tmp_path / "data", mirror=server.mirror, **options
        )
        server.plan = lambda *answers: server.plans.update({"second.tar.gz": iter(answers)})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def contents(folder):
    return {
        file.name: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"
    }


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_files_arrive_and_only_a_damaged_one_is_fetched_again(server, tmp_path, capsys):
    folder = server.fetch("two", progress=True)
    assert (contents(folder), list(folder.parent.iterdir())) == (FILES, [tmp_path / "data/two"])
    assert "100%" in capsys.readouterr().err
    (folder / "second.tar.gz").write_bytes(b"damaged")
    assert contents(server.fetch("two")) == FILES
    assert server.asked == [*FILES, "second.tar.gz"]


@pytest.mark.parametrize("folder_exists", [False, True])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda server: server.files.update({"second.tar.gz": b"other"}), "known checksum"),
        (lambda server: server.files.pop("second.tar.gz"), "404"),
        (lambda server: server.plan(*[slice(0)] * 5), "could not be downloaded"),
    ],
)
def test_a_broken_fetch_leaves_nothing_looking_whole_and_resumes(
    server, tmp_path, fault, message, folder_exists
):
    folder = tmp_path / "data/two"
    if folder_exists:
        folder.mkdir(parents=True)
    fault(server)
    with pytest.raises(sim.ContinuumError, match=f"second.tar.gz.*{message}"):
        server.fetch("two")
    assert (folder.exists(), contents(folder)) == (folder_exists, {})
    assert contents(tmp_path).keys() & FILES == {"first.tar.gz"}
    server.files = FILES
    assert contents(server.fetch("two")) == FILES
    assert server.asked.count("first.tar.gz") == 1


@pytest.mark.parametrize("headers", [{"ETag": '"1"'}, {"Last-Modified": DATE}])
def test_a_download_goes_on_from_each_break_however_many(server, headers):
    server.headers = headers
    server.plan(*[slice(500)] * 8, 503, 429)
    assert contents(server.fetch("unchecked")) == {"second.tar.gz": FILES["second.tar.gz"]}
    assert server.starts == [0, 500, 1000, 1500, 2000, 2500, 3000, 3500, 4000]


def test_a_partial_answer_that_is_shorter_than_the_rest_is_continued(server):
    server.most = 1500
    server.plan(slice(500))
    assert contents(server.fetch("unchecked")) == {"second.tar.gz": FILES["second.tar.gz"]}
    assert server.starts == [0, 500, 2000, 3500]


def test_a_partial_answer_that_cannot_be_continued_is_not_kept(server):
    server.most, server.headers = 1500, {}
    with pytest.raises(sim.ContinuumError, match="only a part of the file"):
        server.fetch("unchecked")


def break_off(server):
    server.plan(slice(3000), *[503] * 5)
    with pytest.raises(sim.ContinuumError, match=r"answered 503 .* Run the command again"):
        server.fetch("unchecked")


def test_the_next_command_goes_on_from_the_break(server):
    break_off(server)
    assert contents(server.fetch("unchecked"))["second.tar.gz"] == FILES["second.tar.gz"]
    assert server.starts == [0, 3000]


@pytest.mark.parametrize("ranges", [True, "unconditional"])
@pytest.mark.parametrize("size", [1000, 5000])
def test_parts_of_two_versions_are_never_joined(server, ranges, size):
    break_off(server)
    server.files["second.tar.gz"], server.headers, server.ranges = b"n" * size, {"ETag": '"2"'}, ranges
    assert contents(server.fetch("unchecked"))["second.tar.gz"] == b"n" * size


@pytest.mark.parametrize(
    ("headers", "ranges"), [({}, True), ({"ETag": 'W/"1"'}, True), ({"ETag": '"1"'}, False)]
)
def test_what_cannot_be_continued_begins_again(server, headers, ranges):
    server.headers, server.ranges = headers, ranges
    server.plan(slice(3000), slice(1000))
    assert contents(server.fetch("unchecked"))["second.tar.gz"] == FILES["second.tar.gz"]
    assert server.starts == [0, 0, 0]


@pytest.mark.parametrize(("answer", "tries"), [(503, 5), (slice(0), 5), (slice(100), 6), (403, 1)])
def test_trying_ends(server, answer, tries):
    server.ranges = False
    server.plan(*[answer] * 20)
    with pytest.raises(sim.ContinuumError, match="could not be downloaded"):
        server.fetch("unchecked")
    assert len(server.asked) == tries


def test_a_mirror_that_is_down_or_no_address_is_named(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for server.mirror, cause in (
            (f"http://127.0.0.1:{deaf.getsockname()[1]}", "Connection refused.$"),
            ("no-scheme", "No scheme"),
        ):
            with pytest.raises(
                sim.ContinuumError, match=f"^{server.mirror}/first.tar.gz could not .*{cause}"
            ):
                server.fetch("two")


def test_an_archive_stays_packed_though_the_server_calls_that_an_encoding(server):
    server.files["second.tar.gz"], server.headers = (
        (packed := gzip.compress(b"x")),
        {"Content-Encoding": "gzip"},
    )
    assert contents(server.fetch("unchecked"))["second.tar.gz"] == packed


def test_two_commands_do_not_write_into_one_file(server, tmp_path):
    with FileLock(tmp_path / "data/.two.partial/.lock"), pytest.raises(sim.ContinuumError, match="Another"):
        server.fetch("two")
    assert not server.asked


def test_a_folder_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "data").write_text("a file")
    with pytest.raises(sim.ContinuumError, match="two could not be written: Not a directory"):
        server.fetch("two")


def test_a_zip_is_unpacked_inside_its_folder(server, tmp_path):
    outside = {"../../../up.txt": "x", f"{tmp_path}/absolute.txt": "x"}
    server.files["raspberry-pi.zip"] = zipped({"data/RPi4B4GB/load.csv": PI} | outside)
    folder = server.fetch("raspberry-pi")
    assert all(folder in file.parents for file in tmp_path.rglob("*") if file.is_file())
    assert sim.read_recordings("raspberry-pi", folder)[0].values[:, :2].tolist() == [[1, 2]]
    server.fetch("raspberry-pi")
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": PI})[:-30], "not a zip"),
        (zipped({"a.csv": PI}).replace(b"16,50", b"17,50"), "CRC"),
        (zipped({"a.csv": PI, "MANIFEST.TXT": "b.tab (text) skipped because of the size"}), "left files out"),
        (zipped({"a.csv": PI * 100}), "limit of 1,000 bytes"),
        (zipped({"README.txt": ""}), "no .csv or .tab file"),
    ],
    ids=range(5),
)
def test_an_unsound_zip_is_not_kept(server, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    server.files["raspberry-pi.zip"] = content
    with pytest.raises(sim.ContinuumError, match=message):
        server.fetch("raspberry-pi")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("source", ["swf", "alibaba-2023", "nextflow"])
def test_a_login_page_does_not_pass_for_a_file_without_a_checksum(server, tmp_path, source):
    server.files = dict.fromkeys(DOWNLOADS[source].files, b"<html>Please log in</html>")
    with pytest.raises(sim.ContinuumError, match="was not kept"):
        server.fetch(source)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(("source", "count"), [("alibaba-2020", 1), ("alibaba-2023", 2)])
def test_the_real_files_pass_their_checks(server, real, monkeypatch, source, count):
    server.files = {
        f.name: f.read_bytes() for f in real(source).iterdir() if f.is_file() and f.stat().st_size < 2**21
    }
    here = {name: check for name, check in DOWNLOADS[source].files.items() if name in server.files}
    monkeypatch.setitem(DOWNLOADS, source, Download("", here, ""))
    assert len(contents(server.fetch(source))) >= count


@pytest.mark.parametrize(
    ("source", "scenario"),
    [("alibaba-2020-samples", "alibaba-samples"), ("nextflow", "nextflow"), ("philly", "league-philly")],
)
def test_a_bundled_scenario_finds_what_was_fetched(server, real, tmp_path, monkeypatch, source, scenario):
    download, found = DOWNLOADS[source], contents(real(source))
    for name in download.files:
        packed = found.get(f"{name}.gz")
        server.files[name] = gzip.decompress(packed) if packed else found[download.kept(name)]
    command = ["data", "fetch", source, "--to", str(tmp_path), "--mirror", server.mirror]
    assert f"export CONTINUUM_DATA={tmp_path}" in CliRunner().invoke(app, command).stdout
    monkeypatch.setenv("CONTINUUM_DATA", str(tmp_path))
    again = CliRunner().invoke(app, command)
    assert (again.exit_code, "export" in again.stdout, server.asked) == (0, False, list(download.files))
    paths = re.findall(r"\$CONTINUUM_DATA/([\w./-]+)", bundled()[scenario].read_text())
    assert bool(paths) == download.by_path and all((tmp_path / path).is_file() for path in paths)
    assert paths or len(sim.read_tasks(source, tmp_path / source)) == 82_247


def test_the_help_names_every_source():
    words = re.findall(r"[\w-]+", re.sub(r"-\s+", "-", CliRunner().invoke(app, "data fetch --help").stdout))
    assert set(DOWNLOADS) <= set(words)


def test_an_unknown_trace_gets_the_nearest_name(server):
    with pytest.raises(sim.ContinuumError, match="Did you mean 'alibaba-2020'"):
        server.fetch("alibaba2020")
