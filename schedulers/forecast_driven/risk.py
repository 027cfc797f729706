"""From a risk and calibrated quantiles to each instance's allocation and margin."""

import math
from collections.abc import Sequence

from schedulers.forecast_driven.pooling import Margin
from schedulers.shared.measures import smallest_card_gb
from sim import Cluster, Job, Prediction, Resources, Task

TYPICAL = 0.72
"""An allocation fits best at the quantile 1 ÷ (1 + fit), which is near this one for fits from 0.3 to 0.8."""
BADLY_SLOWED = 1.5
"""A job that gets less than its demand divided by this counts in `slowed_share`."""
AIM = 0.5
"""Kills are steered to this part of the risk, so that chance seldom takes them past the whole."""
WAIVERS = 0.25
"""This part of the risk is spent on jobs that would starve if they waited for their margin."""
STEP = 0.1
"""One kill widens all margins by about this share."""
INSURANCE = 0.02
"""Under a hard limit, any job may also hold this share of the mean job's GB-seconds, up to its request. That costs
next to nothing, and keeps the many small, short jobs safe."""
LEAST_CAUTION, MOST_CAUTION = 0.25, 8.0


class Sizer:
    """Sizes tasks, and learns from the kills how cautious to be."""

    def __init__(self, risk: float) -> None:
        self.risk, self.caution = risk, 1.0
        """Margins are multiplied by `caution`, which follows the kills that really happen."""
        self.levels = TYPICAL, max(1 - AIM * risk, TYPICAL)
        self._killed: set[int] = set()
        self._waived: set[int] = set()
        self._stopped = self._sized = 0
        self._gb_seconds = 0.0

    def learn(self, arrived: Sequence[Job], stopped: int) -> None:
        """Quantiles hold for each task alone. This makes up for jobs that overshoot together, or never do."""
        killed = {job.id for job in arrived if job.kills} - self._killed
        self._killed |= killed
        for task in (task for job in arrived for task in job.tasks if task.predictions):
            _, memory, _, _, duration_s = task.predicted(TYPICAL)
            if memory != task.request.memory and duration_s > 0:
                self._gb_seconds += task.instances * memory * duration_s
                self._sized += 1
        self._stopped += stopped
        caution = self.caution * math.exp(min(STEP * (len(killed) - AIM * self.risk * stopped), 10))
        self.caution = min(max(caution, LEAST_CAUTION), MOST_CAUTION)

    def waive(self, job: Job) -> None:
        """Let it start without a margin of its own, if the risk allows for one more such job."""
        if len(self._waived) + 1 <= WAIVERS * self.risk * self._stopped:
            self._waived.add(job.id)

    def size(self, task: Task, cluster: Cluster) -> Resources:
        """The typical use where jobs may borrow. A hard limit shares nothing, so it includes the margin."""
        if task.predictions is None:
            return task.request
        typical, high = map(task.predicted, self.levels)
        cpu, memory, strict = typical.cpu, typical.memory, cluster.enforcement == "strict"
        if strict:
            cpu, memory = max(cpu, min(high.cpu, task.request.cpu)), self._memory_limit(task, typical, high)
        gpu = task.request.gpu
        if 0 < gpu <= 1 and not math.isnan(high.gpu_memory):  # a program written for several cards keeps them
            card, alone = smallest_card_gb(task, cluster), strict or task.instances > 1
            time = self._share(typical.gpu, high.gpu, alone)
            gpu = min(max(time, self._share(typical.gpu_memory / card, high.gpu_memory / card, alone)), gpu)
        return Resources(cpu, memory, gpu)

    def _memory_limit(self, task: Task, typical: Prediction, high: Prediction) -> float:
        limit = typical.memory + self.caution * max(high.memory - typical.memory, 0)
        if self._sized and typical.duration_s > 0:
            limit += INSURANCE * self._gb_seconds / self._sized / (task.instances * typical.duration_s)
        return min(limit, max(task.request.memory, high.memory, typical.memory))

    def margins(self, job: Job, sizes: Sequence[Resources]) -> list[Margin]:
        """The cores and GB beyond its allocation that an instance of each task may need.

        At most its request again: a far tail would ask for an empty machine, and `caution` makes up for the cut.
        """
        if job.id in self._waived and not job.kills:
            return [(0.0, 0.0)] * len(sizes)
        margins = []
        for task, size in zip(job.tasks, sizes, strict=True):
            high, request = task.predicted(self.levels[1]), task.request
            cpu, memory = high.cpu / BADLY_SLOWED - size.cpu, high.memory - size.memory
            margins.append((min(max(cpu, 0.0), request.cpu), min(max(memory, 0.0), request.memory)))
        return margins

    def _share(self, typical: float, high: float, alone: bool) -> float:
        """Cards are not monitored one by one, so a share includes its part of the margin: 1 ÷ √n, for n on a card."""
        part = 1.0 if alone else math.sqrt(min(typical, 1))
        return typical + max(self.caution, 1.0) * max(high - typical, 0) * part
