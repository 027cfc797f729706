"""What the points of a sweep share must never make two runs one."""

import pytest

import sim
from sim.scenario.document import open_scenario
from sim.study.plan import plan

SWEEPS = {
    "policies.matching.scheduler.quantile": [0.7, 0.9],
    "policies.matching.predictor": [
        {"name": "noisy", "predictor": {"name": "history", "window": window}} for window in (5, 6)
    ],
    "policies.matching.forecaster": ["last-value", "moving-average"],
    "pools.pis.overcommit": [1.1, 1.2],
    "links.0.latency": [1, 2],
}


@pytest.mark.parametrize("key", SWEEPS)
def test_a_point_has_the_runs_of_the_scenario_with_its_settings(key, tmp_path):
    def planned(settings):
        runs = sim.plan("quickstart", tmp_path, settings={"seeds": 1} | settings)
        return runs.loc[runs["policy"] == "matching", "run"].tolist()

    swept = planned({"sweep": {key: SWEEPS[key]}})
    assert len(swept) == 2 and swept == [run for value in SWEEPS[key] for run in planned({key: value})]


def test_each_point_has_its_own_devices_and_links():
    sweep = {"pools.pis.speed": [0.1, 0.2], "links.0.latency": [1, 2]}
    for run in plan(open_scenario("quickstart", {"sweep": sweep}))[1]:
        assert run.setup.devices.speed[-1] == run.labels["pools.pis.speed"]
        latencies = {link["latency"] for link in run.setup.topology.given.values()}
        assert latencies == {run.labels["links.0.latency"]}
