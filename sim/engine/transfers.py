"""Data on its way to a job. Flows share each link max-min fairly, and arrive a latency after their last bit."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from simpy import Environment, Event

from sim.engine.state import Flow
from sim.model.topology import BITS_PER_GB, Route, Topology


@dataclass(slots=True, eq=False)
class Shipment:
    """Some flows that an attempt waits for together."""

    under_way: int
    arrived: "Callable[[Shipment], None]"


@dataclass(slots=True, eq=False)
class Sending:
    """A flow that is using its links."""

    shipment: Shipment
    bits: float


class Transfers:
    """All flows on the network."""

    def __init__(self, env: Environment, topology: Topology, sharing: bool) -> None:
        self.env, self.topology, self.sharing = env, topology, sharing
        self._bandwidth = {(a, b): link["bandwidth"] for a, b, link in topology.graph.edges(data=True)}
        self._flows: dict[Route, list[Sending]] = {}
        self._rates: dict[Route, float] = {}
        self._since_s = 0.0
        self._timer: Event | None = None

    def send(self, flows: list[Flow], arrived: Callable[[Shipment], None]) -> Shipment | None:
        """None if nothing has to travel."""
        sent = [(self.topology.routes(source)[target], gb) for source, target, gb in flows]
        routes = [(route, gb * BITS_PER_GB) for route, gb in sent if route is not None and route.links]
        if not routes:
            return None
        shipment = Shipment(len(routes), arrived)
        self._advance()
        for route, bits in routes:
            if self.sharing:
                self._flows.setdefault(route, []).append(Sending(shipment, bits))
            else:
                self._land(shipment, route.latency_s + bits / route.bandwidth)
        self._share()
        return shipment

    def cancel(self, shipment: object) -> None:
        """Free its links, if it is one."""
        if isinstance(shipment, Shipment):
            self._advance()
            self._keep(lambda flow: flow.shipment is not shipment)

    def _advance(self) -> None:
        elapsed, self._since_s = self.env.now - self._since_s, self.env.now
        for route, flows in self._flows.items() if elapsed else ():
            for flow in flows:
                flow.bits -= self._rates[route] * elapsed

    def _keep(self, wanted: Callable[[Sending], bool]) -> None:
        self._flows = {
            route: kept for route, flows in self._flows.items() if (kept := list(filter(wanted, flows)))
        }
        self._share()

    def _share(self) -> None:
        """Find the link with the least to give each of its flows, fix their rate at that, and repeat."""
        crossing: dict[tuple[str, str], list[Route]] = defaultdict(list)
        for route in self._flows:
            for link in route.links:
                crossing[link].append(route)
        spare = {link: self._bandwidth[link] for link in crossing}
        flows = {link: sum(len(self._flows[route]) for route in routes) for link, routes in crossing.items()}
        self._rates = {}
        while len(self._rates) < len(self._flows):
            rate, narrowest = min((spare[link] / count, link) for link, count in flows.items() if count)
            for route in crossing[narrowest]:
                if route not in self._rates:
                    self._rates[route] = rate
                    for link in route.links:
                        spare[link] -= rate * len(self._flows[route])
                        flows[link] -= len(self._flows[route])
        self._set_timer()

    def _set_timer(self) -> None:
        first, delay = None, math.inf
        for route, flows in self._flows.items():
            for flow in flows:
                if flow.bits / self._rates[route] < delay:
                    first, delay = flow, flow.bits / self._rates[route]
        self._timer = None if first is None else self.env.timeout(max(delay, 0), first)
        if self._timer is not None:
            self._timer.callbacks.append(self._sent)

    def _sent(self, timer: Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        assert isinstance(timer.value, Sending)
        timer.value.bits = 0  # whatever rounding left
        for route, flows in self._flows.items():
            for flow in flows:
                if flow.bits < 1e-3:
                    self._land(flow.shipment, route.latency_s)
        self._keep(lambda flow: flow.bits >= 1e-3)

    def _land(self, shipment: Shipment, delay: float) -> None:
        def landed(_: Event) -> None:
            shipment.under_way -= 1
            if not shipment.under_way:
                shipment.arrived(shipment)

        self.env.timeout(delay).callbacks.append(landed)
