"""The generators, against figures published for the real data."""

import numpy as np
import pandas as pd
import pytest

import sim
from sim.scenario.sources import EdgeTasks
from sim.traces.generators import edge_tasks
from sim.traces.unmeasured import modelled_use

# Few groups lie behind a tail, and the published GPU use was not a ratio that could be drawn from.
LOOSE = {
    "GPUs used, P50": 0.5,
    "GPUs used, P90": 0.2,
    "instances, P99": 0.25,
    "CPU used ÷ request, P99": 0.2,
}


def test_alibaba_jobs_have_the_published_statistics():
    found = sim.inspect("synthetic-alibaba", days=14)
    compared = found.statistics.dropna()
    assert (found.basis, len(compared)) == ("synthetic", 35)
    for name, value, published in compared.itertuples(index=False):
        assert value == pytest.approx(published, rel=LOOSE.get(name, 0.1)), name


def test_groups_belong_to_one_user_and_are_no_more_regular_than_the_real_ones():
    tasks = sim.read_tasks("synthetic-alibaba", days=2).drop_duplicates("job")
    groups = tasks.groupby("group")
    assert groups["user"].nunique().max() == 1
    error = (groups["duration_s"].transform("median") / tasks["duration_s"] - 1).abs()
    assert 0.7 < (error[groups["job"].transform("size") >= 5] <= 0.25).mean() <= 0.78
    assert tasks["submit_s"].is_monotonic_increasing


def test_one_seed_gives_one_trace():
    first, again, other = (sim.read_tasks("synthetic-alibaba", days=1, rate="9/h", seed=s) for s in (4, 4, 5))
    assert first.equals(again)
    assert not first.equals(other)
    first, again, other = (sim.read_recordings("synthetic-pi", count=1, seed=s)[0].values for s in (4, 4, 5))
    assert (first == again).all()
    assert (first != other).any()


def test_modelled_use_belongs_to_the_job_and_has_the_published_spread():
    requests = {"role": "worker", "cpu_request": 6.0, "memory_request": 30.0, "gpu_request": 0.5}
    tasks = pd.DataFrame({"job": np.arange(20_000).astype(str)} | requests)
    use = modelled_use(tasks)
    assert modelled_use(tasks[::-7]).equals(use[::-7])
    assert (use["cpu_use"] / 6).quantile([0.5, 0.9]).tolist() == pytest.approx([0.25, 1.14], rel=0.05)
    assert (use["memory_peak"] / 30).quantile([0.5, 0.9]).tolist() == pytest.approx([0.196, 1.133], rel=0.05)
    assert (use["gpu_use"] == 0).mean() == pytest.approx(0.35, abs=0.01)


def test_pi_recordings_have_the_published_levels():
    found = sim.inspect("synthetic-pi").statistics.set_index("statistic")["value"]
    levels = {"idle": 0.03, "augmented_reality": 1.24, "mining": 3.7}
    assert {state: found[f"cores when {state}"] for state in levels} == pytest.approx(levels, rel=0.1)
    assert 0.4 <= found["cores when game"] <= 0.5
    assert 1.0 <= found["cores when stream"] <= 1.6
    assert found[["GB when idle", "GB when stream"]].tolist() == pytest.approx([0.55, 1], rel=0.02)


def stays(pattern, duration):
    labels = sim.read_recordings("synthetic-pi", pattern=pattern, count=1, duration=duration)[0].labels
    return labels, np.diff(np.flatnonzero(labels[1:] != labels[:-1]), prepend=-1) * 5


def test_pi_stays_follow_their_script():
    _, random = stays("random", "10 d")
    assert set(random) == set(range(600, 3601, 600))
    assert (random == 600).mean() == pytest.approx(0.5, abs=0.05)
    labels, patterned = stays("patterned", "12 h")
    assert patterned[:14].sum() == 6 * 3600
    assert (labels[:4320] == labels[4320:]).all()
    assert (stays("irregular", "2 d")[1] % 600 == 0).mean() < 0.1


def test_an_edge_task_depends_only_on_its_number_and_the_seed():
    def tasks(seed, numbers):
        return edge_tasks.generate(EdgeTasks(source="edge-tasks"), seed, numbers, numbers * 1.0).tasks

    whole = tasks(1, np.arange(2000))
    assert tasks(1, np.arange(1500, 2000)).equals(whole[1500:].reset_index(drop=True))
    assert not tasks(2, np.arange(2000)).equals(whole)
    assert whole["duration_s"].median() == pytest.approx(20, rel=0.1)
    assert whole.groupby("group")["deadline_s"].nunique().max() == 1
