"""Expected figures follow kubernetes/autoscaler, vertical-pod-autoscaler/pkg/recommender."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from predictors.autopilot.moving_window import MovingWindow
from predictors.vpa.recommender import Recommender
from sim import Recording

GIB = 2**30


def target(cpu, memory, step_s=60, quantile=None, **parameters):
    values = np.column_stack(np.broadcast_arrays(np.atleast_1d(cpu), memory)).astype(float)
    past = Recording("pod", values, step_s=step_s, cores=2000)
    return Recommender(**parameters).forecast(past, 1, quantile).values[0]


def bucket_end(value, first):
    bucket = int(math.log(value * 0.05 / first + 1, 1.05))
    return first * (1.05 ** (bucket + 1) - 1) / 0.05


def test_targets_are_those_that_real_clusters_report():
    """As in published `kubectl describe vpa` output. The VPA's sample pod uses half a core and gets 587m."""
    assert_allclose(target(0, 0), [0.025, 262_144_000 / GIB])
    assert int(1000 * target(0.5, 0)[0]) == 587
    cpu, memory = target(0.1, 0.71)
    assert (int(1000 * cpu), int(GIB * memory)) == (126, 920_733_364)


def test_a_percentile_is_the_end_of_its_bucket():
    bare = {"margin": 0, "min_cpu": 0, "min_memory": 0}
    assert_allclose(target(0, 0, **bare), [0.01, 1e7 / GIB])
    assert_allclose(target(0.01, 2.1e7 / GIB, **bare), [0.0205, 3.1525e7 / GIB])
    assert target(1500, 1, **bare)[0] == pytest.approx(0.2 * (1.05**175 - 1))  # the last bucket has no end


@pytest.mark.parametrize(("quantile", "sample"), [(0.06, 1), (0.07, 2), (0.19, 2), (0.21, 3), (0.47, 4)])
def test_samples_a_day_apart_weigh_1_2_4_and_8(quantile, sample):
    found = target([1, 2, 3, 4], 1, step_s=86400, quantile=quantile)
    assert found[0] == pytest.approx(1.15 * bucket_end(sample, 0.01))


def test_one_memory_spike_counts_as_a_whole_day():
    """Its day has 1/7 of the weight on the third day, and 1/15 on the fourth."""
    use = np.ones(73)
    use[5] = 8
    low, high = (1.15 * bucket_end(size, 1e7 / GIB) for size in (1, 8))
    assert_allclose(target(use[:72], use[:72], step_s=3600), [1.15 * bucket_end(1, 0.01), high])
    assert target(use, use, step_s=3600)[1] == pytest.approx(low)


def test_a_long_series_gives_the_weighted_percentile_of_its_samples():
    cpu, memory = np.random.default_rng(0).lognormal(0, 1, (2, 24 * 250 + 7))
    peaks = np.array([memory[day : day + 24].max() for day in range(0, len(memory), 24)])
    expected = [
        np.quantile(use, 0.9, weights=2 ** (np.arange(len(use)) / a_day), method="inverted_cdf")
        for use, a_day in ((cpu, 24), (peaks, 1))
    ]
    ends = [bucket_end(expected[0], 0.01), bucket_end(expected[1], 1e7 / GIB)]
    assert_allclose(target(cpu, memory, step_s=3600), 1.15 * np.array(ends))


@pytest.mark.parametrize(
    "name", ["percentile", "margin", "half_life_h", "memory_window_h", "min_cpu", "min_memory"]
)
def test_negative_parameters_are_refused(name):
    with pytest.raises(ValueError, match=name):
        Recommender(**{name: -1})


@pytest.mark.parametrize("forecaster", [Recommender(), MovingWindow()])
def test_gpu_memory_is_sized_as_memory_is(forecaster):
    use = np.where(np.arange(100) % 50, 1.0, 9.0)
    past = Recording(
        "pod", np.column_stack([use] * 4), step_s=60, features=("cpu", "memory", "gpu", "gpu_memory")
    )
    _, memory, _, gpu_memory = forecaster.forecast(past, 1, None).values[0]
    assert gpu_memory == memory > 9
