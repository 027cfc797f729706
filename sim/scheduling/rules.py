"""What makes an action legal, and why a job fits nowhere."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice

import numpy as np

from sim.errors import PluginError
from sim.model.actions import JobAction, Migrate, Placement, Preempt, Rescale, Resize, Sleep, Wake
from sim.model.allocations import Allocations
from sim.model.arrays import Mask
from sim.model.device_sets import key_of
from sim.model.devices import Devices
from sim.model.job import Hold, Job, Resources, Task, requested
from sim.model.rounding import EPS
from sim.model.space import NoRoom, Space
from sim.model.topology import Topology

UNITS = ("cores", "GB", "GPUs")
VERBS = {
    Placement: "placed",
    Preempt: "preempted",
    Resize: "resized",
    Migrate: "migrated",
    Rescale: "rescaled",
}


class Illegal(Exception):
    """An action that the engine refuses, with the reason."""


def verb(action: JobAction) -> str:
    return next(word for kind, word in VERBS.items() if isinstance(action, kind))


def refusal(who: str, action: JobAction, now: float, why: object) -> PluginError:
    return PluginError(f"{who} {verb(action)} job {action.job.id} illegally at {now:g} s: {why}.")


def show(size: Resources) -> str:
    return ", ".join(f"{amount:.4g} {unit}" for amount, unit in zip(size, UNITS, strict=True))


class Rules:
    """Each method checks an action against the engine's own view of the `job`, and only then takes its room."""

    def __init__(self, devices: Devices, topology: Topology, room: Allocations) -> None:
        self.devices, self.topology, self.room = devices, topology, room
        self._allowed: dict[bytes, frozenset[int]] = {}

    def place(self, job: Job, placement: Placement) -> list[Hold]:
        tasks, devices, sizes = job.tasks, _devices(placement), placement.sizes
        if not (type(sizes) is tuple and len(sizes) == len(tasks) == 1 and sizes[0] is requested(tasks[0])):
            sizes = _sizes(job, sizes) or list(map(requested, tasks))  # a plain request needs no check
        if tasks[0].elastic:
            tasks = _at_size(job, len(devices))
        self._check_devices(tasks, devices)
        try:
            return self.room.take(tasks, devices, sizes)
        except NoRoom as error:
            raise Illegal(self._no_room(error)) from error

    def resize(self, job: Job, holds: Sequence[Hold], resize: Resize) -> list[Hold]:
        """One new hold for each of the job's `holds`."""
        if not (sizes := _sizes(job, resize.sizes)):
            raise Illegal(f"it gave 0 sizes for {len(job.tasks)} tasks")
        resized = []
        for task, device, number, size, cards in holds:
            if math.ceil(sizes[task].gpu) != math.ceil(size.gpu):
                raise Illegal("a resize keeps a job on its GPUs. To change their number, migrate it")
            resized.append(Hold(task, device, number, sizes[task], cards))
        try:
            self.room.resize(holds, resized)
        except NoRoom as error:
            raise Illegal(f"growing to {self._no_room(error)}") from error
        return resized

    def migrate(
        self, job: Job, holds: Sequence[Hold], migrate: Migrate
    ) -> tuple[list[Hold], list[list[int]]]:
        """The new holds and, for each of the job's `holds`, the other devices that its instances go to."""
        held = {hold.task: hold.size for hold in holds}
        sizes = _sizes(job, migrate.sizes) or [
            held.get(i, requested(task)) for i, task in enumerate(job.tasks)
        ]
        tasks, devices = _still_running(job, holds, _devices(migrate))
        self._check_devices(tasks, devices)
        targets = iter(devices)
        moves = [[to for to in islice(targets, hold.number) if to != hold.device] for hold in holds]
        for hold, others in zip(holds, moves, strict=True):
            for other in dict.fromkeys(others):
                self._check_route(hold.device, other)
        staying = [hold._replace(number=hold.number - len(to)) for hold, to in zip(holds, moves, strict=True)]
        try:
            return self.room.move(staying, tasks, devices, sizes), moves
        except NoRoom as error:
            raise Illegal(self._no_room(error)) from error

    def rescale(self, job: Job, holds: Sequence[Hold], rescale: Rescale) -> tuple[list[Hold], list[int]]:
        """The new holds and, for each of the job's `holds`, how many of its instances give up their device."""
        if not job.tasks[0].elastic:
            raise Illegal("it is not elastic. Give it `min_instances` and `max_instances`")
        self._check_devices(tasks := _at_size(job, len(devices := _devices(rescale))), devices)
        wanted, staying = Counter(devices), []
        for hold in holds:
            staying.append(hold._replace(number=min(hold.number, wanted[hold.device])))
            wanted[hold.device] -= staying[-1].number
        try:
            moved = self.room.move(staying, tasks, devices, [holds[0].size])
        except NoRoom as error:
            raise Illegal(self._no_room(error)) from error
        return moved, [old.number - new.number for old, new in zip(holds, staying, strict=True)]

    def switch(self, action: Wake | Sleep, holding: Mask) -> list[int]:
        """The action's devices. Those that are `holding` a job cannot sleep."""
        for device in (devices := _devices(action)):
            if device not in range(len(self.devices)):
                raise Illegal(self._not_allowed(device))
            if isinstance(action, Sleep) and holding[device]:
                raise Illegal(f"the device {self.devices.name[device]} holds a job")
        return devices

    def _check_devices(self, tasks: Sequence[Task], devices: list[int]) -> None:
        start = 0
        for task in tasks:
            own = devices[start : (start := start + task.instances)]
            if (allowed := self._allowed.get(key := key_of(task.devices))) is None:
                allowed = self._allowed[key] = frozenset(task.devices.tolist())
            if not allowed.issuperset(own):
                raise Illegal(self._not_allowed(next(device for device in own if device not in allowed)))
        if start != len(devices):
            raise Illegal(f"it gave {len(devices)} devices for {start} instances")

    def _check_route(self, source: int, target: int) -> None:
        name, site = self.devices.name, self.devices.site
        if self.topology.route(site.item(source), site.item(target)) is None:
            raise Illegal(f"there is no route from {name[source]} to {name[target]}")

    def _not_allowed(self, device: int) -> str:
        if device not in range(len(self.devices)):
            return f"there is no device {device!r}"
        return f"its pools, GPU types, profile, item or input do not allow the device {self.devices.name[device]}"

    def _no_room(self, error: NoRoom) -> str:
        name, free = self.devices.name[error.device], Resources(*self.room.space.free[error.device])
        if not self.room.up[error.device]:
            return f"the device {name} is away"
        shares = np.round(
            self.room.space.cards[error.device, : int(self.devices.capacity[error.device, 2])], 3
        )
        cards = f", by GPU {shares.tolist()}" if error.size.gpu and len(shares) else ""
        return f"{error.number} × ({show(error.size)}) does not fit on {name}: free are {show(free)}{cards}"


