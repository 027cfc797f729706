"""C3-MATCH as its authors ran it: a count of stages per device and level, all planned at submission."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from schedulers.c3_match.matching import match_by_count
from sim import Cluster, Floats, Job, Mask, Queue, Task, Waitlist


def level(job: Job) -> int:
    return int(job.workflow.graph.nodes[job.tasks[0].role]["level"]) if job.workflow else 0


def rank_by_transfer(transfer_s: Sequence[Floats], sign: int) -> Callable[[int, int], tuple[float, int]]:
    """How a device ranks a stage: by transfer time, to the authors' four places, and then by arrival."""
    return lambda stage, device: (sign * round(transfer_s[stage].item(device), 4), stage)


class Stage(NamedTuple):
    job: Job
    """The job that it was first seen with: itself, or the first stage of its workflow."""
    task: Task

    @property
    def key(self) -> tuple[int, str]:
        return (self.job.workflow.id if self.job.workflow else self.job.id), self.task.role


class Plan:
    def __init__(self, capacity: int, sign: int, cluster: Cluster) -> None:
        self.capacity, self.sign = capacity, sign
        self.devices: dict[tuple[int, str], int] = {}
        self._seen: set[int] = set()
        self._online: Mask | None = None
        self._vacant = cluster.vacant()

    def extend(self, arrived: Sequence[Job], cluster: Cluster) -> None:
        """Plan the jobs and workflows that are new. Independent jobs are a single level."""
        levels: dict[int, list[Stage]] = {}
        for job in arrived:
            if job.workflow is None and len(job.tasks) == 1:
                levels.setdefault(0, []).append(Stage(job, job.tasks[0]))
            elif job.workflow and job.workflow.id not in self._seen:
                self._seen.add(job.workflow.id)
                for name, task in job.workflow.tasks.items():
                    levels.setdefault(job.workflow.graph.nodes[name]["level"], []).append(Stage(job, task))
        for _, stages in sorted(levels.items()):
            self._play(stages, cluster)

    def take(self, job: Job, cluster: Cluster) -> Mask | None:
        """The planned device. A job with none that it can use, or one that was killed, may go anywhere."""
        device = self.devices.pop(Stage(job, job.tasks[0]).key, None)
        if device is None or job.kills or not cluster.online[device] or device not in job.tasks[0].devices:
            return None
        return np.asarray(np.arange(len(cluster)) == device)

    def free_stranded(self, waitlist: Waitlist, queue: Queue, cluster: Cluster) -> None:
        """Once a device has gone, let the jobs that wait for it go anywhere."""
        online, before = cluster.online, self._online
        self._online = online
        if before is not None and not (before & ~online).any():
            return
        unplanned = {job.id: job for job in queue}
        for waiting in list(waitlist.take()):
            stranded = not online[waiting.job.tasks[0].devices].any()
            waitlist.add(waiting._replace(job=unplanned[waiting.job.id]) if stranded else waiting)

    def _play(self, stages: list[Stage], cluster: Cluster) -> None:
        """Stages that no device has a place for play again among themselves."""
        wishes = {stage.key: self._wishes(stage.task, cluster) for stage in stages}
        transfer_s = {stage.key: self._transfer_s(stage, cluster) for stage in stages}
        left = [key for key in wishes if wishes[key]]
        while left:
            rank = rank_by_transfer([transfer_s[key] for key in left], self.sign)
            matching = match_by_count([wishes[key] for key in left], rank, self.capacity)
            self.devices |= {left[index]: device for index, device in matching.items()}
            left = [key for index, key in enumerate(left) if index not in matching]

    def _wishes(self, task: Task, cluster: Cluster) -> list[int]:
        """The devices that could hold all of it, by run time. Ties keep the devices' order."""
        able = self._vacant.slots(task.request, task.devices) >= task.instances
        devices = task.devices[able & cluster.online[task.devices]]
        run_s = (task.duration_request != 0) / task.speeds[devices]
        return list(devices[np.argsort(run_s, kind="stable")].tolist())

    def _transfer_s(self, stage: Stage, cluster: Cluster) -> Floats:
        """On idle links, since the plan is made before anything travels."""
        if (workflow := stage.job.workflow) is None:
            return cluster.transfer_s(stage.job.inputs, busy=False)
        name, graph = stage.task.role, workflow.graph
        hosts = [
            (self.devices.get((workflow.id, earlier)), edge["gb"])
            for earlier, edge in graph.pred[name].items()
        ]
        inputs = [(int(cluster.site[host]), gb) for host, gb in hosts if host is not None]
        inputs += [] if workflow.origin is None else [(workflow.origin, graph.nodes[name]["input"])]
        return cluster.transfer_s(tuple((site, gb) for site, gb in inputs if gb), busy=False)
