"""Random placement, the floor in comparisons such as that of Weng et al. (ATC 2023)."""

import numpy as np

from sim import Cluster, Floats, Greedy, Ints, Job, Resources


class RandomFit(Greedy):
    """Any device that fits it, by lots that depend on the run's seed and the job."""

    parts = {"place": "by lots"}

    scatter = True

    def score(self, job: Job, size: Resources, devices: Ints, cluster: Cluster) -> Floats:
        lots = np.random.default_rng((job.key, abs(hash(size))))  # so that unlike tasks draw apart
        places = cluster.usable(job).cumsum() - 1  # so that other pools shift no device's lot
        return np.asarray(lots.random(len(cluster))[places[devices]])
