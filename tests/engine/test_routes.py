"""Routes against NetworkX, and the rates of flows against the definition of max-min fairness."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from sim.engine.transfers import FLOWS, RATE, _set_rates
from sim.model.topology import BITS_PER_GB, Topology


@pytest.mark.parametrize("seed", range(5))
def test_routes_are_those_of_networkx_ties_included(seed):
    rng = np.random.default_rng(seed)
    graph = nx.relabel_nodes(nx.gnp_random_graph(14, 0.17, seed, directed=True), str)
    for link in graph.edges.values():
        link.update(latency=float(rng.integers(3)), bandwidth=float(rng.integers(1, 9) * 1e6))
    topology = Topology(dict(graph.nodes), dict(graph.edges))
    flows = rng.integers(3, size=len(topology.links))
    shared = dict(zip(topology.links, topology.bandwidths(0) / (1 + flows), strict=True))
    for source in graph:
        paths = nx.single_source_dijkstra_path(graph, source, weight=lambda a, b, link: 999 + link["latency"])
        times_s = topology.transfer_s(int(source), 2.0, 0.0, flows)
        for target in graph:
            route = topology.route(int(source), int(target))
            if target not in paths:
                assert route is None and times_s[int(target)] == math.inf
                continue
            links = list(pairwise(paths[target]))
            assert [topology.links[link] for link in route.links] == links
            narrowest = min(map(shared.get, links), default=math.inf)
            expected_s = nx.path_weight(graph, paths[target], "latency") + 2 * BITS_PER_GB / narrowest
            assert times_s[int(target)] == pytest.approx(expected_s)


@pytest.mark.parametrize("seed", range(5))
def test_each_flow_has_a_full_link_on_which_no_other_is_faster(seed):
    rng, lanes = np.random.default_rng(seed), np.zeros((30, 4))
    routes = [rng.choice(12, rng.integers(1, 4), replace=False).tolist() for _ in lanes]
    lanes[:, FLOWS], bandwidths = rng.integers(1, 4, len(lanes)), rng.choice([1e6, 2e6, 7e6], 12)
    links = np.array([[*route, -1, -1][:3] for route in routes])
    _set_rates(lanes, links, bandwidths, True, np.zeros(12, np.int64))
    crosses = np.array([np.isin(np.arange(12), route) for route in routes])
    used, fastest = (lanes[:, RATE] * lanes[:, FLOWS]) @ crosses, (lanes[:, RATE, None] * crosses).max(axis=0)
    assert (used <= bandwidths + 1e-3).all()
    assert (
        (crosses & np.isclose(used, bandwidths) & np.isclose(lanes[:, RATE, None], fastest)).any(axis=1).all()
    )
