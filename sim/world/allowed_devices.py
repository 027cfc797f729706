"""Where a workload's tasks may run, and how fast."""

from typing import TYPE_CHECKING

import numpy as np

from sim.model.arrays import Floats, Ints, Mask, read_only
from sim.model.device_sets import device_set, key_of
from sim.model.devices import Devices, gpu_types
from sim.model.job import Inputs, Job, Task
from sim.model.rounding import EPS
from sim.model.topology import Topology
from sim.world.items import Item
from sim.world.workload import Workload

if TYPE_CHECKING:
    import networkx as nx


class AllowedDevices:
    """Narrows a workload's pools by GPU type, by where an input can travel, or by any mask."""

    def __init__(self, workload: Workload, devices: Devices, topology: Topology, first_id: int) -> None:
        self.first_id = first_id
        self.workload, self.devices, self.topology = workload, devices, topology
        self.speed = read_only(devices.speed)
        self._sets = {key_of(workload.devices): workload.devices}
        self._found: dict[object, Ints] = {}
        self._speeds: dict[object, Floats] = {(): self.speed}

    def narrowed(self, devices: Ints, keep: Mask) -> Ints:
        """Equal sets are one shared array."""
        kept = device_set(devices[keep[devices]])
        return self._sets.setdefault(key_of(kept), kept)

    def with_gpu_types(self, types: str) -> Ints:
        if types not in self._found:
            wanted = gpu_types(types)
            self._found[types] = self.narrowed(
                self.workload.devices, np.isin(np.char.upper(self.devices.gpu_type), wanted)
            )
        return self._found[types]

    def with_inputs(self, job: Job, inputs: Inputs) -> Job:
        """The job with these inputs, less the devices that they have no route to."""
        return job._replace(
            inputs=inputs, tasks=tuple(self._within_reach(task, inputs) for task in job.tasks)
        )

    def with_item(self, job: Job, item: Item) -> Job:
        """The job less the devices whose cache is too small for its item, or that have no route from it."""
        tasks = []
        for task in job.tasks:
            if (key := (key_of(task.devices), item)) not in self._found:
                self._found[key] = self.narrowed(task.devices, self.devices.cache + EPS >= item.gb)
            task = task._replace(devices=self._found[key])
            tasks.append(self._within_reach(task, ((item.site, item.gb),) * (item.site >= 0)))
        return job._replace(tasks=tuple(tasks))

    def with_way_back(self, job: Job, sites: Ints) -> Job:
        """The job less the devices from which its output could not reach all of these `sites`."""
        tasks = []
        for task in job.tasks:
            if (key := (key_of(task.devices), sites.tobytes())) not in self._found:
                back = np.isfinite(sum(self.topology.return_s(site, 0.0, 0.0) for site in sites.tolist()))
                self._found[key] = self.narrowed(task.devices, back[self.devices.site])
            tasks.append(task._replace(devices=self._found[key]))
        return job._replace(tasks=tuple(tasks))

    def _within_reach(self, task: Task, inputs: Inputs) -> Task:
        devices = task.devices
        for site, _ in inputs:
            if (key := (key_of(devices), site)) not in self._found:
                reached = np.isfinite(self.topology.latency_s(site))
                self._found[key] = self.narrowed(devices, reached[self.devices.site])
            devices = self._found[key]
        return task if devices is task.devices else task._replace(devices=devices)

    def speeds(self, graph: "nx.DiGraph[str]", stage: str) -> Floats:
        if (key := tuple(graph.nodes[stage]["speeds"].items())) not in self._speeds:
            speeds = self.devices.speed.copy()
            for kind, speed in key:
                speeds[self.devices.kind == kind] = speed
            self._speeds[key] = read_only(speeds)
        return self._speeds[key]
