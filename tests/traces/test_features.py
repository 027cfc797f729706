"""The columns that a workload lists for its predictors."""

import numpy as np
import pandas as pd
import pytest

import sim

HEADER = "job,submit_s,duration_s,cpu_request,memory_request"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "t.csv"


def listed(file, cells, name="x", **options):
    file.write_text(f"{HEADER},{name}" + "".join(f"\nj{i},{i},1.234,1,1,{c}" for i, c in enumerate(cells)))
    return sim.read_tasks("table", file, **{"features": [name]} | options)


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        (["1.5", "", "NA", "-2e3"], [1.5, np.nan, np.nan, -2000]),
        (['"1,234.5"', "1 000"], [1234.5, 1000]),
        (["hg38", "N/A", "mm10", "7"], ["hg38", "", "mm10", "7"]),
        (["", "-"], [np.nan, np.nan]),
        (['"0,5"', '"2,5"'], [0.5, 2.5]),
    ],
)
def test_a_feature_is_numbers_or_text_and_changes_no_other_column(file, cells, right):
    tasks = listed(file, cells)
    np.testing.assert_equal(tasks["x"].tolist(), right)
    assert set(tasks["duration_s"]) == {1.234}


def test_parquet_keeps_its_types(tmp_path):
    pd.DataFrame({"duration_s": 1, "n": [3, None], "on": [True, False], "s": ["a", None]}).to_parquet(
        file := tmp_path / "t.parquet"
    )
    tasks = sim.read_tasks("table", file, features=["n", "on", "s"])
    np.testing.assert_equal(tasks[["n", "on", "s"]].to_numpy().tolist(), [[3, 1, "a"], [np.nan, 0, ""]])


def test_the_cache_notices_the_list(file):
    assert "x" not in listed(file, [1], features=[])
    assert "x" in listed(file, [1])


def test_a_feature_hides_no_column_of_ours(file):
    assert listed(file, ["rna"], "workflow")[["workflow", "feature:workflow"]].iloc[0].tolist() == ["", "rna"]
    tasks = listed(file, [512], "mb", features="input_gb", columns={"input_gb": {"name": "mb", "unit": "MB"}})
    assert tasks["feature:input_gb"].item() == 0.5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x", {}, "row 4, column 'x': 'big' is not a number"),
        ("size", {"features": "sise"}, "no column 'sise'. Did you mean 'size'"),
        ("Memory Peak", {}, "is an outcome"),
        ("killed", {}, "is an outcome"),
        ("MaxRSS", {"columns": {"memory_peak": "max_rss"}}, "is an outcome"),
        ("user", {}, "already see a column 'user'"),
    ],
)
def test_refusals(file, name, options, message):
    with pytest.raises(sim.ContinuumError, match=message):
        listed(file, [1, 2, "big"], name, **options)


@pytest.mark.parametrize("name", ["peak_rss", "%cpu", "realtime", "duration", "ended_s", "submit"])
def test_nextflow_refuses_its_own_names_too(file, name):
    with pytest.raises(sim.ContinuumError, match=r"is an outcome|already see"):
        sim.read_tasks("nextflow", file, features=name)


class Spy(sim.Predictor):
    seen = []

    def predict(self, tasks, quantile=None):
        self.observe(tasks)
        return pd.DataFrame({"duration_s": tasks["Input Size"]})

    def observe(self, tasks):
        self.seen.append(tasks)

    fit = observe


@pytest.mark.parametrize("command", [sim.run, sim.evaluate])
@pytest.mark.parametrize(
    ("source", "header", "row"),
    [
        ("table", HEADER, "j{i},{i}0,{i},1,1,{i},k{i}"),
        ("nextflow", "name,submit,realtime,cpus,memory", "j{i},{i}0000,{i}s,1,1 GB,{i} B,k{i}"),
    ],
)
def test_predictors_see_each_tasks_own_features(file, tmp_path, command, source, header, row):
    file.write_text("\n".join([f"{header},input_size,kind", *(row.format(i=i) for i in range(40, 0, -1))]))
    workload = {"source": source, "path": str(file), "features": ["Input Size", "kind"], "load": 0.9}
    scenario = {
        "pools": {"node": {"count": 1, "cores": 8, "memory": 16}},
        "workloads": {"w": workload},
        "time": {"train": 0.5},
        "policies": {"p": {"scheduler": "predicted-size", "predictor": Spy}},
        "evaluate": {"predictors": {"spy": Spy}},
    }
    Spy.seen.clear()
    command(scenario, tmp_path / "out", figures=False)
    assert {tuple(sim.features(tasks)) for tasks in Spy.seen} == {("Input Size", "kind")}
    seen = pd.concat(Spy.seen)
    assert {1, 39} <= set(seen["Input Size"])
    assert seen["Input Size"].tolist() == [float(job[1:]) for job in seen["job"]]
    assert seen["kind"].tolist() == [f"k{job[1:]}" for job in seen["job"]]
