"""C3-MATCH's queue time: a workflow's stage may wait for a faster device that other stages fill."""

import math

import numpy as np

from schedulers.shared.measures import expected_s, there_and_back_s
from sim import Cluster, Floats, Placement


class DeviceQueues:
    """When each device could take its next stage."""

    def __init__(self, busy_links: bool, cluster: Cluster) -> None:
        self._busy_links, self._vacant = busy_links, cluster.vacant()
        self.ends: dict[int, tuple[int, float]] = {}
        """Each running stage's device and expected end."""
        self._limits: dict[int, float] = {}
        """When each queueing stage would have ended, had it taken its first offer."""
        self._turns: Floats | None = None

    def line_up_afresh(self) -> None:
        self._turns = None

    def started(self, placement: Placement, cluster: Cluster) -> None:
        job, device = placement.job, placement.devices[0]
        if job.workflow:
            run_s = expected_s(job.tasks[0]) / job.tasks[0].speeds[device]
            end_s = cluster.now + cluster.transfer_s(job.inputs, self._busy_links)[device] + run_s
            self.ends[job.id] = device, end_s
            self._limits.pop(job.id, None)
            if self._turns is not None:
                self._turns[device] = min(self._turns[device], end_s)

    def join(self, offer: Placement, cluster: Cluster) -> bool:
        """Queue the stage, if its run plus queue time elsewhere is less than its run on `offer`."""
        job, task = offer.job, offer.job.tasks[0]
        if not job.workflow or task.instances > 1 or not offer.sizes:
            return False
        run_s, turns, devices = expected_s(task) / task.speeds, self._next_turns(cluster), task.devices
        if self._busy_links:  # as in its score, or it would queue for a device that it then turns down
            run_s = run_s + there_and_back_s(job, cluster)
        offered_s = run_s[offer.devices[0]]
        faster = (run_s[devices] < offered_s) & ~cluster.has_owner[devices]
        size = offer.sizes[0]
        full = (cluster.slots(size, devices) == 0) & (self._vacant.slots(size, devices) > 0)
        ends = np.where(faster & full, turns[devices] + run_s[devices], math.inf)
        # The first offer stays the yardstick, or a stage that is always overtaken would wait for ever.
        limit_s = min(self._limits.get(job.id, math.inf), cluster.now + offered_s)
        if ends.min() >= limit_s:
            return False
        device = devices[ends.argmin()]
        self._limits[job.id], turns[device] = limit_s, ends.min()
        cluster.call_again(limit_s - run_s[device])
        cluster.explain(job, f"it would finish sooner by queueing for {cluster.name[device]}")
        return True

    def _next_turns(self, cluster: Cluster) -> Floats:
        """When each device could start one more stage. Infinite where no stage on it is known to end."""
        if self._turns is None:
            self._turns = np.full(len(cluster), math.inf)
            for device, end_s in self.ends.values():
                if cluster.now < end_s < self._turns[device]:
                    self._turns[device] = end_s
        return self._turns
