"""One round: a snapshot of the cluster, shown to a fresh scheduler as the engine would show it."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sim.errors import PluginError
from sim.guard import blame
from sim.live.constraints import Occupancy, unsupported
from sim.live.objects import GPU, PREFIX, Node, Pod, quantities
from sim.live.policy import LivePolicy
from sim.model.arrays import Floats, Ints, read_only
from sim.model.job import SMALLEST_SHARE, Hold, Job, Placement, Resources, Running, Task
from sim.model.space import Space
from sim.scheduling.cluster import Cluster, Outlook
from sim.scheduling.rules import Illegal, Rules, shortage
from sim.scheduling.scheduler import Queue
from sim.traces.readers.history import family

SIZED = ("cpu", "memory", GPU)
"""The resources that a policy sees and packs."""


class Choice(NamedTuple):
    pod: Pod
    resized: Pod
    """The pod with the requests that it should be bound with."""
    node: str
    size: Resources
    annotations: dict[str, str]
    reason: str


class Declared:
    """Stands in for monitoring: pods use what they request, and nodes have no owner."""

    def __init__(self, use: Floats, step_s: float) -> None:
        self._use, self.step_s = read_only(use), step_s

    def use(self) -> Floats:
        return self._use

    def owner_load(self, steps: int) -> Floats:
        return np.zeros((len(self._use), steps, 2))

    def outlook(self, devices: Ints) -> Outlook:
        idle = np.zeros((len(devices), 1), np.float32)
        return Outlook(idle[:, :, None].copy(), idle, np.ones(1), self.step_s)

    def reserved(self) -> Floats:
        return np.zeros(len(self._use))


class Plan:
    """Where the `waiting` pods should go: `choices` in the policy's order, and why the rest are `left`."""

    def __init__(
        self,
        policy: LivePolicy,
        nodes: Sequence[Node],
        others: Iterable[Pod],
        waiting: Sequence[Pod],
        resizable: Container[str],
        now: float,
        step_s: float,
    ) -> None:
        self.choices: list[Choice] = []
        self.left: dict[Pod, str] = {}
        self.call_at = math.inf
        """When the scheduler wants to be asked again."""
        self._policy, self._resizable, self._now, self._step_s = policy, resizable, now - policy.epoch, step_s
        # A node that has not yet said what it has is no device.
        usable = [
            n
            for n in nodes
            if policy.pool(n) in policy.pools and n.allocatable["cpu"] and n.allocatable["memory"]
        ]
        self._nodes = sorted(usable, key=lambda node: (policy.pools.index(policy.pool(node)), node.name))
        self._occupancy = Occupancy(nodes, sorted(others, key=lambda pod: pod.created))
        self._waiting = sorted(waiting, key=lambda pod: (-pod.spec.get("priority", 0), pod.created, str(pod)))
        for pod in list(self._waiting):
            if constraint := unsupported(pod):
                self._leave(pod, f"it has {constraint}, which this scheduler does not support")
            elif pod.spec.get("schedulingGates"):
                self._leave(pod, "it has scheduling gates")
            elif not self._nodes:
                self._leave(pod, f"there is no node in the pools {', '.join(policy.pools)}")
        policy.predict(self._waiting)
        if self._waiting:
            self._devices = policy.devices(self._nodes)
            self._speeds = read_only(self._devices.speed)
            self._everywhere = read_only(np.arange(len(self._nodes)))
        while self._waiting:
            self._ask()

    def _leave(self, pod: Pod, why: str) -> None:
        self._waiting.remove(pod)
        self.left[pod] = why

    def _ask(self) -> None:
        """Call the scheduler, until it is done or has used up something that its view does not show."""
        policy, (space, cluster) = self._policy, self._views()
        pods, jobs = self._jobs()
        rules, before = Rules(self._devices, space), len(self.choices)
        if not jobs:
            return
        with blame(policy.label, "to schedule"):
            for placement in policy.scheduler.build().schedule(Queue(jobs), cluster) or ():
                if not isinstance(placement, Placement) or not isinstance(placement.job, Job):
                    raise PluginError(
                        f"{policy.label} must yield sim.Placement(job, devices), but gave {placement!r:.60}."
                    )
                if (job := jobs.pop(placement.job.id, None)) is None:
                    raise PluginError(f"{policy.label} placed job {placement.job.id}, which is not waiting.")
                if why := self._accept(pods[job.id], job, placement, rules):
                    if len(self.choices) == before:  # a new view would lead to the same choice
                        self._leave(pods[job.id], why)
                    return
        for job in jobs.values():
            why = cluster._reasons.get(job.id) or shortage(job, [job.tasks[0].minimum], space)
            self._leave(pods[job.id], why or "the policy holds it back")
        self.call_at = cluster._call_at + policy.epoch

    def _accept(self, pod: Pod, job: Job, placement: Placement, rules: Rules) -> str | None:
        """Take a placement's room, or say why a kubelet would refuse it."""
        task = job.tasks[0]
        try:
            # It is first checked as the engine would, which knows no pods that must keep their requests.
            least = task._replace(minimum=task.request.scaled(0))
            (hold,) = rules.hold(job._replace(tasks=(least,)), placement)
        except (Illegal, TypeError, ValueError) as error:
            raise PluginError(f"{self._policy.label} placed {pod} illegally: {error}.") from error
        node, size = self._nodes[hold.device], Resources(*map(max, hold.size, task.minimum))
        resized = pod.resized(size) if pod.uid in self._resizable else pod
        if lacking := self._occupancy.lacking(resized, node):
            return f"the policy chose {node.name}, which lacks {', '.join(lacking)} for its requests"
        notes = {f"allocated-{name}": text for name, text in quantities(size).items()}
        if task.predictions:
            first = next(iter(task.predictions.values()))
            notes |= {f"predicted-{name}": text for name, text in quantities(first.size).items()}
        annotations = {PREFIX + name: text for name, text in notes.items()}
        self.choices.append(Choice(pod, resized, node.name, size, annotations, placement.reason))
        self._occupancy.add(resized.placed(node.name, annotations))
        self._waiting.remove(pod)
        return None

    def _views(self) -> tuple[Space, Cluster]:
        devices, index = self._devices, {node.name: i for i, node in enumerate(self._nodes)}
        space, use = Space.empty(devices), np.zeros_like(devices.capacity)
        present, running = [pod for pod in self._occupancy.pods if pod.node in index], []
        for number, (pod, key) in enumerate(zip(present, self._policy.keys(present).tolist(), strict=True)):
            device, size = index[pod.node], pod.allocation
            cards = np.flatnonzero(space.cards[device])[: int(size.gpu)]
            space.free[device], space.cards[device, cards] = np.maximum(space.free[device] - size, 0), 0
            use[device] += pod.request
            job = self._job(pod, len(self._waiting) + number, key, pod.request, self._everywhere)
            started = pod.status.get("startTime")
            start_s = (
                datetime.fromisoformat(started).timestamp() - self._policy.epoch if started else self._now
            )
            running.append(
                Running(job, start_s, [Hold(0, device, 1, size, sum(1 << int(card) for card in cards))])
            )
        running.sort(key=lambda run: run.start_s)
        monitoring = Declared(np.minimum(use, devices.capacity), self._step_s)
        cluster = Cluster(
            devices, self._policy.topology, space, monitoring, running.copy, self._policy.scenario.enforcement
        )
        cluster.now, cluster.explaining = self._now, True
        return space, cluster

    def _jobs(self) -> tuple[list[Pod], dict[int, Job]]:
        """The waiting pods, and as jobs by their place in that list those that some node could take."""
        pods, jobs, empty = list(self._waiting), {}, Space.empty(self._devices)
        shared: dict[bytes, Ints] = {}  # like jobs must share one array of devices, as in the engine
        for number, (pod, key) in enumerate(zip(pods, self._policy.keys(pods).tolist(), strict=True)):
            objections = [self._objection(pod, node) for node in self._nodes]
            allowed = read_only(np.flatnonzero([why is None for why in objections]))
            job = self._job(
                pod, number, key, self._minimum(pod), shared.setdefault(allowed.tobytes(), allowed)
            )
            counts = ", ".join(f"{n} {why}" for why, n in Counter(filter(None, objections)).most_common())
            if not len(allowed):
                self._leave(pod, f"no node can take it: {counts}")
            elif why := shortage(job, [pod.request], empty):
                self._leave(pod, f"{why}, even when empty" + (f", apart from {counts}" if counts else ""))
            else:
                jobs[number] = job
        return pods, jobs

    def _objection(self, pod: Pod, node: Node) -> str | None:
        unseen = [name for name in self._occupancy.lacking(pod, node) if name not in SIZED]
        return self._occupancy.objection(pod, node) or (f"out of {unseen[0]}" if unseen else None)

    def _minimum(self, pod: Pod) -> Resources:
        """No policy can give a pod less than it will declare. So what fits by allocation fits by request."""
        if pod.uid not in self._resizable:
            return pod.request
        return Resources(*map(min, pod.resized(pod.request.scaled(SMALLEST_SHARE)).request, pod.request))

    def _job(self, pod: Pod, number: int, key: int, minimum: Resources, devices: Ints) -> Job:
        task = Task("", 1, pod.request, minimum, devices, self._speeds, math.nan, self._policy.predicted(pod))
        submit_s = pod.created - self._policy.epoch
        return Job(number, self._policy.workload, submit_s, (task,), pod.namespace, family(pod.name), key=key)
