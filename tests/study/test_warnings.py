import pytest
from worlds import scenario

import sim


class Silent(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warnings")
    given = scenario(folder, [{}], seeds=[1, 2], sweep={"retries": [1, 2]})
    return sim.run(given, folder / "out", figures=False).folder


@pytest.fixture
def results(stored):
    """Two seeds at each of two points, whose records a test may make up."""
    return sim.Results(stored)


def about(results, words):
    return [warning for warning in results.warnings if words in warning]


@pytest.mark.parametrize(
    ("fits", "warned"), [((0.5, 0.5, 0.3, 0.5), True), ((0.45, 0.535, None, 0.495), False)]
)
def test_predictions_that_fit_worse_than_the_requests(results, fits, warned):
    for record, fit in zip(results.records.values(), fits, strict=True):
        cpu, gpu = {"allocated": fit, "requested": 0.5}, {"allocated": None, "requested": None}
        record["prediction_fit"] = {"w": {"cpu": cpu, "gpu": gpu}}
    expected = "Under p, the CPU fit of 'w' is 40.0% at retries = 2, where the requests would have had 50.0%."
    assert [warning.startswith(expected) for warning in about(results, "would have had")] == [True] * warned


@pytest.mark.parametrize(
    ("predictor", "warmup", "count"), [(Silent, 0, 1), (Silent, 500, 0), ("user-request", 0, 0)]
)
def test_a_predictor_without_figures(tmp_path, predictor, warmup, count):
    policy = {"scheduler": "predicted-size", "predictor": predictor}
    given = scenario(tmp_path, [{}], policy=policy, time={"warmup": warmup, "measure": 100})
    assert (
        len(about(sim.run(given, tmp_path / "out", figures=False), "no figures of its own for 'w'")) == count
    )


@pytest.mark.parametrize(("had", "count"), [(0.4, 1), (0.75, 0)])
def test_a_load_that_was_missed(results, had, count):
    for record in results.records.values():
        record["configuration"]["workloads"]["w"]["load"] = 0.8
        record["metrics"]["workloads"]["w"]["load"] = had
    assert len(about(results, "asked for")) == len(about(results, "had 50% of the `load`")) == count


@pytest.mark.parametrize("starved", [0, 3])
def test_starved_jobs(results, starved):
    next(iter(results.records.values()))["metrics"]["workloads"]["w"]["jobs_starved"] = starved
    assert len(about(results, "Under p, jobs from before the measured window")) == bool(starved)


def test_identical_windows(tmp_path):
    rows = [{"submit_s": 1000.1 * i, "duration_s": 0.7} for i in range(3)]
    given = scenario(tmp_path, rows, windows=[0, 1000.1], time={"measure": 100})
    results = sim.run(given, tmp_path / "out", figures=False)
    assert about(results, "Windows gave identical runs") and results.compare()["low"].isna().all()


@pytest.mark.parametrize(("too_large", "hinted"), [(1, False), (3, True)])
def test_units_are_suspected_when_most_jobs_are_lost(tmp_path, too_large, hinted):
    jobs = [{"memory_request": 4096}] * too_large + [{}] * (4 - too_large)
    [warning] = about(
        sim.run(scenario(tmp_path, jobs), tmp_path / "out", figures=False), "of the jobs of 'w'"
    )
    assert ("Check the units" in warning) == hinted
