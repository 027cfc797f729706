"""What a scheduler can do. Each action on a job may give a `reason`, for the decision log."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.model.job import Job, Resources


class Placement(NamedTuple):
    """Start a waiting job now."""

    job: Job
    devices: Sequence[int]
    """One for each instance, task by task. An elastic job starts with as many instances as there are."""
    sizes: Sequence[Resources] | None = None
    """The allocation of each task's instances. Default: its request, or its minimum if that is larger."""
    reason: str = ""


class Preempt(NamedTuple):
    """Stop a running job. It holds its capacity while it saves, and then queues again with its work kept."""

    job: Job
    reason: str = ""


class Resize(NamedTuple):
    """Change a running job's allocation in place, at once. The growth must fit."""

    job: Job
    sizes: Sequence[Resources]
    """The new allocation of each task's instances."""
    reason: str = ""


class Migrate(NamedTuple):
    """Move a running job. It holds both ends while it saves, sends the memory that it uses, and restores."""

    job: Job
    devices: Sequence[int]
    """One for each instance, task by task. An instance may stay where it is."""
    sizes: Sequence[Resources] | None = None
    """Default: the allocation that it has."""
    reason: str = ""


class Rescale(NamedTuple):
    """Give a running elastic job another number of instances. It saves, gives up what it leaves, and restores."""

    job: Job
    devices: Sequence[int]
    """One for each instance that it is to have. They may include devices that it holds."""
    reason: str = ""


class Wake(NamedTuple):
    """Boot the devices that sleep. For those that are awake, the pool's `keep_alive` starts afresh."""

    devices: Sequence[int]


class Sleep(NamedTuple):
    """Put devices to sleep at once. They must hold no job, and they lose their items."""

    devices: Sequence[int]


JobAction = Placement | Preempt | Resize | Migrate | Rescale
Action = JobAction | Wake | Sleep
