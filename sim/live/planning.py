"""One round: a snapshot of the cluster, shown to a fresh scheduler as the engine would show it."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sim.errors import PluginError
from sim.live.constraints import Occupancy, unsupported
from sim.live.objects import GPU, PREFIX, Node, Pod, quantities
from sim.live.policy import LivePolicy
from sim.live.scoring import LiveCluster
from sim.model.actions import Placement
from sim.model.allocations import Allocations
from sim.model.arrays import Floats, Ints, read_only
from sim.model.device_sets import device_set
from sim.model.job import SMALLEST_SHARE, Hold, Job, Resources, Running, Task
from sim.model.space import Space
from sim.scheduling.caller import Caller
from sim.scheduling.cluster import Outlook
from sim.scheduling.notes import Changes, Notes
from sim.scheduling.part import Queue
from sim.scheduling.rules import Illegal, Rules, refusal, shortage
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


class Bound(NamedTuple):
    """The pods that are on nodes, as a scheduler's running jobs."""

    pods: list[Running]

    def running(self) -> list[Running]:
        return sorted(self.pods, key=lambda pod: pod.start_s)

    def running_one(self, job: int) -> Running | None:
        return None  # nothing is resized or moved here

    def predicted_again(self, job: Job, now: float) -> Job:
        return job  # each round predicts afresh

    def is_leaving(self, job: int) -> bool:
        return False

    def vacating(self) -> list[Hold]:
        return []

    def ran_s(self, job: int, now: float) -> float:
        return next((now - pod.start_s for pod in self.pods if pod.job.id == job), 0.0)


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

    def cause(self, pod: Pod) -> str:
        """The reason in the condition of a pod that is `left`. Autoscalers add nodes for `Unschedulable`."""
        if unsupported(pod):
            return "Unsupported"
        fits = any(self._occupancy.admits(pod, node) for node in self._nodes)
        return "HeldByPolicy" if fits else "Unschedulable"

    def _leave(self, pod: Pod, why: str) -> None:
        self._waiting.remove(pod)
        self.left[pod] = why

    def _ask(self) -> None:
        """Call the scheduler, until it is done or has used up something that its view does not show."""
        policy, notes = self._policy, Notes(explaining=True)
        (room, cluster), (pods, jobs) = self._views(notes), self._jobs()
        rules, before = Rules(self._devices, policy.topology, room), len(self.choices)
        if not jobs:
            return
        caller, queue = Caller(policy.scheduler.build(), policy.label), Queue(jobs)
        caller.setup(cluster)
        for placement in caller.actions(queue, cluster, Changes(queue.arrived)):
            assert isinstance(placement, Placement)  # a policy that revises has been refused
            if (job := jobs.pop(placement.job.id, None)) is None:
                raise refusal(policy.label, placement, self._now, "it is not waiting")
            if why := self._accept(pods[job.id], job, placement, rules, cluster):
                if len(self.choices) == before:  # a new view would lead to the same choice
                    self._leave(pods[job.id], why)
                return
        for job in jobs.values():
            why = notes.reasons.get(job.id) or shortage(job, [job.tasks[0].minimum], room.space)
            self._leave(pods[job.id], why or "the policy holds it back")
        self.call_at = notes.next_call_s + policy.epoch

    def _accept(
        self, pod: Pod, job: Job, placement: Placement, rules: Rules, cluster: LiveCluster
    ) -> str | None:
        """Take a placement's room, or say why a kubelet would refuse it."""
        task = job.tasks[0]
        try:
            # It is first checked as the engine would, which knows no pods that must keep their requests.
            least = task._replace(minimum=task.request.scaled(0))
            (hold,) = rules.place(job._replace(tasks=(least,)), placement)
        except Illegal as error:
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
        self.choices.append(Choice(pod, resized, node.name, size, annotations, cluster.reason(placement)))
        placed = resized.placed(node.name, annotations)
        self._occupancy.add(placed)
        cluster.assumed[hold.device] += placed.assumed
        self._waiting.remove(pod)
        return None

    def _views(self, notes: Notes) -> tuple[Allocations, LiveCluster]:
        devices, index = self._devices, {node.name: i for i, node in enumerate(self._nodes)}
        room, use, assumed = (
            Allocations(devices),
            np.zeros_like(devices.capacity),
            np.zeros_like(devices.capacity),
        )
        present, running = [pod for pod in self._occupancy.pods if pod.node in index], []
        for number, (pod, key) in enumerate(zip(present, self._policy.keys(present).tolist(), strict=True)):
            device = index[pod.node]
            use[device] += pod.request
            assumed[device] += pod.assumed
            job = self._job(pod, len(self._waiting) + number, key, pod.request, self._everywhere)
            started = pod.status.get("startTime")
            start_s = (
                datetime.fromisoformat(started).timestamp() - self._policy.epoch if started else self._now
            )
            running.append(Running(job, start_s, [room.occupy(device, pod.allocation)]))
        monitoring, policy = Declared(np.minimum(use, devices.capacity), self._step_s), self._policy
        cluster = LiveCluster(
            devices,
            policy.topology,
            room,
            monitoring,
            Bound(running),
            notes,
            policy.scenario.enforcement,
            {},
            seed=policy.scenario.seeds[0],
        )
        cluster.now, cluster.assumed = self._now, assumed
        return room, cluster

    def _jobs(self) -> tuple[list[Pod], dict[int, Job]]:
        """The waiting pods, and as jobs by their place in that list those that some node could take."""
        pods, jobs, empty = list(self._waiting), {}, Space.empty(self._devices)
        for number, (pod, key) in enumerate(zip(pods, self._policy.keys(pods).tolist(), strict=True)):
            objections = [self._objection(pod, node) for node in self._nodes]
            allowed = device_set(np.flatnonzero([why is None for why in objections]))
            job = self._job(pod, number, key, self._minimum(pod), allowed)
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
        names, priority = (pod.namespace, family(pod.name)), float(pod.spec.get("priority", 0))
        return Job(number, self._policy.workload, submit_s, (task,), *names, key=key, priority=priority)
