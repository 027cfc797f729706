"""A scenario's policy made ready for a real cluster: nodes as devices, and pods as jobs."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError, suggest
from sim.live.objects import PREFIX, Node, Pod, as_resources
from sim.model.arrays import Ints
from sim.model.columns import Columns
from sim.model.devices import Devices
from sim.model.draws import keys
from sim.model.job import Prediction
from sim.model.trace import with_defaults
from sim.plugins.spec import PluginSpec
from sim.prediction.calibrated import Calibrated
from sim.scenario.pools import Pool
from sim.scenario.schema import Scenario
from sim.scenario.sources import AnyWorkload, EdgeTasks, PodHistory, Workflows
from sim.scheduling.caller import Caller
from sim.scheduling.part import wants
from sim.simulation.training import fit_predictor
from sim.traces.generators.arrivals import sample
from sim.traces.readers.history import family
from sim.traces.sources import machines_source, trace_source
from sim.world import workload as workloads
from sim.world.continuum import build_devices
from sim.world.network import build_topology

T = TypeVar("T")
POOL_LABEL = f"{PREFIX}pool"
Predicted = Mapping[float | None, Prediction]


class LivePolicy:
    def __init__(self, scenario: Scenario, policy: str | None, workload: str | None) -> None:
        """Pods count as jobs of `workload`, whose whole trace the predictor is trained on."""
        name, chosen = _choose("policy", policy, scenario.policies)
        self.scheduler, self.label = chosen.scheduler, f"{chosen.scheduler} of policy '{name}'"
        for spec in (chosen.scheduler, chosen.predictor):
            if spec and spec.build().oracle:
                raise ContinuumError(f"{spec} is an oracle, and a real cluster does not show the future.")
        if Caller(chosen.scheduler.build(), self.label).interests.revises:
            raise ContinuumError(
                f"{self.label} preempts, resizes or migrates running jobs, which `continuum kube` cannot carry out. "
                "Choose a policy that only places: one without `revise`, and not `preemptive`."
            )
        needs_workload = (
            workload or (chosen.predictor and not chosen.predictor.saved) or len(scenario.workloads) == 1
        )
        self.workload, source = (
            _choose("workload", workload, scenario.workloads) if needs_workload else ("pods", None)
        )
        if not scenario.pools:
            scenario = scenario.model_copy(update={"pools": {"nodes": Pool(cores=1, memory=1)}, "links": ()})
        self.scenario, self.topology = scenario, build_topology(scenario)
        self.pools = list(source.pools if source and source.pools else scenario.pools)
        machines = {
            name: machines_source(pool).load() for name, pool in scenario.pools.items() if pool.source
        }
        self._simulated = build_devices(scenario, machines, self.topology)
        self._capacity = np.round(
            self._simulated.capacity[np.isin(self._simulated.pool, self.pools)].mean(axis=0), 9
        )
        self.epoch = time.time()
        """When the plugins' clock shows 0. As in a run, all training tasks have ended by then."""
        self._asked = wants(self.scheduler.build()).quantiles
        self._predictor = chosen.predictor and self._train(chosen.predictor, source)
        self._predicted: dict[str, Predicted] = {}

    def _train(self, spec: PluginSpec, source: AnyWorkload | None) -> Calibrated:
        if spec.saved or source is None:
            # With no history, and no outcomes to come, there is nothing to calibrate on.
            return fit_predictor(replace(spec, calibrate=False), self._asked, pd.DataFrame({"id": []}))[0]
        if isinstance(source, EdgeTasks | Workflows):
            trace = sample(source)
        else:
            trace = trace_source(source, self.scenario.seeds[0]).load()
        ids = keys(0, "history", np.arange(len(trace.tasks)))
        tasks = workloads.finished(trace.tasks.assign(**trace.outcomes()), ids, self._capacity)
        last_s = float(tasks["ended_s"].max())
        tasks[["submit_s", "ended_s"]] -= last_s
        if isinstance(source, PodHistory):  # its times are real ones, so the hour of day carries over
            self.epoch = min(last_s, self.epoch)
        return fit_predictor(spec, self._asked, tasks)[0]

    def pool(self, node: Node) -> str:
        """The pool that the node's label names, else the workload's first."""
        named = node.labels.get(POOL_LABEL, "")
        return named if named in self.scenario.pools else self.pools[0]

    def devices(self, nodes: Sequence[Node]) -> Devices:
        """Each node has its own size, and the tier, speed, kind, site and GPUs' type of its pool."""
        pools, first = np.unique(self._simulated.pool, return_index=True)
        rows = first[np.searchsorted(pools, [self.pool(node) for node in nodes])]
        alike = Devices(
            **{field.name: getattr(self._simulated, field.name)[rows] for field in fields(Devices)}
        )
        capacity = np.array([as_resources(node.allocatable) for node in nodes])
        return replace(
            alike,
            name=np.array([node.name for node in nodes]),
            capacity=np.minimum(capacity, [np.inf, np.inf, limits.CARDS]),
            overcommit=np.ones(len(nodes)),
            has_owner=np.zeros(len(nodes), bool),
        )

    def keys(self, pods: Iterable[Pod]) -> Ints:
        return keys(self.scenario.seeds[0], "pod", np.array([pod.uid for pod in pods], object))

    def predict(self, waiting: Sequence[Pod]) -> None:
        """Each pod is predicted once, when it is first seen, as a job is when it arrives."""
        new = [pod for pod in waiting if pod.uid not in self._predicted]
        if not (self._predictor and new):
            return
        tasks = pd.DataFrame(
            [pod.request for pod in new], columns=["cpu_request", "memory_request", "gpu_request"]
        )
        tasks = tasks.assign(
            job=[str(pod) for pod in new],
            submit_s=[max(pod.created - self.epoch, 0.0) for pod in new],
            user=[pod.namespace for pod in new],
            group=[family(pod.name) for pod in new],
        )
        made, _ = self._predictor.predict(
            Columns.of(workloads.submitted(with_defaults(tasks), self.keys(new), self._capacity))
        )
        self._predictor.forget(self.keys(new).tolist())
        for pod, levels in zip(new, made.tolist(), strict=True):
            self._predicted[pod.uid] = dict(zip(self._asked, map(Prediction._make, levels), strict=True))

    def predicted(self, pod: Pod) -> Predicted | None:
        """For a pod that we did not see waiting, its request stands in."""
        if self._predictor is None:
            return None
        return self._predicted.get(pod.uid) or dict.fromkeys(
            self._asked, Prediction(*pod.request, np.nan, np.nan)
        )

    def forget_all_but(self, uids: set[str]) -> None:
        self._predicted = {uid: made for uid, made in self._predicted.items() if uid in uids}


def _choose(kind: str, name: str | None, options: Mapping[str, T]) -> tuple[str, T]:
    if name is None and len(options) == 1:
        return next(iter(options.items()))
    if name is None:
        raise ContinuumError(
            f"Say which {kind} of the scenario to use, with --{kind}. {suggest('', options)}"
        )
    if name not in options:
        raise ContinuumError(f"There is no {kind} '{name}'. {suggest(name, options)}")
    return name, options[name]
