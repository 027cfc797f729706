"""Users who move, outputs that travel back, and sites on a map."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worlds import play, scenario

import sim
from sim.world.link_labels import labelled_speed

GB = 8 * 2**30
BOX = {"cores": 4, "memory": 4}
POOLS = {
    "west": BOX | {"coordinates": [0, 0]},
    "mid": BOX | {"coordinates": [0, 1]},
    "east": BOX | {"coordinates": [0, 2]},
}
LINKS = [
    {"between": ["west", "mid"], "bandwidth": GB, "latency": 1},
    {"between": ["mid", "east"], "bandwidth": GB / 2, "latency": 2},
]


def driving(folder, rows):
    path = folder / f"car-{len(list(folder.iterdir()))}.csv"
    pd.DataFrame(
        [(time_s, 0.0, east) for time_s, east in rows], columns=["time_s", "latitude", "longitude"]
    ).to_csv(path, index=False)
    return {"movers": {"cars": {"source": "table", "path": str(path)}}, "links": LINKS}


@pytest.mark.parametrize(
    ("rows", "end_s"), [([(0, 0.1)], 100), ([(0, 0.1), (50, 0.6)], 111), ([(0, 0.4), (99, 1.8)], 123)]
)
def test_a_result_goes_to_where_its_user_is_by_then(tmp_path, rows, end_s):
    workload = {"origin": "cars", "pools": "west", "output": 10, "deadline": 105}
    run = play(tmp_path, [{}], POOLS, workload=workload, **driving(tmp_path, rows))
    assert run.ends == approx({"a": end_s})
    assert run.summary["deadline_miss_share"] == (end_s > 105)


def test_a_job_frees_its_room_while_its_output_travels_and_is_unfinished_until_it_arrives(tmp_path):
    jobs = [{"cpu_request": 4, "output_gb": 50}, {"cpu_request": 4, "duration_s": 10, "output_gb": 0}]
    keys = {"workload": {"origin": "mid", "pools": "west"}, "links": LINKS}
    assert play(tmp_path, jobs, POOLS, **keys).ends == approx({"a": 151, "b": 110})
    cut_off = play(tmp_path, jobs, POOLS, time={"measure": 120, "drain": 0}, **keys).jobs
    assert cut_off.loc["a", ["state", "completion_s"]].tolist() == ["unfinished", 120]


def test_an_input_comes_from_where_its_user_was_at_submission(tmp_path):
    workload = {"origin": "cars", "pools": "west", "input": 10}
    run = play(
        tmp_path, [{}, {"submit_s": 60}], POOLS, workload=workload, **driving(tmp_path, [(0, 0), (50, 1)])
    )
    assert run.ends == approx({"a": 100, "b": 171})


def test_no_job_runs_where_its_output_has_no_way_back(tmp_path):
    links = [LINKS[0] | {"between": ["mid", "west"], "one_way": True}, LINKS[1]]
    run = play(
        tmp_path, [{}], POOLS, workload={"origin": "mid", "pools": ["west", "east"], "output": 1}, links=links
    )
    assert run.jobs["device"]["a"] == "east/0"


def test_only_a_workflows_last_stage_sends_the_output(tmp_path):
    flow = {
        "name": "two",
        "stages": {
            "a": {"duration": 10, "cores": 1, "memory": 1},
            "b": {"duration": 10, "cores": 1, "memory": 1, "after": "a"},
        },
    }
    workload = {"source": "workflows", "workflows": [flow], "origin": "mid", "pools": "west", "output": 5}
    assert list(play(tmp_path, [], POOLS, workload=workload, links=LINKS).ends.values()) == approx([26])


def serving(folder, rows, policy):
    workload = {"origin": "cars", "service": True}
    return play(folder, [{"duration_s": 1000}], POOLS, policy, workload, **driving(folder, rows))


def test_follow_user_migrates_a_service_after_its_mover(tmp_path):
    rows = [(0, 0), (395, 1)]
    assert serving(tmp_path, rows, "user-request").summary["user_latency_mean_s"] == approx(0.605)
    run = serving(tmp_path, rows, "follow-user")
    # It moves at its next look, 5 s later, and 1 GB takes 2 s to follow.
    assert (run.summary["migrations"], run.jobs["device"]["a"]) == (1, "mid/0")
    assert run.summary[["user_latency_mean_s", "availability"]].tolist() == approx([5 / 998, 0.998])
    assert serving(tmp_path, rows, {"name": "follow-user", "gain_s": 1}).summary["migrations"] == 0


def test_a_movers_future_changes_no_earlier_decision(tmp_path):
    past = [(0, 0), (95, 1), (205, 2)]
    one, other = (serving(tmp_path, [*past, (600, east)], "follow-user").table("segments") for east in (0, 1))
    before = [
        each.query("start_s < 600")[["device", "start_s", "phase"]].astype(str) for each in (one, other)
    ]
    assert before[0].equals(before[1])
    assert len(before[0]) > 3
    assert one["device"].iloc[-1] != other["device"].iloc[-1]


def users_at_start(given):
    simulation = sim.Simulation(given)
    simulation.advance()
    return simulation.cluster, [simulation.cluster.user(job) for job in simulation.queue]


def test_melbournes_users_attach_to_their_nearest_base_station(tmp_path, real):
    sites, users = (
        real(f"eua-melbourne/{name}.csv") for name in ("site-optus-melbCBD", "users-melbcbd-generated")
    )
    pools = {"cells": BOX | {"count": 125, "sites": 125, "coordinates": str(sites)}}
    _, found = users_at_start(
        scenario(tmp_path, [{}] * 200, pools, workload={"origin": "u"}, movers={"u": {"path": str(users)}})
    )
    north, east = pd.read_csv(sites)[["LATITUDE", "LONGITUDE"]].to_numpy().T
    for user in found:
        metres = 111_195 * np.hypot(
            north - user.position[0], (east - user.position[1]) * np.cos(np.radians(north))
        )
        assert metres[user.site] == approx(metres.min(), abs=0.1)
    assert len({user.position for user in found}) > 150


def test_each_file_of_a_folder_is_a_mover(tmp_path, real):
    folder = real("mobile-5g/driving")
    given = scenario(
        tmp_path, [{}] * 60, POOLS, workload={"origin": "cars"}, movers={"cars": {"path": str(folder)}}
    )
    first = [pd.read_csv(file).drop_duplicates("Timestamp", keep="last").iloc[0] for file in folder.iterdir()]
    assert {user.position for user in users_at_start(given)[1]} == {
        (row.Latitude, row.Longitude) for row in first
    }


def test_generated_movers_keep_their_speed_and_their_seed(tmp_path):
    movers = {"cars": {"source": "random-waypoint", "count": 1, "speed": 100}}

    def track(seed):
        given = scenario(
            tmp_path,
            [{"submit_s": 10 * n} for n in range(26)],
            POOLS,
            workload={"origin": "cars"},
            movers=movers,
        )
        simulation, east = sim.Simulation(given, seed=seed), []
        while len(east) < 26 and simulation.advance():
            east.append(simulation.cluster.user(next(iter(simulation.queue))).position[1])
        return east

    assert np.median(abs(np.diff(track(1)))) * 111_195 == approx(1000, rel=1e-3)
    assert track(1) == track(1) != track(2)


def on_a_map(folder, file, site, **network):
    given = scenario(folder, [{}], {"box": BOX | {"site": site}}, network={"graphml": str(file), **network})
    return sim.Simulation(given).cluster.graph


def test_abilene_has_latency_from_distance_and_the_speed_of_its_label(tmp_path, real):
    file = real("topology-zoo/Abilene.graphml")
    link = on_a_map(tmp_path, file, "New York").edges["New York", "Chicago"]
    assert link == approx({"bandwidth": 9.953e9, "latency": 1146 / 200_000}, rel=0.005)
    cogent = on_a_map(tmp_path, real("topology-zoo/Cogentco.graphml"), 42, bandwidth="1 Gbit/s")
    assert cogent.edges["42", "143"]["bandwidth"] == 2e9


def test_agis_has_its_speeds_in_labels(tmp_path, real):
    agis = on_a_map(tmp_path, real("topology-zoo/Agis.graphml"), 0)
    assert sorted(nx.get_edge_attributes(agis, "bandwidth").values()) == [45e6] * 30 + [155e6] * 30


def test_a_map_without_coordinates_needs_a_latency(tmp_path, real):
    with pytest.raises(sim.ContinuumError, match="no coordinates to give its latency"):
        on_a_map(tmp_path, real("topology-zoo/Garr.graphml"), "BO", bandwidth="1 Gbit/s")
    garr = on_a_map(tmp_path, real("topology-zoo/Garr.graphml"), "BO", latency="2 ms")
    assert set(nx.get_edge_attributes(garr, "latency").values()) == {0.002}
    assert min(nx.get_edge_attributes(garr, "bandwidth").values()) == 34e6


@pytest.mark.parametrize(
    ("label", "mbit"),
    {
        "45 Mbps DS-3": 45,
        "< 2,5 Gbit/s": 2500,
        "34-155 Mb/s": 34,
        "2x10GE": 20_000,
        "1,000 Mbps": 1000,
        "512kbps": 0.512,
        "STM-4 x 2": 1244.16,
        "OC48c": 2488.32,
        "T1": 1.544,
        "Fibre to 3 Towns": 0,
        "Planned for 2010": 0,
    }.items(),
)
def test_the_speed_in_a_label(label, mbit):
    assert (labelled_speed(label) or 0) == approx(mbit * 1e6)


def test_maps_with_speeds_junctions_and_parallel_links(tmp_path, real):
    geant = on_a_map(tmp_path, real("topology-zoo/Geant2012.graphml"), "NL")
    assert min(nx.get_edge_attributes(geant, "bandwidth").values()) == 155e6
    cogent = on_a_map(tmp_path, real("topology-zoo/Cogentco.graphml"), "42")
    assert (len(cogent), cogent.number_of_edges()) == (197, 2 * 243)
    assert cogent.edges["42", "143"]["bandwidth"] == 20e9
    assert all("latitude" in cogent.nodes[node] for node in cogent)


@pytest.mark.parametrize(
    ("pools", "rows", "message"),
    [
        ({"west": BOX, "mid": BOX, "east": BOX}, [(0, 0)], "need their pool's `coordinates`"),
        (POOLS, [(0, 0), (0, 1), (9, 0), (9, 1)], "tells the movers apart"),
        (POOLS, [(0, 5000)], "row 2: the longitude is not a number of degrees"),
        (POOLS | {"mid": BOX | {"coordinates": [145, -37]}}, [(0, 0)], "in degrees"),
        (POOLS | {"mid": BOX | {"coordinates": [[0, 1], [0, 2]]}}, [(0, 0)], "Set `sites`"),
    ],
)
def test_mistakes_are_named(tmp_path, pools, rows, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [{}], pools, workload={"origin": "cars"}, **driving(tmp_path, rows))
