"""The sites and their links. Tiers are told apart by shape and grey, since colours belong to policies."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection

from sim.report.figures.looks import Looks
from sim.report.figures.sheet import Sheet, clipped
from sim.report.study import Study
from sim.report.words import text

MOST_LABELS = 16
_OUTLINE: dict[str, Any] = {"color": "black", "linestyle": "", "markeredgewidth": 0.7}
_SHAPES: dict[str, dict[str, Any]] = {
    "cloud": _OUTLINE | {"marker": "s", "markerfacecolor": "#444444"},
    "fog": _OUTLINE | {"marker": "D", "markerfacecolor": "#aaaaaa"},
    "edge": _OUTLINE | {"marker": "o", "markerfacecolor": "white"},
    "no devices": _OUTLINE | {"marker": "."},
}


def topology(study: Study, looks: Looks) -> Iterator[Sheet]:
    stored, tiers, pools = study.record["topology"], {}, {}
    devices: Counter[str] = Counter()
    for name, pool in stored["pools"].items():
        devices.update(pool["sites"])
        for site in pool["sites"]:
            tiers[site], pools[site] = pool["tier"], name
    if not stored["links"]:
        return
    graph: nx.Graph[str] = nx.Graph([link[:2] for link in stored["links"]])
    graph.add_nodes_from(devices)
    places = _lying_down(nx.spring_layout(graph, seed=0) if len(graph) < 500 else nx.circular_layout(graph))
    kinds = {site: tiers.get(site, "no devices") for site in graph}
    entries = [(kind, style) for kind, style in _SHAPES.items() if kind in kinds.values()]
    notes = ["A marker's size grows with its site's devices. Distances mean nothing.", study.where]
    sheet = Sheet("topology", "Sites and links", notes, entries, 1 if len(graph) < 6 else 2.2)
    (axes,) = sheet.row("", 1)
    axes.set_axis_off()
    axes.add_collection(
        LineCollection([(places[a], places[b]) for a, b in graph.edges], color="#bbbbbb", lw=0.7)
    )
    named = {site: f"{text(site)} ({devices[site]:,})" if site in devices else text(site) for site in graph}
    if len(graph) > MOST_LABELS:
        firsts = {pool: site for site, pool in pools.items()}
        named = {
            site: f"{text(pool)} ({stored['pools'][pool]['devices']:,} in all)"
            for pool, site in firsts.items()
        }
    for site, place in places.items():
        size = 5 + 11 * (devices[site] / max(devices.values(), default=1)) ** 0.5
        axes.plot(*place, markersize=size, clip_on=False, **_SHAPES[kinds[site]])
        if site in named:
            below = (0, -size * 0.7 - 9)
            label = axes.annotate(clipped(named[site], 36), place, below, textcoords="offset points")
            label.set(ha="center", bbox={"color": "white", "alpha": 0.8, "pad": 1})
    yield sheet.showing(study.at_focus[["point"]])


def _lying_down(places: dict[Any, Any]) -> dict[Any, Any]:
    """Turned so that the longest extent runs across the page."""
    points = np.array(list(places.values()))
    turned = points @ np.linalg.svd(points - points.mean(axis=0), full_matrices=len(points) < 2).Vh.T
    return dict(zip(places, turned.round(6), strict=True))
