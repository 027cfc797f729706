"""Generated requests to a service that runs models on GPUs. Every figure here is assumed."""

import numpy as np
import pandas as pd

from sim.model.draws import stream, zipf
from sim.model.trace import Ledger, Trace, with_defaults
from sim.scenario.sources import SyntheticRequests
from sim.traces.generators.noise import drift
from sim.traces.unmeasured import alike, requested_use

DAY, STEP_S = 86_400.0, 300.0
BUSIEST_S, SWING = 14 * 3600.0, 0.9
"""The rate is highest at this time of day, by this share of its mean, and as much lower twelve hours on."""
SURGE, SURGE_MEMORY = 0.5, 0.9
"""Surges and lulls: the standard deviation of the rate's logarithm, and its correlation from step to step."""


def generate(source: SyntheticRequests, seed: int) -> Trace:
    """Arrivals are Poisson, at a rate that holds for a step."""
    rng, steps_s = stream(seed, "requests"), np.arange(0, source.days * DAY, STEP_S)
    rhythm = 1 + SWING * np.cos(2 * np.pi * (steps_s - BUSIEST_S) / DAY)
    surges = np.exp(SURGE * drift(rng, len(steps_s), SURGE_MEMORY) - SURGE**2 / 2)
    submit_s = steps_s.repeat(rng.poisson(source.rate * STEP_S * rhythm * surges))
    count = len(submit_s)
    models = "model-" + pd.Series(zipf(rng.random(count), source.models, source.popularity)).astype("str")
    described = {
        "job": "request-" + pd.Series(range(count)).astype("str"),
        "submit_s": np.sort(submit_s + rng.uniform(0, STEP_S, count)),
        "duration_s": source.duration * rng.lognormal(0, 0.5, count),
        "gpu_request": 1.0,
        "group": models,
        "needs": models,
    }
    tasks = with_defaults(pd.DataFrame(described))
    return Trace(tasks, alike(tasks, requested_use(tasks)), Ledger(), synthetic=True)
