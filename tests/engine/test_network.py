"""Hand-worked cases of transfers and workflows."""

import networkx as nx
import pytest
from pytest import approx
from worlds import BOX, play

import sim

GB_PER_S = 8 * 2**30
POOLS = {"edge": BOX | {"tier": "edge"}, "cloud": BOX}
REMOTE = {"origin": "edge", "pools": "cloud"}


def link(a, b, gb_per_s=1, **keys):
    return {"between": [a, b], "bandwidth": gb_per_s * GB_PER_S, **keys}


def test_input_takes_latency_plus_size_over_bandwidth(tmp_path):
    links = [{"between": ["edge", "cloud"], "latency": "18 ms", "bandwidth": "800 Mbit/s"}]
    run = play(tmp_path, [{}], POOLS, workload=REMOTE | {"input": "1 GB", "deadline": 110}, links=links)
    transfer_s = 0.018 + 8 * 2**30 / 800e6
    assert run.ends == approx({"a": 100 + transfer_s})
    assert run.summary[["cpu_efficiency", "wait_mean_s", "deadline_miss_share"]].tolist() == approx(
        [100 / (100 + transfer_s), 0, 1]
    )


def test_input_at_the_origins_own_site_is_free(tmp_path):
    run = play(
        tmp_path,
        [{}],
        POOLS,
        workload={"origin": "edge", "input": 50, "deadline": 100},
        links=[link("edge", "cloud")],
    )
    assert run.ends == {"a": 100} and run.summary["deadline_miss_share"] == 0


@pytest.mark.parametrize(("sharing", "ends"), [(True, {"a": 114, "b": 112}), (False, {"a": 110, "b": 108})])
def test_flows_share_a_link(tmp_path, sharing, ends):
    # From 4 s both get half. b's 4 GB are through at 12 s, when a has 2 left.
    rows = [{"input_gb": 10}, {"input_gb": 4, "submit_s": 4}]
    run = play(
        tmp_path, rows, POOLS, workload=REMOTE, links=[link("edge", "cloud")], network={"sharing": sharing}
    )
    assert run.ends == approx(ends)


def test_a_flow_held_back_elsewhere_leaves_its_share(tmp_path):
    # a crosses a link of 1 and then the link of 4, which leaves b 3 until a is through at 10 s.
    links = [link("far", "edge", 1, latency=0.5), link("edge", "cloud", 4, latency=0.25)]
    rows = [{"origin": "far", "input_gb": 10}, {"origin": "edge", "input_gb": 38}]
    run = play(tmp_path, rows, POOLS | {"far": BOX}, workload={"pools": "cloud"}, links=links)
    assert run.ends == approx({"a": 110.75, "b": 112.25})


def test_the_two_directions_do_not_share(tmp_path):
    pools = {"edge": BOX | {"gpus": 1, "gpu_type": "E"}, "cloud": BOX | {"gpus": 1, "gpu_type": "C"}}
    rows = [
        {"origin": a, "gpu_types": b, "gpu_request": 1, "input_gb": 10}
        for a, b in (("edge", "C"), ("cloud", "E"))
    ]
    assert play(tmp_path, rows, pools, links=[link("edge", "cloud")]).ends == approx({"a": 110, "b": 110})


def test_a_device_without_a_route_is_not_used(tmp_path):
    run = play(tmp_path, [{}], POOLS | {"x": BOX}, workload=REMOTE | {"input": 1}, links=[link("edge", "x")])
    assert run.jobs.loc["a", "state"] == "rejected" and "route" in run.jobs.loc["a", "reason"]


def test_a_graphml_topology(tmp_path):
    graph = nx.Graph()
    graph.add_edge("home", "router", bandwidth=f"{2 * GB_PER_S} bit/s", latency="500 ms")
    graph.add_edge("router", "cloud", bandwidth=f"{GB_PER_S} bit/s", latency="1 s")
    nx.write_graphml(graph, tmp_path / "net.graphml")
    network = {"graphml": tmp_path / "net.graphml"}
    assert play(
        tmp_path, [{}], {"cloud": BOX}, workload={"origin": "home", "input": 3}, network=network
    ).ends == approx({"a": 104.5})
    with pytest.raises(sim.ContinuumError, match=r"no node 'clod'.*Did you mean 'cloud'"):
        play(tmp_path, [{}], {"clod": BOX}, network=network)


def diamond(**changes):
    stages = {
        "split": {"duration": 10, "cores": 4},
        "left": {"duration": 20, "cores": 4, "after": {"split": 100}},
        "right": {"duration": 60, "duration_on": {"cloud": 15}, "cores": 4, "after": {"split": 8}},
        "join": {"duration": 5, "cores": 4, "after": {"left": 100, "right": 2}},
    }
    stages = {name: stage | changes.get(name, {}) for name, stage in stages.items()}
    return {"source": "workflows", "workflows": {"name": "d", "stages": stages}}


def test_a_diamond(tmp_path):
    # left stays with split's output. right goes to the cloud: 8 s there, 15 s of work, and 2 s back to join.
    run = play(tmp_path, [], POOLS, workload=diamond(), links=[link("edge", "cloud")])
    stages = run.table("stages").set_index("stage")
    assert stages["end_s"].to_dict() == approx({"split": 10, "left": 30, "right": 33, "join": 40})
    assert stages["device"].tolist() == ["edge/0", "edge/0", "cloud/0", "edge/0"]
    assert run.summary[["jobs_submitted", "completion_mean_s", "slowdown_mean"]].tolist() == approx(
        [1, 40, 40 / 75]
    )


def test_a_rejected_stage_rejects_its_workflow_only(tmp_path):
    workload = diamond(right={"cores": 99})
    workload |= {"workflows": [workload["workflows"], diamond()["workflows"]], "at": [0, 500]}
    run = play(tmp_path, [], workload=workload)
    assert run.jobs["state"].tolist() == ["rejected", "completed"]
    assert run.jobs["reason"].iloc[0] == "no device has room for 99 cores"


def test_a_workflow_cut_off_is_unfinished(tmp_path):
    run = play(tmp_path, [], workload=diamond(), time={"measure": 20, "drain": 5})
    assert run.summary[["jobs_submitted", "jobs_unfinished", "completion_mean_s"]].tolist() == [
        1,
        1,
        25 + 60 + 5,
    ]
