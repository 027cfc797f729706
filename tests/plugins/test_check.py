"""Every built-in passes `continuum check`, and broken plugins fail it with the cause."""

import random
from importlib.util import find_spec

import numpy as np
import pytest

import sim
from sim.plugins.loading import KINDS, registered

NEURAL = ("utilml", "baseline-lstm", "hbpshpo")
SMALL = {
    "utilml": {"epochs": 2},
    "baseline-lstm": {"epochs": 2},
    "hbpshpo": {
        "horizons": [2],
        "particles": 2,
        "rounds": 1,
        "trials": 1,
        "max_width": 4,
        "max_epochs": 1,
        "windows": 50,
    },
    "gradient-boosting": {"trees": 3},
    "rump": {"sweeps": 5, "restarts": 1},
    "noisy": {"predictor": "history", "spread": 0.3},
    "sklearn": {"estimator": "sklearn.linear_model:Ridge"},
}


@pytest.mark.parametrize("name", ["user-request", "history", "last-value"])
def test_a_plugin_of_each_kind_passes(name):
    assert len(sim.check(name)) >= 3


@pytest.mark.release
@pytest.mark.parametrize(
    "name", sorted({name for kind in KINDS for name in registered(kind)} - {"chronos", "agent"})
)
def test_built_ins_pass(name):
    """`chronos` downloads its model, and is checked with its own slow tests. So is `agent`, which needs one."""
    if name in NEURAL and not find_spec("torch"):
        pytest.skip("needs the extra 'neural'")
    assert len(sim.check(name, **SMALL.get(name, {}))) >= 3


class Crowding(sim.Scheduler):
    def schedule(self, queue, cluster):
        return [
            sim.Placement(job, [job.tasks[0].devices[0]] * sum(t.instances for t in job.tasks))
            for job in queue
        ]


class Dice(sim.Greedy):
    def score(self, job, size, devices, cluster):
        return [random.random() for _ in devices]


class NeedsCards(sim.Greedy):
    def order(self, job, cluster):
        return 1 / int(cluster.capacity[:, 2].sum())


def all_work_s(cluster):
    return max(state.workload.demands.duration_s.sum() for state in cluster._holders.waiting.values())


class Peeking(sim.Greedy):
    def size(self, task, cluster):
        return task.request.scaled(0.5 + all_work_s(cluster) % 97 / 200)


class PeekingLater(sim.Greedy):
    def revise(self, queue, cluster):
        if queue:
            cluster.record("ahead", all_work_s(cluster))


class Growing(sim.Greedy):
    def revise(self, queue, cluster):
        return [
            sim.Resize(job, [task.request.scaled(1000) for task in job.tasks])
            for job, *_ in cluster.running()
        ]


class Deaf(sim.Greedy):
    def on_end(self, job):
        print(job)


class ActsOnEnd(sim.Greedy):
    def on_end(self, job, outcome, cluster):
        yield sim.Preempt(job)


class Misspelt(sim.Greedy):
    def scores(self, job, size, devices, cluster):
        return cluster.free[devices, 0]


class Negative(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"cpu_use": tasks["cpu_request"] - 7}


class Unseeded(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"cpu_use": np.random.default_rng().random(len(tasks))}


class BatchScaled(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"cpu_use": tasks["cpu_request"] / tasks["cpu_request"].mean()}


class KnownRoles(sim.Predictor):
    def fit(self, tasks):
        self.means = tasks.groupby("role")["cpu_use"].mean()

    def predict(self, tasks, quantile=None):
        return {"cpu_use": [self.means[role] for role in tasks["role"]]}


class OneStep(sim.Forecaster):
    def forecast(self, past, steps, quantile=None):
        return sim.Forecast(past.values[-1:])


class ReadsAhead(sim.Forecaster):
    forecast = None

    def follow(self, pasts, steps):
        return [sim.Forecast(past.values[-1:].repeat(steps, axis=0)) for past in list(pasts)]


class Remembers(sim.Forecaster):
    longest = np.zeros((0, 1))

    def forecast(self, past, steps, quantile=None):
        self.longest = max(self.longest, past.values.copy(), key=len)
        return sim.Forecast(self.longest[-1:].repeat(steps, axis=0))


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Crowding, "legal.*does not fit on"),
        (Dice, "two runs of one seed differ"),
        (NeedsCards, "unusual input.*ZeroDivisionError"),
        (Peeking, "changed an earlier decision"),
        (PeekingLater, "changed an earlier decision"),
        (Growing, "resized job .* illegally"),
        (Negative, "negative or infinite cpu_use"),
        (Unseeded, "two fits on the same tasks differ"),
        (BatchScaled, "depends on the later tasks"),
        (KnownRoles, "empty and unseen input.*KeyError.*It was given an empty table to fit on"),
        (OneStep, "12 × 6 values"),
        (ReadsAhead, "before it takes the next"),
        (Remembers, "remembers an earlier pass"),
    ],
)
@pytest.mark.release
def test_broken_plugins_fail(plugin, message):
    with pytest.raises(sim.PluginError, match=f"'{plugin.__name__}' fails the check .*{message}"):
        sim.check(plugin)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Deaf, r"calls on_end\(job, outcome, cluster\)"),
        (ActsOnEnd, "only revise"),
        (Misspelt, "Did you mean 'score'"),
    ],
)
def test_a_hook_that_would_never_work_is_refused_before_any_check(plugin, message):
    with pytest.raises(sim.ContinuumError, match=f"'{plugin.__name__}' cannot be set up: .*{message}"):
        sim.check(plugin)


def test_a_scheduler_is_told_which_quantiles_to_list():
    class OnlyHigh(sim.Greedy):
        quantiles = (0.9,)

        def order(self, job, cluster):
            return job.tasks[0].predicted().duration_s

    with pytest.raises(sim.PluginError, match=r"predicted\(\), set .*`quantiles` to \(0.9, None\)"):
        sim.check(OnlyHigh)
