"""Jobs as a scheduler sees them. Nothing here holds a job's demand or true duration."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sim.model.arrays import Floats, Ints
from sim.model.rounding import EPS

if TYPE_CHECKING:
    import networkx as nx

SMALLEST_SHARE = 0.01
"""The least that can be allocated, as a share of the request."""


class Resources(NamedTuple):
    """A request or an allocation for one instance, in cores, GB and GPUs."""

    cpu: float
    memory: float
    gpu: float = 0.0

    def scaled(self, factor: float) -> "Resources":
        return Resources(self.cpu * factor, self.memory * factor, self.gpu * factor)


class Prediction(NamedTuple):
    """What one instance is expected to use, and how long to run.

    The user's request stands in for what was not predicted, and NaN where there is none.
    """

    cpu: float
    memory: float
    """At its peak."""
    gpu: float
    gpu_memory: float
    duration_s: float

    @property
    def size(self) -> Resources:
        return Resources(self.cpu, self.memory, self.gpu)


class Task(NamedTuple):
    """A part of a job: some identical instances, and what each of them requests."""

    role: str
    instances: int
    request: Resources
    minimum: Resources
    """The least that may be allocated. It rises after a memory kill."""
    devices: Ints
    """The devices that its pools, GPU types and input allow, in first-fit order."""
    speeds: Floats
    """Its speed on every device."""
    duration_request: float = math.nan
    predictions: Mapping[float | None, Prediction] | None = None
    elastic: range | None = None
    """If the job is elastic, the numbers of instances that it may have."""
    barred_spans: frozenset[tuple[int, int]] = frozenset()
    """The pairs of a number of instances and of nodes at which its profile cannot run."""

    def predicted(self, quantile: float | None = None) -> Prediction:
        """The point prediction, or a quantile that the scheduler lists in `quantiles`.

        A policy without a predictor gets the request.
        """
        if self.predictions is None:
            return Prediction(*self.request, math.nan, self.duration_request)
        if quantile not in self.predictions:
            call, needed = "" if quantile is None else quantile, (*self.predictions, quantile)
            raise LookupError(f"to use predicted({call}), set the scheduler's `quantiles` to {needed}")
        return self.predictions[quantile]


Inputs = tuple[tuple[int, float], ...]
"""Data to fetch before a job starts: pairs of a site and GB."""


class Workflow(NamedTuple):
    """One submission of a workflow. Each stage enters the queue as a job, when those before it have ended."""

    id: int
    graph: "nx.DiGraph[str]"
    """Stages, with their `level` and the `input` that they take from the origin. Edges carry `gb`."""
    tasks: Mapping[str, Task]
    origin: int | None


class Job(NamedTuple):
    """One or more tasks, whose instances all start together. It holds no true use or duration."""

    id: int
    workload: str
    submit_s: float
    tasks: tuple[Task, ...]
    user: str = ""
    group: str = ""
    """The name that it shares with jobs like it, such as the program's."""
    deadline_s: float = math.inf
    """On the run's clock."""
    inputs: Inputs = ()
    key: int = 0
    """A pseudo-random integer of its own under this seed, for a policy that draws lots."""
    workflow: Workflow | None = None
    kills: int = 0
    """How often it has been killed for memory."""
    priority: float = 0.0
    """From the trace. Higher is more important, and only a policy gives it any effect."""
    service: bool = False
    """Whether it follows the clock, so that any time for which it waits is lost."""
    profile: str = ""
    """Its name in the workload's `profiles` and `pairs`."""
    work_rate: float = 1.0
    """The throughput at which its durations hold, so that its speed anywhere is `cluster.throughput` ÷ this."""
    needs: str = ""
    """The item that must be on its devices before it runs."""

    def with_instances(self, instances: int) -> "Job":
        """An elastic job at another size."""
        return self._replace(tasks=(self.tasks[0]._replace(instances=instances),))


class Hold(NamedTuple):
    """The capacity that `number` instances of a task hold on one device."""

    task: int
    device: int
    number: int
    size: Resources
    cards: int
    """One bit for each GPU that they are on."""


class Running(NamedTuple):
    """A job that holds devices."""

    job: Job
    start_s: float
    """When it got its devices."""
    holds: Sequence[Hold]


class Outcome(NamedTuple):
    """What became of a job."""

    state: str
    """`completed`, `failed`, `rejected` or `unfinished`."""
    reason: str
    start_s: float
    """When its first attempt got its devices. NaN if none did."""
    end_s: float
    wait_s: float
    ran_s: float
    """Over all its attempts."""
    use: tuple[Prediction, ...]
    """For each task of a completed job, the true figures that a predictor aims at. Empty for any other job, and
    where `load` repeats a job, for all but the last copy to end."""


def requested(task: Task) -> Resources:
    """What a task gets unless its scheduler says otherwise."""
    request, least = task.request, task.minimum
    gpu = request.gpu
    if least.memory <= request.memory and least.gpu <= gpu and (gpu <= 1.0 or not gpu % 1.0):
        return request
    return Resources(request.cpu, max(request.memory, least.memory), whole_cards(max(gpu, least.gpu)))


def whole_cards(gpu: float) -> float:
    """More than one GPU means whole GPUs."""
    return gpu if gpu <= 1 else float(math.ceil(gpu - EPS))
