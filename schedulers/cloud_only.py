"""After iFogSim's `ModulePlacementOnlyCloud`."""

from sim import Cluster, Greedy, Job, Mask


class CloudOnly(Greedy):
    """Jobs wait for the cloud. Only one that the cloud could never take runs elsewhere."""

    parts = {"place": "the cloud"}

    def setup(self, cluster: Cluster) -> None:
        self._in_cloud: Mask = cluster.tier == "cloud"
        self._empty_cloud = cluster.vacant()
        self._empty_cloud.free[~self._in_cloud] = -1

    def allowed(self, job: Job, cluster: Cluster) -> Mask | None:
        return self._in_cloud if self._empty_cloud.pack(job) else None
