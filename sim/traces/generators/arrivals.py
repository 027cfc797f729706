"""The sources that have no trace of their own, only jobs that arrive at random."""

import numpy as np

from sim.model.arrays import Floats, Ints
from sim.model.trace import Trace
from sim.scenario.sources import EdgeTasks, Workflows
from sim.traces.generators import edge_tasks

SAMPLE, MOST_STAGES = 2000, 100_000


def generate(source: EdgeTasks | Workflows, seed: int, numbers: Ints, submit_s: Floats) -> Trace:
    if isinstance(source, EdgeTasks):
        return edge_tasks.generate(source, seed, numbers, submit_s)
    from sim.traces.generators import workflows  # loads NetworkX, which other runs can do without

    return workflows.generate(source, numbers, submit_s)


def sample(source: EdgeTasks | Workflows) -> Trace:
    """Earlier jobs to train on, the same under every seed: a minute apart, up to a day before time 0."""
    count = SAMPLE
    if isinstance(source, Workflows):  # long ones would take far more memory than the run itself
        rounds = max(MOST_STAGES // sum(len(workflow.stages) for workflow in source.workflows), 1)
        count = min(count, rounds * len(source.workflows))
    numbers = np.arange(-count, 0)
    return generate(source, 0, numbers, numbers * 60.0 - 86_400)
