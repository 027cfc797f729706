"""Generated jobs that train models on GPUs. Every figure here is assumed."""

import numpy as np
import pandas as pd

from sim.model.draws import stream
from sim.model.trace import Ledger, Trace, with_defaults
from sim.scenario.sources import SyntheticTraining
from sim.traces.unmeasured import alike, requested_use

USERS, GROUPS = 10, 40
GPUS = {1: 0.5, 2: 0.2, 4: 0.2, 8: 0.1}
BETWEEN, WITHIN = 1.0, 0.4
"""The standard deviations of the duration's logarithm, between groups and within one."""


def generate(source: SyntheticTraining, seed: int) -> Trace:
    """The groups are the same under every seed. Each instance takes one GPU."""
    fixed, rng, span_s = stream(0, "training groups"), stream(seed, "training jobs"), source.days * 86_400.0
    gpus, usual_s = (
        fixed.choice(list(GPUS), GROUPS, p=list(GPUS.values())),
        fixed.lognormal(0, BETWEEN, GROUPS),
    )
    group = rng.integers(GROUPS, size=(count := rng.poisson(source.rate * span_s)))
    described = {
        "job": [f"job-{n}" for n in range(count)],
        "submit_s": np.sort(rng.uniform(0, span_s, count)),
        "duration_s": source.duration * usual_s[group] * rng.lognormal(0, WITHIN, count),
        "user": [f"user-{n % USERS}" for n in group],
        "group": [f"group-{n}" for n in group],
        "instances": gpus[group],
        "gpu_request": 1.0,
    }
    sizes = {"min_instances": 1, "max_instances": np.minimum(4 * gpus[group], 16)} if source.elastic else {}
    tasks = with_defaults(pd.DataFrame(described | sizes))
    return Trace(tasks, alike(tasks, requested_use(tasks)), Ledger(), synthetic=True)