def _at_size(job: Job, instances: int) -> tuple[Task, ...]:
    if (sizes := job.tasks[0].elastic) and instances not in sizes:
        raise Illegal(
            f"it gave {instances} devices, and the job may have {sizes[0]} to {sizes[-1]} instances"
        )
    return job.with_instances(instances).tasks


def _devices(action: Placement | Migrate | Rescale | Wake | Sleep) -> list[int]:
    try:
        return list(map(operator.index, action.devices))
    except TypeError as error:
        each = "" if isinstance(action, Wake | Sleep) else ", one for each instance"
        raise Illegal(f"its devices must be a list of whole numbers{each}") from error


def _still_running(job: Job, holds: Sequence[Hold], devices: list[int]) -> tuple[list[Task], list[int]]:
    """The tasks less their instances that have ended. Devices that were given for those too are dropped."""
    left = [sum(hold.number for hold in holds if hold.task == i) for i in range(len(job.tasks))]
    *firsts, instances = accumulate((task.instances for task in job.tasks), initial=0)
    if len(devices) == instances:
        devices = [
            device for first, n in zip(firsts, left, strict=True) for device in devices[first : first + n]
        ]
    return [task._replace(instances=n) for task, n in zip(job.tasks, left, strict=True)], devices


def _sizes(job: Job, given: Sequence[Resources] | None) -> list[Resources]:
    """Empty if none were given."""
    if given is None:
        return []
    if isinstance(given, Resources):
        raise Illegal("its sizes must be a list, with one sim.Resources for each task")
    try:
        if len(given) not in (0, len(job.tasks)):
            raise Illegal(f"it gave {len(given)} sizes for {len(job.tasks)} tasks")
        return list(map(_checked, job.tasks, given))
    except (TypeError, ValueError) as error:
        raise Illegal(error) from error


def _checked(task: Task, given: Resources) -> Resources:
    if given is task.request is requested(task):
        return given
    plain = type(given) is Resources and type(given[0]) is type(given[1]) is type(given[2]) is float
    cpu, memory, gpu = size = given if plain else Resources(*map(float, given))
    least = task.minimum
    if not (cpu + EPS >= least[0] and memory + EPS >= least[1] and gpu + EPS >= least[2] and min(size) >= 0):
        raise Illegal(
            f"({show(size)}) is below its minimum of ({show(least)}). cluster.legal() gives sizes that hold"
        )
    if gpu > 1 and not gpu.is_integer():
        raise Illegal(f"{gpu:g} GPUs is neither a share of one GPU nor whole GPUs")
    return size


def spanning_advice(job: Job, devices: Devices) -> str:
    """What to add to the reason for a rejection, if an instance is larger than any of its devices."""
    for task in (task for task in job.tasks if len(task.devices)):
        largest = devices.capacity[task.devices].max(axis=0)
        for key, asked, most in zip(("cores", "memory", "gpus"), task.request, largest, strict=True):
            if asked > most > 0:
                return f"; the workload key `span: {{{key}: {most:g}}}` spreads it over several"
    return ""


def shortage(job: Job, sizes: Sequence[Resources], space: Space) -> str | None:
    """Why a gang does not fit in `space`, or None if it does."""
    if space.pack(job, sizes):
        return None
    for task, size in zip(job.tasks, sizes, strict=True):
        if not len(task.devices):
            return "no device meets its pools, GPU types, profile, item and input's route"
        if (room := int(space.slots(size, task.devices).sum())) >= task.instances:
            continue
        if room:
            return f"there is room for {room} of its {task.instances} instances of ({show(size)})"
        for resource, unit in enumerate(UNITS):
            alone = Resources(*np.where(np.arange(3) == resource, size, 0.0))
            if size[resource] and not space.slots(alone, task.devices).any():
                return f"no device has room for {size[resource]:.4g} {unit}"
        return f"no device has room for ({show(size)}) at once"
    if job.tasks[0].barred_spans:
        return "it fits only on a number of nodes on which its profile has no throughput"
    return "its tasks fit one by one, but not together"
