"""Throughputs of four kinds of training job, for a study that has measured none. Every figure here is assumed."""

from math import log2

import pandas as pd

KINDS = {
    "vision": (0.45, 0.02, 0.05),
    "language": (0.25, 0.04, 0.25),
    "speech": (0.6, 0.08, 0.12),
    "recommender": (0.85, 0.25, 0.5),
}
"""A T4's speed, and what each doubling of the GPUs and of the nodes adds to a step. A step on one V100 takes 1."""
SIZES = [2**power for power in range(7)]


def table() -> pd.DataFrame:
    """Any other type runs as a V100 does, so that a real cluster's GPUs do not stand idle."""
    rows = [
        (
            profile,
            gpu_type,
            "",
            gpus,
            nodes,
            gpus / (1 / speed + per_gpus * log2(gpus) + per_nodes * log2(nodes)),
        )
        for profile, (on_t4, per_gpus, per_nodes) in KINDS.items()
        for gpu_type, speed in (("V100", 1), ("T4", on_t4), ("", 1))
        for gpus in SIZES
        for nodes in SIZES
        if nodes <= gpus
    ]
    return pd.DataFrame(rows, columns=["profile", "gpu_type", "kind", "gpus", "nodes", "throughput"])
