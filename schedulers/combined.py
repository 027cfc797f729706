"""A policy put together from the parts of others."""

from collections.abc import Iterator, Sequence

from sim import Cluster, Greedy, Placement, Queue, Slots


class Combined(Greedy):
    """Any `order`, `reserve`, `size`, `place` and `revise`, each lent by the scheduler that is named for it."""

    quantiles = ()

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
        lent = [
            ("reserve", reserve),
            ("size", size),
            ("place", place),
            *(("revise", part) for part in revise),
        ]
        for slot, part in lent:
            if part:
                _check(slot, part, first)
        self._first, self._lenders = first, (reserve or first, size or first, place or first)
        self.brings = [first, *self._lenders, *revise]

    def decides(self) -> list[str]:
        return list(
            dict.fromkeys(slot for part in self.brings if isinstance(part, Greedy) for slot in part.decides())
        )

    def slots(self) -> Slots:
        reserve, size, place = (lender.slots() for lender in self._lenders)
        return Slots(self._first.slots().order, reserve.reserve, size.size, place.place)

    def schedule(self, queue: Queue, cluster: Cluster) -> Iterator[Placement]:
        return self._first.schedule(queue, cluster)


def _check(slot: str, part: Greedy, order: Greedy) -> None:
    """Refuse a part that would be ignored. One that decides nothing keeps its slot plain."""
    name = type(part).__name__
    if type(part).schedule not in (Greedy.schedule, Combined.schedule):
        raise ValueError(f"{name} has its own schedule(), which runs only if it is the `order`")
    if (own := part.decides()) and slot not in own:
        raise ValueError(f"{name} has no `{slot}` to lend, only `{'`, `'.join(own)}`")
    if part.preemptive and "order" not in order.decides():
        raise ValueError(
            f"{name} preempts by the policy's `order`, so give one. All jobs rank alike without it"
        )
