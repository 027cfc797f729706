"""What makes a placement legal, and why a job fits nowhere."""

import operator
from collections.abc import Sequence

import numpy as np

from sim.model.arrays import Ints
from sim.model.devices import Devices
from sim.model.fitting import EPS
from sim.model.job import Hold, Job, Placement, Resources, Task, requested
from sim.model.space import NoRoom, Space

UNITS = ("cores", "GB", "cards")


class Illegal(Exception):
    """A placement that the engine refuses, with the reason."""


def show(size: Resources) -> str:
    return ", ".join(f"{amount:.4g} {unit}" for amount, unit in zip(size, UNITS, strict=True))


class Rules:
    def __init__(self, devices: Devices, space: Space) -> None:
        self.devices, self.space = devices, space
        self._allowed: dict[int, tuple[frozenset[int], Ints]] = {}
        """Each array of devices is kept beside its set, so that its id stays its own."""

    def hold(self, job: Job, placement: Placement) -> list[Hold]:
        """Check a placement of `job`, which is the engine's own view of it, and take its room."""
        try:
            devices = list(map(operator.index, placement.devices))
        except TypeError as error:
            raise Illegal("its devices must be a list of whole numbers, one for each instance") from error
        tasks = job.tasks
        given = placement.sizes or list(map(requested, tasks))
        if len(given) != len(tasks):
            raise Illegal(f"it gave {len(given)} sizes for {len(tasks)} tasks")
        sizes: list[Resources] = []
        start = 0
        for task in tasks:
            size, own = given[len(sizes)], devices[start : (start := start + task.instances)]
            sizes.append(size if size is task.request is requested(task) else _checked(task, size))
            allowed, _ = self._allowed.get(id(task.devices)) or self._remember(task.devices)
            if not allowed.issuperset(own):
                raise Illegal(self._not_allowed(next(device for device in own if device not in allowed)))
        if start != len(devices):
            raise Illegal(f"it gave {len(devices)} devices for {start} instances")
        try:
            return self.space._hold(tasks, devices, sizes)
        except NoRoom as error:
            raise Illegal(self._no_room(error)) from error

    def _remember(self, devices: Ints) -> tuple[frozenset[int], Ints]:
        return self._allowed.setdefault(id(devices), (frozenset(devices.tolist()), devices))

    def _not_allowed(self, device: int) -> str:
        if device not in range(len(self.devices)):
            return f"there is no device {device!r}"
        return f"its pools, GPU types or input do not allow the device {self.devices.name[device]}"

    def _no_room(self, error: NoRoom) -> str:
        name, free = self.devices.name[error.device], Resources(*self.space.free[error.device])
        if free.cpu < -0.5:
            return f"the device {name} is away"
        shares = np.round(self.space.cards[error.device, : int(self.devices.capacity[error.device, 2])], 3)
        cards = f", by card {shares.tolist()}" if error.size.gpu and len(shares) else ""
        return f"{error.number} × ({show(error.size)}) does not fit on {name}: free are {show(free)}{cards}"


def _checked(task: Task, given: Resources) -> Resources:
    cpu, memory, gpu = size = Resources(*map(float, given))
    least = task.minimum
    if not (cpu + EPS >= least[0] and memory + EPS >= least[1] and gpu + EPS >= least[2] and min(size) >= 0):
        raise Illegal(
            f"({show(size)}) is below its minimum of ({show(least)}). cluster.legal() gives sizes that hold"
        )
    if gpu > 1 and not gpu.is_integer():
        raise Illegal(f"{gpu:g} cards is neither a share of one card nor whole cards")
    return size


def shortage(job: Job, sizes: Sequence[Resources], space: Space) -> str | None:
    """Why a gang does not fit in `space`, or None if it does."""
    if space.pack(job, sizes):
        return None
    for task, size in zip(job.tasks, sizes, strict=True):
        if not len(task.devices):
            return "no device meets its pools, GPU types and input's route"
        if (room := int(space.slots(size, task.devices).sum())) >= task.instances:
            continue
        if room:
            return f"there is room for {room} of its {task.instances} instances of ({show(size)})"
        for resource, unit in enumerate(UNITS):
            alone = Resources(*np.where(np.arange(3) == resource, size, 0.0))
            if size[resource] and not space.slots(alone, task.devices).any():
                return f"no device has room for {size[resource]:.4g} {unit}"
        return f"no device has room for ({show(size)}) at once"
    return "its tasks fit one by one, but not together"
