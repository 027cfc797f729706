"""Generated long-lived services. Every figure here is assumed, and none was fitted to a trace."""

import numpy as np
import pandas as pd

from sim.model.arrays import Floats
from sim.model.draws import stream
from sim.model.trace import Ledger, Trace, with_defaults
from sim.scenario.sources import SyntheticServices
from sim.traces.generators.noise import drift
from sim.traces.measured_series import with_usage
from sim.traces.unmeasured import alike, requested_use

DAY, STEP_S = 86_400.0, 300.0
CORES = {1: 0.3, 2: 0.3, 4: 0.25, 8: 0.1, 16: 0.05}
GB_PER_CORE = (2, 4, 8)
CPU_LEVEL, MEMORY_LEVEL = 0.15, 0.3
"""The median service's usual share of its request."""
BURSTS_A_DAY, BURST_S = 2, 1800.0


def generate(source: SyntheticServices, seed: int) -> Trace:
    """A service depends only on its number and the seed, so a higher `count` keeps those of a lower one."""
    time_s, numbers = np.arange(0, source.days * DAY, STEP_S), np.arange(source.count)
    services = [_service(stream(seed, f"service {number}"), time_s) for number in numbers]
    sizes, use = map(np.array, zip(*services, strict=True))
    tasks = pd.DataFrame(sizes, columns=["cpu_request", "memory_request"]).assign(
        job=[f"service-{number}" for number in numbers], submit_s=0.0, duration_s=source.days * DAY
    )
    tasks = with_defaults(tasks)
    samples = pd.DataFrame(use.reshape(-1, 2), columns=["cpu", "memory"]).assign(
        row=numbers.repeat(len(time_s)), time_s=np.tile(time_s, source.count)
    )
    trace = Trace(tasks, alike(tasks, requested_use(tasks)), Ledger(), synthetic=True)
    return with_usage(trace, samples, capped=True, step_s=STEP_S)


def _service(rng: np.random.Generator, time_s: Floats) -> tuple[Floats, Floats]:
    """Its request, and its use at each time, in cores and GB."""
    cores = rng.choice(list(CORES), p=list(CORES.values()))
    size = np.array([cores, cores * rng.choice(GB_PER_CORE)], float)
    cpu, memory = CPU_LEVEL * rng.lognormal(0, 0.7), MEMORY_LEVEL * rng.lognormal(0, 0.5)
    busiest_s, swing, noise = rng.normal(14, 3) * 3600, rng.uniform(0, 0.6), rng.uniform(0.1, 0.4)
    rhythm = swing * np.cos(2 * np.pi * (time_s - busiest_s) / DAY)
    bursts = _bursts(rng, time_s)
    shares = (
        cpu * (1 + rhythm) * np.exp(noise * drift(rng, len(time_s), 0.8)) + bursts,
        memory * (1 + rhythm / 4) * np.exp(0.1 * drift(rng, len(time_s), 0.99)) + bursts / 4,
    )
    return size, np.minimum(np.column_stack(shares), 1) * size


def _bursts(rng: np.random.Generator, time_s: Floats) -> Floats:
    """The share of the CPU request that they add at each time. They come without warning."""
    added, end_s = np.zeros(len(time_s)), time_s[-1] + STEP_S
    for start_s in rng.uniform(0, end_s, rng.poisson(BURSTS_A_DAY * end_s / DAY)):
        first, last = np.searchsorted(time_s, [start_s, start_s + rng.exponential(BURST_S)])
        added[first:last] += rng.uniform(0.2, 0.6)
    return added
