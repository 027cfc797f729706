import copy

import pytest
from worlds import scenario, table

import sim

NAMES = ["plain", "<b>&_%=1+1", "=1+1", "$x^$", "_[a]|*b*"]
WORKLOAD = "<i>w</i>"


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="session")
def worked(tmp_path_factory):
    """A whole report that can be checked by hand.

    Two jobs ask for all 4 cores of one box for 100 s, and use 1. Sized by request they run in turn: waits
    of 0 and 100 s, efficiency 25%. Sized by the oracle, as under `$x^$`, they run together.
    """
    folder = tmp_path_factory.mktemp("worked")
    job = {"cpu_request": 4, "cpu_use": 1, "memory_use": 1}
    policies = {name: {"scheduler": "user-request"} for name in NAMES}
    policies["$x^$"] = {"scheduler": "c3-match", "predictor": "oracle"}
    scenario = {
        "name": "<script>alert(1)</script>",
        "seeds": [1, 2],
        "pools": {"box": {"cores": 4, "memory": 16}, "$p^$": {"tier": "edge", "cores": 1, "memory": 1}},
        "links": [{"between": ["box", "$p^$"], "latency": "5 ms", "bandwidth": "1 Gbit/s"}],
        "workloads": {WORKLOAD: table(folder, [job, job]) | {"pools": "box"}},
        "policies": policies,
    }
    return sim.run(scenario, folder / "out", metrics={"@late": lambda jobs: (jobs["wait_s"] > 0).sum()})


@pytest.fixture
def drawn():
    """The figures that a drawing makes of some results, without the time that saving them takes."""
    from sim.report.figures.looks import looks_of
    from sim.report.figures.sheet import house_style
    from sim.report.study import Study

    def draw(drawing, results):
        with house_style():
            return list(drawing(Study(results), looks_of(results.policies)))

    return draw


@pytest.fixture(scope="session")
def one_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    return sim.run(scenario(folder, [{"cpu_use": 1, "memory_use": 1}]), folder / "out", figures=False)


@pytest.fixture
def invented(one_run):
    """Results whose policies have the given mean waits, and other metrics, under each seed. All else is one run's."""

    def invent(waits, oracles=(), **others):
        results, (model,) = sim.Results(one_run.folder), one_run.records.values()
        results.policies, results.baseline = list(waits), next(iter(waits))
        results._planned = [
            {"run": f"{policy}-{seed}", "policy": policy, "seed": seed, "window_s": 0.0}
            for policy, values in waits.items()
            for seed in range(len(values))
        ]
        results.records = {run["run"]: copy.deepcopy(model) | run for run in results._planned}
        for record in results.records.values():
            record["oracle"] = record["policy"] in oracles
            record["configuration"]["policies"] = dict.fromkeys(
                waits, model["configuration"]["policies"]["p"]
            )
            for metric, values in ({"wait_mean_s": waits} | others).items():
                record["metrics"]["workloads"]["w"][metric] = values[record["policy"]][record["seed"]]
        return results

    return invent
