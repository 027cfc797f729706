"""Data on its way to or from a job. Flows share each link max-min fairly, and arrive a latency after their last bit."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, count

import numpy as np
from simpy import Environment, Event

from sim.engine.state import Flow
from sim.model.arrays import Floats, Ints, kernel
from sim.model.topology import BITS_PER_GB, Route, Topology

RATE, SENT, THROUGH, FLOWS = range(4)
"""The columns of a lane: the bit/s of each flow, the counter of bits, its value when the first flow is through, and
the number of flows."""


@dataclass(slots=True, eq=False)
class Shipment:
    """Some flows that a job waits for together."""

    under_way: int
    arrived: "Callable[[Shipment], object]"


class Transfers:
    """All flows on the network. Those on one route form a *lane*: they go at one rate, so one counter serves them."""

    def __init__(self, env: Environment, topology: Topology, sharing: bool) -> None:
        self.env, self.topology, self.sharing = env, topology, sharing
        self._flows_on = np.zeros(len(topology.links), np.int64)
        self.announced: list[int] = []
        """The links of the jobs that the scheduler has placed in its current call. They send once it returns."""
        self._routes: list[Route] = []
        self._flows: list[list[tuple[float, int, Shipment]]] = []
        """For each lane, a heap by the count at which each flow is through."""
        self._lanes, self._links = np.zeros((0, 4)), np.zeros((0, 1), np.int64)
        """A row for each lane. -1 fills up its links."""
        self._since_s, self._landing, self._serials = 0.0, 0, count()
        self._timer: Event | None = None

    def announce(self, flows: list[Flow]) -> None:
        """So that each job of a burst allows for those placed just before it."""
        for source, target, _ in flows if self.sharing else ():
            if route := self.topology.route(source, target):
                self.announced += route.links

    def expected_flows(self) -> Ints | None:
        """How many flows a new one would share each link with, if any."""
        if self.announced:
            return self._flows_on + np.bincount(self.announced, minlength=len(self._flows_on))
        return self._flows_on if self.sharing and self._routes else None

    def send(self, flows: list[Flow], arrived: Callable[[Shipment], object]) -> Shipment | None:
        """None if nothing has to travel."""
        sent = [(self.topology.route(source, target), gb) for source, target, gb in flows]
        routes = [(route, gb * BITS_PER_GB) for route, gb in sent if route is not None and route.links]
        if not routes:
            return None
        shipment = Shipment(len(routes), arrived)
        self._advance()
        for route, bits in routes:
            if self.sharing or self.topology.changing:
                lane = self._lane(route)
                heapq.heappush(
                    self._flows[lane], (self._lanes.item(lane, SENT) + bits, next(self._serials), shipment)
                )
                self._recount(lane)
            else:
                narrowest = min(map(self.topology.bandwidths(self.env.now).item, route.links))
                self._land(shipment, route.latency_s + bits / narrowest)
        self._share()
        return shipment

    def cancel(self, shipment: object) -> None:
        """Free a shipment's links. Anything else is ignored."""
        if isinstance(shipment, Shipment):
            self._advance()
            for lane, flows in enumerate(self._flows):
                flows[:] = sorted(flow for flow in flows if flow[2] is not shipment)
                self._recount(lane)
            self._share()

    @property
    def moving(self) -> bool:
        """Whether some flow will yet get through. The others wait for a link that is down for good."""
        dead = {link for link, signal in self.topology.changing.items() if signal.stays_zero(self.env.now)}
        return self._landing > 0 or any(dead.isdisjoint(route.links) for route in self._routes)

    def _lane(self, route: Route) -> int:
        if route in self._routes:
            return self._routes.index(route)
        lane, hops = self._links.shape
        links = np.full((lane + 1, max(hops, len(route.links))), -1)
        links[:lane, :hops], links[lane, : len(route.links)] = self._links, route.links
        self._lanes, self._links = np.concatenate([self._lanes, np.zeros((1, 4))]), links
        self._routes.append(route)
        self._flows.append([])
        return int(lane)

    def _recount(self, lane: int) -> None:
        flows = self._flows[lane]
        self._lanes[lane, THROUGH], self._lanes[lane, FLOWS] = flows[0][0] if flows else math.inf, len(flows)

    def _advance(self) -> None:
        elapsed, self._since_s = self.env.now - self._since_s, self.env.now
        if elapsed and self._routes:
            self._lanes[:, SENT] += self._lanes[:, RATE] * elapsed

    def _share(self) -> None:
        """Set the rates, and a timer for the first flow's last bit or the next change of a bandwidth."""
        if not all(self._flows):
            used = self._lanes[:, FLOWS] > 0
            self._lanes, self._links = self._lanes[used], self._links[used]
            self._routes, self._flows = (
                list(compress(self._routes, self._flows)),
                list(filter(None, self._flows)),
            )
        now, topology = self.env.now, self.topology
        first, delay = _set_rates(
            self._lanes, self._links, topology.bandwidths(now), self.sharing, self._flows_on
        )
        for link, signal in topology.changing.items():
            if self._flows_on[link] and (change := signal.next_change_s(now) - now) <= delay:
                first, delay = -1, change
        self._timer = self.env.timeout(max(delay, 0), first) if delay < math.inf else None
        if self._timer is not None:
            self._timer.callbacks.append(self._sent)

    def _sent(self, timer: Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        lanes, first = self._lanes, timer.value
        if isinstance(first, int) and first >= 0:
            lanes[first, SENT] = max(lanes[first, SENT], lanes[first, THROUGH])  # whatever rounding left
        sent = lanes[:, SENT] + 1e-3
        for lane in (lanes[:, THROUGH] <= sent).nonzero()[0].tolist():
            flows = self._flows[lane]
            while flows and flows[0][0] <= sent[lane]:
                self._land(heapq.heappop(flows)[2], self._routes[lane].latency_s)
            self._recount(lane)
        self._share()

    def _land(self, shipment: Shipment, delay: float) -> None:
        def landed(_: Event) -> None:
            self._landing -= 1
            shipment.under_way -= 1
            if not shipment.under_way:
                shipment.arrived(shipment)

        self._landing += 1
        self.env.timeout(delay).callbacks.append(landed)


@kernel
def _set_rates(
    lanes: Floats, links: Ints, bandwidths: Floats, sharing: bool, flows_on: Ints
) -> tuple[int, float]:
    """Max-min fair rates. Fills in `flows_on`, and returns the lane whose flow is through first, and how soon.

    A link is a bottleneck if none of its lanes gets less elsewhere. Each sweep fixes the lanes of all bottlenecks.
    """
    flows_on[:] = 0
    for lane in range(len(lanes)):
        for link in _used(links, lane):
            flows_on[link] += int(lanes[lane, FLOWS])
    spare, flows, unfixed = bandwidths.copy(), flows_on.copy(), list(range(len(lanes)))
    while unfixed:
        share, least, left = spare / np.maximum(flows * sharing, 1), np.full(len(spare), np.inf), unfixed[:0]
        for lane in unfixed:
            rate = np.inf
            for link in _used(links, lane):
                rate = min(rate, share[link])
            for link in _used(links, lane):
                least[link] = min(least[link], rate)
            lanes[lane, RATE] = max(rate, 0.0)
        for lane in unfixed:
            bottlenecks = 0
            for link in _used(links, lane):
                bottlenecks += share[link] == least[link]
            if sharing and not bottlenecks:
                left.append(lane)
                continue
            for link in _used(links, lane):
                spare[link] -= lanes[lane, RATE] * lanes[lane, FLOWS]
                flows[link] -= int(lanes[lane, FLOWS])
        unfixed = left
    first, delay = -1, np.inf
    for lane in range(len(lanes)):
        left_bits, rate = lanes[lane, THROUGH] - lanes[lane, SENT], lanes[lane, RATE]
        if rate and left_bits / rate < delay:
            first, delay = lane, left_bits / rate
    return first, delay


@kernel
def _used(links: Ints, lane: int) -> Ints:
    count = links.shape[1]
    while links[lane, count - 1] < 0:
        count -= 1
    return links[lane, :count]
