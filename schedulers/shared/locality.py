"""Placing a gang on the fastest GPUs and the fewest nodes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sim import Cluster, Floats, Ints, Job, Mask, Placement, Resources, Space


def fastest(
    room: Space | Cluster, job: Job, sizes: Sequence[Resources] | None, cluster: Cluster
) -> Placement | None:
    """The best by throughput of one compact placement for each speed.

    A gang runs at its slowest device, but fewer nodes of a slower type may still beat more nodes of a faster one.
    """
    task, best, most = job.tasks[0], None, 0.0
    for speed in np.unique(task.speeds[task.devices])[::-1].tolist():
        placement = room.pack(job, sizes, partial(_fewest_nodes, room, job, task.speeds >= speed))
        if placement and (throughput := cluster.throughput(job, placement.devices)) > most:
            best, most = placement, throughput
        if placement and len(set(placement.devices)) == 1:
            break
    return best


def _fewest_nodes(room: Space | Cluster, job: Job, fast: Mask, size: Resources, devices: Ints) -> Floats:
    """The node that holds the whole gang most tightly, or else those that hold most of it."""
    slots, needed = room.slots(size, devices), max(task.instances for task in job.tasks)
    scores = np.where(slots >= needed, needed + 1 / slots, slots - 1.0)
    return np.where(fast[devices], scores, -np.inf)
