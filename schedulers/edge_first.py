"""After iFogSim's `ModulePlacementEdgewards`, by tiers instead of along a path to the cloud."""

import numpy as np

from sim import Cluster, Floats, Greedy, Ints, Job, Resources


class EdgeFirst(Greedy):
    """The edge, else the fog, else the cloud; within a tier, the device nearest to the job's input."""

    parts = {"place": "lowest tier"}

    def setup(self, cluster: Cluster) -> None:
        self._tiers: Floats = np.select([cluster.tier == "edge", cluster.tier == "fog"], [2.0, 1.0])

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        transfer_s = cluster.transfer_s(job.inputs)[devices]
        return self._tiers[devices] - transfer_s / (1 + transfer_s)  # less than one tier, however far
