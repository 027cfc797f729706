"""Pods and nodes, as the API server's JSON gives them, and the resources that they declare."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from kubernetes.utils import parse_quantity

from sim.model.job import Resources

Json = dict[str, Any]
Amounts = Counter[str]
"""Thousandths of each resource's own unit, as whole numbers, so that sums are exact."""
GPU = "nvidia.com/gpu"
PREFIX = "continuum-sim/"
"""Of our labels and annotations."""
_UNITS = {"cpu": 1000, "memory": 1000 * 2**30, GPU: 1000}
"""Amounts in a core, a GB and a GPU."""
_GRAINS = {"cpu": (1, "m"), "memory": (1000 * 2**20, "Mi")}
"""What we round a request to."""
_ASSUMED = {"cpu": "100m", "memory": "200Mi"}
"""What kube-scheduler scores a container as requesting, where it names no amount."""


def amounts(quantities: Mapping[str, str] | None) -> Amounts:
    return Counter(
        {name: math.ceil(parse_quantity(text) * 1000) for name, text in (quantities or {}).items()}
    )


def as_resources(given: Amounts) -> Resources:
    return Resources(*(given[name] / unit for name, unit in _UNITS.items()))


def total(parts: Iterable[Amounts]) -> Amounts:
    whole: Amounts = Counter()
    for part in parts:
        whole.update(part)
    return whole


def _requests(owner: Json) -> Amounts:
    return amounts(owner.get("resources", {}).get("requests"))


def _granted(status: Json) -> Amounts:
    """What a kubelet has given to a container or a pod."""
    return _requests(status) | amounts(status.get("allocatedResources"))


def _guaranteed(spec: Json) -> bool:
    """The QoS class in which every container requests its limits, of both CPU and memory."""
    return all(
        0 < _requests(container)[name] == amounts(container["resources"].get("limits"))[name]
        for container in (*spec["containers"], *spec.get("initContainers", ()))
        for name in _GRAINS
    )


class Node:
    def __init__(self, json: Json) -> None:
        self.name: str = json["metadata"]["name"]
        self.labels: dict[str, str] = json["metadata"].get("labels", {})
        self.spec: Json = json.get("spec", {})
        self.allocatable = amounts(json.get("status", {}).get("allocatable"))


