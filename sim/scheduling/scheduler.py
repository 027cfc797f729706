"""Schedulers decide which waiting jobs start, where, and with what allocation."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from sim.model.job import Job, Placement
from sim.model.plugin import Plugin
from sim.scheduling.cluster import Cluster


class Queue(Collection[Job]):
    """The waiting jobs, in the order they entered. One that was killed or evicted enters again at the back."""

    def __init__(self, waiting: Mapping[int, Job]) -> None:
        self._waiting = waiting
        self.arrived: Sequence[Job] = list(waiting.values())
        """Those that entered since the scheduler's last call."""

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._waiting.values()))  # a copy, since jobs leave as they are placed

    def __contains__(self, job: object) -> bool:
        return isinstance(job, Job) and job.id in self._waiting


class Scheduler(Plugin, ABC):
    quantiles: Sequence[float | None] = (None,)
    """The predictions that each task should come with. None is the point prediction."""

    @abstractmethod
    def schedule(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        """Called while jobs wait, whenever one has arrived or room has come free, and at `call_again` times.

        Each placement takes its room as it is yielded, so the cluster is up to date for the next.
        """
