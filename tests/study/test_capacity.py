"""The fewest devices, in cases that can be worked out by hand."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from worlds import Sized, scenario

import sim
from sim.study.capacity.counts import Counts
from sim.study.capacity.savings import savings

NODE = {"cores": 4, "memory": 16}
WHOLE_NODE = {"cpu_request": 4, "memory_request": 16, "cpu_use": 1, "memory_use": 4, "memory_peak": 4}
REQUESTS = {"scheduler": "user-request"}
ORACLE = {"scheduler": "predicted-size", "predictor": "oracle"}
pytestmark = pytest.mark.usefixtures("no_report")


def search(folder, rows, count, rivals, match="wait_p95_s", keys=None, figures=False, **asked):
    given = scenario(folder, rows, {"nodes": NODE | {"count": count}}, **(keys or {}))
    given["policies"] = {"requests": REQUESTS, **rivals}
    return sim.capacity(given, folder / "out", pool="nodes", match=match, figures=figures, **asked)


def counts(found):
    return [None if pd.isna(count) else count for count in found.counts["count"]]


def why(found, policy, count):
    return found.tried.set_index(["policy", "count"])["ruled_out"][policy, count]


def test_bursts_of_eight_need_eight_nodes_by_request_and_two_by_use(tmp_path):
    """The pool as written has a node to spare, which is no policy's saving."""
    bursts = [WHOLE_NODE | {"submit_s": 1000 * burst} for burst in range(3) for _ in range(8)]
    found = search(tmp_path, bursts, 9, {"=$x$": ORACLE}, figures=True)
    stored = pd.read_csv(tmp_path / "out/capacity.csv")
    assert stored[["policy", "seed", "count"]].to_numpy().tolist() == [["requests", 1, 8], ["'=$x$", 1, 2]]
    # A node idles at 6 W for 2,100 s, and each of 24 jobs adds 3 W for 100 s. A job rents what it is allocated.
    kwh = [(nodes * 6 * 2100 + 24 * 3 * 100) / 3.6e6 for nodes in (8, 2)]
    assert stored["energy_kwh"].tolist() == pytest.approx(kwh)
    assert found.verdict[2] == (
        "=$x$ (oracle) needs 2: 75% fewer machines; 70% less energy (0.0210 kWh); 75% less cost (0.0920)."
    )
    assert (tmp_path / "out/figures/capacity.pdf").read_bytes().startswith(b"%PDF")
    assert json.loads((tmp_path / "out/capacity.json").read_text())["verdict"] == found.verdict


def test_each_window_has_its_own_count_and_a_second_search_runs_nothing(tmp_path):
    rows = [WHOLE_NODE | {"submit_s": 1000 * window} for window, n in enumerate((2, 3)) for _ in range(n)]
    given = scenario(tmp_path, rows, {"nodes": NODE | {"count": 3}}, windows=[0, 1000], time={"measure": 500})
    first, again = (
        sim.capacity(given, tmp_path / "out", pool="nodes", match="wait_max_s", figures=False)
        for _ in range(2)
    )
    assert first.counts[["window_s", "count"]].to_numpy().tolist() == [[0, 2], [1000, 3]]
    assert (first.results.reused, again.results.reused) == (0, len(again.tried))


@pytest.mark.parametrize("keys", [{}, {"load_pools": "swept", "sweep": {"pools.nodes.count": [1, 2]}}])
def test_a_load_gives_the_same_jobs_at_every_size(tmp_path, keys):
    keys = keys | {"workload": {"source": "edge-tasks", "count": 20, "load": 0.5}}
    found = search(tmp_path, [], 2, {}, keys=keys)
    arrivals = [
        pd.read_parquet(tmp_path / f"out/runs/{run}/jobs.parquet")["submit_s"] for run in found.tried["runs"]
    ]
    assert len(arrivals) == 2 and arrivals[0].equals(arrivals[1])
    assert ("The scenario's sweep was ignored." in found.warnings) == ("sweep" in keys)


@pytest.mark.parametrize(("warmup_s", "fault"), [(0, "rejects jobs"), (500, "drops jobs of the warm-up")])
def test_a_pool_that_rejects_a_gang_is_too_small(tmp_path, warmup_s, fault):
    rows = [WHOLE_NODE | {"instances": 2}, WHOLE_NODE | {"submit_s": 1000}]
    found = search(tmp_path, rows, 2, {}, keys={"time": {"warmup": warmup_s}})
    assert counts(found) == [2] and fault in why(found, "requests", 1)


class Choosy(sim.Greedy):
    """Never starts a job that asks for one core."""

    def place(self, job, *rest):
        return None if job.tasks[0].request.cpu == 1 else super().place(job, *rest)


def test_starving_one_job_in_many_earns_no_count_and_is_said_plainly(tmp_path):
    rows = [{"cpu_request": 0.01, "memory_request": 0.01}] * 150 + [{}]
    found = search(tmp_path, rows, 1, {"choosy": {"scheduler": Choosy}}, keys={"time": {"measure": 500}})
    assert counts(found) == [1, None] and "worse" not in why(found, "choosy", 2)
    assert found.verdict[2].startswith(
        "choosy: NO count that was tried, up to 2, does as well. On 2 it starves jobs"
    )
    assert found.saved.query("policy == 'choosy'")["share"].isna().all()


