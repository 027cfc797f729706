"""Quick versions of the comparisons in docs/validation.md."""

import pytest
from pytest import approx

from validation import __main__ as command
from validation import (
    cold_starts,
    fgd,
    gavel,
    gavel_types,
    gpu_sharing,
    kth,
    pi_slowdown,
    pollux,
    queues,
    surf_power,
    tiresias,
)


def assert_met(rows, count):
    rows = [row for row in rows if row.tolerance is not None]
    assert len(rows) == count and [row for row in rows if row.missed] == []


@pytest.mark.release
def test_easy_on_kth(real):
    real("validate-kth-easy")
    assert_met(kth.compare(["EASY-SJBF"]), 1)


@pytest.mark.release
def test_fgd_is_first(real):
    real("validate-fgd"), real("alibaba-2023")
    rows = list(fgd.compare(["best-fit", "fgd"], [1], workers=1))
    assert_met(rows, 3)
    assert rows[1].ours > 95.1, "its authors' worst seed gives 95.27, and first fit 94.4"


def test_the_tiresias_simulator(real):
    real("validate-tiresias")
    assert_met(tiresias.compare(), 10)


def test_a_real_cluster_under_gavel(real):
    real("validate-shockwave")
    assert_met(gavel.compare(), 2)


@pytest.mark.release
def test_measured_power(real):
    real("opendc")
    assert_met(surf_power.compare(), 2)


@pytest.mark.release
@pytest.mark.parametrize(
    ("part", "needs", "arguments", "count"),
    [
        (kth, "validate-kth-easy", {}, 5),
        (fgd, "validate-fgd", {"seeds": [1, 2], "workers": 1}, 7),
        (cold_starts, "", {"seeds": 4, "jobs": 5000}, 4),
        (gavel_types, "validate-gavel-types", {}, 2),
        (pollux, "validate-pollux", {"workloads": [1], "errors": [0]}, 2),
        (queues, "", {"seeds": 6, "jobs": 2500, "workers": 1}, 5),
    ],
)
def test_the_slower_ones(real, part, needs, arguments, count):
    real(needs)
    assert_met(part.compare(**arguments), count)


@pytest.mark.parametrize(
    ("part", "needs"), [(pi_slowdown, "validate-pi-slowdown"), (gpu_sharing, "validate-gpu-sharing")]
)
def test_interference_agrees_with_measurements_that_it_was_not_fitted_on(real, part, needs):
    real(needs)
    rows = [row for row in part.compare() if row.tolerance is not None]
    assert rows and not any(row.missed for row in rows)


def test_the_formulas_give_the_m_m_1_results_for_exponential_sizes(monkeypatch):
    """Every discipline that does not know the sizes then has the same mean."""
    monkeypatch.setattr(queues, "MEANS_S", queues.MEANS_S * 0 + queues.MEAN_S)
    means = queues.formulas()
    assert means.pop("shortest remaining") < 0.7 * 250
    assert list(means.values()) == approx([100 / (1 - 0.6)] * 4, rel=1e-4)


def test_missing_inputs_are_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CONTINUUM_DATA", str(tmp_path))
    assert command.main(["gavel"]) == 1
    assert "validate-shockwave/jobs.csv" in capsys.readouterr().err
