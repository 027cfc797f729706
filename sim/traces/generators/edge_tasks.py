"""Generated short CPU tasks with a deadline. No trace of such tasks is public, so every figure is assumed."""

import numpy as np
import pandas as pd
import scipy

from sim.model.arrays import Floats, Ints
from sim.model.draws import keys, stream, uniform, zipf
from sim.model.trace import Ledger, Trace, with_defaults
from sim.scenario.sources import EdgeTasks
from sim.traces.unmeasured import alike

RATE = 1000 / 3600
INPUT_GB = 5 / 1024


def generate(source: EdgeTasks, seed: int, numbers: Ints, submit_s: Floats) -> Trace:
    """The tasks with these serial `numbers`. The applications are the same under every seed."""
    rng, count = stream(0, "edge applications"), source.applications
    app = keys(seed, "application", numbers) % count
    if source.popularity:
        app = zipf(uniform(seed, "application", numbers), count, source.popularity)
    size = rng.choice([0.5, 1.0, 2.0], count, p=[0.25, 0.5, 0.25])[app] if count > 1 else 1.0
    usual_s = source.duration * np.exp(0.4 * scipy.special.ndtri((rng.permutation(count) + 0.5) / count))[app]

    def around(usual: Floats, purpose: str) -> Floats:
        return np.asarray(usual * np.exp(0.1 * scipy.special.ndtri(uniform(seed, purpose, numbers))))

    peak = around(rng.uniform(0.3, 0.75, count)[app], "memory") * size * source.memory
    names = "app-" + pd.Series(app).astype("str")
    described = {
        "job": "task-" + pd.Series(numbers).astype("str"),
        "submit_s": submit_s,
        "user": names,
        "group": names,
        "role": "edge",
        "cpu_request": size * source.cores,
        "memory_request": size * source.memory,
        "duration_s": around(usual_s, "duration"),
        "cpu_use": np.minimum(around(rng.uniform(0.5, 0.95, count)[app], "cpu"), 1) * size * source.cores,
        "memory_use": 0.8 * peak,
        "memory_peak": peak,
        "gpu_use": 0.0,
        "gpu_memory_peak": 0.0,
        "input_gb": INPUT_GB if source.input is None else source.input,
        # From the application's usual time, so that a deadline gives no task's own duration away.
        "deadline_s": source.deadline or source.slack * usual_s,
    }
    tasks = with_defaults(pd.DataFrame(described | ({"needs": names} if source.items else {})))
    return Trace(tasks, alike(tasks, tasks), Ledger(), synthetic=True)
