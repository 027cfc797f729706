"""Sizing by prediction alone: the plainest use of a predictor such as UtilML."""

import math

from schedulers.shared.measures import smallest_card_gb
from sim import Cluster, Greedy, Resources, Task


class PredictedSize(Greedy):
    """Allocation = the predictor's figure, or a calibrated quantile of it."""

    parts = {"size": "a predicted quantile"}

    def __init__(self, quantile: float | None = None) -> None:
        """With a `quantile`, a share of a GPU also holds the predicted GPU memory. Without, there is no margin."""
        if quantile is not None and not 0 < quantile < 1:
            raise ValueError("quantile must lie between 0 and 1, such as 0.9")
        self.quantile, self.quantiles = quantile, tuple(dict.fromkeys((None, quantile)))

    def size(self, task: Task, cluster: Cluster) -> Resources:
        if task.predictions is None:
            return task.request
        cpu, memory, gpu, gpu_memory, _ = task.predicted(self.quantile)
        if self.quantile is None:
            return Resources(cpu, memory, gpu)
        if not 0 < task.request.gpu <= 1 or math.isnan(gpu_memory):  # a program for several GPUs keeps them
            return Resources(cpu, memory, task.request.gpu)
        return Resources(
            cpu, memory, min(max(gpu, gpu_memory / smallest_card_gb(task, cluster)), task.request.gpu)
        )
