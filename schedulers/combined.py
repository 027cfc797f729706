"""A policy put together from the parts of others."""

from collections.abc import Iterator, Sequence

from sim import Cluster, Greedy, Placement, Queue, Slots


class Combined(Greedy):
    """Any `order`, `reserve`, `size`, `place` and `revise`, each lent by the scheduler that is named for it."""

    def __init__(
        self,
        order: Greedy | None = None,
        reserve: Greedy | None = None,
        size: Greedy | None = None,
        place: Greedy | None = None,
        revise: Sequence[Greedy] = (),
    ) -> None:
        """The `order` also fills the slots that are left out. A part's own `revise` comes with it to any slot."""
        first = order or Greedy()
        for part in filter(None, (reserve, size, place, *revise)):
            if type(part).schedule not in (Greedy.schedule, Combined.schedule):
                raise ValueError(
                    f"{type(part).__name__} has its own schedule(), which runs only if it is the `order`"
                )
        self._first, self._lenders = first, (reserve or first, size or first, place or first)
        self.brings = parts = [first, *self._lenders, *revise]
        self.quantiles = tuple(dict.fromkeys(level for part in parts for level in part.quantiles))
        self.oracle = any(part.oracle for part in parts)
        self.monitors_jobs = any(part.monitors_jobs for part in parts)

    def slots(self) -> Slots:
        reserve, size, place = (lender.slots() for lender in self._lenders)
        return Slots(self._first.slots().order, reserve.reserve, size.size, place.place)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        return self._first.schedule(queue, cluster)
