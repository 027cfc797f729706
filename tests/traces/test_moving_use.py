"""Series that are generated, and those of collected pods."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from series import noted, read, series

import sim
from sim import limits
from sim.traces.generators.noise import drift


def test_drift_has_the_variance_and_correlation_asked_for():
    noise = drift(np.random.default_rng(0), 50_000, 0.8)
    assert (noise.std(), np.corrcoef(noise[1:], noise[:-1])[0, 1]) == pytest.approx((1, 0.8), abs=0.03)


def test_services_stay_within_their_size_and_are_busier_by_day():
    trace = read(source="synthetic-services", days=3)
    use = trace.usage.values[:, :2].reshape(100, 3 * 288, 2)
    shares = use / trace.tasks[["cpu_request", "memory_request"]].to_numpy()[:, None]
    assert shares.min() > 0 and shares.max() <= 1
    assert (trace.basis, trace.usage.capped, trace.usage.step_s) == ("synthetic", True, 300)
    hourly = shares[..., 0].reshape(-1, 24, 12).mean(axis=(0, 2))
    assert hourly[12:17].mean() > 1.2 * hourly[:5].mean()


def test_a_service_depends_only_on_its_number_and_the_seed():
    few, more = (read(source="synthetic-services", days=1, count=count) for count in (2, 3))
    other = read(source="synthetic-services", days=1, count=2, seed=2)
    np.testing.assert_array_equal(series(few, 1), series(more, 1))
    assert (series(few, 1)[:, 1] != series(other, 1)[:, 1]).any()


@pytest.mark.parametrize("most", [limits.SAMPLES, 1500])
def test_alibaba_tasks_keep_their_figures_when_their_use_moves(most, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLES", most)
    still, moving = (
        read(source="synthetic-alibaba", days=1, rate="10/h", moving_use=on) for on in (False, True)
    )
    assert still.usage is None and not still.ledger.notes and noted(moving, "assumed")
    assert len(moving.usage.time_s) <= most
    pd.testing.assert_frame_equal(moving.tasks, still.tasks)
    for number, task in enumerate(still.tasks.itertuples()):
        time_s, cpu, memory, gpu, _ = series(moving, number).T
        held = np.diff(time_s, append=task.duration_s) / task.duration_s
        assert held.min() > 0 and np.ptp(cpu) > 0 and gpu.max() <= np.ceil(task.gpu_request)
        found = [held @ cpu, held @ memory, memory.max(), held @ gpu]
        assert found == pytest.approx([task.cpu_use, task.memory_use, task.memory_peak, task.gpu_use])


@pytest.mark.parametrize(
    ("name", "keys"),
    [("synthetic-services", {"count": 10**6}), ("synthetic-alibaba", {"days": 1000, "moving_use": True})],
)
def test_too_many_samples_are_refused(name, keys):
    with pytest.raises(sim.ContinuumError, match="limit of 50,000,000 samples"):
        read(source=name, **keys)


def pods(tmp_path, lives, samples):
    """Pods of one name, from their start and end, and samples of time, cores, mean and peak GB. The step is 15 s."""
    path = shutil.copy(Path(__file__).parents[1] / "fixtures/history-v1.db", tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("DELETE FROM pods; DELETE FROM pod_samples")
        database.executemany("INSERT INTO pods VALUES ('n', 'p', ?1, ?1, ?1, ?2, 0, 4, 8, 0, ?1, ?2)", lives)
        database.executemany("INSERT INTO pod_samples VALUES ('n', 'p', ?, 1, ?, ?, ?, 0, 0, 0)", samples)
    return read(source="history", path=path)


def test_a_pod_s_sample_stands_for_the_step_before_it(tmp_path):
    samples = [(0, 9, 9, 9), (15, None, 1, 1), (30, 2, 2, 5), (45, 4, 3, None), (60, 9, 9, 9)]
    trace = pods(tmp_path, [(5, 35)], samples)
    assert series(trace, "n/p")[:, :3].tolist() == [[0, 2, 1], [10, 2, 5], [25, 4, 3]]
    assert trace.tasks.loc[0, ["cpu_use", "memory_use", "memory_peak"]].tolist() == pytest.approx(
        [7 / 3, 2, 5]
    )
    assert trace.usage.step_s == 15


def test_a_pod_does_not_inherit_the_use_of_an_earlier_one_of_its_name(tmp_path):
    trace = pods(tmp_path, [(0, 20), (25, 60)], [(15, 3, 7, 7), (30, 3, 7, 7), (45, 1, 1, 1), (60, 2, 1, 2)])
    assert series(trace, "n/p")[:, :3].tolist() == [[0, 3, 7]]
    assert series(trace, "n/p#2")[:, :3].tolist() == [[0, 1, 1], [20, 2, 2]]
    assert noted(trace, "1 samples may mix two pods")


def test_pods_without_samples_have_no_series(tmp_path):
    trace = pods(tmp_path, [(0, 20)], [])
    assert trace.usage is None and trace.modelled_share == 1
