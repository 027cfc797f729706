"""A part of a policy, and the events that it is told of."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sim.errors import ContinuumError
from sim.model.actions import Action, Placement
from sim.model.job import Job, Outcome, Running
from sim.model.plugin import Plugin, check_spelling
from sim.scheduling.cluster import Cluster


class Queue(Collection[Job]):
    """The waiting jobs, in the order they entered. A job that lost its devices enters again at the back."""

    def __init__(self, waiting: dict[int, Job]) -> None:
        self._waiting = waiting
        self.arrived: Sequence[Job] = list(waiting.values())
        """The jobs that entered since the scheduler's last call."""
        self.expired: Sequence[Job] = ()
        """The services that left since then, because their time ran out."""

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._waiting.values()))  # a copy, since jobs leave as they are placed

    def __contains__(self, job: object) -> bool:
        return isinstance(job, Job) and job.id in self._waiting


class Part(Plugin):
    """A part of a policy. It is told of each event, whoever caused it, so the books that it keeps are always right.

    A run pays only for the methods that some part overrides.
    """

    quantiles: Sequence[float | None] = ()
    """The predictions that each task should come with, for this part. None is the point prediction."""
    period_s: float | None = None
    """Also call `revise` at every multiple of this time."""
    monitors_jobs: bool = False
    """Set it to use `cluster.job_use` and `cluster.forecast`. The policy's forecaster then also trains on jobs."""
    dormant: bool = False
    """Leave `revise` uncalled, which saves time in a run that has nothing for it to do. `setup` may change this."""
    brings: Sequence["Part"] = ()
    """Further parts that this one needs. They are told of the events too, and their `revise` is called."""

    def setup(self, cluster: Cluster) -> None:
        """Called once, before anything else."""

    def revise(self, queue: Queue, cluster: Cluster) -> Iterable[Action]:
        """Act on running jobs, and wake devices or put them to sleep. Each action takes effect as it is yielded.

        Called before `schedule`, even if nothing waits: when a job has arrived or stopped, every `period_s`, and
        at `call_again` times.
        """
        return ()

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        """A job is about to take its capacity. The placement has its `sizes`."""

    def on_stop(self, job_id: int, cluster: Cluster) -> None:
        """A job has given up its devices, for good or to queue again."""

    def on_resize(self, running: Running, cluster: Cluster) -> None:
        """A job has been resized, and has these holds now."""

    def on_move(self, running: Running, cluster: Cluster) -> None:
        """A job has set out for other devices or been rescaled, and has these holds."""

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        """A job has left the queue behind the back of `schedule`: its time ran out, or a `revise` started it."""

    def on_end(self, job: Job, outcome: Outcome, cluster: Cluster) -> None:
        """A job has reached its final state."""


def with_brought(parts: Iterable[Part]) -> list[Part]:
    """Each part once, followed by the parts that it brings."""
    found = (each for part in parts for each in (part, *with_brought(part.brings)))
    return list({id(part): part for part in found}.values())


class Wants(NamedTuple):
    """What a policy's parts ask for together."""

    quantiles: list[float | None]
    monitors_jobs: bool
    oracle: bool


def wants(policy: Part) -> Wants:
    parts = with_brought([policy])
    levels = dict.fromkeys(level for part in parts for level in part.quantiles)
    return Wants(list(levels), any(part.monitors_jobs for part in parts), any(part.oracle for part in parts))


def check_hooks(part: Part) -> None:
    """Refuse a method that the simulator would never call, or could not."""
    check_spelling(part)
    for base in (cls for cls in type(part).__mro__ if cls.__module__.startswith("sim.scheduling")):
        for name, hook in vars(base).items():
            if inspect.isfunction(hook) and not name.startswith("_"):
                _check_hook(name, getattr(part, name), list(inspect.signature(hook).parameters)[1:])


def _check_hook(name: str, method: object, arguments: list[str]) -> None:
    try:
        inspect.signature(method).bind(*arguments)  # type: ignore[arg-type]
    except TypeError:
        raise ContinuumError(
            f"the simulator calls {name}({', '.join(arguments)}), which its own '{name}' does not fit. "
            "Give it those arguments, or another name."
        ) from None
    if inspect.isgeneratorfunction(method) and (name == "setup" or name.startswith("on_")):
        raise ContinuumError(f"its {name}() yields, but only revise() and schedule() can act.")
