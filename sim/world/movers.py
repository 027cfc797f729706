"""Users who move, and the site that each is attached to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats, Ints
from sim.model.geography import nearest
from sim.model.signal import Signal
from sim.model.topology import Topology
from sim.scenario.schema import Scenario
from sim.scenario.surroundings import RandomWaypoint
from sim.traces.generators.surroundings import random_waypoint
from sim.world.clock import Clock, Tracks


class Mover(NamedTuple):
    group: str
    """The name of its set in the scenario."""
    name: str
    position: Signal
    """Latitude and longitude."""
    site: Signal
    within: Ints
    """The sites that it may attach to."""


def build_movers(
    scenario: Scenario, tables: Mapping[str, Tracks], topology: Topology, seed: int, clock: Clock
) -> list[Mover]:
    """`tables` has the tracks of the sets that come from files, on the run's clock."""
    movers = []
    for group, source in scenario.movers.items():
        within, places = _sites(scenario, group, topology)
        if isinstance(source, RandomWaypoint):
            drawn = random_waypoint(source, group, seed if source.seed is None else source.seed, places)
            tracks = {name: clock.generated(track) for name, track in drawn.items()}
        else:
            tracks = tables[group]
        nearest_to = nearest(places)
        for name, position in tracks.items():
            sites = within[nearest_to(position.values)]
            moves = np.diff(sites, prepend=-1) != 0
            site = replace(position, time_s=position.time_s[moves], values=sites[moves])
            movers.append(Mover(group, f"{group}/{name}", position, site, within))
    return movers


def _sites(scenario: Scenario, group: str, topology: Topology) -> tuple[Ints, Floats]:
    """Their numbers and their coordinates."""
    nodes, pools = topology.places, scenario.pools
    located = [site for site in topology.sites if "latitude" in nodes[site]]
    names = scenario.movers[group].attach
    wanted = [site for name in names for site in (pools[name].site_names(name) if name in pools else [name])]
    for site in wanted:
        if site not in nodes:
            raise ContinuumError(
                f"movers.{group}: there is no pool or site '{site}'. {suggest(site, [*pools, *nodes])}"
            )
    if not located or set(wanted) - set(located):
        raise ContinuumError(
            f"movers.{group}: the sites that movers attach to need their pool's `coordinates`."
        )
    chosen = list(dict.fromkeys(wanted)) or located
    places = np.array([[nodes[site]["latitude"], nodes[site]["longitude"]] for site in chosen])
    return np.array([topology.sites.index(site) for site in chosen]), places