def test_jobs_that_are_killed_for_good_earn_no_count(tmp_path):
    rows, mean = [{"memory_request": 16, "memory_peak": 16}] * 2, {"scheduler": Sized(memory=0.5)}
    found = search(tmp_path, rows, 2, {"mean": mean}, keys={"enforcement": "strict", "retries": 0}, up_to=2)
    assert counts(found) == [2, None] and "lets jobs fail" in why(found, "mean", 1)


def test_a_wait_that_moves_into_the_running_is_no_gain(tmp_path):
    """Two busy jobs on one node wait for nothing, and take twice as long."""
    found = search(
        tmp_path, [{"cpu_request": 4, "cpu_use": 4}] * 2, 2, {"half": {"scheduler": Sized(cpu=0.5)}}, up_to=2
    )
    assert counts(found) == [2, None] and why(found, "half", 1) == "slows jobs down"


def test_a_service_that_waits_or_goes_short_is_not_served(tmp_path):
    rows, keys = [{"cpu_request": 4, "cpu_use": 4}] * 2, {"workload": {"service": True}}
    found = search(tmp_path, rows, 2, {"half": {"scheduler": Sized(cpu=0.5)}}, "energy_kwh", keys, up_to=2)
    assert counts(found) == [2, None] and "leaves services down" in why(found, "requests", 1)
    assert why(found, "half", 1) == "leaves services short of CPU"


def test_a_policy_may_need_more_than_the_pool_as_written(tmp_path):
    found = search(tmp_path, [{"cpu_request": 2}] * 3, 2, {"twice": {"scheduler": Sized(cpu=2)}})
    assert counts(found) == [2, 3] and "50% more machines" in found.verdict[2]


def test_constraints_and_a_metric_of_ones_own(tmp_path):
    """Four jobs of 100 s on n nodes: the last ends after 400, 200, 200 and 100 s."""
    keys = {"metrics": {"done": lambda jobs: len(jobs)}}
    bound = {"w.completion_p99_s": {"at_most": "4 min"}}
    assert counts(search(tmp_path, [WHOLE_NODE] * 4, 4, {}, "done:higher", keys, constraints=bound)) == [2]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"match": "wait_p59_s"}, "Did you mean 'wait_p"),
        ({"match": "load"}, "say which way is better"),
        ({"match": "availability"}, "has no availability to match"),
        ({"up_to": 1}, "give a count from 2"),
        ({"constraints": {"cost": {"at_most": "much"}}}, "constraint on cost: 'much' must be a plain number"),
        ({"constraints": {"cost": {"most": 1}}}, "constraint on cost: .*Did you mean 'at_most'"),
    ],
)
def test_bad_input(tmp_path, asked, message):
    with pytest.raises(sim.ContinuumError, match=message):
        search(tmp_path, [{}], 2, {}, **asked)


class Broken(sim.Greedy):
    def order(self, job, cluster):
        return 1 / (len(cluster.free) - 1)


def test_a_run_that_fails_stops_the_search(tmp_path):
    with pytest.raises(sim.ContinuumError, match=r"'broken' failed with pools\.nodes\.count=1"):
        search(tmp_path, [{}], 2, {"broken": {"scheduler": Broken}})
    assert not (tmp_path / "out/capacity.csv").exists()


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (file := tmp_path / "out/capacity.csv").parent.mkdir()
    file.write_text("mine")
    with pytest.raises(sim.ContinuumError, match="would be replaced"):
        search(tmp_path, [{}], 1, {})
    assert file.read_text() == "mine"


def fewest(limits, enough):
    tried = {}
    while asked := limits.next(tried):
        assert not tried.keys() & asked and all(limits.least <= count <= limits.most for count in asked)
        tried |= {count: enough(count) for count in asked}
    return min(filter(tried.get, tried), default=None), len(tried)


def test_the_search_finds_any_edge_past_any_gap_of_two():
    for edge in range(2, 36):
        for gap in ((), (edge + 1,), (edge + 1, edge + 2)):
            enough = [count for count in range(edge, 33) if count not in gap]
            if 32 in enough or not enough:
                assert fewest(Counts(2, 16, 32), enough.__contains__)[0] == min(enough, default=None)


def test_a_large_pool_takes_few_runs():
    found, runs = fewest(Counts(1, 1200, 2400), lambda count: count >= 777)
    assert found == 777 and runs <= 1 + math.ceil(math.log2(1200)) + 3


def test_the_interval_is_students_and_a_missing_count_leaves_no_mean():
    own = np.array([10, 12, 11, 13])
    rows = {"base": [16] * 4, "rival": own, "partly": [1, 1, 1, math.nan]}
    found = pd.concat(
        pd.DataFrame({"policy": k, "count": v, "energy_kwh": 1, "carbon_kg": 1, "cost": 1})
        for k, v in rows.items()
    )
    saved = savings(found, "base").query("figure == 'count'").set_index("policy")
    expected = stats.ttest_1samp(1 - own / 16, 0).confidence_interval(0.975)  # two rivals share the 5%
    assert saved.loc["rival", ["share_low", "share_high"]].tolist() == pytest.approx(list(expected))
    assert saved.loc["partly", ["mean", "share"]].isna().all()


def test_the_95th_percentiles(tmp_path):
    """21 jobs of 100 s take turns, so the 20th waits 1,900 s."""
    row = sim.run(scenario(tmp_path, [WHOLE_NODE] * 21), tmp_path / "out", figures=False).summary.iloc[0]
    assert row[["wait_p95_s", "completion_p95_s"]].tolist() == pytest.approx([1900, 2000])
