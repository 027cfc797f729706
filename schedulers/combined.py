"""A policy put together from the parts of others."""

from collections.abc import Callable, Iterator
from functools import partial

from sim import Cluster, Greedy, Placement, Queue, Scheduler


class Combined(Scheduler):
    """One policy's `order`, with another's `size` and a third's `place`."""

    def __init__(
        self, order: Greedy | None = None, size: Greedy | None = None, place: Greedy | None = None
    ) -> None:
        """The `order` policy runs the queue, and also sizes and places unless another is named for that."""
        self.order, self.size, self.place = order or Greedy(), size, place
        _check("order", self.order, ("place",) if place else ())
        if size:
            _check("size", size, ("schedule", "serve"))
            _lend(size, self.order, "size")
        if place:
            _check("place", place, ("schedule", "serve"))
            _lend(place, self.order, "allowed", "score", "scatter", "place")
        parts = [part for part in (self.order, size, place) if part]
        # Not a closure, which would go on telling these parts from a run's copy of the policy.
        vars(self.order)["on_arrival"] = partial(_tell_all, [part.on_arrival for part in parts])
        self.quantiles = tuple(dict.fromkeys(level for part in parts for level in part.quantiles))
        self.oracle = any(part.oracle for part in parts)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        return self.order.schedule(queue, cluster)


def _lend(lender: Greedy, borrower: Greedy, *names: str) -> None:
    for name in names:
        setattr(borrower, name, getattr(lender, name))


def _tell_all(listeners: list[Callable[..., None]], *news: object) -> None:
    for listener in listeners:
        listener(*news)


def _check(role: str, part: Scheduler, unused: tuple[str, ...]) -> None:
    """Refuse a part that depends on a method which would never be called."""
    name = type(part).__name__
    if not isinstance(part, Greedy):
        raise ValueError(f"'{role}' must be built on sim.Greedy, and {name} is not")
    for method in unused:
        if getattr(getattr(part, method), "__func__", None) is not getattr(Greedy, method):
            raise ValueError(f"{name} cannot be the '{role}' here, since it needs its own {method}()")
