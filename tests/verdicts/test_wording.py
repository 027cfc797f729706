"""Findings say what the figures say, and what they rest on."""

import pytest
from pytest import approx
from worlds import BOX, play, scenario

import sim

TASKS = {"source": "edge-tasks", "count": 60, "load": 0.8, "slack": 1000}


def two(folder, rows, rival, **keys):
    given = scenario(folder, rows, **keys)
    given["policies"]["rival"] = {"scheduler": rival}
    return sim.run(given, folder / "out", figures=False)


class Flaky(sim.Greedy):
    def order(self, job, cluster):
        return -job.tasks[0].request.cpu

    def on_end(self, job, outcome, cluster):
        assert outcome.wait_s <= 60


def test_a_sentence_takes_its_figures_from_the_same_pairs(tmp_path):
    with pytest.raises(sim.RunsFailed) as caught:
        two(tmp_path, [], Flaky, workload=TASKS, seeds=list(range(1, 9)))
    results = caught.value.results
    paired = results.summary.pivot(index="seed", columns="policy", values="completion_mean_s").dropna()
    base, rival = paired[["p", "rival"]].mean()
    assert 1 < len(paired) < 8 and f"{rival:.3g} s against {base:.3g} s" in results.findings[1]
    assert f"paired over {len(paired)} seeds" in results.findings[0]


def test_a_starved_job_is_named_beside_the_better_mean(tmp_path):
    rows = [{"submit_s": 1, "duration_s": 10, "cpu_request": 4}, *({"submit_s": 50 * i} for i in range(400))]
    said = two(tmp_path, rows, "user-request", policy="fifo").findings[1]
    assert "longest wait (20,049 s against 99 s, untested)" in said.partition("rival is worse than p on")[2]


@pytest.mark.parametrize(("measure", "mostly"), [(2000, True), (100, False)])
def test_it_says_when_seeds_replay_mostly_the_same_jobs(tmp_path, measure, mostly):
    rows = [{"submit_s": 10 * i, "duration_s": 30 + i % 7} for i in range(200)]
    keys = {"workload": {"load": 0.9}, "seeds": [1, 2, 3], "time": {"measure": measure}}
    said = " ".join(two(tmp_path, rows, "fifo", **keys).findings)
    assert ("The seeds replay mostly the same jobs of w" in said) == mostly and "add seeds" not in said


def test_each_quantity_has_its_own_basis(tmp_path):
    rows = [{"memory_peak": 0.5, "cpu_use": use} for use in (0.5, 0.5, 0.5, None)]
    results = two(tmp_path, rows, "fixed-overcommit")
    assert "w, on measured memory use, and modelled CPU use (25.0% of it)" in results.findings[1]
    found = results.compare(["cpu_fit", "memory_fit"]).query("policy == 'rival'")
    assert found[["basis", "modelled_share"]].to_numpy().tolist() == [["modelled", 0.25], ["measured", 0]]


def test_an_invented_input_or_network_is_not_called_measured(tmp_path):
    pools, links = {"a": BOX, "b": BOX}, [{"between": ["a", "b"], "bandwidth": 1e9}]
    workload = {"origin": "b", "input": "1 GB", "deadline": 200}
    results = two(
        tmp_path, [{"cpu_use": 1, "memory_use": 1}], "spread", pools=pools, links=links, workload=workload
    )
    assert results.findings[1].startswith("w, on measured data with assumed inputs, deadlines and network:")


class SetsACoreAside(sim.Greedy):
    def size(self, task, cluster):
        return task.request._replace(cpu=1)


@pytest.mark.parametrize("policy", ["user-request", SetsACoreAside])
def test_a_resource_that_nobody_wants_has_no_fit(tmp_path, policy):
    row = play(tmp_path, [{"cpu_request": 0}], policy=policy).summary
    assert row[["cpu_fit", "cpu_efficiency"]].isna().all() and row["memory_fit"] == 1


def test_a_negative_cost_keeps_its_interval(tmp_path):
    pools = {"box": BOX | {"tier": "fog", "price": {"energy": -0.1}}}
    results = two(tmp_path, [], "fifo", pools=pools, workload=TASKS, seeds=[1, 2, 3])
    row, costs = results.compare("cost").iloc[0], results.workloads.query("policy == 'p'")["cost"]
    half = 4.30265 * costs.sem()
    assert row["mean"] < 0 and row[["low", "high"]].tolist() == approx(
        [costs.mean() - half, costs.mean() + half], 1e-4
    )
