"""Generated GPU jobs with the published statistics of Alibaba's 2020 trace (Weng et al., NSDI 2022).

Users own groups of recurring jobs. A group's jobs share their tasks and requests, and run and use much alike.
"""

import numpy as np
import pandas as pd
import scipy

from sim.model.arrays import Floats, Ints, ranges
from sim.model.draws import stream
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.scenario.sources import SyntheticAlibaba
from sim.traces.unmeasured import Spread, alike, modelled_use

DAY = 86_400.0
TASKS_PER_HOUR = (
    *(1080, 740, 540, 450, 560, 540, 600, 730, 590, 700, 1080, 1120),
    *(770, 760, 960, 1010, 980, 1080, 810, 800, 770, 680, 600, 520),
)
# The roles of a job's tasks, weighted so that tasks have the published shares.
KINDS = {
    ("tensorflow",): 49.3,
    ("worker", "ps"): 13.1,
    ("worker", "ps", "evaluator"): 1.4,
    ("worker",): 7.4,
    ("PyTorchWorker",): 8.8,
    ("xComputeWorker",): 2.2,
    ("TensorboardTask",): 1.9,
}
CPU_ONLY = ("ps", "evaluator", "TensorboardTask")
CARDS = {1: 35.1, 0.25: 21.6, 0.5: 10.8, 0.1: 9.3, 0.05: 1.4, 2: 1.3, 0.2: 1.1, 4: 1.2, 8: 0.4}
# Cores and GB rise together. These steps give the published median, P90, P99 and maximum.
CORES = {0.5: 2.5, 1: 4.5, 2: 4, 4: 2.5, 6: 73, 10: 6, 18: 5.5, 20: 1.4, 48: 0.4, 90: 0.2}
MEMORY = {2: 8, 4: 2, 9.77: 4, 19.53: 7, 29.3: 71, 58.6: 6, 78.1: 1.5, 146.5: 0.4, 400: 0.1}
RUN_TIME = Spread({0.001: 5, 0.26: 100, 0.5: 500, 0.6: 1000, 0.89: 10_000, 0.99: 75_000, 0.9999: 500_000})
# The share of each role's tasks that are gangs, and their sizes: 10 at the P90 of all tasks and 80 at P99.
GANGS = {"worker": 0.72, "ps": 0.38, "PyTorchWorker": 0.19}
GANG_SIZE = Spread({0.08: 2, 0.565: 10, 0.957: 80, 0.999: 300})
MOST_CARDS = 256
RECURRING = 0.686
"""The share of jobs in groups of five or more."""


def generate(source: SyntheticAlibaba, seed: int) -> Trace:
    rng = stream(seed, "synthetic-alibaba")
    sizes = _group_sizes(rng, max(round(source.days * DAY * source.rate), 1))
    templates = _templates(rng, len(sizes), source.users)
    group = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.bincount(templates["group"])
    rows = ranges((np.cumsum(counts) - counts)[group], counts[group])
    job = np.repeat(np.arange(len(group)), counts[group])
    tasks = templates.iloc[rows].assign(
        job=("job-" + pd.Series(job).astype("str")).array,
        group=("group-" + pd.Series(group[job]).astype("str")).array,
        submit_s=_submit_times(rng, group, source.days)[job],
        duration_s=_durations(rng, group)[job],
    )
    tasks = with_defaults(tasks)

    def normal(purpose: str) -> Floats:
        between = rng.standard_normal(len(templates))[rows]
        within = rng.standard_normal(len(rows))
        return np.asarray(source.regularity**0.5 * between + (1 - source.regularity) ** 0.5 * within)

    use = modelled_use(tasks, normal)
    tasks[use.columns] = use
    return in_order(Trace(tasks, alike(tasks, use), Ledger(), synthetic=True))


def _pick(shares: dict[float, float], level: Floats) -> Floats:
    """The value at each quantile `level` of a discrete distribution."""
    steps = np.cumsum(list(shares.values()))
    return np.array(list(shares), float)[np.searchsorted(steps / steps[-1], level)]


def _group_sizes(rng: np.random.Generator, jobs: int) -> Ints:
    def adding_up_to(total: int, sizes: Ints) -> Ints:
        return np.diff(np.unique(np.minimum(np.cumsum(sizes), total)), prepend=0)

    recurring = round(jobs * RECURRING)
    large = adding_up_to(recurring, np.minimum(5 * (1 + rng.pareto(1.1, jobs)), 200).astype(np.int64))
    small = adding_up_to(jobs - recurring, np.minimum(rng.geometric(0.7, jobs), 4))
    sizes = np.concatenate([large, small])
    return np.asarray(sizes[sizes > 0], np.int64)


def _templates(rng: np.random.Generator, groups: int, users: int) -> pd.DataFrame:
    """The tasks that each group submits."""
    kinds, weights = list(KINDS), np.array(list(KINDS.values()))
    kind = rng.choice(len(kinds), groups, p=weights / weights.sum())
    group = np.repeat(np.arange(groups), [len(kinds[k]) for k in kind])
    role = pd.Series([role for k in kind for role in kinds[k]])
    activity = 1 / np.arange(1, users + 1)
    user = rng.choice(users, groups, p=activity / activity.sum())
    cards = _pick(CARDS, rng.random(len(role))) * ~role.isin(CPU_ONLY).to_numpy()
    in_gang = rng.random(len(role)) < role.map(GANGS).fillna(0).to_numpy()
    gang = np.minimum(GANG_SIZE.at(rng.standard_normal(len(role))), MOST_CARDS / np.maximum(cards, 0.25))
    level = rng.random(len(role))
    return pd.DataFrame(
        {
            "group": group,
            "user": [f"user-{number}" for number in user[group]],
            "role": role,
            "instances": np.where(in_gang, gang.round(), 1),
            "cpu_request": _pick(CORES, level),
            "memory_request": _pick(MEMORY, level),
            "gpu_request": cards,
        }
    )


def _submit_times(rng: np.random.Generator, group: Ints, days: int) -> Floats:
    """A group recurs over some days, and each job follows the daily rhythm."""
    first_day = rng.integers(days, size=group.max() + 1)[group]
    day = (first_day + rng.exponential(4, len(group)).astype(int)) % days
    hour = rng.choice(24, len(group), p=np.array(TASKS_PER_HOUR) / sum(TASKS_PER_HOUR))
    return np.asarray(np.floor(day * DAY + (hour + rng.random(len(group))) * 3600))


def _durations(rng: np.random.Generator, group: Ints) -> Floats:
    """Three in four end within 25% of their group's usual time. The trace's authors predict 78% so well."""
    usual = RUN_TIME.at(scipy.special.ndtri(rng.random(group.max() + 1)))[group]
    spread = np.where(rng.random(len(group)) < 0.7, 0.12, 0.8)
    return np.asarray(np.clip(usual * np.exp(rng.normal(0, spread)), 1, 7 * DAY).round())
