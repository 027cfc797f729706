"""From a scenario's pools and links to a graph of sites."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sim.errors import ContinuumError, suggest
from sim.model.geography import PLACE, fibre_s
from sim.model.topology import Links, Places, Topology
from sim.scenario.pools import Link, Pool
from sim.scenario.schema import Scenario
from sim.traces.readers.timed_tables import read_places


def build_topology(scenario: Scenario) -> Topology:
    named = {name: pool.site_names(name) for name, pool in scenario.pools.items()}
    places: Places = {site: {} for sites in named.values() for site in sites}
    links: Links = {}
    if file := scenario.network.graphml:
        from sim.world.graphml import read_graphml  # loads NetworkX, which other runs can do without

        linked = {site for link in scenario.links for end in link.between for site in named.get(end, (end,))}
        origins = [workload.origin for workload in scenario.workloads.values() if workload.origin]
        drawn = read_graphml(file, scenario.network, {*places, *linked, *origins})
        for site in places:
            if site not in drawn and site not in linked:
                raise ContinuumError(
                    f"{file} has no node '{site}'. Set its pool's `site`. {suggest(site, drawn)}"
                )
        places, links = places | dict(drawn.nodes), dict(drawn.edges)
    for name, pool in scenario.pools.items():
        _locate(places, name, pool)
    named = {site: (site,) for site in places} | named
    for link in scenario.links:
        links |= _links(link, named, places)
    return Topology(places, links)


def _locate(places: Places, name: str, pool: Pool) -> None:
    if pool.coordinates is None:
        return
    sites = pool.site_names(name)
    rows = read_places(pool.coordinates) if isinstance(pool.coordinates, Path) else np.array(pool.coordinates)
    if len(rows) < len(sites) or (len(rows) > 1 and not pool.model_fields_set & {"site", "sites"}):
        raise ContinuumError(
            f"pools.{name}: it has {len(sites)} sites, but {len(rows)} coordinates. Set `sites` to at most that."
        )
    for site, place in zip(sites, rows[: len(sites)].tolist(), strict=True):
        places[site] = dict(zip(PLACE, place, strict=True))


def _links(link: Link, named: Mapping[str, tuple[str, ...]], places: Places) -> Links:
    """Between the sites that a link's two ends have `named`."""
    for end in link.between:
        if end not in named:
            raise ContinuumError(f"links: there is no pool or site '{end}'. {suggest(end, named)}")
    here, there = (named[end] for end in link.between)
    most, links = max(len(here), len(there)), Links()
    for index in range(most):
        a, b = here[index * len(here) // most], there[index * len(there) // most]
        latency = fibre_s(places[a], places[b]) if link.latency is None else link.latency
        for ends in [(a, b)] if link.one_way else [(a, b), (b, a)]:
            links[ends] = {"latency": latency, "bandwidth": link.bandwidth}
    return links
