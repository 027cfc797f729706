"""Collecting from a real Prometheus, node-exporter and Netdata."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from live import known_series as known
from live import servers
from live.known_series import BLIP, GAP, NAN, RESET, START, STEP, STEPS, rows, span
from typer.testing import CliRunner

import sim
from sim.cli.commands import app

requests = pytest.importorskip("requests", reason="needs the extra 'live'")
PASSWORD, BCRYPT = "open/sesame", "$2b$04$0MpQBs4zgJPVIamC8qSCoO.aY8l9ZDNOZh.WAAH3EWyArv0ApeJUy"


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    folder, (port, exporter, agent) = tmp_path_factory.mktemp("monitoring"), servers.free_ports(3)
    with servers.node_exporter(folder, exporter), servers.netdata(folder, agent) as netdata:
        series = [*known.board(), *known.cluster()]
        jobs = [servers.scrape_job("node", exporter)]
        with servers.prometheus(folder, port, jobs, series, {"ada": BCRYPT}) as prometheus:
            bare = f"http://127.0.0.1:{port}"
            prometheus.until(lambda: requests.get(f"{bare}/-/ready", auth=("ada", PASSWORD)).ok)
            netdata.until(lambda: requests.get(f"http://127.0.0.1:{agent}/api/v1/charts").ok)
            yield SimpleNamespace(
                bare=bare,
                prometheus=f"http://ada:open%2Fsesame@127.0.0.1:{port}",
                exporter=f"127.0.0.1:{exporter}",
                netdata=f"http://127.0.0.1:{agent}",
            )


@pytest.fixture(scope="module")
def whole(up, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "history.db"
    sim.collect(path, prometheus=up.prometheus, **span())
    return path


@pytest.mark.release
def test_known_series_come_back_across_a_reset_a_gap_and_many_queries(up, whole):
    at_once = {"query": "up", "start": START, "end": START + STEPS * STEP, "step": STEP}
    assert "11,000 points" in requests.get(f"{up.prometheus}/api/v1/query_range", at_once).text
    found = rows(whole, "device_samples")
    found = found.set_index((found["time_s"] - START) // STEP)
    steps = [step for step in range(1, STEPS + 1) if step not in GAP and step not in BLIP]
    assert list(found.index) == steps
    assert (
        set(found["device"]) == {"board:9100"}
        and set(found["cores"]) == {2}
        and set(found["memory_total"]) == {4}
    )
    # A rate needs two scrapes, and those around the long gap are too far apart.
    assert found["cpu"].tolist() == pytest.approx(
        [np.nan if s == GAP.stop else known.cores_used(s) for s in steps], nan_ok=True
    )
    assert found["memory"].tolist() == pytest.approx(
        [np.nan if s == NAN else known.memory_used(s) for s in steps], nan_ok=True
    )
    assert found.loc[RESET - 1 : RESET + 1, "network_in"].tolist() == [8000] * 3
    others = {"storage": 12, "disk_read": 0.25, "disk_write": 0.125, "network_in": 8000, "network_out": 2000}
    assert found.loc[10, list(others)].to_dict() == others


def test_pods_become_jobs(whole):
    tasks = sim.read_tasks("history", whole).set_index("job")
    assert list(tasks.index) == ["lab/train-x2k9p", "lab/db-0", "lab/db-0#2"]
    assert (tasks["submit_s"] - START).tolist() == [50, 150, 1000]
    assert tasks["duration_s"].tolist() == [300, 340, 490]
    assert tasks["cpu_use"].tolist() == pytest.approx([0.5, 0.25, 0.75])
    assert tasks["memory_use"].tolist() == pytest.approx([1 + 1.5 / steps for steps in (60, 68, 98)])
    assert tasks[["cpu_request", "memory_request", "memory_peak"]].to_numpy().tolist() == [[2, 2, 2.5]] * 3
    assert tasks["group"].tolist() == ["train", "db", "db"] and set(tasks["user"]) == {"lab"}
    assert sim.inspect("history", whole).ledger.set_index("rows")["count"].to_dict() == {
        "read": 6,
        "kept": 3,
        "dropped: created before it was monitored": 1,
        "dropped: failed": 1,
        "dropped: not seen to end": 1,
    }
    sample = rows(whole, "pod_samples").set_index(["pod", "time_s"]).loc["train-x2k9p", START + 200]
    assert sample[["storage", "network_in", "network_out"]].tolist() == [2, 800, 400]


def test_collecting_is_incremental_and_stores_nothing_twice(up, whole, tmp_path):
    path, asked = tmp_path / "history.db", []
    spans = [span(50, 250), span(0, 600), span(0, 600)]
    added = [
        sim.collect(path, prometheus=up.prometheus, progress=asked.append, **each).iloc[0] for each in spans
    ]
    assert [each["device_samples"] for each in added] == [200, 400, 0]
    assert len(asked) == 3  # the middle, and then what lay before and after it
    # Without `since`, it goes on from the earlier collections.
    assert (
        sim.collect(path, prometheus=up.prometheus, until=span(0, 700)["until"])["device_samples"][0] == 100
    )
    for table in ("pods", "pod_samples"):
        pd.testing.assert_frame_equal(rows(path, table), rows(whole, table))
    pd.testing.assert_frame_equal(rows(path, "device_samples"), rows(whole, "device_samples")[:700])


KILLED = """
import json, os, signal, sys, sim
from sim.live.database import Database

