"""What a policy remembers about each running job."""

from typing import TypeVar

from sim import Cluster

T = TypeVar("T")


class ByRunningJob(dict[int, T]):
    """By job id. Summing up `cluster.running()` at every call would be slower than following the changes."""

    def drop_stopped(self, cluster: Cluster) -> list[T]:
        """Call at the start of `schedule`. Returns what was remembered about the jobs that have stopped."""
        return [self.pop(job) for job in cluster.stopped if job in self]
