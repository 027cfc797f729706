"""A network from a GraphML file: the user's own, or one of the Internet Topology Zoo."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from sim.errors import ContinuumError
from sim.model.geography import PLACE, fibre_s
from sim.scenario.pools import Network
from sim.scenario.units import quantity
from sim.world.link_labels import labelled_speed

ZOO_BANDWIDTH = 10e9
"""Assumed, for the links of a map that gives no speed."""


def read_graphml(file: Path, network: Network, named: Collection[str]) -> "nx.DiGraph[str]":
    """`network` has the defaults for the edges, and `named` are the sites that the scenario speaks of."""
    try:
        drawn = nx.read_graphml(file)
    except (OSError, ParseError, ValueError, KeyError, nx.NetworkXError) as error:
        raise ContinuumError(f"{file} cannot be read as GraphML: {error}") from error
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from((node, _place(file, node, _lower(own))) for node, own in drawn.nodes(data=True))
    is_map = any(graph.nodes[node] for node in graph) or "GeoLocation" in drawn.graph  # as in all the Zoo's
    bandwidth = network.bandwidth or (ZOO_BANDWIDTH if is_map else None)
    unplaced_s = network.latency if is_map else network.latency or 0.0
    _place_junctions(graph, drawn.to_undirected())
    for a, b, own in drawn.to_directed().edges(data=True):
        given = _lower(drawn.graph.get("edge_default", {}) | own)
        try:
            link = _link(
                given, bandwidth, fibre_s(graph.nodes[a], graph.nodes[b]) if graph.nodes[a] else unplaced_s
            )
        except ValueError as error:
            raise ContinuumError(f"{file}, the edge from '{a}' to '{b}': {error}") from error
        if other := graph.get_edge_data(a, b):  # parallel edges are one wider link
            link = {
                "bandwidth": link["bandwidth"] + other["bandwidth"],
                "latency": min(link["latency"], other["latency"]),
            }
        graph.add_edge(a, b, **link)
    return nx.relabel_nodes(graph, _labels(drawn, named)) if is_map else graph


def _lower(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in attributes.items()}


def _place(file: Path, node: str, given: dict[str, Any]) -> dict[str, float]:
    if not all(key in given for key in PLACE):
        return {}
    try:
        place = {key: float(given[key]) for key in PLACE}
        if not (abs(place["latitude"]) <= 90 and abs(place["longitude"]) <= 360):
            raise ValueError
    except ValueError as error:
        raise ContinuumError(f"{file}, the node '{node}': its coordinates are not degrees.") from error
    return place


def _place_junctions(graph: "nx.DiGraph[str]", drawn: "nx.Graph[str]") -> None:
    """A node without coordinates lies amid its neighbours. Otherwise its links would be free short cuts."""
    while found := {
        node: np.mean([[graph.nodes[other][key] for key in PLACE] for other in known], axis=0).tolist()
        for node in graph
        if not graph.nodes[node] and (known := [other for other in drawn[node] if graph.nodes[other]])
    }:
        nx.set_node_attributes(
            graph, {node: dict(zip(PLACE, place, strict=True)) for node, place in found.items()}
        )


def _link(given: dict[str, Any], bandwidth: float | None, latency: float | None) -> dict[str, float]:
    """`bandwidth` and `latency` are for an edge that gives none."""
    stated = f"{given.get('linkspeed', '')} {given.get('linkspeedunits', '')}bps"
    zoo = given.get("linkspeedraw") or labelled_speed(stated) or labelled_speed(str(given.get("linklabel")))
    if (speed := given.get("bandwidth", zoo or bandwidth)) is None:
        raise ValueError("it has no 'bandwidth'. Give it one, or set `network.bandwidth`.")
    if (delay := given.get("latency", latency)) is None:
        raise ValueError(
            "the map has no coordinates to give its latency. Set `network.latency`, such as 2 ms."
        )
    link = {"bandwidth": quantity("bandwidth", speed), "latency": quantity("duration", delay)}
    if link["bandwidth"] <= 0 or link["latency"] < 0:
        raise ValueError("its bandwidth must be above 0, and its latency not below.")
    return link


def _labels(drawn: "nx.Graph[str]", named: Collection[str]) -> dict[str, str]:
    """A map's nodes go by their labels, unless the scenario uses their ids or a label is not unique."""
    if any(site in drawn for site in named):
        return {}
    labels = {node: str(label) for node, label in nx.get_node_attributes(drawn, "label").items() if label}
    uses = Counter([*labels.values(), *drawn])
    return {node: label for node, label in labels.items() if uses[label] == 1}