class Pod:
    def __init__(self, json: Json) -> None:
        self.json, self.metadata, self.spec = json, json["metadata"], json["spec"]
        self.status: Json = json.get("status", {})
        self.uid, self.namespace, self.name = (self.metadata[key] for key in ("uid", "namespace", "name"))
        self.labels: dict[str, str] = self.metadata.get("labels", {})
        self.created = datetime.fromisoformat(self.metadata["creationTimestamp"]).timestamp()
        self.node: str = self.spec.get("nodeName") or self.status.get("nominatedNodeName", "")
        """Where it is bound, or where its scheduler is making room for it."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def waits_for(self, scheduler: str) -> bool:
        mine = self.spec.get("schedulerName") == scheduler
        return mine and not self.spec.get("nodeName") and "deletionTimestamp" not in self.metadata

    def condition(self, kind: str) -> Json:
        return next((each for each in self.status.get("conditions", ()) if each["type"] == kind), {})

    @cached_property
    def declared(self) -> Amounts:
        """What a kubelet counts for it, including its one place among the node's pods."""
        return self._whole(self._container_holds)

    @cached_property
    def assumed(self) -> Resources:
        """What counts in a node's score beyond the `allocation`, for containers that lack a request."""
        scored = self._whole(lambda each: Counter({**amounts(_ASSUMED), **self._container_holds(each)}))
        return Resources(
            *(max(a - b, 0.0) for a, b in zip(as_resources(scored), self.allocation, strict=True))
        )

    def _whole(self, holds: Callable[[Json], Amounts]) -> Amounts:
        """What the pod takes, given what each container `holds`."""
        sidecars: Amounts = Counter()
        starting: Amounts = Counter()
        for container in self.spec.get("initContainers", ()):
            starting |= sidecars + holds(container)  # one at a time, beside the sidecars before it
            if container.get("restartPolicy") == "Always":
                sidecars += holds(container)
        whole = starting | sidecars + total(map(holds, self.spec["containers"]))
        overhead, own = amounts(self.spec.get("overhead")), _requests(self.spec)
        held = self._held(own, _granted(self.status) - overhead)
        return Counter({**whole, **{name: held[name] for name in own}, "pods": 1000}) + overhead

    def _container_holds(self, container: Json) -> Amounts:
        statuses = (*self.status.get("containerStatuses", ()), *self.status.get("initContainerStatuses", ()))
        status: Json = next((each for each in statuses if each["name"] == container["name"]), {})
        return self._held(_requests(container), _granted(status))

    def _held(self, asked: Amounts, granted: Amounts) -> Amounts:
        """During a resize, the larger of the old and the new. The old, if the kubelet will never grant the new."""
        # Before Kubernetes 1.33 it was a field, and not a condition.
        if (
            granted
            and self.condition("PodResizePending").get("reason", self.status.get("resize")) == "Infeasible"
        ):
            return granted
        return Counter({name: max(asked[name], granted[name]) for name in {**asked, **granted}})

    @property
    def request(self) -> Resources:
        return as_resources(self.declared)

    @cached_property
    def allocation(self) -> Resources:
        """What it declares or, if that is more, what a policy set aside for it when it was bound."""
        notes = self.metadata.get("annotations", {})
        try:
            noted = amounts({name: notes.get(f"{PREFIX}allocated-{name}", "0") for name in _GRAINS})
            return as_resources(self.declared | noted)
        except (ValueError, ArithmeticError):  # anyone may edit an annotation
            return self.request

    @property
    def resizable(self) -> bool:
        """A resize may not change the QoS class, and limits stay as they are. That leaves Burstable pods."""
        return self.status.get("qosClass") == "Burstable" and not self.spec.get("resources")

    def resized(self, size: Resources) -> "Pod":
        """With its containers' requests scaled alike, to declare up to `size` within their limits."""
        json = copy.deepcopy(self.json)
        sidecars = [c for c in self.spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
        fixed = total(map(_requests, sidecars)) + amounts(self.spec.get("overhead"))
        scaled = total(map(_requests, self.spec["containers"]))
        for name, (grain, suffix) in _GRAINS.items():
            if (wanted := round(getattr(size, name) * _UNITS[name])) == self.declared[name]:
                continue
            for container in json["spec"]["containers"]:
                if share := _requests(container)[name]:
                    grains = max((wanted - fixed[name]) * share // scaled[name] // grain, 1)
                    requests, limits = (container["resources"].get(key, {}) for key in ("requests", "limits"))
                    over = name in limits and grains * grain > amounts(limits)[name]
                    requests[name] = limits[name] if over else f"{grains}{suffix}"
        if _guaranteed(json["spec"]):
            self._keep_burstable(json["spec"]["containers"])
        return Pod(json)

    def _keep_burstable(self, containers: list[Json]) -> None:
        """Take one of the requests that were raised to their limits, and stop it just short."""
        for name, (grain, suffix) in _GRAINS.items():
            for old, new in zip(self.spec["containers"], containers, strict=True):
                if (was := _requests(old)[name]) < (limit := _requests(new)[name]):
                    grains = (limit - 1) // grain
                    below = (
                        f"{grains}{suffix}" if grains * grain > was else old["resources"]["requests"][name]
                    )
                    new["resources"]["requests"][name] = below
                    return

    def placed(self, node: str, annotations: Mapping[str, str]) -> "Pod":
        """As it will be once it is bound."""
        metadata = self.metadata | {"annotations": self.metadata.get("annotations", {}) | dict(annotations)}
        return Pod(self.json | {"metadata": metadata, "spec": self.spec | {"nodeName": node}})


def quantities(size: Resources) -> dict[str, str]:
    """CPU and memory as Kubernetes writes them, rounded down like a resized request."""
    return {
        name: f"{round(getattr(size, name) * _UNITS[name]) // grain}{suffix}"
        for name, (grain, suffix) in _GRAINS.items()
    }
