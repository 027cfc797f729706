"""Sites, the links between them, and the routes that data takes."""

import heapq
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sim.model.arrays import Floats, Ints, kernel
from sim.model.signal import Signal

BITS_PER_GB = 8 * 2**30
DOWN = 1.0
"""In an estimate, a link that is down has this many bit/s. So infinity always means that there is no route."""
Link = tuple[str, str]
Places = dict[str, dict[str, float]]
"""By site, its `latitude` and `longitude`, or neither."""
Links = dict[Link, dict[str, Any]]
"""By a link's two ends: its `latency` in seconds, and its `bandwidth` in bit/s or as a signal's name."""


class Route(NamedTuple):
    links: tuple[int, ...]
    """By their number in `Topology.links`."""
    latency_s: float


class Tree(NamedTuple):
    """The routes from one site. It has the sites in reach, nearest first, and the last link to each site or -1."""

    reached: Ints
    last_link: Ints
    latency_s: Floats
    per_gb_s: Floats
    """The seconds for a GB on the narrowest link of constant bandwidth."""


class Topology:
    """A directed graph of sites."""

    def __init__(self, places: Places, links: Links, signals: Mapping[str, Signal] | None = None) -> None:
        """Without `signals`, a link that follows one has no limit."""
        self.places, self.sites, self._signals = places, list(places), signals
        number = {site: i for i, site in enumerate(places)}
        self.links = sorted(links, key=lambda link: number[link[0]])
        """Those from one site lie together, in the order of the sites."""
        self.given = {link: links[link] for link in self.links}
        given = self.given.values()
        ends = np.array([(number[a], number[b]) for a, b in self.links], np.int64).reshape(-1, 2)
        self._tails, self._heads = ends[:, 0].copy(), ends[:, 1].copy()
        self._first = self._tails.searchsorted(np.arange(len(self.sites) + 1))
        self._latency_s = np.array([link["latency"] for link in given], float)
        widths = [link["bandwidth"] for link in given]
        self._constant = np.array([math.inf if isinstance(it, str) else it for it in widths], float)
        self.changing = {i: signals[it] for i, it in enumerate(widths) if signals and isinstance(it, str)}
        """The signals that links follow, by the link's number."""
        self._trees: dict[int, Tree] = {}
        self._routes: dict[tuple[int, int], Route | None] = {}

    def bandwidths(self, now: float) -> Floats:
        """Of each link."""
        if not self.changing:
            return self._constant
        bandwidths = self._constant.copy()
        for link, signal in self.changing.items():
            bandwidths[link] = signal.at(now)
        return bandwidths

    def route(self, source: int, target: int) -> Route | None:
        """Over the fewest links, and then with the least latency. None if there is no way."""
        if (source, target) not in self._routes:
            tree, links, site = self._tree(source), list[int](), target
            while (link := tree.last_link.item(site)) >= 0 and (site != source or not links):
                links.append(link)
                site = self._tails.item(link)
            latency_s = tree.latency_s.item(target)
            self._routes[source, target] = (
                Route(tuple(links[::-1]), latency_s) if latency_s < math.inf else None
            )
        return self._routes[source, target]

    def latency_s(self, source: int) -> Floats:
        """To every site, and infinity where there is no way."""
        return self._tree(source).latency_s

    def transfer_s(self, source: int, gb: float, now: float, flows: Ints | None = None) -> Floats:
        """The time to send `gb` to every site if the links stay as they are: idle, or each with so many `flows`."""
        reached, last_link, latency_s, per_gb_s = self._tree(source)
        if gb and self.links and (self.changing or flows is not None):
            shares = self.bandwidths(now) / (1 if flows is None else 1 + flows)
            per_gb_s = _along(reached, last_link, self._tails, self._latency_s, shares)[1]
        return latency_s + gb * per_gb_s

    def return_s(self, target: int, gb: float, now: float, flows: Ints | None = None) -> Floats:
        """Likewise, from every site to one."""
        reverse, twins = self._reversed
        return reverse.transfer_s(target, gb, now, None if flows is None else flows[twins])

    @cached_property
    def _reversed(self) -> "tuple[Topology, Ints]":
        """With the number that each of its links has here."""
        reverse = Topology(self.places, {(b, a): link for (a, b), link in self.given.items()}, self._signals)
        number = {it: i for i, it in enumerate(self.links)}
        return reverse, np.array([number[b, a] for a, b in reverse.links], np.int64)

    def _tree(self, source: int) -> Tree:
        if source not in self._trees:
            self._trees[source] = self._search(int(source)) if self.links else self._no_network
        return self._trees[source]

    def _search(self, source: int) -> Tree:
        hop = 1 + self._latency_s.sum()  # longer than any route's latency
        found = _shortest(source, self._first, self._heads, hop + self._latency_s)
        return Tree(*found, *_along(*found, self._tails, self._latency_s, self._constant))

    @cached_property
    def _no_network(self) -> Tree:
        """Without links, data is everywhere at once."""
        count = len(self.sites)
        return Tree(np.arange(count), np.full(count, -1), np.zeros(count), np.zeros(count))


@kernel
def _shortest(source: int, first: Ints, heads: Ints, lengths: Floats) -> tuple[Ints, Ints]:
    """Dijkstra's search. Of equal routes it takes the one found first, so that the links' order decides."""
    sites = len(first) - 1
    distance, last_link, reached = np.full(sites, np.inf), np.full(sites, -1), np.empty(sites, np.int64)
    distance[source], count, found = 0.0, 0, 0
    fringe = [(0.0, 0, source)]
    while fringe:
        length, _, site = heapq.heappop(fringe)
        if length > distance[site]:
            continue
        reached[count], count = site, count + 1
        for link in range(first[site], first[site + 1]):
            if heads[link] == site == source:  # a site's own network carries what stays within it
                last_link[source] = link
            elif length + lengths[link] < distance[heads[link]]:
                distance[heads[link]], last_link[heads[link]] = length + lengths[link], link
                found += 1
                heapq.heappush(fringe, (length + lengths[link], found, heads[link]))
    return reached[:count], last_link


@kernel
def _along(
    reached: Ints, last_link: Ints, tails: Ints, latency_s: Floats, bandwidths: Floats
) -> tuple[Floats, Floats]:
    """To each site, the latency and the seconds for a GB on the narrowest link."""
    total_s, per_gb_s = np.full(len(last_link), np.inf), np.zeros(len(last_link))
    total_s[reached[0]] = 0.0
    for i in range(1, len(reached) + 1):  # the source comes last, since no other route takes its own link
        site = reached[i % len(reached)]
        link = last_link[site]
        if link >= 0:
            total_s[site] = total_s[tails[link]] + latency_s[link]
            per_gb_s[site] = max(per_gb_s[tails[link]], BITS_PER_GB / max(bandwidths[link], DOWN))
    return total_s, per_gb_s