merge, merged = Database._merge, []
def die_in_the_third_transaction(self, table, rows):
    self._sql.execute("PRAGMA cache_size = 1")  # so that half-done changes reach the file
    new = merge(self, table, rows)
    merged.append(table)
    if merged.count("device_samples") == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return new

Database._merge = die_in_the_third_transaction
sim.collect(sys.argv[1], **json.loads(sys.argv[2]))
"""


@pytest.mark.release
def test_a_collection_killed_midway_loses_nothing(up, whole, tmp_path):
    path, options = tmp_path / "history.db", {"prometheus": up.prometheus, **span(0, 4000)}
    assert (
        subprocess.run([sys.executable, "-c", KILLED, path, json.dumps(options)]).returncode
        == -signal.SIGKILL
    )
    assert Path(f"{path}-journal").exists()
    assert list(map(len, sim.read_recordings("history", path))) == [2000]
    assert sim.collect(path, **options)["device_samples"][0] == 2000
    pd.testing.assert_frame_equal(rows(path, "device_samples"), rows(whole, "device_samples")[:4000])


def test_a_forecaster_trains_on_collected_data_and_a_scenario_replays_it(whole, tmp_path):
    first, second = sim.read_recordings("history", whole)
    assert (len(first), len(second)) == (GAP.start - 1, STEPS - GAP.stop)
    assert first.values[:, 0].tolist() == pytest.approx(
        [known.cores_used(step) for step in range(1, GAP.start)]
    )
    source = {"source": "history", "path": str(whole)}
    scenario = {
        "recordings": {"board": source | {"split": 0.9}},
        "pools": {"boards": {"tier": "edge", "count": 2, "cores": 4, "memory": 8, "owner_load": "board"}},
        "workloads": {"pods": source},
        "policies": {"p": {"scheduler": "user-request", "forecaster": Learner}},
        "evaluate": {"split": 0.9, "horizons": [1], "forecasters": {"learnt": Learner}},
    }
    scores = sim.evaluate(scenario, tmp_path / "scores", figures=False).forecasters
    # The owner spends half the time at either level, so their mean is always off by half the difference.
    assert scores["mae_cpu"].tolist() == pytest.approx([0.625, 0.625], abs=0.01)
    results = sim.run(scenario, tmp_path / "run", figures=False)
    jobs = results.table(results.summary["run"][0], "jobs")
    assert jobs["end_s"].tolist() == pytest.approx([300, 100 + 340, 950 + 490])


class Learner(sim.Forecaster):
    def fit(self, recordings):
        self.mean = np.concatenate([recording.values for recording in recordings]).mean(axis=0)

    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(np.tile(self.mean, (steps, 1)))


def test_queries_can_be_overridden(up, tmp_path):
    path, queries = tmp_path / "history.db", tmp_path / "queries.yaml"
    sim.collect(path, prometheus=up.prometheus, **span(500, 510))
    queries.write_text("pod.cpu:\ndevice.memory: last_over_time(node_memory_MemTotal_bytes[$step]) / 2^31")
    added = sim.collect(path, prometheus=up.prometheus, queries=queries, **span(500, 510)).iloc[0]
    assert rows(path, "device_samples")["memory"].tolist() == [2] * 10
    assert "pod.memory" in added["empty"] and not {"pod.cpu", "device.cpu"} & set(added["empty"])
    sim.collect(path, prometheus=up.prometheus, **span(500, 510))
    assert rows(path, "device_samples")["memory"].tolist() == list(map(known.memory_used, range(501, 511)))


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ({"device.cpu": "sum("}, "The query 'device.cpu' failed.*HTTP 400.*parse error"),
        ({"device.cpu": "node_cpu_seconds_total"}, "one series for each instance"),
        ({"pod.cpu": "vector(1)"}, "one series for each namespace and pod"),
        ({"device.cpus": "up"}, "Did you mean 'device.cpu'"),
        ({"device.cpu": 5}, "must be PromQL text"),
    ],
)
def test_a_bad_query_is_named(up, tmp_path, queries, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.collect(tmp_path / "history.db", prometheus=up.prometheus, queries=queries, **span(0, 10))


def test_a_refused_token_gives_one_line(up, tmp_path):
    (tmp_path / "token").write_text("s3cret-token\n")
    done = servers.command(
        "data", "collect", tmp_path / "h.db", "--prometheus", up.bare, "--token-file", tmp_path / "token"
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"Error: Prometheus at {up.bare} refused the credentials (HTTP 401).\n"


def test_a_server_that_is_down_gives_one_line_and_the_others_are_read(up, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(sim.ContinuumError) as error:
            sim.collect(
                tmp_path / "h.db",
                prometheus=f"http://ada:hunter2@{down}",
                netdata=up.netdata,
                since="5min",
                step=1,
            )
    assert str(error.value) == f"Prometheus at http://{down} cannot be reached: Connection refused."
    assert rows(tmp_path / "h.db", "collected")["server"].tolist() == [up.netdata]


def test_live_samples_of_node_exporter_and_netdata_land_in_the_database(up, tmp_path):
    path, agent = tmp_path / "history.db", up.netdata.removeprefix("http://")

    def common_memory():
        """Also of the steps that lack storage, which Netdata may report late."""
        return rows(path, "device_samples").pivot(index="time_s", columns="device", values="memory").dropna()

    def both_have_some():
        sim.collect(path, prometheus=up.prometheus, netdata=up.netdata, since="5min", step=2)
        counts = rows(path, "device_samples").groupby("device")[["cpu", "storage"]].count()
        return len(counts) == 2 and counts.min(axis=None) >= 3 and len(common_memory()) >= 3

    servers.eventually(both_have_some)
    options = ["--prometheus", up.prometheus, "--netdata", up.netdata]
    done = CliRunner().invoke(app, ["data", "collect", str(path), *options])
    assert done.exit_code == 0 and done.stdout.count("new device samples") == 2
    assert "sesame" not in done.stdout and b"sesame" not in path.read_bytes()
    found = rows(path, "device_samples").dropna(subset=["cpu", "memory", "storage"])
    assert set(found["device"]) == {up.exporter, agent} and not (found["time_s"] % 2).any()
    total_gb = int(Path("/proc/meminfo").read_text().split()[1]) / 2**20
    assert found["memory_total"].to_numpy() == pytest.approx(total_gb, rel=0.01)
    assert found["storage"].to_numpy() == pytest.approx(shutil.disk_usage("/").used / 2**30, rel=0.2)
    assert set(found["cores"]) == {os.cpu_count()}
    assert found["cpu"].between(0, 1.5 * os.cpu_count()).all() and found["cpu"].max() > 0.1
    # Two independent monitors of one machine, over the same steps.
    both = common_memory().median()
    assert both[agent] == pytest.approx(both[up.exporter], rel=0.2)


def test_netdata_has_nothing_from_before_it_started(up, tmp_path):
    added = sim.collect(tmp_path / "history.db", netdata=up.netdata, **span(0, 100)).iloc[0]
    assert added["device_samples"] == 0 and "device.cpu" in added["empty"]
