"""Shifting jobs in time and place, to when and where the grid is cleanest."""

import heapq
import math
from collections.abc import Iterable

import numpy as np

from schedulers.shared.measures import expected_s, there_and_back_s
from schedulers.shared.run_times import UNKNOWN_S
from sim import SLIVER_S, Cluster, Floats, Greedy, Job, Mask, Placement, Queue, Resources, Waiting

HORIZON_S = 2 * 86_400.0
"""It looks no further ahead than this."""


class CarbonAware(Greedy):
    """A job starts on the device where it would emit least, unless a later start that is in time looks cleaner."""

    parts = {"place": "least carbon, now or later"}

    def __init__(self, slack_s: float = 0.0, margin: float = 1.25, gain: float = 0.02) -> None:
        """A job without a deadline may wait for `slack_s`. One with a deadline keeps `margin` times its expected run
        time free before it. Waiting must promise to save the share `gain`."""
        if not (0 <= slack_s < math.inf and 1 <= margin < math.inf and 0 <= gain < 1):
            raise ValueError("slack_s must be 0 or more, margin 1 or more, and gain from 0 to below 1")
        self.slack_s, self.margin, self.gain = slack_s, margin, gain
        self._resting: set[int] = set()
        self._due: list[tuple[float, int]] = []
        """A heap of the deferred jobs, by when to look at each again."""
        self._declined: dict[int, Waiting] = {}

    def before_round(self, queue: Queue, cluster: Cluster) -> None:
        while self._due and self._due[0][0] <= cluster.now + SLIVER_S:
            self._resting.remove(job := heapq.heappop(self._due)[1])
            if waiting := self._declined.pop(job, None):
                self.loop.add(waiting)

    def decline(self, waiting: Waiting, cluster: Cluster) -> None:
        self._declined[waiting.job.id] = waiting

    def on_withdraw(self, job: Job, cluster: Cluster) -> None:
        self._declined.pop(job.id, None)

    def after_round(self, queue: Queue, cluster: Cluster) -> Iterable[Placement]:
        if self._due:
            cluster.call_again(self._due[0][0])
        return ()

    def place(self, job: Job, sizes: tuple[Resources, ...], cluster: Cluster) -> Placement | None:
        if job.id in self._resting or not (first_fit := cluster.pack(job, sizes)):
            return None
        run_s = np.nan_to_num(max(map(expected_s, job.tasks)), posinf=UNKNOWN_S) / job.tasks[0].speeds
        left_s = self._latest_start_s(job, run_s, cluster) - cluster.now
        usable = cluster.usable(job)
        delays_s = _delays_s(min(left_s[usable].max(), HORIZON_S), usable, cluster)
        grams = _grams(job, run_s, delays_s, cluster)
        # A device on which it would be late ranks behind all others.
        now = grams[:, 0] + 2 * grams[usable].max() * (left_s < -SLIVER_S)
        placement = cluster.pack(job, sizes, lambda size, devices: -now[devices]) or first_fit
        allowed = job.tasks[0].devices
        later = grams[allowed, 1:][delays_s[1:] <= left_s[allowed, None] + SLIVER_S]
        if later.min(initial=math.inf) < (1 - self.gain) * now[placement.devices[0]]:
            self._resting.add(job.id)
            heapq.heappush(self._due, (cluster.now + delays_s[1], job.id))
            cluster.explain(job, "a later start is expected to emit less")
            return None
        return placement

    def _latest_start_s(self, job: Job, run_s: Floats, cluster: Cluster) -> Floats:
        """On each device."""
        if job.deadline_s == math.inf:
            return np.full(len(cluster), max(job.submit_s + self.slack_s, cluster.now))
        return job.deadline_s - self.margin * run_s - there_and_back_s(job, cluster)


def _delays_s(most_s: float, usable: Mask, cluster: Cluster) -> Floats:
    """The starts worth weighing: now, and whenever the grid of a `usable` device takes a step."""
    signals = [cluster.signals[name] for name in set(cluster.carbon_signal[usable].tolist()) if name]
    steps = [
        np.arange(it.next_step_s - cluster.now, most_s + SLIVER_S, it.step_s) for it in signals if most_s > 0
    ]
    return np.unique(np.concatenate([[0.0], *steps]))


def _grams(job: Job, run_s: Floats, delays_s: Floats, cluster: Cluster) -> Floats:
    """What an instance is expected to emit: devices × delays of its start."""
    dose = cluster.carbon[:, None] * run_s[:, None] + 0 * delays_s
    for name in filter(None, set(cluster.carbon_signal.tolist())):
        signal, own = cluster.signals[name], cluster.carbon_signal == name
        values = np.append(signal.value, signal.forecast(math.ceil(2 * HORIZON_S / signal.step_s)))
        edges_s = np.append(0, signal.next_step_s - cluster.now + signal.step_s * np.arange(len(values)))
        area = np.append(0, (values * np.diff(edges_s)).cumsum())
        spell_s = np.clip(run_s[own, None], 1e-3, HORIZON_S)
        mean = (np.interp(delays_s + spell_s, edges_s, area) - np.interp(delays_s, edges_s, area)) / spell_s
        dose[own] = mean * run_s[own, None]
    request = job.tasks[0].request
    return np.asarray(dose * (cluster.power[:, 1:] @ (request.cpu, request.gpu))[:, None] / 3.6e6)
