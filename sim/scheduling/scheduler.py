"""Schedulers decide which waiting jobs start, where and with what allocation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain

from sim.model.actions import Placement
from sim.scheduling.cluster import Cluster
from sim.scheduling.part import Part, Queue, with_brought


class Scheduler(Part, ABC):
    """A policy that decides the whole queue at once. A subclass needs only `schedule`."""

    quantiles: Sequence[float | None] = (None,)

    @abstractmethod
    def schedule(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        """Called while jobs wait, whenever one has arrived or capacity has come free, and at `call_again` times.

        Each placement takes its capacity as it is yielded, so the cluster is up to date for the next.
        """

    def all_parts(self) -> list[Part]:
        """All that make up the policy, in the order in which they are told of an event."""
        own = (
            part.all_parts() if isinstance(part, Scheduler) else with_brought([part]) for part in self.brings
        )
        return [self, *chain.from_iterable(own)]
