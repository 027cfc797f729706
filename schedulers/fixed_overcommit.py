"""One overcommit ratio for all jobs. Unlike OpenStack Nova's allocation ratios, it shrinks the jobs."""

from typing import Literal

from sim import Cluster, Greedy, Resources, Task

Resource = Literal["cpu", "memory", "gpu"]


class FixedOvercommit(Greedy):
    """Allocation = request ÷ `factor`."""

    parts = {"size": "a factor"}

    def __init__(
        self, factor: float = 1.5, resources: Resource | tuple[Resource, ...] = ("cpu", "memory")
    ) -> None:
        """Only `resources` shrink. A request for several GPUs keeps them."""
        if factor < 1:
            raise ValueError("factor must be at least 1, such as 1.5")
        self.factor, self.resources = factor, (resources,) if isinstance(resources, str) else resources

    def size(self, task: Task, cluster: Cluster) -> Resources:
        cpu, memory, gpu = task.request
        return Resources(
            cpu / self.factor if "cpu" in self.resources else cpu,
            memory / self.factor if "memory" in self.resources else memory,
            gpu / self.factor if "gpu" in self.resources and gpu <= 1 else gpu,
        )
