"""An autoscaler that wakes devices ahead of a forecast of the workloads' work."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import pdtr

from schedulers.keep_alive import KeepAlive
from sim import SLIVER_S, Cluster, Demand, Floats, Placement, Queue


class WakeAhead(KeepAlive):
    """Wakes devices ahead of a forecast of the demand.

    With Poisson arrivals, the number of busy devices is Poisson too, and its mean is work plus set-up.
    So it keeps the fewest devices awake of which an arrival finds one free, but for a chance of `risk`.
    """

    parts = {**KeepAlive.parts, "revise": "wake devices ahead of the forecast work"}

    def __init__(
        self,
        risk: float = 0.05,
        period_s: float = 300.0,
        keep_alive_s: float = 60.0,
        min_devices: int = 0,
        pools: Sequence[str] = (),
        patience: float = 1.0,
    ) -> None:
        """The policy's forecaster continues the work in steps of `period_s`. The rest is as for `keep-alive`."""
        if not 0 < risk < 1:
            raise ValueError("risk must lie between 0 and 1, such as 0.05")
        super().__init__(keep_alive_s, min_devices, pools, patience)
        self.risk, self.period_s, self._step_s = risk, period_s, period_s

    def setup(self, cluster: Cluster) -> None:
        super().setup(cluster)
        names = [name for name in cluster.workloads if (cluster.usable(name) & self.managed).any()]
        self._demands = [cluster.demand(name, self._step_s) for name in names]
        self._steps = 1 + math.ceil(cluster.boot_time_s[self.managed].max() / self._step_s)
        self._wanted, self._forecast_until_s = 0, 0.0
        self._starts, self._setups_s = 0, 0.0

    def on_start(self, placement: Placement, cluster: Cluster) -> None:
        super().on_start(placement, cluster)
        self._starts += 1
        self._setups_s += cluster.setup_s(placement.job)[list(placement.devices)].max()

    def wanted(self, queue: Queue, cluster: Cluster) -> int:
        if self._demands and cluster.now + SLIVER_S >= self._forecast_until_s:
            self._forecast_until_s = self._demands[0].work.next_step_s
            busy = np.sum(list(map(self._busy, self._demands)), axis=0).max(initial=0)
            all_busy = 1 - pdtr(np.arange(self.managed.sum()), busy)  # the chance of more than 0, 1, … jobs
            self._wanted = int(busy > 0) + int((all_busy > self.risk).sum())
        return self._wanted

    def _busy(self, demand: Demand) -> Floats:
        """The devices that a workload will keep busy, in this step and until a device that wakes now has booted."""
        work = demand.work.forecast(self._steps)
        return (
            work + demand.arrivals.forecast(self._steps) * self._setups_s / self._starts
            if self._setups_s
            else work
        )
