"""From a scenario's pools and links to a graph of sites."""

from collections.abc import Mapping
from pathlib import Path

import networkx as nx
import numpy as np

from sim.errors import ContinuumError, suggest
from sim.model.topology import Topology
from sim.scenario.pools import Link, Pool
from sim.scenario.schema import Scenario
from sim.traces.readers.timed_tables import read_places
from sim.world.graphml import latency_s, read_graphml


def build_topology(scenario: Scenario) -> Topology:
    graph: nx.DiGraph[str] = nx.DiGraph()
    places = {name: pool.site_names(name) for name, pool in scenario.pools.items()}
    graph.add_nodes_from(site for sites in places.values() for site in sites)
    if file := scenario.network.graphml:
        linked = {site for link in scenario.links for end in link.between for site in places.get(end, (end,))}
        origins = [workload.origin for workload in scenario.workloads.values() if workload.origin]
        drawn = read_graphml(file, scenario.network, {*graph, *linked, *origins})
        for site in graph:
            if site not in drawn and site not in linked:
                raise ContinuumError(
                    f"{file} has no node '{site}'. Set its pool's `site`. {suggest(site, drawn)}"
                )
        graph.update(drawn)
    for name, pool in scenario.pools.items():
        _locate(graph, name, pool)
    places = {site: (site,) for site in graph} | places
    for link in scenario.links:
        _add_link(graph, link, places)
    return Topology(graph)


def _locate(graph: "nx.DiGraph[str]", name: str, pool: Pool) -> None:
    if pool.coordinates is None:
        return
    sites = pool.site_names(name)
    rows = read_places(pool.coordinates) if isinstance(pool.coordinates, Path) else np.array(pool.coordinates)
    if len(rows) < len(sites) or (len(rows) > 1 and not pool.model_fields_set & {"site", "sites"}):
        raise ContinuumError(
            f"pools.{name}: it has {len(sites)} sites, but {len(rows)} coordinates. Set `sites` to at most that."
        )
    for site, (latitude, longitude) in zip(sites, rows[: len(sites)].tolist(), strict=True):
        graph.add_node(site, latitude=latitude, longitude=longitude)


def _add_link(graph: "nx.DiGraph[str]", link: Link, places: Mapping[str, tuple[str, ...]]) -> None:
    for end in link.between:
        if end not in places:
            raise ContinuumError(f"links: there is no pool or site '{end}'. {suggest(end, places)}")
    here, there = (places[end] for end in link.between)
    most = max(len(here), len(there))
    for index in range(most):
        a, b = here[index * len(here) // most], there[index * len(there) // most]
        latency = latency_s(graph, a, b) if link.latency is None else link.latency
        graph.add_edges_from(
            [(a, b)] if link.one_way else [(a, b), (b, a)], latency=latency, bandwidth=link.bandwidth
        )
