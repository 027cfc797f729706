"""Data on its way to or from a job. Flows share each link max-min fairly, and arrive a latency after their last bit."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from simpy import Environment, Event

from sim.engine.state import Flow
from sim.model.topology import BITS_PER_GB, Link, Route, Topology


@dataclass(slots=True, eq=False)
class Shipment:
    """Some flows that a job waits for together."""

    under_way: int
    arrived: "Callable[[Shipment], None]"


@dataclass(slots=True, eq=False)
class Lane:
    """The flows on one route. They all go at one rate, so one counter of bits serves them all."""

    route: Route
    rate: float = 0.0
    sent: float = 0.0
    flows: list[tuple[float, int, Shipment]] = field(default_factory=list)
    """A heap by the count at which each is through."""


class Transfers:
    """All flows on the network."""

    def __init__(self, env: Environment, topology: Topology, sharing: bool) -> None:
        self.env, self.topology, self.sharing = env, topology, sharing
        self.flows_on: dict[Link, int] = {}
        """How many flows share each link that is in use."""
        self.announced: Counter[Link] = Counter()
        """The same for the jobs that the scheduler has placed in its current call. They send once it returns."""
        self._lanes: dict[Route, Lane] = {}
        self._since_s, self._landing, self._serials = 0.0, 0, count()
        self._timer: Event | None = None

    def announce(self, flows: list[Flow]) -> None:
        """So that each job of a burst allows for those placed just before it."""
        for source, target, _ in flows if self.sharing else ():
            if route := self.topology.routes(source)[target]:
                self.announced.update(route.links)

    def expected_flows(self) -> Mapping[Link, int]:
        """How many flows a new one would share each link with."""
        return self.announced + Counter(self.flows_on) if self.announced else self.flows_on

    def send(self, flows: list[Flow], arrived: Callable[[Shipment], None]) -> Shipment | None:
        """None if nothing has to travel."""
        sent = [(self.topology.routes(source)[target], gb) for source, target, gb in flows]
        routes = [(route, gb * BITS_PER_GB) for route, gb in sent if route is not None and route.links]
        if not routes:
            return None
        shipment = Shipment(len(routes), arrived)
        self._advance()
        for route, bits in routes:
            if self.sharing or self.topology.changing:
                lane = self._lanes.get(route) or self._lanes.setdefault(route, Lane(route))
                heapq.heappush(lane.flows, (lane.sent + bits, next(self._serials), shipment))
            else:
                self._land(shipment, route.latency_s + bits / self._narrowest(route))
        self._share()
        return shipment

    def cancel(self, shipment: object) -> None:
        """Free its links, if it is one."""
        if isinstance(shipment, Shipment):
            self._advance()
            for lane in self._lanes.values():
                lane.flows = sorted(flow for flow in lane.flows if flow[2] is not shipment)
            self._share()

    @property
    def moving(self) -> bool:
        """Whether some flow will yet get through. The others wait for a link that is down for good."""
        dead = {link for link, signal in self.topology.changing.items() if signal.stays_zero(self.env.now)}
        return self._landing > 0 or any(dead.isdisjoint(route.links) for route in self._lanes)

    def _narrowest(self, route: Route) -> float:
        return min(self.topology.bandwidth(link, self.env.now) for link in route.links)

    def _advance(self) -> None:
        elapsed, self._since_s = self.env.now - self._since_s, self.env.now
        for lane in self._lanes.values():
            lane.sent += lane.rate * elapsed

    def _share(self) -> None:
        self._lanes = {route: lane for route, lane in self._lanes.items() if lane.flows}
        crossing: dict[Link, list[Lane]] = defaultdict(list)
        for lane in self._lanes.values():
            lane.rate = math.nan if self.sharing else self._narrowest(lane.route)
            for link in lane.route.links:
                crossing[link].append(lane)
        if self.sharing:
            self._fill(crossing)
        now, changing = self.env.now, self.topology.changing
        changes_s = (
            [changing[link].next_change_s(now) for link in crossing if link in changing] if changing else []
        )
        self._set_timer(min(changes_s, default=math.inf) - now)

    def _fill(self, crossing: dict[Link, list[Lane]]) -> None:
        """Find the link with the least to give each of its flows, fix their rate at that, and repeat."""
        now, unfixed = self.env.now, len(self._lanes)
        spare = {link: self.topology.bandwidth(link, now) for link in crossing}
        self.flows_on = {link: sum([len(lane.flows) for lane in lanes]) for link, lanes in crossing.items()}
        flows = dict(self.flows_on)
        while unfixed:
            rate, narrowest = min([(spare[link] / number, link) for link, number in flows.items() if number])
            for lane in crossing[narrowest]:
                if math.isnan(lane.rate):
                    lane.rate, unfixed, number = max(rate, 0.0), unfixed - 1, len(lane.flows)
                    for link in lane.route.links:
                        spare[link] -= rate * number
                        flows[link] -= number

    def _set_timer(self, delay: float) -> None:
        """For the first flow's last bit, or for the change of bandwidth after `delay` if that is sooner."""
        first = None
        for lane in self._lanes.values():
            if lane.rate and (own := (lane.flows[0][0] - lane.sent) / lane.rate) < delay:
                first, delay = lane, own
        self._timer = self.env.timeout(max(delay, 0), first) if delay < math.inf else None
        if self._timer is not None:
            self._timer.callbacks.append(self._sent)

    def _sent(self, timer: Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        if isinstance(first := timer.value, Lane):
            first.sent = max(first.sent, first.flows[0][0])  # whatever rounding left
        for lane in self._lanes.values():
            while lane.flows and lane.flows[0][0] <= lane.sent + 1e-3:
                self._land(heapq.heappop(lane.flows)[2], lane.route.latency_s)
        self._share()

    def _land(self, shipment: Shipment, delay: float) -> None:
        def landed(_: Event) -> None:
            self._landing -= 1
            shipment.under_way -= 1
            if not shipment.under_way:
                shipment.arrived(shipment)

        self._landing += 1
        self.env.timeout(delay).callbacks.append(landed)
