"""The share of its time that each job is due on each type of GPU."""

import math

import numpy as np

from sim import Floats


def blind(gpus: Floats, able: Floats, supply: Floats) -> Floats:
    """Equal GPU time, spread over the types that a job is `able` to use in proportion to their GPUs."""
    usable = able * supply
    shares = np.minimum(1.0, _water_level(gpus.tolist(), supply.sum() or math.inf) / gpus)
    return np.asarray(
        shares[:, None]
        * np.divide(usable, total := usable.sum(axis=1, keepdims=True), out=able * 1.0, where=total > 0)
    )


def _water_level(demands: list[float], supply: float) -> float:
    """The most that anybody gets, if the supply is shared equally and nobody takes more than their demand."""
    for served, demand in enumerate(sorted(demands)):
        if demand > (equal := supply / (len(demands) - served)):
            return equal
        supply -= demand
    return math.inf


def aware(gpus: Floats, throughputs: Floats, supply: Floats) -> Floats:
    """Maximise the least, over jobs, of its GPUs × its throughput ÷ that on an average GPU of the cluster.

    That linear program has many optima. Of those, this takes one with the highest sum of the same figures.
    """
    from scipy import optimize, sparse  # loading these takes longer than a small run

    jobs, types = throughputs.shape
    worth = gpus[:, None] * throughputs / (throughputs @ supply / supply.sum())[:, None]
    of_job = sparse.kron(sparse.eye(jobs), np.ones((1, types)))
    limits = sparse.vstack(
        [of_job, sparse.kron(gpus[None], sparse.eye(types)), -of_job.multiply(worth.ravel())]
    )
    most = np.concatenate([np.ones(jobs), supply, np.zeros(jobs)])
    least = (np.arange(len(most)) >= jobs + types)[:, None] * 1.0
    bounds = np.column_stack([np.zeros(worth.size), worth.ravel() > 0])
    goal = np.append(np.zeros(worth.size), -1)
    level = optimize.linprog(goal, sparse.hstack([limits, least]), most, bounds=[*bounds, (0, None)]).x[-1]
    found = optimize.linprog(-worth.ravel(), limits, most - least[:, 0] * level * (1 - 1e-6), bounds=bounds)
    return np.asarray(found.x.reshape(jobs, types))
